import pandas as pd
import pytest

from sp_strategy import InputError, load_holdings

STATEMENT = (
    "Statement,Header,Field,Value / Statement,Data,Period,2020 / "
    "Open Positions,Header,DataDiscriminator,Symbol,Quantity / Open Positions,Data,Summary,A,30 / "
    "Open Positions,Data,Lot,A,20 / Open Positions,Data,Lot,A,10 / Open Positions,Total,,, / "
    "Transfers,Header,Kind,Symbol,Quantity / Transfers,Data,In,A,5 / Cash Report,Header,Item,Total"
)
EXPORTS = {
    "empty": ("ticker,shares", {}),
    "tickers like numbers and blanks": ("Ticker\tShares / 0700\t1200 / NA\t-3", {"0700": 1200, "NA": -3}),
    "lots and a total": ("symbol,qty / A,1 /  / A,2 / Total,3", {"A": 3}),
    "equal lots": ("symbol,qty,date acquired / A,5,2020-01-02 / A,5,2020-03-02", {"A": 10}),
    "unmarked summary": ("symbol,qty,acquired / A,30, / A,20,2020-01-02 / A,10,2020-03-02", {"A": 30}),
    "statement": (STATEMENT, {"A": 30}),
    "sides": ("symbol,qty,side / A,10,long / B,20,Short / C,-5,short", {"A": 10, "B": -20, "C": -5}),
    "side under another name": ("symbol,qty,position / A,10,Long / B,20,Short", {"A": 10, "B": -20}),
    "tax terms": ("symbol,qty,term / A,10,Long / A,20,Short", {"A": 30}),
    "one date": ("date,ticker,shares / 2020-03-20,A,10 / 2020-03-20,B,1", {"A": 10, "B": 1}),
    "cash with no shares": ("Symbol,Name,Quantity,Value / A,a,10,$5 / SWEEP**,Money market,,$500", {"A": 10}),
    "cash with dashes": (
        "Title /  / Symbol,Quantity,Value / A,10,$5 / Cash,--,$5 / Account Total,--,$10",
        {"A": 10},
    ),
    "cash with no ticker": (
        "Name,Ticker,Shares Held / a,A,6 / US DOLLAR,-,100.25 /  / A disclaimer.",
        {"A": 6},
    ),
    "stocks named like cash": (
        "Symbol,Name,Qty,Type / CASH,Pathward,3,Cash / COWZ,Cash Cows,4,Cash",
        {"CASH": 3, "COWZ": 4},
    ),
    "cash as a currency": ("Symbol,Name,Quantity / A,a,10 / USD,US Dollars,500 / CASH,Cash,3", {"A": 10}),
    "trades below": ("Symbol,Shares / A,10 /  / Date,Type,Symbol,Shares / 01/02/2020,Buy,A,10", {"A": 10}),
    "another table below": ("Symbol,Shares / A,10 /  / Date,Amount / 01/02/2020,50", {"A": 10}),
    "summary above": (
        "Account Type,Opening,Change,Closing / X,1,2,3 / ,,, / Symbol,Quantity,, / A,10,,",
        {"A": 10},
    ),
    "page break": ("Symbol,Quantity / A,10 / Symbol,Quantity / B,5", {"A": 10, "B": 5}),
    "disclaimer": ("Symbol,Quantity / A,10 /  / Prices are delayed, and may be wrong, or late.", {"A": 10}),
}
TWO_ACCOUNTS = "Symbol,Quantity / A,10 / B,20 /  / Savings / Symbol,Quantity / A,7"
SNAPSHOTS = "date,ticker,shares / 2020-03-24,A,10 / 2020-03-23,A,10 / 2020-03-23,B,4"


@pytest.mark.parametrize("export", EXPORTS)
def test_exports_give_the_shares_held(write_file, export):
    text, expected = EXPORTS[export]
    holdings = load_holdings(write_file(text))
    assert holdings.to_dict() == expected
    pd.testing.assert_series_equal(load_holdings(holdings), holdings)
    if export.startswith("cash"):
        assert "cash rows are skipped" in load_holdings(holdings).attrs["notes"][0]


@pytest.mark.parametrize(
    ("text", "message", "options", "expected"),
    [
        (TWO_ACCOUNTS, r"2 accounts \(1, Savings\)", {"account": "Savings"}, {"A": 7}),
        (TWO_ACCOUNTS, "account=all", {"account": "all"}, {"A": 17, "B": 20}),
        ("Account,Symbol,Qty / 01,A,1 / 02,A,2", "01, 02", {"account": "02"}, {"A": 2}),
        (SNAPSHOTS, "dates=latest", {"dates": "latest"}, {"A": 10}),
        (SNAPSHOTS.replace("date", "valued on"), "dates=all", {"dates": "all"}, {"A": 20, "B": 4}),
        (
            "Product,Symbol/ISIN,Amount / CASH (EUR),, / a,A,10",
            "shares_column",
            {"shares_column": "Amount"},
            {"A": 10},
        ),
        (
            "Papier,Stück / A,10",
            "ticker_column and shares_column",
            {"ticker_column": "Papier", "shares_column": "Stück"},
            {"A": 10},
        ),
    ],
)
def test_each_refusal_names_an_option_that_works(write_file, text, message, options, expected):
    with pytest.raises(InputError, match=message):
        load_holdings(write_file(text))
    assert load_holdings(write_file(text), **options).to_dict() == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ticker,shares / A,", "not a number of shares"),
        ("ticker,shares,type / A,,Cash", "not a number of shares"),
        ("ticker,name,shares / A,a,1 / B,b,ten / C,c,1", "row 3.*not a number of shares"),
        ("ticker,shares / ,5", "names no ticker"),
        ("ticker,value / A,5", "one with shares"),
        ('Symbol,Amount / A,"$5,000.00"', "money or a percentage"),
        ("Symbol,Holding / A,25%", "money or a percentage"),
        ("Symbol,Position (USD) / A,5000", "money or percentages"),
        ("ticker,shares / A,1,000 / B,5", "row 2.*beyond the last column"),
        ("Action,Time,Ticker,No. of shares / Market buy,2020-01-02,A,10", "lists trades"),
        ("symbol,qty,side / A,10,both", "neither long nor short"),
        ("Activity Date,Instrument,Trans Code,Quantity / 1/2/2020,A,Buy,10", "lists trades"),
        ("date,symbol,side,qty / 2020-01-02,A,buy,10 / 2020-01-09,A,sell,10", "lists trades"),
    ],
)
def test_holdings_errors_name_the_cause(write_file, text, message):
    with pytest.raises(InputError, match=message):
        load_holdings(write_file(text), drop_invalid=True)


def test_mappings_are_taken_as_given():
    assert load_holdings({"cash": 2, "S&P 500": -0.5}).to_dict() == {"cash": 2, "S&P 500": -0.5}
    assert load_holdings({}).empty
    assert load_holdings(pd.DataFrame({"shares": {"A": 3}})).to_dict() == {"A": 3}


@pytest.mark.parametrize(("name", "ticker"), [("etf_ishares.csv", "CCCB"), ("etf_spdr.xlsx", "CCC.B")])
def test_a_funds_holdings(shared, name, ticker):
    assert load_holdings(shared / "inputs/universes" / name).to_dict() == {"AAA": 6000, ticker: 7800}
