"""Signals on one scale: the normal score of each value's rank among all the values before it."""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from sp_strategy.core.arrays import Flags, Floats, Ints, compile_helper, compile_kernel

_SAMPLE_CAPACITY = 256
_QUANTILE_COUNT = 4096
# The standard library's quantiles, since every run needs this table and SciPy is slow to import.
_NORMAL_SCORES = np.array(
    [NormalDist().inv_cdf((index + 0.5) / _QUANTILE_COUNT) for index in range(_QUANTILE_COUNT)]
)
_MIN_SHARE_OF_EACH_SIGN = 0.1
_ORIGIN_SHIFT = 0.7


class _SampleState(NamedTuple):
    """A row for each signal.

    Attributes:
        samples: A sorted sample of the signal's whole past, padded with infinity.
        sizes: The number of values in the sample.
        strides: One value in this many enters the sample.
        skipped_counts: The number of values since the last one that entered it.
        origins: The score that is subtracted from every score.
    """

    samples: Floats
    sizes: Ints
    strides: Ints
    skipped_counts: Ints
    origins: Floats


class Standardiser:
    """Scores each value against a sorted sample of its signal's whole past.

    When a sample is full, every other value is dropped, and half as many enter from then on. So a slow signal
    keeps its level, which a moving window would erase.

    Args:
        is_skipped: Which signals need no score.
    """

    def __init__(self, is_skipped: Flags) -> None:
        signal_count = len(is_skipped)
        self._signals = np.flatnonzero(~is_skipped)
        self._state = _SampleState(
            samples=np.full((signal_count, _SAMPLE_CAPACITY), np.inf),
            sizes=np.zeros(signal_count, np.int64),
            strides=np.ones(signal_count, np.int64),
            skipped_counts=np.zeros(signal_count, np.int64),
            origins=np.zeros(signal_count),
        )

    def advance(self, values: Floats) -> Floats:
        """Return the scores of the next rounds. They are undefined for skipped signals and missing values.

        Args:
            values: Rounds x signals.
        """
        scores = np.empty(values.shape)
        _standardise(values, self._signals, self._state, _NORMAL_SCORES, scores)
        return scores


@compile_kernel
def _standardise(
    values: Floats, signals: Ints, state: _SampleState, normal_scores: Floats, scores: Floats
) -> None:
    _standardise_rounds(values, signals, state, normal_scores, scores)


@compile_helper
def _standardise_rounds(
    values: Floats, signals: Ints, state: _SampleState, normal_scores: Floats, scores: Floats
) -> None:
    """The loop is in a helper, where passing a tuple of arrays costs no reference counting."""
    samples = state.samples
    for signal in signals:
        for row in range(len(values)):
            value = values[row, signal]
            if not np.isfinite(value):
                continue
            below, up_to = _search_sample(samples, signal, value)
            score = _get_normal_score(below, up_to, state.sizes[signal], normal_scores)
            scores[row, signal] = score - state.origins[signal]
            state.skipped_counts[signal] += 1
            if state.skipped_counts[signal] >= state.strides[signal]:
                state.skipped_counts[signal] = 0
                _insert_value(state, signal, up_to, value)
                state.origins[signal] = _compute_origin(samples, signal, state.sizes[signal], normal_scores)


@compile_helper
def _search_sample(samples: Floats, signal: int, value: float) -> tuple[int, int]:
    """Count the sampled values that are below `value`, and those that are not above it."""
    below = 0
    step = _SAMPLE_CAPACITY // 4
    while step:  # a binary search would compile to branches, which are mispredicted
        quarter_count = 0
        for quarter in range(1, 4):
            quarter_count += samples[signal, np.uint64(below + quarter * step - 1)] < value
        below += step * quarter_count
        step //= 4
    up_to = below
    while samples[signal, np.uint64(up_to)] == value:
        up_to += 1
    return below, up_to


@compile_helper
def _get_normal_score(below: int, up_to: int, size: int, normal_scores: Floats) -> float:
    return float(normal_scores[np.uint64((below + up_to + 1) * _QUANTILE_COUNT / (2 * size + 2))])


@compile_helper
def _insert_value(state: _SampleState, signal: int, index: int, value: float) -> None:
    """Insert `value` at `index` of a sample, and halve the sample if that fills it."""
    sample = state.samples[signal]
    size = state.sizes[signal]
    tail = sample[index : size + 1]
    for target in range(len(tail) - 1, 0, -1):
        tail[target] = tail[target - 1]
    sample[index] = value
    size += 1
    if size + 1 == _SAMPLE_CAPACITY:
        size //= 2
        for target in range(_SAMPLE_CAPACITY):
            sample[target] = sample[2 * target + 1] if target < size else np.inf
        state.strides[signal] *= 2
    state.sizes[signal] = size


@compile_helper
def _compute_origin(samples: Floats, signal: int, size: int, normal_scores: Floats) -> float:
    """Return a score near that of zero if the signal often changes sign, since zero then means something."""
    if samples[signal, 0] >= 0 or samples[signal, size - 1] <= 0:
        return 0.0
    negative_count, non_positive_count = _search_sample(samples, signal, 0.0)
    zero_score = _get_normal_score(negative_count, non_positive_count, size, normal_scores)
    rarer_count = min(negative_count, size - non_positive_count)
    return zero_score * _ORIGIN_SHIFT * min(rarer_count / size / _MIN_SHARE_OF_EACH_SIGN, 1.0)
