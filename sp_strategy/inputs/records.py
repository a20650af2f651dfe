"""Tables of records, such as members, sectors and holdings, whose header is known by its column names.

Their cells are mostly text, so a header cannot be told from the data by its shape, as it is for prices.
"""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from sp_strategy.core.arrays import Flags
from sp_strategy.inputs.header import TOP_ROW_COUNT, get_filled_width, is_value
from sp_strategy.inputs.labels import find_filled_rows
from sp_strategy.inputs.names import LIST_TICKERS, normalize_name
from sp_strategy.inputs.options import ReadOptions
from sp_strategy.inputs.sources import read_table
from sp_strategy.inputs.table import Column, Table, factorize_text, find_empty_cells, format_cell_text


def read_records(source: Any, options: ReadOptions, description: str, key_names: Collection[str]) -> Table:
    """Read a source that holds one table, without its titles, empty rows and repeated headers.

    Args:
        source: A file's path, a DataFrame or a Series.
        options: The read options. The columns that they name also identify the header.
        description: What messages call a frame.
        key_names: Normalized column names. The header is the widest of the top rows that hold one; a file
            with no such row has no header.
    """
    table = read_table(source, options, description, is_raw=True)
    if not table.is_file:
        return drop_default_index(table)
    key_names = {*key_names, *map(normalize_name, options.list_column_names())}
    top_rows = list_row_texts(table.take(slice(TOP_ROW_COUNT)))
    name_counts: dict[int, int] = {}
    for index, row in enumerate(top_rows):
        matches = [text for text in row if normalize_name(text) in key_names]
        is_ticker = index > 0 and len(matches) == 1 and matches[0] in ("TIC", "RIC", "BAR")
        if matches and not is_ticker:
            name_counts[index] = sum(bool(text) and not is_value(text) for text in row)
    if name_counts:
        return build_section(table, max(name_counts, key=name_counts.__getitem__), len(table))
    widths = [get_filled_width(row) for row in top_rows]
    usual_width = Counter(filter(None, widths)).most_common(1)[0][0]
    first_row = next(index for index, width in enumerate(widths) if width >= min(usual_width, 2))
    table = table.take(slice(first_row, None))
    return table.take(find_filled_rows(table))


def build_section(raw_table: Table, header_row: int, stop_row: int) -> Table:
    """Return the rows of `raw_table` from below `header_row` to before `stop_row`, under that row's names.

    A column with no name keeps the name "", unless it is empty or a saved index, which are dropped.
    """
    (names,) = list_row_texts(raw_table.take(slice(header_row, header_row + 1)))
    body = raw_table.take(slice(header_row + 1, stop_row))
    columns = [
        replace(column, name=name)
        for name, column in zip(names, body.columns, strict=True)
        if name or not find_empty_cells(column.cells).all()
    ]
    section = replace(body.with_columns(columns), has_header=True)
    is_repeated_header = np.ones(len(section), dtype=bool)
    for column in columns:
        if is_repeated_header.any():
            is_repeated_header &= match_words(column, [normalize_name(column.name)])
    return drop_default_index(section.take(find_filled_rows(section) & ~is_repeated_header))


def drop_default_index(table: Table) -> Table:
    """Return `table` without a first column that has no name and only numbers the rows."""
    if not table.columns or normalize_name(table.columns[0].name):
        return table
    sample = [format_cell_text(cell) for cell in table.columns[0].cells.iloc[:TOP_ROW_COUNT]]
    has_tickers = table.find_column(LIST_TICKERS) is not None
    is_range = sample == list(map(str, range(len(sample))))
    if is_range or (has_tickers and all(text.isdecimal() and len(text) < 8 for text in sample)):
        return table.drop_columns(table.columns[0])
    return table


def list_row_texts(table: Table) -> list[list[str]]:
    """Return the cells of `table` as text, row by row."""
    columns = [map(format_cell_text, column.cells.tolist()) for column in table.columns]
    return [list(row) for row in zip(*columns, strict=True)]


def match_words(column: Column, words: Collection[str]) -> Flags:
    """Return a mask of the cells of `column` whose normalized text is one of `words`."""
    codes, texts = factorize_text(column.cells)
    return np.array([normalize_name(text) in words for text in texts], dtype=bool)[codes]


def build_records_frame(pairs: Any, value_name: str) -> pd.DataFrame:
    """Return the (ticker, value) `pairs` of a mapping or Series as the columns ticker and `value_name`."""
    return pd.DataFrame(list(pairs), columns=["ticker", value_name], dtype=object)
