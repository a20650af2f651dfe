"""Universes and portfolios."""

import backtrader as bt
import numpy as np
import pandas as pd
import pytest

import sp_strategy as sp
from tests.cerebros import create_cerebro, create_pandas_feed
from tests.markets import planted_market, random_walk

RULES = ["adaptive", "surprisingly-popular"]


def create_five_stocks(seed=0):
    """Different calendars, a halt, a late listing and a delisting."""
    stocks = {
        name: random_walk(160, 10 * seed + i)
        for i, name in enumerate(["plain", "gaps", "halt", "late", "gone"])
    }
    stocks["gaps"] = stocks["gaps"][np.random.default_rng(seed).random(160) > 0.15]
    stocks["halt"] = stocks["halt"].drop(stocks["halt"].index[60:75])
    stocks["late"] = random_walk(110, seed, pd.date_range("2001-03-03", periods=110))
    stocks["gone"] = stocks["gone"][:110]
    return stocks


@pytest.mark.parametrize("mode", ["equal", "best"])
@pytest.mark.parametrize("fill", ["open", "close"])
@pytest.mark.parametrize("seed", range(3))
def test_the_engines_agree_on_a_portfolio(mode, fill, seed):
    settings = {"portfolio": mode, "fill": fill, "fee_bps": 10, "slippage_bps": 5 * seed, "band": 0.3 * seed}
    slow, fast = (
        sp.compare(create_five_stocks(seed), rules=RULES, engine=engine, **settings)
        for engine in ("backtrader", "fast")
    )
    pd.testing.assert_frame_equal(slow.wealth, fast.wealth, rtol=1e-10)
    pd.testing.assert_frame_equal(slow.table, fast.table, rtol=1e-9)
    assert fast.table.loc["surprisingly-popular", "orders"] > 10
    assert "gone (2001-06-01)" in " ".join(fast.notes)


@pytest.mark.parametrize("mode", ["equal", "best"])
@pytest.mark.parametrize("fill", ["open", "close"])
@pytest.mark.parametrize("settings", [{}, {"runonce": False}, {"preload": False}], ids=str)
def test_a_portfolio_in_a_users_cerebro(mode, fill, settings):
    stocks = create_five_stocks()
    cerebro = create_cerebro(
        *[create_pandas_feed(prices, name=name) for name, prices in stocks.items()],
        commission=0.001,
        **settings,
    )
    cerebro.addstrategy(sp.PortfolioStrategy, rule="surprisingly-popular", mode=mode, fill=fill)
    result = cerebro.run()[0].analyzers.wealth.get_analysis()
    expected = sp.compare(stocks, rules=RULES, portfolio=mode, fill=fill, fee_bps=10).table.loc[RULES[1]]
    assert result["wealth_ratio"] == pytest.approx(expected["wealth_ratio"], rel=1e-10)
    assert (result["orders"], result["rejected_orders"]) == (expected["orders"], 0)
    for order in cerebro.broker.orders:
        date = bt.num2date(order.executed.dt if fill == "open" else order.created.dt)
        assert order.executed.price == pytest.approx(stocks[order.data._name].loc[date, fill])


def test_the_spread_has_each_stock_on_its_own_and_the_wealth_of_equal():
    stocks = create_five_stocks()
    del stocks["halt"]  # it lasts long enough to be paid out
    alone = pd.concat(
        {name: sp.compare(prices, rules=RULES, engine="fast").table for name, prices in stocks.items()}
    )
    spread = sp.compare(stocks, rules=RULES)
    np.testing.assert_allclose(spread.stocks["wealth_ratio"], alone["wealth_ratio"])
    wealth = alone["wealth_ratio"].unstack()[spread.table.index]
    pd.testing.assert_frame_equal(spread.wealth, sp.compare(stocks, rules=RULES, portfolio="equal").wealth)
    np.testing.assert_allclose(spread.table["wealth_ratio"], wealth.median())
    assert (
        spread.table.loc["adaptive", "beat_buy_and_hold"]
        == (wealth["adaptive"] > wealth["buy-and-hold"]).mean()
    )


def test_rotation_holds_the_best_score_or_cash():
    dates = pd.bdate_range("2020-01-01", periods=4)
    prices = {
        "a": pd.DataFrame({"close": [1.0, 2, 2, 1]}, dates),
        "b": pd.DataFrame({"close": [1.0, 1, 3, 1]}, dates),
    }

    def create_panel(ups):
        rows = [
            (date, expert, int(expert < up))
            for date, up in zip(dates, ups, strict=True)
            for expert in range(3)
        ]
        return sp.RecordedExperts(pd.DataFrame(rows, columns=["round", "expert", "vote"]))

    result = sp.compare(
        prices,
        {"a": create_panel([3, 2, 1, 0]), "b": create_panel([2, 3, 0, 0])},
        "majority",
        portfolio="best",
        fee_bps=0,
    )
    assert result.holdings["majority"].tolist() == ["a", "b", "cash", "cash"]
    assert result.wealth["majority"].tolist() == [1, 2, 6, 6]


@pytest.mark.parametrize("mode", ["equal", "best"])
@pytest.mark.parametrize("cut", ["2001-04-04", "2001-06-06"])
def test_a_portfolio_is_causal_across_halts_and_delistings(mode, cut):
    whole, part = (
        sp.compare(create_five_stocks(), rules=RULES, portfolio=mode, end=end).wealth[RULES]
        for end in (None, cut)
    )
    np.testing.assert_allclose(whole[:cut], part, rtol=1e-12)


def test_a_bad_stock_is_named_and_the_rest_go_on():
    stocks = create_five_stocks() | {"short": random_walk(5), "negative": -random_walk(50)}
    stocks["undated"] = random_walk(50).reset_index(drop=True)
    result = sp.compare(stocks, rules=RULES)
    assert set(result.failed) == {"short", "negative", "undated"}
    assert len(result.stocks) == 5 * 4
    assert any(note.startswith("short is left out") for note in result.notes)


def test_each_stock_may_have_its_own_signals_and_a_leak_names_the_stock():
    markets = {name: planted_market(600, seed, shift=0.3) for seed, name in enumerate("abc")}
    prices = {name: market[0] for name, market in markets.items()}
    panels = {name.upper(): sp.SignalExperts(markets[name][1]) for name in "ab"}
    result = sp.compare(prices, panels, fill="close")
    assert result.verdict.edge
    assert list(result.failed) == ["c"]
    panels["c"] = sp.SignalExperts(prices["c"][["close"]].diff().shift(-1))
    assert "for c, signal 'close' knows the next move" in sp.compare(prices, panels).verdict.sentence


def test_the_paper_on_a_universe_gives_each_stock_its_own_panel():
    prices = random_walk(300)
    result = sp.paper({"a": prices, "b": prices})
    mistakes = result.stocks["mistakes"].unstack()
    assert mistakes.loc["a", "majority"] != mistakes.loc["b", "majority"]
    assert result.table.loc["surprisingly-popular", "beat_best_expert"] == 1
    assert "SIMULATION" in str(result)
    assert result.verdict.p_value is None
