"""The experts' log-odds added up, against a threshold that is learned."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sp_strategy.core.arrays import Floats, compile_helper, compile_kernel, replace_nan, select_branchless
from sp_strategy.core.ballots import Reports
from sp_strategy.rules.base import BlockRule
from sp_strategy.rules.surprisingly_popular import SurprisinglyPopular

# Without this floor, one claim of certainty would outvote any panel.
_MIN_PROBABILITY = 0.005
# So many probabilities can be multiplied without underflow, which spares a logarithm for each.
_PRODUCT_LENGTH = 128
_MIN_ROUNDS_PER_OUTCOME = 2
_PRIOR_ROUNDS = 4.0


class _OutcomeMoments(NamedTuple):
    """The moments of the mean log-odds. Each array is indexed by the outcome: 0 for down, 1 for up.

    Attributes:
        counts: The number of rounds with that outcome.
        means: The weighted mean in those rounds.
        variances: The weighted variance in those rounds.
    """

    counts: Floats
    means: Floats
    variances: Floats


@dataclass(kw_only=True)
class PooledEvidence(BlockRule):
    """Adds up the experts' log-odds and learns the threshold that separates up from down.

    Independent Bayesian experts' log-odds sum to all their evidence plus n times their common prior.
    Subtracting an estimate of that prior would multiply its error by n, so a linear discriminant is fitted
    to the mean log-odds x instead. With x1 and x0 its past means on n1 rises and n0 falls, and s its spread
    about them, the log-odds of up are

        d (x - (x1 + x0) / 2) / s + ln(n1 / n0),    d = (x1 - x0) / s, shrunk towards 1.

    The k-th past round counts k times, so that the experts' own first guesses fade. Until each outcome has
    occurred twice, the score is that of surprisingly popular, or tanh(x / 2) without predictions.
    """

    needs = ("confidence",)

    def start(self, n_experts: int) -> None:
        self._fallback = SurprisinglyPopular().fresh(n_experts)
        self._moments = _OutcomeMoments(np.zeros(2), np.zeros(2), np.zeros(2))

    def run(self, block: Reports, outcome: Floats, weights: Floats) -> Floats:
        fallback_scores = outcome[:0]
        if block.prediction is not None and min(self._moments.counts) < _MIN_ROUNDS_PER_OUTCOME:
            fallback_scores = self._fallback.run(block, outcome, weights)
        return _score_pooled(
            block.vote, block.need("confidence"), outcome, fallback_scores, self._moments, weights
        )


@compile_kernel
def _score_pooled(
    vote: Floats,
    confidence: Floats,
    outcome: Floats,
    fallback_scores: Floats,
    moments: _OutcomeMoments,
    weights: Floats,
) -> Floats:
    counts, means, variances = moments
    scores = np.empty(len(vote))
    for row in range(len(vote)):
        evidence = compute_mean_log_odds(vote[row], confidence[row], weights[row % len(weights)])
        if np.isnan(evidence) or min(counts[0], counts[1]) < _MIN_ROUNDS_PER_OUTCOME:
            scores[row] = np.tanh(evidence / 2)
            if len(fallback_scores) and not np.isnan(evidence + fallback_scores[row]):
                scores[row] = fallback_scores[row]
        else:
            round_count = counts[0] + counts[1]
            separation = means[1] - means[0]
            # The separation is the prior of the deviation, until there are enough rounds to measure that.
            square_sum = counts[0] * variances[0] + counts[1] * variances[1] + separation**2 + 1e-12
            deviation = np.sqrt(square_sum / round_count)
            slope = (round_count * separation / deviation + _PRIOR_ROUNDS) / (round_count + _PRIOR_ROUNDS)
            log_odds = slope * (evidence - (means[0] + means[1]) / 2) / deviation + np.log(
                counts[1] / counts[0]
            )
            scores[row] = np.tanh(log_odds / 2)
        if not np.isnan(evidence + outcome[row]):
            side = int(outcome[row])
            counts[side] += 1
            rate = 2 / (counts[side] + 1)
            error = evidence - means[side]
            means[side] += rate * error
            variances[side] = (1 - rate) * (variances[side] + rate * error**2)
    return scores


@compile_helper
def compute_mean_log_odds(votes: Floats, confidences: Floats, is_counted: Floats) -> float:
    """Return the experts' mean log-odds of up in one round, or NaN if none has any.

    Args:
        votes: Each expert's vote.
        confidences: Each expert's confidence.
        is_counted: Set to 1 for each expert that has both, and to 0 for the others.
    """
    total = count = 0.0
    for start in range(0, len(votes), _PRODUCT_LENGTH):
        chunk_votes = votes[start : start + _PRODUCT_LENGTH]
        chunk_confidences = confidences[start : start + _PRODUCT_LENGTH]
        chunk_is_counted = is_counted[start : start + _PRODUCT_LENGTH]
        up_product = down_product = 1.0
        for expert in range(len(chunk_votes)):
            probability = abs(1 - chunk_votes[expert] - chunk_confidences[expert])
            chunk_is_counted[expert] = select_branchless(np.isnan(probability), 0.0, 1.0)
            probability = min(max(replace_nan(probability, 0.5), _MIN_PROBABILITY), 1 - _MIN_PROBABILITY)
            up_product *= probability
            down_product *= 1 - probability
            count += chunk_is_counted[expert]
        total += np.log(up_product / down_product)
    if count:
        return total / count
    return np.nan
