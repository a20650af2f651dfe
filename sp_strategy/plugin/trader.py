"""Following targets with orders: what the simulator and real brokers have in common."""

from collections import deque
from collections.abc import Sequence
from math import inf, isnan, nan
from typing import Any, NamedTuple

import backtrader as bt
import numpy as np

from sp_strategy.core.arrays import Flags
from sp_strategy.execution.order_planner import AccountSnapshot, OrderPlan, OrderRules, plan_orders
from sp_strategy.execution.policy import PortfolioState
from sp_strategy.market.costs import AssetCosts
from sp_strategy.plugin.buying_power import compute_cost_rates, get_unit_value
from sp_strategy.plugin.feed_calendar import CalendarBar
from sp_strategy.plugin.holdings import Holding, OrderRecord, warn

_UNFILLED_STATUSES = (bt.Order.Margin, bt.Order.Rejected, bt.Order.Canceled, bt.Order.Expired)
"""The statuses of an order that ended without filling in full."""


class TradingConstraints(NamedTuple):
    """How a strategy trades, besides what its parameters say.

    Attributes:
        costs: Each feed's costs, on top of the broker's own commission and slippage.
        leverage_limit: The largest gross exposure that orders may bring about.
        min_trade: The smallest change of weight that is ordered.
        allows_short: Whether a sale may exceed the position.
        may_borrow: Whether a target may be outside 0 to 1, so that the account can be ruined.
        accrues_interest: Whether cash earns interest or shorts pay a fee, on the simulator.
    """

    costs: AssetCosts
    leverage_limit: float
    min_trade: float
    allows_short: bool
    may_borrow: bool
    accrues_interest: bool


class Trader:
    """Keeps one strategy's targets until they are ordered, and sizes the orders with `plan_orders`.

    In each `next` the strategy calls `begin_turn`, then `set_targets` for any decision, and then `end_turn`.

    Args:
        strategy: The `TargetStrategy`, whose parameters apply.
        feeds: The feeds to trade.
        constraints: The costs and limits.

    Attributes:
        holdings: The position in each of `feeds`.
        bars: The completed bars that it has not processed, to which the strategy appends.
        dropped_orders: The orders that the broker dropped.
        is_sending: Whether the order that the strategy is now sending is the trader's.
    """

    def __init__(self, strategy: Any, feeds: Sequence[Any], constraints: TradingConstraints) -> None:
        self.strategy = strategy
        self.broker = strategy.broker
        self.params = strategy.p
        self.constraints = constraints
        self.holdings = [Holding(data, self.broker, index) for index, data in enumerate(feeds)]
        self.bars: deque[CalendarBar] = deque()
        self.dropped_orders: list[Any] = []
        self.is_sending = False
        self._has_pending_targets = False
        self._holding_by_feed = {id(holding.data): holding for holding in self.holdings}
        self._whole_units = np.array(
            [self.params.whole_shares or not h.scheme.stocklike for h in self.holdings], bool
        )
        # The latest ordered targets if all are 0, or one is 1 and the rest 0. Repeating them sends no order.
        self._all_or_nothing_targets: list[float] | None = None
        self._sizer_limit = inf
        self._unaffordable_names: set[str] = set()

    def get_equity(self, prices: Sequence[float]) -> float:
        """Return the cash plus what sp_strategy's strategies hold, with this one's holdings at `prices`."""
        raise NotImplementedError

    def cancel_order(self, record: OrderRecord) -> None:
        """Ask the broker to cancel the order of `record`."""
        raise NotImplementedError

    def begin_turn(self) -> None:
        """Bring the holdings up to date for a decision."""
        raise NotImplementedError

    def end_turn(self) -> None:
        """Act on the bars and targets that have just arrived."""

    def stop(self) -> None:
        """Clean up at the end of the run."""

    def get_holding(self, data: Any) -> Holding | None:
        """Return the position in the feed `data`, or None if this strategy does not trade it."""
        return self._holding_by_feed.get(id(data))

    def get_closes(self) -> list[float]:
        """Return each feed's latest close."""
        return [holding.close for holding in self.holdings]

    def get_state(self) -> PortfolioState:
        """Return the holdings as weights of this strategy's account, at the latest closes."""
        equity = self.params.allocation * self.get_equity(self.get_closes())
        if equity <= 0:
            return PortfolioState(np.zeros(len(self.holdings)))
        return PortfolioState(np.array([h.get_value(h.close) for h in self.holdings]) / equity)

    def list_other_traders(self) -> list[Trader]:
        """Return the traders of the Cerebro's other sp_strategy strategies."""
        traders = (getattr(strategy, "trader", None) for strategy in self.strategy.cerebro.runningstrats)
        return [trader for trader in traders if isinstance(trader, Trader) and trader is not self]

    def get_other_traders_units(self, data: Any) -> float:
        """Return how much of the feed `data` the other traders hold."""
        holdings = (trader.get_holding(data) for trader in self.list_other_traders())
        return sum(holding.units for holding in holdings if holding is not None)

    def get_unowned_units(self, holding: Holding) -> float:
        """Return the part of the broker's position in the feed of `holding` that no trader accounts for."""
        position = self.broker.getposition(holding.data).size
        return float(position - self.get_other_traders_units(holding.data) - holding.units)

    def close_bar(self, bar: CalendarBar) -> None:
        """Read the closes of a completed `bar`."""
        for holding, has_price in zip(self.holdings, bar.has_price, strict=True):
            holding.missed_bars += 1
            if has_price:
                holding.update_close()

    def set_targets(self, targets: list[float]) -> None:
        """Queue a decision's `targets`: a weight for each feed, or NaN to leave its holding alone."""
        is_repeated = targets == self._all_or_nothing_targets and not self._has_pending_targets
        if is_repeated and len(targets) == 1 and self._is_met(self.holdings[0], targets[0]):
            return  # the commonest case, which `_drop_met_targets` would find later
        for holding, target in zip(self.holdings, targets, strict=True):
            if isnan(target):
                continue
            if holding.is_stopped_out and not self.params.reenter and target * holding.ordered_target > 0:
                continue
            holding.is_stopped_out = False
            holding.is_deferred = False
            holding.pending_target = target
            self._has_pending_targets = True
            if self.params.use_sizer and target:
                # By the time that the simulator's order is placed, a sizer would see the next bar's close.
                self._sizer_limit = abs(self.strategy.getsizing(holding.data, isbuy=target > 0) or 0)

    @staticmethod
    def _is_met(holding: Holding, target: float) -> bool:
        """Return whether `holding` is long for a `target` of 1, or flat for one of 0."""
        return holding.units > 0 if target else holding.units == 0

    def _drop_met_targets(self, tradable: Sequence[bool]) -> bool:
        """Clear pending targets that repeat `_all_or_nothing_targets` and are met. Return whether it did."""
        if self._all_or_nothing_targets is None:
            return False
        for holding, target, is_tradable in zip(
            self.holdings, self._all_or_nothing_targets, tradable, strict=True
        ):
            if (
                holding.pending_target != target
                or not self._is_met(holding, target)
                or (target and not is_tradable)
            ):
                return False
        for holding in self.holdings:
            holding.ordered_target = holding.pending_target
            holding.pending_target = nan
        self._has_pending_targets = False
        return True

    def _adopt_positions(self) -> None:
        """With `adopt`, take over what the account holds. A single long position counts as all in."""
        if not self.params.adopt:
            return
        for holding in self.holdings:
            holding.units += self.get_unowned_units(holding)
        sides = [float(np.sign(holding.units)) for holding in self.holdings]
        if [side for side in sides if side] == [1.0]:
            self._all_or_nothing_targets = sides

    def retry_target(self, holding: Holding) -> None:
        """Queue the latest target of `holding` again, unless a newer one is pending."""
        if isnan(holding.pending_target):
            holding.pending_target = holding.ordered_target
        self._has_pending_targets = True
        self._all_or_nothing_targets = None

    def _create_snapshot(self, prices: Sequence[float], tradable: Flags) -> AccountSnapshot:
        units = np.array([holding.units for holding in self.holdings])
        unit_values = [
            get_unit_value(h.scheme, price) for h, price in zip(self.holdings, prices, strict=True)
        ]
        equity = self.params.allocation * self.get_equity(prices)
        return AccountSnapshot(units, np.array(unit_values), tradable, equity)

    def _plan_orders(
        self, prices: Sequence[float], account: AccountSnapshot, max_gross: float = inf
    ) -> OrderPlan:
        """Return the orders that meet the pending targets. `prices` are the quotes that `account` is at."""
        targets = np.array([holding.pending_target for holding in self.holdings])
        constraints = self.constraints
        buy_costs = constraints.costs.buy.copy()
        sell_costs = constraints.costs.sell.copy()
        for index, holding in enumerate(self.holdings):
            if isnan(holding.pending_target) or not (holding.pending_target or holding.units):
                continue
            change = holding.pending_target * account.equity - holding.get_value(prices[index])
            value = max(abs(change), 0.01 * abs(account.equity))
            buy_rate, sell_rate = compute_cost_rates(self.broker, holding.scheme, value, prices[index])
            buy_costs[index] += buy_rate * (1 + buy_costs[index])
            sell_costs[index] += sell_rate * (1 - sell_costs[index])
        limits = (constraints.leverage_limit, constraints.min_trade, max_gross)
        plan = plan_orders(targets, account, OrderRules(buy_costs, sell_costs, self._whole_units, *limits))
        if self._sizer_limit < inf and plan.quantities[0]:
            limit = np.floor(self._sizer_limit) if self._whole_units[0] else self._sizer_limit
            plan.quantities[0] = (
                np.clip(account.units[0] + plan.quantities[0], -limit, limit) - account.units[0]
            )
        return plan

    def _mark_as_ordered(self, plan: OrderPlan, account: AccountSnapshot) -> None:
        """Drop the pending targets that `plan` meets. Those of untradable or deferred feeds stay."""
        self._has_pending_targets = False
        final_weights = plan.weights.tolist()
        flags = zip(self.holdings, account.tradable.tolist(), plan.is_deferred.tolist(), strict=True)
        for index, (holding, is_tradable, is_deferred) in enumerate(flags):
            holding.is_deferred = is_deferred
            if isnan(final_weights[index]) and not holding.units:
                final_weights[index] = 0.0
            if isnan(holding.pending_target):
                continue
            if is_tradable:
                holding.ordered_target = holding.pending_target
            if is_tradable and not is_deferred:
                holding.pending_target = nan
            else:
                self._has_pending_targets = True
            if plan.is_below_one_unit[index] and not is_deferred:
                self._warn_unaffordable(holding, account.prices[index])
        self._all_or_nothing_targets = None
        if not self._has_pending_targets and [weight for weight in final_weights if weight] in ([], [1.0]):
            self._all_or_nothing_targets = final_weights

    def _warn_unaffordable(self, holding: Holding, price: float) -> None:
        if holding.name not in self._unaffordable_names:
            self._unaffordable_names.add(holding.name)
            warn(f"the cash for {holding.name} buys nothing at {price:g}; the order will be tried again")

    def limit_sale(self, data: Any, size: float) -> float:
        """Return how much of a subclass's own sale of `size` units of the feed `data` may be sent."""
        return size

    def register_order(self, order: Any) -> None:
        """Note an `order` that the strategy has just sent. One that is not the trader's is a subclass's."""
        if order is not None and not self.is_sending and (holding := self.get_holding(order.data)):
            holding.resting_orders.append(holding.get_record(order))

    def handle_order_update(self, order: Any) -> None:
        """Process the notification of any `order` of the strategy's."""
        holding = self.get_holding(order.data)
        # Some brokers replay the account's positions at the start, as simulated orders.
        if holding is None or order.p.simulated:
            return
        previous_units = holding.units
        record = holding.apply_report(order)
        if record is holding.working_order:
            if not order.alive():
                self._finish_order(holding, record, order)
        elif record in holding.resting_orders:
            if not order.alive():
                holding.resting_orders.remove(record)
            self._handle_stop_out(holding, previous_units)

    def _handle_stop_out(self, holding: Holding, previous_units: float) -> None:
        if previous_units and not holding.units:
            holding.is_stopped_out = True
            self._cancel_protective_orders(holding, previous_units)

    def _finish_order(self, holding: Holding, record: OrderRecord, order: Any) -> None:
        holding.working_order = None
        if order.status not in _UNFILLED_STATUSES:
            return
        if record.cancel_bar is None:
            self.dropped_orders.append(order)
            kind = "buy" if order.isbuy() else "sale"
            warn(f"the broker dropped a {kind} ({order.getstatusname()}); it will be tried again")
        self.retry_target(holding)

    def _request_cancel(self, holding: Holding, record: OrderRecord) -> None:
        if record.cancel_bar is None:
            record.cancel_bar = holding.bar_count
            self.cancel_order(record)

    def _cancel_protective_orders(self, holding: Holding, units: float) -> None:
        """Cancel the resting orders that would close a position on the side of `units`."""
        for record in list(holding.resting_orders):
            if record.side * units < 0:
                self._request_cancel(holding, record)
