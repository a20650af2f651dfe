"""Loading a user's class or function from a reference such as `path/to/file.py:name`."""

import importlib
import re
import sys
import traceback
from pathlib import Path
from types import ModuleType
from typing import Any

from sp_strategy.core.errors import InputError, check_choice

_NAME_AND_PARAMETER = re.compile(r"[\w-]+:\s*[\w-]+\s*=")


def load_object(reference: str) -> Any:
    """Import a Python file, which runs it, and return one of its objects.

    Args:
        reference: `path/to/file.py:name`.

    Raises:
        InputError: If the file is absent, fails on import or has no such name.
    """
    file, _, name = reference.rpartition(":")
    path = Path(file).resolve()
    if path.suffix != ".py" or not path.is_file():
        raise InputError(f"{reference}: no such Python file; write it as path/to/file.py:name")
    module = _import_file(path)
    if Path(getattr(module, "__file__", None) or "").resolve() != path:
        raise InputError(f"{file}: another module is already named {path.stem!r}; rename the file")
    check_choice(f"name in {file}", name, [key for key in vars(module) if not key.startswith("_")])
    return getattr(module, name)


def split_reference(text: str) -> tuple[str, str, str]:
    """Return the file, name and parameters of `text`, `[file.py:]name[:key=value,...]`; "" where absent.

    >>> split_reference("regressor:estimator=models.py:make_model")
    ('', 'regressor', 'estimator=models.py:make_model')
    """
    stem, separator, remainder = text.partition(".py:")
    if not separator or _NAME_AND_PARAMETER.match(stem):
        name, _, parameters = text.partition(":")
        return "", name, parameters
    name, _, parameters = remainder.partition(":")
    return f"{stem}.py", name, parameters


def _import_file(path: Path) -> ModuleType:
    """Import by module name, so that what the file defines can be pickled for other processes."""
    if "." in path.stem:
        raise InputError(f"{path}: a module's name cannot contain a dot; rename the file")
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    importlib.invalidate_caches()
    try:
        return importlib.import_module(path.stem)
    except SyntaxError as error:
        raise InputError(
            f"{error.filename}, line {error.lineno}: SyntaxError: {error.msg}; fix it"
        ) from error
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {frame.lineno}" for frame in frames if Path(frame.filename) == path]
        cause = " ".join(f"{type(error).__name__}: {error}".split())
        raise InputError(f"{path}{''.join(lines[-1:])}: {cause}; fix the file so that it imports") from error
