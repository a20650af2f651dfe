"""Files and frames to tables."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sp_strategy.core.errors import InputError
from sp_strategy.inputs.delimited import Grid
from sp_strategy.inputs.files import read_file
from sp_strategy.inputs.names import TICKERS, get_price_field, normalize_name
from sp_strategy.inputs.options import ReadOptions
from sp_strategy.inputs.table import Column, Table, find_empty_cells, format_cell_text


def read_table(source: Any, options: ReadOptions, description: str, is_raw: bool = False) -> Table:
    """Read a source's cells.

    Args:
        source: A file's path, a DataFrame or a Series.
        options: The read options.
        description: What messages call a frame, such as "the prices". A file is called by its path.
        is_raw: Whether to look for no header in a file, and to allow a table with no rows.
    """
    if isinstance(source, str | os.PathLike):
        description = os.fspath(source)
        source = read_file(Path(source).expanduser(), options, description, is_raw)
    elif isinstance(source, pd.Series):
        source = source.to_frame("value" if source.name is None else source.name)
    if isinstance(source, pd.DataFrame):
        table = _convert_frame(source, options, description)
    elif isinstance(source, Grid):
        table = _convert_grid(source, options, description, is_raw)
    else:
        type_name = type(source).__name__
        raise InputError(f"{description} are of type {type_name}; give a file's path or a DataFrame")
    if not len(table) and not is_raw:
        location = " below the header" if table.is_file else ""
        raise table.make_error(f"there are no rows{location}; give data with at least one")
    return table


def _convert_grid(grid: Grid, options: ReadOptions, source_name: str, is_raw: bool) -> Table:
    names = grid.header.names or [""] * len(grid.columns)
    tickers = grid.header.tickers or [""] * len(grid.columns)
    has_header = bool(grid.header.names)
    columns: list[Column] = []
    for number, (name, cells, ticker) in enumerate(zip(names, grid.columns, tickers, strict=False), 1):
        if not name and not is_raw and find_empty_cells(cells).all():
            continue
        # An unnamed first column under a header is a saved index, and stays unnamed.
        if not name and (columns or not has_header):
            name = f"column {number}"
        columns.append(Column(name, cells, ticker))
    table = Table(
        source_name,
        columns,
        grid.row_numbers,
        options,
        separator=grid.separator,
        is_file=True,
        hint=grid.hint,
        has_header=has_header,
    )
    table = _take_first_block(table)
    for note in filter(None, (grid.hint, *grid.notes)):
        table.add_note(note)
    return table


def _take_first_block(table: Table) -> Table:
    """Cut a file at a title with a second header, as in Kenneth French's, unless only the dates continue."""
    if len(table.columns) < 2 or not table.has_header:
        return table
    labels = table.columns[0].cells
    second_column = table.columns[1]
    is_header = second_column.cells.astype("str").str.strip() == second_column.name
    for header_row in np.flatnonzero(is_header.fillna(False)):
        filled_rows = np.flatnonzero(~find_empty_cells(second_column.cells.iloc[:header_row]))
        stop = filled_rows[-1] + 1 if len(filled_rows) else header_row
        titles = [text for text in map(format_cell_text, labels.iloc[stop:header_row].tolist()) if text]
        if not titles or header_row + 1 == len(table):
            continue
        earlier_labels = [format_cell_text(cell) for cell in labels.iloc[:stop].tolist()]
        next_label = format_cell_text(labels.iloc[header_row + 1])
        if next_label in earlier_labels or len(next_label) < len(earlier_labels[-1]) - 1:
            block = table.take(slice(stop))
            row_number = table.row_numbers[header_row]
            block.add_note(f"only the first table was read, not {titles[0]!r} from row {row_number} on")
            return block
    return table


def _convert_frame(frame: pd.DataFrame, options: ReadOptions, source_name: str) -> Table:
    levels = [frame.index.get_level_values(level) for level in range(frame.index.nlevels)]
    levels.sort(key=lambda level: not isinstance(level, pd.DatetimeIndex | pd.PeriodIndex))
    columns = [Column(format_cell_text(level.name), pd.Series(level.array, copy=False)) for level in levels]
    for index, column in enumerate(columns[1:], 1):
        if not column.name:  # as `concat` and `stack` leave the tickers
            columns[index] = replace(column, name="ticker")
    for (name, ticker), (_, cells) in zip(_split_column_labels(frame.columns), frame.items(), strict=True):
        columns.append(Column(name, pd.Series(cells.array, copy=False), ticker))
    has_index = isinstance(levels[0], pd.DatetimeIndex | pd.PeriodIndex) or levels[0].name == "bar"
    row_numbers = np.arange(len(frame))
    return Table(source_name, columns, row_numbers, options, attrs=dict(frame.attrs), has_index=has_index)


def _split_column_labels(columns: pd.Index) -> list[tuple[str, str]]:
    """Return each of a frame's `columns` as a name and a ticker, which is "" if there is none."""
    if columns.nlevels == 1:
        return [(format_cell_text(name), "") for name in columns]
    labels = [[format_cell_text(part) for part in label] for label in columns]
    ticker_level = _find_ticker_level(columns, labels)
    if ticker_level is None:
        return [(" ".join(filter(None, label)), "") for label in labels]
    # `reset_index` leaves the dates' name in the first level, whichever that is.
    return [
        (label[1 - ticker_level], label[ticker_level]) if label[1] else (label[0], "") for label in labels
    ]


def _find_ticker_level(columns: pd.Index, labels: list[list[str]]) -> int | None:
    if columns.nlevels != 2:
        return None
    for level, name in enumerate(columns.names):
        if normalize_name(format_cell_text(name)) in TICKERS:
            return level
    field_counts = [sum(bool(get_price_field(label[level])) for label in labels) for level in (0, 1)]
    if not any(field_counts):
        return None
    return int(field_counts[1] < field_counts[0])
