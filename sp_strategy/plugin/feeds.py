"""A faster PandasData."""

from array import array
from typing import Any

import backtrader as bt
import numpy as np
import pandas as pd
lazy import pytz

from sp_strategy.core.arrays import Floats, Ints
from sp_strategy.core.bars import COLUMNS, DAY, MICROSECONDS_PER_DAY, TIME, Bars
from sp_strategy.inputs.prices import load_prices
from sp_strategy.plugin.internals import LowOverheadFeed, is_filtered

EPOCH = 719163
"""1970-01-01 as backtrader counts days."""


def feed(prices: Any, **params: Any) -> ArrayFeed:
    """Return a backtrader feed. A missing open, high or low becomes the bar's close, and missing volume zero.

    Args:
        prices: One asset's frame or file: whatever `load_prices` takes.
        **params: backtrader's feed parameters, such as `name` or `fromdate`.

    >>> import backtrader as bt, sp_strategy as sp
    >>> bt.Cerebro().adddata(sp.feed(sp.sample_prices(), name="S&P 500")).p.name
    'S&P 500'
    """
    return create_feed(Bars.from_frame(load_prices(prices)), **params)


def create_feed(bars: Bars, **params: Any) -> ArrayFeed:
    """Return a feed of `bars` with backtrader's `params`. The timeframe and zone default to the bars'."""
    timeframe, compression = _infer_timeframe(bars.clock)
    if "timeframe" not in params:
        params = {"timeframe": timeframe, "compression": compression} | params
    if bars.zone is not None:
        params.setdefault("tz", _to_pytz_zone(bars))
    return ArrayFeed(bars=bars, **params)


def to_line_times(time: Ints) -> Floats:
    """Convert `time`, in microseconds since 1970, to the values of backtrader's datetime line."""
    days, time_of_day = np.divmod(time, MICROSECONDS_PER_DAY)
    return np.asarray(days + EPOCH + time_of_day / MICROSECONDS_PER_DAY, dtype=np.float64)


def _infer_timeframe(clock: Ints) -> tuple[int, int]:
    if len(clock) < 2:
        return bt.TimeFrame.Days, 1
    day_gaps = np.diff(clock[:, DAY])
    if day_gaps.all():
        median_gap = np.median(day_gaps)
        if median_gap < 5:
            return bt.TimeFrame.Days, 1
        if median_gap < 25:
            return bt.TimeFrame.Weeks, 1
        return bt.TimeFrame.Months, 1
    seconds = max(round(np.median(np.diff(clock[:, TIME])[day_gaps == 0]) / 1e6), 1)
    if seconds % 60:
        return bt.TimeFrame.Seconds, seconds
    return bt.TimeFrame.Minutes, seconds // 60


def _to_pytz_zone(bars: Bars) -> Any:
    """backtrader patches a `localize` method into any other kind of zone, which fails on built-in ones."""
    # A zone of dateutil prints as the path of its file.
    name = str(bars.zone).rpartition("zoneinfo/")[2].removeprefix("tzfile('").removesuffix("')")
    if name in pytz.all_timezones_set:
        return pytz.timezone(name)
    offset = pd.Timestamp(bars.clock[0, TIME], unit="us", tz=bars.zone).utcoffset()
    return pytz.FixedOffset(offset // pd.Timedelta(minutes=1))


class ArrayFeed(LowOverheadFeed):
    """Serves the `Bars` in its parameter `bars`, in bulk if backtrader preloads."""

    params = (("bars", None),)

    @property
    def is_unmodified(self) -> bool:
        """Whether the bars reach strategies just as they are stored."""
        return not is_filtered(self) and self.p.tzinput is None and type(self)._load is ArrayFeed._load

    def get_served_bars(self) -> Bars:
        """Return the bars from `fromdate` to `todate`."""
        first = np.searchsorted(self._times, self.fromdate)
        stop = np.searchsorted(self._times, self.todate, "right")
        bars: Bars = self.p.bars
        return bars.take(slice(first, stop))

    def start(self) -> None:
        super().start()
        self._times = to_line_times(self.p.bars.clock[:, TIME])
        self._row = 0

    def preload(self) -> None:
        if not self.is_unmodified:
            super().preload()
            return
        bars = self.get_served_bars()
        columns = dict(zip(COLUMNS, bars.quotes.T, strict=True))
        columns |= {"datetime": to_line_times(bars.clock[:, TIME]), "openinterest": np.zeros(len(bars.clock))}
        for name, values in columns.items():
            line = getattr(self.lines, name)
            line.array = array("d", values.tobytes()) + line.array
        self._row = len(self._times)
        self.home()

    def _load(self) -> bool:
        if self._row >= len(self._times):
            return False
        quote = self.p.bars.quotes[self._row].tolist()
        self.open[0], self.high[0], self.low[0], self.close[0], self.volume[0] = quote
        self.datetime[0] = float(self._times[self._row])
        self.openinterest[0] = 0.0
        self._row += 1
        return True
