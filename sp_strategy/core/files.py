"""Atomic file writes."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

PathLike = str | os.PathLike[str]


@contextmanager
def atomic_path(target: PathLike) -> Iterator[Path]:
    """Yield a scratch path, with the target's suffix, that replaces `target` once the block succeeds."""
    final = Path(target)
    final.parent.mkdir(parents=True, exist_ok=True)
    scratch = final.with_name(f".{uuid4().hex}{final.suffix}")
    try:
        yield scratch
        scratch.replace(final)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(target: PathLike, text: str) -> None:
    """Write `text` to the file `target` atomically, as UTF-8."""
    with atomic_path(target) as scratch:
        scratch.write_text(text, encoding="utf-8")
