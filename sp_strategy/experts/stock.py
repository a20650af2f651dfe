"""A built-in panel of signals that rank stocks, from prices and volume alone.

Windows are spans of calendar time, so a signal means the same on daily, weekly and monthly bars. Intraday
bars are merged into days. The studies are those to which Chen and Zimmermann's Open Source Asset Pricing
catalogue attributes each kind of signal. The windows are conventional, and none is fitted to data.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sp_strategy.core.arrays import Floats, Ints, compile_helper, compile_kernel
from sp_strategy.core.bars import CLOSE, DAY, MICROSECONDS_PER_DAY, STEP, VOLUME, Bars
from sp_strategy.core.calendar_days import get_months
from sp_strategy.experts.learning import PriceExperts
from sp_strategy.market.years import DAYS_PER_YEAR, TRADING_DAYS_PER_YEAR

DIRECTIONS = {
    "momentum-12-1": 1,  # Jegadeesh and Titman (1993)
    "momentum-6-1": 1,
    "momentum-12-7": 1,  # Novy-Marx (2012)
    "below-high-12m": 1,  # George and Hwang (2004)
    "return-1w": -1,
    "return-1m": -1,  # Jegadeesh (1990)
    "return-60-12": -1,  # De Bondt and Thaler (1985)
    "volatility-12m": -1,  # Ang, Hodrick, Xing and Zhang (2006)
    "volatility-3m": -1,
    "max-return-1m": -1,  # Bali, Cakici and Whitelaw (2011)
    "traded-value-6m": -1,  # Chordia, Subrahmanyam and Anshuman (2001)
    "traded-value-variation-6m": -1,
    "illiquidity-6m": 1,  # Amihud (2002)
    "seasonality": 1,  # Heston and Sadka (2008)
}
"""Each signal's name, and the sign of its published relation to later returns."""
_MONTH = DAYS_PER_YEAR / 12
_RING_SIZE = 400  # more than a year of days
_SEASONAL_YEARS = 10
_MONTH_RING_SIZE = 12 * _SEASONAL_YEARS + 2
_NO_RECORD = -1
_MAX_ANCHOR_GAP = 10.0  # days, beyond the bar's own length
_MIN_RETURN_COUNT = 4


class _History(NamedTuple):
    """An asset's recent days and months.

    The daily arrays are ring buffers with a record for each day that has a bar. Each is doubled, so that a
    window is one slice.

    Attributes:
        times: The day, in days from 1970. It is minus infinity until filled.
        closes: The day's last close.
        returns: The return from the previous record.
        traded_values: The day's volume times price.
        has_volume: 1 if the traded value is positive, or else 0.
        price_impacts: The absolute return over the traded value, or 0 if there is no volume.
        months: A ring buffer of month numbers, indexed by the number modulo its length.
        month_closes: The last close in each of those months.
        record_count: One element: the number of daily records so far.
    """

    times: Floats
    closes: Floats
    returns: Floats
    traded_values: Floats
    has_volume: Floats
    price_impacts: Floats
    months: Ints
    month_closes: Floats
    record_count: Ints


class _Calendar(NamedTuple):
    """The dates of a block of bars.

    Attributes:
        times: Each bar's day, in days from 1970.
        months: Each bar's month, counted from January 1970.
        bar_lengths: For each round, its bar's length in days, at least 1.
        holding_months: For each round, the month in which a position taken then is mostly held.
    """

    times: Floats
    months: Ints
    bar_lengths: Floats
    holding_months: Ints


@dataclass(kw_only=True, eq=False)
class StockExperts(PriceExperts):
    """14 learning experts on momentum, reversal, risk, liquidity and seasonality, to rank stocks by.

    Each has its published sign as its direction. An expert is absent until its window is full, where the bars
    are too slow for it, and where it needs volume that is missing. The settings are those of
    `LearningExperts`.

    >>> StockExperts().names[:2]
    ('momentum-12-1', 'momentum-6-1')
    """

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(DIRECTIONS)

    def directions(self) -> Floats:
        return np.array([DIRECTIONS.get(name, 0) for name in self.names], float)

    def start(self) -> None:
        super().start()
        self._history = _History(
            times=np.full(2 * _RING_SIZE, -np.inf),
            closes=np.full(2 * _RING_SIZE, np.nan),
            returns=np.full(2 * _RING_SIZE, np.nan),
            traded_values=np.zeros(2 * _RING_SIZE),
            has_volume=np.zeros(2 * _RING_SIZE),
            price_impacts=np.zeros(2 * _RING_SIZE),
            months=np.zeros(_MONTH_RING_SIZE, np.int64),
            month_closes=np.full(_MONTH_RING_SIZE, np.nan),
            record_count=np.zeros(1, np.int64),
        )

    def _compute_signals(self, bars: Bars, rounds: Ints) -> Floats:
        values = np.empty((len(rounds), len(DIRECTIONS)))
        _compute_stock_signals(bars.quotes, _build_calendar(bars, rounds), rounds, self._history, values)
        if not bars.dated:
            values[:, list(DIRECTIONS).index("seasonality")] = np.nan
        return values


def _build_calendar(bars: Bars, rounds: Ints) -> _Calendar:
    days_per_step = 1.0
    if not bars.dated:
        days_per_step = DAYS_PER_YEAR / TRADING_DAYS_PER_YEAR  # each numbered bar is a trading day
    times: Floats = bars.clock[:, DAY].astype(np.float64) * days_per_step
    months = get_months(times.astype(np.int64))
    bar_lengths = np.maximum(bars.clock[rounds, STEP] / MICROSECONDS_PER_DAY, 1) * days_per_step
    # Four days pass a weekend and a holiday, so a month's last trading day looks at the next month.
    next_bar_months = get_months((times[rounds] + np.maximum(bar_lengths, 4)).astype(np.int64))
    return _Calendar(
        times, months, bar_lengths, np.where(bar_lengths > 25, months[rounds] + 1, next_bar_months)
    )


@compile_kernel
def _compute_stock_signals(
    quotes: Floats, calendar: _Calendar, rounds: Ints, history: _History, values: Floats
) -> None:
    row = 0
    for bar in range(len(quotes)):
        now = _record_bar(history, calendar.times[bar], quotes[bar, CLOSE], quotes[bar, VOLUME])
        month = calendar.months[bar]
        history.months[month % _MONTH_RING_SIZE] = month
        history.month_closes[month % _MONTH_RING_SIZE] = quotes[bar, CLOSE]
        if row < len(rounds) and rounds[row] == bar:
            _write_signals(history, now, month, calendar, values, row)
            row += 1


@compile_helper
def _record_bar(history: _History, time: float, close: float, volume: float) -> int:
    """Add a bar to its day's record, and return that record's index in the second half of the ring."""
    traded_value = close * volume
    now: int = _RING_SIZE + (history.record_count[0] - 1) % _RING_SIZE
    if history.times[now] == time:
        traded_value += history.traded_values[now]
    else:
        now = _RING_SIZE + history.record_count[0] % _RING_SIZE
        history.record_count[0] += 1
    day_return = close / history.closes[now - 1] - 1
    for slot in (now, now - _RING_SIZE):
        history.times[slot] = time
        history.closes[slot] = close
        history.returns[slot] = day_return
        history.traded_values[slot] = traded_value
        history.has_volume[slot] = traded_value > 0
        history.price_impacts[slot] = abs(day_return) / traded_value if traded_value > 0 else 0.0
    return now


@compile_helper
def _write_signals(
    history: _History, now: int, month: int, calendar: _Calendar, values: Floats, row: int
) -> None:
    """Write the signals of the record at index `now` to a row of `values`, in the order of `DIRECTIONS`."""
    bar_length = calendar.bar_lengths[row]
    week_ago = _find_anchor(history, now, 7.0, bar_length)
    month_ago = _find_anchor(history, now, _MONTH, bar_length)
    quarter_ago = _find_anchor(history, now, 3 * _MONTH, bar_length)
    half_year_ago = _find_anchor(history, now, 6 * _MONTH, bar_length)
    year_ago = _find_anchor(history, now, DAYS_PER_YEAR, bar_length)
    traded_value, variation, illiquidity = _compute_liquidity(history, half_year_ago, now)
    signals = (
        _compute_return(history, year_ago, month_ago),
        _compute_return(history, half_year_ago, month_ago),
        _compute_return(history, year_ago, _find_anchor(history, now, 7 * _MONTH, bar_length)),
        history.closes[now] / _find_maximum(history.closes, year_ago, now) - 1,
        _compute_return(history, week_ago, now),
        _compute_return(history, month_ago, now),
        _get_month_close(history, month - 12) / _get_month_close(history, month - 60) - 1,
        _compute_volatility(history, year_ago, now),
        _compute_volatility(history, quarter_ago, now),
        _find_maximum(history.returns, month_ago, now),
        traded_value,
        variation,
        illiquidity,
        _compute_seasonality(history, calendar.holding_months[row]),
    )
    for signal in range(len(signals)):
        values[row, signal] = signals[signal]


@compile_helper
def _find_anchor(history: _History, now: int, days: float, bar_length: float) -> int:
    """Return the record that is `days` before `now`, to the nearest bar, or `_NO_RECORD`."""
    latest_time = history.times[now] - days + bar_length / 2
    index = now - _RING_SIZE + 1
    count = _RING_SIZE
    while count > 1:
        half = count // 2
        index += half * (history.times[np.uint64(index + half)] <= latest_time)
        count -= half
    if index == now or latest_time - history.times[index] > bar_length + _MAX_ANCHOR_GAP:
        return _NO_RECORD
    return index


@compile_helper
def _is_window(start: int, end: int) -> bool:
    """Return whether the records after `start`, up to `end`, are enough for a statistic."""
    return start != _NO_RECORD and end - start >= _MIN_RETURN_COUNT


@compile_helper
def _compute_return(history: _History, start: int, end: int) -> float:
    if start == _NO_RECORD or end == _NO_RECORD:
        return np.nan
    return float(history.closes[end] / history.closes[start] - 1)


@compile_helper
def _find_maximum(series: Floats, start: int, end: int) -> float:
    if not _is_window(start, end):
        return np.nan
    window = series[start + 1 : end + 1]
    maximum = -np.inf
    for index in range(len(window)):
        maximum = max(maximum, window[index])
    return maximum


@compile_helper
def _sum_window(series: Floats, start: int, end: int) -> tuple[float, float]:
    """Return the sum and the sum of squares of the records after `start`, up to `end`."""
    window = series[start + 1 : end + 1]
    total = 0.0
    square_total = 0.0
    for index in range(len(window)):
        total += window[index]
        square_total += window[index] * window[index]
    return total, square_total


@compile_helper
def _compute_volatility(history: _History, start: int, end: int) -> float:
    """Return the annualised standard deviation of the returns."""
    if not _is_window(start, end):
        return np.nan
    count = end - start
    total, square_total = _sum_window(history.returns, start, end)
    variance = max(square_total - total * total / count, 0.0) / (count - 1)
    return float(np.sqrt(variance * count * DAYS_PER_YEAR / (history.times[end] - history.times[start])))


@compile_helper
def _compute_liquidity(history: _History, start: int, end: int) -> tuple[float, float, float]:
    """Return the yearly traded value, its coefficient of variation by bar, and Amihud's illiquidity.

    Only the bars that have volume count. They must include the last one, and be most of the window.
    """
    if not (_is_window(start, end) and history.has_volume[end]):
        return np.nan, np.nan, np.nan
    count = _sum_window(history.has_volume, start, end)[0]
    if 2 * count <= end - start:
        return np.nan, np.nan, np.nan
    total, square_total = _sum_window(history.traded_values, start, end)
    mean = total / count
    deviation = np.sqrt(max(square_total - total * mean, 0.0) / (count - 1))
    bars_per_year = (end - start) * DAYS_PER_YEAR / (history.times[end] - history.times[start])
    return mean * bars_per_year, deviation / mean, _sum_window(history.price_impacts, start, end)[0] / count


@compile_helper
def _get_month_close(history: _History, month: int) -> float:
    slot = month % _MONTH_RING_SIZE
    if history.months[slot] != month:
        return np.nan
    return float(history.month_closes[slot])


@compile_helper
def _compute_seasonality(history: _History, holding_month: int) -> float:
    """Return the mean return of the same calendar month in earlier years."""
    total = 0.0
    count = 0.0
    for years_ago in range(1, _SEASONAL_YEARS + 1):
        month = holding_month - 12 * years_ago
        month_return = _get_month_close(history, month) / _get_month_close(history, month - 1) - 1
        if not np.isnan(month_return):
            total += month_return
            count += 1
    return total / count if count else np.nan
