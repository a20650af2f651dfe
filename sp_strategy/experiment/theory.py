"""The bounds of Yang and Wu's Theorems 1 to 6, as printed, beside simulation."""

from dataclasses import replace
from math import log, nan, sqrt
from typing import NamedTuple

import numpy as np
import pandas as pd

from sp_strategy.core.arrays import Floats
from sp_strategy.core.errors import InputError
from sp_strategy.experiment.model import SignalModel
from sp_strategy.experiment.simulated import SimulatedExperts
from sp_strategy.rules.hindsight import BEST_EXPERT, find_best_expert
from sp_strategy.rules.majority import (
    ConfidentMajority,
    Majority,
    WeightedConfidentMajority,
    WeightedMajority,
)
from sp_strategy.rules.surprisingly_popular import SurprisinglyPopular
from sp_strategy.rules.voting import run_rule

# The theorems are about expectations, so they are measured over several seeds, fewer if a run is large.
_MAX_SEED_COUNT = 200
_BALLOT_BUDGET = 20_000_000
_TOLERANCE_IN_STANDARD_ERRORS = 2
# These subtract an O() term with no constant, so only the term that it is subtracted from can be tested.
_ASYMPTOTIC_THEOREMS = (4, 5)


class Bounds(NamedTuple):
    """A theorem's bounds on the expected number of mistakes.

    Attributes:
        lower: The lower bound, or NaN if there is none.
        upper: The upper bound, or NaN if it is undefined.
    """

    lower: float
    upper: float


def compute_paper_eta(expert_count: int, round_count: int) -> float:
    """Return the paper's learning rate, sqrt(ln n / T), up to the 1/2 that its algorithms allow.

    Args:
        expert_count: n.
        round_count: T.
    """
    return min(0.5, sqrt(log(expert_count) / round_count))


def compute_printed_bounds(kappa: float, noise: float, expert_count: int, round_count: int) -> list[Bounds]:
    """Return the bounds of Theorems 1 to 6.

    Args:
        kappa: The modelled probability that one expert votes wrongly.
        noise: The standard deviation of the relative error in each expert's likelihoods.
        expert_count: The number of experts.
        round_count: The number of scored rounds.
    """
    eta = compute_paper_eta(expert_count, round_count)
    log_count = log(expert_count)
    one_expert = Bounds(kappa * (1 - noise**2) * round_count, kappa * (1 + noise**2) * round_count)
    best_expert = Bounds(one_expert.lower - sqrt(round_count / 2 * log_count), nan)
    if one_expert.lower >= 0:
        best_expert = best_expert._replace(upper=one_expert.upper - sqrt(one_expert.lower * log_count))
    learning_cost = log_count / eta if eta else 0
    return [
        best_expert,
        one_expert,
        Bounds((1 + eta) * best_expert.lower, (1 + eta) * best_expert.upper + learning_cost),
        Bounds(nan, one_expert.upper),
        Bounds(nan, one_expert.upper),
        Bounds(nan, (1 + noise**2) ** 2 * kappa**2 * round_count),
    ]


def build_theory_table(experts: SimulatedExperts, outcome: Floats) -> pd.DataFrame:
    """Return a row for each theorem: its bounds, the mean mistakes over seeds, and whether it holds.

    Args:
        experts: The panel, whose seed is the first of those used.
        outcome: Each round's outcome: 1 up, 0 down or NaN.
    """
    model = experts.model(outcome)
    round_count = int((~np.isnan(outcome)).sum())
    if not round_count:
        raise InputError("no round has an outcome, as the price never changes; give other prices")
    seed_count = max(2, min(_MAX_SEED_COUNT, _BALLOT_BUDGET // (experts.n_experts * len(outcome))))
    panels = (replace(experts, seed=experts.seed + offset) for offset in range(seed_count))
    mistakes = pd.DataFrame([_count_expected_mistakes(panel, outcome, round_count) for panel in panels])
    all_bounds = compute_printed_bounds(model.kappa, experts.noise, experts.n_experts, round_count)
    rows = []
    for theorem, (strategy, bounds) in enumerate(zip(mistakes, all_bounds, strict=True), start=1):
        mean = mistakes[strategy].mean()
        standard_error = mistakes[strategy].sem()
        status, remark = _judge_bounds(theorem, bounds, mean, standard_error)
        if unmet_condition := _describe_unmet_condition(theorem, model, experts):
            status = "condition not met"
            remark = unmet_condition
        rows.append((theorem, strategy, *bounds, mean, standard_error, seed_count, status, remark))
    columns = ["theorem", "strategy", "lower", "upper", "measured", "error", "seeds", "status", "remark"]
    return pd.DataFrame(rows, columns=columns).set_index("theorem")


def _judge_bounds(theorem: int, bounds: Bounds, mean: float, standard_error: float) -> tuple[str, str]:
    """Return a theorem's status and a remark."""
    tolerance = _TOLERANCE_IN_STANDARD_ERRORS * standard_error
    if bounds.lower - mean > tolerance:
        return "fails", "below the lower bound"
    if mean - bounds.upper > tolerance:
        return "fails", "above the upper bound"
    if mean < bounds.lower or mean > bounds.upper:
        return "holds", "within sampling error"
    if theorem in _ASYMPTOTIC_THEOREMS:
        return "holds", "leading term only"
    return "holds", ""


def _describe_unmet_condition(theorem: int, model: SignalModel, experts: SimulatedExperts) -> str:
    if not model.supportive:
        return "the table is not supportive"
    if experts.noise >= 1:
        return "needs small noise"
    if theorem == 6 and (kappa := model.kappa) > 0:
        required_rho = kappa + sqrt(6 * kappa * log(1 / kappa) / experts.n_experts)
        if (rho := _compute_rho(model)) < required_rho:
            return f"needs rho >= {required_rho:.3f}; it is {rho:.3f}"
    return ""


def _compute_rho(model: SignalModel) -> float:
    """Return the share of wrong votes that an expert predicts, on average."""
    predicted_right = (model.likelihood @ model.predictions).diagonal()
    return float(model.prior @ (1 - predicted_right))


def _count_expected_mistakes(
    experts: SimulatedExperts, outcome: Floats, round_count: int
) -> dict[str, float]:
    """Return one panel's mistakes in the theorems' order, with a randomised rule's draws averaged out."""
    ballots = experts.ballots(outcome)
    eta = compute_paper_eta(experts.n_experts, round_count)
    mistakes = {BEST_EXPERT: np.nansum(np.abs(find_best_expert(ballots)[1] - outcome))}
    for rule in (
        Majority(),
        WeightedMajority(eta=eta),
        ConfidentMajority(),
        WeightedConfidentMajority(eta=eta),
    ):
        mistakes[rule.name] = np.nansum(np.abs((1 + run_rule(rule, ballots).scores) / 2 - outcome))
    surprisingly_popular = SurprisinglyPopular()
    decisions = run_rule(surprisingly_popular, ballots).decisions
    mistakes[surprisingly_popular.name] = np.nansum(np.abs(decisions - outcome))
    return mistakes
