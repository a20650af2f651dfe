"""`sp-strategy signal`."""

from typing import Any

import click

from sp_strategy.cli import options
from sp_strategy.cli.routine import check_saved_targets
from sp_strategy.core.progress import show_elapsed_time
lazy from sp_strategy.cli.loading import load_run_arguments
lazy from sp_strategy.cli.panels import PanelOptions
lazy from sp_strategy.cli.printing import print_table
lazy from sp_strategy.studies.signal import signal as compute_signal


@click.command()
@options.run
@click.option("--targets", metavar="FILE", help="Your own target weights, in place of experts and rules.")
@click.option(
    "--holdings", metavar="FILE", help="What you hold, as columns of ticker and shares. Gives orders."
)
@click.option("--cash", type=float, help="The account's cash. Gives orders.")
@click.option("--fractional", is_flag=True, help="Order fractions of shares.")
@click.option("--as-of", metavar="DATE", help="Take this day or time for now, and ignore later data.")
@click.option("--allow-missing", is_flag=True, help="Decide even if the latest bar lacks signals.")
@click.option(
    "--allow-price-jumps", is_flag=True, help="Size orders even on a close far from the bars before it."
)
@options.output_format
def signal(output_format: str, **parameters: Any) -> None:
    """Print the targets and orders for the next bar."""
    arguments = load_run_arguments(parameters)
    if parameters["targets"] and not any(parameters[name] for name in PanelOptions._fields):
        del arguments["experts"]  # the default panel
    with show_elapsed_time("running"):
        result = compute_signal(**arguments, progress=True)
    notes = [*result.notes, *check_saved_targets(lambda: result.backtest_targets)]
    if output_format == "json":
        print_table(output_format, result.table, notes=notes, extra=result.as_dict())
    elif output_format == "csv":
        print_table(output_format, result.answer, notes=notes)
    else:
        print_table(output_format, result.targets, text=str(result), notes=notes)
