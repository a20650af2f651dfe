"""The format of `strategy.toml`: a command's options, and where its run ended."""

import json
import math
import os
import re
import tomllib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from sp_strategy.core.errors import InputError, check_choice
from sp_strategy.core.settings import parse_value
from sp_strategy.core.user_code import split_reference
from sp_strategy.core.version import __version__
lazy from sp_strategy.inputs.files import SUFFIXES

FILE_NAME = "strategy.toml"
FORMAT = 1
PATH_OPTIONS = (
    *("prices", "signals", "ballots", "eligible", "groups", "cash-rate", "benchmark", "journal"),
    *("holdings", "targets"),
)
"""The options that take a path. A cash rate or a benchmark is one only if it names a file."""
_OPTIONAL_PATH_OPTIONS = ("cash-rate", "benchmark")
_REFERENCE_OPTIONS = ("rule", "strategy", "sizing", "portfolio", "rebalance", "experts", "grid")
_NESTED_REFERENCE = re.compile(r"(?<=[=,])[^=,]+?\.py(?=:)")
_KEY_TYPES = {
    "format": int,
    "version": str,
    "command": str,
    "last_bar": str,
    "rule": str,
    "options": dict,
    "last_targets": dict,
}


class SavedRun(NamedTuple):
    """What `strategy.toml` holds.

    Attributes:
        command: The command that wrote it.
        options: By long option name, text or a flag, or a list of texts. Paths can be opened as they are.
        last_bar: The label of the run's last bar, or "" if the file was written by hand.
        rule: The featured rule, as `--rule` takes it, or "".
        last_targets: That rule's nonzero target weights in force at `last_bar`, by asset, if known.
    """

    command: str
    options: dict[str, Any]
    last_bar: str = ""
    rule: str = ""
    last_targets: dict[str, float] | None = None


def format_saved_run(run: SavedRun, directory: Path) -> str:
    """Return the text of `strategy.toml`.

    Args:
        run: What to save.
        directory: Where the file will be. Paths are written relative to it.
    """

    def make_relative(path: str) -> str:
        target = Path(path).expanduser()
        # A link to the latest data stays a link, so only its directory is resolved.
        target = target.parent.resolve() / target.name
        if target.drive != directory.resolve().drive:
            return target.as_posix()
        return Path(os.path.relpath(target, directory.resolve())).as_posix()

    header = {"format": FORMAT, "version": __version__, "command": run.command, "last_bar": run.last_bar}
    if run.rule:
        header["rule"] = _convert_paths("rule", run.rule, make_relative, Path())
    lines = ["# Read by sp-strategy --from. Paths are relative to this file."]
    lines += [f"{key} = {_format_toml(value)}" for key, value in header.items()]
    lines += ["", "[options]"]
    for key, value in run.options.items():
        lines.append(f"{key} = {_format_toml(_convert_paths(key, value, make_relative, Path()), True)}")
    if run.last_targets is not None:
        lines += ["", "[last_targets]"]
        lines += [f"{_format_toml(asset)} = {weight:.6g}" for asset, weight in run.last_targets.items()]
    return "\n".join(lines) + "\n"


def load_saved_run(path: Path) -> SavedRun:
    """Read the `strategy.toml` at `path`. Raises `InputError` for a bad key, value or format."""
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path}: {error}; give a {FILE_NAME} that --out wrote, as UTF-8 TOML") from None
    if document.get("format") != FORMAT:
        raise InputError(
            f"{path} has format {document.get('format', 'none')}, and this version reads format = {FORMAT}; "
            f"upgrade, or give a {FILE_NAME} that --out wrote"
        )
    for key, value in document.items():
        check_choice(f"key in {path}", key, _KEY_TYPES)
        if key == "last_bar":
            document[key] = str(value)  # TOML has dates and integers of its own
        elif not isinstance(value, _KEY_TYPES[key]):
            raise InputError(f"{path}: {key} is {value!r}; write it as --out does, or remove it")
    for asset, weight in document.get("last_targets", {}).items():
        if not isinstance(weight, int | float) or not math.isfinite(weight):
            raise InputError(f"{path}: the last target of {asset} is {weight!r}; give a number")
    directory = path.resolve().parent

    def make_absolute(relative_path: str) -> str:
        return os.path.normpath(directory / Path(relative_path).expanduser())

    options = {}
    for key, value in document.get("options", {}).items():
        key = key.replace("_", "-")
        options[key] = _convert_paths(key, _convert_to_text(value), make_absolute, directory)
    return SavedRun(
        command=document.get("command", "compare"),
        options=options,
        last_bar=document.get("last_bar", ""),
        rule=_convert_paths("rule", document.get("rule", ""), make_absolute, directory),
        last_targets=document.get("last_targets"),
    )


def is_file_name(text: str, base: Path) -> bool:
    """Return whether `text` is a path relative to `base`, as opposed to a number, a ticker or weights."""
    if os.path.isfile(base / os.path.expanduser(text)):
        return True
    return text.lower().endswith(SUFFIXES)


def _convert_paths(option: str, value: Any, convert: Callable[[str], str], base: Path) -> Any:
    """Apply `convert` to each path in an option's value. The paths are relative to `base`."""
    if isinstance(value, list | tuple):
        return [_convert_paths(option, item, convert, base) for item in value]
    if not isinstance(value, str):
        return value
    if option in _OPTIONAL_PATH_OPTIONS and not is_file_name(value, base):
        return value
    if option in PATH_OPTIONS:
        return convert(value)
    if option not in _REFERENCE_OPTIONS:
        return value
    file = ""
    if option not in ("experts", "grid"):
        file = split_reference(value)[0]
    remainder = _NESTED_REFERENCE.sub(lambda match: convert(match[0]), value.removeprefix(file))
    return (file and convert(file)) + remainder


def _convert_to_text(value: Any) -> Any:
    """Return a TOML value as the command line would give it. A table becomes a list of `KEY=VALUE`."""
    if isinstance(value, Mapping):
        return [f"{key}={item}" for key, item in value.items()]
    if isinstance(value, list):
        return list(map(str, value))
    if isinstance(value, bool):
        return value
    return str(value)


def _format_toml(value: Any, unquote_number: bool = False) -> str:
    if unquote_number:
        text = value[0] if isinstance(value, list) and len(value) == 1 else value
        number = parse_value(str(text))
        if type(number) in (int, float) and math.isfinite(number) and str(number) == text:
            value = number
    # JSON's strings, finite numbers, booleans and arrays are also TOML's.
    return json.dumps(value, ensure_ascii=False, default=str)
