"""Each learning expert's table of bins against outcomes, and the ballots that follow from it.

The tables of several consecutive rounds are fitted together. The inner loops run across those tables and have
no branches, so that they vectorise.
"""

from typing import NamedTuple

import numpy as np

from sp_strategy.core.arrays import Flags, Floats, Ints, compile_helper, compile_kernel, select_branchless
from sp_strategy.core.ballots import FLAT
from sp_strategy.experts.binning import ABSENT

_RESIDUAL_THRESHOLD = 3.0
"""The multiple of its expected chi-square that a table's non-linear part must exceed for any to be kept."""
_MIN_PROBABILITY = 1e-3
_UP_THRESHOLD = 0.5 + 1e-12
_TINY = 1e-300
_BATCH_TABLES = 208
"""About how many tables are fitted together, chosen so that they stay in the processor's cache."""


class _TableState(NamedTuple):
    """The experts' tables. The last axis is the expert.

    Attributes:
        counts: Outcomes x bins x experts of decayed round counts.
        last_bins: Each expert's bin in the round whose outcome comes next, or `ABSENT`.
        pseudo_counts: Bins x experts: the prior count of each outcome.
        residual_thresholds: The chi-square above which a table's non-linear part is kept.
        is_face_value: Whether the expert's bin is its vote.
    """

    counts: Floats
    last_bins: Ints
    pseudo_counts: Floats
    residual_thresholds: Floats
    is_face_value: Flags


class _Fit(NamedTuple):
    """What follows from the tables of a batch of rounds. The last axis is the table: by round, then expert.

    Attributes:
        sizes: Bins x tables: each bin's count.
        posteriors: Bins x tables: each bin's probability of up.
        residual_thresholds: As in `_TableState`.
        face_values: 1 if the expert's bin is its vote, and otherwise 0.
        total: The sum of `sizes`.
        up_total: The count of up outcomes.
        bin_sum: The sum of size times bin index.
        bin_square_sum: The sum of size times squared bin index.
        up_bin_sum: The sum of up count times bin index.
        up_posterior_sum: The sum of up count times posterior.
        up_rate: The overall probability of up.
        mean_bin: The mean bin index.
        slope: The weight of a bin's distance from `mean_bin` in its smoothed posterior.
        residual_weight: The weight of a bin's raw frequency in its smoothed posterior.
        up_votes_if_down: The probability that the expert votes up when the outcome is down.
        up_votes_if_up: The same when the outcome is up.
        belief_if_down: The expert's mean probability of up when the outcome is down.
        belief_if_up: The same when the outcome is up.
    """

    sizes: Floats
    posteriors: Floats
    residual_thresholds: Floats
    face_values: Floats
    total: Floats
    up_total: Floats
    bin_sum: Floats
    bin_square_sum: Floats
    up_bin_sum: Floats
    up_posterior_sum: Floats
    up_rate: Floats
    mean_bin: Floats
    slope: Floats
    residual_weight: Floats
    up_votes_if_down: Floats
    up_votes_if_up: Floats
    belief_if_down: Floats
    belief_if_up: Floats


class TableReports(NamedTuple):
    """Rounds x experts of the four reports that the tables give. See `Reports`."""

    vote: Floats
    confidence: Floats
    prediction: Floats
    predicted_probability: Floats


class JointTables:
    """The tables of a panel of learning experts.

    Args:
        is_face_value: Which experts' bins are their votes. Those have two bins.
        bin_count: The number of bins of the others.
        prior: The pseudo-count of rounds that is spread evenly over each table.
        decay: The factor by which the counts shrink at each scored round.
    """

    def __init__(self, is_face_value: Flags, bin_count: int, prior: float, decay: float) -> None:
        bin_counts = np.where(is_face_value, 2.0, bin_count)
        self._decay = decay
        self._state = _TableState(
            counts=np.zeros((2, bin_count, len(bin_counts))),
            last_bins=np.full(len(bin_counts), ABSENT),
            pseudo_counts=(np.arange(bin_count)[:, None] < bin_counts) * prior / (2 * bin_counts),
            residual_thresholds=_RESIDUAL_THRESHOLD * (bin_counts - 2),
            is_face_value=is_face_value,
        )

    def advance(self, values: Floats, bin_indices: Ints, revealed: Floats) -> TableReports:
        """For each round, learn from the previous one and then report.

        Args:
            values: Rounds x experts of signals.
            bin_indices: Their bins, or `ABSENT`.
            revealed: For each round, the outcome of the previous one.
        """
        reports = TableReports(*np.empty((len(TableReports._fields), *values.shape)))
        bin_count, expert_count = self._state.pseudo_counts.shape
        table_count = expert_count * max(min(_BATCH_TABLES // expert_count, len(values)), 1)
        fit = _Fit(*np.empty((2, bin_count, table_count)), *np.empty((len(_Fit._fields) - 2, table_count)))
        _compute_reports(values, bin_indices, revealed, self._state, self._decay, fit, reports)
        return reports


@compile_kernel
def _compute_reports(
    values: Floats,
    bin_indices: Ints,
    revealed: Floats,
    state: _TableState,
    decay: float,
    fit: _Fit,
    reports: TableReports,
) -> None:
    expert_count = values.shape[1]
    batch_rounds = len(fit.total) // expert_count
    for start in range(0, len(values), batch_rounds):
        stop = min(start + batch_rounds, len(values))
        for row in range(start, stop):
            if not np.isnan(revealed[row]):
                _count_outcome(state, int(revealed[row]), decay)
            for expert in range(expert_count):
                state.last_bins[expert] = bin_indices[row, expert]
            _copy_tables(state, fit, np.uint64((row - start) * expert_count))
        _sum_tables(fit)
        _smooth_posteriors(fit)
        _compute_conditional_means(fit)
        for row in range(start, stop):
            _write_reports(values, bin_indices, row, fit, np.uint64((row - start) * expert_count), reports)


@compile_helper
def _count_outcome(state: _TableState, outcome: int, decay: float) -> None:
    counts = state.counts
    if decay < 1:
        for bin_index in range(counts.shape[1]):
            for expert in range(counts.shape[2]):
                counts[0, bin_index, expert] *= decay
                counts[1, bin_index, expert] *= decay
    for expert in range(counts.shape[2]):
        if state.last_bins[expert] != ABSENT:
            counts[outcome, state.last_bins[expert], expert] += 1


@compile_helper
def _copy_tables(state: _TableState, fit: _Fit, first_table: np.uint64) -> None:
    """Write the current tables to `fit` from `first_table` on, with counts of up in place of posteriors."""
    bin_count, expert_count = state.pseudo_counts.shape
    for bin_index in range(bin_count):
        for expert in range(expert_count):
            table = first_table + np.uint64(expert)
            pseudo_count = state.pseudo_counts[bin_index, expert]
            up_count = state.counts[1, bin_index, expert]
            fit.sizes[bin_index, table] = state.counts[0, bin_index, expert] + up_count + 2 * pseudo_count
            fit.posteriors[bin_index, table] = up_count + pseudo_count
    for expert in range(expert_count):
        table = first_table + np.uint64(expert)
        fit.residual_thresholds[table] = state.residual_thresholds[expert]
        fit.face_values[table] = state.is_face_value[expert]


@compile_helper
def _sum_tables(fit: _Fit) -> None:
    """Compute each bin's raw frequency of up, and each table's sums over its bins."""
    bin_count, table_count = fit.sizes.shape
    for sums in (
        fit.total,
        fit.up_total,
        fit.bin_sum,
        fit.bin_square_sum,
        fit.up_bin_sum,
        fit.up_posterior_sum,
    ):
        _fill_with_zeros(sums)
    for bin_index in range(bin_count):
        for table in range(table_count):
            size = fit.sizes[bin_index, table]
            up_count = fit.posteriors[bin_index, table]
            posterior = up_count / (size + _TINY)
            fit.posteriors[bin_index, table] = posterior
            fit.total[table] += size
            fit.up_total[table] += up_count
            fit.bin_sum[table] += size * bin_index
            fit.bin_square_sum[table] += size * bin_index * bin_index
            fit.up_bin_sum[table] += up_count * bin_index
            fit.up_posterior_sum[table] += up_count * posterior


@compile_helper
def _smooth_posteriors(fit: _Fit) -> None:
    """Shrink the raw frequencies, which are mostly noise.

    They are split into the overall rate, a linear trend across the bins, and a residual. The last two are
    each kept as far as their chi-square exceeds chance (James-Stein shrinkage).
    """
    bin_count, table_count = fit.sizes.shape
    for table in range(table_count):
        fit.up_rate[table] = fit.up_total[table] / fit.total[table]
        fit.mean_bin[table] = fit.bin_sum[table] / fit.total[table]
    for table in range(table_count):
        up_rate = fit.up_rate[table]
        variance = up_rate * (1 - up_rate)
        covariance = fit.up_bin_sum[table] - fit.mean_bin[table] * fit.up_total[table]
        slope = covariance / (fit.bin_square_sum[table] - fit.mean_bin[table] * fit.bin_sum[table])
        trend_squares = slope * covariance
        residual_squares = fit.up_posterior_sum[table] - up_rate * fit.up_total[table] - trend_squares
        noise_share = fit.residual_thresholds[table] * variance / _clip(residual_squares, _TINY, np.inf)
        residual_weight = _clip(1 - noise_share, 0.0, 1.0)
        trend_weight = _clip(1 - variance / (trend_squares + _TINY), 0.0, 1.0)
        fit.slope[table] = slope * (trend_weight - residual_weight)
        fit.residual_weight[table] = residual_weight
    for bin_index in range(bin_count):
        for table in range(table_count):
            up_rate = fit.up_rate[table]
            smoothed = (
                up_rate
                + fit.slope[table] * (bin_index - fit.mean_bin[table])
                + fit.residual_weight[table] * (fit.posteriors[bin_index, table] - up_rate)
            )
            fit.posteriors[bin_index, table] = _clip(smoothed, _MIN_PROBABILITY, 1 - _MIN_PROBABILITY)


@compile_helper
def _compute_conditional_means(fit: _Fit) -> None:
    """For each outcome, compute how often each expert votes up, and its mean probability of up."""
    bin_count, table_count = fit.sizes.shape
    for sums in (
        fit.up_total,
        fit.up_votes_if_down,
        fit.up_votes_if_up,
        fit.belief_if_down,
        fit.belief_if_up,
    ):
        _fill_with_zeros(sums)
    for bin_index in range(bin_count):
        for table in range(table_count):
            posterior = fit.posteriors[bin_index, table]
            down_count = fit.sizes[bin_index, table] * (1 - posterior)
            up_count = fit.sizes[bin_index, table] * posterior
            learned_vote = select_branchless(posterior > _UP_THRESHOLD, 1.0, 0.0)
            vote = select_branchless(fit.face_values[table] > 0, float(bin_index), learned_vote)
            fit.up_total[table] += up_count
            fit.up_votes_if_down[table] += down_count * vote
            fit.up_votes_if_up[table] += up_count * vote
            fit.belief_if_down[table] += down_count * posterior
            fit.belief_if_up[table] += up_count * posterior
    for table in range(table_count):
        inverse_down_total = 1 / (fit.total[table] - fit.up_total[table])
        inverse_up_total = 1 / fit.up_total[table]
        fit.up_votes_if_down[table] *= inverse_down_total
        fit.up_votes_if_up[table] *= inverse_up_total
        fit.belief_if_down[table] *= inverse_down_total
        fit.belief_if_up[table] *= inverse_up_total


@compile_helper
def _write_reports(
    values: Floats, bin_indices: Ints, row: int, fit: _Fit, first_table: np.uint64, reports: TableReports
) -> None:
    """Write the reports of the round `row`, whose tables begin at `first_table`."""
    present_count = votes_if_down = votes_if_up = belief_if_down = belief_if_up = 0.0
    for expert in range(values.shape[1]):
        table = first_table + np.uint64(expert)
        is_present = select_branchless(bin_indices[row, expert] == ABSENT, 0.0, 1.0)
        present_count += is_present
        votes_if_down += is_present * fit.up_votes_if_down[table]
        votes_if_up += is_present * fit.up_votes_if_up[table]
        belief_if_down += is_present * fit.belief_if_down[table]
        belief_if_up += is_present * fit.belief_if_up[table]
    for expert in range(values.shape[1]):
        table = first_table + np.uint64(expert)
        bin_index = bin_indices[row, expert]
        belief = fit.posteriors[np.uint64(max(bin_index, 0)), table]
        vote = select_branchless(belief > _UP_THRESHOLD, 1.0, 0.0)
        if fit.face_values[table]:
            value = values[row, expert]
            vote = float(bin_index)
            belief = select_branchless(0 < value < 1 and value != FLAT, value, belief)
        nan_if_absent = select_branchless(bin_index == ABSENT, np.nan, 0.0)
        reports.vote[row, expert] = vote + nan_if_absent
        reports.confidence[row, expert] = belief + nan_if_absent  # the next loop makes it a confidence
    # Each expert predicts the mean of the others. One that is alone predicts itself.
    excludes_self = select_branchless(present_count > 1, 1.0, 0.0)
    weight = 1 / max(present_count - 1, 1.0)
    for expert in range(values.shape[1]):
        table = first_table + np.uint64(expert)
        belief = reports.confidence[row, expert]
        up_weight = belief * weight
        down_weight = (1 - belief) * weight
        prediction = down_weight * (votes_if_down - excludes_self * fit.up_votes_if_down[table])
        prediction += up_weight * (votes_if_up - excludes_self * fit.up_votes_if_up[table])
        predicted_probability = down_weight * (belief_if_down - excludes_self * fit.belief_if_down[table])
        predicted_probability += up_weight * (belief_if_up - excludes_self * fit.belief_if_up[table])
        reports.confidence[row, expert] = select_branchless(reports.vote[row, expert] > 0, belief, 1 - belief)
        reports.prediction[row, expert] = _clip(prediction, 0.0, 1.0)
        reports.predicted_probability[row, expert] = predicted_probability


@compile_helper
def _fill_with_zeros(values: Floats) -> None:
    for index in range(len(values)):
        values[index] = 0.0


@compile_helper
def _clip(value: float, low: float, high: float) -> float:
    """Clip `value`, and keep NaN."""
    return select_branchless(value < low, low, select_branchless(value > high, high, value))
