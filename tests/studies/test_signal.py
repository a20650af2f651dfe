"""`signal`: its decisions, its output and its check for missing signals."""

import json

import numpy as np
import pandas as pd
import pytest

import sp_strategy as sp
from tests.markets import planted_market, random_walk

STOCKS = {name: random_walk(220, seed) for seed, name in enumerate(["AA", "BB", "CC", "DD"])}
PRICES, SIGNALS = planted_market(300)
LAST = STOCKS["AA"].index[-1]


@pytest.mark.parametrize(
    "settings",
    [
        {"portfolio": "top:n=2"},
        {"portfolio": "top:n=1", "short": True, "rebalance": "weekly"},
        {"portfolio": "equal", "sizing": "scaled:volatility=0.2,max_leverage=3", "short": True},
        {"portfolio": "equal", "rules": "surprisingly-popular", "start": STOCKS["AA"].index[199]},
    ],
    ids=str,
)
def test_feeding_orders_back_reproduces_the_backtests_targets(settings):
    settings, held, cash = settings | {"fill": "close"}, pd.Series(0.0, list(STOCKS)), 1e6
    targets, traded = sp.compare(STOCKS, **settings).targets(), 0
    for day in targets.index[-20:]:
        orders = sp.signal(STOCKS, holdings=held, cash=cash, as_of=day, **settings).orders
        assert orders["side"].is_monotonic_decreasing
        change = orders["shares"] * np.where(orders["side"] == "buy", 1, -1)
        held, traded = held.add(change, fill_value=0), traded + len(orders)
        cash -= change @ orders["price"] + 2e-4 * orders["value"].sum()
        close = pd.Series({name: prices.loc[day, "close"] for name, prices in STOCKS.items()})
        expected = targets.loc[day] * (cash + held @ close) / close
        assert not ((held - expected).abs() > 1.01).any() and not (held % 1).any()
        assert cash >= 0 or settings.get("short")
    assert traded > 3


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame({name: prices["close"] for name, prices in STOCKS.items()}).to_csv("stocks.csv")
    (tmp_path / "held.csv").write_text(
        'My account\n\nSymbol;Name;Quantity\naa;A Inc;100\nBB;B Inc;"7,5"\nXYZ;X;3\n'
    )
    PRICES.to_csv("prices.csv")


def test_orders_as_a_table_csv_and_json(cli, files):
    arguments = ["signal", "stocks.csv", "--portfolio", "top:n=1", "--holdings", "held.csv", "--cash", 500]
    stale = cli(*arguments)
    assert (stale.status, stale.out) == (2, "") and "--as-of" in stale.err
    done = cli(*(arguments := [*arguments, "--as-of", LAST.date()]), "--format", "json")
    orders = json.loads(done.out)["orders"]
    assert [order["side"] for order in orders] == sorted((order["side"] for order in orders), reverse=True)
    assert "XYZ" in done.err and "XYZ" not in str(orders)
    assert sum(order["after"] > 0 for order in orders) == 1
    assert cli(*arguments, "--format", "csv").out.startswith("ticker,side,shares,")
    assert "Orders, sized at" in cli(*arguments).out
    assert cli(*arguments[:-1], "2002-06-03").status == 2


def test_fractions_spend_all_the_cash():
    orders = sp.signal(STOCKS, portfolio="top:n=2", cash=1000, fractional=True, as_of=LAST).orders
    assert orders["value"].tolist() == pytest.approx([500 / 1.0002] * 2)


def test_fresh_prices_need_no_date():
    days = pd.bdate_range(end=pd.Timestamp.today(), periods=50, normalize=True)
    assert sp.signal(random_walk(50, index=days), cash=1000).orders is not None


@pytest.mark.parametrize(
    ("signals", "named"),
    [
        (SIGNALS[:-1], "s0, s1, s2"),
        (SIGNALS[:-100], "s0, s1, s2"),
        (SIGNALS.mask((SIGNALS.index == SIGNALS.index[-1])[:, None] & (SIGNALS.columns != "s0")), ": s1, s2"),
        (SIGNALS.assign(s7=SIGNALS["s7"][:-1]), ": s7;"),
    ],
)
def test_missing_signals_give_no_decision(signals, named, cli, files):
    signals.to_csv("signals.csv")
    done = cli("signal", "prices.csv", "--signals", "signals.csv")
    assert (done.status, done.out) == (2, "") and named in done.err
    assert cli("signal", "prices.csv", "--signals", "signals.csv", "--allow-missing").status == 0


def test_slow_and_long_dead_signals_are_not_missing():
    monthly = SIGNALS["s1"].groupby(SIGNALS.index.to_period("M")).tail(1)[:-1]
    signals = SIGNALS.assign(s1=monthly, s2=SIGNALS["s2"][:100])
    assert sp.signal(PRICES, sp.SignalExperts(signals)).date == PRICES.index[-1]
    with pytest.raises(sp.InputError, match=": s1;"):
        sp.signal(PRICES, sp.SignalExperts(signals.assign(s1=monthly[:-1])))


def test_experts_are_shown_by_what_they_add_to_the_base_rate():
    result = sp.signal(PRICES, sp.SignalExperts(SIGNALS), fee_bps=0)
    assert result.base_rate + result.experts["adds"].sum() == pytest.approx(result.table["score"].iloc[0])
    assert "30 up" not in str(sp.signal(PRICES, sp.SignalExperts(SIGNALS), "adaptive"))


def test_the_earlier_of_a_year_and_a_compact_date_is_the_end():
    result = sp.signal(sp.sample_prices(), rules="majority", end="2018", as_of="20170601")
    assert result.date == pd.Timestamp("2017-06-01")


def test_targets_with_no_weight_are_refused():
    with pytest.raises(sp.InputError, match="targets has no weight"):
        sp.signal(random_walk(50), targets=np.full(50, np.nan))
