"""A rule's run over ballots that have their own outcomes."""

from typing import NamedTuple

import numpy as np

from sp_strategy.core.arrays import Bits, Floats
from sp_strategy.core.ballots import Ballots
from sp_strategy.rules.base import Rule
from sp_strategy.rules.decisions import compute_decisions


class VotingResult(NamedTuple):
    """A value for each round.

    Attributes:
        scores: The rule's score, or NaN if there were no ballots.
        decisions: 1 for up, and 0 for down or undecided.
    """

    scores: Floats
    decisions: Bits


def run_rule(rule: Rule, ballots: Ballots) -> VotingResult:
    """Score and decide every round.

    Args:
        rule: The rule. It is copied.
        ballots: The rounds, with their outcomes.
    """
    scores = rule.among(ballots.experts).advance(ballots.reports, ballots.outcome)
    return VotingResult(scores, compute_decisions(scores, rule))


def normalize_weights(weights: Floats, present: Floats) -> Floats:
    """Scale weights so that their absolute values sum to 1 over the experts that are present.

    Args:
        weights: An array whose last axis is the expert.
        present: An array of the same shape that is NaN for an absent expert.
    """
    weights = np.where(np.isnan(present + weights), 0.0, weights)
    total = np.abs(weights).sum(axis=-1, keepdims=True)
    normalized: Floats = weights / np.where(total > 0, total, 1.0)
    return normalized
