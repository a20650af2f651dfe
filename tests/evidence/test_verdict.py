import pickle

import numpy as np
import pandas as pd
import pytest

import sp_strategy as sp
from sp_strategy.evidence.bootstrap import resample_means
from tests.evidence.null_markets import (
    DRIFTS,
    NO_EDGE,
    build_rare_vote_run,
    compute_arch_p_value,
    simulate_coin_flips,
    simulate_garch_market,
)
from tests.execution.universes import create_membership, create_messy_universe
from tests.markets import planted_market, random_walk


def judge_arrays(returns, market, exposure):
    test = sp.EdgeTest()
    test.add(returns, market, exposure, [f"s{i}" for i in range(len(exposure))])
    return test.verdict()


def test_the_standard_error_is_that_of_the_bartlett_kernel():
    returns, market, exposure = simulate_coin_flips(150, 11, 0)
    excess = returns - exposure * market[:, None]
    centred = excess - excess.mean(axis=0)
    lags = [(1 - abs(k) / 12) * (centred * np.roll(centred, k, axis=0)).mean(axis=0) for k in range(-11, 12)]
    drawn = resample_means(returns, market, exposure)
    np.testing.assert_allclose(drawn.mean, excess.mean(axis=0))
    np.testing.assert_allclose(drawn.error, np.sqrt(sum(lags) / 150))
    np.testing.assert_allclose(drawn.shifts.std(axis=0), drawn.error, rtol=0.12)


@pytest.mark.parametrize(("seed", "drift", "gain"), [(0, 1e-3, -1e-4), (1, 1e-3, 0), (2, -1e-3, 2e-4)])
def test_agrees_with_arch_against_the_harder_rival(seed, drift, gain):
    pytest.importorskip("arch")
    returns, market, exposure = simulate_coin_flips(900, 6, seed, drift)
    returns += gain
    beta = np.polyfit(market, returns, 1)[0]
    expected = max(compute_arch_p_value(returns, share * market[:, None]) for share in (beta, exposure))
    assert 0.01 < expected < 0.9
    assert judge_arrays(returns, market, exposure).p_value == pytest.approx(expected, abs=0.05)


def test_chunks_and_merging_change_nothing():
    returns, market, exposure = simulate_coin_flips(300, 600, 1)
    returns[:, 300:] = returns[:, :300]  # ties go to the first
    exposure[300:] = exposure[:300]
    chunked, merged = sp.EdgeTest(), sp.EdgeTest()
    for part in np.split(np.arange(600), [1, 1, 14, 333]):
        alone = sp.EdgeTest()
        for test in (chunked, alone):
            test.add(returns[:, part], market, exposure[part], [f"s{i}" for i in part])
        merged.merge(pickle.loads(pickle.dumps(alone)))
    assert chunked.verdict() == merged.verdict() == judge_arrays(returns, market, exposure)
    assert len(pickle.dumps(chunked)) < 20_000


def test_coin_flips_beat_a_falling_market_but_have_no_edge():
    markets = [simulate_coin_flips(600, 20, seed, -0.002) for seed in range(40)]
    assert sum(returns.mean(axis=0).min() > market.mean() for returns, market, _ in markets) > 30
    assert sum(judge_arrays(*arrays).edge for arrays in markets) <= 4


def test_one_strategy_must_beat_both_rivals():
    noise = np.random.default_rng(0).normal(0, 0.001, (500, 3))
    for drift in (0.004, -0.004):
        market = drift + noise[:, 0]
        between = 0.75 * market + noise[:, 1]
        assert not judge_arrays(between[:, None], market, [0.5]).edge
    assert judge_arrays((0.001 + noise[:, 2])[:, None], market, [0.5]).edge


def test_trying_more_weakens_the_evidence():
    among_all = alone = 0
    for seed in range(20):
        returns, market, exposure = simulate_coin_flips(500, 200, seed, 0.0)
        verdict = judge_arrays(returns, market, exposure)
        best = [int(verdict.strategy[1:])]
        among_all += verdict.edge
        alone += judge_arrays(returns[:, best], market, exposure[best]).edge
    assert among_all <= 2 and alone >= 12


def test_copies_and_near_copies_of_a_rival_neither_win_nor_hide_an_edge():
    returns, market, _ = simulate_coin_flips(900, 1, 4)
    near = market.copy()
    near[[100, 600]] -= 0.05, 1e-6
    idle = np.column_stack([market, 0 * market, 0.3 * market, near])
    assert judge_arrays(idle[:, :3], market, [1, 0, 0.3]).p_value == 1
    verdict = judge_arrays(np.hstack([idle, returns + 0.0012]), market, [1, 0, 0.3, 1, 0.5])
    assert (verdict.edge, verdict.strategy, verdict.tried) == (True, "s4", 5)


def test_no_verdict_on_few_bars_or_no_strategies():
    short = sp.compare(random_walk(40), engine="fast").verdict
    assert short.p_value is None and not short.edge and "too few" in short.sentence
    assert sp.EdgeTest().verdict().p_value is None


def test_bad_input_is_refused():
    returns, market, exposure = simulate_coin_flips(100, 2, 0)
    test = sp.EdgeTest()
    test.add(returns, market, exposure, "ab")
    with pytest.raises(sp.InputError, match="do not fit"):
        test.add(returns[1:], market, exposure, "ab")
    with pytest.raises(sp.InputError, match="gaps"):
        test.add(returns * np.nan, market, exposure, "ab")
    with pytest.raises(sp.InputError, match="same bars"):
        test.add(returns[1:], market[1:], exposure, "ab")
    with pytest.raises(sp.InputError, match="same resamples and seed"):
        test.merge(sp.EdgeTest(seed=1))


def test_compare_rarely_claims_an_edge_where_there_is_none():
    markets = [simulate_garch_market(600, seed, drift) for drift in DRIFTS.values() for seed in range(15)]
    assert sum(sp.compare(prices, engine="fast").verdict.edge for prices in markets) <= 3


def test_compare_finds_a_planted_edge_and_judges_only_its_rules():
    for seed in range(3):
        prices, signals = planted_market(1500, seed)
        result = sp.compare(prices, sp.SignalExperts(signals), engine="fast")
        assert result.verdict.edge and result.verdict.strategy in result.rules
    assert result.verdict.tried == len(result.table) - 2
    assert str(result).splitlines()[-1] == result.verdict.sentence
    assert result.as_dict()["verdict"]["p_value"] == result.verdict.p_value


def test_a_simulation_gets_no_verdict():
    result = sp.compare(random_walk(), sp.SimulatedExperts(n_experts=9), engine="fast")
    assert result.verdict.p_value is None and "simulation" in result.verdict.sentence
    assert result.timing_test().p_value is None
    assert "SIMULATION" in str(result)


def test_an_edge_that_is_seldom_in_the_market_is_found():
    verdict = sp.compare(**build_rare_vote_run(0, 5000), engine="fast").verdict
    assert (
        verdict.edge
        and f"ended {'richer' if verdict.richer else 'poorer'} than buy-and-hold" in verdict.sentence
    )


@pytest.mark.parametrize("kind", NO_EDGE)
def test_no_style_of_trading_is_an_edge_by_itself(kind):
    verdicts = [NO_EDGE[kind](seed, 1000, 0.0) for seed in range(4)]
    assert sum(verdict.edge for verdict in verdicts) <= 1 and "could have shown" in str(verdicts[0])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(8))
def test_on_a_messy_universe_an_asset_that_is_never_eligible_changes_no_verdict(seed):
    prices, options = create_messy_universe(seed, bar_count=150, asset_count=5)
    options["eligible"] = create_membership(list(prices), prices["S0"].index, np.random.default_rng(seed))
    coming = pd.DataFrame({name: bars["close"].pct_change().shift(-1) for name, bars in prices.items()})
    noise = np.random.default_rng(seed).normal(0, 0.05, coming.shape)
    targets = 0.2 * np.sign(coming + noise).fillna(0)
    results = [
        sp.backtest_targets(universe, targets, benchmark={"S0": 1}, **options)
        for universe in (prices, prices | {"OUT": random_walk(170, 99)})
    ]
    assert 0 < results[0].verdict.p_value <= 1 and results[0].verdict == results[1].verdict
    pd.testing.assert_frame_equal(results[0].robustness, results[1].robustness)
