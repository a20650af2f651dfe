"""`sp-strategy paper`."""

from pathlib import Path
from typing import Any

import click

from sp_strategy.cli import options
lazy from sp_strategy.cli.loading import load_price_universe
lazy from sp_strategy.cli.printing import print_result
lazy from sp_strategy.experiment.joint_table import load_joint_table
lazy from sp_strategy.experiment.run import paper as run_experiment
lazy from sp_strategy.experiment.simulated import SimulatedExperts


@click.command()
@options.prices
@options.rules
@click.option("--days", type=int, help="How many of the latest bars to use.  [default: up to 1000]")
@click.option("--n-experts", default=100, help="The size of the panel.")
@click.option("--n-signals", type=int, help="How many signals an expert can see.  [default: 5 per action]")
@click.option(
    "--skill", type=float, help="One expert's chance of being right.  [default: 0.11 above a guess]"
)
@click.option("--noise", default=0.05, help="How far each expert's real signals stray from the model.")
@click.option(
    "--table", metavar="FILE", help="Your own joint table: a row per action (down, up), a column per signal."
)
@click.option("--seed", default=0, help="The first run's seed.")
@click.option("--runs", default=1, help="Repeat over this many seeds and show the spread.")
@click.option("--actions", type=int, help="Choose which of the first so many assets rises most.")
@options.engine
@options.output_format
@options.out
def paper(
    prices: tuple[str, ...],
    tickers: tuple[str, ...],
    read: tuple[str, ...],
    rules: tuple[str, ...],
    days: int | None,
    table: str | None,
    runs: int,
    actions: int | None,
    engine: str | None,
    output_format: str,
    out: Path | None,
    **panel_settings: Any,
) -> None:
    """Run the paper's experiment: a simulation that sees the future."""
    if table is not None:
        panel_settings["table"] = load_joint_table(table)
    experts = SimulatedExperts(**panel_settings)
    universe = load_price_universe(prices, tickers, read)
    result = run_experiment(
        universe, experts, rules or None, days=days, runs=runs, actions=actions, engine=engine, progress=True
    )
    print_result(result, output_format, out)
