import json

import numpy as np
import pandas as pd
import pytest

import sp_strategy as sp
from sp_strategy.output.tables import format_json
from tests.edges import wander
from tests.evidence import scenarios
from tests.markets import random_walk

DAYS = scenarios.DAYS[:3000]


def plant_edge(persistence, strength):
    random = np.random.default_rng(3)
    signal = wander(random, len(DAYS), 1, persistence)[:, 0]
    return scenarios.simulate_walk(random, strength * signal, DAYS), pd.Series(np.sign(signal), DAYS)


def get_edge(result):
    return result.robustness.loc["plausibility", "edge"]


def test_with_no_edge_nothing_is_checked():
    result = sp.compare(random_walk(), rules="majority", engine="fast")
    assert result.robustness.empty and result.verdict.failed_checks == ()


def test_each_check_from_the_ledger_is_near_a_real_rerun():
    prices, targets = plant_edge(0.95, 0.2)
    table = sp.backtest_targets(prices, targets, fee_bps=10).robustness
    assert list(table.index) == ["plausibility", "delay", "costs", "recent"]
    reruns = {
        "delay": sp.backtest_targets(prices, targets.shift().fillna(0), fee_bps=10),
        "costs": sp.backtest_targets(prices, targets, fee_bps=20, borrow_bps=50),
        "recent": sp.backtest_targets(prices, targets, fee_bps=10, start=DAYS[1499]),
    }
    tolerances = {"delay": 0.0007, "costs": 0.0007, "recent": 0.012}  # A shorter run refits the noise charge.
    for check, rerun in reruns.items():
        assert table.loc[check, "edge"] == pytest.approx(get_edge(rerun), abs=tolerances[check])


def test_an_edge_that_costs_would_take_fails_costs():
    prices, targets = plant_edge(0.8, 0.25)
    result = sp.backtest_targets(prices, targets, fee_bps=28)
    assert "costs" in result.verdict.failed_checks and result.robustness.loc["costs", "p_value"] > 0.05


def test_an_edge_that_has_gone_fails_recent_and_is_in_the_json():
    prices, targets = plant_edge(0.98, 0.25 * (np.arange(len(DAYS)) < 1500))
    result = sp.backtest_targets(prices, targets)
    assert str(result.verdict).endswith("It fails this check: recent.")
    document = json.loads(format_json(result.as_dict()))
    assert document["verdict"]["failed_checks"] == ["recent"]
    assert [row["check"] for row in document["robustness"] if not row["passed"]] == ["recent"]


def test_membership_or_delistings_pass_survivorship():
    moves = scenarios.simulate_monthly_moves(np.random.default_rng(0), 30)
    moves[:, :10] += 0.015
    prices = scenarios.compound_moves(moves)
    weights = dict.fromkeys(prices.columns[:10], 0.1)
    assert "survivorship" in sp.backtest_targets(prices, weights).verdict.failed_checks
    members = scenarios.list_members(prices)
    assert sp.backtest_targets(prices, weights, eligible=members).robustness.loc["survivorship", "passed"]
    prices.iloc[120:, -3:] = np.nan
    assert sp.backtest_targets(prices, weights).robustness.loc["survivorship", "passed"]


def test_a_leak_in_one_stock_of_many_is_found_where_it_makes_the_edge():
    prices = scenarios.compound_moves(np.random.default_rng(0).normal(0, 0.02, (400, 30)), DAYS[:400])
    targets = pd.DataFrame(0.02, prices.index, prices.columns)
    targets["S29"] = 0.2 * np.sign(prices["S29"].diff().shift(-1)).fillna(0)
    verdict = sp.backtest_targets(prices, targets).verdict
    assert verdict.p_value is None and verdict.leaks[0].asset == "S29"


def test_blend_weights_chosen_in_hindsight_fail_direction():
    random = np.random.default_rng(0)
    prices = scenarios.simulate_walk(random, dates=DAYS[:1000])
    signals = pd.DataFrame(random.normal(size=(1000, 30)), prices.index).add_prefix("x")
    weights = signals.corrwith(prices["close"].pct_change().shift(-1)).to_dict()
    result = scenarios.learn_signals(prices, signals, rule=sp.Blend(weights), fee_bps=0)
    assert "direction" in result.verdict.failed_checks
