"""What every rule that sees all the assets at once must satisfy, on ragged universes."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import sp_strategy as sp
from tests.cerebros import create_cerebro
from tests.edges import wander
from tests.execution.universes import create_messy_universe
from tests.markets import create_runner, random_walk

RULES = {
    "expected-return": sp.ExpectedReturn(),
    "blend": sp.Blend(),
    "regressor": sp.Regressor(Ridge(), refit_every=15, horizon=3),
}
BAR_COUNT = 130


@pytest.fixture(params=RULES)
def rule(request):
    return RULES[request.param]


@pytest.fixture(params=range(3))
def universe(request):
    return create_messy_universe(request.param, BAR_COUNT, asset_count=7)


def create_signals(universe):
    """Return a continuous signal with gaps, a discrete one with ties, and one that all the assets share."""
    random = np.random.default_rng(0)
    names = list(universe.prices)
    shape = BAR_COUNT, len(names)
    columns = {
        "gappy": np.where(random.random(shape) < 0.1, np.nan, wander(random, *shape, 0.8)),
        "grade": random.integers(0, 3, shape),
        "shared": np.repeat(wander(random, BAR_COUNT, 1, 0.9), len(names), axis=1),
    }
    return {name: pd.DataFrame(values, universe.dates, names) for name, values in columns.items()}


def compute_scores(rule, prices, signals, block_size=None, **options):
    runner = create_runner(sp.SignalExperts(signals, direction={"gappy": 1}), prices, **options)
    market = runner.market
    (forecast,) = replace(runner, block_size=block_size).compute_forecasts([rule])
    scores = pd.DataFrame(forecast.scores, market.assets.calendar[market.decision_rows], market.names)
    assert scores.std(axis=1).max() > 0
    return scores


def assert_same_scores(actual, expected, rule, tolerance=0.0):
    if isinstance(rule, sp.Regressor):  # the rounding of a matrix product depends on its shape
        tolerance = max(1e5 * tolerance, 1e-12)
    pd.testing.assert_frame_equal(actual, expected, rtol=0, atol=tolerance, check_freq=False)


@pytest.mark.parametrize("block_size", [1, 17])
def test_any_split_into_blocks_gives_the_same_scores(rule, universe, block_size):
    arguments = rule, universe.prices, create_signals(universe)
    expected = compute_scores(*arguments, **universe.options)
    assert_same_scores(compute_scores(*arguments, block_size, **universe.options), expected, rule)


def test_later_rows_change_no_earlier_score(rule, universe):
    signals = create_signals(universe)
    last_date = universe.dates[90]
    expected = compute_scores(rule, universe.prices, signals, **universe.options)[:last_date]
    prices = {name: bars[:last_date] for name, bars in universe.prices.items()}
    signals = {name: frame[:last_date] for name, frame in signals.items()}
    assert_same_scores(compute_scores(rule, prices, signals, **universe.options), expected, rule)


def test_a_later_asset_in_a_new_group_changes_no_earlier_score(rule, universe):
    options = {"groups": universe.options["groups"] | {"A": "agriculture"}}
    extended = universe._replace(prices={"A": random_walk(BAR_COUNT, 99)[100:], **universe.prices})
    signals = create_signals(extended)
    expected = compute_scores(rule, universe.prices, signals, **options)[:100]
    actual = compute_scores(rule, extended.prices, signals, **options)[:100]
    assert_same_scores(actual.drop(columns="A"), expected, rule)


def test_an_asset_alone_scores_as_if_no_other_would_list(rule):
    prices = {"first": random_walk(300, 1), "second": random_walk(300, 2)[250:]}
    signals = {"gappy": pd.DataFrame(wander(np.random.default_rng(0), 300, 2, 0.8), prices["first"].index)}
    signals["gappy"].columns = list(prices)
    runner = create_runner(sp.SignalExperts(signals), {"first": prices["first"]})
    expected = runner.compute_forecasts([rule])[0].scores[:250, 0]
    actual = create_runner(sp.SignalExperts(signals), prices).compute_forecasts([rule])[0].scores[:250, 0]
    assert np.isfinite(expected).sum() > 100
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-12)


def test_the_order_of_assets_and_signals_changes_nothing(rule, universe):
    signals = create_signals(universe)
    expected = compute_scores(rule, universe.prices, signals, **universe.options)
    prices = dict(reversed(universe.prices.items()))
    actual = compute_scores(rule, prices, dict(reversed(signals.items())), **universe.options)
    assert_same_scores(actual[expected.columns], expected, rule, tolerance=1e-10)


def test_a_constant_column_changes_nothing(rule, universe):
    signals = create_signals(universe)
    expected = compute_scores(rule, universe.prices, signals, **universe.options)
    signals["constant"] = pd.DataFrame(1.0, universe.dates, list(universe.prices))
    actual = compute_scores(rule, universe.prices, signals, **universe.options)
    assert_same_scores(actual, expected, rule, tolerance=1e-12)


def test_an_ineligible_asset_is_neither_ranked_nor_learned_from(rule, universe):
    signals = create_signals(universe)
    eligible = pd.DataFrame(True, universe.dates, list(universe.prices))
    eligible.iloc[:100, 0] = False
    expected = compute_scores(rule, universe.prices, signals, eligible=eligible)[:100]
    prices = universe.prices | {"S0": random_walk(BAR_COUNT, 98)}
    signals["gappy"]["S0"] *= -100
    assert expected["S0"].isna().all()
    assert_same_scores(compute_scores(rule, prices, signals, eligible=eligible)[:100], expected, rule)


def test_a_cerebro_ends_with_the_batchs_wealth(rule):
    universe = create_messy_universe(1, BAR_COUNT, asset_count=5)
    options = {
        "experts": sp.SignalExperts(create_signals(universe)),
        "groups": universe.options["groups"],
        "portfolio": "top:n=2",
    }
    expected = sp.compare(universe.prices, rules=rule, fee_bps=10, engine="fast", **options).table.iloc[0]
    cerebro = create_cerebro(commission=0.001, preload=False)
    for name, bars in universe.prices.items():
        cerebro.adddata(sp.feed(bars), name)
    cerebro.addstrategy(sp.PortfolioStrategy, rule=rule, **options)
    result = cerebro.run()[0].analyzers.wealth.get_analysis()
    assert expected["orders"] > 20
    assert result["wealth_ratio"] == pytest.approx(expected["wealth_ratio"], rel=1e-9)


def test_it_passes_the_audit(rule):
    prices = {name: random_walk(90, seed) for seed, name in enumerate("abcd")}
    assert sp.audit(rule, prices, groups=dict(zip("abcd", "xxyy", strict=True)), probes=2).passed
