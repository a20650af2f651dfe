"""Compiled steps that the weighted rules share. Each array argument has an element for each expert."""

import numpy as np

from sp_strategy.core.arrays import Floats, compile_helper, select_branchless


@compile_helper
def approximate_exp(exponent: float) -> float:
    """Return exp(`exponent`) for an exponent of at most 0, to about 1e-13 where it matters and never 0.

    Plain arithmetic vectorises, which a call to the C library does not.
    """
    x = max(exponent, -600.0) / 1024
    result = 1 + x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120 + x * (1 / 720 + x / 5040))))))
    for _ in range(10):
        result *= result
    return result


@compile_helper
def compute_exponential_weights(votes: Floats, losses: Floats, rate: float, weights: Floats) -> None:
    """Set `weights` to exp(-`rate` x `losses`), scaled so that the best expert in `votes` has 1."""
    least_loss = np.inf
    for expert in range(len(votes)):
        if losses[expert] < least_loss and not np.isnan(votes[expert]):
            least_loss = losses[expert]
    for expert in range(len(votes)):
        weights[expert] = approximate_exp(min(rate * (least_loss - losses[expert]), 0.0))


@compile_helper
def sum_weights_by_side(votes: Floats, weights: Floats) -> tuple[float, float]:
    """Return the `weights` behind down and behind up, and zero those whose vote or weight is NaN."""
    down_weight = 0.0
    up_weight = 0.0
    for expert in range(len(votes)):
        weight = select_branchless(np.isnan(votes[expert] + weights[expert]), 0.0, weights[expert])
        weights[expert] = weight
        down_weight += select_branchless(votes[expert] < 0.5, weight, 0.0)
        up_weight += select_branchless(votes[expert] > 0.5, weight, 0.0)
    return down_weight, up_weight


@compile_helper
def compute_weighted_score(votes: Floats, weights: Floats) -> float:
    """Return 2y - 1, where y is the mean of `votes` under `weights`, or NaN if no voter has any weight."""
    down_weight, up_weight = sum_weights_by_side(votes, weights)
    return (up_weight - down_weight) / (up_weight + down_weight)


@compile_helper
def compute_regret(vote: float, outcome: float, score: float) -> float:
    """Return the loss of the panel's `score` less that of one `vote`, given the `outcome`; 0 if absent."""
    return select_branchless(np.isnan(vote), 0.0, (outcome - 0.5) * (2 * vote - 1 - score))


@compile_helper
def count_known_experts(votes: Floats, has_voted: Floats) -> float:
    """Count the experts that are in `votes`, or whose `has_voted` is 1 from an earlier scored round."""
    known_count = 0.0
    for expert in range(len(votes)):
        known_count += select_branchless(np.isnan(votes[expert]), has_voted[expert], 1.0)
    return known_count


@compile_helper
def add_losses(votes: Floats, outcome: float, score: float, losses: Floats, has_voted: Floats) -> None:
    """Add a round to `losses` and `has_voted`. The loss of `score` is subtracted, to keep totals small."""
    for expert in range(len(votes)):
        losses[expert] -= compute_regret(votes[expert], outcome, score)
        has_voted[expert] = select_branchless(np.isnan(votes[expert]), has_voted[expert], 1.0)
