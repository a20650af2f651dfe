"""The results of releases 0.1.0 and 0.2.0, which wrote no manifest. These tables never need to grow."""

import csv
from pathlib import Path

_HEAD_BYTES = 1 << 20
_METRICS = {"strategy", "accuracy", "uses_future"}
_BASELINES = {"best-expert", "always-long", "buy-and-hold"}
_PAGE_TITLE = b"<title>sp-strategy report</title>"
_PNG_SOFTWARE_TAG = b"Software\0Matplotlib"

_REQUIRED_COLUMNS = {
    "results.csv": _METRICS,
    "stocks.csv": _METRICS | {"stock"},
    "runs.csv": _METRICS | {"seed"},
    "sweep.csv": _METRICS | {"cell"},
    "theory.csv": {"theorem", "strategy", "measured", "uses_future"},
    "experts.csv": {"expert", "mean_weight", "uses_future"},
    "orders.csv": {"decided", "filled", "side", "uses_future"},
}
_COLUMN_SOURCES = {
    "wealth.csv": "results.csv",
    "positions.csv": "results.csv",
    "scores.csv": "results.csv",
    "decisions.csv": "results.csv",
    "weights.csv": "experts.csv",
}
"""Each of these tables has a column for each row of its source, except perhaps the `_BASELINES`."""
_MARKERS = {
    "report.html": (_PAGE_TITLE, None),
    "wealth.png": (_PNG_SOFTWARE_TAG, "wealth.csv"),
    "drawdown.png": (_PNG_SOFTWARE_TAG, "wealth.csv"),
    "figure1_mistakes.png": (_PNG_SOFTWARE_TAG, "runs.csv"),
    "figure2_accuracy.png": (_PNG_SOFTWARE_TAG, "runs.csv"),
    "figure3_wealth.png": (_PNG_SOFTWARE_TAG, "runs.csv"),
    "sweep.html": (_PAGE_TITLE, None),
    "sweep.json": (b'"select_every"', "sweep.csv"),
    "sweep.png": (_PNG_SOFTWARE_TAG, "sweep.csv"),
    "sweep.parquet": (b"PAR1", "sweep.csv"),
}
"""The bytes that each other file contains, and the table that was always written with it."""


def find_unlisted_results(directory: Path, run_type: str) -> list[str]:
    """Return the names of the files in `directory` that look like those releases' results.

    Args:
        directory: An output directory, which need not exist.
        run_type: "sweep" for a sweep's files, or "report" for all others.
    """
    names = [*_MARKERS, *_COLUMN_SOURCES, *_REQUIRED_COLUMNS]
    names = [name for name in names if name.startswith("sweep.") == (run_type == "sweep")]
    return [name for name in names if _is_result(directory / name)]


def _is_result(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    if path.name in _MARKERS:
        marker, table_name = _MARKERS[path.name]
        return marker in head and (table_name is None or _is_result(path.with_name(table_name)))
    header, *rows = _parse_rows(head)
    if path.name in _REQUIRED_COLUMNS:
        return _REQUIRED_COLUMNS[path.name] <= set(header)
    source = path.with_name(_COLUMN_SOURCES[path.name])
    if not _is_result(source):
        return False
    source_header, *source_rows = _parse_rows(source.read_bytes())
    name_index = int(source_header[0] == "stock")
    row_names = {row[name_index] for row in source_rows}
    column_names = {name.removesuffix(" (uses future)") for name in header[1:]}
    if column_names - {"uses_future", *_BASELINES} != row_names - _BASELINES:
        return False
    # The user's signals have the same columns as the experts' weights.
    return path.name != "weights.csv" or all(map(_has_unit_sum, rows[:10]))


def _parse_rows(content: bytes) -> list[list[str]]:
    try:
        rows = [row for row in csv.reader(content.decode(errors="replace").splitlines()) if row]
    except csv.Error:
        rows = []
    return rows or [[""]]


def _has_unit_sum(row: list[str]) -> bool:
    """Return whether the cells after the row's label sum to one, or are all zero."""
    try:
        return round(sum(map(float, row[1:])), 4) in (0, 1)
    except ValueError:
        return False
