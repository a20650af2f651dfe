"""Cells to times."""

import re
from datetime import date
from functools import cache
from typing import NamedTuple
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import pandas as pd
lazy import pyarrow as pa
lazy import pyarrow.compute as pc

from sp_strategy.core.arrays import Ints
from sp_strategy.core.bars import MICROSECONDS_PER_DAY
from sp_strategy.core.errors import InputError
from sp_strategy.inputs.days import parse_days
from sp_strategy.inputs.names import normalize_text
from sp_strategy.inputs.numerals import parse_number, parse_plain_numbers, read_numbers
from sp_strategy.inputs.numeric_dates import convert_numbers, parse_with_format
from sp_strategy.inputs.spellings import ZONE_HOURS
from sp_strategy.inputs.table import Column, Table, factorize_text, format_cell_text
from sp_strategy.inputs.timestamps import HOUR, MISSING, Timestamps, build_datetime_index

_SAMPLE_SIZE = 20
_MINUTE = HOUR // 60
_NUMBER = re.compile(r"-?\d+([, ]\d{3})*([.,]\d+)?([eE][-+]?\d+)?")
_DAY_AND_HOUR = re.compile(r"(.*?)(?:^|[T ,_]+)(\d{1,2})")
_AFTER_HOUR = re.compile(
    r"([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))? ?(?:([AP])\.?M\.?)? ?([A-Z]*)(?: ?([-+])(\d\d?):?(\d\d)?)?:"
)
# Times with no colon: 20240304 093100, and 2020-06-01 02-PM.
_COLON_INSERTIONS = (
    (r"^(\d{8})[ T](\d\d)(\d\d)(\d\d)(Z?)$", r"\1 \2:\3:\4\5"),
    (r"^(\d{8})[ T](\d\d)(\d\d)$", r"\1 \2:\3"),
    (r"( \d\d?)[- ]?([AaPp][Mm])$", r"\1:00 \2"),
)
_ZONE_SUFFIX = r"[ \[](?P<zone>[A-Za-z][A-Za-z0-9_/+-]+)\]? *$"


class _TimeTail(NamedTuple):
    """What follows the hour in a time of day.

    Attributes:
        microseconds: The time past the hour, or `MISSING` if the text is unreadable.
        meridiem_hours: 0 for AM, 12 for PM, and -1 for a 24-hour clock.
        offset: Microseconds ahead of UTC, or `MISSING`.
    """

    microseconds: int = 0
    meridiem_hours: int = -1
    offset: int = MISSING


def read_timestamps(table: Table, column: Column, is_counter: bool) -> Timestamps:
    """Parse a column of dates or row numbers.

    Args:
        table: The table, for its options and for messages.
        column: The column to parse.
        is_counter: As for `convert_numbers`.
    """
    cells = column.cells
    if cells.dtype.kind == "M":
        return Timestamps.from_index(pd.DatetimeIndex(cells))
    if table.options.date_format:
        return _parse_by_option(table, cells, table.options.date_format)
    if _holds_numbers(cells):
        numbers = parse_plain_numbers(cells) if isinstance(cells.dtype, pd.StringDtype) else None
        if numbers is None:
            numbers = read_numbers(table, column).values
        return convert_numbers(numbers, is_counter)
    if cells.dtype == object:
        _check_not_half_converted(table, column)
    return _parse_text(table, column, _convert_to_text(cells))


def add_times_of_day(table: Table, days: Timestamps, column: Column) -> Timestamps | None:
    """Return `days` plus the times of day in `column` of `table`, or None if that holds something else."""
    codes, texts = factorize_text(column.cells)
    integers = [text for text in texts if text.isdecimal()]
    if len(integers) > len(texts) / 2 and not 0 < max(map(int, integers)) < 100:  # 930 or 093000
        width = 6 if max(map(len, integers)) > 4 else 4
        texts = [text and re.sub(r"(\d\d)(?=\d)", r"\1:", text.zfill(width)) for text in texts]
    times = _parse_text(table, column, pd.Series([f"1970-01-01 {text}" for text in texts], dtype="str"))
    times = times.take(codes)
    if times.missing.mean() > 0.5:
        return None
    values = np.where(days.missing | times.missing, MISSING, days.values + times.values)
    if times.zone is not None:  # a named zone's offset depends on the day
        return Timestamps(values).convert_zone(str(times.zone))
    return Timestamps(values, times.offsets)


def looks_like_dates(cells: pd.Series) -> bool:
    """Return whether most of the first `cells` are dates in words or with separators."""
    if cells.dtype.kind in "Mfiub":
        return bool(cells.dtype.kind == "M")
    texts = [format_cell_text(cell).partition(":")[0] for cell in cells.iloc[:_SAMPLE_SIZE].tolist()]
    texts = list(filter(None, texts))
    days = [re.sub(r"(?<=\d{2})[T ]\d\d?(\W?[AP]M)?$", "", text) for text in texts]
    days = [day for day in days if parse_number(day, ".") is None and parse_number(day, ",") is None]
    return bool(days) and (parse_days(days, None)[0] != MISSING).sum() > len(texts) / 2


def _holds_numbers(cells: pd.Series) -> bool:
    if cells.dtype.kind in "fiu":
        return True
    sample = cells.array[:: max(1, len(cells) // _SAMPLE_SIZE)].tolist()
    texts = list(filter(None, map(format_cell_text, sample)))
    number_count = sum(bool(_NUMBER.fullmatch(text)) for text in texts)
    return number_count > 0 and number_count >= len(texts) / 2


def _convert_to_text(cells: pd.Series) -> pd.Series:
    if not isinstance(cells.dtype, pd.StringDtype):
        cells = cells.astype(object).map(format_cell_text)
    return cells.astype("str").fillna("")


def _parse_by_option(table: Table, cells: pd.Series, date_format: str) -> Timestamps:
    texts = _convert_to_text(cells).str.strip()
    if date_format == "%Y.%m" and texts.str.fullmatch(r"\d{4}\.0\d").any():
        texts = texts.str.replace(r"\.1$", ".10", regex=True)
    if date_format in ("%y%m", "%y%m%d", "%y%j"):  # a spreadsheet drops the leading zeros
        texts = texts.str.zfill(len(date(2000, 1, 1).strftime(date_format)))
    try:
        return parse_with_format(texts, date_format)
    except (ValueError, re.error) as error:
        problem = f"date_format {date_format!r} is invalid ({error}); give one such as %d/%m/%Y"
        raise table.make_error(problem) from None


def _check_not_half_converted(table: Table, column: Column) -> None:
    """A spreadsheet with the other day/month order swaps the dates it can, and leaves the rest as text."""
    converted_days = [cell.day for cell in column.cells if isinstance(cell, date)]
    if len(converted_days) < 2 or max(converted_days) > 12:
        return
    is_text_date = np.array([bool(re.match(r"\d\d?[/.-]\d\d?[/.-]\d", str(cell))) for cell in column.cells])
    if is_text_date.any():
        problem = "is text among date cells whose day and month may have been swapped; import the dates again"
        raise table.make_cell_error(column, is_text_date, problem)


def _parse_text(table: Table, column: Column, cells: pd.Series) -> Timestamps:
    texts = pa.array(cells.array)
    try:
        pc.cast(texts[:_SAMPLE_SIZE], pa.timestamp("us"))  # a failing cast is slow, so fail early
        times = pc.cast(texts, pa.timestamp("us")).to_numpy(zero_copy_only=False)
        return Timestamps.from_index(pd.DatetimeIndex(times))
    except pa.ArrowInvalid:
        pass
    suffixes = pd.Series(
        pd.array(pc.struct_field(pc.extract_regex(texts, _ZONE_SUFFIX), "zone"), dtype="str")
    )
    zone_names = [name for name in suffixes.dropna().unique() if _is_zone_name(name)]
    if zone_names:
        cells = cells.mask(
            suffixes.isin(zone_names).to_numpy(), cells.str.replace(_ZONE_SUFFIX, "", regex=True)
        )
    for pattern, replacement in _COLON_INSERTIONS:
        if cells.str.count(pattern).any():
            cells = cells.str.replace(pattern, replacement, regex=True)
    timestamps = _parse_days_and_times(table, column, cells)
    if not zone_names:
        return timestamps
    return _apply_named_zones(timestamps, suffixes, zone_names)


def _is_zone_name(text: str) -> bool:
    return text.upper() not in (*ZONE_HOURS, "AM", "PM") and text in _list_zone_names()


_list_zone_names = cache(available_timezones)


def _apply_named_zones(timestamps: Timestamps, suffixes: pd.Series, zone_names: list[str]) -> Timestamps:
    """Give each row the offset of the zone that it names, unless it also states an offset."""
    offsets = np.full(len(suffixes), MISSING)
    if timestamps.offsets is not None:
        offsets = timestamps.offsets.copy()
    for name in zone_names:
        rows = np.flatnonzero((suffixes == name).to_numpy() & (offsets == MISSING) & ~timestamps.missing)
        local_times = build_datetime_index(timestamps.values[rows])
        # Of the hour that comes twice when the clocks go back, the first pass is in summer time.
        is_newest_first = len(rows) > 1 and local_times[0] > local_times[-1]
        is_summer_time = local_times.duplicated("first" if is_newest_first else "last")
        instants = local_times.tz_localize(ZoneInfo(name), is_summer_time, "shift_forward")
        offsets[rows] = local_times.asi8 - instants.asi8
    return Timestamps(timestamps.values, offsets, ZoneInfo(zone_names[0]) if len(zone_names) == 1 else None)


def _parse_days_and_times(table: Table, column: Column, cells: pd.Series) -> Timestamps:
    # Cut at the first colon: few of the heads (day and hour) differ, and fewer of the tails.
    halves = pc.split_pattern(pa.array((cells + ":").array), ":", max_splits=1)
    head_codes, heads = factorize_text(pd.Series(pd.array(pc.list_element(halves, 0), dtype="str")))
    tail_codes, tails = factorize_text(pd.Series(pd.array(pc.list_element(halves, 1), dtype="str")))
    has_time = np.array([bool(tail) for tail in tails])[tail_codes]
    head_has_hour = np.bincount(head_codes, has_time) > 0
    day_texts, head_hours = zip(*map(_split_hour, heads, head_has_hour, strict=True), strict=True)
    day_codes, distinct_days = pd.factorize(np.array(day_texts, dtype=object))
    readings = parse_days(distinct_days.tolist(), table.options.dayfirst)
    days = _get_only_reading(table, column, [reading[day_codes[head_codes]] for reading in readings])
    hours = np.array(head_hours)[head_codes]
    parsed_tails = np.array([_parse_time_tail(tail) for tail in tails], dtype=np.int64)
    microseconds, meridiem_hours, offsets = parsed_tails.T[:, tail_codes]
    is_24_hour = meridiem_hours < 0
    is_valid = (days != MISSING) & (microseconds != MISSING) & (hours <= np.where(is_24_hour, 24, 12))
    hours = np.where(is_24_hour, hours, hours % 12 + meridiem_hours)
    values = np.where(is_valid, days * MICROSECONDS_PER_DAY + hours * HOUR + microseconds, MISSING)
    return Timestamps(values, offsets if (offsets != MISSING).any() else None)


def _get_only_reading(table: Table, column: Column, readings: list[Ints]) -> Ints:
    if len(readings) == 1:
        return readings[0]
    differs = readings[0] != readings[1]
    days = [reading[differs.argmax()] for reading in readings]
    choices = " or ".join(str(np.datetime64(int(day), "D")) for day in days if day != MISSING)
    fix = "set dayfirst=true or dayfirst=false, or date_format"
    problem = f"leaves the order of day and month open ({choices}); {fix}"
    raise InputError(*table.make_cell_error(column, differs, problem).args)


def _split_hour(head: str, has_hour: bool) -> tuple[str, int]:
    """Return the day's text and the hour in the text before a time's first colon."""
    if not has_hour:
        return head, 0
    if match := _DAY_AND_HOUR.fullmatch(head):
        return match[1], int(match[2])
    return "", 0


def _parse_time_tail(text: str) -> _TimeTail:
    """Parse the text after a time's first colon, to which a colon has been appended."""
    if not text:
        return _TimeTail()
    match = _AFTER_HOUR.fullmatch(normalize_text(text[:-1]).upper() + ":")
    if not match or match[4] not in ZONE_HOURS:
        return _TimeTail(MISSING)
    minutes, seconds, meridiem, zone, sign, offset_hours, offset_minutes = match.groups()
    microseconds = int(minutes) * _MINUTE + int(float((seconds or "0").replace(",", ".")) * 1e6 + 1e-3)
    offset = ZONE_HOURS[zone] * HOUR if zone else MISSING
    if sign:
        offset = int(f"{sign}1") * (int(offset_hours) * HOUR + int(offset_minutes or 0) * _MINUTE)
    return _TimeTail(microseconds, {"A": 0, "P": 12, None: -1}[meridiem], offset)
