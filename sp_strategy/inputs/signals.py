"""Signals: a date column, an optional ticker column, and a column per signal."""

from itertools import chain, count
from typing import Any

import numpy as np
import pandas as pd

from sp_strategy.core.arrays import Floats
from sp_strategy.core.errors import format_name_list
from sp_strategy.core.limits import check_size
from sp_strategy.inputs.labels import label_rows, require_labels
from sp_strategy.inputs.names import COUNTERS, DATES, NAMES, TICKERS, normalize_name
from sp_strategy.inputs.numerals import Numbers, mask_missing_codes, read_numbers, scale_percents
from sp_strategy.inputs.options import ReadOptions
from sp_strategy.inputs.sources import read_table
from sp_strategy.inputs.table import (
    Column,
    Table,
    factorize_text,
    find_empty_cells,
    format_column_names,
    format_count,
)
from sp_strategy.inputs.tickers import find_ticker_columns, select_ticker, split_tickers
from sp_strategy.inputs.timeline import (
    KEEP_TIMES,
    build_arrival_index,
    build_frame,
    drop_unreadable_labels,
    get_row_order,
    is_clean_index,
)
from sp_strategy.inputs.timestamps import Timestamps
from sp_strategy.inputs.votes import parse_vote

_IDENTIFIER_NAMES = {*NAMES["identifier"], *TICKERS, *DATES, *COUNTERS} - {"", "t", "time", "index"}


def load_signals(source: Any, **options: Any) -> pd.DataFrame:
    """Load one table of signals.

    Words such as buy and sell become 1 and 0, flat becomes 0.5, and hold or an empty cell becomes NaN.
    Columns of other text are ignored.

    Args:
        source: A file's path, a DataFrame or a Series.
        **options: Read options, such as `date_column`, `ticker` and `percent`.

    Returns:
        A float column per signal, with a sorted and unique index. `attrs["notes"]` lists what was changed.

    >>> raw = pd.DataFrame({"date": ["2024-01-02", "2024-01-03"], "tip": ["sell", "Buy"], "cpi": ["3%", ""]})
    >>> load_signals(raw).to_numpy().tolist()
    [[0.0, 0.03], [1.0, nan]]
    """
    read_options = ReadOptions.from_keywords(options)
    if _is_clean(source, read_options):
        return source.rename_axis("date" if isinstance(source.index, pd.DatetimeIndex) else "bar")
    table = _read_signal_table(source, read_options)
    return _build_signals(select_ticker(table, split_tickers(table)))


def load_signals_by_ticker(source: Any, **options: Any) -> pd.DataFrame | dict[str, pd.DataFrame]:
    """Load signals that may differ by ticker.

    Args:
        source: As for `load_signals`. Tickers are in a column, or in a level of the index or the columns.
        **options: Read options, such as `ticker_column`.

    Returns:
        Each ticker's signals if the source names tickers, and otherwise the one table that all share.
    """
    read_options = ReadOptions.from_keywords(options)
    if _is_clean(source, read_options):
        return load_signals(source)
    table = _read_signal_table(source, read_options)
    if parts := split_tickers(table):
        return {ticker: _build_signals(part) for ticker, part in parts.items()}
    return _build_signals(table)


def _is_clean(source: Any, options: ReadOptions) -> bool:
    if not isinstance(source, pd.DataFrame) or source.empty or options.changes_clean_frames:
        return False
    names = source.columns.tolist()
    if not all(isinstance(name, str) and normalize_name(name) not in ("", *TICKERS) for name in names):
        return False
    check_size(*source.shape)
    if not source.columns.is_unique or set(source.dtypes) != {np.dtype(np.float64)}:
        return False
    return is_clean_index(source, is_arrival=True) and not np.isinf(source.to_numpy()).any()


def _read_signal_table(source: Any, options: ReadOptions) -> Table:
    """Return a labelled table of the columns that name the assets, and of the signals as floats."""
    table = drop_unreadable_labels(require_labels(label_rows(read_table(source, options, "the signals"))))
    ticker_columns = find_ticker_columns(table)
    candidates = table.drop_columns(*ticker_columns).columns
    check_size(1, len(candidates))
    if ticker_columns:
        # In a table with no ticker column these names may be tickers themselves.
        identifiers = [column for column in candidates if normalize_name(column.name) in _IDENTIFIER_NAMES]
        candidates = [column for column in candidates if column not in identifiers]
        if identifiers:
            table.add_note(
                f"identifiers are not signals, and are left out: {format_column_names(identifiers)}"
            )
    signal_columns = []
    text_names = []
    for column in candidates:
        values = _parse_signal(table, column)
        if values is None:
            text_names.append(column.name)
        else:
            signal_columns.append(Column(column.name, pd.Series(values, copy=False), column.ticker))
    if not signal_columns or not len(table):
        raise table.make_error("no column holds numbers or votes; give a column per signal beside the dates")
    if text_names:
        table.add_note(f"columns of text are ignored: {format_name_list(text_names)}")
    if ticker_columns and find_empty_cells(ticker_columns[0].cells).all():
        ticker_columns = []
    return table.with_columns([*ticker_columns, *signal_columns])


def _parse_signal(table: Table, column: Column) -> Floats | None:
    """Return a column's values, or None for text. Its first value says whether it holds numbers or votes."""
    if column.cells.dtype.kind in "Mm":
        return None
    numbers = read_numbers(table, column, keeps_infinity=True)
    if numbers.is_invalid.any():
        codes, texts = factorize_text(column.cells)
        parsed_votes = [parse_vote(text) for text in texts]
        votes = np.array(parsed_votes, dtype=np.float64)[codes]
        is_unknown = np.array([vote is None for vote in parsed_votes])[codes]
        is_vote = ~np.isnan(votes)
        if Numbers(np.where(is_vote, votes, numbers.values), numbers.is_invalid & is_unknown).is_text:
            return None
        if is_vote[(is_vote | ~np.isnan(numbers.values)).argmax()]:
            table.reject_cells(column, is_unknown, "is not a vote such as buy, sell or hold")
            return votes
        table.reject_cells(column, numbers.is_invalid & (is_unknown | is_vote), "is not a finite number")
    values = numbers.values
    if (is_infinite := np.isinf(values)).any():  # a ratio whose denominator is zero
        cell_count = format_count(is_infinite, "infinite value")
        table.add_note(f"read {cell_count} of {column.name!r} as missing", is_infinite)
        values = np.where(is_infinite, np.nan, values)
    return scale_percents(table, column, mask_missing_codes(table, column, values))


def _build_signals(table: Table) -> pd.DataFrame:
    """Return the frame of a table whose columns are all parsed signals."""
    check_size(len(table), len(table.columns))
    names: dict[str, None] = {}
    for column in table.columns:
        stem = column.name or "signal"
        candidates = chain([stem], (f"{stem}-{number}" for number in count(2)))
        name = next(candidate for candidate in candidates if candidate not in names)
        if name != column.name:
            table.add_note(f"a column's name is repeated or missing, so it is called {name!r}")
        names[name] = None
    values = np.array([column.cells.to_numpy() for column in table.columns]).T
    index = build_arrival_index(table)
    rows = get_row_order(table, index, values, "signals")
    frame = build_frame(table, index[rows], values[rows], list(names))
    if Timestamps.from_index(index).has_times():
        frame.attrs[KEEP_TIMES] = True  # so that a second load does not drop the remaining times
    return frame
