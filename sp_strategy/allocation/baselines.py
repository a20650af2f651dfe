"""The rows that hold assets without a rule."""

from dataclasses import replace

import numpy as np

from sp_strategy.allocation.config import AllocationConfig, StrategySpec
from sp_strategy.allocation.strategy_targets import StrategyTargets
from sp_strategy.core.arrays import Flags, Ints
from sp_strategy.execution.policy import TargetPolicy
from sp_strategy.market.market import Market
from sp_strategy.rules.forecast import Forecast

BUY_AND_HOLD = "buy-and-hold"
ALWAYS_LONG = "always-long"


def build_baseline(
    market: Market, allocation: AllocationConfig, is_up: Flags | bool = True, uses_future: bool = False
) -> StrategyTargets:
    """Return the targets of a baseline whose decisions are given, and so need no band.

    Args:
        market: The market.
        allocation: How the decisions become targets.
        is_up: The market's `decision_rows` x assets, or one value for all.
        uses_future: Whether `is_up` draws on later bars.
    """
    forecast = Forecast.from_directions(is_up, market.available[market.decision_rows])
    return StrategyTargets(market, StrategySpec(None, replace(allocation, band=0.0)), forecast, uses_future)


def build_buy_and_hold(market: Market, rows: Ints | None = None) -> TargetPolicy:
    """Return equal weights in the available assets, restored only at a decision where that set has changed.

    Args:
        market: The market.
        rows: The traded bars that decide, besides the first, if not those of the market's schedule.
    """
    rows = market.traded_decision_rows if rows is None else np.union1d(0, rows)
    available = market.available[market.start_row + rows]
    is_restored = np.ones(len(rows), bool)
    if len(market.names) > 1:  # one asset's weight never drifts, so its target can stand at every decision
        is_restored[1:] = (available[1:] != available[:-1]).any(axis=1)
    available = available[is_restored]
    return TargetPolicy(rows[is_restored], available / np.maximum(available.sum(axis=1, keepdims=True), 1))
