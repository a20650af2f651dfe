"""The bars from a start to an end."""

import operator
from contextlib import suppress
from datetime import date
from functools import lru_cache
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sp_strategy.core.arrays import Flags
from sp_strategy.core.bars import format_label
from sp_strategy.core.errors import InputError


class Span(NamedTuple):
    """A range of dates or bar numbers that includes both ends.

    Attributes:
        start: The first date or bar number, or None.
        end: The last, or None. An end such as 2020 or 2020-03-31 includes all of that year or day.
    """

    start: Any = None
    end: Any = None

    def parse_bounds(self) -> tuple[pd.Timestamp | None, pd.Timestamp | None]:
        """Return the first and the last instant."""
        first = _parse_bound("start", self.start)
        last = _parse_bound("end", self.end)
        if first is not None and last is not None and first.tz_localize(None) > last.tz_localize(None):
            raise InputError(f"start {self.start} is after end {self.end}; swap them")
        return first, last

    def contains(self, index: pd.Index, source_name: str) -> Flags:
        """Return a mask of the labels of `index` that are in the span. Errors name `source_name`."""
        if isinstance(index, pd.DatetimeIndex):
            bounds = list(self.parse_bounds())
        elif all(bound is None or str(bound).isdigit() for bound in self):
            bounds = [None if bound is None else int(bound) for bound in self]
        else:
            fix = "give start and end as bar numbers"
            raise InputError(f"{source_name}: the bars are numbered, not dated; {fix}")
        is_inside = np.ones(len(index), dtype=bool)
        for bound, compare in zip(bounds, (operator.ge, operator.le), strict=True):
            if isinstance(bound, pd.Timestamp) and (bound.tz is None) != (index.tz is None):
                is_inside &= compare(index.tz_localize(None), bound.tz_localize(None))
            elif isinstance(bound, pd.Timestamp):
                is_inside &= compare(index.values, bound.to_datetime64())
            elif bound is not None:
                is_inside &= compare(index.values, bound)
        return is_inside

    def find_rows(self, index: pd.Index, source_name: str) -> slice:
        """Return the span's positions in a sorted `index`. An error for none names `source_name`."""
        if self.start is None and self.end is None:
            return slice(0, len(index))
        rows = np.flatnonzero(self.contains(index, source_name))
        if not len(rows):
            raise make_empty_span_error(index, source_name)
        return slice(int(rows[0]), int(rows[-1]) + 1)

    def cut(self, prices: pd.DataFrame, source_name: str) -> pd.DataFrame:
        """Return the rows of `prices` in the span. If there are none, an error names `source_name`."""
        rows = self.find_rows(prices.index, source_name)
        if rows == slice(0, len(prices)):
            return prices
        return prices.iloc[rows]


def get_earlier_end(end: Any, as_of: Any) -> Any:
    """Return the earlier of `end` and `as_of`, each a date, a bar number or None."""
    if end is None or as_of is None:
        return as_of if end is None else end
    if all(str(bound).isdigit() and len(str(bound)) != len("YYYYMMDD") for bound in (end, as_of)):
        return min(end, as_of, key=int)
    return min(end, as_of, key=lambda bound: pd.Timestamp(_parse_bound("end", bound)).tz_localize(None))


def make_empty_span_error(index: pd.Index, source_name: str) -> InputError:
    """Return the error for a span that holds none of the labels in `index` of `source_name`."""
    available = f"{format_label(index.min())} to {format_label(index.max())}"
    return InputError(f"{source_name}: no bars in the range asked for; set start and end within {available}")


def _parse_bound(name: str, value: Any) -> pd.Timestamp | None:
    if value is None:
        return None
    with suppress(ValueError):
        # Only year-first text, since 01/02/2020 has two readings.
        if isinstance(value, str | Integral) and str(value)[:4].isdigit():
            return _parse_period(str(value), is_end=name == "end")
        if isinstance(value, date | np.datetime64) and not pd.isna(instant := pd.Timestamp(value)):
            if name == "end" and instant == instant.normalize():
                return instant + pd.Timedelta(days=1, microseconds=-1)
            return instant
    raise InputError(f"{name} is {value!r}; give a date such as 2020-01-31")


@lru_cache(maxsize=16)  # a universe parses its span once for each asset
def _parse_period(text: str, is_end: bool) -> pd.Timestamp:
    if ":" in text:
        return pd.Timestamp(text)
    period = pd.Period(text)
    return period.end_time if is_end else period.start_time
