"""`sp-strategy compare`."""

from pathlib import Path
from typing import Any

import click

from sp_strategy.cli import options
from sp_strategy.cli.routine import measure_since_saved_run
from sp_strategy.core.progress import show_elapsed_time
lazy from sp_strategy.cli.loading import load_run_arguments
lazy from sp_strategy.cli.printing import print_result
lazy from sp_strategy.studies.compare import compare as run_comparison


@click.command()
@options.run
@options.journal
@click.option(
    "--members/--no-members",
    default=None,
    help="Add a row for each expert alone, and their average.  [default: for strategies]",
)
@click.option(
    "--timing-test", is_flag=True, help="Also rerun all learning and voting on time-shifted signals."
)
@options.engine
@options.output_format
@options.out
def compare(timing_test: bool, output_format: str, out: Path | None, **parameters: Any) -> None:
    """Trade rules side by side, and say whether any beat luck."""
    arguments = load_run_arguments(parameters)
    if timing_test and len(arguments["prices"]) > 1:
        raise click.UsageError("--timing-test takes one asset; give one file or one --ticker")
    with show_elapsed_time("running"):
        result = run_comparison(**arguments, progress=True)
    tests = measure_since_saved_run(result)
    if timing_test:
        tests["timing_test"] = result.timing_test(progress=True)
    print_result(result, output_format, out, **tests)
