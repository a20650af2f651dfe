"""The time and memory of the largest jobs, each against a tenth of its size. Linux only."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.commands import simulate_minute_bars
from benchmarks.timing import GIGABYTE, Usage, UsageRow, measure_command
from tests.markets import random_walk

MAX_ADDRESS_SPACE = 4 * GIGABYTE
REPORT_COMMAND = ("compare", "--engine", "fast", "--out")
TOP_OPTIONS = ("--rule", "expected-return", "--portfolio", "top:n=100")
OPTIMAL_OPTIONS = ("--rule", "expected-return", "--portfolio", "optimal", "--rebalance", "weekly")


def write_stocks(directory, stock_count):
    """Write a long Parquet file of 5,000 whole bars a stock, and return the command's arguments for it."""
    index = pd.bdate_range("2001", periods=5000, name="date")
    frames = {f"S{seed}": random_walk(len(index), seed, index) for seed in range(stock_count)}
    pd.concat(frames, names=["ticker"]).reset_index().to_parquet(directory / "stocks.parquet")
    return [directory / "stocks.parquet"]


def write_bars(directory, bar_count):
    simulate_minute_bars(bar_count).to_parquet(directory / "bars.parquet")
    return [directory / "bars.parquet"]


def write_signals(directory, signal_count):
    index = simulate_minute_bars(10_000).index
    values = np.random.default_rng(0).standard_normal((len(index), signal_count), np.float32)
    pd.DataFrame(values, index).add_prefix("s").to_parquet(directory / "signals.parquet")
    return [*write_bars(directory, len(index)), "--signals", directory / "signals.parquet"]


def measure_sizes(write_inputs, size, commands, max_address_space=None):
    """Yield a row for each command, on inputs of `size` and of a tenth of it.

    Args:
        write_inputs: Takes a directory and a size, and returns the arguments that name its files.
        size: The full size.
        commands: By the row's label, the command's arguments and its target `Usage`. A final `--out` gets a
            temporary directory.
        max_address_space: The limit on each process, in bytes.
    """
    with TemporaryDirectory() as small_directory, TemporaryDirectory() as large_directory:
        inputs = [write_inputs(Path(small_directory), size // 10), write_inputs(Path(large_directory), size)]
        for work, (arguments, target) in commands.items():
            if arguments[-1] == "--out":
                arguments = (*arguments, Path(large_directory, "out"))
            tenth_usage, usage = (
                measure_command(*arguments, *files, max_address_space=max_address_space) for files in inputs
            )
            yield UsageRow(work, usage, target, tenth_usage)


def benchmark_many_stocks():
    commands = {
        "`compare`, 3,000 stocks x 5,000 bars, daily, `top:n=100`": (
            ("compare", *TOP_OPTIONS),
            Usage(20, 2 * GIGABYTE),
        ),
        "The same with `optimal`, weekly": (("compare", *OPTIMAL_OPTIONS), Usage(60)),
    }
    yield from measure_sizes(write_stocks, 3000, commands)


def benchmark_stock_limit():
    work = "`compare`, 5,000 stocks x 5,000 bars, daily, `top:n=100`"
    yield from measure_sizes(write_stocks, 5000, {work: (("compare", *TOP_OPTIONS), Usage())})


def benchmark_bar_limit():
    commands = {"`signal`, 3,840,000 bars": (("signal",), Usage())}
    yield from measure_sizes(write_bars, 3_840_000, commands, MAX_ADDRESS_SPACE)
    commands = {"`compare --out`, 3,840,000 bars": (REPORT_COMMAND, Usage(peak_bytes=MAX_ADDRESS_SPACE))}
    yield from measure_sizes(write_bars, 3_840_000, commands)


def benchmark_signal_limit():
    commands = {
        "`compare --out`, 10,000 signals x 10,000 bars": (REPORT_COMMAND, Usage()),
        "`signal`, the same": (("signal",), Usage()),
    }
    yield from measure_sizes(write_signals, 10_000, commands, MAX_ADDRESS_SPACE)
