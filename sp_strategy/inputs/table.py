"""A source's cells under their column names, with what is needed to report the location of a bad cell."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd

from sp_strategy.core.arrays import Flags, Ints
from sp_strategy.core.errors import InputError, format_name_list, format_quantity
from sp_strategy.inputs.names import normalize_name, normalize_text
from sp_strategy.inputs.options import ReadOptions
from sp_strategy.inputs.timestamps import Timestamps


class InvalidRowError(InputError):
    """An error in specific rows, so that the rows dated before them are still usable.

    Attributes:
        row_numbers: The invalid rows, as in `Table.row_numbers`.
    """

    row_numbers: Ints


class AmbiguousInputError(InputError):
    """The data has several readings, and an option must choose one. It stops a whole universe's load."""


@dataclass(frozen=True, eq=False)
class Column:
    """One column of a table.

    Attributes:
        name: The header's text.
        cells: The values: text for a delimited file, and any type for a workbook or frame.
        ticker: The asset that a two-level header assigns the column to, or "".
    """

    name: str
    cells: pd.Series
    ticker: str = ""

    def take(self, rows: Ints | slice) -> Column:
        """Return the column with only the cells at the positions `rows`."""
        cells = self.cells.iloc[rows]
        cells.index = pd.RangeIndex(len(cells))
        return Column(self.name, cells, self.ticker)


@dataclass(frozen=True, eq=False)
class Table:
    """Columns of equal length. A table is immutable, except that notes are appended.

    Attributes:
        source_name: The file's path or a description of the frame, for messages.
        columns: The columns that have not been consumed yet.
        row_numbers: Each row's number in the file, or its position in the frame.
        options: The user's read options.
        notes: What was changed or left out so far.
        attrs: The source frame's `attrs`.
        separator: A delimited file's separator, or "".
        is_file: Whether the cells come from a delimited file or a workbook.
        hint: A choice made while reading the file, which may be the real cause of any error.
        has_header: False if the column names are generated.
        has_index: Whether the first column is a frame's index that is known to label the rows.
        is_single_series: Whether the only column is one asset's series from a wide table.
        timestamps: Each row's time or number, once the rows are labelled.
        date_column: The column that `timestamps` were read from, which is then not among `columns`.
    """

    source_name: str
    columns: list[Column]
    row_numbers: Ints
    options: ReadOptions
    notes: list[str] = field(default_factory=list)
    attrs: dict[Any, Any] = field(default_factory=dict)
    separator: str = ""
    is_file: bool = False
    hint: str = ""
    has_header: bool = True
    has_index: bool = False
    is_single_series: bool = False
    timestamps: Timestamps | None = None
    date_column: Column | None = None

    def __len__(self) -> int:
        return len(self.row_numbers)

    def take(self, rows: Ints | Flags | slice) -> Table:
        """Return the table with only `rows`: positions, a mask or a slice."""
        if isinstance(rows, slice):
            if rows == slice(None):
                return self
        elif rows.dtype == bool:
            if rows.all():
                return self
            rows = np.flatnonzero(rows)
            if len(rows) and rows[-1] - rows[0] < len(rows):  # a slice shares memory
                rows = slice(rows[0], rows[-1] + 1)
        selection: Any = rows
        return replace(
            self,
            columns=[column.take(selection) for column in self.columns],
            row_numbers=self.row_numbers[rows],
            notes=list(self.notes),
            timestamps=self.timestamps and self.timestamps.take(selection),
            date_column=self.date_column and self.date_column.take(selection),
        )

    def with_columns(self, columns: Iterable[Column]) -> Table:
        """Return the table with `columns` in place of its own."""
        return replace(self, columns=list(columns), notes=list(self.notes))

    def share_notes(self, owner: Table) -> Table:
        """Return this table with the list of notes of `owner`, which then gets any note that is added."""
        return replace(self, notes=owner.notes)

    def drop_columns(self, *columns: Column | None) -> Table:
        """Return the table without `columns`."""
        return self.with_columns(column for column in self.columns if column not in columns)

    def find_column(self, names: Collection[str], option: str | None = None) -> Column | None:
        """Find a column by name.

        Args:
            names: Normalized names, in order of preference.
            option: The read option with which the user can name the column instead.
        """
        if option and getattr(self.options, option) is not None:
            return self.get_column(option)
        columns_by_name: dict[str, list[Column]] = {}
        for column in self.columns:
            columns_by_name.setdefault(normalize_name(column.name), []).append(column)
        for name in names:
            if name in columns_by_name:
                return self.require_one(columns_by_name[name], name, "rename or remove one")
        return None

    def get_column(self, option: str) -> Column:
        """Return the column that the read option `option` names, or raise if there is none."""
        name = getattr(self.options, option)
        matches = [column for column in self.columns if column.name == name]
        if not matches:
            matches = [c for c in self.columns if normalize_name(c.name) == normalize_name(name)]
        if matches:
            return self.require_one(matches, option, "rename or remove one")
        fix = f"choose from {format_column_names(self.columns)}"
        if nearest := get_close_matches(name, [column.name for column in self.columns], n=1):
            fix = f"did you mean {nearest[0]!r}?"
        raise self.make_error(f"{option} is {name!r}, but there is no such column; {fix}")

    def require_one(self, columns: list[Column], role: str, fix: str) -> Column:
        """Return the only one of `columns`, or raise an error that names their `role` and the `fix`."""
        if len(columns) > 1:
            names = format_column_names(columns)
            raise self.make_error(f"the columns {names} could each be the {role}; {fix}")
        return columns[0]

    def make_error(self, problem: str, error_type: type[InputError] = InputError) -> InputError:
        """Return an `error_type` that states `problem` about the whole table."""
        return error_type(f"{self.source_name}: {problem}{self._format_hint()}")

    def make_cell_error(self, column: Column, rows: Flags, problem: str) -> InvalidRowError:
        """Return an error that states `problem` about the first cell of `column` that `rows` flags."""
        row = int(rows.argmax())
        location = f"row {self.row_numbers[row]}"
        if self.date_column and column is not self.date_column:
            location += f" ({self.format_row_label(row)})"
        text = format_cell_text(column.cells.iloc[row])[:40]
        cell = repr(text) if text else "an empty cell"
        error = InvalidRowError(
            f"{self.source_name}, {location}, column {column.name!r}: {cell} {problem}{self._format_hint()}"
        )
        error.row_numbers = self.row_numbers[rows]
        return error

    def _format_hint(self) -> str:
        return self.hint and f" ({self.hint})"

    def format_row_label(self, row: int) -> str:
        """Return the date or number of the row at position `row`, as written."""
        if self.date_column is None:
            return str(row)
        return format_cell_text(self.date_column.cells.iloc[row]).removesuffix(" 00:00:00")

    def reject_cells(self, column: Column, rows: Flags, problem: str, fix: str = "correct it") -> None:
        """Raise if any cell is flagged; under `drop_invalid` add a note, and the caller drops the cells.

        Args:
            column: The column that holds the cells.
            rows: True for each invalid cell.
            problem: What is wrong, as the predicate of a sentence about the cell.
            fix: What the user can do about it.
        """
        if not rows.any():
            return
        if not self.options.drop_invalid:
            raise self.make_cell_error(column, rows, f"{problem}; {fix}, or set drop_invalid=true")
        self.add_note(f"dropped {format_count(rows, 'invalid value')} of {column.name!r}", rows)

    def add_note(self, text: str, rows: Flags | None = None) -> None:
        """Append the note `text`, with the number of the first row that `rows` flags."""
        if rows is not None:
            text += f" (first at row {self.row_numbers[rows.argmax()]})"
        self.notes.append(f"In {self.source_name}, {text}.")

    def attach_attrs[Result: (pd.DataFrame, pd.Series)](self, result: Result) -> Result:
        """Set the source's attrs and the notes on `result`, and return it."""
        result.attrs = dict(self.attrs)
        if self.notes:
            result.attrs["notes"] = list(dict.fromkeys([*self.attrs.get("notes", ()), *self.notes]))
        return result


def format_column_names(columns: Iterable[Column]) -> str:
    """Return the names of `columns` for a one-line message."""
    return format_name_list([column.name for column in columns if column.name])


def format_count(flags: Flags, noun: str) -> str:
    """Return the number of true `flags` with `noun`, such as "2 rows"."""
    return format_quantity(int(flags.sum()), noun)


def format_cell_text(cell: Any) -> str:
    """Return `cell` as normalized text. Spreadsheets and columns with gaps hold 7 as 7.0, which gives "7"."""
    if isinstance(cell, str):
        return normalize_text(cell)
    if pd.isna(cell) is True:
        return ""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return normalize_text(str(cell))


def factorize_text(cells: pd.Series) -> tuple[Ints, list[str]]:
    """Return each of `cells`' index in a list of the distinct texts, and that list."""
    if cells.dtype == object:
        cells = cells.map(format_cell_text)
    codes, values = pd.factorize(cells, use_na_sentinel=False)
    texts = np.array([format_cell_text(value) for value in values.tolist()], dtype=object)
    merged_codes, distinct_texts = pd.factorize(texts)
    return merged_codes[codes], distinct_texts.tolist()


def convert_to_text(column: Column) -> pd.Series:
    """Return each cell of a `column` as text."""
    codes, texts = factorize_text(column.cells)
    return pd.Series(pd.array(texts, dtype="str").take(codes))


def factorize_names(cells: pd.Series) -> tuple[Ints, list[str]]:
    """As `factorize_text`, but `cells` such as `aapl` or `Ann.` merge into their commonest spelling."""
    codes, spellings = factorize_text(cells)
    merged_codes, keys = pd.factorize(pd.Index(spellings, dtype="str").str.upper().str.rstrip("."))
    if len(keys) == len(spellings):
        return codes, spellings
    by_frequency = np.argsort(np.bincount(codes), kind="stable")
    names = {merged_codes[code]: spellings[code] for code in by_frequency}
    return merged_codes[codes], [names[code] for code in range(len(names))]


def find_empty_cells(cells: pd.Series) -> Flags:
    """Return a mask of the `cells` that are missing or hold only white space."""
    if isinstance(cells.dtype, pd.StringDtype):
        return np.asarray(cells.fillna("").str.strip() == "", dtype=bool)
    if cells.dtype == object:
        return np.asarray(cells.map(format_cell_text) == "", dtype=bool)
    return np.asarray(cells.isna(), dtype=bool)
