"""Numbers to times: compact dates, period codes, unix times, spreadsheet serials and row numbers."""

import re
from datetime import UTC

import numpy as np
import pandas as pd

from sp_strategy.core.arrays import Flags, Floats
from sp_strategy.inputs.timestamps import MISSING, Timestamps

_SERIAL_OF_1970 = 25_569
_MIN_SERIAL = 10_000  # 1927. Smaller numbers may be codes such as 9912 for a month.
_MAX_SERIAL = 80_000
_FORMATS_BY_DIGIT_COUNT = {4: "%Y", 6: "%Y%m", 8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}


def convert_numbers(numbers: Floats, is_counter: bool) -> Timestamps:
    """Interpret a column of numbers as dates, or else as row numbers.

    Args:
        numbers: The cells, NaN where there is none.
        is_counter: Whether the column is named like `day` or `round`, in which a number is a date only if it
            can be little else.
    """
    is_given = np.abs(numbers) < 9e18
    numbers = np.where(is_given, numbers, 0)
    sizes = np.abs(numbers[is_given]) if is_given.any() else np.zeros(1)
    median = float(np.median(sizes))
    if (timestamps := _convert_compact_dates(numbers, sizes, median, is_counter)) is not None:
        return timestamps
    if median > 1e8 or (not is_counter and sizes.max() > 1e8 and median > 1e6):
        return _convert_unix_times(numbers, is_given, median)
    if is_counter:
        # Row numbers have no weekends or other gaps.
        has_gaps = np.ptp(sizes) >= len(np.unique(sizes))
        are_serials = has_gaps and sizes.min() > _SERIAL_OF_1970 and sizes.max() < 60_000
    else:
        are_serials = sizes.min() > 3_000
    if are_serials:
        is_valid = is_given & (numbers > 0) & (numbers < _MAX_SERIAL) & (not _are_period_codes(sizes))
        seconds = np.round((np.where(is_valid, numbers, 0) - _SERIAL_OF_1970) * 86_400).astype(np.int64)
        return Timestamps(np.where(is_valid, seconds * 10**6, MISSING))
    integers = numbers.astype(np.int64)
    return Timestamps(np.where(is_given & (integers == numbers), integers, MISSING), dated=False)


def parse_with_format(texts: pd.Series, date_format: str) -> Timestamps:
    """Parse `texts` by `date_format`. A month or year alone is its last day, by when its value is known."""
    instants = pd.DatetimeIndex(pd.to_datetime(texts, format=date_format, errors="coerce", utc=True))
    if not re.search("%[djwuaAcx]", date_format):
        instants += pd.offsets.MonthEnd(0) if re.search("%[mbB]", date_format) else pd.offsets.YearEnd(0)
    if "%z" not in date_format.lower():
        instants = instants.tz_localize(None)
    return Timestamps.from_index(instants)


def _convert_compact_dates(
    numbers: Floats, sizes: Floats, median: float, is_counter: bool
) -> Timestamps | None:
    """Convert numbers that start with a year, such as 2020, 20201 (a quarter), 202001 or 20200131."""
    digit_count = len(str(int(median)))
    if not 17 < median / 10 ** (digit_count - 2) < 22:
        return None
    if digit_count == 5 and np.isin(sizes % 10, (1, 2, 3, 4)).all():
        return _convert_compact_dates(numbers // 10 * 100 + numbers % 10 * 3, sizes, 10 * median, False)
    if digit_count not in _FORMATS_BY_DIGIT_COUNT:
        return None
    codes, values = pd.factorize(numbers)
    if digit_count == 4 and (values % 1).any():  # Shiller's 2020.1 is October
        timestamps = parse_with_format(pd.Series([f"{value:.6f}" for value in values]), "%Y.%m0000")
    else:
        texts = pd.Series(values.astype(np.int64)).astype(str)
        texts = texts.where((texts.str.len() == digit_count) & (values % 1 == 0))
        timestamps = parse_with_format(texts, _FORMATS_BY_DIGIT_COUNT[digit_count])
    timestamps = timestamps.take(codes)
    # Row numbers may look like years, and like months until they pass the twelfth.
    are_months = digit_count == 6 and timestamps.missing.mean() < 0.5
    if digit_count > 6 or (sizes.min() > 1700 and (not is_counter or are_months)):
        return timestamps
    return None


def _are_period_codes(sizes: Floats) -> bool:
    """Return whether numbers end in a month, week or day of the year, as in 12001, 50104 or 20365.

    Serials take all last digits, while such codes skip to the next hundred or thousand.
    """
    values = np.unique(sizes)
    if (values % 1).any():
        return False
    if values.max() < _MIN_SERIAL:
        return True
    for modulus, last_period, min_count in ((100, 12, 3), (100, 53, 12), (1000, 366, 12)):
        periods = values % modulus
        rolls_over = values[0] // modulus < values[-1] // modulus
        if rolls_over and len(values) >= min_count and ((periods >= 1) & (periods <= last_period)).all():
            return True
    return False


def _convert_unix_times(numbers: Floats, is_given: Flags, median: float) -> Timestamps:
    """Each row has its own unit where that reads as 2001 to 2100, since Binance changed units midway."""
    sizes = np.abs(numbers)
    common_unit = next((unit for unit in (1, 1e3, 1e6) if median < 1e10 * unit), 1e9)
    row_units = 1000 ** np.floor(np.log10(np.maximum(sizes, 1e9)) / 3 - 3)
    is_recent = (sizes >= 1e9 * row_units) & (sizes < 4.1e9 * row_units)
    ticks_per_second = np.where(is_recent & (is_recent.mean() > 0.9), row_units, common_unit)
    is_valid = is_given & (sizes < 8e9 * ticks_per_second)
    microseconds = np.round(np.where(is_valid, numbers, 0) * (1e6 / ticks_per_second)).astype(np.int64)
    return Timestamps(np.where(is_valid, microseconds, MISSING), np.zeros(len(numbers), np.int64), UTC)
