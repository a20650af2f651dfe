import numpy as np
import pandas as pd
import pytest

from sp_strategy import InputError
from sp_strategy.inputs.groups import load_groups
from sp_strategy.inputs.membership import OPEN_END, OPEN_START, load_membership

LISTS = {"2019-01-02": ["AAA", "T"], "2020-02-03": ["AAA", "CCC.B"], "2020-03-16": ["AAA", "T", "CCC.B"]}
INTERVALS = [
    ("AAA", "2019-01-02", ""),
    ("CCC.B", "2020-02-03", ""),
    ("T", "2019-01-02", "2020-02-02"),
    ("T", "2020-03-16", ""),
]
INTERVAL_FRAME = pd.DataFrame(INTERVALS, columns=["ticker", "start", "end"])
DATED_FRAME = INTERVAL_FRAME.astype({"start": "M8[ns]", "end": "M8[ns]"})
LONG_FRAME = pd.Series(LISTS, name="ticker").explode().rename_axis("date").reset_index()
BOOLEANS = pd.crosstab(pd.to_datetime(LONG_FRAME["date"]), LONG_FRAME["ticker"]).rename_axis(columns=None) > 0


def list_intervals(membership):
    def format_day(day):
        return "" if day in (OPEN_START, OPEN_END) else str(np.datetime64(int(day), "D"))

    first_days = map(format_day, membership.first_days)
    return sorted(zip(membership.tickers, first_days, map(format_day, membership.last_days), strict=True))


def format_lists(template, separator):
    return " / ".join(template.format(day, separator.join(tickers)) for day, tickers in LISTS.items())


PYTHON_SOURCES = {
    "dict": LISTS,
    "series of sets": pd.Series(map(set, LISTS.values()), pd.to_datetime(list(LISTS))),
    "intervals": INTERVAL_FRAME,
    "dated intervals": DATED_FRAME,
    "intervals by ticker": DATED_FRAME.set_index("ticker").rename_axis(None),
    "long": LONG_FRAME[::-1],
    "booleans": BOOLEANS,
    "ones and blanks": BOOLEANS.astype(float).where(BOOLEANS),
    "stacked booleans": BOOLEANS.stack(),
}
FILE_TEXTS = {
    "intervals": INTERVAL_FRAME.to_csv(),
    "title and footer": f"Index members /  / {INTERVAL_FRAME.to_csv(index=False)}Source: an index provider",
    "tabs and no header": INTERVAL_FRAME[::-1].to_csv(sep="\t", header=False, index=False),
    "day first": DATED_FRAME.to_csv(sep=";", date_format="%d/%m/%Y", header=["Symbol", "From", "Thru"]),
    "compact": DATED_FRAME.to_csv(date_format="%Y%m%d", na_rep="99991231", index=False),
    "present": DATED_FRAME.to_csv(na_rep="Present", index=False),
    "quoted lists": "date,tickers / " + format_lists('{},"{}"', ","),
    "python lists": "date,members / " + format_lists("{},\"['{}']\"", "', '"),
    "spaces": "as_of_date,tickers / " + format_lists("{},{}", " "),
    "unquoted lists": "date,tickers / " + format_lists("{},{}", ","),
    "lists with no header": format_lists("{},{}", ","),
    "long": LONG_FRAME.to_csv(index=False),
    "a renamed asset": "permno,ticker,start,end / 1,AAA,2019-01-02, / 2,OLD,2019-01-02,2020-02-02 / "
    "2,T,2020-03-16, / 3,CCC.B,2020-02-03,",
    "booleans": BOOLEANS.to_csv(),
    "booleans and remarks": BOOLEANS.assign(note="review").to_csv(),
    "ones under no date name": BOOLEANS.astype(int).rename_axis(None).to_csv(),
}


@pytest.mark.parametrize("form", PYTHON_SOURCES)
def test_python_forms_give_the_same_intervals(form):
    membership = load_membership(PYTHON_SOURCES[form])
    assert list_intervals(membership) == INTERVALS
    assert load_membership(membership) is membership


@pytest.mark.parametrize("form", FILE_TEXTS)
def test_file_forms_give_the_same_intervals(write_file, form):
    assert list_intervals(load_membership(write_file(FILE_TEXTS[form]))) == INTERVALS


def test_intervals_reproduce_random_booleans():
    grid = np.random.default_rng(0).random((40, 6)) < 0.6
    membership = load_membership(pd.DataFrame(grid, columns=["A", "TIC", "END", "T", "DAY", "ADD"]))
    rebuilt = pd.DataFrame(False, range(40), ["A", "TIC", "END", "T", "DAY", "ADD"])
    for ticker, first_day, last_day in zip(*membership[:3], strict=True):
        rebuilt.loc[first_day:last_day, ticker] = True
    assert not membership.dated
    np.testing.assert_array_equal(rebuilt, grid)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('date,add,remove / 2020-02-03,"C,D",B', "only changes.*ticker, start and end"),
        ("date,ticker,action / 2020-02-03,C,Added / 2020-03-03,C,Removed", "only changes"),
        ("Symbol,Sector,Date added / A,Energy,2001-03-05 / B,Energy,2002-03-05", "removed assets are absent"),
        ("symbol,date added,date / A,2001-03-05,2020-01-02 / B,2002-03-05,2020-01-02", "removed assets"),
        ("ticker,date / A,2001-03-05 / B,2002-03-05", "removed assets"),
        ("AAA / BBB", "removed assets"),
        ("ticker,start,end / A,2020-01-02,2019-01-02", "row 2.*before the row's start"),
        ("ticker,start,end / A,2020-01-02, / B,2020-13-45,", "row 3.*not a date"),
        ("ticker,start,end / A,01/02/2020,03/04/2020", "dayfirst"),
        ("date,A,B / 2020-01-02,31.5,12", "not true or false"),
        ("ticker,start,end", "no rows"),
    ],
)
def test_membership_errors_name_the_cause(write_file, text, message):
    with pytest.raises(InputError, match=message):
        load_membership(write_file(text))


def test_the_real_members_and_sectors(shared):
    membership = load_membership(shared / "data/sp500_members.csv")
    assert ("AABA", "1999-12-08", "2017-06-18") in list_intervals(membership)
    assert load_groups(shared / "data/sp500_sectors.csv")["A"] == "Health Care"
    for path in (shared / "inputs/universes").glob("sectors_*"):
        assert load_groups(path)["AAA"] == "Energy"
    for path in (shared / "inputs/universes").glob("*wikipedia*"):
        with pytest.raises(InputError, match="ticker, start and end"):
            load_membership(path)


GROUPS = {"NA": "Banks", "T": "Telecoms", "TIC": "Banks"}


@pytest.mark.parametrize(
    "source",
    [
        GROUPS,
        pd.Series(GROUPS),
        pd.DataFrame({"sector": GROUPS, "size": 1}),
        {"Banks": ["NA", "TIC"], "Telecoms": ["T"]},
        "NA,Banks / T,Telecoms / TIC,Banks",
        "Symbol,Name,GICS Sector / NA,a,Banks / T,b,Telecoms / TIC,c,Banks / X,d,- / Source: a website",
        "date,tic,sector / 2021-01-04,T,Media / 2020-01-02,T,Telecoms / 2020-01-02,NA,Banks / "
        "2020-01-02,TIC,Banks",
    ],
)
def test_group_forms(write_file, source):
    assert load_groups(write_file(source) if isinstance(source, str) else source) == GROUPS


@pytest.mark.parametrize(
    ("text", "message", "options"),
    [
        ("ticker,name,theme / A,a,Oil", "set group_column", {"group_column": "theme"}),
        ("ticker,sector / A,Gas / A,Oil", "row 3.*second group for A", {"repeats": "last"}),
    ],
)
def test_group_errors_name_an_option_that_works(write_file, text, message, options):
    with pytest.raises(InputError, match=message):
        load_groups(write_file(text))
    assert load_groups(write_file(text), **options) == {"A": "Oil"}


def test_a_group_with_an_unreadable_date_is_not_the_earliest():
    rows = {
        "ticker": "A",
        "date": ["2020-01-01", "2021-01-01", "2022-13-45"],
        "sector": ["Old", "Mid", "New"],
    }
    with pytest.raises(InputError, match="2022-13-45"):
        load_groups(pd.DataFrame(rows))
    assert load_groups(pd.DataFrame(rows), drop_invalid=True) == {"A": "Old"}
