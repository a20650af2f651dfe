"""One asset's prices, from a file or a frame."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sp_strategy.core.arrays import Flags, Floats, Ints
from sp_strategy.core.bars import CLOSE, COLUMNS, VOLUME
from sp_strategy.core.errors import InputError
from sp_strategy.core.limits import check_size
from sp_strategy.core.quotes import BadQuotes, find_bad_quotes
from sp_strategy.inputs.adjusting import (
    TOTAL_LOSS_RATIO,
    apply_corporate_actions,
    build_quotes,
    find_crsp_column,
    read_crsp_returns,
)
from sp_strategy.inputs.cutoff import cut_at_end, drop_later_unnamed_rows
from sp_strategy.inputs.labels import label_rows, require_labels
from sp_strategy.inputs.layouts import find_bar_columns, find_return_column, split_assets
from sp_strategy.inputs.names import NAMES, normalize_name
from sp_strategy.inputs.numerals import BLANKS, Numbers, mask_missing_codes, read_numbers
from sp_strategy.inputs.options import ReadOptions
from sp_strategy.inputs.returns import check_not_returns, compound_returns
from sp_strategy.inputs.sources import read_table
from sp_strategy.inputs.span import Span
from sp_strategy.inputs.spellings import MINOR_CURRENCIES, MISSING_VOLUME, SIGNED_PRICES
from sp_strategy.inputs.table import Column, Table, factorize_text, format_count
from sp_strategy.inputs.tickers import select_ticker
from sp_strategy.inputs.timeline import (
    build_bar_index,
    build_frame,
    drop_unreadable_labels,
    get_row_order,
    is_clean_index,
)
from sp_strategy.inputs.traded_prices import CURRENCY_KEY, set_traded_closes


class PriceTables(NamedTuple):
    """A price source, split by asset but not yet validated.

    Attributes:
        whole: The labelled table.
        parts: Each asset's table; empty if the source is one asset's and does not name it.
    """

    whole: Table
    parts: dict[str, Table]


def load_prices(source: Any, *, end: Any = None, **options: Any) -> pd.DataFrame:
    """Load one asset's bars.

    Args:
        source: A CSV, Excel or Parquet file's path, a DataFrame or a Series.
        end: The last date or bar number to load. Later rows are not validated.
        **options: Read options, such as `date_column`, `close_column` and `dayfirst`.

    Returns:
        The columns open, high, low, close and volume, NaN where the data has none. The index is sorted and
        unique: dates, or bar numbers for undated data. `attrs["notes"]` lists what was changed.

    >>> raw = pd.DataFrame({"Date": ["Jul 08, 2020", "Jul 07, 2020"], "Close": ["$3,169.94", "$3,145.32"]})
    >>> load_prices(raw)["close"].tolist()
    [3145.32, 3169.94]
    """
    read_options = ReadOptions.from_keywords(options)
    if isinstance(source, Mapping):
        raise InputError("the prices are a collection of stocks; give one of them, or use load_universe")
    if (prices := reuse_clean_frame(source, read_options)) is not None:
        return Span(end=end).cut(prices, "the prices")
    whole, parts = read_price_tables(source, read_options, "the prices", end)
    table = require_labels(select_ticker(whole, parts, ", or close_column, or use load_universe"))
    return build_prices(cut_at_end(table, end), get_return_calendar(whole))


def read_price_tables(source: Any, options: ReadOptions, description: str, end: Any) -> PriceTables:
    """Read `source` with `options`, as `read_table` does with `description`, for a load up to `end`."""
    table = drop_later_unnamed_rows(label_rows(read_table(source, options, description)), end)
    return PriceTables(table, split_assets(table))


def get_return_calendar(table: Table) -> Ints | None:
    """Return the sorted labels of a whole source's `table` if it holds returns, and otherwise None."""
    if not table.options.returns or table.timestamps is None:
        return None
    return np.unique(table.timestamps.values[~table.timestamps.missing])


def reuse_clean_frame(source: Any, options: ReadOptions) -> pd.DataFrame | None:
    """Return a copy-on-write copy of `source` if loading it with `options` changes nothing, or else None."""
    if not isinstance(source, pd.DataFrame):
        return None
    if tuple(source.columns.tolist()) != COLUMNS or options.changes_clean_frames:
        return None
    check_size(len(source))
    if not is_clean_index(source) or any(dtype != np.float64 for dtype in source.dtypes):
        return None
    quotes = source.to_numpy()
    if (quotes[:, :VOLUME] <= 0).any() or (quotes[:, VOLUME] < 0).any():
        return None
    if np.isinf(quotes).any() or np.isnan(quotes[:, CLOSE]).any() or find_bad_quotes(quotes):
        return None
    prices = source.copy(deep=False)
    prices.index = source.index.rename("date" if isinstance(source.index, pd.DatetimeIndex) else "bar")
    return prices


def build_prices(table: Table, return_calendar: Ints | None = None) -> pd.DataFrame:
    """Validate, sort and adjust one asset's labelled table.

    Args:
        table: The asset's rows.
        return_calendar: The result of `get_return_calendar`.
    """
    check_size(len(table))
    table = drop_unreadable_labels(replace(table, notes=list(table.notes)))
    if return_calendar is not None:
        table = compound_returns(table, find_return_column(table), return_calendar)
    all_rows = table
    fields, is_bar = _read_fields(table, find_bar_columns(table))
    table = table.take(is_bar)
    currency = _read_currency(table, fields)
    index = build_bar_index(table)
    quotes = build_quotes(table, fields)
    rows = get_row_order(table, index, quotes, "prices")
    table = table.take(rows)
    index = index[rows]
    quotes = quotes[rows]
    traded_closes = fields["close" if "close" in fields else "adjusted close"][rows]
    if "adjusted close" not in fields and not table.is_single_series:
        apply_corporate_actions(table, quotes, all_rows)
    while bad_quotes := find_bad_quotes(quotes):
        _reject_quotes(table, quotes, bad_quotes)
        if bad_quotes.affects_column:
            quotes[:, :CLOSE] = np.nan
        else:
            is_valid = ~bad_quotes.rows
            table = table.take(is_valid)
            index = index[is_valid]
            quotes = quotes[is_valid]
            traded_closes = traded_closes[is_valid]
    prices = build_frame(table, index, quotes, list(COLUMNS))
    if not np.array_equal(traded_closes, quotes[:, CLOSE]):
        set_traded_closes(prices, traded_closes)
    if currency:
        prices.attrs[CURRENCY_KEY] = currency
    return prices


def _read_fields(table: Table, columns: dict[str, Column]) -> tuple[dict[str, Floats], Flags]:
    """Return each field's values on the rows that are bars, and a mask of those rows."""
    numbers = {field: _read_field(table, field, column) for field, column in columns.items()}
    close_field = "adjusted close" if "adjusted close" in numbers else "close"
    check_not_returns(table, columns[close_field], numbers[close_field].values)
    _fill_delisting_close(table, numbers[close_field].values)
    is_after_loss = _mark_total_loss(table, numbers, close_field)
    # A row with no close is a holiday or a dividend, whatever else it says.
    has_close = numbers[close_field].is_invalid | ~np.isnan(numbers[close_field].values)
    is_candidate = has_close & ~is_after_loss
    is_bar = is_candidate.copy()
    for field, (values, is_invalid) in numbers.items():
        table.reject_cells(columns[field], is_candidate & is_invalid, "is not a number")
        if field.endswith("close"):
            is_impossible = is_candidate & (values <= 0)
            table.reject_cells(columns[field], is_impossible, "is not a positive price")
        else:
            is_impossible = is_candidate & (values < 0)
            table.reject_cells(columns[field], is_impossible, "is negative")
        is_bar &= ~(is_invalid | is_impossible)
    if not is_bar.any():
        name = columns[close_field].name
        raise table.make_error(f"column {name!r} holds no prices; fill it, or set close_column")
    if is_bar.all():
        return {field: values for field, (values, _) in numbers.items()}, is_bar
    has_price = np.any(
        [values > 0 for field, (values, _) in numbers.items() if "volume" not in field], axis=0
    )
    if (is_partial := has_price & ~has_close).any():
        table.add_note(f"dropped {format_count(is_partial, 'row')} with no {close_field}", is_partial)
    return {field: values[is_bar] for field, (values, _) in numbers.items()}, is_bar


def _read_field(table: Table, field: str, column: Column) -> Numbers:
    """Return a new array of a field's values, with NaN for vendors' codes for no value."""
    values, is_invalid = read_numbers(table, column)
    if normalize_name(column.name) in SIGNED_PRICES:
        return Numbers(np.where(values == 0, np.nan, np.abs(values)), is_invalid)
    values = np.array(mask_missing_codes(table, column, values))
    if field == "volume":
        values[values == MISSING_VOLUME] = np.nan
    return Numbers(values, is_invalid)


def _find_last_priced_row(table: Table, closes: Floats) -> int | None:
    assert table.timestamps is not None
    rows = np.flatnonzero(closes > 0)
    return int(rows[table.timestamps.values[rows].argmax()]) if len(rows) else None


def _fill_delisting_close(table: Table, closes: Floats) -> None:
    """In place: CRSP's row with a delisting return and no price repeats the last close, and so is a bar."""
    column = find_crsp_column(table, "delisting return")
    if column and (last_row := _find_last_priced_row(table, closes)) is not None:
        closes[np.isnan(closes) & ~np.isnan(read_crsp_returns(table, column))] = closes[last_row]


def _mark_total_loss(table: Table, numbers: dict[str, Numbers], close_field: str) -> Flags:
    """In place: a close that falls to 0 and never recovers gets a tiny price. Return the rows after it."""
    assert table.timestamps is not None
    closes = numbers[close_field].values
    is_zero = closes == 0
    if not is_zero.any() or (last_row := _find_last_priced_row(table, closes)) is None:
        return np.zeros(len(table), dtype=bool)
    times = table.timestamps.values
    is_worthless = is_zero & (times > times[last_row])
    if is_worthless.any():
        loss_row = np.flatnonzero(is_worthless)[times[is_worthless].argmin()]
        for field, (values, is_invalid) in numbers.items():
            if "volume" not in field:
                source_field = "close" if "close" in numbers and "adjusted" not in field else close_field
                values[loss_row] = TOTAL_LOSS_RATIO * numbers[source_field].values[last_row]
                is_invalid[loss_row] = False
        is_worthless[loss_row] = False
        label = table.format_row_label(loss_row)
        table.add_note(f"the close is 0 from {label} on, a total loss; if it only means no price, blank it")
    return np.asarray(is_worthless)


def _read_currency(table: Table, fields: dict[str, Floats]) -> str | None:
    """Return the first bar's currency code, and convert `fields` in place where rows mix pence and pounds."""
    column = table.find_column(NAMES["currency"])
    if column is None or table.is_single_series:
        return None
    assert table.timestamps is not None
    codes, texts = factorize_text(column.cells)
    is_stated = np.array([text.lower() not in BLANKS for text in texts])[codes]
    if not is_stated.any():
        return None
    first_code = codes[is_stated][table.timestamps.values[is_stated].argmin()]
    codes = np.where(is_stated, codes, first_code)
    currencies = np.array([MINOR_CURRENCIES.get(text, text.upper()) for text in texts])
    if (is_other := currencies[codes] != currencies[first_code]).any():
        problem = f"is not the earlier rows' {texts[first_code]}; convert the prices to one currency"
        raise table.make_cell_error(column, is_other, problem)
    units = np.array([0.01 if text in MINOR_CURRENCIES else 1 for text in texts])
    for field, values in fields.items():
        if "volume" not in field:
            values *= units[codes] / units[first_code]
    return texts[first_code]


def _reject_quotes(table: Table, quotes: Floats, bad_quotes: BadQuotes) -> None:
    rows, name, problem, affects_column = bad_quotes
    column = Column(name, pd.Series(quotes[:, COLUMNS.index(name)]))
    if not affects_column:
        table.reject_cells(column, rows, problem)
    elif table.options.drop_invalid:
        table.add_note(f"open, high and low are left out, as the {name} {problem}", rows)
    else:
        fix = "give both a close and an adjusted close, or set drop_invalid=true to keep only the close"
        raise table.make_cell_error(column, rows, f"{problem}; {fix}")
