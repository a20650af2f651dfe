import backtrader as bt
import numpy as np
import pandas as pd
import pytest

import sp_strategy as sp
from tests.cerebros import OHLCV_AGGREGATIONS, create_cerebro, create_pandas_feed, run_voting_strategy
from tests.markets import random_walk

PRICES = random_walk(150, 4)
modes = pytest.mark.parametrize("mode", [{}, {"runonce": False}, {"exactbars": 1}], ids=str)


def get_momentum_and_volume(data):
    return {"momentum": data.close - data.close(-20), "volume": "volume"}


@modes
def test_indicator_experts_equal_signal_experts_on_the_same_values(mode):
    strategy = run_voting_strategy(
        create_cerebro(create_pandas_feed(PRICES), **mode),
        experts=sp.IndicatorExperts(get_momentum_and_volume),
    )
    frame = pd.DataFrame({"momentum": PRICES["close"].diff(20), "volume": PRICES["volume"]})
    expected = sp.compare(PRICES, sp.SignalExperts(frame), fee_bps=0, engine="fast")
    np.testing.assert_allclose(strategy.scores, expected.scores["expected-return"], atol=1e-9)
    assert strategy.wealth == pytest.approx(expected.table.loc["expected-return", "wealth_ratio"])


class UserStrategy(bt.Strategy):
    def __init__(self):
        lines = [bt.ind.RSI(), bt.ind.MACD(), bt.ind.RSI(period=5), self.datas[-1].close]
        self.panel = sp.ExpertPanel(experts=sp.IndicatorExperts(lines))
        self.vote = sp.Vote(self.panel, rule="majority")
        self.observations = []

    def next(self):
        self.observations.append(
            (self.panel.share[0], self.vote.score[0], np.nanmean(self.vote.ballots.vote))
        )


def run_user_strategy(*feeds, **mode):
    cerebro = create_cerebro(*feeds, **mode)
    cerebro.addstrategy(UserStrategy)
    strategy = cerebro.run()[0]
    return strategy.vote.experts, np.array(strategy.observations)


@modes
def test_a_panel_and_its_vote_inside_a_users_strategy(mode):
    names, observations = run_user_strategy(create_pandas_feed(PRICES), **mode)
    assert names[:5] == ("RSI", "MACD.macd", "MACD.signal", "RSI-2", "LineBuffer")
    np.testing.assert_allclose(2 * observations[:, 0] - 1, observations[:, 1], atol=1e-12)
    np.testing.assert_allclose(observations[:, 0], observations[:, 2])


def test_lines_of_another_feed_join_by_date():
    other = random_walk(400, 8, pd.date_range("2000-10-01", periods=400))
    vectorised, bar_by_bar = (
        run_user_strategy(create_pandas_feed(PRICES), create_pandas_feed(other), runonce=runonce)[1]
        for runonce in (True, False)
    )
    np.testing.assert_array_equal(vectorised, bar_by_bar)


def test_too_few_bars_for_an_indicator():
    with pytest.raises(sp.InputError, match="10 bars and the experts need 30"):
        run_voting_strategy(
            create_cerebro(create_pandas_feed(PRICES[:10])), experts=sp.IndicatorExperts([bt.ind.SMA])
        )


def test_indicator_experts_work_in_the_library_too():
    experts = sp.IndicatorExperts([bt.ind.RSI, bt.ind.MACD, "volume"])
    strategy = run_voting_strategy(create_cerebro(create_pandas_feed(PRICES)), experts=experts)
    np.testing.assert_allclose(
        sp.compare(PRICES, experts, fee_bps=0).scores["expected-return"], strategy.scores, atol=1e-9
    )
    assert sp.signal(PRICES[:20], experts, fee_bps=0).decision == strategy.decisions[19]
    assert sp.audit(experts, PRICES, probes=3).passed
    swept = sp.sweep(PRICES, experts, "expected-return", {"bins": [3, 6]}, fee_bps=0)
    assert swept.table["wealth_ratio"].iloc[1] == pytest.approx(strategy.wealth)


def test_an_indicator_that_reads_ahead_gets_no_verdict():
    class LookAhead(bt.Indicator):
        lines = ("move",)

        def next(self):
            self.lines.move[0] = (
                self.data.close[1] - self.data.close[0] if len(self) < self.data.buflen() else 0
            )

    assert [leak.name for leak in sp.compare(PRICES, sp.IndicatorExperts([LookAhead])).verdict.leaks] == [
        "LookAhead"
    ]
    assert not sp.audit(sp.IndicatorExperts([LookAhead]), PRICES, probes=3).passed


def test_lines_of_a_cerebro_are_refused_outside_it():
    with pytest.raises(sp.InputError, match="belong to a Cerebro"):
        sp.compare(PRICES, sp.IndicatorExperts({"close": create_pandas_feed(PRICES).close}))


def test_lines_at_face_value():
    experts = sp.IndicatorExperts(lambda data: [data.close > data.open], face_value=True)
    strategy = run_voting_strategy(
        create_cerebro(create_pandas_feed(PRICES)), experts=experts, rule="majority"
    )
    assert strategy.decisions == (PRICES["close"] > PRICES["open"]).astype(int).tolist()
    with pytest.raises(sp.InputError, match="neither a vote nor a probability"):
        run_voting_strategy(
            create_cerebro(create_pandas_feed(PRICES)), experts=sp.IndicatorExperts("close", face_value=True)
        )


def test_add_signal_follows_the_vote():
    cerebro = create_cerebro(sp.feed(PRICES))
    cerebro.add_signal(bt.SIGNAL_LONG, sp.Vote, rule="majority", band=0.5)
    orders = cerebro.run()[0].analyzers.wealth.get_analysis()["orders"]
    assert (
        orders
        == sp.compare(PRICES, rules="majority", band=0.5, engine="fast").table.loc["majority", "orders"]
        > 0
    )


@pytest.mark.parametrize("replayed", [False, True])
def test_mistakes_and_regret(replayed):
    prices = random_walk(400, 2)
    cerebro = create_cerebro()
    if replayed:
        cerebro.replaydata(sp.feed(prices), timeframe=bt.TimeFrame.Weeks)
        prices = prices.resample("W-FRI").agg(OHLCV_AGGREGATIONS)
    else:
        cerebro.adddata(sp.feed(prices))
    cerebro.addanalyzer(sp.Mistakes, _name="mistakes")
    result = run_voting_strategy(cerebro, rule="majority").analyzers.mistakes.get_analysis()
    expected = sp.compare(prices, rules="majority", engine="fast")
    votes, outcome = expected.ballots.reports.vote, expected.ballots.outcome
    counted_votes = np.where(np.isnan(votes), expected.positions[["majority"]], votes)
    best_expert_mistakes = np.nansum(np.abs(counted_votes - outcome[:, None]), axis=0).min()
    assert (result["rounds"], result["mistakes"]) == tuple(
        expected.table.loc["majority", ["rounds", "mistakes"]]
    )
    assert result["regret"] == result["mistakes"] - best_expert_mistakes


def test_cerebro_plot_shows_the_vote_and_labels_a_simulation(monkeypatch):
    import matplotlib

    monkeypatch.setattr(matplotlib, "use", lambda backend: None)  # backtrader.plot would force TkAgg
    monkeypatch.setattr("backtrader.plot.Plot.show", lambda self: None)
    cerebro = bt.Cerebro()
    cerebro.adddata(sp.feed(PRICES[["close"]]))
    cerebro.addstrategy(sp.VotingStrategy, experts=sp.SimulatedExperts(), rule="majority")
    cerebro.run()
    figure = cerebro.plot(iplot=False)[0][0]
    legends = [
        text.get_text() for axes in figure.axes if axes.get_legend() for text in axes.get_legend().texts
    ]
    assert any("Vote (majority, SIMULATION" in text for text in legends)
