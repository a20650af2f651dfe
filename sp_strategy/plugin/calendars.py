"""A feed's timestamps as `Bars.clock`: which day each bar is on, and which is a day's last."""

from collections import deque
from datetime import tzinfo
from typing import Any

import backtrader as bt
import numpy as np
import pandas as pd

from sp_strategy.core.arrays import Floats, Ints
from sp_strategy.core.bars import (
    ENDS_DAY,
    MICROSECONDS_PER_DAY,
    RECENT_GAPS,
    SHORTEST_DAY,
    STEP,
    TIME,
    build_clock,
    compute_bar_lengths,
    get_timestamps,
)
from sp_strategy.plugin import internals
from sp_strategy.plugin.feeds import EPOCH, ArrayFeed, to_line_times

_LINE_PRECISION = 1e-9
"""The error of a value of the datetime line, in days."""
_MILLISECOND = 1000
_LAST_MILLISECOND = MICROSECONDS_PER_DAY - _MILLISECOND
_DAYS_PER_BAR = {bt.TimeFrame.Weeks: 7, bt.TimeFrame.Months: 28, bt.TimeFrame.Years: 365}


class FeedClock:
    """Converts a feed's datetime line. A daily bar's date is the one in its file, in any time zone.

    Args:
        data: The feed.
    """

    def __init__(self, data: Any) -> None:
        frame_dates = _get_frame_dates(data)
        self._data = data
        self._output_zone, input_zone = internals.get_time_zones(data)
        self._file_zone = input_zone or getattr(frame_dates, "tz", None)
        self._timeframe = internals.get_timeframe(data)
        self._is_filtered = internals.is_filtered(data)
        # The clock of the feed's source, if that can be read before it is resampled or replayed.
        self._source_clock: Ints | None = None
        if isinstance(data, ArrayFeed):
            self._source_clock = data.p.bars.clock
        elif frame_dates is not None and data.p.tzinput is None:
            self._source_clock = build_clock(*get_timestamps(frame_dates))
        self._source_line = np.empty(0)
        if self._source_clock is not None:
            self._source_line = to_line_times(self._source_clock[:, TIME])
        # A feed's timeframe is Days by default, even if its bars are intraday.
        self._is_daily = self._timeframe >= bt.TimeFrame.Days and not self._is_filtered
        self._is_daily &= frame_dates is None or _are_days_apart(get_timestamps(frame_dates)[0])
        self._recent_times: deque[int] = deque(maxlen=RECENT_GAPS + 1)
        self._day = self._time_of_day = self._feed_length = 0
        self._latest_day_end: int | None = None

    @property
    def zone(self) -> tzinfo | None:
        """The time zone of intraday bars, if they have one."""
        return None if self._is_daily else self._output_zone or self._file_zone

    def build_clock(self, line_times: Floats) -> Ints:
        """Return the clock of a preloaded feed, whose datetime line holds `line_times`."""
        self._is_daily &= _are_days_apart(_to_microseconds(line_times))
        return build_clock(*self._to_times_and_days(line_times))

    def read_current(self) -> Ints:
        """Return the clock of the feed's current bar, as a block of one."""
        line_time = self._data.datetime[0]
        utc_time = int(_to_microseconds(np.array([line_time]))[0])
        if self._recent_times and self._feed_length == len(self._data):
            self._recent_times.pop()  # a replayed bar is delivered in parts
        if self._recent_times:
            self._is_daily &= utc_time - self._recent_times[-1] >= SHORTEST_DAY
        is_first_intraday = not (
            self._recent_times or self._source_clock is not None or self._is_date(line_time)
        )
        self._recent_times.append(utc_time)
        self._feed_length = len(self._data)
        time, day = (int(values[0]) for values in self._to_times_and_days(np.array([line_time])))
        ends_day = self._is_day_end(line_time, day, time - day * MICROSECONDS_PER_DAY)
        bar_length = MICROSECONDS_PER_DAY * _DAYS_PER_BAR.get(self._timeframe, 1)
        if len(self._recent_times) > 1:
            bar_length = int(compute_bar_lengths(np.array(self._recent_times))[-1])
        elif self._source_clock is not None and not self._is_filtered:
            bar_length = int(self._source_clock[0, STEP])
        return np.array([[time, day, ends_day and not is_first_intraday, bar_length]])

    def _is_date(self, line_time: float) -> bool:
        """Return whether `line_time` is midnight or the session's end, in the file's or the feed's zone."""
        file_times = _to_microseconds(np.array([line_time]), self._file_zone)
        times = (file_times[0], _to_microseconds(to_line_times(file_times), self._output_zone)[0])
        return any(_is_near(time, 0) or _is_near(time, self._session_end) for time in times)

    @property
    def _session_end(self) -> int:
        return int(pd.Timedelta(self._data.p.sessionend.isoformat()) // pd.Timedelta(microseconds=1))

    def _is_day_end(self, line_time: float, day: int, time_of_day: int) -> bool:
        """With no source clock, a day's last bar is one that is as late as any earlier day's last."""
        if self._source_clock is not None:
            row = int(self._source_line.searchsorted(line_time + _LINE_PRECISION)) - 1
            return bool(self._source_clock[max(row, 0), ENDS_DAY])
        if self._day and day != self._day:
            self._latest_day_end = max(self._time_of_day, self._latest_day_end or -MICROSECONDS_PER_DAY)
        self._day = day
        self._time_of_day = time_of_day
        is_resampled_to_days = (
            self._timeframe >= bt.TimeFrame.Days and self._is_filtered and not self._data.replaying
        )
        is_late = self._latest_day_end is not None and time_of_day >= self._latest_day_end
        return bool(self._is_daily or is_resampled_to_days or is_late)

    def _to_times_and_days(self, line_times: Floats) -> tuple[Ints, Ints]:
        data = self._data
        # The line is precise to about 10 microseconds, and a session ends that long before midnight.
        is_at_session_end = isinstance(data, bt.CSVDataBase) or self._is_filtered
        is_at_session_end &= self._timeframe >= bt.TimeFrame.Days
        zone = self._file_zone if self._is_daily else self.zone
        local_times = _to_microseconds(line_times, zone)
        days = (local_times - _MILLISECOND * bool(is_at_session_end and zone)) // MICROSECONDS_PER_DAY
        if not self._is_daily:
            times = _to_microseconds(line_times)
            is_date = zone is None and is_at_session_end and times % MICROSECONDS_PER_DAY == _LAST_MILLISECOND
            return np.where(is_date, days * MICROSECONDS_PER_DAY, times), days
        if self._output_zone is not None and not isinstance(data, bt.feeds.PandasData):
            # Some feeds, GenericCSVData among them, store the local session's end converted to UTC.
            output_times = _to_microseconds(to_line_times(local_times), self._output_zone)
            is_file_date = _is_near(local_times, self._session_end) | _is_near(local_times, 0)
            is_converted = _is_near(output_times, self._session_end) & (
                isinstance(data, bt.feeds.GenericCSVData) | ~is_file_date
            )
            days = np.where(is_converted, (output_times - 2 * _MILLISECOND) // MICROSECONDS_PER_DAY, days)
        return days * MICROSECONDS_PER_DAY, days


def _get_frame_dates(data: Any) -> pd.DatetimeIndex | None:
    """Return the dates of a PandasData's frame, with the time zone that backtrader drops."""
    if not isinstance(data, bt.feeds.PandasData):
        return None
    frame = data.p.dataname
    column = internals.get_frame_column(data, "datetime")
    dates = pd.Index(frame.index if column is None else frame.iloc[:, column])
    if isinstance(dates, pd.DatetimeIndex) and dates.is_monotonic_increasing and len(dates):
        return dates
    return None


def _to_microseconds(line_times: Floats, zone: tzinfo | None = None) -> Ints:
    """Return microseconds since 1970 in `zone`, rounded to a millisecond but never into the next UTC day."""
    days = line_times.astype(np.int64)
    milliseconds = np.rint((line_times - days) * 86_400_000).astype(np.int64)
    time_of_day = np.minimum(milliseconds * _MILLISECOND, _LAST_MILLISECOND)
    times: Ints = (days - EPOCH) * MICROSECONDS_PER_DAY + time_of_day
    if zone is None:
        return times
    return get_timestamps(pd.to_datetime(times, unit="us", utc=True).tz_convert(zone).tz_localize(None))[0]


def _is_near(times: Any, time_of_day: int) -> Any:
    return (times - time_of_day + 2 * _MILLISECOND) % MICROSECONDS_PER_DAY <= 4 * _MILLISECOND


def _are_days_apart(times: Ints) -> bool:
    return bool((np.diff(times) >= SHORTEST_DAY).all())
