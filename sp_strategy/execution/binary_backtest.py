"""Many strategies on one asset. Where they only buy and sell everything, one kernel runs them all at once."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np

from sp_strategy.core.arrays import AnyArray, Bits, Floats, Signs, compile_kernel, select_branchless
from sp_strategy.execution.account import run_account
from sp_strategy.execution.metrics import (
    METRICS,
    Columns,
    ReturnTotals,
    add_step,
    compute_ledger_metrics,
    compute_mistake_metrics,
    compute_return_metrics,
    count_mistakes,
)
from sp_strategy.execution.policy import TargetPolicy
from sp_strategy.market.market import Market

_MAX_CHUNK_COLUMNS = 512
"""A chunk's running totals stay in the processor's fastest cache."""
_MIN_CELLS_PER_THREAD = 500_000


class _Counts(NamedTuple):
    """For each strategy, as 32-bit integers."""

    mistakes: AnyArray
    orders: AnyArray
    bars_held: AnyArray


def measure_positions(market: Market, positions: AnyArray, thread_count: int | None = None) -> Columns:
    """Return every metric of several strategies that each trade one asset.

    Args:
        market: A market of one asset.
        positions: Traded bars x strategies of targets. NaN leaves a holding alone.
        thread_count: The most threads to use; by default one for each core.
    """
    strategy_count = positions.shape[1]
    useful_threads = min(positions.size // _MIN_CELLS_PER_THREAD + 1, strategy_count)
    thread_count = min(thread_count or os.cpu_count() or 1, useful_threads)
    chunks = np.array_split(positions, max(thread_count, -(-strategy_count // _MAX_CHUNK_COLUMNS)), axis=1)
    outcomes = np.ascontiguousarray(market.outcomes[market.start_row :, 0])
    measure = partial(_measure_chunk, market, build_growth_table(market), outcomes)
    if thread_count == 1:
        parts = list(map(measure, chunks))
    else:
        with ThreadPoolExecutor(thread_count) as executor:
            parts = list(executor.map(measure, chunks))
    return {name: np.concatenate([part[name] for part in parts]) for name in METRICS}


def supports_binary_backtest(market: Market) -> bool:
    """Return whether `build_growth_table` describes a market: it has one asset, whose orders always fill."""
    if len(market.names) > 1:
        return False
    return not np.isnan(market.step_data.fill_prices).any()


def build_growth_table(market: Market) -> Floats:
    """Return steps x 4 of an account's growth if it stays in cash, buys, sells or holds the first asset.

    The column is twice the old position plus the new one.
    """
    data = market.step_data
    old_close = data.close[:-1, 0]
    new_close = data.close[1:, 0]
    cash_growth = 1 + data.interest
    buy_growth = new_close / (data.fill_prices[:, 0] * (1 + market.asset_costs.buy[0]))
    sell_growth = data.fill_prices[:, 0] * (1 - market.asset_costs.sell[0]) / old_close
    buy_growth *= np.where(data.fills_at_open, cash_growth, 1)
    sell_growth *= np.where(data.fills_at_open, 1, cash_growth)
    return np.column_stack([cash_growth, buy_growth, sell_growth, new_close / old_close])


def compute_binary_growth(market: Market, positions: Bits) -> Floats:
    """Return steps x strategies of growth, from traded bars x strategies of `positions` that are 0 or 1."""
    columns = positions[:-1].astype(np.intp)
    columns[1:] += 2 * positions[:-2]
    return np.take_along_axis(build_growth_table(market), columns, axis=1)


def _measure_chunk(market: Market, growth_table: Floats, outcomes: Signs, positions: AnyArray) -> Columns:
    bits = _convert_to_bits(positions)
    if bits is None or not supports_binary_backtest(market):
        return _measure_with_accounts(market, positions)
    totals = ReturnTotals.create(bits.shape[1])
    counts = _Counts(*np.zeros((3, bits.shape[1]), np.int32))
    _run_binary_accounts(bits, growth_table, market.interest, outcomes, totals, counts)
    metrics = compute_return_metrics(market, totals) | compute_mistake_metrics(
        counts.mistakes, (outcomes >= 0).sum()
    )
    return metrics | {
        "orders": counts.orders.astype(np.int64),
        "exposure": counts.bars_held / len(growth_table),
        "turnover": counts.orders / market.years.span,
    }


def _measure_with_accounts(market: Market, positions: AnyArray) -> Columns:
    policies = [TargetPolicy(np.arange(len(positions)), column[:, None]) for column in positions.T]
    sides = np.hstack([policy.get_sides(len(positions)) for policy in policies])
    metrics = compute_ledger_metrics(market, [run_account(market, policy) for policy in policies])
    return metrics | compute_mistake_metrics(*count_mistakes(market, sides))


def _convert_to_bits(positions: AnyArray) -> Bits | None:
    is_long = positions
    if positions.dtype != np.bool_:
        is_long = positions == 1
        if np.count_nonzero(is_long) + np.count_nonzero(positions == 0) != positions.size:
            return None
    return np.require(is_long, requirements=["C", "W"]).view(np.uint8)


@compile_kernel
def _run_binary_accounts(
    positions: Bits,
    growth_table: Floats,
    interest: Floats,
    outcomes: Signs,
    totals: ReturnTotals,
    counts: _Counts,
) -> None:
    growth = np.empty(positions.shape[1])
    old_positions = np.zeros(positions.shape[1], np.uint8)
    for step in range(len(growth_table)):
        new_positions = positions[step]
        wrong_position = np.uint8(1 - outcomes[step])
        cash_growth, buy_growth, sell_growth, hold_growth = growth_table[step]
        for strategy in range(len(growth)):
            growth_from_long = select_branchless(new_positions[strategy], hold_growth, sell_growth)
            growth_from_cash = select_branchless(new_positions[strategy], buy_growth, cash_growth)
            growth[strategy] = select_branchless(old_positions[strategy], growth_from_long, growth_from_cash)
        add_step(totals, growth, interest[step])
        for strategy in range(len(growth)):
            counts.mistakes[strategy] += new_positions[strategy] == wrong_position
            counts.orders[strategy] += new_positions[strategy] != old_positions[strategy]
            counts.bars_held[strategy] += new_positions[strategy]
        old_positions = new_positions
