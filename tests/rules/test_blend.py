"""Rankings that are traded as they are given: `blend`, and the members' own rows."""

import numpy as np
import pandas as pd
import pytest

import sp_strategy as sp
from sp_strategy.rules.registry import as_rule
from tests.markets import create_runner

DATES = pd.bdate_range("2020", periods=60)


def create_frame(seed, asset_count=12):
    values = np.random.default_rng(seed).normal(size=(len(DATES), asset_count))
    return pd.DataFrame(values, DATES).add_prefix("S")


def create_closes(asset_count=12):
    return 100 * np.exp(0.01 * create_frame(99, asset_count).cumsum())


def compute_scores(rule, signals, asset_count=12, **settings):
    runner = create_runner(sp.SignalExperts(signals, **settings), create_closes(asset_count))
    return runner.compute_forecasts([as_rule(rule)])[0].scores


def center_ranks(frame):
    return (2 * frame.rank(axis=1) - 1) / frame.shape[1] - 1


@pytest.mark.parametrize(
    ("rule", "direction", "weights"),
    [
        ("blend", None, (1, 1)),
        ("blend", {"b": -1}, (1, -1)),
        (sp.Blend({"a": 3, "b": -1}), {"a": -1}, (3, -1)),
        (sp.Blend({"b": 2}), None, (0, 2)),
        ("blend:weights=a:-2/*:0.5", None, (-2, 0.5)),
    ],
)
def test_the_score_is_the_weighted_mean_of_the_ranks(rule, direction, weights):
    signals = {"a": create_frame(0), "b": np.exp(create_frame(1))}
    total = sum(weight * center_ranks(frame) for weight, frame in zip(weights, signals.values(), strict=True))
    actual = compute_scores(rule, signals, direction=direction)
    np.testing.assert_allclose(actual, total / np.abs(weights).sum(), atol=1e-6)


def test_a_signal_that_all_share_changes_no_score():
    shared = create_frame(1).mul(0).add(create_frame(2)["S0"], axis=0)
    expected = compute_scores("blend", {"a": create_frame(0)})
    np.testing.assert_array_equal(compute_scores("blend", {"a": create_frame(0), "b": shared}), expected)


def test_one_asset_is_ranked_against_its_past():
    signal = np.exp(create_frame(0, 1))
    expected = (2 * signal.expanding().rank() - 1).div(np.arange(1, 61), axis=0) - 1
    np.testing.assert_allclose(compute_scores("blend", {"a": signal}, 1)[10:], expected[10:], atol=1e-3)


@pytest.mark.parametrize(
    ("weights", "message"),
    [({"c": 1}, "unknown signal"), ({"a": 0}, "all 0"), ({"a": "high"}, "a number"), ([1], "name each")],
)
def test_bad_weights_are_refused(weights, message):
    with pytest.raises(sp.InputError, match=message):
        compute_scores(sp.Blend(weights), {"a": create_frame(0)})


def test_top_holds_exactly_the_highest_values_of_one_signal():
    signal = 1e12 + create_frame(0) + np.arange(12) / 4  # single precision would tie them all
    result = sp.compare(create_closes(), sp.SignalExperts({"model": signal}), "blend", portfolio="top:n=4")
    targets = result.targets()
    assert len(targets) >= len(DATES) - 1
    np.testing.assert_array_equal(targets > 0, signal.loc[targets.index].rank(axis=1) > 8)


@pytest.mark.parametrize("portfolio", ["top:n=2", "best:n=2"])
def test_a_members_own_row_holds_its_highest(portfolio):
    closes = create_closes(6)
    model = pd.DataFrame([[0.95, 0.85, 0.55, 0.52, 0.51, 0.1]] * len(DATES), DATES, closes.columns)
    experts = sp.SignalExperts({"model": model}, face_value=True)
    result = sp.compare(closes, experts, "expected-return", portfolio=portfolio, members=True)
    assert result.targets("model").dropna(how="all").mean().tolist() == [0.5, 0.5, 0, 0, 0, 0]


def test_aggregate_weighs_experts_by_name():
    rows = {
        "round": [1, 1, 2, 2],
        "expert": ["ann", "bob"] * 2,
        "vote": [1, 0, 0, 1],
        "outcome": [1, 1, 0, 0],
    }
    result = sp.aggregate(pd.DataFrame(rows), "blend:weights=ann:1")
    assert result["decision"].tolist() == [1, 0]
