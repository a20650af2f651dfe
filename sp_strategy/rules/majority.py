"""The four majority rules: Algorithms 1 and 2 of Yang and Wu (2019), with and without learning."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sp_strategy.core.arrays import Floats, compile_kernel
from sp_strategy.core.ballots import Reports
from sp_strategy.core.errors import check_boolean, check_count, check_number
from sp_strategy.rules.base import BlockRule
from sp_strategy.rules.weighting import (
    add_losses,
    compute_exponential_weights,
    compute_weighted_score,
    count_known_experts,
)


class _MajorityState(NamedTuple):
    """What a weighted majority has learned.

    Attributes:
        mistakes: Each expert's mistakes, less the panel's.
        has_voted: 1 for each expert that has voted in a scored round.
        round_count: One element: the number of scored rounds.
    """

    mistakes: Floats
    has_voted: Floats
    round_count: Floats


@dataclass(kw_only=True)
class Majority(BlockRule):
    """One expert, one vote.

    The score is 2 mean(v) - 1.

    Args:
        randomized: Whether to decide up with probability (1 + score) / 2, and not by the score's sign.
        seed: The seed of those draws.

    >>> Majority().fresh(4).score(Reports(np.array([1.0, 1, 1, 0])))
    0.5
    """

    randomized: bool = False
    seed: int = 0

    def __post_init__(self) -> None:
        check_boolean("randomized", self.randomized)
        check_count("seed", self.seed, 0)

    def start(self, n_experts: int) -> None:
        self._eta = 0.0
        self._state = _MajorityState(np.zeros(n_experts), np.zeros(n_experts), np.zeros(1))

    def run(self, block: Reports, outcome: Floats, weights: Floats) -> Floats:
        confidence = block.vote[:0]
        if "confidence" in self.needs:
            confidence = block.need("confidence")
        return _score_majority(block.vote, confidence, outcome, self._eta, self._state, weights)


@dataclass(kw_only=True)
class WeightedMajority(Majority):
    """Votes weighted by (1 - eta)^mistakes (Algorithm 1).

    Args:
        eta: The learning rate, up to 1/2. By default round t uses min(1/2, sqrt(ln n / t)), applied to all
            past mistakes.
        randomized: As in `Majority`.
        seed: As in `Majority`.
    """

    eta: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.eta is not None:
            check_number("eta", self.eta, 0, 0.5)

    def start(self, n_experts: int) -> None:
        super().start(n_experts)
        self._eta = np.nan if self.eta is None else float(self.eta)


class ConfidentMajority(Majority):
    """Votes weighted by confidence.

    The parameters are those of `Majority`.
    """

    needs = ("confidence",)


class WeightedConfidentMajority(WeightedMajority):
    """Votes weighted by confidence times (1 - eta)^mistakes (Algorithm 2).

    The parameters are those of `WeightedMajority`.
    """

    needs = ("confidence",)


@compile_kernel
def _score_majority(
    vote: Floats, confidence: Floats, outcome: Floats, eta: float, state: _MajorityState, weights: Floats
) -> Floats:
    """Score each round. `confidence` has no rows if it is unused, and `eta` is NaN for the schedule."""
    mistakes, has_voted, round_count = state
    scores = np.empty(len(vote))
    for row in range(len(vote)):
        votes = vote[row]
        round_weights = weights[row % len(weights)]
        if eta == 0:
            round_weights[:] = 1.0
        else:
            rate = eta
            if np.isnan(eta):
                known_count = max(count_known_experts(votes, has_voted), 1.0)
                rate = min(0.5, np.sqrt(np.log(known_count) / (round_count[0] + 1)))
            compute_exponential_weights(votes, mistakes, -np.log1p(-rate), round_weights)
        if len(confidence):
            for expert in range(len(votes)):
                round_weights[expert] *= confidence[row, expert]
        scores[row] = compute_weighted_score(votes, round_weights)
        if eta != 0 and not np.isnan(scores[row] + outcome[row]):
            add_losses(votes, outcome[row], scores[row], mistakes, has_voted)
            round_count[0] += 1
    return scores
