"""Rules by name."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import fields, replace
from typing import Any

from sp_strategy.core.errors import InputError, check_choice
from sp_strategy.core.named import Registry
from sp_strategy.core.settings import parse_settings
from sp_strategy.core.user_code import load_object, split_reference
from sp_strategy.rules.adaptive import Adaptive
from sp_strategy.rules.base import Rule
from sp_strategy.rules.blend import Blend
from sp_strategy.rules.expected_return import ExpectedReturn
from sp_strategy.rules.hedging import AdaHedge, FixedShare
from sp_strategy.rules.majority import (
    ConfidentMajority,
    Majority,
    WeightedConfidentMajority,
    WeightedMajority,
)
from sp_strategy.rules.meta_predictions import (
    KnowledgeWeighted,
    MetaProbability,
    MinimalPivoting,
    SurprisinglyConfident,
)
from sp_strategy.rules.pooled_evidence import PooledEvidence
from sp_strategy.rules.regressor import Regressor
from sp_strategy.rules.regret import BOA, MLPoly
from sp_strategy.rules.surprisingly_popular import SurprisinglyPopular, WeightedSurprisinglyPopular

RuleLike = str | Rule | type[Rule]
Rules = RuleLike | Collection[RuleLike] | None

_PAPER_CLASSES: tuple[type[Rule], ...] = (
    Majority,
    WeightedMajority,
    ConfidentMajority,
    WeightedConfidentMajority,
    SurprisinglyPopular,
    WeightedSurprisinglyPopular,
)
_OTHER_CLASSES: tuple[type[Rule], ...] = (
    FixedShare,
    MLPoly,
    BOA,
    AdaHedge,
    SurprisinglyConfident,
    MinimalPivoting,
    MetaProbability,
    KnowledgeWeighted,
    PooledEvidence,
    Adaptive,
    ExpectedReturn,
    Blend,
)
RULES: dict[str, type[Rule]] = {kind().name: kind for kind in _PAPER_CLASSES + _OTHER_CLASSES}
PAPER_RULES = tuple(kind().name for kind in _PAPER_CLASSES)
RULE_REGISTRY = Registry("rule", Rule, RULES)
DEFAULT_ACCURACY_RULE = "adaptive"
"""The default where there are no prices."""
DEFAULT_RULE = "expected-return"
ACCURACY_RULES = (*PAPER_RULES, DEFAULT_ACCURACY_RULE)
DEFAULT_RULES = (*ACCURACY_RULES, DEFAULT_RULE)


def as_rule(rule: RuleLike) -> Rule:
    """Return a rule from any way of writing one.

    Args:
        rule: A rule, its class, `name[:key=value,...]` or `file.py:Class[:key=value,...]`. An estimator, or
            `file.py:name[:key=value,...]` where that names one, gives a `Regressor` with those parameters.

    >>> as_rule("weighted-majority:eta=0.1").eta
    0.1
    """
    if _is_estimator(rule):
        return Regressor(rule)
    if isinstance(rule, str):
        if rule.strip().lower().partition(":")[0] == "regressor":
            raise InputError(
                "rule regressor needs an estimator; write it as FILE.py:NAME[:horizon=5], or in Python as "
                "Regressor(estimator)"
            )
        file, name, parameter_text = split_reference(rule.strip())
        user_object = file and load_object(f"{file}:{name}")
        if _is_estimator(user_object):
            user_object = Regressor(user_object)
        if isinstance(user_object, Regressor):
            return _configure_rule(user_object, parameter_text)
    return RULE_REGISTRY.make(rule)


def _is_estimator(candidate: object) -> bool:
    """Return whether `candidate` is a scikit-learn-style estimator or its class, and not a rule."""
    if isinstance(candidate, Rule) or (isinstance(candidate, type) and issubclass(candidate, Rule)):
        return False
    return hasattr(candidate, "fit")


def _configure_rule(rule: Regressor, parameter_text: str) -> Regressor:
    """Return a copy of `rule` with the parameters in `parameter_text`."""
    settings = parse_settings(parameter_text)
    for key in settings:
        check_choice("regressor parameter", key, [field.name for field in fields(rule)[1:]])
    return replace(rule, **settings)


def get_rule_label(rule: RuleLike) -> str:
    """Return a `rule`'s name in tables: its label, or the text as written if that sets parameters."""
    if isinstance(rule, str) and "=" in rule:
        return rule.strip()
    return as_rule(rule).label


def check_needs(rule: Rule, given: Collection[str]) -> None:
    """Raise `InputError` if `rule` needs a report that is not among those `given`."""
    if missing := [name for name in rule.needs if name not in given]:
        raise InputError(
            f"rule {rule.name} needs {' and '.join(missing)}, which the ballots lack; "
            "add that column or choose a rule that needs only votes, such as weighted-majority"
        )


def select_rules(
    rules: Rules,
    given: Collection[str],
    make: Callable[[RuleLike], Rule] = as_rule,
    defaults: Collection[str] = DEFAULT_RULES,
) -> dict[str, Rule]:
    """Return the rules of a run, by label.

    Args:
        rules: One rule or several, each as `as_rule` takes it or "all". None selects the `defaults`.
        given: The reports that the ballots have. The defaults and "all" omit a rule that needs any other.
        make: Converts each entry to a rule.
        defaults: The names of the default rules.
    """

    def filter_usable(names: Collection[str]) -> list[RuleLike]:
        return [name for name in names if set(RULES[name].needs) <= set(given)]

    entries: Iterable[Any] = [rules]
    if rules is None:
        entries = filter_usable(defaults)
    elif isinstance(rules, Iterable) and not isinstance(rules, str) and not _is_estimator(rules):
        entries = rules
    selected: dict[str, Rule] = {}
    seen_texts = set()
    for entry in entries:
        specifications = [entry]
        if isinstance(entry, str) and entry == "all":
            specifications = filter_usable(RULES)
        for specification in specifications:
            if isinstance(specification, str):
                if specification in seen_texts:
                    continue
                seen_texts.add(specification)
            rule = make(specification)
            label = get_rule_label(specification)
            check_needs(rule, given)
            # Two different rules may share a label, and neither may be lost.
            while label in selected and selected[label] != rule:
                label += "'"
            selected[label] = rule
    if not selected:
        raise InputError("no rule was given; name at least one")
    return selected
