"""All-in orders inside someone else's Cerebro."""

import backtrader as bt
import numpy as np
import pandas as pd
import pytest

import sp_strategy as sp
from sp_strategy.plugin.buying_power import compute_cash_after_buy, find_largest_size
from tests.cerebros import (
    MockLiveFeed,
    RecordingStrategy,
    compute_naive_wealth,
    create_cerebro,
    create_follower_params,
    create_pandas_feed,
    draw_positions,
    run_voting_strategy,
)
from tests.markets import random_walk

PRICES = random_walk(200, 1)
POSITIONS = draw_positions(200)
FOLLOW_PARAMS = create_follower_params(PRICES, POSITIONS)
both_fills = pytest.mark.parametrize("fill", ["open", "close"])


class FlatFee(bt.CommInfoBase):
    params = (("stocklike", True), ("commtype", bt.CommInfoBase.COMM_FIXED))

    def _getcommission(self, size, price, pseudoexec):
        return max(7.0, 0.05 * abs(size))


def test_the_reference_wealth_on_spy(shared):
    prices = sp.load_prices(shared / "data/spy_1993_2026_adjusted.csv")
    momentum = create_follower_params(prices, prices["close"] > prices["close"].shift(10))
    for row in pd.read_csv(shared / "reference/spy_momentum_wealth.csv").itertuples():
        cerebro = create_cerebro(sp.feed(prices), commission=row.fee_bps / 1e4)
        cerebro.addstrategy(sp.VotingStrategy, fill=row.fill, **momentum)
        result = cerebro.run()[0].analyzers.wealth.get_analysis()
        assert result["wealth_ratio"] == pytest.approx(row.wealth_ratio, abs=1e-9)
        assert (result["orders"], result["rejected_orders"]) == (row.orders, 0)


@both_fills
@pytest.mark.parametrize("flag", [None, "set_coc", "set_coo"])
def test_the_brokers_costs_apply_whatever_its_flags(fill, flag):
    cerebro = create_cerebro(create_pandas_feed(PRICES), commission=0.001)
    cerebro.broker.set_slippage_perc(0.0005, slip_open=True, slip_out=True)
    if flag:
        getattr(cerebro.broker, flag)(True)
    strategy = run_voting_strategy(cerebro, fill=fill, **FOLLOW_PARAMS)
    wealth, orders = compute_naive_wealth(PRICES, POSITIONS, fill, 0.001, 0.0005)
    assert strategy.wealth == pytest.approx(wealth[-1], rel=1e-11)
    assert (len(strategy.filled), strategy.dropped) == (orders, [])


@both_fills
@pytest.mark.parametrize("whole_shares", [False, True])
def test_a_minimum_fee_and_capped_slippage_lose_no_order(fill, whole_shares):
    cerebro = create_cerebro(create_pandas_feed(PRICES))
    cerebro.broker.addcommissioninfo(FlatFee())
    cerebro.broker.set_slippage_fixed(0.3)
    strategy = run_voting_strategy(cerebro, fill=fill, whole_shares=whole_shares, **FOLLOW_PARAMS)
    assert (len(strategy.filled), strategy.dropped) == (compute_naive_wealth(PRICES, POSITIONS)[1], [])
    assert all(order.executed.size % 1 == 0 for order in strategy.filled) == whole_shares


@pytest.mark.parametrize("scheme", [bt.CommissionInfo(), bt.CommissionInfo(commission=0.002), FlatFee()])
def test_the_size_is_the_largest_that_passes_the_brokers_test(scheme):
    random = np.random.default_rng(0)
    for cash, price in zip(random.uniform(50, 1e6, 300), random.uniform(0.01, 40, 300), strict=True):
        size, whole = (find_largest_size(scheme, cash, price, whole_shares) for whole_shares in (False, True))
        assert (
            compute_cash_after_buy(scheme, cash, size, price)
            >= 0
            > compute_cash_after_buy(scheme, cash, size * (1 + 1e-12), price)
        )
        assert whole == int(size)
    assert find_largest_size(bt.CommissionInfo(), 1000.0, 10.0, True) == 100


class BuyOnceStrategy(bt.Strategy):
    def nextstart(self):
        self.order = self.buy(size=20)


@both_fills
@pytest.mark.parametrize("is_added_first", [True, False])
def test_it_sells_only_what_it_bought(fill, is_added_first):
    positions = np.r_[1, POSITIONS[1:-2], 0, 0]
    cerebro = create_cerebro(create_pandas_feed(PRICES), commission=0.001)
    entries = [
        (RecordingStrategy, {"fill": fill, **create_follower_params(PRICES, positions)}),
        (BuyOnceStrategy, {}),
    ]
    for strategy_class, params in entries if is_added_first else entries[::-1]:
        cerebro.addstrategy(strategy_class, **params)
    ours, theirs = cerebro.run()[:: 1 if is_added_first else -1]
    assert theirs.order.executed.price == PRICES["open"].iloc[1]
    assert theirs.position.size == pytest.approx(20)
    assert not ours.dropped


@both_fills
def test_two_strategies_share_the_cash(fill):
    cerebro = create_cerebro(create_pandas_feed(PRICES))
    cerebro.addstrategy(
        RecordingStrategy,
        fill=fill,
        allocation=0.5,
        **create_follower_params(PRICES, np.r_[1, POSITIONS[1:]]),
    )
    cerebro.addstrategy(
        RecordingStrategy,
        fill=fill,
        allocation=0.5,
        **create_follower_params(PRICES, np.r_[1, draw_positions(199, 1)]),
    )
    for strategy in cerebro.run():
        assert strategy.filled[0].executed.value == pytest.approx(5000)
        assert len(strategy.filled) > 80
        assert not strategy.dropped


def test_the_cerebro_and_its_broker_are_left_as_they_were():
    cerebro = create_cerebro(create_pandas_feed(PRICES))
    for _ in range(2):
        cerebro.addstrategy(RecordingStrategy, allocation=0.5, **FOLLOW_PARAMS)
    first, second = cerebro.run()[0], cerebro.run()[0]
    assert len(first.filled) == len(second.filled) > 0
    assert not cerebro.p.cheat_on_open
    assert not cerebro.broker.p.coo


def test_the_sizer_is_used_on_request_and_sees_only_the_deciding_bar():
    cerebro = create_cerebro(create_pandas_feed(PRICES))
    cerebro.addsizer(bt.sizers.PercentSizer, percents=40)
    first = run_voting_strategy(cerebro, use_sizer=True, **FOLLOW_PARAMS).filled[0]
    assert first.executed.size == pytest.approx(4000 / PRICES["close"].iloc[POSITIONS.argmax()])


def test_an_all_in_sizer_is_trimmed_to_what_a_gap_allows():
    cerebro = create_cerebro(create_pandas_feed(PRICES), commission=0.001)
    cerebro.addsizer(bt.sizers.AllInSizer)
    strategy = run_voting_strategy(cerebro, use_sizer=True, **FOLLOW_PARAMS)
    assert (len(strategy.filled), strategy.dropped) == (compute_naive_wealth(PRICES, POSITIONS)[1], [])


def test_a_subclass_that_exits_by_itself_never_goes_short():
    class StopLoss(RecordingStrategy):
        def next(self):
            super().next()
            assert self.position.size >= 0
            if self.position and len(self) % 7 == 0:
                self.close()

    cerebro = create_cerebro(create_pandas_feed(PRICES))
    cerebro.addstrategy(StopLoss, **FOLLOW_PARAMS)
    assert len(cerebro.run()[0].filled) > 50


def test_partial_fills_are_waited_for():
    positions = np.repeat([1, 0], 100)
    cerebro = create_cerebro(create_pandas_feed(PRICES))
    cerebro.broker.set_filler(bt.broker.fillers.FixedSize(size=10))
    strategy = run_voting_strategy(cerebro, allocation=0.5, **create_follower_params(PRICES, positions))
    assert [len(order.executed.exbits) > 1 for order in strategy.filled] == [True, True]
    assert strategy.position.size == pytest.approx(0)


def test_a_dropped_order_is_reported_and_tried_again():
    class RefusesOnce(bt.brokers.BackBroker):
        def submit_accept(self, order):
            if self.orders:
                return super().submit_accept(order)
            order.reject()
            return self.notify(order)

    cerebro = create_cerebro(create_pandas_feed(PRICES))
    cerebro.setbroker(RefusesOnce())
    with pytest.warns(RuntimeWarning, match="dropped a buy"):
        strategy = run_voting_strategy(cerebro, **create_follower_params(PRICES, np.ones(200)))
    assert strategy.analyzers.wealth.get_analysis()["rejected_orders"] == 1
    assert len(strategy.filled) == 1


def test_too_little_cash_for_a_share_is_reported():
    cerebro = create_cerebro(create_pandas_feed(PRICES))
    cerebro.broker.setcash(5)
    with pytest.warns(RuntimeWarning, match="buys nothing"):
        assert run_voting_strategy(cerebro, whole_shares=True, **FOLLOW_PARAMS).wealth == 1


class ExternalBroker(bt.BrokerBase):
    """Not the simulator, though one does its books."""

    def __init__(self):
        self.inner, self.sent = bt.brokers.BackBroker(), []
        super().__init__()
        self.startingcash = self.cash = self.inner.getcash()
        for name in ("getcash", "getvalue", "getposition", "get_notification", "next"):
            setattr(self, name, getattr(self.inner, name))

    def buy(self, owner, data, **details):
        self.sent.append((len(data), details))
        return self.inner.buy(owner, data, **details)

    def sell(self, owner, data, **details):
        self.sent.append((len(data), details))
        return self.inner.sell(owner, data, **details)


@both_fills
def test_another_broker_gets_plain_market_orders_and_none_on_backfill(fill):
    cerebro = create_cerebro(MockLiveFeed(frame=PRICES[:60], backfill=20))
    cerebro.setbroker(broker := ExternalBroker())
    strategy = run_voting_strategy(cerebro, fill=fill, allocation=0.9, **FOLLOW_PARAMS)
    assert {details["exectype"] for _, details in broker.sent} == {bt.Order.Market}
    assert all(details["price"] is None and "coc" not in details for _, details in broker.sent)
    changes = np.flatnonzero(np.diff(np.r_[np.zeros(21), POSITIONS[20:60]])) + 1
    assert [bar for bar, _ in broker.sent] == changes.tolist()
    assert not strategy.dropped
    assert not cerebro.p.cheat_on_open


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"allocation": 1.5}, "allocation is 1.5"),
        ({"fill": "opn"}, "did you mean 'open'"),
        ({"band": -1}, "band is -1"),
        ({"feed": 3}, "no feed 3"),
        ({"experts": PRICES}, "SignalExperts"),
        ({**FOLLOW_PARAMS, "rule": "surprisingly-popular"}, "needs prediction"),
    ],
)
def test_bad_parameters_name_the_fix(params, message):
    with pytest.raises(sp.InputError, match=message):
        run_voting_strategy(create_cerebro(create_pandas_feed(PRICES)), **params)
