"""What orders need from a frame of adjusted prices: its traded closes and its currency.

Both are kept in `attrs`, which survive slicing, copying, pickling and Parquet.
"""

from base64 import b64decode, b64encode

import numpy as np
import pandas as pd

from sp_strategy.core.arrays import Floats, Immutable, Ints
from sp_strategy.inputs.spellings import MINOR_CURRENCIES

CURRENCY_KEY = "currency"
"""The key in `attrs` of the code of the prices' unit, such as "USD" or "GBp"."""
TRADED_RATIOS_KEY = "traded_ratios"
"""The key in `attrs` of the ratios of traded to adjusted closes, as base64 of `_RECORD`s."""
_RECORD = np.dtype([("first_label", "<i8"), ("ratio", "<f8")])


class _PackedRatios(Immutable, str):
    """Text, because pandas deep-copies `attrs` in most operations, and stores them as JSON."""

    def __repr__(self) -> str:
        return "<ratios of traded to adjusted closes>"


def set_traded_closes(prices: pd.DataFrame, traded_closes: Floats) -> None:
    """Record in `prices` the `traded_closes` of its bars. Where one is NaN, the adjusted close stands."""
    ratios = np.nan_to_num(traded_closes / prices["close"].to_numpy(), nan=1.0)
    if (ratios == 1).all():
        return
    is_change = np.diff(ratios, prepend=0) != 0
    records = np.empty(is_change.sum(), _RECORD)
    records["first_label"] = _get_labels(prices.index)[is_change]
    records["ratio"] = ratios[is_change]
    prices.attrs[TRADED_RATIOS_KEY] = _PackedRatios(b64encode(records.tobytes()).decode())


def get_traded_closes(prices: pd.DataFrame) -> pd.Series:
    """Return the closes at which an asset traded, before any adjustment, in the unit of `get_currency`.

    Args:
        prices: A loaded frame, or any of its rows.

    >>> from sp_strategy.inputs.prices import load_prices
    >>> prices = load_prices(pd.DataFrame({"Close": [7000, 7100], "Adj Close": 3500, "Currency": "GBp"}))
    >>> get_traded_closes(prices).tolist(), get_currency(prices)
    ([70.0, 71.0], 'GBP')
    """
    closes = prices["close"].to_numpy()
    ratios = np.ones(len(closes))
    if packed_ratios := prices.attrs.get(TRADED_RATIOS_KEY):
        records = np.frombuffer(b64decode(packed_ratios), _RECORD)
        indices = records["first_label"].searchsorted(_get_labels(prices.index), "right") - 1
        ratios = records["ratio"][indices.clip(0)]
    if prices.attrs.get(CURRENCY_KEY) in MINOR_CURRENCIES:
        ratios /= 100
    # Rounding to 13 digits removes the error of dividing and multiplying again.
    scales = 10.0 ** (12 - np.floor(np.log10(closes * ratios)))
    traded_closes = np.where(ratios == 1, closes, np.round(closes * ratios * scales) / scales)
    return pd.Series(traded_closes, prices.index, name="close")


def get_currency(prices: pd.DataFrame) -> str | None:
    """Return the currency of `prices`, such as "GBP" for pence too, or None if the source gave none."""
    code = prices.attrs.get(CURRENCY_KEY)
    return MINOR_CURRENCIES.get(code, code.upper()) if code else None


def _get_labels(index: pd.Index) -> Ints:
    """Return microseconds since 1970 (in UTC if there is a zone), or bar numbers."""
    if isinstance(index, pd.DatetimeIndex):
        return np.asarray(index.as_unit("us").asi8)
    return np.asarray(index, dtype=np.int64)
