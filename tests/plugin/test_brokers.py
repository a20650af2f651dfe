"""Live trading against a mock broker."""

import warnings

import backtrader as bt
import numpy as np
import pandas as pd
import pytest

import sp_strategy as sp
from sp_strategy.market.stream import MarketStream
from tests.cerebros import MockLiveFeed, RecordingStrategy, create_follower_params
from tests.markets import random_walk
from tests.plugin.brokers import STARTING_CASH, MockBroker

PRICES = random_walk(60)
FLAT_PRICES = PRICES * 0 + 100
SWINGS = np.repeat([1, 0, 1, 0, 1, 0], 10)
UP_THEN_DOWN = np.repeat([1, 0], [15, 45])
ALWAYS_UP = np.ones(60)
FROZEN = 10**6
ignore_warnings = pytest.mark.filterwarnings("ignore:sp_strategy")


def run_live(positions=SWINGS, strategy=RecordingStrategy, feed=None, params=None, name=None, **faults):
    """Return the broker and its final position, after one strategy has followed `positions`."""
    cerebro = bt.Cerebro(stdstats=False)
    cerebro.broker = broker = MockBroker(**faults)
    data = cerebro.adddata(MockLiveFeed(frame=PRICES) if feed is None else feed, name)
    cerebro.addstrategy(strategy, **create_follower_params(data.p.frame, positions), **(params or {}))
    cerebro.run()
    return broker, broker.units[data]


def run_flat(positions=UP_THEN_DOWN, prices=FLAT_PRICES, name=None, params=None, **faults):
    params = {"fill": "close", **(params or {})}
    return run_live(positions, feed=MockLiveFeed(frame=prices), params=params, name=name, **faults)


def run_portfolio(broker, votes, feeds, **params):
    cerebro = bt.Cerebro(stdstats=False)
    cerebro.broker = broker
    for name, data in zip(votes, feeds, strict=True):
        cerebro.adddata(data, name)
    experts = {name: sp.SignalExperts(votes[name].to_frame("up"), face_value=True) for name in votes}
    cerebro.addstrategy(sp.PortfolioStrategy, experts=experts, rule="majority", fill="close", **params)
    return cerebro.run()[0]


def get_sides(broker):
    return "".join("b" if order.isbuy() else "s" for order in broker.sent)


def get_sizes(broker):
    return [round(order.size, 2) for order in broker.sent]


@pytest.mark.parametrize("hides_trades", [False, True])
def test_it_sells_what_it_bought_and_spends_no_more_than_its_cash(hides_trades):
    broker, units = run_live(hides_trades=hides_trades)
    assert (get_sides(broker), units) == ("bsbsbs", 0)
    assert 0.97 < broker.sent[0].size * PRICES["close"].iloc[0] / STARTING_CASH < 1


@pytest.mark.parametrize("status", ["DELAYED", "CONNECTED"])
def test_history_is_never_traded(status, caplog):
    broker, _ = run_live(feed=MockLiveFeed(frame=PRICES, backfill=45, history=status))
    assert [order.info["bar"] for order in broker.sent] == [46, 51]
    assert "until every feed reports LIVE" in caplog.text


def test_a_feed_with_no_statuses_trades_once_its_bars_are_current():
    now = pd.Timestamp.now("UTC").tz_localize(None).floor("min")
    prices = FLAT_PRICES.set_axis(now + pd.to_timedelta(np.arange(60) - 49.5, unit="h"))
    feed = MockLiveFeed(frame=prices, backfill=60, history="CONNECTED")
    broker, _ = run_live(feed=feed, params={"fill": "close"})
    assert [order.info["bar"] for order in broker.sent] == [49, 51]


def test_a_resampled_clone_of_history_is_not_traded_either():
    cerebro = bt.Cerebro(stdstats=False)
    cerebro.broker = broker = MockBroker()
    data = cerebro.adddata(MockLiveFeed(frame=PRICES, backfill=40, history="CONNECTED"))
    cerebro.resampledata(data, timeframe=bt.TimeFrame.Weeks)
    experts = sp.SignalExperts(PRICES[["close"]] > 0, face_value=True)
    cerebro.addstrategy(sp.VotingStrategy, experts=experts, rule="majority", feed=1)
    cerebro.run()
    assert [order.info["bar"] >= 8 for order in broker.sent] == [True]


def test_a_holding_that_is_not_ours_is_left_alone():
    with pytest.warns(RuntimeWarning, match="500 of feed 0 are not ours"):
        broker, units = run_live(1 - SWINGS, held=500)
    assert get_sides(broker)[0] == "b" and broker.lowest_position == 0 and units >= 500


def test_a_restart_adopts_its_holding():
    broker, units = run_live(np.repeat([1, 0], 30), held=500, params={"adopt": True})
    assert (get_sides(broker), broker.sent[0].size, units) == ("s", -500, 0)


@pytest.mark.parametrize(
    ("refusal", "message"), [("none", "refused an order"), ("reject", "dropped a"), ("raise", "store raised")]
)
def test_a_refused_order_is_reported_and_tried_again(refusal, message):
    with pytest.warns(RuntimeWarning, match=message):
        broker, units = run_live(refuses=(1, 3, 4), refusal=refusal)
    assert (get_sides(broker), units) == ("bsbsbs", 0)


def test_an_order_that_fills_after_the_store_raised_is_not_sent_again():
    with pytest.warns(RuntimeWarning, match="store raised TimeoutError"):
        broker, units = run_flat(refuses=(1, 2), refusal="timeout")
    assert (get_sizes(broker), units) == ([990, -990], 0)


def test_a_refused_order_changes_and_then_pauses():
    with pytest.warns(RuntimeWarning) as caught:
        broker, _ = run_flat(ALWAYS_UP, refuses=range(100))
    assert broker.attempts[:9] == pytest.approx([990, 990, 990, 989, 988, 980, 891, 495, 990])
    assert len(broker.attempts) == 16
    assert any("pause for 40 bars" in str(warning.message) for warning in caught)


def test_a_truncated_order_does_not_hang():
    broker, units = run_live(truncates=True)
    assert (get_sides(broker), units) == ("bsbsbs", 0)


def test_an_order_that_never_fills_is_not_waited_for_in_silence():
    with pytest.warns(RuntimeWarning) as caught:
        broker, units = run_live(np.repeat([1, 0], 30), ignores=(1,))
    assert "has not filled" in str(caught.pop(RuntimeWarning).message)
    assert (get_sides(broker), units) == ("bbs", 0)


@pytest.mark.parametrize("cash_lag", [1, 5, FROZEN])
@pytest.mark.parametrize(
    ("vote", "params", "limit"),
    [(1, {"sizing": "all-in:leverage=0.9"}, 0.9), (0, {"short": True}, 1), (1, {}, 1)],
)
def test_late_cash_changes_no_order(cash_lag, vote, params, limit):
    expected, _ = run_live(np.full(60, vote), params=params)
    broker, _ = run_live(np.full(60, vote), params=params, cash_lag=cash_lag)
    assert get_sizes(broker) == get_sizes(expected)
    assert 0.95 * limit < broker.peak_exposure < 1.05 * limit


@pytest.mark.parametrize("cash_lag", [0, 1, FROZEN])
def test_a_rotation_spends_the_proceeds_of_its_sale(cash_lag):
    votes = pd.DataFrame({"A": UP_THEN_DOWN == 1, "B": UP_THEN_DOWN == 0}, PRICES.index)
    broker = MockBroker(cash_lag=cash_lag)
    run_portfolio(broker, votes, [MockLiveFeed(frame=FLAT_PRICES) for _ in votes], mode="top:n=1")
    assert get_sizes(broker) == [990, -990, 990]


@pytest.mark.parametrize(("deposit", "expected"), [(50_000, 1485), (-20_000, 792)])
def test_deposits_and_withdrawals_are_followed(deposit, expected):
    def transfer(broker):
        broker.cash += deposit

    _, units = run_flat(ALWAYS_UP, events={30: transfer}, cash_lag=1)
    assert units == pytest.approx(expected, rel=0.011)


@ignore_warnings
@pytest.mark.parametrize(
    ("faults", "expected_sizes"),
    [
        ({"part_count": 2, "forgets": True}, [990, -990]),
        ({"part_count": 2, "repeats_fills": True}, [990, -990]),
        ({"part_count": 2, "repeats_fills": True, "inflates_positions": True}, [990, -990]),
        ({"fee_in_kind": 0.001}, [990, -989.01]),
        ({"fee_in_kind": 0.001, "gross_positions": True}, [990, -989]),
        ({"position_lag": 5}, [990, -990]),
        ({"max_delay": 12, "ignores_cancels": True}, [990, -990]),
    ],
    ids=str,
)
def test_faulty_reports_end_flat(faults, expected_sizes):
    broker, units = run_flat(refuses_crossing_zero=True, **faults)
    assert get_sizes(broker)[:2] == expected_sizes
    assert units == pytest.approx(0, abs=0.02) and len(broker.attempts) < 12


def test_an_order_across_zero_is_split():
    broker, _ = run_flat(params={"short": True}, refuses_crossing_zero=True)
    assert broker.attempts == pytest.approx([990, -990, -990])


@pytest.mark.parametrize("fault", ["drops_fractions", "refuses_fractions"])
def test_a_broker_that_takes_no_fractions_gets_whole_shares(fault):
    with pytest.warns(RuntimeWarning) as caught:
        broker, units = run_flat(SWINGS, params={"allocation": 0.9777}, **{fault: True})
    assert any("whole shares" in str(warning.message) for warning in caught)
    assert (get_sides(broker), units) == ("bsbsbs", 0)
    assert not any(size % 1 for size in broker.attempts[3:])


def test_a_position_that_cannot_be_reconciled_stops_trading():
    events = {8: lambda broker: broker.trade_manually(broker.cerebro.datas[0], 990, 0.0)}
    with pytest.warns(RuntimeWarning, match="shows 1980 of feed 0 .* has stopped"):
        broker, _ = run_flat(SWINGS, events=events)
    assert get_sides(broker) == "b"


def test_a_manual_purchase_while_flat_is_left_alone():
    events = {3: lambda broker: broker.trade_manually(broker.cerebro.datas[0], 50, 0.0)}
    broker, units = run_flat(np.repeat([0, 1, 0], 20), events=events)
    assert (get_sizes(broker), units) == ([990, -990], 50)


def test_a_manual_sale_is_written_off():
    events = {13: lambda broker: broker.trade_manually(broker.cerebro.datas[0], -400, 100.0)}
    with pytest.warns(RuntimeWarning, match="something else closed 400"):
        broker, units = run_flat(events=events)
    assert (get_sizes(broker), units) == ([990, -590], 0)


def test_no_order_is_sized_on_a_bad_tick():
    prices = FLAT_PRICES.copy()
    prices.iloc[10, :4] = 1.0
    with pytest.warns(RuntimeWarning, match="far from the bars before it"):
        broker, _ = run_flat(np.repeat([0, 1], [10, 50]), prices)
    assert (get_sizes(broker), broker.sent[0].info["bar"]) == ([990], 12)


@pytest.mark.parametrize("name", ["USD_JPY", "USD.JPY-CASH-IDEALPRO", "ETH/BTC", "DE30_EUR", "USDJPY"])
def test_a_feed_priced_in_another_currency_is_refused(name):
    with pytest.raises(sp.InputError, match="set account_currency="):
        run_flat(name=name)


@pytest.mark.parametrize(("name", "currency"), [("USD_JPY", "JPY"), ("BTC/USDT", "usd"), ("BRK.B", None)])
def test_a_feed_priced_in_the_accounts_currency_trades(name, currency):
    with warnings.catch_warnings(action="error", category=RuntimeWarning):
        assert get_sizes(run_flat(name=name, params={"account_currency": currency})[0]) == [990, -990]


class StaggeredFeed(MockLiveFeed):
    """Delivers each bar on the turn of its `slot`, one of three."""

    params = (("slot", 0),)

    def start(self):
        super().start()
        self.last_turn = -1

    def _load(self):
        self.ready = self._env.broker.turn % 3 != self.p.slot
        return super()._load()


class TurnCountingBroker(MockBroker):
    turn = 0

    def next(self):
        self.turn += 1
        super().next()


def test_feeds_that_deliver_on_separate_turns_trade_on_the_same_bar():
    votes = pd.DataFrame(dict.fromkeys("ABC", SWINGS == 1), PRICES.index)
    broker = TurnCountingBroker()
    run_portfolio(broker, votes, [StaggeredFeed(frame=FLAT_PRICES, slot=slot) for slot in range(3)])
    assert [order.info["bar"] for order in broker.sent] == np.repeat(np.arange(1, 60, 10), 3).tolist()
    assert get_sizes(broker)[:6] == [330] * 3 + [-330] * 3


class StopLossStrategy(RecordingStrategy):
    def notify_order(self, order):
        if order.isbuy() and order.status == order.Completed:
            self.sell(size=order.executed.size, exectype=bt.Order.Stop, price=order.executed.price * 0.985)


@ignore_warnings
@pytest.mark.parametrize("seed", range(20))
def test_stops_and_refusals_leave_no_short_and_lose_no_order(seed):
    random = np.random.default_rng(seed)
    positions = np.append(random.integers(0, 2, 25).repeat(2), [0] * 10)
    refuses = tuple(random.integers(1, 20, 4))
    broker, units = run_live(
        positions, StopLossStrategy, refuses=refuses, hides_trades=seed % 2, truncates=seed % 3 == 0
    )
    assert (broker.lowest_position, units, broker.open_orders) == (0, 0, []) and len(broker.sent) > 5


def draw_faults(random):
    return {
        "cash_lag": random.choice([0, 1, 5, FROZEN]),
        "position_lag": random.choice([0, 0, 1, 2]),
        "max_delay": random.choice([0, 2, 6]),
        "part_count": random.choice([1, 2, 3]),
        "repeats_fills": random.random() < 0.3,
        "forgets": random.random() < 0.3,
        "fee_in_kind": random.choice([0, 0, 0.001]),
        "refuses": set(random.integers(1, 40, random.choice([0, 8]))),
        "refusal": random.choice(["none", "reject", "raise", "timeout"]),
        "refuses_crossing_zero": random.random() < 0.5,
        "ignores_cancels": random.random() < 0.4,
        "seed": random.integers(1000),
    }


@ignore_warnings
@pytest.mark.parametrize("seed", range(30))
def test_no_mix_of_faults_passes_the_limit_or_goes_short(seed):
    random = np.random.default_rng(seed)
    feed_count = random.choice([1, 3])
    limit = random.choice([0.8, 1, 2])
    short = bool(random.random() < 0.3)
    dates = pd.bdate_range("2020-01-01", periods=100)
    votes = random.random((20, feed_count)) < 0.6
    votes = pd.DataFrame(votes.repeat(random.multinomial(100, [0.05] * 20), axis=0), dates).add_prefix("S")
    closes = np.exp(random.normal(0, 2e-4, votes.shape).cumsum(axis=0))
    feeds = [MockLiveFeed(frame=pd.DataFrame(dict.fromkeys(PRICES, 70 * close), dates)) for close in closes.T]
    broker = MockBroker(**draw_faults(random))
    portfolio = random.choice(["equal", "best"])
    run_portfolio(broker, votes, feeds, portfolio=portfolio, sizing=f"all-in:leverage={limit}", short=short)
    price_range = np.ptp(np.log(closes), axis=0).max()
    assert 0.2 * limit < broker.peak_exposure <= limit * (1 + (1 + limit) * price_range)
    assert short or broker.lowest_position > -1e-6


class HaltedFeed(StaggeredFeed):
    """Has no bar at the sixth timestamp, and stays in step with the other feeds."""

    def _load(self):
        if len(self.rows) == len(self.p.frame) - 5 and self._env.broker.turn % 3 == self.p.slot:
            self.rows.pop(0)
            return None
        return super()._load()


def test_a_live_feed_that_skips_a_bar_repeats_no_timestamp(monkeypatch):
    times = []
    advance = MarketStream.advance

    def record_time(self, bars, *arguments):
        times.append(next(iter(bars.values())).clock[0, 0])
        return advance(self, bars, *arguments)

    monkeypatch.setattr(MarketStream, "advance", record_time)
    votes = pd.DataFrame(dict.fromkeys("AB", SWINGS == 1), PRICES.index)
    feeds = [StaggeredFeed(frame=FLAT_PRICES, slot=0), HaltedFeed(frame=FLAT_PRICES, slot=1)]
    run_portfolio(TurnCountingBroker(), votes, feeds)
    assert len(times) == len(set(times)) == len(FLAT_PRICES)
