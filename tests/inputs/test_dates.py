import pandas as pd
import pytest

from sp_strategy import InputError, load_prices, load_signals

QUARTER_ENDS = list(pd.date_range("2019-09-30", periods=4, freq="QE"))


def join_rows(header, labels):
    return " / ".join([header, *(f"{label},{number + 10}" for number, label in enumerate(labels))])


@pytest.mark.parametrize(
    ("header", "labels"),
    [
        ("YEAR,QUARTER,x", ["2019,3", "2019,4", "2020,1", "2020,2"]),
        ("Year,Qtr,x", ["2019,Q3", "2019,Q4", "2020,Q1", "2020,Q2"]),
        ("year,month,x", ["2019,9", "2019,12", "2020,3", "2020,6"]),
        ("date,x", [20193, 20194, 20201, 20202]),
        ("yyyyq,x", [20193, 20194, 20201, 20202]),
    ],
)
def test_periods_stand_for_their_last_day(write_file, header, labels):
    signals = load_signals(write_file(join_rows(header, labels)))
    assert list(signals.index) == QUARTER_ENDS
    assert list(signals) == ["x"]


@pytest.mark.parametrize(
    ("start", "frequency", "date_format"),
    [("1998-01-31", "ME", "%y%m"), ("2005-01-25", "D", "%y%m%d"), ("2019-12-25", "D", "%y%j")],
)
def test_period_codes_are_never_spreadsheet_serials(write_file, start, frequency, date_format):
    dates = pd.date_range(start, periods=14, freq=frequency)
    path = write_file(join_rows("date,x", dates.strftime(date_format).astype(int)))
    with pytest.raises(InputError, match="date_format"):
        load_signals(path)
    assert list(load_signals(path, date_format=date_format).index) == list(dates)


def test_a_period_within_a_year_is_not_taken_for_a_repeat(write_file):
    with pytest.raises(InputError, match="give each row its full date"):
        load_signals(write_file(join_rows("year,week,x", ["2019,51", "2019,52", "2020,1", "2020,2"])))


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize(
    ("zone", "date_format"),
    [
        ("US/Eastern", "%Y%m%d %H:%M:%S US/Eastern"),
        ("America/Port-au-Prince", "%m/%d/%Y %I:%M %p America/Port-au-Prince"),
        ("Europe/Paris", "%Y-%m-%dT%H:%M:%S%z[Europe/Paris]"),
        ("Japan", "%Y-%m-%d %H:%M Japan"),
        ("Etc/GMT+5", "%Y-%m-%d %H:%M Etc/GMT+5"),
    ],
)
def test_times_may_end_in_a_zone_name(write_file, zone, date_format, step):
    times = pd.date_range("2020-10-31 20:00", periods=12, freq="h", tz=zone)
    index = load_prices(write_file(join_rows("date,close", times.strftime(date_format)[::step]))).index
    assert list(index) == list(times)
    assert str(index.tz) == zone


def test_the_style_of_hours_may_change_midway(write_file):
    times = pd.date_range("2021-03-18 19:00", periods=30, freq="h")[::-1]
    labels = [*times[:25].strftime("%Y-%m-%d %H:%M:%S"), *times[25:].strftime("%Y-%m-%d %I-%p")]
    assert list(load_prices(write_file(join_rows("date,close", labels))).index) == list(times[::-1])
