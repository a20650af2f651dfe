"""Targets, holdings and prices into checked orders, for `signal` and for brokers alike."""

from enum import IntEnum
from math import inf, isfinite
from typing import NamedTuple

import numpy as np

from sp_strategy.core.arrays import Flags, Floats, compile_kernel, replace_nan
from sp_strategy.core.errors import InputError
from sp_strategy.execution.order_sizing import WEIGHT_TOLERANCE, size_orders

_ROUNDING_TOLERANCE = 1e-9
_BISECTION_STEPS = 30


class AccountSnapshot(NamedTuple):
    """An account at the moment of ordering. The arrays are by asset.

    Attributes:
        units: The shares or contracts held, negative for a short.
        prices: The value of one unit, in the account's currency. All must be positive.
        tradable: Which assets can be ordered now.
        equity: The cash plus the holdings at `prices`.
    """

    units: Floats
    prices: Floats
    tradable: Flags
    equity: float


class OrderRules(NamedTuple):
    """The costs and limits of orders. The arrays are by asset.

    Attributes:
        buy_costs: The cost of a buy, as a share of its value.
        sell_costs: The same for a sale.
        whole_units: Which assets are ordered in whole units. A position that is closed goes entirely.
        leverage_limit: The gross exposure that buys may reach while a sale is pending; see `size_orders`.
        min_trade: The smallest change of weight that is ordered. Closing a position always is.
        max_gross: The gross exposure past which no position is increased, whatever the targets ask for.
    """

    buy_costs: Floats
    sell_costs: Floats
    whole_units: Flags
    leverage_limit: float = 1.0
    min_trade: float = 0.0
    max_gross: float = inf


class OrderPlan(NamedTuple):
    """The orders, and what they leave undone. The arrays are by asset.

    Attributes:
        quantities: The units to buy, or to sell if negative.
        weights: The weight that each order aims at, before rounding; NaN where the holding is left alone.
        is_deferred: Which increases were scaled down for a sale that cannot be made yet.
        is_below_one_unit: Which targets leave no position, as they are worth less than a whole unit.
        equity: The account's value after the costs of the unrounded orders; 0 if nothing is left.
    """

    quantities: Floats
    weights: Floats
    is_deferred: Flags
    is_below_one_unit: Flags
    equity: float


class _Fault(IntEnum):
    """A check that a plan can fail."""

    INVALID = 1
    FURTHER = 2
    WRONG_SIDE = 3
    OVER_LIMIT = 4


_FAULT_MESSAGES = {
    _Fault.INVALID: "an order is not a number, or is for an asset with no target or no price",
    _Fault.FURTHER: "a holding would end further from its target",
    _Fault.WRONG_SIDE: "a holding would be on the wrong side",
    _Fault.OVER_LIMIT: "the gross exposure would pass the account's limit on leverage",
}


class UnsafeOrdersError(InputError):
    """A plan failed one of the planner's own checks, so none of its orders may be sent."""


def plan_orders(targets: Floats, account: AccountSnapshot, rules: OrderRules) -> OrderPlan:
    """Return the orders that take an account to its targets, after checking them with `check_orders`.

    An account with no equity left closes every position that has a target.

    Args:
        targets: Each asset's target weight, or NaN to leave its holding alone.
        account: The holdings and prices.
        rules: The costs and limits.

    Raises:
        UnsafeOrdersError: If a price or holding is not a valid number, or the orders fail a check.

    >>> account = AccountSnapshot(np.array([10.0, 0.0]), np.array([50.0, 30.0]), np.ones(2, bool), 1000.0)
    >>> rules = OrderRules(np.zeros(2), np.zeros(2), whole_units=np.ones(2, bool))
    >>> plan_orders(np.array([0.25, 0.75]), account, rules).quantities.tolist()
    [-5.0, 25.0]
    """
    units = account.units
    holding_values = units * account.prices
    if not isfinite(units @ account.prices + account.equity) or np.count_nonzero(account.prices <= 0):
        raise UnsafeOrdersError("no orders: a price is not positive, or a holding or the cash is not finite")
    weights = np.empty(len(targets))
    equity = 0.0
    has_deferral = False
    if account.equity > 0:
        equity, has_deferral = size_orders(
            targets,
            holding_values,
            account.tradable,
            float(account.equity),
            rules.buy_costs,
            rules.sell_costs,
            float(rules.leverage_limit),
            float(rules.min_trade),
            weights,
        )
    if equity <= 0:
        return _plan_liquidation(targets, account)
    new_units = _convert_to_units(weights, units, account.prices, equity)
    is_below_one_unit = is_deferred = np.zeros(len(targets), bool)
    if rules.max_gross < inf or np.count_nonzero(rules.whole_units):
        new_units = _round_within_limit(new_units, account, rules, equity)
        is_below_one_unit = rules.whole_units & (new_units == 0) & (np.abs(weights) > 0)
    if has_deferral:
        is_deferred = account.tradable & (weights != targets) & ~np.isnan(targets)
    plan = OrderPlan(new_units - units, weights, is_deferred, is_below_one_unit, equity)
    check_orders(plan, targets, account, rules)
    return plan


@compile_kernel
def _convert_to_units(weights: Floats, units: Floats, prices: Floats, equity: float) -> Floats:
    """Return the holdings at these `weights`. One whose weight is NaN or nearly met keeps its `units`."""
    new_units = np.empty(len(units))
    for asset in range(len(units)):
        value = weights[asset] * equity
        is_traded = abs(value - units[asset] * prices[asset]) > WEIGHT_TOLERANCE * equity
        new_units[asset] = value / prices[asset] if is_traded else units[asset]
    return new_units


def _plan_liquidation(targets: Floats, account: AccountSnapshot) -> OrderPlan:
    is_closed = account.tradable & ~np.isnan(targets)
    no_assets = np.zeros(len(targets), bool)
    quantities = np.where(is_closed, -account.units, 0.0)
    return OrderPlan(quantities, np.where(is_closed, 0.0, np.nan), no_assets, no_assets, 0.0)


def _compute_retained_sizes(units: Floats, new_units: Floats) -> Floats:
    """Return the size of the part of each holding that the change to `new_units` keeps."""
    return np.minimum(np.abs(units), np.abs(new_units)) * (units * new_units > 0)


def _round_within_limit(
    exact_units: Floats, account: AccountSnapshot, rules: OrderRules, equity: float
) -> Floats:
    """Return the holdings after whole-unit orders, with the increases cut to fit the gross exposure."""
    prices = account.prices
    exact_retained = _compute_retained_sizes(account.units, exact_units)
    retained = np.where(rules.whole_units, _round_reductions(account.units, exact_retained), exact_retained)
    exact_increases = np.abs(exact_units) - exact_retained
    gross_limit = min(max(rules.leverage_limit, np.abs(exact_units) @ prices / equity), rules.max_gross)
    rounding_costs = np.maximum(exact_retained - retained, 0) * np.maximum(rules.buy_costs, rules.sell_costs)
    budget = max(gross_limit * (equity - rounding_costs @ prices) - retained @ prices, 0.0)

    def scale_increases(scale: float) -> Floats:
        sizes = scale * exact_increases
        return np.where(rules.whole_units, np.floor(sizes + _ROUNDING_TOLERANCE), sizes)

    increases = scale_increases(1.0)
    if increases @ prices > budget + WEIGHT_TOLERANCE * equity:
        # This scale fits before rounding down, and rounding down may leave room for a larger one.
        low = float(budget / (exact_increases @ prices))
        high = 1.0
        for _ in range(_BISECTION_STEPS):
            middle = (low + high) / 2
            if scale_increases(middle) @ prices <= budget:
                low = middle
            else:
                high = middle
        increases = scale_increases(low)
    new_units: Floats = np.sign(exact_units) * (retained + increases)
    return np.where(
        np.abs(new_units - account.units) * prices > WEIGHT_TOLERANCE * equity, new_units, account.units
    )


def _round_reductions(units: Floats, exact_retained: Floats) -> Floats:
    """Return the sizes that are left by whole-unit reductions to at most `exact_retained`.

    A reduction that would end further from `exact_retained` than it began is not made.
    """
    sizes = np.abs(units)
    excess = sizes - exact_retained
    retained = np.maximum(sizes - np.ceil(excess - _ROUNDING_TOLERANCE), 0.0) * (exact_retained > 0)
    return np.where(exact_retained - retained <= excess, retained, sizes)


def check_orders(plan: OrderPlan, targets: Floats, account: AccountSnapshot, rules: OrderRules) -> None:
    """Verify a plan from its quantities alone, without the arithmetic that produced it.

    After the orders no holding is further from its target than before, none that could trade is on the wrong
    side, and no increase has taken the account past its leverage. Weights may be off by the orders' costs.

    Args:
        plan: The orders.
        targets: As for `plan_orders`.
        account: As for `plan_orders`.
        rules: As for `plan_orders`.

    Raises:
        UnsafeOrdersError: If a check fails.
    """
    weight_per_unit = account.prices / plan.equity
    fault = _find_fault(
        account.units * weight_per_unit,
        plan.quantities * weight_per_unit,
        targets,
        account.tradable,
        abs(account.equity / plan.equity - 1),
        float(rules.leverage_limit),
        float(rules.min_trade),
        float(rules.max_gross),
    )
    if fault:
        problem = _FAULT_MESSAGES[_Fault(fault)]
        raise UnsafeOrdersError(
            f"no orders, as they failed a safety check: {problem}; please report this fault"
        )


@compile_kernel
def _find_fault(
    old_weights: Floats,
    changes: Floats,
    targets: Floats,
    tradable: Flags,
    cost_share: float,
    leverage_limit: float,
    min_trade: float,
    max_gross: float,
) -> int:
    """Return the value of the first `_Fault` in these `changes` of weight, or 0 if they have none."""
    old_gross = 0.0
    for old_weight in old_weights:
        old_gross += abs(old_weight)
    tolerance = (_ROUNDING_TOLERANCE + 2 * cost_share) * (1 + old_gross)
    intended_gross = retained_gross = new_gross = 0.0
    for asset, old_weight in enumerate(old_weights):
        new_weight = old_weight + changes[asset]
        intended_weight = replace_nan(targets[asset], old_weight)
        is_ordered = changes[asset] != 0
        can_trade = tradable[asset] and not np.isnan(targets[asset])
        if not abs(new_weight) < np.inf or (is_ordered and not can_trade):
            return _Fault.INVALID.value
        if abs(new_weight - intended_weight) > abs(old_weight - intended_weight) + tolerance:
            return _Fault.FURTHER.value
        must_change_side = can_trade and (intended_weight == 0 or abs(old_weight) > min_trade + tolerance)
        is_wrong_side = abs(new_weight) > _ROUNDING_TOLERANCE and new_weight * intended_weight <= 0
        if is_wrong_side and (must_change_side or is_ordered):
            return _Fault.WRONG_SIDE.value
        intended_gross += abs(intended_weight)
        retained_gross += min(abs(old_weight), abs(new_weight)) * (old_weight * new_weight > 0)
        new_gross += abs(new_weight)
    gross_limit = min(max(leverage_limit, intended_gross), max_gross)
    return _Fault.OVER_LIMIT.value if new_gross > max(gross_limit, retained_gross) + tolerance else 0
