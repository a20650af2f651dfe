"""The rows of each expert alone, and of their average."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from itertools import compress

import numpy as np

from sp_strategy.allocation.config import AllocationConfig, StrategySpec
from sp_strategy.allocation.portfolios import Equal
from sp_strategy.allocation.sizings import AllIn
from sp_strategy.allocation.strategy_targets import StrategyTargets
from sp_strategy.core.errors import InputError
from sp_strategy.execution.order_sizing import WEIGHT_TOLERANCE
from sp_strategy.pipeline.batch import BatchRunner
from sp_strategy.rules.forecast import Forecast
from sp_strategy.rules.members import AVERAGE, MemberOpinions, Members
from sp_strategy.studies.own_fills import OwnFillTargets
lazy from sp_strategy.plugin.strategy_experts import StrategyPositions
lazy from sp_strategy.plugin.strategy_recorder import AssetRecord

MAX_MEMBERS = 200


def build_member_specs(
    runner: BatchRunner, allocation: AllocationConfig, members: bool | None, used_names: Collection[str]
) -> dict[str, StrategySpec]:
    """Return the members' rows by name.

    Args:
        runner: The market and its panels.
        allocation: The run's, for one account.
        members: Whether to have these rows. None gives them to the experts who hold positions.
        used_names: Names that other rows have.
    """
    panels = runner.panels.values()
    holders = dict.fromkeys(
        name for panel in panels for name in compress(panel.names, panel.get_position_mask())
    )
    if members is None:
        names = holders
    else:
        names = dict.fromkeys(
            name for panel in panels for name in compress(panel.names, panel.own_votes() & members)
        )
    if not names and not members:
        return {}
    if not 0 < len(names) <= MAX_MEMBERS:
        raise InputError(
            f"{len(names):,} experts have votes of their own, and members takes 1 to {MAX_MEMBERS}; give "
            "strategies, ballots or signals at face value"
        )
    allocation = replace(allocation, band=0.0)
    selects_assets = allocation.portfolio not in (None, Equal())
    specs: dict[str, StrategySpec] = {}
    for label, followed in [*((name, (name,)) for name in names), (AVERAGE, tuple(names))]:
        while label in used_names or label in specs:
            label += "'"
        position_holders = tuple(name for name in followed if name in holders)
        if selects_assets and not position_holders:
            specs[label] = StrategySpec(MemberOpinions(allocation.short, followed), allocation)
        else:  # a position is already sized, so no portfolio chooses among the assets
            rule = Members(allocation.short, followed, position_holders)
            specs[label] = StrategySpec(rule, replace(allocation, portfolio=allocation.portfolio and Equal()))
    return specs


def build_policy(runner: BatchRunner, spec: StrategySpec, forecast: Forecast) -> StrategyTargets:
    """Return the targets of a rule's or a member's row.

    Args:
        runner: The market and its panels.
        spec: The row's rule and allocation.
        forecast: The rule's forecast.
    """
    rule = spec.rule
    if not (isinstance(rule, Members) and rule.position_holders and spec.allocation.sizing == AllIn()):
        return StrategyTargets(runner.market, spec, forecast, runner.uses_future)
    records = _collect_records(runner, rule)
    if spec.allocation.portfolio is None and len(runner.market.names) > 1:
        # An account for each asset holds at most all in, and cannot repeat fills that share one account.
        forecast = forecast._replace(scores=forecast.scores.clip(-1, 1))
        if any(record.sharing_count > 1 for record in records.values()):
            records = {}
    if records:
        policy: StrategyTargets = OwnFillTargets(runner.market, spec, forecast, records)
    else:
        policy = StrategyTargets(runner.market, spec, forecast, runner.uses_future)
    # A strategy lets its holding drift until it next trades, so a repeated target is no order.
    policy.targets[1:][np.abs(np.diff(policy.targets, axis=0)) <= WEIGHT_TOLERANCE] = np.nan
    return policy


def rescale_portfolio_members(
    runner: BatchRunner, specs: Mapping[str, StrategySpec], forecasts: Mapping[str, Forecast]
) -> None:
    """Correct, in place, the scores of the strategies that trade all the assets in one account.

    Such a strategy reports its weights times the number of all assets, but `equal` divides a score by the
    number of available ones.

    Args:
        runner: The market and its panels.
        specs: The rows, as `build_member_specs` orders them.
        forecasts: Their forecasts.
    """
    rules = {name: spec.rule for name, spec in specs.items() if isinstance(spec.rule, Members)}
    available_counts = runner.market.available[runner.market.decides].sum(axis=1, keepdims=True)
    is_rescaled = False
    for name, rule in list(rules.items())[:-1]:
        records = _collect_records(runner, rule).values()
        sharing_count = max((record.sharing_count for record in records), default=1)
        if sharing_count > 1 and (available_counts != sharing_count).any():
            forecasts[name].scores[:] *= available_counts / sharing_count
            is_rescaled = True
    if is_rescaled:
        *member_scores, average_scores = (forecasts[name].scores for name in rules)
        voter_counts = sum(~np.isnan(scores) for scores in member_scores)
        total = sum(map(np.nan_to_num, member_scores))
        np.divide(total, voter_counts, out=average_scores, where=voter_counts > 0)


def _collect_records(runner: BatchRunner, rule: Members) -> dict[str, AssetRecord]:
    """Return the records by asset of the one backtrader strategy that `rule` follows, if it does."""
    records = {}
    if len(rule.followed) == 1 and rule.position_holders:
        for asset_name, panel in runner.panels.items():
            first_column = 0
            for leaf in panel.list_panels():
                names = panel.names[first_column : first_column + len(leaf.names)]
                first_column += len(names)
                if rule.followed[0] in names and isinstance(leaf, StrategyPositions):
                    records[asset_name] = leaf.table.records[names.index(rule.followed[0])]
    return records
