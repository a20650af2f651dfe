"""Sweeps of messy universes, mixed panels and strategies, with a benchmark and a journal."""

from collections import Counter

import backtrader as bt
import numpy as np
import pandas as pd
import pytest

import sp_strategy as sp
from sp_strategy.pipeline.batch import BatchRunner
from tests.execution.universes import create_messy_universe
from tests.markets import planted_market, random_walk


def assert_equals_compare(row, comparison):
    expected = comparison.table.iloc[0]
    columns = expected.index.intersection(row.index)
    assert len(columns) >= 16
    np.testing.assert_allclose(
        row[columns].astype(float), expected[columns].astype(float), rtol=1e-8, atol=1e-12
    )


@pytest.mark.parametrize("seed", range(4))
def test_each_cell_of_a_messy_universe_equals_compare(seed):
    prices, options = create_messy_universe(seed, asset_count=[1, 3, 5, 6][seed])
    grid = {
        "portfolio": ["equal", "top:n=1"],
        "fee_bps": [1, {"*": 3, "energy": 30}],
        "cash_rate": [0, 0.2],
        "min_trade": [0, 0.05],
    }
    options |= {"benchmark": {"S0": 0.6}, "rebalance": 1 + seed % 2}
    result = sp.sweep(prices, rules=["majority", "expected-return"], grid=grid, select_every=40, **options)
    assert len(result.table) == result.verdict.tried == 32
    for _, row in result.table[seed::5].iterrows():
        settings = dict(row[list(grid)]) | {"fee_bps": grid["fee_bps"][row["fee_bps"] != "1"]}
        assert_equals_compare(
            row, sp.compare(prices, rules=row.strategy, engine="fast", **options | settings)
        )


def test_forecasts_are_shared_across_portfolios_and_fees_but_not_cash_rates(monkeypatch):
    rule_runs = Counter()
    compute_forecasts = BatchRunner.compute_forecasts

    def count_rules(runner, rules, *arguments, **keywords):
        rule_runs.update(rule.name for rule in rules)
        return compute_forecasts(runner, rules, *arguments, **keywords)

    monkeypatch.setattr(BatchRunner, "compute_forecasts", count_rules)
    prices = {name: random_walk(100, seed) for seed, name in enumerate("abc")}
    grid = {"portfolio.n": [1, 2], "fee_bps": [0, 5, 10], "cash_rate": [0, 0.1]}
    sp.sweep(prices, rules=["majority", "expected-return"], grid=grid, portfolio="top", workers=2)
    assert rule_runs == {"majority": 1, "expected-return": 2}


def test_a_setting_reaches_each_panel_of_a_mix_that_has_it():
    prices, signals = planted_market(150)

    def build_experts(bins=5, max_age=None):
        return [
            sp.MarketExperts(bins=bins),
            sp.SignalExperts(signals.iloc[::9, :4], bins=bins, max_age=max_age),
        ]

    table = sp.sweep(prices, build_experts(), "expected-return", {"bins": [2, 4], "max_age": [2, 60]}).table
    assert table["wealth_ratio"].nunique() > 1
    for _, row in table.iterrows():
        experts = build_experts(row.bins, row.max_age)
        assert_equals_compare(row, sp.compare(prices, experts, row.strategy, engine="fast"))


def test_a_strategys_own_parameters_are_keys(tmp_path):
    prices = random_walk(150, 2)

    def build_experts(**parameters):
        return sp.StrategyExperts({"cross": (bt.strategies.MA_CrossOver, {"slow": 20} | parameters)})

    arguments = {"rules": "majority", "grid": {"cross.fast": [2, 5, 9]}, "out": tmp_path}
    result = sp.sweep(prices, build_experts(), **arguments)
    assert result.table["wealth_ratio"].nunique() == result.verdict.tried == 3
    for _, row in result.table.iterrows():
        experts = build_experts(fast=row["cross.fast"])
        assert_equals_compare(row, sp.compare(prices, experts, "majority", engine="fast"))
    assert sp.sweep(prices, build_experts(), **arguments).resumed == 3
    with pytest.raises(sp.InputError, match="different experts"):
        sp.sweep(prices, build_experts(slow=25), **arguments)
    with pytest.raises(sp.InputError, match=r"write cross\.fast"):
        sp.sweep(prices, build_experts(), "majority", {"fast": [2, 5]})


@pytest.mark.parametrize("sizing", ["all-in", "scaled"])
def test_a_journal_carries_the_cells_into_later_verdicts(tmp_path, cli, sizing):
    prices = random_walk(200)
    options = {"journal": tmp_path, "sizing": sizing}
    sp.sweep(prices, rules="expected-return", grid={"rebalance": [1, 2]}, verdict=False, **options)
    assert len(sp.read_journal(tmp_path)) == 2
    for _ in range(2):
        result = sp.sweep(prices, rules="expected-return", grid={"rebalance": [1, 2, 3]}, **options)
        assert result.verdict.tried == len(sp.read_journal(tmp_path)) == 3
    assert (
        sp.compare(prices, rules="expected-return", rebalance=2, engine="fast", **options).verdict.tried == 3
    )
    assert sp.compare(prices, rules="majority", engine="fast", **options).verdict.tried == 4
    assert "expected-return, rebalance=3" in cli("journal", tmp_path).out


@pytest.mark.parametrize("keyword", ["eligible", "groups", "benchmark"])
def test_a_checkpoint_is_not_resumed_for_another_universe(tmp_path, monkeypatch, keyword):
    monkeypatch.setattr(sp.Sweep, "save", lambda *_: None)
    prices = {name: random_walk(60, seed) for seed, name in enumerate("ab")}
    first_day = prices["a"].index[0]
    values = {
        "eligible": [
            pd.DataFrame({"ticker": ["a", "b"], "start": first_day, "end": [None, end]})
            for end in ("2001-02-01", None)
        ],
        "groups": [{"a": "x", "b": group} for group in "xy"],
        "benchmark": list(prices.values()),
    }[keyword]
    for expected in (0, 1):
        assert sp.sweep(prices, rules="majority", out=tmp_path, **{keyword: values[0]}).resumed == expected
    with pytest.raises(sp.InputError, match=f"different {keyword},"):
        sp.sweep(prices, rules="majority", out=tmp_path, **{keyword: values[1]})
