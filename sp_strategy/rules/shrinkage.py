"""Linear regression with adaptive shrinkage, fitted from running sums.

A slope's prior is a mixture over effect sizes, from none to large, whose weights are learned from all the
slopes of its family. So one effect among sixty stands out, and thirty small ones all count. A fit is one
sweep of coordinate ascent, started from the previous fit.

Kim, Wang, Carbonetto and Stephens (2024), "A flexible empirical Bayes approach to multiple linear
regression, and connections with penalized regression", Journal of Machine Learning Research 25.
"""

from typing import NamedTuple

import numpy as np

from sp_strategy.core.arrays import Floats, compile_helper, compile_kernel
from sp_strategy.rules.weighting import approximate_exp

# The mixture's components: no effect, the positive sizes, the negative sizes, and one wide normal. An effect
# is per standard deviation of a feature, in units of a move's volatility.
_EFFECT_SIZES = 0.005 * 1.9 ** np.arange(7)
_COMPONENT_MEANS = np.concatenate([[0.0], _EFFECT_SIZES, -_EFFECT_SIZES, [0.0]])
_COMPONENT_VARIANCES = np.append((0.3 * _COMPONENT_MEANS[:-1]) ** 2, 0.5**2)
_OPPOSITE_COMPONENTS = np.r_[0, 8:15, 1:8, 15]
_COMPONENT_COUNT = len(_COMPONENT_MEANS)
_EXPONENT_OFFSET = 30.0
"""Keeps every exponent negative, and the widest component's likelihood clear of underflow."""
_MIN_SUM_OF_SQUARES = 1e-9
_FAMILY_COUNT = 2
ROW_BATCH = 4
"""The number of rows that `update_gram` adds in one pass over the matrix."""


class ShrunkFit(NamedTuple):
    """A regression's estimate and its prior.

    The first `len(prior_deviations)` slopes have normal priors. The rest alternate between two families, and
    differ from their prior mean by a draw from that family's mixture.

    Attributes:
        slopes: The posterior mean of each feature's slope.
        products: Each feature's sum of products with the target, x'y.
        prior_means: The prior mean of each slope.
        prior_deviations: The prior standard deviation of each slope that has a normal prior.
        mixture_weights: Families x components: the learned weights.
        initial_weights: Families x components: the weights before any data.
        concentration: The number of slopes that `initial_weights` count as.
    """

    slopes: Floats
    products: Floats
    prior_means: Floats
    prior_deviations: Floats
    mixture_weights: Floats
    initial_weights: Floats
    concentration: float

    @classmethod
    def create(
        cls, feature_count: int, normal_count: int, initial_weights: Floats, concentration: float
    ) -> ShrunkFit:
        """Return the fit before any data.

        Args:
            feature_count: The number of slopes.
            normal_count: The number of leading slopes that have normal priors.
            initial_weights: Families x components, each row from `build_mixture_weights`.
            concentration: The number of slopes that `initial_weights` count as.
        """
        return cls(
            slopes=np.zeros(feature_count),
            products=np.zeros(feature_count),
            prior_means=np.zeros(feature_count),
            prior_deviations=np.zeros(normal_count),
            mixture_weights=initial_weights.copy(),
            initial_weights=initial_weights.copy(),
            concentration=concentration,
        )


def build_mixture_weights(null_weight: float, size_ratio: float) -> Floats:
    """Return a prior weight for each of the mixture's components.

    Args:
        null_weight: The probability of no effect.
        size_ratio: The ratio of each effect size's weight to that of the next smaller size.
    """
    by_size = size_ratio ** np.arange(len(_EFFECT_SIZES) + 1)
    by_component = np.concatenate([by_size[:-1], by_size[:-1], by_size[-1:]])
    return np.append(null_weight, (1 - null_weight) * by_component / by_component.sum())


@compile_helper
def update_gram(gram: Floats, rows: Floats, row_count: int) -> None:
    """Add x'x of the first `row_count` rows to a block-diagonal Gram matrix.

    Args:
        gram: Features x block width. Row j holds feature j's products with the features of its own block.
        rows: Rows x features. The rows after `row_count`, up to a multiple of `ROW_BATCH`, are zeroed.
        row_count: The number of rows to add.
    """
    block_width = gram.shape[1]
    for row in range(row_count, -(-row_count // ROW_BATCH) * ROW_BATCH):
        for j in range(rows.shape[1]):
            rows[row, j] = 0.0
    for row in range(0, row_count, ROW_BATCH):
        for start in range(0, len(gram), block_width):
            stop = min(start + block_width, len(gram))
            a = rows[row, start:stop]
            b = rows[row + 1, start:stop]
            c = rows[row + 2, start:stop]
            d = rows[row + 3, start:stop]
            for j in range(len(a)):
                gram_row = gram[start + j]
                aj, bj, cj, dj = a[j], b[j], c[j], d[j]
                for k in range(len(a)):
                    gram_row[k] += aj * a[k] + bj * b[k] + cj * c[k] + dj * d[k]


@compile_kernel
def update_fit(fit: ShrunkFit, gram: Floats, gram_scale: float, noise_variances: Floats) -> None:
    """Run one sweep of coordinate ascent over the slopes, then update the mixture weights.

    Args:
        fit: The fit to update.
        gram: A block-diagonal Gram matrix, as in `update_gram`.
        gram_scale: The factor that turns `gram` into the x'x that matches `fit.products`.
        noise_variances: The variance of each of `fit.products`, per unit of x'x.
    """
    slopes = fit.slopes
    block_width = gram.shape[1]
    likelihoods = np.empty(_COMPONENT_COUNT)
    responsibilities = np.zeros((_FAMILY_COUNT, _COMPONENT_COUNT))
    for j in range(len(slopes)):
        start = j - j % block_width
        sum_of_squares = gram_scale * gram[j, j - start]
        prior_mean = fit.prior_means[j]
        if sum_of_squares < _MIN_SUM_OF_SQUARES:
            slopes[j] = prior_mean
            continue
        block_slopes = slopes[start : start + block_width]
        explained = 0.0
        for k in range(len(block_slopes)):
            explained += gram[j, k] * block_slopes[k]
        estimate = slopes[j] + (fit.products[j] - gram_scale * explained) / sum_of_squares - prior_mean
        error_variance = noise_variances[j] / sum_of_squares
        if j < len(fit.prior_deviations):
            prior_variance = fit.prior_deviations[j] ** 2
            slopes[j] = prior_mean + estimate * prior_variance / (prior_variance + error_variance)
            continue
        family = j % _FAMILY_COUNT
        effect = _compute_posterior(estimate, error_variance, fit.mixture_weights[family], likelihoods)
        slopes[j] = prior_mean + effect
        for k in range(_COMPONENT_COUNT):
            responsibilities[family, k] += likelihoods[k]
    _update_mixture_weights(fit, responsibilities)


@compile_helper
def _compute_posterior(
    estimate: float, error_variance: float, mixture_weights: Floats, probabilities: Floats
) -> float:
    """Return the effect's posterior mean, and write each component's posterior into `probabilities`."""
    total = 0.0
    effect = 0.0
    widest_exponent = estimate**2 / (2 * (_COMPONENT_VARIANCES[-1] + error_variance))
    for k in range(_COMPONENT_COUNT):
        precision = 1 / (_COMPONENT_VARIANCES[k] + error_variance)
        deviation = estimate - _COMPONENT_MEANS[k]
        exponent = min(widest_exponent - 0.5 * deviation**2 * precision - _EXPONENT_OFFSET, 0.0)
        probabilities[k] = mixture_weights[k] * np.sqrt(precision) * approximate_exp(exponent)
        total += probabilities[k]
        effect += probabilities[k] * (_COMPONENT_MEANS[k] + deviation * _COMPONENT_VARIANCES[k] * precision)
    for k in range(_COMPONENT_COUNT):
        probabilities[k] /= total
    return effect / total


@compile_helper
def _update_mixture_weights(fit: ShrunkFit, responsibilities: Floats) -> None:
    """Set the weights to their posterior means. Effects of opposite signs share one weight."""
    for family in range(_FAMILY_COUNT):
        total = fit.concentration
        for k in range(_COMPONENT_COUNT):
            total += responsibilities[family, k]
        for k in range(_COMPONENT_COUNT):
            observed = (responsibilities[family, k] + responsibilities[family, _OPPOSITE_COMPONENTS[k]]) / 2
            prior = fit.concentration * fit.initial_weights[family, k]
            fit.mixture_weights[family, k] = (observed + prior) / total
