"""Finished chunks on disk."""

import json
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from sp_strategy.core.errors import InputError
from sp_strategy.core.files import atomic_path, write_text
from sp_strategy.core.fingerprint import compute_digest
from sp_strategy.execution.metrics import METRICS, Columns
from sp_strategy.output.output_directory import check_replaceable
from sp_strategy.sweeps.accounts import concatenate_columns
from sp_strategy.sweeps.checkpoint_migration import EDITION, archive_edition
from sp_strategy.sweeps.plan import Plan
from sp_strategy.sweeps.worker import BEST_EXPERT_METRICS

FORMAT = 3
CHECKPOINT_DIRECTORY = "sweep-checkpoint"
_MANIFEST_NAME = "manifest.json"
_RESTART_ADVICE = "choose another output directory, or delete the sweep's files there to start again"


class Checkpoint:
    """A manifest of the inputs, and for each chunk a file that is either whole or absent.

    It refuses a directory in which it would mix two sweeps, or replace a file that no sweep wrote.

    Args:
        output_directory: The sweep's directory.
        plan: The sweep.
        fingerprints: A digest of each kind of input.
        output_names: The files that the sweep will write beside the checkpoint.

    Attributes:
        chunks: The plan's ranges of columns.
        notes: What the user should know about the directory's earlier contents.
    """

    def __init__(
        self,
        output_directory: Path,
        plan: Plan,
        fingerprints: dict[str, str],
        output_names: Sequence[str] = (),
    ) -> None:
        self.chunks = plan.split_into_chunks()
        self.notes: list[str] = []
        self._directory = output_directory / CHECKPOINT_DIRECTORY
        self._input_digest = compute_digest((EDITION, fingerprints))
        self._manifest: dict[str, Any] = {
            "format": FORMAT,
            "edition": EDITION,
            "inputs": fingerprints,
            "cells": plan.cell_count,
            "cells_per_column": plan.cost_count,
            "bars": len(plan.market.dates),
        }
        if (self._directory / _MANIFEST_NAME).exists():
            edition = self._check_stored_manifest()
            check_replaceable(output_directory, output_names)
            if edition == EDITION:
                return
            archive = archive_edition(output_directory, edition, [*output_names[::-1], CHECKPOINT_DIRECTORY])
            self.notes.append(
                f"An earlier version's results, whose figures may differ, are now in {archive}."
            )
        # A name that starts with a dot is what a killed write leaves.
        for path in (*(output_directory / name for name in output_names), *self._directory.glob("[!.]*")):
            if path.exists():
                raise InputError(
                    f"{path} is not from this sweep; move it, or choose another output directory"
                )

    def has_chunk(self, columns: range) -> bool:
        """Return whether the chunk of `columns` is stored. A damaged file counts as absent."""
        try:
            return str(self.load_chunk(columns)["inputs"]) == self._input_digest
        except FileNotFoundError, BadZipFile, EOFError, KeyError, ValueError:
            return False

    def save_chunk(self, columns: range, arrays: Columns) -> None:
        """Store the `arrays` of the chunk of `columns`."""
        # Written only now, so that a sweep that fails at once leaves nothing in the way of its correction.
        if not (self._directory / _MANIFEST_NAME).exists():
            write_text(self._directory / _MANIFEST_NAME, json.dumps(self._manifest, indent=2))
        content: dict[str, Any] = {"inputs": self._input_digest, **arrays}
        with atomic_path(self._get_path(columns)) as scratch:
            np.savez(scratch, **content)

    def load_chunk(self, columns: range, names: Collection[str] | None = None) -> Columns:
        """Return those of the arrays in `names` that the chunk of `columns` has; by default all."""
        with self._get_path(columns).open("rb") as file, np.load(file) as stored:
            return {name: stored[name] for name in names or stored if name in stored}

    def load_metrics(self) -> Columns:
        """Return the metrics of every cell."""
        names = [*METRICS, *(f"best_expert_{name}" for name in BEST_EXPERT_METRICS)]
        return concatenate_columns([self.load_chunk(columns, names) for columns in self.chunks])

    def _check_stored_manifest(self) -> int:
        """Return the edition that wrote the directory, or raise `InputError` if it holds another sweep."""
        path = self._directory / _MANIFEST_NAME
        try:
            stored = json.loads(path.read_text(encoding="utf-8"))
            edition = int(stored.get("edition", 1))
            if stored["format"] > FORMAT or edition > EDITION:
                raise InputError(
                    f"{self._directory} has format {stored['format']} and edition {edition}, from a later "
                    f"version; upgrade, or {_RESTART_ADVICE}"
                )
            changed = [
                name
                for name, digest in self._manifest["inputs"].items()
                if stored["inputs"].get(name) != digest
            ]
            if stored["format"] < FORMAT:  # its digests cannot be compared with today's
                changed = ["prices or start"] * (stored["bars"] != self._manifest["bars"])
        except InputError:
            raise
        except ValueError, KeyError, TypeError, AttributeError:
            raise InputError(f"{path} is not a sweep's manifest; {_RESTART_ADVICE}") from None
        if changed:
            raise InputError(
                f"{self._directory.parent} holds a sweep with different {' and '.join(changed)}, so it "
                f"cannot be resumed; {_RESTART_ADVICE}"
            )
        return edition

    def _get_path(self, columns: range) -> Path:
        return self._directory / f"columns-{columns.start}-{columns.stop - 1}.npz"
