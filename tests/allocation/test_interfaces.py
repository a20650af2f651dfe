"""The portfolios through the library, backtrader and `signal`."""

import backtrader as bt
import numpy as np
import pytest

import sp_strategy as sp
from tests.allocation.simulation import create_universe
from tests.execution.universes import create_messy_universe
from tests.markets import random_walk

PORTFOLIOS = [
    "optimal:max_leverage=2,neutral=group",
    "optimal:tracking_error=0.05",
    "top:n=2,buffer=1,neutral=group",
]


@pytest.mark.parametrize(("seed", "portfolio"), list(enumerate(PORTFOLIOS)))
def test_both_engines_give_the_same_targets_on_a_messy_universe(seed, portfolio):
    prices, options = create_messy_universe(seed, asset_count=7)
    options |= {"portfolio": portfolio, "short": True, "rebalance": 2, "rules": "blend"}
    fast, slow = (sp.compare(prices, engine=engine, **options) for engine in ("fast", "backtrader"))
    assert (fast.targets().abs() > 0).sum(axis=None) > 30
    np.testing.assert_allclose(slow.targets(), fast.targets(), atol=1e-7)
    np.testing.assert_allclose(slow.wealth, fast.wealth, rtol=1e-7)


@pytest.mark.parametrize("preload", [True, False])
@pytest.mark.parametrize("portfolio", PORTFOLIOS)
def test_a_cerebro_ends_with_the_batchs_wealth(portfolio, preload):
    prices = {f"S{seed}": random_walk(90, seed) for seed in range(6)}
    groups = {name: f"sector {index % 2}" for index, name in enumerate(prices)}
    options = {"portfolio": portfolio, "short": True, "rebalance": "weekly", "groups": groups}
    expected = (
        sp.compare(prices, rules="blend", fee_bps=10, engine="fast", **options).wealth["blend"].iloc[-1]
    )
    cerebro = bt.Cerebro(stdstats=False, preload=preload)
    cerebro.broker.setcash(1e8)
    cerebro.broker.setcommission(commission=0.001)
    for name, bars in prices.items():
        cerebro.adddata(sp.feed(bars), name=name)
    cerebro.addstrategy(sp.PortfolioStrategy, rule="blend", **options)
    cerebro.run()
    assert expected != 1
    assert cerebro.broker.getvalue() / 1e8 == pytest.approx(expected, rel=1e-7)


def test_signal_starts_from_the_users_holdings():
    closes, scores, _ = create_universe(0, 150, 6)
    options = {
        "experts": sp.SignalExperts(scores),
        "rules": "blend",
        "as_of": closes.index[-1],
        "fractional": True,
    }
    options |= {"portfolio": "optimal:max_leverage=5", "short": True, "fee_bps": 20}
    orders = sp.signal(closes, cash=1e6, **options).orders
    holdings = 0.5 * orders["shares"] * np.where(orders["side"] == "buy", 1, -1)
    assert len(holdings) >= 2
    next_orders = []
    for multiple in (1, 2.04):
        cash = 1e6 - multiple * holdings @ closes.iloc[-1][holdings.index]
        next_orders.append(sp.signal(closes, holdings=dict(multiple * holdings), cash=cash, **options).orders)
    assert len(next_orders[0]) >= 2
    assert len(next_orders[1]) == 0


@pytest.mark.parametrize("portfolio", ["optimal:neutral=group", "top:n=1,neutral=group"])
def test_group_neutrality_without_groups_is_refused(portfolio):
    with pytest.raises(sp.InputError, match="give groups"):
        sp.compare(create_universe(0, 30).closes, rules="blend", portfolio=portfolio, short=True)
