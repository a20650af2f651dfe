"""Scaling bars so that a split or a dividend is not a loss."""

import re

import numpy as np
import pandas as pd

from sp_strategy.core.arrays import Floats
from sp_strategy.core.bars import CLOSE, COLUMNS, HIGH, LOW, MICROSECONDS_PER_DAY, OPEN, VOLUME
from sp_strategy.inputs.names import NAMES, get_price_field, normalize_name
from sp_strategy.inputs.numerals import read_numbers
from sp_strategy.inputs.spellings import CRSP_CLOSES
from sp_strategy.inputs.table import AmbiguousInputError, Column, Table, factorize_text, format_count

_SPLIT_RATIO = re.compile(r"(\d*\.?\d+) ?(?::|/|-?(?:for|to)-?) ?([1-9]\d*\.?\d*)", re.IGNORECASE)
TOTAL_LOSS_RATIO = 1e-12
"""A worthless asset's last close, as a fraction of the close before. Prices must stay positive."""


def build_quotes(table: Table, fields: dict[str, Floats]) -> Floats:
    """Return bars x `COLUMNS` from the raw and adjusted `fields` of `table`, adjusted if any are."""
    quotes = np.empty((len(table), len(COLUMNS)), order="F")
    for index, name in enumerate(COLUMNS):
        quotes[:, index] = fields.get(name, np.nan)
    prices = quotes[:, :VOLUME]
    if "adjusted close" in fields:
        _scale_to_adjusted_close(table, prices, fields["adjusted close"])
        for index, name in enumerate(COLUMNS):
            if (adjusted := fields.get(f"adjusted {name}")) is not None:
                quotes[:, index] = np.where(np.isnan(adjusted), quotes[:, index], adjusted)
    prices[prices == 0] = np.nan
    return quotes


def _scale_to_adjusted_close(table: Table, prices: Floats, adjusted_closes: Floats) -> None:
    closes = prices[:, CLOSE].copy()
    if np.isnan(closes).all():
        is_outside_range = (adjusted_closes < prices[:, LOW]) | (adjusted_closes > prices[:, HIGH])
        if is_outside_range.any() or np.isnan(prices[:, LOW]).all():
            if not np.isnan(prices).all():
                table.add_note("there is no raw close to adjust open, high and low by, so they are left out")
            prices[:] = np.nan
    elif (is_adjusted := closes != adjusted_closes).any():
        # Dividing first keeps an open that equals its close equal to it.
        prices[is_adjusted] /= closes[is_adjusted, None]
        prices[is_adjusted] *= adjusted_closes[is_adjusted, None]
        table.add_note("open, high and low are scaled to the adjusted close")


def apply_corporate_actions(table: Table, quotes: Floats, all_rows: Table) -> None:
    """Adjust raw quotes in place by the columns of returns, factors, splits and dividends.

    Args:
        table: One asset's bars, oldest first.
        quotes: Their prices, which have no adjusted close.
        all_rows: The same table with the rows that have no close, on which a dividend may stand.
    """
    raw_closes = quotes[:, CLOSE].copy()
    if get_price_field(table.options.close_column or "") != "close":
        if return_column := find_crsp_column(table, "return"):
            _apply_total_returns(table, quotes, return_column)
            return
        _apply_cumulative_factors(table, quotes)
        if split_column := table.find_column(NAMES["split"]):
            _apply_splits(table, quotes, _read_split_ratios(table, split_column))
    if dividend_column := all_rows.find_column(NAMES["dividend"]):
        dividends = _read_dividends(table, all_rows, dividend_column)
        quotes[:, :VOLUME] *= np.cumprod(1 + dividends / raw_closes)[:, None]


def find_crsp_column(table: Table, role: str) -> Column | None:
    """Return the column with `role` if `table` is CRSP's, whose returns include splits and dividends."""
    if table.is_single_series or table.find_column(CRSP_CLOSES) is None:
        return None
    return table.find_column(NAMES[role])


def read_crsp_returns(table: Table, column: Column) -> Floats:
    """Return the returns in `column` of `table`, with NaN for CRSP's letters and codes for no return."""
    values = read_numbers(table, column).values
    return np.where(values < -1, np.nan, values)


def _apply_total_returns(table: Table, quotes: Floats, column: Column) -> None:
    """Compound CRSP's returns from the first close on. A missing return is the change in the close."""
    closes = quotes[:, CLOSE].copy()
    growth = 1 + read_crsp_returns(table, column)
    growth[1:] = np.where(np.isnan(growth[1:]), closes[1:] / closes[:-1], growth[1:])
    if delisting_column := find_crsp_column(table, "delisting return"):
        growth *= 1 + np.nan_to_num(read_crsp_returns(table, delisting_column))
    growth[0] = closes[0]
    quotes[:, :VOLUME] /= closes[:, None]
    quotes[:, :VOLUME] *= np.cumprod(np.maximum(growth, TOTAL_LOSS_RATIO))[:, None]
    table.add_note(f"prices are compounded from {column.name}, which includes splits and dividends")


def _apply_cumulative_factors(table: Table, quotes: Floats) -> None:
    for role, exponent in (("price divisor", -1), ("price multiplier", 1)):
        if column := table.find_column(NAMES[role]):
            factors = pd.Series(read_numbers(table, column).values)
            factors = factors.where(factors > 0).ffill().bfill().fillna(1).to_numpy()
            quotes[:, :VOLUME] *= factors[:, None] ** exponent
            table.add_note(f"prices are adjusted by {column.name}")


def _read_split_ratios(table: Table, column: Column) -> Floats:
    """Return a split column's numbers, which may be written as 3:2, 3/2 or 3-for-2."""
    codes, texts = factorize_text(column.cells)
    matches = [_SPLIT_RATIO.fullmatch(text) for text in texts]
    ratios = np.array([float(match[1]) / float(match[2]) if match else np.nan for match in matches])[codes]
    values, is_invalid = read_numbers(table, column)
    has_digit = np.array([any(map(str.isdigit, text)) for text in texts])[codes]
    table.reject_cells(column, is_invalid & has_digit & np.isnan(ratios), "is not a split ratio, such as 3:2")
    return np.where(np.isnan(ratios), values, ratios)


def _apply_splits(table: Table, quotes: Floats, ratios: Floats) -> None:
    """Undo each split that the prices still show.

    Vendors disagree on whether 2 or 0.5 stands for two shares in place of one, so the jump settles that too.
    """
    first_prices = np.where(np.isnan(quotes[:, OPEN]), quotes[:, CLOSE], quotes[:, OPEN])
    log_jumps = np.append(0, np.log(first_prices[1:] / quotes[:-1, CLOSE]))
    log_ratios = np.abs(np.log(np.where(ratios > 0, ratios, 1)))
    is_unadjusted = (log_ratios > 0) & (np.abs(np.abs(log_jumps) - log_ratios) < log_ratios / 2)
    if is_unadjusted.any():
        later_splits = np.where(is_unadjusted, np.sign(log_jumps) * log_ratios, 0)[:0:-1].cumsum()[::-1]
        factors = np.exp(np.append(later_splits, 0))
        quotes[:, :VOLUME] *= factors[:, None]
        quotes[:, VOLUME] /= factors
        table.add_note(f"earlier bars are adjusted for {format_count(is_unadjusted, 'split')}", is_unadjusted)


def _read_dividends(table: Table, all_rows: Table, column: Column) -> Floats:
    """Return the dividend to reinvest at each bar of `table`: 0 unless the option `dividends` is "add"."""
    assert table.timestamps is not None and all_rows.timestamps is not None
    dividends = np.zeros(len(table))
    amounts, is_invalid = read_numbers(all_rows, column)
    is_paid = amounts > 0
    choice = table.options.dividends
    if choice is None and is_paid.any() and not _is_yfinance_history(table):
        if table.options.close_column is None:
            raise table.make_error(
                f"the closes may or may not include column {column.name!r}; set dividends=add if they are "
                "the traded closes, or dividends=ignore if they are already adjusted",
                AmbiguousInputError,
            )
        table.add_note(f"column {column.name!r} is not used; dividends=add reinvests it")
    if choice != "add":
        return dividends
    all_rows.reject_cells(column, is_invalid | (amounts < 0), "is not a dividend per share")
    times = all_rows.timestamps.values[is_paid]
    if all_rows.timestamps.dated:
        times = times // MICROSECONDS_PER_DAY * MICROSECONDS_PER_DAY
    payments = sorted(set(zip(times, amounts[is_paid], strict=True)))  # a repeated row is paid once
    for time, amount in payments:
        if 0 < (bar := table.timestamps.values.searchsorted(time)) < len(table):
            dividends[bar] += amount
    if dividends.any():
        table.add_note(f"column {column.name!r} is reinvested at each ex-date's close")
    return dividends


def _is_yfinance_history(table: Table) -> bool:
    """Return whether `table` has yfinance's columns, whose Close is adjusted unless there is an Adj Close."""
    return {"dividends", "stocksplits"} <= {normalize_name(column.name) for column in table.columns}
