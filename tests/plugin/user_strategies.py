"""Twelve ordinary strategies, after the patterns in backtrader's documentation. None knows of sp_strategy."""

import datetime

import backtrader as bt
import numpy as np


class Crossover(bt.Strategy):
    params = (("fast", 5), ("slow", 20))

    def __init__(self):
        self.cross = bt.ind.CrossOver(bt.ind.SMA(period=self.p.fast), bt.ind.SMA(period=self.p.slow))

    def next(self):
        if self.cross > 0:
            self.enter()
        elif self.cross < 0:
            self.leave()

    def enter(self):
        self.order_target_percent(target=0.9)

    def leave(self):
        self.close()


class Bracket(Crossover):
    """A limit entry that expires, with a stop and a profit target."""

    def enter(self):
        close = self.data.close[0]
        if not self.position and not self.broker.get_orders_open():
            self.buy_bracket(
                size=int(0.9 * self.broker.getcash() / close),
                price=0.997 * close,
                stopprice=0.98 * close,
                limitprice=1.03 * close,
                oargs={"valid": datetime.timedelta(days=5)},
            )

    def leave(self):
        pass


class TrailingStop(Crossover):
    def enter(self):
        if not self.position:
            super().enter()

    def leave(self):
        pass

    def notify_order(self, order):
        if order.status == order.Completed and order.isbuy():
            self.sell(size=order.executed.size, exectype=bt.Order.StopTrail, trailpercent=0.02)


class Timer(bt.Strategy):
    def __init__(self):
        self.add_timer(when=bt.timer.SESSION_END, monthdays=[1, 15])

    def notify_timer(self, timer, when):
        if len(self.data) > 10:
            self.order_target_percent(target=0.8 * (self.data.close[0] > self.data.close[-10]))


class NextOpen(Crossover):
    """Sizes its order at the open's price."""

    def next(self):
        pass

    def next_open(self):
        super().next()

    def enter(self):
        self.buy(size=int(self.broker.getcash() / self.data.open[0]))


class Pairs(bt.Strategy):
    def __init__(self):
        ratio = self.data0.close / self.data1.close
        self.z_score = (ratio - bt.ind.SMA(ratio, period=20)) / bt.ind.StdDev(ratio, period=20)

    def next(self):
        if not self.position and abs(self.z_score[0]) > 1.5:
            side = -np.sign(self.z_score[0])
            self.order_target_percent(self.data0, 0.45 * side)
            self.order_target_percent(self.data1, -0.45 * side)
        elif self.position and abs(self.z_score[0]) < 0.5:
            self.close(self.data0)
            self.close(self.data1)


def rotate_feeds(strategy):
    feeds = sorted(strategy.datas, key=lambda data: data.close[0] / data.close[-20])
    for data in feeds:
        strategy.order_target_percent(data, 0.9 * (data is feeds[-1]))


class Rotation(bt.Strategy):
    def next(self):
        if len(self) > 20 and len(self) % 10 == 0:
            rotate_feeds(self)


class Sized(Crossover):
    """Leaves the size to the Cerebro's sizer."""

    def enter(self):
        self.buy()


class Signals(bt.SignalStrategy):
    def __init__(self):
        self.signal_add(bt.SIGNAL_LONGSHORT, self.data.close - bt.ind.SMA(period=30))
        self.sizer = bt.sizers.FixedSize(stake=300)


class ScoredData(bt.feeds.PandasData):
    lines = ("score",)
    params = (("score", -1),)


class CustomLine(bt.Strategy):
    def next(self):
        if bool(self.position) != (self.data.score[0] > 0):
            self.order_target_percent(target=0.9 * (self.data.score[0] > 0))


class TwoTimeframes(bt.Strategy):
    def __init__(self):
        self.weekly_average = bt.ind.SMA(self.data1, period=4)

    def next(self):
        if bool(self.position) != (self.data0.close[0] > self.weekly_average[0]):
            self.order_target_percent(target=0.9 * (not self.position))


class EquityFilter(Crossover):
    """Halves its size after losses, which it reads from the standard observer."""

    def enter(self):
        has_lost = self.stats.broker.value[-1] < self.stats.broker.value[-20]
        self.order_target_percent(target=0.45 if has_lost else 0.9)
