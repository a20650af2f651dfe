"""`sp-strategy audit`."""

import sys
from contextlib import redirect_stdout
from typing import Any

import click

from sp_strategy.cli import options
lazy import sp_strategy as sp
lazy from sp_strategy.cli.loading import load_price_universe, parse_read_options
lazy from sp_strategy.cli.panels import PanelOptions, load_panels
lazy from sp_strategy.cli.printing import print_table
lazy from sp_strategy.core.bars import format_label
lazy from sp_strategy.inputs.groups import load_groups
lazy from sp_strategy.inputs.membership import load_membership
lazy from sp_strategy.output.tables import format_table


@click.command(short_help="Check a signal function, experts or a rule for look-ahead.")
@click.argument("subject", required=False)
@options.prices
@options.universe
@options.experts
@options.fill
@click.option("--probes", default=30, help="How many bars to cut and alter the data after.")
@options.output_format
def audit(
    subject: Any,
    prices: tuple[str, ...],
    tickers: tuple[str, ...],
    read: tuple[str, ...],
    output_format: str,
    **arguments: Any,
) -> int:
    """Rerun SUBJECT on cut and altered prices, and name the first bar and column that leak.

    SUBJECT is FILE.py:NAME (a function of the prices, experts, a strategy or a rule) or a rule's name.
    --panel, --signals, --ballots and --strategy take its place. The exit status is 1 if it leaks.
    """
    panel_options = PanelOptions(*map(arguments.pop, PanelOptions._fields))
    with redirect_stdout(sys.stderr):  # what the user's code prints is not a result
        if any(panel_options):
            prices = (*filter(None, [subject]), *prices)
            subject = load_panels(panel_options, read)
        elif subject is None:
            raise click.UsageError("give a SUBJECT to audit, such as FILE.py:NAME")
        for name, load_file in (("eligible", load_membership), ("groups", load_groups)):
            if arguments[name] is not None:
                arguments[name] = load_file(arguments[name], **parse_read_options(read, name))
        result = sp.audit(subject, load_price_universe(prices, tickers, read), progress=True, **arguments)
    bars = [None if bar is None else format_label(bar) for bar in result.leaks["bar"]]
    table = result.leaks.assign(bar=bars)
    text = str(result)
    if len(table) > 1:
        text = f"{format_table(table)}\n\n{text}"
    print_table(output_format, table, text=text, notes=result.notes, extra=result.as_dict())
    return 0 if result.passed else 1
