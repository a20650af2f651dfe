"""The layouts that a user's signals come in, and each asset's part of them."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from sp_strategy.core.arrays import Immutable
from sp_strategy.core.errors import InputError, format_name_list
from sp_strategy.core.symbols import SymbolIndex
from sp_strategy.experts.base import NoExpertDataError, find_ticker
from sp_strategy.inputs.signals import load_signals_by_ticker

_UNNAMED_SIGNAL = "signal"
_MIN_TICKER_SHARE = 0.8
_MIN_TICKER_COUNT = 5


class SignalFrame(NamedTuple):
    """Signals on one index.

    Attributes:
        frame: Rows x signals.
        is_asset_specific: Whether they are one asset's own, as opposed to shared by all.
    """

    frame: pd.DataFrame
    is_asset_specific: bool = False


class _Source(NamedTuple):
    """One table, as loaded.

    Attributes:
        key: Its key in a dict of tables, or None if it was given alone.
        data: Its frame, or a frame for each ticker if it names tickers.
        is_series: Whether it was a Series, whose name is never an asset's.
        wide_name: The signal's name if the table is dates x assets.
    """

    key: str | None
    data: pd.DataFrame | dict[str, pd.DataFrame]
    is_series: bool
    wide_name: str

    def name_columns(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return `frame` with its signals named after the key, if there is one."""
        if self.key is None:
            return frame
        if frame.shape[1] == 1:
            return frame.set_axis([self.key], axis=1)
        return frame.add_prefix(f"{self.key}.")


class Layout(NamedTuple):
    """How the tables are read for one set of assets.

    Attributes:
        tickers: For each table, an index of its tickers or asset columns, or None if all assets share it.
        names: The signals' names, for any asset.
        notes: Remarks on tables that could be read another way.
        is_single_asset: Whether there is one asset.
    """

    tickers: list[SymbolIndex | None]
    names: tuple[str, ...]
    notes: list[str]
    is_single_asset: bool


class SignalSources(Immutable):
    """A user's tables of signals, loaded once.

    Args:
        source: A frame, Series or file, or a dict of those by signal name.
        **options: How to read the files; see `ReadOptions`.
    """

    def __init__(self, source: Any, **options: Any) -> None:
        tables = {None: source}
        if isinstance(source, Mapping):
            tables = dict(source)
        if not tables:
            raise InputError("the dict of signals is empty; give a table for each signal's name")
        self._sources = [_load_source(key, table, options) for key, table in tables.items()]
        self._layouts: dict[tuple[str, ...] | None, Layout] = {}

    def get_digest_parts(self) -> list[Any]:
        return list(self._sources)

    def get_plain_frame(self) -> pd.DataFrame | None:
        """Return the table if it was given alone and has no ticker column, or else None."""
        source = self._sources[0]
        if source.key is None and isinstance(source.data, pd.DataFrame):
            return source.data
        return None

    def to_frame(self) -> pd.DataFrame:
        """Return all the tables as one frame, for inspection."""
        frames = []
        for source in self._sources:
            if isinstance(source.data, dict):
                frames += [
                    source.name_columns(frame).add_prefix(f"{ticker}.")
                    for ticker, frame in source.data.items()
                ]
            else:
                frames.append(source.name_columns(source.data))
        return join_frames(frames)

    def list_possible_names(self) -> list[str]:
        """Return every name that a signal could have, whatever the assets are."""
        names = list(self.get_layout(None).names)
        names += [source.wide_name for source in self._sources if _could_be_wide(source)]
        return list(dict.fromkeys(names))

    def get_layout(self, asset_names: tuple[str, ...] | None) -> Layout:
        """Decide which tables are by asset.

        Args:
            asset_names: The run's assets, or None to read every table without a ticker column as shared.

        Raises:
            InputError: If the tables are keyed by asset and not by signal, or two signals have one name.
        """
        if asset_names not in self._layouts:
            self._layouts[asset_names] = self._infer_layout(asset_names or ())
        return self._layouts[asset_names]

    def select_frames(self, layout: Layout, asset_name: str) -> list[SignalFrame]:
        """Return an asset's signals from each table that has any.

        Args:
            layout: The result of `get_layout`.
            asset_name: The asset.

        Raises:
            NoExpertDataError: If no table has any.
        """
        frames = []
        errors = []
        for source, tickers in zip(self._sources, layout.tickers, strict=True):
            try:
                frames.append(_select_frame(source, tickers, asset_name, layout.is_single_asset))
            except NoExpertDataError as error:
                errors.append(error)
        if not frames:
            raise errors[0]
        return frames

    def _infer_layout(self, asset_names: tuple[str, ...]) -> Layout:
        assets = SymbolIndex(asset_names)
        layout = Layout([], (), [], len(asset_names) == 1)
        names: list[str] = []
        for source in self._sources:
            if isinstance(source.data, dict):
                layout.tickers.append(SymbolIndex(source.data))
                frames = {tuple(frame.columns): frame for frame in source.data.values()}.values()
                names += dict.fromkeys(name for frame in frames for name in source.name_columns(frame))
                continue
            columns = list(source.data.columns)
            matches = [column for column in columns if assets.find(column) is not None]
            if _is_wide(source, columns, matches, asset_names):
                layout.tickers.append(SymbolIndex(columns))
                names.append(source.wide_name)
                if source.key is None:
                    layout.notes.append(
                        "The columns of signals are named after the assets, so each is its asset's own value "
                        "of one signal. To share them among all the assets, rename them."
                    )
                continue
            layout.tickers.append(None)
            names += list(source.name_columns(source.data))
            if _could_be_wide(source) and (named := [name for name in matches if name in asset_names]):
                layout.notes.append(
                    f"Some signals have an asset's name ({format_name_list(named)}), but every asset gets "
                    "all the columns. To give each asset its own column, pass a dict: {'my-signal': table}."
                )
        keys = [source.key for source in self._sources if source.key in asset_names]
        if len(keys) > 1 and 2 * len(keys) > len(self._sources):
            raise InputError(
                f"the dict of signals is keyed by assets ({format_name_list(keys)}); key it by signal name, "
                "or give experts={ticker: SignalExperts(table)}"
            )
        if len(set(names)) < len(names):
            raise InputError(f"two signals are named {max(names, key=names.count)!r}; rename one")
        return layout._replace(names=tuple(names))


def join_frames(frames: list[pd.DataFrame]) -> pd.DataFrame:
    """Join frames on the union of their rows, in local time if there are several.

    Args:
        frames: At least one frame.
    """
    if len(frames) == 1:
        return frames[0]
    local_frames = [
        frame.tz_localize(None) if getattr(frame.index, "tz", None) else frame for frame in frames
    ]
    return pd.concat(local_frames, axis=1, sort=True)


def _load_source(key: object, table: Any, options: dict[str, Any]) -> _Source:
    source = _Source(
        None, load_signals_by_ticker(table, **options), isinstance(table, pd.Series), _UNNAMED_SIGNAL
    )
    if key is not None:
        return source._replace(key=str(key), wide_name=str(key))
    if isinstance(table, str | os.PathLike):
        return source._replace(wide_name=Path(table).name.partition(".")[0] or _UNNAMED_SIGNAL)
    return source


def _could_be_wide(source: _Source) -> bool:
    if isinstance(source.data, dict) or source.is_series:
        return False
    return source.key is not None or source.data.shape[1] > 1


def _is_wide(source: _Source, columns: list[str], matches: list[str], asset_names: tuple[str, ...]) -> bool:
    """Decide whether a table's columns are assets, given those that match an asset's name.

    Usual names of signals, such as `low`, `cost` or `RSI`, are also tickers, so a few matches do not count.
    """
    if not matches or not _could_be_wide(source):
        return False
    is_alike = [column.isupper() == matches[0].isupper() for column in columns]
    covers_assets = 2 * len(matches) > len(asset_names) and 2 * sum(is_alike) > len(columns)
    if source.key is not None:
        return covers_assets or len(matches) >= _MIN_TICKER_COUNT or 2 * len(matches) > len(columns)
    if len(matches) == 1:
        return False  # one asset beside others' returns is a usual table of shared signals
    # A table of only some of the assets must have their letter case too.
    names = SymbolIndex(asset_names)
    ticker_count = sum(
        column.isupper() == asset_names[names.find(column) or 0].isupper() for column in matches
    )
    is_mostly_tickers = ticker_count >= _MIN_TICKER_SHARE * len(columns)
    has_many_tickers = ticker_count >= _MIN_TICKER_COUNT and 2 * sum(is_alike) > len(columns)
    return covers_assets or is_mostly_tickers or has_many_tickers


def _select_frame(
    source: _Source, tickers: SymbolIndex | None, asset_name: str, is_single_asset: bool
) -> SignalFrame:
    data = source.data
    if isinstance(data, dict):
        assert tickers is not None
        index = find_ticker(tickers, asset_name, is_single_asset and len(data) == 1)
        return SignalFrame(source.name_columns(list(data.values())[index]), is_asset_specific=True)
    if tickers is None:
        return SignalFrame(source.name_columns(data))
    column = data.iloc[:, find_ticker(tickers, asset_name)]
    return SignalFrame(column.to_frame(source.wide_name), is_asset_specific=True)
