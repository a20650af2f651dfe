"""The settings that the paper fixes: its window, its fills and costs, and its rules."""

import inspect
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from sp_strategy.core.arrays import Floats
from sp_strategy.core.ballots import Reports
from sp_strategy.core.errors import InputError
from sp_strategy.experiment.simulated import SimulatedExperts
from sp_strategy.experiment.theory import compute_paper_eta
from sp_strategy.inputs.universe import Universe
from sp_strategy.market.labels import convert_outcomes
from sp_strategy.market.market import Market
from sp_strategy.pipeline.config import RunConfig
from sp_strategy.rules.base import Rule
from sp_strategy.rules.registry import (
    DEFAULT_ACCURACY_RULE,
    PAPER_RULES,
    RULE_REGISTRY,
    RULES,
    RuleLike,
    Rules,
    as_rule,
    get_rule_label,
    select_rules,
)

PAPER_CONFIG = RunConfig.from_options({"fill": "close", "fee_bps": 0.0})
_DEFAULT_DAYS = 1000
_DEFAULT_RULES = (*PAPER_RULES, "majority:randomized=false", DEFAULT_ACCURACY_RULE)


def load_paper_market(prices: Mapping[str, pd.DataFrame], days: int | None) -> Market:
    """Return the market of each asset's last bars, filled at the close with no fees.

    Args:
        prices: Each asset's prices.
        days: The number of bars. An asset with fewer is left out. None takes up to 1,000.

    Raises:
        InputError: If no asset is left.
    """
    failed = dict(getattr(prices, "failed", {}))
    recent_prices = {}
    for name, frame in prices.items():
        if days is not None and days > len(frame):
            failed[name] = (
                f"days is {days:,} but there are only {len(frame):,} bars; lower days or give more data"
            )
        else:
            recent_prices[name] = frame.iloc[-(days or _DEFAULT_DAYS) :]
    if not recent_prices:
        raise InputError(failed[next(iter(prices))])
    return PAPER_CONFIG.load_market(Universe(recent_prices, failed))


def get_outcomes(market: Market) -> Floats:
    """Return the outcome of each bar's round: 1 up, 0 down or NaN.

    Args:
        market: A market of one asset.
    """
    return convert_outcomes(market.outcomes[:, 0])


def select_paper_rules(rules: Rules, experts: SimulatedExperts, outcome: Floats | None) -> dict[str, Rule]:
    """Return the rules by label. The paper's own, if given by name, default to the paper's settings.

    Args:
        rules: The rules, or None for the paper's six, the deterministic majority and `adaptive`.
        experts: The panel, whose seed and size set the rules' seed and learning rate.
        outcome: The rounds' outcomes, or None for each asset's own rounds to set the learning rate.
    """
    defaults = {"randomized": True, "seed": experts.seed, "eta": _compute_eta(experts.n_experts, outcome)}

    def create_rule(specification: RuleLike) -> Rule:
        rule = as_rule(specification)
        if rule is specification or rule.name not in PAPER_RULES or type(rule) is not RULES[rule.name]:
            return rule
        rule_type, settings = RULE_REGISTRY.parse(get_rule_label(specification))
        paper_settings = {name: defaults[name] for name in inspect.signature(rule_type).parameters}
        rule = rule_type(**paper_settings | settings)
        if outcome is None and "eta" in paper_settings and "eta" not in settings:
            return _HorizonTunedRule(rule)
        return rule

    if rules is None:
        rules = _DEFAULT_RULES
    return select_rules(rules, experts.given, create_rule)


def _compute_eta(expert_count: int, outcome: Floats | None) -> float:
    round_count = 1
    if outcome is not None:
        round_count = max(int((~np.isnan(outcome)).sum()), 1)
    return compute_paper_eta(expert_count, round_count)


class _HorizonTunedRule(Rule):
    """Sets a rule's learning rate from the number of rounds, which a simulation passes as one block.

    Args:
        rule: A dataclass rule that has an `eta`.
    """

    def __init__(self, rule: Any) -> None:
        self._rule = rule
        self.randomized = rule.randomized
        self.seed = rule.seed

    def advance(self, block: Reports, outcome: Floats, weights: Floats | None = None) -> Floats:
        expert_count = block.vote.shape[1]
        rule: Rule = replace(self._rule, eta=_compute_eta(expert_count, outcome))
        return rule.fresh(expert_count).advance(block, outcome, weights)
