"""One chunk of cells, from bars to metrics. Ballots, forecasts and targets are shared wherever they agree."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pandas as pd

from sp_strategy.allocation.baselines import build_baseline
from sp_strategy.allocation.config import StrategySpec
from sp_strategy.allocation.strategy_targets import StrategyTargets
from sp_strategy.core.arrays import Flags, Floats, Ints
from sp_strategy.core.errors import InputError
from sp_strategy.evidence.judge import Judge
from sp_strategy.evidence.records import ReturnRecord
from sp_strategy.evidence.verdict import EdgeTest
from sp_strategy.execution.metrics import Columns
from sp_strategy.market.market import Market
from sp_strategy.pipeline.batch import BatchRunner
from sp_strategy.pipeline.best_experts import BestExperts
from sp_strategy.pipeline.replay import cache_ballots
from sp_strategy.rules.forecast import Forecast
from sp_strategy.sweeps.accounts import Accounts, BinaryAccounts, concatenate_columns
from sp_strategy.sweeps.cache import SharedCache
from sp_strategy.sweeps.plan import Plan
from sp_strategy.sweeps.selection import Selection
from sp_strategy.sweeps.stored_targets import compress_targets

BEST_EXPERT_METRICS = ("wealth_ratio", "mistakes", "accuracy")
_CACHED_PANELS = 2
_CACHED_FORECASTS = 2
_MAX_CACHED_ACCOUNT_GROUPS = 8
_CACHED_ASSET_BARS = 5_000_000
_CACHED_ACCOUNT_BARS = 500_000


class ReviewOptions(NamedTuple):
    """What to compute from a stored chunk.

    Attributes:
        selection: How walk-forward selection ranks the cells.
        builds_evidence: Whether to build the cells' evidence columns.
        runs_test: Whether to add the cells to a test.
        returns_records: Whether to return their records, for a journal.
    """

    selection: Selection
    builds_evidence: bool
    runs_test: bool
    returns_records: bool


class Review(NamedTuple):
    """What walk-forward selection and the verdict need of a chunk.

    Attributes:
        best_scores: Costs x picks: the best ranking score among the chunk's columns.
        best_columns: The first column that has it.
        evidence: The cells' evidence columns, in parts.
        test: The test of the chunk's cells.
        records: Cell numbers, each list with its record.
    """

    best_scores: Floats
    best_columns: Ints
    evidence: list[pd.DataFrame]
    test: EdgeTest
    records: list[tuple[list[int], ReturnRecord]]


class _Panel(NamedTuple):
    """One combination of the fill, the schedule and the experts' settings.

    Attributes:
        runner: Replays the ballots if they fit in memory.
        best_expert_votes: In a simulation, decisions x assets of where the best expert votes up.
    """

    runner: BatchRunner
    best_expert_votes: Flags | None


class _AccountGroup(NamedTuple):
    """What the cells with one fill, schedule and cash rate share.

    Attributes:
        market: The market from which the others take their computed arrays.
        record_judge: Its judge.
        accounts: The accounts, by cost index.
    """

    market: Market
    record_judge: Judge
    accounts: SharedCache[int, Accounts]


class Worker:
    """Works through a plan's chunks. The threads of a process share one worker, and so its caches.

    Args:
        plan: The sweep.
    """

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._panels = SharedCache[int, _Panel](_CACHED_PANELS)
        self._forecasts = SharedCache[tuple[int, ...], list[Forecast]](_CACHED_FORECASTS)
        self._account_groups = SharedCache[tuple[int, int], _AccountGroup](
            min(max(_CACHED_ASSET_BARS // plan.market.available.size, 2), _MAX_CACHED_ACCOUNT_GROUPS)
        )

    def run_chunk(self, columns: range) -> Columns:
        """Return the arrays to store for `columns`.

        Each has a row for each cell, except that `positions` has one for each column if no costs change it.
        A cell whose targets depend on its holdings also stores them; see `compress_targets`.
        """
        plan = self._plan
        compressed_targets: Columns = {}
        panel_groups = groupby(columns, lambda column: plan.split_column(column).panel)
        arrays = concatenate_columns(
            [self._run_panel(list(group), compressed_targets) for _, group in panel_groups]
        )
        if plan.is_binary and not any(map(plan.depends_on_costs, columns)):
            arrays["positions"] = arrays["positions"][:: plan.cost_count]
        return arrays | compressed_targets

    def review_chunk(self, columns: range, stored: Columns, options: ReviewOptions) -> Review:
        """Return what `options` asks for, from the `stored` arrays of `columns`."""
        plan = self._plan
        shape = (plan.cost_count, len(options.selection.get_pick_rows(plan)))
        review = Review(np.empty(shape), np.empty(shape, np.int64), [], EdgeTest(), [])
        for cost_index in self._list_cost_indices():
            accounts = self.get_accounts(columns[0], cost_index)
            arrays = select_cost_rows(stored, cost_index, len(columns))
            scores = accounts.compute_ranking_scores(arrays, options.selection)
            review.best_scores[cost_index] = scores.max(axis=1)
            review.best_columns[cost_index] = columns.start + scores.argmax(axis=1)
            if options.builds_evidence or options.returns_records:
                cells = [column * plan.cost_count + cost_index for column in columns]
                _add_evidence(review, accounts, arrays, cells, options)
        return review

    def build_policy(self, cell: int) -> StrategyTargets:
        """Return a `cell`'s policy. If it depends on the holdings, an account must run it."""
        column, cost_index = divmod(cell, self._plan.cost_count)
        index = self._plan.split_column(column)
        (forecast,) = self._get_forecasts(index.panel, [index.rule], cost_index).values()
        return StrategyTargets(
            self.get_accounts(column, cost_index).market, self._plan.build_spec(column), forecast
        )

    def build_runner(self, cell: int) -> BatchRunner:
        """Return a runner of a `cell`'s experts on its market."""
        column, cost_index = divmod(cell, self._plan.cost_count)
        market = self.get_accounts(column, cost_index).market
        runner = BatchRunner.create(market, self._plan.build_experts(self._plan.split_column(column).panel))
        if runner.market.names != market.names:
            name = next(name for name in market.names if name not in runner.market.names)
            raise InputError(f"{name} cannot run in cell {cell}: {runner.market.failed[name]}")
        return runner

    def get_accounts(self, column: int, cost_index: int) -> Accounts:
        """Return the accounts of the cell with the index `cost_index` in `column`."""
        plan = self._plan
        column -= column % plan.columns_per_timing
        accounts_type = BinaryAccounts if plan.is_binary else Accounts
        base_index = plan.get_cash_rate_index(cost_index)

        def build_group() -> _AccountGroup:
            market = plan.build_market(column, base_index)
            return _AccountGroup(
                market, Judge(market), SharedCache(_CACHED_ACCOUNT_BARS // len(market.dates) + 1)
            )

        def build_accounts() -> Accounts:
            market = plan.build_market(column, cost_index, group.market)
            return accounts_type(market, plan.benchmark, group.record_judge)

        group = self._account_groups.get((column, base_index), build_group)
        return group.accounts.get(cost_index, build_accounts)

    def _list_cost_indices(self) -> list[int]:
        """Return every cost index, with those that share a cash rate, and so their forecasts, together."""
        return sorted(range(self._plan.cost_count), key=self._plan.get_cash_rate_index)

    def _run_panel(self, columns: list[int], compressed_targets: Columns) -> Columns:
        """Return the arrays of some of one panel's `columns`, and add to `compressed_targets`."""
        plan = self._plan
        indices = {column: plan.split_column(column) for column in columns}
        panel_index = indices[columns[0]].panel
        panel = self._get_panel(panel_index)
        rules = {
            rule: plan.build_rule(panel_index, rule) for rule in {index.rule for index in indices.values()}
        }
        cost_dependent_columns = list(filter(plan.depends_on_costs, columns))
        forecasts: dict[tuple[int, int], Forecast] = {}
        policies: dict[int, StrategyTargets] = {}
        parts: dict[int, Columns] = {}
        for cost_index in self._list_cost_indices():
            accounts = self.get_accounts(columns[0], cost_index)
            keys = {rule: (rule, plan.get_forecast_cost_index(rule, cost_index)) for rule in sorted(rules)}
            forecasts = {key: forecasts[key] for key in keys.values() if key in forecasts}
            missing_rules = [rule for rule, key in keys.items() if key not in forecasts]
            for rule, forecast in self._get_forecasts(panel_index, missing_rules, cost_index, panel).items():
                forecasts[keys[rule]] = forecast
            for column in cost_dependent_columns if policies else columns:
                index = indices[column]
                spec = StrategySpec(rules[index.rule], plan.allocations[index.allocation].config)
                policies[column] = StrategyTargets(accounts.market, spec, forecasts[keys[index.rule]])
            feedback_columns = [
                column for column in cost_dependent_columns if len(policies[column].feedback_rows)
            ]
            parts[cost_index] = accounts.run(policies.values())
            for column in feedback_columns:
                compressed_targets |= compress_targets(
                    column * plan.cost_count + cost_index, policies[column]
                )
            if panel.best_expert_votes is not None:
                parts[cost_index] |= _follow_best_expert(accounts, panel.best_expert_votes, policies.values())
        return _interleave_costs([parts[cost_index] for cost_index in range(plan.cost_count)])

    def _get_forecasts(
        self, panel_index: int, rules: list[int], cost_index: int, panel: _Panel | None = None
    ) -> dict[int, Forecast]:
        """Return the forecast of each of `rules` by index. Rules that need the same costs run in one pass."""
        rules_by_cost_index = defaultdict(list)
        for rule in rules:
            rules_by_cost_index[self._plan.get_forecast_cost_index(rule, cost_index)].append(rule)
        forecasts: dict[int, Forecast] = {}
        for forecast_cost_index, group in rules_by_cost_index.items():
            compute = partial(self._compute_forecasts, panel_index, group, forecast_cost_index, panel)
            forecasts |= zip(
                group, self._forecasts.get((panel_index, forecast_cost_index, *group), compute), strict=True
            )
        return forecasts

    def _compute_forecasts(
        self, panel_index: int, rules: list[int], cost_index: int, panel: _Panel | None
    ) -> list[Forecast]:
        plan = self._plan
        market = self.get_accounts(panel_index * plan.columns_per_panel, cost_index).market
        runner = replace((panel or self._get_panel(panel_index)).runner, market=market)
        forecasts = runner.compute_forecasts([plan.build_rule(panel_index, rule) for rule in rules])
        if np.isnan(forecasts[0].scores).all():
            best_experts = BestExperts(runner)
            runner.compute_forecasts([], best_experts)
            best_experts.check_votes()
        return forecasts

    def _get_panel(self, panel_index: int) -> _Panel:
        def cast_ballots() -> _Panel:
            plan = self._plan
            runner = self.build_runner(panel_index * plan.columns_per_panel * plan.cost_count)
            if not runner.uses_future:  # hindsight has no place in a row that is otherwise causal
                return _Panel(cache_ballots(runner), None)
            best_experts = BestExperts(runner)
            return _Panel(cache_ballots(runner, best_experts), best_experts.get_up_mask())

        return self._panels.get(panel_index, cast_ballots)


def select_cost_rows(stored: Columns, cost_index: int, column_count: int) -> Columns:
    """Return the rows of a chunk's `stored` arrays at `cost_index`: `column_count` of each."""
    return {
        name: rows[cost_index :: len(rows) // column_count] if len(rows) > column_count else rows
        for name, rows in stored.items()
    }


def _add_evidence(
    review: Review, accounts: Accounts, stored: Columns, cells: list[int], options: ReviewOptions
) -> None:
    for batch in accounts.iterate_batches(stored):
        if options.builds_evidence:
            review.evidence.append(accounts.build_evidence(batch, cells[batch.rows]))
        if not (options.runs_test or options.returns_records):
            continue
        for rows, record in accounts.iterate_records(stored, batch):
            if options.runs_test:
                accounts.judge.add_record(review.test, record, cells[rows])
            if options.returns_records:
                review.records.append((cells[rows], record))


def _follow_best_expert(accounts: Accounts, votes: Flags, policies: Iterable[StrategyTargets]) -> Columns:
    """Return the `BEST_EXPERT_METRICS` of following `votes` under the allocation of each of `policies`."""
    allocations = [policy.spec.allocation for policy in policies]
    keys = [(id(allocation.sizing), id(allocation.portfolio), allocation.short) for allocation in allocations]
    distinct_allocations = dict(zip(keys, allocations, strict=True))  # a baseline has no band
    metrics = accounts.run(
        build_baseline(accounts.market, allocation, votes) for allocation in distinct_allocations.values()
    )
    rows = [list(distinct_allocations).index(key) for key in keys]
    return {f"best_expert_{name}": metrics[name][rows] for name in BEST_EXPERT_METRICS}


def _interleave_costs(parts: list[Columns]) -> Columns:
    """Return arrays with a row for each cell, from `parts` that each hold every column at one cost index."""
    stacked = {name: np.stack([part[name] for part in parts], axis=1) for name in parts[0]}
    return {name: values.reshape(-1, *values.shape[2:]) for name, values in stacked.items()}
