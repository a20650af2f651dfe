"""The no-trade band, which turns expected moves into scores that change only when a trade pays its cost."""

from typing import NamedTuple

import numpy as np

from sp_strategy.core.arrays import Floats, as_float_array, compile_kernel

CHANGE_WINDOW = 100.0
"""The number of rounds in the running mean of a forecast's squared change."""
LINEAR_WIDTH_FACTOR = 0.8
CUBE_ROOT_WIDTH_FACTOR = 0.78


class BandState(NamedTuple):
    """The band's state, by asset.

    Attributes:
        score: The latest score, before clipping.
        previous_forecast: The latest expected move.
        mean_squared_change: The running mean of the expected move's squared change in a round.
        observation_count: The number of rounds in that mean, up to `CHANGE_WINDOW`.
    """

    score: Floats
    previous_forecast: Floats
    mean_squared_change: Floats
    observation_count: Floats


class NoTradeBand:
    """Keeps each asset's score unchanged while it is within a band around the expected move.

    With a relative cost `c`, and `j` the mean squared change of the expected move in a round, the band's
    half-width is the smaller of `0.8 c` and `0.78 (c j)^(1/3)`. The first suits a forecast that lasts one
    round, which must clear the whole cost. The second is the small-cost optimum for a persistent forecast.

    Args:
        asset_count: The number of assets.

    >>> NoTradeBand(1).advance(np.array([[0.5], [0.45], [3.0]]), np.full((3, 1), 0.1)).ravel()
    array([0.42, 0.42, 1.  ])
    """

    def __init__(self, asset_count: int) -> None:
        self._state = BandState(*np.zeros((len(BandState._fields), asset_count)))

    def advance(self, expected_moves: Floats, relative_costs: Floats) -> Floats:
        """Apply the band to the next block of rounds.

        Args:
            expected_moves: Rounds x assets, in units of each asset's move volatility. NaN is no forecast,
                and leaves that asset's state unchanged.
            relative_costs: Rounds x assets: an order's cost divided by the move volatility. NaN is no cost.

        Returns:
            Rounds x assets of scores in [-1, 1], NaN where `expected_moves` is NaN.
        """
        return _apply_no_trade_band(
            as_float_array(expected_moves), as_float_array(relative_costs), self._state
        )


@compile_kernel
def _apply_no_trade_band(expected_moves: Floats, relative_costs: Floats, state: BandState) -> Floats:
    scores = np.full(expected_moves.shape, np.nan)
    for row in range(expected_moves.shape[0]):
        for asset in range(expected_moves.shape[1]):
            forecast = expected_moves[row, asset]
            if np.isnan(forecast):
                continue
            count = min(state.observation_count[asset] + 1, CHANGE_WINDOW)
            squared_change = (forecast - state.previous_forecast[asset]) ** 2
            state.mean_squared_change[asset] += (squared_change - state.mean_squared_change[asset]) / count
            state.observation_count[asset] = count
            state.previous_forecast[asset] = forecast

            cost = relative_costs[row, asset]
            half_width = 0.0
            if cost > 0:
                cube_root = np.cbrt(cost * state.mean_squared_change[asset])
                half_width = min(LINEAR_WIDTH_FACTOR * cost, CUBE_ROOT_WIDTH_FACTOR * cube_root)
            state.score[asset] = min(max(state.score[asset], forecast - half_width), forecast + half_width)
            scores[row, asset] = min(max(state.score[asset], -1.0), 1.0)
    return scores
