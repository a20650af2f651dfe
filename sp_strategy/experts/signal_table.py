"""One asset's signals as arrays, with the time from which each value counts."""

import re
from collections.abc import Iterator, Sequence
from datetime import timedelta
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import numpy as np
import pandas as pd

from sp_strategy.core.arrays import Flags, Floats, Immutable, Ints, as_float_array
from sp_strategy.core.bars import MICROSECONDS_PER_DAY, Bars
from sp_strategy.core.errors import InputError
from sp_strategy.core.limits import check_size
from sp_strategy.core.rounds import NO_ROW
from sp_strategy.experts.accounting_figures import (
    PUBLICATION_DELAY_DAYS,
    RowDates,
    classify_row_dates,
    find_accounting_figures,
)
from sp_strategy.experts.asof_join import AsOfIndex
from sp_strategy.experts.signal_sources import SignalFrame
from sp_strategy.experts.spacing import find_carried_cells

Lag = str | timedelta | float | None
_MICROSECOND = pd.Timedelta(microseconds=1)
_MINUTES_OR_MONTHS = re.compile(r"([\d.]+)\s*(m|M|MS)")


class ColumnSettings(NamedTuple):
    """The user's settings for one signal.

    Attributes:
        is_face_value: Whether its values are votes or probabilities of up.
        direction: Its known sign, or 0.
        dated: "start", "known", or None to infer it.
        lag: The delay until publication, or None if none was given.
    """

    is_face_value: bool
    direction: float
    dated: str | None
    lag: Lag


class _Timing:
    """When some rows take effect. Assets whose rows have the same dates share one.

    Args:
        index: The rows' as-of index.
    """

    def __init__(self, index: AsOfIndex) -> None:
        self.index = index

    @cached_property
    def row_dates(self) -> RowDates:
        return classify_row_dates(self.index.effective_days)


_TIMINGS: WeakValueDictionary[tuple[Any, ...], _Timing] = WeakValueDictionary()


class ColumnGroup:
    """Columns of one frame whose values take effect together.

    Args:
        columns: Their positions among all the asset's signals.
        values: Rows x these columns.
        timing: When the rows take effect.
        is_accounting_figure: Which rows are delayed as accounting figures, if any are.

    Attributes:
        index: The rows' as-of index.
        has_accounting_figures: Whether any row is delayed as an accounting figure.
    """

    def __init__(
        self, columns: Ints, values: Floats, timing: _Timing, is_accounting_figure: Flags | None
    ) -> None:
        self.columns = columns
        self.values = values
        self.index = timing.index
        self.has_accounting_figures = is_accounting_figure is not None
        self._timing = timing  # keeps it in `_TIMINGS`
        if is_accounting_figure is not None:
            self.index = self.index.delay_rows(
                is_accounting_figure * (PUBLICATION_DELAY_DAYS * MICROSECONDS_PER_DAY)
            )

    def get_values(self, bars: Bars) -> Floats:
        """Return bars x columns of the values in force, with NaN where there is none."""
        rows = self.index.rows(bars)
        values: Floats = self.values[rows]
        values[rows == NO_ROW] = np.nan
        return values

    def find_expired(self, bars: Bars) -> Flags:
        """Return the bars at which no value is within its maximum age."""
        return self.index.find_expired(bars, self._value_rows)

    @cached_property
    def _value_rows(self) -> Ints:
        has_value = ~np.isnan(self.values).all(axis=1)
        if has_value.all():
            return np.empty(0, np.int64)
        return np.maximum.accumulate(np.where(has_value, np.arange(len(has_value)), NO_ROW))


class SignalTable(Immutable):
    """One asset's signals, or those that all assets share.

    Args:
        frames: The signals.
        settings: Each signal's settings, in the order of the frames' columns.
        max_age: The days for which a value holds, or None for the default.

    Attributes:
        frames: The signals as loaded.
        names: The signals' names.
        notes: What was changed or assumed in reading them.
    """

    def __init__(
        self, frames: Sequence[SignalFrame], settings: Sequence[ColumnSettings], max_age: float | None
    ) -> None:
        self.frames = frames
        self.names = tuple(name for frame, _ in frames for name in frame.columns.tolist())
        self.notes = [note for frame, _ in frames for note in frame.attrs.get("notes", ())]
        self._settings = settings
        self._max_age = max_age
        check_size(max(len(frame) for frame, _ in frames), len(self.names))
        self._values: list[Floats] = []
        self._lags: list[int] = []
        for frame, _ in frames:
            first_column = len(self._lags)
            frame_settings = settings[first_column : first_column + frame.shape[1]]
            values = frame.to_numpy(float, copy=any(setting.is_face_value for setting in frame_settings))
            is_intraday = any(setting.lag for setting in frame_settings) and _is_intraday(frame.index)
            for column, setting in enumerate(frame_settings):
                self._lags.append(parse_lag(setting.lag, is_intraday))
                if setting.is_face_value:
                    values[:, column] = self._convert_votes(values[:, column], frame.columns[column])
            self._values.append(values)

    def get_digest_parts(self) -> list[Any]:
        return list(self.frames)

    @cached_property
    def groups(self) -> list[ColumnGroup]:
        """The columns, grouped by when they take effect."""
        groups: list[ColumnGroup] = []
        first_column = 0
        for frame, values in zip(self.frames, self._values, strict=True):
            groups += self._group_columns(frame, values, first_column)
            first_column += values.shape[1]
        return groups

    def _group_columns(self, frame: SignalFrame, values: Floats, first_column: int) -> Iterator[ColumnGroup]:
        labels = frame.frame.index
        has_value = ~np.isnan(values)
        # Only a column with empty cells can be slower than its table.
        has_gaps = ~has_value.all(axis=0)
        timings: dict[tuple[Any, ...], _Timing] = {}
        members: dict[tuple[Any, ...], tuple[Ints | slice, _Timing, Flags | None, list[int]]] = {}
        for column in range(values.shape[1]):
            setting = self._settings[first_column + column]
            lag = self._lags[first_column + column]
            rows: Ints | slice = slice(None)
            spaced = None
            key: tuple[Any, ...] = (setting.dated, lag)
            if has_gaps[column] and (is_carried := find_carried_cells(has_value[:, column].copy())).any():
                rows = np.flatnonzero(~is_carried)
                spaced = has_value[rows, column]
                key += (has_value[:, column].tobytes(),)
            if key not in timings:
                timings[key] = _get_timing(labels[rows], setting.dated, lag, self._max_age, spaced)
            timing = timings[key]
            is_accounting_figure = None
            if frame.is_asset_specific and timing.index.dated and _may_be_accounting_figure(setting):
                is_delayed = find_accounting_figures(as_float_array(values[rows, column]), timing.row_dates)
                if is_delayed.any():
                    is_accounting_figure = is_delayed
                    key += ("accounts", is_delayed.tobytes())
            members.setdefault(key, (rows, timing, is_accounting_figure, []))[-1].append(column)
        for rows, timing, is_accounting_figure, columns in members.values():
            group_values = values[rows]
            if len(members) > 1:
                group_values = values[:, columns][rows]
            yield ColumnGroup(first_column + np.array(columns), group_values, timing, is_accounting_figure)

    def _convert_votes(self, values: Floats, name: str) -> Floats:
        """Convert a column at face value to probabilities of up, with 0.5 for a 0 among +1 and -1."""
        present = values[~np.isnan(values)]
        if ((present >= 0) & (present <= 1)).all():
            return values
        if not np.isin(present, (-1, 0, 1)).all():
            raise InputError(
                f"signal {name!r} runs from {present.min():g} to {present.max():g}, so it is neither votes "
                "nor probabilities; leave it out of face_value"
            )
        is_signed = np.logical_or.accumulate(values == -1)
        if (values[~is_signed] == 0).any():
            self.notes.append(f"In {name!r}, a 0 is down until the first -1, and flat after it.")
        return np.where(is_signed, (values + 1) / 2, values)


def _may_be_accounting_figure(setting: ColumnSettings) -> bool:
    return setting.dated is None and setting.lag is None and not setting.is_face_value


def _get_timing(
    labels: pd.Index, dated: str | None, lag: int, max_age: float | None, spaced: Flags | None
) -> _Timing:
    """Return the timing of these rows, from the cache if another asset has the same ones."""
    key = (
        str(labels.dtype),
        np.asarray(getattr(labels, "asi8", labels)).tobytes(),
        dated,
        lag,
        max_age,
        spaced is None or spaced.tobytes(),
    )
    timing = _TIMINGS.get(key)
    if timing is None:
        max_microseconds = None
        if max_age is not None:
            max_microseconds = pd.Timedelta(days=max_age) // _MICROSECOND
        timing = _Timing(AsOfIndex(labels, "signals", dated, lag, max_microseconds, spaced))
        _TIMINGS[key] = timing
    return timing


def parse_lag(lag: Lag, is_intraday: bool) -> int:
    """Convert a delay to microseconds.

    Args:
        lag: A number of days, a duration such as "45D" or "6h", or None for no delay.
        is_intraday: Whether the rows that it delays are intraday. If not, "3m" could mean minutes or months.

    Raises:
        InputError: If `lag` is negative, ambiguous or not a duration.
    """
    if lag is None:
        return 0
    text = str(lag).strip()
    if (match := _MINUTES_OR_MONTHS.fullmatch(text)) and not (match[2] == "m" and is_intraday):
        raise InputError(
            f"lag is {lag!r}, which could mean minutes or months; give days or hours, such as 45D or 6h, "
            f"or write {match[1]}min"
        )
    try:
        is_number = isinstance(lag, Real) and not isinstance(lag, np.timedelta64)
        if is_number or text.replace(".", "", 1).isdecimal():
            delay = pd.Timedelta(days=float(text))
        else:
            delay = pd.Timedelta(lag or 0)
        # pandas reads "+45" as nanoseconds.
        is_misread = pd.Timedelta(0) < delay < pd.Timedelta(seconds=1) and not is_intraday
        if delay >= pd.Timedelta(0) and not is_misread:
            return int(delay // _MICROSECOND)
    except ValueError, TypeError, OverflowError:
        pass
    raise InputError(f"lag is {lag!r}; give a delay in days or hours, such as 45D or 6h")


def _is_intraday(labels: pd.Index) -> bool:
    return isinstance(labels, pd.DatetimeIndex) and labels.tz_localize(None).normalize().has_duplicates
