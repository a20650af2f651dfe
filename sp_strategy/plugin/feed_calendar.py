"""A Cerebro's feeds as the bars of one calendar, which the trader and the pipeline both follow."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from operator import lt
from typing import Any, NamedTuple

import numpy as np

from sp_strategy.core.arrays import Floats, Ints
from sp_strategy.core.bars import DAY, TIME, Bars
from sp_strategy.market.block import MarketBlock
from sp_strategy.market.costs import CostModel
from sp_strategy.market.market import Market
from sp_strategy.market.stream import MarketStream
from sp_strategy.market.years import compute_accrual_years
from sp_strategy.plugin.reading import FeedReader

_BARS_PER_CHUNK = 256


class CalendarBar(NamedTuple):
    """A bar that every feed has delivered, and the step that led to it. The lists are by feed.

    Attributes:
        row: Its number among the traded bars.
        has_price: Which feeds have a close.
        fill_prices: Where the previous bar's orders fill: this open or that close; NaN where none can.
        fills_at_open: Which of those prices are opens.
        interest: What a unit of cash earned in the step.
        years: The time for which shorts pay.
        block: The bar as the pipeline takes it, unless the whole history is known.
        is_update: Whether it replaces the previous one, as a replayed bar does while it forms.
    """

    row: int
    has_price: list[bool]
    fill_prices: list[float]
    fills_at_open: list[bool]
    interest: float = 0.0
    years: float = 0.0
    block: MarketBlock | None = None
    is_update: bool = False


class FeedCalendar:
    """Appends each completed bar to every one of `queues`."""

    def __init__(self, queues: Sequence[deque[CalendarBar]]) -> None:
        self._queues = queues

    def poll(self) -> None:
        """Publish the bars that the feeds have completed since the last call."""
        raise NotImplementedError

    def _publish(self, bar: CalendarBar) -> None:
        for queue in self._queues:
            queue.append(bar)


class KnownCalendar(FeedCalendar):
    """The calendar of feeds whose whole history is known.

    Args:
        queues: As for `FeedCalendar`.
        market: That history.
        feeds: The feeds.
        feed_indices: The position in `feeds` of each of the market's assets.
        feed_lengths: Traded bars x feeds of the feed's length at that bar, or 0 if it lacks the bar.
    """

    def __init__(
        self,
        queues: Sequence[deque[CalendarBar]],
        market: Market,
        feeds: Sequence[Any],
        feed_indices: Ints,
        feed_lengths: Ints,
    ) -> None:
        super().__init__(queues)
        self._feeds = feeds
        self._bars = _iterate_known_bars(market, feed_indices, feed_lengths)
        self._next_bar = next(self._bars, None)

    def __getstate__(self) -> dict[str, Any]:
        """`optstrategy` pickles a finished strategy, and a generator cannot be pickled."""
        return vars(self) | {"_bars": iter(())}

    def poll(self) -> None:
        while self._next_bar is not None:
            bar, lengths = self._next_bar
            # Feeds may stamp one day differently, and so deliver it on separate turns.
            if any(map(lt, map(len, self._feeds), lengths)):  # noqa: B912 (strict= slows every bar)
                return
            self._publish(bar)
            self._next_bar = next(self._bars, None)


def _iterate_known_bars(
    market: Market, feed_indices: Ints, feed_lengths: Ints
) -> Iterator[tuple[CalendarBar, list[int]]]:
    """Yield each traded bar with its row of `feed_lengths`. The arguments are those of `KnownCalendar`."""
    steps = market.step_data
    has_price = np.zeros(feed_lengths.shape, bool)
    has_price[:, feed_indices] = steps.close > 0
    fill_prices = np.full(feed_lengths.shape, np.nan)
    fill_prices[1:, feed_indices] = steps.fill_prices
    fills_at_open = np.zeros(feed_lengths.shape, bool)
    fills_at_open[1:, feed_indices] = market.fills_at_open[market.start_row + 1 :]
    rows = np.arange(len(feed_lengths))
    fields = (
        rows,
        has_price,
        fill_prices,
        fills_at_open,
        np.append(0.0, steps.interest),
        np.append(0.0, steps.years),
    )
    for first_row in range(0, len(rows), _BARS_PER_CHUNK):
        chunk = slice(first_row, first_row + _BARS_PER_CHUNK)
        bars = map(CalendarBar, *(values[chunk].tolist() for values in fields), strict=True)
        yield from zip(bars, feed_lengths[chunk].tolist(), strict=True)


class _StreamState(NamedTuple):
    """What a `StreamCalendar` carries to the next bar.

    Attributes:
        stream: The market's own state.
        row: The number of bars so far.
        day: The latest bar's day.
        close_fill_prices: Its closes, or NaN where an order cannot fill at the close.
    """

    stream: MarketStream
    row: int
    day: int
    close_fill_prices: Floats


class StreamCalendar(FeedCalendar):
    """The calendar of feeds that are read bar by bar.

    Args:
        queues: As for `FeedCalendar`.
        stream: Turns each bar into a block.
        readers: The feeds.
        costs: The rate on cash.
        get_order_costs: Returns each feed's cost of a buy at the closes that it is given.

    Attributes:
        new_bars: For each bar that has arrived, the dict that its block reads it from, and its feed's index.
            The pipeline empties this, and adds the lines that backtrader computes later in the turn.
    """

    def __init__(
        self,
        queues: Sequence[deque[CalendarBar]],
        stream: MarketStream,
        readers: Sequence[FeedReader],
        costs: CostModel,
        get_order_costs: Callable[[Floats], Floats],
    ) -> None:
        super().__init__(queues)
        self.new_bars: list[tuple[dict[int, Bars], int]] = []
        self._readers = readers
        self._costs = costs
        self._get_order_costs = get_order_costs
        self._state = self._committed_state = _StreamState(stream, 0, 0, np.full(len(readers), np.nan))
        self._lengths = [0] * len(readers)
        self._replayed_values: list[float] = []
        self._arrived: dict[int, Bars] = {}
        self._expected = set(range(len(readers)))
        self._completed_time = -np.inf

    def poll(self) -> None:
        if self._readers[0].data.replaying:
            self._poll_replayed_feed()
            return
        for index, reader in enumerate(self._readers):
            if len(reader.data) == self._lengths[index]:
                continue
            self._lengths[index] = len(reader.data)
            bar = reader.read_current_bar()
            if bar is None:
                self._expected.discard(index)
                continue
            if not self._arrived and reader.data.islive() and bar.clock[0, TIME] <= self._completed_time:
                # The feed missed the bar before, so it was not awaited. A timestamp must not run twice.
                self._expected.add(index)
                continue
            if self._arrived and next(iter(self._arrived.values())).clock[0, TIME] < bar.clock[0, TIME]:
                self._complete_bar()
            self._add_bar(index, bar)
        # Live feeds deliver one timestamp on separate turns, so they are awaited until a later one comes.
        awaited_feeds = (self._readers[index].data for index in self._expected - self._arrived.keys())
        if self._arrived and not any(data.islive() and data.buflen() == len(data) for data in awaited_feeds):
            self._complete_bar()

    def _poll_replayed_feed(self) -> None:
        """Advance a copy of the state over the forming bar, and keep it once the next bar begins."""
        data = self._readers[0].data
        if not len(data):
            return
        is_update = len(data) == self._lengths[0]
        values = [line[0] for line in (data.datetime, data.high, data.low, data.close, data.volume)]
        if is_update and np.array_equal(values, self._replayed_values, equal_nan=True):
            return
        self._lengths[0] = len(data)
        self._replayed_values = values
        if not is_update:
            self._committed_state = self._state
        self._state = deepcopy(self._committed_state)
        if (bar := self._readers[0].read_current_bar()) is not None:
            self._add_bar(0, bar)
            self._complete_bar(is_update)

    def _add_bar(self, index: int, bar: Bars) -> None:
        self._arrived[index] = bar
        self.new_bars.append((self._arrived, index))

    def _complete_bar(self, is_update: bool = False) -> None:
        bars = self._arrived
        self._arrived = {}
        self._expected = set(bars)
        self._completed_time = max(bar.clock[0, TIME] for bar in bars.values())
        close = np.full(len(self._readers), np.nan)
        for index, bar in bars.items():
            close[index] = bar.close[0]
        state = self._state
        block = state.stream.advance(bars, self._get_order_costs(close))
        status = state.stream.status
        if block is None or status is None:
            return
        day = int(block.clock[0, DAY])
        days = np.array([state.day if state.row else day, day])
        years = float(compute_accrual_years(days, self._readers[0].dated)[0])
        open_fill_prices = np.where(block.tradable[0], block.open[0], np.nan)
        self._state = _StreamState(
            state.stream, state.row + 1, day, np.where(block.tradable[0], close, np.nan)
        )
        self._publish(
            CalendarBar(
                row=state.row,
                has_price=status.priced[0].tolist(),
                fill_prices=np.where(
                    block.fills_at_open[0], open_fill_prices, state.close_fill_prices
                ).tolist(),
                fills_at_open=block.fills_at_open[0].tolist(),
                interest=float(self._costs.get_cash_rates(days)[0]) * years,
                years=years,
                block=block,
                is_update=is_update,
            )
        )
