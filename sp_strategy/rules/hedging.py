"""Exponential weights that follow a changing leader, or tune their own rate."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sp_strategy.core.arrays import Floats, compile_kernel, select_branchless
from sp_strategy.core.ballots import Reports
from sp_strategy.core.errors import check_number
from sp_strategy.rules.base import BlockRule
from sp_strategy.rules.weighting import (
    add_losses,
    compute_exponential_weights,
    compute_weighted_score,
    count_known_experts,
    sum_weights_by_side,
)

# A weight that underflowed to 0 could never recover.
_MIN_WEIGHT = 1e-250
_INFINITE_RATE = 1e200


class _AdaHedgeState(NamedTuple):
    """What AdaHedge has learned.

    Attributes:
        losses: Each expert's loss, less the panel's.
        has_voted: 1 for each expert that has voted in a scored round.
        gap_sum: One element: the sum of the mixability gaps.
    """

    losses: Floats
    has_voted: Floats
    gap_sum: Floats


@dataclass(kw_only=True)
class FixedShare(BlockRule):
    """Exponential weights that hand a little back to everyone, to follow a changing best expert.

    With loss l = |v - outcome|: u ~ w exp(-eta l), normalised, then w = alpha/n + (1 - alpha) u.

    Herbster and Warmuth (1998), "Tracking the best expert", Machine Learning 32.

    Args:
        eta: The learning rate.
        alpha: The share of the weight that is spread evenly after each round.
    """

    eta: float = 0.5
    alpha: float = 0.02

    def __post_init__(self) -> None:
        check_number("eta", self.eta, 0, 100)
        check_number("alpha", self.alpha, 0, 1)

    def start(self, n_experts: int) -> None:
        self._expert_weights = np.ones(n_experts)
        self._has_voted = np.zeros(n_experts)

    def run(self, block: Reports, outcome: Floats, weights: Floats) -> Floats:
        return _score_fixed_share(
            block.vote,
            outcome,
            float(self.eta),
            float(self.alpha),
            self._expert_weights,
            self._has_voted,
            weights,
        )


@dataclass(kw_only=True)
class AdaHedge(BlockRule):
    """Exponential weights that set their own learning rate.

    w ~ exp(-eta sum l) with eta = ln n / D. D sums the mixability gaps: the weighted loss less the mix loss,
    -ln(sum w exp(-eta l)) / eta.

    De Rooij, van Erven, Gruenwald and Koolen (2014), "Follow the leader if you can, hedge if you must",
    Journal of Machine Learning Research 15.
    """

    @property
    def name(self) -> str:
        return "adahedge" if type(self) is AdaHedge else super().name

    def start(self, n_experts: int) -> None:
        self._state = _AdaHedgeState(np.zeros(n_experts), np.zeros(n_experts), np.zeros(1))

    def run(self, block: Reports, outcome: Floats, weights: Floats) -> Floats:
        return _score_adahedge(block.vote, outcome, self._state, weights)


@compile_kernel
def _score_fixed_share(
    vote: Floats,
    outcome: Floats,
    eta: float,
    alpha: float,
    expert_weights: Floats,
    has_voted: Floats,
    weights: Floats,
) -> Floats:
    """Score each round. `expert_weights` is n times w, so that it keeps its meaning as experts join."""
    scores = np.empty(len(vote))
    factor_if_wrong = np.exp(-eta)
    for row in range(len(vote)):
        votes = vote[row]
        round_weights = weights[row % len(weights)]
        for expert in range(len(votes)):
            round_weights[expert] = expert_weights[expert]
        scores[row] = compute_weighted_score(votes, round_weights)
        round_outcome = outcome[row]
        if np.isnan(scores[row] + round_outcome):
            continue
        factor_if_absent = np.exp(-eta * abs((1 + scores[row]) / 2 - round_outcome))
        known_count = total_weight = 0.0
        for expert in range(len(votes)):
            is_absent = np.isnan(votes[expert])
            factor = select_branchless(votes[expert] == round_outcome, 1.0, factor_if_wrong)
            expert_weights[expert] *= select_branchless(is_absent, factor_if_absent, factor)
            has_voted[expert] = select_branchless(is_absent, has_voted[expert], 1.0)
            known_count += has_voted[expert]
            total_weight += has_voted[expert] * expert_weights[expert]
        scale = (1 - alpha) * known_count / total_weight
        for expert in range(len(votes)):
            expert_weights[expert] = max(alpha, _MIN_WEIGHT) + scale * expert_weights[expert]
    return scores


@compile_kernel
def _score_adahedge(vote: Floats, outcome: Floats, state: _AdaHedgeState, weights: Floats) -> Floats:
    losses, has_voted, gap_sum = state
    scores = np.empty(len(vote))
    for row in range(len(vote)):
        votes = vote[row]
        round_weights = weights[row % len(weights)]
        rate = _INFINITE_RATE
        if gap_sum[0] > 0:
            rate = np.log(count_known_experts(votes, has_voted)) / gap_sum[0]
        compute_exponential_weights(votes, losses, rate, round_weights)
        down_weight, up_weight = sum_weights_by_side(votes, round_weights)
        total_weight = up_weight + down_weight
        scores[row] = (up_weight - down_weight) / total_weight
        if np.isnan(scores[row] + outcome[row]):
            continue
        right_weight = select_branchless(outcome[row], up_weight, down_weight)
        wrong_weight = select_branchless(outcome[row], down_weight, up_weight)
        if right_weight > 0:  # when every expert is wrong, both losses are 1
            mix_loss = -np.log((right_weight + wrong_weight * np.exp(-rate)) / total_weight) / rate
            gap_sum[0] += max(wrong_weight / total_weight - mix_loss, 0.0)
        add_losses(votes, outcome[row], scores[row], losses, has_voted)
    return scores
