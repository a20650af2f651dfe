"""Cutting the data, or changing later bars, changes no earlier decision."""

import json

import numpy as np
import pandas as pd
import pytest

import sp_strategy as sp
from sp_strategy.rules.registry import RULES
from tests.cerebros import create_cerebro, run_voting_strategy
from tests.markets import planted_market

BARS = 120
ALL_RULES = [*RULES, "weighted-majority:randomized=true"]


def create_inputs(seed):
    """Prices and signals with gaps and a late joiner."""
    prices, signals = planted_market(BARS, seed, shift=0.3)
    signals = signals.iloc[:, 5:15].mask(np.random.default_rng(seed).random((BARS, 10)) < 0.1)
    signals.iloc[:90, 0] = np.nan
    return prices, signals


def create_recorded_panel(prices, signals):
    frame = (
        signals.rename_axis(index="round", columns="expert").stack().dropna().rename("value").reset_index()
    )
    probability = 1 / (1 + np.exp(-frame.pop("value")))
    return sp.RecordedExperts(
        frame.assign(
            vote=1 * (probability > 0.5),
            confidence=np.maximum(probability, 1 - probability),
            prediction=0.3 + 0.4 * probability,
            predicted_probability=0.25 + probability**2 / 2,
        )
    )


PANELS = {
    "market": lambda prices, signals: sp.MarketExperts(half_life=50),
    "signals": lambda prices, signals: sp.SignalExperts(signals),
    "face value": lambda prices, signals: sp.SignalExperts(np.sign(signals), face_value=True),
    "recorded": create_recorded_panel,
    "indicators": lambda prices, signals: sp.IndicatorExperts(
        lambda data: [data.close - data.close(-lag) for lag in range(1, 7)]
    ),
}


def create_variants(seed):
    """A cut, and the inputs as they are, cut there, and changed after it."""
    cut, original = int(np.random.default_rng(seed).integers(40, 110)), create_inputs(seed)
    changed = [
        pd.concat([old[:cut], new[cut:]]) for old, new in zip(original, create_inputs(seed + 50), strict=True)
    ]
    return cut, [original, [frame[:cut] for frame in original], changed]


@pytest.mark.parametrize("panel", PANELS)
@pytest.mark.parametrize("seed", range(6))
def test_through_the_library(panel, seed):
    cut, variants = create_variants(seed)
    settings = {"fill": ("open", "close")[seed % 2], "band": 0.4 * (seed % 3), "engine": "fast"}
    whole, *others = (
        sp.compare(inputs[0], PANELS[panel](*inputs), ALL_RULES, **settings) for inputs in variants
    )
    assert not whole.scores[cut:].equals(others[1].scores[cut:])
    for other in others:
        pd.testing.assert_frame_equal(
            whole.positions[ALL_RULES][:cut], other.positions[ALL_RULES][:cut], check_freq=False
        )
        np.testing.assert_allclose(whole.scores[:cut], other.scores[:cut], atol=1e-10)


@pytest.mark.parametrize("panel", PANELS)
@pytest.mark.parametrize("rule", ALL_RULES)
def test_through_backtrader(panel, rule):
    cut, variants = create_variants(ALL_RULES.index(rule))
    whole, *others = (
        run_voting_strategy(create_cerebro(sp.feed(inputs[0])), experts=PANELS[panel](*inputs), rule=rule)
        for inputs in variants
    )
    assert any(whole.scores[:cut])
    for other in others:
        assert whole.decisions[:cut] == other.decisions[:cut]
        np.testing.assert_allclose(whole.scores[:cut], other.scores[:cut], atol=1e-10)


@pytest.mark.parametrize("cut", [30, 55, 89, 120])
def test_signal_on_a_cut_file_is_the_full_backtests_decision(cli, tmp_path, cut):
    prices, signals = create_inputs(0)
    full = sp.compare(prices, sp.SignalExperts(signals), "all", band=0.3)
    prices[:cut].to_csv(tmp_path / "prices.csv")
    signals.to_csv(tmp_path / "signals.csv")
    options = ["--signals", tmp_path / "signals.csv", "--rule", "all", "--band", 0.3, "--format", "json"]
    document = json.loads(cli("signal", tmp_path / "prices.csv", *options).out)
    assert document["date"] == f"{prices.index[cut - 1]:%Y-%m-%d}"
    decisions = {row["strategy"]: row["decision"] for row in document["results"]}
    assert decisions == full.positions[list(RULES)].iloc[cut - 1].to_dict()
