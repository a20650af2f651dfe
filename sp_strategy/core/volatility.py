"""An online estimate of each asset's recent volatility."""

from typing import NamedTuple

import numpy as np

from sp_strategy.core.arrays import Floats, compile_helper

SHORT_WINDOW = 25.0
LONG_WINDOW = 2500.0
LONG_WINDOW_WEIGHT = 0.2
MIN_OBSERVATIONS = 5
DEVIATION_PER_MEAN_ABSOLUTE = 1.33
"""The ratio of a standard deviation to a mean absolute value, for fat-tailed returns."""


class VolatilityState(NamedTuple):
    """Running means of absolute returns, by asset. Unlike squares, they let no one return dominate."""

    short_mean: Floats
    long_mean: Floats
    observation_count: Floats

    @classmethod
    def create(cls, asset_count: int) -> VolatilityState:
        """Return the state before any observation."""
        return cls(*np.zeros((3, asset_count)))


@compile_helper
def update_volatility(state: VolatilityState, asset: int, value: float) -> None:
    """Add one return. Zeros before an asset's first price change are padding, and are ignored."""
    if value == 0 and state.observation_count[asset] == 0:
        return
    state.observation_count[asset] += 1
    count = state.observation_count[asset]
    state.short_mean[asset] += (abs(value) - state.short_mean[asset]) / min(count, SHORT_WINDOW)
    state.long_mean[asset] += (abs(value) - state.long_mean[asset]) / min(count, LONG_WINDOW)


@compile_helper
def get_volatility(state: VolatilityState, asset: int) -> float:
    """Return the standard deviation of one return, or NaN before `MIN_OBSERVATIONS`."""
    if state.observation_count[asset] < MIN_OBSERVATIONS:
        return np.nan
    mean = (1 - LONG_WINDOW_WEIGHT) * state.short_mean[asset] + LONG_WINDOW_WEIGHT * state.long_mean[asset]
    return float(DEVIATION_PER_MEAN_ABSOLUTE * mean)
