"""The assets' bars on one calendar, with their membership and groups."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from sp_strategy.core.arrays import Flags, Floats, Immutable, Ints
from sp_strategy.core.bars import CLOSE, DAY, HIGH, LOW, OPEN, TIME, VOLUME, Bars, build_clock, get_timestamps
from sp_strategy.core.errors import InputError
from sp_strategy.core.limits import check_universe
from sp_strategy.core.symbols import SymbolIndex
from sp_strategy.inputs.universe import CloseUniverse
from sp_strategy.market.statistics import MarketStatistics, RollingMarketStatistics
from sp_strategy.market.status import AssetStatus, QuoteGrid, StatusTracker
from sp_strategy.market.universe_config import AssetGroups, Eligibility, UniverseConfig
from sp_strategy.market.years import YearFractionEstimator

type PriceSource = pd.DataFrame | Bars


class Assets(Immutable, Mapping[str, Bars]):
    """Each asset's bars by name, and grids of bars x assets. Each is built when it is first asked for.

    The calendar is every bar that any asset has from its first eligible day on. An asset that is never
    eligible is left out.

    Args:
        sources: Each asset's clean frame or bars.
        universe: The membership and the groups.

    Attributes:
        names: The assets' names.
        calendar: The bars' dates, or their numbers if they are not `dated`.
        excluded_names: The assets that are never eligible.
    """

    def __init__(self, sources: Mapping[str, PriceSource], universe: UniverseConfig | None = None) -> None:
        self.universe = universe or UniverseConfig()
        self.excluded_names: list[str] = []
        if self.universe.membership is not None:
            members = _select_members(sources, self.universe)
            self.excluded_names = [name for name in sources if name not in members]
            sources = members
        self.sources = sources
        self.names = tuple(sources)
        self._wide_closes = None
        if isinstance(sources, CloseUniverse):
            self._wide_closes = sources.closes
            self._indexes = [sources.frame.index]
        else:
            self._indexes = [_get_index(source) for source in sources.values()]
        self.calendar = _build_calendar(self._indexes)
        check_universe(len(self.calendar), len(self.names))
        self.dated = isinstance(self.calendar, pd.DatetimeIndex)
        self._clocks: dict[int, Ints] = {}

    def __getitem__(self, name: str) -> Bars:
        if name not in self.sources:
            raise KeyError(name)
        return self.get_bars(self.names.index(name))

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def clock(self) -> Ints:
        """The calendar, laid out as `Bars.clock`."""
        return build_clock(*get_timestamps(self.calendar))

    @cached_property
    def symbols(self) -> SymbolIndex:
        """Finds an asset by any spelling of its name."""
        return SymbolIndex(self.names)

    @cached_property
    def groups(self) -> AssetGroups:
        """Each asset's group."""
        return self.universe.get_groups(self.names)

    @cached_property
    def eligibility(self) -> Eligibility:
        """The membership, matched to these assets."""
        return Eligibility(self.universe.membership, self.names, self.dated)

    @cached_property
    def eligible(self) -> Flags:
        """Calendar x assets of membership."""
        return self.eligibility.get_mask(self.clock[:, DAY])

    @property
    def open(self) -> Floats:
        """Calendar x assets; the close where a bar has no open."""
        return self._grids[0]

    @property
    def close(self) -> Floats:
        """Calendar x assets; NaN where an asset has no bar."""
        return self._grids[1]

    @property
    def status(self) -> AssetStatus:
        """Each asset's status on each bar of the calendar."""
        return self._grids[2]

    @cached_property
    def statistics(self) -> MarketStatistics:
        """The returns and volatilities on each bar of the calendar."""
        bar_years = YearFractionEstimator(self.dated).advance(self.clock)
        return RollingMarketStatistics(len(self)).advance(self.close, self.status.priced, bar_years)

    @cached_property
    def last_rows(self) -> Ints:
        """The calendar row of each asset's last bar."""
        return np.array([rows[-1] for rows in self._rows])

    @property
    def last_closes(self) -> Floats:
        """Each asset's last close."""
        return self.close[self.last_rows, np.arange(len(self))]

    def get_rows(self, asset: int) -> Ints:
        """Return the calendar rows of an `asset`'s bars."""
        return self._rows[asset]

    def get_bars(self, asset: int, first_row: int = 0, stop_row: int | None = None) -> Bars:
        """Return an `asset`'s own bars among the calendar's from `first_row` up to `stop_row`."""
        source = self.sources[self.names[asset]]
        rows = self.get_rows(asset)
        selection = slice(
            *rows.searchsorted([first_row, len(self.calendar) if stop_row is None else stop_row])
        )
        if isinstance(source, Bars):
            return source.take(selection)
        if asset not in self._clocks:
            shares_zone = getattr(source.index, "tz", None) == getattr(self.calendar, "tz", None)
            if shares_zone and _is_contiguous(rows):
                self._clocks[asset] = self.clock[rows[0] : rows[-1] + 1]
            else:
                self._clocks[asset] = build_clock(*get_timestamps(source.index))
        return Bars.from_frame(source, selection, self._clocks[asset])

    @cached_property
    def _rows(self) -> list[Ints]:
        all_rows = np.arange(len(self.calendar))
        rows_by_asset: Iterable[Any]
        if self._wide_closes is not None:
            rows_by_asset = map(np.flatnonzero, ~np.isnan(self.close).T)
        else:
            calendar_times = self.clock[:, TIME]
            rows_by_asset = (calendar_times.searchsorted(_get_times(index)) for index in self._indexes)
        # Most assets have an unbroken run of the calendar, and can share one array.
        return [all_rows[rows[0] : rows[-1] + 1] if _is_contiguous(rows) else rows for rows in rows_by_asset]

    @cached_property
    def _grids(self) -> tuple[Floats, Floats, AssetStatus]:
        shape = (len(self.calendar), len(self))
        if self._wide_closes is not None:
            close = self._wide_closes
            quotes = QuoteGrid(close, close, np.full(shape, np.nan), np.zeros(shape, bool))
        else:
            quotes = build_quote_grid(
                shape, zip(range(len(self)), self._rows, self.sources.values(), strict=True)
            )
        return (
            quotes.open,
            quotes.close,
            StatusTracker(len(self)).advance(self.clock[:, TIME], quotes, self.eligible),
        )


def build_quote_grid(shape: tuple[int, int], columns: Iterable[tuple[int, Any, PriceSource]]) -> QuoteGrid:
    """Return a grid of this `shape`, from `columns` of an asset's index, its rows and its prices."""
    transposed = (shape[1], shape[0])
    grid = QuoteGrid._make([*(np.full(transposed, np.nan) for _ in range(3)), np.zeros(transposed, bool)])
    for asset, rows, source in columns:
        if isinstance(source, Bars):
            quotes = source.quotes
            grid.volume[asset, rows] = source.reported_volume
        else:
            quotes = source.to_numpy()
            grid.volume[asset, rows] = quotes[:, VOLUME]
        grid.open[asset, rows] = np.where(quotes[:, OPEN] > 0, quotes[:, OPEN], quotes[:, CLOSE])
        grid.close[asset, rows] = quotes[:, CLOSE]
        grid.has_range[asset, rows] = quotes[:, HIGH] > quotes[:, LOW]
    return QuoteGrid._make(np.ascontiguousarray(values.T) for values in grid)


def _select_members(sources: Mapping[str, PriceSource], universe: UniverseConfig) -> dict[str, PriceSource]:
    """Return the assets that are eligible on any bar, cut to the calendar that they set."""
    indexes = {name: _get_index(source) for name, source in sources.items()}
    days = {name: get_timestamps(index)[1] for name, index in indexes.items()}
    dated = isinstance(next(iter(indexes.values())), pd.DatetimeIndex)
    eligibility = Eligibility(universe.membership, list(sources), dated)
    is_member = eligibility.get_mask(np.unique(np.concatenate(list(days.values())))).any(axis=0)
    names = [name for asset, name in enumerate(sources) if is_member[asset]]
    if not names:
        raise InputError(
            "no asset is eligible on any bar; give prices and an eligible list for the same dates"
        )
    eligibility = Eligibility(universe.membership, names, dated)
    calendar = _build_calendar(
        [indexes[name][eligibility.get_calendar_mask(asset, days[name])] for asset, name in enumerate(names)]
    )
    calendar_times = _get_times(calendar)
    members = {}
    for name in names:
        source = sources[name]
        rows = np.flatnonzero(np.isin(_get_times(indexes[name]), calendar_times, assume_unique=True))
        members[name] = source if len(rows) == len(indexes[name]) else source.take(rows)
    return members


def _build_calendar(indexes: list[pd.Index]) -> pd.Index:
    calendar = max(indexes, key=len)
    calendar_times = _get_times(calendar)
    for index in indexes:
        times = _get_times(index)
        rows = np.minimum(calendar_times.searchsorted(times), len(calendar) - 1)
        if (
            getattr(index, "tz", None) != getattr(calendar, "tz", None)
            or (calendar_times[rows] != times).any()
        ):
            calendar = calendar.union(index)
            calendar_times = _get_times(calendar)
    return calendar


def _get_index(source: PriceSource) -> pd.Index:
    return source.index if isinstance(source, pd.DataFrame) else source.labels()


def _get_times(index: pd.Index) -> Ints:
    if isinstance(index, pd.DatetimeIndex) and index.unit == "us":
        return np.asarray(index.asi8)
    return get_timestamps(index)[0]


def _is_contiguous(rows: Ints) -> bool:
    return bool(rows[-1] - rows[0] < len(rows))
