"""From the experts' options to panels."""

import inspect
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from sp_strategy.cli.reading import parse_read_options
from sp_strategy.core.errors import InputError, check_choice
from sp_strategy.core.settings import parse_settings, parse_value
from sp_strategy.experts.combined import ExpertsLike
from sp_strategy.experts.recorded import RecordedExperts
from sp_strategy.experts.signal_sources import SignalSources
from sp_strategy.experts.signals import SignalExperts
from sp_strategy.inputs.ballots import load_ballots_by_ticker
lazy import sp_strategy as sp

_BUILTIN_PANELS = {"market": "MarketExperts", "stocks": "StockExperts", "simulated": "SimulatedExperts"}
_COLUMN_OPTIONS = ("dated", "lag", "direction", "face_value")
_DATA_PARAMETERS = ("source", "strategies", "face_value")


class PanelOptions(NamedTuple):
    """The values of `options.experts`, which documents each."""

    panels: Sequence[str]
    signals: Sequence[str]
    ballots: Sequence[str]
    strategies: Sequence[str]
    face_value: Sequence[str]
    direction: Sequence[str]
    dated: Sequence[str]
    lag: Sequence[str]
    expert_settings: str


def load_panels(options: PanelOptions, read: Sequence[str]) -> ExpertsLike:
    """Return the built-in panels, signals, strategies and ballots, in that order.

    Args:
        options: The experts' options.
        read: The `--read` values.
    """
    names = list(dict.fromkeys(options.panels))
    if not (names or options.signals or options.strategies or options.ballots):
        names = ["market"]
    builtin_kinds = [getattr(sp, _BUILTIN_PANELS[name]) for name in names]
    kinds = [*builtin_kinds, *[SignalExperts] * bool(options.signals)]
    if options.strategies:
        kinds.append(sp.StrategyExperts)
    settings = _distribute_settings(parse_settings(options.expert_settings), kinds)

    panels: list[ExpertsLike] = [kind(**settings[kind]) for kind in builtin_kinds]
    panels += _load_signal_panels(options, settings.get(SignalExperts, {}), read)
    if options.strategies:
        panels.append(sp.StrategyExperts(options.strategies, **settings[sp.StrategyExperts]))
    for path in options.ballots:
        ballots = load_ballots_by_ticker(path, **parse_read_options(read, "ballots"))
        if isinstance(ballots, dict):
            panels.append({ticker: RecordedExperts(part) for ticker, part in ballots.items()})
        else:
            panels.append(RecordedExperts(ballots))
    if len(panels) == 1:
        return panels[0]
    return panels


def _distribute_settings(settings: Mapping[str, Any], kinds: Sequence[type]) -> dict[type, dict[str, Any]]:
    """Return the `--experts` settings that each class of panel takes. One that none takes is an error."""
    if settings and not kinds:
        raise InputError("recorded ballots learn nothing; drop --experts")
    keys = {
        kind: [key for key in inspect.signature(kind).parameters if key not in _DATA_PARAMETERS]
        for kind in kinds
    }
    for key in settings:
        check_choice("--experts setting", key, dict.fromkeys(key for kind in kinds for key in keys[kind]))
    return {kind: {key: value for key, value in settings.items() if key in keys[kind]} for kind in kinds}


def _load_signal_panels(
    options: PanelOptions, settings: Mapping[str, Any], read: Sequence[str]
) -> list[ExpertsLike]:
    column_options = {name: getattr(options, name) for name in _COLUMN_OPTIONS if getattr(options, name)}
    if column_options and not options.signals:
        option = next(iter(column_options)).replace("_", "-")
        raise InputError(f"--{option} is about the columns of a signals file; add --signals FILE")
    by_column = {name: _parse_column_values(name, texts) for name, texts in column_options.items()}
    sources = [SignalSources(path, **parse_read_options(read, "signals")) for path in options.signals]
    if len(sources) < 2:
        return [SignalExperts(source, **{**settings, **_select_columns(by_column)}) for source in sources]
    panels = [SignalExperts(source, **settings) for source in sources]
    all_columns = [column for panel in panels for column in panel.list_possible_names()]
    for name, values in by_column.items():
        for column in values.keys() - {"*"}:
            check_choice(f"column in --{name.replace('_', '-')}", column, all_columns)
    return [panel.replace(**_select_columns(by_column, panel.list_possible_names())) for panel in panels]


def _parse_column_values(option: str, texts: Sequence[str]) -> dict[str, Any]:
    """Return an option's values by column, with "*" for every other column."""
    if option == "face_value":
        return {"*" if column == "all" else column: True for column in texts}
    pairs = (text.rpartition("=") for text in texts)
    return {column or "*": parse_value(value) for column, _, value in pairs}


def _select_columns(
    by_column: Mapping[str, dict[str, Any]], columns: Collection[str] | None = None
) -> dict[str, Any]:
    """Return `SignalExperts`' keywords for a file that has `columns`; by default for every column."""
    keywords: dict[str, Any] = {}
    for option, values in by_column.items():
        if columns is not None:
            values = {column: value for column, value in values.items() if column == "*" or column in columns}
        if values:
            keywords[option] = values
    if "face_value" in keywords:
        keywords["face_value"] = "*" in keywords["face_value"] or list(keywords["face_value"])
    return keywords
