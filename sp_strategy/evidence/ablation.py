"""Rules that run without one of their experts."""

from collections.abc import Mapping
from copy import copy
from typing import Self

import numpy as np

from sp_strategy.core.arrays import Floats
from sp_strategy.core.ballots import Reports
from sp_strategy.core.rounds import Rounds
from sp_strategy.rules.base import MoveRule, Rule


def hide_expert(rule: Rule, expert_name: str) -> Rule:
    """Return a rule that works as `rule` does, but never sees the ballots of the expert `expert_name`."""
    if isinstance(rule, MoveRule):
        return _AblatedMoveRule(rule, expert_name)
    return _AblatedRule(rule, expert_name)


class _AblatedRule(Rule):
    def __init__(self, rule: Rule, expert_name: str) -> None:
        self._rule = rule
        self._expert_name = expert_name
        self._kept_columns = np.empty(0, np.int64)
        self.randomized = rule.randomized
        self.seed = rule.seed

    def among(self, names: tuple[str, ...]) -> Self:
        started = copy(self)
        started._kept_columns = np.flatnonzero(np.array(names) != self._expert_name)
        started._rule = self._rule.among(tuple(names[column] for column in started._kept_columns))
        return started

    def advance(self, block: Reports, outcome: Floats, weights: Floats | None = None) -> Floats:
        if not len(self._kept_columns):
            return np.full(len(outcome), np.nan)
        return self._rule.advance(block.of_experts(self._kept_columns), outcome)


class _AblatedMoveRule(MoveRule):
    def __init__(self, rule: MoveRule, expert_name: str) -> None:
        self._rule = rule
        self._expert_name = expert_name
        self.pooled = rule.pooled
        self.forecasts_moves = rule.forecasts_moves  # type: ignore[misc]

    def begin(self, n_assets: int, directions: Mapping[str, float]) -> None:
        self._column = list(directions).index(self._expert_name)
        self._rule.begin(n_assets, directions)

    def forecast(self, rounds: Rounds, weights: Floats) -> Floats:
        return self._rule.forecast(rounds.hide_expert(self._column), weights)
