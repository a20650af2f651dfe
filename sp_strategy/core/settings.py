"""Parameters written as text: `key=value,...`."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from sp_strategy.core.errors import InputError

_LITERALS = {"true": True, "false": False, "none": None}


def parse_value(text: str) -> Any:
    """Return `text` as an integer, a float, True, False or None if it spells one, and else as text."""
    text = text.strip()
    for number_type in (int, float):
        with suppress(ValueError):
            return number_type(text)
    return _LITERALS.get(text.lower(), text)


def format_value(value: object) -> str:
    """Return the text that `parse_value` reads back as `value`."""
    if value is None or isinstance(value, bool):
        return str(value).lower()
    return str(value)


def format_settings(settings: Mapping[str, Any]) -> str:
    """Return the text that `parse_settings` reads back as `settings`."""
    return ",".join(f"{key}={format_value(value)}" for key, value in settings.items())


def parse_settings(text: str) -> dict[str, Any]:
    """Return the parameters in `text`. A hyphen in a key becomes an underscore.

    >>> parse_settings("eta=0.1, randomized=true")
    {'eta': 0.1, 'randomized': True}
    """
    settings = {}
    for pair in filter(str.strip, text.split(",")):
        key, separator, value = pair.partition("=")
        key = key.strip().replace("-", "_")
        if not separator:
            raise InputError(f"{pair.strip()!r} has no value; write parameters as key=value,key=value")
        if key in settings:
            raise InputError(f"{text!r} sets {key} twice; keep one value")
        settings[key] = parse_value(value)
    return settings
