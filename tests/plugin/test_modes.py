"""Decisions and wealth do not depend on method_name a Cerebro runs."""

import backtrader as bt
import numpy as np
import pandas as pd
import pytest

import sp_strategy as sp
from tests.cerebros import (
    OHLCV_AGGREGATIONS,
    MockLiveFeed,
    create_cerebro,
    create_pandas_feed,
    run_voting_strategy,
)
from tests.markets import planted_market, random_walk

PRICES, SIGNALS = planted_market(bars=160, seed=3, shift=0.3)
PANELS = {
    "market": sp.MarketExperts(),
    "signals": sp.SignalExperts(SIGNALS.iloc[:, :12]),
    "recorded": sp.RecordedExperts(
        sp.compare(PRICES, sp.SimulatedExperts(n_experts=7), engine="fast").ballots
    ),
}
DEFAULT = "expected-return"
RULES = [DEFAULT, "weighted-majority:randomized=true,seed=4"]
MODES = [
    {},
    {"runonce": False},
    {"preload": False},
    {"exactbars": 1},
    {"exactbars": -1},
    {"cheat_on_open": True},
]


def assert_matches_library(strategy, prices, experts, rule, fill="open", band=0.0):
    expected = sp.compare(prices, experts, [rule], fill=fill, band=band, fee_bps=0, engine="fast")
    assert strategy.decisions == expected.positions[rule].tolist()
    assert 0 < sum(strategy.decisions) < len(prices)
    np.testing.assert_allclose(strategy.scores, expected.scores[rule], atol=1e-9)
    assert strategy.wealth == pytest.approx(expected.table.loc[rule, "wealth_ratio"], rel=1e-9)
    assert not strategy.dropped
    weights = pd.DataFrame([weights for _, _, weights in strategy.log.values()])
    np.testing.assert_allclose(weights[list(expected.ballots.experts)], expected.weights(rule), atol=1e-9)


@pytest.mark.parametrize("mode", MODES, ids=str)
@pytest.mark.parametrize("make_feed", [sp.feed, create_pandas_feed])
@pytest.mark.parametrize("panel", PANELS)
def test_every_mode_matches_the_library(mode, make_feed, panel):
    for rule, fill, band in zip(RULES, ("open", "close"), (0.5, 0.0), strict=True):
        strategy = run_voting_strategy(
            create_cerebro(make_feed(PRICES), **mode), experts=PANELS[panel], rule=rule, fill=fill, band=band
        )
        assert_matches_library(strategy, PRICES, PANELS[panel], rule, fill, band)


@pytest.mark.parametrize("panel", PANELS)
@pytest.mark.parametrize("fill", ["open", "close"])
def test_a_live_feed(panel, fill):
    strategy = run_voting_strategy(
        create_cerebro(MockLiveFeed(frame=PRICES)), experts=PANELS[panel], fill=fill
    )
    assert_matches_library(strategy, PRICES, PANELS[panel], DEFAULT, fill)


@pytest.mark.parametrize("mode", MODES[:3], ids=str)
@pytest.mark.parametrize("fill", ["open", "close"])
@pytest.mark.parametrize("position", [0, 1])
def test_a_second_feed_on_another_calendar(mode, fill, position):
    other = random_walk(300, 9, pd.date_range("2000-12-01", periods=300)).iloc[::2]
    feeds = [sp.feed(other)]
    feeds.insert(position, create_pandas_feed(PRICES))
    strategy = run_voting_strategy(
        create_cerebro(*feeds, **mode), experts=PANELS["signals"], fill=fill, feed=position
    )
    assert_matches_library(strategy, PRICES, PANELS["signals"], DEFAULT, fill)


@pytest.mark.parametrize("method_name", ["resampledata", "replaydata"])
@pytest.mark.parametrize("make_feed", [sp.feed, create_pandas_feed])
@pytest.mark.parametrize("fill", ["open", "close"])
@pytest.mark.parametrize("rule", RULES)
def test_weekly_bars_built_from_daily_ones(method_name, make_feed, fill, rule):
    daily = random_walk(400, 5)
    cerebro = create_cerebro()
    getattr(cerebro, method_name)(make_feed(daily), timeframe=bt.TimeFrame.Weeks)
    strategy = run_voting_strategy(cerebro, rule=rule, fill=fill)
    assert_matches_library(
        strategy, daily.resample("W-FRI").agg(OHLCV_AGGREGATIONS), sp.MarketExperts(), rule, fill
    )


@pytest.mark.parametrize("mode", MODES[:2], ids=str)
def test_simulated_experts_on_a_preloaded_feed(mode):
    experts = sp.SimulatedExperts(n_experts=9)
    strategy = run_voting_strategy(create_cerebro(create_pandas_feed(PRICES), **mode), experts=experts)
    assert_matches_library(strategy, PRICES, experts, DEFAULT)
    assert strategy.analyzers.wealth.get_analysis()["uses_future"] is True


@pytest.mark.parametrize(
    "make_cerebro",
    [
        lambda: create_cerebro(sp.feed(PRICES), preload=False),
        lambda: create_cerebro(sp.feed(PRICES), exactbars=1),
        lambda: create_cerebro(MockLiveFeed(frame=PRICES)),
    ],
)
def test_simulated_experts_refuse_a_feed_that_hides_its_next_bar(make_cerebro):
    with pytest.raises(sp.InputError, match="draw on the next bar"):
        run_voting_strategy(make_cerebro(), experts=sp.SimulatedExperts())


@pytest.mark.parametrize("mode", MODES[:3], ids=str)
def test_daily_bars_stamped_at_the_end_of_the_day(tmp_path, mode):
    PRICES.to_csv(tmp_path / "prices.csv")
    data = bt.feeds.GenericCSVData(
        dataname=str(tmp_path / "prices.csv"), dtformat="%Y-%m-%d", openinterest=-1
    )
    strategy = run_voting_strategy(create_cerebro(data, **mode), experts=PANELS["recorded"])
    assert_matches_library(strategy, PRICES, PANELS["recorded"], DEFAULT)


@pytest.mark.parametrize("mode", MODES[:3], ids=str)
@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_intraday_bars_with_daily_signals(mode, zone):
    days = pd.bdate_range("2021-01-04", periods=40)
    index = pd.DatetimeIndex(
        [day + pd.Timedelta(hours=hour) for day in days for hour in (8, 10, 12, 14)], tz=zone
    )
    prices = random_walk(len(index), 2, index)
    experts = sp.SignalExperts(SIGNALS.iloc[:40, :5].set_axis(days))
    assert_matches_library(
        run_voting_strategy(create_cerebro(sp.feed(prices), **mode), experts=experts),
        prices,
        experts,
        DEFAULT,
    )


@pytest.mark.parametrize("mode", MODES[:3], ids=str)
@pytest.mark.parametrize("fill", ["open", "close"])
def test_bars_with_no_prices_are_no_rounds(mode, fill):
    prices_with_gaps = PRICES.copy()
    prices_with_gaps.iloc[[0, 30, 31, 77, -1]] = np.nan
    prices_with_gaps.iloc[90:110, 0] = np.nan
    strategy = run_voting_strategy(
        create_cerebro(create_pandas_feed(prices_with_gaps), **mode), experts=PANELS["signals"], fill=fill
    )
    expected = sp.compare(prices_with_gaps, PANELS["signals"], [DEFAULT], fill=fill, fee_bps=0, engine="fast")
    assert strategy.wealth == pytest.approx(expected.table.loc[DEFAULT, "wealth_ratio"], rel=1e-9)


@pytest.mark.parametrize("mode", MODES[:3], ids=str)
def test_fromdate_and_todate(mode):
    data = sp.feed(
        PRICES, fromdate=PRICES.index[20].to_pydatetime(), todate=PRICES.index[139].to_pydatetime()
    )
    assert_matches_library(
        run_voting_strategy(create_cerebro(data, **mode)), PRICES[20:140], sp.MarketExperts(), DEFAULT
    )


@pytest.mark.parametrize("mode", MODES[:3], ids=str)
@pytest.mark.parametrize("make_feed", [sp.feed, create_pandas_feed])
@pytest.mark.parametrize("prices", [PRICES[["close"]], PRICES[["close"]].assign(open=PRICES["close"])])
def test_data_with_no_opens_fills_at_the_close(mode, make_feed, prices):
    strategy = run_voting_strategy(create_cerebro(make_feed(prices), **mode))
    assert strategy.analyzers.wealth.get_analysis()["fill"] == "close"
    assert_matches_library(strategy, PRICES[["close"]], sp.MarketExperts(), DEFAULT, "close")


def test_a_newest_first_feed_is_refused():
    with pytest.raises(sp.InputError, match="oldest first"):
        run_voting_strategy(create_cerebro(create_pandas_feed(PRICES[::-1])))


def test_a_live_feed_with_no_opens_fills_at_the_close():
    prices = PRICES.assign(open=PRICES["close"])
    strategy = run_voting_strategy(create_cerebro(MockLiveFeed(frame=prices)))
    assert_matches_library(strategy, prices, sp.MarketExperts(), DEFAULT, "close")


@pytest.mark.parametrize("method_name", ["resampledata", "replaydata"])
@pytest.mark.parametrize("make_feed", [sp.feed, create_pandas_feed])
def test_daily_bars_built_from_intraday_ones_with_daily_signals(method_name, make_feed):
    index = pd.DatetimeIndex(
        [day + pd.Timedelta(hours=hour) for day in PRICES.index for hour in (10, 13, 16)]
    )
    intraday = random_walk(len(index), 6, index).drop(index[50])  # one day closes early
    cerebro = create_cerebro()
    getattr(cerebro, method_name)(
        make_feed(intraday, timeframe=bt.TimeFrame.Minutes), timeframe=bt.TimeFrame.Days
    )
    daily = intraday.groupby(intraday.index.normalize()).agg(OHLCV_AGGREGATIONS)
    assert_matches_library(
        run_voting_strategy(cerebro, experts=PANELS["signals"]), daily, PANELS["signals"], DEFAULT
    )


@pytest.mark.parametrize("mode", MODES[:3], ids=str)
@pytest.mark.parametrize("zone", ["Asia/Tokyo", "America/New_York"])
def test_zoned_daily_bars_keep_their_local_day_on_pandas_data(mode, zone):
    strategy = run_voting_strategy(
        create_cerebro(create_pandas_feed(PRICES.tz_localize(zone)), **mode), experts=PANELS["recorded"]
    )
    assert_matches_library(strategy, PRICES, PANELS["recorded"], DEFAULT)


def test_on_a_live_intraday_feed_a_date_never_takes_effect_before_the_usual_close():
    days = PRICES.index[:4]
    index = pd.DatetimeIndex([day + pd.Timedelta(hours=hour) for day in days for hour in (10, 13, 16)])
    experts = sp.SignalExperts(pd.DataFrame({"tip": [1, 0, 1, 0]}, days), face_value=True)
    strategy = run_voting_strategy(
        create_cerebro(MockLiveFeed(frame=random_walk(12, 0, index))), experts=experts, rule="majority"
    )
    assert strategy.decisions == [0, 0, 0, 1, 1, 0, 0, 0, 1, 1, 1, 0]


def test_oldsync_is_refused():
    with pytest.raises(sp.InputError, match="turn oldsync off"):
        run_voting_strategy(create_cerebro(sp.feed(PRICES), oldsync=True))


def test_the_feed_calls_its_parents_init_as_cloudquants_fork_needs(monkeypatch):
    called = []
    monkeypatch.setattr(bt.feed.DataBase, "__init__", lambda self: called.append(self), raising=False)
    assert [id(sp.feed(PRICES))] == list(map(id, called))


def test_a_dateutil_zone_keeps_daylight_saving():
    index = pd.date_range("2020-01-02 10:00", periods=50, freq="h", tz="dateutil/America/New_York")
    assert str(sp.feed(random_walk(50, index=index)).p.tz) == "America/New_York"
