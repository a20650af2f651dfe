"""A value reaches the bars once it was known, and what a row means depends on no later row."""

import backtrader as bt
import numpy as np
import pandas as pd
import pytest

import sp_strategy as sp
from sp_strategy.core.bars import Bars
from tests.cerebros import create_cerebro, create_pandas_feed, run_voting_strategy
from tests.markets import random_walk

DAILY = random_walk(600)
HOURLY = random_walk(600, 1, pd.date_range("2020-01-06", periods=600, freq="h"))
SESSIONS = random_walk(600, 2, pd.date_range("2020-01-06 09:00", periods=600, freq="bh"))


def get_signals(signals, prices=DAILY, **settings):
    experts = sp.SignalExperts(signals, **settings)
    return pd.DataFrame(
        experts.fresh().signals(Bars.from_frame(sp.load_prices(prices))), prices.index, experts.names
    )


def number_rows(index):
    return pd.Series(np.arange(len(index), dtype=float), index, name="x")


@pytest.mark.parametrize(
    ("prices", "period", "first_clear"),
    [
        *((DAILY, period, 0) for period in ("MS", "BMS", "QS", "YS", "W-MON", "2W-MON")),
        (DAILY, "3D", 10),
        *(
            (prices, period, 0)
            for prices in (HOURLY, SESSIONS)
            for period in ("12h", "4h", "2h", "D", "W-MON")
        ),
        (HOURLY.tz_localize("Asia/Tokyo"), "12h", 0),
    ],
)
def test_no_bar_sees_a_later_bar_through_a_period_dated_at_its_start(prices, period, first_clear):
    bar = number_rows(prices.index)
    last_bar_in_period = bar.resample(period, label="left", closed="left").max().dropna()
    actual = get_signals(last_bar_in_period, prices)["x"]
    assert not (actual > bar)[first_clear:].any()
    # Late by a bar at most.
    for number in last_bar_in_period.iloc[5:-2].astype(int):
        assert actual.iloc[number + 1] >= number


def test_months_dated_the_first_equal_months_dated_the_last():
    by_start, by_end = (DAILY["close"].resample(period).last() for period in ("MS", pd.offsets.MonthEnd()))
    pd.testing.assert_frame_equal(get_signals(by_start), get_signals(by_end))
    assert "dated=known" in " ".join(sp.compare(DAILY, sp.SignalExperts(by_start), engine="fast").notes)
    assert get_signals(by_start, dated="known")["close"].iloc[0] == by_start.iloc[0]


@pytest.mark.parametrize("period", ["h", "4h", "D", "B", "3D", "W-MON", "MS", "BMS", "QS"])
def test_signals_on_the_prices_own_bars_are_not_delayed(period):
    prices = random_walk(40, 0, pd.date_range("2001-01-01", periods=40, freq=period))
    assert get_signals(number_rows(prices.index), prices)["x"].tolist() == list(range(40))


@pytest.mark.parametrize(("bars", "rows"), [(pd.offsets.BMonthEnd(), "MS"), ("W-FRI", "W-MON")])
def test_a_period_ends_with_a_bar_as_slow_as_itself(bars, rows):
    prices = random_walk(40, 0, pd.date_range("2001-01-01", periods=40, freq=bars))
    actual = get_signals(number_rows(pd.date_range("2001-01-01", periods=40, freq=rows)), prices)
    assert actual["x"].tolist() == list(range(40))


def test_dated_and_lag_by_column(cli, tmp_path):
    months = number_rows(pd.date_range("2001-01-01", periods=20, freq="MS"))
    frame = pd.DataFrame({"cpi": months, "rate": months, "poll": months})
    actual = get_signals(frame, lag={"cpi": "45D"}, dated={"rate": "known"})
    firsts = {name: f"{actual[name].eq(2).idxmax():%m-%d}" for name in frame}
    assert firsts == {"cpi": "05-15", "rate": "03-01", "poll": "04-02"}
    DAILY.to_csv(tmp_path / "p.csv"), frame.to_csv(tmp_path / "s.csv")
    options = "--signals", tmp_path / "s.csv", "--dated", "known", "--lag", "cpi=45D", "--engine", "fast"
    expected = sp.compare(DAILY, sp.SignalExperts(frame, dated="known", lag={"cpi": 45}), engine="fast")
    assert cli("compare", tmp_path / "p.csv", *options).out.strip() == str(expected)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"lag": "-3D"}, "such as 45D"),
        ({"lag": "1M"}, "45D"),
        ({"lag": "3m"}, "minutes or months"),
        ({"lag": {"x": "3 m"}}, "minutes or months"),
        ({"lag": "3MS"}, "45D"),
        ({"dated": "end"}, "start"),
        ({"lag": {"y": 1}}, "'y'"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(sp.InputError, match=message):
        sp.SignalExperts(number_rows(DAILY.index), **settings)


def test_minutes_are_a_valid_lag_where_they_are_unambiguous():
    rows = number_rows(HOURLY.index)
    assert get_signals(rows, HOURLY, lag="30m")["x"].iloc[5] == 4
    assert get_signals(number_rows(DAILY.index), lag="30min")["x"].iloc[5] == 4


@pytest.mark.parametrize("has_later_rows", [False, True])
def test_signals_expire_when_the_last_value_is_older_than_max_age(has_later_rows):
    frame = pd.DataFrame({"early": number_rows(DAILY.index[5:20]), "late": number_rows(DAILY.index[5:50])})
    if has_later_rows:
        frame = frame.reindex(DAILY.index)
    panel = sp.SignalExperts(frame, max_age=10)
    bars = Bars.from_frame(DAILY)
    expected = (DAILY.index < DAILY.index[5]) | (DAILY.index > DAILY.index[49] + pd.Timedelta(days=10))
    np.testing.assert_array_equal(panel.find_expired(bars), expected)
    np.testing.assert_array_equal(panel.find_expired(bars.take(slice(52, 70))), expected[52:70])


def test_a_slower_column_holds_and_a_daily_gap_is_an_absence():
    daily = number_rows(DAILY.index).mask(np.random.default_rng(0).random(600) < 0.2)
    periods = {"W-FRI": "W-FRI", "BME": pd.offsets.BMonthEnd(), "BQE": pd.offsets.BQuarterEnd()}
    slow = {name: number_rows(DAILY.index).resample(period).last() for name, period in periods.items()}
    actual = get_signals(pd.DataFrame({"daily": daily, **slow}))
    assert actual["daily"].equals(daily)
    for name, column in slow.items():
        held = column.reindex(DAILY.index, method="ffill")[column.index[1] :]
        np.testing.assert_array_equal(actual[name][column.index[1] :], held)
    assert get_signals(slow["BQE"])["x"][slow["BQE"].index[0] :].notna().all()


def add_hours(hours):
    return DAILY.index[: len(hours)] + pd.to_timedelta(hours, unit="h")


ROWS = {
    "15:00 then 17:00": (DAILY, add_hours([15] * 300), add_hours([15] * 150 + [17] * 150)),
    "17:00 then 9:00": (DAILY, add_hours([17] * 300), add_hours([17] * 150 + [9] * 150)),
    "dates then times": (SESSIONS, add_hours([0] * 300) + pd.Timedelta(weeks=992), None),
    "daily then hourly": (DAILY, add_hours([10] * 300), None),
    "mondays then days": (DAILY, pd.date_range("1999-01-04", periods=300, freq="W-MON"), None),
    "utc": (DAILY, add_hours([15] * 300).tz_localize("UTC"), None),
}


@pytest.mark.parametrize("kind", ROWS)
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("through", ["file", "frame"])
def test_later_rows_change_nothing_through_the_loaders(kind, seed, through, tmp_path):
    random = np.random.default_rng(seed)
    prices, index, other = ROWS[kind]
    cut = 150 if other is not None or "mondays" in kind else int(random.integers(20, 60))
    if other is None:
        other = index[:cut].append(index[cut] + pd.to_timedelta(np.arange(1, 301 - cut) * 5, unit="h"))
    values = random.integers(0, 2, (300, 3)).astype(float)
    values[random.random(values.shape) < [0, 0.2, 0.8]] = np.nan
    changed = np.vstack([values[:cut], random.integers(-1, 2, (300 - cut, 3))])
    actual = []
    for frame in (
        pd.DataFrame(values, index),
        pd.DataFrame(changed, other),
        pd.DataFrame(values, index)[:cut],
    ):
        frame = frame.add_prefix("s").rename_axis("date")
        frame.to_csv(tmp_path / "s.csv")
        actual.append(
            get_signals(tmp_path / "s.csv" if through == "file" else frame, prices, face_value=True)
        )
    until = index[cut - 1].tz_localize(None)
    assert actual[0][:until].notna().any(axis=None)
    for other_run in actual[1:]:
        pd.testing.assert_frame_equal(actual[0][:until], other_run[:until])


def create_csv_feed(kind, path, **params):
    if kind == "yahoo":
        DAILY[:80].assign(adjusted=DAILY["close"]).iloc[:, [0, 1, 2, 3, 5, 4]].to_csv(path)
        return bt.feeds.YahooFinanceCSVData(dataname=str(path), round=False, **params)
    DAILY[:80].to_csv(path)
    return bt.feeds.GenericCSVData(dataname=str(path), dtformat="%Y-%m-%d", openinterest=-1, **params)


@pytest.mark.parametrize("kind", ["generic", "yahoo", "pandas"])
@pytest.mark.parametrize("zone", ["US/Eastern", "Europe/Berlin", "Asia/Tokyo"])
@pytest.mark.parametrize("preload", [True, False])
@pytest.mark.parametrize("options", ["tz", "tzinput", "tz tzinput", "tz sessionend"])
def test_a_feeds_zone_changes_no_daily_decision(kind, zone, preload, options, tmp_path):
    import pytz

    params = {name: pytz.timezone(zone) for name in options.split()}
    if "sessionend" in params:
        params["sessionend"] = pd.Timestamp("20:00").time()
    data = (
        create_pandas_feed(DAILY[:80], **params)
        if kind == "pandas"
        else create_csv_feed(kind, tmp_path / "p", **params)
    )
    votes = pd.Series(np.random.default_rng(0).integers(0, 2, 80), DAILY.index[:80])
    experts = sp.SignalExperts(votes, face_value=True)
    assert run_voting_strategy(
        create_cerebro(data, preload=preload), experts=experts, rule="majority"
    ).decisions == list(votes)


def test_a_feeds_impossible_open_is_refused():
    prices = DAILY[:50].copy()
    prices.iloc[30, 0] /= 100
    with pytest.raises(sp.InputError, match="open on 2001-02-12 is far outside"):
        run_voting_strategy(create_cerebro(create_pandas_feed(prices)))
