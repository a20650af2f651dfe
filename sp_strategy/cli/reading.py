"""The `--read` option: how each kind of input file is read."""

from collections.abc import Sequence
from typing import Any

from sp_strategy.core.errors import InputError, check_choice
from sp_strategy.core.settings import parse_value

FILE_KINDS = (
    "prices",
    "signals",
    "ballots",
    "rates",
    "holdings",
    "eligible",
    "groups",
    "targets",
    "benchmark",
)
_TEXT_KEY_SUFFIXES = ("ticker", "account", "_column", "_format")
"""A ticker such as 0700 or a format such as %Y is text, however it looks."""


def parse_read_options(read: Sequence[str], kind: str) -> dict[str, Any]:
    """Return a loader's keywords.

    Args:
        read: The `--read` values, each `[KIND.]KEY=VALUE`. One with a kind overrides one without.
        kind: The loader's kind of file, one of `FILE_KINDS`.
    """
    options_by_kind: dict[str, dict[str, Any]] = {name: {} for name in ("", *FILE_KINDS)}
    for setting in read:
        key, separator, text = setting.partition("=")
        if not separator:
            raise InputError(f"--read {setting} has no value; write it as KEY=VALUE")
        setting_kind, _, key = key.strip().replace("-", "_").rpartition(".")
        check_choice("kind of file in --read", setting_kind or kind, FILE_KINDS)
        options_by_kind[setting_kind][key] = text if key.endswith(_TEXT_KEY_SUFFIXES) else parse_value(text)
    return options_by_kind[""] | options_by_kind[kind]
