"""How each signal ranked the assets' coming moves, and how much of an account's return it explains.

This is a review in hindsight. No decision sees it.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from sp_strategy.core.arrays import Floats, Immutable
from sp_strategy.core.rounds import Rounds
from sp_strategy.evidence.correlation import rank_columns
from sp_strategy.pipeline.batch import BatchRunner
from sp_strategy.rules.base import MoveRule

HORIZONS = (1, 2, 5, 10, 20)
"""In rounds."""
QUANTILE_COUNT = 5
_MIN_RANKED_ASSETS = 3
_RIDGE_PENALTY = 0.05
"""As a share of a signal's own variance. It keeps near-copies from getting large parts of opposite sign."""
_MAX_CHUNK_CELLS = 500_000


class SignalAnalysis(NamedTuple):
    """Results for each traded decision and signal. NaN marks where a signal ranks too few assets.

    Attributes:
        names: The signals.
        correlations: Decisions x signals x `HORIZONS`: the rank correlation with the coming moves.
        quantile_moves: Decisions x signals x quantiles: the next move, less the mean of all the assets'.
        contributions: Decisions x signals: the part of the account's next return that its tilt explains.
        net_contributions: For each decision, the part that its net exposure explains.
    """

    names: Sequence[str]
    correlations: Floats
    quantile_moves: Floats
    contributions: Floats
    net_contributions: Floats


class SignalRecorder(Immutable, MoveRule):
    """A pseudo-rule that returns NaN scores, and records each signal's ranks against the forward returns.

    At each decision, the account's weights are regressed across the assets on the signals' ranks. A signal's
    contribution is the next return of its fitted part of the weights.

    Args:
        runner: The market and its panels.
        names: The signals to analyse.
        weights: Traded decisions x assets of the account's weights after each decision's fills.

    Attributes:
        analysis: The results, which are complete once `runner` has run this rule.
    """

    def __init__(self, runner: BatchRunner, names: Sequence[str], weights: Floats) -> None:
        market = runner.market
        shape = (len(weights), len(names))
        self.analysis = SignalAnalysis(
            names=names,
            correlations=np.full((*shape, len(HORIZONS)), np.nan),
            quantile_moves=np.full((*shape, QUANTILE_COUNT), np.nan),
            contributions=np.zeros(shape),
            net_contributions=np.zeros(len(weights)),
        )
        self._weights = weights
        self._moves = market.compute_hindsight()[1][-len(weights) :]
        log_moves = np.log1p(np.nan_to_num(self._moves))
        self._cumulative_moves = np.vstack([np.zeros(weights.shape[1]), log_moves.cumsum(axis=0)])
        self._known_count = len(weights) - int((~np.isnan(self._moves[::-1])).any(axis=1).argmax())
        self._next_decision = len(weights) - len(market.decision_rows)

    def begin(self, n_assets: int, directions: Mapping[str, float]) -> None:
        self._columns = pd.Index(directions).get_indexer(self.analysis.names)

    def forecast(self, rounds: Rounds, weights: Floats) -> Floats:
        ranks = rounds.ranks[-len(rounds.moves) :]
        offset = self._next_decision
        self._next_decision += len(ranks)
        chunk_size = max(_MAX_CHUNK_CELLS // (ranks.shape[1] * len(self._columns)), 1)
        for first in range(max(offset, 0), self._next_decision, chunk_size):
            decisions = np.arange(first, min(first + chunk_size, self._next_decision))
            self._record(decisions, ranks[decisions - offset][:, :, self._columns].transpose(0, 2, 1))
        return np.full(rounds.moves.shape, np.nan)

    def _record(self, decisions: np.ndarray, ranks: Floats) -> None:
        """`ranks` is decisions x signals x assets."""
        has_move = ~np.isnan(self._moves[decisions])
        is_ranked = ~np.isnan(ranks) & has_move[:, None]
        ranks = np.where(is_ranked, ranks, 0.0).astype(float)
        moves = np.nan_to_num(self._moves[decisions])[:, :, None]
        weights = np.where(has_move, self._weights[decisions], 0.0)[:, :, None]
        analysis = self.analysis
        with np.errstate(divide="ignore", invalid="ignore"):
            mean_moves = np.nan_to_num(moves.sum(axis=1) / has_move.sum(axis=1, keepdims=True))
            excess_moves = moves - mean_moves[:, None]
            analysis.correlations[decisions] = _correlate(
                ranks, is_ranked, self._rank_forward_returns(decisions)
            )
            quantiles = ((ranks + 1) * (QUANTILE_COUNT / 2)).astype(np.int8)
            for quantile in range(QUANTILE_COUNT):
                is_inside = is_ranked & (quantiles == quantile)
                means = (is_inside @ excess_moves)[:, :, 0] / is_inside.sum(axis=2)
                analysis.quantile_moves[decisions, :, quantile] = means
        gram = ranks @ ranks.transpose(0, 2, 1)
        gram += np.eye(len(self._columns)) * (_RIDGE_PENALTY * gram + 1e-12)
        analysis.contributions[decisions] = (np.linalg.solve(gram, ranks @ weights) * (ranks @ excess_moves))[
            :, :, 0
        ]
        analysis.net_contributions[decisions] = (weights.sum(axis=1) * mean_moves)[:, 0]

    def _rank_forward_returns(self, decisions: np.ndarray) -> Floats:
        """Return decisions x assets x `HORIZONS` of ranks. They are 0 past the data's end."""
        has_move = ~np.isnan(self._moves[decisions])
        ranks = []
        for horizon in HORIZONS:
            stops = np.minimum(decisions + horizon, self._known_count)
            is_known = has_move & (decisions + horizon <= self._known_count)[:, None]
            moves = self._cumulative_moves[stops] - self._cumulative_moves[decisions]
            ranks.append(rank_columns(np.where(is_known, moves, np.nan).T).T)
        return np.nan_to_num(np.stack(ranks, axis=2))


def _correlate(ranks: Floats, is_ranked: np.ndarray, move_ranks: Floats) -> Floats:
    """Return decisions x signals x horizons of correlations, over the assets that each signal ranks."""
    mask = is_ranked.astype(float)
    count = mask.sum(axis=2, keepdims=True)
    rank_sum = ranks.sum(axis=2, keepdims=True)
    move_sum = mask @ move_ranks
    covariance = ranks @ move_ranks - rank_sum * move_sum / count
    rank_variance = (ranks**2).sum(axis=2, keepdims=True) - rank_sum**2 / count
    variance_product = rank_variance * (mask @ move_ranks**2 - move_sum**2 / count)
    return np.where(
        (count >= _MIN_RANKED_ASSETS) & (variance_product > 1e-9),
        covariance / np.sqrt(variance_product),
        np.nan,
    )
