"""Scores into decisions."""

from typing import NamedTuple

import numpy as np

from sp_strategy.core.arrays import Bits, Flags, Floats, Ints, Signs, compile_kernel
from sp_strategy.rules.base import Rule

TIE_TOLERANCE = 1e-12
_DRAW_STREAM = 1  # keeps a rule's draws apart from those of simulated experts with the same seed


def create_random_stream(rule: Rule) -> np.random.Generator:
    """Return the generator behind a randomised `rule`'s decisions, which take one number a round."""
    return np.random.default_rng([rule.seed, _DRAW_STREAM])


class _DecisionState(NamedTuple):
    """By asset.

    Attributes:
        side: The decision in force.
        score: The latest score, or NaN.
        squared_score_sum: The sum of the scores' squares so far.
        score_count: The number of scores so far.
        round_count: The number of rounds so far, with or without a score.
    """

    side: Signs
    score: Floats
    squared_score_sum: Floats
    score_count: Floats
    round_count: Ints


class DecisionTracker:
    """Turns scores, block after block, into sides: 1 up, -1 down, or 0 where there is no decision.

    With a tie or no score, the last decision stands.

    Args:
        rule: The rule, if its decisions may be randomised.
        band: The decision also stands unless the score's size exceeds this many times the root mean square
            of the earlier scores.
        asset_count: The number of assets.
    """

    def __init__(self, rule: Rule | None, band: float, asset_count: int) -> None:
        self._band = float(band)
        self._random = create_random_stream(rule) if rule is not None and rule.randomized else None
        self._draws = np.empty(0)
        self._state = _DecisionState(
            side=np.zeros(asset_count, np.int8),
            score=np.full(asset_count, np.nan),
            squared_score_sum=np.zeros(asset_count),
            score_count=np.zeros(asset_count),
            round_count=np.zeros(asset_count, np.int64),
        )

    def advance(self, scores: Floats, has_round: Flags, is_active: Flags) -> tuple[Signs, Floats]:
        """Return the side and the score in force. Every array is decisions x assets.

        Args:
            scores: The new scores, NaN where there is none.
            has_round: Where an asset has a round.
            is_active: Where false, the asset's last decision and score are dropped.
        """
        if self._random is not None and self._state.round_count.max() + len(scores) > len(self._draws):
            self._draws = np.append(self._draws, self._random.random(len(scores) + len(self._draws)))
        return _decide_sides(scores, has_round, is_active, self._draws, self._band, self._state)


def compute_decisions(scores: Floats, rule: Rule | None = None, band: float = 0.0) -> Bits:
    """Return one series of decisions: 1 up, and 0 down or undecided. See `DecisionTracker` for the arguments.

    >>> compute_decisions(np.array([0.0, 0.4, np.nan, 0.0, -0.1])).tolist()
    [0, 1, 1, 1, 0]
    """
    every_round = np.ones((len(scores), 1), bool)
    sides, _ = DecisionTracker(rule, band, 1).advance(scores.reshape(-1, 1), every_round, every_round)
    return (sides[:, 0] > 0).view(np.uint8)


@compile_kernel
def _decide_sides(
    scores: Floats, has_round: Flags, is_active: Flags, draws: Floats, band: float, state: _DecisionState
) -> tuple[Signs, Floats]:
    sides = np.empty(scores.shape, np.int8)
    standing_scores = np.empty(scores.shape)
    for decision in range(len(scores)):
        for asset in range(scores.shape[1]):
            score = scores[decision, asset]
            if not is_active[decision, asset]:
                state.side[asset] = 0
                state.score[asset] = np.nan
            elif not np.isnan(score):
                direction = score
                if len(draws):  # up with probability (1 + score) / 2
                    direction = score + 1 - 2 * draws[state.round_count[asset]]
                scaled_square = score**2 * max(state.score_count[asset], 1.0)
                is_outside_band = band == 0 or scaled_square > band**2 * state.squared_score_sum[asset]
                if is_outside_band and abs(direction) > TIE_TOLERANCE:
                    state.side[asset] = np.sign(direction)
                state.score[asset] = score
                state.squared_score_sum[asset] += score**2
                state.score_count[asset] += 1
            state.round_count[asset] += has_round[decision, asset]
            sides[decision, asset] = state.side[asset]
            standing_scores[decision, asset] = state.score[asset]
    return sides, standing_scores
