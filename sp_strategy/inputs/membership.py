"""When each asset may be held: intervals, dated lists of tickers, or dates x assets of booleans."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sp_strategy.core.arrays import Flags, Floats, Ints
from sp_strategy.core.bars import MICROSECONDS_PER_DAY
from sp_strategy.core.errors import InputError
from sp_strategy.core.limits import check_universe
from sp_strategy.inputs.dates import looks_like_dates, read_timestamps
from sp_strategy.inputs.labels import label_rows
from sp_strategy.inputs.names import COUNTERS, DATES, LIST_TICKERS, NAMES, WORDS, normalize_name
from sp_strategy.inputs.numerals import BLANKS, parse_number
from sp_strategy.inputs.options import ReadOptions
from sp_strategy.inputs.records import match_words, read_records
from sp_strategy.inputs.table import (
    Column,
    Table,
    factorize_names,
    factorize_text,
    find_empty_cells,
    format_cell_text,
    format_column_names,
    format_count,
)
from sp_strategy.inputs.tickers import name_permanent_ids
from sp_strategy.inputs.timeline import drop_unreadable_labels
from sp_strategy.inputs.timestamps import Timestamps

OPEN_START = -(2**40)
"""The first day of an interval that has no start."""
OPEN_END = 2**40
"""The last day of an interval that has no end."""
_DESCRIPTION = "the eligible assets"
_FORMS = "give rows of ticker, start and end, dated lists of all the members, or dates x assets of booleans"
_DATE_NAMES = (*NAMES["snapshot date"], *DATES)
_HEADER_NAMES = (*LIST_TICKERS, *NAMES["member list"], *_DATE_NAMES, "bar", "start", "startdate")


class Membership(NamedTuple):
    """The intervals in which assets are eligible. Each field but the last two has an entry per interval.

    Attributes:
        tickers: The ticker, as the source spells it. A ticker may have several intervals.
        first_days: The first day in, as days since 1970, or `OPEN_START`.
        last_days: The last day in, or `OPEN_END`.
        dated: False if the days are bar numbers.
        notes: What the loader changed or left out.
    """

    tickers: tuple[str, ...]
    first_days: Ints
    last_days: Ints
    dated: bool = True
    notes: tuple[str, ...] = ()


def load_membership(source: Any, **options: Any) -> Membership:
    """Load when each asset may be held.

    Args:
        source: A file or frame of `ticker, start, end` rows, of dated lists of tickers, or of dates x assets
            of booleans; or a mapping from dates to lists of tickers. A list or a row of booleans holds until
            the next one, and the last holds indefinitely. A `Membership` is returned unchanged.
        **options: Read options, such as `ticker_column`, `start_column` and `end_column`.

    >>> members = load_membership({"1970-01-01": ["AAA", "BBB"], "1970-01-11": ["BBB"]})
    >>> members.tickers, members.first_days.tolist(), int(members.last_days[0])
    (('AAA', 'BBB'), [0, 0], 9)
    """
    read_options = ReadOptions.from_keywords(options)
    if isinstance(source, Membership):
        return source
    if isinstance(source, list | tuple | set):
        raise InputError(f"{_DESCRIPTION} are a list with no dates; {_FORMS}")
    if isinstance(source, Mapping):
        source = pd.Series(list(source.values()), list(source), dtype=object)
    if isinstance(source, pd.Series) and source.index.nlevels == 1:
        source = pd.DataFrame({"date": source.index, "tickers": source.to_numpy()})
    elif isinstance(source, pd.Series):
        source = source.rename("eligible")
    elif isinstance(source, pd.DataFrame) and _has_bar_numbers(source):
        source = source.rename_axis("bar")
    table = read_records(source, read_options, _DESCRIPTION, _HEADER_NAMES)
    if not table.has_header:
        table = _name_columns(table)
    if not len(table):
        raise table.make_error(f"there are no rows; {_FORMS}")
    membership = _read_membership(table)
    if not membership.tickers:
        raise table.make_error(f"no asset is ever eligible; {_FORMS}")
    return membership


def _has_bar_numbers(frame: pd.DataFrame) -> bool:
    return isinstance(frame.index, pd.RangeIndex) and all(dtype.kind == "b" for dtype in frame.dtypes)


def _read_membership(table: Table) -> Membership:
    """Choose the reader by the columns of `table`."""
    ticker_column = table.find_column((*NAMES["member list"], *LIST_TICKERS), "ticker_column")
    if ticker_column and _is_boolean_column(ticker_column):  # the ticker TIC, among other assets
        ticker_column = None
    start_column = table.find_column(NAMES["start"], "start_column")
    end_column = table.find_column(NAMES["end"], "end_column")
    if ticker_column is None and start_column and end_column and not table.columns[0].name:
        ticker_column = table.columns[0]
    _check_not_changes(table, ticker_column)
    if ticker_column and end_column:
        return _read_intervals(table, ticker_column, start_column, end_column)
    date_column = table.find_column((*_DATE_NAMES, *COUNTERS), "date_column")
    if ticker_column is None:
        return _read_booleans(_label_snapshots(table, date_column or table.columns[0]))
    if date_column is None:
        dated_columns = [c for c in table.columns if c is not start_column and looks_like_dates(c.cells)]
        if not dated_columns:
            raise _make_current_members_error(table)
        fix = "set start_column and end_column, or date_column"
        date_column = table.require_one(dated_columns, "date", fix)
    return _read_lists(_label_snapshots(table, date_column), ticker_column.name, start_column is not None)


def _name_columns(table: Table) -> Table:
    """Name the columns of a file with no recognised header: intervals, dated lists or booleans."""
    first_column, *other_columns = table.columns
    if not other_columns:
        raise _make_current_members_error(table)
    if _holds_dates(table, first_column):
        first_names = [format_cell_text(column.cells.iloc[0]) for column in other_columns]
        names = ["date", "tickers"]
        if (
            all(_is_boolean_column(column.take(slice(1, None))) for column in other_columns)
            and len(table) > 1
        ):
            names = ["date", *first_names]
            table = table.take(slice(1, None))
    elif len(other_columns) > 1 and _holds_dates(table, other_columns[0]):
        names = ["ticker", "start", "end"]
    else:
        raise _make_current_members_error(table)
    names += [""] * len(table.columns)
    columns = [replace(column, name=name) for column, name in zip(table.columns, names, strict=False)]
    return replace(table.with_columns(columns), has_header=True)


def _holds_dates(table: Table, column: Column) -> bool:
    codes, texts = factorize_text(column.cells)
    is_compact_date = np.array([bool(re.fullmatch(r"(19|20)\d{6}", text)) for text in texts])
    return (
        looks_like_dates(column.cells.iloc[min(1, len(table) - 1) :]) or is_compact_date[codes].mean() > 0.5
    )


def _make_current_members_error(table: Table) -> InputError:
    return table.make_error(
        f"this lists the members of one day, with no end dates, so removed assets are absent; {_FORMS}"
    )


def _check_not_changes(table: Table, ticker_column: Column | None) -> None:
    """Raise if `table` lists only additions and removals, from which the members cannot be known."""
    if ticker_column is None:
        change_columns = [c for c in table.columns if normalize_name(c.name) in NAMES["member change"]]
        is_changes = not all(map(_is_boolean_column, change_columns))
    else:
        sample = table.drop_columns(ticker_column).take(slice(1000))
        is_changes = any(match_words(column, WORDS["member change"]).all() for column in sample.columns)
        is_changes |= bool(table.find_column(["added"]) and table.find_column(["ticker1"]))
    if is_changes:
        raise table.make_error(f"this lists only changes, with no list of members to start from; {_FORMS}")


def _read_intervals(
    table: Table, ticker_column: Column, start_column: Column | None, end_column: Column
) -> Membership:
    row_count = len(table)
    start_column = start_column or Column("start", pd.Series([""] * row_count))
    # Both columns are parsed as one, since either may be what settles the order of day and month.
    is_given = ~np.append(_find_open_bounds(start_column), _find_open_bounds(end_column))
    positions = np.flatnonzero(is_given)
    days = np.repeat([OPEN_START, OPEN_END], row_count)
    is_unreadable = np.zeros(2 * row_count, dtype=bool)
    dated = True
    if len(positions):
        parts = [start_column.cells[is_given[:row_count]], end_column.cells[is_given[row_count:]]]
        cells = pd.concat([part for part in parts if len(part)], ignore_index=True)
        bounds = Column(f"{start_column.name} or {end_column.name}", cells)
        timestamps = read_timestamps(table.with_columns([]).take(positions % row_count), bounds, False)
        days[positions] = _convert_to_days(timestamps)
        is_unreadable[positions] = timestamps.missing
        dated = timestamps.dated or bool(timestamps.missing.all())
    first_days, last_days = days.reshape(2, row_count)
    bad_starts, bad_ends = is_unreadable.reshape(2, row_count)
    codes, tickers = factorize_names(_rename_by_permanent_id(table, ticker_column, last_days).cells)
    has_date = (is_given & ~is_unreadable).reshape(2, row_count).any(axis=0)
    is_data = ~_find_remarks(table, ticker_column, start_column, has_date)
    is_unnamed = np.array([not ticker for ticker in tickers])[codes]
    is_reversed = (last_days < first_days) & ~bad_starts & ~bad_ends
    table.reject_cells(start_column, is_data & bad_starts, "is not a date", "correct it, set date_format")
    table.reject_cells(end_column, is_data & bad_ends, "is not a date", "leave it blank for a current member")
    table.reject_cells(ticker_column, is_data & is_unnamed, "names no ticker")
    table.reject_cells(end_column, is_data & is_reversed, "is before the row's start")
    rows = np.flatnonzero(is_data & ~(bad_starts | bad_ends | is_unnamed | is_reversed))
    names = tuple(tickers[code] for code in codes[rows])
    return Membership(names, first_days[rows], last_days[rows], dated, tuple(table.notes))


def _rename_by_permanent_id(table: Table, ticker_column: Column, times: Ints) -> Column:
    """Give each asset one ticker, as the loaders of prices and signals do, if the table has a PERMNO."""
    id_column = table.find_column(NAMES["permanent id"])
    if id_column is None or id_column is ticker_column or table.options.ticker_column:
        return ticker_column
    codes, names = name_permanent_ids(table, ticker_column, id_column, times)
    return Column(ticker_column.name, pd.Series(pd.array(names, dtype="str").take(codes)))


def _find_open_bounds(column: Column) -> Flags:
    """Return a mask of the cells that are blank, say "present", or are in the year 9999."""
    codes, texts = factorize_text(column.cells)
    open_words = BLANKS | WORDS["open end"]
    return np.array([t.lower() in open_words or bool(re.search(r"^9999|\D9999$", t)) for t in texts])[codes]


def _find_remarks(table: Table, ticker_column: Column, start_column: Column, has_date: Flags) -> Flags:
    """Return a mask of the units, totals and footnotes above and below the rows that have a date."""
    is_remark = np.zeros(len(table), dtype=bool)
    if not has_date.any():
        return is_remark
    is_inside = np.logical_or.accumulate(has_date) & np.logical_or.accumulate(has_date[::-1])[::-1]
    for row in np.flatnonzero(~is_inside):
        ticker = format_cell_text(ticker_column.cells.iloc[row])
        start = format_cell_text(start_column.cells.iloc[row])
        is_ticker = re.fullmatch(r"[A-Z0-9^][^\sa-z:]{0,11}( \w{1,2})?", ticker) and ticker != "TOTAL"
        is_remark[row] = not is_ticker and not re.search(r"\d\D+\d", start)
    if is_remark.any():
        table.add_note(f"skipped {format_count(is_remark, 'undated row')} around the data", is_remark)
    return is_remark


def _convert_to_days(timestamps: Timestamps) -> Ints:
    if timestamps.dated:
        return timestamps.values // MICROSECONDS_PER_DAY
    return timestamps.values


def _label_snapshots(table: Table, date_column: Column) -> Table:
    """Read each row's date. Unnamed columns get a name, as they may hold the rest of a list."""
    if read_timestamps(table, date_column, is_counter=True).missing.all() and not table.options.date_format:
        raise table.make_error(
            f"no date or ticker column among {format_column_names(table.columns)}; {_FORMS}"
        )
    columns = [c if c.name or c is date_column else replace(c, name="0") for c in table.columns]
    return drop_unreadable_labels(label_rows(table.with_columns(columns), date_column))


def _read_lists(table: Table, ticker_name: str, has_start_column: bool) -> Membership:
    """Read dated lists: a ticker on each row, a list in each cell, or a list along each row."""
    assert table.timestamps is not None
    index = [column.name for column in table.columns].index(ticker_name)
    list_columns = [_rename_by_permanent_id(table, table.columns[index], table.timestamps.values)]
    if all(column.name.isdecimal() for column in table.columns[index + 1 :]):
        list_columns += table.columns[index + 1 :]
    is_member = np.ones(len(table), dtype=bool)
    if flag_column := table.find_column(NAMES["member flag"]):
        is_member = _read_flags(table, flag_column, max_value=np.inf)
    splits_at_spaces = normalize_name(ticker_name) in NAMES["member list"]
    entries = pd.concat([_split_lists(column, splits_at_spaces) for column in list_columns])
    entries = entries[is_member[entries.index]]
    codes, tickers = factorize_names(entries)
    snapshot_indices, times = pd.factorize(table.timestamps.values, sort=True)
    check_universe(len(times), len(tickers))
    grid = np.zeros((len(times), len(tickers)), dtype=bool)
    grid[snapshot_indices[entries.index], codes] = True
    # If each ticker is on one row of its own, the dates say when it was added, or when the list was made.
    is_one_row_each = entries.index.is_unique and len(entries) == len(tickers) and not splits_at_spaces
    if is_one_row_each and flag_column is None and (has_start_column or len(times) > 1):
        raise _make_current_members_error(table)
    return _convert_to_intervals(table, times, grid, tickers)


def _split_lists(column: Column, splits_at_spaces: bool) -> pd.Series:
    """Return the tickers in the cells of `column`, indexed by the position of their row."""
    cells = column.cells
    if cells.dtype == object:
        cells = cells.map(lambda cell: ",".join(map(str, cell)) + "," if _is_list(cell) else cell)
    codes, texts = factorize_text(cells)
    separator = r"[,;|]"
    if splits_at_spaces and not any(re.search(separator, text) for text in texts):
        separator = " "
    lists = [[part.strip(" '\"[]{}") for part in re.split(separator, text)] for text in texts]
    if all(len(tickers) == 1 for tickers in lists):
        entries = pd.Series(pd.array([ticker for (ticker,) in lists], dtype="str").take(codes))
    else:
        entries = pd.Series([lists[code] for code in codes], dtype=object).explode().astype("str")
    return entries[~entries.isin(["", "-", "--"])]


def _is_list(cell: Any) -> bool:
    return bool(pd.api.types.is_list_like(cell))


def _read_booleans(table: Table) -> Membership:
    text_columns = [column for column in table.columns if _is_text(column)]
    if len(text_columns) == len(table.columns):
        raise table.make_error(f"no column holds tickers or booleans; {_FORMS}")
    if text_columns:
        table = table.drop_columns(*text_columns)
        table.add_note(f"columns of text are ignored: {format_column_names(text_columns)}")
    assert table.timestamps is not None
    check_universe(len(table), len(table.columns))
    grid = np.column_stack([_read_flags(table, column, max_value=1) for column in table.columns])
    order = np.argsort(table.timestamps.values, kind="stable")
    times = table.timestamps.values[order]
    grid = grid[order]
    is_repeat = times[1:] == times[:-1]
    is_conflict = np.isin(np.arange(len(table)), order[1:][is_repeat & (grid[1:] != grid[:-1]).any(axis=1)])
    if is_conflict.any() and table.date_column and not table.options.repeats:
        problem = "has two different rows; remove one, or set repeats=first or repeats=last"
        raise table.make_cell_error(table.date_column, is_conflict, problem)
    is_kept = ~pd.Index(times).duplicated(table.options.repeats or "first")
    return _convert_to_intervals(table, times[is_kept], grid[is_kept], [c.name for c in table.columns])


def _parse_flags(column: Column) -> Floats:
    """Return each cell as a number: 1 for true, 0 for false or blank, and NaN for other text."""
    if column.cells.dtype.kind in "biuf":
        return np.asarray(column.cells.to_numpy(np.float64, na_value=0.0))
    codes, texts = factorize_text(column.cells)
    words = dict.fromkeys(BLANKS | WORDS["non-member"], 0.0) | dict.fromkeys(WORDS["member"], 1.0)
    numbers = [words.get(text.lower(), parse_number(text.replace(",", "."), ".")) for text in texts]
    return np.array(numbers, dtype=np.float64)[codes]


def _is_text(column: Column) -> bool:
    """Return whether a column has cells, and none of them is a boolean or a number."""
    is_unparsed = np.isnan(_parse_flags(column))
    return bool(is_unparsed.any() and (is_unparsed | find_empty_cells(column.cells)).all())


def _is_boolean_column(column: Column) -> bool:
    sample = column.take(slice(100))
    if sample.cells.dtype == object and any(map(_is_list, sample.cells)):
        return False
    values = _parse_flags(sample)
    is_one_letter_ticker = match_words(sample, ("x", "y", "n", "na")) & ~find_empty_cells(sample.cells)
    return bool(np.isin(values, (0, 1)).all() and not is_one_letter_ticker.any())


def _read_flags(table: Table, column: Column, max_value: float) -> Flags:
    """Return a mask of the cells that are true, or an index weight above 0 and up to `max_value`."""
    values = _parse_flags(column)
    if (is_invalid := ~((values >= 0) & (values <= max_value))).any():
        raise table.make_cell_error(column, is_invalid, f"is not true or false; {_FORMS}")
    return np.asarray(values > 0)


def _convert_to_intervals(table: Table, times: Ints, grid: Flags, tickers: list[str]) -> Membership:
    """Convert snapshots x tickers to intervals. `times` are sorted and unique, and a day's first counts."""
    assert table.timestamps is not None
    dated = table.timestamps.dated
    days, first_rows = np.unique(_convert_to_days(Timestamps(times, dated=dated)), return_index=True)
    if len(days) < len(times):
        table.add_note("eligibility is by day, so each day has that of its first time")
    changes = np.diff(grid[first_rows].T.astype(np.int8), axis=1, prepend=0, append=0)
    ticker_indices, starts = np.nonzero(changes > 0)
    stops = np.nonzero(changes < 0)[1]
    last_days = np.append(days - 1, OPEN_END)[stops]
    names = tuple(tickers[index] for index in ticker_indices)
    return Membership(names, days[starts], last_days, dated, tuple(table.notes))
