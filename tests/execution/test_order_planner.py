"""The order planner and its checks."""

import numpy as np
import pytest

from sp_strategy.execution.order_planner import (
    AccountSnapshot,
    OrderRules,
    UnsafeOrdersError,
    check_orders,
    plan_orders,
)
from sp_strategy.execution.price_checks import is_price_jump


def create_account(units, prices, cash, tradable=True):
    units = np.array(units, float)
    prices = np.array(prices, float)
    return AccountSnapshot(units, prices, np.full(len(units), tradable), cash + units @ prices)


def create_rules(asset_count, whole_units=True, **limits):
    no_costs = np.zeros(asset_count)
    return OrderRules(no_costs, no_costs, np.full(asset_count, whole_units), **limits)


def draw_case(seed):
    """Return random targets, a fractional, short or overdrawn account, and rules."""
    random = np.random.default_rng(seed)
    asset_count = int(random.integers(1, 9))
    leverage_limit = float(random.choice([0.5, 1, 3]))
    equity = 10 ** random.uniform(2, 7)
    prices = 10 ** random.uniform(-2, 4.5, asset_count)
    units = random.normal(0.2, 0.6, asset_count) * equity / prices * (random.random(asset_count) < 0.7)
    units = np.where(random.random(asset_count) < 0.5, units.round(), units)
    targets = random.normal(0.3, 1, asset_count) * (random.random(asset_count) < 0.8)
    targets *= leverage_limit * random.choice([0.6, 1]) / max(np.abs(targets).sum(), 1e-9)
    targets[random.random(asset_count) < 0.1] = np.nan
    costs = random.choice([0, 2e-4, 0.005], (2, asset_count))
    whole_units = random.random(asset_count) < random.choice([0, 0.5, 1])
    min_trade = float(random.choice([0, 0, 0.03]))
    rules = OrderRules(*costs, whole_units, leverage_limit, min_trade, max_gross=leverage_limit)
    return targets, AccountSnapshot(units, prices, random.random(asset_count) < 0.9, equity), rules


def test_random_plans_are_safe_and_complete():
    order_count = 0
    for seed in range(2000):
        targets, account, rules = draw_case(seed)
        plan = plan_orders(targets, account, rules)
        new_units = account.units + plan.quantities
        order_values = plan.quantities * account.prices
        costs = np.maximum(order_values * rules.buy_costs, -order_values * rules.sell_costs).sum()
        is_ordered = plan.quantities != 0
        target_units = targets * plan.equity / account.prices
        order_count += is_ordered.sum()

        assert (account.tradable & ~np.isnan(targets))[is_ordered].all(), seed
        cost_slack = np.abs(account.units) * 2 * (1 - plan.equity / account.equity) + 1e-9
        new_errors = np.abs(new_units - target_units)
        assert not (new_errors > np.abs(account.units - target_units) + cost_slack).any(), seed
        assert not new_units[account.tradable & (targets == 0)].any(), seed
        if not rules.min_trade:
            assert not (new_units * targets < 0)[account.tradable].any(), seed
        is_increased = (np.abs(new_units) > np.abs(account.units)) | (new_units * account.units < 0)
        if is_increased.any():
            gross = np.abs(new_units) @ account.prices / (account.equity - costs)
            assert gross <= rules.leverage_limit * (1 + 1e-9), seed
        keeps_side = rules.whole_units & (new_units * account.units > 0)
        np.testing.assert_allclose(
            plan.quantities[keeps_side], plan.quantities[keeps_side].round(), atol=1e-6
        )
        if account.tradable.all() and not (
            rules.min_trade or rules.whole_units.any() or np.isnan(targets).any()
        ):
            np.testing.assert_allclose(new_units, target_units, rtol=1e-9, atol=1e-9)
    assert order_count > 4000


@pytest.mark.parametrize(
    ("target", "units", "cash", "expected"),
    [
        (1, 0.8, -5, 0),
        (0.95, 0.8, 1000, 0),
        (-1, -0.5, 49_900, 0),
        (0.1, 0.8, 0, -0.8),
        (0, 2.5, 0, -2.5),
        (-1, 2.5, 0, -4.5),
        (0.5, 3, 0, -2),
    ],
)
def test_whole_unit_orders_for_a_fractional_holding(target, units, cash, expected):
    plan = plan_orders(np.array([target], float), create_account([units], [50_000], cash), create_rules(1))
    assert plan.quantities.tolist() == [expected]


def test_a_sale_too_small_to_round_is_not_spent():
    account = create_account([1, 0], [600, 1], cash=400)
    assert plan_orders(np.array([0.5, 0.5]), account, create_rules(2)).quantities.tolist() == [0, 400]


def test_a_target_below_one_unit_is_flagged():
    plan = plan_orders(np.array([0.5, 0.5]), create_account([0, 0], [600, 1], cash=1000), create_rules(2))
    assert (plan.quantities.tolist(), plan.is_below_one_unit.tolist()) == ([0, 500], [True, False])


def test_a_buy_waits_for_a_sale_that_cannot_trade():
    account = create_account([6, 0], [100, 10], cash=400, tradable=[False, True])
    plan = plan_orders(np.array([0.0, 1.0]), account, create_rules(2))
    assert (plan.quantities.tolist(), plan.is_deferred.tolist()) == ([0, 40], [False, True])


def test_an_account_with_no_equity_only_closes():
    account = create_account([-10, 0], [100, 10], cash=900)
    assert plan_orders(np.array([-0.5, 0.5]), account, create_rules(2)).quantities.tolist() == [10, 0]


@pytest.mark.parametrize("price", [0, -1, np.nan, np.inf])
def test_an_invalid_price_is_refused(price):
    with pytest.raises(UnsafeOrdersError, match="price"):
        plan_orders(np.ones(1), create_account([1], [price], cash=10), create_rules(1))


@pytest.mark.parametrize(
    ("quantities", "message"),
    [
        ([1, 5, 0], "further from its target"),
        ([-7, 5, 0], "wrong side"),
        ([0, 8, 0], "gross exposure"),
        ([-5, 5, 1], "no target"),
        ([np.nan, 5, 0], "not a number"),
    ],
)
def test_each_check_rejects_a_faulty_plan(quantities, message):
    targets = np.array([0.1, 0.9, np.nan])
    account = create_account([6, 0, 0], [100, 100, 100], cash=400)
    rules = create_rules(3)
    faulty_plan = plan_orders(targets, account, rules)._replace(quantities=np.array(quantities, float))
    with pytest.raises(UnsafeOrdersError, match=message):
        check_orders(faulty_plan, targets, account, rules)


@pytest.mark.parametrize(
    ("factors", "volume_multiple", "expected"),
    [
        ([100], 1, True),
        ([0.01], 50, True),
        ([2], 1, True),
        ([0.5], 20, False),
        ([0.75], 1, False),
        ([100, 100], 1, True),
        ([3, 1], 1, False),
        ([0.5, 0.5], 1, False),
    ],
)
def test_price_jumps(factors, volume_multiple, expected):
    closes = 100 * np.exp(np.random.default_rng(0).normal(0, 0.01, 80).cumsum())
    closes[-len(factors) :] *= factors
    volumes = np.append(np.ones(79), volume_multiple)
    assert is_price_jump(closes, volumes) == expected
