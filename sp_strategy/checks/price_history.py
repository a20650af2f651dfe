"""The prices that an audit runs on, and their cut and altered versions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from sp_strategy.core.arrays import Floats
from sp_strategy.core.bars import CLOSE, COLUMNS, HIGH, LOW, OPEN, VOLUME, Bars
from sp_strategy.market.assets import Assets
from sp_strategy.market.market import Market

JUMPS = (2.0, 0.5)
"""The factors by which later prices are raised and lowered."""
_NOISE = 0.02


@dataclass(frozen=True, eq=False)
class PriceHistory:
    """A version of a market's prices.

    Attributes:
        original: The market as it was given.
        frames: Each asset's prices. An asset with no bar yet is absent.
        calendar: The bars of `original` that this version covers.
    """

    original: Market
    frames: Mapping[str, pd.DataFrame]
    calendar: pd.Index

    @classmethod
    def from_market(cls, market: Market) -> PriceHistory:
        """Return the unchanged prices of a `market` that was loaded from frames."""
        return cls(market, dict(market.assets.sources), market.assets.calendar)

    @cached_property
    def market(self) -> Market:
        """The market of this version. A cut does not change which bar ends its day."""
        original_assets = self.original.assets
        sources = {
            name: Bars.from_frame(frame, slice(len(frame)), original_assets[name].clock)
            for name, frame in self.frames.items()
        }
        return replace(self.original, assets=Assets(sources, original_assets.universe), start_row=0)

    def cut(self, bar: int) -> PriceHistory:
        """Return the prices without the bars after the calendar row `bar`."""
        frames = {name: self.frames[name].iloc[:count] for name, count in self._count_bars(bar) if count}
        return PriceHistory(self.original, frames, self.calendar[: bar + 1])

    def alter(self, bar: int, jump: float) -> PriceHistory:
        """Return the prices with those after the calendar row `bar` moved by a power of `jump`, and noise.

        The power differs by asset, so that the order of the assets' moves changes too.
        """
        # The assets take overlapping windows of one draw, which is far quicker than a draw for each.
        random = np.random.default_rng([bar, jump > 1])
        noise = np.exp(random.normal(0, _NOISE, (4, len(self.calendar) + len(self.frames))))
        powers = np.random.default_rng(bar).permutation(np.linspace(1, 0.25, len(self.frames)))
        frames = {}
        for asset, (name, count) in enumerate(self._count_bars(bar)):
            frame = self.frames[name]
            quotes = frame.to_numpy(np.float64, copy=True)
            _alter_quotes(quotes[count:], jump ** powers[asset], noise[:, asset:])
            frames[name] = pd.DataFrame(quotes, frame.index, frame.columns, copy=False)
        return PriceHistory(self.original, frames, self.calendar)

    def to_frame(self, fields: Sequence[str]) -> pd.DataFrame:
        """Return some `fields` of the prices on the calendar, with columns by field and asset."""
        assets = self.original.assets
        indices = [COLUMNS.index(field) for field in fields]
        values = np.full((len(fields), len(self.frames), len(self.calendar)), np.nan)
        for column, (name, frame) in enumerate(self.frames.items()):
            rows = assets.get_rows(assets.names.index(name))[: len(frame)]
            values[:, column, rows] = frame.to_numpy().T[indices]
        labels = pd.MultiIndex.from_product([fields, list(self.frames)])
        return pd.DataFrame(values.reshape(-1, len(self.calendar)).T, self.calendar, labels, copy=False)

    def find_gap_ends(self) -> list[int]:
        """Return the calendar rows that lack a quote which the next row has. A backfill shows there."""
        is_gap_end = np.zeros(len(self.calendar) - 1, bool)
        for asset, frame in enumerate(self.frames.values()):
            is_quoted = np.zeros((len(self.calendar), frame.shape[1]), bool)
            is_quoted[self.original.assets.get_rows(asset)] = frame.to_numpy() > 0
            is_gap_end |= (is_quoted[1:] & ~is_quoted[:-1]).any(axis=1)
        return np.flatnonzero(is_gap_end).tolist()

    def _count_bars(self, bar: int) -> list[tuple[str, int]]:
        """Return each asset's name and its number of bars up to the calendar row `bar`."""
        assets = self.original.assets
        return [
            (name, int(assets.get_rows(asset).searchsorted(bar, "right")))
            for asset, name in enumerate(assets.names)
        ]


def _alter_quotes(quotes: Floats, jump: float, noise: Floats) -> None:
    """In place: open with a gap of `jump`, move as much again, and apply `noise`. The bars stay valid."""
    open_factor, close_factor, range_factor, volume_factor = jump**2 * noise[:, : len(quotes)]
    open_factor[:1] = jump
    quotes[:, OPEN] *= open_factor
    quotes[:, CLOSE] *= close_factor
    quotes[:, HIGH] = np.maximum(quotes[:, HIGH] * range_factor, np.fmax(quotes[:, OPEN], quotes[:, CLOSE]))
    quotes[:, LOW] = np.minimum(quotes[:, LOW] * range_factor, np.fmin(quotes[:, OPEN], quotes[:, CLOSE]))
    quotes[:, VOLUME] = np.ceil(quotes[:, VOLUME] * volume_factor)
