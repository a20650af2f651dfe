"""When an asset's last score lapses because its experts have stopped voting."""

from typing import NamedTuple

import numpy as np

from sp_strategy.core.arrays import Flags, Floats, Ints, compile_kernel

MIN_LAPSE_DAYS = 45
LAPSE_PERIODS = 1.5
"""A score lasts this many times the gap between the last two ballots, and at least `MIN_LAPSE_DAYS`."""


class _LapseState(NamedTuple):
    """By asset.

    Attributes:
        last_day: The day of its latest round with any ballot, or NaN.
        max_age: How many days the score from that round lasts.
    """

    last_day: Floats
    max_age: Floats


class LapseTracker:
    """Follows how long each asset has gone without ballots.

    Args:
        asset_count: The number of assets.
    """

    def __init__(self, asset_count: int) -> None:
        self._state = _LapseState(np.full(asset_count, np.nan), np.zeros(asset_count))

    def advance(self, days: Ints, has_ballots: Flags) -> Flags:
        """Return decisions x assets of lapses, from each decision's day and where an asset `has_ballots`."""
        return _find_lapses(days, has_ballots, self._state)


@compile_kernel
def _find_lapses(days: Ints, has_ballots: Flags, state: _LapseState) -> Flags:
    is_lapsed = np.zeros(has_ballots.shape, np.bool_)
    for decision in range(len(days)):
        for asset in range(has_ballots.shape[1]):
            age = days[decision] - state.last_day[asset]
            if has_ballots[decision, asset]:
                state.max_age[asset] = np.fmax(LAPSE_PERIODS * age, MIN_LAPSE_DAYS)
                state.last_day[asset] = days[decision]
            else:
                is_lapsed[decision, asset] = age > state.max_age[asset]
    return is_lapsed
