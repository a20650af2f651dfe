"""A small cache for threads, in which each value is computed once."""

from collections.abc import Callable
from functools import lru_cache
from threading import Lock


class SharedCache[Key, Value]:
    """Keeps the most recently used values. A thread that asks for one that is being computed waits for it.

    Args:
        capacity: How many values to keep.
    """

    def __init__(self, capacity: int) -> None:
        self._lock = Lock()
        self._get_entry: Callable[[Key], tuple[Lock, list[Value]]] = lru_cache(capacity)(
            lambda _: (Lock(), [])
        )

    def get(self, key: Key, compute: Callable[[], Value]) -> Value:
        """Return the value of `key`, calling `compute` if it is absent."""
        with self._lock:
            entry_lock, values = self._get_entry(key)
        with entry_lock:
            if not values:
                values.append(compute())
        return values[0]
