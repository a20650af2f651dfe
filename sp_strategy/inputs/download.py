"""Downloaded prices, kept in a cache that also serves offline."""

import os
import re
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import pandas as pd
lazy from platformdirs import user_cache_dir

from sp_strategy.core.errors import InputError, check_choice
from sp_strategy.core.files import PathLike, atomic_path
from sp_strategy.inputs.prices import load_prices
from sp_strategy.inputs.span import Span
from sp_strategy.inputs.timeline import KEEP_TIMES
from sp_strategy.inputs.yahoo import INTERVALS, RateLimitError, fetch_history

CACHE_VERSION = 1
CACHE_VARIABLE = "SP_STRATEGY_CACHE"
_TICKER = re.compile(r"\^?[A-Z0-9][A-Z0-9.=&_+-]{0,39}")


class _CacheEntry(NamedTuple):
    """One ticker's cached history.

    Attributes:
        prices: The finished bars.
        fetched: When they were downloaded.
        fresh_until: When a new download may first have another bar.
    """

    prices: pd.DataFrame
    fetched: pd.Timestamp
    fresh_until: pd.Timestamp


def download(
    ticker: str,
    start: Any = None,
    end: Any = None,
    *,
    interval: str = "1d",
    cache_dir: PathLike | None = None,
    refresh: bool = False,
) -> pd.DataFrame:
    """Download a ticker's finished, adjusted bars from Yahoo Finance.

    The whole history is fetched and cached in one piece, because each dividend or split changes every
    earlier adjusted price. If Yahoo fails, an older copy is served with a note.

    Args:
        ticker: The symbol, as Yahoo Finance spells it.
        start: The first date.
        end: The last date. A bar that closes after it is left out.
        interval: The bars' length, from "1m" to "3mo".
        cache_dir: The cache's directory. The default is `SP_STRATEGY_CACHE`, or the user's cache directory.
        refresh: Whether to ignore the cache, even if Yahoo fails.

    >>> prices = download("SPY", start="2015")  # doctest: +SKIP
    """
    return Downloader(interval, cache_dir, refresh).download(ticker, Span(start, end))


class Downloader:
    """Downloads tickers in turn. A rate limit holds for all of them, so after one it uses only the cache.

    Args:
        interval: As for `download`.
        cache_dir: As for `download`.
        refresh: As for `download`.
    """

    def __init__(
        self, interval: str = "1d", cache_dir: PathLike | None = None, refresh: bool = False
    ) -> None:
        check_choice("interval", interval, INTERVALS)
        self._interval = interval
        self._cache_dir = cache_dir
        self._refresh = refresh
        self._is_rate_limited = False

    def download(self, ticker: str, span: Span) -> pd.DataFrame:
        """Return the bars of `ticker` that lie in `span`."""
        symbol = str(ticker).strip().upper()
        if not _TICKER.fullmatch(symbol):
            raise InputError(
                f"{ticker!r} is not a ticker; give one as Yahoo Finance spells it, such as BRK-B"
            )
        _, last_instant = span.parse_bounds()
        entry, notes = self._load_entry(symbol, last_instant)
        prices = span.cut(entry.prices, symbol)
        if last_instant is not None:
            # A bar is dated at its start, and its close may come after the end that was asked for.
            bar_ends = prices.index + INTERVALS[self._interval] - pd.Timedelta(microseconds=1)
            if bar_ends.tz is None or last_instant.tz is None:
                bar_ends = bar_ends.tz_localize(None)
                last_instant = last_instant.tz_localize(None)
            prices = prices[bar_ends <= last_instant]
            if prices.empty:
                raise InputError(
                    f"{symbol}: no {self._interval} bar has closed by {span.end}; give a later end"
                )
        prices.attrs = entry.prices.attrs | {"notes": [*entry.prices.attrs.get("notes", []), *notes]}
        return prices

    def _load_entry(self, symbol: str, last_instant: pd.Timestamp | None) -> tuple[_CacheEntry, list[str]]:
        """Return a current entry if possible, and notes on what went wrong."""
        directory = self._cache_dir or os.environ.get(CACHE_VARIABLE) or user_cache_dir("sp-strategy")
        file_name = f"{self._interval}-{quote(symbol, safe='')}.parquet"
        path = Path(directory).expanduser() / f"v{CACHE_VERSION}" / file_name
        now = _get_current_time()
        entry = None if self._refresh else _read_entry(path)
        if entry is not None and _is_current(entry, last_instant, now):
            return entry, []
        try:
            if self._is_rate_limited:
                raise RateLimitError.for_ticker(symbol)
            prices, fresh_until = fetch_history(symbol, self._interval, now)
        except InputError as error:
            self._is_rate_limited = isinstance(error, RateLimitError)
            if entry is None:
                raise
            cause = str(error).partition("; ")[0]
            return entry, [f"{cause}, so its prices are those cached on {entry.fetched:%Y-%m-%d}."]
        entry = _CacheEntry(prices, now, fresh_until)
        return entry, _write_entry(path, entry)


def _get_current_time() -> pd.Timestamp:
    return pd.Timestamp.now("UTC")


def _is_current(entry: _CacheEntry, last_instant: pd.Timestamp | None, now: pd.Timestamp) -> bool:
    """Return whether `entry` is recent, or already holds a bar from after `last_instant`."""
    if entry.fetched <= now < entry.fresh_until:
        return True
    return last_instant is not None and entry.prices.index[-1].date() > last_instant.date()


def _read_entry(path: Path) -> _CacheEntry | None:
    """Return None if the file is absent or damaged; it is then fetched again."""
    try:
        stored = pd.read_parquet(path)
        fetched = pd.Timestamp(stored.attrs.pop("fetched"))
        fresh_until = pd.Timestamp(stored.attrs.pop("fresh_until"))
        prices = load_prices(stored, keep_times=stored.index.tz is not None, drop_invalid=True)
    except OSError, ValueError, KeyError, AttributeError:
        return None
    del prices.attrs[KEEP_TIMES]
    return _CacheEntry(prices, fetched, fresh_until)


def _write_entry(path: Path, entry: _CacheEntry) -> list[str]:
    """Return notes on what went wrong: a cache that cannot be written is no reason to withhold the prices."""
    stored = entry.prices.copy(deep=False)
    stored.attrs |= {"fetched": entry.fetched.isoformat(), "fresh_until": entry.fresh_until.isoformat()}
    try:
        with atomic_path(path) as temporary_path:
            stored.to_parquet(temporary_path)
    except OSError as error:
        return [f"The prices were not cached in {path.parent} ({error.strerror}); set {CACHE_VARIABLE}."]
    return []
