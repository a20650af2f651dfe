"""Which experts know something, which repeat each other, and how many there really are.

The methods are in docs/report.md.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
lazy from scipy.special import stdtrit

from sp_strategy.allocation.config import StrategySpec
from sp_strategy.allocation.strategy_targets import StrategyTargets
from sp_strategy.core.arrays import Floats, Ints, as_float_array, compile_kernel
from sp_strategy.core.errors import format_name_list, format_quantity
from sp_strategy.evidence.ablation import hide_expert
from sp_strategy.evidence.correlation import correlate_columns
from sp_strategy.evidence.panel import PanelRecord
from sp_strategy.execution.account import run_account
from sp_strategy.pipeline.asset_panel import AssetBallots
from sp_strategy.pipeline.batch import BatchRunner
from sp_strategy.rules.base import Rule

MIN_REDUNDANT_CORRELATION = 0.9
"""Experts this correlated, either way, say the same thing."""
HORIZONS = (1, 5, 20)
"""In rounds."""
_FALSE_ALARM_RATE = 0.04
_MAX_BATCHES = 100
_MIN_BATCHES = 10
_MIN_SHARED_ROUNDS = 30
# Bounds on the work, fixed rather than timed so that a result repeats.
_MAX_EXPERTS = 200
_MAX_SAMPLE_ROWS = 20_000
_MAX_RERUNS = 100
_MAX_RERUN_BALLOTS = 10_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Diagnostics:
    """What each of a rule's experts contributes.

    Attributes:
        strategy: The rule's row.
        table: A row for each expert, with the strongest evidence first.
        effective_experts: How many independent experts the panel is worth.
        sentence: The findings in words.
        named: The experts who foretell the moves by more than chance gives.

    >>> from sp_strategy import compare, sample_prices
    >>> result = compare(sample_prices().tail(500), rules="majority", engine="fast").diagnostics()
    >>> len(result.table), result.effective_experts < 10
    (26, True)
    """

    strategy: str
    table: pd.DataFrame
    effective_experts: float
    sentence: str
    named: tuple[str, ...] = ()

    def as_dict(self) -> dict[str, Any]:
        """Return every field, for JSON."""
        return dict(vars(self))

    def __repr__(self) -> str:
        return self.sentence


def compute_diagnostics(
    runner: BatchRunner,
    strategy: str,
    spec: StrategySpec,
    record: PanelRecord,
    observers: Sequence[Rule] = (),
) -> Diagnostics:
    """Examine a rule's experts. In a large panel, only those with the most weight are compared and left out.

    Args:
        runner: The market and its panels.
        strategy: The rule's row.
        spec: The rule and its allocation.
        record: What the experts did under that rule.
        observers: Other rules to run in the same pass over the ballots, for what they record.
    """
    assert spec.rule is not None
    market = runner.market
    by_weight = record.voters[np.argsort(-record.mean_weights[record.voters], kind="stable")]
    compared = by_weight[:_MAX_EXPERTS]
    ablated = by_weight[: min(_MAX_RERUN_BALLOTS // (market.available.size * len(record.names)), _MAX_RERUNS)]
    tracker = _CorrelationTracker(runner, compared)
    rules = [hide_expert(spec.rule, record.names[expert]) for expert in ablated]
    forecasts = runner.compute_forecasts([*rules, *observers], tracker.add_ballots)
    wealth_without = [
        run_account(market, StrategyTargets(market, spec, forecast)).wealth[-1]
        for forecast in forecasts[: len(rules)]
    ]
    table, evidence_ratios = tracker.build_table()
    similarity, effective_count = _compute_similarity(tracker.get_sample()[:, :-1], compared, record.names)
    table = table.assign(
        mean_weight=record.mean_weights, wealth_without=pd.Series(wealth_without, ablated, float)
    )
    order = by_weight[np.argsort(-np.nan_to_num(evidence_ratios[by_weight]), kind="stable")]
    table = table.join(similarity).loc[order].assign(uses_future=runner.uses_future)
    table.index = pd.Index([record.names[expert] for expert in order], name="expert")
    named = tuple(table.index[table["clears_chance"]])

    panel = format_quantity(len(by_weight), "expert")
    if len(compared) < len(by_weight):
        panel = f"{len(compared)} experts with the most weight, of {len(by_weight):,},"
    subject = "No expert foretells"
    if named:
        subject = f"{format_name_list(named, 5)} foretell{'s' * (len(named) == 1)}"
    sentence = (
        f"{subject} the coming move by more than chance gives. The panel of {panel} is worth "
        f"{effective_count:.1f} independent ones, with {similarity['redundant'].sum()} redundant."
    )
    return Diagnostics(strategy, table, effective_count, sentence, named)


def compute_t_quantile(tail_probability: float, degrees_of_freedom: int) -> float:
    """Return the value that Student's t with `degrees_of_freedom` exceeds with `tail_probability`."""
    return -float(stdtrit(max(degrees_of_freedom, 2), tail_probability))


class _Sums(NamedTuple):
    """Running sums over the rounds in which an expert has a view and the move is known.

    Attributes:
        products: Horizons x batches x experts: of the view times the coming move.
        counts: Horizons x experts: of the rounds.
        views: The same, of the views.
        squares: The same, of their squares.
    """

    products: Floats
    counts: Floats
    views: Floats
    squares: Floats


class _CorrelationTracker:
    """Sums each expert's products with the coming moves, in batches of consecutive dates.

    Standard errors come from the batch means, which allows for overlap and for assets that move together.
    """

    def __init__(self, runner: BatchRunner, compared: Ints) -> None:
        self._market = market = runner.market
        self._columns = runner.expert_columns
        self._compared = compared
        self._expert_count = len(runner.expert_names)
        round_count = len(market.traded_decision_rows)
        self._first_decision = len(market.decision_rows) - round_count
        self._moves = _standardise_log_moves(market.compute_hindsight()[1][self._first_decision :])
        self._batch_counts = np.minimum(round_count // (3 * np.array(HORIZONS)), _MAX_BATCHES)
        self._sums = _Sums(
            np.zeros((len(HORIZONS), _MAX_BATCHES, self._expert_count)),
            *np.zeros((3, len(HORIZONS), self._expert_count)),
        )
        available_count = int(market.available[market.decision_rows[self._first_decision :]].sum())
        self._sample_stride = available_count // _MAX_SAMPLE_ROWS + 1
        self._seen_count = 0
        self._samples: list[Floats] = [np.empty((0, len(compared) + 1))]

    def add_ballots(self, ballots: AssetBallots) -> None:
        """Add the traded rounds of `ballots` in which the asset is available."""
        market = self._market
        is_used = (ballots.decisions >= self._first_decision) & ballots.available
        decisions = ballots.decisions[is_used]
        views = as_float_array(ballots.reports.leaning[is_used])
        columns = self._columns[ballots.asset]
        moves = _sum_forward_moves(self._moves[ballots.asset], decisions - self._first_decision)
        progress = (market.decision_rows[decisions] - market.start_row) / len(market.dates)
        _add_products(views, moves, progress, self._batch_counts, columns, self._sums)
        sampled = slice(-self._seen_count % self._sample_stride, None, self._sample_stride)
        sample = np.full((len(views[sampled]), self._expert_count), np.nan)
        sample[:, columns] = views[sampled]
        self._samples.append(np.column_stack([sample[:, self._compared], moves[sampled, 0]]))
        self._seen_count += len(decisions)

    def get_sample(self) -> Floats:
        """Return evenly spaced rounds x (the compared experts' views, and then the next move)."""
        return np.vstack(self._samples)

    def build_table(self) -> tuple[pd.DataFrame, Floats]:
        """Return a row for each expert, and its largest correlation as a multiple of what chance gives."""
        columns = {}
        ratios = np.full((self._expert_count, len(HORIZONS)), np.nan)
        tail_probability = _FALSE_ALARM_RATE / ((len(HORIZONS) + 1) * self._expert_count) / 2
        with np.errstate(invalid="ignore", divide="ignore"):
            for index, (horizon, batch_count) in enumerate(zip(HORIZONS, self._batch_counts, strict=True)):
                correlations = chance = np.full(self._expert_count, np.nan)
                if batch_count >= _MIN_BATCHES:
                    products, counts, views, squares = (sums[index] for sums in self._sums)
                    scale = np.sqrt(counts * squares - views**2)
                    scale[~(scale > 1e-6 * counts)] = np.nan
                    error = products[:batch_count].std(axis=0, ddof=1) * np.sqrt(batch_count)
                    correlations = products.sum(axis=0) / scale
                    chance = compute_t_quantile(tail_probability, batch_count - 1) * error / scale
                columns[f"correlation_{horizon}"] = correlations
                columns[f"chance_{horizon}"] = chance
                ratios[:, index] = correlations / chance
            table = pd.DataFrame(columns)
            strongest = ratios[np.arange(len(ratios)), np.abs(np.nan_to_num(ratios)).argmax(axis=1)]
            table["sign"] = pd.Series(np.sign(strongest)).astype("Int64")
            table["adds"], table["chance_adds"] = self._compute_partial_correlations(columns["chance_1"])
            evidence_ratios = np.fmax.reduce(np.abs([*ratios.T, table["adds"] / table["chance_adds"]]))
        return table.assign(clears_chance=evidence_ratios > 1), evidence_ratios

    def _compute_partial_correlations(self, chance: Floats) -> tuple[Floats, Floats]:
        """Return each expert's correlation with the next move, given the others, and what chance gives it."""
        sample = np.nan_to_num(self.get_sample())
        row_count, column_count = sample.shape
        partial = np.full(len(chance), np.nan)
        if row_count > 4 * column_count:
            precision = np.linalg.inv(correlate_columns(sample, sample)[0] + 1e-3 * np.eye(column_count))
            partial[self._compared] = -precision[-1, :-1] / np.sqrt(
                precision[-1, -1] * np.diag(precision)[:-1]
            )
        return partial, chance * np.sqrt(self._sample_stride * row_count / max(row_count - column_count, 1))


def _standardise_log_moves(moves: Floats) -> Floats:
    """Return assets x rounds of log moves with each asset's mean 0 and variance 1, from rounds x assets."""
    logs = np.array(moves.T, order="C")
    for values in logs:
        values[values <= -1] = np.nan
        np.log1p(values, out=values)
        if len(known := values[~np.isnan(values)]):
            values -= known.mean()
            values /= known.std() or np.inf
    return logs


@compile_kernel
def _sum_forward_moves(moves: Floats, rounds: Ints) -> Floats:
    """Return `rounds` x `HORIZONS` of the scaled sums of the next known `moves`; NaN if too few are known."""
    sums = np.full((len(rounds), len(HORIZONS)), np.nan)
    for row, first in enumerate(rounds):
        if np.isnan(moves[first]):
            continue
        total = 0.0
        count = horizon = 0
        for t in range(first, len(moves)):
            if np.isnan(moves[t]):
                continue
            total += moves[t]
            count += 1
            if count == HORIZONS[horizon]:
                sums[row, horizon] = total / np.sqrt(count)
                horizon += 1
                if horizon == len(HORIZONS):
                    break
    return sums


@compile_kernel
def _add_products(
    views: Floats, moves: Floats, progress: Floats, batch_counts: Ints, columns: Ints, sums: _Sums
) -> None:
    for t in range(len(views)):
        for horizon in range(len(batch_counts)):
            if np.isnan(moves[t, horizon]):
                continue
            batch = int(progress[t] * batch_counts[horizon])
            for expert, column in enumerate(columns):
                view = views[t, expert]
                if not np.isnan(view):
                    sums.products[horizon, batch, column] += view * moves[t, horizon]
                    sums.counts[horizon, column] += 1
                    sums.views[horizon, column] += view
                    sums.squares[horizon, column] += view * view


def _compute_similarity(views: Floats, columns: Ints, names: tuple[str, ...]) -> tuple[pd.DataFrame, float]:
    """Return each expert's closest other, and the effective number of those whose view ever changes."""
    matrix, shared_counts = correlate_columns(views, views)
    varying_count = int((np.diag(matrix) > 0).sum())
    matrix[shared_counts < _MIN_SHARED_ROUNDS] = 0.0
    np.fill_diagonal(matrix, 0.0)
    sizes = np.abs(matrix)
    closest = sizes.argmax(axis=1)
    is_related = sizes.any(axis=1)
    similarity = {
        "most_like": pd.Index(names)[columns[closest]].where(is_related).to_numpy(),
        "correlation": np.where(is_related, matrix[np.arange(len(matrix)), closest], np.nan),
        # Of a group of duplicates, the one with the most weight is not redundant.
        "redundant": pd.array((np.tril(sizes) >= MIN_REDUNDANT_CORRELATION).any(axis=1), "boolean"),
    }
    # Unrelated views still show a squared correlation of about one over the rounds that they share.
    overlap = np.sum(matrix**2 - (1 - matrix**2) / np.maximum(shared_counts - 2, 1), where=sizes > 0)
    effective_count = varying_count**2 / max(varying_count + max(float(overlap), 0.0), 1.0)
    return pd.DataFrame(similarity, columns), effective_count
