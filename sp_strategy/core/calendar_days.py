"""Weeks and months, by the calendar and for trading. Days are counted from 1970-01-01."""

from functools import cache

import numpy as np
import pandas as pd

from sp_strategy.core.arrays import Ints


def get_months(days: Ints) -> Ints:
    """Return each day's month, counted from January 1970."""
    return days.astype("M8[D]").astype("M8[M]").astype(np.int64)


def get_first_days(months: Ints) -> Ints:
    """Return the first calendar day of each month."""
    return months.astype("M8[M]").astype("M8[D]").astype(np.int64)


def get_last_days(months: Ints) -> Ints:
    """Return the last calendar day of each month."""
    return get_first_days(months + 1) - 1


def get_closing_days(months: Ints) -> Ints:
    """Return each month's last weekday that is not a common exchange holiday."""
    last_days = get_last_days(months).astype("M8[D]")
    return np.busday_offset(last_days, 0, "backward", busdaycal=_build_calendar()).astype(np.int64)


def get_weeks(days: Ints) -> Ints:
    """Return each day's week, counted from the Monday before 1970-01-01, which was a Thursday."""
    return (days + 3) // 7


def get_weekdays(days: Ints) -> Ints:
    """Return each day's position in its week, from 0 for Monday to 6 for Sunday."""
    return (days + 3) % 7


@cache
def _build_calendar() -> np.busdaycalendar:
    """Weekdays, less the holidays that can end a month in the US, Europe or Japan."""
    januaries = 12 * np.arange(1850 - 1970, 2150 - 1970)
    easters = (
        pd.date_range("1850", "2150", freq=pd.offsets.Easter()).to_numpy().astype("M8[D]").astype(np.int64)
    )
    holidays = [easters - 2, easters + 1, get_last_days(januaries + 11)]
    for month_offset in (4, 7):  # the last Mondays of May and August
        last_days = get_last_days(januaries + month_offset)
        holidays.append(last_days - get_weekdays(last_days))
    return np.busdaycalendar(holidays=np.concatenate(holidays).astype("M8[D]"))
