"""Orders on backtrader's simulator. They are placed as the next bar begins, when their prices are known."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from math import isnan
from typing import Any

import numpy as np

from sp_strategy.execution.account import PAYOUT_AFTER_BARS
from sp_strategy.execution.order_sizing import WEIGHT_TOLERANCE
from sp_strategy.plugin.buying_power import compute_cash_after_buy, find_largest_size
from sp_strategy.plugin.feed_calendar import CalendarBar
from sp_strategy.plugin.holdings import UNIT_TOLERANCE, Holding, OrderRecord, warn
from sp_strategy.plugin.internals import Simulator
from sp_strategy.plugin.trader import Trader, TradingConstraints


class SimulatedTrader(Trader):
    """Takes the simulator through the same steps as the fast engine's account.

    The arguments are those of `Trader`.

    Attributes:
        is_ruined: Whether the account has nothing left, and has stopped trading.
        payout_rows: For each holding that is paid out, the traded bar at which it was.
    """

    def __init__(self, strategy: Any, feeds: Sequence[Any], constraints: TradingConstraints) -> None:
        super().__init__(strategy, feeds, constraints)
        self.is_ruined = False
        self.payout_rows: dict[Holding, int] = {}
        self._simulator = Simulator.attach(strategy, self)
        self._paid_out_units: dict[Holding, float] = {}
        self._has_new_payout = False
        self._has_started = False
        # The cash that the plan borrows, which `execute` adds to the broker's during a buy.
        self._loan = 0.0

    def stop(self) -> None:
        self._simulator.detach(self.strategy)
        del self._simulator

    def cancel_order(self, record: OrderRecord) -> None:
        self._simulator.cancel(record.order)

    def begin_turn(self) -> None:
        """Write off what the account no longer has, as after another strategy's `close()`."""
        is_alone = len(self._simulator.hooks) == 1
        for holding in self.holdings:
            if not holding.units or (is_alone and self.broker.positions[holding.data].size == holding.units):
                continue
            missing_share = -self.get_unowned_units(holding) / holding.units
            if missing_share > UNIT_TOLERANCE:
                holding.write_off(holding.units * max(1 - missing_share, 0.0))
                self._all_or_nothing_targets = None

    def get_equity(self, prices: Sequence[float]) -> float:
        equity = self.broker.cash
        for holding, price in zip(self.holdings, prices, strict=True):
            if holding.units:
                equity += self._get_liquidation_value(holding, price)
        for trader in self.list_other_traders():
            for holding in trader.holdings:
                if holding.units:
                    equity += self._get_liquidation_value(
                        holding, self._get_other_holding_price(holding, prices)
                    )
        return float(equity)

    def _get_other_holding_price(self, holding: Holding, prices: Sequence[float]) -> float:
        """Return the price of another trader's `holding`: ours for the same feed, or its latest known one."""
        if (own_holding := self.get_holding(holding.data)) is not None:
            return prices[own_holding.index]
        data = holding.data
        if self.params.fill == "open" and len(data) > holding.bar_count and data.open[0] > 0:
            return float(data.open[0])
        return holding.close

    def _get_liquidation_value(self, holding: Holding, price: float) -> float:
        """Return what closing `holding` at `price` would add to the broker's cash, before costs."""
        scheme = holding.scheme
        units = holding.units
        position = self.broker.positions[holding.data]
        if not scheme.stocklike:
            margin = scheme.getvaluesize(units, position.price) / scheme.get_leverage()
            return float(margin + scheme.cashadjust(units, position.adjbase, price))
        paid_units = abs(units) / scheme.get_leverage()
        if units < 0 and self.broker.p.shortcash:
            paid_units = units
        return float(paid_units * position.price + scheme.profitandloss(units, position.price, price))

    def before_fills(self) -> None:
        """Place the orders of the step to the bar that has just begun. `Simulator` calls this."""
        self.strategy.poll_feeds()
        while self.bars:
            bar = self.bars.popleft()
            if bar.row and not bar.is_update and not self.is_ruined:
                self._begin_step(bar)
            if self._is_simple_account:
                self.close_bar(bar)
            else:
                self._simulator.after_fills.insert(0, partial(self._finish_step, bar))

    @cached_property
    def _is_simple_account(self) -> bool:
        """Whether this is the only trader, with one feed, no loan and no interest, so no `_finish_step`."""
        constraints = self.constraints
        is_alone = len(self.holdings) == len(self._simulator.hooks) == 1
        return is_alone and not (constraints.accrues_interest or constraints.may_borrow)

    def _begin_step(self, bar: CalendarBar) -> None:
        if self.constraints.accrues_interest and any(bar.fills_at_open):
            self._accrue_interest(bar)
        if self._paid_out_units:
            self._reverse_payouts([price > 0 for price in bar.fill_prices])
        if self._has_pending_targets:
            self._send_orders(bar)
        self._has_new_payout = False

    def _finish_step(self, bar: CalendarBar) -> None:
        is_step = bar.row and not bar.is_update
        if self.constraints.accrues_interest and is_step and not any(bar.fills_at_open):
            self._accrue_interest(bar)
        if self._paid_out_units:
            self._reverse_payouts(bar.has_price)
        self.close_bar(bar)
        for holding in self.holdings:
            if holding.missed_bars >= PAYOUT_AFTER_BARS and holding.units:
                self._pay_out(holding, bar.row)
        if any(holding.units for holding in self.holdings) and self.get_equity(self.get_closes()) <= 0:
            self._stop_at_ruin(self.get_closes())

    def _accrue_interest(self, bar: CalendarBar) -> None:
        """Add the step's interest on the cash, less what the shorts pay."""
        cash = self.params.allocation * self.get_equity(self.get_closes())
        yearly_borrow_cost = 0.0
        for holding, borrow_rate in zip(self.holdings, self.constraints.costs.borrow.tolist(), strict=True):
            if holding.scheme.stocklike:
                value = holding.get_value(holding.close)
                cash -= value
                yearly_borrow_cost -= min(value, 0.0) * borrow_rate
        self.broker.cash += cash * bar.interest - yearly_borrow_cost * bar.years

    def _send_orders(self, bar: CalendarBar) -> None:
        if not self._has_started:
            self._has_started = True
            self._adopt_positions()
        tradable = [price > 0 for price in bar.fill_prices]
        if self._drop_met_targets(tradable):
            return
        is_due = False
        for index, holding in enumerate(self.holdings):
            if isnan(holding.pending_target):
                continue
            if holding.working_order is not None and holding.pending_target != holding.ordered_target:
                self._request_cancel(holding, holding.working_order)
                holding.working_order = None
            tradable[index] &= holding.working_order is None
            is_due |= tradable[index] and (self._has_new_payout or not holding.is_deferred)
        if not is_due:
            return
        prices = self._get_marks(bar)
        account = self._create_snapshot(prices, np.array(tradable))
        plan = self._plan_orders(prices, account)
        if not plan.equity and self.params.allocation:
            self._stop_at_ruin(prices)
            return
        self._mark_as_ordered(plan, account)
        final_cash = plan.equity - (account.units + plan.quantities) @ account.prices
        self._loan = max(-float(final_cash) - 1e-11 * plan.equity, 0.0)
        quantities = plan.quantities.tolist()
        # With a volume filler a sale may take days, and its proceeds cannot be spent before.
        is_selling = self.broker.p.filler is not None and min(quantities) < 0
        is_selling |= any(h.working_order is not None and h.working_order.side < 0 for h in self.holdings)
        indices = [index for index, quantity in enumerate(quantities) if quantity]
        for index in sorted(indices, key=lambda index: quantities[index] > 0):
            holding = self.holdings[index]
            if is_selling and quantities[index] > 0 and holding.units >= 0:
                self.retry_target(holding)
            elif bar.fills_at_open[index] and holding.data.open[0] == prices[index]:
                self._send_order(holding, quantities[index], prices[index], at_market=True)
            else:
                self._send_order(
                    holding, quantities[index], self._add_slippage(prices[index], quantities[index])
                )

    def _get_marks(self, bar: CalendarBar) -> list[float]:
        """Return each feed's fill price, or its latest close if it has none."""
        return [
            price if price > 0 else h.close for h, price in zip(self.holdings, bar.fill_prices, strict=True)
        ]

    def _send_order(self, holding: Holding, quantity: float, price: float, at_market: bool = False) -> Any:
        if holding.units and (holding.units + quantity) * holding.units <= 0:
            self._cancel_protective_orders(holding, holding.units)
        create_order = self.strategy.buy if quantity > 0 else self.strategy.sell
        self.is_sending = True
        order = self._simulator.send(create_order, holding.data, abs(quantity), price, at_market)
        self.is_sending = False
        order.created.dt = holding.time
        order.info["due_at"] = len(holding.data)
        holding.working_order = holding.get_record(order)
        return order

    def _add_slippage(self, price: float, side: float) -> float:
        """Return `price` with the broker's slippage, for a buy if `side` is positive."""
        slippage = price * self.broker.p.slip_perc or self.broker.p.slip_fixed
        return float(price + slippage if side > 0 else price - slippage)

    def execute(self, order: Any, price: float, fill: Callable[[float], None]) -> None:
        """Fill the strategy's `order` at `price` through `fill`, cut to what is held or affordable."""
        holding = self.get_holding(order.data)
        if holding is None:
            fill(price)
            return
        record = holding.get_record(order)
        is_working_order = record is holding.working_order
        if is_working_order and order.exectype == order.Historical and len(order.data) > order.info["due_at"]:
            price = self._add_slippage(order.data.close[-1], record.side)  # a late part has a later close
        is_payout = "paid_out" in order.info
        if not is_payout:
            costs = self.constraints.costs
            price *= float(1 + costs.buy[holding.index] if order.isbuy() else 1 - costs.sell[holding.index])
        size = allowed_size = abs(order.executed.remsize)
        loan = 0.0
        if order.issell() and not (
            self.constraints.allows_short or (is_working_order and holding.ordered_target < 0)
        ):
            others_short = min(self.get_other_traders_units(order.data), 0.0)
            allowed_size = max(
                min(size, holding.units, self.broker.positions[order.data].size - others_short), 0.0
            )
        elif is_working_order and (order.issell() or holding.units < 0 or is_payout):
            # Going short, changing sides or reversing a payout needs no cash of its own.
            loan = 2 * size * price + max(-self.broker.cash, 0.0)
        elif is_working_order:
            loan = self._loan * (1 + 1e-13)
            cash = self.broker.cash + loan
            if compute_cash_after_buy(holding.scheme, cash, size, price) < 0:
                whole_units = self._whole_units[holding.index]
                allowed_size = min(size, find_largest_size(holding.scheme, cash, price, whole_units))
        if allowed_size <= WEIGHT_TOLERANCE * size:
            self._request_cancel(holding, record)
            if is_working_order and order.isbuy():
                self._warn_unaffordable(holding, price)
            return
        if allowed_size < size:
            self._simulator.resize(order, allowed_size)
        self.broker.cash += loan
        fill(price)
        self.broker.cash -= loan
        self.handle_order_update(order)

    def _pay_out(self, holding: Holding, row: int) -> None:
        warn(
            f"{holding.name} has had no price for {PAYOUT_AFTER_BARS} bars, and is paid out at its last close"
        )
        self._paid_out_units[holding] = holding.units
        self.payout_rows[holding] = row
        self._has_new_payout = True
        self._trade_without_costs(holding, -holding.units, holding.close)

    def _reverse_payouts(self, has_price: Sequence[bool]) -> None:
        """Restore each paid-out holding whose prices have resumed, so that it escapes no move."""
        for holding in [holding for holding in self._paid_out_units if has_price[holding.index]]:
            del self.payout_rows[holding]
            self._trade_without_costs(holding, self._paid_out_units.pop(holding), holding.close)

    def _trade_without_costs(self, holding: Holding, quantity: float, price: float) -> None:
        if holding.working_order is not None:
            self._request_cancel(holding, holding.working_order)
        order = self._send_order(holding, quantity, price)
        order.info["paid_out"] = True
        filler = self.broker.p.filler
        self.broker.p.filler = None
        self._simulator.fill_now(order)
        self.broker.p.filler = filler
        self.broker.cash += order.executed.comm
        self._all_or_nothing_targets = None

    def _stop_at_ruin(self, prices: Sequence[float]) -> None:
        """Close everything at `prices`. The broker bears any debt."""
        warn("the account is ruined, and stops trading")
        equity = self.get_equity(prices)
        for holding, price in zip(self.holdings, prices, strict=True):
            if holding.units:
                self._trade_without_costs(holding, -holding.units, price)
        self.broker.cash -= equity
        self._paid_out_units.clear()
        self.is_ruined = True
