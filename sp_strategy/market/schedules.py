"""When decisions fall."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from sp_strategy.core.arrays import Flags, Ints
from sp_strategy.core.calendar_days import get_months, get_weeks
from sp_strategy.core.errors import InputError, check_count
from sp_strategy.core.named import Named, Registry


class Schedule(Named):
    """Decides at the close of each period's first bar, so needs no calendar of the future. Write `periods`.

    Attributes:
        needs_dates: Whether undated prices are refused.

    >>> class Yearly(Schedule):
    ...     def periods(self, days, bars):
    ...         return days.astype("datetime64[Y]")
    >>> Yearly().advance(np.array([364, 365, 366]), np.arange(3), None)[0].tolist()
    [True, True, False]
    """

    needs_dates = True

    def periods(self, days: Any, bars: Ints) -> Any:
        """Return each bar's period, as any value that changes when a new period begins.

        Args:
            days: The bars' dates, as `datetime64[D]`.
            bars: Their numbers, counted from 0 at the first traded bar.
        """
        raise NotImplementedError(f"{type(self).__name__} needs a periods(self, days, bars) method")

    def advance(self, days: Ints, bars: Ints, last_period: Any) -> tuple[Flags, Any]:
        """Return which bars of a block decide, and the period that it ends in. The first traded bar decides.

        Args:
            days: The bars' dates, as days since 1970.
            bars: Their numbers, counted from 0 at the first traded bar.
            last_period: The period that the previous block ended in, or None for the first block.
        """
        periods = np.asarray(self.periods(days.astype("M8[D]"), bars))
        decides = bars == 0
        decides[0] |= last_period is None or periods[0] != last_period
        decides[1:] |= periods[1:] != periods[:-1]
        return decides, periods[-1]

    def check_dates(self, dated: bool) -> None:
        """Refuse prices that are not `dated`, if this schedule needs dates."""
        if self.needs_dates and not dated:
            raise InputError(f"rebalance={self.label} needs dated prices; give a number of bars instead")


@dataclass(frozen=True)
class Every(Schedule):
    """Every so many `bars`, counted from the first that is traded."""

    bars: int = 1
    needs_dates = False

    def __post_init__(self) -> None:
        check_count("rebalance", self.bars, 1)

    @property
    def label(self) -> str:
        return str(self.bars)

    def periods(self, days: Any, bars: Ints) -> Ints:
        return bars // self.bars


@dataclass(frozen=True)
class Weekly(Schedule):
    """The first bar of each week, which begins on Monday."""

    def periods(self, days: Any, bars: Ints) -> Any:
        return get_weeks(days.astype(np.int64))


@dataclass(frozen=True)
class Monthly(Schedule):
    """The first bar of each month."""

    def periods(self, days: Any, bars: Ints) -> Any:
        return get_months(days)


@dataclass(frozen=True)
class Quarterly(Schedule):
    """The first bar of each quarter."""

    def periods(self, days: Any, bars: Ints) -> Any:
        return get_months(days) // 3


@dataclass(frozen=True)
class Yearly(Schedule):
    """The first bar of each year."""

    def periods(self, days: Any, bars: Ints) -> Any:
        return get_months(days) // 12


@dataclass(frozen=True)
class MonthEnd(Schedule):
    """The last weekday of each month, or the next bar if the market was shut that day."""

    def periods(self, days: Any, bars: Ints) -> Any:
        return get_months(np.busday_offset(days, 1, roll="backward"))


@dataclass(frozen=True)
class QuarterEnd(MonthEnd):
    """The last weekday of each quarter, or the next bar if the market was shut that day."""

    def periods(self, days: Any, bars: Ints) -> Any:
        return super().periods(days, bars) // 3


ScheduleLike = int | str | Schedule | type[Schedule]
EVERY_BAR = Every()
_SCHEDULES = Registry(
    "rebalance period",
    Schedule,
    {kind().name: kind for kind in (Weekly, Monthly, Quarterly, Yearly, MonthEnd, QuarterEnd)},
)


def as_schedule(rebalance: ScheduleLike) -> Schedule:
    """Return the schedule that `rebalance` gives: a number of bars, a name, a class or a schedule."""
    if isinstance(rebalance, str) and rebalance.lstrip("-").isdecimal():
        rebalance = int(rebalance)
    if isinstance(rebalance, Integral | float):
        return Every(rebalance)
    return _SCHEDULES.make(rebalance)
