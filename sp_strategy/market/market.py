"""Assets made ready for a backtest: which bars train, which trade, when, and at what cost."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from sp_strategy.core.arrays import Flags, Floats, Ints, Signs
from sp_strategy.core.bars import DAY, format_label
from sp_strategy.market.assets import Assets
from sp_strategy.market.block import MarketBlock
from sp_strategy.market.costs import AssetCosts, CashRates, CostModel
from sp_strategy.market.execution_config import ExecutionConfig
from sp_strategy.market.labels import NO_OUTCOME, ForwardReturnLabeler, align_with_rounds
from sp_strategy.market.years import YearFractionEstimator, Years, compute_accrual_years


class StepData(NamedTuple):
    """What an account needs for each step, which runs from one traded close to the next.

    Attributes:
        close: Traded bars x assets, so one row more than the steps; NaN where an asset has no price.
        fill_prices: Steps x assets: the next open, or the deciding close; NaN where no order can fill.
        fills_at_open: Whether any asset fills at the open. If so, interest accrues before the fills.
        interest: What a unit of cash earns.
        years: The time for which interest and the cost of shorts accrue.
    """

    close: Floats
    fill_prices: Floats
    fills_at_open: Flags
    interest: Floats
    years: Floats


@dataclass(frozen=True, eq=False)
class Market:
    """The prices, one availability mask, the groups, and each asset's costs and fill prices.

    Attributes:
        assets: The bars. Markets that differ only in their other fields share it, and what it has computed.
        execution: The fill, the schedule and the smallest order.
        costs: The fees, the slippage, the cost of shorts and the rate on cash.
        start_row: The calendar row of the first traded bar. Earlier bars only train the experts and rules.
        failed: Why each asset that was left out could not be run.
        order_costs: Calendar x assets of the cost of a buy, if a broker sets that and not `costs`.
        label_assets: The prices that outcomes and moves come from, if the timing test shifts them.
    """

    assets: Assets
    execution: ExecutionConfig = field(default_factory=ExecutionConfig)
    costs: CostModel = field(default_factory=CostModel)
    start_row: int = 0
    failed: Mapping[str, str] = field(default_factory=dict)
    order_costs: Floats | None = None
    label_assets: Assets | None = None

    def __post_init__(self) -> None:
        self.execution.schedule.check_dates(self.assets.dated)
        self.costs.check_dates(self.assets.dated)
        if isinstance(self.costs.cash_rate, CashRates):
            self.costs.cash_rate.check_current(self.assets.clock[-1, DAY])

    @property
    def names(self) -> tuple[str, ...]:
        """The assets' names."""
        return self.assets.names

    @cached_property
    def dates(self) -> pd.Index:
        """The labels of the traded bars."""
        return self.assets.calendar[self.start_row :]

    @cached_property
    def years(self) -> Years:
        """The length of the traded bars."""
        return Years.from_index(self.dates)

    @property
    def available(self) -> Flags:
        """Calendar x assets: whether the asset is listed, not stale and eligible."""
        return self.assets.status.available

    @cached_property
    def fills_at_open(self) -> Flags:
        """Calendar x assets: whether an order fills at this bar's open, and not at the close before."""
        return self.assets.status.has_opens & (self.execution.fill == "open")

    @cached_property
    def fill(self) -> str:
        """How orders fill: "open" if any can at an open, and otherwise "close"."""
        return "open" if self.fills_at_open[self.start_row + 1 :].any() else "close"

    @cached_property
    def asset_costs(self) -> AssetCosts:
        """Each asset's costs."""
        groups_by_ticker = self.assets.universe.groups or {}
        other_keys = [*self.failed, *self.assets.excluded_names, *groups_by_ticker.values()]
        return self.costs.get_asset_costs(self.names, self.assets.groups, other_keys)

    @cached_property
    def benchmark_weights(self) -> Floats | None:
        """Each asset's weight in the benchmark, if that is constant weights in these assets."""
        return self.assets.universe.get_benchmark_weights(self.names)

    @cached_property
    def decides(self) -> Flags:
        """Which bars of the calendar are decisions."""
        days = self.assets.clock[:, DAY]
        return self.execution.schedule.advance(days, np.arange(len(days)) - self.start_row, None)[0]

    @cached_property
    def decision_rows(self) -> Ints:
        """The calendar rows of all decisions, those of training included."""
        return np.flatnonzero(self.decides)

    @cached_property
    def traded_decision_rows(self) -> Ints:
        """The positions of the decisions among the traded bars."""
        return np.flatnonzero(self.decides[self.start_row :])

    @cached_property
    def interest(self) -> Floats:
        """What a unit of cash earns from each traded close to the next."""
        days = self.assets.clock[self.start_row :, DAY]
        return self.costs.get_cash_rates(days[:-1]) * compute_accrual_years(days, self.assets.dated)

    @cached_property
    def step_data(self) -> StepData:
        """The prices and rates on which an account trades."""
        assets = self.assets
        deciding = slice(self.start_row, -1)
        following = slice(self.start_row + 1, None)
        at_open = self.fills_at_open[following]
        fill_prices = assets.close[deciding]
        can_fill = assets.status.tradable[deciding]
        if at_open.any():
            fill_prices = np.where(at_open, assets.open[following], fill_prices)
            can_fill = np.where(at_open, assets.status.tradable[following], can_fill)
        if not can_fill.all():
            fill_prices = np.where(can_fill, fill_prices, np.nan)
        close = assets.close[self.start_row :]
        priced = assets.status.priced[self.start_row :]
        if np.count_nonzero(priced) < np.count_nonzero(close > 0):
            close = np.where(priced, close, np.nan)
        years = compute_accrual_years(assets.clock[self.start_row :, DAY], assets.dated)
        return StepData(close, fill_prices, at_open.any(axis=1), self.interest, years)

    @cached_property
    def outcomes(self) -> Signs:
        """Calendar x assets, in hindsight: 1 up, 0 down, or `NO_OUTCOME` where no traded round is scored."""
        outcomes = np.full(self.available.shape, NO_OUTCOME, np.int8)
        outcomes[self.decision_rows] = self.compute_hindsight()[0]
        outcomes[: self.start_row] = NO_OUTCOME
        return outcomes

    def compute_hindsight(self) -> tuple[Signs, Floats]:
        """Return `decision_rows` x assets of each round's own outcome and move. These draw on the future."""
        return align_with_rounds(ForwardReturnLabeler(len(self.names)).advance(self.get_block(slice(None))))

    def get_traded_rows(self, asset: int) -> Ints:
        """Return the positions of an `asset`'s own bars among the traded ones."""
        rows = self.assets.get_rows(asset)
        return rows[rows.searchsorted(self.start_row) :] - self.start_row

    def get_block(self, rows: slice) -> MarketBlock:
        """Return the block of some `rows` of the calendar."""
        assets = self.assets
        prices = self.label_assets or assets
        first_row, stop_row, _ = rows.indices(len(assets.calendar))
        decisions = slice(*self.decision_rows.searchsorted([first_row, stop_row]))
        decision_rows = self.decision_rows[decisions]
        if self.order_costs is None:
            order_costs = np.broadcast_to(self.asset_costs.buy, (len(decision_rows), len(assets)))
        else:
            order_costs = self.order_costs[decision_rows]
        return MarketBlock(
            clock=assets.clock[rows],
            decides=self.decides[rows],
            round_years=self._round_years[decisions],
            cash_rates=self.costs.get_cash_rates(assets.clock[decision_rows, DAY]),
            open=prices.open[rows],
            close=prices.close[rows],
            available=self.available[rows],
            tradable=assets.status.tradable[rows],
            fills_at_open=self.fills_at_open[rows],
            order_costs=order_costs,
            asset_costs=self.asset_costs,
            group_ids=assets.groups.ids,
            benchmark_weights=self.benchmark_weights,
            get_bars=partial(assets.get_bars, first_row=first_row, stop_row=stop_row),
            get_statistics=lambda: assets.statistics.select(rows),
        )

    def replace_costs(self, costs: CostModel, min_trade: float) -> Market:
        """Return this market with other `costs` and `min_trade`, sharing all that does not depend on them."""
        market = replace(self, costs=costs, execution=replace(self.execution, min_trade=min_trade))
        shared = ["dates", "years", "fills_at_open", "decides", "decision_rows", "outcomes", "_round_years"]
        if costs.cash_rate == self.costs.cash_rate:
            shared += ["interest", "step_data"]
        vars(market).update({name: getattr(self, name) for name in shared})
        return market

    def select_asset(self, asset: int) -> Market:
        """Return a market of one `asset` on its own calendar, with the same costs and start."""
        name = self.names[asset]
        costs = self.asset_costs
        bps = (float(values[asset]) * 1e4 for values in (costs.fee, costs.slippage, costs.borrow))
        start_row = int(self.assets.get_rows(asset).searchsorted(self.start_row))
        cost_model = CostModel(*bps, cash_rate=self.costs.cash_rate)  # type: ignore[misc]
        return Market(Assets({name: self.assets.sources[name]}), self.execution, cost_model, start_row)

    def describe_span(self) -> str:
        """Return the number of assets and the traded bars, in words."""
        span = f"{len(self.dates):,} bars, {format_label(self.dates[0])} to {format_label(self.dates[-1])}"
        return f"{len(self.names):,} assets, {span}" if len(self.names) > 1 else span

    def describe_terms(self) -> dict[str, str]:
        """Return the fill and the costs in words, by keyword."""
        words = {"fill": "fills at the next open" if self.fill == "open" else "fills at the deciding close"}
        words |= self.costs.describe()
        if self.execution.min_trade:
            words["min_trade"] = f"no order under {100 * self.execution.min_trade:g}% of the account"
        return words

    def __str__(self) -> str:
        return f"{self.describe_span()}; {', '.join(self.describe_terms().values())}"

    @cached_property
    def _round_years(self) -> Floats:
        return YearFractionEstimator(self.assets.dated).advance(self.assets.clock[self.decision_rows])
