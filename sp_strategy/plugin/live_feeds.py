"""Whether a feed's prices are fit to size a live order on."""

import re
from collections import deque
from datetime import UTC, datetime
from typing import Any

import backtrader as bt
import numpy as np

from sp_strategy.core.bars import RECENT_GAPS
from sp_strategy.core.errors import InputError
from sp_strategy.execution.price_checks import PRICE_CHECK_BARS, is_price_jump
from sp_strategy.plugin.holdings import warn
from sp_strategy.plugin.internals import get_feed_name, get_feed_status

_MAX_AGE_BARS = 2
_DEFAULT_CURRENCY = "USD"
_DOLLAR_COINS = ("USDT", "USDC", "BUSD", "FDUSD")
_CURRENCIES = (
    "AUD|BRL|CAD|CHF|CNH|CNY|CZK|DKK|EUR|GBP|HKD|HUF|ILS|INR|JPY|KRW|MXN|NOK|NZD|"
    "PLN|RUB|SAR|SEK|SGD|THB|TRY|USD|ZAR"
    "|BTC|ETH|" + "|".join(_DOLLAR_COINS)
)
# USD_JPY, DE30_EUR, ETH/BTC, USD.JPY-CASH-IDEALPRO, USDJPY=X
_PAIR_PATTERN = re.compile(rf"(?:[A-Z0-9]+[_./-]|{_CURRENCIES})({_CURRENCIES})(?![A-Z0-9])")


class LiveFeedMonitor:
    """Keeps the latest bars of the feed `data`, to tell whether its current one may be traded on."""

    def __init__(self, data: Any) -> None:
        self._data = data
        self._bar_count = 0
        self._bars: deque[tuple[float, float, float]] = deque(maxlen=PRICE_CHECK_BARS)

    def record_bar(self) -> None:
        """Read the feed's current bar, which replaces the last one if it is still forming."""
        data = self._data
        if len(data) == self._bar_count:
            self._bars.pop()
        self._bar_count = len(data)
        self._bars.append((data.datetime[0], data.close[0], data.volume[0]))

    def is_current(self) -> bool:
        """Return whether the feed is past its history: it reports LIVE, or has no status and a recent bar."""
        status = get_feed_status(self._data)
        if status != self._data.CONNECTED:
            return status in (self._data.LIVE, self._data.UNKNOWN)
        if len(self._bars) < 2:
            return False
        times = [time for time, _, _ in self._bars][-RECENT_GAPS - 1 :]
        return bool(bt.date2num(datetime.now(UTC)) - times[-1] <= _MAX_AGE_BARS * np.diff(times).min())

    def has_price_jump(self) -> bool:
        """Return whether the latest close is implausible beside the bars before it."""
        _, closes, volumes = np.array(self._bars).T
        return is_price_jump(closes, volumes)


def check_quote_currency(data: Any, account_currency: str | None) -> None:
    """Refuse a feed whose name shows that it is priced in another currency than the account's.

    Args:
        data: The feed. Its symbol and its name are read, as in `USD_JPY` or `ETH/BTC`.
        account_currency: The account's currency, or None to assume US dollars with a warning.
    """
    symbols = [symbol for symbol in (data.p.dataname, get_feed_name(data)) if isinstance(symbol, str)]
    match = next(filter(None, (_PAIR_PATTERN.match(symbol.upper()) for symbol in symbols)), None)
    if match is None:
        return
    pair, quote_currency = match[0], match[1]
    currency = (account_currency or _DEFAULT_CURRENCY).upper()
    if quote_currency != currency and not {quote_currency, currency} <= {"USD", *_DOLLAR_COINS}:
        raise InputError(
            f"{pair} is priced in {quote_currency} and the account is taken to be in {currency}, so its "
            "orders "
            f'cannot be sized; if the account is in {quote_currency}, set account_currency="{quote_currency}"'
        )
    if account_currency is None:
        warn(
            f"{pair} is sized as if the account were in {quote_currency}; set account_currency to confirm it"
        )
