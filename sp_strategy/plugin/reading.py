"""Any backtrader feed as `Bars`."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import backtrader as bt
import numpy as np

from sp_strategy.core.arrays import Floats, Ints
from sp_strategy.core.bars import CLOSE, COLUMNS, OPEN, VOLUME, Bars, fill_missing_ohlcv
from sp_strategy.core.errors import InputError
from sp_strategy.core.quotes import find_bad_quotes
from sp_strategy.market.status import MIN_OPEN_SHARE
from sp_strategy.plugin import internals
from sp_strategy.plugin.calendars import FeedClock
from sp_strategy.plugin.feeds import ArrayFeed


class FeedReader:
    """Reads a feed whole, where that is possible, or bar by bar. A bar with no close is skipped.

    Args:
        data: The feed.

    Attributes:
        dated: Whether the bars have dates, and not only numbers.
        preloaded: Whether the Cerebro preloads the feed.
        history: Every bar that has a close, or None if they cannot be known in advance.
        rows: The index in the feed of each bar of `history`.
    """

    def __init__(self, data: Any) -> None:
        if not isinstance(data, bt.AbstractDataBase):
            raise InputError("experts read a data feed; pass indicator lines through IndicatorExperts")
        self.data = data
        self._lines = [getattr(data.lines, name) for name in COLUMNS]
        self.dated = not isinstance(data, ArrayFeed) or data.p.bars.dated
        self.preloaded = internals.is_preloaded(data)
        self.history: Bars | None = None
        self.rows: Ints = np.empty(0, dtype=np.int64)
        if isinstance(data, ArrayFeed) and data.is_unmodified:
            self.history = data.get_served_bars()
            self.rows = np.arange(len(self.history.clock))
        elif self.preloaded:
            self._read_history()

    @cached_property
    def _clock(self) -> FeedClock:
        return FeedClock(self.data)

    @cached_property
    def _index_by_feed_length(self) -> dict[int, int]:
        return dict(zip((self.rows + 1).tolist(), range(len(self.rows)), strict=True))

    @property
    def may_have_opens(self) -> bool:
        """False if the feed is known to have no opens of its own, so that every order fills at the close."""
        if self.history is not None:
            return _has_opens(self.history.quotes[:, OPEN], self.history.close)
        if isinstance(self.data, bt.feeds.PandasData) and not internals.is_filtered(self.data):
            opens, close = (internals.get_frame_column(self.data, name) for name in ("open", "close"))
            return opens is not None and _has_opens(
                *self.data.p.dataname.iloc[:, [opens, close]].to_numpy(float).T
            )
        return True

    def read_current_bar(self) -> Bars | None:
        """Return the feed's current bar as a block of one, or None if it has no close."""
        if self.history is not None:
            index = self._index_by_feed_length.get(len(self.data))
            return None if index is None else self.history.take(slice(index, index + 1))
        quotes = np.array([[line[0] for line in self._lines]], dtype=np.float64)
        if not quotes[0, CLOSE] > 0:
            return None
        zero_volume = quotes[:, VOLUME] == 0
        fill_missing_ohlcv(quotes)
        clock = self._clock.read_current()
        return Bars(quotes, clock, self._clock.zone, self.dated, zero_volume=zero_volume)

    def _read_history(self) -> None:
        size = self.data.buflen()
        quotes = np.column_stack([get_line_values(line, size) for line in self._lines])
        self.rows = np.flatnonzero(quotes[:, CLOSE] > 0)
        quotes = quotes[self.rows]
        times = get_line_values(self.data.datetime, size)[self.rows]
        if (np.diff(times) < 0).any():
            raise InputError("the feed's bars are not oldest first; sort them, or use sp_strategy.feed")
        if invalid := find_bad_quotes(np.where(quotes > 0, quotes, np.nan)):
            day = bt.num2date(times[invalid.rows.argmax()]).date()
            raise InputError(f"the feed's {invalid.column} on {day} {invalid.problem}; correct it")
        zero_volume = quotes[:, VOLUME] == 0
        fill_missing_ohlcv(quotes)
        self.history = Bars(
            quotes, self._clock.build_clock(times), self._clock.zone, self.dated, zero_volume=zero_volume
        )


def get_line_values(line: Any, size: int) -> Floats:
    """Return the first `size` values of a preloaded `line`."""
    return np.array(line.array, dtype=np.float64)[:size]


def _has_opens(opens: Floats, closes: Floats) -> bool:
    return bool(np.mean((opens > 0) & (opens != closes)) >= MIN_OPEN_SHARE)


def get_feed_names(feeds: Sequence[Any]) -> list[str]:
    """Return a unique name for each of `feeds`. An empty or repeated name gets the feed's index."""
    names = list(map(internals.get_feed_name, feeds))
    name_counts = Counter(names)
    for index, name in enumerate(names):
        if not name or name_counts[name] > 1:
            names[index] = f"{name} {index}".strip()
    return names


class CerebroFeeds(Mapping[str, Bars]):
    """The histories of a running Cerebro's traded feeds, by name. Panels receive it in `for_asset`.

    Args:
        cerebro: The user's Cerebro.
        traded_feeds: The feeds that get a panel.

    Attributes:
        cerebro: The user's Cerebro.
        feeds: All its feeds by name, traded or not.
        is_preloaded: Whether the feeds are preloaded. If not, reading a history raises `InputError`.
    """

    def __init__(self, cerebro: Any, traded_feeds: Sequence[Any]) -> None:
        self.cerebro = cerebro
        self.feeds = dict(zip(get_feed_names(cerebro.datas), cerebro.datas, strict=True))
        self.is_preloaded = internals.is_preloaded(traded_feeds[0])
        names = {id(data): name for name, data in self.feeds.items()}
        self._lines: dict[str, list[Any]] = {names[id(data)]: [] for data in traded_feeds}

    def is_repeatable(self, name: str) -> bool:
        """Return whether another Cerebro can deliver the finished bars of the feed `name` in advance."""
        is_live = self.cerebro.p.live or any(data.islive() for data in self.feeds.values())
        return not (is_live or self.feeds[name].replaying)

    def add_lines(self, name: str, lines: Sequence[Any]) -> slice:
        """Request `lines` in the `Bars.signals` of the feed `name`, and return their columns."""
        first_column = len(self._lines[name])
        self._lines[name] += lines
        return slice(first_column, len(self._lines[name]))

    def get_lines(self, name: str) -> list[Any]:
        """Return the lines that panels have requested for the feed `name`."""
        return self._lines[name]

    def __getitem__(self, name: str) -> Bars:
        history = FeedReader(self.feeds[name]).history
        if history is None or not self.is_preloaded:
            raise InputError(f"the experts need the whole history of feed {name}; preload the feeds")
        return history

    def __iter__(self) -> Iterator[str]:
        return iter(self._lines)

    def __len__(self) -> int:
        return len(self._lines)
