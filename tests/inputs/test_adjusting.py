"""Returns, dividends, factors and renames, and the traded closes behind adjusted ones."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from sp_strategy import InputError, load_prices, load_universe
from sp_strategy.inputs.traded_prices import get_currency, get_traded_closes

MONTH_ENDS = ["20210129", "20210226", "20210331", "20210430"]


@pytest.fixture
def write_months(write_file):
    return lambda names, *rows: write_file(
        " / ".join([f"date,{names}", *map(",".join, zip(MONTH_ENDS, rows, strict=False))])
    )


@pytest.mark.parametrize(
    ("names", "rows", "growth"),
    [
        ("PERMNO,PRC,RET", ["1,50,0", "1,50,0.02", "1,25,0", "1,25,0.02"], 1.02**2),
        ("PRC,RET,SHROUT", ["50,C,7", "-55,-66,7", "55,0.02,7"], 1.1 * 1.02),
        ("PERMNO,PRC,RET,DLRET", ["1,50,0,", "1,55,0.1,", "1,,,-0.3"], 1.1 * 0.7),
        ("PERMNO,PRC,CFACPR", ["1,50,2", "1,26,1"], 1.04),
        ("tic,prccd,ajexdi,trfd", ["A,50,2,1", "A,25,1,1.02"], 1.02),
        ("PERMNO,TICKER,PRC,RET", ["2,OLD,10,0", "2,OLD,11,0.1", "2,NEW,12.1,0.1", "2,NEW,13.31,0.1"], 1.331),
        ("Close,Dividends,Stock Splits", ["50,0,0", "49,1,0"], 0.98),
        ("Close,Adj Close,Dividend", ["50,49,0", "49,49,1"], 1),
    ],
)
def test_research_files_give_the_total_return(write_months, names, rows, growth):
    (prices,) = load_universe(write_months(names, *rows)).values()
    assert prices["close"].iloc[-1] / prices["close"].iloc[0] == pytest.approx(growth)


def test_a_reused_ticker_stays_two_assets(write_months):
    universe = load_universe(write_months("PERMNO,TICKER,PRC", "1,A,10", "1,A,11", "2,A,50", "2,A,51"))
    assert {name: prices["close"].tolist() for name, prices in universe.items()} == {
        "A (1)": [10, 11],
        "A": [50, 51],
    }


def test_a_dividend_column_needs_an_option(write_months, write_file):
    path = write_months("Close,Dividend", "50,0", "49,1", "50,0", "49,1")
    with pytest.raises(InputError, match="dividends=add"):
        load_universe({"payer": path, "other": pd.DataFrame({"close": [1, 2]})})
    assert_allclose(load_prices(path, dividends="add")["close"], [50, 50, 50**2 / 49, 50**2 / 49])
    assert load_prices(path, dividends="ignore")["close"].tolist() == [50, 49, 50, 49]
    path = write_file("date,close,dividend / 2021-01-04,50, / 2021-01-05,,1 / 2021-01-05,49,")
    assert_allclose(load_prices(path, dividends="add")["close"], [50, 50])


@pytest.mark.parametrize("scale", [1, 100])
def test_returns_are_refused_and_can_be_compounded(scale):
    dates = pd.date_range("2021-01-31", periods=4, freq="ME")
    returns = pd.DataFrame(
        {"Fund": [0.02, -0.01, 0.015, 0.005], "Bills": [np.nan, 0.003, 0.002, 0.002]}, dates
    )
    with pytest.raises(InputError, match=r"holds returns.*returns=true"):
        load_universe(scale * returns)
    if scale == 100:
        with pytest.raises(InputError, match="percent=true"):
            load_universe(scale * returns, returns=True)
    universe = load_universe(scale * returns, returns=True, percent=scale == 100)
    for name, first_date in (("Fund", "2020-12-31"), ("Bills", "2021-01-31")):
        assert universe[name].index[0] == pd.Timestamp(first_date)
        assert_allclose(universe[name]["close"], np.cumprod([1, *(1 + returns[name].dropna())]))


def test_factor_returns_differ_from_prices_with_a_missing_code(write_months):
    with pytest.raises(InputError, match="holds returns"):
        load_universe(write_months("SMB,RF", "0.21,0.1", "-0.4,0.1", "0.66,0.1", "-2.9,0.1"))
    assert list(load_universe(write_months("A,B", "10,5", "-1,5", "11,5", "-1,5")).failed) == ["A"]


def test_long_returns_that_never_fall_are_known_by_name(write_file):
    path = write_file("date,ticker,ret / 2021-01-04,A,0.1 / 2021-01-05,A,0.1 / 2021-01-05,B,0.2")
    with pytest.raises(InputError, match="returns=true"):
        load_universe(path)
    prices = load_universe(path, returns=True)["A"]
    assert prices["close"].set_axis(prices.index.day).to_dict() == pytest.approx({1: 1, 4: 1.1, 5: 1.21})


def test_traded_closes_survive_cuts_and_parquet(tmp_path):
    random = np.random.default_rng(0)
    closes = (100 + random.normal(size=50)).round(2)
    bars = pd.DataFrame({"Close": closes, "Adj Close": closes * np.linspace(0.5, 1, 50)})
    prices = load_prices(bars.set_axis(pd.bdate_range("2020-01-01", periods=50))[::-1])
    prices.to_parquet(tmp_path / "prices.parquet")
    for source in (prices, tmp_path / "prices.parquet"):
        cut = load_universe({"A": source}, start=prices.index[5], end=prices.index[19])["A"]
        assert get_traded_closes(cut).tolist() == closes[5:20].tolist()
    assert get_currency(prices) is None


def test_traded_closes_are_those_before_a_split(write_months):
    prices = load_prices(write_months("close,split", "100,1", "51,2"))
    assert_allclose(prices["close"], [50, 51])
    assert get_traded_closes(prices).tolist() == [100, 51]


def test_pence_become_pounds_and_other_changes_of_currency_are_errors(write_months):
    prices = load_prices(write_months("close,currency", "7000,GBp", "71,GBP", "7200,"))
    assert_allclose(prices["close"], [7000, 7100, 7200])
    assert get_traded_closes(prices).tolist() == [70, 71, 72]
    assert get_currency(prices) == "GBP"
    with pytest.raises(InputError, match=r"row 3.*one currency"):
        load_prices(write_months("close,currency", "70,GBP", "80,EUR"))


@pytest.mark.parametrize("ratio", ["2:1", "2-for-1", "2 to 1", "2 FOR 1"])
def test_spellings_of_a_split(write_months, ratio):
    assert_allclose(load_prices(write_months("close,split", "100,", f"51,{ratio}"))["close"], [50, 51])


def test_an_unreadable_split_is_refused(write_months):
    with pytest.raises(InputError, match="not a split ratio"):
        load_prices(write_months("close,split", "100,", "51,1.5.0:1"))
