"""Orders on any other broker: plain market orders at the deciding close, and none on a feed's history."""

import logging
from collections.abc import Sequence
from typing import Any

import backtrader as bt
import numpy as np

from sp_strategy.core.arrays import Flags
from sp_strategy.execution.order_planner import AccountSnapshot
from sp_strategy.plugin.buying_power import compute_cash_after_buy, find_largest_size
from sp_strategy.plugin.cash_tracker import CashTracker
from sp_strategy.plugin.holdings import UNIT_TOLERANCE, Holding, OrderRecord, warn
from sp_strategy.plugin.live_feeds import LiveFeedMonitor, check_quote_currency
from sp_strategy.plugin.order_retries import RetryPolicy
from sp_strategy.plugin.reconciliation import (
    CONFIRMATION_TIMEOUT_BARS,
    MAX_FEE_IN_KIND,
    ORDER_TIMEOUT_BARS,
    PositionReconciler,
)
from sp_strategy.plugin.trader import Trader, TradingConstraints

_LEVERAGE_HEADROOM = 0.01
"""The share of the leverage limit that is held back, since the fill's price is not known."""
_MIN_ADJUSTMENT = 2 * _LEVERAGE_HEADROOM
"""A position is not changed by a smaller share of itself."""
_FINAL_STATUSES = (bt.Order.Completed, bt.Order.Rejected, bt.Order.Margin)
"""After any other status, an order may have filled more or less than was reported."""


class LiveTrader(Trader):
    """Trades through a store, whose reports may be late, repeated, partial or missing.

    Cash and positions come from the strategy's own fills, and the broker's figures only check them. Positions
    are reduced first, and are increased once those orders are over. The arguments are those of `Trader`.
    """

    def __init__(self, strategy: Any, feeds: Sequence[Any], constraints: TradingConstraints) -> None:
        super().__init__(strategy, feeds, constraints)
        for data in feeds:
            check_quote_currency(data, self.params.account_currency)
        self._monitors = {holding: LiveFeedMonitor(holding.data) for holding in self.holdings}
        self._retries = {holding: RetryPolicy() for holding in self.holdings}
        self._reconcilers: dict[Holding, PositionReconciler] = {}
        self._cash_tracker: CashTracker | None = None
        self._has_closed_bar = False
        self._has_logged_history = False
        self._is_awaiting_reductions = False

    def stop(self) -> None:
        if self._has_logged_history and self._cash_tracker is None:
            warn("no order was sent, since the feed never reported LIVE or delivered a current bar")

    def get_equity(self, prices: Sequence[float]) -> float:
        return self._get_cash() + sum(
            holding.get_value(holding.close) for holding in self._list_all_holdings()
        )

    def _list_all_holdings(self) -> list[Holding]:
        return [holding for trader in (self, *self.list_other_traders()) for holding in trader.holdings]

    def _get_net_cost(self) -> float:
        return sum(holding.net_cost for holding in self._list_all_holdings())

    def _get_cash(self) -> float:
        if self._cash_tracker is None:
            return float(self.broker.getcash())
        return self._cash_tracker.get_cash(self._get_net_cost())

    def cancel_order(self, record: OrderRecord) -> None:
        try:
            self.broker.cancel(record.order)
        except Exception as error:
            warn(f"the store raised {error!r} while cancelling an order")

    def begin_turn(self) -> None:
        self.strategy.poll_feeds()
        while self.bars:
            bar = self.bars.popleft()
            if self.holdings[0].data.replaying and not bar.is_update:
                self._process_bar()  # a forming bar's decision is final only once the next bar begins
            self.close_bar(bar)
            for holding in self.holdings:
                if not holding.missed_bars:
                    self._monitors[holding].record_bar()
            self._has_closed_bar = True
            if self._cash_tracker is None and self._are_feeds_current():
                self._start_trading()

    def end_turn(self) -> None:
        if not self.holdings[0].data.replaying:
            self._process_bar()

    def _are_feeds_current(self) -> bool:
        return all(
            self._monitors[holding].is_current() for holding in self.holdings if not holding.missed_bars
        )

    def _start_trading(self) -> None:
        self._adopt_positions()
        is_shared = len(self.strategy.cerebro.runningstrats) > 1 + len(self.list_other_traders())
        for holding in self.holdings:
            external_units = self.get_unowned_units(holding)
            self._reconcilers[holding] = PositionReconciler(holding, external_units, is_shared)
            if external_units:
                warn(
                    f"the account's {external_units:g} of {holding.name} are not ours, and are left alone; "
                    "set "
                    "adopt=True to trade them"
                )
        self._cash_tracker = CashTracker(self.broker.getcash(), self._get_net_cost())

    def _process_bar(self) -> None:
        if not self._has_closed_bar:
            return
        self._has_closed_bar = False
        if self._cash_tracker is None:
            if self._has_pending_targets and not self._has_logged_history:
                logging.getLogger("sp_strategy").warning("No order is sent until every feed reports LIVE.")
                self._has_logged_history = True
            return
        if self._reconcile_positions():
            for holding in self.holdings:
                self._handle_timeouts(holding)
            self._reconcile_cash(self._cash_tracker)
            self._send_orders()

    def _reconcile_positions(self) -> bool:
        """Check every holding against the broker. Return False if the broker could not be asked."""
        for holding, reconciler in self._reconcilers.items():
            try:
                unowned_units = self.get_unowned_units(holding)
            except Exception as error:
                warn(
                    f"the store raised {error!r} for the position in {holding.name}; no order is sent at "
                    "this bar"
                )
                return False
            previous_units = holding.units
            previous_cost = holding.net_cost
            reconciler.reconcile(unowned_units)
            if holding.net_cost != previous_cost and self._cash_tracker is not None:
                self._cash_tracker.record_unreported_fill()
            if holding.units != previous_units:
                self._handle_stop_out(holding, previous_units)
        return True

    def _reconcile_cash(self, cash_tracker: CashTracker) -> None:
        cash_tracker.record_fills(self._get_net_cost())
        # With a position on margin, some stores report the margin that is available.
        is_comparable = all(reconciler.is_consistent for reconciler in self._reconcilers.values()) and all(
            holding.working_order is None and (holding.scheme.stocklike or not holding.units)
            for holding in self._list_all_holdings()
        )
        deposit = cash_tracker.reconcile(self.broker.getcash(), is_comparable)
        if deposit and abs(deposit) > _MIN_ADJUSTMENT * self.get_equity(self.get_closes()):
            for holding in self.holdings:
                if holding.units:
                    self.retry_target(holding)

    def _handle_timeouts(self, holding: Holding) -> None:
        """Cancel an order that makes no progress, and abandon one whose cancellation is never confirmed."""
        holding.resting_orders = [
            record
            for record in holding.resting_orders
            if record.cancel_bar is None or holding.bar_count - record.cancel_bar < CONFIRMATION_TIMEOUT_BARS
        ]
        record = holding.working_order
        if record is None or holding.bar_count - record.last_progress_bar < ORDER_TIMEOUT_BARS:
            return
        if (
            record.remaining_size <= MAX_FEE_IN_KIND * record.size
            and not self._reconcilers[holding].discrepancy
        ):
            self._release_order(holding, record)
        elif record.order is None:
            self._abandon_order(holding, record)
        elif record.cancel_bar is None:
            warn(
                f"an order for {holding.name} has not filled in {ORDER_TIMEOUT_BARS} bars, and is being "
                "cancelled"
            )
            self._request_cancel(holding, record)
        elif self._may_have_dropped_fraction(holding, record):
            if holding.bar_count - record.cancel_bar >= ORDER_TIMEOUT_BARS:
                self._switch_to_whole_units(holding)
                self._abandon_order(holding, record)
        elif holding.bar_count - record.cancel_bar >= CONFIRMATION_TIMEOUT_BARS:
            warn(
                f"the broker never finished an order for {holding.name}, which is taken to be over; check "
                "the account"
            )
            self._abandon_order(holding, record)

    def _may_have_dropped_fraction(self, holding: Holding, record: OrderRecord) -> bool:
        """Interactive Brokers' store passes on nothing about an order that is refused for its fraction."""
        is_unanswered = not (record.is_acknowledged or record.filled_size)
        return (
            is_unanswered
            and record.size > 1
            and record.size % 1 > 0
            and not self._retries[holding].has_filled_fraction
        )

    def _switch_to_whole_units(self, holding: Holding) -> None:
        self._whole_units[holding.index] = True
        warn(f"the broker does not fill fractions of {holding.name}, so later orders are for whole shares")

    def _abandon_order(self, holding: Holding, record: OrderRecord) -> None:
        self._release_order(holding, record)
        self.retry_target(holding)

    def _release_order(self, holding: Holding, record: OrderRecord) -> None:
        """Stop waiting for the working order, and count its outcome towards the feed's run of refusals."""
        holding.working_order = None
        retries = self._retries[holding]
        if record.order is None or record.order.status not in _FINAL_STATUSES:
            self._reconcilers[holding].unconfirmed_orders.append(record)
        if not record.filled_size:
            self._record_refusal(holding, record.side)
            return
        retries.has_filled_fraction |= record.filled_size % 1 > 0
        if retries.has_dropped_fraction:
            self._switch_to_whole_units(holding)
        retries.reset()

    def _record_refusal(self, holding: Holding, side: int) -> None:
        retries = self._retries[holding]
        reconciler = self._reconcilers[holding]
        if pause_bars := retries.record_refusal(side, holding.bar_count):
            warn(
                f"the broker keeps refusing orders for {holding.name}, which pause for {pause_bars} bars; "
                "check the account"
            )
        if retries.is_resizing and side * holding.units < 0 and reconciler.is_dust:
            warn(
                f"the broker refuses to close the last {abs(holding.units):g} of {holding.name}, which are "
                "written off"
            )
            reconciler.write_off_dust()
            retries.reset()

    def _finish_order(self, holding: Holding, record: OrderRecord, order: Any) -> None:
        super()._finish_order(holding, record, order)
        record.order = order
        self._release_order(holding, record)

    def handle_order_update(self, order: Any) -> None:
        holding = self.get_holding(order.data)
        if holding is None or order.p.simulated:
            return
        record = holding.get_record(order)
        previous_size = record.filled_size
        super().handle_order_update(order)
        if self._cash_tracker is None:
            return
        self._cash_tracker.record_fills(self._get_net_cost())
        self._reconcilers[holding].record_repeated_fills(record, order)
        if record is holding.working_order:
            if order.status == order.Partial and 0 < record.remaining_size < 1 and not record.filled_size % 1:
                # Alpaca drops the fraction, and never completes the order.
                self._whole_units[holding.index] = True
                self._release_order(holding, record)
        elif record.filled_size > previous_size and record in self._reconcilers[holding].unconfirmed_orders:
            self.retry_target(holding)  # it filled after it was given up, so its replacement may overshoot
        if self._is_awaiting_reductions and not self._has_open_reductions() and self._reconcile_positions():
            self._send_orders(may_resend=False)

    def limit_sale(self, data: Any, size: float) -> float:
        holding = self.get_holding(data)
        if holding is None or self.constraints.allows_short:
            return size
        open_orders = [*holding.resting_orders, *filter(None, [holding.working_order])]
        expected_change = sum(
            record.side * record.remaining_size
            for record in open_orders
            if record.side > 0 or record.order is None or record.order.exectype == bt.Order.Market
        )
        return min(size, max(holding.units + expected_change, 0.0))

    def _has_open_reductions(self) -> bool:
        """Return whether a reduction, or a cancellation that one waits for, is open and not overdue."""
        for holding in self.holdings:
            record = holding.working_order
            if record is not None and record.cancel_bar is None and record.side * holding.units < 0:
                return True
            for record in holding.resting_orders:
                if (
                    record.cancel_bar is not None
                    and holding.bar_count - record.cancel_bar < ORDER_TIMEOUT_BARS
                ):
                    return True
        return False

    def _is_tradable(self, holding: Holding) -> bool:
        if holding.missed_bars or not holding.bar_count or holding.working_order is not None:
            return False
        if self._reconcilers[holding].blocks_orders:
            return False
        is_cancelling = any(record.cancel_bar is not None for record in holding.resting_orders)
        return not is_cancelling and self._monitors[holding].is_current()

    def _get_worst_case_units(self, holding: Holding) -> float:
        """Return the largest position that the open order and the broker's report allow."""
        candidates = [holding.units, holding.units + self._reconcilers[holding].discrepancy]
        if (record := holding.working_order) is not None:
            candidates.append(holding.units + record.side * record.remaining_size)
        return max(candidates, key=abs)

    def _create_live_snapshot(self, tradable: Flags) -> AccountSnapshot:
        units = np.array([self._get_worst_case_units(holding) for holding in self.holdings])
        return self._create_snapshot(self.get_closes(), tradable)._replace(units=units)

    def _has_implausible_price(self) -> bool:
        for holding in self.holdings:
            is_relevant = holding.units or abs(holding.pending_target) > 0
            if (
                is_relevant
                and holding.bar_count
                and not holding.missed_bars
                and self._monitors[holding].has_price_jump()
            ):
                warn(
                    f"the close of {holding.name} at {bt.num2date(holding.time)}, {holding.close:g}, is far "
                    "from the "
                    "bars before it; no order is sent at this bar"
                )
                return True
        return False

    def _send_orders(self, may_resend: bool = True) -> None:
        """Order the pending targets. Between bars, an order that was just refused is not sent again."""
        self._is_awaiting_reductions = False
        if not self._has_pending_targets or self._has_implausible_price():
            return
        tradable = np.array([self._is_tradable(holding) for holding in self.holdings])
        if self._drop_met_targets(tradable.tolist()):
            return
        if not may_resend:
            tradable &= [not self._retries[holding].is_retrying for holding in self.holdings]
        is_reduced = self._send_reductions(tradable)
        self._is_awaiting_reductions = self._has_open_reductions()
        if self._has_pending_targets and not self._is_awaiting_reductions:
            self._send_increases(tradable & ~is_reduced)

    def _send_reductions(self, tradable: Flags) -> Flags:
        """Send the orders that shrink positions, leave the others pending, and return which feeds shrink."""
        account = self._create_live_snapshot(tradable)
        plan = self._plan_orders(self.get_closes(), account)
        self._mark_as_ordered(plan, account)
        is_reduced: Flags = plan.quantities * account.units < 0
        for index in np.flatnonzero(plan.quantities).tolist():
            holding = self.holdings[index]
            size = abs(plan.quantities[index])
            if size < _MIN_ADJUSTMENT * abs(holding.units):
                continue
            sent_size = 0.0
            if is_reduced[index]:
                # A stop that outlived the position that it protects would open the other side.
                self._cancel_protective_orders(holding, holding.units)
                if self._is_tradable(holding):
                    # An order across zero is split: its second part is an increase.
                    closable_size = min(size, self._reconcilers[holding].get_closable_size())
                    sent_size = self._send_order(index, -1 if holding.units > 0 else 1, closable_size)
            if sent_size < size * (1 - UNIT_TOLERANCE):
                self.retry_target(holding)
        return is_reduced

    def _send_increases(self, tradable: Flags) -> None:
        account = self._create_live_snapshot(tradable)
        limit = self.constraints.leverage_limit
        plan = self._plan_orders(self.get_closes(), account, max_gross=limit * (1 - _LEVERAGE_HEADROOM))
        self._mark_as_ordered(plan, account)
        is_reconciled = all(reconciler.is_consistent for reconciler in self._reconcilers.values())
        cash = self._get_cash() * (1 - _LEVERAGE_HEADROOM + UNIT_TOLERANCE)
        for index in np.flatnonzero(np.abs(plan.weights) > 0).tolist():
            holding = self.holdings[index]
            side = 1 if plan.weights[index] > 0 else -1
            size = side * plan.quantities[index]
            target_size = abs(plan.weights[index]) * plan.equity / account.prices[index]
            if side > 0 and limit <= 1 and holding.scheme.stocklike:
                size = min(
                    size, find_largest_size(holding.scheme, cash, holding.close, self._whole_units[index])
                )
            sent_size = 0.0
            if size >= _MIN_ADJUSTMENT * target_size and side * holding.units >= 0:
                sent_size = self._send_order(index, side, size)
                if side > 0 and sent_size:
                    cash = compute_cash_after_buy(holding.scheme, cash, sent_size, holding.close)
                if sent_size < size * (1 - _MIN_ADJUSTMENT):
                    self.retry_target(holding)
            if not is_reconciled and abs(holding.units) + sent_size < target_size * (1 - _MIN_ADJUSTMENT):
                self.retry_target(holding)

    def _send_order(self, index: int, side: int, size: float) -> float:
        """Send a market order of up to `size` units for holding `index`. Return the size sent."""
        holding = self.holdings[index]
        retries = self._retries[holding]
        if not size or retries.is_paused(side, holding.bar_count):
            return 0.0
        size = float(retries.get_size(side, size, self._whole_units[index]))
        send = self.strategy.buy if side > 0 else self.strategy.sell
        holding.working_order = OrderRecord(None, side, size, len(holding.data))
        self.is_sending = True
        try:
            order = send(holding.data, size=size, exectype=bt.Order.Market)
        except Exception as error:
            # The order may have reached the broker, so it stays open until the position shows otherwise.
            warn(
                f"the store raised {error!r} on an order for {holding.name}; it will be tried again unless "
                "it fills"
            )
            return size
        finally:
            self.is_sending = False
        if order is None:
            warn(f"the broker refused an order for {holding.name}; it will be tried again")
            holding.working_order = None
            self._record_refusal(holding, side)
            self.retry_target(holding)
            return 0.0
        holding.get_record(order)
        return size
