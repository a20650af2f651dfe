"""Adaptive shrinkage of sets of slopes, such as the views of one signal.

A set's prior is a mixture of normal distributions. Each component has a size, from no effect to a very large
one, and a pattern: the effect lies in one feature of the set, or in all. The weights of the sizes and of the
patterns are learned from all the sets of a family. So a view that pays for one signal is favoured for the
others. A fit is one sweep of block coordinate ascent, started from the previous fit.
"""

from typing import NamedTuple

import numpy as np

from sp_strategy.core.arrays import Floats, compile_helper, compile_kernel
from sp_strategy.rules.view_layout import MAX_SET_SIZE, Family, ViewLayout

EFFECT_SIZES = np.array([0.0, 0.2, 0.4, 0.8, 1.6, 4.0, 12.0, 40.0])
"""Typical yearly Sharpe ratios, before costs, of the portfolio that a set selects."""
SIZE_DEVIATION = 0.35
"""The standard deviation of a single feature's effect around its size, as a share of that size."""
PATTERN_COUNT = 4
"""One for each of a set's first three features alone, then one for all its features."""
PATTERN_CONCENTRATION = 1.0
_ALL_FEATURES = PATTERN_COUNT - 1
_SIZE_COUNT = len(EFFECT_SIZES)
_MIN_SUM_OF_SQUARES = 1e-9


class SetPrior(NamedTuple):
    """The mixture weights of each `Family`.

    Attributes:
        size_weights: Families x `EFFECT_SIZES`: the learned weights.
        pattern_weights: Families x patterns: the learned weights.
        initial_size_weights: `size_weights` before any data.
        concentrations: By family, the number of sets that `initial_size_weights` count as.
    """

    size_weights: Floats
    pattern_weights: Floats
    initial_size_weights: Floats
    concentrations: Floats

    @classmethod
    def create(cls, families: dict[Family, tuple[Floats, float]]) -> SetPrior:
        """Return the prior before any data, from the size weights and concentration of each of `families`."""
        size_weights = np.array([families[family][0] for family in Family])
        return cls(
            size_weights=size_weights.copy(),
            pattern_weights=np.full((len(Family), PATTERN_COUNT), 1 / PATTERN_COUNT),
            initial_size_weights=size_weights,
            concentrations=np.array([families[family][1] for family in Family], float),
        )


class SetEvidence(NamedTuple):
    """What a fit reads.

    Attributes:
        gram: Features x partition width. Row j holds feature j's products with those of its partition.
        products: Each feature's product with the target, x'y.
        noise_variances: By set, the variance of `products` per unit of x'x.
        unit_slopes: By set, the slope that gives a yearly Sharpe ratio of 1.
    """

    gram: Floats
    products: Floats
    noise_variances: Floats
    unit_slopes: Floats


def build_size_weights(null_weight: float, size_ratio: float) -> Floats:
    """Return a prior weight for each of `EFFECT_SIZES`.

    Args:
        null_weight: The probability of no effect.
        size_ratio: The ratio of each size's weight to that of the next smaller size. The three largest,
            which few signals reach, are discounted further.
    """
    weights = size_ratio ** np.arange(_SIZE_COUNT - 1) * np.array([1, 1, 1, 1, 0.2, 0.05, 0.02])
    return np.append(null_weight, (1 - null_weight) * weights / weights.sum())


@compile_helper
def factorize_cholesky(matrix: Floats, size: int) -> None:
    """Overwrite the lower triangle of the first `size` rows of `matrix` with its Cholesky factor."""
    for i in range(size):
        for j in range(i + 1):
            remainder = matrix[i, j]
            for k in range(j):
                remainder -= matrix[i, k] * matrix[j, k]
            matrix[i, j] = np.sqrt(remainder) if i == j else remainder / matrix[j, j]


@compile_kernel
def update_set_slopes(layout: ViewLayout, evidence: SetEvidence, prior: SetPrior, slopes: Floats) -> None:
    """Set each set's `slopes` to their posterior mean given the other sets', then update `prior`.

    Args:
        layout: The features and their sets.
        evidence: The running sums.
        prior: The mixture weights, which are updated.
        slopes: The previous fit, which is updated.
    """
    precision = np.empty((MAX_SET_SIZE, MAX_SET_SIZE))
    factor = np.empty((MAX_SET_SIZE, MAX_SET_SIZE))
    gradient = np.empty(MAX_SET_SIZE)
    component_means = np.empty((PATTERN_COUNT, _SIZE_COUNT, MAX_SET_SIZE))
    posteriors = np.empty((PATTERN_COUNT, _SIZE_COUNT))
    responsibilities = np.zeros((len(prior.concentrations), PATTERN_COUNT, _SIZE_COUNT))
    partition = 0
    for index in range(len(layout.families)):
        start = layout.set_bounds[index]
        size = layout.set_bounds[index + 1] - start
        if start >= layout.partition_bounds[partition + 1]:
            partition += 1
        offset = layout.partition_bounds[partition]
        partition_slopes = slopes[offset : layout.partition_bounds[partition + 1]]
        for i in range(size):
            slopes[start + i] = 0.0

        # The likelihood of the set's effects, in units of the Sharpe ratio.
        unit = evidence.unit_slopes[index]
        scale = unit / evidence.noise_variances[index]
        for i in range(size):
            gram_row = evidence.gram[start + i]
            explained = 0.0
            for j in range(len(partition_slopes)):
                explained += gram_row[j] * partition_slopes[j]
            gradient[i] = (evidence.products[start + i] - explained) * scale
            for j in range(size):
                precision[i, j] = gram_row[start - offset + j] * scale * unit

        family = layout.families[index]
        if not _compute_posteriors(
            precision, gradient[:size], prior, family, factor, component_means, posteriors
        ):
            continue
        for pattern in range(PATTERN_COUNT):
            for k in range(_SIZE_COUNT):
                if posteriors[pattern, k] > 0:
                    responsibilities[family, pattern, k] += posteriors[pattern, k]
                    for i in range(size):
                        slopes[start + i] += posteriors[pattern, k] * component_means[pattern, k, i] * unit
    _update_prior(prior, responsibilities)


@compile_helper
def _compute_posteriors(
    precision: Floats,
    gradient: Floats,
    prior: SetPrior,
    family: int,
    factor: Floats,
    component_means: Floats,
    posteriors: Floats,
) -> bool:
    """Write each component's posterior probability and mean. Return False if the set has no data."""
    size = len(gradient)
    observed_count = 0
    for i in range(size):
        observed_count += precision[i, i] > _MIN_SUM_OF_SQUARES
    if not observed_count:
        return False
    has_views = family == Family.LINEAR.value or family == Family.SQUARED.value
    highest = -np.inf
    for pattern in range(PATTERN_COUNT):
        is_possible = pattern == _ALL_FEATURES or (
            has_views and pattern < size and precision[pattern, pattern] > _MIN_SUM_OF_SQUARES
        )
        for k in range(_SIZE_COUNT):
            weight = prior.pattern_weights[family, pattern] * prior.size_weights[family, k]
            posteriors[pattern, k] = -np.inf
            if not (is_possible and weight > 0):
                continue
            means = component_means[pattern, k]
            if pattern == _ALL_FEATURES:
                variance = EFFECT_SIZES[k] ** 2 / observed_count
                log_ratio = _solve_ridge(precision, gradient, variance, factor, means)
            else:
                for i in range(size):
                    means[i] = 0.0
                means[pattern], log_ratio = _solve_single_effect(
                    precision[pattern, pattern], gradient[pattern], EFFECT_SIZES[k]
                )
            posteriors[pattern, k] = log_ratio + np.log(weight)
            highest = max(highest, posteriors[pattern, k])
    total = 0.0
    for pattern in range(PATTERN_COUNT):
        for k in range(_SIZE_COUNT):
            posteriors[pattern, k] = np.exp(posteriors[pattern, k] - highest)
            total += posteriors[pattern, k]
    for pattern in range(PATTERN_COUNT):
        for k in range(_SIZE_COUNT):
            posteriors[pattern, k] /= total
    return True


@compile_helper
def _solve_single_effect(precision: float, gradient: float, size: float) -> tuple[float, float]:
    """Return the posterior mean and the log Bayes factor of one effect that is near `size` or -`size`."""
    variance = (SIZE_DEVIATION * size) ** 2
    inflation = 1 + variance * precision
    half_log_odds = size * gradient / inflation  # of a positive sign
    log_cosh = abs(half_log_odds) + np.log((1 + np.exp(-2 * abs(half_log_odds))) / 2)
    exponent = (variance * gradient**2 - size**2 * precision) / inflation
    mean = (size * np.tanh(half_log_odds) + variance * gradient) / inflation
    return mean, log_cosh + (exponent - np.log(inflation)) / 2


@compile_helper
def _solve_ridge(
    precision: Floats, gradient: Floats, variance: float, factor: Floats, means: Floats
) -> float:
    """Write the posterior `means` under independent priors of `variance`, and return the log Bayes factor."""
    size = len(gradient)
    for i in range(size):
        for j in range(i + 1):
            factor[i, j] = variance * precision[i, j] + (i == j)
    factorize_cholesky(factor, size)
    log_ratio = 0.0
    for i in range(size):
        remainder = gradient[i]
        for j in range(i):
            remainder -= factor[i, j] * means[j]
        means[i] = remainder / factor[i, i]
        log_ratio += variance * means[i] ** 2 / 2 - np.log(factor[i, i])
    for i in range(size - 1, -1, -1):
        remainder = variance * means[i]
        for j in range(i + 1, size):
            remainder -= factor[j, i] * means[j]
        means[i] = remainder / factor[i, i]
    return log_ratio


@compile_helper
def _update_prior(prior: SetPrior, responsibilities: Floats) -> None:
    """Set the weights to their posterior means. A set with no effect says nothing about the patterns."""
    for family in range(len(responsibilities)):
        size_weights = prior.size_weights[family]
        pattern_weights = prior.pattern_weights[family]
        size_total = prior.concentrations[family]
        pattern_total = PATTERN_CONCENTRATION
        for k in range(_SIZE_COUNT):
            size_weights[k] = size_total * prior.initial_size_weights[family, k]
        for pattern in range(PATTERN_COUNT):
            pattern_weights[pattern] = PATTERN_CONCENTRATION / PATTERN_COUNT
            for k in range(_SIZE_COUNT):
                responsibility = responsibilities[family, pattern, k]
                size_weights[k] += responsibility
                size_total += responsibility
                if k > 0:
                    pattern_weights[pattern] += responsibility
                    pattern_total += responsibility
        for k in range(_SIZE_COUNT):
            size_weights[k] /= size_total
        for pattern in range(PATTERN_COUNT):
            pattern_weights[pattern] /= pattern_total
