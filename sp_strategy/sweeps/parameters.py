"""The parameters that a grid can set on a rule, panel, sizing or portfolio, and copies with other values."""

import inspect
from collections.abc import Collection
from typing import Any

from sp_strategy.core.errors import InputError
from sp_strategy.experts.base import Experts
from sp_strategy.experts.signals import SignalExperts
from sp_strategy.sweeps.axes import Settings

_DATA_PARAMETERS = ("source", "ballots")
_STRATEGY_PANEL_CODE = ("strategies", "setup", "feed")
_EXPERTS_PREFIX = "experts."


def list_parameters(kind: type) -> tuple[str, ...]:
    """Return the keyword parameters of the class `kind`, without those that hold its data."""
    return tuple(
        name
        for name, parameter in inspect.signature(kind).parameters.items()
        if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
        and name not in _DATA_PARAMETERS
    )


def get_parameter_name(key: str) -> str:
    """Return a grid `key` without its prefix, such as `rule.` or `experts.`."""
    return key.rpartition(".")[2]


def replace_parameters[Instance](instance: Instance, settings: Settings) -> Instance:
    """Return a new object of the same class, so that its own checks run.

    Args:
        instance: A rule, panel, sizing or portfolio that keeps each parameter in an attribute of its name.
        settings: The new values by grid key. With none, `instance` itself is returned.
    """
    if not settings:
        return instance
    values = {get_parameter_name(key): value for key, value in settings.items()}
    if isinstance(instance, SignalExperts):
        return instance.replace(**values)
    kind: Any = type(instance)
    for name in list_parameters(kind):
        if name in values:
            continue
        if not hasattr(instance, name):
            raise InputError(
                f"{kind.__name__} cannot be rebuilt for each cell without its {name}; "
                f"keep it as self.{name}, or make the class a dataclass"
            )
        values[name] = getattr(instance, name)
    return kind(**values)


def list_expert_parameters(experts: Experts) -> set[str]:
    """Return the parameters that any panel of `experts` has."""
    return {name for panel in experts.list_panels() for name in _list_panel_parameters(panel)}


def list_strategy_parameters(experts: Experts) -> list[str]:
    """Return `NAME.parameter` for each parameter of each backtrader strategy among `experts`."""
    panels: list[Any] = [panel for panel in experts.list_panels() if _runs_strategies(panel)]
    return [key for panel in panels for key in panel.list_parameters()]


def find_strategy_parameter(experts: Experts, key: str) -> str | None:
    """Return the canonical form of a grid `key` that names a strategy among `experts`, or else None."""
    panels: list[Any] = [panel for panel in experts.list_panels() if _runs_strategies(panel)]
    return next(filter(None, (panel.find_parameter(key) for panel in panels)), None)


def replace_expert_parameters(experts: Experts, settings: Settings) -> Experts:
    """Return `experts` with each of `settings`, by grid key, applied to every panel that has it."""

    def replace_in_panel(panel: Any) -> Experts:
        panel_settings = {}
        strategy_settings = {}
        for key, value in settings.items():
            if key.removeprefix(_EXPERTS_PREFIX) in _list_panel_parameters(panel):
                panel_settings[key] = value
            elif find_strategy_parameter(panel, key) is not None:
                strategy_settings[key] = value
        if strategy_settings:
            panel = panel.with_parameters(strategy_settings)
        return replace_parameters(panel, panel_settings)

    if not settings:
        return experts
    return experts.map_panels(replace_in_panel)


def _list_panel_parameters(panel: Experts) -> Collection[str]:
    names = list_parameters(type(panel))
    if _runs_strategies(panel):
        return [name for name in names if name not in _STRATEGY_PANEL_CODE]
    return names


def _runs_strategies(panel: Experts) -> bool:
    """Return whether `panel` is a `StrategyExperts`, without importing backtrader."""
    return hasattr(panel, "with_parameters")
