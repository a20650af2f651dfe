"""CPU time of StrategyExperts over that of the strategies' own Cerebros.

python -m benchmarks.user_strategies
"""

import gc
import time
from functools import partial

import backtrader as bt
import numpy as np

import sp_strategy as sp
from benchmarks.timing import RatioRow, measure_best_seconds
from sp_strategy.core.bars import Bars
from tests.markets import random_walk
from tests.plugin import user_strategies as user

CASES = [
    ("Crossover", user.Crossover, 1, 5000),
    ("Bracket", user.Bracket, 1, 5000),
    ("Signals", user.Signals, 1, 5000),
    ("EquityFilter, which reads an observer", user.EquityFilter, 1, 5000),
    ("NextOpen, which runs twice", user.NextOpen, 1, 5000),
    ("Crossover on each of 20 assets", user.Crossover, 20, 1000),
    ("Pairs", user.Pairs, 2, 5000),
    ("Rotation among 20 assets", user.Rotation, 20, 1000),
]


def run_alone(strategy_class, frames, create_feed, stdstats):
    is_portfolio = strategy_class in (user.Pairs, user.Rotation)
    for group in [frames] if is_portfolio else [[frame] for frame in frames]:
        cerebro = bt.Cerebro(stdstats=stdstats, cheat_on_open=strategy_class is user.NextOpen)
        cerebro.broker.setcash(1e6)
        for frame in group:
            cerebro.adddata(create_feed(frame))
        cerebro.addstrategy(strategy_class)
        cerebro.run()


def run_as_expert(strategy_class, frames):
    assets = {f"S{index}": Bars.from_frame(frame) for index, frame in enumerate(frames)}
    experts = sp.StrategyExperts(strategy_class, cash=1e6)
    for name in assets:
        experts.for_asset(name, assets)


def measure_cpu_seconds(functions):
    """Return each function's least time in seven turns. Taking turns spreads the machine's noise over all."""
    durations = np.empty((7, len(functions)))
    for turn, index in np.ndindex(durations.shape):
        gc.collect()
        start = time.process_time()
        functions[index]()
        durations[turn, index] = time.process_time() - start
    return durations.min(axis=0)


def create_pandas_feed(frame):
    return bt.feeds.PandasData(dataname=frame)


def benchmark_strategy_experts():
    """The strategy's own Cerebro has the default observers, and the same fast feed."""
    for label, strategy_class, asset_count, bar_count in CASES:
        frames = [random_walk(bar_count, seed) for seed in range(asset_count)]
        seconds, alone_seconds = measure_best_seconds(
            partial(run_as_expert, strategy_class, frames),
            partial(run_alone, strategy_class, frames, sp.feed, True),
            repeats=2,
            warm_up=False,
        )
        yield RatioRow(f"`StrategyExperts`, {label}", seconds, "its own Cerebro", alone_seconds, 1.2)


if __name__ == "__main__":
    print("| Strategy | Seconds | Over PandasData | Over sp.feed | Over sp.feed, no observers |")
    for label, strategy_class, asset_count, bar_count in CASES:
        frames = [random_walk(bar_count, seed) for seed in range(asset_count)]
        setups = [(create_pandas_feed, True), (sp.feed, True), (sp.feed, strategy_class is user.EquityFilter)]
        runs = [partial(run_alone, strategy_class, frames, *setup) for setup in setups]
        seconds, *alone_seconds = measure_cpu_seconds([partial(run_as_expert, strategy_class, frames), *runs])
        ratios = seconds / np.array(alone_seconds)
        print(f"| {label} | {seconds:.2f} | " + " | ".join(f"{ratio:.2f}" for ratio in ratios) + " |")
