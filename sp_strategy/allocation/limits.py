"""The optimal portfolio's settings, as one round's bounds and totals."""

from typing import NamedTuple

import numpy as np

from sp_strategy.allocation.portfolios import AllocationBlock
from sp_strategy.allocation.solver import NO_GROUP
from sp_strategy.core.arrays import Floats, Ints

DEFAULT_MAX_EQUAL_SHARES = 10
MIN_DEFAULT_MAX_WEIGHT = 0.05


class RoundLimits(NamedTuple):
    """One round's limits, for the assets that may be held.

    Attributes:
        benchmark: The weights from which risk is measured; 0 if none is tracked.
        lower_bounds: The least weights.
        upper_bounds: The greatest weights.
        group_indices: Each asset's index in `group_totals`, or `NO_GROUP`.
        group_totals: What each group's weights must sum to.
    """

    benchmark: Floats
    lower_bounds: Floats
    upper_bounds: Floats
    group_indices: Ints
    group_totals: Floats


class LimitSettings(NamedTuple):
    """The limits that the user asked for.

    Attributes:
        max_leverage: The most that the weights' sizes sum to.
        max_weight: The largest size of one weight, or None for a default that suits the number of assets.
        neutral: "dollar", "group" or None.
        short: Whether a weight may be negative.
        tracks_benchmark: Whether the weights sum to the benchmark's.
    """

    max_leverage: float
    max_weight: float | None
    neutral: str | None
    short: bool
    tracks_benchmark: bool

    def build_round_limits(self, block: AllocationBlock, assets: Ints) -> RoundLimits:
        """Return limits that can be met. Where the caps rule out a group's total, the total gives way.

        Args:
            block: It has one decision.
            assets: The indices of the assets that may be held.
        """
        market = block.market
        benchmark = np.zeros(len(assets))
        if self.tracks_benchmark:
            benchmark = _get_benchmark(market.benchmark_weights, assets)
        if self.max_weight is None:
            default = DEFAULT_MAX_EQUAL_SHARES / np.count_nonzero(market.available[-1])
            upper_bounds = np.maximum(np.abs(benchmark), min(max(default, MIN_DEFAULT_MAX_WEIGHT), 1))
        else:
            upper_bounds = np.full(len(assets), float(self.max_weight))
        lower_bounds = np.zeros(len(assets))
        if self.short:
            lower_bounds -= upper_bounds
        if block.forecast.may_short is not None:
            lower_bounds[~block.forecast.may_short[0, assets]] = 0.0
        groups = np.zeros(len(assets), np.int64)
        if self.neutral is None and not self.tracks_benchmark:
            return RoundLimits(benchmark, lower_bounds, upper_bounds, groups + NO_GROUP, np.empty(0))
        if self.neutral == "group":
            groups = np.unique(market.group_ids[assets], return_inverse=True)[1]
        totals = np.maximum(np.bincount(groups, benchmark), np.bincount(groups, lower_bounds))
        totals = np.minimum(totals, np.bincount(groups, upper_bounds))
        totals /= max(np.abs(totals).sum() / self.max_leverage, 1)
        return RoundLimits(benchmark, lower_bounds, upper_bounds, groups, totals)


def _get_benchmark(constant_weights: Floats | None, assets: Ints) -> Floats:
    """Return the benchmark's weights in the `assets`, which take over those of any others in proportion."""
    if constant_weights is None or not constant_weights[assets].any():
        return np.full(len(assets), 1 / len(assets))
    weights = constant_weights[assets]
    return weights * (np.abs(constant_weights).sum() / np.abs(weights).sum())
