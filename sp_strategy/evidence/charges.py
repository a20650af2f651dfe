"""Returns that the prices show and a real account would not have earned.

Each function gives `Losses`: what a whole position in an asset is overpaid at some of the steps.
"""

from typing import NamedTuple

import numpy as np

from sp_strategy.core.arrays import Flags, Floats, Ints, compile_kernel

DELISTING_LOSS = 0.55
"""The loss of a failed stock that price files omit. Published estimates run from 30% to 55%."""
# A series that ends this far below its high of the last 13 months, or of all time, probably failed.
_RECENT_FALL = 0.3
_RECENT_YEARS = 13 / 12
_ALL_TIME_FALL = 0.7
# Files that were saved a few days apart end on different bars.
_RAGGED_END_YEARS = 10 / 365
_MAX_CASH_VOLATILITY = 0.01


class Losses(NamedTuple):
    """A sparse array of steps x assets.

    Attributes:
        steps: The step of each entry.
        assets: The asset of each entry.
        values: The return that is charged to a whole position there.
    """

    steps: Ints
    assets: Ints
    values: Floats

    def sum_by_step(self, weights: Floats, step_count: int) -> Floats:
        """Return each step's charge, given the position at each entry in `weights`."""
        return np.bincount(self.steps, weights * self.values, step_count).astype(np.float64)


def find_stale_losses(is_stale: Flags, fill_moves: Floats) -> Losses:
    """Undo the orders that were filled on a bar where nothing traded.

    Such an order really waits for the next trade, so the move until then belongs to the position that was
    held at the last one. The move is charged at the stale step, and credited at the last fresh step.

    Args:
        is_stale: Steps x assets: whether the step's fill price only repeats the previous quote.
        fill_moves: Steps x assets: the return from each step's fill price to the next one's.
    """
    steps, assets = np.nonzero(is_stale & (fill_moves != 0))
    moves = fill_moves[steps, assets]
    fresh_steps = _find_fresh_steps(is_stale, steps, assets)
    return Losses(np.append(steps, fresh_steps), np.tile(assets, 2), np.append(moves, -moves))


@compile_kernel
def _find_fresh_steps(is_stale: Flags, steps: Ints, assets: Ints) -> Ints:
    fresh_steps = steps.copy()
    for entry in range(len(steps)):
        while fresh_steps[entry] > 0 and is_stale[fresh_steps[entry], assets[entry]]:
            fresh_steps[entry] -= 1
    return fresh_steps


def find_final_rows(close: Floats, bars_per_year: float) -> dict[int, int]:
    """Return the assets whose prices end, or freeze, before the calendar does, each with its last row.

    Args:
        close: Calendar x assets, NaN where there is no bar.
        bars_per_year: How many bars make a year.
    """
    last_rows = _find_last_changes(close)
    has_ended = last_rows.max() - last_rows > _RAGGED_END_YEARS * bars_per_year
    return {int(asset): int(last_rows[asset]) for asset in np.flatnonzero(has_ended)}


@compile_kernel
def _find_last_changes(close: Floats) -> Ints:
    """Return the row at which each asset first had its final price."""
    rows = np.zeros(close.shape[1], np.int64)
    prices = np.full(close.shape[1], np.nan)
    for t in range(len(close)):
        for asset in range(close.shape[1]):
            if close[t, asset] > 0 and close[t, asset] != prices[asset]:
                rows[asset] = t
                prices[asset] = close[t, asset]
    return rows


def find_delisting_losses(close: Floats, first: int, bars_per_year: float) -> Losses:
    """Charge `DELISTING_LOSS` to each series that ends after a deep fall, unless its last move is that loss.

    Args:
        close: Calendar x assets, NaN where there is no bar.
        first: The calendar's row of the first step.
        bars_per_year: How many bars make a year.
    """
    recent_bars = round(_RECENT_YEARS * bars_per_year)
    steps = []
    assets = []
    for asset, row in find_final_rows(close, bars_per_year).items():
        prices = close[: row + 1, asset]
        prices = prices[~np.isnan(prices)]
        if row < first or len(prices) < 2:
            continue
        recent_fall = 1 - prices[-1] / prices[-recent_bars - 1 :].max()
        has_fallen = recent_fall >= _RECENT_FALL or 1 - prices[-1] / prices.max() >= _ALL_TIME_FALL
        if has_fallen and 1 - prices[-1] / prices[-2] < _RECENT_FALL:
            steps.append(row - first)
            assets.append(asset)
    return Losses(np.array(steps, np.int64), np.array(assets, np.int64), np.full(len(steps), DELISTING_LOSS))


def is_cash_like(moves: Floats, bars_per_year: float) -> bool:
    """Whether an asset with these `moves` is a bill fund or the like, whose return is known in advance."""
    if len(moves) < 3:
        return False
    # Differencing removes the slowly changing yield, and doubles the variance of the rest.
    volatility = np.diff(moves).std() * np.sqrt(bars_per_year / 2)
    return bool(
        volatility < _MAX_CASH_VOLATILITY and np.abs(moves).mean() * bars_per_year < 1 and moves.mean() > 0
    )


def find_cash_losses(excess_returns: Floats, is_cash: Flags) -> Losses:
    """Charge the cash-like assets all that they earn above the cash rate.

    Args:
        excess_returns: Steps x assets of returns above cash.
        is_cash: Which assets are cash-like.
    """
    steps, columns = np.nonzero(excess_returns[:, is_cash])
    assets = np.flatnonzero(is_cash)[columns]
    return Losses(steps, assets, excess_returns[steps, assets])
