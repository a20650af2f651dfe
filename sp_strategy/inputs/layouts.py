"""Which columns of a price table hold which field of which asset's bars."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from sp_strategy.core.arrays import Floats
from sp_strategy.core.bars import COLUMNS
from sp_strategy.core.errors import InputError
from sp_strategy.inputs.labels import behaves_as_bar
from sp_strategy.inputs.names import (
    COUNTERS,
    DATES,
    NAMES,
    TICKERS,
    get_price_field,
    is_close,
    normalize_name,
)
from sp_strategy.inputs.numerals import read_numbers
from sp_strategy.inputs.spellings import TICKERS_LIKE_FIELDS
from sp_strategy.inputs.table import Column, Table, find_empty_cells, format_cell_text, format_column_names
from sp_strategy.inputs.tickers import add_tickers_to_source_names, find_ticker_columns, split_tickers

_FIELD = r"(?:adj[a-z]*[ ._]?)?(?:close|open|high|low|volume)|adjusted"
_TICKER_AND_FIELD_PATTERNS = (
    re.compile(rf"(?P<ticker>.+?)[ ._](?P<field>{_FIELD})", re.IGNORECASE),
    re.compile(rf"(?P<field>{_FIELD})[ ._](?P<ticker>.+)", re.IGNORECASE),
)
_COIN_VOLUME = re.compile(r"(?i:volume)[ _](?![A-Z]?MA$)[A-Z0-9]{2,6}")
_SAMPLE_SIZE = 20
_KNOWN_ROLES = (
    *("extra", "split", "dividend", "return", "delisting return", "price divisor", "price multiplier"),
    "tick volume",
)
_KNOWN_NAMES = {*DATES, *COUNTERS, *TICKERS, *(name for role in _KNOWN_ROLES for name in NAMES[role])}


def split_assets(table: Table) -> dict[str, Table]:
    """Return a table per asset; empty if `table` is one asset's and does not name it."""
    table = _standardize_field_names(table)
    if ticker_columns := find_ticker_columns(table):
        _check_not_ticker_list(table, ticker_columns[0])
        # Parsing whole columns once is much quicker than parsing each asset's part.
        table = table.with_columns(_parse_price_column(table, column) for column in table.columns)
    if parts := split_tickers(table):
        return parts
    if table.options.close_column is not None or not table.has_header or not _is_wide(table):
        return {}
    numbers = {column: read_numbers(table, column) for column in table.columns}
    asset_columns = [column for column in table.columns if not numbers[column].is_text]
    if len(asset_columns) >= 4 and _is_shuffled_bar([numbers[c].values for c in asset_columns[:4]]):
        raise table.make_error(
            f"{format_column_names(asset_columns[:4])} move as one asset's bar; set close_column to its "
            "close, and likewise open_column, high_column and low_column"
        )
    if text_columns := [column for column in table.columns if numbers[column].is_text]:
        table.add_note(f"columns of text are ignored: {format_column_names(text_columns)}")
    for column in asset_columns:
        if column.name in parts:
            raise table.make_error(f"two columns are named {column.name!r}; rename or remove one")
        parts[column.name] = replace(table.with_columns([column]), is_single_series=True)
    return add_tickers_to_source_names(parts)


def find_bar_columns(table: Table) -> dict[str, Column]:
    """Return the columns of one asset's `table` by field: a raw or adjusted close, and any of the others."""
    if table.is_single_series:
        return {"close": table.columns[0]}
    renamed = _standardize_field_names(table).share_notes(table)
    candidates = _group_by_field(renamed)
    price_columns = candidates.pop("price", [])
    if all(find_empty_cells(column.cells).all() for column in candidates.get("adjusted close", [])):
        candidates.pop("adjusted close", None)
    for field in COLUMNS:
        if getattr(table.options, f"{field}_column") is None:
            continue
        column = renamed.get_column(f"{field}_column")
        if field == "close" and get_price_field(column.name) == "adjusted close":
            field = "adjusted close"
        elif field == "close":
            candidates = {name: matches for name, matches in candidates.items() if "adjusted" not in name}
        candidates[field] = [column]
    if "close" not in candidates and (price_columns or "adjusted close" not in candidates):
        candidates["close"] = price_columns or [_get_only_series(renamed, has_fields=bool(candidates))]
    if "volume" in candidates:
        del candidates["volume"][1:]
    columns = {
        field: renamed.require_one(matches, field, f"set {field.split()[-1]}_column to one of them")
        for field, matches in candidates.items()
    }
    unused_columns = [column for column in _list_unknown_series(renamed) if column not in columns.values()]
    if unused_columns and renamed.has_header:
        note = f"these columns are not used: {format_column_names(unused_columns)}"
        if len(columns) < len(COLUMNS):
            note += "; an option such as open_column names a part of the bar"
        table.add_note(note)
    return columns


def find_return_column(table: Table) -> Column:
    """Return the column of one asset's `table` that holds its returns."""
    if table.is_single_series:
        return table.columns[0]
    return table.find_column(NAMES["return"], "close_column") or _get_only_series(table, has_fields=False)


def _check_not_ticker_list(table: Table, ticker_column: Column) -> None:
    """Raise if `table` has one row for each ticker and no price, as a list of members or sectors has."""
    if table.options.close_column or table.options.returns or _group_by_field(table):
        return
    if len(table) > 1 and ticker_column.cells.is_unique:
        raise table.make_error(
            "this is a list of tickers with no prices; give a file of dates and closes, and pass a list as "
            "groups, or its tickers as tickers= or --ticker"
        )


def _is_wide(table: Table) -> bool:
    """Return whether each column is an asset, even if some are named like fields: LOW, VOL or Value."""
    names = [normalize_name(column.name) for column in table.columns]
    field_names = [name for name in names if get_price_field(name)]
    if table.options.returns and not {*names} & {*NAMES["return"]}:
        return True
    for name in field_names:
        is_ticker = name in TICKERS_LIKE_FIELDS and not {*names} & {*NAMES["crsp"]}
        if (is_close(name) or name == "price") and not is_ticker:
            return False
    if len(_list_unknown_series(table)) >= len(field_names):
        return True
    return all(c.name in ("LOW", "OPEN", "VOL", "low") for c in table.columns if get_price_field(c.name))


def _group_by_field(table: Table) -> dict[str, list[Column]]:
    candidates: dict[str, list[Column]] = {}
    for column in table.columns:
        if field := get_price_field(column.name):
            candidates.setdefault(field, []).append(column)
    volumes = candidates.get("volume") or [c for c in table.columns if _COIN_VOLUME.fullmatch(c.name)]
    # MetaTrader's real volume is zero wherever no exchange reports it.
    if tick_volume := table.find_column(NAMES["tick volume"]):
        has_real_volume = volumes and (read_numbers(table, volumes[0]).values[:_SAMPLE_SIZE] > 0).all()
        if not has_real_volume:
            volumes = [tick_volume]
    if volumes:
        candidates["volume"] = volumes
    return candidates


def _list_unknown_series(table: Table) -> list[Column]:
    """Return the columns of numbers that no vendor's name explains."""
    return [
        column
        for column in table.columns
        if not (get_price_field(column.name) or normalize_name(column.name) in _KNOWN_NAMES)
        and not _COIN_VOLUME.fullmatch(column.name)
        and _holds_digits(column.cells)
    ]


def _holds_digits(cells: pd.Series) -> bool:
    sample = cells.array[:: len(cells) // _SAMPLE_SIZE + 1].tolist()
    return any(re.match(r"\W*\d", format_cell_text(cell)) for cell in sample)


def _get_only_series(table: Table, has_fields: bool) -> Column:
    """Return the one column of numbers in a table such as FRED's, which needs no name for it."""
    columns = [column for column in table.columns if normalize_name(column.name) not in NAMES["identifier"]]
    if len(columns) > 1:
        columns = [column for column in columns if not read_numbers(table, column).is_text]
    if len(columns) == 1 and not has_fields:
        return columns[0]
    if not table.columns:
        raise table.make_error("no close column; add one")
    fix = "set close_column"
    if table.find_column(NAMES["return"]):
        fix += ", or returns=true to compound the returns"
    raise table.make_error(f"no close column among {format_column_names(table.columns)}; {fix}")


def _standardize_field_names(table: Table) -> Table:
    """Give the usual names to columns that have none, or names like `SPY.Close`."""
    columns = table.columns
    if table.options.close_column is not None:
        return table
    if not table.has_header:
        if len(columns) < 4 or not behaves_as_bar(table, columns[:4]):
            return table
        named = [replace(column, name=name) for column, name in zip(columns, COLUMNS, strict=False)]
        return replace(table.with_columns(named + columns[len(named) :]), has_header=True)
    if {get_price_field(column.name) for column in columns} & {"close", "adjusted close", "price", "high"}:
        return table
    split_columns = [_split_ticker_from_name(column) for column in columns]
    tickers = {column.ticker for column in split_columns if is_close(column.name)}
    if not tickers:
        return table
    table = table.with_columns(column for column in split_columns if column.ticker in tickers)
    if unused := [old for old, new in zip(columns, split_columns, strict=True) if new.ticker not in tickers]:
        table.add_note(
            f"these columns are not used, as they belong with no close: {format_column_names(unused)}"
        )
    return table


def _split_ticker_from_name(column: Column) -> Column:
    for pattern in _TICKER_AND_FIELD_PATTERNS:
        match = pattern.fullmatch(column.name)
        if match and not normalize_name(match["ticker"]).startswith("prev"):
            name = "adjusted close" if normalize_name(match["field"]) == "adjusted" else match["field"]
            return Column(name, column.cells, match["ticker"])
    return column


def _is_shuffled_bar(series: list[Floats]) -> bool:
    """Return whether one of four `series` is always highest and one lowest, and the others keep crossing."""
    values = np.column_stack(series)
    values = values[~np.isnan(values).any(axis=1)]
    if len(values) < _SAMPLE_SIZE:
        return False
    lowest, second, third, highest = values[:, values.mean(axis=0).argsort()].T
    is_bounded = (highest == values.max(axis=1)) & (lowest == values.min(axis=1))
    # A bar's range is about three times its typical move, while separate assets drift further apart.
    typical_move = np.median(np.abs(np.diff(second)))
    is_narrow = np.median(highest - lowest) < 6 * typical_move
    # An open is nearer to the previous close than to its own. Two assets are nearest on the same day.
    gap = min(np.abs(second[1:] - third[:-1]).mean(), np.abs(third[1:] - second[:-1]).mean())
    has_open = gap < 0.9 * np.abs(second - third).mean()
    return bool(is_narrow and has_open and is_bounded.mean() > 0.9 and np.diff(second > third).mean() > 0.25)


def _parse_price_column(table: Table, column: Column) -> Column:
    """Return a price column as numbers, unless a cell is invalid: its asset's error must quote that text."""
    if not get_price_field(column.name) or column.cells.dtype.kind == "f":
        return column
    try:
        numbers = read_numbers(table, column)
    except InputError:
        return column
    if numbers.is_invalid.any():
        return column
    return replace(column, cells=pd.Series(numbers.values, copy=False))
