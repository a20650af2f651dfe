"""Ranking cells on the past alone."""

from dataclasses import dataclass

import numpy as np

from sp_strategy.core.arrays import Floats, Ints
from sp_strategy.core.errors import InputError, check_choice, check_count
from sp_strategy.sweeps.plan import Plan

CRITERIA = ("wealth_ratio", "sharpe")
MAX_PICKS = 2_000_000


@dataclass(frozen=True)
class Selection:
    """How walk-forward selection picks a cell.

    Attributes:
        every: The number of traded bars between picks. Unlike a number of folds, it keeps earlier picks the
            same when more data arrives.
        by: The metric to rank by, over all the traded bars so far: one of `CRITERIA`.
    """

    every: int
    by: str

    def __post_init__(self) -> None:
        check_count("select_every", self.every, 1)
        check_choice("select_by", self.by, CRITERIA)

    def get_pick_rows(self, plan: Plan) -> Ints:
        """Return the traded bars of `plan` at whose closes a cell is picked."""
        return np.arange(self.every, len(plan.market.dates) - 1, self.every)

    def check_pick_count(self, plan: Plan) -> None:
        """Raise `InputError` if `plan` needs more than `MAX_PICKS` picks."""
        pick_count = len(self.get_pick_rows(plan)) * len(plan.panel_axes["fill"]) * plan.cost_count
        if pick_count > MAX_PICKS:
            raise InputError(
                f"{pick_count:,} walk-forward picks are past the limit of {MAX_PICKS:,}; "
                "raise select_every or sweep fewer costs"
            )

    def compute_summands(self, growth: Floats, interest: Floats) -> list[Floats]:
        """Return the arrays whose sums over the steps `compute_ranking_scores` takes.

        Args:
            growth: Steps x accounts.
            interest: What cash earns at each step.
        """
        if self.by == "wealth_ratio":
            return [np.log(np.maximum(growth, 1e-300))]
        excess_returns = growth - 1 - interest[:, None]
        return [excess_returns, excess_returns**2]

    def compute_ranking_scores(self, sums: list[Floats]) -> Floats:
        """Return numbers that rank as the metric does, from the `sums` of `compute_summands`."""
        if self.by == "wealth_ratio":
            return sums[0]
        total, squares = sums
        return np.divide(total, np.sqrt(squares), out=np.zeros_like(total), where=squares > 1e-20)
