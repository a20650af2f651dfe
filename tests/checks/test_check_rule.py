"""`check_rule` passes a sound rule, and names what is wrong with each broken one."""

from typing import ClassVar

import numpy as np
import pytest

from sp_strategy.checks.rule_checks import check_rule
from sp_strategy.core.errors import InputError
from sp_strategy.rules.base import Rule


class Plain(Rule):
    def score(self, ballots):
        return 2 * np.nanmean(ballots.vote) - 1


class OutOfRange(Rule):
    def score(self, ballots):
        return np.nansum(ballots.vote)


class TripsOnAbsence(Rule):
    def score(self, ballots):
        return 2 * np.mean(ballots.vote) - 1


class HidesItsNeeds(Rule):
    def score(self, ballots):
        return np.nanmean(ballots.probability)


class Unseeded(Rule):
    def score(self, ballots):
        return np.random.default_rng().random()


class SharesItsState(Rule):
    outcomes: ClassVar[list[float]] = []

    def score(self, ballots):
        return 1 / (1 + len(self.outcomes))

    def learn(self, ballots, outcome):
        self.outcomes.append(outcome)


class WritesToBallots(Plain):
    def advance(self, block, outcome, weights=None):
        scores = super().advance(block, outcome, weights)
        block.vote[:] = 0
        return scores


class LearnsWhileScoring(Plain):
    smoothed = 0.0

    def score(self, ballots):
        self.smoothed = (self.smoothed + super().score(ballots)) / 2
        return self.smoothed


class UsesTheBlocksLength(Plain):
    def advance(self, block, outcome, weights=None):
        return super().advance(block, outcome, weights) / max(len(outcome), 1)


class Peeks(Plain):
    def advance(self, block, outcome, weights=None):
        return np.abs(super().advance(block, outcome, weights)) * np.nan_to_num(2 * outcome - 1)


class HoldsALambda(Plain):
    def start(self, n_experts):
        self.squash = lambda score: score


class CountsColumns(Rule):
    def score(self, ballots):
        return np.nansum(2 * ballots.vote - 1) / len(ballots.vote)


class Halving(Rule):
    """Spares the absent, and never rescales."""

    def start(self, n_experts):
        self.trust = np.ones(n_experts)

    def score(self, ballots):
        return np.nansum(self.trust * (2 * ballots.vote - 1)) / self.trust[~np.isnan(ballots.vote)].sum()

    def learn(self, ballots, outcome):
        self.trust[ballots.vote == 1 - outcome] /= 4


class NegativeWeights(Plain):
    def weights(self, ballots):
        return -np.ones(len(ballots.vote))


@pytest.mark.parametrize(
    ("rule", "check"),
    [
        (OutOfRange, "scores_in_range"),
        (TripsOnAbsence, "handles_absences"),
        (HidesItsNeeds, "declares_its_needs"),
        (Unseeded, "repeats_exactly"),
        (SharesItsState, "repeats_exactly"),
        (WritesToBallots, "repeats_exactly"),
        (LearnsWhileScoring, "learns_only_from_outcomes"),
        (UsesTheBlocksLength, "batch_equals_blocks"),
        (Peeks, "is_causal"),
        (HoldsALambda, "copies_mid_run"),
        (CountsColumns, "ignores_experts_yet_to_vote"),
        (Halving, "resists_late_joiners"),
        (Halving, "survives_a_long_run"),
        (NegativeWeights, "shows_its_weights"),
        (Rule, "needs a score"),
    ],
)
def test_names_the_fault(rule, check):
    with pytest.raises(AssertionError, match=check):
        check_rule(rule, long_run=3000)


def test_lists_only_what_fails():
    with pytest.raises(AssertionError) as caught:
        check_rule(NegativeWeights, long_run=1000)
    heading, failure = str(caught.value).splitlines()
    assert "negative-weights" in heading and "at least 0" in failure


def test_passes_a_sound_rule_wherever_it_is_defined():
    class Local(Plain):
        pass

    assert check_rule(Local()) is None


def test_refuses_what_is_not_a_rule():
    with pytest.raises(InputError, match="not a rule"):
        check_rule(42)
    with pytest.raises(InputError, match="long_run"):
        check_rule("majority", long_run=5)
