"""Rules with a learning rate for each expert, set by its regret.

With loss l = |v - outcome| and weighted vote y, an expert's regret is r = |y - outcome| - l; R sums r and V
sums r^2. The formulas are those of the R package opera, with absolute loss and no gradient trick.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sp_strategy.core.arrays import Floats, compile_kernel, select_branchless
from sp_strategy.core.ballots import Reports
from sp_strategy.rules.base import BlockRule
from sp_strategy.rules.weighting import compute_exponential_weights, compute_regret, compute_weighted_score

# Both rules jump where a regret leaves zero, so rounding must not count as regret.
_ROUNDING_TOLERANCE = 1e-12


class _MLPolyState(NamedTuple):
    """What ML-Poly has learned.

    Attributes:
        regrets: Each expert's R.
        square_sums: Each expert's V.
        largest_square: One element: B.
    """

    regrets: Floats
    square_sums: Floats
    largest_square: Floats


class _BOAState(NamedTuple):
    """What BOA has learned about each expert.

    Attributes:
        square_sums: V.
        rates: e, or 0 while V is 0.
        adjusted_regrets: Q.
        losses: -e Q.
    """

    square_sums: Floats
    rates: Floats
    adjusted_regrets: Floats
    losses: Floats


@dataclass(kw_only=True)
class MLPoly(BlockRule):
    """Follows the experts who have done better than the panel.

    w ~ max(R, 0) / (B + V), where B is the largest r^2 so far; uniform if no R is positive.

    Gaillard, Stoltz and van Erven (2014), "A second-order bound with excess losses", COLT.
    """

    def start(self, n_experts: int) -> None:
        self._state = _MLPolyState(np.zeros(n_experts), np.zeros(n_experts), np.zeros(1))

    def run(self, block: Reports, outcome: Floats, weights: Floats) -> Floats:
        return _score_ml_poly(block.vote, outcome, self._state, weights)


@dataclass(kw_only=True)
class BOA(BlockRule):
    """Bernstein online aggregation: exponential weights that penalise erratic experts.

    e = (2.2 V)^-1/2; Q += r - e r^2 with the updated e; w ~ e exp(e Q). An expert with V = 0 gets the mean
    weight.

    Wintenberger (2017), "Optimal learning with Bernstein online aggregation", Machine Learning 106.
    """

    def start(self, n_experts: int) -> None:
        self._state = _BOAState(*np.zeros((len(_BOAState._fields), n_experts)))

    def run(self, block: Reports, outcome: Floats, weights: Floats) -> Floats:
        return _score_boa(block.vote, outcome, self._state, weights)


@compile_kernel
def _score_ml_poly(vote: Floats, outcome: Floats, state: _MLPolyState, weights: Floats) -> Floats:
    scores = np.empty(len(vote))
    for row in range(len(vote)):
        votes = vote[row]
        round_weights = weights[row % len(weights)]
        largest_square = state.largest_square[0]
        for expert in range(len(votes)):
            weight = state.regrets[expert] / (largest_square + state.square_sums[expert])
            round_weights[expert] = select_branchless(
                state.regrets[expert] > _ROUNDING_TOLERANCE, weight, 0.0
            )
        score = compute_weighted_score(votes, round_weights)
        if np.isnan(score):
            round_weights[:] = 1.0
            score = compute_weighted_score(votes, round_weights)
        scores[row] = score
        round_outcome = outcome[row]
        if np.isnan(score + round_outcome):
            continue
        up_count = down_count = 0
        for expert in range(len(votes)):
            regret = compute_regret(votes[expert], round_outcome, score)
            state.regrets[expert] += regret
            state.square_sums[expert] += regret * regret
            up_count += votes[expert] > 0.5
            down_count += votes[expert] < 0.5
        # Only two regrets can occur in a round: that of a vote up and that of a vote down.
        up_square = (up_count > 0) * (1 - score) ** 2 / 4
        down_square = (down_count > 0) * (1 + score) ** 2 / 4
        state.largest_square[0] = max(largest_square, up_square, down_square)
    return scores


@compile_kernel
def _score_boa(vote: Floats, outcome: Floats, state: _BOAState, weights: Floats) -> Floats:
    square_sums, rates, adjusted_regrets, losses = state
    scores = np.empty(len(vote))
    for row in range(len(vote)):
        votes = vote[row]
        round_weights = weights[row % len(weights)]
        compute_exponential_weights(votes, losses, 1.0, round_weights)
        rated_weight = rated_count = 0.0
        for expert in range(len(votes)):
            round_weights[expert] *= rates[expert]
            is_rated = rates[expert] > 0 and not np.isnan(votes[expert])
            rated_weight += select_branchless(is_rated, round_weights[expert], 0.0)
            rated_count += select_branchless(is_rated, 1.0, 0.0)
        mean_weight = select_branchless(rated_count > 0, rated_weight / rated_count, 1.0)
        for expert in range(len(votes)):
            round_weights[expert] = select_branchless(rates[expert] > 0, round_weights[expert], mean_weight)
        score = compute_weighted_score(votes, round_weights)
        scores[row] = score
        round_outcome = outcome[row]
        if np.isnan(score + round_outcome):
            continue
        for expert in range(len(votes)):
            regret = compute_regret(votes[expert], round_outcome, score)
            square_sum = square_sums[expert] + regret * regret
            rate = select_branchless(square_sum > _ROUNDING_TOLERANCE**2, 1 / np.sqrt(2.2 * square_sum), 0.0)
            square_sums[expert] = square_sum
            rates[expert] = rate
            adjusted_regrets[expert] += regret - rate * regret * regret
            losses[expert] = -rate * adjusted_regrets[expert]
    return scores
