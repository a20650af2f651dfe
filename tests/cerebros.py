"""Running strategies in tests."""

import backtrader as bt
import numpy as np
import pandas as pd

import sp_strategy as sp

OHLCV_AGGREGATIONS = {"open": "first", "high": "max", "low": "min", "close": "last", "volume": "sum"}


class RecordingStrategy(sp.VotingStrategy):
    """Keeps each bar's final signal, score and weights, and every finished order."""

    def start(self):
        self.log, self.filled, self.dropped = {}, [], []

    def next(self):
        super().next()
        if len(self.asset):
            self.log[len(self.asset)] = (self.vote.signal[0], self.vote.score[0], self.vote.weights)

    def notify_order(self, order):
        if not order.alive():
            (self.filled if order.status == order.Completed else self.dropped).append(order)

    @property
    def decisions(self):
        return [int(signal > 0) for signal, _, _ in self.log.values()]

    @property
    def scores(self):
        return [score for _, score, _ in self.log.values()]

    @property
    def wealth(self):
        return self.analyzers.wealth.get_analysis()["wealth_ratio"]


def create_cerebro(*feeds, commission=0.0, **settings):
    cerebro = bt.Cerebro(stdstats=False, **settings)
    cerebro.broker.setcommission(commission=commission)
    for data in feeds:
        cerebro.adddata(data)
    cerebro.addanalyzer(sp.WealthRatio, _name="wealth")
    return cerebro


def run_voting_strategy(cerebro, **params):
    cerebro.addstrategy(RecordingStrategy, **params)
    return cerebro.run()[0]


def create_pandas_feed(prices, **params):
    return bt.feeds.PandasData(dataname=prices, **params)


def create_follower_params(prices, positions):
    """Return the parameters under which a voting strategy takes exactly these positions."""
    ballots = pd.DataFrame(
        {"round": prices.index, "expert": "only", "vote": np.asarray(positions, dtype=int)}
    )
    return {"experts": sp.RecordedExperts(ballots), "rule": "majority"}


def draw_positions(bars, seed=0):
    return np.random.default_rng(seed).integers(0, 2, bars)


def compute_naive_wealth(prices, positions, fill="open", fee=0.0, slippage=0.0):
    """Return the wealth at each close and the number of orders, by plain bookkeeping."""
    cash, units, orders, wealth = 1.0, 0.0, 0, [1.0]
    opens, closes = prices["open"].to_numpy(), prices["close"].to_numpy()
    for t, up in enumerate(np.asarray(positions)[:-1]):
        price = opens[t + 1] if fill == "open" else closes[t]
        if up and not units:
            cash, units, orders = 0.0, cash / (price * (1 + slippage) * (1 + fee)), orders + 1
        elif units and not up:
            cash, units, orders = units * price * (1 - slippage) * (1 - fee), 0.0, orders + 1
        wealth.append(cash + units * closes[t + 1])
    return np.array(wealth), orders


class MockLiveFeed(bt.feed.DataBase):
    """Delivers a bar on every other call, as a live feed does, after `backfill` bars of history."""

    params = (("frame", None), ("backfill", 0), ("history", "DELAYED"))

    def islive(self):
        return True

    def start(self):
        super().start()
        self.rows, self.ready = list(self.p.frame.itertuples()), False

    def _load(self):
        self.ready = not self.ready
        if not self.rows:
            return False
        if not self.ready:
            return None
        row = self.rows.pop(0)
        self.put_notification(getattr(self, self.p.history) if len(self) <= self.p.backfill else self.LIVE)
        self.lines.datetime[0] = bt.date2num(row.Index.to_pydatetime())
        for name in ("open", "high", "low", "close", "volume"):
            getattr(self.lines, name)[0] = getattr(row, name)
        return True
