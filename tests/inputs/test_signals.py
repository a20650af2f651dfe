import numpy as np
import pandas as pd
import pytest

from sp_strategy import InputError, load_signals
from sp_strategy.inputs.signals import load_signals_by_ticker


def test_votes_percents_and_text(write_file):
    text = "date,tip,x,note / 2020-01-03,hold,(2.5),so so / 2020-01-02,Buy,5%,fine / 2020-01-06,sell,3-,up"
    signals = load_signals(write_file(text))
    assert list(signals) == ["tip", "x"]
    np.testing.assert_array_equal(signals, [[1, 0.05], [np.nan, -2.5], [0, -3]])
    pd.testing.assert_frame_equal(load_signals(signals), signals)


@pytest.mark.parametrize("cells", [("1", "2", "oops"), ("1", "2", "buy"), ("buy", "sell", "byu")])
def test_a_stray_cell_is_named(write_file, cells):
    rows = " / ".join(f"2020-01-0{day},{cell}" for day, cell in enumerate(cells, 1))
    with pytest.raises(InputError, match=r"row 4.*column 'x'"):
        load_signals(write_file(f"date,x / {rows}"))


@pytest.mark.parametrize(
    ("hours", "options", "kept"),
    [
        ((16, 16, 16), {}, False),
        ((20, 20, 20), {}, True),
        ((9, 14, 11), {}, True),
        ((10, 10, 10), {"keep_times": True}, True),
        ((20, 20, 20), {"keep_times": False}, False),
    ],
)
def test_times_stay_unless_they_are_a_daily_stamp(hours, options, kept):
    days = pd.date_range("2020-01-06", periods=3)
    times = days + pd.to_timedelta(hours, unit="h")
    once = load_signals(pd.Series([1.0, 2, 3], times), **options)
    assert list(once.index) == list(load_signals(once).index) == list(times if kept else days)


def test_tickers(write_file):
    path = write_file("date,ticker,x / 2020-01-02,NA,1 / 2020-01-02,0700,2")
    assert {name: frame["x"].item() for name, frame in load_signals_by_ticker(path).items()} == {
        "NA": 1,
        "0700": 2,
    }
    with pytest.raises(InputError, match="set ticker"):
        load_signals(path)


def test_small_numbers_under_the_name_time_are_a_signal(write_file):
    assert load_signals(write_file("date,time / 2020-01-02,5 / 2020-01-03,7"))["time"].tolist() == [5, 7]


FACTOR = pd.DataFrame({"AAA": [1.0, 2], "BBB": [3.0, 4]}, pd.bdate_range("2020-01-02", periods=2))
STACKED = FACTOR.stack().rename("score")
LONG_FRAMES = {
    "unnamed levels": STACKED,
    "named levels": STACKED.rename_axis(["date", "asset"]).to_frame(),
    "unknown level name": STACKED.rename_axis(["when", "what"]),
    "ticker first": STACKED.swaplevel(),
    "columns": STACKED.rename_axis(["date", "ticker"]).reset_index(),
    "ticker index": STACKED.rename_axis(["date", "ticker"]).reset_index("date"),
    "categorical": STACKED.rename_axis(["date", "symbol"])
    .reset_index("symbol")
    .astype({"symbol": "category"}),
    "two-level columns": pd.concat({"score": FACTOR}, axis=1, names=["signal", "ticker"]),
}


@pytest.mark.parametrize("form", LONG_FRAMES)
def test_long_frames_load_by_ticker(form):
    signals = load_signals_by_ticker(LONG_FRAMES[form])
    assert {ticker: frame.to_dict() for ticker, frame in signals.items()} == {
        ticker: {"score": FACTOR[ticker].to_dict()} for ticker in FACTOR
    }


def test_a_panel_keeps_only_its_signals(write_file):
    rows = "2020-01-31,1,70,OLD,10,2.1 / 2020-02-29,1,70,NEW,10,Inf / 2020-01-31,2,71,B,55,1.5"
    signals = load_signals_by_ticker(write_file(f"DATE,PERMNO,GVKEY,TICKER,GSECTOR,P2B / {rows}"))
    assert list(signals) == ["NEW", "B"]
    np.testing.assert_array_equal(signals["NEW"], [[2.1], [np.nan]])
    notes = " ".join(signals["NEW"].attrs["notes"])
    assert "GVKEY, GSECTOR" in notes
    assert "1 infinite value" in notes


def test_repeated_dates_are_blamed_on_the_identifier(write_file):
    rows = "1,2020-03-31,5 / 2,2020-03-31,8 / 1,2020-06-30,6 / 2,2020-06-30,9 / 2,2020-06-30,10"
    path = write_file(f"gvkey,datadate,sales / {rows}")
    with pytest.raises(InputError, match=r"ticker_column=gvkey.*rows 5 and 6"):
        load_signals_by_ticker(path)
    signals = load_signals_by_ticker(path, ticker_column="gvkey", repeats="last")
    assert signals["2"]["sales"].tolist() == [8, 10]


def test_an_empty_ticker_column_names_no_asset(write_file):
    assert load_signals_by_ticker(write_file("date,ticker,x / 2020-01-02,,1")).to_numpy().tolist() == [[1]]


def test_flat_is_a_vote_and_hold_is_not(write_file):
    path = write_file("date,tip / 2020-01-02,long / 2020-01-03,Flat / 2020-01-06,hold")
    np.testing.assert_array_equal(load_signals(path)["tip"], [1, 0.5, np.nan])
