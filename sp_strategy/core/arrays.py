"""Array types, and the decorators that compile loops with numba."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, Self, cast
from zlib import crc32

import numba
import numpy as np
from numba.extending import register_jitable
from numpy.typing import ArrayLike, NDArray

from sp_strategy.core.version import __version__

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]
Bits = NDArray[np.uint8]
Signs = NDArray[np.int8]
AnyArray = NDArray[Any]

_NUMBA_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "no_cfunc_wrapper": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "nsz"},
}


def compile_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a loop that Python calls, and cache it on disk.

    Sums may be reordered so that they vectorise. NaN keeps its meaning, but `np.isfinite` of a sum is
    always true: compare its size with infinity instead.
    """
    # numba's cache outlives an upgrade. It does not detect a change to a helper in another file, and it
    # crashes on an entry that names a renamed class.
    checksum = _compute_checksum(function.__code__.co_filename)
    function.__qualname__ += f"_{__version__.replace('.', '_')}_{checksum:x}"
    kernel: Any = numba.njit(**_NUMBA_OPTIONS)(function)
    if not numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        with suppress(RuntimeError):  # no directory is writable, so each run compiles again
            kernel.enable_caching()
    return cast(Function, kernel)


@cache
def _compute_checksum(path: str) -> int:
    return crc32(Path(path).read_bytes())


def compile_helper[Function: Callable[..., Any]](function: Function) -> Function:
    """Make a function callable from kernels. It must allocate no arrays, and so compiles much faster."""
    return cast(Function, register_jitable(_nrt=False, forceinline=True, **_NUMBA_OPTIONS)(function))


@compile_helper
def select_branchless(condition: Any, if_true: float, if_false: float) -> float:
    """Choose between two values that are already computed, so that the enclosing loop can vectorise."""
    return if_true if condition else if_false


@compile_helper
def replace_nan(value: float, fallback: float) -> float:
    """Return `value`, or `fallback` if it is NaN."""
    return fallback if np.isnan(value) else value


def as_float_array(values: ArrayLike) -> Floats:
    """Convert to a writable, C-ordered float array. Any other layout makes numba compile a kernel again."""
    return np.require(values, np.float64, ["C", "W", "E"])


class Immutable:
    """Data that never changes, so that a deep copy of its owner shares it."""

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def get_digest_parts(self) -> list[Any] | None:
        """Return the values that identify this object, or None if all its attributes do."""
        return None
