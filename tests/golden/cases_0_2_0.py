"""Calls whose results were saved from release 0.2.0."""

from functools import partial

import numpy as np
import pandas as pd

import sp_strategy as sp
from tests.markets import planted_market, random_walk

RULES = ["weighted-majority", "adaptive", "expected-return"]
OPTIONS = {
    "default": {},
    "close-band": {"fill": "close", "band": 0.5, "fee_bps": 10},
    "short": {"short": True, "borrow_bps": 50, "cash_rate": 0.03, "slippage_bps": 1},
    "levered-weekly": {"sizing": "all-in:leverage=1.5", "rebalance": "weekly", "cash_rate": 0.02},
    "scaled-monthly": {"sizing": "scaled:volatility=0.1,max_leverage=2", "rebalance": "monthly"},
    "scaled-short": {"sizing": "scaled", "short": True, "rebalance": 3},
}


def compare_index(options, engine):
    prices = sp.sample_prices()["2012":]
    return sp.compare(prices, rules=RULES, start="2017", engine=engine, **options).table


def compare_closes(engine):
    prices = sp.sample_prices()["2015":][["close"]]
    return sp.compare(prices, rules=RULES, cash_rate=0.03, engine=engine).table


def compare_signals(engine):
    prices, signals = planted_market(500)
    signals = signals.mask(np.random.default_rng(0).random(signals.shape) < 0.05)
    return sp.compare(prices, sp.SignalExperts(signals, direction={"s0": 1}), RULES, engine=engine).table


def get_scores(engine):
    prices, signals = planted_market(200)
    return sp.compare(prices, sp.SignalExperts(signals), RULES, fee_bps=20, engine=engine).scores


def get_orders(engine):
    options = {"sizing": "scaled", "short": True, "rebalance": "weekly", "slippage_bps": 3}
    return sp.compare(random_walk(300), rules="weighted-majority", engine=engine, **options).orders()


def backtest_fractions(engine):
    prices = random_walk(300)
    targets = pd.Series(np.random.default_rng(1).choice([-0.5, 0, 0.3, 1.4, np.nan], 300), prices.index)
    targets.iloc[0] = 1.0
    return sp.backtest_targets(prices, targets, cash_rate=0.03, borrow_bps=80, engine=engine).table


def compare_portfolio(options, engine):
    prices = {name: random_walk(200, seed) for seed, name in enumerate("abcde")}
    table = sp.compare(prices, rules="knowledge-weighted", engine=engine, **options).table
    return table.drop(index="buy-and-hold").loc[:, :"sortino"]


CASES = {
    **{f"index-{name}": partial(compare_index, options) for name, options in OPTIONS.items()},
    "closes": compare_closes,
    "signals": compare_signals,
    "scores": get_scores,
    "orders": get_orders,
    "targets": backtest_fractions,
    "top": partial(compare_portfolio, {"portfolio": "top:n=2", "short": True, "rebalance": "weekly"}),
    "equal-scaled": partial(compare_portfolio, {"portfolio": "equal", "sizing": "scaled"}),
}
