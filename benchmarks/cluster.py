"""One sweep with membership, `Regressor` and `optimal`, on threads and on local Dask workers."""

from time import perf_counter

import pandas as pd
lazy from distributed import Client, LocalCluster
lazy from sklearn.linear_model import Ridge

import sp_strategy as sp
from benchmarks.timing import RatioRow
from sp_strategy.sweeps.pools import LOOPBACK

GRID = {"portfolio.volatility": [0.05, 0.1], "rebalance": ["weekly", "monthly"], "fee_bps": [2, 10]}


def run_sweep(universe, **executor_options):
    """Return the result and its time."""
    start_time = perf_counter()
    result = sp.sweep(
        universe.prices,
        sp.SignalExperts(universe.signals),
        ["expected-return", sp.Regressor(Ridge())],
        GRID,
        portfolio="optimal",
        short=True,
        eligible=universe.members,
        groups=universe.sectors,
        **executor_options,
    )
    return result, perf_counter() - start_time


def benchmark_cluster():
    universe = sp.simulate_universe(stock_count=50)
    run_sweep(universe)
    expected, expected_seconds = run_sweep(universe, workers=1)
    for worker_count in (2, 3):
        with (
            LocalCluster(n_workers=worker_count, threads_per_worker=1, **LOOPBACK) as cluster,
            Client(cluster) as client,
        ):
            result, seconds = run_sweep(universe, scheduler=client)
        for name in ("table", "walk_forward", "picks"):
            pd.testing.assert_frame_equal(getattr(result, name), getattr(expected, name), check_exact=True)
        assert result.verdict == expected.verdict
        work = f"`sweep`, {len(result.table)} cells on 50 stocks, {worker_count} new Dask workers"
        yield RatioRow(work, seconds, "one thread, with identical results", expected_seconds)
