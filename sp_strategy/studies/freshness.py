"""Whether the latest data is fit to trade on."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sp_strategy.core.arrays import Flags
from sp_strategy.core.bars import DAY, MICROSECONDS_PER_DAY, SHORTEST_DAY, STEP, format_label
from sp_strategy.core.errors import InputError, format_name_list
from sp_strategy.inputs.span import Span
from sp_strategy.market.assets import Assets
from sp_strategy.market.market import Market
from sp_strategy.pipeline.batch import BatchRunner

_RECENT_ARRIVALS = 750
_MIN_GAP_COUNT = 3
_EVERY_BAR_GAP_QUANTILE = 0.98
_TYPICAL_GAP_QUANTILE = 0.9
_DISCONTINUED_BARS = 60
_DISCONTINUED_GAPS = 5
_MAX_SHARE_WITHOUT_SIGNALS = 0.05
_MAX_BUSINESS_DAYS = 2
_MAX_STALE_SHARE = 0.2
_MAX_MISSED_INTRADAY_BARS = 3
_QUOTE_DELAY = pd.Timedelta(minutes=20)
_WEEK = pd.Timedelta(weeks=1)


class MissingSignals(NamedTuple):
    """The signals that the latest bar lacks and normally has.

    Attributes:
        description: Their names, and the assets'.
        is_within_tolerance: Whether only a few assets of a large universe lack them, as around a takeover.
    """

    description: str
    is_within_tolerance: bool


def find_missing_signals(runner: BatchRunner) -> MissingSignals | None:
    """Return what the assets that are available on the last bar of `runner`'s market lack, if anything."""
    market = runner.market
    is_trading = market.available[-1] & market.assets.status.priced[-1]
    missing_by_asset = {}
    for asset, (name, panel) in enumerate(runner.panels.items()):
        if not is_trading[asset] or (arrivals := panel.arrivals(market.assets.get_bars(asset))) is None:
            continue
        if len(columns := np.flatnonzero(find_overdue_signals(arrivals))):
            missing_by_asset[name] = [panel.names[column] for column in columns]
    if not missing_by_asset:
        return None
    description = format_name_list(
        dict.fromkeys(name for names in missing_by_asset.values() for name in names), 30
    )
    if len(market.names) > 1:
        description += f" (for {format_name_list(missing_by_asset)})"
    return MissingSignals(description, len(missing_by_asset) <= _MAX_SHARE_WITHOUT_SIGNALS * is_trading.sum())


def find_overdue_signals(arrivals: Flags) -> Flags:
    """Return which signals have waited longer for a new value than they normally do.

    A signal with irregular gaps is allowed its longest recent one, unless most signals are late at once.

    Args:
        arrivals: Bars x signals of where a new value arrived.
    """
    is_late, is_slow, is_discontinued, has_history = np.zeros((4, arrivals.shape[1]), bool)
    if arrivals[-1].all():
        return is_late
    for column, has_arrived in enumerate(arrivals.T):
        rows = np.flatnonzero(has_arrived)
        gaps = np.sort(np.diff(rows[-_RECENT_ARRIVALS:]))
        if len(gaps) < _MIN_GAP_COUNT:
            continue
        wait = len(has_arrived) - rows[-1]
        longest_gap = gaps[-1]
        if gaps[int(np.ceil(_EVERY_BAR_GAP_QUANTILE * (len(gaps) - 1)))] == 1:
            longest_gap = 1
        has_history[column] = True
        is_late[column] = wait > longest_gap
        is_slow[column] = wait > gaps[int(np.ceil(_TYPICAL_GAP_QUANTILE * (len(gaps) - 1)))]
        is_discontinued[column] = wait > max(_DISCONTINUED_BARS, _DISCONTINUED_GAPS * gaps[-1])
    is_active = has_history & ~is_discontinued
    if not is_active.any():
        return is_late
    are_most_slow = 2 * (is_slow & is_active).sum() > is_active.sum()
    is_overdue: Flags = is_active & (is_late | (is_slow & are_most_slow))
    return is_overdue


def check_prices_are_fresh(market: Market, as_of: Any, is_relevant: Flags) -> None:
    """Refuse prices that are too old to size orders on.

    A few assets whose prices have stopped are ordinary, and just get no order. Many are a failed update.

    Args:
        market: The market.
        as_of: The day or time to take for now, or None.
        is_relevant: Which assets are held or targeted.
    """
    assets = market.assets
    is_stale = find_stale_prices(assets, as_of)
    if not is_stale.all():
        is_stale &= is_relevant
        if is_stale.sum() <= max(1, _MAX_STALE_SHARE * is_relevant.sum()):
            return
    stale_assets = sorted(np.flatnonzero(is_stale), key=lambda asset: -assets.last_rows[asset])
    ends = (
        f"{market.names[asset]} on {format_label(assets.calendar[assets.last_rows[asset]])}"
        for asset in stale_assets
    )
    raise InputError(
        f"the prices are too old to size orders on: they end for {format_name_list(ends)}; update them, or "
        "give "
        "the day or time that you mean as as_of (--as-of)"
    )


def find_stale_prices(assets: Assets, as_of: Any) -> Flags:
    """Return which of the `assets` have a latest bar that is too old now, or at `as_of` if that is given."""
    if not assets.dated:
        return np.isnan(assets.close[-1])
    now = _get_local_time(assets.calendar, as_of)
    last_days = assets.clock[assets.last_rows, DAY].astype("M8[D]")
    period_days = int(assets.clock[-1, STEP] // MICROSECONDS_PER_DAY)
    max_days = _MAX_BUSINESS_DAYS + (period_days if period_days > 3 else 0)
    is_stale: Flags = np.busday_count(last_days, np.datetime64(now.date())) > max_days
    if assets.clock[-1, STEP] < SHORTEST_DAY:
        is_stale |= _count_missed_bars(assets.calendar.tz_localize(None), now) > _MAX_MISSED_INTRADAY_BARS
    return is_stale


def _get_local_time(calendar: pd.Index, as_of: Any) -> pd.Timestamp:
    """Return the time on the bars' own clock. A whole day given as `as_of` counts from its start."""
    timestamp = Span(end=as_of).parse_bounds()[1]
    if timestamp is None and calendar.tz is None:
        return min(pd.Timestamp.now(), pd.Timestamp.now("UTC").tz_localize(None))
    if timestamp is None:
        timestamp = pd.Timestamp.now("UTC")
    elif (timestamp + pd.Timedelta(milliseconds=1)).day != timestamp.day:
        return timestamp.tz_localize(None).normalize()
    if timestamp.tz is not None and calendar.tz is not None:
        timestamp = timestamp.tz_convert(calendar.tz)
    return timestamp.tz_localize(None)


def _count_missed_bars(times: pd.DatetimeIndex, now: pd.Timestamp) -> int:
    """Estimate the intraday bars from the last of `times` to `now`, from the same hours in earlier weeks."""
    last_time = times[-1]
    stop_time = now - _QUOTE_DELAY
    if stop_time <= last_time:
        return 0
    shifts = [_WEEK, 2 * _WEEK]
    if last_time - times[0] < _WEEK:
        shifts = [pd.Timedelta(days=1)]
    return max(int(((times > last_time - shift) & (times <= stop_time - shift)).sum()) for shift in shifts)
