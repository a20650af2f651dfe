"""Choosing the assets with the highest and lowest scores."""

from collections.abc import Sequence
from typing import NamedTuple
from zlib import crc32

import numpy as np

from sp_strategy.core.arrays import Floats, Ints, compile_helper, compile_kernel
from sp_strategy.rules.decisions import TIE_TOLERANCE

TIE_BREAK_ROUNDS = 21
"""Ties between assets are broken anew after this many rounds."""
_HASH_MODULUS = 1_000_003


class _SelectorState(NamedTuple):
    """A `RankSelector`'s settings and memory.

    Attributes:
        quota: The number of assets on each side.
        buffer: How many ranks past `quota` a selected asset may fall and stay selected.
        side_count: 1 for the highest alone, or 2 for the lowest as well.
        name_hashes: By asset, for breaking ties whatever the assets' order.
        last_selection: By asset: 1, -1 or 0.
    """

    quota: int
    buffer: int
    side_count: int
    name_hashes: Ints
    last_selection: Floats


class _GroupRanks(NamedTuple):
    """One round's scratch arrays. The last two hold each group's leaders, best first; the rest are by group.

    Attributes:
        sizes: The number of its assets that have a strength.
        hashes: The least of their names' hashes, for breaking ties between groups.
        quotas: How many of them each side selects.
        depths: The last rank at which a selected asset stays.
        starts: Where its leaders begin.
        leader_counts: How many leaders it has so far.
        leaders: Asset indices.
        priorities: Their strengths, with ties broken.
    """

    sizes: Ints
    hashes: Ints
    quotas: Ints
    depths: Ints
    starts: Ints
    leader_counts: Ints
    leaders: Ints
    priorities: Floats


class RankSelector:
    """Selects the strongest assets, round after round. A selected asset wins a tie.

    Args:
        names: The assets' names.
        count: The number of assets on each side.
        side_count: 1 for the highest alone, or 2 for the lowest as well.
        buffer: A selected asset stays until its rank passes `count + buffer`.

    Attributes:
        group_ids: Each asset's group. Groups share `count` and `buffer` in proportion to their sizes.
    """

    def __init__(self, names: Sequence[str], count: int, side_count: int = 1, buffer: int = 0) -> None:
        name_hashes = np.array([crc32(name.encode()) for name in names])
        self.group_ids = np.zeros(len(names), np.int64)
        self._state = _SelectorState(
            int(count), min(int(buffer), len(names) ** 2), side_count, name_hashes, np.zeros(len(names))
        )
        self._round_count = 0

    def select(self, strengths: Floats) -> Floats:
        """Return 1 for each round's highest `strengths`, and -1 for its lowest. NaN is left out."""
        group_count = self.group_ids.max() + 1
        leader_count = len(self.group_ids) + group_count
        by_group = np.zeros((len(_GroupRanks._fields) - 2, group_count), np.int64)
        ranks = _GroupRanks._make([*by_group, np.zeros(leader_count, np.int64), np.zeros(leader_count)])
        selections = np.zeros(strengths.shape)
        _select_extremes(strengths, self.group_ids, self._round_count, self._state, ranks, selections)
        self._round_count += len(strengths)
        return selections


@compile_kernel
def _select_extremes(
    strengths: Floats,
    group_ids: Ints,
    first_round: int,
    state: _SelectorState,
    ranks: _GroupRanks,
    selections: Floats,
) -> None:
    for decision in range(len(strengths)):
        selection = selections[decision]
        _apportion_quotas(strengths[decision], group_ids, state, ranks)
        for side in range(1, 1 - 2 * state.side_count, -2):
            _rank_leaders(
                strengths[decision], group_ids, first_round + decision, side, state, ranks, selection
            )
            for group in range(len(ranks.sizes)):
                leaders = ranks.leaders[
                    ranks.starts[group] : ranks.starts[group] + ranks.leader_counts[group]
                ]
                _fill_quota(leaders, ranks.quotas[group], side, state.last_selection, selection)
        for asset in range(len(selection)):
            state.last_selection[asset] = selection[asset]


@compile_helper
def _apportion_quotas(strengths: Floats, group_ids: Ints, state: _SelectorState, ranks: _GroupRanks) -> None:
    """Share `state.quota` among the groups by the largest remainder, and set each group's depth and start."""
    for group in range(len(ranks.sizes)):
        ranks.sizes[group] = 0
        ranks.hashes[group] = 1 << 32
    total_size = 0
    for asset in range(len(strengths)):
        if not np.isnan(strengths[asset]):
            group = group_ids[asset]
            ranks.sizes[group] += 1
            ranks.hashes[group] = min(ranks.hashes[group], state.name_hashes[asset])
            total_size += 1
    total_size = max(total_size, 1)
    vacancies = state.quota
    for group in range(len(ranks.sizes)):
        size = ranks.sizes[group]
        ranks.quotas[group] = min(state.quota * size // total_size, size // state.side_count)
        vacancies -= ranks.quotas[group]
    for _ in range(vacancies):
        best_group = -1
        best_remainder = -np.inf
        for group in range(len(ranks.sizes)):
            remainder = state.quota * ranks.sizes[group] - ranks.quotas[group] * total_size
            remainder += ranks.hashes[group] / 2**33
            if ranks.quotas[group] < ranks.sizes[group] // state.side_count and remainder > best_remainder:
                best_group = group
                best_remainder = remainder
        if best_group < 0:
            break
        ranks.quotas[best_group] += 1
    start = 0
    for group in range(len(ranks.sizes)):
        buffer = (state.buffer * ranks.sizes[group] + total_size - 1) // total_size
        ranks.depths[group] = min(ranks.quotas[group] + buffer, ranks.sizes[group])
        ranks.starts[group] = start
        start += ranks.depths[group] + 1


@compile_helper
def _rank_leaders(
    strengths: Floats,
    group_ids: Ints,
    round_index: int,
    side: int,
    state: _SelectorState,
    ranks: _GroupRanks,
    selection: Floats,
) -> None:
    """Sort each group's best assets on one `side` by insertion, leaving out those already in `selection`."""
    period, round_in_period = divmod(round_index, TIE_BREAK_ROUNDS)
    for group in range(len(ranks.sizes)):
        ranks.leader_counts[group] = 0
    for asset in range(len(strengths)):
        if np.isnan(strengths[asset]) or selection[asset]:
            continue
        is_held = round_in_period > 0 and side * state.last_selection[asset] > 0
        tie_break = _get_tie_break(state.name_hashes[asset], period) + 2 * is_held
        priority = side * strengths[asset] + 4 * TIE_TOLERANCE * tie_break
        group = group_ids[asset]
        index = ranks.starts[group] + ranks.leader_counts[group]
        while index > ranks.starts[group] and ranks.priorities[index - 1] < priority:
            ranks.priorities[index] = ranks.priorities[index - 1]
            ranks.leaders[index] = ranks.leaders[index - 1]
            index -= 1
        ranks.priorities[index] = priority
        ranks.leaders[index] = asset
        ranks.leader_counts[group] = min(ranks.leader_counts[group] + 1, ranks.depths[group])


@compile_helper
def _fill_quota(leaders: Ints, quota: int, side: int, last_selection: Floats, selection: Floats) -> None:
    """Select first the `leaders` that were already on this `side`, and then the best of the rest."""
    for asset in leaders:
        if quota > 0 and last_selection[asset] == side:
            selection[asset] = side
            quota -= 1
    for asset in leaders:
        if quota > 0 and selection[asset] == 0:
            selection[asset] = side
            quota -= 1


@compile_helper
def _get_tie_break(name_hash: int, period: int) -> float:
    """Return a number in [0, 1) that depends only on an asset's name and the period."""
    seed = (name_hash + 7919 * period) % _HASH_MODULUS
    return (seed * seed % _HASH_MODULUS) * (seed + 31 * period) % _HASH_MODULUS / _HASH_MODULUS
