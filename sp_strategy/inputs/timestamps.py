"""Rows' times or numbers, and the index that they make: dates for daily rows, times for intraday ones."""

from dataclasses import dataclass, replace
from datetime import UTC, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from sp_strategy.core.arrays import Flags, Ints
from sp_strategy.core.bars import MICROSECONDS_PER_DAY

MISSING = np.iinfo(np.int64).min  # the bits of NaT
HOUR = MICROSECONDS_PER_DAY // 24
_LATEST_DAILY_TIME = 16 * HOUR
_WEEKDAY_SAMPLE_SIZE = 10
# Text keeps a zone's offsets but not its name. One zone for each way that markets change their clocks.
_MARKET_ZONES = (
    "America/New_York America/Chicago America/Denver America/Los_Angeles America/Sao_Paulo Europe/London "
    "Europe/Berlin Europe/Helsinki Asia/Jerusalem Australia/Sydney Pacific/Auckland"
)


@dataclass(frozen=True, eq=False)
class Timestamps:
    """Each row's label.

    Attributes:
        values: Microseconds since 1970 on the local clock, or row numbers; `MISSING` where unreadable.
        offsets: Microseconds ahead of UTC, `MISSING` for a row that gives none; None if no row does.
        zone: The time zone, if it is known.
        dated: False if `values` are row numbers.
    """

    values: Ints
    offsets: Ints | None = None
    zone: tzinfo | None = None
    dated: bool = True

    @classmethod
    def from_index(cls, index: pd.Index) -> Timestamps:
        """Convert an `index` of dates or integers."""
        if not isinstance(index, pd.DatetimeIndex):
            return cls(np.asarray(index, dtype=np.int64), dated=False)
        index = index.as_unit("us")
        if index.tz is None:
            return cls(index.asi8)
        local_times = index.tz_localize(None).asi8
        return cls(local_times, local_times - index.asi8, index.tz)

    @property
    def missing(self) -> Flags:
        """True for each row whose label is unreadable."""
        return np.asarray(self.values == MISSING)

    @property
    def is_utc(self) -> bool:
        """Whether the times are stated in UTC."""
        return self.offsets is not None and not self.offsets.any() and str(self.zone) in ("None", "UTC")

    def take(self, rows: Ints | Flags | slice) -> Timestamps:
        """Return the labels of `rows`."""
        offsets = None if self.offsets is None else self.offsets[rows]
        return replace(self, values=self.values[rows], offsets=offsets)

    def convert_zone(self, zone_name: str) -> Timestamps:
        """Convert times with an offset to the zone `zone_name`, and take the others to be in it."""
        # Where the clocks go back, take the later reading: a row may come late, never early.
        is_summer_time = np.zeros(len(self.values), dtype=bool)
        index = build_datetime_index(self.values)
        index = index.tz_localize(ZoneInfo(zone_name), is_summer_time, "shift_forward")
        if self.offsets is not None:
            has_offset = (self.offsets != MISSING) & ~self.missing
            instants = build_datetime_index(np.where(has_offset, self.values - self.offsets, index.asi8))
            index = instants.tz_localize(UTC).tz_convert(index.tz)
        return Timestamps.from_index(index)

    def to_times(self) -> pd.DatetimeIndex:
        """Return the times, with their zone if they have one, and in UTC if no one zone has their offsets."""
        if self.offsets is None:
            return build_datetime_index(self.values)
        instants = build_datetime_index(self.values - self.offsets).tz_localize(UTC)
        if self.zone is not None:
            return instants.tz_convert(self.zone)
        if (self.offsets == self.offsets[0]).all():
            return instants.tz_convert(timezone(timedelta(microseconds=int(self.offsets[0]))))
        for zone_name in _MARKET_ZONES.split():
            local_times = instants.tz_convert(ZoneInfo(zone_name))
            if np.array_equal(local_times.tz_localize(None).asi8, self.values):
                return local_times
        return instants

    def to_days(self, shift: int = 0) -> pd.DatetimeIndex:
        """Return the local dates, after adding `shift` microseconds."""
        return build_datetime_index((self.values + shift) // MICROSECONDS_PER_DAY * MICROSECONDS_PER_DAY)

    def has_times(self) -> bool:
        """Return whether any row has a time other than midnight."""
        days = self.values // MICROSECONDS_PER_DAY  # several times quicker than the remainder
        return self.dated and bool((days * MICROSECONDS_PER_DAY != self.values).any())

    def is_intraday(self) -> bool:
        """Return whether rows are hours apart or less. One stray second row on a day is only a repeat."""
        gaps = np.diff(self.values)
        if (gaps < 0).any():
            gaps = np.diff(np.sort(self.values))
        return bool(np.count_nonzero((gaps > 0) & (gaps <= 12 * HOUR)) > 0.1 * np.count_nonzero(gaps))

    def infer_weekday_shift(self) -> int:
        """Return the microseconds to add to daily UTC times so that each falls on its trading day.

        Midnight in Tokyo is 15:00 of the day before in UTC, and an evening in New York is the day after.
        The only evidence is that the first weeks run from Sunday to Thursday, or from Tuesday to Saturday.
        """
        if not self.is_utc:
            return 0
        sample = Timestamps(np.unique(self.values)[:_WEEKDAY_SAMPLE_SIZE])
        if sample.is_intraday():
            return 0
        shifts = (0, 14 * HOUR, -4 * HOUR)
        weekend_counts = {shift: (sample.to_days(shift).day_of_week > 4).sum() for shift in shifts}
        best_shift = min(weekend_counts, key=weekend_counts.__getitem__)
        return best_shift if weekend_counts[best_shift] < weekend_counts[0] / 4 else 0

    def find_daily_rows(self, allows_any_hour: bool) -> Flags:
        """Return a mask of the rows whose time is only a daily file's constant, judged by the earlier rows.

        Those came one a day, nearly all at the first's time, which UTC shows as two that are an hour apart.

        Args:
            allows_any_hour: Whether a time after 16:00 can be such a constant.
        """
        times, time_indices = np.unique(self.values, return_inverse=True)
        days, times_of_day = np.divmod(times, MICROSECONDS_PER_DAY)
        usual_differences = (0, HOUR, 23 * HOUR) if self.is_utc else (0,)
        is_usual = np.isin(np.abs(times_of_day - times_of_day[0]), usual_differences)
        is_daily = np.logical_and.accumulate(np.diff(days, prepend=days[0] - 1) > 0)
        is_daily &= is_usual.cumsum() >= 0.9 * np.arange(1, len(is_usual) + 1)
        # The first row has none before it, so it is read as the second is.
        is_daily[0] = len(is_daily) > 1 and is_daily[1]
        return np.asarray(is_daily & (allows_any_hour or times_of_day <= _LATEST_DAILY_TIME))[time_indices]


def build_datetime_index(microseconds: Ints) -> pd.DatetimeIndex:
    """Return an index named "date" of `microseconds` since 1970."""
    return pd.DatetimeIndex(microseconds.view("M8[us]"), name="date", copy=False)
