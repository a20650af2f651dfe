"""Quotes that nobody could have traded at."""

from typing import NamedTuple

import numpy as np

from sp_strategy.core.arrays import Flags, Floats, compile_kernel, replace_nan
from sp_strategy.core.bars import CLOSE, COLUMNS, HIGH, LOW, OPEN

# As logarithms. Vendors' prices, and settlement prices, stray from the range by a percent or two.
_RANGE_TOLERANCE = 0.04
_ROUNDING_TOLERANCE = 0.0005
_SPIKE_FACTOR = 8.0
_RUN_LENGTH = 20
_MIN_RUN_LENGTH = 5


class BadQuotes(NamedTuple):
    """One kind of fault in a table of quotes.

    Attributes:
        rows: True for each bar that has the fault.
        column: The name of the field at fault.
        problem: What is wrong, as the predicate of a sentence about the field.
        affects_column: Whether the column as a whole is adjusted differently from the others.
    """

    rows: Flags
    column: str
    problem: str
    affects_column: bool = False


class _Bounds(NamedTuple):
    """The range that a field must lie in.

    Attributes:
        lower: Each bar's lower bound.
        upper: Each bar's upper bound.
        description: The bounds in words.
        run_tolerance: The log distance outside the range that is a fault if it persists.
        bar_tolerance: The log distance that is a fault on a single bar.
    """

    lower: Floats
    upper: Floats
    description: str
    run_tolerance: float
    bar_tolerance: float


def find_bad_quotes(quotes: Floats) -> BadQuotes | None:
    """Return the first kind of fault in `quotes`: bars x `COLUMNS`, oldest first and NaN where missing."""
    closes = quotes[:, CLOSE]
    previous_closes = np.append(closes[:1], closes[:-1])
    # An index's open is often only the last close, wherever the day's range lies.
    opens = quotes[:, OPEN]
    opens = np.where((opens == previous_closes) & (previous_closes != closes), np.nan, opens)
    lows = np.minimum(quotes[:, LOW], quotes[:, HIGH])
    has_no_range = np.isnan(lows)
    if not has_no_range.all():
        highs = np.maximum(quotes[:, LOW], quotes[:, HIGH])
        bounds = _Bounds(lows, highs, "the bar's low and high", _ROUNDING_TOLERANCE, _RANGE_TOLERANCE)
        if fault := _check_bounds(CLOSE, closes, bounds) or _check_bounds(OPEN, opens, bounds):
            return fault
    if has_no_range.any():
        lower = np.minimum(previous_closes, closes)
        upper = np.maximum(previous_closes, closes)
        bounds = _Bounds(lower, upper, "the closes around it", _RANGE_TOLERANCE, np.log(_SPIKE_FACTOR))
        if fault := _check_bounds(OPEN, np.where(has_no_range, opens, np.nan), bounds):
            return fault
    return _find_spikes(closes / previous_closes)


def _check_bounds(column: int, values: Floats, bounds: _Bounds) -> BadQuotes | None:
    is_above = values > bounds.upper * np.exp(bounds.run_tolerance)
    is_below = values < bounds.lower * np.exp(-bounds.run_tolerance)
    if not (is_above.any() or is_below.any()):
        return None
    if (rows := _find_run_starts(is_above) | _find_run_starts(is_below)).any():
        cause = "so one of them is adjusted for splits or dividends and the other is not"
        problem = f"is outside {bounds.description} bar after bar, {cause}"
        return BadQuotes(rows, COLUMNS[column], problem, affects_column=True)
    factor = np.exp(bounds.bar_tolerance)
    if (rows := (values > bounds.upper * factor) | (values < bounds.lower / factor)).any():
        row = rows.argmax()
        cause = _describe_cause(values[row] / np.clip(values[row], bounds.lower[row], bounds.upper[row]))
        return BadQuotes(rows, COLUMNS[column], f"is far outside {bounds.description}, {cause}")
    return None


def _find_spikes(growth: Floats) -> BadQuotes | None:
    """Find closes that are far above, or far below, both neighbours. `growth` is each over the one before."""
    is_rise = growth > _SPIKE_FACTOR
    is_fall = growth < 1 / _SPIKE_FACTOR
    rows = np.append((is_rise[:-1] & is_fall[1:]) | (is_fall[:-1] & is_rise[1:]), False)
    if not rows.any():
        return None
    cause = _describe_cause(growth[rows.argmax()])
    return BadQuotes(rows, "close", f"is far from the closes around it, {cause}")


def _find_run_starts(flags: Flags) -> Flags:
    """Return a mask of the rows from which `flags` are true for a long unbroken run."""
    length = max(min(_RUN_LENGTH, len(flags)), _MIN_RUN_LENGTH)
    is_start = np.zeros(len(flags), dtype=bool)
    if np.count_nonzero(flags) >= length:
        counts = np.append(0, flags.cumsum())
        is_start[: len(flags) - length + 1] = counts[length:] - counts[:-length] == length
    return is_start


def _describe_cause(ratio: float) -> str:
    exponent = abs(np.log10(ratio))
    if round(exponent) and abs(exponent - round(exponent)) < 0.05:
        return f"by a factor of about {10 ** round(exponent):,}, as from a slip in the decimal point"
    return "as from a typing slip, or from adjusting only some of the columns"


@compile_kernel
def are_clean_closes(closes: Floats) -> bool:
    """Return whether each column of `closes` has two or more, all positive and finite, and with no spike."""
    fault_count = 0
    close_counts = np.zeros(closes.shape[1])
    last_closes = np.full(closes.shape[1], np.nan)
    for row in range(len(closes)):
        for asset in range(closes.shape[1]):
            close = closes[row, asset]
            last_close = last_closes[asset]
            is_jump = (close > _SPIKE_FACTOR * last_close) | (last_close > _SPIKE_FACTOR * close)
            fault_count += is_jump | (close <= 0) | (close == np.inf)
            close_counts[asset] += close > 0
            last_closes[asset] = replace_nan(close, last_close)
    return bool(fault_count == 0 and close_counts.min() >= 2)
