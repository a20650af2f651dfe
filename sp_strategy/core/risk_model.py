"""An online factor model of the correlations between assets. docs/portfolios.md explains the method."""

from typing import NamedTuple

import numpy as np

from sp_strategy.core.arrays import Floats, Ints

MAX_FACTORS = 20
REFIT_ROWS = 20
MEMORY_YEARS = 2.0
MIN_MEMORY_ROWS = 120.0
MAX_RETURN = 4.0
"""Standardised returns are clipped to this size, so that no one jump makes a factor."""
MIN_SPECIFIC_VARIANCE = 0.1
"""Without this floor, a long and a short in two near-copies would look free of risk."""
PRIOR_CORRELATION = 0.25
"""Between any two assets, until the first fit."""
_SKETCH_ROWS = 2 * MAX_FACTORS
_EPSILON = 1e-12


class Correlations(NamedTuple):
    """The matrix `loadings @ loadings.T + diag(specific_variances)`.

    Attributes:
        loadings: Assets x factors, for uncorrelated factors of variance 1.
        specific_variances: By asset, the part of its variance that it shares with no other asset.
    """

    loadings: Floats
    specific_variances: Floats

    @classmethod
    def from_loadings(cls, loadings: Floats) -> Correlations:
        """Give each asset a variance of 1, or a little more where `MIN_SPECIFIC_VARIANCE` applies.

        Args:
            loadings: Assets x factors.
        """
        common_variances = (loadings**2).sum(axis=1)
        return cls(
            np.ascontiguousarray(loadings / np.sqrt(np.maximum(common_variances, 1))[:, None]),
            np.maximum(1 - common_variances, MIN_SPECIFIC_VARIANCE),
        )


class FactorRiskModel:
    """Principal components of standardised returns, with old returns forgotten exponentially.

    The past is kept as a sketch: the few rows that best reproduce the returns' products, by incremental
    singular value decomposition (Brand 2002). Memory is therefore linear in the number of assets. Any split
    of the rows into blocks gives the same model, and an asset with no returns affects no other.

    Args:
        group_indices: By asset, an integer that is equal within each group.

    Attributes:
        correlations: The latest estimate, for every asset. It is replaced every `REFIT_ROWS` rows.

    >>> rng = np.random.default_rng(0)
    >>> returns = 0.8 * rng.normal(size=(1000, 1)) + 0.6 * rng.normal(size=(1000, 30))
    >>> model = FactorRiskModel(np.zeros(30, int))
    >>> model.update(returns, years=np.full(1000, 1 / 252))
    >>> np.abs(model.correlations.loadings[:, 0]).mean().round(1).item()
    0.8
    """

    def __init__(self, group_indices: Ints) -> None:
        asset_count = len(group_indices)
        self._group_indices = np.unique(group_indices, return_inverse=True)[1]
        self._sketch = np.zeros((_SKETCH_ROWS, asset_count))
        self._pending_returns = np.empty((REFIT_ROWS, asset_count))
        self._pending_count = 0
        # By asset, sums over its returns of: weight x return squared, weight, and weight squared.
        self._sum_of_squares = np.zeros(asset_count)
        self._sum_of_weights = np.zeros(asset_count)
        self._sum_of_squared_weights = np.zeros(asset_count)
        self.correlations = Correlations.from_loadings(np.full((asset_count, 1), np.sqrt(PRIOR_CORRELATION)))

    def update(self, returns: Floats, years: Floats) -> None:
        """Learn from more rows.

        Args:
            returns: Rows x assets, each divided by the volatility expected of it. NaN where an asset has no
                return or is not available.
            years: By row, the mean length of a row in years.
        """
        start = 0
        while start < len(returns):
            rows = returns[start : start + REFIT_ROWS - self._pending_count]
            self._pending_returns[self._pending_count : self._pending_count + len(rows)] = rows
            self._pending_count += len(rows)
            start += len(rows)
            if self._pending_count == REFIT_ROWS:
                self._refit(np.exp(-REFIT_ROWS / np.fmax(MEMORY_YEARS / years[start - 1], MIN_MEMORY_ROWS)))
                self._pending_count = 0

    def _refit(self, decay: float) -> None:
        is_present = ~np.isnan(self._pending_returns)
        returns = np.where(is_present, self._pending_returns.clip(-MAX_RETURN, MAX_RETURN), 0.0)
        counts = is_present.sum(axis=0)
        squares = sum(row**2 for row in returns)
        self._sum_of_squares = decay * self._sum_of_squares + squares
        self._sum_of_weights = decay * self._sum_of_weights + counts
        self._sum_of_squared_weights = decay**2 * self._sum_of_squared_weights + counts
        self._sketch *= np.sqrt(decay)

        seen = np.flatnonzero(self._sum_of_squares > _EPSILON)
        is_active = counts[seen] > 0
        if not is_active.any():
            return
        weights = self._sum_of_weights[seen]
        coverage = np.minimum(weights / np.median(weights[is_active]), 1)
        scales = np.sqrt(coverage / self._sum_of_squares[seen])
        rows = np.vstack([self._sketch[:, seen], returns[:, seen]])
        active_rows = (rows * scales)[:, is_active]
        eigenvalues, eigenvectors = np.linalg.eigh(active_rows @ active_rows.T)
        sketch = eigenvectors[:, ::-1][:, :_SKETCH_ROWS].T @ rows
        self._sketch[:, seen] = sketch
        if is_active.sum() < 2:
            return

        sample_size = np.median((weights**2 / self._sum_of_squared_weights[seen])[is_active])
        spectrum = _analyse_spectrum(eigenvalues[::-1], coverage[is_active], sample_size)
        # An asset that was present for a part of the past has that part of its products with each factor.
        estimates = (sketch[: len(spectrum.scales)] * (scales / coverage)).T * spectrum.scales
        errors = spectrum.error_variances / coverage[:, None]
        self.correlations = Correlations.from_loadings(self._shrink_loadings(seen, estimates, errors))

    def _shrink_loadings(self, seen: Ints, estimates: Floats, error_variances: Floats) -> Floats:
        """Shrink each estimate toward its group's mean, and each group's mean toward the mean of all.

        The weights are empirical Bayes, as in Vasicek (1973). An asset outside `seen` gets its group's mean.
        """
        groups = self._group_indices[seen]
        # In order of first appearance, so that the sums do not depend on assets outside `seen`.
        seen_groups = groups[np.sort(np.unique(groups, return_index=True)[1])]
        group_count = self._group_indices.max() + 1
        positions = np.zeros(group_count, np.int64)
        positions[seen_groups] = np.arange(len(seen_groups))
        within = _pool_estimates(estimates, error_variances, positions[groups])
        sampling_variances = within.variance / np.bincount(positions[groups])[:, None]
        between = _pool_estimates(
            within.means, within.error_variances + sampling_variances, np.zeros(len(seen_groups), np.int64)
        )
        group_variances = between.variance + sampling_variances
        group_means = np.repeat(between.means, group_count, axis=0)
        group_means[seen_groups] += (
            (within.means - between.means) * group_variances / (group_variances + within.error_variances)
        )
        loadings = group_means[self._group_indices]
        loadings[seen] += (estimates - loadings[seen]) * within.variance / (within.variance + error_variances)
        return loadings


class _Spectrum(NamedTuple):
    """The principal components that stand out from noise.

    Attributes:
        scales: By factor, what multiplies the component to take the specific variance out of it.
        error_variances: By factor, the sampling variance of one asset's loading.
    """

    scales: Floats
    error_variances: Floats


def _analyse_spectrum(eigenvalues: Floats, coverage: Floats, sample_size: float) -> _Spectrum:
    """Keep the first of the descending `eigenvalues`, and those above the Marchenko-Pastur edge.

    The errors are those of the spiked covariance model (Paul 2007). `coverage` sums to the trace.
    """
    asset_count = len(coverage)
    ratio = asset_count / sample_size
    counts = np.arange(1, max(min(MAX_FACTORS, asset_count - 1, int(sample_size / 4)), 1) + 1)
    eigenvalues = np.maximum(eigenvalues[: len(counts)], _EPSILON)
    # Each factor takes one degree of freedom from the assets, and one from the rows.
    degrees_of_freedom = (asset_count - counts) * np.maximum(1 - counts / sample_size, 0.5)
    noises = np.maximum((coverage.sum() - np.cumsum(eigenvalues)) / degrees_of_freedom, 1e-3)
    is_signal = eigenvalues > noises * (1 + np.sqrt(ratio)) ** 2
    factor_count = max(np.cumprod(is_signal).sum(), 1)
    noise = noises[factor_count - 1]
    relative = eigenvalues[:factor_count] / noise
    # Each true strength solves: relative = (strength + 1) * (1 + ratio / strength).
    excess = relative - 1 - ratio
    strengths = np.maximum((excess + np.sqrt(np.maximum(excess**2 - 4 * ratio, 0))) / 2, np.sqrt(ratio))
    squared_cosines = (1 - ratio / strengths**2) / (1 + ratio / strengths)
    common = np.maximum(relative - 1, _EPSILON)
    return _Spectrum(np.sqrt(common / relative), noise * common * (1 - squared_cosines) / asset_count)


class _Pool(NamedTuple):
    """Noisy estimates, pooled by group.

    Attributes:
        means: Groups x factors, weighted by precision.
        error_variances: Groups x factors, of `means`.
        variance: By factor, the variance of the true values around their group's mean.
    """

    means: Floats
    error_variances: Floats
    variance: Floats


def _pool_estimates(estimates: Floats, error_variances: Floats, groups: Ints) -> _Pool:
    """Pool by the method of moments. `groups` holds every integer from 0 to its maximum."""
    order = np.argsort(groups, kind="stable")
    starts = np.flatnonzero(np.diff(groups[order], prepend=-1))
    precisions = 1 / error_variances
    group_precisions = np.add.reduceat(precisions[order], starts)
    means = np.add.reduceat((precisions * estimates)[order], starts) / group_precisions
    degrees_of_freedom = len(groups) - len(starts)
    chi_square = (precisions * (estimates - means[groups]) ** 2).sum(axis=0)
    variance = np.maximum(chi_square / max(degrees_of_freedom, 1) - 1, 0) / precisions.mean(axis=0)
    return _Pool(means, 1 / group_precisions, variance)
