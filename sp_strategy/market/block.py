"""The market over a run of bars, as every later stage sees it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sp_strategy.core.arrays import Flags, Floats, Ints
from sp_strategy.core.bars import Bars
from sp_strategy.market.costs import AssetCosts
from sp_strategy.market.statistics import MarketStatistics


class MarketBlock(NamedTuple):
    """The next bars of the calendar: a whole history, a part of a long one, or one live bar.

    Each row holds only what was known at that bar's close.

    Attributes:
        clock: The bars' times, laid out as `Bars.clock`.
        decides: Which bars are decisions.
        round_years: For each decision, the mean length in years of the rounds so far.
        cash_rates: For each decision, the yearly rate on cash.
        open: Bars x assets; the close where a bar has no open.
        close: Bars x assets; NaN where an asset has no bar.
        available: Bars x assets: whether the asset is listed, not stale and eligible.
        tradable: Bars x assets: whether an order could fill on the bar.
        fills_at_open: Bars x assets: whether an order fills at this bar's open, and not at the close before.
        order_costs: Decisions x assets of the cost of a buy, as a share of its value.
        asset_costs: Each asset's fee, slippage and cost of borrowing.
        group_ids: Each asset's group, numbered from 0. Assets with no group share one.
        benchmark_weights: Each asset's weight in the benchmark, if that is constant weights in these assets.
        get_bars: Returns an asset's own bars among these, given its index.
        get_statistics: Returns the returns and volatilities, which are computed only if asked for.
    """

    clock: Ints
    decides: Flags
    round_years: Floats
    cash_rates: Floats
    open: Floats
    close: Floats
    available: Flags
    tradable: Flags
    fills_at_open: Flags
    order_costs: Floats
    asset_costs: AssetCosts
    group_ids: Ints
    benchmark_weights: Floats | None
    get_bars: Callable[[int], Bars]
    get_statistics: Callable[[], MarketStatistics]

    @property
    def decision_rows(self) -> Ints:
        """The positions of the decisions among these bars."""
        return np.flatnonzero(self.decides)
