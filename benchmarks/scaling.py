"""Library calls on ten times the bars or experts."""

from functools import partial

import sp_strategy as sp
from benchmarks.aggregation import simulate_ballots
from benchmarks.commands import simulate_minute_bars
from benchmarks.engine import simulate_positions
from benchmarks.timing import MAX_GROWTH, RatioRow, measure_best_seconds


def benchmark_growth():
    job_pairs = {
        ("`compare`, fast engine, 200,000 bars", "20,000 bars"): [
            partial(sp.compare, simulate_minute_bars(count), engine="fast") for count in (200_000, 20_000)
        ],
        ("`backtest_positions`, 1,000 columns, 50,000 bars", "5,000 bars"): [
            partial(sp.backtest_positions, simulate_minute_bars(count), simulate_positions(0.05, count, 1000))
            for count in (50_000, 5000)
        ],
        ("`aggregate`, `adaptive`, 10,000 experts, 500 rounds", "1,000 experts"): [
            partial(sp.aggregate, simulate_ballots(500, count), "adaptive") for count in (10_000, 1000)
        ],
    }
    for (work, reference), jobs in job_pairs.items():
        large_seconds, small_seconds = measure_best_seconds(*jobs, repeats=2)
        yield RatioRow(work, large_seconds, reference, small_seconds, MAX_GROWTH)
