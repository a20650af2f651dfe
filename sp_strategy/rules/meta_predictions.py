"""Rules that need no track record: they set each probability against what its expert expected of the others.

p is an expert's probability of up and m its predicted probability. Means are over the experts who gave both.
"""

from dataclasses import dataclass
from enum import IntEnum
from typing import ClassVar

import numpy as np

from sp_strategy.core.arrays import Floats, compile_helper, compile_kernel, select_branchless
from sp_strategy.core.ballots import Reports
from sp_strategy.rules.base import BlockRule

# Probabilities this close are equal but for rounding.
_ROUNDING_TOLERANCE = 1e-12
_MIN_REGRESSION_SIZE = 5


class _Formula(IntEnum):
    """Which rule the shared kernel computes."""

    SURPRISE = 0
    PIVOT = 1
    META_PROBABILITY = 2
    KNOWLEDGE = 3


@dataclass(kw_only=True)
class _MetaPredictionRule(BlockRule):
    needs = ("confidence", "predicted_probability")
    _formula: ClassVar[_Formula]

    def run(self, block: Reports, outcome: Floats, weights: Floats) -> Floats:
        return _score_meta_predictions(
            block.vote,
            block.need("confidence"),
            block.need("predicted_probability"),
            self._formula.value,
            weights,
        )


class SurprisinglyConfident(_MetaPredictionRule):
    """The side that the experts believe in more than they predicted.

    The score is mean(p) - mean(m).

    It is surprisingly popular with probabilities in place of votes.
    """

    _formula = _Formula.SURPRISE


class MinimalPivoting(_MetaPredictionRule):
    """The mean probability, pushed away from what everybody already knew.

    q = 2 mean(p) - mean(m), clipped to [0, 1]; the score is 2q - 1.

    Palley and Soll (2019), "Extracting the wisdom of crowds when information is shared", Management
    Science 65.
    """

    _formula = _Formula.PIVOT


class MetaProbability(_MetaPredictionRule):
    """Probabilities weighted by how far each expert expects the others to differ.

    q is the mean of p weighted by |p - m|, or the plain mean if no expert expects to differ.

    Martinie, Wilkening and Howe (2020), "Using meta-predictions to identify experts in the crowd when past
    performance is unknown", PLOS ONE 15(4).
    """

    _formula = _Formula.META_PROBABILITY


class KnowledgeWeighted(_MetaPredictionRule):
    """Pivoting by as much as the experts' predictions of each other can be trusted.

    q = mean(p) + g k (mean(p) - mean(m)) / (g^2 + h), clipped to [0, 1]. For J experts, k = (J - 1)/J; b and
    RSS come from regressing m on p; g = 1/J + k b and h = k^2 RSS / (J (J - 4) var(p)). With under five
    experts, or no spread in p, h is unbounded and q is mean(p).

    Palley and Satopaa (2021), "Boosting the wisdom of crowds within a single judgment problem", as in their
    R package metaggR.
    """

    _formula = _Formula.KNOWLEDGE


@compile_kernel
def _score_meta_predictions(
    vote: Floats, confidence: Floats, predicted_probability: Floats, formula: int, weights: Floats
) -> Floats:
    scores = np.empty(len(vote))
    p = np.empty(vote.shape[1])
    m = np.empty(vote.shape[1])
    for row in range(len(vote)):
        round_weights = weights[row % len(weights)]
        count = sum_p = sum_m = 0.0
        for expert in range(len(round_weights)):
            probability = abs(1 - vote[row, expert] - confidence[row, expert])
            prediction = predicted_probability[row, expert]
            is_missing = np.isnan(probability + prediction)
            p[expert] = select_branchless(is_missing, 0.0, probability)
            m[expert] = select_branchless(is_missing, 0.0, prediction)
            round_weights[expert] = select_branchless(is_missing, 0.0, 1.0)
            count += round_weights[expert]
            sum_p += p[expert]
            sum_m += m[expert]
        mean_p = sum_p / count
        mean_m = sum_m / count
        if formula == _Formula.SURPRISE or count == 0:
            scores[row] = mean_p - mean_m
            continue
        if formula == _Formula.META_PROBABILITY:
            pooled = _weigh_by_difference(p, m, mean_p, round_weights)
        elif formula == _Formula.PIVOT:
            pooled = mean_p + (mean_p - mean_m)
        else:
            pooled = mean_p + _estimate_pivot(p, m, mean_p, mean_m, count, round_weights) * (mean_p - mean_m)
        scores[row] = 2 * min(max(pooled, 0.0), 1.0) - 1
    return scores


@compile_helper
def _weigh_by_difference(p: Floats, m: Floats, mean_p: float, weights: Floats) -> float:
    """Return the mean of `p` weighted by |p - m|, and set `weights` to those unless all are 0."""
    weighted_sum = total_weight = 0.0
    for expert in range(len(p)):
        weighted_sum += abs(p[expert] - m[expert]) * p[expert]
        total_weight += abs(p[expert] - m[expert])
    if total_weight <= _ROUNDING_TOLERANCE:
        return mean_p
    for expert in range(len(p)):
        weights[expert] = abs(p[expert] - m[expert])
    return weighted_sum / total_weight


@compile_helper
def _estimate_pivot(
    p: Floats, m: Floats, mean_p: float, mean_m: float, count: float, is_counted: Floats
) -> float:
    """Return g k / (g^2 + h), in the notation of `KnowledgeWeighted`."""
    centred_pp = centred_pm = centred_mm = 0.0
    for expert in range(len(p)):
        p_deviation = is_counted[expert] * (p[expert] - mean_p)
        m_deviation = is_counted[expert] * (m[expert] - mean_m)
        centred_pp += p_deviation * p_deviation
        centred_pm += p_deviation * m_deviation
        centred_mm += m_deviation * m_deviation
    if count < _MIN_REGRESSION_SIZE or centred_pp <= _ROUNDING_TOLERANCE**2:
        return 0.0
    k = (count - 1) / count
    slope = centred_pm / centred_pp
    g = 1 / count + k * slope
    h = k * k * max(centred_mm - slope * centred_pm, 0.0) / ((count - 4) * centred_pp)
    if g * g + h > _ROUNDING_TOLERANCE**2:
        return g * k / (g * g + h)
    return 0.0
