"""The online regression of the assets' mean move on their mean features, behind `expected-return`.

A slope is the sum of a persistent part, fitted to all the past, and a transient part, fitted to the recent
residuals, which follows a signal that stops or starts working.
"""

from typing import NamedTuple

import numpy as np

from sp_strategy.core.arrays import Floats, Ints, compile_helper, compile_kernel
from sp_strategy.rules.shrinkage import ROW_BATCH, ShrunkFit, build_mixture_weights, update_fit, update_gram

DRIFT_FEATURE = 0
"""The index of the constant feature."""
BLEND_FEATURE = 1
"""The index of the equal blend of the signals whose directions are known."""
FIRST_SIGNAL_FEATURE = 2
"""From this index on, each signal has two features: its value and its square."""

# Normal priors, as yearly Sharpe ratios.
DRIFT_PRIOR_MEAN = 0.25
DRIFT_PRIOR_DEVIATION = 0.1
BLEND_PRIOR_MEAN = 0.5
BLEND_PRIOR_DEVIATION = 0.4

PERSISTENT_CONCENTRATION = 8.0
TRANSIENT_CONCENTRATION = 20.0
TRANSIENT_DECAY = 1 - 1 / 2000
PRIOR_PSEUDO_COUNT = 10.0
"""The number of rounds of unit variance from which each noise estimate starts."""
MAX_REFIT_INTERVAL = 10.0
GRAM_BLOCK_WIDTH = 256
"""Features count as correlated only within blocks of this size, so that the work is linear in their count."""


class MixturePrior(NamedTuple):
    """Initial mixture weights. Each field has a row for the values and a row for their squares."""

    persistent: Floats
    transient: Floats


_RARE_EFFECTS = build_mixture_weights(0.95, 0.9)
_VERY_RARE_EFFECTS = build_mixture_weights(0.97, 0.8)
SINGLE_ASSET_PRIOR = MixturePrior(
    persistent=np.array([build_mixture_weights(0.5, 1.15), _RARE_EFFECTS]),
    transient=np.array([build_mixture_weights(0.8, 0.8), _VERY_RARE_EFFECTS]),
)
MULTI_ASSET_PRIOR = MixturePrior(
    persistent=np.array([build_mixture_weights(0.8, 0.5), _VERY_RARE_EFFECTS]),
    transient=np.array([build_mixture_weights(0.9, 0.6), _VERY_RARE_EFFECTS]),
)
"""Narrower, since it describes differences from the slopes that the cross-section has shown."""


class Regression(NamedTuple):
    """The running sums and fits. A vector has an entry for each feature, and a counter has one element.

    Attributes:
        slopes: The sum of the persistent and the transient slopes.
        persistent: The fit to all past moves.
        transient: The fit to the persistent fit's recent residuals.
        gram: The block-diagonal x'x.
        sums_of_squares: The diagonal of x'x.
        squared_gradients: The sum over rounds of the square of each feature times the residual.
        queued_rows: Rows of features that have yet to be added to `gram`.
        queued_count: The number of those rows.
        round_count: The number of training rounds.
        decayed_round_count: The same count, decayed by `TRANSIENT_DECAY`.
        next_refit: The `round_count` at which the next fit is due.
    """

    slopes: Floats
    persistent: ShrunkFit
    transient: ShrunkFit
    gram: Floats
    sums_of_squares: Floats
    squared_gradients: Floats
    queued_rows: Floats
    queued_count: Ints
    round_count: Floats
    decayed_round_count: Floats
    next_refit: Floats

    @classmethod
    def create(cls, feature_count: int) -> Regression:
        """Return a regression on `feature_count` features, with no data and `SINGLE_ASSET_PRIOR`."""
        sizes = feature_count, FIRST_SIGNAL_FEATURE
        return cls(
            slopes=np.zeros(feature_count),
            persistent=ShrunkFit.create(*sizes, SINGLE_ASSET_PRIOR.persistent, PERSISTENT_CONCENTRATION),
            transient=ShrunkFit.create(*sizes, SINGLE_ASSET_PRIOR.transient, TRANSIENT_CONCENTRATION),
            gram=np.zeros((feature_count, min(feature_count, GRAM_BLOCK_WIDTH))),
            sums_of_squares=np.zeros(feature_count),
            squared_gradients=np.zeros(feature_count),
            queued_rows=np.zeros((ROW_BATCH, feature_count)),
            queued_count=np.zeros(1, np.int64),
            round_count=np.zeros(1),
            decayed_round_count=np.zeros(1),
            next_refit=np.zeros(1),
        )

    def set_prior(self, prior: MixturePrior) -> None:
        """Restart both fits' mixture weights from `prior`."""
        for fit, weights in zip((self.persistent, self.transient), prior, strict=True):
            fit.initial_weights[:] = weights
            fit.mixture_weights[:] = weights


@compile_helper
def add_observation(regression: Regression, features: Floats, move: float) -> None:
    """Add one round to the running sums.

    Args:
        regression: The regression to update.
        features: The round's features.
        move: Its move, in units of its volatility.
    """
    slopes = regression.persistent.slopes
    queued_row = regression.queued_rows[regression.queued_count[0]]
    residual = move
    for j in range(len(features)):
        residual -= slopes[j] * features[j]
        queued_row[j] = features[j]

    # Each block of the Gram matrix is fitted to what the other blocks leave unexplained.
    block_width = regression.gram.shape[1]
    for start in range(0, len(features), block_width):
        block = features[start : start + block_width]
        block_slopes = slopes[start:]
        products = regression.persistent.products[start:]
        block_forecast = 0.0
        for j in range(len(block)):
            block_forecast += block_slopes[j] * block[j]
        for j in range(len(block)):
            products[j] += block[j] * (residual + block_forecast)

    recent_products = regression.transient.products
    for j in range(len(features)):
        gradient = features[j] * residual
        recent_products[j] = TRANSIENT_DECAY * recent_products[j] + gradient
        regression.squared_gradients[j] += gradient**2
        regression.sums_of_squares[j] += features[j] ** 2
    regression.round_count[0] += 1
    regression.decayed_round_count[0] = TRANSIENT_DECAY * regression.decayed_round_count[0] + 1
    regression.queued_count[0] += 1
    if regression.queued_count[0] == ROW_BATCH or is_refit_due(regression):
        update_gram(regression.gram, regression.queued_rows, regression.queued_count[0])
        regression.queued_count[0] = 0


@compile_helper
def is_refit_due(regression: Regression) -> bool:
    """Return whether `regression` has had enough training rounds since its last fit."""
    return bool(regression.round_count[0] >= regression.next_refit[0])


@compile_kernel
def refit_regression(regression: Regression, years_per_round: float) -> None:
    """Update the slopes.

    Args:
        regression: The regression to update.
        years_per_round: The mean length of a round, which scales the normal priors.
    """
    round_count = regression.round_count[0]
    regression.next_refit[0] = round_count + min(round_count / 20, MAX_REFIT_INTERVAL)
    noise_variances = np.empty(len(regression.slopes))
    for j in range(len(noise_variances)):
        observed = 1.0
        if regression.sums_of_squares[j] > 0:
            observed = regression.squared_gradients[j] / regression.sums_of_squares[j]
        noise_variances[j] = (observed * round_count + PRIOR_PSEUDO_COUNT) / (
            round_count + PRIOR_PSEUDO_COUNT
        )

    sharpe_unit = np.sqrt(years_per_round)
    persistent = regression.persistent
    persistent.prior_means[DRIFT_FEATURE] = DRIFT_PRIOR_MEAN * sharpe_unit
    persistent.prior_means[BLEND_FEATURE] = BLEND_PRIOR_MEAN * sharpe_unit
    persistent.prior_deviations[DRIFT_FEATURE] = DRIFT_PRIOR_DEVIATION * sharpe_unit
    persistent.prior_deviations[BLEND_FEATURE] = BLEND_PRIOR_DEVIATION * sharpe_unit
    update_fit(persistent, regression.gram, 1.0, noise_variances)

    transient = regression.transient
    transient.prior_deviations[BLEND_FEATURE] = BLEND_PRIOR_DEVIATION * sharpe_unit / 2
    recent_fraction = regression.decayed_round_count[0] / max(round_count, 1.0)
    update_fit(transient, regression.gram, recent_fraction, noise_variances)
    for j in range(len(regression.slopes)):
        regression.slopes[j] = persistent.slopes[j] + transient.slopes[j]
