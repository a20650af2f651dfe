"""A directory of every strategy tried, so that a verdict allows for the search across runs.

Format version 1: files named `trials-*.npz`, each written once, atomically, and never changed. A file holds
the fields of `Trials`, and `version`. So concurrent runs need no lock, and a killed run loses only the file
that it had not finished.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from copy import copy
from datetime import UTC, datetime
from functools import cached_property, lru_cache
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile

import numpy as np
import pandas as pd

from sp_strategy.core.arrays import AnyArray, Floats, Ints
from sp_strategy.core.errors import InputError
from sp_strategy.core.files import PathLike, atomic_path
from sp_strategy.evidence.correlation import compute_betas
from sp_strategy.evidence.records import ReturnRecord
from sp_strategy.evidence.verdict import EdgeTest
from sp_strategy.market.years import DAYS_PER_YEAR, TRADING_DAYS_PER_YEAR

VERSION = 1
_FILE_PATTERN = "trials-*.npz"
_KEY_DECIMALS = 9
_BATCH_COLUMNS = 256
# A rerun on another span differs at its first fills, and by the rounding of newly adjusted prices.
_RERUN_TOLERANCE = 1e-5
_RERUN_MISMATCHES = 3
_RERUN_MISMATCH_SHARE = 0.005


class Trials(NamedTuple):
    """Strategies that were tried on the same bars: the content of one file.

    Attributes:
        labels: The bars' local times as datetime64[us], or their numbers if they have no dates.
        returns: Strategies x steps of simple returns above cash, after costs.
        baseline: The baseline's return above cash at each step.
        names: Each strategy's name.
        keys: A digest of `labels` and of each strategy's returns.
        ids: The key under which each strategy was first tried. A rerun on another span shares it.
        description: The run's market and costs, in words.
        added: When the file was written, in UTC and ISO 8601.
    """

    labels: AnyArray
    returns: AnyArray
    baseline: Floats
    names: AnyArray
    keys: AnyArray
    ids: AnyArray
    description: AnyArray
    added: AnyArray


class _Index(NamedTuple):
    """What a journal held when a run first wrote to it.

    Attributes:
        ids_by_key: Each entry's id.
        entries_by_name: The file and row of each entry, by its strategy's name.
    """

    ids_by_key: dict[str, str]
    entries_by_name: dict[str, list[tuple[Path, int]]]


class Journal:
    """One run's access to a journal.

    Args:
        directory: The journal's directory, which is created if it is missing.
        dates: The labels of the run's traded bars.
        description: The run's market and costs, in words.
    """

    def __init__(self, directory: PathLike, dates: pd.Index, description: str) -> None:
        try:
            self._directory = Path(directory).expanduser()
            self._directory.mkdir(parents=True, exist_ok=True)
        except (TypeError, OSError) as error:
            raise InputError(f"journal is {directory!r}; give a directory that can be written to") from error
        self._description = description
        if isinstance(dates, pd.DatetimeIndex):
            self._labels = dates.tz_localize(None).as_unit("us").to_numpy()
        else:
            self._labels = dates.to_numpy(np.int64)
        self._load_trials = lru_cache(maxsize=4)(_load_trials)

    def add_record(self, record: ReturnRecord, names: Sequence[str]) -> set[str]:
        """Write the strategies of `record` that the journal lacks, and return the ids of them all."""
        ids_by_key = self._index.ids_by_key
        returns = record.returns.T
        keys = [self._compute_key(series) for series in returns]
        new_ids = {}
        rows = []
        for row, key in enumerate(keys):
            if key not in ids_by_key and key not in new_ids:
                new_ids[key] = self._find_earlier_id(names[row], returns[row]) or key
                rows.append(row)
        if rows:
            trials = Trials(
                labels=self._labels,
                returns=returns[rows].astype(np.float32),
                baseline=record.baseline[:, 0],
                names=np.array([names[row] for row in rows], str),
                keys=np.array(list(new_ids)),
                ids=np.array(list(new_ids.values())),
                description=np.array(self._description),
                added=np.array(datetime.now(UTC).isoformat()),
            )
            self._write_trials(trials)
            ids_by_key.update(new_ids)
        return {ids_by_key[key] for key in keys}

    def extend_test(self, test: EdgeTest) -> EdgeTest:
        """Return a copy of `test` that also allows for the journal's other strategies on the run's dates."""
        test = copy(test)
        counted_ids = set(test.journal_ids)
        batch = []
        new_ids = set()
        for trials in _load_all_trials(self._directory):
            rows = np.flatnonzero([trial_id not in test.journal_ids for trial_id in trials.ids])
            if len(rows) and (leads := self._align_leads(trials, rows)) is not None:
                batch.append(leads)
                new_ids.update(trials.ids[rows].tolist())
            if sum(leads.shape[1] for leads in batch) >= _BATCH_COLUMNS:
                test.add_earlier_trials(np.hstack(batch), len(new_ids - counted_ids))
                counted_ids |= new_ids
                batch = []
        if batch:
            test.add_earlier_trials(np.hstack(batch), len(new_ids - counted_ids))
        return test

    @cached_property
    def _index(self) -> _Index:
        index = _Index({}, defaultdict(list))
        for path in _list_files(self._directory):
            trials = _load_trials(path)
            index.ids_by_key.update(zip(trials.keys.tolist(), trials.ids.tolist(), strict=True))
            for row, name in enumerate(trials.names.tolist()):
                index.entries_by_name[name].append((path, row))
        return index

    def _compute_key(self, returns: Floats) -> str:
        # Rounded, so that both engines give the same key. Adding zero turns -0.0 into 0.0.
        return sha256(self._labels.tobytes() + (returns.round(_KEY_DECIMALS) + 0.0).tobytes()).hexdigest()[
            :32
        ]

    def _find_earlier_id(self, name: str, returns: Floats) -> str | None:
        """Return the id of an entry with this `name`, on another span, whose returns match `returns`."""
        for path, row in self._index.entries_by_name.get(name, ()):
            trials = self._load_trials(path)
            if trials.labels.dtype != self._labels.dtype or np.array_equal(trials.labels, self._labels):
                continue
            _, steps, earlier_steps = np.intersect1d(self._labels[1:], trials.labels[1:], return_indices=True)
            if 2 * len(steps) < min(len(returns), trials.returns.shape[1]):
                continue
            differences = np.abs(returns[steps] - trials.returns[row, earlier_steps])
            if (differences > _RERUN_TOLERANCE).sum() <= _RERUN_MISMATCHES + _RERUN_MISMATCH_SHARE * len(
                steps
            ):
                return str(trials.ids[row])
        return None

    def _write_trials(self, trials: Trials) -> None:
        digest = sha256(trials.keys.tobytes()).hexdigest()[:32]
        try:
            with atomic_path(self._directory / _FILE_PATTERN.replace("*", digest)) as path:
                np.savez(path, version=VERSION, **trials._asdict())
        except OSError as error:
            raise InputError(
                f"the journal {self._directory} cannot be written to ({error.strerror}); give another "
                "directory"
            ) from error

    def _align_leads(self, trials: Trials, rows: Ints) -> Floats | None:
        """Return this run's steps x `rows` of leads over the baseline, or None if no dates overlap."""
        if trials.labels.dtype != self._labels.dtype:
            return None
        step_count = len(self._labels) - 1
        steps = self._labels.searchsorted(trials.labels[1:]) - 1
        overlaps = (steps >= 0) & (steps < step_count)
        if not overlaps.any():
            return None
        returns = trials.returns[rows].T.astype(np.float64)
        leads = returns - np.outer(trials.baseline, compute_betas(returns, trials.baseline))
        # Single precision leaves a copy of the baseline with a lead of rounding errors.
        leads[:, np.abs(leads).max(axis=0) < 1e-7] = 0.0
        return np.column_stack([np.bincount(steps[overlaps], lead[overlaps], step_count) for lead in leads.T])


def read_journal(directory: PathLike) -> pd.DataFrame:
    """List the strategies in a journal, in the order in which they were first tried.

    Args:
        directory: What was given as `journal`.

    Returns:
        A row for each distinct strategy, indexed by its name: when it was `added`, and from its longest run
        the `start`, the `end`, the number of `bars`, the `sharpe` ratio and the run's `description`.
    """
    path = Path(directory).expanduser()
    if not path.is_dir():
        raise InputError(f"there is no journal at {path}; give the directory that was passed as journal")
    entries = [entry for trials in _load_all_trials(path) for entry in _describe_trials(trials)]
    table = pd.DataFrame(
        entries, columns=["id", "strategy", "added", "start", "end", "bars", "sharpe", "description"]
    )
    table["added"] = table.groupby("id")["added"].transform("min")
    longest = table.sort_values("bars", ascending=False, kind="stable").drop_duplicates("id").sort_index()
    return longest.sort_values("added", kind="stable").drop(columns="id").set_index("strategy")


def _describe_trials(trials: Trials) -> Iterator[tuple[object, ...]]:
    labels = pd.Index(trials.labels)
    years = (len(labels) - 1) / TRADING_DAYS_PER_YEAR
    if isinstance(labels, pd.DatetimeIndex):
        years = (labels[-1] - labels[0]) / pd.Timedelta(days=DAYS_PER_YEAR)
    added = pd.Timestamp(str(trials.added))
    for trial_id, name, returns in zip(
        trials.ids.tolist(), trials.names.tolist(), trials.returns, strict=True
    ):
        sharpe = float(returns.mean() / (returns.std() or np.nan) * np.sqrt(len(returns) / years))
        yield trial_id, name, added, labels[0], labels[-1], len(labels), sharpe, str(trials.description)


def _list_files(directory: Path) -> list[Path]:
    return sorted(directory.glob(_FILE_PATTERN))


def _load_all_trials(directory: Path) -> Iterator[Trials]:
    return map(_load_trials, _list_files(directory))


def _load_trials(path: Path) -> Trials:
    try:
        with np.load(path) as arrays:
            version = int(arrays["version"])
            if version <= VERSION:
                return Trials._make(arrays[name] for name in Trials._fields)
    except (OSError, ValueError, KeyError, EOFError, BadZipFile) as error:
        raise InputError(f"the journal's file {path} is damaged; restore it, or delete it") from error
    raise InputError(
        f"the journal's file {path} has format version {version}; upgrade sp-strategy to read it"
    )
