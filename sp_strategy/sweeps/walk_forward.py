"""Walk-forward selection: the picks, and what following them earned.

Fills and costs are not the trader's to choose, so a cell competes only with those that have the same ones.
"""

from bisect import bisect_right
from dataclasses import replace
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pandas as pd

from sp_strategy.allocation.baselines import BUY_AND_HOLD, build_buy_and_hold
from sp_strategy.allocation.strategy_targets import StrategyTargets
from sp_strategy.core.arrays import Bits, Floats, Ints
from sp_strategy.execution.account import Account, run_account
from sp_strategy.execution.binary_backtest import compute_binary_growth, measure_positions
from sp_strategy.execution.metrics import METRICS, Columns
from sp_strategy.execution.policy import get_latest_targets
from sp_strategy.market.market import Market
from sp_strategy.studies.tables import build_strategy_table
from sp_strategy.sweeps.checkpoint import Checkpoint
from sp_strategy.sweeps.plan import Plan
from sp_strategy.sweeps.selection import Selection
from sp_strategy.sweeps.stored_targets import FixedTargets, decompress_targets, get_array_names
from sp_strategy.sweeps.worker import Worker, select_cost_rows

ROWS = ("walk-forward", "in-sample-winner", BUY_AND_HOLD)


class WalkForwardResult(NamedTuple):
    """What choosing among the cells as time passes would have earned.

    Attributes:
        table: For each fill and set of costs, the metrics of the `ROWS` from the first pick on.
        picks: For each fill, set of costs and pick, the cell that is followed from that close on.
        wealth: The wealth of the `ROWS` under the first fill and costs.
    """

    table: pd.DataFrame
    picks: pd.DataFrame
    wealth: pd.DataFrame


class WalkForward:
    """Keeps the leading column for each fill, set of costs and pick, as the chunks arrive in order.

    Args:
        plan: The sweep.
        checkpoint: Its stored chunks.
        worker: Rebuilds the targets that are not stored.
        selection: When and by what to pick.
    """

    def __init__(self, plan: Plan, checkpoint: Checkpoint, worker: Worker, selection: Selection) -> None:
        self._plan = plan
        self._checkpoint = checkpoint
        self._worker = worker
        self._criterion = selection.by
        self._pick_rows = selection.get_pick_rows(plan)
        self._load_positions = lru_cache(32)(lambda columns: checkpoint.load_chunk(columns, ["positions"]))
        self._get_policy = lru_cache(4)(self._load_policy)
        self._build_base_market = lru_cache(4)(self._build_shortened_market)
        shape = (len(plan.panel_axes["fill"]), plan.cost_count, len(self._pick_rows))
        self._best_scores = np.full(shape, -np.inf)
        self._best_columns = np.zeros(shape, np.int64)

    def add_chunk(self, columns: range, best_scores: Floats, best_columns: Ints) -> None:
        """Take in the `best_scores` and `best_columns` of the chunk of `columns`. The earliest wins a tie."""
        fill_index = self._plan.get_fill_index(columns[0])
        is_better = best_scores > self._best_scores[fill_index]
        self._best_scores[fill_index][is_better] = best_scores[is_better]
        self._best_columns[fill_index][is_better] = best_columns[is_better]

    def compute_result(self, cells: pd.DataFrame) -> WalkForwardResult:
        """Follow the picks, given `cells`: the sweep's table. The frames are empty if there is no pick."""
        plan = self._plan
        fill_count = len(plan.panel_axes["fill"])
        cost_indices = np.arange(plan.cost_count)
        picked_cells = self._best_columns * plan.cost_count + cost_indices[:, None]
        picked_cells = picked_cells.reshape(fill_count * plan.cost_count, -1)
        metric = cells[self._criterion].to_numpy().reshape(fill_count, -1, plan.cost_count)
        winning_columns = metric.argmax(axis=1) + metric.shape[1] * np.arange(fill_count)[:, None]
        winning_cells = (winning_columns * plan.cost_count + cost_indices).ravel()
        if not len(self._pick_rows):
            winning_cells = winning_cells[:0]

        wealth = pd.DataFrame()
        all_metrics = []
        for picks, winner in zip(picked_cells.tolist(), winning_cells.tolist(), strict=False):
            market = self._build_market(winner)
            follow = self._follow_positions if plan.is_binary else self._follow_targets
            metrics, growth = follow(market, picks, winner)
            all_metrics.append(metrics)
            if wealth.empty:
                wealth = pd.DataFrame(
                    np.vstack([np.ones(len(ROWS)), growth.cumprod(axis=0)]), market.dates, ROWS
                )
        table = cells.iloc[winning_cells.repeat(len(ROWS))][["fill", *plan.cost_axes]].reset_index()
        table.index = pd.Index(ROWS * len(all_metrics), name="strategy")
        table["cell"] = table["cell"].astype("Int64").where(table.index == ROWS[1])
        for name in METRICS:
            table[name] = np.ravel([metrics[name] for metrics in all_metrics])
        table["uses_future"] = np.tile([plan.experts.uses_future, True, False], len(all_metrics))
        return WalkForwardResult(table, self._build_pick_table(cells, picked_cells), wealth)

    def _build_pick_table(self, cells: pd.DataFrame, picked_cells: Ints) -> pd.DataFrame:
        setting_names = list(cells.columns[: cells.columns.get_loc(METRICS[0])])
        picks = cells.iloc[picked_cells.ravel()][[*setting_names, "uses_future"]].reset_index()
        return picks.set_axis(
            self._plan.market.dates[np.tile(self._pick_rows, len(picked_cells))].rename("from")
        )

    def _build_market(self, cell: int) -> Market:
        """Return a `cell`'s market from the first pick on."""
        plan = self._plan
        column, cost_index = divmod(cell, plan.cost_count)
        base = self._build_base_market(
            column - column % plan.columns_per_timing, plan.get_cash_rate_index(cost_index)
        )
        return plan.build_market(column, cost_index, base)

    def _build_shortened_market(self, column: int, cost_index: int) -> Market:
        market = self._plan.build_market(column, cost_index)
        return replace(market, start_row=market.start_row + int(self._pick_rows[0]))

    def _list_pick_intervals(self, picks: list[int]) -> list[tuple[int, slice]]:
        """Return each run of equal `picks`: its cell, and the traded bars in which that is followed."""
        bounds = [*self._pick_rows.tolist(), len(self._plan.market.dates)]
        intervals = []
        for cell, group in groupby(range(len(picks)), picks.__getitem__):
            pick_indices = list(group)
            intervals.append((cell, slice(bounds[pick_indices[0]], bounds[pick_indices[-1] + 1])))
        return intervals

    def _follow_positions(self, market: Market, picks: list[int], winner: int) -> tuple[Columns, Floats]:
        """Return the metrics and the steps x `ROWS` of growth, where every position is a stored bit."""
        followed = np.concatenate(
            [self._get_positions(cell)[rows] for cell, rows in self._list_pick_intervals(picks)]
        )
        positions = np.column_stack(
            [followed, self._get_positions(winner)[self._pick_rows[0] :], np.ones_like(followed)]
        )
        positions[:, -1] = market.available[market.start_row :, 0]
        return measure_positions(market, positions, 1), compute_binary_growth(market, positions)

    def _get_positions(self, cell: int) -> Bits:
        column, cost_index = divmod(cell, self._plan.cost_count)
        columns = self._find_chunk(column)
        packed = select_cost_rows(self._load_positions(columns), cost_index, len(columns))["positions"]
        return np.unpackbits(packed[column - columns.start], count=len(self._plan.market.dates))

    def _follow_targets(self, market: Market, picks: list[int], winner: int) -> tuple[Columns, Floats]:
        """Return the metrics and the steps x `ROWS` of growth, for any targets."""
        followed = [
            self._join_targets(picks),
            self._join_targets([winner] * len(picks)),
            build_buy_and_hold(market),
        ]
        policies = dict(zip(ROWS, followed, strict=True))
        ledgers = {name: run_account(market, policy) for name, policy in policies.items()}
        table = build_strategy_table(market, policies, ledgers)
        growth = np.column_stack([ledger.growth for ledger in ledgers.values()])
        return {name: table[name].to_numpy() for name in METRICS}, growth

    def _join_targets(self, picks: list[int]) -> FixedTargets:
        """Return the `picks`' targets as one policy, so that a switch between cells pays for its orders."""
        rows = []
        targets = []
        sides = []
        leverage_limit = 0.0
        for cell, interval in self._list_pick_intervals(picks):
            policy = self._get_policy(cell)
            first, stop = policy.rows.searchsorted([interval.start + 1, interval.stop])
            rows += [np.array([interval.start]), policy.rows[first:stop]]
            targets += [self._get_entry_weights(cell, policy, interval.start), policy.targets[first:stop]]
            sides.append(policy.sides[first - 1 : stop])
            leverage_limit = max(leverage_limit, policy.leverage_limit)
        traded_rows = np.concatenate(rows) - self._pick_rows[0]
        return FixedTargets(traded_rows, np.vstack(targets), np.vstack(sides), leverage_limit)

    def _get_entry_weights(self, cell: int, policy: StrategyTargets | FixedTargets, row: int) -> Floats:
        """Return the weights to take on switching to a `cell` at the traded bar `row`."""
        decision_count = policy.rows.searchsorted(row, "right")
        targets = policy.targets[:decision_count]
        if isinstance(policy, StrategyTargets):
            return get_latest_targets(targets)
        # A portfolio that reads its holdings lets them drift for a long time, so its old targets are stale.
        account = Account(
            self._worker.get_accounts(*divmod(cell, self._plan.cost_count)).market, policy, False
        )
        account.advance(row)
        weights = account.get_state().weights
        if policy.rows[decision_count - 1] < row:
            return weights
        return np.where(np.isnan(targets[-1]), weights, targets[-1])

    def _load_policy(self, cell: int) -> StrategyTargets | FixedTargets:
        """Return a `cell`'s stored targets if they depended on its holdings, and else compute them again."""
        column, cost_index = divmod(cell, self._plan.cost_count)
        stored = self._checkpoint.load_chunk(self._find_chunk(column), get_array_names(cell))
        if not stored:
            return self._worker.build_policy(cell)
        rows = self._worker.get_accounts(column, cost_index).market.traded_decision_rows
        return decompress_targets(stored, rows, self._plan.build_spec(column).allocation.leverage_limit)

    def _find_chunk(self, column: int) -> range:
        chunks = self._checkpoint.chunks
        return chunks[bisect_right(chunks, column, key=lambda chunk: chunk.start) - 1]
