"""`sp-strategy journal`."""

import click

from sp_strategy.cli import options
lazy from sp_strategy.cli.printing import print_table
lazy from sp_strategy.core.bars import format_label
lazy from sp_strategy.evidence.journal import read_journal


@click.command()
@click.argument("directory")
@options.output_format
def journal(directory: str, output_format: str) -> None:
    """List the strategies that a --journal has recorded."""
    table = read_journal(directory)
    for name in ("start", "end"):
        table[name] = table[name].map(format_label)
    table["added"] = table["added"].map("{:%Y-%m-%d %H:%M}".format)
    print_table(output_format, table)
