"""What a rule's experts did, gathered while their ballots pass."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from sp_strategy.core.arrays import AnyArray, Floats, Ints, Signs, as_float_array, compile_kernel
from sp_strategy.core.ballots import OPTIONAL_REPORTS, Reports
from sp_strategy.pipeline.asset_panel import AssetBallots
from sp_strategy.pipeline.batch import BatchRunner
from sp_strategy.pipeline.scoring import BallotCallback, ScoreBlock
from sp_strategy.rules.base import Rule
from sp_strategy.rules.forecast import Forecast

MAX_RECORDED_WEIGHTS = 2_000_000
_REPORTS = ("vote", *OPTIONAL_REPORTS)


class _VoteCounts(NamedTuple):
    """By expert, summed over the assets.

    Attributes:
        cast: Its votes.
        scored: Its votes in rounds that have an outcome.
        correct: Those that matched the outcome.
    """

    cast: Ints
    scored: Ints
    correct: Ints


class PanelRecord:
    """Each expert's weight under a rule, its latest ballot and its accuracy, averaged over the assets.

    It is empty until `run_rules` is called.

    Args:
        runner: The market and its panels.
        max_weights: About how many weights to keep: those of evenly spaced decisions, ending with the last.
            None keeps all.

    Attributes:
        names: All the experts.
    """

    def __init__(self, runner: BatchRunner, max_weights: int | None = MAX_RECORDED_WEIGHTS) -> None:
        self._runner = runner
        self._market = market = runner.market
        self._columns = runner.expert_columns
        self.names = runner.expert_names
        expert_count = len(self.names)
        self._counts = _VoteCounts(*np.zeros((3, expert_count), np.int64))
        self._up_count = 0
        self._outcome_count = 0
        self._latest_reports = np.full((len(_REPORTS), len(market.names), expert_count), np.nan)

        self._is_traded = market.decision_rows >= market.start_row
        traded = np.flatnonzero(self._is_traded)
        stride = len(traded) * expert_count // (max_weights or 2**62) + 1
        self._is_kept = np.zeros(len(self._is_traded), bool)
        self._is_kept[traded[::-stride]] = True
        self._kept_weights = np.empty((np.count_nonzero(self._is_kept), expert_count))
        self._kept_count = 0
        self._outcomes = market.outcomes
        self._total_weights = np.zeros(expert_count)
        self._surprises: tuple[float, Floats] | None = None

    def run_rules(
        self, rules: Sequence[Rule], on_ballots: BallotCallback | None = None, progress: bool = False
    ) -> list[Forecast]:
        """Record the first of the `rules`. The arguments and result are those of `compute_forecasts`."""

        def handle_ballots(ballots: AssetBallots) -> None:
            self._add_ballots(ballots)
            if on_ballots is not None:
                on_ballots(ballots)

        return self._runner.compute_forecasts(rules, handle_ballots, progress, self._add_weights)

    @property
    def voters(self) -> Ints:
        """The indices of the experts who ever voted, or of all if none did."""
        return np.flatnonzero((self._counts.cast > 0) | ~self._counts.cast.any())

    @property
    def mean_weights(self) -> Floats:
        """Each expert's mean absolute share."""
        return self._total_weights / int(self._is_traded.sum())

    @cached_property
    def signed(self) -> pd.DataFrame:
        """Decisions x voters of shares, negative where the expert is followed in reverse."""
        dates = self._market.assets.calendar[self._market.decision_rows[self._is_kept]]
        return pd.DataFrame(self._kept_weights, dates, pd.Index(self.names), copy=False).iloc[:, self.voters]

    @property
    def uses_expected_moves(self) -> bool:
        """Whether `base` and the table's `adds` are expected moves, and not chances of a rise."""
        return self._surprises is not None

    @property
    def base(self) -> float:
        """What would be expected with no experts."""
        if self._surprises is not None:
            return self._surprises[0]
        return (self._up_count + 1) / (self._outcome_count + 2)

    @property
    def table(self) -> pd.DataFrame:
        """A row for each expert who ever voted."""
        columns: dict[str, AnyArray] = {}
        for report, values in zip(_REPORTS, self._latest_reports, strict=True):
            if report == "vote" or not np.isnan(values).all():
                columns[report] = _average_over_assets(values)
        columns["weight"] = np.zeros(len(self.names))
        columns["weight"][self.voters] = self.signed.iloc[-1].abs()
        columns["sign"] = np.zeros(len(self.names), np.int64)
        columns["sign"][self.voters] = np.sign(self.signed.iloc[-1])
        ballots = Reports(*self._latest_reports)
        beliefs = ballots.vote if np.isnan(ballots.need("confidence")).all() else ballots.probability
        columns["adds"] = _average_over_assets(beliefs) - self.base
        if self._surprises is not None:
            columns["adds"] = np.where(np.isnan(columns["adds"]), np.nan, self._surprises[1])
        scored_counts = self._counts.scored
        columns["rounds"] = scored_counts
        columns["accuracy"] = self._counts.correct / np.where(scored_counts > 0, scored_counts, np.nan)
        return pd.DataFrame(columns, pd.Index(self.names, name="expert")).iloc[self.voters]

    def _add_weights(self, decisions: slice, block: ScoreBlock) -> None:
        assert block.weights is not None
        weights = block.weights[self._is_kept[decisions]]
        self._kept_weights[self._kept_count : self._kept_count + len(weights)] = weights
        self._kept_count += len(weights)
        self._total_weights += np.abs(block.weights[self._is_traded[decisions]]).sum(axis=0)
        self._surprises = block.surprises

    def _add_ballots(self, ballots: AssetBallots) -> None:
        market = self._market
        columns = self._columns[ballots.asset]
        outcomes = self._outcomes[market.decision_rows[ballots.decisions], ballots.asset]
        self._up_count += int((ballots.revealed == 1).sum())
        self._outcome_count += int((ballots.revealed >= 0).sum())
        _count_votes(as_float_array(ballots.reports.vote), outcomes, columns, self._counts)
        if ballots.decisions[-1] == len(market.decision_rows) - 1:
            for index, report in enumerate(_REPORTS):
                if (values := getattr(ballots.reports, report)) is not None:
                    self._latest_reports[index, ballots.asset, columns] = values[-1]


@compile_kernel
def _count_votes(votes: Floats, outcomes: Signs, columns: Ints, counts: _VoteCounts) -> None:
    for row, outcome in enumerate(outcomes):
        for expert, column in enumerate(columns):
            has_vote = not np.isnan(votes[row, expert])
            counts.cast[column] += has_vote
            counts.scored[column] += has_vote & (outcome >= 0)
            counts.correct[column] += votes[row, expert] == outcome


def _average_over_assets(values: Floats) -> Floats:
    means: Floats = pd.DataFrame(values).mean().to_numpy()
    return means
