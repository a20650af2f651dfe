"""An account that repeats another account's fills at their own prices, and pays a market's costs."""

from typing import NamedTuple

import numpy as np

from sp_strategy.core.arrays import Flags, Floats, Ints, compile_helper, compile_kernel
from sp_strategy.execution.account import Account, AccountState, accrue_interest, mark_at_close, update_prices
from sp_strategy.execution.ledger import Fills, Ledger, StepSeries
from sp_strategy.execution.order_sizing import WEIGHT_TOLERANCE
from sp_strategy.execution.policy import TargetPolicy
from sp_strategy.market.costs import AssetCosts
from sp_strategy.market.market import Market, StepData


class FillSchedule(NamedTuple):
    """The fills to repeat, in order of execution.

    Attributes:
        steps: The step of each fill. Those at negative steps only set the starting weights.
        assets: Its asset's index.
        prices: Its price, or NaN for the market's next fill price.
        weights: The asset's weight after it, before `scales` applies.
        scales: Steps x assets of multipliers. When one changes, the holding is resized at the market's price.
    """

    steps: Ints
    assets: Ints
    prices: Floats
    weights: Floats
    scales: Floats


class _ReplayState(NamedTuple):
    """The first three are by asset.

    Attributes:
        weights: The weight after the latest fill, before scaling.
        is_pending: Whether the holding must be resized at the market's next fill price.
        resumed_prices: A buffer of NaN, for restoring one holding that was paid out.
        equity: An array of one: the value at the latest prices, within a step.
        order_count: An array of one: the number of entries in `orders`.
        orders: The filled orders, with prices before slippage.
    """

    weights: Floats
    is_pending: Flags
    resumed_prices: Floats
    equity: Floats
    order_count: Ints
    orders: Fills


def replay_fills(market: Market, schedule: FillSchedule) -> Ledger:
    """Return the detailed ledger of an account that trades to each fill's weight at that fill's price.

    Args:
        market: The closes, costs and interest.
        schedule: The fills.
    """
    step_count, asset_count = schedule.scales.shape
    no_targets = TargetPolicy(np.empty(0, np.int64), np.empty((0, asset_count)))
    account = Account(market, no_targets).state
    capacity = len(schedule.steps) + asset_count + np.count_nonzero(np.diff(schedule.scales, axis=0))
    orders = Fills._make(np.zeros(capacity, dtype) for dtype in (np.int64, np.int64, bool, float, float))
    state = _ReplayState(
        weights=np.zeros(asset_count),
        is_pending=np.ones(asset_count, bool),
        resumed_prices=np.full(asset_count, np.nan),
        equity=np.ones(1),
        order_count=np.zeros(1, np.int64),
        orders=orders,
    )
    series = StepSeries.create(step_count)
    holdings = np.zeros((step_count, asset_count))
    _replay_steps(schedule, market.step_data, market.asset_costs, account, state, series, holdings)
    order_count = state.order_count[0]
    order = np.lexsort((orders.assets[:order_count], orders.steps[:order_count]))
    fills = Fills._make(values[order] for values in orders)
    slippage = np.where(fills.is_buy, 1, -1) * market.asset_costs.slippage[fills.assets]
    return Ledger(series, account.payout_rows, holdings, fills._replace(prices=fills.prices * (1 + slippage)))


@compile_kernel
def _replay_steps(
    schedule: FillSchedule,
    data: StepData,
    costs: AssetCosts,
    account: AccountState,
    state: _ReplayState,
    series: StepSeries,
    holdings: Floats,
) -> None:
    asset_count = len(account.units)
    stop = 0
    while stop < len(schedule.steps) and schedule.steps[stop] < 0:
        state.weights[schedule.assets[stop]] = schedule.weights[stop]
        stop += 1
    for step in range(len(holdings)):
        first = stop
        while stop < len(schedule.steps) and schedule.steps[stop] == step:
            stop += 1
        if data.fills_at_open[step]:
            accrue_interest(account, data.interest[step], data.years[step], costs.borrow)
        state.equity[0] = account.cash[0]
        for asset in range(asset_count):
            state.equity[0] += account.units[asset] * account.last_prices[asset]
            state.is_pending[asset] |= (
                schedule.scales[step, asset] != schedule.scales[max(step - 1, 0), asset]
            )
        for fill in range(first, stop):
            asset = schedule.assets[fill]
            if np.isnan(schedule.prices[fill]):
                state.weights[asset] = schedule.weights[fill]
                state.is_pending[asset] = True
            elif schedule.prices[fill] == data.fill_prices[step, asset]:
                state.is_pending[asset] = False  # this fill resizes the holding at the same price
        for asset in range(asset_count):
            price = data.fill_prices[step, asset]
            if state.is_pending[asset] and price > 0:
                _trade(step, asset, price, schedule.scales[step, asset], costs, account, state, series)
        for fill in range(first, stop):
            asset = schedule.assets[fill]
            price = schedule.prices[fill]
            if price > 0:
                state.weights[asset] = schedule.weights[fill]
                _trade(step, asset, price, schedule.scales[step, asset], costs, account, state, series)
        if not data.fills_at_open[step]:
            accrue_interest(account, data.interest[step], data.years[step], costs.borrow)
        if state.equity[0] > 0:
            for asset in range(asset_count):
                holdings[step, asset] = account.units[asset] * account.last_prices[asset] / state.equity[0]
        gross_value, net_value = mark_at_close(account, data.close[step + 1], step + 1)
        closing_equity = account.cash[0] + net_value
        if closing_equity <= 0 or state.equity[0] <= 0:
            series.growth[step] = 0.0
            return
        series.growth[step] = closing_equity / account.equity[0]
        series.gross_exposure[step] = gross_value / closing_equity
        series.net_exposure[step] = net_value / closing_equity
        account.equity[0] = closing_equity


@compile_helper
def _trade(
    step: int,
    asset: int,
    price: float,
    scale: float,
    costs: AssetCosts,
    account: AccountState,
    state: _ReplayState,
    series: StepSeries,
) -> None:
    """Trade one asset at `price` to its scaled weight of the equity that is left after the order's cost."""
    state.is_pending[asset] = False
    if account.paid_out_units[asset] != 0:
        state.resumed_prices[asset] = account.last_prices[asset]
        update_prices(account, state.resumed_prices)
        state.resumed_prices[asset] = np.nan
    state.equity[0] += account.units[asset] * (price - account.last_prices[asset])
    account.last_prices[asset] = price
    equity = state.equity[0]
    weight = state.weights[asset] * scale
    old_value = account.units[asset] * price
    weight_change = weight - old_value / equity
    if equity <= 0 or abs(weight_change) <= WEIGHT_TOLERANCE:
        return
    signed_cost = -costs.sell[asset]
    if weight_change > 0:
        signed_cost = costs.buy[asset]
    state.equity[0] = (equity + signed_cost * old_value) / (1 + signed_cost * weight)
    new_value = weight * state.equity[0]
    account.units[asset] = new_value / price
    account.cash[0] -= (new_value - old_value) * (1 + signed_cost)
    series.costs[step] += 1 - state.equity[0] / equity
    series.bought[step] += max(weight_change, 0.0)
    series.sold[step] -= min(weight_change, 0.0)
    series.order_count[step] += 1
    index = state.order_count[0]
    state.orders.steps[index] = step
    state.orders.assets[index] = asset
    state.orders.is_buy[index] = weight_change > 0
    state.orders.prices[index] = price
    state.orders.weight_changes[index] = weight_change
    state.order_count[0] += 1
