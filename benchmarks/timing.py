"""Timing, and the rows of the speed tables."""

import os
import pickle
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

GIGABYTE = 10**9
MAX_GROWTH = 12
"""The largest factor by which time or memory may grow for ten times the size."""
DATA_DIRECTORY = Path(os.environ.get("BENCHMARK_DATA", Path(__file__).parents[2] / "shared/data"))
"""Holds the third-party S&P 500 files, which the repository does not include."""


class MissingRequirementError(Exception):
    """A benchmark's peer or data file is not installed."""


class RatioRow(NamedTuple):
    """Two times from one run. `max_ratio` is the largest first-to-second ratio that is on target."""

    work: str
    seconds: float
    reference: str
    reference_seconds: float
    max_ratio: float = float("inf")

    HEADER = "| Work | Time | Against | Its time | Ratio |\n|---|--:|---|--:|---|"

    @property
    def misses_target(self):
        return self.seconds > self.max_ratio * self.reference_seconds

    def __str__(self):
        ratio = self.seconds / self.reference_seconds
        ratio_text = f"{ratio:.2f}x the time"
        if ratio < 0.5:
            ratio_text = f"{1 / ratio:.3g}x faster"
        return (
            f"| {self.work} | {format_seconds(self.seconds)} | {self.reference} | "
            f"{format_seconds(self.reference_seconds)} | {ratio_text} |"
        )


class Usage(NamedTuple):
    """A process's wall-clock time and peak resident memory."""

    seconds: float = float("inf")
    peak_bytes: float = float("inf")


class UsageRow(NamedTuple):
    """A command's `usage`, the most that is on `target`, and its usage at a tenth of the size if measured."""

    work: str
    usage: Usage
    target: Usage = Usage()
    tenth_usage: Usage | None = None

    HEADER = "| Work | Time | Memory | Against a tenth of the size |\n|---|--:|--:|---|"

    @property
    def misses_target(self):
        limits = [self.target]
        if self.tenth_usage is not None:
            limits.append([MAX_GROWTH * value for value in self.tenth_usage])
        return any(value > bound for limit in limits for value, bound in zip(self.usage, limit, strict=True))

    def __str__(self):
        seconds, peak_bytes = self.usage
        growth = ""
        if self.tenth_usage is not None:
            growth = (
                f"{seconds / self.tenth_usage.seconds:.1f}x the time, "
                f"{peak_bytes / self.tenth_usage.peak_bytes:.1f}x the memory"
            )
        return f"| {self.work} | {format_seconds(seconds)} | {peak_bytes / GIGABYTE:.2f} GB | {growth} |"


def format_seconds(seconds):
    if seconds >= 1:
        return f"{seconds:.3g} s"
    return f"{seconds * 1e3:.3g} ms"


def measure_seconds(job):
    start_time = time.perf_counter()
    job()
    return time.perf_counter() - start_time


def measure_best_seconds(*jobs, repeats=5, warm_up=True):
    """Return each job's least time. The jobs are interleaved, so that a change of load affects all alike."""
    if warm_up:
        for job in jobs:
            job()
    times = [[measure_seconds(job) for job in jobs] for _ in range(repeats)]
    return [min(job_times) for job_times in zip(*times, strict=True)]


def run_python(*arguments, env=None):
    """Run a new interpreter, and return its output."""
    process = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, env=env)
    if process.returncode:
        raise RuntimeError(f"{arguments} failed: {process.stderr[-3000:]}")
    return process.stdout


def measure_command(*arguments, max_address_space=None):
    """Return the `Usage` of an `sp-strategy` command in a new interpreter. Linux only."""
    code = "import resource, sys; "
    if max_address_space is not None:
        code += f"resource.setrlimit(resource.RLIMIT_AS, ({max_address_space}, {max_address_space})); "
    # A child's ru_maxrss starts at its parent's, and VmHWM does not.
    code += (
        "from sp_strategy.cli.main import main; status = main(sys.argv[1:]); "
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0]); sys.exit(status)"
    )
    start_time = time.perf_counter()
    output = run_python("-c", code, *arguments)
    return Usage(time.perf_counter() - start_time, 1024 * int(output.split()[-1]))


def get_data_path(name):
    """Return the path of the file `name` in `DATA_DIRECTORY`, which must exist."""
    if not (DATA_DIRECTORY / name).exists():
        raise MissingRequirementError(f"{name} is missing; set BENCHMARK_DATA to its directory")
    return DATA_DIRECTORY / name


def run_external_peer(function_name, *arguments):
    """Call a function of `external_peers.py` in the interpreter `PEER_PYTHON`, and return its result."""
    interpreter = os.environ.get("PEER_PYTHON", "")
    if not Path(interpreter).is_file():
        raise MissingRequirementError("the peer needs Python 3.13; set PEER_PYTHON, as `make benchmark` does")
    with TemporaryDirectory() as directory:
        path = Path(directory, "call.pickle")
        path.write_bytes(pickle.dumps((function_name, arguments)))
        command = [interpreter, "-m", "benchmarks.external_peers", path]
        subprocess.run(command, check=True, cwd=Path(__file__).parents[1], stdout=subprocess.DEVNULL)
        return pickle.loads(path.read_bytes())
