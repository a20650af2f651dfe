"""A directory that an earlier edition wrote, whose cells may have other numbers than today's."""

from collections.abc import Sequence
from pathlib import Path

from sp_strategy.core.errors import InputError

EDITION = 4
"""Raise it whenever the same inputs come to give a cell other numbers. The changelog lists them."""


def archive_edition(output_directory: Path, edition: int, names: Sequence[str]) -> Path:
    """Move an earlier edition's files, unchanged, into a subdirectory, and return that.

    Args:
        output_directory: The sweep's directory.
        edition: The edition that wrote it.
        names: The files, in the order to move them. With the checkpoint last, the next run finishes a
            move that was interrupted.
    """
    archive = output_directory / f"edition-{edition}"
    names = [name for name in names if (output_directory / name).exists()]
    for name in names:
        if (archive / name).exists():
            raise InputError(f"{archive / name} is in the way of an earlier edition's results; move it")
    archive.mkdir(exist_ok=True)
    for name in names:
        (output_directory / name).rename(archive / name)
    return archive
