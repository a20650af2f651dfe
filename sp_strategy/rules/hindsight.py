"""The best expert, in hindsight: the one whose decisions would have made the fewest mistakes.

An expert's decision is its latest vote, or down before its first.
"""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sp_strategy.core.arrays import (
    Bits,
    Floats,
    as_float_array,
    compile_kernel,
    replace_nan,
    select_branchless,
)
from sp_strategy.core.ballots import Ballots
from sp_strategy.core.choices import ChoiceBallots

BEST_EXPERT = "best-expert"


class ExpertLossTracker:
    """Counts the mistakes of each expert's decisions, block after block.

    Args:
        n_experts: The number of experts.

    Attributes:
        mistakes: Each expert's mistakes so far.
    """

    def __init__(self, n_experts: int) -> None:
        self.mistakes = np.zeros(n_experts)
        self._latest_votes = np.full(n_experts, np.nan)

    def advance(self, vote: Floats, outcome: Floats) -> Bits:
        """Count the next rounds, and return rounds x experts of decisions.

        Args:
            vote: Rounds x experts.
            outcome: Each round's outcome. A round whose outcome is NaN does not count.
        """
        return _count_mistakes(vote, outcome, self._latest_votes, self.mistakes)

    @property
    def voters(self) -> NDArray[np.intp]:
        """The indices of the experts that have voted."""
        return np.flatnonzero(~np.isnan(self._latest_votes))

    @property
    def best(self) -> int:
        """The index of the voter with the fewest mistakes."""
        return int(np.where(np.isnan(self._latest_votes), np.inf, self.mistakes).argmin())


@compile_kernel
def _count_mistakes(vote: Floats, outcome: Floats, latest_votes: Floats, mistakes: Floats) -> Bits:
    decisions = np.empty(vote.shape, np.uint8)
    for row in range(len(vote)):
        cost = select_branchless(np.isnan(outcome[row]), 0.0, 1.0)
        for expert in range(len(latest_votes)):
            latest_votes[expert] = replace_nan(vote[row, expert], latest_votes[expert])
            decision = replace_nan(latest_votes[expert], 0.0)
            mistakes[expert] += select_branchless(decision != outcome[row], cost, 0.0)
            decisions[row, expert] = decision > 0
    return decisions


def find_best_expert(ballots: Ballots | ChoiceBallots) -> tuple[str, NDArray[Any]]:
    """Return the best expert's name, and its decision in each round.

    Args:
        ballots: The rounds, with their outcomes.
    """
    tracker = ExpertLossTracker(len(ballots.experts))
    tracker.advance(as_float_array(ballots.vote), as_float_array(ballots.outcome))
    decisions = pd.Series(ballots.vote[:, tracker.best]).ffill().fillna(0)
    return ballots.experts[tracker.best], decisions.to_numpy(np.int64)
