"""The part of `expected-return`'s forecast that all the assets share. With one asset it is the whole."""

from typing import NamedTuple

import numpy as np

from sp_strategy.core.arrays import AnyArray, Flags, Floats, compile_helper, compile_kernel
from sp_strategy.core.rounds import NO_ROW
from sp_strategy.rules.features import MAX_FEATURE, SQUARE_SCALE, ForecastBlock
from sp_strategy.rules.regression import (
    BLEND_FEATURE,
    DRIFT_FEATURE,
    FIRST_SIGNAL_FEATURE,
    Regression,
    add_observation,
    is_refit_due,
    refit_regression,
)


class FeatureScales(NamedTuple):
    """What scales each signal to a unit mean square. The last entry of each array is the blend's.

    Attributes:
        directions: Each signal's known sign, or 0. It has no entry for the blend.
        observation_counts: The number of training values.
        sums_of_squares: The sum of their squares.
        factors: The reciprocal of their root mean square at the latest fit, or 0 before any.
    """

    directions: Floats
    observation_counts: Floats
    sums_of_squares: Floats
    factors: Floats


class MarketModel(NamedTuple):
    """The state of the regression of the mean move on the mean features.

    Attributes:
        regression: Its running sums and slopes.
        scales: The features' scales.
        latest_features: Assets x features, at each asset's latest round with ballots.
        latest_relative_forecasts: Each asset's cross-sectional forecast at that round.
        is_active: Whether the asset is available and its latest round had ballots. An asset whose market is
            closed stays active, and counts in the means at its latest values.
    """

    regression: Regression
    scales: FeatureScales
    latest_features: Floats
    latest_relative_forecasts: Floats
    is_active: Flags

    @classmethod
    def create(cls, asset_count: int, directions: Floats) -> MarketModel:
        """Return the state before any round.

        Args:
            asset_count: The number of assets.
            directions: Each signal's known sign, or 0.
        """
        feature_count = FIRST_SIGNAL_FEATURE + 2 * len(directions)
        statistics = np.zeros((3, len(directions) + 1))
        statistics[:, -1] = 1.0
        return cls(
            regression=Regression.create(feature_count),
            scales=FeatureScales(directions, *statistics),
            latest_features=np.zeros((asset_count, feature_count)),
            latest_relative_forecasts=np.zeros(asset_count),
            is_active=np.zeros(asset_count, bool),
        )

    def compute_surprises(self) -> tuple[float, Floats]:
        """Return the drift, and what each signal adds to the active assets' mean forecast."""
        slopes = self.regression.slopes
        directions = self.scales.directions
        features = self.latest_features[self.is_active].sum(axis=0) / max(int(self.is_active.sum()), 1)
        blend_weights = directions * self.scales.factors[-1] / max(np.abs(directions).sum(), 1)
        through_blend = slopes[BLEND_FEATURE] * blend_weights * features[FIRST_SIGNAL_FEATURE::2]
        direct = (slopes * features)[FIRST_SIGNAL_FEATURE:].reshape(-1, 2).sum(axis=1)
        return slopes[DRIFT_FEATURE], direct + through_blend


@compile_kernel
def add_market_forecasts(
    model: MarketModel, block: ForecastBlock, start: int, stop: int, relative_slopes: Floats, weights: Floats
) -> None:
    """Train on some rounds, and shift each round's forecasts so that their mean is the market forecast.

    Args:
        model: The model to update.
        block: The rounds. Its forecasts become NaN where an asset has no ballots.
        start: The first round to process.
        stop: The round after the last.
        relative_slopes: Signals x 2: the cross-sectional model's linear and other effects, for `weights`.
        weights: Receives round t's signed weight of each signal in row `t % len(weights)`.
    """
    rounds = block.rounds
    regression = model.regression
    scales = model.scales
    round_count, asset_count = rounds.moves.shape
    first_row = len(rounds.values) - round_count
    features, mean_features = np.empty((2, len(regression.slopes)))
    for t in range(start, stop):
        _train_on_round(model, block, t, features, mean_features)
        if is_refit_due(regression):
            for i in range(len(scales.factors)):
                if scales.sums_of_squares[i]:
                    scales.factors[i] = np.sqrt(scales.observation_counts[i] / scales.sums_of_squares[i])
            refit_regression(regression, rounds.years[t])

        total_shift = 0.0
        active_count = 0
        for asset in range(asset_count):
            if block.has_ballots[first_row + t, asset]:
                model.is_active[asset] = True
                model.latest_relative_forecasts[asset] = block.forecasts[t, asset]
                _build_features(rounds.values[first_row + t, asset], scales, model.latest_features[asset])
            elif not rounds.available[t, asset] or rounds.taught[t, asset] != NO_ROW:
                model.is_active[asset] = False
            if model.is_active[asset]:
                active_count += 1
                market_forecast = 0.0
                for j in range(len(features)):
                    market_forecast += regression.slopes[j] * model.latest_features[asset, j]
                total_shift += market_forecast - model.latest_relative_forecasts[asset]
        for asset in range(asset_count):
            if block.has_ballots[first_row + t, asset]:
                block.forecasts[t, asset] += total_shift / active_count
            else:
                block.forecasts[t, asset] = np.nan
        if len(weights) > 1 or t == round_count - 1:
            _compute_signal_weights(regression.slopes, relative_slopes, scales, weights[t % len(weights)])


@compile_helper
def _train_on_round(
    model: MarketModel, block: ForecastBlock, t: int, features: Floats, mean_features: Floats
) -> None:
    """Add the mean of the moves that round `t` reveals. `features` and `mean_features` are scratch."""
    scales = model.scales
    observation_count = 0
    active_count = 0
    total_move = 0.0
    for j in range(len(features)):
        mean_features[j] = 0.0
    for asset in range(len(model.is_active)):
        active_count += model.is_active[asset]
        row = block.rounds.taught[t, asset]
        if row == NO_ROW or not block.has_ballots[row, asset]:
            continue
        values = block.rounds.values[row, asset]
        for i in range(len(values)):
            scales.observation_counts[i] += 0.0 if np.isnan(values[i]) else 1.0
            scales.sums_of_squares[i] += 0.0 if np.isnan(values[i]) else values[i] ** 2
        if np.isnan(block.scaled_moves[t, asset]):
            continue
        _build_features(values, scales, features)
        scales.observation_counts[-1] += 1
        scales.sums_of_squares[-1] += (features[BLEND_FEATURE] / scales.factors[-1]) ** 2
        observation_count += 1
        total_move += block.scaled_moves[t, asset]
        for j in range(len(features)):
            mean_features[j] += features[j]
    if observation_count:
        # The mean of a few assets, as when most markets are closed, gets less weight.
        weight = np.sqrt(observation_count / max(active_count, observation_count)) / observation_count
        for j in range(len(features)):
            mean_features[j] *= weight
        add_observation(model.regression, mean_features, total_move * weight)


@compile_helper
def _build_features(values: AnyArray, scales: FeatureScales, features: Floats) -> None:
    """Write the constant, the blend, and each of `values` with its square. An absent value gives zeros."""
    blend = 0.0
    directed_count = 0.0
    for i in range(len(values)):
        is_present = 0.0 if np.isnan(values[i]) else 1.0
        factor = scales.factors[i] if scales.factors[i] else 1 / max(abs(values[i]), 1e-300)
        value = min(max(values[i] * factor, -MAX_FEATURE), MAX_FEATURE) if is_present else 0.0
        features[FIRST_SIGNAL_FEATURE + 2 * i] = value
        features[FIRST_SIGNAL_FEATURE + 2 * i + 1] = is_present * (value**2 - 1) * SQUARE_SCALE
        blend += scales.directions[i] * value
        directed_count += is_present * abs(scales.directions[i])
    features[DRIFT_FEATURE] = 1.0
    features[BLEND_FEATURE] = blend / max(directed_count, 1.0) * scales.factors[-1]


@compile_helper
def _compute_signal_weights(
    slopes: Floats, relative_slopes: Floats, scales: FeatureScales, weights: Floats
) -> None:
    """Write the size of each signal's effect at both levels, with the sign of its linear part."""
    directed_count = 0.0
    for direction in scales.directions:
        directed_count += abs(direction)
    blend_slope = slopes[BLEND_FEATURE] * scales.factors[-1] / max(directed_count, 1.0)
    for i in range(len(scales.directions)):
        j = FIRST_SIGNAL_FEATURE + 2 * i
        linear = slopes[j] + blend_slope * scales.directions[i] + relative_slopes[i, 0]
        weights[i] = np.sqrt(linear**2 + slopes[j + 1] ** 2 + relative_slopes[i, 1] ** 2)
        if linear < 0:
            weights[i] = -weights[i]
