"""What can be audited: a function of the prices, a panel, a backtrader strategy or a rule."""

from typing import Any

from sp_strategy.core.errors import InputError
from sp_strategy.core.user_code import load_object, split_reference
from sp_strategy.experts.base import Experts
from sp_strategy.experts.combined import as_panel
from sp_strategy.rules.base import Rule
from sp_strategy.rules.registry import as_rule
lazy from sp_strategy.plugin.strategy_experts import StrategyExperts


def resolve_subject(subject: Any) -> Any:
    """Return a function, a panel or a rule.

    Args:
        subject: One of those, its class, a list or dict of panels, a strategy class, a rule's name or
            `file.py:name`.
    """
    if isinstance(subject, str):
        subject = _load_subject(subject)
    if _is_strategy_class(subject):
        return StrategyExperts(subject)
    if isinstance(subject, list | tuple | dict):
        return as_panel(subject)
    if isinstance(subject, type) and issubclass(subject, Experts | Rule):
        try:
            return subject()
        except Exception as error:
            raise InputError(f"{error}; give a {subject.__name__} that is already made") from error
    if not (isinstance(subject, Experts | Rule) or callable(subject)):
        raise InputError(
            f"a {type(subject).__name__} cannot be rerun; give a function of the prices, experts or a rule, "
            "and wrap finished signals in SignalExperts"
        )
    return subject


def _load_subject(reference: str) -> Any:
    if reference.endswith(".py"):
        raise InputError(f"{reference} names no function or class; write it as {reference}:name")
    file, name, settings = split_reference(reference)
    if file:
        subject = load_object(f"{file}:{name}")
        if _is_strategy_class(subject):
            return StrategyExperts(reference)
        if "=" not in settings and not hasattr(subject, "predict"):  # an estimator is a rule
            return subject
    return as_rule(reference)


def _is_strategy_class(subject: Any) -> bool:
    """Test for a backtrader class without importing backtrader."""
    return isinstance(subject, type) and any(
        base.__module__.partition(".")[0] == "backtrader" for base in subject.__mro__
    )
