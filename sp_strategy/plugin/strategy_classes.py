"""Parsing the strategies that `StrategyExperts` is given."""

import inspect
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import backtrader as bt

from sp_strategy.core.errors import InputError, check_choice
from sp_strategy.core.settings import format_settings, parse_settings
from sp_strategy.core.user_code import load_object, split_reference
from sp_strategy.plugin.internals import list_parameter_names


class UserStrategy(NamedTuple):
    """A `bt.Strategy` class, and the keyword arguments that it runs with."""

    strategy_class: type
    parameters: dict[str, Any]

    def list_parameters(self) -> list[str]:
        """Return the names in the class's `params` and in the signature of its `__init__`."""
        named_kinds = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
        names = [argument.name for argument in self._list_arguments() if argument.kind in named_kinds]
        return [*list_parameter_names(self.strategy_class), *names]

    def check_parameter(self, name: str) -> None:
        """Raise `InputError` unless the class accepts the keyword `name`."""
        if all(argument.kind != argument.VAR_KEYWORD for argument in self._list_arguments()):
            check_choice(f"parameter of {self.strategy_class.__name__}", name, self.list_parameters())

    def _list_arguments(self) -> list[inspect.Parameter]:
        initializer = inspect.getattr_static(self.strategy_class, "__init__")
        if initializer is inspect.getattr_static(bt.Strategy, "__init__"):  # it ignores any keyword
            return []
        return list(inspect.signature(initializer).parameters.values())[1:]


def parse_strategies(strategies: Any) -> dict[str, UserStrategy]:
    """Convert any form of the `strategies` argument of `StrategyExperts` to strategies by unique name."""
    if isinstance(strategies, Mapping):
        entries = list(strategies.items())
    elif isinstance(strategies, Collection) and not isinstance(strategies, str) and not _is_pair(strategies):
        entries = [(None, entry) for entry in strategies]
    else:
        entries = [(None, strategies)]
    if not entries:
        raise InputError("StrategyExperts was given no strategies; give at least one class")
    parsed: dict[str, UserStrategy] = {}
    for given_name, entry in entries:
        strategy = _parse_strategy(entry)
        default_name = f"{strategy.strategy_class.__name__}:{format_settings(strategy.parameters)}"
        name = str(given_name or default_name.removesuffix(":"))
        while name in parsed:
            name += "'"
        parsed[name] = strategy
    return parsed


def _is_pair(entry: Any) -> bool:
    return isinstance(entry, tuple | list) and len(entry) == 2 and isinstance(entry[1], Mapping)


def _parse_strategy(entry: Any) -> UserStrategy:
    if isinstance(entry, str):
        file, name, settings = split_reference(entry)
        entry = (load_object(f"{file}:{name}" if file else entry), parse_settings(settings))
    strategy_class, parameters = entry if _is_pair(entry) else (entry, {})
    if not (isinstance(strategy_class, type) and issubclass(strategy_class, bt.Strategy)):
        raise InputError(
            f"{entry!r} is not a strategy; give a bt.Strategy class, or one with a dict of parameters"
        )
    strategy = UserStrategy(strategy_class, dict(parameters))
    for name in parameters:
        strategy.check_parameter(name)
    return strategy
