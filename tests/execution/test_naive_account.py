"""On messy universes, each engine's own ledger equals a naive account's."""

import numpy as np
import pandas as pd
import pytest

import sp_strategy as sp
from tests.execution.naive import NaiveAccount
from tests.execution.universes import create_messy_universe

pytestmark = pytest.mark.parametrize("engine", ["fast", "backtrader"])


def create_random_targets(universe, seed):
    """Long-only or long-short, up to ruinous leverage, with rows and cells left alone."""
    random = np.random.default_rng(seed)
    shape = (len(universe.dates), len(universe.prices))
    if seed % 3:
        weights = random.normal(random.choice([0, 0.2]), random.choice([0.2, 0.2, 1, 12]), shape)
        weights = np.where(random.random(shape) < 0.2, random.integers(0, 2, shape), weights)
        weights[1:][random.random(shape)[1:] < random.choice([0, 0.5, 0.9])] = np.nan
    else:
        weights = random.random(shape) * (random.random(shape) < 0.6)
        weights /= np.maximum(weights.sum(axis=1, keepdims=True), 1e-9)
    return pd.DataFrame(weights, universe.dates, list(universe.prices))[:: random.choice([1, 1, 7, 30])]


def assert_equals_naive(result, row, naive):
    np.testing.assert_allclose(result.wealth[row], naive.wealth, rtol=1e-9, atol=1e-12)
    if not naive.wealth[-1]:
        return
    orders = result.orders(row)
    assets = orders.get("asset", pd.Series("S0", orders.index))
    assert list(zip(orders["filled"], assets, orders["side"], strict=True)) == [
        order[:3] for order in naive.orders
    ]
    np.testing.assert_allclose(orders["price"], [order[3] for order in naive.orders], rtol=1e-9)
    assert result.table.loc[row, "orders"] == len(naive.orders)
    np.testing.assert_allclose(
        result.get_detailed_ledger(row).series.gross_exposure, naive.exposure, rtol=1e-8, atol=1e-10
    )
    assert result.table.loc[row, "exposure"] == pytest.approx(np.mean(naive.exposure))


@pytest.mark.parametrize("seed", range(40))
def test_given_targets(engine, seed):
    universe = create_messy_universe(seed)
    options = universe.options | {"borrow_bps": [0, 300, {"*": 100, "energy": 900}][seed % 4 % 3]}
    targets = create_random_targets(universe, seed)
    result = sp.backtest_targets(universe.prices, targets, engine=engine, **options)
    assert_equals_naive(result, "targets", NaiveAccount(universe.prices, **options).run(targets))


@pytest.mark.parametrize("seed", range(40, 46))
def test_every_row_of_a_comparison(engine, seed):
    universe = create_messy_universe(seed, asset_count=6)
    choices = {"portfolio": "top:n=2", "short": bool(seed % 2), "rebalance": [1, 4, "weekly"][seed % 3]}
    result = sp.compare(
        universe.prices, rules="expected-return", engine=engine, **choices, **universe.options
    )
    for row in result.table.index:
        naive = NaiveAccount(universe.prices, **universe.options).run(result.targets(row))
        assert naive.orders
        assert_equals_naive(result, row, naive)
