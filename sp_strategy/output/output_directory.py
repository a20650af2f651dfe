"""Writing a run's files into an output directory, in place of the previous run's and of nothing else.

A manifest in the directory holds the SHA-256 digest of each file that this package wrote there. A file
is replaced or removed only while it still has such a digest.
"""

import hashlib
import json
import os
import shutil
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

lazy from filelock import FileLock, Timeout

from sp_strategy.core.errors import InputError
from sp_strategy.core.files import PathLike
from sp_strategy.output.unlisted_files import find_unlisted_results

type Content = str | bytes | Callable[[Path], Any]
"""A file's text or bytes, or a function that writes it to the given path."""
type Manifest = dict[str, dict[str, list[str]]]
"""By run type and file name, the digests that the file may have: two while it is being replaced."""

MANIFEST_NAME = ".sp-strategy-manifest.json"
MANIFEST_FORMAT = 1
BACKUP_DIRECTORY = "earlier-release"
RUN_TYPES = ("report", "sweep")
"""A directory holds at most one run of each type. `compare`, `paper` and `aggregate` are all reports."""
_STAGING_DIRECTORY = ".sp-strategy-staging"
_WRITE_LOCK = ".sp-strategy-lock"
_WRITE_LOCK_TIMEOUT_SECONDS = 60


def write_results(
    output_directory: PathLike, files: Mapping[str, Content], run_type: str = "report", append: bool = False
) -> None:
    """Write a run's files, and remove those of the previous run of its type.

    An error leaves the previous run whole. If the process is killed, the directory holds some of one
    run's files and none of the other's, and the last of `files` is there only if all of them are.

    Args:
        output_directory: Where to write. It is created if it is absent.
        files: Each file's content, by name.
        run_type: One of `RUN_TYPES`.
        append: If true, `files` are added to the run that is already there.

    Raises:
        InputError: If a name is taken by a file that this package did not write, or that has been edited.
    """
    directory = as_output_directory(output_directory)
    staging = directory / _STAGING_DIRECTORY
    with ExitStack() as stack:
        stack.enter_context(lock_file(directory / _WRITE_LOCK, "run", _WRITE_LOCK_TIMEOUT_SECONDS))
        check_replaceable(directory, files)
        shutil.rmtree(staging, ignore_errors=True)  # left by a killed process
        stack.callback(shutil.rmtree, staging, ignore_errors=True)
        new_digests = _stage_files(staging / "new", files)

        manifest = _read_manifest(directory)
        if run_type not in manifest:
            manifest[run_type] = _back_up_unlisted_results(directory, run_type)
        listed = manifest[run_type]
        kept_digests = {}
        old_names = list(files)[::-1]
        if append:
            kept_digests = listed
        else:
            old_names += [name for name in listed if _has_listed_digest(directory, name, listed)]
        pending_digests = {name: [*listed.get(name, ()), *digests] for name, digests in new_digests.items()}
        _write_manifest(directory, manifest | {run_type: listed | pending_digests})
        _swap_files(directory, staging, list(dict.fromkeys(old_names)), list(files))
        _write_manifest(directory, manifest | {run_type: kept_digests | new_digests})


def check_replaceable(output_directory: PathLike, names: Collection[str]) -> None:
    """Raise `InputError` unless each of `names` in `output_directory` is absent or an earlier result."""
    directory = as_output_directory(output_directory)
    for name in names:
        path = directory / name
        if os.path.lexists(path) and get_run_type(path) is None:
            raise _make_foreign_file_error(path)


def get_run_type(path: Path) -> str | None:
    """Return the type of the run that wrote `path`, or None if none did or the file has been edited."""
    manifest = _read_manifest(path.parent)
    for run_type in RUN_TYPES:
        if run_type not in manifest:
            if path.name in find_unlisted_results(path.parent, run_type):
                return run_type
        elif _has_listed_digest(path.parent, path.name, manifest[run_type]):
            return run_type
    return None


@contextmanager
def lock_file(path: Path, holder: str, timeout_seconds: float = 0) -> Iterator[None]:
    """Hold an exclusive lock, which the operating system releases if the process is killed.

    Args:
        path: The lock file, in the directory that it guards. It is removed afterwards.
        holder: What else might hold the lock, for the error message.
        timeout_seconds: How long to wait for the lock before raising `InputError`.
    """
    lock = FileLock(path)
    try:
        lock.acquire(timeout=timeout_seconds)
    except Timeout:
        raise InputError(
            f"another {holder} is running in {path.parent}; wait for it, or choose another output directory"
        ) from None
    try:
        yield
    finally:
        with suppress(OSError):
            path.unlink()
        lock.release()


def as_output_directory(output_directory: PathLike) -> Path:
    """Return `output_directory` as a path, or raise `InputError` if it cannot be a directory."""
    if not isinstance(output_directory, str | os.PathLike):
        raise InputError(f"the output directory is {output_directory!r}; give a path")
    directory = Path(output_directory)
    if directory.is_file():
        raise InputError(f"{directory} is a file; give a directory for the results")
    return directory


def _make_foreign_file_error(path: Path) -> InputError:
    return InputError(
        f"{path} is not one of our results, or has been edited; move it, or choose another output directory"
    )


def _stage_files(directory: Path, files: Mapping[str, Content]) -> dict[str, list[str]]:
    """Write `files` into a new `directory`, and return their manifest entries."""
    directory.mkdir(parents=True)
    for name, content in files.items():
        if isinstance(content, str):
            (directory / name).write_text(content, encoding="utf-8", newline="\n")
        elif isinstance(content, bytes):
            (directory / name).write_bytes(content)
        else:
            content(directory / name)
    return {name: [_compute_file_digest(directory / name)] for name in reversed(list(files))}


def _swap_files(directory: Path, staging: Path, old_names: list[str], new_names: list[str]) -> None:
    """Move every old file out before any new one moves in. An error undoes the moves."""
    (staging / "old").mkdir()
    moves = [(directory / name, staging / "old" / name) for name in old_names if (directory / name).exists()]
    moves += [(staging / "new" / name, directory / name) for name in new_names]
    with ExitStack() as rollback:
        for source, target in moves:
            source.replace(target)
            rollback.callback(target.replace, source)
        rollback.pop_all()


def _back_up_unlisted_results(directory: Path, run_type: str) -> dict[str, list[str]]:
    """Copy the results of a release that wrote no manifest, and return manifest entries for them.

    They are recognised by their headers alone, so one may hold a user's edits.
    """
    names = find_unlisted_results(directory, run_type)
    digests = {name: [_compute_file_digest(directory / name)] for name in names}
    for name in names:
        backup = directory / BACKUP_DIRECTORY / name
        if os.path.lexists(backup) and not _has_listed_digest(backup.parent, name, digests):
            raise _make_foreign_file_error(backup)
        backup.parent.mkdir(exist_ok=True)
        scratch = shutil.copy2(directory / name, directory / _STAGING_DIRECTORY / name)
        Path(scratch).replace(backup)
    return digests


def _has_listed_digest(directory: Path, name: str, digests: Mapping[str, list[str]]) -> bool:
    path = directory / name
    if name not in digests or path.name != name or path.is_symlink() or not path.is_file():
        return False
    return _compute_file_digest(path) in digests[name]


def _compute_file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _read_manifest(directory: Path) -> Manifest:
    path = directory / MANIFEST_NAME
    if not path.exists():
        return {}
    try:
        document = json.loads(path.read_text(encoding="utf-8"))
        if document["format"] <= MANIFEST_FORMAT:
            return {
                run_type: {name: list(digests) for name, digests in files.items()}
                for run_type, files in document["runs"].items()
            }
    except ValueError, KeyError, TypeError, AttributeError:
        raise _make_foreign_file_error(path) from None
    raise InputError(
        f"{path} has format {document['format']}, from a later version; upgrade, or choose another "
        "output directory"
    )


def _write_manifest(directory: Path, manifest: Manifest) -> None:
    scratch = directory / _STAGING_DIRECTORY / MANIFEST_NAME
    scratch.write_text(json.dumps({"format": MANIFEST_FORMAT, "runs": manifest}, indent=2), encoding="utf-8")
    scratch.replace(directory / MANIFEST_NAME)
