"""Cutting a table in time before it is validated, so that later rows cannot change earlier bars."""

from typing import Any

import numpy as np
import pandas as pd

from sp_strategy.core.arrays import Flags, Ints
from sp_strategy.inputs.span import Span, make_empty_span_error
from sp_strategy.inputs.table import Table, find_empty_cells
from sp_strategy.inputs.tickers import find_ticker_columns
from sp_strategy.inputs.timeline import build_bar_index
from sp_strategy.inputs.timestamps import MISSING


def cut_at_end(table: Table, end: Any) -> Table:
    """Return one asset's labelled `table` up to `end` inclusive. It is an error if no row is left."""
    if end is None:
        return table
    is_later = _find_later_rows(table, end)
    if is_later.all():
        raise make_empty_span_error(_build_readable_index(table), table.source_name)
    return table.take(~is_later)


def drop_later_unnamed_rows(table: Table, end: Any) -> Table:
    """Return a `table` of several assets without the rows after `end` that name no ticker."""
    if end is None or not (ticker_columns := find_ticker_columns(table)):
        return table
    is_unnamed = find_empty_cells(ticker_columns[0].cells)
    if not is_unnamed.any():
        return table
    return table.take(~(is_unnamed & _find_later_rows(table, end)))


def estimate_row_times(table: Table) -> Ints:
    """Return each row's label in `table`. An unreadable one comes just after its earlier neighbour."""
    assert table.timestamps is not None
    is_unreadable = table.timestamps.missing
    labels = pd.Series(table.timestamps.values, dtype="Int64").mask(is_unreadable)
    earlier_neighbours = np.minimum(labels.ffill().bfill(), labels.bfill().ffill())
    return np.asarray((earlier_neighbours + is_unreadable).to_numpy(np.int64, na_value=MISSING))


def _find_later_rows(table: Table, end: Any) -> Flags:
    """Return a mask of the rows after `end`. A row with an unreadable date is, if either neighbour is."""
    assert table.timestamps is not None
    is_readable = ~table.timestamps.missing
    if not is_readable.any():
        return is_readable
    is_later = ~Span(end=end).contains(_build_readable_index(table), table.source_name)
    if is_readable.all():
        return is_later
    previous_indices = is_readable.cumsum() - 1
    next_indices = previous_indices + ~is_readable
    return np.asarray(is_later.take(previous_indices, mode="clip") | is_later.take(next_indices, mode="clip"))


def _build_readable_index(table: Table) -> pd.Index:
    assert table.timestamps is not None
    return build_bar_index(table.with_columns([]).take(~table.timestamps.missing))
