"""Panels that are made of other panels: one for each asset, or several side by side."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from sp_strategy.core.arrays import AnyArray, Flags, Floats, Ints
from sp_strategy.core.ballots import FLAT, OPTIONAL_REPORTS, Reports
from sp_strategy.core.bars import Bars
from sp_strategy.core.errors import InputError
from sp_strategy.core.symbols import SymbolIndex
from sp_strategy.experts.base import Experts, NoExpertDataError, find_ticker
from sp_strategy.experts.technical import MarketExperts

type ExpertsLike = Experts | Mapping[str, ExpertsLike] | Sequence[ExpertsLike]


def as_panel(experts: ExpertsLike | None) -> Experts:
    """Convert any form of the `experts` argument to one panel.

    Args:
        experts: A panel, a dict of panels by asset, a list of either, or None for `MarketExperts()`.

    Raises:
        InputError: If `experts` is empty or holds anything but panels.

    >>> as_panel([MarketExperts(), MarketExperts(window=60)]).names[25:27]
    ('volume-flow-20', 'momentum-10 (2)')
    """
    if experts is None:
        return MarketExperts()
    return _convert_to_panel(experts)


def _convert_to_panel(experts: object) -> Experts:
    if isinstance(experts, Experts):
        return experts
    if isinstance(experts, Mapping):
        if not experts:
            raise InputError("the dict of experts is empty; give a panel for each stock")
        panels = {str(name): _convert_to_panel(entry) for name, entry in experts.items()}
        return AssetExperts(panels)
    if isinstance(experts, list | tuple):
        if not experts:
            raise InputError("the list of experts is empty; give a panel such as MarketExperts()")
        members = [_Member(_convert_to_panel(entry)) for entry in experts]
        if len(members) == 1:
            return members[0].panel
        return MixedExperts(members)
    raise InputError(
        f"experts is a {type(experts).__name__}; give a panel such as MarketExperts(), "
        "SignalExperts(frame) or RecordedExperts(ballots)"
    )


class _CompositeExperts(Experts):
    """A panel whose flags follow from those of its parts.

    Args:
        parts: The panels that it contains.
    """

    def __init__(self, parts: Iterable[Experts]) -> None:
        self._parts = list(parts)
        self.uses_future = any(part.uses_future for part in self._parts)
        self.reads_ahead = any(part.reads_ahead for part in self._parts)
        self.holds = all(part.holds for part in self._parts)
        self.announces_silence = all(part.announces_silence for part in self._parts)

    @property
    def is_builtin(self) -> bool:
        return all(part.is_builtin for part in self._parts)

    def drop_directions(self) -> Experts | None:
        if all(leaf.drop_directions() is None for leaf in self.list_panels()):
            return None
        return self.map_panels(lambda leaf: leaf.drop_directions() or leaf)

    def list_panels(self) -> list[Experts]:
        return [leaf for part in self._parts for leaf in part.list_panels()]


class AssetExperts(_CompositeExperts):
    """A panel for each asset. It casts no ballots itself: `for_asset` selects the entry that does.

    Args:
        panels: The panels by ticker. `given` holds the reports that all of them give.
    """

    def __init__(self, panels: Mapping[str, Experts]) -> None:
        super().__init__(panels.values())
        self._tickers = tuple(panels)
        self._symbols = SymbolIndex(self._tickers)
        leaves = {id(leaf): leaf for leaf in self.list_panels()}
        use_counts = Counter(map(id, self.list_panels()))
        self._shared_leaves = [leaf for key, leaf in leaves.items() if use_counts[key] > 1]
        self.given = tuple(
            report for report in OPTIONAL_REPORTS if all(report in part.given for part in self._parts)
        )

    def __repr__(self) -> str:
        return repr(dict(zip(self._tickers, self._parts, strict=True)))

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for part in self._parts for name in part.names))

    def for_asset(self, name: str, assets: Mapping[str, Bars] | None) -> Experts:
        is_only_pair = len(self._parts) == 1 and assets is not None and len(assets) == 1
        entry = self._parts[find_ticker(self._symbols, name, is_only_pair)]
        return entry.map_panels(self._mark_asset_specific).for_asset(name, assets)

    def get_digest_parts(self) -> list[Any]:
        """Return the values that identify the panel."""
        return [self._tickers, self._parts]

    def map_panels(self, function: Callable[[Experts], Experts]) -> Experts:
        # A panel that several entries share is mapped once, and stays shared.
        leaves = {id(leaf): leaf for leaf in self.list_panels()}
        mapped = {key: function(leaf) for key, leaf in leaves.items()}
        parts = [part.map_panels(lambda leaf: mapped[id(leaf)]) for part in self._parts]
        return AssetExperts(dict(zip(self._tickers, parts, strict=True)))

    def _mark_asset_specific(self, leaf: Experts) -> Experts:
        if any(leaf is shared for shared in self._shared_leaves):
            return leaf
        return leaf.as_asset_specific()


class _Member(NamedTuple):
    """One entry of a list of panels.

    Attributes:
        panel: The panel.
        reserved_names: The names that it has for any asset, so that later members are renamed alike for all.
        is_skipped: Whether it has nothing for the asset. `panel` is then a placeholder with no experts.
    """

    panel: Experts
    reserved_names: tuple[str, ...] = ()
    is_skipped: bool = False


class _NoExperts(Experts):
    """The placeholder of a skipped member."""

    names = ()


class MixedExperts(_CompositeExperts):
    """Several panels side by side, as one.

    A name that an earlier member has gets a number, as in `momentum (2)`. `given` holds the reports that any
    member gives, and they are NaN for the other members' experts.

    Args:
        members: The panels, in order.
        given: The reports to give, if they are more than the members'.
    """

    def __init__(self, members: Sequence[_Member], given: tuple[str, ...] = ()) -> None:
        super().__init__(member.panel for member in members if not member.is_skipped)
        self._members = list(members)
        reports = {*given, *(report for part in self._parts for report in part.given)}
        self.given = tuple(report for report in OPTIONAL_REPORTS if report in reports)

    def __repr__(self) -> str:
        return repr(self._parts)

    def get_digest_parts(self) -> list[Any]:
        """Return the values that identify the panel."""
        return list(self._parts)

    @cached_property
    def names(self) -> tuple[str, ...]:
        names: list[str] = []
        used_names: set[str] = set()
        for member in self._members:
            unique_names = _make_names_unique((*member.reserved_names, *member.panel.names), used_names)
            used_names.update(unique_names.values())
            names += [unique_names[name] for name in member.panel.names]
        return tuple(names)

    def for_asset(self, name: str, assets: Mapping[str, Bars] | None) -> Experts:
        members = []
        errors = []
        for member in self._members:
            try:
                resolved = member._replace(panel=member.panel.for_asset(name, assets))
            except NoExpertDataError as error:
                errors.append(error)
                resolved = member._replace(panel=_NoExperts(), is_skipped=True)
            if resolved.panel is not member.panel:
                with suppress(InputError):  # a Cerebro's lines have no names until they are bound
                    resolved = resolved._replace(reserved_names=member.reserved_names or member.panel.names)
            members.append(resolved)
        if len(errors) == len(self._parts):
            raise errors[0]
        return MixedExperts(members, self.given)

    def map_panels(self, function: Callable[[Experts], Experts]) -> Experts:
        members = list(self._members)
        for index, member in enumerate(members):
            if not member.is_skipped:
                members[index] = member._replace(panel=member.panel.map_panels(function))
        return MixedExperts(members, self.given)

    def start(self) -> None:
        # A panel that is listed twice is still one object after a deep copy, but each use needs a state.
        self._parts = [part.fresh() for part in self._parts]

    def cast(self, bars: Bars, revealed: Floats) -> Reports:
        return self._join_reports([part.cast(bars, revealed) for part in self._parts], bars, slice(None))

    def cast_rounds(self, bars: Bars, revealed: Floats, rounds: Ints) -> Reports:
        blocks = [part.cast_rounds(bars, revealed, rounds) for part in self._parts]
        return self._join_reports(blocks, bars, rounds)

    def own_votes(self) -> Flags:
        return np.concatenate([part.own_votes() for part in self._parts])

    def directions(self) -> Floats:
        return np.concatenate([part.directions() for part in self._parts])

    def get_position_mask(self) -> Flags:
        return np.concatenate([part.get_position_mask() for part in self._parts])

    def get_silence_mask(self) -> Flags:
        return np.concatenate([part.get_silence_mask() for part in self._parts])

    def get_declared_mask(self) -> Flags:
        return np.concatenate([part.get_declared_mask() for part in self._parts])

    def find_expired(self, bars: Bars) -> Flags:
        is_expired: Flags = np.all([part.find_expired(bars) for part in self._parts], axis=0)
        return is_expired

    def unverified(self, bars: Bars) -> Floats | None:
        return self._join_columns([part.unverified(bars) for part in self._parts], np.nan)

    def arrivals(self, bars: Bars) -> Flags | None:
        return self._join_columns([part.arrivals(bars) for part in self._parts], False)

    def notes(self, bars: Bars) -> list[str]:
        notes = []
        errors = []
        for number, member in enumerate(self._members, 1):
            try:
                notes += member.panel.notes(bars)
            except NoExpertDataError as error:
                errors.append(error)
                notes.append(f"Panel {number} casts no ballots: {error}.")
            if member.is_skipped:
                notes.append(f"Panel {number} has no signals or ballots for this asset; the others decide.")
        if len(errors) == len(self._parts):
            raise errors[0]
        return list(dict.fromkeys(notes))

    def _join_reports(self, blocks: list[Reports], bars: Bars, rounds: Ints | slice) -> Reports:
        for index, part in enumerate(self._parts):
            if not part.is_builtin:
                # Each is validated alone: one member's -1 must not turn another's 0 into an abstention.
                blocks[index] = validate_reports(part, blocks[index], bars.take(rounds))
        vote = np.hstack([block.vote for block in blocks])
        reports = {}
        for report in OPTIONAL_REPORTS:
            values = self._join_columns([getattr(block, report) for block in blocks], np.nan)
            if values is None and report in self.given:
                values = np.full(vote.shape, np.nan)
            reports[report] = values
        return Reports(vote, **reports, signal=np.hstack([block.get_signal() for block in blocks]))

    def _join_columns(self, arrays: Sequence[AnyArray | None], fill_value: float | bool) -> AnyArray | None:
        """Stack an array from each part, with `fill_value` for those that have none. None if none has one."""
        row_count = next((len(array) for array in arrays if array is not None), None)
        if row_count is None:
            return None
        columns = []
        for part, array in zip(self._parts, arrays, strict=True):
            if array is None:
                array = np.full((row_count, len(part.names)), fill_value)
            columns.append(array)
        return np.hstack(columns)


def validate_reports(panel: Experts, reports: Reports, bars: Bars) -> Reports:
    """Check the reports of a panel that is not built in, and return them as floats with 0 for down.

    Args:
        panel: The running panel that cast them.
        reports: Its reports.
        bars: The bars at which it cast them.

    Raises:
        InputError: If a report's shape is not bars x names, or a value is out of range.
    """
    expected_shape = (len(bars.clock), len(panel.names))
    for values in reports:
        if values is not None and np.shape(values) != expected_shape:
            raise InputError(
                f"{type(panel).__name__} cast votes of shape {np.shape(values)}; give a row per bar and a "
                "column per name"
            )
    vote = np.asarray(reports.vote)
    if panel.has_signed_votes:
        reports = reports._replace(vote=np.where(vote == 0, FLAT, vote))
    elif (vote == -1).any():
        panel.has_signed_votes = True
    return reports.checked(bars.labels())


def _make_names_unique(names: Sequence[str], used_names: set[str]) -> dict[str, str]:
    """Map each name to itself or, if it is in `used_names`, to the first free `name (number)`."""
    unique_names = {name: name for name in names}
    for name in used_names.intersection(names):
        candidates = (f"{name} ({number})" for number in count(2))
        unique_names[name] = next(new for new in candidates if new not in used_names and new not in names)
    return unique_names
