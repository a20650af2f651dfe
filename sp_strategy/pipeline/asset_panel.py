"""One asset's experts and voting rules, advanced block after block."""

from collections.abc import Mapping
from copy import deepcopy
from typing import NamedTuple

import numpy as np

from sp_strategy.core.arrays import Flags, Floats, Ints, as_float_array
from sp_strategy.core.ballots import Reports
from sp_strategy.core.bars import Bars
from sp_strategy.experts.base import Experts
from sp_strategy.experts.combined import validate_reports
from sp_strategy.rules.base import Rule
from sp_strategy.rules.voting import normalize_weights


class AssetBallots(NamedTuple):
    """One asset's rounds in a block. Every field but `asset` has a row for each round.

    Attributes:
        asset: The asset's index.
        decisions: The rounds' positions among the decisions.
        reports: The ballots. Where the asset is unavailable, every expert is absent.
        revealed: The outcome of the round before: 1 up, 0 down, or NaN.
        available: Whether the asset is available.
        is_expired: Whether all the values that the panel has received are past their maximum age.
    """

    asset: int
    decisions: Ints
    reports: Reports
    revealed: Floats
    available: Flags
    is_expired: Flags


class AssetPanel:
    """Has one asset's experts vote on its latest bar at each of its rounds.

    They see every bar and vote even while the asset is unavailable, which warms up their signals.

    Args:
        experts: The asset's panel. It is copied.

    Attributes:
        experts: The copy.
    """

    def __init__(self, experts: Experts) -> None:
        self.experts = experts.fresh()
        self._is_position = experts.get_position_mask()
        self._pending_bars: Bars | None = None
        self._lowest_positions = np.zeros(self._is_position.sum())
        self._highest_positions = np.zeros(self._is_position.sum())

    def cast(
        self, bars: Bars, bar_counts: Ints, revealed: Floats, available: Flags
    ) -> tuple[Reports, Flags] | None:
        """Return the ballots of the asset's rounds in a block and where they have expired, if it has rounds.

        Args:
            bars: The asset's bars in the block. Those after its last round wait for the next block.
            bar_counts: For each round, how many of `bars` have closed by then.
            revealed: For each round, the outcome of the one before.
            available: For each round, whether the asset is available.
        """
        if self._pending_bars is not None:
            bar_counts = bar_counts + len(self._pending_bars.quotes)
            bars = bars.prepend(self._pending_bars)
        used_count = bar_counts[-1] if len(bar_counts) else 0
        self._pending_bars = None
        if used_count < len(bars.quotes):
            self._pending_bars = bars.take(slice(used_count, None))
            bars = bars.take(slice(used_count))
        if not used_count:
            return None
        if len(bar_counts) == used_count:
            reports = self.experts.cast(bars, revealed)
            voting_bars = bars
        else:
            reports = self.experts.cast_rounds(bars, revealed, bar_counts - 1)
            voting_bars = bars.take(bar_counts - 1)
        if not self.experts.is_builtin:
            reports = validate_reports(self.experts, reports, voting_bars)
        if not available.all():
            mask = available[:, None]
            reports = Reports._make(
                None if values is None else np.where(mask, values, np.nan) for values in reports
            )
        return reports, self.experts.find_expired(voting_bars)

    def compute_values(self, reports: Reports) -> Floats:
        """Return rounds x experts of the standardised values in `reports`, for the move rules.

        A position is measured from the middle of its range so far, so a long-only expert's cash means down.
        """
        values = as_float_array(reports.leaning)
        if not self._is_position.any():
            return values
        positions = values[:, self._is_position]
        lowest = np.fmin.accumulate(np.fmin(positions, self._lowest_positions))
        highest = np.fmax.accumulate(np.fmax(positions, self._highest_positions))
        self._lowest_positions = lowest[-1].copy()
        self._highest_positions = highest[-1].copy()
        values = values.copy()
        values[:, self._is_position] = (2 * positions - lowest - highest) / np.where(
            highest > lowest, highest - lowest, 1
        )
        return values


class AssetVoting:
    """One asset's own copy of each voting rule.

    Args:
        rules: The rules, by their index among all the run's rules.
        names: The asset's experts.
    """

    def __init__(self, rules: Mapping[int, Rule], names: tuple[str, ...]) -> None:
        self._rules = {index: rule.among(names) for index, rule in rules.items()}
        self._last_reports: Reports | None = None

    def score(
        self, ballots: AssetBallots, recorded_rule: int | None
    ) -> tuple[dict[int, Floats], Floats | None]:
        """Score the available rounds of `ballots`, after learning from the previous block's last round.

        Returns:
            Each rule's scores by its index; and if `recorded_rule` is one of these, its experts' shares.
        """
        if not self._rules:
            return {}, None
        reports = ballots.reports._replace(signal=None)
        outcomes = np.append(ballots.revealed[1:], np.nan)
        if not ballots.available.all():
            reports = reports.take(np.flatnonzero(ballots.available))
            outcomes = outcomes[ballots.available]
        block = reports
        if self._last_reports is not None:
            block = Reports.concatenate([self._last_reports, reports])
            outcomes = np.append(ballots.revealed[0], outcomes)
        self._last_reports = None
        if ballots.available[-1]:
            self._last_reports = deepcopy(reports.take(slice(-1, None))) if len(reports.vote) > 1 else reports
        if not len(outcomes):
            return {}, None
        new_rounds = slice(len(outcomes) - len(reports.vote), None)
        weights = np.ones(block.vote.shape) if recorded_rule in self._rules else None
        scores = {
            index: rule.advance(block, outcomes, weights if index == recorded_rule else None)[new_rounds]
            for index, rule in self._rules.items()
        }
        if weights is None:
            return scores, None
        return scores, normalize_weights(weights[new_rounds], reports.vote)
