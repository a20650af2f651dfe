"""One round's contribution to a generalised least-squares regression across the assets.

The residuals' covariance is taken to be the sum of a diagonal, one factor for each group, the risk model's
factors, and a large common factor that acts as the round's intercept. Its inverse is applied through the
Woodbury identity, so the work is linear in the number of assets.
"""

from typing import NamedTuple

import numpy as np

from sp_strategy.core.arrays import Floats, Ints, compile_helper, compile_kernel
from sp_strategy.core.risk_model import Correlations
from sp_strategy.rules.set_shrinkage import factorize_cholesky

# Loadings, in units of a move's volatility.
GROUP_LOADING = 0.3
INTERCEPT_LOADING = 3.0
RISK_MODEL_WEIGHT = 0.5
"""Estimates from the moves alone are noisy, so loadings shrink toward 0 and specific variances toward 1."""


class RunningSums(NamedTuple):
    """Sums over rounds, weighted by the inverse of the residuals' covariance.

    Attributes:
        gram: Features x partition width. Row j holds feature j's products with those of its partition.
        gradients: Each feature's product with the residual.
        squared_gradients: The sum of the square of each round's gradient.
    """

    gram: Floats
    gradients: Floats
    squared_gradients: Floats


@compile_kernel
def add_cross_section(
    sums: RunningSums,
    features: Floats,
    residuals: Floats,
    assets: Ints,
    groups: Ints,
    correlations: Correlations,
    partition_bounds: Ints,
) -> None:
    """Add one round's observations to the sums.

    Args:
        sums: The sums to update.
        features: Observations x features. It is overwritten.
        residuals: Each observation's scaled move less its forecast.
        assets: Each observation's asset.
        groups: Each asset's group.
        correlations: The risk model, by asset.
        partition_bounds: The first feature of each diagonal block of the Gram matrix, then the feature count.
    """
    factor_count = correlations.loadings.shape[1] + 1
    # Each column of `columns` is a factor's loadings, but for the last, which is the residuals.
    columns = np.empty((len(assets), factor_count + 1))
    row_weights = np.empty(len(assets))
    row_groups = np.empty(len(assets), np.int64)
    for row, asset in enumerate(assets):
        variance = 1 + RISK_MODEL_WEIGHT * (correlations.specific_variances[asset] - 1)
        row_weights[row] = 1 / np.sqrt(variance)
        row_groups[row] = groups[asset]
        for k in range(factor_count - 1):
            columns[row, k] = RISK_MODEL_WEIGHT * correlations.loadings[asset, k]
        columns[row, factor_count - 1] = INTERCEPT_LOADING
        columns[row, factor_count] = residuals[row]
    _whiten_by_group(columns, row_weights, row_groups)
    _whiten_by_group(features, row_weights, row_groups)

    # After this elimination the last row of `exposures` is the gradient, and the others are the part of the
    # features that the factors explain.
    factor = np.dot(columns.T, columns)
    exposures = np.dot(columns.T, features)
    for k in range(factor_count + 1):
        factor[k, k] += 1.0
    factorize_cholesky(factor, factor_count + 1)
    factor[factor_count, factor_count] = 1.0
    _substitute_forward(factor, exposures)
    for j in range(features.shape[1]):
        sums.gradients[j] += exposures[factor_count, j]
        sums.squared_gradients[j] += exposures[factor_count, j] ** 2

    for partition in range(len(partition_bounds) - 1):
        start = partition_bounds[partition]
        stop = partition_bounds[partition + 1]
        _add_products(sums.gram[start:stop], features, start, 1.0)
        _add_products(sums.gram[start:stop], exposures[:factor_count], start, -1.0)


@compile_kernel
def _whiten_by_group(matrix: Floats, row_weights: Floats, row_groups: Ints) -> None:
    """Multiply `matrix` by an inverse square root of the covariance of the diagonal and the group factors."""
    group_count = 0
    for group in row_groups:
        group_count = max(group_count, group + 1)
    weight_sums = np.zeros(group_count)
    column_sums = np.zeros((group_count, matrix.shape[1]))
    for row, group in enumerate(row_groups):
        weight = row_weights[row] ** 2
        weight_sums[group] += weight
        for j in range(matrix.shape[1]):
            column_sums[group, j] += weight * matrix[row, j]
    for row, group in enumerate(row_groups):
        shrinkage = (1 - 1 / np.sqrt(1 + GROUP_LOADING**2 * weight_sums[group])) / weight_sums[group]
        weight = row_weights[row]
        for j in range(matrix.shape[1]):
            matrix[row, j] = weight * (matrix[row, j] - shrinkage * column_sums[group, j])


@compile_helper
def _substitute_forward(lower: Floats, right_sides: Floats) -> None:
    """Overwrite `right_sides` with the solution of the lower-triangular system."""
    for i in range(len(lower)):
        solution = right_sides[i]
        for k in range(i):
            earlier = right_sides[k]
            coefficient = lower[i, k]
            for j in range(len(solution)):
                solution[j] -= coefficient * earlier[j]
        reciprocal = 1 / lower[i, i]
        for j in range(len(solution)):
            solution[j] *= reciprocal


@compile_kernel
def _add_products(gram: Floats, matrix: Floats, first_column: int, sign: float) -> None:
    """Add `sign` times x'x to `gram`, where x is `len(gram)` columns of `matrix` from `first_column` on."""
    width = len(gram)
    block = matrix
    if width < matrix.shape[1]:
        block = np.empty((len(matrix), width))
        for row in range(len(matrix)):
            for j in range(width):
                block[row, j] = matrix[row, first_column + j]
    products = np.dot(block.T, block)
    for i in range(width):
        for j in range(width):
            gram[i, j] += sign * products[i, j]
