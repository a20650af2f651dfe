"""The assets' joint risk at each decision."""

from math import exp
from typing import NamedTuple

import numpy as np

from sp_strategy.core.arrays import Floats, Ints, compile_kernel, replace_nan
from sp_strategy.core.risk_model import Correlations

SLOW_VOLATILITY_YEARS = 0.5
SLOW_VOLATILITY_WEIGHT = 0.5
"""Holdings last for months, and following every change in recent volatility would cost more than it earns."""
MIN_VOLATILITY = 1e-4
INITIAL_VOLATILITY = 1.0
"""Assumed until some asset has a volatility. It is high, so that little risk is taken."""


class Covariance(NamedTuple):
    """The yearly covariance of some assets: `loadings @ loadings.T + diag(specific_variances)`.

    Attributes:
        volatility: By asset.
        loadings: Assets x factors.
        specific_variances: By asset.
    """

    volatility: Floats
    loadings: Floats
    specific_variances: Floats


@compile_kernel
def _compute_exposures(covariance: Covariance, weights: Floats) -> Floats:
    exposures = np.zeros(covariance.loadings.shape[1])
    for asset, weight in enumerate(weights):
        if weight:
            for factor in range(len(exposures)):
                exposures[factor] += weight * covariance.loadings[asset, factor]
    return exposures


@compile_kernel
def multiply_covariance(covariance: Covariance, weights: Floats) -> Floats:
    """Return each asset's `covariance` with the portfolio of `weights`."""
    exposures = _compute_exposures(covariance, weights)
    products = np.empty(len(weights))
    for asset, weight in enumerate(weights):
        product = covariance.specific_variances[asset] * weight
        for factor in range(len(exposures)):
            product += covariance.loadings[asset, factor] * exposures[factor]
        products[asset] = product
    return products


@compile_kernel
def compute_variance(covariance: Covariance, weights: Floats) -> float:
    """Return the variance of the portfolio of `weights`, under this `covariance`."""
    variance = 0.0
    for exposure in _compute_exposures(covariance, weights):
        variance += exposure**2
    for asset in range(len(weights)):
        variance += covariance.specific_variances[asset] * weights[asset] ** 2
    return variance


class CovarianceModel:
    """Combines the assets' correlations with a blend of their recent and slower volatilities.

    Args:
        asset_count: The number of assets.
    """

    def __init__(self, asset_count: int) -> None:
        self._slow_volatility = np.full(asset_count, np.nan)

    def estimate(
        self, assets: Ints, recent_volatility: Floats, correlations: Correlations, round_years: float
    ) -> Covariance:
        """Return the covariance of some assets. Call it once for each decision.

        Args:
            assets: Their indices. One with no volatility yet gets the others' median.
            recent_volatility: Every asset's recent yearly volatility, or NaN.
            correlations: Every asset's.
            round_years: The mean length of a round in years.
        """
        decay = exp(-round_years / SLOW_VOLATILITY_YEARS)
        volatility = _blend_volatilities(recent_volatility, decay, self._slow_volatility)[assets]
        is_unknown = np.isnan(volatility)
        if is_unknown.all():
            volatility[:] = INITIAL_VOLATILITY
        elif is_unknown.any():
            volatility[is_unknown] = np.median(volatility[~is_unknown])
        return _scale_correlations(correlations, assets, volatility)


@compile_kernel
def _blend_volatilities(recent_volatility: Floats, decay: float, slow_volatility: Floats) -> Floats:
    """Move `slow_volatility` toward `recent_volatility`, and return their blend. NaN stays NaN."""
    blend = np.empty(len(recent_volatility))
    for asset in range(len(blend)):
        recent = np.maximum(recent_volatility[asset], MIN_VOLATILITY)
        gap = replace_nan(decay * (slow_volatility[asset] - recent), 0.0)
        slow_volatility[asset] = recent + gap
        blend[asset] = recent + SLOW_VOLATILITY_WEIGHT * gap
    return blend


@compile_kernel
def _scale_correlations(correlations: Correlations, assets: Ints, volatility: Floats) -> Covariance:
    loadings = np.empty((len(assets), correlations.loadings.shape[1]))
    specific_variances = np.empty(len(assets))
    for row, asset in enumerate(assets):
        for factor in range(loadings.shape[1]):
            loadings[row, factor] = correlations.loadings[asset, factor] * volatility[row]
        specific_variances[row] = correlations.specific_variances[asset] * volatility[row] ** 2
    return Covariance(volatility, loadings, specific_variances)
