"""Tables as text, CSV and JSON."""

import json
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from io import StringIO
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
lazy import pyarrow
lazy from pyarrow import csv

SIMULATION_WARNING = (
    "SIMULATION: the experts' signals are drawn from the coming move. These returns cannot be traded."
)
FUTURE_LABEL = "uses future"
_PERCENT_WORDS = (
    *("cagr", "max_drawdown", "accuracy", "exposure", "weight", "share", "beat", "excess", "return"),
    *("volatility", "target", "win_rate", "tracking_error"),
)
_PERCENT_COLUMNS = ("alpha", "edge")
_ONE_DECIMAL_WORDS = ("mistakes", "orders", "rounds", "bps", "lower", "upper", "measured", "turnover", "bars")
_TWO_DECIMAL_COLUMNS = ("sharpe", "sortino", "profit_factor", "beta", "information_ratio")
_SHARE_COUNT_COLUMNS = ("shares", "held", "after")
_HEADER_WRAP_WIDTH = 100
_TERMINAL_WIDTH = 120
_ARROW_MIN_CELLS = 200_000
_ARROW_BATCH_ROWS = 200_000
_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")


def format_cell(column: str, value: Any) -> str:
    """Return one value as people read it.

    Args:
        column: The column's name, which sets a float's precision and whether it is a percentage.
        value: The cell. A missing one is shown as "-".
    """
    if pd.isna(value) is True:
        return "-"
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, float | np.floating):
        return _format_float(column, float(value))
    return "".join(char if char.isprintable() else " " for char in str(value))


def _format_float(column: str, value: float) -> str:
    if column == "price":
        return f"{value:.2f}" if value >= 10 else f"{value:.4g}"
    if column in _SHARE_COUNT_COLUMNS:
        return f"{value:z.8g}"
    if column in _PERCENT_COLUMNS or any(word in column for word in _PERCENT_WORDS):
        return f"{value:z.1%}" if abs(value) < 1000 else f"{100 * value:.1e}%"
    if abs(value) >= 1e7:
        return f"{value:.3e}"
    if abs(value) >= 1000 or any(word in column for word in _ONE_DECIMAL_WORDS):
        return f"{value:z.1f}"
    if column in _TWO_DECIMAL_COLUMNS:
        return f"{value:z.2f}"
    return f"{value:z.3f}"


def format_table(table: pd.DataFrame) -> str:
    """Return `table` as aligned text. A row whose `uses_future` is true says so at its end."""
    flat, future_flags = split_future_flags(table)
    headers = [str(name).replace("_", " ") for name in flat]
    columns = [[format_cell(str(name), value) for value in column.tolist()] for name, column in flat.items()]
    table_width = sum(
        max(map(len, [header, *cells])) + 2 for header, cells in zip(headers, columns, strict=True)
    )
    header_lines = [[header] for header in headers]
    header_line_count = 1
    if table_width > _HEADER_WRAP_WIDTH and any(" " in header for header in headers):
        header_lines = list(map(_wrap_header, headers))
        header_line_count = 2
    aligned_columns = []
    for lines, cells, dtype in zip(header_lines, columns, flat.dtypes, strict=True):
        width = max(map(len, [*lines, *cells]))
        align = str.rjust if pd.api.types.is_numeric_dtype(dtype) else str.ljust
        aligned_columns.append([align(cell, width) for cell in (*lines, *cells)])
    aligned_columns.append([""] * header_line_count + [FUTURE_LABEL * flag for flag in future_flags])
    return "\n".join("  ".join(row).rstrip() for row in zip(*aligned_columns, strict=True))


def fit_to_terminal(table: pd.DataFrame, optional_columns: Sequence[str]) -> pd.DataFrame:
    """Return `table` without as many of `optional_columns`, in their order, as it takes to fit a terminal."""
    for name in optional_columns:
        if max(map(len, format_table(table).splitlines())) <= _TERMINAL_WIDTH:
            break
        table = table.drop(columns=name, errors="ignore")
    return table


def _wrap_header(header: str) -> list[str]:
    """Return `header` on two lines, split where that makes it narrowest."""
    words = header.split()
    splits = ([" ".join(words[:count]), " ".join(words[count:])] for count in range(max(len(words), 1)))
    return min(splits, key=lambda lines: max(map(len, lines)))


def get_future_rows(table: pd.DataFrame) -> list[str]:
    """Return the labels of the rows of `table` whose `uses_future` is true."""
    return list(table.index[table["uses_future"]])


def label_future_columns(table: pd.DataFrame, future: Collection[str]) -> pd.DataFrame:
    """Return `table` with "(uses future)" after the name of each column that is in `future`."""
    return table.rename(columns={name: f"{name} ({FUTURE_LABEL})" for name in future})


def flatten_index(table: pd.DataFrame) -> pd.DataFrame:
    """Return `table` with its named index levels as columns."""
    is_unnamed = all(name is None for name in table.index.names)
    return table.reset_index(drop=is_unnamed, allow_duplicates=True).rename_axis(columns=None)


def split_future_flags(table: pd.DataFrame) -> tuple[pd.DataFrame, list[bool]]:
    """Return `table` flattened and without its `uses_future` column, and that column's values."""
    flat = flatten_index(table)
    if "uses_future" not in flat:
        return flat, [False] * len(flat)
    return flat.drop(columns="uses_future"), list(map(bool, flat["uses_future"]))


def format_csv(table: pd.DataFrame) -> str:
    """Return `table` as CSV. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    flat = flatten_index(table)
    for index, dtype in enumerate(flat.dtypes):
        if pd.api.types.is_string_dtype(dtype) or isinstance(dtype, pd.CategoricalDtype):
            flat.isetitem(index, flat.iloc[:, index].map(_escape_formula))
    return str(flat.rename(columns=_escape_formula).to_csv(index=False, lineterminator="\n"))


def make_csv_writer(table: pd.DataFrame) -> Callable[[Path], None]:
    """Return a function that writes `table` as `format_csv` does, using Arrow for a large numeric one."""

    def write_csv(path: Path) -> None:
        is_numeric = table.index.dtype.kind in "Mi" and all(dtype.kind in "fi" for dtype in table.dtypes)
        with path.open("wb") as file:
            if is_numeric and table.size > _ARROW_MIN_CELLS:
                file.write(format_csv(table[:0]).encode())
                _write_numeric_rows(table, file)
            else:
                file.write(format_csv(table).encode())

    return write_csv


def _write_numeric_rows(table: pd.DataFrame, file: BinaryIO) -> None:
    for start in range(0, len(table), _ARROW_BATCH_ROWS):
        batch = table.iloc[start : start + _ARROW_BATCH_ROWS]
        columns = [batch.index.astype(str), *(column for _, column in batch.items())]
        arrays = {str(index): pyarrow.array(column, from_pandas=True) for index, column in enumerate(columns)}
        csv.write_csv(
            pyarrow.table(arrays), file, csv.WriteOptions(include_header=False, quoting_style="none")
        )


def _escape_formula(value: Any) -> Any:
    if isinstance(value, str) and value.lstrip(" ").startswith(_FORMULA_PREFIXES):
        return f"'{value}"
    return value


def format_json(document: Mapping[str, Any]) -> str:
    """Return `document` as strict JSON: a table becomes a list of rows, and NaN or infinity null."""
    text = StringIO()  # json.dumps would hold every fragment of a large table at once
    json.dump(_convert_to_json_types(document), text, indent=2, allow_nan=False, default=str)
    return text.getvalue()


def _convert_to_json_types(value: Any) -> Any:
    if isinstance(value, pd.DataFrame):
        value = flatten_index(value).to_dict("records")
    if isinstance(value, Mapping):
        return {str(key): _convert_to_json_types(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_convert_to_json_types(item) for item in value]
    if isinstance(value, np.generic):
        value = value.item()
    if value is pd.NA or value is pd.NaT or (isinstance(value, float) and not math.isfinite(value)):
        return None
    return value
