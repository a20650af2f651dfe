"""Ranks, correlations and regression slopes of columns."""

import numpy as np

from sp_strategy.core.arrays import Floats, Ints, as_float_array, compile_kernel


def rank_columns(values: Floats) -> Floats:
    """Return each value's rank in its column, scaled to at most 1. NaN stays NaN."""
    rows = as_float_array(values.T)
    keys = np.where(np.isnan(rows), np.inf, rows)  # NumPy's fast sort does not take NaN
    return _rank_rows(rows, np.argsort(keys)).T


@compile_kernel
def _rank_rows(rows: Floats, orders: Ints) -> Floats:
    """`orders` sorts each row, with NaN anywhere. Ties get their mean rank."""
    ranks = np.empty(rows.shape)
    for row in range(len(rows)):
        values = rows[row]
        order = orders[row]
        count = 0
        for index in order:
            ranks[row, index] = np.nan
            order[count] = index
            count += not np.isnan(values[index])
        tie_start = 0
        for tie_stop in range(1, count + 1):
            if tie_stop == count or values[order[tie_stop]] != values[order[tie_start]]:
                for position in range(tie_start, tie_stop):
                    ranks[row, order[position]] = (tie_start + tie_stop + 1) / (2 * count)
                tie_start = tie_stop
    return ranks


def compute_betas(returns: Floats, benchmark: Floats) -> Floats:
    """Return the least-squares slope of each column of `returns` on the series `benchmark`."""
    centred = benchmark - benchmark.mean()
    variation = max(np.einsum("t,t->", centred, centred), 1e-300)
    betas: Floats = np.einsum("t,ts->s", centred, returns) / variation
    return betas


def correlate_columns(left: Floats, right: Floats) -> tuple[Floats, Floats]:
    """Correlate each pair of columns over the rows where neither is NaN.

    Args:
        left: Rows x columns of values of about unit size, such as ranks or votes.
        right: The same, with any number of columns.

    Returns:
        Two arrays of left columns x right columns: the correlation, which is zero where either column is
        constant, and the number of rows that it used.
    """
    return _correlate_rows(as_float_array(left.T), as_float_array(right.T))


@compile_kernel
def _correlate_rows(left: Floats, right: Floats) -> tuple[Floats, Floats]:
    # A loop, since threaded matrix products of this shape stall for seconds on a busy machine.
    correlations = np.zeros((len(left), len(right)))
    counts = np.zeros((len(left), len(right)))
    for i in range(len(left)):
        for j in range(len(right)):
            count = x_sum = y_sum = x_squares = y_squares = products = 0.0
            for t in range(left.shape[1]):
                has_both = not np.isnan(left[i, t] + right[j, t])
                x = left[i, t] if has_both else 0.0
                y = right[j, t] if has_both else 0.0
                count += 1.0 if has_both else 0.0
                x_sum += x
                y_sum += y
                x_squares += x * x
                y_squares += y * y
                products += x * y
            x_variation = count * x_squares - x_sum**2
            y_variation = count * y_squares - y_sum**2
            counts[i, j] = count
            if min(x_variation, y_variation) > 1e-10 * count**2:
                correlations[i, j] = (count * products - x_sum * y_sum) / np.sqrt(x_variation * y_variation)
    return correlations, counts
