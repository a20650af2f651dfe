"""A Bayesian average of small logistic regressions, which turns several features into one probability.

The joint model regresses the outcome on all the features. Each single model uses one, so the average
converges quickly where one is enough. The last feature is always 1, and its single model is the base rate.
Every model keeps a Gaussian posterior of its coefficients, updated as in an extended Kalman filter. Models
are weighted by their likelihood, and each round moves a little weight back to the prior, so none reaches 0.
"""

from typing import NamedTuple

import numpy as np

from sp_strategy.core.arrays import Floats, compile_helper

_JOINT_PRIOR_WEIGHT = 0.5
# A single model trusts its feature's own threshold, and the joint model may move it.
_SINGLE_INTERCEPT_VARIANCE = 0.01
_JOINT_INTERCEPT_VARIANCE = 0.2
_JOINT_SLOPE_VARIANCE = 0.05
# The share of a prior variance that is added each round, so that coefficients can drift.
_DRIFT = 1e-4
# Round t moves this share of the weight, divided by t, back to the prior.
_RESET_SHARE = 0.2
# No single round can rule a model out.
_MIN_LIKELIHOOD = 1e-4


class Mixture(NamedTuple):
    """The models. Arrays by model have an element for each single model, and a last for the joint model.

    Attributes:
        prior_weights: By model: its prior probability.
        weights: By model: its posterior probability.
        probabilities: By model: its latest forecast.
        dampings: By model: the factor by which uncertainty shrank that forecast's log-odds.
        intercepts: Each single model's intercept.
        slopes: Each single model's slope.
        intercept_variances: The variance of each intercept.
        covariances: The covariance of each intercept with its slope.
        slope_variances: The variance of each slope.
        joint_coefficients: The joint model's coefficients.
        joint_covariance: Their covariance matrix.
        joint_gains: That matrix times the latest features.
    """

    prior_weights: Floats
    weights: Floats
    probabilities: Floats
    dampings: Floats
    intercepts: Floats
    slopes: Floats
    intercept_variances: Floats
    covariances: Floats
    slope_variances: Floats
    joint_coefficients: Floats
    joint_covariance: Floats
    joint_gains: Floats


def create_mixture(single_slopes: Floats, joint_slopes: Floats) -> Mixture:
    """Return the prior. Each argument has an element for every feature but the constant.

    Args:
        single_slopes: Each single model's prior slope, which is also that slope's standard deviation. The
            model's prior weight is in proportion to its square.
        joint_slopes: The joint model's prior slopes.
    """
    slope_variances = np.append(single_slopes**2, 1)
    coefficients = np.append(joint_slopes, 0)
    feature_count = len(coefficients)
    joint_variances = np.append(np.full(len(joint_slopes), _JOINT_SLOPE_VARIANCE), _JOINT_INTERCEPT_VARIANCE)
    weights = np.append(
        (1 - _JOINT_PRIOR_WEIGHT) * slope_variances / slope_variances.sum(), _JOINT_PRIOR_WEIGHT
    )
    return Mixture(
        prior_weights=weights,
        weights=weights.copy(),
        probabilities=np.zeros(feature_count + 1),
        dampings=np.zeros(feature_count + 1),
        intercepts=np.zeros(feature_count),
        slopes=np.append(single_slopes, 0),
        intercept_variances=np.full(feature_count, _SINGLE_INTERCEPT_VARIANCE),
        covariances=np.zeros(feature_count),
        slope_variances=slope_variances,
        joint_coefficients=coefficients,
        joint_covariance=np.outer(coefficients, coefficients) + np.diag(joint_variances),
        joint_gains=np.zeros(feature_count),
    )


@compile_helper
def forecast_probability(mixture: Mixture, features: Floats) -> float:
    """Return the probability of up given `features`, and leave in `mixture` what `update_models` needs."""
    feature_count = len(features)
    log_odds = variance = probability = 0.0
    for feature in range(feature_count):
        gain = 0.0
        for other in range(feature_count):
            gain += mixture.joint_covariance[feature, other] * features[other]
        mixture.joint_gains[feature] = gain
        variance += gain * features[feature]
        log_odds += mixture.joint_coefficients[feature] * features[feature]
    for model in range(feature_count, -1, -1):  # the joint model comes first, with the sums above
        if model < feature_count:
            x = features[model]
            log_odds = mixture.intercepts[model] + mixture.slopes[model] * x
            slope_terms = 2 * mixture.covariances[model] + x * mixture.slope_variances[model]
            variance = mixture.intercept_variances[model] + x * slope_terms
        # Uncertainty in the coefficients pulls a forecast towards a half (the probit approximation).
        damping = 1 / np.sqrt(1 + np.pi / 8 * variance)
        mixture.dampings[model] = damping
        mixture.probabilities[model] = 1 / (1 + np.exp(-log_odds * damping))
        probability += mixture.weights[model] * mixture.probabilities[model]
    return probability


@compile_helper
def compute_importance(mixture: Mixture, feature: int) -> float:
    """Return the absolute value of the slope on a `feature`, averaged over the models of `mixture`."""
    joint_part = mixture.weights[-1] * mixture.joint_coefficients[feature]
    return float(abs(joint_part + mixture.weights[feature] * mixture.slopes[feature]))


@compile_helper
def update_models(mixture: Mixture, features: Floats, outcome: float, round_count: float) -> None:
    """Teach `mixture` the `outcome` of the `features` just forecast, which followed `round_count` rounds."""
    feature_count = len(features)
    total_weight = gradient = curvature = 0.0
    for model in range(feature_count + 1):  # the joint model comes last, and leaves its derivatives for below
        probability = mixture.probabilities[model]
        mixture.weights[model] *= abs(1 - outcome - probability) + _MIN_LIKELIHOOD
        total_weight += mixture.weights[model]
        gradient = (outcome - probability) * mixture.dampings[model]
        curvature = probability * (1 - probability) * mixture.dampings[model] ** 2
        if model < feature_count:
            intercept_gain = mixture.intercept_variances[model] + mixture.covariances[model] * features[model]
            slope_gain = mixture.covariances[model] + mixture.slope_variances[model] * features[model]
            mixture.intercepts[model] += gradient * intercept_gain
            mixture.slopes[model] += gradient * slope_gain
            mixture.intercept_variances[model] += (
                _DRIFT * _SINGLE_INTERCEPT_VARIANCE - curvature * intercept_gain**2
            )
            mixture.covariances[model] -= curvature * intercept_gain * slope_gain
            mixture.slope_variances[model] += _DRIFT * (model < feature_count - 1) - curvature * slope_gain**2
    for feature in range(feature_count):
        gain = mixture.joint_gains[feature]
        mixture.joint_coefficients[feature] += gradient * gain
        for other in range(feature_count):
            mixture.joint_covariance[feature, other] -= curvature * gain * mixture.joint_gains[other]
        mixture.joint_covariance[feature, feature] += _DRIFT * _JOINT_SLOPE_VARIANCE
    reset_share = _RESET_SHARE / (round_count + 2)
    for model in range(feature_count + 1):
        posterior = (1 - reset_share) * mixture.weights[model] / total_weight
        mixture.weights[model] = posterior + reset_share * mixture.prior_weights[model]
