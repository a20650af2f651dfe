"""Rerunning code on data that is cut, or altered, after a bar."""

import random
import warnings
from collections.abc import Callable, Iterable, Sequence

import numpy as np
import pandas as pd

from sp_strategy.checks.price_history import JUMPS, PriceHistory
from sp_strategy.core.arrays import Flags, Floats, Ints
from sp_strategy.core.errors import InputError

type Computation = Callable[[PriceHistory], pd.DataFrame]
"""The audited code, as a function that returns a row of numbers for each bar of the calendar."""

_TOLERANCE = 1e-9


class Reruns:
    """One run on all the prices and, for each of its columns, the first bar that a rerun has changed.

    Args:
        compute: The audited code.
        prices: All the prices.

    Attributes:
        columns: The labels of the whole run's columns: names, or pairs of a name and an asset.
        values: The whole run, as bars x columns.
        asset_count: The number of assets.
        bar_count: The number of bars. As a column's first changed bar, it means that nothing has changed.
        first_altered: Each column's first bar that changed when later bars were altered.
        first_cut: The same when later bars were removed.
        is_redrawn: The columns whose seeded random numbers depend on the data's length. Cuts ignore them.
        probed_bars: The bars that have been probed.
        compared_bars: Those at which some rerun did not raise.
    """

    def __init__(self, compute: Computation, prices: PriceHistory) -> None:
        self._compute = compute
        self._prices = prices
        self._numpy_state = np.random.get_state()
        self._python_state = random.getstate()
        self.asset_count = len(prices.frames)
        self.bar_count = len(prices.calendar)
        try:
            first_run = self._run(prices)
            second_run = self._run(prices)
        except InputError:
            raise
        except (Exception, SystemExit) as error:
            raise InputError(
                f"the audited code raised {error!r}; make it run on a frame of open, high, low, close, volume"
            ) from error
        self.columns = first_run.columns
        self.values = first_run.to_numpy(np.float64)
        is_finite = np.isfinite(self.values)
        if not is_finite.any():
            raise InputError(f"the audited code gave no values on {self.bar_count:,} bars; give more prices")
        self._scales = np.abs(self.values).sum(axis=0, where=is_finite) / np.maximum(is_finite.sum(axis=0), 1)
        if (is_unstable := self._find_changes(self._align_columns(second_run)).any(axis=0)).any():
            raise InputError(
                f"{self.get_name(int(is_unstable.argmax()))!r} differs between two runs on the same prices, "
                "so it cannot be audited; seed its randomness inside the function, and keep nothing between "
                "calls"
            )
        self.first_altered = np.full(len(self.columns), self.bar_count)
        self.first_cut = self.first_altered.copy()
        self.probed_bars: set[int] = set()
        self.compared_bars: set[int] = set()
        self.is_redrawn = self._find_redrawn()

    @property
    def first_changed(self) -> Ints:
        """Each column's first bar that any rerun has changed."""
        return np.minimum(self.first_altered, self.first_cut)

    def get_name(self, column: int) -> str:
        """Return the name of the `column` at this index."""
        label = self.columns[column]
        if not isinstance(label, tuple):
            return str(label)
        name, asset = label
        return f"{name} of {asset}" if asset and self.asset_count > 1 else str(name)

    def probe(self, bar: int) -> None:
        """Rerun with the bars after `bar` raised, lowered and removed."""
        self.probed_bars.add(bar)
        for jump in JUMPS:
            if (values := self._rerun(self._prices.alter(bar, jump))) is not None:
                self.compared_bars.add(bar)
                is_changed = self._find_changes(values[: bar + 1])
                self.first_altered = np.minimum(self.first_altered, self._find_first_changed_bar(is_changed))
        if (values := self._rerun(self._prices.cut(bar))) is not None:
            self.compared_bars.add(bar)
            # Code that is still warming up may return one placeholder value throughout.
            is_warming_up = (values == values[0]).all(axis=0) | np.isnan(values).all(axis=0)
            is_changed = self._find_changes(values) & ~is_warming_up & ~self.is_redrawn
            self.first_cut = np.minimum(self.first_cut, self._find_first_changed_bar(is_changed))

    def accept_blocks(self, bars: Sequence[int], blocks: Iterable[tuple[int, pd.DataFrame]]) -> bool:
        """Count `bars` as probed if all `blocks`, each given with its first bar, match the whole run."""
        try:
            if any(self._find_changes(self._align_columns(block), first).any() for first, block in blocks):
                return False
        except Exception:
            return False  # the full reruns will judge
        self.probed_bars.update(bars)
        self.compared_bars.update(bars)
        return True

    def _find_redrawn(self) -> Flags:
        """Return the columns whose seeded random numbers are drawn differently for each length of data.

        Losing one bar changes their early values about as much as losing a third of the bars. A formula in
        the data's length hardly changes for one bar.
        """
        short_count = max(2 * self.bar_count // 3, 2)
        early_rows = slice(short_count // 2)
        distances = []
        for bar_count in (self.bar_count - 1, short_count):
            if (values := self._rerun(self._prices.cut(bar_count - 1))) is None:
                return np.zeros(len(self.columns), bool)
            differences = np.abs(values[early_rows] - self.values[early_rows])
            distances.append(np.nansum(differences, axis=0, where=self._find_changes(values[early_rows])))
        is_redrawn: Flags = distances[0] > distances[1] / 2
        return is_redrawn

    def _run(self, prices: PriceHistory) -> pd.DataFrame:
        # Code that seeds the global generators once, at import, gets the same numbers in every run.
        np.random.set_state(self._numpy_state)
        random.setstate(self._python_state)
        return self._compute(prices)

    def _rerun(self, prices: PriceHistory) -> Floats | None:
        try:
            with warnings.catch_warnings(action="ignore"):
                return self._align_columns(self._run(prices))
        except Exception, SystemExit:
            return None  # causal code may refuse data that is too short

    def _align_columns(self, frame: pd.DataFrame) -> Floats:
        values: Floats = frame.reindex(columns=self.columns).to_numpy(np.float64)
        return values

    def _find_changes(self, values: Floats, first_bar: int = 0) -> Flags:
        expected = self.values[first_bar : first_bar + len(values)]
        is_changed: Flags = values != expected
        if is_changed.any():
            tolerance = _TOLERANCE * (self._scales + np.abs(np.nan_to_num(expected, posinf=0, neginf=0)))
            with np.errstate(invalid="ignore"):
                is_close = np.abs(values - expected) <= tolerance
            is_changed &= ~(is_close | (np.isnan(values) & np.isnan(expected)))
        return is_changed

    def _find_first_changed_bar(self, is_changed: Flags) -> Ints:
        return np.where(is_changed.any(axis=0), is_changed.argmax(axis=0), self.bar_count)
