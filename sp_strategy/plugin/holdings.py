"""What one strategy holds of each feed, going by the fills of its own orders."""

import warnings
from dataclasses import dataclass
from math import nan
from typing import Any

from sp_strategy.plugin.buying_power import get_unit_value
from sp_strategy.plugin.internals import get_feed_name

UNIT_TOLERANCE = 1e-9
"""Two positions that differ by less than this share of their size are equal."""


def warn(message: str) -> None:
    """Issue `message` as a `RuntimeWarning` that names the package."""
    warnings.warn(f"sp_strategy: {message}", RuntimeWarning, stacklevel=2)


@dataclass(eq=False, slots=True)
class OrderRecord:
    """One of the strategy's orders, and how much of it has been counted.

    Attributes:
        order: backtrader's order; None if the store raised an exception while sending it.
        side: 1 for a buy, and -1 for a sale.
        size: The units ordered.
        last_progress_bar: The feed's length when the order was sent, or last filled in part.
        reported_size: The units that the broker reports as filled, which may repeat a fill.
        filled_size: The units counted as filled, which never exceed `size`.
        cost: The cash that those units took, with commission; negative for a sale.
        cancel_bar: The feed's bar count when a cancellation was requested, if it was.
        is_acknowledged: Whether the broker has sent any notification of it.
    """

    order: Any
    side: int
    size: float
    last_progress_bar: int
    reported_size: float = 0.0
    filled_size: float = 0.0
    cost: float = 0.0
    cancel_bar: int | None = None
    is_acknowledged: bool = False

    @property
    def remaining_size(self) -> float:
        """The units that may still fill."""
        return self.size - self.filled_size


class Holding:
    """One feed's position. It follows fills, and not backtrader's trades, which some brokers leave empty.

    Args:
        data: The feed.
        broker: The strategy's broker.
        index: The feed's position among those that the strategy trades.

    Attributes:
        units: The position, negative for a short.
        net_cost: The cash that all its fills have taken, less what they brought in.
        bar_count: The feed's length at its latest close.
        time: That close's timestamp, as backtrader's datetime line holds it.
        close: That close; 1 before the first.
        missed_bars: The number of the calendar's bars since then.
        last_fill_bar: The feed's length when a fill was last reported, or 0.
        pending_target: The target that has not been ordered yet, or NaN.
        ordered_target: The latest target that was ordered, or NaN.
        is_deferred: Whether the pending target was ordered in part, and waits for another feed's sale.
        is_stopped_out: Whether one of `resting_orders` closed the position since it was last ordered.
        working_order: The trader's order for this feed, while it is open.
        resting_orders: The strategy's other open orders, such as a subclass's stops.
    """

    def __init__(self, data: Any, broker: Any, index: int) -> None:
        self.data = data
        self.index = index
        self.name = get_feed_name(data) or f"feed {index}"
        self.scheme = broker.getcommissioninfo(data)
        self.units = 0.0
        self.net_cost = 0.0
        self.bar_count = 0
        self.time = 0.0
        self.close = 1.0
        self.missed_bars = 0
        self.last_fill_bar = 0
        self.pending_target = nan
        self.ordered_target = nan
        self.is_deferred = False
        self.is_stopped_out = False
        self.working_order: OrderRecord | None = None
        self.resting_orders: list[OrderRecord] = []
        self._records: dict[int, OrderRecord] = {}

    def get_value(self, price: float) -> float:
        """Return the position's exposure at `price`."""
        return self.units * get_unit_value(self.scheme, price)

    def update_close(self) -> None:
        """Read the feed's current bar, if it has a close."""
        data = self.data
        self.missed_bars = 0
        if (close := data.close[0]) > 0:
            self.bar_count = len(data)
            self.time = data.datetime[0]
            self.close = close

    def get_record(self, order: Any) -> OrderRecord:
        """Return the record of `order` or of any clone of it, which is created on first use."""
        record = self._records.get(order.ref)
        if record is not None:
            return record
        side = 1 if order.isbuy() else -1
        record = self.working_order
        if record is None or record.order is not None or record.side != side:
            record = OrderRecord(order, side, abs(order.created.size), self.bar_count)
        record.order = order
        self._records[order.ref] = record
        return record

    def apply_report(self, order: Any) -> OrderRecord:
        """Count the fills that `order` reports, however often and in whatever sequence they are reported."""
        record = self.get_record(order)
        record.is_acknowledged = True
        executed = order.executed
        filled_size = min(abs(executed.size), record.size)
        if not filled_size and order.status == order.Completed:
            filled_size = record.size
        if max(filled_size, abs(executed.size)) > record.reported_size:
            record.reported_size = max(filled_size, abs(executed.size))
            record.last_progress_bar = self.last_fill_bar = len(self.data)
        if filled_size and filled_size >= record.filled_size:
            unit_value = get_unit_value(self.scheme, executed.price or self.close)
            self.set_fill(record, filled_size, record.side * filled_size * unit_value + executed.comm)
        return record

    def set_fill(self, record: OrderRecord, filled_size: float, cost: float) -> None:
        """Set the total `filled_size` and `cost` of `record`, and update the position by the difference."""
        self.add_units(record.side * (filled_size - record.filled_size))
        self.net_cost += cost - record.cost
        record.filled_size = filled_size
        record.cost = cost

    def add_units(self, quantity: float) -> None:
        """Change the position by `quantity`. A rounding error is not left as a position."""
        self.units += quantity
        if abs(self.units) <= UNIT_TOLERANCE * abs(quantity):
            self.units = 0.0

    def write_off(self, remaining_units: float) -> None:
        """Reduce the position to `remaining_units`, as if the rest had been closed at the latest close."""
        closed_units = self.units - remaining_units
        warn(f"something else closed {abs(closed_units):g} of our {abs(self.units):g} units of {self.name}")
        self.net_cost -= closed_units * get_unit_value(self.scheme, self.close)
        self.units = remaining_units
