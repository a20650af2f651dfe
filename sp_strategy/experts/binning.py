"""Signals into bins: by each value's rank among the recent ones, or as a vote if it is at face value."""

from typing import Any, NamedTuple

import numpy as np

from sp_strategy.core.arrays import AnyArray, Flags, Floats, Ints, compile_helper, compile_kernel
from sp_strategy.core.ballots import FLAT

ABSENT = -1
"""The bin of an expert that casts no ballot."""
WARM_UP = 10
"""The number of past values that a signal needs before a new one can be ranked among them."""
_VECTOR_WIDTH = 32


class _BinnerState(NamedTuple):
    """A row for each signal.

    Attributes:
        is_face_value: Whether the signal is a vote or a probability of up.
        recent: A ring buffer of its last `window` values, padded with NaN to whole vectors.
        recent_single: The same in single precision, which compares faster and suffices except for ties.
        value_counts: The number of its values so far.
        first_values: Its first value while it has had no other, if constants are skipped, or else NaN.
        is_signed: At face value, whether it has had a -1, so that 0 means flat.
        is_probability: At face value, whether it has had a probability, so that 0.5 means no opinion.
    """

    is_face_value: Flags
    recent: Floats
    recent_single: AnyArray
    value_counts: Ints
    first_values: Floats
    is_signed: Flags
    is_probability: Flags


class SignalBinner:
    """Assigns each value of each signal to a bin, block after block.

    Args:
        is_face_value: Which signals are votes or probabilities. Their bins are 1 for up, and otherwise 0.
        bin_count: The number of bins of the other signals.
        window: The number of previous values that a value is ranked among.
        skips_constants: Whether a signal is absent until it has had two distinct values.
    """

    def __init__(self, is_face_value: Flags, bin_count: int, window: int, skips_constants: bool) -> None:
        signal_count = len(is_face_value)
        recent = np.full((signal_count, -(-window // _VECTOR_WIDTH) * _VECTOR_WIDTH), np.nan)
        self._bin_count = bin_count
        self._window = window
        self._state = _BinnerState(
            is_face_value=is_face_value,
            recent=recent,
            recent_single=recent.astype(np.float32),
            value_counts=np.zeros(signal_count, np.int64),
            first_values=np.full(signal_count, 0.0 if skips_constants else np.nan),
            is_signed=np.zeros(signal_count, bool),
            is_probability=np.zeros(signal_count, bool),
        )

    def advance(self, values: Floats, standardised: Floats) -> tuple[Ints, Floats]:
        """Bin the next rounds' values.

        Args:
            values: Rounds x signals.
            standardised: Their standardised values, updated in place: NaN for an absence and, at face
                value, from -1 for down through 0 for flat to 1 for up.

        Returns:
            Each value's bin or `ABSENT`, and a copy of `values` with NaN for what is not finite.
        """
        bin_indices = np.empty(values.shape, np.int64)
        finite_values = np.empty(values.shape)
        _assign_bins(
            values, self._state, self._bin_count, self._window, bin_indices, finite_values, standardised
        )
        return bin_indices, finite_values


@compile_kernel
def _assign_bins(
    values: Floats,
    state: _BinnerState,
    bin_count: int,
    window: int,
    bin_indices: Ints,
    finite_values: Floats,
    standardised: Floats,
) -> None:
    slots = state.value_counts % window
    for row in range(len(values)):
        for signal in range(values.shape[1]):
            value = values[row, signal]
            bin_index = ABSENT
            if not np.isfinite(value):
                value = np.nan
            elif state.is_face_value[signal]:
                state.is_signed[signal] |= value == -1
                state.is_probability[signal] |= 0 < value < 1 and value != FLAT
                if value != FLAT or not state.is_probability[signal]:
                    bin_index = int(value > FLAT)
                    is_flat = value == 0 and state.is_signed[signal]
                    standardised[row, signal] = 0.0 if is_flat else max(2 * value - 1, -1.0)
            else:
                past_count = min(state.value_counts[signal], window)
                if past_count == 0 and not np.isnan(state.first_values[signal]):
                    state.first_values[signal] = value
                elif value != state.first_values[signal]:
                    state.first_values[signal] = np.nan
                # A constant has no information, and its expert would only repeat the base rate.
                if past_count >= WARM_UP and np.isnan(state.first_values[signal]):
                    below, up_to = _count_up_to(state.recent_single, signal, np.float32(value))
                    if below != up_to:
                        below, up_to = _count_up_to(state.recent, signal, value)
                    # Ties count half, so that a signal with few distinct values still spreads over the bins.
                    bin_index = int((1.0 + below + up_to) * bin_count / (2 * past_count + 2))
                slot = slots[signal]
                state.recent[signal, slot] = value
                state.recent_single[signal, slot] = value
                state.value_counts[signal] += 1
                slots[signal] = (slot + 1) * (slot + 1 < window)
            bin_indices[row, signal] = bin_index
            finite_values[row, signal] = value
            if bin_index == ABSENT:
                standardised[row, signal] = np.nan


@compile_helper
def _count_up_to(recent: AnyArray, signal: int, value: Any) -> tuple[Any, Any]:
    """Count a signal's recent values that are below `value`, and those that are not above it."""
    below = np.int32(0)
    up_to = np.int32(0)
    for slot in range(recent.shape[1]):
        below = np.int32(below + (recent[signal, slot] < value))
        up_to = np.int32(up_to + (recent[signal, slot] <= value))
    return below, up_to
