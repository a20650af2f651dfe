"""Baselines that need no rule: each expert followed alone, and their plain average."""

from dataclasses import dataclass

import numpy as np

from sp_strategy.core.arrays import Floats
from sp_strategy.core.ballots import Reports
from sp_strategy.rules.base import BlockRule

AVERAGE = "average"


@dataclass
class Members(BlockRule):
    """Scores the mean position of some experts, among those who vote.

    Args:
        short: Whether a short position counts as such, and not as cash.
        followed: The experts' names.
        position_holders: Those whose `value` is their position. Any other is all in on its vote.
    """

    short: bool
    followed: tuple[str, ...]
    position_holders: tuple[str, ...] = ()
    gives_positions = True

    def among(self, names: tuple[str, ...]) -> Members:
        rule = self.fresh(len(names))
        rule._columns = np.flatnonzero(np.isin(names, self.followed))
        rule._holds_position = np.isin(names, self.position_holders)[rule._columns]
        return rule

    def start(self, n_experts: int) -> None:
        self._columns = np.arange(n_experts)
        self._holds_position = np.zeros(n_experts, bool)

    def run(self, block: Reports, outcome: Floats, weights: Floats) -> Floats:
        positions = 2 * block.vote[:, self._columns] - 1
        if block.value is not None:
            positions = np.where(self._holds_position, block.value[:, self._columns], positions)
        if not self.short:
            positions = np.maximum(positions, 0)
        weights[:] = np.isin(np.arange(weights.shape[1]), self._columns)
        return _average_present(positions)


@dataclass
class MemberOpinions(Members):
    """Scores the mean opinion of some experts, for a portfolio that chooses among the assets by their scores.

    An opinion is an expert's value, or else its probability or vote, so a model's row keeps its order.
    """

    gives_positions = False

    def run(self, block: Reports, outcome: Floats, weights: Floats) -> Floats:
        weights[:] = np.isin(np.arange(weights.shape[1]), self._columns)
        return np.tanh(_average_present(block.leaning[:, self._columns]))


def _average_present(values: Floats) -> Floats:
    """Return the mean of each row of `values` over its entries that are not NaN, or NaN if it has none."""
    counts = (~np.isnan(values)).sum(axis=1)
    return np.divide(np.nansum(values, axis=1), counts, out=np.full(len(values), np.nan), where=counts > 0)
