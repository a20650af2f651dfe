"""Bayes' rule for independent experts that share a prior, trusted for as long as the outcomes support it.

If the experts share a model, each one's predicted probability m lies on one straight line in its own
probability p, and the line meets m = p at their prior. One round's ballots thus give the log-odds of up,

    sum(logit(p)) - (n - 1) logit(prior),

with no slope or threshold to learn. Copies lie on that line too, so only outcomes can show independence.
"""

from typing import NamedTuple

import numpy as np

from sp_strategy.core.arrays import Floats, compile_helper, compile_kernel, select_branchless
from sp_strategy.rules.pooled_evidence import compute_mean_log_odds

# With fewer experts, a straight line may be chance.
_MIN_EXPERT_COUNT = 5
# The standard deviation of m about the line. It admits reports that are rounded to whole percentages.
_MAX_SCATTER = 0.01
# The intersection with m = p of a line that is nearly parallel to it is ill-conditioned.
_MAX_SLOPE = 0.99
# The odds on Bayes' rule against the other score. The cap lets a panel that changes be dropped quickly.
_INITIAL_ODDS = 3.0
_MAX_ODDS = 100.0
# No single round can rule either score out.
_MIN_LIKELIHOOD = 1e-4


class CommonPriorState(NamedTuple):
    """Arrays of one element.

    Attributes:
        odds: The odds on Bayes' rule against the other score.
        round_count: The number of rounds that have tested it.
    """

    odds: Floats
    round_count: Floats


def create_state() -> CommonPriorState:
    """Return the state before the first round."""
    return CommonPriorState(np.full(1, _INITIAL_ODDS), np.zeros(1))


@compile_kernel
def blend_scores(
    vote: Floats,
    confidence: Floats,
    predicted_probability: Floats,
    outcome: Floats,
    scores: Floats,
    state: CommonPriorState,
) -> None:
    """Average Bayes' rule into other scores, by how well each has predicted, in the rounds that show a prior.

    Args:
        vote: Rounds x experts.
        confidence: Rounds x experts.
        predicted_probability: Rounds x experts.
        outcome: Each round's outcome, or NaN.
        scores: Each round's other score, updated in place.
        state: Updated in place.
    """
    is_counted = np.empty(vote.shape[1])
    for row in range(len(vote)):
        prior = _estimate_prior(vote[row], confidence[row], predicted_probability[row])
        if not 0 < prior < 1:
            continue
        mean_log_odds = compute_mean_log_odds(vote[row], confidence[row], is_counted)
        count = 0.0
        for expert in range(len(is_counted)):
            count += is_counted[expert]
        bayes_score = np.tanh((count * mean_log_odds - (count - 1) * np.log(prior / (1 - prior))) / 2)
        other_score = scores[row]
        odds = state.odds[0]
        if state.round_count[0]:
            scores[row] = (odds * bayes_score + other_score) / (odds + 1)
        side = 2 * outcome[row] - 1
        if not np.isnan(side):
            odds *= (1 + side * bayes_score + _MIN_LIKELIHOOD) / (1 + side * other_score + _MIN_LIKELIHOOD)
            state.odds[0] = min(odds, _MAX_ODDS)
            state.round_count[0] += 1


@compile_helper
def _estimate_prior(votes: Floats, confidences: Floats, predicted_probabilities: Floats) -> float:
    """Return where the regression of m on p meets m = p, or NaN if the ballots do not lie on a line."""
    count = sum_p = sum_m = sum_pp = sum_pm = sum_mm = 0.0
    for expert in range(len(votes)):
        p = abs(1 - votes[expert] - confidences[expert])
        m = predicted_probabilities[expert]
        is_missing = np.isnan(p + m)
        p = select_branchless(is_missing, 0.0, p)
        m = select_branchless(is_missing, 0.0, m)
        count += select_branchless(is_missing, 0.0, 1.0)
        sum_p += p
        sum_m += m
        sum_pp += p * p
        sum_pm += p * m
        sum_mm += m * m
    centred_pp = sum_pp - sum_p * sum_p / count
    centred_pm = sum_pm - sum_p * sum_m / count
    centred_mm = sum_mm - sum_m * sum_m / count
    slope = centred_pm / centred_pp
    is_linear = centred_mm - slope * centred_pm < (count - 2) * _MAX_SCATTER * _MAX_SCATTER
    if count >= _MIN_EXPERT_COUNT and centred_pp > 1e-9 and slope < _MAX_SLOPE and is_linear:
        return (sum_m - slope * sum_p) / (count * (1 - slope))
    return np.nan
