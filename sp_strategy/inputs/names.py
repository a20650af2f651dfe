"""Recognising columns by their names."""

import re
import unicodedata
from functools import lru_cache

from sp_strategy.core.bars import COLUMNS
from sp_strategy.inputs import spellings

NAMES = {role: tuple(names.split()) for role, names in spellings.COLUMNS.items()}
"""Normalized column names by the role of the column."""
WORDS = {meaning: frozenset(words.split()) for meaning, words in spellings.CELL_WORDS.items()}
"""Normalized cell texts by their meaning."""
DATES = NAMES["date"]
TICKERS = NAMES["ticker"]
LIST_TICKERS = (*TICKERS, *NAMES["possible ticker"])
"""The names of a ticker column in a table that must have one."""
COUNTERS = ("", *NAMES["counter"])
_FIELDS_BY_NAME = {name: field for field in (*COLUMNS, "price") for name in NAMES[field]}


def normalize_text(text: str) -> str:
    """Return `text` in Unicode's compatibility form, with single spaces and none at the ends."""
    return " ".join(unicodedata.normalize("NFKC", text).replace("\0", "").split())


@lru_cache(maxsize=1 << 15)
def normalize_name(name: str) -> str:
    """Return the column name `name` without its case, punctuation, numbering or unit.

    >>> [normalize_name(name) for name in ("5. Adjusted_Close (USD)", "<DATE>", "Unnamed: 0")]
    ['adjustedclose', 'date', '']
    """
    name = re.sub(r"^unnamed: \d+$", "", normalize_text(name).lower())
    return re.sub(r"^\d+[a-z]?\. |(?<=.)[(\[].*[)\]]|[\W_]", "", name) or name.lstrip("#")


@lru_cache(maxsize=1 << 15)
def get_price_field(name: str) -> str | None:
    """Return the field of a bar that a column named `name` holds, or None.

    >>> get_price_field("adjOpen"), get_price_field("Close/Last"), get_price_field("Volume MA")
    ('adjusted open', 'close', None)
    """
    stem, is_adjusted = re.subn(r"^adj(usted)?|adj(usted)?$", "", normalize_name(name))
    field = _FIELDS_BY_NAME.get(stem) or _FIELDS_BY_NAME.get(re.sub(r"^px|price$", "", stem))
    if field is None or not is_adjusted:
        return field
    if field == "price":
        return "adjusted close"
    return f"adjusted {field}"


def is_close(name: str) -> bool:
    """Return whether a column named `name` holds raw or adjusted closes."""
    return get_price_field(name) in ("close", "adjusted close")
