"""A plan as bytes for a cluster, with the user's code, whose files the workers may not have."""

import site
import sys
import sysconfig
from contextlib import ExitStack
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle

from sp_strategy.allocation.portfolios import Portfolio
from sp_strategy.allocation.sizings import Sizing
from sp_strategy.experts.base import Experts
from sp_strategy.market.schedules import Schedule
from sp_strategy.rules.base import Rule
from sp_strategy.sweeps.plan import Plan
lazy from sp_strategy.plugin.internals import reduce_generated_class

_EXTENSION_POINTS = (Experts, Rule, Sizing, Portfolio, Schedule)


def serialize_plan(plan: Plan) -> bytes:
    """Return `plan` pickled. Code that is not installed as a library is pickled by value."""
    file = BytesIO()
    with ExitStack() as registrations:
        # The copies omit the cached properties, which each worker computes again.
        _UserCodePickler(file, registrations).dump(replace(plan, market=replace(plan.market)))
    return file.getvalue()


class _UserCodePickler(cloudpickle.Pickler):
    """Pickles each of the user's modules by value. Closing `registrations` undoes that setting."""

    def __init__(self, file: BytesIO, registrations: ExitStack) -> None:
        super().__init__(file)
        self._registrations = registrations
        self._library_directories = _list_library_directories()

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type) and "backtrader" in sys.modules:
            reduction = reduce_generated_class(value)
            if reduction is not NotImplemented:
                return reduction
        module = _find_user_module(value, self._library_directories)
        if module is not None and module.__name__ not in cloudpickle.list_registry_pickle_by_value():
            cloudpickle.register_pickle_by_value(module)
            self._registrations.callback(cloudpickle.unregister_pickle_by_value, module)
        return super().reducer_override(value)


def _list_library_directories() -> list[Path]:
    """Return the standard library's directory, and each on the import path that has installed packages."""
    directories = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    directories += [entry for entry in sys.path[1:] if any(Path(entry).glob("*.dist-info"))]
    return [Path(directory).resolve() for directory in directories]


def _find_user_module(value: Any, library_directories: list[Path]) -> ModuleType | None:
    """Return the module that `value` is or that defines it, if it is the user's Python source."""
    module = value
    if isinstance(value, type | FunctionType):
        module = sys.modules.get(value.__module__)
    if not isinstance(module, ModuleType) or module.__name__.partition(".")[0] == "sp_strategy":
        return None
    path = Path(getattr(module, "__file__", None) or "").resolve()
    if path.suffix != ".py" or module.__name__ not in sys.modules:
        return None
    is_extension = isinstance(value, type) and issubclass(value, _EXTENSION_POINTS)
    if is_extension or not any(map(path.is_relative_to, library_directories)):
        return module
    return None
