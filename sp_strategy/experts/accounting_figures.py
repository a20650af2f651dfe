"""Recognising accounting figures, which are dated at their period's end and published later.

An asset's own column counts as accounts while its values change only at the ends of its fiscal quarters. Each
change is judged by the changes before it.
"""

from typing import NamedTuple

import numpy as np

from sp_strategy.core.arrays import Flags, Floats, Ints, compile_helper, compile_kernel
from sp_strategy.core.calendar_days import get_closing_days, get_last_days, get_months

PUBLICATION_DELAY_DAYS = 90
_CALENDAR_CYCLE = 2
"""The fiscal cycle, as a month count modulo 3, whose quarters end in March, June, September and December."""
_MAX_DAYS_BEFORE_END = 6  # a year of 52 or 53 weeks ends on a quarter's last Saturday, or on the nearest
_MAX_DAYS_AFTER_END = 3
_MIN_DAYS_BETWEEN_CHANGES = 50
_MIN_FIRST_RUN_DAYS = 20
_MIN_SHARE_ON_CYCLE = 0.8  # allows for restatements
_MIN_FLAG_CHANGES = 4  # a flag that seldom flips can fall on a few quarter ends by chance


class RowDates(NamedTuple):
    """A value for each row of a table.

    Attributes:
        days: The day on which the row would take effect, counted from 1970.
        ends_quarter: Rows x 3: whether the row ends a quarter in each fiscal cycle (month count modulo 3).
    """

    days: Ints
    ends_quarter: Flags


def classify_row_dates(days: Ints) -> RowDates:
    """Find the fiscal quarters that each row could end.

    Args:
        days: The day on which each row would take effect.
    """
    months = get_months(days)
    calendar = np.arange(months.min() - 1, months.max() + 1)
    last_days = get_last_days(calendar)
    closing_days = get_closing_days(calendar)
    previous_days = np.append(days[0], days[:-1])
    ends_quarter = np.zeros((len(days), 3), bool)
    for candidates in (months, months - 1):
        last_day = last_days[candidates - calendar[0]]
        closing_day = closing_days[candidates - calendar[0]]
        is_at_end = (closing_day <= days) & (days <= last_day)
        # A value dated on a weekend or holiday, and filled forward, first shows on the next row.
        is_at_end |= (closing_day <= previous_days) & (previous_days < last_day) & (last_day < days)
        is_near_end = (last_day - _MAX_DAYS_BEFORE_END <= days) & (days <= last_day + _MAX_DAYS_AFTER_END)
        cycles = candidates % 3
        ends_quarter[np.arange(len(days)), cycles] = is_at_end | (is_near_end & (cycles == _CALENDAR_CYCLE))
    return RowDates(days, ends_quarter)


@compile_kernel
def find_accounting_figures(values: Floats, dates: RowDates) -> Flags:
    """Find the rows of a column that hold, or follow, an accounting figure.

    Args:
        values: The column, with NaN for an empty cell.
        dates: Its rows' dates.
    """
    days = dates.days
    is_accounting_figure = np.zeros(len(values), np.bool_)
    cycle_counts = np.zeros(3, np.int64)
    change_count = 0
    change_row = -1
    is_flag = True
    for row in range(len(values)):
        value = values[row]
        if np.isnan(value) or (change_row >= 0 and value == values[change_row]):
            is_accounting_figure[row] = row > 0 and is_accounting_figure[row - 1]
            continue
        # The first row has no gap before it, and is read as the second is.
        gap_row = min(max(row, 1), len(values) - 1)
        is_sparse = gap_row == 0 or days[gap_row] - days[gap_row - 1] >= _MIN_DAYS_BETWEEN_CHANGES
        is_flag = is_flag and (value == 0 or abs(value) == 1)
        if change_row >= 0 or is_sparse:
            change_count += 1
            for cycle in range(3):
                if not dates.ends_quarter[row, cycle]:
                    continue
                cycle_counts[cycle] += 1
                if cycle_counts[cycle] >= _MIN_SHARE_ON_CYCLE * change_count:
                    is_accounting_figure[row] |= is_sparse or (
                        (not is_flag or change_count >= _MIN_FLAG_CHANGES)
                        and _ends_long_run(values, dates, change_row, row, cycle, change_count == 1)
                    )
        change_row = row
    return is_accounting_figure


@compile_helper
def _ends_long_run(
    values: Floats, dates: RowDates, start: int, row: int, cycle: int, is_first_run: bool
) -> bool:
    """Return whether the value that held from row `start` until `row` did so for as long as accounts do."""
    run_days: int = dates.days[row] - dates.days[start]
    if not is_first_run:
        return run_days >= _MIN_DAYS_BETWEEN_CHANGES
    if values[start] == 0:
        return False  # a placeholder during a warm-up
    if run_days >= _MIN_DAYS_BETWEEN_CHANGES and dates.ends_quarter[start, cycle]:
        return True
    # The first value may have begun before the table did.
    return cycle == _CALENDAR_CYCLE and row > start + 1 and run_days >= _MIN_FIRST_RUN_DAYS
