"""A grid's axes: each key with its list of values."""

import math
import re
from collections.abc import Hashable, Iterable, Mapping, Sized
from contextlib import suppress
from decimal import Decimal, DecimalException
from itertools import islice
from typing import Any

import numpy as np

from sp_strategy.core.errors import InputError
from sp_strategy.core.fingerprint import compute_digest
from sp_strategy.core.settings import parse_value

MAX_CELLS = 1_000_000
MAX_CELL_BARS = 50_000_000_000
_NAMED_KEYS = ("sizing", "portfolio", "rebalance")
_VALUE_SEPARATOR = re.compile(r",(?![\w\s-]+=)")
"""A comma, unless it comes before a named value's next parameter."""

type Axes = dict[str, list[Any]]
type Settings = dict[str, Any]


def check_cell_count(cell_count: int, bar_count: int = 1) -> None:
    """Raise `InputError` if `cell_count`, or that times `bar_count` over all assets, is too large."""
    if cell_count > MAX_CELLS:
        raise InputError(f"the grid is past the limit of {MAX_CELLS:,} cells; sweep fewer values")
    if cell_count * bar_count > MAX_CELL_BARS:
        raise InputError(
            f"{cell_count:,} cells of {bar_count:,} bars are past the limit of {MAX_CELL_BARS:,} cells times "
            "bars; sweep fewer values or a shorter span"
        )


def parse_grid(texts: Iterable[str]) -> Axes:
    """Return the axes in `texts`, each `key=value,...`. A value may be an inclusive `first:last[:step]`.

    >>> parse_grid(["eta=none,0.1:0.3:0.1", "fee-bps=1:3"])
    {'eta': [None, 0.1, 0.2, 0.3], 'fee_bps': [1, 2, 3]}
    """
    grid: Axes = {}
    for text in texts:
        key, separator, values = text.partition("=")
        key = _normalize_key(key)
        is_named = key in _NAMED_KEYS and not values[:1].isdigit()
        if not separator or ("=" in values and not is_named):
            raise InputError(f"--grid {text}: write one key as KEY=V1,V2 and repeat --grid for the next")
        axis = grid.setdefault(key, [])
        for value in filter(str.strip, _VALUE_SEPARATOR.split(values)):
            is_numeric = key not in _NAMED_KEYS or value.strip()[:1].isdigit()
            if ":" in value and is_numeric and ".py:" not in value:
                axis += _parse_range(value)
            else:
                axis.append(parse_value(value))
    return grid


def normalize_grid(grid: Mapping[str, Any] | None) -> Axes:
    """Return each key of a user's `grid` with its values as a list of plain objects, without repeats."""
    if not isinstance(grid, Mapping | None):
        raise InputError(f"grid is a {type(grid).__name__}; give a dict such as {{'eta': [0.1, 0.2]}}")
    axes = {}
    for key, axis in (grid or {}).items():
        if not isinstance(axis, Iterable) or isinstance(axis, str | Mapping):
            axis = [axis]
        values = list(islice(axis, MAX_CELLS + 1))
        check_cell_count(len(values))
        if not values:
            raise InputError(f"grid key {key} has no values; give at least one")
        if isinstance(axis, set | frozenset):
            values.sort(key=repr)  # a set's order differs between runs, and cells are numbered by it
        distinct_values: dict[Any, Any] = {}
        for value in values:
            if isinstance(value, np.generic):
                value = value.item()
            distinct_values.setdefault(_get_identity(value), value)
        if _normalize_key(key) in axes:
            raise InputError(f"the grid sets {_normalize_key(key)} twice; drop one of its keys")
        axes[_normalize_key(key)] = list(distinct_values.values())
    return axes


def count_points(axes: Axes) -> int:
    """Return the number of combinations of the values of `axes`."""
    return math.prod(map(len, axes.values()))


def get_point(axes: Axes, index: int) -> Settings:
    """Return the combination of the values of `axes` with this `index`. The last key changes fastest.

    >>> get_point({"a": [1, 2], "b": [3, 4, 5]}, 4)
    {'a': 2, 'b': 4}
    """
    point = dict.fromkeys(axes)
    for key, values in reversed(axes.items()):
        index, value_index = divmod(index, len(values))
        point[key] = values[value_index]
    return point


def _get_identity(value: Any) -> Any:
    """Return a hashable key that equal values share."""
    if isinstance(value, Sized) or not isinstance(value, Hashable):
        return compute_digest(value)
    return value


def _parse_range(text: str) -> list[Any]:
    parts = text.split(":")
    if len(parts) == 2:
        parts.append("1")
    count = 0
    # Decimals, so that steps of 0.1 reach 0.3 and not 0.30000000000000004.
    with suppress(ValueError, OverflowError, DecimalException):
        first, last, step = map(Decimal, parts)
        if step > 0 and last >= first:
            count = int((last - first) // step) + 1
    if not count:
        raise InputError(f"cannot read the range {text!r}; write FIRST:LAST[:STEP], rising, as in 0:1:0.25")
    check_cell_count(count)
    return [parse_value(str(first + step * index)) for index in range(count)]


def _normalize_key(key: object) -> str:
    return str(key).strip().replace("-", "_")
