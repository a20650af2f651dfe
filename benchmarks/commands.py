"""Commands in a new interpreter, and loaders, on small and large inputs."""

import compileall
import os
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

import sp_strategy as sp
from benchmarks.aggregation import simulate_ballots
from benchmarks.timing import MAX_GROWTH, RatioRow, measure_best_seconds, measure_seconds, run_python
from benchmarks.verdict import against_arch
from tests.markets import random_walk

SAMPLE_PATH = Path(__file__).parents[1] / "data/sp500.csv"
STOCK_SCRIPT = f"""
import backtrader as bt, pandas as pd
cerebro = bt.Cerebro()
prices = pd.read_csv({str(SAMPLE_PATH)!r}, index_col=0, parse_dates=True)
cerebro.adddata(bt.feeds.PandasData(dataname=prices))
cerebro.addstrategy(bt.strategies.MA_CrossOver)
cerebro.run()
"""


def create_command_job(*arguments, env=None):
    return partial(run_python, "-m", "sp_strategy", *arguments, env=env)


def simulate_minute_bars(bar_count):
    index = pd.date_range("2020-01-01", periods=bar_count, freq="min", name="date")
    return (random_walk(bar_count, index=index) ** 0.05).round(6)


def benchmark_startup():
    compileall.compile_dir(Path(sp.__file__).parent, quiet=2)
    seconds, import_seconds = measure_best_seconds(
        create_command_job("--help"), partial(run_python, "-c", "import pandas")
    )
    yield RatioRow("`--help`", seconds, "importing pandas", import_seconds, 1)
    seconds, script_seconds = measure_best_seconds(
        create_command_job("compare"), partial(run_python, "-c", STOCK_SCRIPT), repeats=2
    )
    reference = "three runs of a stock one-strategy script"
    yield RatioRow("`compare`, ten rows, warm", seconds, reference, 3 * script_seconds, 2)


def benchmark_first_run():
    with TemporaryDirectory() as directory:
        env = os.environ | {"NUMBA_CACHE_DIR": str(Path(directory, "cache"))}
        jobs = [
            create_command_job(name, "--out", Path(directory, name), env=env) for name in ("paper", "compare")
        ]
        first_seconds, warm_seconds = (sum(map(measure_seconds, jobs)) for _ in range(2))
    yield RatioRow(
        "The first `paper` and `compare` after an install", first_seconds, "a warm pair", warm_seconds, 2
    )


def benchmark_verdict():
    def measure_run():
        results = []
        compare_seconds = measure_seconds(lambda: results.append(sp.compare(sp.sample_prices())))
        return measure_seconds(lambda: (results[0].verdict, results[0].evidence)), compare_seconds

    seconds, compare_seconds = min(measure_run() for _ in range(3))
    yield RatioRow(
        "The verdict and each row's evidence", seconds, "`compare` in process", compare_seconds, 0.1
    )


def benchmark_arch():
    times = against_arch()
    work = "The verdict, 1,000 strategies x 5,000 bars x 1,000 resamples"
    yield RatioRow(work, times.seconds, "arch's `SPA`", times.arch_seconds, 1 / 20)


def benchmark_large_csv():
    with TemporaryDirectory() as directory:
        path = Path(directory, "prices.csv")
        simulate_minute_bars(1_000_000).to_csv(path)
        seconds, pandas_seconds = measure_best_seconds(
            partial(sp.load_prices, path), partial(pd.read_csv, path, parse_dates=["date"]), repeats=2
        )
    yield RatioRow("`load_prices`, a million rows", seconds, "`read_csv` with dates", pandas_seconds, 3)


def benchmark_commands():
    """Each command and loader on 50,000 bars or 50 stocks, against a tenth of that."""
    with TemporaryDirectory() as small_directory, TemporaryDirectory() as large_directory:
        small_jobs = create_jobs(Path(small_directory), 5000)
        for work, job in create_jobs(Path(large_directory), 50_000).items():
            repeats = 3 if work.startswith("`load_") else 1
            small_seconds, seconds = measure_best_seconds(small_jobs[work], job, repeats=repeats)
            yield RatioRow(work, seconds, "a tenth of the size", small_seconds, MAX_GROWTH)


def create_jobs(directory, bar_count):
    """Write input files of `bar_count` bars in `directory`, and return the jobs on them by name."""
    prices, signals, ballots, stocks = (
        directory / f"{name}.csv" for name in ("prices", "signals", "ballots", "universe")
    )
    frame = simulate_minute_bars(bar_count)
    frame.to_csv(prices)
    frame.to_parquet(directory / "prices.parquet")
    pd.DataFrame({f"s{lag}": frame["close"].pct_change(lag) for lag in range(1, 31)}).round(8).to_csv(signals)
    simulate_ballots(bar_count, 10).to_frame().round(4).to_csv(ballots, index=False)
    closes = {f"S{seed}": random_walk(1000, seed)["close"] for seed in range(bar_count // 1000)}
    pd.DataFrame(closes).to_csv(stocks)
    fast = ("--engine", "fast")
    commands = {
        "`paper --engine fast`, all the bars": ("paper", prices, "--days", bar_count, *fast),
        "`compare --engine fast`": ("compare", prices, *fast),
        "`compare --engine fast --signals --out`": (
            *("compare", prices, *fast),
            *("--signals", signals, "--out", directory / "signals"),
        ),
        "`compare` on the stocks": ("compare", stocks),
        "`compare --portfolio top:n=2 --out` on them": (
            *("compare", stocks),
            *("--portfolio", "top:n=2", "--out", directory / "top"),
        ),
        "`signal`": ("signal", prices),
        "`aggregate --rule all`": ("aggregate", ballots, "--rule", "all"),
        "`audit adaptive`": ("audit", "adaptive", prices),
    }
    return {
        "`load_prices`, CSV": partial(sp.load_prices, prices),
        "`load_prices`, Parquet": partial(sp.load_prices, directory / "prices.parquet"),
        "`load_signals`, 30 columns": partial(sp.load_signals, signals),
        "`load_ballots`, 10 experts": partial(sp.load_ballots, ballots),
        "`load_universe`, 1,000 bars a stock": partial(sp.load_universe, stocks),
    } | {work: create_command_job(*arguments) for work, arguments in commands.items()}
