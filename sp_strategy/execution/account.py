"""The fast engine: an account on arrays. docs/backtesting.md states its arithmetic."""

from typing import NamedTuple

import numpy as np

from sp_strategy.core.arrays import (
    Flags,
    Floats,
    Ints,
    Signs,
    compile_helper,
    compile_kernel,
    replace_nan,
    select_branchless,
)
from sp_strategy.execution.ledger import Fills, Ledger, StepSeries
from sp_strategy.execution.order_sizing import WEIGHT_TOLERANCE, size_orders
from sp_strategy.execution.policy import PortfolioState, TargetPolicy
from sp_strategy.market.costs import AssetCosts
from sp_strategy.market.market import Market, StepData

PAYOUT_AFTER_BARS = 20
"""A holding with no price for this many of the calendar's bars is paid out at its last close."""
_NO_DECISION = -1
_MAX_EQUITY = 1e100


def run_account(market: Market, policy: TargetPolicy, detailed: bool = False) -> Ledger:
    """Trade a policy's targets over a market's traded bars.

    Args:
        market: The prices, fills and costs.
        policy: The targets. It is given the holdings at each of its `feedback_rows`.
        detailed: Whether the ledger also gets `holdings` and `fills`, whose size grows with bars x assets.
    """
    account = Account(market, policy, detailed)
    for row in policy.feedback_rows.tolist():
        account.advance(row)
        policy.decide(row, account.get_state())
    account.advance(len(market.dates) - 1)
    return account.get_ledger()


class AccountState(NamedTuple):
    """What an account carries from step to step. The first three are arrays of one; the rest are by asset.

    Attributes:
        cash: Negative if borrowed.
        equity: The value at the latest close, or 0 after ruin.
        has_new_payout: Whether a holding was paid out at the latest close, which frees cash for orders.
        units: The holding, negative for a short.
        last_prices: The latest price, at which the holding is valued.
        pending_targets: The target that has not been traded yet, or NaN.
        is_deferred: Whether the pending target was traded in part, and waits for another asset's sale.
        missed_bars: The number of the calendar's bars since the latest price.
        paid_out_units: The holding that was paid out, and is restored if the prices resume.
        payout_rows: When it was.
    """

    cash: Floats
    equity: Floats
    has_new_payout: Flags
    units: Floats
    last_prices: Floats
    pending_targets: Floats
    is_deferred: Flags
    missed_bars: Floats
    paid_out_units: Floats
    payout_rows: Ints


class _StepBuffers(NamedTuple):
    """Scratch arrays by asset. The first three are the arguments of `size_orders`."""

    holding_values: Floats
    tradable: Flags
    order_weights: Floats
    weight_changes: Floats
    sides: Signs


class _Details(NamedTuple):
    """Steps x assets, or no rows if the ledger is not detailed. A side is 1 for a buy and -1 for a sale."""

    holdings: Floats
    weight_changes: Floats
    sides: Signs


class _Decisions(NamedTuple):
    """A policy for the kernel. `index_by_row` has each traded bar's row of `targets`, or `_NO_DECISION`."""

    targets: Floats
    index_by_row: Ints
    leverage_limit: float
    min_trade: float


class Account:
    """An account that starts in cash, and can stop at any close to show its holdings.

    The arguments are those of `run_account`.
    """

    def __init__(self, market: Market, policy: TargetPolicy, detailed: bool = False) -> None:
        asset_count = len(market.names)
        step_count = len(market.dates) - 1
        index_by_row = np.full(step_count + 1, _NO_DECISION)
        index_by_row[policy.rows] = np.arange(len(policy.rows))
        min_trade = float(market.execution.min_trade)
        detail_shape = (step_count * detailed, asset_count)
        self._market = market
        self._row = 0
        self._decisions = _Decisions(policy.targets, index_by_row, policy.leverage_limit, min_trade)
        self._series = StepSeries.create(step_count)
        self._details = _Details(
            np.zeros(detail_shape), np.zeros(detail_shape), np.zeros(detail_shape, np.int8)
        )
        self.state = AccountState(
            cash=np.ones(1),
            equity=np.ones(1),
            has_new_payout=np.zeros(1, bool),
            units=np.zeros(asset_count),
            last_prices=np.ones(asset_count),
            pending_targets=np.full(asset_count, np.nan),
            is_deferred=np.zeros(asset_count, bool),
            missed_bars=np.zeros(asset_count),
            paid_out_units=np.zeros(asset_count),
            payout_rows=np.zeros(asset_count, np.int64),
        )
        self._buffers = _StepBuffers(
            holding_values=np.zeros(asset_count),
            tradable=np.zeros(asset_count, bool),
            order_weights=np.zeros(asset_count),
            weight_changes=np.zeros(asset_count),
            sides=np.zeros(asset_count, np.int8),
        )

    def advance(self, row: int) -> None:
        """Run the account to the close of the traded bar `row`. That bar's own targets are not read yet."""
        inputs = (self._decisions, self._market.step_data, self._market.asset_costs)
        _run_steps(self._row, row, *inputs, self.state, self._buffers, self._series, self._details)
        self._row = row

    def get_state(self) -> PortfolioState:
        """Return the holdings at the current close. A ruined account has none."""
        state = self.state
        if state.equity[0] <= 0:
            return PortfolioState(np.zeros(len(state.units)))
        return PortfolioState(state.units * state.last_prices / state.equity[0])

    def get_ledger(self) -> Ledger:
        """Return the record of the steps so far."""
        details = self._details
        if not len(details.holdings):
            return Ledger(self._series, self.state.payout_rows)
        steps, assets = np.nonzero(details.sides)
        sides = details.sides[steps, assets]
        slippage = sides * self._market.asset_costs.slippage[assets]
        prices = self._market.step_data.fill_prices[steps, assets] * (1 + slippage)
        fills = Fills(steps, assets, sides > 0, prices, details.weight_changes[steps, assets])
        return Ledger(self._series, self.state.payout_rows, details.holdings, fills)


@compile_kernel
def _run_steps(
    first_step: int,
    stop_step: int,
    decisions: _Decisions,
    data: StepData,
    costs: AssetCosts,
    state: AccountState,
    buffers: _StepBuffers,
    series: StepSeries,
    details: _Details,
) -> None:
    for step in range(first_step, stop_step):
        if state.equity[0] <= 0:
            return
        if decisions.index_by_row[step] != _NO_DECISION:
            _queue_targets(state, decisions.targets[decisions.index_by_row[step]])
        if data.fills_at_open[step]:
            accrue_interest(state, data.interest[step], data.years[step], costs.borrow)
        equity, is_due = _mark_at_fill(state, data.fill_prices[step], buffers)
        post_trade_equity = equity
        is_deferred = False
        if is_due and equity > 0:
            post_trade_equity, is_deferred = size_orders(
                state.pending_targets,
                buffers.holding_values,
                buffers.tradable,
                equity,
                costs.buy,
                costs.sell,
                decisions.leverage_limit,
                decisions.min_trade,
                buffers.order_weights,
            )
        if is_due and post_trade_equity > 0:
            _fill_orders(state, buffers, equity, post_trade_equity)
            _clear_targets(state, buffers, is_deferred)
            _record_orders(buffers, step, series, details)
            series.costs[step] = 1 - post_trade_equity / equity
        if len(details.holdings) and post_trade_equity > 0:
            for asset in range(len(state.units)):
                details.holdings[step, asset] = (
                    state.units[asset] * state.last_prices[asset] / post_trade_equity
                )
        if not data.fills_at_open[step]:
            accrue_interest(state, data.interest[step], data.years[step], costs.borrow)
        gross_value, net_value = mark_at_close(state, data.close[step + 1], step + 1)
        closing_equity = state.cash[0] + net_value
        if closing_equity <= 0 or (is_due and post_trade_equity <= 0):
            series.growth[step] = 0.0
            state.equity[0] = 0.0
            return
        series.growth[step] = closing_equity / state.equity[0]
        series.gross_exposure[step] = gross_value / closing_equity
        series.net_exposure[step] = net_value / closing_equity
        state.equity[0] = closing_equity
        if not 1 / _MAX_EQUITY < closing_equity < _MAX_EQUITY:
            _rescale_to_unit_equity(state)


# The helpers' main loops have no branches, so that each vectorises across the assets.
@compile_helper
def _queue_targets(state: AccountState, targets: Floats) -> None:
    for asset in range(len(targets)):
        state.pending_targets[asset] = replace_nan(targets[asset], state.pending_targets[asset])
        state.is_deferred[asset] &= np.isnan(targets[asset])


@compile_helper
def accrue_interest(state: AccountState, interest: float, years: float, borrow_rates: Floats) -> None:
    yearly_borrow_cost = 0.0
    for asset in range(len(borrow_rates)):
        yearly_borrow_cost -= min(state.units[asset], 0.0) * state.last_prices[asset] * borrow_rates[asset]
    state.cash[0] += state.cash[0] * interest - yearly_borrow_cost * years


@compile_helper
def update_prices(state: AccountState, prices: Floats) -> None:
    """Take in new prices. A paid-out holding that has one is restored, so that it escapes no move."""
    resumed_count = 0
    for asset in range(len(prices)):
        resumed_count += (state.paid_out_units[asset] != 0) & (prices[asset] > 0)
    if resumed_count:
        for asset in range(len(prices)):
            if state.paid_out_units[asset] != 0 and prices[asset] > 0:
                state.cash[0] -= state.paid_out_units[asset] * state.last_prices[asset]
                state.units[asset] = state.paid_out_units[asset]
                state.paid_out_units[asset] = 0.0
                state.payout_rows[asset] = 0
    for asset in range(len(prices)):
        state.last_prices[asset] = replace_nan(prices[asset], state.last_prices[asset])


@compile_helper
def _mark_at_fill(state: AccountState, fill_prices: Floats, buffers: _StepBuffers) -> tuple[float, bool]:
    """Value the holdings at the fill prices. Return the equity, and whether any order is due."""
    update_prices(state, fill_prices)
    equity = state.cash[0]
    for asset in range(len(fill_prices)):
        buffers.holding_values[asset] = state.units[asset] * state.last_prices[asset]
        equity += buffers.holding_values[asset]
    due_count = 0
    retries_deferred = state.has_new_payout[0]
    for asset in range(len(fill_prices)):
        buffers.tradable[asset] = fill_prices[asset] > 0
        is_pending = not np.isnan(state.pending_targets[asset])
        due_count += (
            buffers.tradable[asset] & is_pending & (retries_deferred | (not state.is_deferred[asset]))
        )
    return equity, due_count > 0


@compile_helper
def _fill_orders(state: AccountState, buffers: _StepBuffers, equity: float, post_trade_equity: float) -> None:
    invested_value = 0.0
    per_equity = 1 / equity
    for asset in range(len(state.units)):
        weight = buffers.order_weights[asset]
        old_value = buffers.holding_values[asset]
        new_value = weight * post_trade_equity
        is_traded = abs(new_value - old_value) > WEIGHT_TOLERANCE * post_trade_equity
        state.units[asset] = select_branchless(
            is_traded, new_value / state.last_prices[asset], state.units[asset]
        )
        buffers.weight_changes[asset] = select_branchless(is_traded, weight - old_value * per_equity, 0.0)
        buffers.sides[asset] = is_traded * (2 * (new_value > old_value) - 1)
        invested_value += select_branchless(is_traded, new_value, old_value)
    state.cash[0] = post_trade_equity - invested_value


@compile_helper
def _clear_targets(state: AccountState, buffers: _StepBuffers, is_deferred: bool) -> None:
    """Drop the targets that were traded. If `is_deferred`, those that were scaled down stay pending."""
    for asset in range(len(state.units)):
        target = state.pending_targets[asset]
        is_unmet = is_deferred & (buffers.order_weights[asset] != target)
        state.is_deferred[asset] = buffers.tradable[asset] & is_unmet
        state.pending_targets[asset] = select_branchless(
            buffers.tradable[asset] & (not is_unmet), np.nan, target
        )


@compile_helper
def _record_orders(buffers: _StepBuffers, step: int, series: StepSeries, details: _Details) -> None:
    bought = 0.0
    sold = 0.0
    order_count = 0
    for asset in range(len(buffers.sides)):
        change = buffers.weight_changes[asset]
        bought += select_branchless(change > 0, change, 0.0)
        sold -= select_branchless(change < 0, change, 0.0)
        order_count += buffers.sides[asset] != 0
    series.bought[step] = bought
    series.sold[step] = sold
    series.order_count[step] = order_count
    if len(details.sides):
        for asset in range(len(buffers.sides)):
            details.sides[step, asset] = buffers.sides[asset]
            details.weight_changes[step, asset] = buffers.weight_changes[asset]


@compile_helper
def mark_at_close(state: AccountState, close: Floats, row: int) -> tuple[float, float]:
    """Value the holdings at a close, and pay out those long without a price. Return the gross and net."""
    update_prices(state, close)
    payout_count = 0
    for asset in range(len(close)):
        state.missed_bars[asset] = select_branchless(
            np.isnan(close[asset]), state.missed_bars[asset] + 1, 0.0
        )
        payout_count += (state.missed_bars[asset] >= PAYOUT_AFTER_BARS) & (state.units[asset] != 0)
    state.has_new_payout[0] = payout_count > 0
    if payout_count:
        for asset in range(len(close)):
            if state.missed_bars[asset] >= PAYOUT_AFTER_BARS and state.units[asset] != 0:
                state.cash[0] += state.units[asset] * state.last_prices[asset]
                state.paid_out_units[asset] = state.units[asset]
                state.units[asset] = 0.0
                state.payout_rows[asset] = row
    gross_value = 0.0
    net_value = 0.0
    for asset in range(len(close)):
        value = state.units[asset] * state.last_prices[asset]
        gross_value += abs(value)
        net_value += value
    return gross_value, net_value


@compile_helper
def _rescale_to_unit_equity(state: AccountState) -> None:
    """Only ratios are recorded, so the unit of money can change before a long simulation overflows."""
    equity = state.equity[0]
    for asset in range(len(state.units)):
        state.units[asset] /= equity
        state.paid_out_units[asset] /= equity
    state.cash[0] /= equity
    state.equity[0] = 1.0
