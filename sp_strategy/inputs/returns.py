"""Returns given in place of prices: recognising them, and compounding them."""

from dataclasses import replace

import numpy as np
import pandas as pd

from sp_strategy.core.arrays import Floats, Ints
from sp_strategy.inputs.names import NAMES, normalize_name
from sp_strategy.inputs.numerals import mask_missing_codes, read_numbers, scale_percents
from sp_strategy.inputs.table import AmbiguousInputError, Column, Table
from sp_strategy.inputs.timeline import sort_unique_rows
from sp_strategy.inputs.timestamps import build_datetime_index

_MAX_TYPICAL_RETURN = 0.2


def check_not_returns(table: Table, column: Column, values: Floats) -> None:
    """Raise if the `values` of the close `column` look like returns, unless `table`'s options say."""
    if table.options.returns is not None:
        return
    is_named = normalize_name(column.name) in NAMES["return"]
    if not is_named and not (values < 0).any():
        return
    values = values[~np.isnan(values)]
    if (is_named and len(values) and np.median(np.abs(values)) < 1) or _looks_like_returns(values):
        raise table.make_error(
            f"column {column.name!r} holds returns, not prices; set returns=true to compound them, with "
            "percent=true if 1.5 means 1.5%",
            AmbiguousInputError,
        )


def _looks_like_returns(values: Floats) -> bool:
    """Return whether `values` are often negative, and unlike prices are tiny or far from their neighbours."""
    sizes = np.abs(values[values != 0])
    if len(sizes) < 3 or (values < 0).mean() < 0.1:
        return False
    is_tiny = np.median(sizes) < _MAX_TYPICAL_RETURN
    positive_values = values[values > 0]
    if is_tiny or len(positive_values) < 2:
        return bool(is_tiny)
    typical_log_step = np.median(np.abs(np.diff(np.log(positive_values))))
    changes_sign_often = np.count_nonzero(np.diff(values < 0)) >= max(3, 0.25 * len(values))
    is_erratic = typical_log_step > 0.6 and len(positive_values) > 2
    return bool(is_erratic or (typical_log_step > 0.2 and changes_sign_often))


def compound_returns(table: Table, column: Column, calendar: Ints) -> Table:
    """Return one asset's table of closes, which start at 1 on the row before its first return.

    Args:
        table: The asset's labelled rows.
        column: Its simple returns.
        calendar: The sorted labels of the whole source, as in `Timestamps.values`.
    """
    returns, is_invalid = read_numbers(table, column)
    table.reject_cells(column, is_invalid, "is not a number")
    returns = scale_percents(table, column, mask_missing_codes(table, column, returns))
    is_given = ~np.isnan(returns)
    if not is_given.any():
        raise table.make_error(f"column {column.name!r} holds no returns; fill it, or set close_column")
    is_large = (returns < -1).any() or np.median(np.abs(returns[is_given])) > _MAX_TYPICAL_RETURN
    if is_large and table.options.percent is None:
        problem = f"column {column.name!r} is too large for fractions; set percent=true if 1.5 means 1.5%"
        raise table.make_error(f"{problem}, or else percent=false", AmbiguousInputError)
    table.reject_cells(column, returns < -1, "is a loss of more than 100%")
    is_valid = returns >= -1
    table = table.take(is_valid)
    assert table.timestamps is not None
    rows = sort_unique_rows(table, table.timestamps.values, returns[is_valid, None], "returns")
    closes = np.cumprod(np.append(1, 1 + returns[is_valid][rows]))
    table = table.take(np.append(rows[0], rows))
    assert table.timestamps is not None
    labels = table.timestamps.values.copy()
    labels[0] = _get_previous_label(labels[0], calendar, table.timestamps.dated)
    return replace(
        table,
        columns=[Column(column.name, pd.Series(closes))],
        timestamps=replace(table.timestamps, values=labels),
        is_single_series=True,
    )


def _get_previous_label(label: int, calendar: Ints, dated: bool) -> int:
    """Return the label before `label` in `calendar`, or one step before the calendar's first."""
    if (index := calendar.searchsorted(label)) > 0:
        return int(calendar[index - 1])
    if not dated:
        return label - 1
    dates = build_datetime_index(calendar[:10])
    step = (dates[1:] - dates[:-1]).min() if len(dates) > 1 else pd.Timedelta(days=1)
    previous = dates[0] - step
    if step.days >= 26:
        month_count = round(step.days / 30.4)
        previous = dates[0] - pd.DateOffset(months=month_count)
        if dates.is_month_end.all():
            previous += pd.offsets.MonthEnd(0)
    elif step.days == 1 and (dates.day_of_week < 5).all():
        previous = dates[0] - pd.offsets.BDay()
    return int(np.datetime64(previous, "us").view(np.int64))
