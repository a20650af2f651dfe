"""Interest rates by date, as yearly fractions."""

import re
from typing import Any

import numpy as np
import pandas as pd

from sp_strategy.core.bars import format_label
from sp_strategy.inputs.labels import label_rows
from sp_strategy.inputs.numerals import find_percent_cells, mask_missing_codes, read_numbers, scale_percents
from sp_strategy.inputs.options import ReadOptions
from sp_strategy.inputs.sources import read_table
from sp_strategy.inputs.spellings import PERCENT_RATE_PATTERN
from sp_strategy.inputs.table import Column, Table, format_column_names
from sp_strategy.inputs.timeline import build_arrival_index, drop_unreadable_labels, get_row_order

_UNIT_KEY = "rate_unit"
_UNIT = "yearly fraction"
_PERIODS_PER_YEAR = {"year": 1, "month": 12, "week": 52, "day": 252}
_MAX_RATE = 1.0
# Without a stated unit. Dollar rates have been above 20% for only a few weeks, and never above 23%.
_MAX_USUAL_RATE = 0.23
_MAX_USUAL_MEDIAN = 0.12
# A rate that is earned per row lies under this yearly rate, divided by the rows in a year.
_MAX_ANNUALIZED_MEDIAN = 0.07
_MIN_ROWS_FOR_STEPS = 20
_HOW_TO_SET = "(sp.load_rates(source, {0}), or --read rates.{1})"


def load_rates(source: Any, **options: Any) -> pd.Series:
    """Load interest rates. Where the size of the numbers leaves their unit open, an option must state it.

    Args:
        source: A file or frame of dates and rates, or a Series by date.
        **options: Read options, such as `rate_column`, `percent` and `rate_period`.

    Returns:
        Yearly fractions by date, sorted and with no NaN. Loading the result again changes nothing.

    >>> load_rates(pd.Series([5.25], pd.to_datetime(["2024-01-02"])), percent=True).tolist()
    [0.0525]
    """
    read_options = ReadOptions.from_keywords(options)
    if isinstance(source, pd.Series) and source.attrs.get(_UNIT_KEY) == _UNIT:
        read_options = ReadOptions(percent=False, rate_period="year")
    table = drop_unreadable_labels(label_rows(read_table(source, read_options, "cash_rate")))
    if table.timestamps is None or not table.timestamps.dated:
        raise table.make_error("the rates have no dates; give dates and a column of rates, or one number")
    column = _find_rate_column(table)
    numbers = read_numbers(table, column)
    table.reject_cells(column, numbers.is_invalid, "is not a number")
    values = scale_percents(table, column, mask_missing_codes(table, column, numbers.values))
    is_given = ~np.isnan(values)
    if not is_given.any():
        raise table.make_error(f"column {column.name!r} holds no rates; give at least one")
    has_percent_signs = bool(find_percent_cells(column)[is_given].all())
    table = table.take(is_given)
    index = build_arrival_index(table)
    rows = get_row_order(table, index, values[is_given, None], "rates")
    rates = pd.Series(values[is_given][rows], index[rows], name="rate")
    if read_options.percent is None and not has_percent_signs:
        _check_not_percent(table, column, rates)
    if read_options.rate_period is None:
        _check_is_yearly(table, rates)
    rates *= _count_periods_per_year(read_options.rate_period or "year", rates.index)
    if rates.abs().max() > _MAX_RATE:
        raise table.make_error(
            f"the yearly rate reaches {rates.abs().max():.0%} on {format_label(rates.abs().idxmax())}; "
            "give a yearly fraction, such as 0.03 for 3%, or check percent and rate_period"
        )
    rates = table.attach_attrs(rates)
    rates.attrs[_UNIT_KEY] = _UNIT
    return rates


def _find_rate_column(table: Table) -> Column:
    if table.options.rate_column is not None:
        return table.get_column("rate_column")
    columns = [column for column in table.columns if not read_numbers(table, column).is_text]
    if not columns:
        raise table.make_error("no column holds numbers; give dates and a column of rates")
    if len(columns) > 1:
        how = _HOW_TO_SET.format(f"rate_column={columns[0].name!r}", f"rate_column={columns[0].name!r}")
        names = format_column_names(columns)
        raise table.make_error(f"the columns {names} could each be the rate; set rate_column to one {how}")
    return columns[0]


def _check_not_percent(table: Table, column: Column, rates: pd.Series) -> None:
    """Raise if `rates` may be in per cent: by their size, their column's name, or the size of their steps."""
    sizes = rates.abs()
    is_large = sizes.max() > _MAX_USUAL_RATE or sizes.median() > _MAX_USUAL_MEDIAN
    is_named = table.is_file and re.fullmatch(PERCENT_RATE_PATTERN, column.name.lower())
    # Near zero, a rate in per cent is as small as a fraction, but it often steps by 0.01 in a day.
    has_percent_steps = False
    if len(rates) >= _MIN_ROWS_FOR_STEPS and _get_rows_per_year(rates.index) > 6:
        has_percent_steps = (rates.diff().abs() > 0.0099).mean() > 0.15 and np.allclose(rates, rates.round(2))
    if is_large or is_named or has_percent_steps:
        how = _HOW_TO_SET.format("percent=True", "percent=true")
        raise table.make_error(
            f"the rates reach {sizes.max():g}, and may be in per cent; set percent=true if they are {how}, "
            "or percent=false for yearly fractions, such as 0.03 for 3%"
        )


def _check_is_yearly(table: Table, rates: pd.Series) -> None:
    """Raise if `rates` are as small as a usual rate's earnings from one row to the next."""
    rows_per_year = _get_rows_per_year(rates.index)
    sizes = rates[rates != 0].abs()
    if rows_per_year < 6 or sizes.empty:
        return
    annualized = sizes * rows_per_year
    if annualized.median() < _MAX_ANNUALIZED_MEDIAN and annualized.max() < _MAX_USUAL_RATE:
        period = min(_PERIODS_PER_YEAR, key=lambda name: abs(np.log(_PERIODS_PER_YEAR[name] / rows_per_year)))
        how = _HOW_TO_SET.format(f"rate_period={period!r}", f"rate_period={period}")
        raise table.make_error(
            f"the rates are about {sizes.median():.2g}, and may be per {period}; set rate_period={period} if "
            f"they are {how}, or rate_period=year"
        )


def _get_rows_per_year(index: pd.DatetimeIndex) -> float:
    if len(index) < 2:
        return 0.0
    return min(365 / float(np.median(np.diff(index.tz_localize(None)) / np.timedelta64(1, "D"))), 252)


def _count_periods_per_year(period: str, index: pd.DatetimeIndex) -> int:
    """A daily rate is earned on trading days, unless the rows include weekends."""
    if period == "day" and (index.day_of_week > 4).mean() > 0.2:
        return 365
    return _PERIODS_PER_YEAR[period]
