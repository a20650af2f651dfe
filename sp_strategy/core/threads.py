"""Compiled work on all the cores."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor


def map_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], enabled: bool
) -> Iterator[Result]:
    """Yield each item's result in order, with only a few items and results in memory at once.

    Args:
        function: It gains only where it releases the GIL, as kernels do.
        items: They are drawn in the calling thread.
        enabled: If false, `function` also runs in the calling thread.
    """
    thread_count = os.process_cpu_count() or 1
    if not enabled or thread_count == 1:
        yield from map(function, items)
        return
    with ThreadPoolExecutor(thread_count) as executor:
        yield from executor.map(function, items, buffersize=2 * thread_count)
