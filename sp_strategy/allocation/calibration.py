"""Calibration of a rule's scores: the slope of realised returns on predicted returns."""

from math import pi, sqrt
from typing import NamedTuple

import numpy as np
lazy from scipy.special import erfcx

from sp_strategy.core.arrays import Flags, Floats, Ints, compile_helper, compile_kernel
from sp_strategy.market.block import MarketBlock

RECORD_YEARS = 10.0
"""How long the scores' record is remembered."""
PRIOR_MOVE_SLOPE = 1.25
"""The scale of the half-normal prior on the share of an expected move that is realised. Its mean is 1."""
PRIOR_RELATIVE_SLOPE = 0.5
"""The same for differences between assets. Fitted to noise they change often, and trading them is costly."""
PRIOR_SHARPE = 1.0
"""The scale of the half-normal prior on the yearly Sharpe ratio of scores that are not expected moves."""
WINDOW_YEARS = 0.5
MIN_WINDOW_ROUNDS = 6


@compile_helper
def get_window_weight(round_count: float, round_years: float) -> float:
    """Return the weight of the latest of `round_count` rounds, each `round_years` long, in a recent mean."""
    return 1 / min(round_count, max(WINDOW_YEARS / round_years, MIN_WINDOW_ROUNDS))


class Position(NamedTuple):
    """Weights in some assets.

    Attributes:
        assets: The assets' indices.
        weights: The weight of each.
    """

    assets: Ints
    weights: Floats

    def compute_returns(self, returns: Floats) -> list[float]:
        """Return the position's return on each bar, from bars x all assets of `returns`."""
        return _compute_position_returns(self, returns).tolist()


NO_POSITION = Position(np.empty(0, np.int64), np.empty(0))


@compile_kernel
def _compute_position_returns(position: Position, returns: Floats) -> Floats:
    totals = np.zeros(len(returns))
    for bar in range(len(returns)):
        total = 0.0
        for index, asset in enumerate(position.assets):
            total += position.weights[index] * returns[bar, asset]
        totals[bar] = total
    return totals


@compile_kernel
def _compute_gap_return(
    position: Position, returns: Floats, opens: Floats, closes: Floats, fills_at_open: Flags
) -> float:
    """Return what a `position` earns from the last close to one bar's open, where orders fill at it."""
    total = 0.0
    for index, asset in enumerate(position.assets):
        if fills_at_open[asset]:
            total += position.weights[index] * ((1 + returns[asset]) * opens[asset] / closes[asset] - 1)
    return total


class ScoreCalibration:
    """Learns the slope of returns on scores, and the scores' usual strength.

    The slope is that of generalised least squares: the return of the ideal portfolio, which is the best one
    without costs or caps, over the return that the scores predicted for it.

    Args:
        is_relative: Whether only the differences between the assets' scores are traded.

    Attributes:
        usual_sharpe: The recent root mean square of the ideal portfolio's Sharpe ratio, for a slope of 1.
    """

    def __init__(self, is_relative: bool = False) -> None:
        self._prior_slope = PRIOR_RELATIVE_SLOPE if is_relative else PRIOR_MOVE_SLOPE
        self.usual_sharpe = 0.0
        self._round_count = 0
        self._ideal = NO_POSITION
        self._replaced_ideal: Position | None = None
        self._predicted_return = 0.0
        self._predicted_sum = 0.0
        self._realised_sum = 0.0

    def observe_returns(self, market: MarketBlock) -> None:
        """Add the ideal portfolio's record on the next bars of the `market`."""
        returns, _, bar_years = market.get_statistics()
        realised_returns = self._ideal.compute_returns(returns)
        if self._replaced_ideal is not None and len(returns):
            # An order that fills at the open misses the gap since the close, which the old weights earn.
            bar = returns[0], market.open[0], market.close[0], market.fills_at_open[0] & market.tradable[0]
            realised_returns[0] += _compute_gap_return(self._replaced_ideal, *bar)
            realised_returns[0] -= _compute_gap_return(self._ideal, *bar)
            self._replaced_ideal = None
        for realised, years in zip(realised_returns, bar_years.tolist(), strict=True):
            decay = max(1 - years / RECORD_YEARS, 0.5)
            self._realised_sum = decay * self._realised_sum + realised
            self._predicted_sum = decay * self._predicted_sum + self._predicted_return * years

    def observe_ideal(self, ideal: Position, sharpe: float, round_years: float) -> None:
        """Record one decision.

        Args:
            ideal: The ideal portfolio, for a slope and a risk aversion of 1.
            sharpe: Its yearly Sharpe ratio.
            round_years: The mean length of a round in years.
        """
        self._replaced_ideal = self._ideal
        self._ideal = ideal
        self._predicted_return = sharpe**2
        if sharpe or self._round_count:
            self._round_count += 1
            weight = get_window_weight(self._round_count, round_years)
            self.usual_sharpe = sqrt((1 - weight) * self.usual_sharpe**2 + weight * sharpe**2)

    def estimate_slope(self, is_expected_move: bool) -> float:
        """Return the slope's posterior mean. It is above 0, so that scores are never traded in reverse.

        Args:
            is_expected_move: Whether the scores are expected moves, whose scale means something.
        """
        prior_precision = (
            self._prior_slope**-2 if is_expected_move else (self.usual_sharpe / PRIOR_SHARPE) ** 2
        )
        precision = prior_precision + self._predicted_sum
        if not precision:
            return 1.0
        z_score = self._realised_sum / sqrt(precision)
        # The mean of a normal distribution that is truncated at 0.
        return max(z_score + sqrt(2 / pi) / float(erfcx(-z_score / sqrt(2))), 0.0) / sqrt(precision)
