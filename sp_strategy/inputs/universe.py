"""Many assets' prices, from files, directories, frames and downloads."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sp_strategy.core.arrays import Ints, as_float_array
from sp_strategy.core.bars import CLOSE, COLUMNS, format_label
from sp_strategy.core.errors import InputError, format_name_list
from sp_strategy.core.quotes import are_clean_closes
from sp_strategy.inputs.cutoff import cut_at_end, estimate_row_times
from sp_strategy.inputs.download import Downloader
from sp_strategy.inputs.files import SUFFIXES
from sp_strategy.inputs.labels import require_labels
from sp_strategy.inputs.names import is_close, normalize_name
from sp_strategy.inputs.options import ReadOptions
from sp_strategy.inputs.prices import build_prices, get_return_calendar, read_price_tables, reuse_clean_frame
from sp_strategy.inputs.span import Span
from sp_strategy.inputs.table import AmbiguousInputError, InvalidRowError, Table, format_cell_text
from sp_strategy.inputs.tickers import select_ticker
from sp_strategy.inputs.timeline import is_clean_index

_MIN_CLOSE_UNIVERSE_WIDTH = 20


class Universe(Mapping[str, pd.DataFrame]):
    """Each asset's own bars, by name.

    Args:
        prices: Loaded frames by name.
        failed: The initial value of `failed`.

    Attributes:
        failed: The cause for each asset that is left out, either entirely or from the date of an invalid row.
        sealed: Set by a caller who knows that no frame has changed since loading, to skip revalidation.
    """

    def __init__(self, prices: Mapping[str, pd.DataFrame], failed: Mapping[str, str] | None = None) -> None:
        self._prices = dict(prices)
        self.failed = dict(failed or {})
        self.sealed = False

    def __getitem__(self, name: str) -> pd.DataFrame:
        return self._prices[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._prices)

    def __len__(self) -> int:
        return len(self._prices)

    def __repr__(self) -> str:
        return f"<Universe: {format_name_list(self)}; {len(self.failed):,} failed>"


class CloseUniverse(Universe):
    """A universe that is one clean frame of closes. An asset's own frame is built only on request.

    Args:
        frame: Bars x assets of closes, which is kept as the attribute `frame`.

    Attributes:
        closes: The same as an array, laid out by bar.
    """

    def __init__(self, frame: pd.DataFrame) -> None:
        super().__init__(dict.fromkeys(map(str, frame.columns)))
        self.sealed = True
        index_name = "date" if frame.index.dtype.kind == "M" else "bar"
        self.frame = frame.set_axis(list(self), axis=1).rename_axis(index_name)
        self.closes = as_float_array(frame.to_numpy())

    def __getitem__(self, name: str) -> pd.DataFrame:
        if self._prices[name] is None:
            closes = self.frame[name].dropna()
            quotes = np.full((len(closes), len(COLUMNS)), np.nan)
            quotes[:, CLOSE] = closes.to_numpy()
            self._prices[name] = pd.DataFrame(quotes, closes.index, COLUMNS, copy=False)
            self._prices[name].attrs = closes.attrs
        return self._prices[name]


class _LoadedAsset(NamedTuple):
    """The outcome of loading one asset.

    Attributes:
        name: The asset's name.
        prices: Its valid bars, or None if it has none.
        error: Why it has no bars, or none from `cutoff` on.
        cutoff: The date or number of its first invalid row, if it has earlier bars.
    """

    name: str
    prices: pd.DataFrame | None = None
    error: str = ""
    cutoff: str = ""


def load_universe(
    sources: Any = (), *, tickers: Iterable[str] = (), start: Any = None, end: Any = None, **options: Any
) -> Universe:
    """Load several assets' bars.

    An asset with an invalid row keeps its bars before that row, and is named in `failed`. It is an error if
    that, or another failure, happens to every asset.

    Args:
        sources: A file, a directory, a frame, a list of those, or a mapping from names to them. A file or
            frame may hold one asset or many.
        tickers: Assets to download.
        start: The first date or bar number.
        end: The last date or bar number. Later rows are not validated.
        **options: Read options, such as `ticker_column`.

    >>> stocks = load_universe(pd.DataFrame({"AA": [35.3, 34.7], "BB": [None, 10.5], "CC": [-1.0, 2.0]}))
    >>> {name: len(prices) for name, prices in stocks.items()}, list(stocks.failed)
    ({'AA': 2, 'BB': 1}, ['CC'])
    """
    read_options = ReadOptions.from_keywords(options)
    span = Span(start, end)
    symbols = [tickers] if isinstance(tickers, str) else tickers
    symbols = list(dict.fromkeys(str(symbol).strip().upper() for symbol in symbols))
    is_unchanged = not options and not symbols
    if is_unchanged and (universe := _reuse_clean_universe(sources, span)) is not None:
        return universe
    if is_unchanged and isinstance(sources, Universe) and sources.sealed:
        assets = [_LoadedAsset(name, prices) for name, prices in sources.items()]
    else:
        named_sources = list(_list_sources(sources))
        is_only_source = len(named_sources) + len(symbols) == 1
        assets = [
            asset
            for name, source in named_sources
            for asset in _load_source(name, source, read_options, end, is_only_source)
        ]
    assets += _download_assets(symbols, span)
    earlier_failures = sources.failed if isinstance(sources, Universe) else {}
    return _build_universe([_cut_asset(asset, span) for asset in assets], earlier_failures)


def _reuse_clean_universe(sources: Any, span: Span) -> Universe | None:
    """Return a universe without loading each asset, if that would change and reject nothing."""
    if isinstance(sources, Universe) and sources.sealed and span == Span():
        return sources
    frame = sources.frame if isinstance(sources, CloseUniverse) else sources
    if not isinstance(frame, pd.DataFrame) or frame.shape[1] < _MIN_CLOSE_UNIVERSE_WIDTH:
        return None
    names = [format_cell_text(name) for name in frame.columns]
    if frame.columns.nlevels > 1 or names != list(map(str, frame.columns)) or len(set(names)) < len(names):
        return None
    if any(is_close(name) or normalize_name(name) in ("", "price") for name in names):
        return None
    if set(frame.dtypes) != {np.dtype(float)} or not is_clean_index(frame):
        return None
    if frame.iloc[:, 0].hasnans:
        frame = frame.dropna(how="all")  # a row with no close is a holiday
    if frame.empty:
        return None
    universe = CloseUniverse(span.cut(frame, "the prices"))
    return universe if are_clean_closes(universe.closes) else None


def _build_universe(assets: list[_LoadedAsset], earlier_failures: Mapping[str, str]) -> Universe:
    if not assets:
        raise InputError("no prices were given; give a file, a directory, a frame or tickers")
    names = pd.Index([asset.name for asset in assets])
    if names.has_duplicates:
        name = names[names.duplicated()][0]
        raise InputError(f"two sources hold a stock named {name!r}; rename or remove one")
    if all(asset.error for asset in assets):
        if len(assets) == 1:
            raise InputError(assets[0].error)
        raise InputError(f"none of {len(assets):,} stocks loaded, first {assets[0].error}")
    failed = dict(earlier_failures)
    for asset in assets:
        if asset.cutoff:
            failed[asset.name] = f"from {asset.cutoff} on: {asset.error}"
        elif asset.error:
            failed[asset.name] = asset.error
    return Universe({asset.name: asset.prices for asset in assets if asset.prices is not None}, failed)


def _cut_asset(asset: _LoadedAsset, span: Span) -> _LoadedAsset:
    if asset.prices is None:
        return asset
    try:
        return asset._replace(prices=span.cut(asset.prices, asset.name))
    except InputError as error:
        return _LoadedAsset(asset.name, error=asset.error or str(error))


def _list_sources(sources: Any) -> Iterator[tuple[str | None, Any]]:
    """Yield each file or frame, with the name that the user gave it or None."""
    if isinstance(sources, Mapping):
        yield from ((str(name), source) for name, source in sources.items())
    elif isinstance(sources, str | os.PathLike) and (directory := Path(sources).expanduser()).is_dir():
        paths = [path for path in sorted(directory.iterdir()) if path.suffix.lower() in SUFFIXES]
        paths = [path for path in paths if not path.name.startswith((".", "~$"))]  # hidden and lock files
        if not paths:
            raise InputError(f"{sources}: the directory holds no CSV, Excel or Parquet files; check the path")
        yield from ((None, path) for path in paths)
    elif isinstance(sources, list | tuple | Iterator):
        sources = list(sources)
        for number, item in enumerate(sources, 1):
            for name, source in _list_sources(item):
                if name is None and isinstance(source, pd.DataFrame) and len(sources) > 1:
                    name = f"prices {number}"
                yield name, source
    elif sources is not None:
        yield None, sources


def _download_assets(symbols: list[str], span: Span) -> Iterator[_LoadedAsset]:
    downloader = Downloader()
    for symbol in symbols:
        try:
            yield _LoadedAsset(symbol, downloader.download(symbol, span))
        except InputError as error:
            yield _LoadedAsset(symbol, error=str(error))


def _load_source(
    given_name: str | None, source: Any, options: ReadOptions, end: Any, is_only_source: bool
) -> Iterator[_LoadedAsset]:
    """Yield the assets in one file or frame."""
    is_path = isinstance(source, str | os.PathLike)
    name = given_name or "prices"
    if given_name is None and is_path:
        name = Path(re.sub(r"(\.(csv|tsv|txt))\.\w+$", r"\1", Path(source).name, flags=re.IGNORECASE)).stem
    try:
        if (prices := reuse_clean_frame(source, options)) is not None:
            yield _LoadedAsset(name, prices)
            return
        whole, parts = read_price_tables(source, options, given_name or "the prices", end)
        if options.ticker is not None and parts:
            parts = {options.ticker: select_ticker(whole, parts)}
        elif len(parts) < 2:
            inner_name, part = next(iter(parts.items()), (name, whole))
            # A lone column's name, such as `Kurs` or `NAV`, may be the same in every file.
            if given_name is None and not (is_path and part.is_single_series):
                name = inner_name
            parts = {name: require_labels(part) if is_only_source else part}
    except InputError as error:
        yield _LoadedAsset(name, error=str(error))
        return
    return_calendar = get_return_calendar(whole)
    for ticker, part in parts.items():
        try:
            yield _load_valid_bars(ticker, cut_at_end(part, end), return_calendar)
        except AmbiguousInputError:
            raise
        except InputError as error:
            yield _LoadedAsset(ticker, error=str(error))


def _load_valid_bars(name: str, table: Table, return_calendar: Ints | None) -> _LoadedAsset:
    """Load an asset's bars up to its first invalid row."""
    asset = _LoadedAsset(name)
    while len(table):
        try:
            return asset._replace(prices=build_prices(table, return_calendar))
        except InvalidRowError as error:
            assert table.timestamps is not None
            times = estimate_row_times(table)
            cutoff = times[np.isin(table.row_numbers, error.row_numbers)].min()
            label = pd.Timestamp(cutoff, unit="us").floor("s") if table.timestamps.dated else f"bar {cutoff}"
            asset = _LoadedAsset(name, error=str(error), cutoff=format_label(label))
            table = table.take(times < cutoff)
        except InputError as error:
            if isinstance(error, AmbiguousInputError) or not asset.error:
                raise
            break
    return asset._replace(cutoff="")
