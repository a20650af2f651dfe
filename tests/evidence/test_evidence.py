import numpy as np
import pandas as pd
import pytest

import sp_strategy as sp
from sp_strategy.evidence.correlation import rank_columns
from sp_strategy.evidence.excess import build_evidence_table, solve_break_even_fee
from sp_strategy.evidence.timing import _choose_shifts
from tests.evidence.null_markets import simulate_coin_flips, simulate_garch_market
from tests.markets import planted_market


@pytest.fixture(scope="module")
def planted():
    prices, signals = planted_market(900)
    return sp.compare(
        prices, sp.SignalExperts(signals), ["majority", "adaptive"], slippage_bps=1, engine="fast"
    )


def test_excess_return_is_the_mean_lead_a_year(planted):
    returns = planted.wealth.pct_change().mean() * 252
    evidence = planted.evidence
    np.testing.assert_allclose(evidence["excess_return"], returns - returns["buy-and-hold"], atol=1e-12)
    assert evidence["excess_return"].between(evidence["excess_low"], evidence["excess_high"]).all()
    assert evidence.loc["buy-and-hold"].tolist()[:3] == [0, 0, 0]


def test_the_interval_covers_the_truth_95_times_in_100():
    covered = []
    for seed in range(30):
        returns, market, _ = simulate_coin_flips(500, 20, seed, 0.0)
        table = build_evidence_table(returns, range(20), np.ones((2, 20)), market, (1, 0), 0, 252)
        covered += list((table["excess_low"] < 0) & (table["excess_high"] > 0))
    assert 0.91 < np.mean(covered) < 0.99


def test_at_the_break_even_fee_wealth_equals_buy_and_holds(planted):
    for name in planted.rules:
        fee = planted.evidence.loc[name, "break_even_bps"]
        positions = planted.positions[[name, "buy-and-hold"]]
        ours, theirs = sp.backtest_positions(planted_market(900)[0], positions, fee_bps=fee, slippage_bps=1)[
            "wealth_ratio"
        ]
        assert ours == pytest.approx(theirs)


def test_no_lead_has_no_break_even_fee_and_one_order_never_loses_its_lead():
    fees = solve_break_even_fee(
        np.array([-0.5, 0.0, 0.1, 0.1]), np.array([4, 0, 0, -1]), np.array([5, 0, 0, 0]), 2e-4
    )
    np.testing.assert_equal(fees, [np.nan, np.nan, np.inf, np.inf])


def test_the_timing_test_finds_planted_timing_and_repeats(planted):
    result = planted.timing_test(shifts=19)
    assert result.p_value == 1 / 20 and str(result).startswith("Evidence of timing")
    assert planted.timing_test(shifts=19) == result
    assert planted.timing_test("majority", shifts=19).as_dict()["strategy"] == "majority"


def test_drift_is_not_timing():
    results = [
        sp.compare(simulate_garch_market(400, seed, 0.002), rules="majority", engine="fast")
        for seed in range(12)
    ]
    assert 0.3 < np.mean([result.timing_test(shifts=19).p_value for result in results]) < 0.8


def test_the_break_even_fee_does_not_depend_on_the_fees_by_asset():
    prices, signals = planted_market(900)
    closes = pd.DataFrame({"traded": prices["close"], "idle": prices["close"].to_numpy()[::-1]})
    targets = pd.DataFrame({"traded": 1.0 * (signals.iloc[:, :10].sum(axis=1) > 0), "idle": 0.0})
    fees = [
        sp.backtest_targets(closes, targets, fee_bps=fee_bps).evidence.loc["targets", "break_even_bps"]
        for fee_bps in (2, {"traded": 2, "idle": 50})
    ]
    assert fees[1] == pytest.approx(fees[0], rel=0.01)


@pytest.mark.parametrize("seed", range(5))
def test_the_timing_tests_shifts_are_evenly_spaced(seed):
    assert set(np.diff(_choose_shifts(range(260, 741), 19, seed))) <= {25, 26}
    assert _choose_shifts(range(20, 30), 19, seed) == list(range(20, 30))


@pytest.mark.parametrize("seed", range(5))
def test_ranks_equal_those_of_pandas(seed):
    values = np.random.default_rng(seed).choice([-np.inf, -1, 0, 0.5, 2, np.inf, np.nan], (40, 6))
    np.testing.assert_allclose(rank_columns(values), pd.DataFrame(values).rank(pct=True))
