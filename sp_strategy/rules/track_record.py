"""A linear discriminant over the experts that allows for the mistakes they share, in time linear in n.

With y = +1 for up and -1 for down, expert i's report is modelled as

    x_i = bias_i + skill_i y + loading_i f + noise_i,

where f is the whole panel's error in that round. The covariance is then a diagonal plus one outer product,
so the Sherman-Morrison formula gives Fisher's weights without a matrix:

    w_i = (skill_i - g loading_i) / variance_i,
    g = var(f) sum(loading skill / variance) / (1 + var(f) sum(loading^2 / variance)).

An expert who only repeats the crowd gets nothing, and one who is reliably wrong gets a negative weight.
Biases and skills are fitted to each expert's difference from the panel's mean, so missing an easy or a hard
round does not move them, and every estimate starts at the panel's, so a newcomer is an average member.
"""

from typing import NamedTuple

import numpy as np

from sp_strategy.core.arrays import Floats, compile_helper, replace_nan, select_branchless

# The pseudo-count of rounds behind each prior.
_EXPERT_PRIOR_ROUNDS = 20.0
_LOADING_PRIOR_ROUNDS = 30.0
_VARIANCE_PRIOR_ROUNDS = 4.0
_PANEL_BIAS_PRIOR_ROUNDS = 10.0
_PANEL_SKILL_PRIOR_ROUNDS = 2.0
# The priors of the panel's skill and of the variance of its error, in units of a typical report.
_PRIOR_SKILL = 0.3
_PRIOR_ERROR_VARIANCE = 0.15
# A share of the typical variance that is added to each expert's, so that a lucky streak is not certainty.
_VARIANCE_FLOOR = 0.02
_MAX_EVIDENCE = 8.0


class PanelSums(NamedTuple):
    """Discounted sums over the rounds, with x the panel's mean report. An element for each record.

    Attributes:
        rounds: The sum of 1.
        y: The sum of y.
        x: The sum of x.
        xy: The sum of x y.
        xx: The sum of x squared.
        mean_squares: The sum of the experts' mean squared report.
        bias: The panel's bias, as last estimated.
        skill: The panel's skill, as last estimated.
    """

    rounds: Floats
    y: Floats
    x: Floats
    xy: Floats
    xx: Floats
    mean_squares: Floats
    bias: Floats
    skill: Floats


class ExpertSums(NamedTuple):
    """Records x experts of discounted sums, with x the expert's report and d that less the panel's mean.

    Attributes:
        rounds: The sum of 1, over the rounds in which the expert reported.
        y: The sum of y.
        x: The sum of x.
        xy: The sum of x y.
        xx: The sum of x squared.
        d: The sum of d.
        dy: The sum of d y.
        shared_errors: The sum of the panel's error times the expert's excess over it.
        bias: The expert's bias, as last estimated.
        skill: The expert's skill, as last estimated.
        loading: The expert's loading on the panel's error, as last estimated.
        precision: The inverse of the expert's variance, as last estimated, or 0 if it was absent.
    """

    rounds: Floats
    y: Floats
    x: Floats
    xy: Floats
    xx: Floats
    d: Floats
    dy: Floats
    shared_errors: Floats
    bias: Floats
    skill: Floats
    loading: Floats
    precision: Floats


def create_sums(record_count: int, expert_count: int) -> tuple[PanelSums, ExpertSums]:
    """Return the sums of `record_count` empty records of `expert_count` experts."""
    return (
        PanelSums(*np.zeros((len(PanelSums._fields), record_count))),
        ExpertSums(*np.zeros((len(ExpertSums._fields), record_count, expert_count))),
    )


@compile_helper
def compute_evidence(
    panel: PanelSums,
    experts: ExpertSums,
    record: int,
    reports: Floats,
    mean_square: float,
    importance: float,
    weights: Floats,
) -> float:
    """Return the evidence for up in one round's reports, in standard deviations.

    Args:
        panel: The panel's sums. Only the estimates are written.
        experts: The experts' sums. Only the estimates are written.
        record: The record's index.
        reports: Each expert's report, or NaN.
        mean_square: The reports' mean square.
        importance: The factor of this record's contribution to `weights`.
        weights: Each expert's part in the expected evidence is added to it, for display.
    """
    error_variance, typical_variance = _estimate_panel(panel, record, mean_square)
    _estimate_experts(experts, record, reports, panel.bias[record], panel.skill[record], typical_variance)
    present_count = loading_skill_sum = loading_square_sum = 0.0
    for expert in range(len(reports)):
        rounds = experts.rounds[record, expert] + _LOADING_PRIOR_ROUNDS
        loading = 1 + experts.shared_errors[record, expert] / (rounds * error_variance)
        precision = experts.precision[record, expert]
        experts.loading[record, expert] = loading
        present_count += select_branchless(precision > 0, 1.0, 0.0)
        loading_skill_sum += loading * experts.skill[record, expert] * precision
        loading_square_sum += loading**2 * precision

    # Independent noise alone would give the panel's mean a variance of typical_variance / present_count.
    factor_variance = max(error_variance * present_count - typical_variance, 0.0) / max(
        present_count - 1, 1.0
    )
    shared_skill = factor_variance * loading_skill_sum / (1 + factor_variance * loading_square_sum)
    evidence = evidence_variance = 0.0
    for expert in range(len(reports)):
        unique_skill = experts.skill[record, expert] - shared_skill * experts.loading[record, expert]
        weight = unique_skill * experts.precision[record, expert]
        term = weight * (reports[expert] - experts.bias[record, expert])
        evidence += select_branchless(np.isnan(reports[expert]), 0.0, term)
        evidence_variance += weight * unique_skill
        weights[expert] += importance * abs(weight * experts.skill[record, expert])
    evidence_variance += factor_variance * (loading_skill_sum - shared_skill * loading_square_sum) ** 2
    return float(min(max(evidence / np.sqrt(evidence_variance + 1e-12), -_MAX_EVIDENCE), _MAX_EVIDENCE))


@compile_helper
def add_round(
    panel: PanelSums,
    experts: ExpertSums,
    record: int,
    reports: Floats,
    mean: float,
    mean_square: float,
    side: float,
    decay: float,
) -> None:
    """Add to a record the round whose evidence was just computed.

    Args:
        panel: The panel's sums.
        experts: The experts' sums.
        record: The record's index.
        reports: Each expert's report, or NaN.
        mean: The reports' mean.
        mean_square: The reports' mean square.
        side: The outcome: +1 for up, -1 for down.
        decay: The factor by which the earlier sums shrink.
    """
    panel_error = mean - panel.bias[record] - panel.skill[record] * side
    panel.rounds[record] = decay * panel.rounds[record] + 1.0
    panel.y[record] = decay * panel.y[record] + side
    panel.x[record] = decay * panel.x[record] + mean
    panel.xy[record] = decay * panel.xy[record] + mean * side
    panel.xx[record] = decay * panel.xx[record] + mean * mean
    panel.mean_squares[record] = decay * panel.mean_squares[record] + mean_square
    # Separate loops over few arrays vectorise, and one loop over all of them does not.
    for expert in range(len(reports)):
        report = replace_nan(reports[expert], 0.0)
        experts.x[record, expert] = decay * experts.x[record, expert] + report
        experts.xy[record, expert] = decay * experts.xy[record, expert] + report * side
        experts.xx[record, expert] = decay * experts.xx[record, expert] + report * report
    for expert in range(len(reports)):
        is_present = select_branchless(np.isnan(reports[expert]), 0.0, 1.0)
        difference = replace_nan(reports[expert] - mean, 0.0)
        experts.rounds[record, expert] = decay * experts.rounds[record, expert] + is_present
        experts.y[record, expert] = decay * experts.y[record, expert] + is_present * side
        experts.d[record, expert] = decay * experts.d[record, expert] + difference
        experts.dy[record, expert] = decay * experts.dy[record, expert] + difference * side
    for expert in range(len(reports)):
        excess = (
            reports[expert]
            - experts.bias[record, expert]
            - experts.skill[record, expert] * side
            - panel_error
        )
        shared_error = replace_nan(excess, 0.0) * panel_error
        experts.shared_errors[record, expert] = decay * experts.shared_errors[record, expert] + shared_error


@compile_helper
def _estimate_panel(panel: PanelSums, record: int, mean_square: float) -> tuple[float, float]:
    """Estimate the panel's bias and skill, and return the variances of its error and of a typical report."""
    rounds = panel.rounds[record]
    scale = (panel.mean_squares[record] + mean_square) / (rounds + 1) + 1e-12
    prior_xy = _PANEL_SKILL_PRIOR_ROUNDS * _PRIOR_SKILL * np.sqrt(scale)
    skill_rounds = rounds + _PANEL_SKILL_PRIOR_ROUNDS
    bias, skill = _fit_line(
        rounds + _PANEL_BIAS_PRIOR_ROUNDS,
        skill_rounds,
        panel.y[record],
        panel.x[record],
        panel.xy[record] + prior_xy,
    )
    panel.bias[record] = bias
    panel.skill[record] = skill
    cross_terms = bias * panel.x[record] + skill * panel.xy[record] - bias * skill * panel.y[record]
    squared_errors = max(panel.xx[record] - 2 * cross_terms + (bias**2 + skill**2) * rounds, 0.0)
    error_variance = (
        squared_errors + _PANEL_SKILL_PRIOR_ROUNDS * _PRIOR_ERROR_VARIANCE * scale
    ) / skill_rounds
    return error_variance, max(scale - skill**2 - bias**2, 0.1 * scale)


@compile_helper
def _estimate_experts(
    experts: ExpertSums,
    record: int,
    reports: Floats,
    panel_bias: float,
    panel_skill: float,
    typical_variance: float,
) -> None:
    """Estimate each expert's bias, skill and precision."""
    for expert in range(len(reports)):
        rounds = experts.rounds[record, expert] + _EXPERT_PRIOR_ROUNDS
        bias, skill = _fit_line(
            rounds, rounds, experts.y[record, expert], experts.d[record, expert], experts.dy[record, expert]
        )
        experts.bias[record, expert] = panel_bias + bias
        experts.skill[record, expert] = panel_skill + skill
    for expert in range(len(reports)):
        # The variance is about the expert's own best fit, so that a flawless record stands out early.
        rounds = experts.rounds[record, expert]
        sum_x = experts.x[record, expert]
        sum_xy = experts.xy[record, expert]
        bias, skill = _fit_line(rounds + 1, rounds + 1e-3, experts.y[record, expert], sum_x, sum_xy)
        squared_errors = max(experts.xx[record, expert] - bias * sum_x - skill * sum_xy, 0.0)
        squared_errors += _VARIANCE_PRIOR_ROUNDS * typical_variance
        rounds += _VARIANCE_PRIOR_ROUNDS
        precision = rounds / (squared_errors + rounds * _VARIANCE_FLOOR * typical_variance)
        experts.precision[record, expert] = select_branchless(np.isnan(reports[expert]), 0.0, precision)


@compile_helper
def _fit_line(
    bias_rounds: float, skill_rounds: float, sum_y: float, sum_x: float, sum_xy: float
) -> tuple[float, float]:
    """Return the bias and skill of a ridge regression of x on y. Each count includes its prior's rounds."""
    inverse = 1 / (bias_rounds * skill_rounds - sum_y * sum_y)
    bias = (skill_rounds * sum_x - sum_y * sum_xy) * inverse
    skill = (bias_rounds * sum_xy - sum_y * sum_x) * inverse
    return bias, skill
