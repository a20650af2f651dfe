"""Digests of data, settings and users' code that are the same from one process to the next."""

import inspect
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass
from functools import cache, partial
from hashlib import sha256
from numbers import Number
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import pandas as pd

_PANDAS_TYPES = (pd.DataFrame, pd.Series, pd.Index)
_DATA_TYPES = (Number, str, bytes, tuple, list, set, frozenset, Mapping, np.ndarray, *_PANDAS_TYPES)
_WRAPPER_ATTRIBUTES = ("__wrapped__", "__func__", "__self__", "fget", "func", "args", "keywords")
_SPECIAL_METHODS = ("__init__", "__post_init__", "__call__")
_LIBRARY_PACKAGES = ("sp_strategy", "builtins", "abc", "typing", "backtrader", "sklearn", "lightgbm")


def compute_digest(value: object) -> str:
    """Return the SHA-256 digest of the content of `value`, in hexadecimal.

    An object of this package counts as its constructor's arguments, or as what its `get_digest_parts`
    method returns. A user's object counts with its attributes, its class's code, and the data and
    same-module functions that the code names. No private attribute's name counts.
    """
    digest = sha256()
    for token in _iterate_tokens(value, ()):
        if isinstance(token, str):
            token = token.encode() + b"\0"
        digest.update(token)
    return digest.hexdigest()


def get_user_classes(kind: type) -> list[type]:
    """Return `kind` and its bases, without those of this package, Python and the libraries that it uses."""
    return [base for base in kind.__mro__ if base.__module__.partition(".")[0] not in _LIBRARY_PACKAGES]


def _iterate_tokens(value: Any, ancestor_ids: tuple[int, ...]) -> Iterator[Any]:
    if isinstance(value, float) and value.is_integer():
        yield repr(int(value))  # 2 and 2.0 are the same fee
    elif value is None or isinstance(value, Number | str | bytes):
        yield repr(value)
    elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
        yield f"{value.dtype}{value.shape}"
        yield np.ascontiguousarray(value).reshape(-1).view(np.uint8)
    elif id(value) not in ancestor_ids:
        yield f"{type(value).__name__}("
        for part in _get_parts(value):
            yield from _iterate_tokens(part, (*ancestor_ids, id(value)))
        yield ")"


def _get_parts(value: Any) -> list[Any]:
    """Return the values that identify a container, a piece of code or any other object."""
    if isinstance(value, _PANDAS_TYPES):
        return [pd.util.hash_pandas_object(value).to_numpy(), list(getattr(value, "columns", ()))]
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, set | frozenset):
        return sorted(map(compute_digest, value))
    if isinstance(value, list | tuple | np.ndarray):
        return list(value)
    if isinstance(value, ModuleType):
        return [value.__name__]
    if isinstance(value, type):
        members = [member for base in get_user_classes(value) for member in vars(base).items()]
        members = [(name, member) for name, member in members if name[:2] != "__" or name in _SPECIAL_METHODS]
        return [value.__qualname__, *members]
    if isinstance(value, CodeType):
        return [value.co_code, value.co_consts, value.co_names]
    if isinstance(value, FunctionType):
        return [value.__code__, value.__defaults__, value.__kwdefaults__, *_get_referenced_values(value)]
    if isinstance(value, property | partial | MethodType) or hasattr(value, "__wrapped__"):
        return [getattr(value, name, None) for name in _WRAPPER_ATTRIBUTES]
    if hasattr(value, "__dict__") or is_dataclass(value):
        return _get_object_parts(value)
    if " at 0x" in repr(value):
        return []
    return [repr(value)]


def _get_object_parts(value: Any) -> list[Any]:
    kind: type = type(value)
    if kind.__module__.startswith("sp_strategy."):
        if hasattr(value, "get_digest_parts") and (parts := value.get_digest_parts()) is not None:
            return list(parts)
        names = _get_parameter_names(kind)
        if names and all(hasattr(value, name) for name in names):
            return [(name, getattr(value, name)) for name in sorted(names)]
    attributes = dict(getattr(value, "__dict__", {}))
    if is_dataclass(value):  # a slotted dataclass keeps its fields outside its __dict__
        attributes |= {field.name: getattr(value, field.name, None) for field in fields(value)}
    public = {name: attribute for name, attribute in attributes.items() if not name.startswith("_")}
    return [kind, public, [attribute for name, attribute in attributes.items() if name not in public]]


@cache
def _get_parameter_names(kind: type) -> list[str]:
    return list(inspect.signature(kind).parameters)


def _get_referenced_values(function: FunctionType) -> list[Any]:
    """Return the data, and the code of its own module, that `function` reaches as globals or closures."""
    values = [function.__globals__.get(name) for name in _get_referenced_names(function.__code__)]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # an empty cell
            values.append(cell.cell_contents)
    return [
        value
        for value in values
        if isinstance(value, _DATA_TYPES)
        or (callable(value) and getattr(value, "__module__", "") == function.__module__)
    ]


def _get_referenced_names(code: CodeType) -> list[str]:
    names = list(code.co_names)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            names += _get_referenced_names(constant)
    return names
