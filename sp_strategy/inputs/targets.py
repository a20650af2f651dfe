"""Targets that were made elsewhere: each asset's fraction of the account."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from sp_strategy.core.arrays import Floats
from sp_strategy.core.bars import format_label
from sp_strategy.core.errors import InputError
from sp_strategy.core.limits import check_universe
from sp_strategy.inputs.dates import looks_like_dates
from sp_strategy.inputs.labels import label_rows, require_labels
from sp_strategy.inputs.names import DATES, LIST_TICKERS, NAMES, normalize_name
from sp_strategy.inputs.numerals import read_numbers, scale_percents
from sp_strategy.inputs.options import ReadOptions
from sp_strategy.inputs.records import build_records_frame, match_words
from sp_strategy.inputs.sources import read_table
from sp_strategy.inputs.table import Column, Table, factorize_names, format_column_names
from sp_strategy.inputs.tickers import find_ticker_columns
from sp_strategy.inputs.timeline import (
    KEEP_TIMES,
    build_arrival_index,
    drop_unreadable_labels,
    get_row_order,
    is_clean_index,
    sort_unique_rows,
)
from sp_strategy.inputs.timestamps import Timestamps

_DESCRIPTION = "the targets"
_LOADED_KEY = "are_loaded_targets"
_MAX_USUAL_EXPOSURE = 10
_MAX_LONG_SHORT_EXPOSURE = 60
_ROUNDING_TOLERANCE = 0.02
_BOOLEANS = {"true": 1.0, "false": 0.0}
_HOW_TO_SET = "(sp.load_targets(source, {0}), or --read targets.{1})"


def load_targets(source: Any, assets: Collection[str] = (), **options: Any) -> pd.DataFrame | pd.Series:
    """Load targets, as fractions of the account. A column or row named cash is left out.

    Args:
        source: A file or frame of dates x assets, or of date, ticker and weight rows; a mapping from dates to
            weights by ticker; or constant weights, as a mapping, a Series or a file of tickers and weights.
        assets: The names of the assets that have prices, so that one named CASH is kept.
        **options: Read options, such as `percent`, `blanks` and `weight_column`.

    Returns:
        Rows x assets, in which NaN leaves a holding alone, or a Series of constant weights by ticker. A
        frame's own `RangeIndex` is kept.

    >>> load_targets({"SPY": "60%", "TLT": "30%", "cash": "10%"}).to_dict()
    {'SPY': 0.6, 'TLT': 0.3}
    """
    read_options = ReadOptions.from_keywords(options)
    if isinstance(source, pd.DataFrame | pd.Series) and source.attrs.get(_LOADED_KEY):
        read_options = ReadOptions(percent=bool(read_options.percent), blanks="hold")
    source = _convert_to_frame(source)
    table = drop_unreadable_labels(label_rows(read_table(source, read_options, _DESCRIPTION)))
    ticker_column = _find_ticker_column(table)
    if ticker_column:
        targets = _read_long_targets(table, ticker_column)
    else:
        targets = _read_wide_targets(require_labels(table), assets)
        if (
            isinstance(source, pd.DataFrame)
            and isinstance(source.index, pd.RangeIndex)
            and _is_undated(table)
        ):
            targets.index = source.index
    _check_not_percent(table, targets)
    cash_names = [name for name in targets if normalize_name(name) in NAMES["cash"] and name not in assets]
    targets = _resolve_blanks(table, targets, cash_names, is_long=ticker_column is not None)
    if targets.columns.empty:
        raise table.make_error("no asset has a target; give each asset's share of the account")
    table.attrs[_LOADED_KEY] = True
    if ticker_column and _is_undated(table):
        return table.attach_attrs(targets.iloc[0].rename("weight").rename_axis("ticker"))
    if Timestamps.from_index(targets.index).has_times():
        table.attrs[KEEP_TIMES] = True
    return table.attach_attrs(targets)


def are_clean_targets(frame: pd.DataFrame) -> bool:
    """Return whether `frame` has a float in every cell and usual exposures, and so needs no loading."""
    if set(frame.dtypes) != {np.dtype(float)} or not is_clean_index(frame, is_arrival=True):
        return False
    return bool((np.abs(frame.to_numpy()).sum(axis=1) <= _MAX_USUAL_EXPOSURE).all())


def _convert_to_frame(source: Any) -> Any:
    """Convert mappings, and Series or frames that are indexed by ticker, to rows with a ticker column."""
    if isinstance(source, Mapping):
        if source and all(isinstance(weights, Mapping) for weights in source.values()):
            rows = [(label, *pair) for label, weights in source.items() for pair in weights.items()]
            return pd.DataFrame(rows, columns=["date", "ticker", "weight"])
        if not all(map(pd.api.types.is_scalar, source.values())):
            raise InputError(
                f"{_DESCRIPTION} hold a list or table; give a number for each ticker, or a frame"
            )
        return build_records_frame(source.items(), "weight")
    if isinstance(source, pd.DataFrame | pd.Series) and source.index.inferred_type == "string":
        labels = source.index.to_series()
        is_compact_date = labels.str.fullmatch(r"(19|20)\d{4}(\d\d)?").all()
        if not (is_compact_date or looks_like_dates(labels) or normalize_name(str(labels.name)) in DATES):
            frame = source.to_frame("weight") if isinstance(source, pd.Series) else source
            return frame.rename_axis("ticker").reset_index()
    if isinstance(source, pd.Series):
        return source.to_frame("value" if source.name is None else source.name)
    return source


def _is_undated(table: Table) -> bool:
    """Return whether the rows have no labels but a default index."""
    assert table.timestamps is not None
    return table.date_column is None or not (table.timestamps.dated or normalize_name(table.date_column.name))


def _find_ticker_column(table: Table) -> Column | None:
    candidates = [*find_ticker_columns(table)[:1], table.find_column(LIST_TICKERS)]
    for column in filter(None, candidates):
        # TIC and NAME may be assets, beside others, in a wide table.
        if not column.name.isupper() or table.options.ticker_column or read_numbers(table, column).is_text:
            return column
        if table.find_column(NAMES["weight"]):
            return column
    return None


def _is_remark(table: Table, column: Column) -> bool:
    numbers = read_numbers(table, column)
    return bool(
        numbers.is_text and np.isnan(numbers.values).all() and not match_words(column, _BOOLEANS).any()
    )


def _read_weights(table: Table, column: Column) -> Floats:
    values, is_invalid = read_numbers(table, column, keeps_infinity=True)
    fix = "give shares of the account, such as 0.5"
    if is_invalid.any():
        is_true = column.cells.astype("str").str.strip().str.lower().map(_BOOLEANS)
        values = np.where(is_invalid, is_true, values)
        if (is_text := is_invalid & np.isnan(values)).any():
            raise table.make_cell_error(column, is_text, f"is text; {fix}")
    if (is_infinite := np.isinf(values)).any():
        raise table.make_cell_error(column, is_infinite, f"is infinite; {fix}")
    return scale_percents(table, column, values)


def _read_wide_targets(table: Table, assets: Collection[str]) -> pd.DataFrame:
    """Return dates x assets. A column of remarks is ignored, with a note added to `table`."""
    remarks = [column for column in table.columns if column.name not in assets and _is_remark(table, column)]
    if 0 < len(remarks) < len(table.columns):
        table.add_note(f"columns of text are ignored: {format_column_names(remarks)}")
        table = table.drop_columns(*remarks).share_notes(table)
    check_universe(len(table), len(table.columns))
    names = pd.Index([column.ticker or column.name for column in table.columns])
    if names.has_duplicates:
        raise table.make_error(f"two columns name the asset {names[names.duplicated()][0]!r}; give it one")
    weights = np.array([_read_weights(table, column) for column in table.columns]).reshape(-1, len(table)).T
    index = build_arrival_index(table)
    rows = get_row_order(table, index, weights, "targets")
    return pd.DataFrame(weights[rows], index[rows], names, copy=False)


def _read_long_targets(table: Table, ticker_column: Column) -> pd.DataFrame:
    """Return dates x assets, with NaN where a date has no row for an asset. Undated rows give one row."""
    weight_column = table.find_column(NAMES["weight"], "weight_column")
    if weight_column is None:
        columns = [c for c in table.drop_columns(ticker_column).columns if not read_numbers(table, c).is_text]
        if len(columns) != 1 or normalize_name(columns[0].name) in NAMES["shares"]:
            names = format_column_names(table.columns)
            raise table.make_error(f"no weight column among {names}; set weight_column")
        weight_column = columns[0]
    codes, tickers = factorize_names(ticker_column.cells)
    is_total = np.array([ticker.lower() == "total" for ticker in tickers])[codes]
    table = table.with_columns([ticker_column, weight_column]).take(~is_total).share_notes(table)
    weights = _read_weights(table, table.columns[1])
    if np.isnan(weights).all():
        raise table.make_error(
            f"column {weight_column.name!r} holds no targets; fill it, or set weight_column"
        )
    table = table.take(~np.isnan(weights)).share_notes(table)
    weights = weights[~np.isnan(weights)]
    codes, tickers = factorize_names(table.columns[0].cells)
    if "" in tickers:
        raise table.make_cell_error(
            table.columns[0], codes == tickers.index(""), "names no ticker; correct it"
        )
    row_indices, index = np.zeros(len(table), np.int64), pd.Index([0])
    if not _is_undated(table):
        labels = build_arrival_index(table)
        row_indices, index = labels.factorize(sort=True)
        index = index.rename(labels.name)
    check_universe(len(index), len(tickers))
    keys = row_indices * len(tickers) + codes
    rows = sort_unique_rows(
        table.with_columns([]).share_notes(table), keys, weights[:, None], "targets of one asset"
    )
    grid = np.full((len(index), len(tickers)), np.nan)
    grid[row_indices[rows], codes[rows]] = weights[rows]
    return pd.DataFrame(grid, index, tickers)


def _check_not_percent(table: Table, targets: pd.DataFrame) -> None:
    exposures = np.nansum(np.abs(targets.to_numpy()), axis=1)
    exposures = exposures[exposures > 0]
    if table.options.percent is not None or not len(exposures):
        return
    typical_exposure = np.median(exposures)
    is_steady = np.median(np.abs(exposures / typical_exposure - 1)) < _ROUNDING_TOLERANCE
    # A long-short account whose leverage varies may really be that large, as in futures.
    is_varying_long_short = (targets < 0).any(axis=None) and not is_steady
    if typical_exposure > (_MAX_LONG_SHORT_EXPOSURE if is_varying_long_short else _MAX_USUAL_EXPOSURE):
        how = _HOW_TO_SET.format("percent=True", "percent=true")
        raise table.make_error(
            f"the targets add up to {typical_exposure:g} times the account; set percent=true if they are "
            f"in per cent {how}, or percent=false if that is meant"
        )


def _resolve_blanks(
    table: Table, targets: pd.DataFrame, cash_names: list[str], is_long: bool
) -> pd.DataFrame:
    """Return `targets` without the cash, and with 0 for each blank that means that the asset is not held.

    A blank leaves a holding alone, except among long rows and beside a cash weight, which describe the whole
    account. A row with only blanks is never a decision.
    """
    is_decision = targets.notna().any(axis=1).to_numpy()
    choice = table.options.blanks
    asset_targets = targets.drop(columns=cash_names)
    if choice is None:
        choice = _infer_blanks(table, asset_targets[is_decision], is_long or bool(cash_names))
    if choice == "hold":
        return asset_targets
    return asset_targets.mask(asset_targets.isna() & is_decision[:, None], 0.0)


def _infer_blanks(table: Table, decisions: pd.DataFrame, lists_whole_account: bool) -> str:
    """Return the default meaning of a blank, or raise if the rows point to the other one."""
    default = "zero" if lists_whole_account else "hold"
    weights = decisions.to_numpy()
    if not np.isnan(weights).any():
        return default
    standing_weights = np.nan_to_num(decisions.ffill().to_numpy())
    is_carried = np.isnan(weights) & (standing_weights != 0)
    if not is_carried.any():
        return default
    stated_exposures = np.nansum(np.abs(weights), axis=1)
    carried_exposures = np.abs(standing_weights).sum(axis=1)
    largest = stated_exposures.max()
    is_constant = stated_exposures.min() >= (1 - _ROUNDING_TOLERANCE) * largest
    has_zeros = (weights == 0).any()
    if lists_whole_account:
        # Zeros close positions explicitly, so rows that state only some assets may be updates.
        is_ambiguous = has_zeros and not is_constant
    elif is_constant:
        is_ambiguous = largest > 1 - _ROUNDING_TOLERANCE or (not has_zeros and len(weights) > 3)
    else:
        is_unlevered = largest <= 1 + _ROUNDING_TOLERANCE and not (weights < 0).any()
        is_ambiguous = is_unlevered and not has_zeros and carried_exposures.max() > 1.25
    if is_ambiguous:
        row, column = np.argwhere(is_carried)[0]
        how = _HOW_TO_SET.format("blanks='zero'", "blanks=zero")
        raise table.make_error(
            f"{decisions.columns[column]} is blank on {format_label(decisions.index[row])}, after a target; "
            f"set blanks=zero if a blank means not held {how}, or blanks=hold to leave such holdings alone"
        )
    return default
