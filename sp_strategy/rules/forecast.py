"""What a rule says about every asset at each decision."""

from typing import NamedTuple

import numpy as np

from sp_strategy.core.arrays import Flags, Floats


class Forecast(NamedTuple):
    """A rule's scores before any no-trade band. Each array is decisions x assets.

    Attributes:
        scores: Positive for up; NaN where the asset is unavailable, has no round or has no ballots.
        has_round: Where the asset is available and has had a bar since its last round.
        is_lapsed: Where all its signals have expired, so that a portfolio drops its last score.
        move_volatility: If the scores are expected moves, their unit: the volatility of one round's move.
        may_short: Where down may mean short. It is false where the experts are only flat, and so mean cash.
    """

    scores: Floats
    has_round: Flags
    is_lapsed: Flags
    move_volatility: Floats | None = None
    may_short: Flags | None = None

    @classmethod
    def from_directions(cls, is_up: Flags | bool, available: Flags) -> Forecast:
        """Return a baseline's forecast, which is 1 where `is_up` and -1 elsewhere, wherever `available`."""
        scores = np.where(available, 2.0 * is_up - 1, np.nan)
        return cls(scores, available, np.zeros(available.shape, bool))

    @property
    def is_expected_move(self) -> bool:
        """Whether the scores are expected moves, and not only directions with a strength."""
        return self.move_volatility is not None

    def take(self, decisions: slice) -> Forecast:
        """Return the forecast at some of the `decisions`."""
        return Forecast._make(None if values is None else values[decisions] for values in self)
