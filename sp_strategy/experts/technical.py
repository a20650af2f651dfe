"""A built-in panel of technical signals, for timing one asset."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sp_strategy.core.arrays import Floats, Ints, compile_helper, compile_kernel
from sp_strategy.core.bars import CLOSE, HIGH, LOW, OPEN, VOLUME, Bars
from sp_strategy.experts.learning import PriceExperts

SIGNALS = (
    *("momentum-10", "momentum-20", "momentum-60", "momentum-120", "momentum-250"),
    *("above-average-50", "above-average-200", "average-10-over-50"),
    *("return-1", "return-2", "return-5", "strength-2", "strength-14", "z-score-20"),
    *("channel-20", "below-high-250"),
    *("volatility-20", "volatility-5-over-60", "move-size"),
    *("close-in-range", "range-over-average", "overnight-gap", "bar-body"),
    *("volume-over-average", "volume-5-over-60", "volume-flow-20"),
)
_RING_SIZE = 251  # the longest look-back, and the current bar


class _RecentBars(NamedTuple):
    """Ring buffers of the recent bars, NaN until filled. Each is doubled, so that a window is one slice.

    Attributes:
        closes: The close.
        returns: The return from the previous close.
        squared_returns: Its square.
        absolute_returns: Its absolute value.
        ranges: The high less the low, over the close.
        volumes: The volume.
        signed_volumes: The volume, with the sign of the return.
    """

    closes: Floats
    returns: Floats
    squared_returns: Floats
    absolute_returns: Floats
    ranges: Floats
    volumes: Floats
    signed_volumes: Floats


@dataclass(kw_only=True, eq=False)
class MarketExperts(PriceExperts):
    """26 learning experts on trend, reversal, range, volatility and volume.

    An expert is absent until it has enough bars, and wherever the data lacks its opens, range or volume. The
    settings are those of `LearningExperts`.

    >>> MarketExperts().names[:2]
    ('momentum-10', 'momentum-20')
    """

    @property
    def names(self) -> tuple[str, ...]:
        return SIGNALS

    def start(self) -> None:
        super().start()
        self._recent = _RecentBars(*np.full((len(_RecentBars._fields), 2 * _RING_SIZE), np.nan))
        self._bar_count = 0

    def _compute_signals(self, bars: Bars, rounds: Ints) -> Floats:
        values = np.empty((len(rounds), len(SIGNALS)))
        _compute_market_signals(bars.quotes, rounds, self._recent, self._bar_count, values)
        self._bar_count += len(bars.quotes)
        return values


@compile_kernel
def _compute_market_signals(
    quotes: Floats, rounds: Ints, recent: _RecentBars, bar_count: int, values: Floats
) -> None:
    row = 0
    for bar in range(len(quotes)):
        now = _RING_SIZE + (bar_count + bar) % _RING_SIZE
        close = quotes[bar, CLOSE]
        bar_return = close / recent.closes[now - 1] - 1
        for slot in (now, now - _RING_SIZE):
            recent.closes[slot] = close
            recent.returns[slot] = bar_return
            recent.squared_returns[slot] = bar_return * bar_return
            recent.absolute_returns[slot] = abs(bar_return)
            recent.ranges[slot] = (quotes[bar, HIGH] - quotes[bar, LOW]) / close
            recent.volumes[slot] = quotes[bar, VOLUME]
            recent.signed_volumes[slot] = np.sign(bar_return) * quotes[bar, VOLUME]
        if row < len(rounds) and rounds[row] == bar:
            _write_signals(quotes, bar, recent, now, values, row)
            row += 1


@compile_helper
def _write_signals(quotes: Floats, bar: int, recent: _RecentBars, now: int, values: Floats, row: int) -> None:
    """Write the signals of `bar`, which is at index `now` of `recent`, to a row of `values`."""
    closes = recent.closes
    open_price = quotes[bar, OPEN]
    close = quotes[bar, CLOSE]
    volume = quotes[bar, VOLUME]
    mean_20 = _compute_mean(closes, now, 20)
    mean_50 = _compute_mean(closes, now, 50)
    squared_deviations = 0.0
    for offset in range(20):
        squared_deviations += (closes[now - offset] - mean_20) ** 2
    lowest_20, highest_20 = _find_extremes(closes, now, 20)
    nan_unless_open = np.nan if open_price == close else 1.0
    nan_unless_volume = 1.0 if volume > 0 else np.nan
    signals = (
        close / closes[now - 10] - 1,
        close / closes[now - 20] - 1,
        close / closes[now - 60] - 1,
        close / closes[now - 120] - 1,
        close / closes[now - 250] - 1,
        close / mean_50 - 1,
        close / _compute_mean(closes, now, 200) - 1,
        _compute_mean(closes, now, 10) / mean_50 - 1,
        recent.returns[now],
        close / closes[now - 2] - 1,
        close / closes[now - 5] - 1,
        _compute_mean(recent.returns, now, 2) / _compute_mean(recent.absolute_returns, now, 2),
        _compute_mean(recent.returns, now, 14) / _compute_mean(recent.absolute_returns, now, 14),
        (close - mean_20) / np.sqrt(squared_deviations / 20),
        (close - lowest_20) / (highest_20 - lowest_20),
        close / _find_extremes(closes, now, 250)[1] - 1,
        np.sqrt(_compute_mean(recent.squared_returns, now, 20)),
        np.sqrt(
            _compute_mean(recent.squared_returns, now, 5) / _compute_mean(recent.squared_returns, now, 60)
        ),
        recent.absolute_returns[now] / _compute_mean(recent.absolute_returns, now, 20),
        (close - quotes[bar, LOW]) / (quotes[bar, HIGH] - quotes[bar, LOW]),
        recent.ranges[now] / _compute_mean(recent.ranges, now, 20),
        nan_unless_open * (open_price / closes[now - 1] - 1),
        nan_unless_open * (close / open_price - 1),
        nan_unless_volume * volume / _compute_mean(recent.volumes, now, 20),
        nan_unless_volume * _compute_mean(recent.volumes, now, 5) / _compute_mean(recent.volumes, now, 60),
        nan_unless_volume
        * _compute_mean(recent.signed_volumes, now, 20)
        / _compute_mean(recent.volumes, now, 20),
    )
    for signal in range(len(signals)):
        values[row, signal] = signals[signal]


@compile_helper
def _compute_mean(series: Floats, end: int, length: int) -> float:
    """Return the mean of the `length` values up to and including index `end`."""
    window = series[end + 1 - length : end + 1]
    total = 0.0
    for index in range(length):
        total += window[index]
    return total / length


@compile_helper
def _find_extremes(series: Floats, end: int, length: int) -> tuple[float, float]:
    """Return the least and greatest of the `length` values up to and including index `end`."""
    window = series[end + 1 - length : end + 1]
    lowest = highest = window[0]
    if np.isnan(lowest):
        return np.nan, np.nan
    for index in range(length):
        lowest = min(lowest, window[index])
        highest = max(highest, window[index])
    return lowest, highest
