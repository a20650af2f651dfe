"""Signals and ballots meet prices by date, and never early."""

import numpy as np
import pandas as pd
import pytest

import sp_strategy as sp
from sp_strategy.core.bars import Bars
from tests.markets import random_walk


def match_rows(signal_times, bar_times, zone=None, signal_zone=None, **settings):
    """Which signal row, counted from 1, each bar sees; 0 for none."""
    frame = pd.DataFrame(
        {"row": np.arange(len(signal_times)) + 1.0}, pd.DatetimeIndex(signal_times, tz=signal_zone)
    )
    prices = random_walk(len(bar_times), 0, pd.DatetimeIndex(bar_times, tz=zone))
    return np.nan_to_num(sp.SignalExperts(frame, **settings).signals(Bars.from_frame(prices))[:, 0]).tolist()


def test_a_slow_signal_holds_until_its_next_row_or_its_age():
    bars = pd.bdate_range("2021-01-01", "2021-01-15")
    assert match_rows(["2021-01-02", "2021-01-06"], bars, max_age=6) == [0, 1, 1, 2, 2, 2, 2, 2, 0, 0, 0]


@pytest.mark.parametrize("zone", [None, "America/New_York", "Asia/Tokyo"])
def test_a_date_takes_effect_at_that_days_last_bar(zone):
    bars = [f"2021-01-0{day} {hour}:00" for day in (4, 5, 6) for hour in ("08", "12", "20")]
    days = ["2021-01-04", "2021-01-05", "2021-01-06"]
    assert match_rows(days, bars, zone) == [0, 0, 1, 1, 1, 2, 2, 2, 3]
    assert match_rows(days, bars[:-1], zone) == [0, 0, 1, 1, 1, 2, 2, 2]


def test_timed_rows_join_across_zones():
    bars = ["2021-01-04 10:00", "2021-01-04 11:00", "2021-01-04 12:00"]
    rows = ["2021-01-04 15:00", "2021-01-04 16:01"]
    assert match_rows(rows, bars, "America/New_York", "UTC") == [1, 1, 2]
    with pytest.raises(sp.InputError, match="time zone"):
        match_rows(rows, bars, None, "UTC")


def test_intraday_rows_reach_daily_bars_only_the_next_day():
    assert match_rows(["2021-01-04 10:00", "2021-01-04 22:00"], ["2021-01-04", "2021-01-05"]) == [0, 2]


def follow_ballots(rounds, prices):
    ballots = pd.DataFrame({"round": rounds, "expert": "a", "vote": [1, 0, 1]})
    result = sp.compare(prices, sp.RecordedExperts(ballots), "majority", engine="fast")
    return result.positions["majority"].tolist(), " ".join(result.notes)


def test_dated_ballots_count_at_the_next_close():
    prices = random_walk(6)
    positions, notes = follow_ballots(pd.to_datetime(["2001-01-02", "2001-01-04", "2001-01-06"]), prices)
    assert positions == [0, 1, 1, 0, 0, 1]
    assert "fall on no bar" not in notes
    positions, notes = follow_ballots(pd.to_datetime(["2000-12-20", "2001-01-04", "2001-01-06"]), prices)
    assert positions == [0, 0, 0, 0, 0, 1]
    assert "1 of 3 rounds of ballots fall on no bar" in notes


@pytest.mark.parametrize("rounds", [[1, 3, 4], [0, 2, 3]])
def test_numbered_ballots_count_bars(rounds):
    assert follow_ballots(rounds, random_walk(5))[0] == [1, 1, 0, 1, 1]


def test_rows_that_meet_no_bar_are_refused():
    with pytest.raises(sp.InputError, match="fall on none of the price bars"):
        follow_ballots(pd.date_range("2030-01-01", periods=3), random_walk(5))


@pytest.mark.parametrize("block_size", [1, 2, 8])
def test_each_experts_latest_weekend_ballot_counts_once_in_any_split(block_size):
    days = ["2001-01-06", "2001-01-06", "2001-01-07", "2001-01-08"]
    ballots = pd.DataFrame({"round": days, "expert": ["a", "b", "b", "c"], "vote": [1, 1, 0, 1]})
    panel = sp.RecordedExperts(ballots).fresh()
    bars = Bars.from_frame(random_walk(8))
    blocks = [bars.take(slice(start, start + block_size)) for start in range(0, 8, block_size)]
    expected = np.full((8, 3), np.nan)
    expected[5] = [1, 0, 1]
    np.testing.assert_array_equal(np.vstack([panel.cast(block, None).vote for block in blocks]), expected)


def get_last_trading_days(period):
    """From the bundled prices, whose months end on weekends, Good Fridays and Memorial Days."""
    days = sp.sample_prices().index
    return days[~days.to_period(period).duplicated(keep="last")]


@pytest.mark.parametrize("period", ["M", "Q", "Y"])
@pytest.mark.parametrize("row_date", ["calendar end", "last weekday", "start"])
def test_a_periods_row_belongs_to_its_last_trading_day_on_slow_bars(period, row_date):
    bar_days = get_last_trading_days(period)
    row_days = {
        "calendar end": bar_days + pd.offsets.MonthEnd(0),
        "last weekday": bar_days + pd.offsets.BMonthEnd(0),
        "start": bar_days.to_period(period).start_time,
    }[row_date]
    assert match_rows(row_days, bar_days) == list(range(1, len(bar_days) + 1))


def test_month_end_ballots_belong_to_the_same_months_bar():
    bar_days = get_last_trading_days("M")
    votes = np.arange(len(bar_days)) % 2
    ballots = pd.DataFrame({"date": bar_days + pd.offsets.MonthEnd(0), "expert": "a", "vote": votes})
    reports = (
        sp.RecordedExperts(ballots).fresh().cast(Bars.from_frame(random_walk(len(votes), 0, bar_days)), None)
    )
    np.testing.assert_array_equal(reports.vote[:, 0], votes)


def test_no_row_moves_back_across_a_trading_day_or_onto_faster_bars():
    month_ends = ["2021-06-30", "2021-07-31"]  # a Wednesday and a Saturday
    assert match_rows(month_ends, ["2021-05-29", "2021-06-29", "2021-07-29"]) == [0, 0, 1]
    assert match_rows(month_ends, ["2021-07-29", "2021-07-30", "2021-08-02"]) == [1, 1, 2]
    assert match_rows(month_ends, ["2021-06-30", "2021-07-30"], lag="1D") == [0, 1]
    assert match_rows(pd.date_range("2021-07-28", "2021-08-01"), ["2021-06-30", "2021-07-30"]) == [0, 3]
