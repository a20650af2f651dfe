"""Pending targets into orders. Both engines and the order planner size with this one function."""

import numpy as np

from sp_strategy.core.arrays import (
    Flags,
    Floats,
    compile_helper,
    compile_kernel,
    replace_nan,
    select_branchless,
)

WEIGHT_TOLERANCE = 1e-12
"""An order for a smaller share of the account is a rounding error, and is not placed."""
_MAX_ITERATIONS = 100


@compile_kernel
def size_orders(
    targets: Floats,
    holding_values: Floats,
    tradable: Flags,
    equity: float,
    buy_costs: Floats,
    sell_costs: Floats,
    leverage_limit: float,
    min_trade: float,
    order_weights: Floats,
) -> tuple[float, bool]:
    """Decide which weight each asset trades to now.

    A holding that should shrink but does not, because it cannot trade or the change is under `min_trade`,
    uses up leverage. The other orders' increases are then scaled down, so that the gross exposure stays
    within `leverage_limit`, or within what the targets ask for if that is more.

    Args:
        targets: Each asset's pending target weight, or NaN if it has none.
        holding_values: The value of each holding, negative for a short.
        tradable: Which assets can trade now.
        equity: The account's value before the orders. It must be positive.
        buy_costs: Each asset's cost of a buy, as a share of its value.
        sell_costs: The same for a sale.
        leverage_limit: The largest sum of the weights' sizes.
        min_trade: The smallest change of weight that is ordered. Closing a position always is.
        order_weights: Receives the weight to trade to, as a share of the post-trade equity; NaN for no order.

    Returns:
        The equity after the orders' costs, and whether orders were scaled down for a sale that is still
        pending. If so, their targets should stay pending too.
    """
    intended_gross = 0.0
    excess_gross = 0.0
    blocked_count = 0
    per_equity = 1 / equity
    for asset in range(len(targets)):
        weight = holding_values[asset] * per_equity
        target = targets[asset]
        is_ordered = tradable[asset] & _reaches_min_trade(target, weight, min_trade)
        order_weights[asset] = select_branchless(is_ordered, target, np.nan)
        intended_size = abs(replace_nan(target, weight))
        intended_gross += intended_size
        excess_gross += select_branchless(is_ordered, 0.0, abs(weight) - intended_size)
        blocked_count += (not tradable[asset]) & (abs(weight) > intended_size)
    shortfall = excess_gross - max(leverage_limit - intended_gross, 0.0)
    is_scaled = shortfall > WEIGHT_TOLERANCE
    if is_scaled:
        _scale_increases(order_weights, holding_values, equity, shortfall, min_trade)
    post_trade_equity = solve_post_trade_equity(order_weights, holding_values, equity, buy_costs, sell_costs)
    return post_trade_equity, is_scaled and blocked_count > 0


@compile_helper
def _reaches_min_trade(target: float, weight: float, min_trade: float) -> bool:
    return (target == 0) | (abs(target - weight) >= min_trade)


@compile_helper
def _get_retained_size(target: float, weight: float) -> float:
    """Return the size of the part of a holding that a trade to `target` keeps."""
    if target * weight > 0:
        return min(abs(target), abs(weight))
    return 0.0


@compile_helper
def _scale_increases(
    order_weights: Floats, holding_values: Floats, equity: float, shortfall: float, min_trade: float
) -> None:
    """Scale every increase in a position's size by one factor, so that together they fall by `shortfall`."""
    total_increase = 0.0
    for asset in range(len(order_weights)):
        target = order_weights[asset]
        total_increase += replace_nan(
            abs(target) - _get_retained_size(target, holding_values[asset] / equity), 0.0
        )
    scale = 0.0
    if total_increase > shortfall + WEIGHT_TOLERANCE:
        scale = 1 - shortfall / total_increase
    for asset in range(len(order_weights)):
        target = order_weights[asset]
        weight = holding_values[asset] / equity
        retained_size = _get_retained_size(target, weight)
        if abs(target) > retained_size:
            scaled_target = np.sign(target) * (retained_size + scale * (abs(target) - retained_size))
            if _reaches_min_trade(scaled_target, weight, max(min_trade, WEIGHT_TOLERANCE)):
                order_weights[asset] = scaled_target
            elif target * weight < 0:  # the old side is still closed
                order_weights[asset] = 0.0
            else:
                order_weights[asset] = np.nan


@compile_helper
def solve_post_trade_equity(
    order_weights: Floats, holding_values: Floats, equity: float, buy_costs: Floats, sell_costs: Floats
) -> float:
    """Return the equity that is left after trading each holding to its weight of that same equity.

    The costs are linear in the result once it is known which orders buy, so a few iterations solve it.
    The arguments are those of `size_orders`.
    """
    estimate = equity
    for _ in range(_MAX_ITERATIONS):
        slope = 0.0
        intercept = 0.0
        for asset in range(len(order_weights)):
            weight = order_weights[asset]
            is_buy = weight * estimate > holding_values[asset]
            signed_cost = select_branchless(is_buy, buy_costs[asset], -sell_costs[asset])
            slope += replace_nan(signed_cost * weight, 0.0)
            intercept += select_branchless(np.isnan(weight), 0.0, signed_cost * holding_values[asset])
        previous_estimate = estimate
        estimate = (equity + intercept) / (1 + slope)
        if abs(estimate - previous_estimate) <= 1e-14 * equity or estimate <= 0:
            break
    return estimate
