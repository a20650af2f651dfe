"""Each asset's sector or class."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from sp_strategy.inputs.dates import read_timestamps
from sp_strategy.inputs.names import LIST_TICKERS, NAMES, normalize_name
from sp_strategy.inputs.numerals import BLANKS
from sp_strategy.inputs.options import ReadOptions
from sp_strategy.inputs.records import build_records_frame, read_records
from sp_strategy.inputs.table import Column, Table, factorize_names, format_column_names

_BLANK_GROUPS = BLANKS - {"na"}  # NA is also North America


def load_groups(source: Any, **options: Any) -> dict[str, str]:
    """Load each ticker's sector or class.

    Args:
        source: A mapping or Series from tickers to groups, a mapping from groups to lists of tickers, or a
            file or frame with a ticker column and a sector column. In a dated table, each ticker has the
            group of its earliest row, so that later rows change nothing.
        **options: Read options, such as `ticker_column` and `group_column`.

    Returns:
        The group of each ticker that has one.

    >>> load_groups(pd.DataFrame({"Symbol": ["XOM", "DUK"], "GICS Sector": ["Energy", "Utilities"]}))
    {'XOM': 'Energy', 'DUK': 'Utilities'}
    """
    if isinstance(source, Mapping) or (isinstance(source, pd.Series) and source.index.nlevels == 1):
        source = build_records_frame(_list_pairs(source), "group")
    read_options = ReadOptions.from_keywords(options)
    table = read_records(source, read_options, "the groups", (*LIST_TICKERS, *NAMES["group"]))
    ticker_column, group_column = _find_columns(table)
    ticker_codes, tickers = factorize_names(ticker_column.cells)
    group_codes, groups = factorize_names(group_column.cells)
    has_ticker = np.array([ticker not in ("", "-", "--") for ticker in tickers], dtype=bool)[ticker_codes]
    has_group = np.array([group.lower() not in _BLANK_GROUPS for group in groups], dtype=bool)[group_codes]
    rows = np.flatnonzero(has_ticker & has_group)
    if not len(rows):
        raise table.make_error("no ticker has a group; give a ticker and its sector on each row")
    date_column = table.find_column(NAMES["snapshot date"], "date_column")
    pairs = pd.DataFrame({"ticker": ticker_codes[rows], "group": group_codes[rows], "time": 0}, rows)
    if date_column and pairs.drop_duplicates()["ticker"].duplicated().any():
        timestamps = read_timestamps(table, date_column, is_counter=False)
        table.reject_cells(date_column, timestamps.missing & has_ticker & has_group, "is not a date")
        pairs = pairs.assign(time=timestamps.values[rows])[~timestamps.missing[rows]]
        pairs = pairs[pairs["time"] == pairs.groupby("ticker")["time"].transform("min")]
    keep = read_options.repeats or "first"
    conflicts = pairs.drop_duplicates()["ticker"].duplicated()
    if conflicts.any() and not read_options.repeats:
        is_conflict = np.arange(len(table)) == conflicts.idxmax()
        ticker = tickers[ticker_codes[conflicts.idxmax()]]
        problem = f"is a second group for {ticker}; remove one, or set repeats=first or repeats=last"
        raise table.make_cell_error(group_column, is_conflict, problem)
    pairs = pairs.drop_duplicates("ticker", keep=keep)
    return {tickers[code]: groups[group] for code, group in zip(pairs["ticker"], pairs["group"], strict=True)}


def _list_pairs(mapping: Mapping[Any, Any] | pd.Series) -> list[tuple[Any, Any]]:
    pairs: list[tuple[Any, Any]] = []
    for key, value in mapping.items():
        if pd.api.types.is_list_like(value):
            pairs += [(ticker, key) for ticker in value]
        else:
            pairs.append((key, value))
    return pairs


def _find_columns(table: Table) -> tuple[Column, Column]:
    """Return the ticker column and the group column."""
    ticker_column = table.find_column(LIST_TICKERS, "ticker_column")
    group_column = table.find_column(NAMES["group"], "group_column")
    if group_column is None:
        candidates = [column for column in table.columns if "sector" in normalize_name(column.name)]
        if candidates:
            group_column = table.require_one(candidates, "group", "set group_column to one of them")
    first_columns = [column for column in table.columns[:1] if len(table.columns) == 2 or not column.name]
    if ticker_column is None and first_columns and group_column not in first_columns:
        ticker_column = first_columns[0]
    if ticker_column and group_column is None and len(table.columns) == 2:
        (other_column,) = table.drop_columns(ticker_column).columns
        if normalize_name(other_column.name) not in (*LIST_TICKERS, *NAMES["snapshot date"]):
            group_column = other_column
    names = format_column_names(table.columns)
    if ticker_column is None:
        raise table.make_error(f"no ticker column among {names}; set ticker_column")
    if group_column is None:
        raise table.make_error(f"no sector column among {names}; set group_column")
    return ticker_column, group_column
