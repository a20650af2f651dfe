"""The base class of all panels of experts."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from typing import Self

import numpy as np

from sp_strategy.core.arrays import Flags, Floats, Ints
from sp_strategy.core.ballots import Reports
from sp_strategy.core.bars import Bars
from sp_strategy.core.errors import InputError
from sp_strategy.core.symbols import SymbolIndex


class NoExpertDataError(InputError):
    """A panel has no signals or ballots for an asset. A mixed panel continues with its other members."""


def find_ticker(tickers: SymbolIndex, asset_name: str, is_only_pair: bool = False) -> int:
    """Return the index of an asset among the tickers of some signals or ballots.

    Args:
        tickers: The tickers.
        asset_name: The asset.
        is_only_pair: Whether there is one ticker and one asset. They then match whatever their names.

    Raises:
        NoExpertDataError: If no ticker matches.
    """
    if is_only_pair:
        return 0
    index = tickers.find(asset_name)
    if index is None:
        raise NoExpertDataError(
            f"the signals or ballots have no ticker {asset_name}; add its rows, or name the prices to match"
        )
    return index


class Experts:
    """A panel that casts ballots at each bar's close. A subclass defines `names` and `cast`.

    Every run works on its own deep copy, and passes it the bars in blocks, oldest first.

    Attributes:
        uses_future: Whether the ballots depend on later bars. Every result is then labelled.
        reads_ahead: Whether the panel must receive the whole history as one block.
        holds: Whether each `value` is its expert's position: a share of the account, negative for short.
        announces_silence: Whether an expert that never votes gets a note.
        given: The optional reports that the panel gives besides votes.
        has_signed_votes: Whether a vote of 0 means flat, as opposed to down. It is set at the first -1.

    >>> class Candle(Experts):
    ...     names = ("green",)
    ...
    ...     def cast(self, bars, revealed):
    ...         return Reports(vote=1.0 * (bars.quotes[:, [3]] > bars.quotes[:, [0]]))
    >>> from sp_strategy import sample_prices, signal
    >>> signal(sample_prices(), Candle(), "majority").decision
    1
    """

    uses_future: bool = False
    reads_ahead: bool = False
    holds: bool = False
    announces_silence: bool = True
    given: tuple[str, ...] = ()
    has_signed_votes = False
    _was_shortable = True

    @property
    def names(self) -> tuple[str, ...]:
        """A unique name for each expert."""
        raise NotImplementedError(f"{type(self).__name__} needs names")

    @property
    def is_builtin(self) -> bool:
        """Whether the panel runs no user code. Other panels are validated, and never run on threads."""
        return type(self).__module__.startswith("sp_strategy.")

    def start(self) -> None:
        """Initialise the state for a new run."""

    def cast(self, bars: Bars, revealed: Floats) -> Reports:
        """Cast the ballots of a block of bars.

        Args:
            bars: The bars that follow those of the previous call.
            revealed: For each bar, the outcome of the previous round: 1 up, 0 down or NaN.

        Returns:
            Reports of shape bars x experts.
        """
        raise NotImplementedError(f"{type(self).__name__} needs a cast(self, bars, revealed) method")

    def cast_rounds(self, bars: Bars, revealed: Floats, rounds: Ints) -> Reports:
        """Cast the ballots of a block in which only some bars are decisions.

        Args:
            bars: The bars that follow those of the previous call.
            revealed: For each round, the outcome of the previous one.
            rounds: The indices of the bars that are decisions, in ascending order.

        Returns:
            Reports of shape rounds x experts.
        """
        revealed_by_bar = np.full(len(bars.quotes), np.nan)
        revealed_by_bar[rounds] = revealed
        return self.cast(bars, revealed_by_bar).take(rounds)

    def own_votes(self) -> Flags:
        """Return which experts' votes are given, as opposed to learned from a signal's record."""
        return np.ones(len(self.names), bool)

    def directions(self) -> Floats:
        """Return each expert's known sign: 1 if a higher value means up, -1 if down, 0 if unknown."""
        return np.ones(len(self.names))

    def for_asset(self, name: str, assets: Mapping[str, Bars] | None) -> Experts:
        """Return the panel for one asset of a run.

        Args:
            name: The asset's name.
            assets: The bars of all the run's assets, or None if they are not known in advance.

        Raises:
            NoExpertDataError: If the panel has nothing for this asset.
        """
        return self

    def as_asset_specific(self) -> Experts:
        """Return the panel to use when it is one asset's own entry in a dict of panels."""
        return self

    def find_shortable(self, reports: Reports) -> Flags | None:
        """Return the rounds at which a decision of down may be a short position, as opposed to cash.

        A flat expert votes down with a `value` of 0. Where some experts are flat, a short position needs more
        that are truly down. Where all experts hold positions, it needs any that is short.

        Args:
            reports: The block that this panel has just cast. Call once for each block, in order.

        Returns:
            A flag for each round, or None if no round of this block is restricted.
        """
        if self.holds:
            is_any_short: Flags = (reports.leaning < 0).any(axis=1)
            return is_any_short
        is_flat = reports.find_flat()
        if self._was_shortable and not is_flat.any():
            return None
        flat_counts = is_flat.sum(axis=1)
        is_shortable = (flat_counts == 0) | ((reports.vote == 0).sum(axis=1) > 2 * flat_counts)
        # The last decision stands through rounds with no ballots, and so does this flag.
        has_ballots = ~np.isnan(reports.vote).all(axis=1)
        carried: Flags = np.append(self._was_shortable, is_shortable[has_ballots])[has_ballots.cumsum()]
        self._was_shortable = bool(carried[-1])
        return carried

    def unverified(self, bars: Bars) -> Floats | None:
        """Return the values that were computed elsewhere, to be screened for look-ahead.

        Args:
            bars: An asset's whole history.

        Returns:
            Bars x experts, or None if there are no such values.
        """
        return None

    def arrivals(self, bars: Bars) -> Flags | None:
        """Return where a new value arrived from an external source.

        Args:
            bars: An asset's whole history.

        Returns:
            Bars x experts, or None if all the values are computed from the bars.
        """
        return None

    def get_position_mask(self) -> Flags:
        """Return which experts' `value` is a position. By default that is all of them if `holds` is set."""
        return np.full(len(self.names), self.holds)

    def get_silence_mask(self) -> Flags:
        """Return which experts get a note if they never vote. By default `announces_silence` decides."""
        return np.full(len(self.names), self.announces_silence)

    def get_declared_mask(self) -> Flags:
        """Return which experts' values have a `dated` setting that the user gave."""
        return np.zeros(len(self.names), bool)

    def drop_directions(self) -> Experts | None:
        """Return a copy without the user's `direction` setting, or None if the user gave none."""
        return None

    def find_expired(self, bars: Bars) -> Flags:
        """Return the bars at which the panel has no value that is within its maximum age.

        Args:
            bars: Any block of an asset's bars. The call does not change the panel's state.
        """
        return np.zeros(len(bars.clock), bool)

    def notes(self, bars: Bars) -> list[str]:
        """Return what a reader of the results should know about this panel.

        Args:
            bars: An asset's whole history.

        Raises:
            NoExpertDataError: If the panel's signals or ballots match none of the bars.
        """
        return []

    def list_panels(self) -> list[Experts]:
        """Return the leaf panels: the members of a list or dict of panels, or else this panel."""
        return [self]

    def map_panels(self, function: Callable[[Experts], Experts]) -> Experts:
        """Return a panel of the same structure, with every leaf panel replaced.

        Args:
            function: Maps a leaf panel to its replacement.
        """
        return function(self)

    def fresh(self) -> Self:
        """Return a copy that is started for a new run."""
        experts = deepcopy(self)
        experts.start()
        return experts
