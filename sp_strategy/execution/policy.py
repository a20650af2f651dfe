"""What an engine trades: targets that may depend on the account's own holdings."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from sp_strategy.core.arrays import AnyArray, Floats, Ints, as_float_array


class PortfolioState(NamedTuple):
    """An account's holdings at a close.

    Attributes:
        weights: Each asset's share of the account, drifted to that close. A short is negative.
    """

    weights: Floats


def get_latest_targets(targets: Floats) -> Floats:
    """Return each asset's last number among decisions x assets of `targets`, or 0 if it has none."""
    if len(targets) and not np.isnan(targets[-1]).any():
        return np.array(targets[-1])
    latest: Floats = pd.DataFrame(np.vstack([np.zeros(targets.shape[1]), targets])).ffill().to_numpy()[-1]
    return latest


class TargetPolicy:
    """One strategy's targets. This class holds fixed ones; a subclass may decide them as the account runs.

    An engine runs the account up to each of `feedback_rows` in turn, and calls `decide` before it goes on.

    Args:
        rows: The traded bars at whose closes decisions fall, in ascending order.
        targets: Decisions x assets of target weights. NaN leaves a holding alone.
        leverage_limit: The gross exposure that buys may reach while a sale is pending; see `size_orders`.
        uses_future: Whether the targets draw on later bars.

    Attributes:
        feedback_rows: The `rows` whose targets are not known until `decide` is given the holdings.
    """

    def __init__(
        self, rows: Ints, targets: AnyArray, leverage_limit: float = 1.0, uses_future: bool = False
    ) -> None:
        self.rows = rows
        self.targets = as_float_array(targets)
        self.leverage_limit = float(leverage_limit)
        self.uses_future = uses_future
        self.feedback_rows = rows[:0]

    def decide(self, row: int, state: PortfolioState) -> None:
        """Fill in the targets of the decision at `row`, one of `feedback_rows`, given the holdings there."""

    def get_targets(self, bar_count: int) -> Floats:
        """Return the targets as `bar_count` traded bars x assets, with NaN between decisions."""
        grid = np.full((bar_count, self.targets.shape[1]), np.nan)
        grid[self.rows] = self.targets
        return grid

    def get_standing_targets(self, bar_count: int) -> Floats:
        """Return `bar_count` traded bars x assets of the latest target, which is 0 before the first."""
        return self._repeat_by_bar(self._forward_fill_targets(), bar_count)

    def get_sides(self, bar_count: int) -> AnyArray:
        """Return `bar_count` traded bars x assets in which a positive value means that the decision is up."""
        return self._repeat_by_bar(np.sign(self._forward_fill_targets()).astype(np.int8), bar_count)

    def _forward_fill_targets(self) -> Floats:
        """Return the targets, with each NaN replaced by the asset's latest target or else by 0."""
        if not np.isnan(self.targets).any():
            return self.targets
        return np.asarray(pd.DataFrame(self.targets).ffill().fillna(0))

    def _repeat_by_bar(self, values: AnyArray, bar_count: int) -> AnyArray:
        """Repeat each decision's row of `values` until the next decision. Earlier bars get zeros."""
        if len(self.rows) == bar_count:
            return values
        padded = np.vstack([np.zeros((1, values.shape[1]), values.dtype), values])
        return np.repeat(padded, np.diff(self.rows, prepend=0, append=bar_count), axis=0)
