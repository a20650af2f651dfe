"""How a sweep's time and memory grow with its cells. Each sweep includes the verdict."""

from functools import partial
from tempfile import TemporaryDirectory

import numpy as np

import sp_strategy as sp
from benchmarks.timing import MAX_GROWTH, RatioRow, UsageRow, measure_best_seconds, measure_command

OTHER_AXES = {"band": np.linspace(0, 0.9, 10), "fee_bps": [1, 2], "bins": [3, 4, 5, 6, 8]}
CELLS_PER_ETA = 100


def build_grid(cell_count):
    return {"eta": np.linspace(0.01, 0.5, cell_count // CELLS_PER_ETA), **OTHER_AXES}


def run_sweep(cell_count):
    result = sp.sweep(sp.sample_prices(), rules="weighted-majority", grid=build_grid(cell_count))
    assert len(result.table) == result.verdict.tried == cell_count


def benchmark_sweep():
    jobs = [partial(run_sweep, cell_count) for cell_count in (1000, 10_000)]
    small_seconds, large_seconds = measure_best_seconds(*jobs, repeats=2, warm_up=False)
    yield RatioRow("`sweep`, 10,000 cells", large_seconds, "1,000 cells", small_seconds, MAX_GROWTH)


def benchmark_large_sweep():
    usages = []
    for cell_count in (10_000, 100_000):
        axes = [
            f"--grid={key}={','.join(map(str, values))}" for key, values in build_grid(cell_count).items()
        ]
        with TemporaryDirectory() as directory:
            usages.append(measure_command("sweep", "--rule", "weighted-majority", *axes, "--out", directory))
    yield UsageRow("`sweep --out`, 100,000 cells", usages[1], tenth_usage=usages[0])
