"""Every figure in docs/speed.md: `make benchmark`, or `python -m benchmarks.speed [NAME...]`."""

import argparse
import os
import platform
from importlib.metadata import version

from benchmarks import (
    aggregation,
    cerebro,
    cluster,
    commands,
    engine,
    learning,
    limits,
    portfolios,
    scaling,
    sweeps,
    user_strategies,
)
from benchmarks.timing import MissingRequirementError

LIBRARIES = ("numpy", "pandas", "numba", "backtrader")
MODULES = (
    engine,
    portfolios,
    learning,
    aggregation,
    cerebro,
    user_strategies,
    commands,
    scaling,
    sweeps,
    cluster,
    limits,
)
BENCHMARKS = {
    name.removeprefix("benchmark_").replace("_", "-"): function
    for module in MODULES
    for name, function in vars(module).items()
    if name.startswith("benchmark_")
}
"""Each function named `benchmark_*` yields rows, after checking its answer against any peer's."""


def main():
    parser = argparse.ArgumentParser(description="Print the speed tables.")
    parser.add_argument("names", nargs="*", choices=BENCHMARKS, metavar="NAME", help=", ".join(BENCHMARKS))
    names = parser.parse_args().names or BENCHMARKS
    versions = ", ".join(f"{name} {version(name)}" for name in LIBRARIES)
    print(f"{os.process_cpu_count()} cores; Python {platform.python_version()}, {versions}")
    header = None
    missed_targets = []
    for name in names:
        try:
            for row in BENCHMARKS[name]():
                if header != row.HEADER:
                    header = row.HEADER
                    print(f"\n{header}")
                print(row, flush=True)
                if row.misses_target:
                    missed_targets.append(row)
        except (MissingRequirementError, ModuleNotFoundError) as error:
            header = None
            print(f"\nThe rest of `{name}` was not measured: {error}.")
    print(f"\n{len(missed_targets)} rows missed their targets.", *missed_targets, sep="\n")


if __name__ == "__main__":
    main()
