"""Whole backtrader runs, against stock backtrader."""

from dataclasses import replace
from functools import partial

import backtrader as bt
import numpy as np
import pandas as pd

import sp_strategy as sp
from benchmarks.engine import simulate_positions
from benchmarks.timing import MAX_GROWTH, RatioRow, measure_best_seconds
from tests.markets import random_walk

BAR_COUNT = 5031


def run_cerebro(create_feed, prices, strategy, runonce=True, **params):
    """Return the wealth ratio of a `strategy` on one feed."""
    cerebro = bt.Cerebro(stdstats=False, runonce=runonce)
    cerebro.adddata(create_feed(prices))
    cerebro.addstrategy(strategy, **params)
    cerebro.run()
    return cerebro.broker.getvalue() / cerebro.broker.startingcash


def create_pandas_feed(prices):
    return bt.feeds.PandasData(dataname=prices)


def simulate_trends(bar_count):
    """Return prices that reverse once in 20 bars, and 100 recorded experts who predict each reversal."""
    rises = simulate_positions(0.05, bar_count, 1)[:, 0]
    close = 100 * np.exp(np.cumsum(np.append(0, np.where(rises[:-1], 0.001, -0.001))))
    opens = np.append(close[0], close[:-1])
    columns = {
        "open": opens,
        "high": np.maximum(opens, close),
        "low": np.minimum(opens, close),
        "close": close,
    }
    prices = pd.DataFrame(columns, pd.date_range("1900-01-01", periods=bar_count)).assign(volume=1.0)
    ballots = replace(sp.SimulatedExperts(skill=0.8).ballots(rises), rounds=prices.index)
    return prices, sp.RecordedExperts(ballots)


def build_stock_indicators(data):
    """Return the market panel's signals, from backtrader's own indicators."""
    close = data.close
    volume = data.volume
    mean = bt.ind.SMA
    change = {bars: bt.ind.PctChange(close, period=bars) for bars in (1, 2, 5, 10, 20, 60, 120, 250)}
    average = {bars: mean(close, period=bars) for bars in (10, 20, 50, 200)}
    move = change[1]
    lowest = bt.ind.Lowest(close, period=20)
    size = abs(move)
    square = move * move
    spread = (data.high - data.low) / close
    variance = mean(square, period=20)
    mean_volume = mean(volume, period=20)
    return [
        *(change[bars] for bars in (10, 20, 60, 120, 250)),
        *(close / average[50] - 1, close / average[200] - 1, average[10] / average[50] - 1),
        *(change[bars] for bars in (1, 2, 5)),
        *(mean(move, period=bars) / mean(size, period=bars) for bars in (2, 14)),
        (close - average[20]) / bt.ind.StdDev(close, average[20], period=20),
        (close - lowest) / (bt.ind.Highest(close, period=20) - lowest),
        close / bt.ind.Highest(close, period=250) - 1,
        variance**0.5,
        (mean(square, period=5) / mean(square, period=60)) ** 0.5,
        size / mean(size, period=20),
        (close - data.low) / (data.high - data.low),
        spread / mean(spread, period=20),
        data.open / close(-1) - 1,
        close / data.open - 1,
        volume / mean_volume,
        mean(volume, period=5) / mean(volume, period=60),
        mean(bt.Cmp(move, 0) * volume, period=20) / mean_volume,
    ]


class GivenTargetsStrategy(bt.Strategy):
    """Follows `targets` as a backtrader user would: sales first, and with 2% kept in cash."""

    params = (("targets", None),)

    def next(self):
        targets = self.p.targets[len(self) - 1]
        if np.isnan(targets[0]):
            return
        for target, data in sorted(zip(targets, self.datas, strict=True), key=lambda pair: pair[0]):
            self.order_target_percent(data, 0.98 * target)


def benchmark_cerebro():
    prices, experts = simulate_trends(BAR_COUNT)
    for rule in ("weighted-majority", "adaptive"):
        expected = sp.compare(prices, experts, rule, fee_bps=0, engine="fast").table.loc[rule]
        for runonce, mode, max_ratio in ((True, "A run", 0.65), (False, "A run with `runonce=False`", 2)):
            job = partial(
                run_cerebro, sp.feed, prices, sp.VotingStrategy, runonce, experts=experts, rule=rule
            )
            np.testing.assert_allclose(job(), expected["wealth_ratio"], rtol=1e-9)
            empty_job = partial(run_cerebro, create_pandas_feed, prices, bt.Strategy, runonce)
            seconds, empty_seconds = measure_best_seconds(job, empty_job, repeats=3, warm_up=False)
            work = f"{mode}, 100 recorded experts, `{rule}`, {expected['orders']} orders"
            yield RatioRow(work, seconds, "an empty strategy on `PandasData`", empty_seconds, max_ratio)

    seconds, empty_seconds = measure_best_seconds(
        partial(run_cerebro, sp.feed, prices, sp.VotingStrategy, False, experts=experts),
        partial(run_cerebro, sp.feed, prices, bt.Strategy, False),
        repeats=3,
    )
    yield RatioRow(
        "The same with `expected-return`", seconds, "an empty strategy on `sp.feed`", empty_seconds
    )

    prices = random_walk(BAR_COUNT)
    job = partial(run_cerebro, sp.feed, prices, sp.VotingStrategy, rule="adaptive")
    experts = sp.IndicatorExperts(build_stock_indicators)
    stock_job = partial(
        run_cerebro, create_pandas_feed, prices, sp.VotingStrategy, experts=experts, rule="adaptive"
    )
    np.testing.assert_allclose(job(), stock_job(), rtol=1e-9)
    seconds, stock_seconds = measure_best_seconds(job, stock_job, repeats=3, warm_up=False)
    reference = "the same signals from stock indicators"
    yield RatioRow("A run with `MarketExperts`", seconds, reference, stock_seconds, 1 / 3)


def benchmark_cerebro_growth():
    jobs = [
        partial(run_cerebro, sp.feed, prices, sp.VotingStrategy, False, experts=experts)
        for prices, experts in map(simulate_trends, (5000, 50_000))
    ]
    short_seconds, long_seconds = measure_best_seconds(*jobs, repeats=2, warm_up=False)
    work = "A run with `runonce=False`, 50,000 bars"
    yield RatioRow(work, long_seconds, "5,000 bars", short_seconds, MAX_GROWTH)


def benchmark_cerebro_portfolio():
    cash = 1e8
    prices = {f"S{seed}": random_walk(1000, seed) for seed in range(50)}
    settings = {"portfolio": "top:n=10", "rebalance": "weekly"}
    expected = sp.compare(prices, rules="expected-return", **settings)

    def compute_wealth(create_feed, strategy, **params):
        cerebro = bt.Cerebro(stdstats=False)
        cerebro.broker.setcash(cash)
        cerebro.broker.setcommission(commission=0.0002)
        for name, frame in prices.items():
            cerebro.adddata(create_feed(frame), name=name)
        cerebro.addstrategy(strategy, **params)
        cerebro.run()
        return cerebro.broker.getvalue() / cash

    job = partial(compute_wealth, sp.feed, sp.PortfolioStrategy, **settings)
    targets = expected.targets().to_numpy().tolist()
    stock_job = partial(compute_wealth, create_pandas_feed, GivenTargetsStrategy, targets=targets)
    np.testing.assert_allclose(job(), expected.wealth.iloc[-1, 0], rtol=1e-9)
    np.testing.assert_allclose(stock_job(), expected.wealth.iloc[-1, 0], rtol=0.03)
    seconds, stock_seconds = measure_best_seconds(job, stock_job, repeats=2, warm_up=False)
    work = "A Cerebro with 50 feeds of 1,000 bars, weekly, learning included"
    yield RatioRow(work, seconds, "`order_target_percent` on `PandasData`", stock_seconds, 1 / 2)
