"""The market bar by bar, for feeds whose history is not known in advance."""

from collections.abc import Mapping, Sequence

import numpy as np

from sp_strategy.core.arrays import Floats
from sp_strategy.core.bars import DAY, TIME, Bars
from sp_strategy.market.assets import build_quote_grid
from sp_strategy.market.block import MarketBlock
from sp_strategy.market.costs import CostModel
from sp_strategy.market.execution_config import ExecutionConfig
from sp_strategy.market.statistics import RollingMarketStatistics
from sp_strategy.market.status import AssetStatus, StatusTracker
from sp_strategy.market.universe_config import Eligibility, UniverseConfig
from sp_strategy.market.years import YearFractionEstimator


class MarketStream:
    """Turns each new bar into the `MarketBlock` that a `Market` of the same bars would give for it.

    Args:
        names: The assets' names.
        dated: Whether the bars have dates.
        universe: The membership and the groups.
        execution: The fill and the schedule.
        costs: The costs and the rate on cash.

    Attributes:
        status: The assets' status on the latest bar, once there is one.
    """

    def __init__(
        self,
        names: Sequence[str],
        dated: bool,
        universe: UniverseConfig,
        execution: ExecutionConfig,
        costs: CostModel,
    ) -> None:
        execution.schedule.check_dates(dated)
        costs.check_dates(dated)
        self.status: AssetStatus | None = None
        self._execution = execution
        self._costs = costs
        self._eligibility = Eligibility(universe.membership, names, dated)
        self._groups = universe.get_groups(names)
        self._benchmark_weights = universe.get_benchmark_weights(names)
        self._asset_costs = costs.get_asset_costs(names, self._groups, list((universe.groups or {}).values()))
        self._status_tracker = StatusTracker(len(names))
        self._statistics = RollingMarketStatistics(len(names))
        self._bar_years = YearFractionEstimator(dated)
        self._round_years = YearFractionEstimator(dated)
        self._bar_number = 0
        self._has_member = False
        self._period: object = None

    def advance(self, bars: Mapping[int, Bars], order_costs: Floats | None = None) -> MarketBlock | None:
        """Return the block of the next bar, or None if no asset that sets the calendar has that bar.

        Args:
            bars: The one new bar of each asset that has one, by the asset's index.
            order_costs: Each asset's cost of a buy, if not what the cost model says.
        """
        first_bar = next(iter(bars.values()))
        clock = first_bar.clock
        days = clock[:, DAY]
        if not any(self._eligibility.get_calendar_mask(asset, days)[0] for asset in bars):
            return None
        asset_count = len(self._groups.ids)
        quotes = build_quote_grid(
            (1, asset_count), ((asset, slice(None), bar) for asset, bar in bars.items())
        )
        eligible = self._eligibility.get_mask(days)
        if not self._has_member and eligible.any():  # trading starts here, and so does the schedule's count
            self._has_member = True
            self._bar_number = 0
        self.status = self._status_tracker.advance(clock[:, TIME], quotes, eligible)
        statistics = self._statistics.advance(
            quotes.close, self.status.priced, self._bar_years.advance(clock)
        )
        decides, self._period = self._execution.schedule.advance(
            days, np.array([self._bar_number]), self._period
        )
        self._bar_number += 1
        if order_costs is None:
            order_costs = self._asset_costs.buy
        return MarketBlock(
            clock=clock,
            decides=decides,
            round_years=self._round_years.advance(clock[decides]),
            cash_rates=self._costs.get_cash_rates(days[decides]),
            open=quotes.open,
            close=quotes.close,
            available=self.status.available,
            tradable=self.status.tradable,
            fills_at_open=self.status.has_opens & (self._execution.fill == "open"),
            order_costs=order_costs[None][decides],
            asset_costs=self._asset_costs,
            group_ids=self._groups.ids,
            benchmark_weights=self._benchmark_weights,
            get_bars=lambda asset: bars.get(asset) or first_bar.take(slice(0)),
            get_statistics=lambda: statistics,
        )
