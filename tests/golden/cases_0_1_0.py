"""Calls whose tables were saved from release 0.1.0."""

from functools import partial

import numpy as np
import pandas as pd

import sp_strategy as sp
from tests.markets import planted_market, random_walk

# `adaptive` has changed since, on purpose.
RULES = [
    *("majority", "weighted-majority", "confident-majority", "weighted-confident-majority"),
    *("surprisingly-popular", "weighted-surprisingly-popular", "fixed-share", "ml-poly", "boa", "adahedge"),
    *("surprisingly-confident", "minimal-pivoting", "meta-probability", "knowledge-weighted"),
    *("pooled-evidence", "majority:randomized=true"),
]
PAPER_RULES = [*RULES[:6], "majority:randomized=false"]
UNTIED = ["surprisingly-popular", "knowledge-weighted"]


def create_stocks():
    """Different calendars, a halt and a late listing."""
    prices = {name: random_walk(200, seed) for seed, name in enumerate(["plain", "gaps", "halt", "late"])}
    prices["gaps"] = prices["gaps"][np.random.default_rng(0).random(200) > 0.15]
    prices["halt"] = prices["halt"].drop(prices["halt"].index[60:75])
    prices["late"] = prices["late"][50:]
    return prices


def compare_one_asset(fill, engine):
    settings = {"start": "2017", "fill": fill, "slippage_bps": 1, "engine": engine}
    return sp.compare(sp.sample_prices()["2012":], rules=RULES, **settings).table


def compare_own_signals(engine):
    prices, signals = planted_market(400)
    signals = signals.mask(np.random.default_rng(0).random(signals.shape) < 0.05)
    return sp.compare(prices, sp.SignalExperts(signals), RULES, band=0.5, engine=engine).table


def compare_portfolio(mode, fill, engine):
    table = sp.compare(
        create_stocks(), rules=UNTIED, portfolio=mode, fill=fill, start="2001-02", engine=engine
    ).table
    return table.drop(index="best-expert") if mode == "best" else table  # its scores are all ties


def run_paper(engine, **settings):
    prices = {name: random_walk(200, seed) for seed, name in enumerate("abc")} if settings else None
    return sp.paper(prices, rules=PAPER_RULES, engine=engine, **settings).table


def run_sweep(engine):
    grid = {
        "eta": [0.05, 0.3],
        "bins": [3, 6],
        "band": [0, 0.5],
        "fill": ["open", "close"],
        "fee_bps": [0, 9],
    }
    result = sp.sweep(random_walk(600), rules=["weighted-majority", "boa"], grid=grid)
    return pd.concat([result.table, result.walk_forward.reset_index()], ignore_index=True)


CASES = {
    **{f"one-asset-{fill}": partial(compare_one_asset, fill) for fill in ("open", "close")},
    "own-signals": compare_own_signals,
    **{
        f"{mode or 'spread'}-{fill}": partial(compare_portfolio, mode, fill)
        for mode in (None, "best")
        for fill in ("open", "close")
    },
    "paper": run_paper,
    "paper-stocks": partial(run_paper, days=150),
    "paper-actions": partial(run_paper, actions=3),
    "sweep": run_sweep,
}
