"""The rows of one table of holdings: which are positions, and how many shares each has."""

import re

import numpy as np
import pandas as pd

from sp_strategy.core.arrays import Flags, Floats
from sp_strategy.core.errors import format_name_list
from sp_strategy.inputs import spellings
from sp_strategy.inputs.dates import looks_like_dates, read_timestamps
from sp_strategy.inputs.names import LIST_TICKERS, NAMES, WORDS, normalize_name
from sp_strategy.inputs.numerals import read_numbers
from sp_strategy.inputs.records import list_row_texts, match_words
from sp_strategy.inputs.table import Column, Table, convert_to_text, find_empty_cells

_MONEY_OR_PERCENT = rf"{spellings.CURRENCY_PATTERN}|%"
_TICKER = r"[A-Z0-9^.:=/_-]{0,20}[A-Z0-9]( \w{1,2})?|[a-z.-]{1,5}"
_NUMBER = r"^\W*\d[\W\d]*$"
_TOTAL = r"(?i)^(\w+ )?(sub-?)?totals?:?$|^totals? (for|of|in|\()"


def read_positions(table: Table, skips_cash: bool) -> pd.DataFrame:
    """Read the positions in a table that has a ticker column and a shares column.

    Invalid rows are never dropped, whatever the options, as an order would be sized as if they were not held.

    Args:
        table: The table. Notes are added to it.
        skips_cash: Whether to skip rows of cash, totals and remarks.

    Returns:
        A row per lot, with the columns ticker, shares, account ("" if not stated) and date (0 if not).
    """
    ticker_column = table.find_column(LIST_TICKERS, "ticker_column")
    shares_column = table.find_column(NAMES["shares"], "shares_column")
    assert ticker_column is not None and shares_column is not None
    tickers = convert_to_text(ticker_column).replace(["-", "--"], "")
    shares, is_invalid = read_numbers(table, shares_column)
    is_named = (tickers != "").to_numpy()
    has_shares = ~np.isnan(shares)
    is_skipped = np.zeros(len(table), dtype=bool)
    if skips_cash:
        is_skipped = _find_non_position_rows(table, ticker_column, tickers, has_shares)
    is_position = is_named & ~is_skipped
    _check_is_share_count(table, shares_column, is_position)
    if (is_wrong := is_position & (is_invalid | ~has_shares)).any():
        problem = "is not a number of shares; correct it, or remove the row"
        raise table.make_cell_error(shares_column, is_wrong, problem)
    if (is_wrong := ~is_named & ~is_skipped & has_shares & (shares != 0)).any():
        raise table.make_cell_error(ticker_column, is_wrong, "names no ticker; correct it, or remove the row")
    rows = table.drop_columns(ticker_column, shares_column).take(is_position)
    _check_no_shifted_cells(rows, table)
    positions = pd.DataFrame({"ticker": tickers[is_position].array, "account": "", "date": 0})
    positions["shares"] = _apply_sides(rows, shares[is_position])
    if account_column := rows.find_column(NAMES["account"], "account_column"):
        positions["account"] = convert_to_text(account_column).replace("", np.nan).ffill().fillna("")
    is_detail = _find_lots_of_summaries(rows, positions)
    if is_detail.any():
        table.add_note("lots that a summary row already counts are skipped")
    positions = positions[~is_detail]
    rows = rows.take(~is_detail)
    if date_column := _find_snapshot_column(rows, positions["ticker"].duplicated().any()):
        positions["date"] = pd.factorize(convert_to_text(date_column))[0]
        if table.options.dates == "latest":
            timestamps = read_timestamps(rows, date_column, is_counter=False)
            if timestamps.missing.any():
                raise rows.make_cell_error(date_column, timestamps.missing, "is not a date; correct it")
            positions["date"] = timestamps.values
    return positions


def _find_non_position_rows(
    table: Table, ticker_column: Column, tickers: pd.Series, has_shares: Flags
) -> Flags:
    """Return a mask of the rows of cash, totals and remarks, and add notes on the cash and the remarks."""
    is_named = (tickers != "").to_numpy()
    is_ticker = _match_cells([ticker_column], f"^(?:{_TICKER})$")
    is_total = _match_cells([ticker_column], _TOTAL) | (~is_named & _match_cells(table.columns, _TOTAL))
    # A stock's row may mention cash too, as its account's type or in its name, and CASH and USD are tickers.
    descriptions = [
        c for c in table.drop_columns(ticker_column).columns if normalize_name(c.name) not in NAMES["action"]
    ]
    is_cash_symbol = _match_cells([ticker_column], f"^(?:CASH|{spellings.CURRENCY_PATTERN})$")
    is_cash = _match_cells(descriptions, spellings.CASH_ROW_PATTERN) & (
        is_cash_symbol | ~is_named | ~has_shares
    )
    is_cash |= is_cash_symbol & ~has_shares
    is_cash |= _match_cells([ticker_column], spellings.CASH_ROW_PATTERN) & ~is_ticker
    for column in table.columns:
        if normalize_name(column.name) in (*NAMES["asset class"], "sector"):
            is_cash |= match_words(column, WORDS["cash class"])
    is_cash &= ~is_total
    is_remark = is_named & ~(is_ticker | is_cash | is_total | _match_cells(table.columns, _NUMBER))
    first_cells = [next(filter(None, row), "") for row in list_row_texts(table)]
    labels = np.where(is_named, tickers.tolist(), first_cells)
    if is_cash.any():
        names = format_name_list(labels[is_cash])
        table.add_note(f"cash rows are skipped ({names}); give the account's cash as cash")
    if is_remark.any():
        table.add_note(f"rows of text are skipped ({format_name_list(labels[is_remark], 2)})")
    return np.asarray(is_cash | is_total | is_remark)


def _match_cells(columns: list[Column], pattern: str) -> Flags:
    """Return a mask of the rows in which any of `columns` has text that contains `pattern`."""
    matches = [[bool(re.search(pattern, text)) for text in convert_to_text(column)] for column in columns]
    return np.asarray(np.array(matches, dtype=bool).any(axis=0))


def _check_is_share_count(table: Table, column: Column, is_position: Flags) -> None:
    fix = "give share counts, and set shares_column to their column"
    is_money = is_position & _match_cells([column], _MONEY_OR_PERCENT)
    if is_money.any():
        raise table.make_cell_error(
            column, is_money, f"is money or a percentage, not a number of shares; {fix}"
        )
    if table.options.shares_column is not None:
        return
    if re.search(_MONEY_OR_PERCENT, column.name):
        raise table.make_error(f"column {column.name!r} holds money or percentages, not shares; {fix}")
    if normalize_name(column.name) == "amount":
        raise table.make_error(
            f"column {column.name!r} may hold money or shares; for shares, set shares_column={column.name}"
        )


def _check_no_shifted_cells(rows: Table, table: Table) -> None:
    """Raise if a position has a cell to the right of the header, as after an unquoted 1,000."""
    last_column = table.columns[-1]
    if table.separator and not last_column.name:
        column = rows.columns[-1]
        if (is_filled := ~find_empty_cells(column.cells)).any():
            problem = (
                "is beyond the last column name; quote cells that hold the separator, or name the column"
            )
            raise rows.make_cell_error(column, is_filled, problem)


def _apply_sides(rows: Table, shares: Floats) -> Floats:
    """Return `shares` with a minus where a column says that the position is short."""
    for column in rows.columns:
        name = normalize_name(column.name)
        is_side = name in NAMES["side"]
        if re.search(spellings.TAX_TERM_PATTERN, name):
            continue
        is_short = match_words(column, WORDS["short"] if is_side or name == "type" else ["short"])
        is_long = match_words(column, WORDS["long"])
        if is_side and (is_unknown := ~(is_long | is_short | find_empty_cells(column.cells))).any():
            raise rows.make_cell_error(column, is_unknown, "is neither long nor short; correct it")
        if is_side and (is_conflict := is_long & (shares < 0)).any():
            raise rows.make_cell_error(column, is_conflict, "has a negative number of shares; correct one")
        shares = np.where(is_short, -np.abs(shares), shares)
    return shares


def _find_lots_of_summaries(rows: Table, positions: pd.DataFrame) -> Flags:
    """Return a mask of the lots of tickers that also have a summary row.

    A summary is marked as one, or holds the sum of the other rows and lacks a cell that they all have.
    """
    keys = [positions["account"], positions["ticker"]]
    groups = positions["shares"].groupby(keys)
    holds_sum = np.isclose(2 * positions["shares"], groups.transform("sum")) & (groups.transform("size") > 1)
    for column in rows.columns:
        is_summary = pd.Series(match_words(column, WORDS["summary"]))
        if not is_summary.any() and normalize_name(column.name) not in NAMES["account"]:
            is_empty = pd.Series(find_empty_cells(column.cells))
            is_only_empty = is_empty & (is_empty.groupby(keys).transform("sum") == 1)
            is_lot_column = re.search(spellings.LOT_COLUMN_PATTERN, normalize_name(column.name))
            is_summary = is_only_empty & holds_sum & bool(is_lot_column)
        if is_summary.any():
            return np.asarray(is_summary.groupby(keys).transform("any") & ~is_summary)
    return np.zeros(len(rows), dtype=bool)


def _find_snapshot_column(rows: Table, has_repeated_ticker: bool) -> Column | None:
    """Return the column of dates, if any, on which each row may describe the account as it then was."""
    if column := rows.find_column(NAMES["snapshot date"], "date_column"):
        return column
    for column in rows.columns:
        is_lot_date = re.search(spellings.LOT_COLUMN_PATTERN, normalize_name(column.name))
        if has_repeated_ticker and not is_lot_date and looks_like_dates(column.cells):
            return column
    return None
