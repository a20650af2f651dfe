"""Options that several commands share. `loading.py` turns their values into the library's arguments."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from sp_strategy.cli.routine import apply_saved_options

type Command = Callable[..., Any]
type Decorator = Callable[[Command], Command]

_NAMED_METAVAR = "NAME[:KEY=VALUE,...]"


def _combine_options(*decorators: Decorator) -> Decorator:
    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def _make_repeatable_option(*names: str, help: str, **settings: Any) -> Decorator:
    return click.option(*names, multiple=True, help=f"{help} Repeatable.", **settings)


def _make_cost_option(name: str, default: str, help: str) -> Decorator:
    help = f"{help}, in basis points; NAME is an asset or a group."
    return _make_repeatable_option(name, default=[default], metavar="[NAME=]BPS", help=help)


rules = _make_repeatable_option(
    "--rule",
    "rules",
    metavar=_NAMED_METAVAR,
    help="A rule, 'all', or your own rule or estimator as FILE.py:NAME.",
)
read = _make_repeatable_option(
    "--read",
    metavar="[KIND.]KEY=VALUE",
    help="How to read files, e.g. dayfirst=true, or signals.sheet=Daily for one kind of file.",
)
prices = _combine_options(
    click.argument("prices", nargs=-1),
    _make_repeatable_option("--ticker", "tickers", help="Download from Yahoo Finance."),
    read,
)
universe = _combine_options(
    click.option(
        "--eligible", metavar="FILE", help="When each asset may be held, such as an index's members."
    ),
    click.option("--groups", metavar="FILE", help="Each asset's sector or class."),
)
span = _combine_options(
    click.option("--start", help="First bar to trade; earlier bars train the experts and rules."),
    click.option("--end", help="Last bar to use."),
)
experts = _combine_options(
    _make_repeatable_option(
        "--panel",
        "panels",
        type=click.Choice(["market", "stocks"]),
        help="Built-in experts: market times each asset, and stocks ranks them. Without other experts, "
        "the default is market.",
    ),
    _make_repeatable_option("--signals", metavar="FILE", help="Your signals, as experts."),
    _make_repeatable_option("--ballots", metavar="FILE", help="Recorded ballots, as experts."),
    _make_repeatable_option(
        "--strategy",
        "strategies",
        metavar="FILE.py:CLASS[:KEY=VALUE,...]",
        help="One of your backtrader strategies, as an expert.",
    ),
    _make_repeatable_option(
        "--face-value", metavar="COLUMN", help="A signal that already is a vote or probability, or 'all'."
    ),
    _make_repeatable_option("--direction", metavar="[COLUMN=]1|-1", help="A signal's known sign."),
    _make_repeatable_option(
        "--dated",
        metavar="[COLUMN=]start|known",
        help="Whether signals are dated at their period's start or when known. By default spacing decides.",
    ),
    _make_repeatable_option(
        "--lag", metavar="[COLUMN=]DELAY", help="Signals' delay until publication, such as 45D."
    ),
    click.option(
        "--experts",
        "expert_settings",
        default="",
        metavar="KEY=VALUE,...",
        help="Settings for each panel that has them, such as bins, window, prior, half_life and max_age.",
    ),
)
fill = click.option(
    "--fill",
    type=click.Choice(["open", "close"]),
    default="open",
    help="Fill at the next open or at the deciding close.",
)
trading = _combine_options(
    fill,
    _make_cost_option("--fee-bps", "2", "The fee on each order"),
    _make_cost_option("--slippage-bps", "0", "The slippage on each order"),
    _make_cost_option("--borrow-bps", "0", "What a short costs a year"),
    click.option(
        "--cash-rate", default="0", metavar="RATE|FILE", help="What cash earns a year, such as 0.03."
    ),
    click.option(
        "--min-trade", default=0.0, help="The smallest adjustment to order, as a share of the account."
    ),
    click.option("--band", default=0.0, help="Change position only on a score this many times the usual."),
    click.option(
        "--sizing",
        default="all-in",
        metavar=_NAMED_METAVAR,
        help="all-in, scaled:volatility=0.15,max_leverage=1, or FILE.py:CLASS.",
    ),
    click.option(
        "--portfolio",
        metavar=_NAMED_METAVAR,
        help="One account for several assets: equal, best:n=1, top:n=10, optimal, or FILE.py:CLASS.",
    ),
    click.option("--short/--no-short", help="Down means short, not cash."),
    click.option(
        "--rebalance",
        default="1",
        metavar="BARS|PERIOD",
        help="Decide every so many bars, or weekly, monthly, quarterly, yearly, month-end or quarter-end.",
    ),
)
from_file = click.option(
    "--from",
    type=click.Path(exists=True, path_type=Path),
    metavar="FILE",
    is_eager=True,
    expose_value=False,
    callback=apply_saved_options,
    help="Take the options from a strategy.toml that --out wrote. Others given here override them.",
)
benchmark = click.option(
    "--benchmark",
    metavar="FILE|TICKER|NAME=WEIGHT,...",
    help="Prices or constant weights that an edge must also beat. A ticker that is not among the prices is "
    "downloaded.",
)
run = _combine_options(from_file, prices, universe, experts, rules, span, trading, benchmark)
"""The options of `compare`, `signal` and `sweep`."""
journal = click.option(
    "--journal", metavar="DIR", help="Record the strategies here, and allow for all that it holds."
)
engine = click.option(
    "--engine",
    type=click.Choice(["backtrader", "fast"]),
    help="Both give the same numbers.  [default: backtrader for one run on one asset, else fast]",
)
output_format = click.option(
    "--format",
    "output_format",
    type=click.Choice(["table", "csv", "json"]),
    default="table",
    help="For stdout.",
)
out = click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Write figures and files here.",
)
