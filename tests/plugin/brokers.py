"""A mock of real brokers, with the faults that their backtrader stores show. There is no network."""

from collections import defaultdict, deque

import backtrader as bt
import numpy as np

STARTING_CASH = 100_000.0


class MockBroker(bt.BrokerBase):
    """Fills market orders at the next bar's open, and stops when its low reaches them.

    `cash` and `units` are the true account. What the broker reports may differ from it.
    """

    params = (
        ("held", 0),  # replayed at the start as a simulated order, as Oanda and Alpaca do
        ("hides_trades", False),  # ccxt reports fills that open and close nothing
        ("refuses", ()),  # the numbers of the orders that are refused
        ("refusal", "none"),  # ccxt returns None or raises; others reject; "timeout" raises and still fills
        ("truncates", False),  # Alpaca drops the fraction, and leaves the order partial
        ("drops_fractions", False),  # Interactive Brokers' store says nothing of a refused fraction
        ("refuses_fractions", False),
        ("ignores", ()),  # the numbers of the orders that are never filled, and never cancelled
        ("cash_lag", 0),  # in bars
        ("position_lag", 0),
        ("max_delay", 0),  # bars before each part of an order fills
        ("part_count", 1),
        ("repeats_fills", False),  # ccxt counts an open order's fills again at each poll
        ("inflates_positions", False),  # and its position too
        ("forgets", False),  # Alpaca's store reports only an order's first part
        ("fee_in_kind", 0.0),  # Binance takes its fee from the coin bought
        ("gross_positions", False),  # and its store's position leaves that out
        ("refuses_crossing_zero", False),
        ("ignores_cancels", False),
        ("events", None),  # by bar: a function of the broker, such as a deposit or a manual trade
        ("seed", 0),
    )

    def start(self):
        super().start()
        self.cash = self.startingcash = STARTING_CASH
        self.units = defaultdict(float)
        self.reported_units = defaultdict(float)
        self.notifications = deque()
        self.open_orders = []
        self.sent = []
        self.attempts = []
        self.lowest_position = 0.0
        self.peak_exposure = 0.0
        self.bar = 0
        self._random = np.random.default_rng(self.p.seed)
        self._history = [(self.cash, self.reported_units)]
        if self.p.held:
            self._replay_position(self.cerebro.datas[0], self.p.held)

    def _replay_position(self, data, size):
        self.trade_manually(data, size, 0.0)
        order = bt.BuyOrder(data=data, size=size, price=100.0, exectype=bt.Order.Market, simulated=True)
        order.addcomminfo(self.getcommissioninfo(data))
        order.execute(0, size, 100.0, 0, 0.0, 0.0, size, 0.0, 0.0, 0.0, 0.0, size, 100.0)
        order.completed()
        self.notifications.append(order.clone())

    def trade_manually(self, data, size, price):
        self.units[data] += size
        self.reported_units[data] += size
        self.cash -= size * price

    def getcash(self):
        return self._get_past_report(self.p.cash_lag)[0]

    def getposition(self, data):
        return bt.Position(self._get_past_report(self.p.position_lag)[1][data], 100.0)

    def _get_past_report(self, lag):
        if not lag:
            return self.cash, self.reported_units
        return self._history[max(len(self._history) - 1 - lag, 0)]

    def getvalue(self, datas=None):
        return self.cash + sum(units * data.close[0] for data, units in self.units.items() if len(data))

    def get_notification(self):
        return self.notifications.popleft() if self.notifications else None

    def buy(self, *args, **kwargs):
        return self._submit(bt.BuyOrder, *args, **kwargs)

    def sell(self, *args, **kwargs):
        return self._submit(bt.SellOrder, *args, **kwargs)

    def _submit(self, order_class, owner, data, size, price=None, exectype=None, **ignored):
        order = order_class(owner=owner, data=data, size=size, price=price, exectype=exectype)
        order.addcomminfo(self.getcommissioninfo(data))
        order.info.update(bar=len(data), remaining=order.size, parts=self.p.part_count)
        self.attempts.append(order.size)
        is_listed = len(self.attempts) in self.p.refuses
        if self.p.drops_fractions and size % 1:
            return order
        if is_listed and self.p.refusal == "none":
            return None
        if is_listed and self.p.refusal == "raise":
            raise ConnectionError("refused")
        units = self.units[data]
        crosses_zero = units * (units + order.size) < -1e-9 * units**2
        if (
            (is_listed and self.p.refusal == "reject")
            or (self.p.refuses_crossing_zero and crosses_zero)
            or (self.p.refuses_fractions and size % 1)
        ):
            order.reject()
            self.notifications.append(order.clone())
            return order
        order.accept(self)
        self._schedule_part(order)
        self.sent.append(order)
        if len(self.attempts) not in self.p.ignores:
            self.open_orders.append(order)
        if is_listed:
            order.info["is_forgotten"] = True
            order.info["due_bar"] = len(data) + 1
            order.info["parts"] = 1
            raise TimeoutError("no reply")
        self.notifications.append(order.clone())
        return order

    def _schedule_part(self, order):
        order.info["due_bar"] = len(order.data) + 1 + self._random.integers(self.p.max_delay + 1)

    def cancel(self, order):
        if order in self.open_orders and not self.p.ignores_cancels and "is_forgotten" not in order.info:
            self.open_orders.remove(order)
            order.cancel()
            self.notifications.append(order.clone())

    def next(self):
        for order in [order for order in self.open_orders if len(order.data) >= order.info["due_bar"]]:
            if order.exectype == order.Market or order.data.low[0] <= order.price:
                self._fill_part(order)
        bar = max(map(len, self.cerebro.datas))
        if bar > self.bar:
            self.bar = bar
            if self.p.events and bar in self.p.events:
                self.p.events[bar](self)
            self._history.append((self.cash, self.reported_units.copy()))

    def _fill_part(self, order):
        data = order.data
        is_first_part = order.info["remaining"] == order.size
        is_last_part = order.info["parts"] == 1
        size = order.info["remaining"] * (1 if is_last_part else 0.4)
        size = int(size) if self.p.truncates else size
        order.info["remaining"] -= size
        order.info["parts"] -= 1
        self._schedule_part(order)
        net_size = size * (1 - self.p.fee_in_kind * (size > 0))
        self.units[data] += net_size
        self.reported_units[data] += size if self.p.gross_positions else net_size
        self.cash -= size * data.open[0]
        self.lowest_position = min(self.lowest_position, self.units[data])
        gross = sum(abs(units) * feed.close[0] for feed, units in self.units.items() if len(feed))
        self.peak_exposure = max(self.peak_exposure, gross / self.getvalue())
        if is_last_part:
            self.open_orders.remove(order)
        if "is_forgotten" in order.info:
            return
        opened = 0 if self.p.hides_trades else size
        for is_repeat in (False, True)[: 1 + (self.p.repeats_fills and not is_last_part)]:
            order.execute(
                data.datetime[0], size, data.open[0], 0, 0, 0, opened, 0, 0, 0, 0, self.units[data], 100
            )
            self.reported_units[data] += size * (is_repeat and self.p.inflates_positions)
        if is_last_part and not self.p.truncates:
            order.completed()
        if self.p.forgets and is_first_part:
            order.info["is_forgotten"] = True
        self.notifications.append(order.clone())
