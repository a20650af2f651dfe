import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from sp_strategy import InputError, load_prices
from sp_strategy.inputs import files
from tests.markets import random_walk

CLEAN = (random_walk(30) * 20).round(2)
CSV = CLEAN.to_csv(lineterminator="\n")


def assert_prices_equal(loaded, expected=CLEAN):
    assert_frame_equal(loaded, expected, check_freq=False, check_index_type=False, rtol=1e-12)


def format_european(number):
    return f"{number:,.2f}".translate(str.maketrans(",.", ".,"))


SAVED_FORMS = {
    "line ends": CSV.replace("\n", "\r"),
    "title and total": f"\ufeffReport, daily\n\n{CSV}Total,1,2,3,4,5\nSource: us",
    "fence": f"```csv\n{CSV}```",
    "units": CSV.replace("\n", "\n,USD,USD,USD,USD,shares\n", 1),
    "blank lines": CSV.replace("\n", "\n  \n\n"),
    "joined twice": CSV + CSV,
    "no header": CSV.partition("\n")[2],
    "newest first": CLEAN[::-1].to_csv(),
    "saved index": CLEAN.reset_index().to_csv(),
    "european": CLEAN.to_csv(sep=";", float_format=format_european, date_format="%d.%m.%Y"),
    "dollars": CLEAN.to_csv(float_format="${:,.2f}".format, date_format="%b %d, %Y"),
    "two-digit years": CLEAN.to_csv(date_format="%m/%d/%y"),
    "year first": CLEAN.to_csv(date_format="%y-%m-%d"),
    "stooq": CLEAN.assign(time="000000", ticker="A.US").add_suffix(">").to_csv(date_format="%Y%m%d"),
    "quantmod": CLEAN.add_prefix("SPY.").to_csv(),
    "serials": CLEAN.set_axis((CLEAN.index - pd.Timestamp("1899-12-30")).days).to_csv(),
    "tokyo": CLEAN.tz_localize("Asia/Tokyo").to_csv(),
    "tokyo in utc": CLEAN.tz_localize("Asia/Tokyo").tz_convert("UTC").to_csv(),
    "by ticker": pd.concat({"SPY": CLEAN}, axis=1, names=["Ticker", "Price"]).to_csv(),
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_files_as_people_save_them(write_file, form):
    assert_prices_equal(load_prices(write_file(SAVED_FORMS[form])))


@pytest.mark.parametrize("name", ["p.xlsx", "p.parquet", "p.csv.gz"])
def test_other_file_formats_load(tmp_path, name):
    method = {"p.xlsx": "to_excel", "p.parquet": "to_parquet"}.get(name, "to_csv")
    getattr(CLEAN, method)(tmp_path / name)
    assert_prices_equal(load_prices(tmp_path / name))


def test_files_from_real_sites(shared):
    clean = load_prices(shared / "inputs/clean.csv")
    for path in (shared / "inputs").glob("*.csv"):
        prices = load_prices(path).drop(columns="volume").dropna(axis=1)
        assert_prices_equal(prices, clean[prices.columns])


def test_the_whole_bar_is_adjusted_once(write_file):
    prices = load_prices(write_file("Date,Open,Close,Adj Close / 2020-01-02,90,100,50 / 2020-01-03,0,51,51"))
    np.testing.assert_array_equal(prices[["open", "close"]], [[45, 50], [np.nan, 51]])
    again = load_prices(prices)
    assert_prices_equal(again, prices)
    assert len(again.attrs["notes"]) == 1


def test_frames_are_checked_and_never_changed():
    frame = CLEAN.copy()
    loaded = load_prices(frame)
    loaded.iloc[3, 3] = -1
    assert_prices_equal(frame)
    with pytest.raises(InputError, match="not a positive price"):
        load_prices(loaded)
    assert load_prices(pd.Series([1, 2])).index.name == "bar"


@pytest.mark.parametrize("form", [None, "%m/%d/%Y %I:%M %p %z"])
def test_intraday_bars_keep_times_across_a_clock_change(write_file, form):
    bars = random_walk(60, index=pd.date_range("2020-10-30", periods=60, freq="h", tz="America/New_York"))
    loaded = load_prices(write_file(bars.to_csv(date_format=form)))
    assert list(map(str, loaded.index)) == list(map(str, bars.index))


@pytest.mark.parametrize(
    ("text", "first"),
    [
        ("Date,Close / 01/13/55,1 / 01/14/55,2", "1955-01-13"),
        ("time,close / -315619200,1 / -315532800,2", "1960-01-01"),
        ("Date,Time,Close / 2020-01-02,09:05:00,1 / 2020-01-02,09:10:00,2", "2020-01-02 09:05"),
        ("Date,Close / 2020-01,1 / 2020-02,2", "2020-01-31"),
        ("Date,Close / " + " / ".join(f"0{day}/02/2021,1" for day in (3, 4, 5, 8, 9)), "2021-02-03"),
    ],
)
def test_date_styles_parse(write_file, text, first):
    assert load_prices(write_file(text)).index[0] == pd.Timestamp(first)


@pytest.mark.parametrize(
    ("text", "message", "options", "closes"),
    [
        ("Date,Close / 01/02/2020,1 / 02/01/2020,2", "row 2.*dayfirst", {"dayfirst": True}, [2, 1]),
        ("Date,Close / 2020-01-02,1 / 2020-01-02,2", "rows 2 and 3.*repeats", {"repeats": "last"}, [2]),
        ("Date,Close /  / 2020-01-02,0 / 2020-01-03,2", "row 3.*drop_invalid", {"drop_invalid": True}, [2]),
        ("Date,Close / 2020-01-02,1 / 2020-01-33,2", "row 3.*not a date", {"drop_invalid": True}, [1]),
        ("Date,Close / 2020-01-02,1 / 2020-01-03,inf", "row 3.*not a number", {"drop_invalid": True}, [1]),
        ("Date;Close / 2020-01-02;1.234", "decimal=comma", {"decimal": "comma"}, [1234]),
        ("Open,Close / 1.5,2.5", "no date column.*undated=true", {"undated": True}, [2.5]),
        ("Date,Open,High,End / 2020-01-02,1,3,2", "no close column", {"close_column": "End"}, [2]),
        ("Date,Price,Last / 2020-01-02,1,2", "close_column", {"close_column": "last"}, [2]),
        ("Traded,Paid,Close / 2020-01-02,2020-01-06,2", "date_column", {"date_column": "Paid"}, [2]),
        ("Date,AA,LOW / 2020-01-02,1,2", "2 tickers.*load_universe", {"ticker": "low"}, [2]),
    ],
)
def test_each_refusal_names_an_option_that_resolves_it(write_file, text, message, options, closes):
    with pytest.raises(InputError, match=message):
        load_prices(write_file(text))
    assert load_prices(write_file(text), **options)["close"].tolist() == closes


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("Date,Close", "no rows"),
        ("Date,Close / 2020-01-02,1,234.5", "row 2: 3 cells"),
        ('Date,Close,Note / 2020-01-02,1,"a / 2020-01-03,2,b', "never closed"),
    ],
)
def test_broken_files_are_refused(write_file, text, message):
    with pytest.raises(InputError, match=message):
        load_prices(write_file(text))


def test_encodings_options_and_limits(write_file, monkeypatch):
    path = write_file(CSV, encoding="utf-16")
    assert_prices_equal(load_prices(path))
    chinese = write_file("日期,收盘,最高,最低 / 2020-01-02,2,3,1", "gbk.csv", "gbk")
    with pytest.raises(InputError, match="set encoding"):
        load_prices(chinese)
    assert load_prices(chinese, encoding="gbk")["close"].item() == 2
    with pytest.raises(InputError, match="did you mean 'dayfirst'"):
        load_prices(CLEAN, day_first=True)
    with pytest.raises(InputError, match="cannot be read"):
        load_prices(write_file(CSV, "wrong.xlsx"))
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 100)
    with pytest.raises(InputError, match="past the limit"):
        load_prices(path)


def test_an_explicit_encoding_is_strict(write_file):
    path = write_file("Date,Close / 2020-01-02,£5", encoding="cp1252")
    with pytest.raises(InputError, match="not valid in the encoding utf-8"):
        load_prices(path, encoding="utf-8")
    assert load_prices(path, encoding="cp1252")["close"].item() == 5
