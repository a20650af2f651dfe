"""The surprisingly popular answer (Prelec, Seung and McCoy 2017) and Yang and Wu's Algorithm 3."""

from dataclasses import dataclass

import numpy as np

from sp_strategy.core.arrays import Floats, compile_kernel, select_branchless
from sp_strategy.core.ballots import Reports
from sp_strategy.core.errors import check_number
from sp_strategy.rules.base import BlockRule

# A prediction that equals the real share but for rounding is not below it.
_ROUNDING_TOLERANCE = 1e-12


@dataclass(kw_only=True)
class SurprisinglyPopular(BlockRule):
    """The side with more votes than the experts predicted.

    The score is mean(v) - mean(d), so a minority can win:

    >>> ballots = Reports(vote=np.array([1.0, 0, 0, 0]), prediction=np.full(4, 0.125))
    >>> SurprisinglyPopular().fresh(4).score(ballots)
    0.125
    """

    needs = ("prediction",)

    def start(self, n_experts: int) -> None:
        self._eta = 0.0
        self._expert_weights = np.ones(n_experts)

    def run(self, block: Reports, outcome: Floats, weights: Floats) -> Floats:
        return _score_surprise(
            block.vote, block.need("prediction"), outcome, self._eta, self._expert_weights, weights
        )


@dataclass(kw_only=True)
class WeightedSurprisinglyPopular(SurprisinglyPopular):
    """Surprisingly popular, trusting those who underestimate the right side (Algorithm 3).

    Each expert who put the right action's share strictly below its real share gains weight.

    Args:
        eta: The weight that such an expert gains. Every expert starts with 1.
    """

    eta: float = 0.1

    def __post_init__(self) -> None:
        check_number("eta", self.eta, 0, 1e6)

    def start(self, n_experts: int) -> None:
        super().start(n_experts)
        self._eta = float(self.eta)


@compile_kernel
def _score_surprise(
    vote: Floats, prediction: Floats, outcome: Floats, eta: float, expert_weights: Floats, weights: Floats
) -> Floats:
    scores = np.empty(len(vote))
    for row in range(len(vote)):
        votes = vote[row]
        predictions = prediction[row]
        round_weights = weights[row % len(weights)]
        up_count = count = prediction_sum = total_weight = 0.0
        for expert in range(len(votes)):
            is_missing = np.isnan(votes[expert] + predictions[expert])
            weight = select_branchless(is_missing, 0.0, expert_weights[expert])
            round_weights[expert] = weight
            up_count += select_branchless(is_missing, 0.0, votes[expert])
            count += select_branchless(is_missing, 0.0, 1.0)
            prediction_sum += select_branchless(is_missing, 0.0, weight * predictions[expert])
            total_weight += weight
        up_share = up_count / count
        scores[row] = up_share - prediction_sum / total_weight
        if eta > 0 and not np.isnan(outcome[row]):
            side = 2 * outcome[row] - 1
            for expert in range(len(votes)):
                is_underestimate = side * (up_share - predictions[expert]) > _ROUNDING_TOLERANCE
                expert_weights[expert] += eta * (is_underestimate & (round_weights[expert] > 0))
    return scores
