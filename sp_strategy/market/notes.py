"""Notes on what in the data affects a result. Each kind appears once, however many assets it concerns."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import pandas as pd

from sp_strategy.core.arrays import Floats, Ints
from sp_strategy.core.bars import DAY, format_label
from sp_strategy.core.errors import format_name_list
from sp_strategy.market.costs import CashRates
from sp_strategy.market.market import Market
from sp_strategy.market.universe_config import NO_GROUP

_MIN_NOTABLE_SHARE = 0.1
"""Below this share of the bars, an open that equals a close is only a quiet market."""
_SPLITS = ((4, 3), (3, 2), (5, 2), *((new, 1) for new in (2, 3, 4, 5, 6, 7, 8, 10, 15, 20, 25, 30, 50, 100)))
_SPLIT_TOLERANCE = 0.05
_JUMP_NOTE = "The close jumps on"
_DETAILS = re.compile(rf"(?<={_JUMP_NOTE}).*|\([^()]*\)|'[^']*'|[\d,.]+|(?<=\d )\w+")


def get_market_notes(market: Market, panel_notes: Mapping[str, list[str]] | None = None) -> list[str]:
    """Return the notes on a `market`'s data, with the `panel_notes` of each asset's experts."""
    asset_notes = []
    for asset, name in enumerate(market.names):
        lines = [*_get_price_notes(market, asset), *(panel_notes or {}).get(name, ())]
        asset_notes += [(name, line) for line in lines]
    return [
        *_get_failure_notes(market),
        *_get_universe_notes(market),
        *_get_rate_notes(market),
        *_summarize_notes(asset_notes, len(market.names)),
    ]


def _group_notes(notes: Iterable[tuple[str, str]]) -> Iterable[list[tuple[str, str]]]:
    """Group pairs of a name and a note whose notes differ only in that name, numbers and quoted details."""
    groups = defaultdict(list)
    for name, line in notes:
        groups[_DETAILS.sub("", re.sub(rf"\b{re.escape(name)}\b", "", line))].append((name, line))
    return groups.values()


def _summarize_notes(notes: list[tuple[str, str]], asset_count: int) -> Iterator[str]:
    if asset_count == 1:
        yield from dict.fromkeys(line for _, line in notes)
        return
    for group in _group_notes(notes):
        name, line = group[0]
        if len(group) >= asset_count and all(other_line == line for _, other_line in group):
            yield line
        else:
            yield f"{name}: {line}{_list_others(group)}"


def _list_others(group: list[tuple[str, str]]) -> str:
    other_names = list(dict.fromkeys(name for name, _ in group))[1:]
    return f" Likewise {format_name_list(other_names)}." if other_names else ""


def _get_failure_notes(market: Market) -> Iterator[str]:
    for group in _group_notes(market.failed.items()):
        name, cause = group[0]
        separator = (
            " " if name in market.names else ": "
        )  # the cause of a partial failure begins with its date
        note = f"{name} is left out{separator}{cause}"
        yield f"{note}.{_list_others(group)}" if len(group) > 1 else note


def _get_universe_notes(market: Market) -> Iterator[str]:
    assets = market.assets
    if (membership := assets.universe.membership) is not None:
        yield from membership.notes
        days = assets.clock[market.start_row :, DAY]
        missing = assets.eligibility.find_unmatched_members(days[0], days[-1])
        has_bar = assets.eligible[market.start_row :] & assets.status.priced[market.start_row :]
        is_member = assets.eligible[market.start_row :].any(axis=0)
        member_count = len(missing) + int(is_member.sum())
        missing += [assets.names[asset] for asset in np.flatnonzero(is_member & ~has_bar.any(axis=0))]
        if missing:
            yield (
                f"{len(missing):,} of {member_count:,} members have no prices while they are eligible, so no "
                f"strategy can hold them: {format_name_list(missing)}."
            )
    if assets.universe.groups is not None and NO_GROUP in assets.groups.names:
        ungrouped = np.array(assets.names)[assets.groups.ids == assets.groups.names.index(NO_GROUP)]
        yield f"Assets with no group count as one group: {format_name_list(ungrouped)}."


def _get_rate_notes(market: Market) -> Iterator[str]:
    rates = market.costs.cash_rate
    if isinstance(rates, CashRates) and rates.days[0] > market.assets.clock[market.start_row, DAY]:
        yield f"Cash earns nothing until {rates} begin."


def _get_price_notes(market: Market, asset: int) -> Iterator[str]:
    assets = market.assets
    yield from getattr(assets.sources[market.names[asset]], "attrs", {}).get("notes", ())
    rows = market.get_traded_rows(asset) + market.start_row
    if len(rows) < 2:
        return
    is_eligible = assets.eligible[rows[1:], asset]
    if not is_eligible.any():
        return
    close = assets.close[rows, asset]
    yield from _get_fill_notes(market, asset, rows[1:][is_eligible], close[:-1][is_eligible])
    yield from _get_jump_notes(np.diff(np.log(close))[is_eligible], assets.calendar[rows[1:][is_eligible]])


def _get_fill_notes(market: Market, asset: int, rows: Ints, previous_close: Floats) -> Iterator[str]:
    assets = market.assets
    if filled_count := int((~assets.status.priced[rows, asset]).sum()):
        yield f"{filled_count:,} bars only repeat while other assets move, and count as no price."
    if locked_count := int((assets.status.priced[rows, asset] & ~assets.status.tradable[rows, asset]).sum()):
        yield f"No order fills on bars with no volume and no range ({locked_count:,} of them)."
    has_opens = assets.status.has_opens[rows, asset]
    if not has_opens.any():
        yield "The opens are missing or copy the close, so orders fill at the deciding close."
        return
    if market.execution.fill != "open":
        return
    opens = assets.open[rows, asset]
    if (share := np.mean(~has_opens)) >= _MIN_NOTABLE_SHARE:
        yield f"{share:.0%} of the bars are in spans with no opens, where orders fill at the deciding close."
    if (share := np.mean(has_opens & (opens == previous_close))) >= _MIN_NOTABLE_SHARE:
        yield (
            f"{share:.0%} of opens repeat the previous close: orders on those bars fill at the deciding "
            "close, with no overnight gap."
        )
    if (share := np.mean(has_opens & (opens == assets.close[rows, asset]))) >= _MIN_NOTABLE_SHARE:
        yield (
            f"{share:.0%} of opens are missing or equal their own close: orders on those bars fill at that "
            "close, and the rounds are not scored."
        )


def _get_jump_notes(log_returns: Floats, dates: pd.Index) -> Iterator[str]:
    """Name the moves far beyond the usual that look like a split, or nearly halve or double the price."""
    sizes = np.abs(log_returns)
    large_rows = np.flatnonzero(sizes > np.log(1.3))
    if len(large_rows):
        large_rows = large_rows[sizes[large_rows] > 5 * np.median(sizes)]
    jumps = []
    for row in large_rows:
        new, old = min(_SPLITS, key=lambda split: abs(np.log(split[0] / split[1]) - sizes[row]))
        ratio = f"{new}-for-{old}" if log_returns[row] < 0 else f"{old}-for-{new}"
        if abs(np.log(new / old) - sizes[row]) < _SPLIT_TOLERANCE:
            jumps.append(f"{format_label(dates[row])} (like a {ratio} split)")
        elif sizes[row] > np.log(1.8):
            jumps.append(f"{format_label(dates[row])} (by {np.expm1(log_returns[row]):+.0%})")
    if jumps:
        yield f"{_JUMP_NOTE} {format_name_list(jumps, 4)}; check that the prices are adjusted."
