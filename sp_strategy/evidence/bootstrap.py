"""A studentised circular block bootstrap of mean excess returns."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from sp_strategy.core.arrays import Floats, Ints, as_float_array, compile_kernel

RESAMPLES = 1000
MIN_BARS = 60
"""Fewer returns make too few blocks to resample."""
# Columns are summed this many at a time, so that their block sums stay in cache.
_TILE_WIDTH = 8
# A standard deviation of one bar's return below this is rounding error.
_ROUNDING_ERROR = 1e-12


class Resampled(NamedTuple):
    """The means of a set of columns, in the sample and in each resample.

    Attributes:
        mean: Each column's mean.
        error: Each mean's standard error. It is infinite for a constant column, which is no evidence.
        shifts: Resamples x columns: the resample's mean less the sample's.
        errors: Resamples x columns: the resample's standard error.
    """

    mean: Floats
    error: Floats
    shifts: Floats
    errors: Floats


def resample_means(
    returns: Floats, benchmark: Floats, beta: Floats, resamples: int = RESAMPLES, seed: int = 0
) -> Resampled:
    """Resample `returns - beta * benchmark` in blocks of b = floor(sqrt(T)) bars.

    With S_t the centred sum of the b bars from t on, wrapping round, the mean's variance is
    mean(S^2) / (b T): the Bartlett kernel on circular autocovariances. A resample's variance comes from the
    blocks that it drew, and its standard error is floored at half the sample's. Without the floor, one
    strategy that leaves the benchmark on a few bars has resamples of almost no variance, whose huge
    t-ratios would hide every other strategy's edge.

    Args:
        returns: Bars x columns.
        benchmark: One series, or bars x columns.
        beta: Each column's multiple of the benchmark.
        resamples: The number of resamples.
        seed: The seed of the draws. Calls with the same seed and number of bars draw the same blocks.
    """
    bar_count = len(returns)
    block_length = math.isqrt(bar_count)
    starts = _draw_block_starts(bar_count, math.ceil(bar_count / block_length), resamples, seed)
    column_shape = returns.shape[1]
    draw_shape = (resamples, returns.shape[1])
    result = Resampled(
        np.empty(column_shape), np.empty(column_shape), np.empty(draw_shape), np.empty(draw_shape)
    )
    benchmark = as_float_array(benchmark).reshape(bar_count, -1)
    _resample_tiles(as_float_array(returns), benchmark, as_float_array(beta), starts, block_length, result)
    result.error[result.error * math.sqrt(bar_count) < _ROUNDING_ERROR] = np.inf
    np.maximum(result.errors, result.error / 2, out=result.errors)
    return result


@lru_cache(maxsize=2)
def _draw_block_starts(bar_count: int, block_count: int, resamples: int, seed: int) -> Ints:
    """Every column, in every call, gets the same draws, which preserves the columns' correlation."""
    return np.random.default_rng(seed).integers(bar_count, size=(resamples, block_count))


@compile_kernel
def _resample_tiles(
    returns: Floats, benchmark: Floats, beta: Floats, starts: Ints, block_length: int, result: Resampled
) -> None:
    bar_count, column_count = returns.shape
    resamples, block_count = starts.shape
    sums = np.zeros((bar_count + block_length, _TILE_WIDTH))
    total = np.empty(_TILE_WIDTH)
    squares = np.empty(_TILE_WIDTH)
    for first in range(0, column_count, _TILE_WIDTH):
        width = min(_TILE_WIDTH, column_count - first)
        sums[0] = 0.0
        for t in range(bar_count + block_length - 1):
            bar = t if t < bar_count else t - bar_count
            for j in range(width):
                benchmark_return = benchmark[bar, first + j if benchmark.shape[1] > 1 else 0]
                sums[t + 1, j] = sums[t, j] + (returns[bar, first + j] - beta[first + j] * benchmark_return)
        mean = sums[bar_count] / bar_count
        squares[:] = 0.0
        for t in range(bar_count):  # Running totals become centred block sums, in place.
            for j in range(width):
                sums[t, j] = sums[t + block_length, j] - sums[t, j] - block_length * mean[j]
                squares[j] += sums[t, j] ** 2
        for j in range(width):
            result.mean[first + j] = mean[j]
            result.error[first + j] = np.sqrt(squares[j] / block_length) / bar_count
        for draw in range(resamples):
            total[:] = 0.0
            squares[:] = 0.0
            for k in range(block_count):
                start = np.uint64(starts[draw, k])
                for j in range(_TILE_WIDTH):
                    total[j] += sums[start, j]
                    squares[j] += sums[start, j] ** 2
            for j in range(width):
                result.shifts[draw, first + j] = total[j] / (block_count * block_length)
                variation = max(squares[j] - total[j] ** 2 / block_count, 0.0)
                result.errors[draw, first + j] = np.sqrt(variation) / (block_count * block_length)
