"""Finding the column that labels a table's rows, and dropping rows that are not data."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from sp_strategy.core.arrays import Flags
from sp_strategy.inputs.dates import add_times_of_day, looks_like_dates, read_timestamps
from sp_strategy.inputs.names import COUNTERS, DATES, NAMES, TICKERS, normalize_name
from sp_strategy.inputs.numerals import read_numbers
from sp_strategy.inputs.spellings import SINGLE_LETTER_FIELDS
from sp_strategy.inputs.table import (
    Column,
    Table,
    convert_to_text,
    find_empty_cells,
    format_cell_text,
    format_column_names,
    format_count,
)
from sp_strategy.inputs.timestamps import Timestamps

_MAX_SINGLE_LETTER_COLUMNS = 10
_MAX_TYPICAL_RANGE = 1.5
_SINGLE_LETTER_TABLE_NAMES = {*SINGLE_LETTER_FIELDS, *NAMES["extra"], *DATES, *TICKERS}


def label_rows(table: Table, column: Column | None = None) -> Table:
    """Return a table with its `timestamps`, and without the columns that they come from.

    Args:
        table: The table. If it has no column of labels, its rows are numbered and `date_column` stays None.
        column: The column of labels, or None to find it.
    """
    if column is None:
        table = _expand_single_letters(table)
        if not table.options.undated:
            table = _join_calendar_columns(table)
            column = _find_date_column(table)
    saved_indexes = [other for other in table.columns[:2] if not normalize_name(other.name)]
    remainder = table.drop_columns(column, *saved_indexes)
    if column is None:
        remainder = remainder.with_columns(
            c for c in remainder.columns if normalize_name(c.name) not in DATES
        )
        return number_rows(remainder.take(find_filled_rows(remainder)))
    is_counter = normalize_name(column.name) in {*COUNTERS} - {"year", "month"}
    timestamps = read_timestamps(table, column, is_counter)
    if timestamps.missing.all():
        is_empty = find_empty_cells(column.cells)
        problem = "is not a date or a whole number; set date_format or date_column"
        raise table.make_cell_error(column, is_empty.all() | ~is_empty, problem)
    time_column = _find_time_column(remainder, timestamps)
    if time_column and (timed := add_times_of_day(table, timestamps, time_column)):
        timestamps = timed
        remainder = remainder.drop_columns(time_column)
    if table.options.timezone and timestamps.dated:
        timestamps = timestamps.convert_zone(table.options.timezone)
    return _drop_non_data_rows(replace(remainder, timestamps=timestamps, date_column=column))


def number_rows(table: Table) -> Table:
    """Return `table` with its rows labelled 0, 1, 2 and so on."""
    return replace(table, timestamps=Timestamps(np.arange(len(table)), dated=False), date_column=None)


def require_labels(table: Table) -> Table:
    """Return `table`, or raise if it has no column of labels and the option `undated` is not set."""
    if table.date_column is None and not table.options.undated:
        names = format_column_names(table.columns)
        fix = "set date_column, or undated=true to number the rows"
        raise table.make_error(f"no date column among {names}; {fix}")
    return table


def find_filled_rows(table: Table) -> Flags:
    """Return a mask of the rows of `table` that have any cell that is not empty."""
    is_filled = np.zeros(len(table), dtype=bool)
    for column in table.columns:
        if not is_filled.all():
            is_filled |= ~find_empty_cells(column.cells)
    return is_filled


def behaves_as_bar(table: Table, columns: list[Column]) -> bool:
    """Return whether four `columns` of `table` behave as open, high, low and close."""
    opens, highs, lows, closes = (read_numbers(table, column).values for column in columns)
    return bool(((highs >= np.fmax(opens, closes)) & (lows <= np.fmin(opens, closes))).mean() > 0.9)


def _find_date_column(table: Table) -> Column | None:
    if table.options.date_column is not None:
        return table.get_column("date_column")
    if not table.columns:
        return None
    first_column = table.columns[0]
    if table.has_index:
        return first_column
    if not table.has_header:  # a first column of fractions is a price and not a date
        is_unreadable = read_timestamps(table, first_column, is_counter=False).missing
        return None if is_unreadable.mean() > 0.5 else first_column
    if named_column := table.find_column(DATES):
        return named_column
    if dated_columns := [column for column in table.columns if looks_like_dates(column.cells)]:
        return table.require_one(dated_columns, "date", "set date_column to one of them")
    # Only at the front, since DAY and T are also tickers. A frame's own row numbers are the last resort.
    has_saved_index = not normalize_name(first_column.name)
    for column in reversed(table.columns[: 1 + has_saved_index]):
        numbers = read_numbers(table, column).values
        numbers = numbers[~np.isnan(numbers)]
        if len(numbers) and not (numbers % 1).any():
            sample = read_timestamps(table, replace(column, cells=pd.Series(numbers[:20])), is_counter=True)
            is_compact_date = sample.dated and sample.zone is None and not sample.missing.any()
            if normalize_name(column.name) in COUNTERS or is_compact_date:
                return column
    # An index of something unreadable is better rejected than ignored.
    return first_column if has_saved_index else None


def _find_time_column(table: Table, timestamps: Timestamps) -> Column | None:
    """Return the column that may hold the times of day of `timestamps` that have none."""
    column = table.find_column(["time" if table.has_header else "column2"])
    if column is None or table.has_index or not timestamps.dated:
        return None
    if timestamps.take(~timestamps.missing).has_times():
        return None
    return column if table.has_header or ":" in format_cell_text(column.cells.iloc[0]) else None


def _expand_single_letters(table: Table) -> Table:
    """Rename t, o, h, l, c and v to the fields of a bar, unless they may be tickers."""
    columns = {normalize_name(column.name): column for column in table.columns}
    if not {*"ohlc"} <= {*columns} or len(columns) > _MAX_SINGLE_LETTER_COLUMNS:
        return table
    if not behaves_as_bar(table, [columns[letter] for letter in "ohlc"]):
        return table
    highs, lows = (np.nanmedian(read_numbers(table, columns[letter]).values) for letter in "hl")
    has_other_tickers = any(name.isalpha() and name not in _SINGLE_LETTER_TABLE_NAMES for name in columns)
    if highs > _MAX_TYPICAL_RANGE * lows or (
        columns["c"].name.isupper() and (has_other_tickers or highs == lows)
    ):
        return table
    fields = dict(SINGLE_LETTER_FIELDS)
    if {*columns} & {*DATES}:
        del fields["t"]
    return table.with_columns(
        replace(c, name=fields.get(normalize_name(c.name), c.name)) for c in table.columns
    )


def _join_calendar_columns(table: Table) -> Table:
    """Join a year's column with a quarter's, or a month's and a day's, unless there is a date as well."""
    columns = {normalize_name(column.name): column for column in table.columns}
    if table.has_index or table.options.date_column or {*columns} & {*DATES} or "year" not in columns:
        return table
    parts = [columns[name] for name in ("month", "day") if name in columns and "month" in columns]
    separator = "-"
    if not parts:
        parts = [columns[name] for name in ("quarter", "qtr") if name in columns][:1]
        separator = "Q"
    if not parts or re.search(r"\d{4}", format_cell_text(parts[0].cells.iloc[len(table) // 2])):
        return table
    texts = convert_to_text(columns["year"])
    for part in parts:
        texts += separator + convert_to_text(part).str.lstrip("Qq")
    date_column = Column("date", texts.str.rstrip(separator))
    return table.with_columns([date_column, *table.drop_columns(columns["year"], *parts).columns])


def _drop_non_data_rows(table: Table) -> Table:
    """Drop empty rows, repeated headers, and units or summaries at either end. Other bad dates stay."""
    assert table.timestamps is not None and table.date_column is not None
    is_unlabelled = table.timestamps.missing
    if not is_unlabelled.any():
        return table
    rows = np.flatnonzero(is_unlabelled)
    labelled_rows = np.flatnonzero(~is_unlabelled)
    texts = [format_cell_text(cell) for cell in table.date_column.cells.iloc[rows].tolist()]
    is_filled = find_filled_rows(table.take(is_unlabelled))
    is_header = np.array([bool(text) and text == table.date_column.name for text in texts])
    is_words = np.array([not re.match(r"\d|.*\d\D+\d", text) for text in texts])
    is_outside = (rows < labelled_rows[0]) | (rows > labelled_rows[-1])
    is_summary = np.zeros(len(table), dtype=bool)
    is_summary[rows] = is_filled & is_words & ~is_header & is_outside
    if is_summary.any():
        table.add_note(
            f"skipped {format_count(is_summary, 'undated row')} above or below the data", is_summary
        )
    is_data = ~is_summary
    is_data[rows[~is_filled | is_header]] = False
    return table.take(is_data)
