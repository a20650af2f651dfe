"""From a user's grid to a plan, refusing whatever would fail later."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from itertools import product
from typing import Any, NoReturn

from sp_strategy.allocation.allocator import Allocator
from sp_strategy.allocation.config import StrategySpec
from sp_strategy.allocation.registry import PORTFOLIOS, SIZINGS
from sp_strategy.core.bars import FILLS
from sp_strategy.core.errors import InputError, check_choice
from sp_strategy.core.fingerprint import compute_digest
from sp_strategy.core.limits import check_size
from sp_strategy.core.user_code import split_reference
from sp_strategy.evidence.user_benchmark import BENCHMARK_COLUMNS
from sp_strategy.execution.metrics import METRICS
from sp_strategy.experiment.simulated import SimulatedExperts
from sp_strategy.experts.base import Experts
from sp_strategy.inputs.prices import load_prices
from sp_strategy.market.costs import CostModel
from sp_strategy.market.execution_config import ExecutionConfig
from sp_strategy.market.labels import convert_outcomes
from sp_strategy.market.market import Market
from sp_strategy.market.schedules import EVERY_BAR, as_schedule
from sp_strategy.pipeline.batch import BatchRunner
from sp_strategy.pipeline.config import RunConfig, RunOptions
from sp_strategy.rules.base import Rule
from sp_strategy.rules.registry import RULES, Rules, select_rules
from sp_strategy.sweeps.allocations import ALLOCATION_KEYS, pop_allocations
from sp_strategy.sweeps.axes import Axes, check_cell_count, count_points, get_point, normalize_grid
from sp_strategy.sweeps.parameters import (
    find_strategy_parameter,
    get_parameter_name,
    list_expert_parameters,
    list_parameters,
    list_strategy_parameters,
    replace_expert_parameters,
    replace_parameters,
)
from sp_strategy.sweeps.plan import COST_KEYS, TIMING_KEYS, Plan, RuleVariant

MAX_STORED_RETURNS = 200_000_000
_KEYWORD_KEYS = (*ALLOCATION_KEYS, *TIMING_KEYS, *COST_KEYS)
_RESERVED_COLUMNS = ("cell", "strategy", "uses_future", *METRICS)


def make_plan(
    prices: Any, experts: Experts, rules: Rules, grid: Mapping[str, Any] | None, config: RunConfig
) -> tuple[Plan, BatchRunner]:
    """Validate a sweep's arguments, and return its plan and the runner of its first panel.

    Args:
        prices: Whatever `load_universe` takes.
        experts: The experts, as one panel.
        rules: The rules, as `select_rules` takes them.
        grid: The values by key. Each replaces the value in `config`, the experts or a rule.
        config: The keywords.
    """
    selected_rules = select_rules(rules, experts.given)
    axes = normalize_grid(grid)
    market = config.load_market(prices)
    allocations = pop_allocations(axes, config.allocation, market)
    timing_axes = _pop_timing_axes(axes, market)
    cost_axes = _pop_cost_axes(axes, market, any(variant.config.short for variant in allocations))
    reserved_keys = _RESERVED_COLUMNS + BENCHMARK_COLUMNS * (config.benchmark is not None)
    expert_axes, rule_axes = _assign_axes(axes, experts, selected_rules.values(), reserved_keys)
    panel_axes = timing_axes | expert_axes

    cells_per_rule = count_points(panel_axes) * len(allocations) * count_points(cost_axes)
    bar_count = len(market.assets.calendar)
    variants: list[RuleVariant] = []
    for variant in _iterate_rule_variants(selected_rules, rule_axes, "seed" in expert_axes, cells_per_rule):
        variants.append(variant)
        check_cell_count(len(variants) * cells_per_rule, bar_count * len(market.names))
    if rule_axes.keys() - expert_axes.keys() - {key for variant in variants for key in variant.settings}:
        raise InputError(
            "seed changes nothing here; sweep simulated experts, or a rule such as majority:randomized=true"
        )
    benchmark = config.benchmark
    if not isinstance(benchmark, Mapping | None):  # loaded here, as a cluster's workers lack the file
        benchmark = load_prices(benchmark, end=config.span.end)
    plan = Plan(market, experts, panel_axes, variants, allocations, cost_axes, benchmark)
    if not plan.is_binary and plan.cell_count * bar_count > MAX_STORED_RETURNS:
        raise InputError(
            f"{plan.cell_count:,} cells of {bar_count:,} bars are past the limit of {MAX_STORED_RETURNS:,} "
            "cells times bars for a sweep with sizes, shorts or several assets; sweep fewer values or a "
            "shorter span"
        )
    _check_expert_values(plan, expert_axes)
    runner = BatchRunner.create(plan.build_market(0), plan.build_experts(0))
    for allocation in allocations:
        # Creating an allocator validates the portfolio's settings. One band is enough.
        if allocation.config.band == allocations[0].config.band:
            Allocator(StrategySpec(None, allocation.config), runner.market.names)
    return replace(plan, market=runner.market), runner


def _pop_timing_axes(axes: Axes, market: Market) -> Axes:
    """Remove `fill` and `rebalance` from `axes`. Without opens, both fills are "close" and count once."""
    fills = axes.pop("fill", [market.execution.fill])
    if not market.assets.status.has_opens.any():
        fills = [replace(market, execution=ExecutionConfig(fill)).fill for fill in fills]
    for fill in fills:
        check_choice("fill", fill, FILLS)
    schedules = list(map(as_schedule, axes.pop("rebalance", [market.execution.schedule])))
    for schedule in schedules:
        schedule.check_dates(market.assets.dated)
    timing_axes: Axes = {"fill": list(dict.fromkeys(fills))}
    if schedules != [EVERY_BAR]:
        timing_axes["rebalance"] = schedules
    return timing_axes


def _pop_cost_axes(axes: Axes, market: Market, allows_shorts: bool) -> Axes:
    cost_axes = {}
    for key in COST_KEYS:
        if key == "min_trade":
            values = axes.pop(key, [market.execution.min_trade])
            values = [ExecutionConfig(min_trade=value).min_trade for value in values]
        else:
            models = [CostModel(**{key: value}) for value in axes.pop(key, [getattr(market.costs, key)])]
            for model in models:
                model.check_borrowing(allows_shorts)
                if not isinstance(getattr(model, key), float | int):
                    replace(market, costs=model).asset_costs  # noqa: B018 (checks its names and dates)
            values = [getattr(model, key) for model in models]
        if values != [0] or key in ("fee_bps", "slippage_bps"):
            cost_axes[key] = values
    return cost_axes


def _check_expert_values(plan: Plan, expert_axes: Axes) -> None:
    """Build the experts with each value of each axis, beside the first value of the others."""
    first_point = get_point(expert_axes, 0)
    points = [first_point]
    points += [first_point | {key: value} for key, values in expert_axes.items() for value in values[1:]]
    outcomes = []
    if any(isinstance(panel, SimulatedExperts) for panel in plan.experts.list_panels()):
        markets = [
            plan.build_market(column) for column in range(0, plan.column_count, plan.columns_per_timing)
        ]
        outcomes = [convert_outcomes(market.compute_hindsight()[0][:, 0]) for market in markets]
    for point in points:
        for panel in replace_expert_parameters(plan.experts, point).list_panels():
            if isinstance(panel, SimulatedExperts) and point.get("seed") == first_point.get("seed"):
                check_size(len(plan.market.assets.calendar), panel.n_experts)
                for outcome in outcomes:
                    panel.model(outcome)


def _assign_axes(
    axes: Axes, experts: Experts, rules: Collection[Rule], reserved_keys: Collection[str]
) -> tuple[Axes, Axes]:
    """Return the experts' axes, with their strategies', and the rules' axes. Only `seed` may be in both."""
    parameters = {
        "experts": list_expert_parameters(experts),
        "rule": {name for rule in rules for name in list_parameters(type(rule))},
    }
    assigned: dict[str, Axes] = {"experts": {}, "rule": {}}
    targets = set()
    for key, values in axes.items():
        name = get_parameter_name(key)
        owners = [
            owner for owner, names in parameters.items() if name in names and key in (name, f"{owner}.{name}")
        ]
        key_targets = [f"{owner}.{name}" for owner in owners]
        if not owners:
            owners = ["experts"]
            key_targets = [find_strategy_parameter(experts, key) or _refuse_key(key, parameters, experts)]
        if (len(owners) > 1 and key != "seed") or key in reserved_keys:
            raise InputError(
                f"grid key {key} has more than one meaning here; write {' or '.join(key_targets)}"
            )
        for owner, target in zip(owners, key_targets, strict=True):
            if target in targets:
                raise InputError(f"the grid sets {target} twice; drop one key")
            targets.add(target)
            assigned[owner][key] = values
    return assigned["experts"], assigned["rule"]


def _refuse_key(key: str, parameters: Mapping[str, set[str]], experts: Experts) -> NoReturn:
    strategy_keys = list_strategy_parameters(experts)
    if matches := [match for match in strategy_keys if get_parameter_name(match) == key]:
        raise InputError(f"grid key {key} is a strategy's parameter; write {' or '.join(matches)}")
    if key in list_parameters(SimulatedExperts):
        raise InputError(f"grid key {key} is for simulated experts; use SimulatedExperts() or --simulated")
    if matches := [name for name, kind in RULES.items() if key in list_parameters(kind)]:
        raise InputError(f"none of the rules has the grid key {key}; drop it, or add {' or '.join(matches)}")
    for registry in (SIZINGS, PORTFOLIOS):
        if any(key in list_parameters(kind) for kind in registry.kinds.values()):
            raise InputError(f"grid key {key} is a {registry.noun}'s; write {registry.noun}.{key}")
    if key in RunOptions.__optional_keys__:
        raise InputError(
            f"{key} is the same for every cell; give it outside the grid, and sweep once for each"
        )
    prefix_length = int("." in key)
    known_keys = [
        f"{owner}." * prefix_length + name for owner, names in parameters.items() for name in sorted(names)
    ]
    check_choice("grid key", key, list(dict.fromkeys([*known_keys, *strategy_keys, *_KEYWORD_KEYS])))
    raise AssertionError(f"the known key {key} was not assigned")


def _iterate_rule_variants(
    rules: Mapping[str, Rule], axes: Axes, has_seeded_panels: bool, cells_per_rule: int
) -> Iterator[RuleVariant]:
    """Yield each rule under every combination of the parameters that it has."""
    first_variants: dict[str, Rule] = {}
    for label, rule in rules.items():
        rule_axes = {
            key: values
            for key, values in axes.items()
            if get_parameter_name(key) in list_parameters(type(rule))
        }
        strategy = _remove_parameters(label, list(map(get_parameter_name, rule_axes)))
        first_variant = replace_parameters(rule, get_point(rule_axes, 0))
        if strategy in first_variants and compute_digest(first_variants[strategy]) == compute_digest(
            first_variant
        ):
            continue  # it was given twice, with values that the grid replaces
        while strategy in first_variants:
            strategy += "'"
        first_variants[strategy] = first_variant
        seed_key = next((key for key in rule_axes if get_parameter_name(key) == "seed"), "")
        seeds = rule_axes.pop(seed_key, [])
        check_cell_count(count_points(rule_axes) * cells_per_rule)
        for values in product(*rule_axes.values()):
            settings = dict(zip(rule_axes, values, strict=True))
            variant = replace_parameters(rule, settings)
            # A built-in rule uses its seed only to randomise, so other seeds would repeat a cell.
            uses_seed = bool(seeds) and (variant.randomized or type(variant) not in RULES.values())
            if not uses_seed or (has_seeded_panels and seed_key == "seed"):
                yield RuleVariant(strategy, variant, settings, shares_seed=uses_seed)
                continue
            check_cell_count(len(seeds) * cells_per_rule)
            for seed in seeds:
                yield RuleVariant(
                    strategy, replace_parameters(variant, {seed_key: seed}), settings | {seed_key: seed}
                )


def _remove_parameters(label: str, names: Collection[str]) -> str:
    """Return a rule's `label` without the parameters in `names`.

    >>> _remove_parameters("fixed-share:eta=1,alpha=0.1", ["eta"])
    'fixed-share:alpha=0.1'
    """
    parameter_text = split_reference(label)[2]
    if not parameter_text:
        return label
    pairs = [
        pair
        for pair in parameter_text.split(",")
        if pair.split("=")[0].strip().replace("-", "_") not in names
    ]
    return (label.removesuffix(parameter_text) + ",".join(pairs)).removesuffix(":")
