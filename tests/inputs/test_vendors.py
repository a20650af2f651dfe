"""Files in the layouts of real vendors, with made-up numbers, and the faults that they can hold."""

from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest

import sp_strategy as sp
from tests.markets import random_walk

FILES = Path(__file__).parent / "files"
BARS = random_walk(60)


@pytest.mark.parametrize(
    ("name", "first", "column", "values"),
    [
        ("binance_ms_then_us.csv", "2024-12-31", "close", [91, 92, 93, 94, 95]),
        ("mt5_tick_volume.csv", "2024-03-04", "volume", [51000, 47000, 49000]),
        ("cryptodatadownload_volume.csv", "2021-03-01", "volume", [51, 52, 53]),
        ("cryptodatadownload_hourly.csv", "2020-06-01 10:00", "volume", [50] * 5),
        ("ibkr_midpoint.csv", "2024-03-04", "volume", [np.nan] * 2),
        ("header_lacks_time.txt", "2024-03-04 09:01", "close", [51, 52]),
        ("prices.zip", "2024-03-04", "close", [101, 102]),
        ("ninjatrader_minute.txt", "2024-03-04 09:31", "close", [50.15, 50.2, 50.12]),
        ("polygon.csv", "2024-03-04", "close", [10.9, 11, 11.1, 11.2, 11.3]),
        ("bloomberg_na.csv", "2024-03-13", "close", [11, 12]),
        ("crsp_legacy.csv", "2020-01-02", "close", [20, 20.5, 20.09]),
    ],
)
def test_vendors_prices_load(name, first, column, values):
    prices = sp.load_prices(FILES / name)
    assert prices.index[0] == pd.Timestamp(first)
    np.testing.assert_array_equal(prices[column], values)


def test_windows_encodings_and_chinese_names():
    expected = sp.sample_prices().loc["2018-11-01":].head(30)
    for name in ("pounds_cp1252.csv", "prices_utf-16.txt"):
        np.testing.assert_allclose(sp.load_prices(FILES / name), expected, rtol=1e-5)
    assert sp.load_prices(FILES / "akshare.csv").iloc[0].tolist() == [99.42, 101.16, 99.33, 101.06, 5000]


def test_vendors_signals_load():
    goyal, french, factors, repeated = (
        sp.load_signals(FILES / f"{name}.csv")
        for name in ("goyal_monthly", "french_missing_code", "french_factors", "tradingview_same_names")
    )
    assert list(goyal.index) == list(pd.date_range("2018-01-31", periods=3, freq=pd.offsets.MonthEnd()))
    np.testing.assert_array_equal(french["Soda"], [np.nan, np.nan, 3.15])
    assert factors["SMB"].tolist() == [0.21, -0.4, 0.66, -2.9]
    assert "Yearly figures" in factors.attrs["notes"][0]
    assert repeated.iloc[0, 4:].to_dict() == {"EMA": 10.5, "EMA-2": 10.1, "Plot": 1, "Plot-2": 0}
    zoned = sp.SignalExperts(FILES / "coingecko.csv")
    assert sp.compare(sp.sample_prices().tail(300), zoned, engine="fast").ballots.experts == zoned.names


@pytest.mark.parametrize(
    ("name", "assets"),
    [
        ("goyal_monthly.csv", ["Index", "D12", "tbl"]),
        ("wide_value_column.csv", ["Growth", "Value", "Momentum"]),
        ("long_unknown_ticker_column.csv", ["AAA.HK", "BBB.HK"]),
    ],
)
def test_no_asset_vanishes(name, assets):
    assert list(sp.load_universe(FILES / name)) == assets


def test_an_unknown_ticker_column(write_file):
    text = "date,id,close / 2020-01-02,{0},1 / 2020-01-03,{0},2 / 2020-01-02,{1},5 / 2020-01-03,{1},6"
    assert list(sp.load_universe(write_file(text.format("A", "B")))) == ["A", "B"]
    with pytest.raises(sp.InputError, match="set ticker_column=id"):
        sp.load_universe(write_file(text.format(7, 8)))
    assert list(sp.load_universe(write_file(text.format(7, 8)), ticker_column="id")) == ["7", "8"]


def test_no_column_vanishes(write_file):
    assert "Bid" in sp.load_prices(write_file("Date,Price,Bid / 2020-01-02,2,1.9")).attrs["notes"][0]
    assert list(sp.load_signals(write_file("date,a,% / 2020-01-02,1,2"))) == ["a", "%"]
    assert "confidense" in sp.load_ballots(write_file("round,expert,vote,confidense / 1,a,1,0.6")).notes[0]
    assert list(sp.load_universe(write_file("date,O,H,L,C / 2020-01-02,60,9,70,45"))) == [*"OHLC"]


def test_a_workbook_names_its_sheets_and_october_is_point_one():
    with pytest.raises(sp.InputError, match="Disclaimer, Data"):
        sp.load_prices(FILES / "shiller.xlsx", close_column="P")
    for options in ({}, {"date_format": "%Y.%m"}):
        prices = sp.load_prices(FILES / "shiller.xlsx", close_column="P", sheet="Data", **options)
        assert list(prices.index) == list(pd.date_range("2020-01-31", periods=12, freq=pd.offsets.MonthEnd()))
        assert prices["close"].is_monotonic_increasing


@pytest.mark.parametrize("written", ["2020Q1", "Q1 2020", "2020M03", "202003"])
def test_a_period_stands_for_its_last_day(write_file, written):
    assert sp.load_signals(write_file(f"date,x / {written},1")).index[0] == pd.Timestamp("2020-03-31")


def test_an_archive_of_several_files(tmp_path):
    with ZipFile(tmp_path / "two.zip", "w") as archive:
        archive.writestr("a.csv", "1"), archive.writestr("b.csv", "2")
    with pytest.raises(sp.InputError, match=r"a\.csv, b\.csv.*unpack"):
        sp.load_prices(tmp_path / "two.zip")


@pytest.mark.parametrize(
    ("columns", "changed", "factor", "cause"),
    [
        (list(BARS), ["open"], 0.01, "factor of about 100"),
        (list(BARS), ["close"], 1.2, "typing slip"),
        (["open", "close"], ["open"], 100, "factor of about 100"),
        (list(BARS), ["open", "high", "low", "close"], 100, "factor of about 100"),
    ],
)
def test_a_quote_that_nobody_traded_at(columns, changed, factor, cause):
    prices = BARS[columns].copy()
    prices.loc[prices.index[30], changed] *= factor
    with pytest.raises(sp.InputError, match=f"row 30.*{cause}.*drop_invalid"):
        sp.load_prices(prices)
    assert sp.load_prices(prices, drop_invalid=True).index.equals(BARS.index.delete(30))


@pytest.mark.parametrize("factor", [0.9, 0.975])
def test_a_close_that_alone_is_adjusted(factor):
    prices = BARS.assign(close=BARS["close"] * factor)
    with pytest.raises(sp.InputError, match=r"bar after bar.*adjusted"):
        sp.load_prices(prices)
    assert sp.load_prices(prices, drop_invalid=True).dropna(axis=1).columns.tolist() == ["close", "volume"]
    assert len(sp.load_prices(BARS.assign(adj_close=prices["close"]))) == len(BARS)


def test_small_errors_and_stale_opens_load():
    prices = BARS.copy()
    prices.iloc[10, 3] = prices["high"].iloc[10] * 1.01
    prices.iloc[20:, :4] *= 0.9
    prices.iloc[20, 0] = prices["close"].iloc[19]
    np.testing.assert_array_equal(sp.load_prices(prices), prices)


@pytest.mark.parametrize(("written", "ratio"), [(1.5, 1.5), ("3:2", 1.5), (0.5, 2), (0.1, 0.1)])
def test_a_split_column_is_applied_unless_it_already_was(written, ratio):
    raw = BARS.assign(split=[written if bar == 30 else 1 for bar in range(60)])
    np.testing.assert_allclose(sp.load_prices(raw), BARS)
    raw.iloc[:30, :4] *= ratio
    raw.iloc[:30, 4] /= ratio
    np.testing.assert_allclose(sp.load_prices(raw[::-1]), BARS)


def test_a_jump_like_a_split_is_named():
    prices = sp.load_prices(FILES / "split_3_for_2.csv")
    assert prices["close"].iloc[-1] / prices["open"].iloc[1] == pytest.approx(0.957, abs=1e-3)
    raw = pd.read_csv(FILES / "split_3_for_2.csv").drop(columns="split_coefficient")
    assert "2023-01-30 (like a 3-for-2 split)" in " ".join(sp.compare(raw, engine="fast").notes)


def test_one_open_of_its_own_among_copies_fills_at_the_close():
    prices = BARS[["close"]].assign(open=BARS["close"])
    prices.iloc[40, 1] *= 1.001
    actual = sp.backtest_positions(prices, np.ones(60))
    expected = sp.backtest_positions(BARS[["close"]], np.ones(60))
    pd.testing.assert_frame_equal(actual, expected)


@pytest.mark.parametrize(
    ("reports", "experts", "message"),
    [
        ({"vote": [[2.5, 1]]}, ("a", "b"), "vote in round 1 is 2.5"),
        ({"vote": [[0, 1]], "confidence": [[60, 0.5]]}, ("a", "b"), "a probability"),
        ({"vote": [[0, 1]]}, ("a", "a"), "two experts"),
    ],
)
def test_ballots_built_in_python_are_checked(reports, experts, message):
    with pytest.raises(sp.InputError, match=message):
        sp.Ballots(sp.Reports(**reports), pd.Index([1]), experts, [1])
    signed = sp.Ballots(sp.Reports([[-1, 0, 1]]), pd.Index([1]), ("a", "b", "c"), [-1])
    np.testing.assert_array_equal([*signed.vote[0], *signed.outcome], [0, np.nan, 1, 0])
