"""Price bars as arrays."""

from datetime import tzinfo
from typing import NamedTuple

import numpy as np
import pandas as pd

from sp_strategy.core.arrays import Flags, Floats, Ints, compile_kernel

COLUMNS = ("open", "high", "low", "close", "volume")
OPEN, HIGH, LOW, CLOSE, VOLUME = range(len(COLUMNS))
"""The columns of `Bars.quotes`."""
TIME, DAY, ENDS_DAY, STEP = range(4)
"""The columns of `Bars.clock`."""
RECENT_GAPS = 4
"""A row's length is the smallest of this many gaps that lead up to it."""
MICROSECONDS_PER_DAY = 86_400_000_000
SHORTEST_DAY = MICROSECONDS_PER_DAY * 3 // 4
"""Bars at least this far apart are daily, although a change of clocks or of session may shorten a day."""
FILLS = ("open", "close")


class Bars(NamedTuple):
    """A block of one asset's bars: a part of a history in a batch, or one bar when live.

    Attributes:
        quotes: Bars x (open, high, low, close, volume). A missing price is the bar's close, and missing
            volume is 0.
        clock: Bars x (microseconds since 1970, in UTC if zoned; the local day; 1 on a day's last bar; the
            bar's length in microseconds).
        zone: The time zone, if any.
        dated: False where rows are only numbered. Each number then stands for a day.
        signals: Bars x values that arrive with the bars, such as a Cerebro's indicator lines.
        zero_volume: The bars whose volume is reported as 0, and is not merely missing.
    """

    quotes: Floats
    clock: Ints
    zone: tzinfo | None = None
    dated: bool = True
    signals: Floats | None = None
    zero_volume: Flags | None = None

    @classmethod
    def from_frame(cls, prices: pd.DataFrame, rows: slice = slice(None), clock: Ints | None = None) -> Bars:
        """Convert a frame that `load_prices` has cleaned.

        Args:
            prices: The frame.
            rows: The rows to convert.
            clock: The whole frame's clock, if it is already built.
        """
        quotes = np.array(prices.to_numpy()[rows], order="C")
        zero_volume = quotes[:, VOLUME] == 0
        fill_missing_ohlcv(quotes)
        index = prices.index
        if clock is None:
            clock = build_clock(*get_timestamps(index))
        dated = isinstance(index, pd.DatetimeIndex)
        return cls(quotes, clock[rows], getattr(index, "tz", None), dated, zero_volume=zero_volume)

    @property
    def close(self) -> Floats:
        """Each bar's close."""
        return self.quotes[:, CLOSE]

    @property
    def reported_volume(self) -> Floats:
        """Each bar's volume, or NaN where none is reported."""
        is_reported = self.quotes[:, VOLUME] > 0
        if self.zero_volume is not None:
            is_reported |= self.zero_volume
        return np.where(is_reported, self.quotes[:, VOLUME], np.nan)

    def labels(self) -> pd.Index:
        """Return the bars' dates, or their numbers."""
        if not self.dated:
            return pd.Index(self.clock[:, DAY], name="bar")
        index = pd.DatetimeIndex(self.clock[:, TIME].astype("M8[us]"), name="date")
        return index if self.zone is None else index.tz_localize("UTC").tz_convert(self.zone)

    def take(self, rows: slice | Ints) -> Bars:
        """Return the bars at the positions `rows`."""
        return Bars._make([field[rows] if isinstance(field, np.ndarray) else field for field in self])

    def prepend(self, earlier: Bars | None) -> Bars:
        """Return these bars with the `earlier` ones, if any, in front."""
        if earlier is None:
            return self
        if not len(self.quotes):
            return earlier
        pairs = zip(earlier, self, strict=True)
        return Bars._make(
            np.concatenate([old, new]) if isinstance(new, np.ndarray) else new for old, new in pairs
        )


def get_timestamps(index: pd.Index) -> tuple[Ints, Ints]:
    """Return the time and the local day of each label in `index`, as `Bars.clock` holds them."""
    if not isinstance(index, pd.DatetimeIndex):
        days = np.array(index, dtype=np.int64)
        return days * MICROSECONDS_PER_DAY, days
    index = index.as_unit("us")
    return np.array(index.asi8), index.tz_localize(None).asi8 // MICROSECONDS_PER_DAY


def build_clock(times: Ints, days: Ints) -> Ints:
    """Return `Bars.clock` for bars at these `times` on these local `days`.

    The final bar counts as its day's last once it is as late as every earlier day's last.
    """
    ends_day = np.append(days[1:] != days[:-1], True)[: len(days)]
    if not ends_day.all():
        time_of_day = times - days * MICROSECONDS_PER_DAY
        earlier_ends = time_of_day[:-1][ends_day[:-1]]
        ends_day[-1] = len(earlier_ends) > 0 and time_of_day[-1] >= earlier_ends.max()
    return np.column_stack([times, days, ends_day, compute_bar_lengths(times)])


def compute_bar_lengths(times: Ints) -> Ints:
    """Return the length of the row at each of the `times`. The first has the second's, or else a day."""
    gaps = np.diff(times) if len(times) > 1 else np.full(1, MICROSECONDS_PER_DAY)
    lengths = gaps.copy()
    for lag in range(1, RECENT_GAPS):
        np.minimum(lengths[lag:], gaps[:-lag], out=lengths[lag:])
    return np.append(lengths[0], lengths)[: len(times)]


@compile_kernel
def fill_missing_ohlcv(quotes: Floats) -> None:
    """In `quotes`, replace a missing open, high or low by the bar's close, and missing volume by 0."""
    for bar in range(len(quotes)):
        for column in (OPEN, HIGH, LOW):
            if not quotes[bar, column] > 0:
                quotes[bar, column] = quotes[bar, CLOSE]
        if not quotes[bar, VOLUME] > 0:
            quotes[bar, VOLUME] = 0.0


def format_label(label: object) -> str:
    """Return a bar's `label` as text, without the time if that is midnight."""
    if isinstance(label, pd.Timestamp) and label == label.normalize():
        return f"{label:%Y-%m-%d}"
    return str(label)
