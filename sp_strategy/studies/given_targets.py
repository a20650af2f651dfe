"""A user's own targets, matched to a market's assets and bars."""

import os
import re
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from sp_strategy.core.arrays import AnyArray, Floats, Ints
from sp_strategy.core.bars import Bars
from sp_strategy.core.errors import InputError, format_name_list
from sp_strategy.core.rounds import NO_ROW
from sp_strategy.core.symbols import SymbolIndex
from sp_strategy.evidence.user_benchmark import BENCHMARK
from sp_strategy.execution.policy import TargetPolicy
from sp_strategy.experts.asof_join import NO_MAX_AGE, AsOfIndex
from sp_strategy.inputs.dates import looks_like_dates
from sp_strategy.inputs.signals import load_signals
from sp_strategy.inputs.targets import are_clean_targets, load_targets
from sp_strategy.market.market import Market
from sp_strategy.market.schedules import EVERY_BAR
from sp_strategy.studies.study import BASELINES

DEFAULT_NAME = "targets"


def split_named_targets(targets: Any, market: Market) -> dict[str, Any]:
    """Return the targets of each strategy by its name, which is "targets" unless `targets` is a dict of them.

    A dict is one strategy if it holds constant weights, weights by date, or a Series for each of the assets.

    Args:
        targets: As `backtest_targets` takes them.
        market: The market.
    """
    if not isinstance(targets, Mapping):
        return {DEFAULT_NAME: targets}
    if not targets:
        raise InputError("the dict of targets is empty; give targets under each strategy's name")
    values = list(targets.values())
    names = pd.Series([str(key) for key in targets])
    is_constant = all(isinstance(value, Real) or _is_number_text(value) for value in values)
    is_by_date = all(isinstance(value, Mapping) for value in values) and looks_like_dates(names)
    if is_constant or is_by_date:
        return {DEFAULT_NAME: targets}
    has_asset_names = len(market.names) > 1 and all(
        market.assets.symbols.find(name) is not None for name in names
    )
    if has_asset_names and all(isinstance(value, pd.Series) for value in values):
        return {DEFAULT_NAME: pd.DataFrame(dict(targets))}
    for name in names[names.duplicated() | names.isin([*BASELINES, BENCHMARK])]:
        raise InputError(
            f"the name {name!r} in targets belongs to another row; give that strategy a new name"
        )
    return dict(zip(names, values, strict=True))


def _is_number_text(value: Any) -> bool:
    return isinstance(value, str) and re.fullmatch(r"[-+\d.,%\s]+", value) is not None


def align_targets(targets: Any, market: Market, given_dates: Any = None) -> AnyArray:
    """Return calendar x assets of targets, with NaN where there is none.

    Args:
        targets: Whatever `load_targets` takes, or an array with a row for each bar. A row dated between bars
            is decided at the next close. Constant weights stand on every bar.
        market: The market.
        given_dates: The index of the prices as the user gave them, which an array's rows follow.
    """
    if isinstance(targets, pd.DataFrame) and _is_aligned(targets, market) and are_clean_targets(targets):
        return np.asarray(targets)
    if isinstance(targets, pd.DataFrame | pd.Series | Mapping | str | os.PathLike):
        targets = load_targets(targets, market.names)
    if isinstance(targets, pd.Series):
        weights = _match_columns(targets.to_frame().T, market).fillna(0).to_numpy()
        # An asset that has not listed yet gets no order, so its weight stays in cash.
        return np.where(np.isnan(market.assets.close), np.nan, weights)
    if not isinstance(targets, pd.DataFrame):
        grid = align_rows(targets, market.assets.calendar, given_dates, "targets")
        if grid.shape[1] != len(market.names):
            raise InputError(
                f"the targets have {grid.shape[1]} columns; give one for each of {len(market.names):,} assets"
            )
        return grid
    is_single_asset = len(market.names) == targets.shape[1] == 1 and not market.assets.excluded_names
    if targets.columns.tolist() != list(market.names) and not is_single_asset:
        targets = _match_columns(targets, market)
    if targets.index.equals(market.assets.calendar):
        return _convert_to_numbers(targets.to_numpy())
    if isinstance(targets.index, pd.RangeIndex) and market.assets.dated:
        return align_targets(targets.to_numpy(), market, given_dates)
    return _convert_to_numbers(_match_dates(targets, market).to_numpy())


def find_first_target(targets: AnyArray) -> int:
    """Return the first row of `targets` that has any target, or 0 if none has."""
    return int((targets == targets).any(axis=1).argmax())


def build_given_policy(market: Market, targets: AnyArray) -> TargetPolicy:
    """Return the policy that trades calendar x assets of `targets` on a `market`.

    What was decided before the start, or since the last decision of a schedule, is decided at the next one.
    An asset that is not eligible gets 0.
    """
    rows = market.decision_rows[market.decision_rows >= market.start_row]
    targets = np.asarray(targets, float)
    if market.execution.schedule != EVERY_BAR:  # each decision restores the targets in force
        targets = pd.DataFrame(targets).ffill().to_numpy()[rows]
    elif market.start_row:
        earlier_targets = pd.DataFrame(targets[: market.start_row + 1]).ffill().tail(1)
        targets = np.vstack([earlier_targets, targets[market.start_row + 1 :]])
    has_target = ~np.isnan(targets).all(axis=1)
    if not has_target.all():
        rows = rows[has_target]
        targets = targets[has_target]
    if market.assets.universe.membership is not None:
        targets = np.where(market.assets.eligible[rows], targets, 0.0)
    return TargetPolicy(rows - market.start_row, targets)


def align_rows(values: Any, dates: pd.Index, given_dates: Any, argument: str) -> AnyArray:
    """Return bars x columns of numbers in the bars' order.

    Args:
        values: An array, a Series or a frame with a row for each bar.
        dates: The bars.
        given_dates: The index of the prices as the user gave them. Loading sorts it and drops empty bars.
        argument: The argument's name, for messages.
    """
    if isinstance(values, pd.Series | pd.DataFrame) and isinstance(values.index, pd.DatetimeIndex):
        given_dates = values.index
    grid = np.asarray(values)
    if grid.ndim == 1:
        grid = grid[:, None]
    if isinstance(given_dates, pd.DatetimeIndex) and grid.ndim == 2 and len(given_dates) == len(grid):
        grid = grid[_find_rows(dates, given_dates, argument)]
    if grid.ndim != 2 or len(grid) != len(dates) or not grid.shape[1]:
        raise InputError(
            f"{argument} have shape {grid.shape}; give {len(dates):,} rows, one per bar, by columns"
        )
    return _convert_to_numbers(grid)


def _is_aligned(targets: pd.DataFrame, market: Market) -> bool:
    return targets.columns.tolist() == list(market.names) and targets.index.equals(market.assets.calendar)


def _match_columns(targets: pd.DataFrame, market: Market) -> pd.DataFrame:
    """Return a column for each asset. One with no prices is dropped if it is never eligible or never held."""
    excluded = SymbolIndex(market.assets.excluded_names)
    positions: dict[str, int] = {}
    for position, column in enumerate(targets.columns):
        asset = market.assets.symbols.find(column)
        if asset is None:
            if excluded.find(column) is None and _has_nonzero_weight(targets.iloc[:, position]):
                cause = market.failed.get(str(column), f"the prices hold {format_name_list(market.names)}")
                raise InputError(
                    f"the targets name {str(column)!r}, which has no prices ({cause}); drop it, or add them"
                )
        elif positions.setdefault(market.names[asset], position) != position:
            raise InputError("the targets name an asset twice; give each one column")
    if not positions:
        raise InputError(
            f"the targets name none of the assets; head their columns {format_name_list(market.names)}"
        )
    return (
        targets.iloc[:, list(positions.values())]
        .set_axis(list(positions), axis=1)
        .reindex(columns=market.names)
    )


def _has_nonzero_weight(column: pd.Series) -> bool:
    return bool((column.notna() & (column != 0)).any())


def _match_dates(targets: pd.DataFrame, market: Market) -> pd.DataFrame:
    assets = market.assets
    targets = load_signals(targets.set_axis([f"s{asset}" for asset in range(len(assets))], axis=1))
    index = AsOfIndex(targets.index, "targets", max_age=NO_MAX_AGE)
    latest_rows = index.rows(
        Bars(assets.close, assets.clock, getattr(assets.calendar, "tz", None), assets.dated)
    )
    if latest_rows.max() == NO_ROW:
        raise index.make_no_overlap_error()
    # Of the rows that reach one bar, each asset takes its latest number.
    return (
        targets.groupby(latest_rows.searchsorted(np.arange(len(targets))))
        .last()
        .reindex(range(len(latest_rows)))
    )


def _convert_to_numbers(grid: AnyArray) -> AnyArray:
    if grid.dtype.kind not in "biuf":
        try:
            numbers: Floats = pd.DataFrame(grid).astype("Float64").to_numpy(float, na_value=np.nan)
        except TypeError, ValueError:
            raise InputError("the targets hold text; give shares of the account, such as 0.5") from None
        grid = numbers
    if grid.dtype.kind == "f" and np.isinf(grid).any():
        raise InputError(
            f"row {np.argwhere(np.isinf(grid))[0, 0]} is infinite; give shares of the account, such as 0.5"
        )
    return grid


def _find_rows(dates: pd.Index, given_dates: pd.DatetimeIndex, argument: str) -> slice | Ints:
    if given_dates.equals(dates):
        return slice(None)
    for labels in (given_dates, given_dates.tz_localize(None).normalize()):
        if labels.is_unique and (rows := labels.get_indexer(dates)).min() >= 0:
            return np.asarray(rows, dtype=np.int64)
    raise InputError(f"the {argument}' dates are not the bars'; index them as load_prices(prices) is")
