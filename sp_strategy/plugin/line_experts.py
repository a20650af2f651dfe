"""Experts made from backtrader's own indicators and lines."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any

import backtrader as bt
import numpy as np

from sp_strategy.core.arrays import Flags, Floats
from sp_strategy.core.bars import COLUMNS, Bars
from sp_strategy.core.errors import InputError, check_choice
from sp_strategy.experts.base import Experts
from sp_strategy.experts.learning import LearningExperts
from sp_strategy.experts.signals import FaceValue, get_face_value_mask
from sp_strategy.plugin import internals
from sp_strategy.plugin.feeds import create_feed
from sp_strategy.plugin.reading import CerebroFeeds, get_line_values


@dataclass(eq=False)
class IndicatorExperts(LearningExperts):
    """One learning expert per backtrader line.

    Args:
        lines: A list, a dict by name, or a function of the feed that returns either. An entry is an indicator
            (one expert for each of its lines), a line, an indicator class to apply to the feed, or the name
            of one of the feed's lines.
        face_value: True, or the names of the lines that already are probabilities of up or votes, where 1 is
            up and 0 or -1 is down.
        bins: As for `LearningExperts`, like `window`, `prior` and `half_life`.

    >>> import backtrader as bt
    >>> IndicatorExperts([bt.ind.RSI, bt.ind.MACD, "volume"]).names
    ('RSI', 'MACD.macd', 'MACD.signal', 'volume')
    """

    lines: Any
    _: KW_ONLY
    face_value: FaceValue = False

    reads_ahead = True  # any split gives the same ballots, but each block computes the lines from the start

    @cached_property
    def names(self) -> tuple[str, ...]:
        no_bars = Bars(np.empty((0, len(COLUMNS))), np.empty((0, 4), dtype=np.int64))
        return tuple(self._compute_lines(no_bars))

    @property
    def is_builtin(self) -> bool:
        return False

    def at_face_value(self) -> Flags:
        return get_face_value_mask(self.names, self.face_value)

    def for_asset(self, name: str, assets: Mapping[str, Bars] | None) -> Experts:
        if not isinstance(assets, CerebroFeeds):
            return self
        lines = _create_lines(self.lines, assets.feeds[name])
        columns = assets.add_lines(name, list(lines.values()))
        return _LineSignals(tuple(lines), columns, self.face_value, **self.learning_settings())

    def start(self) -> None:
        super().start()
        self._history: Bars | None = None

    def signals(self, bars: Bars) -> Floats:
        self._history = bars.prepend(self._history)
        values = np.column_stack(list(self._compute_lines(self._history).values()))
        return _check_face_values(values[len(values) - len(bars.quotes) :], self._face_value)

    def _list_entries(self) -> list[Any]:
        if isinstance(self.lines, Mapping):
            return list(self.lines.values())
        if isinstance(self.lines, Collection):
            return list(self.lines)
        return [self.lines]

    def _compute_lines(self, bars: Bars) -> dict[str, Floats]:
        """Compute the lines in a private Cerebro."""
        if any(isinstance(entry, bt.LineRoot) for entry in self._list_entries()):
            raise InputError(
                "these lines belong to a Cerebro, so they work only there, through Vote; "
                "give indicator classes or a function of the feed"
            )
        cerebro = bt.Cerebro(stdstats=False)
        cerebro.adddata(create_feed(bars))
        cerebro.addstrategy(_LineOwner, source=self.lines)
        lines = cerebro.run()[0].named_lines
        return {name: get_line_values(line, len(bars.clock)) for name, line in lines.items()}


class _LineOwner(bt.Strategy):
    params = (("source", None),)

    def __init__(self) -> None:
        self.named_lines = _create_lines(self.p.source, self.data)
        indicators = self.getindicators() or self.named_lines.values()
        if max(map(internals.get_minimum_period, indicators)) > self.data.buflen():
            internals.disable_runonce(self.cerebro)  # it fails on data shorter than a minimum period


@dataclass(eq=False)
class _LineSignals(LearningExperts):
    """The panel in a user's Cerebro. It holds no backtrader object, and reads `columns` of `Bars.signals`."""

    line_names: tuple[str, ...]
    columns: slice
    face_value: FaceValue

    @property
    def names(self) -> tuple[str, ...]:
        return self.line_names

    def at_face_value(self) -> Flags:
        return get_face_value_mask(self.names, self.face_value)

    def signals(self, bars: Bars) -> Floats:
        assert bars.signals is not None
        return _check_face_values(bars.signals[:, self.columns], self._face_value)


def _check_face_values(values: Floats, is_face_value: Flags) -> Floats:
    votes = values[:, is_face_value]
    if votes.size and ((votes > 1) | ((votes < 0) & (votes != -1))).any():
        raise InputError(
            "a line at face value is neither a vote nor a probability; leave it out of face_value"
        )
    return np.ascontiguousarray(values)


def _create_lines(source: Any, data: Any) -> dict[str, Any]:
    """Resolve the `lines` argument on the feed `data`, and give each line a unique name."""
    if isinstance(source, Callable) and not isinstance(source, bt.LineRoot | type):  # type: ignore[arg-type]
        source = source(data)
    if isinstance(source, bt.LineRoot | type | str) or not isinstance(source, Iterable):
        source = [source]
    entries = source.items() if isinstance(source, Mapping) else ((None, entry) for entry in source)
    lines: dict[str, Any] = {}
    name_counts: Counter[str] = Counter()
    for name, entry in entries:
        if isinstance(entry, str):
            check_choice("feed line", entry, data.getlinealiases())
            name = name or entry
            entry = getattr(data.lines, entry)
        elif isinstance(entry, type):
            entry = entry(data)
        if not isinstance(entry, bt.LineRoot):
            raise InputError(
                f"{name or entry!r} is not a backtrader line; give indicators, lines or their names"
            )
        line_names = [str(name or type(entry).__name__)]
        if isinstance(entry, bt.LineSeries) and len(entry.getlinealiases()) > 1:
            line_names = [f"{line_names[0]}.{alias}" for alias in entry.getlinealiases()]
        for line_name, line in zip(line_names, entry.lines, strict=False):
            name_counts[line_name] += 1
            if name_counts[line_name] > 1:
                line_name += f"-{name_counts[line_name]}"
            lines[line_name] = line
    if not lines:
        raise InputError("IndicatorExperts was given no lines; give at least one indicator")
    return lines
