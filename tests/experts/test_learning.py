import numpy as np
import pandas as pd
import pytest

import sp_strategy as sp
from sp_strategy.core.bars import Bars
from tests.markets import create_runner, planted_market, random_walk

PRICES = random_walk(2000, 0)
ROSE = (PRICES["close"].diff().shift(-1) > 0).to_numpy()


def cast_ballots(experts, prices=PRICES, fill="close"):
    return create_runner(experts, prices, fill=fill).get_ballots()


def measure_accuracy(ballots, rounds=slice(500, -1)):
    return (ballots.reports.vote == ballots.outcome[:, None])[rounds].mean(axis=0)


def create_signals(**columns):
    return pd.DataFrame(columns, index=PRICES.index)


@pytest.mark.parametrize("seed", [100, 101, 102])
def test_surprisingly_popular_beats_the_best_expert_on_a_planted_market(seed):
    prices, frame = planted_market(seed=seed)
    table = sp.compare(prices, sp.SignalExperts(frame), fill="close", engine="fast").table
    assert table.loc["surprisingly-popular", "accuracy"] >= 0.60 > table.loc["best-expert", "accuracy"]


def test_nothing_beats_chance_on_random_walks():
    tables = [sp.compare(random_walk(2500, seed), rules="all", engine="fast").table for seed in range(6)]
    causal = pd.concat(tables).query("not uses_future").groupby("strategy")[["mistakes", "rounds"]].sum()
    errors = (0.5 - causal["mistakes"] / causal["rounds"]) / (0.5 / np.sqrt(causal["rounds"]))
    assert errors.max() < 3


@pytest.mark.parametrize(("fill", "trusted"), [("close", True), ("open", False)])
def test_knowing_the_overnight_gap_earns_trust_only_where_it_can_be_traded(fill, trusted):
    gap = PRICES["open"].shift(-1) / PRICES["close"]
    frame = create_signals(
        gap=gap, **{f"noise{i}": np.random.default_rng(i + 1).random(2000) for i in range(9)}
    )
    result = sp.compare(PRICES, sp.SignalExperts(frame), ["weighted-majority"], fill=fill, engine="fast")
    accuracy, weight = result.experts().loc["gap", "accuracy"], result.weights()["gap"][1500:-1].mean()
    assert (accuracy > 0.58 and weight > 0.9) if trusted else (accuracy < 0.53 and weight < 0.2)
    assert [leak.name for leak in result.verdict.leaks] == ["gap"] * trusted


def test_inverted_bent_and_discrete_signals_are_all_learned():
    random = np.random.default_rng(1)
    frame = create_signals(
        inverted=random.normal(size=2000) - ROSE,
        bent=random.normal(size=2000) * np.where(ROSE, 3, 1),
        binary=1.0 * (ROSE ^ (random.random(2000) < 0.3)),
        constant=1.0,
    )
    ballots = cast_ballots(sp.SignalExperts(frame))
    assert ballots.experts == ("inverted", "bent", "binary")
    assert measure_accuracy(ballots).min() > 0.65


def test_a_signal_is_absent_until_it_has_had_two_values():
    panel = sp.SignalExperts(create_signals(step=1.0 * (np.arange(2000) >= 30))).fresh()
    reports = panel.cast(Bars.from_frame(PRICES), np.zeros(2000))
    assert np.isnan(reports.vote[:30]).all() and np.isnan(reports.value[:30]).all()
    assert not np.isnan(reports.vote[30:]).any() and not np.isnan(reports.signal).any()


def test_forgetting_follows_a_signal_that_flips():
    frame = create_signals(flips=np.where(np.arange(2000) < 1000, ROSE, ~ROSE).astype(float))
    remembering, forgetting = (
        measure_accuracy(cast_ballots(sp.SignalExperts(frame, half_life=half_life)), slice(1200, 1800))[0]
        for half_life in (None, 50)
    )
    assert remembering < 0.2 < 0.9 < forgetting


def test_predictions_come_from_the_panels_current_tables():
    random = np.random.default_rng(2)
    votes = create_signals(
        **{
            name: 1.0 * (ROSE ^ (random.random(2000) < wrong))
            for name, wrong in zip("abc", (0.1, 0.2, 0.3), strict=True)
        }
    )
    last = cast_ballots(sp.SignalExperts(votes, face_value=True, prior=1e-6)).reports.take(-1)
    past, rose = votes.to_numpy()[:-1], ROSE[:-1]
    belief = rose[past[:, 0] == last.vote[0]].mean()
    expected = belief * past[rose, 1:].mean() + (1 - belief) * past[~rose, 1:].mean()
    assert last.probability[0] == pytest.approx(belief, abs=0.005)
    assert last.prediction[0] == pytest.approx(expected, abs=0.005)


def test_face_value_keeps_votes_and_probabilities():
    frame = pd.DataFrame(
        {"signs": [1, -1, 0, np.nan], "words": ["Buy", "sell", "hold", ""], "model": [0.8, 0.3, 0.5, np.nan]},
        index=PRICES.index[:4],
    )
    reports = cast_ballots(sp.SignalExperts(frame, face_value=True), PRICES[:4]).reports
    np.testing.assert_array_equal(reports.vote, [[1, 1, 1], [0, 0, 0], [0, np.nan, np.nan], [np.nan] * 3])
    assert reports.value[:3, 0].tolist() == [1, -1, 0]
    np.testing.assert_allclose(reports.confidence[:2, 2], [0.8, 0.7])
    assert not np.isnan(reports.prediction[:2]).any()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"face_value": True}, "neither votes nor probabilities"),
        ({"face_value": ["clse"]}, "did you mean 'close'"),
        ({"bins": 1}, "bins is 1"),
        ({"half_life": 0}, "half_life is 0"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(sp.InputError, match=message):
        sp.SignalExperts(PRICES[["close"]], **settings)


def test_market_signals_against_pandas():
    values = pd.DataFrame(
        sp.MarketExperts().fresh().signals(Bars.from_frame(PRICES)), PRICES.index, sp.MarketExperts().names
    )
    close, volume = PRICES["close"], PRICES["volume"]
    move, window = close.pct_change(), close.rolling(20)
    expected = {
        "momentum-250": close.pct_change(250),
        "above-average-200": close / close.rolling(200).mean() - 1,
        "strength-14": move.rolling(14).sum() / move.abs().rolling(14).sum(),
        "z-score-20": (close - window.mean()) / window.std(ddof=0),
        "channel-20": (close - window.min()) / (window.max() - window.min()),
        "below-high-250": close / close.rolling(250).max() - 1,
        "volatility-20": (move**2).rolling(20).mean() ** 0.5,
        "overnight-gap": PRICES["open"] / close.shift() - 1,
        "volume-flow-20": (np.sign(move) * volume).rolling(20).sum() / volume.rolling(20).sum(),
    }
    for name, series in expected.items():
        np.testing.assert_allclose(values[name], series, atol=1e-8, err_msg=name)


def test_market_experts_that_the_data_cannot_support_are_dropped():
    assert len(cast_ballots(sp.MarketExperts()).experts) == 26
    names = cast_ballots(sp.MarketExperts(), sp.load_prices(PRICES[["close"]][:100])).experts
    assert "momentum-60" in names
    assert not [
        name for name in names if any(word in name for word in ("volume", "range", "gap", "body", "250"))
    ]
