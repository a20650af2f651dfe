"""The fast engine against raptorbt, vectorbt and bare numba loops."""

from functools import partial

import numba
import numpy as np
import pandas as pd

import sp_strategy as sp
from benchmarks.timing import RatioRow, measure_best_seconds, run_external_peer

FEE = 0.0005


def simulate_positions(order_rate, bar_count, column_count):
    """Return random 0/1 positions that change with probability `order_rate` on each bar."""
    changes = np.random.default_rng(0).random((bar_count, column_count)) < order_rate
    return np.logical_xor.accumulate(changes, axis=0)


def simulate_closes(bar_count, asset_count):
    moves = np.random.default_rng(0).normal(0.0002, 0.015, (bar_count, asset_count))
    dates = pd.bdate_range("2000", periods=bar_count, name="date")
    return pd.DataFrame(50 * np.exp(moves.cumsum(axis=0)), dates).add_prefix("S")


@numba.njit(parallel=True)
def run_bare_positions(opens, closes, columns):
    """Return wealth, Sharpe ratio and drawdown with next-open fills, on all cores."""
    results = np.empty((len(columns), 3))
    for column in numba.prange(len(columns)):
        cash = value = peak = 1.0
        units = total = squares = drawdown = 0.0
        for bar in range(1, len(closes)):
            if columns[column, bar - 1] and units == 0:
                units = cash / (opens[bar] * (1 + FEE))
                cash = 0.0
            elif not columns[column, bar - 1] and units > 0:
                cash = units * opens[bar] * (1 - FEE)
                units = 0.0
            previous_value = value
            value = cash + units * closes[bar]
            change = value / previous_value - 1
            total += change
            squares += change * change
            peak = max(peak, value)
            drawdown = max(drawdown, 1 - value / peak)
        step_count = len(closes) - 1
        deviation = np.sqrt((squares - total * total / step_count) / (step_count - 1))
        results[column] = value, total / step_count / deviation * np.sqrt(252), drawdown
    return results


@numba.njit
def run_bare_targets(closes, targets, fee):
    """Return the wealth with fills at the close. Orders are sized before costs, which changes it a little."""
    cash = 1.0
    units = np.zeros(closes.shape[1])
    wealth = np.empty(len(closes))
    for bar in range(len(closes)):
        value = cash
        for asset in range(len(units)):
            value += units[asset] * closes[bar, asset]
        wealth[bar] = value
        for asset in range(len(units)):
            change = targets[bar, asset] * value - units[asset] * closes[bar, asset]
            cash = cash - change - abs(change) * fee
            units[asset] = targets[bar, asset] * value / closes[bar, asset]
    return wealth


def benchmark_positions():
    prices = sp.sample_prices()
    times = prices.index.as_unit("ns").asi8
    quotes = np.ascontiguousarray(prices.to_numpy().T)
    opens = prices["open"].to_numpy()
    closes = prices["close"].to_numpy()
    peer_cases = []
    for label, order_rate, speed_up in (("coin flips", 0.5, 20), ("one order in 20 bars", 0.05, 10)):
        positions = simulate_positions(order_rate, len(prices), 1000)
        backtest = partial(sp.backtest_positions, prices, positions, fee_bps=FEE * 1e4)
        bare_loop = partial(run_bare_positions, opens, closes, np.ascontiguousarray(positions.T))
        metrics = backtest()[["wealth_ratio", "sharpe", "max_drawdown"]].to_numpy()
        np.testing.assert_allclose(bare_loop(), metrics, rtol=1e-8)
        seconds, bare_seconds = measure_best_seconds(backtest, bare_loop, repeats=20)
        work = f"1,000 columns, {label}"
        yield RatioRow(work, seconds, "a bare parallel numba loop", bare_seconds, 2)
        peer_cases.append((work, seconds, positions, metrics, speed_up))

    for work, seconds, positions, metrics, speed_up in peer_cases:
        wealth, peer_seconds = run_external_peer("run_raptorbt", times, quotes, positions, FEE)
        # raptorbt sizes a buy on the higher of the open and the previous close, so it leaves some cash.
        np.testing.assert_allclose(wealth, metrics[:, 0], rtol=0.01)
        yield RatioRow(work, seconds, "raptorbt", peer_seconds, 1 / speed_up)
        peer_metrics, peer_seconds = run_external_peer(
            "run_vectorbt_signals", opens, closes, positions, FEE, "rust"
        )
        np.testing.assert_allclose(peer_metrics, metrics, atol=1e-3)  # its Sharpe ratio counts the first bar
        yield RatioRow(work, seconds, "vectorbt's Rust engine", peer_seconds, 1 / speed_up)


def benchmark_targets():
    fee = 0.0002
    closes = simulate_closes(5000, 500)
    weights = np.random.default_rng(1).dirichlet(np.ones(500), 5000) * 0.99
    targets = pd.DataFrame(weights, closes.index, closes.columns)
    arguments = (np.ascontiguousarray(closes), weights, fee)

    def compute_wealth():
        return sp.backtest_targets(closes, targets, fill="close", fee_bps=fee * 1e4).wealth["targets"]

    np.testing.assert_allclose(run_bare_targets(*arguments), compute_wealth(), rtol=2e-3)
    seconds, bare_seconds = measure_best_seconds(
        compute_wealth, partial(run_bare_targets, *arguments), repeats=10
    )
    work = "`backtest_targets`, 500 assets x 5,000 bars, to wealth"
    yield RatioRow(work, seconds, "a bare numba loop", bare_seconds, 3)
    peer_wealth, peer_seconds = run_external_peer("run_vectorbt_orders", *arguments)
    np.testing.assert_allclose(peer_wealth, compute_wealth(), rtol=2e-3)
    yield RatioRow(work, seconds, "vectorbt's `from_orders`", peer_seconds, 1 / 40)
