"""Cells to numbers, however they are written."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd
lazy import pyarrow as pa
lazy import pyarrow.compute as pc

from sp_strategy.core.arrays import Flags, Floats
from sp_strategy.core.errors import InputError
from sp_strategy.inputs import spellings
from sp_strategy.inputs.table import Column, Table, factorize_text, format_cell_text

BLANKS = frozenset(blank.lower() for blank in spellings.BLANKS)
_CURRENCY = f"(?:{spellings.CURRENCY_PATTERN})?"
_NUMBER = re.compile(
    rf"(?P<open>\()?(?P<sign>[-+])? ?{_CURRENCY} ?(?P<inner>[-(])?(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?[.,]?)"
    rf"(?:[eE](?P<power>[-+]?\d{{1,3}}))? ?(?P<unit>[%kKMB])? ?{_CURRENCY}(?P<after>[-)])?"
)
_EXPONENTS_BY_UNIT = {None: 0, "%": -2, "k": 3, "K": 3, "M": 6, "B": 9}
_ASCII_EQUIVALENTS = str.maketrans("\u2212\u2013\u2019", "--'")
_DIGITS_BY_DECIMAL_MARK = {
    ".": re.compile(r"(\d*|[1-9]\d{0,2}([,' ]\d{2,3})*[,' ]\d{3})(\.\d*)?"),
    ",": re.compile(r"(\d*|[1-9]\d{0,2}([.' ]\d{3})+)(,\d*)?"),
}
_SAMPLE_SIZE = 25
_DECISIVE_MAJORITY = 5


class Numbers(NamedTuple):
    """A column's numbers.

    Attributes:
        values: NaN where a cell is blank or invalid.
        is_invalid: True where a cell is neither blank nor a finite number.
    """

    values: Floats
    is_invalid: Flags

    @property
    def is_text(self) -> bool:
        """True for a column of words, as opposed to one of numbers with mistakes in it."""
        if not self.is_invalid.any():
            return False
        is_word = self.is_invalid[self.is_invalid | ~np.isnan(self.values)]
        return bool(is_word[0] and is_word.mean() > 0.5)


def read_numbers(table: Table, column: Column, keeps_infinity: bool = False) -> Numbers:
    """Parse a column's cells.

    Args:
        table: The table, whose options and other columns settle the decimal mark.
        column: The column to parse.
        keeps_infinity: Whether an infinite value is returned as it is, instead of being invalid.
    """
    cells = column.cells
    if cells.dtype.kind in "fiub":
        numbers = Numbers(cells.to_numpy(np.float64, na_value=np.nan), np.zeros(len(cells), dtype=bool))
    elif isinstance(cells.dtype, pd.StringDtype):
        numbers = _parse_text(table, column, cells)
    else:
        # Only text is subject to a decimal mark; a workbook's other cells are numbers already.
        cells = cells.astype(object)
        is_number = np.array([not isinstance(c, str) and hasattr(c, "__float__") for c in cells], dtype=bool)
        numbers = _parse_text(table, column, cells.mask(is_number, "").map(format_cell_text).astype("str"))
        numbers = numbers._replace(values=numbers.values.copy())
        numbers.values[is_number] = cells[is_number].astype(np.float64)
    if not keeps_infinity and (is_infinite := np.isinf(numbers.values)).any():
        return Numbers(np.where(is_infinite, np.nan, numbers.values), numbers.is_invalid | is_infinite)
    return numbers


def mask_missing_codes(table: Table, column: Column, values: Floats) -> Floats:
    """Return the `values` of `column` with NaN for codes such as -99.99, and add a note to `table`.

    A frame is left alone, as it can hold NaN and may be loaded twice.
    """
    if not table.is_file or not (values < -99).any():
        return values
    if (is_code := np.isin(values, spellings.MISSING_CODES)).any():
        table.add_note(f"{values[is_code][0]:g} in column {column.name!r} is read as missing", is_code)
    return np.where(is_code, np.nan, values)


def find_percent_cells(column: Column) -> Flags:
    """Return a mask of the cells of `column` that have a % sign, and so are parsed as fractions."""
    if column.cells.dtype.kind != "O":
        return np.zeros(len(column.cells), dtype=bool)
    return np.asarray(column.cells.astype("str").str.contains("%", regex=False, na=False), dtype=bool)


def scale_percents(table: Table, column: Column, values: Floats) -> Floats:
    """Return the `values` of `column` as fractions, if the option `percent` of `table` is set."""
    if not table.options.percent:
        return values
    return np.where(find_percent_cells(column), values, values / 100)


def parse_plain_numbers(cells: pd.Series) -> Floats | None:
    """Parse text `cells` quickly, or return None unless each is blank or as a program would write it."""
    texts = pa.array(cells.array)
    if (values := _cast_to_floats(texts)) is not None:
        return values
    texts = pc.utf8_trim_whitespace(texts)
    is_blank = pc.is_in(texts, pa.array([*spellings.BLANKS, *BLANKS], texts.type))
    return _cast_to_floats(pc.if_else(is_blank, None, texts))


def _cast_to_floats(texts: pa.Array) -> Floats | None:
    try:
        pc.cast(texts[:_SAMPLE_SIZE], pa.float64())  # a failing cast is slow, so fail early
        return np.asarray(pc.cast(texts, pa.float64()).to_numpy(zero_copy_only=False))
    except pa.ArrowInvalid:
        return None


def parse_number(text: str, decimal_mark: str) -> float | None:
    """Return the number in `text`, NaN for a blank, or None if it is no number with this `decimal_mark`.

    >>> parse_number("($1,234.5)", "."), parse_number("1.234,5 %", ","), parse_number("1,5", ".")
    (-1234.5, 12.345, None)
    """
    if text.lower() in BLANKS:
        return np.nan
    if text.lower().lstrip("+-") in ("inf", "infinity"):
        return -np.inf if text.startswith("-") else np.inf
    match = _NUMBER.fullmatch(text.translate(_ASCII_EQUIVALENTS))
    if not match or not _DIGITS_BY_DECIMAL_MARK[decimal_mark].fullmatch(match["digits"]):
        return None
    signs = "".join(match[part] or "" for part in ("open", "sign", "inner", "after"))
    if signs not in ("", "+", "-", "()"):
        return None
    digits = re.sub(rf"[^\d{decimal_mark}]", "", match["digits"]).replace(",", ".")
    number = float(f"{digits}e{int(match['power'] or 0) + _EXPONENTS_BY_UNIT[match['unit']]}")
    return -number if signs in ("-", "()") else number


def _parse_text(table: Table, column: Column, cells: pd.Series) -> Numbers:
    decimal_mark = table.options.decimal
    plain_values = None if decimal_mark == "," else parse_plain_numbers(cells)
    # Where commas separate the cells, or in a frame, nobody writes 1.234 for a thousand and more.
    if plain_values is not None and (
        decimal_mark or table.separator in (",", "") or _infer_decimal_mark(_sample_texts(cells)) == "."
    ):
        return Numbers(plain_values, np.zeros(len(cells), dtype=bool))
    codes, texts = factorize_text(cells)
    decimal_mark = decimal_mark or _infer_decimal_mark(texts)
    if decimal_mark is None:
        is_ambiguous = np.array([_depends_on_decimal_mark(text) for text in texts], dtype=bool)[codes]
        if is_ambiguous.any():
            decimal_mark = _infer_decimal_mark([t for c in table.columns for t in _sample_texts(c.cells)])
            if decimal_mark is None and (plain_values is None or table.separator == ";"):
                problem = "has either decimals or thousands; set decimal=point or decimal=comma"
                raise InputError(*table.make_cell_error(column, is_ambiguous, problem).args)
    numbers = [parse_number(text, decimal_mark or ".") for text in texts]
    is_invalid = np.array([number is None for number in numbers], dtype=bool)
    return Numbers(np.array(numbers, dtype=np.float64)[codes], is_invalid[codes])


def _sample_texts(cells: pd.Series) -> list[str]:
    sample = cells.array[:: max(1, len(cells) // _SAMPLE_SIZE)]
    return [format_cell_text(cell) for cell in sample.tolist() if isinstance(cell, str)]


def _depends_on_decimal_mark(text: str) -> bool:
    with_point = parse_number(text, ".")
    with_comma = parse_number(text, ",")
    return with_point is not None and with_comma is not None and abs(with_point - with_comma) > 0


def _infer_decimal_mark(texts: list[str]) -> str | None:
    """Return the decimal mark of most of the `texts` that allow only one, or None for a tie."""
    point_majority = 0
    for text in texts:
        if "." in text or "," in text:
            point_majority += (parse_number(text, ".") is not None) - (parse_number(text, ",") is not None)
        if abs(point_majority) > _DECISIVE_MAJORITY:
            break
    if point_majority == 0:
        return None
    return "." if point_majority > 0 else ","
