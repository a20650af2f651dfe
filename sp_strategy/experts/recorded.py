"""Experts whose ballots were cast elsewhere."""

from typing import Any

import numpy as np
import pandas as pd

from sp_strategy.core.arrays import Flags, Floats, Ints
from sp_strategy.core.ballots import Ballots, Reports
from sp_strategy.core.bars import DAY, Bars
from sp_strategy.core.errors import InputError
from sp_strategy.core.rounds import NO_ROW
from sp_strategy.experts.asof_join import NO_MAX_AGE, AsOfIndex
from sp_strategy.experts.base import Experts
from sp_strategy.inputs.ballots import load_ballots


class RecordedExperts(Experts):
    """Replays recorded ballots. Outcomes come from the prices, and not from the record.

    A dated round counts once, at the first close from its date on. Numbered rounds count dated bars from 1,
    or from 0 if there is a round 0. On undated prices they match the bars' own numbers.

    Args:
        ballots: `Ballots`, or a frame or file that `load_ballots` reads.

    >>> RecordedExperts(pd.DataFrame({"round": 1, "expert": ["ann", "bob"], "vote": ["buy", "sell"]})).names
    ('ann', 'bob')
    """

    def __init__(self, ballots: Any) -> None:
        loaded = load_ballots(ballots)
        if not isinstance(loaded, Ballots):
            raise InputError(
                f"the ballots choose among {', '.join(loaded.options)}; to trade one asset give votes of "
                "1 (up) and 0 (down), or use aggregate"
            )
        if not loaded.rounds.is_monotonic_increasing:
            loaded = loaded.take(loaded.rounds.argsort())
        self.ballots = loaded.count_flat_as_down()
        self.uses_future = loaded.uses_future
        self.given = self.ballots.given
        is_dated = isinstance(loaded.rounds, pd.DatetimeIndex)
        self._index = AsOfIndex(loaded.rounds, "ballots", max_age=NO_MAX_AGE * is_dated)
        self._first_number = int(not is_dated and loaded.rounds[0] != 0)

    @property
    def names(self) -> tuple[str, ...]:
        return self.ballots.experts

    def get_digest_parts(self) -> list[Any]:
        """Return the values that identify the panel."""
        return [self.ballots]

    def start(self) -> None:
        self._bar_count = 0
        self._next_row: int | None = None

    def cast(self, bars: Bars, revealed: Floats) -> Reports:
        return self._gather_reports(*self._advance(bars))

    def cast_rounds(self, bars: Bars, revealed: Floats, rounds: Ints) -> Reports:
        """Give each decision the ballots of the latest bar that has any since the previous decision."""
        starts, stops = self._advance(bars)
        voting_bars = np.where(stops > starts, np.arange(len(stops)), NO_ROW)
        latest = np.maximum.reduceat(voting_bars, np.append(0, rounds[:-1] + 1))
        return self._gather_reports(starts[latest], np.where(latest == NO_ROW, starts[latest], stops[latest]))

    def unverified(self, bars: Bars) -> Floats:
        return self.fresh().cast(bars, np.empty(0)).leaning

    def arrivals(self, bars: Bars) -> Flags:
        return ~np.isnan(self.fresh().cast(bars, np.empty(0)).vote)

    def notes(self, bars: Bars) -> list[str]:
        starts, stops = self.fresh()._advance(bars)
        row_counts = stops - starts
        if not row_counts.any():
            raise self._index.make_no_overlap_error()
        notes = list(self.ballots.notes)
        if bars.dated and not self._index.dated:
            notes.append(f"The ballots' rounds are numbers: round {self._first_number} is the first bar.")
        if unused_count := len(self.ballots) - int(row_counts.sum()):
            notes.append(f"{unused_count:,} of {len(self.ballots):,} rounds of ballots fall on no bar.")
        if shared_count := int((row_counts > 1).sum()):
            notes.append(
                f"{shared_count:,} bars have several rounds of ballots; each expert's latest counts."
            )
        if empty_count := int((row_counts == 0).sum()):
            notes.append(
                f"{empty_count:,} of {len(stops):,} bars have no ballots; the last decision stands there."
            )
        return notes

    def _advance(self, bars: Bars) -> tuple[Ints, Ints]:
        """Return the start and stop of the range of rounds that count at each bar."""
        stops = self._index.rows(self._number_bars(bars)) + 1
        self._bar_count += len(stops)
        if not self._index.dated:
            return np.maximum(stops - 1, 0), stops
        if self._next_row is None:
            # The first bar takes what came since the previous weekday, and a round dated that bar.
            previous_day = np.busday_offset(bars.clock[0, DAY].astype("M8[D]"), -1, "forward").astype(
                np.int64
            )
            self._next_row = int(np.searchsorted(self._index.effective_days, previous_day, "right"))
        bounds = np.maximum.accumulate(np.append(self._next_row, stops))
        self._next_row = int(bounds[-1])
        return bounds[:-1], bounds[1:]

    def _gather_reports(self, starts: Ints, stops: Ints) -> Reports:
        """Return each expert's latest ballot in each range of rounds."""
        recorded = self.ballots.reports
        row_counts = stops - starts
        if (row_counts == 1).all() and stops[-1] - starts[0] == len(stops):
            return recorded.take(slice(int(starts[0]), int(stops[-1])))  # a view, with no copying
        reports = recorded.take(stops - 1)
        for values in reports:
            if values is not None:
                values[row_counts == 0] = np.nan
        for offset in range(2, row_counts.max() + 1):
            ranges = np.flatnonzero(row_counts >= offset)
            rows, experts = np.nonzero(np.isnan(reports.vote[ranges]))
            for values, recorded_values in zip(reports, recorded, strict=True):
                if values is not None and recorded_values is not None:
                    values[ranges[rows], experts] = recorded_values[stops[ranges[rows]] - offset, experts]
        return reports

    def _number_bars(self, bars: Bars) -> Bars:
        """Return the bars with numbers in place of their dates, if the rounds are numbered."""
        if self._index.dated or not bars.dated:
            return bars
        clock = np.ones_like(bars.clock)
        clock[:, DAY] = self._first_number + self._bar_count + np.arange(len(clock))
        return Bars(bars.quotes, clock, dated=False)
