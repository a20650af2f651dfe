"""What the spacing of a table's rows implies: each row's period, and whether it is dated at the start.

A row is judged by the few rows before it, so that later rows change nothing. The first row has none, and is
read as the second is.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sp_strategy.core.arrays import Flags, Floats, Ints, compile_kernel
from sp_strategy.core.bars import MICROSECONDS_PER_DAY, RECENT_GAPS, compute_bar_lengths
from sp_strategy.core.calendar_days import get_first_days, get_last_days, get_months, get_weekdays

SHORTEST_MONTH = 25 * MICROSECONDS_PER_DAY
"""The shortest gap between rows or bars that counts as monthly."""
_WEEK = 7 * MICROSECONDS_PER_DAY
_LONGEST_MONTH = 31 * MICROSECONDS_PER_DAY
_MEAN_MONTH = 30.44 * MICROSECONDS_PER_DAY
# A column is slower than its table if few of its latest values are on adjacent rows.
_RECENT_VALUE_COUNT = 12
_MAX_ADJACENT_SHARE = 0.2
_MIN_EMPTY_CELLS = 3


class Spacing(NamedTuple):
    """A value for each row. Durations are in microseconds.

    Attributes:
        is_date_only: Whether the row has a date and no time of day.
        period: The length of the row's period.
        is_period_start: Whether the row appears to be dated at its period's start.
        time_to_end: If so, the time until the period ends: until its last day, if `is_date_only`.
    """

    is_date_only: Flags
    period: Ints
    is_period_start: Flags
    time_to_end: Ints


def infer_spacing(local_times: Ints) -> Spacing:
    """Infer each row's period from the rows up to it.

    Args:
        local_times: The rows' sorted timestamps, in microseconds on the local clock.
    """
    days, time_of_day = np.divmod(local_times, MICROSECONDS_PER_DAY)
    is_date_only = _find_date_only(days, time_of_day)
    if len(local_times) > 1:
        period = compute_bar_lengths(local_times)
        gaps = _get_recent_gaps(local_times)
    else:
        period = np.full(1, _LONGEST_MONTH)
        gaps = np.full((1, 1), np.nan)
    is_start = _find_bin_starts(gaps, period, time_of_day, is_date_only)
    time_to_end = period - MICROSECONDS_PER_DAY * is_date_only
    for find_starts in (_find_week_starts, _find_month_starts):
        is_calendar_start, last_days = find_starts(days, period)
        is_start = is_start | is_calendar_start
        time_to_end = np.where(is_calendar_start, (last_days - days) * MICROSECONDS_PER_DAY, time_to_end)
    return Spacing(is_date_only, period, is_start, time_to_end)


def _find_date_only(days: Ints, time_of_day: Ints) -> Flags:
    """Find the rows at midnight whose recent rows mostly fall on different days."""
    stops = np.maximum(np.arange(len(days)), min(RECENT_GAPS, len(days)))
    row_counts = np.minimum(stops, RECENT_GAPS)
    day_numbers = np.cumsum(np.diff(days, prepend=days[0]) > 0)
    day_counts = day_numbers[stops - 1] - day_numbers[stops - row_counts] + 1
    is_date_only: Flags = (time_of_day == 0) & (2 * day_counts > row_counts)
    return is_date_only


def _find_bin_starts(gaps: Floats, period: Ints, time_of_day: Ints, is_date_only: Flags) -> Flags:
    """Find the rows that label even bins of hours or days."""
    gap_count = (~np.isnan(gaps)).sum(axis=1)
    one_period_count = (gaps == period[:, None]).sum(axis=1)
    is_start: Flags = (
        is_date_only
        & (period > MICROSECONDS_PER_DAY)
        & (period % _WEEK > 0)
        & (period < 28 * MICROSECONDS_PER_DAY)
        & (one_period_count > 2)
    )
    is_intraday = period < MICROSECONDS_PER_DAY
    if is_intraday.any():
        # Bins of hours skip the nights, so only half of the gaps need be one period.
        is_even = (gaps % period[:, None] == 0).sum(axis=1) == gap_count
        is_aligned = (time_of_day % period == 0) | (gap_count > 2)
        is_start |= is_intraday & is_even & (2 * one_period_count >= gap_count) & is_aligned
    return is_start


def _find_week_starts(days: Ints, period: Ints) -> tuple[Flags, Ints]:
    """Find the rows dated Monday, or Tuesday among Mondays, and the last day of their periods."""
    weekdays = get_weekdays(days)
    week_counts = (period + 2 * MICROSECONDS_PER_DAY) // _WEEK
    is_start = (
        (weekdays <= 1) & _is_mostly_true(weekdays == 0) & (week_counts > 0) & (period < SHORTEST_MONTH)
    )
    return is_start, days - weekdays + 7 * week_counts - 1


def _find_month_starts(days: Ints, period: Ints) -> tuple[Flags, Ints]:
    """Find the rows dated the 1st or the first trading day, and the last day of their periods."""
    is_monthly = period >= SHORTEST_MONTH
    if not is_monthly.any():
        return is_monthly, days
    months = get_months(days)
    earlier_weekdays = np.busday_count(get_first_days(months).astype("M8[D]"), days.astype("M8[D]"))
    is_early = earlier_weekdays <= min(len(days) - 1, 1)
    month_counts = np.rint(period / _MEAN_MONTH).astype(np.int64)
    return is_early & _is_mostly_true(is_early) & is_monthly, get_last_days(months + month_counts - 1)


def _get_recent_gaps(times: Ints) -> Floats:
    """Return rows x `RECENT_GAPS` of the gaps that lead up to each row, with NaN where there are fewer."""
    windows = sliding_window_view(np.append(np.full(RECENT_GAPS - 1, np.nan), np.diff(times)), RECENT_GAPS)
    return np.vstack([windows[:1], windows])


def _is_mostly_true(flags: Flags) -> Flags:
    """Return whether most of a row and the `RECENT_GAPS` rows before it are flagged."""
    true_counts = np.convolve(flags, np.ones(RECENT_GAPS + 1))[: len(flags)]
    is_majority: Flags = 2 * true_counts > np.minimum(np.arange(len(flags)), RECENT_GAPS) + 1
    is_majority[0] = is_majority[min(1, len(flags) - 1)]
    return is_majority


@compile_kernel
def find_carried_cells(has_value: Flags) -> Flags:
    """Find the empty cells across which a column that is slower than its table keeps its last value.

    Args:
        has_value: Which of the column's cells are not empty.
    """
    is_carried = np.zeros(len(has_value), np.bool_)
    value_rows = np.empty(len(has_value), np.int64)
    value_count = 0
    is_slower = False
    for row in range(len(has_value)):
        if not has_value[row]:
            is_carried[row] = is_slower
            continue
        value_rows[value_count] = row
        gap_count = min(value_count, _RECENT_VALUE_COUNT)
        adjacent_count = 0
        for index in range(value_count - gap_count, value_count):
            adjacent_count += value_rows[index + 1] - value_rows[index] == 1
        empty_count = row - value_rows[value_count - gap_count] - gap_count
        is_slower = adjacent_count <= _MAX_ADJACENT_SHARE * gap_count and empty_count >= _MIN_EMPTY_CELLS
        value_count += 1
    return is_carried
