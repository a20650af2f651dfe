"""Choice among several options: a copy of a two-way rule scores each against the rest."""

from typing import NamedTuple

import numpy as np

from sp_strategy.core.arrays import Floats, Ints, as_float_array, compile_kernel
from sp_strategy.core.choices import ChoiceBallots
from sp_strategy.rules.base import Rule
from sp_strategy.rules.decisions import TIE_TOLERANCE, create_random_stream


class ChoiceResult(NamedTuple):
    """A row for each round.

    Attributes:
        scores: Each option's score, or NaN if there were no ballots.
        choices: The index of the chosen option.
    """

    scores: Floats
    choices: Ints


def run_choice(rule: Rule, ballots: ChoiceBallots) -> ChoiceResult:
    """Choose the option with the highest score in each round.

    Args:
        rule: The rule. A randomised one draws an option in proportion to 1 + its score.
        ballots: The rounds, with their outcomes.
    """
    scores = np.empty((len(ballots), len(ballots.options)))
    for option in range(len(ballots.options)):
        two_way = ballots.against_rest(option)
        scores[:, option] = rule.among(ballots.experts).advance(two_way.reports, two_way.outcome)
    if not rule.randomized:
        return ChoiceResult(scores, _choose_highest(scores))
    # Accumulated from the last option, so that two options draw exactly as up and down do.
    tail_probabilities = compute_choice_probabilities(scores)[:, ::-1].cumsum(axis=1)[:, ::-1]
    draws = create_random_stream(rule).random((len(ballots), 1))
    reached_options = np.where(tail_probabilities > draws, np.arange(scores.shape[1]), np.nan)
    return ChoiceResult(scores, _choose_highest(as_float_array(reached_options)))


def compute_choice_probabilities(scores: Floats) -> Floats:
    """Return a randomised rule's probability of each option.

    Args:
        scores: Rounds x options.
    """
    weights = 1 + scores + TIE_TOLERANCE
    probabilities: Floats = weights / weights.sum(axis=1, keepdims=True)
    return probabilities


@compile_kernel
def _choose_highest(scores: Floats) -> Ints:
    """Return each row's highest column. The previous choice, at first 0, wins a tie or a row of NaN."""
    choices = np.empty(len(scores), np.int64)
    choice = 0
    for row in range(len(scores)):
        best_score = scores[row, choice]
        if np.isnan(best_score):
            best_score = -np.inf
        for option in range(scores.shape[1]):
            if scores[row, option] > best_score + 2 * TIE_TOLERANCE:
                choice = option
                best_score = scores[row, option]
        choices[row] = choice
    return choices
