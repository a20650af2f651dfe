"""From the shared options to the library's arguments, with every input file loaded."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from sp_strategy.cli.panels import PanelOptions, load_panels
from sp_strategy.cli.reading import parse_read_options
from sp_strategy.cli.routine import drop_overridden_prices
from sp_strategy.cli.strategy_file import is_file_name
from sp_strategy.core.errors import InputError
from sp_strategy.core.progress import show_elapsed_time
from sp_strategy.core.symbols import SymbolIndex
from sp_strategy.inputs.download import download
from sp_strategy.inputs.groups import load_groups
from sp_strategy.inputs.holdings import load_holdings
from sp_strategy.inputs.membership import load_membership
from sp_strategy.inputs.prices import load_prices
from sp_strategy.inputs.rates import load_rates
from sp_strategy.inputs.sample import sample_prices
from sp_strategy.inputs.span import get_earlier_end
from sp_strategy.inputs.targets import load_targets
from sp_strategy.inputs.universe import Universe, load_universe

_COST_OPTIONS = ("fee_bps", "slippage_bps", "borrow_bps")


def load_run_arguments(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Return the keywords for `compare`, `signal` or `sweep`.

    Args:
        parameters: The values of `options.run`. Others are passed through.
    """
    arguments = dict(parameters)
    drop_overridden_prices(arguments)
    read = arguments.pop("read")
    for name in _COST_OPTIONS:
        arguments[name] = _parse_numbers_by_name(name, arguments[name])
    end = get_earlier_end(arguments["end"], arguments.get("as_of"))
    arguments["prices"] = load_price_universe(arguments["prices"], arguments.pop("tickers"), read, end)
    for name, load_file in (
        ("eligible", load_membership),
        ("groups", load_groups),
        ("holdings", load_holdings),
    ):
        if arguments.get(name) is not None:
            arguments[name] = load_file(arguments[name], **parse_read_options(read, name))
    if arguments.get("targets") is not None:
        options = parse_read_options(read, "targets")
        arguments["targets"] = load_targets(arguments["targets"], list(arguments["prices"]), **options)
    arguments["experts"] = load_panels(PanelOptions(*map(arguments.pop, PanelOptions._fields)), read)
    arguments["rules"] = arguments["rules"] or None
    arguments["cash_rate"] = _load_cash_rate(arguments["cash_rate"], read)
    if arguments.get("benchmark") is not None:
        arguments["benchmark"] = _load_benchmark(arguments["benchmark"], arguments["prices"], read, end)
    return arguments


def load_price_universe(
    paths: Sequence[str], tickers: Sequence[str], read: Sequence[str], end: str | None = None
) -> Universe:
    """Return the prices of a command that takes one asset or several; by default the bundled index.

    Args:
        paths: Price files or directories.
        tickers: Tickers to download.
        read: The `--read` values.
        end: The last bar to read. Later rows are not validated.
    """
    options = parse_read_options(read, "prices")
    if not paths and not tickers:
        return Universe({"S&P 500": sample_prices()})
    with show_elapsed_time("loading"):
        universe = load_universe(list(paths), tickers=tickers, end=end, **options)
    universe.sealed = True
    return universe


def _parse_numbers_by_name(option: str, texts: Sequence[str]) -> float | dict[str, float]:
    """Return one number, or numbers by name. Each text is `NUMBER`, kept as "*", or `NAME=NUMBER,...`."""
    numbers = {}
    for text in texts:
        pairs = text.split(",")
        if not all("=" in pair for pair in pairs):  # a group's name may contain a comma
            pairs = [text]
        for pair in pairs:
            name, _, number = pair.rpartition("=")
            try:
                numbers[name.strip() or "*"] = float(number)
            except ValueError:
                raise InputError(
                    f"--{option.replace('_', '-')} is {text!r}; give a number, or NAME=NUMBER"
                ) from None
    if numbers.keys() == {"*"}:
        return numbers["*"]
    return numbers


def _load_cash_rate(text: str, read: Sequence[str]) -> Any:
    """Return a number, which may be written in per cent, or else the rates in the file that `text` names."""
    try:
        rate = float(text.removesuffix("%"))
    except ValueError:
        return load_rates(text, **parse_read_options(read, "rates"))
    if text.endswith("%"):
        return rate / 100
    return rate


def _load_benchmark(text: str, universe: Universe, read: Sequence[str], end: str | None) -> Any:
    """Return prices or constant weights, from a file's name, `NAME=WEIGHT,...` or a ticker."""
    if is_file_name(text, Path()):
        return load_prices(text, end=end, **parse_read_options(read, "benchmark"))
    if "=" in text and not text.upper().endswith(("=F", "=X")):  # Yahoo's futures and currencies
        return _parse_numbers_by_name("benchmark", [text])
    names = list(universe)
    if (index := SymbolIndex(names).find(text)) is not None:
        return universe[names[index]]
    return download(text, end=end)
