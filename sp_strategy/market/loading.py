"""A user's prices into a `Market`."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from sp_strategy.core.bars import format_label
from sp_strategy.core.errors import InputError
from sp_strategy.inputs.span import Span
from sp_strategy.inputs.universe import CloseUniverse, load_universe
from sp_strategy.market.assets import Assets
from sp_strategy.market.costs import CostModel
from sp_strategy.market.execution_config import ExecutionConfig
from sp_strategy.market.market import Market
from sp_strategy.market.universe_config import UniverseConfig


def load_market(
    prices: Any, span: Span, universe: UniverseConfig, execution: ExecutionConfig, costs: CostModel
) -> Market:
    """Load the prices up to the span's end. An asset that ends before the start is kept for training.

    Args:
        prices: Whatever `load_universe` takes.
        span: The first and last traded bars. Trading starts no earlier than the first eligible bar.
        universe: The membership and the groups.
        execution: The fill, the schedule and the smallest order.
        costs: The costs and the rate on cash.
    """
    loaded = load_universe(prices, end=span.end)
    failed = dict(loaded.failed)
    sources: Mapping[str, pd.DataFrame] = loaded
    if not isinstance(loaded, CloseUniverse):
        sources = _select_common_index_kind(loaded, failed)
    assets = Assets(sources, universe)
    start_row = span.find_rows(assets.calendar, "the prices").start
    if universe.membership is not None:
        start_row = max(start_row, int(assets.eligible.any(axis=1).argmax()))
    if len(assets.calendar) - start_row < 2:
        raise InputError(
            f"only 1 of the bars from {format_label(assets.calendar[0])} to "
            f"{format_label(assets.calendar[-1])} can be traded, and it takes 2; give more data or a wider "
            "start and end"
        )
    if not assets.eligible[start_row:].any():
        raise InputError(
            f"no asset is eligible from {format_label(assets.calendar[start_row])} on; extend the eligible "
            "list, or set an earlier start"
        )
    return Market(assets, execution, costs, start_row, failed)


def remove_assets(market: Market, causes: Mapping[str, str]) -> Market:
    """Return a `market` without the assets that `causes` names. It is an error if none is left."""
    if not causes:
        return market
    failed = {**market.failed, **causes}
    sources = {name: source for name, source in market.assets.sources.items() if name not in causes}
    check_assets_remain(sources, causes)
    assets = Assets(sources, market.assets.universe)
    assets.excluded_names += market.assets.excluded_names
    return replace(
        market, assets=assets, start_row=int(assets.calendar.searchsorted(market.dates[0])), failed=failed
    )


def check_assets_remain(names: Collection[str], causes: Mapping[str, str]) -> None:
    """Raise the first of the `causes` if no asset's name is left in `names`."""
    if not names:
        name, cause = next(iter(causes.items()))
        raise InputError(cause if len(causes) == 1 else f"no stock could be run; {name}: {cause}")


def _select_common_index_kind(
    universe: Mapping[str, pd.DataFrame], failed: dict[str, str]
) -> dict[str, pd.DataFrame]:
    """Bars of different kinds cannot share a calendar, so all but the commonest kind go to `failed`."""
    kinds = {name: _describe_index_kind(prices.index) for name, prices in universe.items()}
    common_kind = Counter(kinds.values()).most_common(1)[0][0]
    for name, kind in kinds.items():
        if kind != common_kind:
            failed[name] = f"its bars have {kind} and the others' have {common_kind}; make them alike"
    return {name: prices for name, prices in universe.items() if kinds[name] == common_kind}


def _describe_index_kind(index: pd.Index) -> str:
    if not isinstance(index, pd.DatetimeIndex):
        return "no dates"
    return "a time zone" if index.tz else "dates with no time zone"
