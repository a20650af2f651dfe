"""The one error that bad input raises, and the checks that raise it."""

import math
from collections.abc import Collection, Iterable
from difflib import get_close_matches
from numbers import Integral, Real

lazy import numpy as np

_MAX_NAME_LENGTH = 40


class InputError(ValueError):
    """Bad input. The message is one line that says where, the cause and the fix."""


def format_name_list(names: Iterable[object], max_count: int = 8) -> str:
    """Join `names` for a one-line message. Those after the first `max_count` are only counted."""
    texts = [" ".join(str(name).split())[:_MAX_NAME_LENGTH] for name in names]
    if len(texts) <= max_count:
        return ", ".join(texts)
    return f"{', '.join(texts[:max_count])} and {len(texts) - max_count:,} more"


def format_quantity(count: int, noun: str) -> str:
    """Return `count` with `noun` in the singular or the plural, such as "1 row" or "2,000 rows"."""
    if count == 1:
        return f"1 {noun}"
    return f"{count:,} {noun}s"


def check_choice(description: str, value: object, choices: Collection[str]) -> None:
    """Refuse a `value` that is not one of `choices`, and name the nearest. `description` says what it is."""
    if value in choices:
        return
    if nearest := get_close_matches(str(value), list(choices), n=1):
        raise InputError(f"unknown {description} {value!r}; did you mean {nearest[0]!r}?")
    raise InputError(
        f"unknown {description} {value!r}; choose from {format_name_list(choices, 30) or 'nothing'}"
    )


def check_number(
    name: str, value: object, low: float, high: float = math.inf, *, strict: bool = False
) -> None:
    """Refuse anything but a finite number in a range.

    Args:
        name: The parameter's name.
        value: Its value.
        low: The lower bound.
        high: The upper bound.
        strict: Whether the bounds themselves are refused.
    """
    if isinstance(value, Real) and not isinstance(value, bool):
        number = float(value)
        if math.isfinite(number) and low <= number <= high and not (strict and number in (low, high)):
            return
    if math.isinf(high):
        bounds = f"above {low:g}" if strict else f"of at least {low:g}"
    else:
        bounds = f"above {low:g} and below {high:g}" if strict else f"from {low:g} to {high:g}"
    raise InputError(f"{name} is {value!r}; give a number {bounds}")


def check_boolean(name: str, value: object) -> None:
    """Raise `InputError` unless the setting `name` has a `value` of true or false."""
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} is {value!r}; give true or false")


def check_count(name: str, value: object, low: int, high: float = math.inf) -> None:
    """Refuse a `value` of the parameter `name` that is not a whole number from `low` to `high`."""
    if isinstance(value, Integral) and not isinstance(value, bool) and low <= int(value) <= high:
        return
    bounds = f"of at least {low:,}" if math.isinf(high) else f"from {low:,} to {int(high):,}"
    raise InputError(f"{name} is {value!r}; give a whole number {bounds}")
