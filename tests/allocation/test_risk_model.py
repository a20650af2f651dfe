"""The online factor model of correlations."""

from itertools import pairwise

import numpy as np
import pytest

from sp_strategy.core.risk_model import MAX_FACTORS, MIN_SPECIFIC_VARIANCE, FactorRiskModel


def simulate_returns(seed, row_count=1000, asset_count=60):
    """Return standardised returns with a market and four sectors, their correlations, and the sectors."""
    rng = np.random.default_rng(seed)
    sectors = np.arange(asset_count) % 4
    loadings = np.column_stack([rng.uniform(0.3, 0.7, asset_count), 0.45 * np.eye(4)[sectors]])
    specific_variances = 1 - (loadings**2).sum(axis=1)
    returns = rng.normal(size=(row_count, 5)) @ loadings.T
    returns += rng.normal(size=returns.shape) * np.sqrt(specific_variances)
    return returns, loadings @ loadings.T + np.diag(specific_variances), sectors


def fit_matrix(returns, groups=None, splits=()):
    model = FactorRiskModel(np.zeros(returns.shape[1], int) if groups is None else groups)
    for start, stop in pairwise([0, *splits, len(returns)]):
        model.update(returns[start:stop], np.full(stop - start, 1 / 252))
    loadings, specific_variances = model.correlations
    assert loadings.shape[1] <= MAX_FACTORS
    return loadings @ loadings.T + np.diag(specific_variances)


def compute_error(estimate, expected):
    return np.sqrt(np.mean((estimate - expected) ** 2))


@pytest.mark.parametrize(("row_count", "asset_count"), [(1000, 60), (60, 200)])
def test_model_beats_the_sample_correlations_and_groups_improve_it(row_count, asset_count):
    errors = []
    for seed in range(5):
        returns, expected, sectors = simulate_returns(seed, row_count, asset_count)
        estimates = [fit_matrix(returns, sectors), fit_matrix(returns), np.corrcoef(returns.T)]
        errors.append([compute_error(estimate, expected) for estimate in estimates])
    grouped, ungrouped, sample = np.mean(errors, axis=0)
    assert grouped < ungrouped
    assert grouped < sample


@pytest.mark.parametrize("row_count", [20, 40, 100])
@pytest.mark.parametrize("asset_count", [100, 1000])
def test_few_rows_do_not_make_specific_risk_look_small(row_count, asset_count):
    returns, _, sectors = simulate_returns(0, row_count, asset_count)
    model = FactorRiskModel(sectors)
    model.update(returns, np.full(row_count, 1 / 252))
    assert 0.45 < np.median(model.correlations.specific_variances) < 0.8  # the true median is 0.55


def test_unrelated_assets_get_no_correlation():
    returns = np.random.default_rng(0).normal(size=(200, 100))
    assert compute_error(fit_matrix(returns), np.eye(100)) < 0.01


def test_new_listing_starts_with_its_groups_loadings_and_then_learns_its_own():
    returns, expected, sectors = simulate_returns(0)
    returns[:, 0] *= -1
    returns[:900, 0] = np.nan
    peers = np.flatnonzero(sectors == 0)[1:]
    unseen = fit_matrix(returns[:900], sectors)
    assert unseen[0, peers].mean() == pytest.approx(expected[np.ix_(peers, peers)].mean(), abs=0.1)
    assert fit_matrix(returns, sectors)[0, peers].mean() < 0


def test_old_correlations_are_forgotten():
    returns, expected, _ = simulate_returns(0, 3000)
    returns[:1000, ::2] *= -1
    assert compute_error(fit_matrix(returns), expected) < 0.05


def test_copies_are_correlated_but_their_difference_keeps_some_risk():
    returns = np.random.default_rng(0).normal(size=(500, 5))
    returns[:, 1] = returns[:, 0]
    matrix = fit_matrix(returns)
    assert matrix[0, 1] > 0.9
    assert np.linalg.eigvalsh(matrix).min() >= MIN_SPECIFIC_VARIANCE - 1e-9


@pytest.mark.parametrize("asset_count", [1, 2, 3, 50])
def test_blocks_and_assets_without_returns_change_nothing(asset_count):
    rng = np.random.default_rng(asset_count)
    returns, _, sectors = simulate_returns(0, 300, asset_count)
    returns[np.arange(300)[:, None] < rng.integers(0, 250, asset_count)] = np.nan
    returns[rng.random(returns.shape) < 0.1] = np.nan
    returns[140:200] = np.nan
    expected = fit_matrix(returns, sectors)
    assert np.isfinite(expected).all()
    assert np.array_equal(fit_matrix(returns, sectors, np.sort(rng.integers(0, 300, 30))), expected)
    widened = fit_matrix(np.insert(returns, [0, 0], np.nan, axis=1), np.r_[-5, 3, sectors])
    np.testing.assert_allclose(widened[2:, 2:], expected, rtol=0, atol=1e-15)


def test_constant_prices_give_a_finite_model():
    returns = np.zeros((100, 4))
    assert np.isfinite(fit_matrix(returns)).all()
    returns[50, :2] = 1.0
    assert np.isfinite(fit_matrix(returns)).all()
