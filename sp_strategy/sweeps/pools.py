"""Where chunks run: on this machine's threads, or on a Dask cluster."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from importlib import import_module
from itertools import repeat
from pickle import loads
from typing import Any, Protocol
from uuid import uuid4

from sp_strategy.core.errors import InputError
from sp_strategy.core.version import __version__
from sp_strategy.sweeps.cache import SharedCache
from sp_strategy.sweeps.plan import Plan
from sp_strategy.sweeps.worker import Worker
lazy from sp_strategy.sweeps.serialization import serialize_plan

MAX_WORKERS = 1024
LOCAL = "local"
# Even with no dashboard a scheduler serves HTTP, by default on a fixed port.
LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
CONNECT_TIMEOUT_SECONDS = 10
_MIN_CLUSTER_BUFFER = 32
"""The fewest tasks in flight, which leaves some for workers that join later."""

_remote_workers = SharedCache[str, Worker](1)


class MapChunks(Protocol):
    """Calls a method of `Worker` as `map` would, in order, with a bounded number of calls in flight."""

    def __call__[Result](
        self, method: Callable[..., Result], *arguments: Iterable[Any]
    ) -> Iterator[Result]: ...


def open_executor(
    plan: Plan, worker: Worker, worker_count: int | None, scheduler: Any
) -> AbstractContextManager[MapChunks]:
    """Start threads or connect to a cluster.

    Args:
        plan: The sweep, which is sent once to each of a cluster's workers.
        worker: This process's worker, which threads share.
        worker_count: The number of threads or local processes; by default one for each core.
        scheduler: None for threads, "local", a Dask scheduler's address, or a `distributed.Client`.
    """
    worker_count = worker_count or os.process_cpu_count() or 1
    if scheduler is None:
        return _open_threads(worker, worker_count)
    return _open_cluster(plan, worker_count, scheduler)


@contextmanager
def _open_threads(worker: Worker, thread_count: int) -> Iterator[MapChunks]:
    """The kernels release the GIL, and threads need neither start-up time nor a `__main__` guard."""
    executor = ThreadPoolExecutor(thread_count)

    def map_chunks[Result](method: Callable[..., Result], *arguments: Iterable[Any]) -> Iterator[Result]:
        return executor.map(partial(method, worker), *arguments, buffersize=2 * thread_count)

    try:
        yield map_chunks
    finally:
        executor.shutdown(cancel_futures=True)


@contextmanager
def _open_cluster(plan: Plan, process_count: int, scheduler: Any) -> Iterator[MapChunks]:
    with ExitStack() as stack:
        client = _connect_client(scheduler, process_count, stack)
        # A task's result, unlike scattered data, is computed again if its worker dies.
        serialized_plan = client.submit(bytes, serialize_plan(plan), pure=False)
        executor = client.get_executor(pure=False)
        stack.callback(executor.shutdown, wait=False)
        sweep_id = uuid4().hex

        def map_chunks[Result](method: Callable[..., Result], *arguments: Iterable[Any]) -> Iterator[Result]:
            function = partial(_call_remote_worker, __version__, sweep_id, method)
            buffer_size = max(4 * sum(client.nthreads().values()), _MIN_CLUSTER_BUFFER)
            # Dask's own map submits every task at once.
            return Executor.map(
                executor, function, repeat(serialized_plan), *arguments, buffersize=buffer_size
            )

        yield map_chunks


def _connect_client(scheduler: Any, process_count: int, stack: ExitStack) -> Any:
    try:
        distributed = import_module("distributed")
    except ImportError:
        raise InputError("a scheduler needs Dask; run pip install 'sp-strategy[cluster]'") from None
    if isinstance(scheduler, distributed.Client):
        return scheduler
    if scheduler == LOCAL:
        cluster = distributed.LocalCluster(n_workers=process_count, threads_per_worker=1, **LOOPBACK)
        scheduler = stack.enter_context(cluster)
    try:
        if isinstance(scheduler, str):  # a client that is given a malformed address hangs on closing
            distributed.comm.get_address_host_port(scheduler)
        client = distributed.Client(scheduler, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except OSError, ValueError, TypeError, NotImplementedError:
        raise InputError(
            f"no Dask scheduler answers at {scheduler!r}; start one with 'dask scheduler' and give its "
            f"address as tcp://HOST:PORT, or give {LOCAL!r}"
        ) from None
    return stack.enter_context(client)


def _call_remote_worker(
    version: str, sweep_id: str, method: Callable[..., Any], serialized_plan: bytes, *arguments: Any
) -> Any:
    """Run a task. A process keeps the latest sweep's worker between tasks, and with it the forecasts."""
    if version != __version__:
        raise InputError(f"a worker has sp-strategy {__version__}; install {version} on every worker")
    return method(_remote_workers.get(sweep_id, lambda: Worker(loads(serialized_plan))), *arguments)
