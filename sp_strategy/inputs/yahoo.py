"""A ticker's finished bars from Yahoo Finance, through yfinance."""

import json
import time
from contextlib import suppress
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
lazy import yfinance as yf
lazy from yfinance.exceptions import YFException, YFPricesMissingError, YFRateLimitError, YFTickerMissingError

from sp_strategy.core.bars import format_label
from sp_strategy.core.errors import InputError
from sp_strategy.inputs.names import normalize_text
from sp_strategy.inputs.prices import load_prices
from sp_strategy.inputs.traded_prices import CURRENCY_KEY, set_traded_closes

INTERVALS = {
    **{f"{minutes}m": pd.Timedelta(minutes=minutes) for minutes in (1, 2, 5, 15, 30, 60, 90)},
    "1h": pd.Timedelta(hours=1),
    "1d": pd.DateOffset(days=1),
    "1wk": pd.DateOffset(weeks=1),
    "1mo": pd.DateOffset(months=1),
    "3mo": pd.DateOffset(months=3),
}
RETRY_SECONDS = (1, 4, 16)
# Many exchanges' quotes reach Yahoo this late, and closing auctions end after the bell.
QUOTE_DELAY = pd.Timedelta(minutes=20)
_MAX_CACHE_AGE = pd.Timedelta(hours=1)
# What yfinance's own code raises when it indexes into a reply that lacks a part, such as {"chart": null}.
_MALFORMED_REPLY_ERRORS = (json.JSONDecodeError, AttributeError, TypeError, KeyError, IndexError)


class RateLimitError(InputError):
    """Yahoo Finance refused every retry because of the rate of requests."""

    @classmethod
    def for_ticker(cls, ticker: str) -> Self:
        """Return the error that names `ticker`."""
        return cls(
            f"{ticker}: Yahoo Finance is limiting the rate of requests; wait a few minutes and try again"
        )


class _Reply(NamedTuple):
    """What Yahoo Finance says about a ticker.

    Attributes:
        history: yfinance's frame, with `Close`, `Adj Close` and `Stock Splits`.
        currency: The prices' unit, such as "USD" or "GBp", or None if the reply has none.
        session_end: When the current regular session ends, or None.
    """

    history: pd.DataFrame
    currency: str | None
    session_end: pd.Timestamp | None


def fetch_history(ticker: str, interval: str, now: pd.Timestamp) -> tuple[pd.DataFrame, pd.Timestamp]:
    """Download the bars of `ticker` and `interval` that are finished at `now`.

    Returns:
        The adjusted bars, and the time until which it is not worth asking again.
    """
    history, currency, session_end = _request_with_retries(ticker, interval)
    final_times = _compute_bar_ends(history.index, interval, session_end) + QUOTE_DELAY
    is_finished = final_times <= now
    has_close = (history["Close"] > 0).to_numpy()
    if not (is_finished & has_close).any():
        raise InputError(f"{ticker}: Yahoo Finance has no finished {interval} bars for it yet; try later")
    is_intraday = isinstance(INTERVALS[interval], pd.Timedelta)
    labels = history.index if is_intraday else history.index.tz_localize(None).normalize()
    ratios = (history["Adj Close"] / history["Close"]).fillna(1)
    adjusted = history[["Open", "High", "Low", "Close"]].mul(ratios, axis=0)
    adjusted = adjusted.assign(Close=history["Adj Close"].fillna(history["Close"]), Volume=history["Volume"])
    prices = load_prices(
        adjusted[is_finished & has_close], drop_invalid=True, repeats="last", keep_times=is_intraday
    )
    notes = [note.replace("the prices", ticker, 1) for note in prices.attrs.get("notes", [])]
    last_finished = np.flatnonzero(is_finished)[-1]
    if not has_close[last_finished]:
        label = format_label(labels[last_finished])
        notes.append(f"Yahoo Finance has no close for {ticker} on {label}, so that bar is left out.")
    prices.attrs = {"notes": notes}
    if currency:
        prices.attrs[CURRENCY_KEY] = currency
    traded_closes = _undo_split_adjustment(history).set_axis(labels)[is_finished & has_close]
    traded_closes = traded_closes[~traded_closes.index.duplicated("last")]
    set_traded_closes(prices, traded_closes.reindex(prices.index).to_numpy())
    return prices, min([now + _MAX_CACHE_AGE, *final_times[final_times > now]])


def _undo_split_adjustment(history: pd.DataFrame) -> pd.Series:
    """Return the traded closes. Yahoo's `Close` is adjusted for later splits, though not for dividends."""
    splits = history["Stock Splits"].where(history["Stock Splits"] > 0, 1)
    return history["Close"] * splits[::-1].cumprod()[::-1].shift(-1, fill_value=1)


def _compute_bar_ends(
    starts: pd.DatetimeIndex, interval: str, session_end: pd.Timestamp | None
) -> pd.DatetimeIndex:
    length = INTERVALS[interval]
    is_intraday = isinstance(length, pd.Timedelta)
    if is_intraday:
        ends = starts + length
    else:
        ends = (starts.tz_localize(None) + length).tz_localize(starts.tz, False, "shift_forward")
    if session_end is not None and (is_intraday or interval == "1d"):
        ends = ends.where(~((starts < session_end) & (session_end < ends)), session_end)
    return ends


def _request_with_retries(ticker: str, interval: str) -> _Reply:
    # Otherwise every failure looks the same: an empty frame.
    hid_exceptions = yf.config.debug.hide_exceptions
    yf.config.debug.hide_exceptions = False
    try:
        for delay in RETRY_SECONDS:
            with suppress(YFRateLimitError):
                return _request_history(ticker, interval)
            time.sleep(delay)
        return _request_history(ticker, interval)
    except YFRateLimitError as error:
        raise RateLimitError.for_ticker(ticker) from error
    except (YFException, OSError, *_MALFORMED_REPLY_ERRORS) as error:
        raise InputError(f"{ticker}: {_explain_error(error, interval)}") from error
    finally:
        yf.config.debug.hide_exceptions = hid_exceptions


def _request_history(ticker: str, interval: str) -> _Reply:
    client = yf.Ticker(ticker)
    history = client.history(period="max", interval=interval, auto_adjust=False, keepna=True)
    if history.empty:
        raise YFPricesMissingError(ticker, "")
    currency = None
    session_end = None  # without it, today's bar is final only at midnight
    with suppress(*_MALFORMED_REPLY_ERRORS):
        metadata = client.get_history_metadata()
        currency = metadata.get("currency")
        session_end = metadata["currentTradingPeriod"]["regular"]["end"]
    if isinstance(session_end, int):
        session_end = pd.Timestamp(session_end, unit="s", tz="UTC")
    if session_end is not None:
        session_end = session_end.tz_convert(history.index.tz)
    return _Reply(history, currency, session_end)


def _explain_error(error: Exception, interval: str) -> str:
    reason = getattr(error, "yahoo_reason", None) or ""
    if isinstance(error, YFPricesMissingError) and "delisted" not in reason:
        detail = reason and f" ({normalize_text(reason)})"
        return f"Yahoo Finance has no {interval} bars for it{detail}; try another interval"
    # yfinance looks up a ticker that has no chart in a second service, whose refusal is an HTTP error.
    status = getattr(getattr(error, "response", None), "status_code", None)
    if isinstance(error, YFTickerMissingError) or status in (401, 404):
        return "Yahoo Finance does not know this ticker; check its spelling there (BRK-B, ^GSPC, 7203.T)"
    if isinstance(error, OSError) and not isinstance(error, json.JSONDecodeError) and not status:
        return "cannot reach Yahoo Finance; check the network connection, or give a price file"
    cause = normalize_text(str(error))[:80]
    return f"Yahoo Finance gave no usable reply ({cause}); try later, or upgrade yfinance"
