"""The inputs and targets that the rules which learn from moves share."""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from sp_strategy.core.arrays import Flags, Floats, compile_helper, compile_kernel
from sp_strategy.core.rounds import Rounds
from sp_strategy.core.volatility import VolatilityState, get_volatility, update_volatility

MAX_FEATURE = 3.0
"""Standardised values are clipped to this size."""
MAX_SCALED_MOVE = 20.0
SQUARE_SCALE = 0.7
"""The square of a standard normal value has a standard deviation of 1.4."""
_TABLE_INTERVALS = 2048
_NORMAL_SCORES = np.array(
    [
        NormalDist().inv_cdf(np.clip(step / _TABLE_INTERVALS, 1e-4, 1 - 1e-4))
        for step in range(_TABLE_INTERVALS + 1)
    ]
)


class ForecastBlock(NamedTuple):
    """A block of rounds, with what a rule derives from it.

    Attributes:
        rounds: The block.
        has_ballots: Rows x assets, as `rounds.values`: whether any signal has a value or a rank.
        scaled_moves: Rounds x assets: `rounds.moves` in units of their volatility, or NaN.
        forecasts: Rounds x assets: the rule's output, which starts at zero.
    """

    rounds: Rounds
    has_ballots: Flags
    scaled_moves: Floats
    forecasts: Floats

    @classmethod
    def create(cls, rounds: Rounds, volatility: VolatilityState) -> ForecastBlock:
        """Return the block of `rounds`, and add their moves to the assets' `volatility`."""
        scaled_moves = _scale_moves(rounds.moves, volatility)
        return cls(rounds, find_ballots(rounds), scaled_moves, np.zeros(rounds.moves.shape))


@compile_helper
def convert_to_normal_score(rank: float) -> float:
    """Return the standard normal quantile of a `rank` in (-1, 1), by interpolation, or 0 if it is NaN."""
    if np.isnan(rank):
        return 0.0
    position = (rank + 1.0) * (_TABLE_INTERVALS / 2)
    index = np.uint32(min(position, _TABLE_INTERVALS - 1))
    lower = _NORMAL_SCORES[index]
    return float(lower + (position - index) * (_NORMAL_SCORES[np.uint32(index + 1)] - lower))


@compile_kernel
def _scale_moves(moves: Floats, state: VolatilityState) -> Floats:
    """Divide each move by the volatility expected of it, and clip. NaN until that volatility is known."""
    scaled_moves = np.full(moves.shape, np.nan)
    for row in range(moves.shape[0]):
        for asset in range(moves.shape[1]):
            move = moves[row, asset]
            if np.isnan(move):
                continue
            volatility = get_volatility(state, asset)
            update_volatility(state, asset, move)
            if volatility > 0:
                scaled_moves[row, asset] = min(max(move / volatility, -MAX_SCALED_MOVE), MAX_SCALED_MOVE)
    return scaled_moves


@compile_kernel
def find_ballots(rounds: Rounds) -> Flags:
    """Return rows x assets of whether any expert in `rounds` has a value or a rank."""
    has_ballots = np.zeros(rounds.values.shape[:2], np.bool_)
    for row in range(has_ballots.shape[0]):
        for asset in range(has_ballots.shape[1]):
            for expert in range(rounds.values.shape[2]):
                if not (
                    np.isnan(rounds.values[row, asset, expert]) and np.isnan(rounds.ranks[row, asset, expert])
                ):
                    has_ballots[row, asset] = True
                    break
    return has_ballots
