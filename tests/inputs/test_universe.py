import numpy as np
import pandas as pd
import pytest

from sp_strategy import InputError, backtest_targets, load_signals, load_universe
from tests.markets import random_walk

STOCKS = {"AA": random_walk(20, 1), "LOW": random_walk(20, 2)[5:15]}
BY_TICKER = pd.concat(STOCKS, axis=1, names=["Ticker", "Price"], sort=True)
LAYOUTS = {
    "by ticker": BY_TICKER,
    "by field": BY_TICKER.swaplevel(axis=1).sort_index(axis=1),
    "wide": BY_TICKER.xs("close", axis=1, level=1),
    "long": pd.concat(STOCKS, names=["symbol"]),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_stock_keeps_its_own_bars(layout, tmp_path):
    LAYOUTS[layout].to_csv(tmp_path / "u.csv")
    LAYOUTS[layout].to_excel(tmp_path / "u.xlsx", merge_cells=layout != "long")
    for source in (LAYOUTS[layout], tmp_path / "u.csv", tmp_path / "u.xlsx"):
        universe = load_universe(source)
        assert list(universe) == list(STOCKS)
        for name, prices in STOCKS.items():
            assert universe[name]["close"].to_dict() == pytest.approx(prices["close"].to_dict())


def test_a_bad_file_does_not_stop_a_directory(write_file, tmp_path):
    write_file(STOCKS["AA"].to_csv(), "AA.csv")
    bad = write_file("Date,Close / 2020-01-02,-1", "BAD.csv")
    universe = load_universe(load_universe(tmp_path), end="2001-01-03")
    assert (list(universe), len(universe["AA"])) == (["AA"], 3)
    assert "not a positive price" in universe.failed["BAD"]
    with pytest.raises(InputError, match="not a positive price"):
        load_universe(bad)


def test_undated_stocks_share_row_numbers_but_one_asset_needs_dates(write_file):
    universe = load_universe(write_file("AA,T,X / 1.5,,oops / 1.6,2.5,1 / 1.7,2.6,2"))
    assert (list(universe["T"].index), list(universe.failed)) == ([1, 2], ["X"])
    with pytest.raises(InputError, match="undated=true"):
        load_universe(write_file("Open,Close / 1.5,1.6"))


def test_the_papers_stocks(shared):
    universe = load_universe(shared / "data/cos521_490_stocks.csv")
    assert (len(universe), {len(prices) for prices in universe.values()}) == (490, {1000})


def test_a_tickers_spellings_are_one_stock(write_file):
    universe = load_universe(write_file("day,ticker,close / 1,aa,1 / 2,AA,2 / 3,AA,3 / 4,AA.,4 / 1,B,5"))
    assert {name: len(prices) for name, prices in universe.items()} == {"AA": 4, "B": 1}


def test_one_assets_bar_under_unknown_names_is_not_taken_for_four_stocks():
    bars = random_walk(100)[["close", "open", "high", "low"]]
    bars.columns = ["slut", "start", "högst", "lägst"]
    with pytest.raises(InputError, match="move as one asset's bar"):
        load_universe(bars)
    named = {
        f"{field}_column": name for field, name in zip(("close", "open", "high", "low"), bars, strict=True)
    }
    (loaded,) = load_universe(bars, **named).values()
    assert loaded["high"].equals(bars["högst"])


@pytest.mark.parametrize(
    "tickers",
    [
        ["C", "H", "L", "O", "V", "AAA"],
        ["o", "h", "l", "c"],
        ["AAA", "BBB", "VOL"],
        ["OPEN", "LOW", "VOL", "AAA"],
        ["age", "prc", "beta"],
        ["TIC", "RIC", "T", "DAY", "DIV", "RET", "CASH", "SPLIT", "ID"],
    ],
)
def test_tickers_named_like_columns_all_load(tickers, tmp_path):
    levels = [61.5, 150.5, 20.5, 70.5, 30.5, 40.5, 50.5, 80.5, 90.5][: len(tickers)]
    closes = pd.DataFrame(np.outer([1, 1.01, 1.02], levels), STOCKS["AA"].index[:3], tickers)
    closes.to_csv(tmp_path / "wide.csv")
    for source in (closes, tmp_path / "wide.csv"):
        universe = load_universe(source)
        assert {name: prices["close"].iloc[0] for name, prices in universe.items()} == closes.iloc[
            0
        ].to_dict()
        assert list(load_signals(source)) == tickers


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Symbol,Security,Date added,CIK / A,a,2001-03-05,1001 / B,b,2012-06-18,1002", "list of tickers"),
        ("Symbol,Name / AAA,Alpha / T,Tau / CCC,Gamma", "list of tickers"),
        ("Symbol,Date added,Employees / A,2001-03-05,7 / B,2001-03-05,9 / C,2002-03-05,9", "list of tickers"),
        ('{ /   "2020-01-02": {"A": 0.6} / }', "is JSON"),
        ("<!DOCTYPE html> / <html>", "is HTML"),
    ],
)
def test_files_of_other_kinds_are_named(write_file, text, message):
    with pytest.raises(InputError, match=message):
        load_universe(write_file(text))


def test_independent_assets_are_not_taken_for_one_bar():
    closes = pd.DataFrame({name: random_walk(120, seed)["close"] for seed, name in enumerate("ABCDE")})
    closes.iloc[:40, 3] = np.nan
    assert list(load_universe(closes)) == [*"ABCDE"]


def test_two_share_classes_between_two_other_assets_are_not_one_bar():
    random = np.random.default_rng(0)
    close = 100 * np.exp(random.normal(0, 0.01, 60).cumsum())
    columns = {
        "AAA": close,
        "AAB": close * (1 + random.normal(0, 1e-5, 60)),
        "BBB": close * 1.01,
        "CCC": close / 1.01,
    }
    assert list(load_universe(pd.DataFrame(columns, pd.bdate_range("2020-01-01", periods=60)))) == list(
        columns
    )


def test_independent_assets_at_similar_prices_are_not_one_bar():
    closes = pd.DataFrame({name: random_walk(120, seed)["close"] for seed, name in enumerate("ABCDE")})
    closes.iloc[:40, 3] = np.nan
    assert list(load_universe(closes)) == list("ABCDE")


def create_wide_closes(asset_count):
    return pd.DataFrame({f"S{seed}": random_walk(30, seed)["close"] for seed in range(asset_count)})


@pytest.mark.parametrize("asset_count", [5, 40])
def test_an_empty_row_is_no_bar_at_any_width(asset_count):
    closes = create_wide_closes(asset_count)
    closes.iloc[10] = np.nan
    assert len(backtest_targets(closes, {"S0": 1.0}).wealth) == 29


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("asset_count", [5, 40])
def test_a_spike_between_gaps_is_found_at_any_width(asset_count, order):
    closes = create_wide_closes(asset_count)
    closes.iloc[9:12, 0] *= np.array([np.nan, 100, np.nan])
    closes = pd.DataFrame(np.array(closes, order=order), closes.index, closes.columns, copy=False)
    assert list(load_universe(closes).failed) == ["S0"]


def test_tickers_may_be_a_series():
    assert len(load_universe(create_wide_closes(2), tickers=pd.Series([], dtype="str"))) == 2
