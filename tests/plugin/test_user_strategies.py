"""Each strategy does the same as an expert as it does alone in a plain Cerebro."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import backtrader as bt
import numpy as np
import pytest

import sp_strategy as sp
from tests.cerebros import RecordingStrategy
from tests.markets import random_walk
from tests.plugin import user_strategies as user

CASH = 100_000
PRICES = {"x": random_walk(250), "y": random_walk(250, 1)}


def create_scored_feed(prices, name):
    return user.ScoredData(dataname=prices.assign(score=np.sin(np.arange(len(prices)) / 7)))


def create_plain_feed(prices, name):
    return bt.feeds.PandasData(dataname=prices)


def create_session_end_feed(prices, name):
    return bt.feeds.PandasData(dataname=prices.shift(freq="86399999990us"))


def add_sizer(cerebro):
    cerebro.addsizer(bt.sizers.PercentSizer, percents=60)


def add_weekly_feed(cerebro):
    cerebro.resampledata(cerebro.datas[0], timeframe=bt.TimeFrame.Weeks)


class Case(NamedTuple):
    strategy_class: type
    names: str = "x"
    create_feed: Callable = create_plain_feed
    setup: Callable | None = None


CASES = [
    Case(user.Crossover),
    Case(user.Bracket),
    Case(user.TrailingStop),
    Case(user.Timer, create_feed=create_session_end_feed),
    Case(user.NextOpen),
    Case(user.Pairs, "xy"),
    Case(user.Rotation, "xy"),
    Case(user.Sized, setup=add_sizer),
    Case(user.Signals),
    Case(user.CustomLine, create_feed=create_scored_feed),
    Case(user.TwoTimeframes, setup=add_weekly_feed),
    Case(user.EquityFilter),
]
each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.strategy_class.__name__)


class AccountLog(bt.Analyzer):
    def start(self):
        self.sizes = {}
        self.values = {}
        self.triggered_bars = set()
        self.order_count = 0

    def notify_order(self, order):
        if order.status == order.Completed:
            self.order_count += 1
            if order.exectype != order.Market:
                self.triggered_bars.add(len(self.data) - 1)

    def next(self):
        self.sizes[len(self.data)] = [
            self.strategy.getposition(data).size if len(data) else 0 for data in self.datas
        ]
        self.values[len(self.data)] = self.strategy.broker.getvalue()


def create_cerebro(case):
    cerebro = bt.Cerebro()
    cerebro.broker.setcash(CASH)
    for name in case.names:
        cerebro.adddata(case.create_feed(PRICES[name], name), name)
    if case.setup:
        case.setup(cerebro)
    return cerebro


@cache
def run_alone(case):
    cerebro = create_cerebro(case)
    cerebro.addstrategy(case.strategy_class)
    cerebro.addanalyzer(AccountLog)
    return cerebro.run(cheat_on_open=case.strategy_class is user.NextOpen)[0].analyzers[0]


def get_expected_sides(case):
    """The side held in the next bar. A stop or limit order is known only from the bar that fills it."""
    log = run_alone(case)
    held_sides = np.sign(list(log.sizes.values()))[:, : len(case.names)]
    sides = held_sides[1:].copy()
    for bar in log.triggered_bars:
        sides[bar - 1] = held_sides[bar - 1]
    assert np.count_nonzero(np.diff(sides[:, 0])) >= 4
    return sides


@cache
def run_comparison(case):
    create_feed = case.create_feed if case.strategy_class is user.CustomLine else None
    experts = sp.StrategyExperts({"mine": case.strategy_class}, cash=CASH, setup=case.setup, feed=create_feed)
    prices = {name: PRICES[name] for name in case.names}
    portfolio = "equal" if len(prices) > 1 else None
    return sp.compare(prices, experts, "majority", portfolio=portfolio, short=True, fee_bps=0, engine="fast")


@each_case
def test_targets_have_the_sides_that_it_holds_alone(case):
    targets = run_comparison(case).targets("mine").ffill().fillna(0).to_numpy().reshape(250, -1)
    np.testing.assert_array_equal(np.sign(targets[:-1]), get_expected_sides(case))


@each_case
@pytest.mark.filterwarnings("ignore:sp_strategy. the sizer")
def test_votes_in_a_cerebro_have_the_sides_that_it_holds_alone(case):
    cerebro = create_cerebro(case)
    cerebro.addstrategy(RecordingStrategy, experts=sp.StrategyExperts(case.strategy_class), rule="majority")
    decisions = cerebro.run(stdstats=False)[0].decisions
    np.testing.assert_array_equal(decisions[:-1], get_expected_sides(case)[:, 0] > 0)


@each_case
def test_its_row_equals_its_own_cerebro(case):
    log = run_alone(case)
    result = run_comparison(case)
    np.testing.assert_allclose(result.wealth["mine"] * CASH, list(log.values.values()), rtol=1e-9)
    assert result.table.loc["mine", "orders"] == log.order_count
