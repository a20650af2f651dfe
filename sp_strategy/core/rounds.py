"""What a rule that learns from moves is given."""

from typing import NamedTuple

import numpy as np

from sp_strategy.core.arrays import AnyArray, Flags, Floats, Ints

NO_ROW = -1


class Rounds(NamedTuple):
    """A block of rounds of all the assets at once.

    A move is revealed one or two rounds after its own. So each array of rows x assets x experts begins with
    each asset's latest rounds from before the block, and its last `len(moves)` rows are this block's.

    Attributes:
        values: Rows x assets x experts, each standardised against its own past, in single precision. NaN
            marks an absent expert or an unavailable asset.
        taught: Rounds x assets: the row of `values` that each move belongs to, or `NO_ROW`.
        moves: Rounds x assets: the return above cash that was revealed before the round was scored, or NaN.
        costs: Rounds x assets: what an order costs, as a share of its value.
        years: For each round, the mean length in years of the rounds so far.
        signals: The raw numbers behind `values`, which can be compared across the assets.
        available: Rounds x assets: whether the asset is listed, not stale and eligible.
        groups: Each asset's group, numbered from 0.
        ranks: Rows x assets x experts, in single precision: the share of the available assets whose signal
            is lower, less the share whose signal is higher. NaN for an absent expert, and wherever a signal
            is the same for all the assets.
        group_ranks: The same within each asset's group. NaN also if all the assets are in one group.
    """

    values: AnyArray
    taught: Ints
    moves: Floats
    costs: Floats
    years: Floats
    signals: Floats
    available: Flags
    groups: Ints
    ranks: AnyArray
    group_ranks: AnyArray

    def hide_expert(self, column: int) -> Rounds:
        """Return a copy in which the expert at index `column` is always absent."""
        arrays = {name: array.copy() for name, array in self._asdict().items() if array.ndim == 3}
        for array in arrays.values():
            array[:, :, column] = np.nan
        return self._replace(**arrays)
