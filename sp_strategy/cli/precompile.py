"""A first run's compilation: a notice for the user, and a second process that shares the work.

numba compiles on one core. The second process compiles the kernels that a command needs last, and leaves
them in numba's cache.
"""

import atexit
import gc
import logging
import os
import subprocess
import sys
from time import monotonic
from typing import Any

from numba.core.event import Listener
lazy import pandas as pd

lazy import sp_strategy as sp

COMPILE_NOTICE_SECONDS = 1.0


class CompileListener(Listener):
    """Handles numba's compile events, which it sends only for a function that is not in its cache.

    Args:
        precompiles: Whether to start the second process when the first kernel compiles.
    """

    def __init__(self, precompiles: bool) -> None:
        self._precompiles = precompiles and (os.cpu_count() or 1) > 1
        self._first_compile_time: float | None = None
        self._has_notified = False

    def on_start(self, event: Any) -> None:
        kernel = event.data["dispatcher"]
        if not (kernel.py_func.__module__ or "").startswith("sp_strategy."):
            return
        self._first_compile_time = self._first_compile_time or monotonic()
        if self._precompiles and kernel.stats.cache_path:
            self._precompiles = False
            _start_precompile_process()

    def on_end(self, event: Any) -> None:
        if self._has_notified or self._first_compile_time is None:
            return
        if monotonic() - self._first_compile_time > COMPILE_NOTICE_SECONDS:
            self._has_notified = True
            logging.getLogger("sp_strategy").warning("Compiling for this machine, which takes some seconds.")


def _start_precompile_process() -> None:
    null = subprocess.DEVNULL
    process = subprocess.Popen([sys.executable, "-P", "-m", __name__], stdin=null, stdout=null, stderr=null)
    atexit.register(process.wait)
    atexit.register(process.kill)  # the last to be registered runs first


def _compile_late_kernels() -> None:
    sp.aggregate(pd.DataFrame({"round": [1], "expert": "a", "vote": 1}), "expected-return")
    # `paper` leaves time for the experts' kernels too, which the first `compare` then finds in the cache.
    result = sp.compare(sp.sample_prices().tail(100), rules="expected-return", engine="fast")
    result.diagnostics()
    str(result)


if __name__ == "__main__":
    gc.disable()
    _compile_late_kernels()
