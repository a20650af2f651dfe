"""Matching dated rows to bars: from when each row was known, and never earlier."""

from copy import copy
from datetime import tzinfo
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sp_strategy.core.arrays import Flags, Immutable, Ints, compile_helper, compile_kernel
from sp_strategy.core.bars import (
    DAY,
    ENDS_DAY,
    MICROSECONDS_PER_DAY,
    STEP,
    TIME,
    Bars,
    format_label,
    get_timestamps,
)
from sp_strategy.core.calendar_days import get_closing_days, get_months
from sp_strategy.core.errors import InputError
from sp_strategy.core.rounds import NO_ROW
from sp_strategy.experts.base import NoExpertDataError
from sp_strategy.experts.spacing import SHORTEST_MONTH, infer_spacing

NO_MAX_AGE = 2**62
DATINGS = ("start", "known")
_DEFAULT_MAX_AGE = 45 * MICROSECONDS_PER_DAY
_PERIOD_TOLERANCE = 1.4  # months differ in length, and holidays shorten weeks
_FRIDAY = 4
_EVERY_ROW = np.empty(0, np.int64)


class _RowTimes(NamedTuple):
    """A value for each row. Times and durations are in microseconds.

    Attributes:
        timestamp: The row's label: a local midnight if `is_date_only`, or else a time on the bars' clock.
        wait: The time from `timestamp` until the row takes effect, without `delay`.
        delay: A further delay of this row alone.
        is_date_only: Whether the row has a date and no time of day.
        max_age: How long the row holds once it has taken effect.
        inferred_period: The row's period if it waits for that to end only by inference, or else 0.
        closed_time: For a monthly row that takes effect after its month's last trading day, the time since
            that day, or else 0. On monthly bars the row belongs to that day's bar.
    """

    timestamp: Ints
    wait: Ints
    delay: Ints
    is_date_only: Flags
    max_age: Ints
    inferred_period: Ints
    closed_time: Ints


class AsOfIndex(Immutable):
    """When each of a table's rows takes effect, and for how long.

    Args:
        labels: The rows' sorted dates, times or numbers.
        what: The table's name in messages, such as "signals".
        dated: "known" if rows were known on their date, "start" if they are dated at their period's start,
            or None to infer that from their spacing.
        lag: A further delay, in microseconds.
        max_age: How long a row holds, in microseconds. None is 45 days or 1.5 periods, if that is longer.
        spaced: The rows whose spacing sets the period. By default, all of them.

    Attributes:
        labels: The rows' labels.
        dated: Whether the labels are dates, as opposed to numbers.
    """

    def __init__(
        self,
        labels: pd.Index,
        what: str,
        dated: str | None = "known",
        lag: int = 0,
        max_age: int | None = 0,
        spaced: Flags | None = None,
    ) -> None:
        self.labels = labels
        self.dated = isinstance(labels, pd.DatetimeIndex)
        self._what = what
        self._lag = lag
        self._zoned_timestamps: dict[tzinfo, Ints] = {}
        if self.dated:
            labels = labels.tz_localize(None)
        if spaced is None:
            spaced = np.ones(len(labels), bool)
        self._row_times = self._build_row_times(get_timestamps(labels)[0], dated, max_age, spaced)

    def get_digest_parts(self) -> list[Any]:
        return [self.labels]

    @cached_property
    def effective_days(self) -> Ints:
        """The local day on which each row takes effect, before any delay of its own."""
        return (self._row_times.timestamp + self._row_times.wait) // MICROSECONDS_PER_DAY

    def rows(self, bars: Bars) -> Ints:
        """Return for each bar the latest row that is known at its close and not too old, or `NO_ROW`.

        Args:
            bars: Any block of bars.
        """
        return _match_rows(self._get_row_times(bars), self._lag, bars.clock, _EVERY_ROW)

    def find_expired(self, bars: Bars, value_rows: Ints) -> Flags:
        """Return the bars at which the latest row that has a value is too old, or there is none.

        Args:
            bars: Any block of bars.
            value_rows: For each row, the latest row up to it that has a value, or `NO_ROW`.
        """
        is_expired: Flags = (
            _match_rows(self._get_row_times(bars), self._lag, bars.clock, value_rows) == NO_ROW
        )
        return is_expired

    def is_waiting(self, bars: Bars) -> bool:
        """Return whether any bar lacks a row only because it was inferred to be dated at its period's start.

        Args:
            bars: Any block of bars.
        """
        row_times = self._get_row_times(bars)
        if not row_times.inferred_period.any():
            return False
        wait = np.where(row_times.inferred_period > 0, self._lag, row_times.wait)
        prompt = row_times._replace(wait=wait, inferred_period=np.zeros_like(wait))
        return bool((_match_rows(prompt, self._lag, bars.clock, _EVERY_ROW) > self.rows(bars)).any())

    def delay_rows(self, delays: Ints) -> AsOfIndex:
        """Return a copy in which rows take effect later.

        Args:
            delays: Each row's delay, in microseconds.
        """
        delayed = copy(self)
        delayed._row_times = self._row_times._replace(delay=delays)
        return delayed

    def make_no_overlap_error(self) -> NoExpertDataError:
        """Return the error to raise when no row matches any bar."""
        return NoExpertDataError(
            f"the {self._what} run from {format_label(self.labels[0])} to {format_label(self.labels[-1])} "
            "and fall on none of the price bars; give prices for the same dates"
        )

    def _build_row_times(
        self, times: Ints, dated: str | None, max_age: int | None, spaced: Flags
    ) -> _RowTimes:
        spaced_rows = np.maximum(spaced.cumsum() - 1, 0)
        spacing = infer_spacing(times[spaced])
        is_date_only = spacing.is_date_only[spaced_rows]
        period = spacing.period[spaced_rows]
        is_inferred = spaced & spacing.is_period_start[spaced_rows] & (self.dated and dated is None)
        is_start = is_inferred | (spaced & (dated == "start"))
        whole_day_lag = -(-self._lag // MICROSECONDS_PER_DAY) * MICROSECONDS_PER_DAY
        wait = is_start * spacing.time_to_end[spaced_rows] + np.where(is_date_only, whole_day_lag, self._lag)
        if max_age is None:
            max_ages = np.maximum(_DEFAULT_MAX_AGE, 3 * period // 2 * (len(times) > 1))
        else:
            max_ages = np.full(len(times), max_age)
        closed_time = np.zeros(len(times), np.int64)
        if self.dated and self._lag == 0:
            # A weekend row of a daily table has news of its own, so only rows a month apart qualify.
            is_monthly = np.append(True, np.diff(times) >= SHORTEST_MONTH) | (period >= SHORTEST_MONTH)
            rows = np.flatnonzero(is_monthly & is_date_only)
            days = (times + wait)[rows] // MICROSECONDS_PER_DAY
            closed_time[rows] = (
                np.maximum(days - get_closing_days(get_months(days)), 0) * MICROSECONDS_PER_DAY
            )
        delay = np.zeros(len(times), np.int64)
        return _RowTimes(times, wait, delay, is_date_only, max_ages, period * is_inferred, closed_time)

    def _get_row_times(self, bars: Bars) -> _RowTimes:
        """Return the rows' times, with their times of day on the bars' clock."""
        if self.dated and not bars.dated:
            raise InputError(f"the {self._what} have dates and the prices do not; give both a date column")
        if bars.dated and not self.dated:
            raise InputError(f"the prices have dates and the {self._what} do not; give both a date column")
        row_times = self._row_times
        if not self._has_times:
            return row_times
        has_zone = self.labels.tz is not None
        if bars.zone is None:
            if has_zone and (bars.clock[:, TIME] % MICROSECONDS_PER_DAY).any():
                raise InputError(
                    f"the {self._what} have a time zone and the prices' times do not; load the prices with "
                    "timezone set to their market's, such as timezone=America/New_York"
                )
            return row_times
        if bars.zone not in self._zoned_timestamps:
            labels = self.labels
            if not has_zone:
                # Where the clocks change, take the later reading: a row may come late, never early.
                labels = labels.tz_localize(bars.zone, np.zeros(len(labels), bool), "shift_forward")
            utc_times = get_timestamps(labels)[0]
            self._zoned_timestamps[bars.zone] = np.where(
                row_times.is_date_only, row_times.timestamp, utc_times
            )
        return row_times._replace(timestamp=self._zoned_timestamps[bars.zone])

    @cached_property
    def _has_times(self) -> bool:
        return self.dated and not self._row_times.is_date_only.all()


@compile_kernel
def _match_rows(row_times: _RowTimes, lag: int, clock: Ints, value_rows: Ints) -> Ints:
    """Match each bar to a row. `value_rows`, unless empty, maps each match to the row whose age counts."""
    rows = np.full(len(clock), NO_ROW)
    row_count = 0
    for bar in range(len(clock)):
        today = clock[bar, DAY] * MICROSECONDS_PER_DAY
        time = clock[bar, TIME]
        step = clock[bar, STEP]
        row_count = _count_dated_rows(row_times, today - lag, time - lag, row_count)
        is_month_end_next = step >= SHORTEST_MONTH and row_count < len(row_times.timestamp)
        # While a delayed row is pending, the row before it holds for that much longer.
        extra_age = 0
        for row in range(row_count - 1 + is_month_end_next, -1, -1):
            # A row with only a date holds what was known at that day's last bar.
            known_until = time
            if row_times.is_date_only[row]:
                known_until = today - MICROSECONDS_PER_DAY * (1 - clock[bar, ENDS_DAY])
            if _get_effective_time(row_times, row, lag, today, step) > known_until:
                if row < row_count:
                    extra_age = max(extra_age, row_times.delay[row])
                continue
            match = value_rows[row] if len(value_rows) else row
            if match != NO_ROW:
                now = today if row_times.is_date_only[match] else time
                age = now - _get_effective_time(row_times, match, lag, today, step)
                if age <= row_times.max_age[match] + extra_age * (row_times.delay[match] == 0):
                    rows[bar] = match
            break
    return rows


@compile_helper
def _count_dated_rows(row_times: _RowTimes, today: int, time: int, previous_count: int) -> int:
    """Count the rows dated up to `today` or `time`, by exponential search from `previous_count`."""
    low = previous_count
    high = len(row_times.timestamp)
    stride = 1
    while low < high:
        middle = min(low + stride - 1, (low + high) // 2)
        if row_times.timestamp[middle] <= (today if row_times.is_date_only[middle] else time):
            low = middle + 1
            stride = min(2 * stride, high)
        else:
            high = middle
    return low


@compile_helper
def _get_effective_time(row_times: _RowTimes, row: int, lag: int, today: int, step: int) -> int:
    """Return when a row takes effect for a bar of length `step` on the day `today`."""
    timestamp: int = row_times.timestamp[row]
    effective_time: int = timestamp + row_times.wait[row]
    if row_times.delay[row]:
        return int(effective_time + row_times.delay[row])
    period = row_times.inferred_period[row]
    # The inference that a row must wait does not hold where the bars are as slow as the rows.
    if 0 < period <= _PERIOD_TOLERANCE * step:
        if not row_times.is_date_only[row]:
            return timestamp + lag
        if lag == 0 and today == timestamp:
            return timestamp
        if lag == 0 and step <= _PERIOD_TOLERANCE * period and not row_times.closed_time[row]:
            weekday = (effective_time // MICROSECONDS_PER_DAY + 3) % 7
            return effective_time - max(weekday - _FRIDAY, 0) * MICROSECONDS_PER_DAY  # Friday ends the week
    if step >= SHORTEST_MONTH and effective_time - row_times.closed_time[row] <= today:
        return min(effective_time, today)
    return effective_time
