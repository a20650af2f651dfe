"""`sp-strategy aggregate`."""

from pathlib import Path

import click

from sp_strategy.cli import options
lazy from sp_strategy.cli.printing import print_result
lazy from sp_strategy.cli.reading import parse_read_options
lazy from sp_strategy.inputs.ballots import load_ballots
lazy from sp_strategy.studies.aggregate import Aggregation


@click.command()
@click.argument("ballots")
@options.read
@options.rules
@options.output_format
@options.out
def aggregate(
    ballots: str, read: tuple[str, ...], rules: tuple[str, ...], output_format: str, out: Path | None
) -> None:
    """Run rules on a ballots file, with no prices."""
    loaded_ballots = load_ballots(ballots, **parse_read_options(read, "ballots"))
    print_result(Aggregation.from_ballots(loaded_ballots, rules or None), output_format, out)
