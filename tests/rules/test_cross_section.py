"""`expected-return` across assets."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtri
from scipy.stats import multivariate_normal

import sp_strategy as sp
from sp_strategy.core.risk_model import Correlations
from sp_strategy.rules import cross_section, least_squares, set_shrinkage
from sp_strategy.rules.features import convert_to_normal_score
from sp_strategy.rules.view_layout import Family, ViewLayout
from tests.edges import wander
from tests.markets import create_runner

ASSET_COUNT = 30
SECTORS = np.arange(ASSET_COUNT) % 3
NAMES = [f"S{index}" for index in range(ASSET_COUNT)]


def compute_forecasts(edge, signals, **settings):
    """Return bars x assets of forecasts less their mean, where each move's mean is `edge` volatilities."""
    random = np.random.default_rng(1)
    dates = pd.bdate_range("2000", periods=len(edge))
    moves = 0.01 * (edge + random.normal(size=edge.shape) + 0.5 * random.normal(size=(len(edge), 1)))
    closes = pd.DataFrame(np.vstack([np.ones(ASSET_COUNT), np.cumprod(1 + moves, axis=0)[:-1]]), dates, NAMES)
    frames = {name: pd.DataFrame(values, dates, NAMES) for name, values in signals.items()}
    groups = {name: f"sector {sector}" for name, sector in zip(NAMES, SECTORS, strict=True)}
    runner = create_runner(sp.SignalExperts(frames, **settings), closes, groups=groups)
    scores = runner.compute_forecasts([sp.ExpectedReturn()])[0].scores
    return scores - scores.mean(axis=1, keepdims=True)


def correlate(forecasts, edge):
    return np.corrcoef(forecasts.ravel(), (edge - edge.mean(axis=1, keepdims=True)).ravel())[0, 1]


def create_signal(kind, random, bar_count=1000):
    """Return a cause of the moves, and a signal that shows it only in one view."""
    cause = wander(random, bar_count, ASSET_COUNT, 0.5)
    if kind == "level":
        cause = np.tile(random.normal(size=ASSET_COUNT), (bar_count, 1))
        return cause, np.exp(cause)
    if kind == "within sector":
        sector_means = np.stack([cause[:, sector == SECTORS].mean(axis=1) for sector in range(3)], axis=1)
        return cause - sector_means[:, SECTORS], cause + 10 * random.normal(size=(bar_count, 3))[:, SECTORS]
    if kind == "own scale":
        return cause, (cause + 5) * 10.0 ** np.arange(ASSET_COUNT)
    if kind == "U shape":
        return 0.7 * (cause**2 - 1), cause
    shared = np.repeat(cause[:, :1], ASSET_COUNT, axis=1)
    return shared * (SECTORS - 1), shared


@pytest.mark.parametrize("kind", ["level", "within sector", "own scale", "U shape", "shared"])
def test_it_learns_which_view_pays_and_how_much(kind):
    random = np.random.default_rng(200)
    cause, signal = create_signal(kind, random)
    noise = {f"noise {index}": wander(random, len(cause), ASSET_COUNT, 0.9) for index in range(3)}
    forecasts = compute_forecasts(0.1 * cause, {"signal": signal, **noise})[-200:]
    assert correlate(forecasts, cause[-200:]) > 0.85
    assert forecasts.std() == pytest.approx(0.1 * cause[-200:].std() / 1.12, rel=0.25)


def test_noise_gets_small_forecasts():
    random = np.random.default_rng(201)
    noise = {f"noise {index}": wander(random, 1000, ASSET_COUNT, 0.9) for index in range(5)}
    assert compute_forecasts(np.zeros((1000, ASSET_COUNT)), noise)[-200:].std() < 0.01


def test_a_direction_is_trusted_across_assets_at_once_and_overturned_in_time():
    cause, signal = create_signal("level", np.random.default_rng(202))
    forecasts = compute_forecasts(0.1 * cause, {"signal": signal}, direction=-1)
    assert correlate(forecasts[:1], cause[:1]) < -0.85
    assert correlate(forecasts[-1:], cause[-1:]) > 0.85


def test_it_follows_a_ranking_that_stops_and_one_that_starts():
    first, second = wander(np.random.default_rng(203), 3000, 2 * ASSET_COUNT, 0.5).reshape(2, 3000, -1)
    edge = 0.1 * np.vstack([first[:1500], second[1500:]])
    forecasts = compute_forecasts(edge, {"first": first, "second": second})[-100:]
    assert correlate(forecasts, second[-100:]) > 2 * correlate(forecasts, first[-100:])


def test_a_signal_is_found_in_a_panel_that_needs_several_partitions():
    random = np.random.default_rng(204)
    signals = {f"s{index:02}": wander(random, 400, ASSET_COUNT, 0.5) for index in range(60)}
    cause = signals["s00"] - signals["s59"]
    assert correlate(compute_forecasts(0.2 * cause, signals)[-50:], cause[-50:]) > 0.9


def test_normal_scores_are_near_the_exact_ones():
    ranks = np.linspace(-0.998, 0.998, 999)
    actual = [convert_to_normal_score(rank) for rank in ranks]
    np.testing.assert_allclose(actual, ndtri((ranks + 1) / 2), atol=2e-3)


def test_the_sums_equal_those_of_a_dense_inverse():
    random = np.random.default_rng(0)
    groups = random.integers(0, 3, 12)
    assets = np.array([0, 2, 3, 5, 6, 7, 9, 11])
    correlations = Correlations.from_loadings(0.4 * random.normal(size=(12, 2)))
    features = random.normal(size=(8, 5))
    residuals = random.normal(size=8)
    sums = least_squares.RunningSums(np.zeros((5, 3)), np.zeros(5), np.zeros(5))
    bounds = np.array([0, 3, 5])
    least_squares.add_cross_section(sums, features.copy(), residuals, assets, groups, correlations, bounds)

    variances = correlations.specific_variances[assets]
    loadings = correlations.loadings[assets]
    covariance = (
        np.diag((1 + variances) / 2)
        + loadings @ loadings.T / 4
        + least_squares.GROUP_LOADING**2 * np.equal.outer(groups[assets], groups[assets])
        + least_squares.INTERCEPT_LOADING**2
    )
    weighted = np.linalg.solve(covariance, features)
    np.testing.assert_allclose(sums.gradients, weighted.T @ residuals)
    np.testing.assert_allclose(sums.gram[:3], (weighted.T @ features)[:3, :3])
    np.testing.assert_allclose(sums.gram[3:, :2], (weighted.T @ features)[3:, 3:])


def test_a_set_of_slopes_gets_the_posterior_mean_of_its_mixture():
    random = np.random.default_rng(0)
    features = random.normal(size=(60, 3)) + random.normal(size=(60, 1))
    gram = features.T @ features
    products = features.T @ (0.3 * features[:, 1] + random.normal(size=60))
    size_weights = set_shrinkage.build_size_weights(0.3, 0.8)
    prior = set_shrinkage.SetPrior.create(dict.fromkeys(Family, (size_weights, 4.0)))
    bounds = np.array([0, 3])
    layout = ViewLayout(*np.zeros((3, 3), np.int64), bounds, np.array([Family.LINEAR]), bounds)
    slopes = np.zeros(3)
    evidence = set_shrinkage.SetEvidence(gram, products, np.array([1.5]), np.array([0.2]))
    set_shrinkage.update_set_slopes(layout, evidence, prior, slopes)

    estimate = np.linalg.solve(gram, products)
    weights = []
    means = []
    for (size, weight), sign in product(zip(set_shrinkage.EFFECT_SIZES, size_weights, strict=True), (-1, 1)):
        slope = 0.2 * size
        components = [(np.zeros(3), np.eye(3) * slope**2 / 3)]
        for pattern in np.eye(3):
            components.append(
                (sign * slope * pattern, np.diag(pattern * set_shrinkage.SIZE_DEVIATION * slope) ** 2)
            )
        for prior_mean, prior_covariance in components:
            covariance = prior_covariance + 1.5 * np.linalg.inv(gram)
            weights.append(weight * multivariate_normal(prior_mean, covariance).pdf(estimate))
            means.append(prior_mean + prior_covariance @ np.linalg.solve(covariance, estimate - prior_mean))
    np.testing.assert_allclose(slopes, np.average(means, axis=0, weights=weights))


def test_threads_change_no_forecast(monkeypatch):
    random = np.random.default_rng(0)
    cause = wander(random, 400, ASSET_COUNT, 0.5)
    expected = compute_forecasts(0.1 * cause, {"cause": cause})
    monkeypatch.setattr(cross_section, "_MIN_THREADED_CELLS", 0)
    np.testing.assert_array_equal(compute_forecasts(0.1 * cause, {"cause": cause}), expected)
