"""Splitting a table that holds several tickers."""

from dataclasses import replace

import numpy as np
import pandas as pd

from sp_strategy.core.arrays import Ints
from sp_strategy.core.errors import check_choice, format_name_list
from sp_strategy.inputs.labels import number_rows
from sp_strategy.inputs.names import NAMES, TICKERS, normalize_name
from sp_strategy.inputs.numerals import read_numbers
from sp_strategy.inputs.table import Column, Table, factorize_names
from sp_strategy.inputs.timeline import count_repeats_by_asset

_SAMPLE_SIZE = 100


def split_tickers(table: Table, may_infer: bool = True) -> dict[str, Table]:
    """Return a table per ticker, from a two-level header or a ticker column; empty if there is neither.

    Args:
        table: A labelled table.
        may_infer: Whether a column of text may be taken for the tickers because it explains repeated dates.
    """
    columns_by_ticker: dict[str, list[Column]] = {}
    for column in table.columns:
        if column.ticker:
            columns_by_ticker.setdefault(column.ticker, []).append(column)
    if columns_by_ticker:
        parts = {ticker: table.with_columns(columns) for ticker, columns in columns_by_ticker.items()}
    elif ticker_columns := find_ticker_columns(table, may_infer):
        parts = _split_rows(table, ticker_columns)
    else:
        return {}
    return add_tickers_to_source_names(parts)


def add_tickers_to_source_names(parts: dict[str, Table]) -> dict[str, Table]:
    """Return `parts` such that, if there are several, each one's messages name its ticker."""
    if len(parts) == 1:
        return parts
    return {name: replace(part, source_name=f"{part.source_name} ({name})") for name, part in parts.items()}


def select_ticker(table: Table, parts: dict[str, Table], other_fixes: str = "") -> Table:
    """Return the only part, or the one that the option `ticker` names.

    Args:
        table: The whole table, which serves for any ticker if it has no parts.
        parts: Its tables by ticker.
        other_fixes: Text to append to the error for several parts.
    """
    if not parts:
        return table
    if (ticker := table.options.ticker) is not None:
        if ticker not in parts:
            ticker = next((name for name in parts if name.lower() == ticker.lower()), ticker)
        check_choice(f"ticker in {table.source_name}", ticker, parts)
        return parts[ticker]
    if len(parts) > 1:
        names = format_name_list(parts)
        raise table.make_error(
            f"this holds {len(parts):,} tickers ({names}); set ticker to one of them{other_fixes}"
        )
    return next(iter(parts.values()))


def find_ticker_columns(table: Table, may_infer: bool = True) -> list[Column]:
    """Return the ticker column of `table`, followed by a permanent identifier's, if there are such columns.

    `may_infer` is as for `split_tickers`.
    """
    if table.options.ticker_column is not None:
        return [table.get_column("ticker_column")]
    column = table.find_column(TICKERS)
    if column and not _has_fractional_values(table, column):
        id_column = table.find_column(NAMES["permanent id"])
        if id_column in (None, column):
            return [column]
        return [column, id_column]
    if not may_infer or table.timestamps is None or pd.Index(table.timestamps.values).is_unique:
        return []
    column = table.find_column(NAMES["possible ticker"])
    if column and not _has_fractional_values(table, column):
        return [column]
    if table.options.repeats:
        return []
    for column in table.columns:
        if read_numbers(table, column).is_text and count_repeats_by_asset(table, column) == 0:
            return [column]
    return []


def _has_fractional_values(table: Table, column: Column) -> bool:
    """Return whether a column holds an asset's prices or signals, as it does for the tickers TIC and RIC."""
    sample = column.take(slice(None, None, max(1, len(table) // _SAMPLE_SIZE)))
    if sample.cells.dtype.kind == "O" and not sample.cells.astype("str").str.contains(r"\d[.,]\d").any():
        return False
    values = read_numbers(table, sample).values
    return bool((values[~np.isnan(values)] % 1).any())


def _split_rows(table: Table, ticker_columns: list[Column]) -> dict[str, Table]:
    codes, tickers = factorize_names(ticker_columns[0].cells)
    remainder = table.drop_columns(*ticker_columns)
    if len(ticker_columns) > 1:
        assert table.timestamps is not None
        codes, tickers = name_permanent_ids(
            remainder, ticker_columns[0], ticker_columns[1], table.timestamps.values
        )
    if tickers == [""]:
        return {}
    if "" in tickers:
        remainder.reject_cells(ticker_columns[0], codes == tickers.index(""), "names no ticker")
    if (codes[1:] < codes[:-1]).any():
        # NumPy sorts 16-bit integers by radix, in linear time.
        remainder = remainder.take(np.argsort(codes.astype(np.min_scalar_type(len(tickers))), kind="stable"))
    bounds = np.append(0, np.bincount(codes).cumsum())
    parts = {
        ticker: remainder.take(slice(bounds[code], bounds[code + 1]))
        for code, ticker in enumerate(tickers)
        if ticker
    }
    # Numbers that run down the whole table say nothing about one ticker's bars.
    is_numbered = table.timestamps is not None and not table.timestamps.dated
    has_named_labels = table.date_column is not None and normalize_name(table.date_column.name)
    if len(parts) > 1 and is_numbered and not has_named_labels:
        return {ticker: number_rows(part) for ticker, part in parts.items()}
    return parts


def name_permanent_ids(
    table: Table, ticker_column: Column, id_column: Column, times: Ints
) -> tuple[Ints, list[str]]:
    """Return each row's asset and the assets' names, where an asset is a permanent identifier.

    An asset is named by its last ticker. Of several with that ticker the latest keeps it, and the others are
    named "TICKER (ID)".

    Args:
        table: The table, to which a note on renamed assets is added.
        ticker_column: Each row's ticker at the time.
        id_column: Each row's permanent identifier.
        times: Each row's time, in any unit.
    """
    ticker_codes, tickers = factorize_names(ticker_column.cells)
    id_codes, identifiers = factorize_names(id_column.cells)
    if "" in identifiers:
        return ticker_codes, tickers
    latest_first = np.argsort(times, kind="stable")[::-1]
    pairs = pd.DataFrame({"id": id_codes[latest_first], "ticker": ticker_codes[latest_first]})
    pairs = pairs.drop_duplicates()
    names: dict[int, str] = {}
    used_tickers = set()
    renames = []
    for id_code, ticker_code in pairs.itertuples(index=False):
        ticker = tickers[ticker_code]
        if ticker and id_code in names:
            renames.append(f"{ticker} as {names[id_code]}")
        elif ticker:
            names[id_code] = f"{ticker} ({identifiers[id_code]})" if ticker in used_tickers else ticker
            used_tickers.add(ticker)
    if renames:
        table.add_note(
            f"each {id_column.name} is one asset, under its last ticker: {format_name_list(renames)}"
        )
    return id_codes, [names.get(code, identifier) for code, identifier in enumerate(identifiers)]
