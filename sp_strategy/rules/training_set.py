"""The observations on which `Regressor` fits its estimator. Each joins once its whole target is known."""

from typing import NamedTuple

import numpy as np

from sp_strategy.core.arrays import AnyArray, Flags, Floats, Ints, compile_helper, compile_kernel
from sp_strategy.core.rounds import NO_ROW, Rounds
from sp_strategy.rules.features import MAX_FEATURE, ForecastBlock, convert_to_normal_score
from sp_strategy.rules.view_layout import View


class _OpenWindows(NamedTuple):
    """Each asset's latest observations, whose targets still lack some moves. They form a ring buffer.

    Attributes:
        features: Horizon x assets x features.
        move_sums: Horizon x assets: the sum of the scaled moves so far.
        counts: By asset, the number of consecutive moves that it has revealed.
    """

    features: AnyArray
    move_sums: Floats
    counts: Ints


class TrainingSet:
    """Collects features, each with the mean scaled move over the next `horizon` rounds of its asset.

    Args:
        asset_count: The number of assets.
        signal_count: The number of signals.
        views: The views of each signal that are features.
        horizon: The number of rounds in a target.
        max_rows: The most observations to keep. The oldest are dropped.
        demean: Whether each move is taken less the mean of those revealed with it.

    Attributes:
        is_used: By feature, whether it has been nonzero in any observation.
    """

    def __init__(
        self, asset_count: int, signal_count: int, views: Ints, horizon: int, max_rows: int, demean: bool
    ) -> None:
        feature_count = signal_count * len(views)
        self._views = views
        self._max_rows = max_rows
        self._demean = demean
        self._windows = _OpenWindows(
            np.zeros((horizon, asset_count, feature_count), np.float32),
            np.zeros((horizon, asset_count)),
            np.zeros(asset_count, np.int64),
        )
        self._features = np.empty((0, feature_count), np.float32)
        self._targets = np.empty(0)
        self._row_count = 0
        self.is_used = np.zeros(feature_count, bool)

    def add_rounds(self, block: ForecastBlock, start: int, stop: int) -> None:
        """Add the moves that rounds `start` to `stop` of `block` reveal."""
        self._reserve_rows(int(np.count_nonzero(block.rounds.taught[start:stop] != NO_ROW)))
        rows = slice(self._row_count, None)
        self._row_count += _collect_observations(
            block,
            start,
            stop,
            self._views,
            self._demean,
            self._windows,
            self._features[rows],
            self._targets[rows],
            self.is_used,
        )

    def get_observations(self) -> tuple[AnyArray, Floats]:
        """Return copies of the used features and of the targets, oldest first."""
        rows = self._get_kept_rows()
        if self.is_used.all():
            return self._features[rows].copy(), self._targets[rows].copy()
        return self._features[rows].compress(self.is_used, axis=1), self._targets[rows].copy()

    def _get_kept_rows(self) -> slice:
        return slice(max(self._row_count - self._max_rows, 0), self._row_count)

    def _reserve_rows(self, count: int) -> None:
        if self._row_count + count <= len(self._targets):
            return
        rows = self._get_kept_rows()
        self._row_count = rows.stop - rows.start
        capacity = self._row_count * 3 // 2 + count
        features = np.empty((capacity, self._features.shape[1]), np.float32)
        features[: self._row_count] = self._features[rows]
        self._features = features
        self._targets = np.append(self._targets[rows], np.empty(capacity - self._row_count))


@compile_kernel
def build_features(rounds: Rounds, rows: Ints, assets: Ints, views: Ints) -> Floats:
    """Return observations x features, as in `TrainingSet`.

    Args:
        rounds: The block.
        rows: Each observation's row of `rounds.values`.
        assets: Each observation's asset.
        views: The views of each signal that are features.
    """
    features = np.empty((len(rows), rounds.values.shape[2] * len(views)))
    for index in range(len(rows)):
        _write_features(rounds, rows[index], assets[index], views, features[index])
    return features


@compile_helper
def _write_features(rounds: Rounds, row: int, asset: int, views: Ints, features: AnyArray) -> None:
    """Write the first of `views` for every signal, then the second, and so on. An absence is 0."""
    signal_count = rounds.values.shape[2]
    for position, view in enumerate(views):
        for signal in range(signal_count):
            if view == View.OWN.value:
                value = float(rounds.values[row, asset, signal])
                value = 0.0 if np.isnan(value) else min(max(value, -MAX_FEATURE), MAX_FEATURE)
            elif view == View.ACROSS.value:
                value = convert_to_normal_score(rounds.ranks[row, asset, signal])
            else:
                value = convert_to_normal_score(rounds.group_ranks[row, asset, signal])
            features[position * signal_count + signal] = value


@compile_kernel
def _collect_observations(
    block: ForecastBlock,
    start: int,
    stop: int,
    views: Ints,
    demean: bool,
    windows: _OpenWindows,
    features: AnyArray,
    targets: Floats,
    is_used: Flags,
) -> int:
    """Write the observations that become complete into `features` and `targets`, and return their number."""
    rounds = block.rounds
    horizon = len(windows.move_sums)
    row_count = 0
    for t in range(start, stop):
        baseline = _compute_mean_move(block.scaled_moves[t]) if demean else 0.0
        for asset in range(len(windows.counts)):
            row = rounds.taught[t, asset]
            move = block.scaled_moves[t, asset]
            if row == NO_ROW or np.isnan(move):
                if not rounds.available[t, asset]:
                    windows.counts[asset] = 0  # no target spans a gap in availability
                continue
            newest = windows.counts[asset] % horizon
            _write_features(rounds, row, asset, views, windows.features[newest, asset])
            # A round with no ballots gives no observation, but its move counts toward earlier targets.
            windows.move_sums[newest, asset] = 0.0 if block.has_ballots[row, asset] else np.nan
            for slot in range(horizon):
                windows.move_sums[slot, asset] += move - baseline
            windows.counts[asset] += 1
            oldest = windows.counts[asset] % horizon
            if windows.counts[asset] < horizon or np.isnan(windows.move_sums[oldest, asset]):
                continue
            targets[row_count] = windows.move_sums[oldest, asset] / horizon
            for j in range(features.shape[1]):
                features[row_count, j] = windows.features[oldest, asset, j]
                is_used[j] |= features[row_count, j] != 0
            row_count += 1
    return row_count


@compile_helper
def _compute_mean_move(moves: Floats) -> float:
    total = 0.0
    count = 0
    for move in moves:
        if not np.isnan(move):
            total += move
            count += 1
    return total / count if count > 1 else 0.0
