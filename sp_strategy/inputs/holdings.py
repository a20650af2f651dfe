"""What an account holds, from a broker's or a fund's export."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from sp_strategy.core.errors import check_choice, format_name_list
from sp_strategy.inputs.header import is_value
from sp_strategy.inputs.names import LIST_TICKERS, NAMES, TICKERS, normalize_name
from sp_strategy.inputs.options import ReadOptions
from sp_strategy.inputs.positions import read_positions
from sp_strategy.inputs.records import (
    build_records_frame,
    build_section,
    drop_default_index,
    list_row_texts,
    read_records,
)
from sp_strategy.inputs.sources import read_table
from sp_strategy.inputs.spellings import TRADE_PATTERN
from sp_strategy.inputs.table import Table, factorize_names, factorize_text, format_column_names

_DESCRIPTION = "the holdings"
_KNOWN_NAMES = {name for names in NAMES.values() for name in names} | {"description", "type"}


def load_holdings(source: Any, **options: Any) -> pd.Series:
    """Load the number of shares held of each ticker.

    Lots are added up. Titles, totals, cash rows, disclaimers and tables of trades are skipped.

    Args:
        source: A file's path, a DataFrame, or a Series or mapping from tickers to shares.
        **options: Read options, such as `ticker_column`, `shares_column`, `account` and `dates`.

    Returns:
        Shares by ticker, negative for a short. `attrs["notes"]` lists what was skipped.

    >>> rows = pd.DataFrame({"Symbol": ["SPY", "TLT", "SPY"], "Qty": ["1,000.5", "-5", "2"]})
    >>> load_holdings(rows).to_dict()
    {'SPY': 1002.5, 'TLT': -5.0}
    """
    read_options = ReadOptions.from_keywords(options)
    is_mapping = isinstance(source, Mapping | pd.Series)
    if is_mapping:
        attrs = getattr(source, "attrs", {})
        source = build_records_frame(source.items(), "shares")
        source.attrs = attrs
        read_options = ReadOptions(decimal=read_options.decimal)
    elif isinstance(source, pd.DataFrame) and _has_unnamed_ticker_index(source):
        source = source.rename_axis("ticker")
    table = read_table(source, read_options, _DESCRIPTION, is_raw=True)
    sections = _find_sections(table) if table.is_file else [("", drop_default_index(table))]
    if not sections or not all(_has_columns(section) for _, section in sections):
        columns = read_records(source, read_options, _DESCRIPTION, LIST_TICKERS).columns
        raise table.make_error(
            f"the columns are {format_column_names(columns)}; head one with ticker and one with shares, or "
            "set ticker_column and shares_column"
        )
    positions = _read_sections(table, _drop_trade_sections(table, sections), skips_cash=not is_mapping)
    positions = _select_date(table, _select_account(table, positions))
    codes, tickers = factorize_names(positions["ticker"])
    shares = np.bincount(codes, positions["shares"].to_numpy(float), len(tickers))
    return table.attach_attrs(pd.Series(shares, pd.Index(tickers, name="ticker"), float, "shares"))


def _has_unnamed_ticker_index(frame: pd.DataFrame) -> bool:
    has_ticker_column = any(normalize_name(str(name)) in TICKERS for name in frame.columns)
    return frame.index.inferred_type == "string" and frame.index.name is None and not has_ticker_column


def _has_columns(section: Table) -> bool:
    ticker_column = section.find_column(LIST_TICKERS, "ticker_column")
    return bool(ticker_column and section.find_column(NAMES["shares"], "shares_column"))


def _find_sections(raw_table: Table) -> list[tuple[str, Table]]:
    """Return each table in a file that has a ticker and a shares column, with the title above it."""
    options = raw_table.options
    ticker_names = {normalize_name(options.ticker_column)} if options.ticker_column else {*LIST_TICKERS}
    shares_names = {normalize_name(options.shares_column)} if options.shares_column else {*NAMES["shares"]}
    rows = [list(filter(None, row)) for row in list_row_texts(raw_table)]
    header_rows = []
    boundaries = []
    for index, texts in enumerate(rows):
        names = set(map(normalize_name, texts))
        if names & ticker_names and names & shares_names:
            header_rows.append(index)
            boundaries.append(index)
        elif header_rows and _starts_other_table(texts, rows[index - 1]):
            boundaries.append(index)
            raw_table.add_note(f"the table from row {raw_table.row_numbers[index]} on is skipped")
    sections = []
    for header_row in header_rows:
        stop_row = next((row for row in boundaries if row > header_row), len(rows))
        if stop_row < len(rows) and _is_title(rows, stop_row - 1):
            stop_row -= 1
        title = rows[header_row - 1][0] if _is_title(rows, header_row - 1) else ""
        sections.append((title, build_section(raw_table, header_row, stop_row)))
    # Interactive Brokers' statements start each row with the name of its table.
    open_positions = [pair for pair in sections if normalize_name(pair[1].columns[0].name) == "openpositions"]
    return open_positions or sections


def _is_title(rows: list[list[str]], index: int) -> bool:
    """Return whether a row has one cell, which is not a ticker whose shares are missing."""
    if index < 0 or len(rows[index]) != 1:
        return False
    return index == 0 or not rows[index - 1] or not re.fullmatch(r"[A-Z.-]{1,6}", rows[index][0])


def _starts_other_table(texts: list[str], previous_texts: list[str]) -> bool:
    if texts[1:2] == ["Header"]:
        return True
    known_count = sum(normalize_name(text) in _KNOWN_NAMES - {"cash"} for text in texts)
    return len(previous_texts) <= 1 and known_count >= 2 and not any(map(is_value, texts))


def _drop_trade_sections(table: Table, sections: list[tuple[str, Table]]) -> list[tuple[str, Table]]:
    position_sections = [(title, section) for title, section in sections if not _is_trade_table(section)]
    if not position_sections:
        raise table.make_error("this lists trades, not what is held now; export the account's positions")
    if len(position_sections) < len(sections):
        table.add_note("the trades are skipped")
    return position_sections


def _is_trade_table(section: Table) -> bool:
    names = {normalize_name(column.name) for column in section.columns}
    if names & {*NAMES["trade"]}:
        return True
    # With no date, buy and sell are the sides of open positions, as in MetaTrader.
    has_date = any("date" in name or "time" in name for name in names)
    return any(
        any(re.search(TRADE_PATTERN, text.lower()) for text in factorize_text(column.cells)[1])
        for column in section.columns
        if normalize_name(column.name) in NAMES["action"] and (has_date or "action" in column.name.lower())
    )


def _read_sections(table: Table, sections: list[tuple[str, Table]], skips_cash: bool) -> pd.DataFrame:
    """Return all positions. A section with no account column is an account, named by its title or number."""
    frames: list[pd.DataFrame] = []
    accounts: list[str] = []
    for title, section in sections:
        positions = read_positions(section, skips_cash)
        table.notes.extend(section.notes)
        # A header that only repeats, as at a page break, continues the table.
        is_continuation = frames and not title and not positions["ticker"].isin(frames[-1]["ticker"]).any()
        if not is_continuation:
            accounts.append(title if title and title not in accounts else str(len(accounts) + 1))
        frames.append(positions.assign(account=positions["account"].replace("", accounts[-1])))
    return pd.concat(frames, ignore_index=True)


def _select_account(table: Table, positions: pd.DataFrame) -> pd.DataFrame:
    accounts = positions["account"].unique().tolist()
    account = table.options.account
    if account == "all" or not accounts or (account is None and len(accounts) == 1):
        return positions
    if account is None:
        raise table.make_error(
            f"this holds {len(accounts)} accounts ({format_name_list(accounts)}); set account to one of "
            "them, or account=all to add them up"
        )
    check_choice(f"account in {table.source_name}", account, accounts)
    return positions[positions["account"] == account]


def _select_date(table: Table, positions: pd.DataFrame) -> pd.DataFrame:
    date_count = positions["date"].nunique()
    if date_count <= 1 or table.options.dates == "all":
        return positions
    if table.options.dates is None:
        raise table.make_error(
            f"the rows have {date_count} different dates; set dates=latest if each date lists the whole "
            "account, or dates=all if the rows are lots to add up"
        )
    latest_dates = positions.groupby("account")["date"].transform("max")
    return positions[positions["date"] == latest_dates]
