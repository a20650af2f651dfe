"""Finding the column names among titles, export details and second header rows."""

import re
from typing import NamedTuple

from sp_strategy.inputs.names import COUNTERS, DATES, TICKERS, get_price_field, is_close, normalize_name

TOP_ROW_COUNT = 100
"""The number of rows in which a header is looked for."""
_VALUE = re.compile(r"[-+(\s$€£]*[.,]?\d[\d\s.,:/+%)TZeE-]*|(\d+\W+)?[A-Za-z]{3,9}\W+(\d+\W+\d+|\d{4}).*")
_DAY_WITH_MONTH_NAME = re.compile(r"\d+\W[A-Za-z]{3}\W\d+")
_KEY_NAMES = {*DATES, *COUNTERS, "expert", "vote", "action"} - {""}


class Header(NamedTuple):
    """A file's header.

    Attributes:
        row_count: The number of rows before the data.
        names: The column names; empty if the file has no header.
        tickers: Each column's ticker, if the header has two levels.
    """

    row_count: int
    names: list[str]
    tickers: list[str] | None = None


def find_header(top_rows: list[list[str]]) -> Header:
    """Return the row above the data that most resembles a header, among a file's `top_rows`."""
    width = max(map(get_filled_width, top_rows))
    best_index = None
    best_score = (0, 0)
    first_data_index = None
    has_ticker_header = False
    for index, row in enumerate(top_rows):
        filled_cells = [cell for cell in row if cell]
        words = [cell for cell in filled_cells if not is_value(cell)]
        names = [normalize_name(word) for word in words]
        key_count = sum(name in _KEY_NAMES for name in names)
        has_close = any(map(is_close, words))
        if get_filled_width(row) < min(2, width) and not key_count and not has_close:
            continue
        if two_level_header := _find_two_level_header(top_rows, index):
            return two_level_header
        # Under a ticker column, T, DAY and LOW are tickers and not column names.
        if has_ticker_header and not has_close and not {*names} & {*DATES, "expert"}:
            continue
        # Numbers can be names (ticker 7203), but only beside the name of the dates.
        if len(words) < len(filled_cells) and not key_count:
            if is_value(filled_cells[0]) or normalize_name(filled_cells[0]) in ("up", "down"):
                first_data_index = index
                break
            continue
        field_count = sum(bool(get_price_field(word)) for word in words)
        has_ticker_name = bool({*names} & {*TICKERS})
        score = (len(set(words)) + 2 * (key_count + field_count) + has_ticker_name, get_filled_width(row))
        if score > best_score:
            best_index = index
            best_score = score
            has_ticker_header = has_ticker_name and get_filled_width(row) == width
            if has_ticker_header and key_count:
                break
    if best_index is not None:
        return Header(best_index + 1, top_rows[best_index])
    if first_data_index is None:
        first_data_index = next(index for index, row in enumerate(top_rows) if any(row))
    elif top_rows[first_data_index][0]:
        return Header(first_data_index, [])
    return Header(first_data_index + 1, top_rows[first_data_index])


def _find_two_level_header(top_rows: list[list[str]], index: int) -> Header | None:
    """Recognise yfinance's layouts at row `index`: a row of fields and a row of tickers, in either order."""
    if index + 1 >= len(top_rows) or len(top_rows[index]) != len(top_rows[index + 1]):
        return None
    upper = list(top_rows[index])
    lower = top_rows[index + 1]
    for column in range(2, len(upper)):
        if lower[column] and not upper[column]:
            upper[column] = upper[column - 1]  # merged cells
    for fields, tickers in ((upper, lower), (lower, upper)):
        closes = [normalize_name(name) for name in fields[1:] if is_close(name)]
        is_labelled = normalize_name(tickers[0]) in TICKERS and not any(map(is_close, tickers))
        is_repeated = len(closes) > len(set(closes)) and not is_value(tickers[0])
        if closes and (is_labelled or is_repeated) and all(tickers[1 : get_filled_width(fields)]):
            first_name = fields[0]
            if normalize_name(first_name) in ("price", "attributes"):
                first_name = "Date"
            return Header(index + 2, [first_name, *fields[1:]], ["", *tickers[1:]])
    return None


def is_value(text: str) -> bool:
    """Return whether a cell's `text` looks like a number or a date."""
    return bool(_VALUE.fullmatch(text) or _DAY_WITH_MONTH_NAME.match(text))


def get_filled_width(row: list[str]) -> int:
    """Return the number of cells in `row` up to its last non-empty one."""
    return max((index + 1 for index, cell in enumerate(row) if cell), default=0)
