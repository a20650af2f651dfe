"""Stops, other strategies, futures and deposits on backtrader's simulator."""

import backtrader as bt
import numpy as np
import pandas as pd
import pytest

import sp_strategy as sp
from tests.cerebros import (
    RecordingStrategy,
    create_cerebro,
    create_follower_params,
    create_pandas_feed,
    run_voting_strategy,
)
from tests.markets import random_walk

PRICES = random_walk(200)


class StopLossStrategy(RecordingStrategy):
    params = (("stop", 0.99), ("profit", None), ("trail", False))

    def start(self):
        super().start()
        self.sizes = []

    def next(self):
        super().next()
        self.sizes.append(self.position.size)

    def notify_order(self, order):
        super().notify_order(order)
        if order.isbuy() and order.status == order.Completed:
            size, price = order.executed.size, order.executed.price
            if self.p.trail:
                self.sell(size=size, exectype=bt.Order.StopTrail, trailpercent=0.01)
                return
            stop = self.sell(size=size, exectype=bt.Order.Stop, price=price * self.p.stop)
            if self.p.profit:
                self.sell(size=size, exectype=bt.Order.Limit, price=price * self.p.profit, oco=stop)


class ClosingStrategy(bt.Strategy):
    params = (("bars", ()),)

    def next(self):
        if len(self) in self.p.bars:
            self.close()


def run_protected(positions, cerebro=None, **params):
    cerebro = cerebro or create_cerebro(create_pandas_feed(PRICES))
    cerebro.addstrategy(StopLossStrategy, **create_follower_params(PRICES, positions), **params)
    return cerebro.run()[-1]


def test_a_stop_goes_when_the_vote_exits():
    strategy = run_protected(np.repeat([1, 0], [3, 197]), stop=0.95)
    assert PRICES["low"].min() < 0.95 * PRICES["open"].iloc[1]
    assert min(strategy.sizes) == 0 and [order.getstatusname() for order in strategy.dropped] == ["Canceled"]


@pytest.mark.parametrize("reenter", [True, False])
def test_after_a_stop_it_buys_again_unless_told_not_to(reenter):
    strategy = run_protected(np.ones(200), reenter=reenter)
    assert (sum(order.isbuy() for order in strategy.filled) > 1) == reenter


@pytest.mark.filterwarnings("ignore:sp_strategy")
@pytest.mark.parametrize("seed", range(30))
def test_stops_neighbours_partial_fills_and_refusals_leave_no_short_and_lose_no_order(seed):
    random = np.random.default_rng(seed)

    class RandomlyRejectingBroker(bt.brokers.BackBroker):
        def submit_accept(self, order):
            if not isinstance(order.owner, StopLossStrategy) or random.random() > 0.1:
                return super().submit_accept(order)
            order.reject()
            return self.notify(order)

    cerebro = create_cerebro(create_pandas_feed(PRICES))
    cerebro.setbroker(RandomlyRejectingBroker())
    if seed % 3 == 0:
        cerebro.broker.set_filler(bt.broker.fillers.FixedSize(size=40))
    else:
        cerebro.addstrategy(ClosingStrategy, bars=set(random.integers(2, 180, 15)))
    final_vote = seed % 2
    positions = np.append(random.integers(0, 2, 60).repeat(3), [final_vote] * 20)
    params = {
        "stop": 0.5 if final_vote else 0.99,
        "profit": None if final_vote else 1.01,
        "trail": not final_vote and seed % 4 == 0,
    }
    strategy = run_protected(positions, cerebro, fill=str(random.choice(["open", "close"])), **params)
    assert min(strategy.sizes) > -1e-9 and cerebro.broker.getcash() > -1e-9
    assert strategy.position.size == pytest.approx(strategy.holding(), abs=1e-9)
    assert strategy.position.size * PRICES["close"].iloc[-1] / cerebro.broker.getvalue() == pytest.approx(
        final_vote, abs=0.05 * final_vote + 1e-9
    )


def test_a_neighbours_close_is_reported():
    cerebro = create_cerebro(create_pandas_feed(PRICES))
    cerebro.addstrategy(ClosingStrategy, bars={5})
    with pytest.warns(RuntimeWarning, match="something else closed"):
        assert min(run_protected(np.repeat([1, 0], [6, 194]), cerebro, stop=0.1).sizes) == 0


def test_the_signal_is_zero_until_somebody_votes():
    cerebro = create_cerebro(sp.feed(PRICES))
    cerebro.add_signal(bt.SIGNAL_LONGSHORT, sp.Vote)
    cerebro.run()
    assert bt.num2date(cerebro.broker.orders[0].created.dt) >= PRICES.index[10]


def test_an_ignored_sizer_is_reported():
    cerebro = create_cerebro(sp.feed(PRICES))
    cerebro.addsizer(bt.sizers.PercentSizer)
    with pytest.warns(RuntimeWarning, match="PercentSizer is ignored"):
        run_voting_strategy(cerebro)


@pytest.mark.parametrize(("sizing", "contracts"), [("all-in", 19), ("all-in:leverage=3", 59)])
def test_futures_are_whole_contracts_at_their_full_value(sizing, contracts):
    prices = PRICES / PRICES["open"].iloc[1] * 101
    cerebro = create_cerebro(create_pandas_feed(prices))
    cerebro.broker.setcash(100_000)
    cerebro.broker.setcommission(commission=2.0, margin=600.0, mult=50)
    strategy = run_voting_strategy(
        cerebro, sizing=sizing, **create_follower_params(prices, np.repeat([1, 0], [1, 199]))
    )
    assert [order.executed.size for order in strategy.filled] == [contracts, -contracts]
    gain = contracts * (50 * (prices["open"].iloc[2] - 101) - 4)
    assert strategy.wealth == pytest.approx(1 + gain / 100_000)


def test_late_parts_of_an_order_fill_at_their_own_closes():
    prices = pd.DataFrame({"close": 100 * 1.2 ** np.arange(8), "volume": 1.0}, PRICES.index[:8])
    cerebro = create_cerebro(sp.feed(prices))
    cerebro.broker.set_filler(lambda order, price, ago: min(20, abs(order.executed.remsize)))
    (order,) = run_voting_strategy(cerebro, fill="close", **create_follower_params(prices, np.ones(8))).filled
    assert [part.price for part in order.executed.exbits] == pytest.approx(prices["close"][:4].tolist())
    assert cerebro.broker.getcash() == pytest.approx(0, abs=1e-6)


def test_deposits_are_no_gain():
    class DepositingStrategy(bt.Strategy):
        def next(self):
            self.broker.add_cash(100)

    cerebro = create_cerebro(sp.feed(PRICES))
    cerebro.broker.set_fundmode(True)
    cerebro.addstrategy(DepositingStrategy)
    assert cerebro.run()[0].analyzers.wealth.get_analysis()["wealth_ratio"] == pytest.approx(1)


@pytest.mark.parametrize("scheme", [{"mult": 10}, {"mult": 10, "margin": 200}], ids=str)
def test_a_multiplier_does_not_lever_the_account(scheme):
    cerebro = create_cerebro(sp.feed(PRICES))
    cerebro.broker.setcash(1e9)
    cerebro.broker.setcommission(**scheme)
    strategy = run_voting_strategy(cerebro, **create_follower_params(PRICES, np.repeat([1, 0], [150, 50])))
    assert strategy.wealth == pytest.approx(PRICES["open"].iloc[151] / PRICES["open"].iloc[1], rel=1e-5)
