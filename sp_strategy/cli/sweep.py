"""`sp-strategy sweep`."""

from collections.abc import Sequence
from typing import Any

import click

from sp_strategy.cli import options, routine
from sp_strategy.core.errors import InputError
lazy from sp_strategy.cli.loading import load_run_arguments
lazy from sp_strategy.cli.printing import print_note, print_result
lazy from sp_strategy.sweeps.axes import parse_grid
lazy from sp_strategy.sweeps.run import sweep as run_sweep


@click.command()
@options.run
@options.journal
@click.option(
    "--grid",
    multiple=True,
    metavar="KEY=V1,V2",
    help="Values of a parameter of the rules, experts or strategies, of an option such as band or sizing, or "
    "of seed. FIRST:LAST[:STEP] is a range. Repeatable.",
)
@click.option(
    "--simulated",
    is_flag=True,
    help="The paper's experts, who see the future. --experts then sets n_experts, skill, noise and so on.",
)
@click.option("--select-every", default=250, help="Bars between walk-forward picks.")
@click.option(
    "--select-by",
    type=click.Choice(["wealth_ratio", "sharpe"]),
    default="wealth_ratio",
    help="What ranks the cells.",
)
@click.option("--verdict/--no-verdict", default=True, help="Test whether any cell's edge is more than luck.")
@click.option("--workers", type=int, help="Threads, or local processes.  [default: one per core]")
@click.option("--scheduler", metavar="ADDRESS", help="A Dask scheduler, or 'local' for processes here.")
@click.option("--top", type=click.IntRange(1), default=10, help="Cells in the table; CSV and JSON have all.")
@options.output_format
@options.out
def sweep(grid: Sequence[str], simulated: bool, top: int, output_format: str, **parameters: Any) -> None:
    """Backtest a grid of rules, parameters and costs.

    With --out, a sweep that was stopped resumes when it is run again.
    """
    axes = parse_grid(grid)
    if simulated:
        if any(parameters[name] for name in ("signals", "ballots", "strategies", "panels")):
            raise InputError(
                "--simulated makes its own experts; drop --signals, --ballots, --strategy and --panel"
            )
        parameters["panels"] = ["simulated"]
    out = parameters["out"]
    if out is not None:
        routine.check_output_directory(out, "sweep")
    result = run_sweep(**load_run_arguments(parameters), grid=axes, progress=True)
    if result.resumed:
        print_note(f"Resumed: {result.resumed:,} of {len(result.table):,} cells were already done.")
    result.top = top
    print_result(result, output_format)
    if out is not None:
        routine.save_sweep_options(result.plan.market.dates[-1], out)
        print_note(f"Wrote the results to {out}")
