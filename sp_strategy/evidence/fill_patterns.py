"""Signals whose shape shows that they were filled backwards or interpolated between later values.

Such a leak is too dilute for the screen in `leaks.py`. A shape alone proves nothing, so this runs only when
there is an edge, and names a column only if it also foretells the moves.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
lazy from scipy.special import ndtri

from sp_strategy.core.arrays import Flags, Floats
from sp_strategy.core.bars import DAY, TIME, Bars
from sp_strategy.core.calendar_days import get_months, get_weeks
from sp_strategy.evidence.leaks import Leak, correlate_signals
from sp_strategy.pipeline.batch import BatchRunner

FILLED_BACKWARDS = "filled backwards"
INTERPOLATED = "interpolated"
_FALSE_ALARM_RATE = 0.1
_MIN_STEPS = 8
# A difference this far below the typical one is zero but for rounding or a mild transformation.
_RELATIVE_TOLERANCE = 0.03
_MAX_POLYNOMIAL_DEGREE = 3
_MIN_STRAIGHT_SHARE = 0.55
_MIN_ALIGNED_SHARE = 0.8


def find_fill_leaks(runner: BatchRunner, assets: Sequence[int]) -> list[Leak]:
    """Return the signals that look filled backwards or interpolated and foretell the moves of `assets`."""
    patterns = dict(pair for asset in assets for pair in _classify_columns(runner, asset))
    if not patterns:
        return []
    table = correlate_signals(runner, assets).filter(items=list(patterns), axis=0)
    correlations = table[["level", "change"]].abs().max(axis=1)
    is_significant = correlations * np.sqrt(table["count"]) > -ndtri(_FALSE_ALARM_RATE / 4 / len(patterns))
    leaks = [
        Leak("signal", name, float(correlation), 1, pattern=patterns[name])
        for name, correlation in correlations[is_significant].items()
    ]
    return sorted(leaks, key=lambda leak: -leak.correlation)


def _classify_columns(runner: BatchRunner, asset: int) -> Iterator[tuple[str, str]]:
    """Yield the name and the pattern of each of an asset's signals that has one."""
    panel = runner.panels[runner.market.names[asset]]
    bars = runner.market.assets.get_bars(asset)
    values = panel.unverified(bars)
    arrivals = panel.arrivals(bars)
    if values is None or arrivals is None or len(values) < 2 * _MIN_STEPS:
        return
    # A column with one row for each period was carried forward by the as-of join, and not by the user.
    is_dense = arrivals.sum(axis=0) >= np.isfinite(values).sum(axis=0) / 2
    columns = np.flatnonzero(is_dense & ~panel.get_declared_mask())
    for column, pattern in zip(columns, classify_fills(values[:, columns], bars), strict=True):
        if pattern is not None:
            yield panel.names[column], pattern


def classify_fills(values: Floats, bars: Bars) -> Iterator[str | None]:
    """Yield `FILLED_BACKWARDS`, `INTERPOLATED` or None for each column of `values` on these `bars`."""
    period_ends = _find_period_ends(bars)
    numbers = np.arange(len(values), dtype=float)
    times = bars.clock[:, TIME].astype(float)
    has_uneven_times = np.diff(times).max() > 1.5 * np.diff(times).min()
    for series in values.T:
        series = np.where(np.isfinite(series), series, np.nan)
        forms = [(series, numbers)]
        if has_uneven_times:  # The second form undoes a difference that was taken after interpolating.
            forms += [(series, times), (np.nancumsum(series), times)]
        if any(_is_interpolated(*form, period_ends) for form in forms):
            yield INTERPOLATED
        elif _is_filled_backwards(series, period_ends):
            yield FILLED_BACKWARDS
        else:
            yield None


def _find_period_ends(bars: Bars) -> list[Flags]:
    """Return the last bars of days, weeks, months, quarters and years, where those span several bars."""
    if not bars.dated:
        return []
    days = bars.clock[:, DAY]
    months = get_months(days)
    periods = (days, get_weeks(days), months, months // 3, months // 12)
    period_ends = [np.append(np.diff(period) != 0, False) for period in periods]
    return [is_end for is_end in period_ends if is_end.mean() < 0.4]


def _is_filled_backwards(series: Floats, period_ends: list[Flags]) -> bool:
    """Whether a step function holds each value up to its date, and not from it.

    A forward fill has nothing, or a zero, before its first value, and a backward fill nothing after its last.
    Where both ends are cut off, figures dated at period ends show it by changing on the bar after.
    """
    valid_rows = np.flatnonzero(np.isfinite(series))
    change_rows = valid_rows[1:][np.diff(series[valid_rows]) != 0]
    if not _MIN_STEPS <= len(change_rows) < 0.4 * len(valid_rows):
        return False
    has_leading_gap = valid_rows[0] > 0 or (series[0] == 0 and np.mean(series == 0) < 0.1)
    has_trailing_gap = valid_rows[-1] < len(series) - 1
    if has_leading_gap and not has_trailing_gap:
        return False
    if any(is_end[change_rows - 1].mean() > _MIN_ALIGNED_SHARE for is_end in period_ends):
        return True
    if any(is_end[change_rows].mean() > _MIN_ALIGNED_SHARE / 2 for is_end in period_ends):
        return False
    # With other dates, the last value ends on its date, less than one step before the prices do.
    trailing_bars = len(series) - 1 - valid_rows[-1]
    return bool(has_trailing_gap and not has_leading_gap and trailing_bars <= np.diff(change_rows).max())


def _is_interpolated(series: Floats, times: Floats, period_ends: list[Flags]) -> bool:
    """Whether a series is made of straight lines, or of a spline's pieces, that span several bars each.

    Args:
        series: A value at each bar, or NaN.
        times: The axis on which it would have been interpolated: the bars' numbers, or their times.
        period_ends: For each kind of calendar period, which bars end one.
    """
    # On uneven times, only the bars beside a gap tell a line in time from a line, or a step, in bars.
    is_decisive = np.diff(times, 2, prepend=np.full(2, np.nan)) != 0
    is_decisive |= not is_decisive[2:].any()
    slopes = series
    for degree in range(1, _MAX_POLYNOMIAL_DEGREE + 1):
        slopes = np.diff(slopes, prepend=np.nan) / (times - np.roll(times, degree))  # Divided differences.
        sizes = np.abs(slopes[np.isfinite(slopes)])
        if not sizes.any():
            return False
        is_moving = np.abs(slopes) > _RELATIVE_TOLERANCE * sizes.mean()
        bends = np.abs(np.diff(slopes, prepend=np.nan))
        is_straight = is_moving & (bends <= _RELATIVE_TOLERANCE * np.abs(slopes))
        knot_rows = np.flatnonzero(is_straight[:-1] & ~is_straight[1:]) + 1
        straight_share = is_straight[is_decisive].sum() / max(is_moving[is_decisive].sum(), 1)
        if straight_share < _MIN_STRAIGHT_SHARE or len(knot_rows) < _MIN_STEPS:
            continue
        # A smooth curve's slope drifts, and a counter, such as days to expiry, always has the same one.
        has_kinks = np.median(bends[is_straight]) <= _RELATIVE_TOLERANCE * np.nanmean(bends)
        piece_slopes = pd.Series(np.abs(slopes[knot_rows - 1]) / sizes.mean()).round(3)
        if not has_kinks or piece_slopes.nunique() < _MIN_STEPS:
            continue
        # A moving average of a forward fill is straight too, but it bends on the figure's own date.
        is_bend = bends > _RELATIVE_TOLERANCE * sizes.mean()
        return not any(
            is_bend[is_end].mean() > _MIN_ALIGNED_SHARE > np.roll(is_bend, -1)[is_end].mean()
            for is_end in period_ends
        )
    return False
