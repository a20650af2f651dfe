"""Each asset's status on each bar, from that bar and earlier ones. Availability is decided here alone."""

from typing import NamedTuple

import numpy as np

from sp_strategy.core.arrays import Flags, Floats, Ints, compile_helper, compile_kernel, select_branchless
from sp_strategy.core.bars import MICROSECONDS_PER_DAY

MAX_MISSED_BARS = 5
"""An asset that misses no more of the calendar's bars than this, as on a holiday, is not stale."""
MAX_CLOSURE = 4.5 * MICROSECONDS_PER_DAY
"""An asset whose last bar is at most this old is not stale. This covers a long weekend of intraday bars."""
MAX_OWN_BAR_LENGTHS = 1.5
"""An asset whose last bar is at most this many of its own bar lengths old is not stale, as a monthly fund."""
MAX_REPEATED_BARS = 10
"""A bar that repeats more often than this while other assets move was filled in, and is not a price."""
MAX_LOCKED_BARS = 20
"""A moving price with no volume and no range counts as locked for this long after the last trade."""
WORTHLESS_RATIO = 1e-6
"""A close below this share of the one before is a total loss."""
OPEN_WINDOW = 20
MIN_OPEN_SHARE = 0.1
"""An asset has opens while at least this share of its last `OPEN_WINDOW` bars have one of their own."""


class QuoteGrid(NamedTuple):
    """Bars x assets of what the status depends on.

    Attributes:
        open: The open, or the close where a bar has none.
        close: The close, or NaN where the asset has no bar.
        volume: The volume, or NaN where none is reported.
        has_range: Whether the high is above the low.
    """

    open: Floats
    close: Floats
    volume: Floats
    has_range: Flags


class AssetStatus(NamedTuple):
    """Bars x assets.

    Attributes:
        available: Listed, not stale and eligible. Only such an asset is scored, learned from or bought.
        priced: It has a bar, which is not merely the last one filled forward.
        tradable: It is priced, and the bar is not locked with no volume and no range.
        has_opens: Its recent bars have opens of their own, so that an order can fill at the open.
    """

    available: Flags
    priced: Flags
    tradable: Flags
    has_opens: Flags


class _StatusState(NamedTuple):
    """By asset.

    Attributes:
        last_open: Of its latest bar.
        last_close: The same, or NaN before its first bar.
        last_volume: The same.
        last_time: The same, in microseconds.
        last_gap: The time between its latest two bars.
        bar_length: The smaller of that gap and the one before, so that one halt does not count.
        missed_bars: The calendar's bars since its latest.
        bar_count: Its bars so far.
        repeated_bars: How often its latest bar has repeated while another asset moved.
        bars_since_volume: Its bars since one had volume, or infinity if none has.
        open_bits: A bit for each of its last `OPEN_WINDOW` bars, set if that had an open of its own.
        open_count: How many of those bits are set.
        has_moved: Whether its price has ever changed.
        is_worthless: Whether its latest bar was a total loss.
    """

    last_open: Floats
    last_close: Floats
    last_volume: Floats
    last_time: Floats
    last_gap: Floats
    bar_length: Floats
    missed_bars: Ints
    bar_count: Ints
    repeated_bars: Ints
    bars_since_volume: Floats
    open_bits: Ints
    open_count: Ints
    has_moved: Flags
    is_worthless: Flags


class StatusTracker:
    """Follows the assets' status block after block. Any split into blocks gives the same result.

    Args:
        asset_count: The number of assets.
    """

    def __init__(self, asset_count: int) -> None:
        self._state = _StatusState(
            last_open=np.full(asset_count, np.nan),
            last_close=np.full(asset_count, np.nan),
            last_volume=np.full(asset_count, np.nan),
            last_time=np.zeros(asset_count),
            last_gap=np.zeros(asset_count),
            bar_length=np.zeros(asset_count),
            missed_bars=np.zeros(asset_count, np.int64),
            bar_count=np.zeros(asset_count, np.int64),
            repeated_bars=np.zeros(asset_count, np.int64),
            bars_since_volume=np.full(asset_count, np.inf),
            open_bits=np.zeros(asset_count, np.int64),
            open_count=np.zeros(asset_count, np.int64),
            has_moved=np.zeros(asset_count, bool),
            is_worthless=np.zeros(asset_count, bool),
        )

    def advance(self, times: Ints, quotes: QuoteGrid, eligible: Flags) -> AssetStatus:
        """Return the status on the next bars.

        Args:
            times: Each bar's time in microseconds.
            quotes: The assets' quotes on those bars.
            eligible: Bars x assets of membership.
        """
        status = AssetStatus(*np.zeros((len(AssetStatus._fields), *quotes.close.shape), bool))
        _track_status(times.astype(float), quotes, eligible, self._state, status)
        return status


@compile_kernel
def _track_status(
    times: Floats, quotes: QuoteGrid, eligible: Flags, state: _StatusState, status: AssetStatus
) -> None:
    _track_rows(times, quotes, eligible, state, status)


@compile_helper
def _track_rows(
    times: Floats, quotes: QuoteGrid, eligible: Flags, state: _StatusState, status: AssetStatus
) -> None:
    """The loop is in a helper, where slicing an array costs no reference counting."""
    for row in range(len(times)):
        bar = QuoteGrid(quotes.open[row], quotes.close[row], quotes.volume[row], quotes.has_range[row])
        _find_unlocked(bar, state, status.tradable[row])
        _count_repeats(bar, _has_market_moved(bar.close, eligible[row], state), state)
        _record_moves(bar.close, state)
        _record_times(bar.close, times[row], state)
        _record_opens(bar, state, status.has_opens[row])
        _record_quotes(bar, state)
        _find_priced(bar.close, state, status.priced[row], status.tradable[row])
        _find_available(times[row], eligible[row], state, status.available[row])


# Each helper takes one bar of all the assets. Its loop has no branches and few arrays, so that it vectorises.
@compile_helper
def _has_market_moved(close: Floats, eligible: Flags, state: _StatusState) -> bool:
    moved_count = 0
    for asset in range(len(close)):
        moved_count += eligible[asset] & (abs(close[asset] - state.last_close[asset]) > 0)
    return moved_count > 0


@compile_helper
def _find_unlocked(bar: QuoteGrid, state: _StatusState, is_unlocked: Flags) -> None:
    for asset in range(len(bar.close)):
        close = bar.close[asset]
        has_activity = (bar.volume[asset] != 0) | bar.has_range[asset] | (bar.open[asset] != close)
        max_locked_bars = select_branchless(close == state.last_close[asset], np.inf, MAX_LOCKED_BARS)
        is_unlocked[asset] = has_activity | (state.bars_since_volume[asset] >= max_locked_bars)


@compile_helper
def _count_repeats(bar: QuoteGrid, market_moved: bool, state: _StatusState) -> None:
    for asset in range(len(bar.close)):
        close = bar.close[asset]
        has_new_open = (bar.open[asset] != close) & (bar.open[asset] != state.last_open[asset])
        has_new_volume = (bar.volume[asset] > 0) & (bar.volume[asset] != state.last_volume[asset])
        is_repeat = (close == state.last_close[asset]) & (not has_new_open) & (not has_new_volume)
        count = state.repeated_bars[asset]
        state.repeated_bars[asset] = np.isnan(close) * count + is_repeat * (count + market_moved)


@compile_helper
def _record_moves(close: Floats, state: _StatusState) -> None:
    for asset in range(len(close)):
        is_move = abs(close[asset] - state.last_close[asset]) > 0
        is_total_loss = close[asset] < WORTHLESS_RATIO * state.last_close[asset]
        state.has_moved[asset] |= is_move
        state.is_worthless[asset] = is_total_loss | (state.is_worthless[asset] & (not is_move))


@compile_helper
def _record_times(close: Floats, time: float, state: _StatusState) -> None:
    for asset in range(len(close)):
        has_bar = not np.isnan(close[asset])
        has_gap = has_bar & (state.bar_count[asset] > 0)
        gap = time - state.last_time[asset]
        last_gap = state.last_gap[asset]
        bar_length = select_branchless((last_gap != 0) & (last_gap < gap), last_gap, gap)
        state.bar_length[asset] = select_branchless(has_gap, bar_length, state.bar_length[asset])
        state.last_gap[asset] = select_branchless(has_gap, gap, last_gap)
        state.last_time[asset] = select_branchless(has_bar, time, state.last_time[asset])
        state.missed_bars[asset] = (state.missed_bars[asset] + 1) * (not has_bar)
        state.bar_count[asset] += has_bar


@compile_helper
def _record_opens(bar: QuoteGrid, state: _StatusState, has_opens: Flags) -> None:
    for asset in range(len(bar.close)):
        has_bar = not np.isnan(bar.close[asset])
        has_open = has_bar & (bar.open[asset] != bar.close[asset])
        bits = (state.open_bits[asset] << has_bar) | has_open
        state.open_count[asset] += has_open - (bits >> OPEN_WINDOW)
        state.open_bits[asset] = bits & ((1 << OPEN_WINDOW) - 1)
        window = min(max(state.bar_count[asset], 1), OPEN_WINDOW)
        has_opens[asset] = state.open_count[asset] >= MIN_OPEN_SHARE * window


@compile_helper
def _record_quotes(bar: QuoteGrid, state: _StatusState) -> None:
    for asset in range(len(bar.close)):
        has_bar = not np.isnan(bar.close[asset])
        state.bars_since_volume[asset] = select_branchless(
            has_bar & (bar.volume[asset] > 0), 0.0, state.bars_since_volume[asset] + has_bar
        )
        state.last_open[asset] = select_branchless(has_bar, bar.open[asset], state.last_open[asset])
        state.last_volume[asset] = select_branchless(has_bar, bar.volume[asset], state.last_volume[asset])
        state.last_close[asset] = select_branchless(has_bar, bar.close[asset], state.last_close[asset])


@compile_helper
def _find_priced(close: Floats, state: _StatusState, priced: Flags, tradable: Flags) -> None:
    """Fill in `priced`, and narrow `tradable` to it."""
    for asset in range(len(close)):
        # A price that has never moved may be a constant, such as cash, which given targets can trade.
        is_filled_in = (state.repeated_bars[asset] > MAX_REPEATED_BARS) & state.has_moved[asset]
        priced[asset] = (not np.isnan(close[asset])) & (not is_filled_in)
        tradable[asset] &= priced[asset]


@compile_helper
def _find_available(time: float, eligible: Flags, state: _StatusState, available: Flags) -> None:
    for asset in range(len(eligible)):
        age = time - state.last_time[asset]
        is_overdue = (
            (state.missed_bars[asset] > MAX_MISSED_BARS)
            & (age > MAX_CLOSURE)
            & (age > MAX_OWN_BAR_LENGTHS * state.bar_length[asset])
        )
        is_frozen_or_worthless = (state.repeated_bars[asset] > MAX_REPEATED_BARS) | state.is_worthless[asset]
        available[asset] = (
            eligible[asset] & (state.bar_count[asset] > 0) & (not (is_overdue | is_frozen_or_worthless))
        )
