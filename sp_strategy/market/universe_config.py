"""Which assets may be held when, and the group that each belongs to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sp_strategy.core.arrays import Flags, Floats, Immutable, Ints
from sp_strategy.core.errors import InputError, check_number, format_name_list
from sp_strategy.core.symbols import SymbolIndex
from sp_strategy.inputs.membership import Membership

NO_GROUP = ""
_NEVER = np.iinfo(np.int64).max


class AssetGroups(NamedTuple):
    """The assets' groups.

    Attributes:
        names: The groups' names in sorted order. Assets with no group are in `NO_GROUP`.
        ids: Each asset's position in `names`.
    """

    names: tuple[str, ...]
    ids: Ints


@dataclass(frozen=True, eq=False)
class UniverseConfig(Immutable):
    """What the user said about the assets, by ticker.

    Attributes:
        membership: When each may be held. None means always.
        groups: Each one's sector or class. None means that all are in one group.
        benchmark_weights: Each one's constant weight in the benchmark, if that was given as weights.
    """

    membership: Membership | None = None
    groups: Mapping[str, str] | None = None
    benchmark_weights: Mapping[str, float] | None = None

    def get_benchmark_weights(self, names: Sequence[str]) -> Floats | None:
        """Return the benchmark's weights in the assets with these `names`, or None if it holds any other."""
        if self.benchmark_weights is None:
            return None
        index = SymbolIndex(names)
        weights = np.zeros(len(names))
        for ticker, weight in self.benchmark_weights.items():
            check_number(f"benchmark weight of {ticker}", weight, -100, 100)
            if (asset := index.find(ticker)) is None:
                return None
            weights[asset] += weight
        return weights

    def get_groups(self, names: Sequence[str]) -> AssetGroups:
        """Return the groups of the assets with these `names`."""
        labels = [NO_GROUP] * len(names)
        if self.groups is not None:
            tickers = SymbolIndex(self.groups)
            values = list(self.groups.values())
            for asset, name in enumerate(names):
                if (index := tickers.find(name)) is not None:
                    labels[asset] = values[index]
            if set(labels) == {NO_GROUP}:
                raise _build_mismatch_error("groups", list(self.groups), names)
        group_names, ids = np.unique(labels, return_inverse=True)
        return AssetGroups(tuple(group_names.tolist()), ids.astype(np.int64))


class Eligibility(Immutable):
    """A membership list matched to a set of assets.

    Args:
        membership: The intervals in which each ticker may be held, or None for always.
        names: The assets' names.
        dated: Whether their bars have dates.

    Attributes:
        first_days: Each asset's first eligible day, which is the largest integer if it has none.
    """

    def __init__(self, membership: Membership | None, names: Sequence[str], dated: bool) -> None:
        self._membership = membership
        self.first_days = np.full(len(names), -_NEVER)
        if membership is None:
            return
        if membership.dated != dated:
            with_dates, without = ("prices", "eligible list") if dated else ("eligible list", "prices")
            raise InputError(
                f"dates were found in the {with_dates} and not in the {without}; give both dates"
            )
        index = SymbolIndex(names)
        matches = [index.find(ticker) for ticker in membership.tickers]
        self._is_matched = np.array([match is not None for match in matches], bool)
        self._assets = np.array([match for match in matches if match is not None], np.int64)
        if not len(self._assets):
            raise _build_mismatch_error("eligible", membership.tickers, names)
        self.first_days[:] = _NEVER
        np.minimum.at(self.first_days, self._assets, membership.first_days[self._is_matched])

    def get_mask(self, days: Ints) -> Flags:
        """Return bars x assets of eligibility, for bars on these sorted `days`."""
        mask = np.full((len(days), len(self.first_days)), self._membership is None)
        if self._membership is not None:
            starts = days.searchsorted(self._membership.first_days[self._is_matched])
            stops = days.searchsorted(self._membership.last_days[self._is_matched], "right")
            for interval in np.flatnonzero(stops > starts):
                mask[starts[interval] : stops[interval], self._assets[interval]] = True
        return mask

    def get_calendar_mask(self, asset: int, days: Ints) -> Flags:
        """Return whether an `asset`'s bars on these `days` add to the calendar.

        They do from its first eligible day, so that a later member changes no earlier decision. The first
        members' earlier bars do too, and warm up the signals.
        """
        first_day = self.first_days[asset]
        is_counted: Flags = (days >= first_day) | (first_day == self.first_days.min())
        return is_counted

    def find_unmatched_members(self, first_day: int, last_day: int) -> list[str]:
        """Return the tickers that are members at some time from `first_day` to `last_day`, with no asset."""
        if self._membership is None:
            return []
        overlaps = (self._membership.first_days <= last_day) & (self._membership.last_days >= first_day)
        intervals = np.flatnonzero(overlaps & ~self._is_matched)
        return list(dict.fromkeys(self._membership.tickers[interval] for interval in intervals))


def _build_mismatch_error(keyword: str, tickers: Sequence[str], names: Sequence[str]) -> InputError:
    return InputError(
        f"{keyword} names none of the assets: it has {format_name_list(dict.fromkeys(tickers), 4)} and the "
        f"prices have {format_name_list(names, 4)}; use the same tickers in both"
    )
