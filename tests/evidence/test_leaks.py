import numpy as np
import pandas as pd
import pytest

import sp_strategy as sp
from sp_strategy.evidence.correlation import correlate_columns
from sp_strategy.evidence.leaks import find_leaks
from tests.markets import create_runner, planted_market, random_walk

PRICES = random_walk(3000)
CLOSE = PRICES["close"]


def find_signal_leaks(signals, prices=PRICES, fill="open"):
    return find_leaks(create_runner(sp.SignalExperts(signals), prices, fill=fill))


@pytest.mark.parametrize("fill", ["open", "close"])
def test_names_each_leak_with_a_lag_that_clears_it(fill):
    signals = pd.DataFrame(
        {
            "return": CLOSE.pct_change().shift(-1),
            "fall": 1.0 * (CLOSE.shift(-1) < CLOSE),
            "body": (CLOSE / PRICES["open"]).shift(-1),
            "level": CLOSE.shift(-1),
            "three": CLOSE.pct_change(3).shift(-3),
            "month": CLOSE.pct_change(21).shift(-21),
            "patchy": CLOSE.pct_change().shift(-1).iloc[-200:],
            "honest": CLOSE.pct_change(),
        }
    )
    lags = {leak.name: leak.lag for leak in find_signal_leaks(signals, fill=fill)}
    assert lags == {"return": 1, "fall": 1, "body": 1, "level": 1, "three": 3, "month": 21, "patchy": 1}
    assert not find_signal_leaks(pd.DataFrame({name: signals[name].shift(lag) for name, lag in lags.items()}))


@pytest.mark.parametrize("bars", [30, 200, 3000])
def test_strong_planted_signals_pass(bars):
    for seed in range(3):
        prices, signals = planted_market(bars, seed, shift=0.3)
        assert not find_signal_leaks(signals, prices)


@pytest.mark.parametrize("bars", [3, 25, 120])
def test_thousands_of_noise_columns_pass(bars):
    prices, noise = random_walk(bars), np.random.default_rng(bars).normal(size=(bars, 1500))
    signals = pd.DataFrame(np.hstack([noise, noise > 0, np.ones((bars, 1))]), prices.index)
    assert not find_signal_leaks(signals, prices)


def test_the_past_may_predict_prices_that_bounce():
    bouncing = pd.DataFrame({"close": 100 + np.random.default_rng(0).normal(size=3000)}, PRICES.index)
    assert not find_signal_leaks(bouncing.diff(), bouncing)


def test_a_leaking_run_gets_no_verdict_and_says_how_to_lag():
    signals = pd.DataFrame({"past": CLOSE.pct_change(), "peek": CLOSE.pct_change().shift(-1)})
    verdict = sp.compare(PRICES, sp.SignalExperts(signals), "majority", engine="fast").verdict
    assert verdict.p_value is None and "signals['peek'].shift(1)" in verdict.sentence
    assert [leak["name"] for leak in verdict.as_dict()["leaks"]] == ["peek"]


def test_recorded_experts_are_screened_too():
    votes = pd.DataFrame({"seer": CLOSE.shift(-1) > CLOSE, "chaser": CLOSE.shift() < CLOSE}).astype(int)
    ballots = votes.rename_axis("round").reset_index().melt("round", var_name="expert", value_name="vote")
    leaks = find_leaks(create_runner(sp.RecordedExperts(ballots), PRICES))
    assert [(leak.kind, leak.name) for leak in leaks] == [("expert", "seer")]


def test_correlations_match_pandas_where_values_are_missing():
    values = np.random.default_rng(0).random((50, 4))
    values[values < 0.2] = np.nan
    np.testing.assert_allclose(correlate_columns(values, values)[0], pd.DataFrame(values).corr())
