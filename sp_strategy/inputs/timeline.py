"""A labelled table's index, in order and without repeats."""

import numpy as np
import pandas as pd

from sp_strategy.core.arrays import Floats, Ints
from sp_strategy.core.bars import MICROSECONDS_PER_DAY
from sp_strategy.core.errors import InputError
from sp_strategy.inputs.names import COUNTERS, NAMES, get_price_field, normalize_name
from sp_strategy.inputs.table import Column, InvalidRowError, Table, format_count
from sp_strategy.inputs.timestamps import MISSING, Timestamps

KEEP_TIMES = "keep_times"
"""The key in `attrs` that preserves the option, since every public function loads its input again."""


def drop_unreadable_labels(table: Table) -> Table:
    """Reject the rows of `table` whose date or number is unreadable, and return the others."""
    if table.timestamps is None or table.date_column is None:
        return table
    is_unreadable = table.timestamps.missing
    if table.timestamps.dated:
        fix = "correct it, set date_format"
        table.reject_cells(table.date_column, is_unreadable, "is not a date like the others", fix)
    else:
        table.reject_cells(table.date_column, is_unreadable, "is not a whole number")
    return table.take(~is_unreadable)


def build_bar_index(table: Table) -> pd.Index:
    """Return the index of a `table` of bars. Daily and slower bars get their trading day, with no time."""
    assert table.timestamps is not None
    timestamps = table.timestamps
    if not timestamps.dated:
        return pd.Index(timestamps.values, name="bar")
    keep_times = _get_keep_times(table)
    if not keep_times and not timestamps.has_times():
        return timestamps.to_days()
    if keep_times or (keep_times is None and timestamps.is_intraday()):
        return _build_time_index(table, timestamps)
    return _build_day_index(table, timestamps, timestamps.infer_weekday_shift())


def build_arrival_index(table: Table) -> pd.Index:
    """Return the index of a `table` of signals or ballots, whose times say when each row became known.

    A row with only a date counts from that day's close, so a daily file's constant time is dropped, unless
    it is so late that it may follow the close.
    """
    assert table.timestamps is not None
    timestamps = table.timestamps
    if not timestamps.dated:
        return pd.Index(timestamps.values, name="bar")
    if not timestamps.has_times():
        return timestamps.to_days()
    keep_times = _get_keep_times(table)
    if keep_times:
        return _build_time_index(table, timestamps)
    shift = max(0, timestamps.infer_weekday_shift())
    is_daily = np.ones(len(table), dtype=bool)
    if keep_times is None:
        is_daily = timestamps.find_daily_rows(allows_any_hour=shift > 0)
        if (timestamps.values[is_daily] % MICROSECONDS_PER_DAY).any():
            fix = "keep_times=true keeps it"
            table.add_note(f"rows share one time of day, so each counts from its day's close; {fix}")
    if is_daily.all():
        return _build_day_index(table, timestamps, shift)
    if not timestamps.is_intraday():
        fix = "keep_times=false drops the times"
        table.add_note(f"rows keep their times, so daily bars use each a day later; {fix}")
    times = _build_time_index(table, timestamps)
    return times.where(~is_daily, timestamps.to_days(shift).tz_localize(times.tz, is_daily, "shift_forward"))


def count_repeats_by_asset(table: Table, column: Column) -> int | None:
    """Return how many rows of `table` still repeat a date if `column` names the assets; None if it cannot."""
    assert table.timestamps is not None
    keys = pd.DataFrame({"date": table.timestamps.values, "asset": column.cells.array})
    date_count, asset_count = keys.nunique()
    repeat_count = int(keys.duplicated().sum())
    if not 1 < asset_count <= len(keys) / 2 or date_count >= 0.8 * len(keys):
        return None
    return repeat_count if repeat_count < (len(keys) - date_count) / 2 else None


def sort_unique_rows(table: Table, keys: Ints, values: Floats, description: str) -> Ints:
    """Return the positions of one row for each key, in order. Conflicting rows need the option `repeats`.

    Args:
        table: The rows.
        keys: Each row's sort key.
        values: Rows x fields. Rows with equal keys conflict if these differ.
        description: What messages call the values, such as "prices".
    """
    order = np.argsort(keys, kind="stable")
    is_repeat = keys[order[1:]] == keys[order[:-1]]
    earlier_rows = order[:-1][is_repeat]
    later_rows = order[1:][is_repeat]
    are_both_missing = np.isnan(values[earlier_rows]) & np.isnan(values[later_rows])
    is_conflict = ((values[earlier_rows] != values[later_rows]) & ~are_both_missing).any(axis=1)
    repeats = table.options.repeats
    if is_conflict.any():
        if repeats is None:
            raise _make_conflict_error(table, earlier_rows[is_conflict], later_rows[is_conflict], description)
        table.add_note(f"kept the {repeats} row of {format_count(is_conflict, 'conflicting repeat')}")
    if repeats == "last":
        return order[np.append(~is_repeat, True)]
    return order[np.append(True, ~is_repeat)]


def _make_conflict_error(table: Table, earlier_rows: Ints, later_rows: Ints, description: str) -> InputError:
    """Describe rows that share a date. If most do, `repeats` would lose data, and is not advised."""

    def describe_rows(first_row: int, second_row: int) -> str:
        row_numbers = f"rows {table.row_numbers[first_row]} and {table.row_numbers[second_row]}"
        return f"{row_numbers} give different {description} for {table.format_row_label(second_row)}"

    candidates = [
        c for c in table.columns if not get_price_field(c.name) and normalize_name(c.name) not in COUNTERS
    ]
    candidates.sort(key=lambda column: normalize_name(column.name) not in NAMES["identifier"])
    for column in candidates:
        if (repeat_count := count_repeats_by_asset(table, column)) is None:
            continue
        assert table.timestamps is not None
        problem = f"dates repeat; if {column.name!r} names the assets, set ticker_column={column.name}"
        if repeat_count:
            keys = pd.MultiIndex.from_arrays([table.timestamps.values, column.cells.array]).factorize()[0]
            second_row = int(pd.Index(keys).duplicated().argmax())
            problem += f"; even then, {describe_rows(int((keys == keys[second_row]).argmax()), second_row)}"
        return table.make_error(problem)
    problem = describe_rows(earlier_rows[0], later_rows[0])
    if len(later_rows) > max(1, 0.4 * len(table)):
        return table.make_error(
            f"{problem}, and most dates repeat; give each row its full date and time, or set ticker_column"
        )
    error = InvalidRowError(
        *table.make_error(f"{problem}; remove one, or set repeats=first or repeats=last").args
    )
    error.row_numbers = table.row_numbers[later_rows]
    return error


def get_row_order(table: Table, index: pd.Index, values: Floats, description: str) -> Ints | slice:
    """As `sort_unique_rows`, with the same `table`, `values` and `description`, for the keys in `index`."""
    keys = index.asi8 if isinstance(index, pd.DatetimeIndex) else index.to_numpy()
    if (keys[1:] > keys[:-1]).all():
        return slice(None)
    return sort_unique_rows(table, keys, values, description)


def build_frame(table: Table, index: pd.Index, values: Floats, names: list[str]) -> pd.DataFrame:
    """Return `values` on `index` under the column `names`, with the attrs and notes of `table`."""
    frame = table.attach_attrs(pd.DataFrame(values, index=index, columns=names, copy=False))
    if table.options.keep_times is not None:
        frame.attrs[KEEP_TIMES] = table.options.keep_times
    return frame


def is_clean_index(frame: pd.DataFrame, is_arrival: bool = False) -> bool:
    """Return whether loading would keep the index of `frame`, but for its name.

    `is_arrival` selects the rules of `build_arrival_index` instead of those of `build_bar_index`.
    """
    index = frame.index
    if not (len(index) and index.is_monotonic_increasing and index.is_unique):
        return False
    if not isinstance(index, pd.DatetimeIndex):
        return bool(index.name == "bar" and index.dtype == np.int64)
    if index.hasnans:
        return False
    timestamps = Timestamps.from_index(index)
    if not timestamps.has_times():
        return index.tz is None
    if is_arrival:
        timestamps = timestamps.take(slice(2))
    return bool(frame.attrs.get(KEEP_TIMES)) or timestamps.is_intraday()


def _get_keep_times(table: Table) -> bool | None:
    if table.options.keep_times is not None:
        return table.options.keep_times
    return table.attrs.get(KEEP_TIMES) or None


def _build_day_index(table: Table, timestamps: Timestamps, shift: int) -> pd.Index:
    if shift:
        day = "next" if shift > 0 else "previous"
        table.add_note(
            f"UTC times fall on weekends, so they are dated the {day} day; set timezone to be exact"
        )
    return timestamps.to_days(shift)


def _build_time_index(table: Table, timestamps: Timestamps) -> pd.Index:
    if table.date_column and timestamps.offsets is not None:
        is_naive = timestamps.offsets == MISSING
        if is_naive.any():
            problem = "has no UTC offset, unlike other rows; set timezone"
            raise table.make_cell_error(table.date_column, is_naive, problem)
    return timestamps.to_times()
