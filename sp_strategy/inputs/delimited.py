"""Delimited text to columns of text. No type is inferred here, so that 007 and NA stay as written."""

import csv
import re
from collections import Counter
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
lazy import pyarrow as pa
lazy from pyarrow import csv as arrow_csv

from sp_strategy.core.arrays import Ints
from sp_strategy.core.errors import InputError
from sp_strategy.inputs.header import TOP_ROW_COUNT, Header, find_header
from sp_strategy.inputs.names import DATES, normalize_name, normalize_text

_SEPARATORS = "\t;|,"  # commas last: they also appear within numbers
_FOOTER_ROW_COUNT = 5
_OTHER_FORMATS = {"JSON": r'\s*(\{\s*"|\[\s*[\[{"])', "HTML or XML": r"(?i)\s*<(!doctype|html|\?xml|table)"}


class Grid(NamedTuple):
    """A file's cells.

    Attributes:
        header: The column names.
        columns: The cells below the header.
        row_numbers: Each row's number in the file, from 1.
        separator: The character between cells, or "" for a workbook.
        notes: What was changed.
        hint: A choice made in reading, as `Table.hint`.
    """

    header: Header
    columns: list[pd.Series]
    row_numbers: Ints
    separator: str = ""
    notes: tuple[str, ...] = ()
    hint: str = ""


class _Body(NamedTuple):
    """Parsed rows.

    Attributes:
        table: An Arrow table of the rows that have the expected number of cells.
        ragged_rows: The other rows' cells, by their position among all rows.
    """

    table: Any
    ragged_rows: dict[int, list[str]]


def split_text(text: str, separator: str | None, source_name: str, is_raw: bool = False) -> Grid:
    """Split a file's text into cells.

    Args:
        text: The file's content, with line feeds for line ends.
        separator: The character between cells, or None to infer it.
        source_name: The file's name in messages.
        is_raw: Whether to look for no header, and return every row, padded to the widest.
    """
    lines = [match[0] for match in islice(re.finditer(r".*\n|.+", text), TOP_ROW_COUNT)]
    _check_is_delimited(text, lines[0], source_name)
    # Excel's `sep=;` line and comments are not rows, but they count in the row numbers.
    if separator is None and (declaration := re.fullmatch(r'"?sep=(.)"?\W*', lines[0])):
        separator = declaration[1]
    table_lines = [re.sub(r'^("?sep=.*|```.*|# [^,;\t]*?$)', "", line) or "\n" for line in lines]
    separator = separator or _infer_separator(table_lines)
    reader = csv.reader(table_lines, delimiter=separator, skipinitialspace=True)
    top_rows = []
    line_counts = [0]
    for row in reader:
        top_rows.append([normalize_text(cell) for cell in row])
        line_counts.append(reader.line_num)
    if not any(map(any, top_rows)):
        raise InputError(f"{source_name}: the first {TOP_ROW_COUNT} rows are empty; put the table at the top")
    header = Header(next(index for index, row in enumerate(top_rows) if any(row)), [])
    if not is_raw:
        header = find_header(top_rows)
    header_line_count = line_counts[header.row_count]
    text = text[sum(map(len, lines[:header_line_count])) :]
    if any(f'{separator} "' in line for line in lines):
        text = re.sub(f'{re.escape(separator)} +"', f'{separator}"', text)
    data_rows = [row for row in top_rows[header.row_count :] if any(row)]
    if not data_rows or text.isspace():
        return Grid(header, [pd.Series([], dtype=object) for _ in header.names], np.arange(0), separator)
    header = _complete_header(header, data_rows, source_name)
    width = len(header.names) or Counter(map(len, data_rows)).most_common(1)[0][0]
    body = _parse_body(text, separator, width)
    row_numbers = header_line_count + 1 + np.arange(len(body.table) + len(body.ragged_rows))
    if '"' in text and text.count('"') % 2 and len(row_numbers) <= text.rstrip().count("\n"):
        raise InputError(
            f"{source_name}: a quotation mark at or before row {row_numbers[-1]} is never closed; remove it"
        )
    notes: tuple[str, ...] = ()
    if is_raw:
        width = max([width, *map(len, body.ragged_rows.values())])
    else:
        notes = _check_ragged_rows(body.ragged_rows, row_numbers, width, source_name)
    return Grid(header, _merge_ragged_rows(body, width), row_numbers, separator, notes)


def _check_is_delimited(text: str, first_line: str, source_name: str) -> None:
    if "\0" in first_line:
        fix = "save it as UTF-8 CSV, or set encoding=utf-16"
        raise InputError(f"{source_name}: the file is not plain text; {fix}")
    for format_name, pattern in _OTHER_FORMATS.items():
        if re.match(pattern, text):
            fix = "save the table as CSV, Excel or Parquet, or pass a DataFrame"
            raise InputError(f"{source_name}: the file is {format_name}, which is not read; {fix}")


def _complete_header(header: Header, rows: list[list[str]], source_name: str) -> Header:
    """Add the name that a header lacks on every row: that of the times, or that of R's row labels."""
    names = header.names
    if not names or header.tickers or any(len(row) != len(names) + 1 for row in rows):
        return header
    if all(re.match(r"\d\d?:\d\d", row[1]) for row in rows):
        return header._replace(names=[names[0], "Time", *names[1:]])
    if not all(row[-1] for row in rows):
        return header
    has_date_name = any(normalize_name(name) in DATES for name in names)
    if not has_date_name and all(re.match(r"\d{4}-\d", row[0]) for row in rows):
        return header._replace(names=["", *names])
    if len(rows) > 1:
        raise InputError(
            f"{source_name}: every row has {len(names) + 1} cells under {len(names)} column names, so the "
            "header lacks a name or a number holds the separator; add the name, or quote such cells"
        )
    return header


def _infer_separator(lines: list[str]) -> str:
    """Return the character that splits the most `lines` into the same number of cells."""

    def count_agreeing_lines(separator: str) -> int:
        widths = Counter(len(row) for row in csv.reader(lines, delimiter=separator, skipinitialspace=True))
        return max((line_count for width, line_count in widths.items() if width > 1), default=0)

    candidates = [separator for separator in _SEPARATORS if any(separator in line for line in lines)]
    return max(candidates, key=count_agreeing_lines, default=",")


def _parse_body(text: str, separator: str, width: int) -> _Body:
    ragged_rows: dict[int, list[str]] = {}

    def collect_ragged_row(row: Any) -> str:
        ragged_rows[row.number - 1] = next(csv.reader([row.text], delimiter=separator))
        return "skip"

    names = [str(index) for index in range(width)]
    table = arrow_csv.read_csv(
        pa.py_buffer(text.encode()),
        arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=1 << 24),
        arrow_csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=collect_ragged_row,
        ),
        arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string()), check_utf8=False),
    )
    return _Body(table, ragged_rows)


def _merge_ragged_rows(body: _Body, width: int) -> list[pd.Series]:
    """Return `width` columns of all rows in file order, with short rows padded and long rows cut."""
    table = body.table
    if body.ragged_rows:
        for index in range(table.num_columns, width):
            table = table.append_column(str(index), pa.repeat(pa.scalar("", pa.large_string()), len(table)))
        padded_rows = [(row + [""] * width)[:width] for row in body.ragged_rows.values()]
        ragged_table = pa.table(list(map(list, zip(*padded_rows, strict=True))), schema=table.schema)
        ragged_positions = list(body.ragged_rows)
        regular_positions = np.delete(np.arange(len(table) + len(ragged_table)), ragged_positions)
        order = np.argsort(np.append(regular_positions, ragged_positions), kind="stable")
        table = pa.concat_tables([table, ragged_table]).take(order)
    return [pd.Series(pd.array(cells, dtype="str")) for cells in table]


def _check_ragged_rows(
    ragged_rows: dict[int, list[str]], row_numbers: Ints, width: int, source_name: str
) -> tuple[str, ...]:
    """Raise for a row whose cells have shifted, and return a note on rows that end early."""
    short_row_numbers = []
    for position, cells in ragged_rows.items():
        # A sentence below the table may hold any number of commas.
        has_values = sum(bool(re.fullmatch(r"[\W\d]*\d\W*", cell)) for cell in cells) > 1
        is_footer = not has_values and position >= len(row_numbers) - _FOOTER_ROW_COUNT
        if any(map(str.strip, cells[width:])) and not is_footer:
            raise InputError(
                f"{source_name}, row {row_numbers[position]}: {len(cells)} cells under {width} column names; "
                "quote cells that hold the separator, or set separator"
            )
        if len(cells) < width and has_values:
            short_row_numbers.append(row_numbers[position])
    if not short_row_numbers:
        return ()
    summary = f"{len(short_row_numbers):,}, first at row {short_row_numbers[0]}"
    return (f"rows with too few cells ({summary}) were read as ending early",)
