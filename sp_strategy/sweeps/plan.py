"""A validated grid: every cell's number and settings.

Cells are numbered by panel (the fill, the schedule and the experts' settings), then rule, allocation and
costs, the last changing fastest. The cells that differ only in their costs form a column.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sp_strategy.allocation.config import StrategySpec
from sp_strategy.core.arrays import Ints
from sp_strategy.core.bars import STEP
from sp_strategy.core.fingerprint import compute_digest, get_user_classes
from sp_strategy.core.settings import format_settings, format_value
from sp_strategy.execution.binary_backtest import supports_binary_backtest
from sp_strategy.experts.base import Experts
from sp_strategy.market.costs import CostModel
from sp_strategy.market.execution_config import ExecutionConfig
from sp_strategy.market.market import Market
from sp_strategy.market.schedules import EVERY_BAR
from sp_strategy.rules.base import MoveRule, Rule
from sp_strategy.sweeps.allocations import AllocationVariant
from sp_strategy.sweeps.axes import Axes, Settings, count_points, get_point
from sp_strategy.sweeps.parameters import replace_expert_parameters, replace_parameters

TIMING_KEYS = ("fill", "rebalance")
COST_KEYS = ("fee_bps", "slippage_bps", "cash_rate", "borrow_bps", "min_trade")

# The most that one chunk holds. The first four bound its memory, and the rest the work lost to a kill.
_MAX_CHUNK_COLUMNS = 512
_MAX_CHUNK_TARGETS = 4_000_000
_MAX_CHUNK_BINARY_CELLS = 32_768
_MAX_CHUNK_RETURNS = 1_000_000
_MAX_CHUNK_FORECASTS = 64
_MAX_CHUNK_PANELS = 8
_MIN_CHUNK_COUNT = 16


class RuleVariant(NamedTuple):
    """A rule with one combination of its parameters.

    Attributes:
        strategy: Its name in the table.
        rule: The rule.
        settings: Its swept parameters, by grid key.
        shares_seed: Whether it takes the seed of each panel in turn.
    """

    strategy: str
    rule: Rule
    settings: Settings
    shares_seed: bool = False


class ColumnIndex(NamedTuple):
    """A column's index among a plan's panels, among its rules and among its allocations."""

    panel: int
    rule: int
    allocation: int


@dataclass(frozen=True, eq=False)
class Plan:
    """Everything that a worker needs in order to run any cell.

    Attributes:
        market: The market, with the first value of each axis.
        experts: The experts, before any swept setting.
        panel_axes: `fill`, any `rebalance`, and then the experts' settings.
        rules: The rules' variants.
        allocations: The allocations' variants.
        cost_axes: `fee_bps`, `slippage_bps`, and the other `COST_KEYS` unless they are zero.
        benchmark: The user's benchmark, or None.
    """

    market: Market
    experts: Experts
    panel_axes: Axes
    rules: list[RuleVariant]
    allocations: list[AllocationVariant]
    cost_axes: Axes
    benchmark: Any = None

    @cached_property
    def cost_count(self) -> int:
        """The number of cells in a column."""
        return count_points(self.cost_axes)

    @property
    def columns_per_panel(self) -> int:
        """The number of consecutive columns that share their ballots."""
        return len(self.rules) * len(self.allocations)

    @cached_property
    def columns_per_timing(self) -> int:
        """The number of consecutive columns that share a fill and a schedule."""
        return self.column_count // count_points(self._timing_axes)

    @cached_property
    def column_count(self) -> int:
        """The number of columns."""
        return count_points(self.panel_axes) * self.columns_per_panel

    @property
    def cell_count(self) -> int:
        """The number of cells."""
        return self.column_count * self.cost_count

    @cached_property
    def is_binary(self) -> bool:
        """Whether every cell is all in or all out of one asset, so that a bit holds each position."""
        return (
            all(variant.config.is_all_or_nothing for variant in self.allocations)
            and not any(variant.rule.gives_positions for variant in self.rules)
            and all(
                supports_binary_backtest(replace(self.market, execution=ExecutionConfig(fill)))
                for fill in self.panel_axes["fill"]
            )
        )

    @cached_property
    def swept_keys(self) -> list[str]:
        """The columns of `build_settings_table` that tell one rule's cells apart."""
        rule_keys = [key for variant in self.rules for key in variant.settings]
        allocation_axes = {
            key: list(set(map(repr, values))) for key, values in _collect_settings(self.allocations).items()
        }
        bands = list({variant.config.band for variant in self.allocations})
        axes = self.panel_axes | allocation_axes | {"band": bands} | self.cost_axes
        return list(dict.fromkeys([*rule_keys, *(key for key, values in axes.items() if len(values) > 1)]))

    @property
    def uses_holdings(self) -> bool:
        """Whether every cell's portfolio reads the account's holdings."""
        portfolios = [variant.config.portfolio for variant in self.allocations]
        return all(portfolio is not None and portfolio.uses_holdings for portfolio in portfolios)

    def split_column(self, column: int) -> ColumnIndex:
        """Return the indices of a `column`'s panel, rule and allocation."""
        forecast, allocation = divmod(column, len(self.allocations))
        return ColumnIndex(*divmod(forecast, len(self.rules)), allocation)

    def get_fill_index(self, column: int) -> int:
        """Return the index of a `column`'s fill among those swept."""
        return column * len(self.panel_axes["fill"]) // self.column_count

    def build_market(self, column: int, cost_index: int = 0, base: Market | None = None) -> Market:
        """Return a cell's market.

        Args:
            column: The cell's column.
            cost_index: Its index in that column.
            base: A market with the same fill and schedule, whose computed arrays the result then shares.
        """
        if base is None:
            timing = get_point(self._timing_axes, column // self.columns_per_timing)
            execution = ExecutionConfig(timing["fill"], schedule=timing.get("rebalance", EVERY_BAR))
            base = replace(self.market, execution=execution)
        costs = get_point(self.cost_axes, cost_index)
        min_trade = costs.pop("min_trade", 0.0)
        return base.replace_costs(CostModel(**costs), min_trade)

    def build_experts(self, panel: int) -> Experts:
        """Return the experts of the panel with the index `panel`."""
        point = get_point(self.panel_axes, panel)
        return replace_expert_parameters(
            self.experts, {key: point[key] for key in point if key not in TIMING_KEYS}
        )

    def build_rule(self, panel: int, rule: int) -> Rule:
        """Return the rule with the index `rule`, as it runs on the panel with the index `panel`."""
        variant = self.rules[rule]
        if not variant.shares_seed:
            return variant.rule
        return replace_parameters(variant.rule, {"seed": get_point(self.panel_axes, panel)["seed"]})

    def build_spec(self, column: int) -> StrategySpec:
        """Return a `column`'s rule and allocation."""
        index = self.split_column(column)
        return StrategySpec(
            self.build_rule(index.panel, index.rule), self.allocations[index.allocation].config
        )

    def get_forecast_cost_index(self, rule: int, cost_index: int) -> int:
        """Return the first cost index at which `rule`, an index, forecasts as it does at `cost_index`."""
        instance = self.rules[rule].rule
        if not isinstance(instance, MoveRule):
            return 0
        if get_user_classes(type(instance)):  # it may read the costs that its rounds carry
            return cost_index
        return self.get_cash_rate_index(cost_index)  # moves are measured above cash

    def get_cash_rate_index(self, cost_index: int) -> int:
        """Return the first cost index with the same `cash_rate` as `cost_index`."""
        later_keys = COST_KEYS[COST_KEYS.index("cash_rate") + 1 :]
        stride = count_points({key: values for key, values in self.cost_axes.items() if key in later_keys})
        return cost_index // stride % len(self.cost_axes.get("cash_rate", [0])) * stride

    def depends_on_costs(self, column: int) -> bool:
        """Return whether a `column`'s targets may differ from cell to cell."""
        index = self.split_column(column)
        portfolio = self.allocations[index.allocation].config.portfolio
        if portfolio is not None and (portfolio.uses_holdings or get_user_classes(type(portfolio))):
            return True
        return isinstance(self.rules[index.rule].rule, MoveRule)

    def split_into_chunks(self) -> list[range]:
        """Return ranges of columns, each under one fill and schedule. They do not depend on the workers."""
        allocation_count = len(self.allocations)
        bar_count = len(self.market.dates)
        forecast_count = self.column_count // allocation_count
        max_cells = _MAX_CHUNK_BINARY_CELLS if self.is_binary else _MAX_CHUNK_RETURNS // bar_count
        size = min(
            _MAX_CHUNK_COLUMNS,
            _MAX_CHUNK_TARGETS // (bar_count * len(self.market.names)),
            max_cells // self.cost_count,
            min(max(forecast_count // _MIN_CHUNK_COUNT, 1), _MAX_CHUNK_FORECASTS) * allocation_count,
            _MAX_CHUNK_PANELS * self.columns_per_panel,
        )
        size = max(size, 1)
        # Whole panels, or else whole forecasts, so that no two chunks repeat the same work.
        group_size = allocation_count
        if size >= self.columns_per_panel:
            size -= size % self.columns_per_panel
            group_size = self.columns_per_timing
        elif size >= allocation_count:
            size -= size % allocation_count
            group_size = self.columns_per_panel
        return [
            range(start, min(start + size, group_start + group_size))
            for group_start in range(0, self.column_count, group_size)
            for start in range(group_start, group_start + group_size, size)
        ]

    def build_settings_table(self) -> pd.DataFrame:
        """Return a row for each cell. A parameter that its rule, sizing or portfolio lacks is missing."""
        shape = [count_points(self.panel_axes), len(self.rules), len(self.allocations), self.cost_count]
        panels, rules, allocations, costs = np.unravel_index(np.arange(self.cell_count), shape)
        columns = {"strategy": _build_column([variant.strategy for variant in self.rules])[rules]}
        columns |= {
            key: _build_column(values)[rules] for key, values in _collect_settings(self.rules).items()
        }
        columns |= _expand_axes(self.panel_axes, panels)
        for key, values in _collect_settings(self.allocations).items():
            columns[key] = _build_column(values)[allocations]
        columns["band"] = np.array([variant.config.band for variant in self.allocations], float)[allocations]
        columns["fill"] = columns.pop("fill")
        table = pd.DataFrame(columns | _expand_axes(self.cost_axes, costs)).rename_axis("cell")
        return table.astype(
            {key: float for key in self.cost_axes if pd.api.types.is_integer_dtype(table[key])}
        )

    def compute_fingerprints(self) -> dict[str, str]:
        """Return a digest of each kind of input, so that a refusal can say which one changed."""
        assets = self.market.assets
        price_digests = []
        for asset in range(len(assets)):
            bars = assets.get_bars(asset)
            price_digests.append(compute_digest((bars.quotes, bars.reported_volume, bars.clock[:, :STEP])))
        allocations = [variant.config for variant in self.allocations]
        inputs = {
            "prices": (price_digests, assets.names if len(assets) > 1 else None),
            "start": self.market.start_row,
            "eligible": assets.universe.membership and assets.eligible,
            "groups": assets.universe.groups and assets.groups,
            "benchmark": self.benchmark,
            "experts": self.experts,
            "rules": list({variant.strategy: variant.rule for variant in self.rules}.items()),
            "grid": (
                self.panel_axes,
                [variant.settings for variant in self.rules],
                allocations,
                self.cost_axes,
            ),
        }
        return {name: compute_digest(value) for name, value in inputs.items()}

    @cached_property
    def _timing_axes(self) -> Axes:
        return {key: values for key, values in self.panel_axes.items() if key in TIMING_KEYS}


def _collect_settings(variants: Sequence[RuleVariant | AllocationVariant]) -> Axes:
    """Return each key's value in each of `variants`, with None where one lacks the key."""
    keys = dict.fromkeys(key for variant in variants for key in variant.settings)
    return {key: [variant.settings.get(key) for variant in variants] for key in keys}


def _expand_axes(axes: Axes, point_indices: Ints) -> dict[str, Any]:
    value_indices = np.unravel_index(point_indices, list(map(len, axes.values())))
    return {
        key: _build_column(values)[indices]
        for (key, values), indices in zip(axes.items(), value_indices, strict=True)
    }


def _build_column(values: list[Any]) -> Any:
    """Return `values` as an array of one type, since Parquet takes no mixture."""
    types = {type(value) for value in values if value is not None}
    if types in ({bool}, {int}):
        return pd.array(values) if None in values else np.array(values)
    if types <= {int, float}:
        return np.array(values, float)
    return pd.Series(list(map(_format_setting, values))).array


def _format_setting(value: Any) -> str | None:
    if value is None:
        return None
    if isinstance(value, Mapping):
        return format_settings(value)
    return getattr(value, "label", None) or format_value(value)
