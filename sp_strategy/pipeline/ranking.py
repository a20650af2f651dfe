"""Each signal's ranks across the available assets and within their groups."""

from typing import NamedTuple

import numpy as np

from sp_strategy.core.arrays import AnyArray, Flags, Floats, Ints, compile_helper, compile_kernel
from sp_strategy.core.threads import map_in_threads
from sp_strategy.market.labels import MAX_MOVE_DELAY
from sp_strategy.pipeline.signal_block import SignalBlock

_CHUNK_CELLS = 2**17
"""The number of values that are sorted in one call, chosen so that they stay in the processor's cache."""


class _Universe(NamedTuple):
    """Which assets are ranked.

    Attributes:
        has_round: Decisions x assets: whether the asset has had a bar since its last round.
        available: Decisions x assets.
        groups: Each asset's group.
    """

    has_round: Flags
    available: Flags
    groups: Ints


def rank_signals(block: SignalBlock, has_round: Flags, available: Flags, groups: Ints) -> None:
    """Fill in the ranks of a block's decisions, as `Rounds` defines them.

    An available asset whose market is closed gets no rank, but counts in the others' at its latest value.

    Args:
        block: The signals.
        has_round: Decisions x assets: whether the asset has had a bar since its last round.
        available: Decisions x assets.
        groups: Each asset's group.
    """
    _, asset_count, signal_count = block.signals.shape
    if asset_count < 2 or not signal_count:
        return
    universe = _Universe(has_round, available, groups)
    latest_rows = np.full(asset_count, MAX_MOVE_DELAY - 1)
    chunk_size = max(_CHUNK_CELLS // (asset_count * signal_count), 1)
    starts = range(0, len(available), chunk_size)

    def gather_chunk(start: int) -> tuple[int, Ints, Floats]:
        chunk = available[start : start + chunk_size]
        assets = np.flatnonzero(chunk.any(axis=0))
        keys = np.empty((len(chunk), signal_count, len(assets)))
        _gather_keys(block.signals, universe, start, assets, latest_rows, keys)
        return start, assets, keys

    def rank_chunk(chunk: tuple[int, Ints, Floats]) -> None:
        start, assets, keys = chunk
        _assign_ranks(block, universe, start, assets, keys, np.argsort(keys))

    # The chunks are gathered in order, as each continues from `latest_rows`.
    list(map_in_threads(rank_chunk, map(gather_chunk, starts), enabled=len(starts) > 1))


@compile_kernel
def _gather_keys(
    signals: Floats, universe: _Universe, start: int, assets: Ints, latest_rows: Ints, keys: Floats
) -> None:
    """Write decisions x signals x `assets` of `keys`. An absence is infinite, which sorts fast."""
    for offset in range(len(keys)):
        decision = start + offset
        for asset in range(len(latest_rows)):
            if universe.has_round[decision, asset]:
                latest_rows[asset] = MAX_MOVE_DELAY + decision
        for column, asset in enumerate(assets):
            values = signals[latest_rows[asset], asset]
            is_available = universe.available[decision, asset]
            for signal in range(len(values)):
                is_present = is_available and np.isfinite(values[signal])
                keys[offset, signal, column] = values[signal] if is_present else np.inf


@compile_kernel
def _assign_ranks(
    block: SignalBlock, universe: _Universe, start: int, assets: Ints, keys: Floats, orders: Ints
) -> None:
    sorted_keys = np.empty(len(assets))
    sorted_assets = np.empty(len(assets), np.int64)
    group_count = 0
    for group in universe.groups:
        group_count = max(group_count, group + 1)
    group_counts = np.empty((3, group_count), np.int64)
    for offset in range(len(keys)):
        has_round = universe.has_round[start + offset]
        row = MAX_MOVE_DELAY + start + offset
        for signal in range(keys.shape[1]):
            count = 0
            fresh_count = 0
            lowest_fresh = np.inf
            highest_fresh = np.inf
            for column in orders[offset, signal]:
                key = keys[offset, signal, column]
                if key == np.inf:
                    break
                sorted_keys[count] = key
                sorted_assets[count] = assets[column]
                count += 1
                if has_round[assets[column]]:
                    fresh_count += 1
                    lowest_fresh = min(lowest_fresh, key)
                    highest_fresh = key
            if fresh_count == 0 or sorted_keys[0] == sorted_keys[count - 1]:
                continue
            if fresh_count > 1 and lowest_fresh == highest_fresh:
                continue  # a shared signal, of which the closed markets have an older value
            _write_ranks(
                sorted_keys[:count],
                sorted_assets[:count],
                has_round,
                universe.groups,
                group_counts,
                block.ranks[row, :, signal],
                block.group_ranks[row, :, signal],
            )


@compile_helper
def _write_ranks(
    keys: Floats,
    assets: Ints,
    has_round: Flags,
    groups: Ints,
    group_counts: Ints,
    ranks: AnyArray,
    group_ranks: AnyArray,
) -> None:
    """Rank ascending `keys`, which belong to `assets`. Ties share a rank. `group_counts` is scratch."""
    sizes, below_counts, up_to_counts = group_counts[0], group_counts[1], group_counts[2]
    for group in range(len(sizes)):
        sizes[group] = 0
        below_counts[group] = 0
        up_to_counts[group] = 0
    for asset in assets:
        sizes[groups[asset]] += 1
    count = len(keys)
    tie_start = 0
    while tie_start < count:
        tie_stop = tie_start
        while tie_stop < count and keys[tie_stop] == keys[tie_start]:
            up_to_counts[groups[assets[tie_stop]]] += 1
            tie_stop += 1
        for index in range(tie_start, tie_stop):
            asset = assets[index]
            group = groups[asset]
            if has_round[asset]:
                ranks[asset] = (tie_start + tie_stop - count) / count
                if sizes[group] < count:
                    group_ranks[asset] = (below_counts[group] + up_to_counts[group]) / sizes[group] - 1
        for index in range(tie_start, tie_stop):
            below_counts[groups[assets[index]]] = up_to_counts[groups[assets[index]]]
        tie_start = tie_stop
