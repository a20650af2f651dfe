"""The backtrader engine: a real Cerebro run for each strategy's targets."""

import gc
import warnings
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import backtrader as bt
import numpy as np
import pandas as pd

from sp_strategy.core.arrays import Floats
from sp_strategy.core.errors import InputError
from sp_strategy.execution.ledger import Fills, Ledger, StepSeries
from sp_strategy.execution.policy import TargetPolicy
from sp_strategy.market.market import Market
from sp_strategy.plugin.feed_calendar import CalendarBar, KnownCalendar
from sp_strategy.plugin.feed_pipeline import PolicyReader
from sp_strategy.plugin.feeds import create_feed
from sp_strategy.plugin.simulated_trader import SimulatedTrader
from sp_strategy.plugin.strategy import TargetStrategy
from sp_strategy.plugin.trader import Trader, TradingConstraints

_STARTING_CASH = 1_000_000.0


def run_cerebro(market: Market, policy: TargetPolicy) -> Ledger:
    """Trade a policy's targets in a Cerebro. The detailed ledger comes from its broker and fills alone.

    Args:
        market: The prices, fills and costs.
        policy: The targets. It is given the broker's holdings at each of its `feedback_rows`.
    """
    cerebro = bt.Cerebro(stdstats=False)
    cerebro.broker.setcash(_STARTING_CASH)
    for asset, fee in enumerate(market.asset_costs.fee.tolist()):
        cerebro.adddata(create_feed(market.assets.get_bars(asset, market.start_row)), name=str(asset))
        cerebro.broker.setcommission(commission=fee, name=str(asset))
    cerebro.addstrategy(_PolicyStrategy, market=market, policy=policy)
    with _pause_garbage_collection(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "sp_strategy: ")  # the result's notes say the same
        trader: _RecordingTrader = cerebro.run()[0].trader
    if trader.dropped_orders:
        raise InputError("backtrader dropped an order, so the result would be wrong; use the fast engine")
    return _build_ledger(market, trader)


@contextmanager
def _pause_garbage_collection() -> Iterator[None]:
    """A run keeps every order, so collecting frees little, yet can take a third of the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class _RecordingTrader(SimulatedTrader):
    """Copies the broker's figures at each traded bar. Row 0 is the start.

    Attributes:
        cash_after_fills: The cash just after the fills of the step to each bar.
        units_after_fills: Traded bars x assets of the positions then.
        closing_values: The broker's value at each close.
        closing_units: Traded bars x assets of the positions then.
        executions: For each filled order: its row, asset, signed size, price and commission.
    """

    def __init__(self, strategy: Any, feeds: Sequence[Any], constraints: TradingConstraints) -> None:
        super().__init__(strategy, feeds, constraints)
        bar_count = len(strategy.p.market.dates)
        self.cash_after_fills = np.zeros(bar_count)
        self.units_after_fills = np.zeros((bar_count, len(feeds)))
        self.closing_values = np.zeros(bar_count)
        self.closing_units = np.zeros((bar_count, len(feeds)))
        self.executions: list[tuple[int, int, float, float, float]] = []
        self._orders: list[tuple[int, Any]] = []
        self._positions: dict[int, Any] = {}
        self._row = 0

    def _send_order(self, holding: Any, quantity: float, price: float, at_market: bool = False) -> Any:
        order = super()._send_order(holding, quantity, price, at_market)
        self._orders.append((holding.index, order))
        self._positions[holding.index] = self.broker.positions[holding.data]
        return order

    def close_bar(self, bar: CalendarBar) -> None:
        self._row = bar.row
        super().close_bar(bar)

    def _finish_step(self, bar: CalendarBar) -> None:
        self._record_fills(bar.row)
        super()._finish_step(bar)

    def begin_turn(self) -> None:
        if self._is_simple_account:
            self._record_fills(self._row)
        if not self.is_ruined:
            self.closing_values[self._row] = self.broker.getvalue()
            self._copy_positions(self.closing_units, self._row)

    def _record_fills(self, row: int) -> None:
        for asset, order in self._orders:
            executed = order.executed
            if executed.size and "paid_out" not in order.info:
                self.executions.append((row, asset, executed.size, executed.price, executed.comm))
        self._orders.clear()
        self.cash_after_fills[row] = self.broker.getcash()
        self._copy_positions(self.units_after_fills, row)

    def _copy_positions(self, units: Floats, row: int) -> None:
        for asset, position in self._positions.items():
            units[row, asset] = position.size


class _PolicyStrategy(TargetStrategy):
    """Follows the `policy` over the `market`, whose assets are the feeds."""

    params = (("market", None), ("policy", None))

    def __init__(self) -> None:
        market: Market = self.p.market
        policy: TargetPolicy = self.p.policy
        # The broker charges the fees, and has only one slippage for all feeds.
        costs = market.asset_costs._replace(buy=market.asset_costs.slippage, sell=market.asset_costs.slippage)
        has_bar = market.assets.close[market.start_row :] > 0
        assets = np.arange(len(self.datas))
        self.feeds = self.datas
        self.constraints = TradingConstraints(
            costs=costs,
            leverage_limit=policy.leverage_limit,
            min_trade=market.execution.min_trade,
            allows_short=True,
            may_borrow=bool(len(policy.feedback_rows) or ((policy.targets < 0) | (policy.targets > 1)).any()),
            accrues_interest=bool(market.interest.any() or costs.borrow.any()),
        )
        self.trader = _RecordingTrader(self, self.feeds, self.constraints)
        self._bars: deque[CalendarBar] = deque()
        queues = [self._bars, self.trader.bars]
        self._calendar = KnownCalendar(queues, market, self.datas, assets, has_bar.cumsum(axis=0))
        self._policy_reader = PolicyReader(policy, assets, len(assets))

    def create_trader(self) -> Trader:
        return self.trader

    def poll_feeds(self) -> None:
        self._calendar.poll()

    def take_targets(self) -> list[list[float]]:
        return self._policy_reader.take_targets(self._bars, self.trader)


def _divide(numerators: Any, denominators: Floats, default: float = 0.0) -> Floats:
    """Divide where the denominator, which is an equity, is positive."""
    shape = np.broadcast_shapes(np.shape(numerators), denominators.shape)
    return np.divide(numerators, denominators, out=np.full(shape, default), where=denominators > 0)


def _build_ledger(market: Market, trader: _RecordingTrader) -> Ledger:
    step_count = len(market.dates) - 1
    closes = pd.DataFrame(market.step_data.close).ffill().fillna(0).to_numpy()
    fill_marks = np.where(market.step_data.fill_prices > 0, market.step_data.fill_prices, closes[:-1])
    rows, asset_column, sizes, prices, commissions = np.array(sorted(trader.executions)).reshape(-1, 5).T
    steps = rows.astype(np.int64) - 1
    assets = asset_column.astype(np.int64)

    def sum_by_step(values: Any) -> Floats:
        return np.bincount(steps, values, step_count).astype(float)

    values_after = trader.units_after_fills[1:] * fill_marks
    equity_after = trader.cash_after_fills[1:] + values_after.sum(axis=1)
    marks = fill_marks[steps, assets]
    costs = sum_by_step(sizes * (prices - marks) + commissions)
    equity_before = equity_after + costs
    holdings = _divide(values_after, equity_after[:, None])
    weight_changes = (
        holdings[steps, assets] - (values_after[steps, assets] - sizes * marks) / equity_before[steps]
    )
    equity = trader.closing_values
    closing_weights = _divide(trader.closing_units[1:] * closes[1:], equity[1:, None])
    series = StepSeries(
        growth=_divide(equity[1:], equity[:-1], default=1.0),
        gross_exposure=np.abs(closing_weights).sum(axis=1),
        net_exposure=closing_weights.sum(axis=1),
        costs=_divide(costs, equity_before),
        bought=sum_by_step(np.maximum(weight_changes, 0)),
        sold=sum_by_step(np.maximum(-weight_changes, 0)),
        order_count=sum_by_step(np.ones(len(steps))),
    )
    payout_rows = np.array([trader.payout_rows.get(holding, 0) for holding in trader.holdings], np.int64)
    return Ledger(series, payout_rows, holdings, Fills(steps, assets, sizes > 0, prices, weight_changes))
