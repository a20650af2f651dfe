"""How bars turn into years."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from sp_strategy.core.arrays import Floats, Ints
from sp_strategy.core.bars import DAY, MICROSECONDS_PER_DAY, SHORTEST_DAY, STEP, TIME, get_timestamps
from sp_strategy.core.calendar_days import get_weekdays

DAYS_PER_YEAR = 365.25
TRADING_DAYS_PER_YEAR = 252.0
MAX_WEEKLY_BARS_PER_YEAR = 60
"""With no more bars a year than this, a bar lasts about a week or longer."""
DAYS_PER_UNDATED_BAR = 365 / TRADING_DAYS_PER_YEAR
_CONVENTIONAL_BARS_PER_YEAR = (365.0, TRADING_DAYS_PER_YEAR, 52.0, 12.0, 4.0, 1.0)


class Years(NamedTuple):
    """The length of a whole calendar, for annualising results.

    Attributes:
        bars_per_year: The calendar's own number, or the conventional one if that is near.
        span: The years from its first bar to its last.
    """

    bars_per_year: float
    span: float

    @classmethod
    def from_index(cls, index: pd.Index) -> Years:
        """Measure the calendar `index`. Undated bars count 252 to a year."""
        step_count = len(index) - 1
        if not isinstance(index, pd.DatetimeIndex):
            return cls(TRADING_DAYS_PER_YEAR, step_count / TRADING_DAYS_PER_YEAR)
        times, days = get_timestamps(index)
        distinct_days, bar_counts = np.unique(days, return_counts=True)
        days_per_year = _estimate_days_per_year(distinct_days)
        if len(distinct_days) == len(days):
            return cls(days_per_year, (times[-1] - times[0]) / MICROSECONDS_PER_DAY / DAYS_PER_YEAR)
        whole_day_counts = bar_counts[1:-1] if len(distinct_days) > 2 else bar_counts.max()
        bars_per_day = _snap_to_nearest(
            float(np.mean(whole_day_counts)), [float(np.median(whole_day_counts))], 0.05
        )
        return cls(days_per_year * bars_per_day, step_count / (days_per_year * bars_per_day))


class YearFractionEstimator:
    """Gives the mean length in years of the rows so far, so that no later row changes what a year is.

    Args:
        dated: Whether the rows have dates.
    """

    def __init__(self, dated: bool) -> None:
        self._year_length = DAYS_PER_YEAR * MICROSECONDS_PER_DAY
        if not dated:
            self._year_length /= DAYS_PER_UNDATED_BAR
        self._first_time = 0
        self._row_count = 0

    def advance(self, clock: Ints) -> Floats:
        """Return the estimate at each of the next rows, whose `clock` is laid out as `Bars.clock`."""
        # Daily bars count whole days, whenever each one closed.
        times = np.where(clock[:, STEP] >= SHORTEST_DAY, clock[:, DAY] * MICROSECONDS_PER_DAY, clock[:, TIME])
        if not self._row_count and len(clock):
            self._first_time = int(times[0])
        step_counts = np.arange(self._row_count, self._row_count + len(clock))
        self._row_count += len(clock)
        elapsed = np.where(step_counts > 0, times - self._first_time, clock[:, STEP])
        years: Floats = np.maximum(elapsed, 1) / np.maximum(step_counts, 1) / self._year_length
        return years


def compute_accrual_years(days: Ints, dated: bool) -> Floats:
    """Return the years for which interest accrues from each of the `days` to the next: actual days / 365."""
    if dated:
        return np.diff(days) / 365
    return np.full(len(days) - 1, DAYS_PER_UNDATED_BAR / 365)


def _estimate_days_per_year(days: Ints) -> float:
    step_count = len(days) - 1
    if not step_count:
        return TRADING_DAYS_PER_YEAR
    count = step_count / int(days[-1] - days[0]) * DAYS_PER_YEAR
    if np.median(np.diff(days)) < 2 or days[-1] - days[0] < 7:
        # Counted among the weekdays that trade, so that a short span's share of weekends does not matter.
        weekmask = np.bincount(get_weekdays(days), minlength=7) > len(days) / 50
        weekmask[:5] |= step_count < 10 and not weekmask[5:].all()
        weekmask |= step_count < 10 and weekmask[5:].all()
        first_day, last_day = days[[0, -1]].astype("M8[D]")
        open_day_count = max(int(np.busday_count(first_day, last_day, weekmask.tolist())), 1)
        count = step_count / open_day_count * weekmask.sum() * DAYS_PER_YEAR / 7
    return _snap_to_nearest(float(count), _CONVENTIONAL_BARS_PER_YEAR, 0.05 + 1.5 / max(step_count, 30))


def _snap_to_nearest(value: float, candidates: Sequence[float], tolerance: float) -> float:
    nearest = candidates[int(np.abs(value / np.array(candidates) - 1).argmin())]
    return nearest if abs(value / nearest - 1) <= tolerance else value
