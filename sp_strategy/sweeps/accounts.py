"""What is stored of a chunk's accounts, and what the selection and the verdict read from it.

Where every position is 0 or 1, a bit for each is enough. Any other account stores its growth and its record.
Each stored array has a row for each account.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sp_strategy.allocation.baselines import build_baseline, build_buy_and_hold
from sp_strategy.allocation.config import AllocationConfig
from sp_strategy.allocation.strategy_targets import StrategyTargets
from sp_strategy.core.arrays import Bits, Floats, compile_kernel
from sp_strategy.core.fingerprint import compute_digest
from sp_strategy.evidence.excess import build_evidence_table, compute_mean_fee_bps
from sp_strategy.evidence.judge import Judge
from sp_strategy.evidence.records import ReturnRecord
from sp_strategy.execution.account import run_account
from sp_strategy.execution.binary_backtest import build_growth_table, compute_binary_growth, measure_positions
from sp_strategy.execution.ledger import Ledger
from sp_strategy.execution.metrics import (
    Columns,
    compute_ledger_metrics,
    compute_mistake_metrics,
    count_mistakes,
)
from sp_strategy.market.costs import BASIS_POINT
from sp_strategy.market.market import Market
from sp_strategy.sweeps.selection import Selection

_RECORD_ARRAYS = tuple(f"record_{name}" for name in ReturnRecord._fields)
SERIES = ("positions", "growth", "bought_and_sold", "mean_fee_bps", *_RECORD_ARRAYS)
"""The arrays that a chunk may hold besides its metrics."""
_BINARY_BATCH_SIZE = 96  # returns take eight times the memory of positions


class ReturnBatch(NamedTuple):
    """Some of a chunk's accounts, as the verdict needs them.

    Attributes:
        rows: Their rows in the stored arrays.
        returns: Steps x accounts of simple returns.
        traded: Two rows: the total weight that each bought, and sold.
        fee_bps: The mean fee that each paid.
    """

    rows: slice
    returns: Floats
    traded: Floats
    fee_bps: Floats


class Accounts:
    """Runs accounts on one market, and reads back what was stored of them.

    Args:
        market: The market, with one fill, schedule and set of costs.
        benchmark: The user's benchmark, or None.
        record_judge: Builds the records. Its arrays are large and depend on no cost but the cash rate, so
            markets that differ only in their other costs share one.

    Attributes:
        judge: This market's judge. The benchmark pays this market's costs.
    """

    def __init__(self, market: Market, benchmark: Any, record_judge: Judge) -> None:
        self.market = market
        self.judge = Judge(market, benchmark)
        self._record_judge = record_judge
        self._baselines: dict[str, Ledger] = {}

    @cached_property
    def buy_and_hold(self) -> Ledger:
        """The ledger of `buy-and-hold`."""
        return run_account(self.market, build_buy_and_hold(self.market))

    def get_baseline(self, allocation: AllocationConfig) -> Ledger:
        """Return the ledger of an `allocation`'s `always-long`, or else of `buy-and-hold`."""
        always_long = allocation.get_always_long()
        if always_long is None:
            return self.buy_and_hold
        key = compute_digest(always_long)
        if key not in self._baselines:
            self._baselines[key] = run_account(self.market, build_baseline(self.market, always_long))
        return self._baselines[key]

    def run(self, policies: Iterable[StrategyTargets]) -> Columns:
        """Trade each of `policies`, and return the metrics and the `SERIES` to store."""
        return concatenate_columns([self._run_policy(policy) for policy in policies])

    def compute_ranking_scores(self, stored: Columns, selection: Selection) -> Floats:
        """Return picks x accounts of the scores by which a `selection` ranks the `stored` accounts."""
        summands = selection.compute_summands(stored["growth"].T, self.market.interest)
        pick_steps = slice(selection.every - 1, -1, selection.every)
        return selection.compute_ranking_scores([values.cumsum(axis=0)[pick_steps] for values in summands])

    def iterate_batches(self, stored: Columns) -> Iterator[ReturnBatch]:
        """Yield the `stored` accounts in batches of bounded size."""
        yield ReturnBatch(
            slice(None), stored["growth"].T - 1, stored["bought_and_sold"].T, stored["mean_fee_bps"]
        )

    def iterate_records(self, stored: Columns, batch: ReturnBatch) -> Iterator[tuple[slice, ReturnRecord]]:
        """Yield the records of a `batch` of the `stored` accounts, each with its rows."""
        for row in range(len(stored["growth"])):  # one at a time, since their baselines may differ
            yield (
                slice(row, row + 1),
                ReturnRecord._make(stored[name][row][..., None] for name in _RECORD_ARRAYS),
            )

    def build_evidence(self, batch: ReturnBatch, cells: list[int]) -> pd.DataFrame:
        """Return the evidence columns that `compare` gives, for a `batch` whose accounts are `cells`."""
        returns = pd.DataFrame(batch.returns, columns=cells, copy=False)
        baseline = (self.buy_and_hold.growth - 1, self.buy_and_hold.bought_and_sold)
        table = build_evidence_table(
            batch.returns, cells, batch.traded, *baseline, batch.fee_bps, self.market.years.bars_per_year
        )
        return table.join(self.judge.compute_benchmark_table(returns))

    def _run_policy(self, policy: StrategyTargets) -> Columns:
        market = self.market
        ledger = run_account(market, policy, detailed=True)
        record = self._record_judge.build_record(
            ledger, self.get_baseline(policy.spec.allocation), self.buy_and_hold
        )
        mistake_counts = count_mistakes(market, policy.get_sides(len(market.dates)))
        columns = compute_ledger_metrics(market, [ledger])
        columns |= compute_mistake_metrics(*np.sum(mistake_counts, axis=1, keepdims=True))
        columns |= {
            name: np.moveaxis(values, -1, 0) for name, values in zip(_RECORD_ARRAYS, record, strict=True)
        }
        return columns | {
            "growth": ledger.growth[None],
            "mean_fee_bps": np.array([compute_mean_fee_bps(market, ledger)]),
            "bought_and_sold": np.array([ledger.bought_and_sold]),
        }


class BinaryAccounts(Accounts):
    """The fast path for accounts that are all in or all out of one asset."""

    def run(self, policies: Iterable[StrategyTargets]) -> Columns:
        bar_count = len(self.market.dates)
        positions = [np.packbits(policy.get_standing_targets(bar_count)[:, 0] > 0) for policy in policies]
        packed = np.array(positions)
        return measure_positions(self.market, self._unpack(packed).view(bool), 1) | {"positions": packed}

    def compute_ranking_scores(self, stored: Columns, selection: Selection) -> Floats:
        positions = self._unpack(stored["positions"])
        summands = selection.compute_summands(build_growth_table(self.market), self.market.interest)
        return selection.compute_ranking_scores(
            [_sum_to_picks(positions, values, selection.every) for values in summands]
        )

    def iterate_batches(self, stored: Columns) -> Iterator[ReturnBatch]:
        for start in range(0, len(stored["orders"]), _BINARY_BATCH_SIZE):
            rows = slice(start, start + _BINARY_BATCH_SIZE)
            returns = compute_binary_growth(self.market, self._unpack(stored["positions"][rows])) - 1
            orders = stored["orders"][rows]
            traded = np.array([(orders + 1) // 2, orders // 2], float)
            yield ReturnBatch(rows, returns, traded, self.market.asset_costs.fee / BASIS_POINT)

    def iterate_records(self, stored: Columns, batch: ReturnBatch) -> Iterator[tuple[slice, ReturnRecord]]:
        positions = self._unpack(stored["positions"][batch.rows])
        yield (
            batch.rows,
            self._record_judge.build_binary_record(batch.returns, positions[:-1], self.buy_and_hold),
        )

    def _unpack(self, packed: Bits) -> Bits:
        """Return traded bars x accounts of positions."""
        return np.unpackbits(np.ascontiguousarray(packed.T), 0, len(self.market.dates))


def concatenate_columns(parts: Sequence[Columns]) -> Columns:
    """Return the arrays of `parts` joined by row."""
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


@compile_kernel
def _sum_to_picks(positions: Bits, values: Floats, every: int) -> Floats:
    """Return each account's sum of `values`, laid out as `build_growth_table`, up to each pick."""
    sums = np.empty(((len(values) - 1) // every, positions.shape[1]))
    running_sums = np.zeros(positions.shape[1])
    old_positions = np.zeros(positions.shape[1], np.uint8)
    for step in range(len(sums) * every):
        new_positions = positions[step]
        step_values = values[step]
        for account in range(len(new_positions)):
            running_sums[account] += step_values[2 * old_positions[account] + new_positions[account]]
        old_positions = new_positions
        if (step + 1) % every == 0:
            sums[step // every] = running_sums
    return sums
