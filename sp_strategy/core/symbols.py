"""Matching ticker symbols across files, whose letter case and share-class spellings differ."""

import re
from collections.abc import Callable, Iterable

_SEPARATORS = re.compile(r"[-./_\s]+")
_CLASS_SEPARATOR = re.compile(r"-(?=[a-z]$)")


def normalize_symbol(symbol: str) -> str:
    """Return a symbol in lower case, with a hyphen for any separator."""
    return _SEPARATORS.sub("-", symbol.strip().casefold())


def _remove_class_separator(symbol: str) -> str:
    return _CLASS_SEPARATOR.sub("", normalize_symbol(symbol))


_KEY_FUNCTIONS: tuple[Callable[[str], str], ...] = (str, normalize_symbol, _remove_class_separator)


class SymbolIndex:
    """Finds a symbol among asset names. The closest spelling wins, and an ambiguous one matches nothing.

    Args:
        names: The asset names.

    >>> index = SymbolIndex(["BRK-B", "AAPL"])
    >>> [index.find(symbol) for symbol in ("BRK.B", "brk/b", "BRK B", "BRKB", "aapl", "MSFT")]
    [0, 0, 0, 0, 1, None]
    """

    def __init__(self, names: Iterable[object]) -> None:
        self._tables: list[dict[str, int | None]] = [{} for _ in _KEY_FUNCTIONS]
        for index, name in enumerate(names):
            for get_key, table in zip(_KEY_FUNCTIONS, self._tables, strict=True):
                key = get_key(str(name))
                table[key] = None if key in table else index

    def find(self, symbol: object) -> int | None:
        """Return the index of the name that matches `symbol`, or None."""
        for get_key, table in zip(_KEY_FUNCTIONS, self._tables, strict=True):
            if (key := get_key(str(symbol))) in table:
                return table[key]
        return None
