"""Recording what a user's strategy holds, intends to hold and fills in its own Cerebro."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import isfinite, nan
from typing import Any, NamedTuple

import backtrader as bt
import numpy as np

from sp_strategy.core.arrays import Flags, Floats
from sp_strategy.core.errors import InputError
from sp_strategy.plugin import internals
from sp_strategy.plugin.reading import get_line_values

NOMINAL_CASH = 1e12
"""The starting cash if the user gives none. No fixed size is rejected, and whole shares lose no precision."""
_FIXED_SIZE_LIMIT = 1e-5
"""With `NOMINAL_CASH`, a strategy whose positions all stay below this weight is trading fixed sizes."""
_POSITION_DECIMALS = 6
_PRICE_LINES = ("open", "high", "low", "close")


class Fill(NamedTuple):
    """One execution in a strategy's own account.

    Attributes:
        sequence: Its index among all the account's executions.
        bar: The index of the asset's bar in which it occurred.
        price: The execution price.
        weight: The resulting position as a share of the equity at that price, in the units of `positions`.
        was_intended: Whether it completed the market orders of the previous close.
    """

    sequence: int
    bar: int
    price: float
    weight: float
    was_intended: bool


class AssetRecord(NamedTuple):
    """What a strategy did in one asset. The arrays have an entry for each bar that has a close.

    Attributes:
        positions: The weight once that close's market orders have filled, times `sharing_count`. NaN while
            the strategy warms up.
        is_changed: Whether the units behind `positions` differ from the previous bar's.
        held_signs: The sign of the position that was held at the close.
        fills: The executions, in order.
        sharing_count: The number of assets that share the account. It is 1 for fixed sizes, which say nothing
            of how the account is divided.
        has_fixed_sizes: Whether it traded sizes that do not depend on its account.
    """

    positions: Floats
    is_changed: Flags
    held_signs: Floats
    fills: list[Fill]
    sharing_count: int
    has_fixed_sizes: bool


@dataclass(slots=True)
class _FeedState:
    data: Any
    close: Any
    bar_count: int = 0
    held_units: float = 0.0
    intended_units: float = 0.0
    largest_units: float = 0.0
    weight: float = 0.0
    positions: list[float] = field(default_factory=list)
    changed_bars: list[int] = field(default_factory=list)
    holdings: list[float] = field(default_factory=list)
    fills: list[Fill] = field(default_factory=list)


class PositionRecorder:
    """The `RunListener` that builds an `AssetRecord` for each feed.

    Args:
        cerebro: The Cerebro that runs the strategy.
        feeds: The feeds to record.
        asset_count: The number of assets that share the strategy's account.
    """

    def __init__(self, cerebro: internals.NestedCerebro, feeds: Sequence[Any], asset_count: int) -> None:
        self._cerebro = cerebro
        self._asset_count = asset_count
        self._states = {id(data): _FeedState(data, data.lines.close) for data in feeds}
        self._advanced_states: list[_FeedState] = []
        self._is_active = False
        self._has_scaled_sizes = False
        self._had_orders = False
        self._equity = nan
        self._fill_count = 0

    def handle_open(self) -> None:
        pass

    def handle_orders_due(self) -> None:
        pass

    def handle_fills(self, executions: list[tuple[Any, Any]]) -> None:
        if not executions:
            return
        self._had_orders = True
        equity = self._equity if isfinite(self._equity) else self._cerebro.broker.startingcash
        marks: dict[int, float] = {}
        for order, execution in executions:
            state = self._states.get(id(order.data))
            if state is None:
                raise InputError("it trades a feed that is not one of the assets")
            if state.held_units:
                mark = marks.get(id(state.data), state.close[state.bar_count - len(state.data)])
                equity += self._get_value(state, state.held_units, execution.price - mark)
            marks[id(state.data)] = execution.price
            state.held_units = execution.psize
            self._detect_scaled_size(state, execution.psize, execution.price, equity)
            weight = self._get_weight(state, execution.psize, execution.price, equity)
            was_intended = order.exectype == order.Market and state.intended_units == execution.psize
            price = _get_attainable_price(order, execution.price)
            state.fills.append(Fill(self._fill_count, state.bar_count, price, weight, was_intended))
            self._fill_count += 1

    def handle_close(self) -> None:
        broker = self._cerebro.broker
        if isfinite(equity := broker.getvalue()):  # NaN on a bar with no close
            self._equity = equity
        if self._had_orders or broker.submitted or broker.pending or not self._is_active:
            self._update_intentions()
        self._advanced_states = []
        for state in self._states.values():
            if state.close.lencount > state.bar_count:
                state.bar_count += 1
                state.positions.append(state.weight if self._is_active else nan)
                state.holdings.append(state.held_units)
                self._advanced_states.append(state)

    def handle_end(self) -> None:
        pass

    def build_records(self) -> list[AssetRecord]:
        """Return a record for each feed, after the run."""
        records = []
        for state in self._states.values():
            has_close = get_line_values(state.close, state.data.buflen()) > 0
            padding = len(has_close) - len(state.positions)  # the strategy may have stopped its run early
            positions = np.array(state.positions + [self._get_position(state)] * padding)
            holdings = np.array(state.holdings + [state.held_units] * padding)
            record = AssetRecord(
                positions=positions[has_close].round(_POSITION_DECIMALS),
                is_changed=np.isin(np.flatnonzero(has_close), state.changed_bars),
                held_signs=np.sign(holdings[has_close]),
                fills=state.fills,
                sharing_count=self._asset_count if self._has_scaled_sizes else 1,
                has_fixed_sizes=state.largest_units > 0 and not self._has_scaled_sizes,
            )
            records.append(record)
        return records

    def _update_intentions(self) -> None:
        """Set each feed's `intended_units` and `weight` from its position and its open market orders."""
        broker = self._cerebro.broker
        has_orders = bool(broker.submitted or broker.pending)
        if not self._is_active:
            self._is_active = has_orders or self._had_orders or not self._cerebro.is_warming_up
        if not (has_orders or self._had_orders):
            return
        self._had_orders = has_orders
        ordered_units: dict[int, float] = {}
        for order in internals.list_accepted_orders(broker):
            if order.exectype in (order.Market, order.Close) and order.parent is None:
                ordered_units[id(order.data)] = ordered_units.get(id(order.data), 0) + order.executed.remsize
        changed_states = []
        for key, state in self._states.items():
            units = state.held_units + ordered_units.get(key, 0)
            if units != state.intended_units and len(state.data) and isfinite(units * state.close[0]):
                state.intended_units = units
                self._detect_scaled_size(state, units, state.close[0], self._equity)
                changed_states.append(state)
        for state in changed_states:
            state.changed_bars.append(state.bar_count)
            state.weight = self._get_weight(state, state.intended_units, state.close[0], self._equity)

    def _detect_scaled_size(self, state: _FeedState, units: float, price: float, equity: float) -> None:
        state.largest_units = max(state.largest_units, abs(units))
        if not self._has_scaled_sizes:
            is_nominal = self._cerebro.broker.startingcash == NOMINAL_CASH
            is_small = abs(self._get_value(state, units, price)) < _FIXED_SIZE_LIMIT * equity
            self._has_scaled_sizes = not (is_nominal and is_small)

    def _get_value(self, state: _FeedState, units: float, price: float) -> float:
        return float(units * price * self._cerebro.broker.getcommissioninfo(state.data).p.mult)

    def _get_weight(self, state: _FeedState, units: float, price: float, equity: float) -> float:
        if not units or equity <= 0:
            return 0.0
        if self._has_scaled_sizes:
            return self._get_value(state, units, price) / equity * self._asset_count
        return units / state.largest_units

    def _get_position(self, state: _FeedState) -> float:
        return state.weight if self._is_active else nan


class OpenPreviewRecorder(PositionRecorder):
    """Attributes the orders of `next_open` to the previous close, in a run that hides the new bar from it.

    `next_open` and the broker see a bar that repeats the previous close, so these orders use no later price.
    """

    _hidden_bars: Sequence[tuple[Any, dict[str, float]]] = ()

    def handle_open(self) -> None:
        hidden_bars = []
        for state in self._states.values():
            if 0 < state.bar_count < len(state.data):
                data = state.data
                names = [name for name in data.getlinealiases() if name != "datetime"]
                hidden_bars.append((data, {name: getattr(data.lines, name)[0] for name in names}))
                previous_values = {name: getattr(data.lines, name)[-1] for name in names}
                internals.set_current_bar(data, previous_values | dict.fromkeys(_PRICE_LINES, data.close[-1]))
        self._hidden_bars = hidden_bars

    def handle_orders_due(self) -> None:
        self._update_intentions()
        for state in self._advanced_states:
            state.positions[-1] = self._get_position(state)
        self._advanced_states = []
        for data, values in self._hidden_bars:
            internals.set_current_bar(data, values | {"open": data.open[0]})

    def handle_fills(self, executions: list[tuple[Any, Any]]) -> None:
        self.restore_bars()
        super().handle_fills(executions)

    def handle_end(self) -> None:
        """Preview the open that follows the last bar."""
        feeds = [state.data for state in self._advanced_states]
        if not feeds or any(len(data) < data.buflen() for data in feeds):
            return
        for data in feeds:
            next_time = _estimate_next_time(data)
            data.forward()
            data.datetime[0] = next_time
        try:
            self.handle_open()
            self._cerebro.run_open_hooks(min(data.datetime[0] for data in feeds))
            self.handle_orders_due()
        finally:
            self.restore_bars()
            for data in feeds:
                data.backwards()

    def restore_bars(self) -> None:
        """Undo the changes to the feeds' current bars."""
        for data, values in self._hidden_bars:
            internals.set_current_bar(data, values)
        self._hidden_bars = ()


def _get_attainable_price(order: Any, price: float) -> float:
    """Return the execution `price`, or the close for a stop that only the close of a bar could trigger.

    On a bar with no high or low, a stop is never hit by a move that reverses. Filling at the stop's price
    would then earn a return from knowing the close.
    """
    data = order.data
    is_stop = order.exectype in (order.Stop, order.StopTrail, order.StopLimit, order.StopTrailLimit)
    if is_stop and data.high[0] == data.low[0] and price != data.open[0]:
        return float(data.close[0])
    return price


def _estimate_next_time(data: Any) -> float:
    """Return the time of the last bar plus the shortest recent gap, skipping weekends if the feed does."""
    times = np.array(data.datetime.get(size=min(len(data), 8)))
    next_time = float(times[-1] + min(np.diff(times), default=1.0))
    if all(bt.num2date(time).weekday() < 5 for time in times):
        while bt.num2date(next_time).weekday() >= 5:
            next_time += 1
    return next_time
