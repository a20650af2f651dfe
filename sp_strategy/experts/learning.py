"""Bayesian experts that learn their joint tables from the past alone."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from sp_strategy.core.arrays import Flags, Floats, Ints, as_float_array
from sp_strategy.core.ballots import OPTIONAL_REPORTS, Reports
from sp_strategy.core.bars import Bars
from sp_strategy.core.errors import InputError, check_count, check_number
from sp_strategy.experts.base import Experts
from sp_strategy.experts.binning import WARM_UP, SignalBinner
from sp_strategy.experts.joint_tables import JointTables
from sp_strategy.experts.standardising import Standardiser


@dataclass(kw_only=True, eq=False)
class LearningExperts(Experts):
    """One expert for each signal. A subclass defines `names` and `signals`.

    Each expert counts its signal's bins against the outcomes, and votes for the likelier outcome.

    Args:
        bins: The number of equal bins into which a value falls by its rank.
        window: The number of previous values that it is ranked among.
        prior: The pseudo-count of rounds that is spread evenly over each expert's table at the start.
        half_life: The number of scored rounds over which a count halves, or None to keep all counts.

    >>> class Body(LearningExperts):
    ...     names = ("body",)
    ...
    ...     def signals(self, bars):
    ...         return bars.quotes[:, [3]] / bars.quotes[:, [0]]
    >>> from sp_strategy import sample_prices, signal
    >>> signal(sample_prices(), Body()).experts.index.tolist()
    ['body']
    """

    bins: int = 6
    window: int = 250
    prior: float = 40.0
    half_life: float | None = None
    given = OPTIONAL_REPORTS
    _skips_constants = True

    def __post_init__(self) -> None:
        check_count("bins", self.bins, 2, 100)
        check_count("window", self.window, WARM_UP, 10_000)
        check_number("prior", self.prior, 0, strict=True)
        if self.half_life is not None:
            check_number("half_life", self.half_life, 1)

    def signals(self, bars: Bars) -> Floats:
        """Compute the signals of a block of bars.

        Args:
            bars: The bars that follow those of the previous call.

        Returns:
            Bars x experts, with NaN for an absence.
        """
        raise NotImplementedError(f"{type(self).__name__} needs a signals(self, bars) method")

    def compute_round_signals(self, bars: Bars, rounds: Ints) -> Floats:
        """Compute the signals of the bars that are decisions. Override it if the others can be skipped.

        Args:
            bars: The bars that follow those of the previous call.
            rounds: The indices of the bars that are decisions, in ascending order.

        Returns:
            Rounds x experts, with NaN for an absence.
        """
        values = as_float_array(self.signals(bars))
        self._check_shape(values, len(bars.clock))
        return values[rounds]

    def at_face_value(self) -> Flags:
        """Return which signals already are votes or probabilities of up."""
        return np.zeros(len(self.names), dtype=np.bool_)

    def learning_settings(self) -> dict[str, Any]:
        """Return the settings with which another panel learns as this one does."""
        return {field.name: getattr(self, field.name) for field in fields(LearningExperts)}

    def own_votes(self) -> Flags:
        return self.at_face_value()

    def directions(self) -> Floats:
        return as_float_array(self.at_face_value())

    def unverified(self, bars: Bars) -> Floats | None:
        return self.fresh().signals(bars)

    def start(self) -> None:
        self._face_value = self.at_face_value()
        decay = 1.0
        if self.half_life is not None:
            decay = 0.5 ** (1 / self.half_life)
        self._binner = SignalBinner(self._face_value, self.bins, self.window, self._skips_constants)
        self._tables = JointTables(self._face_value, self.bins, self.prior, decay)
        self._standardiser = Standardiser(self._face_value)

    def cast(self, bars: Bars, revealed: Floats) -> Reports:
        return self.vote(as_float_array(self.signals(bars)), revealed)

    def cast_rounds(self, bars: Bars, revealed: Floats, rounds: Ints) -> Reports:
        return self.vote(self.compute_round_signals(bars, rounds), revealed)

    def vote(self, values: Floats, revealed: Floats) -> Reports:
        """Cast the ballots of rounds whose signals are known.

        Args:
            values: Rounds x experts of signals.
            revealed: For each round, the outcome of the previous one.
        """
        self._check_shape(values, len(revealed))
        standardised = self._standardiser.advance(values)
        bin_indices, signal = self._binner.advance(values, standardised)
        vote, confidence, prediction, predicted_probability = self._tables.advance(
            values, bin_indices, revealed
        )
        return Reports(vote, confidence, prediction, predicted_probability, standardised, signal)

    def _check_shape(self, values: Floats, row_count: int) -> None:
        if values.shape != (row_count, len(self._face_value)):
            raise InputError(
                f"the signals have the shape {values.shape}; give a row per bar and a column per name"
            )


@dataclass(kw_only=True, eq=False)
class PriceExperts(LearningExperts):
    """A built-in panel whose kernel computes signals from the bars, and only at the bars that need them."""

    announces_silence = False  # many files have no opens or volume
    _skips_constants = False

    def signals(self, bars: Bars) -> Floats:
        return self._compute_signals(bars, np.arange(len(bars.quotes)))

    def compute_round_signals(self, bars: Bars, rounds: Ints) -> Floats:
        if type(self).signals is not PriceExperts.signals:
            return super().compute_round_signals(bars, rounds)
        return self._compute_signals(bars, np.ascontiguousarray(rounds))

    def unverified(self, bars: Bars) -> Floats | None:
        if self.is_builtin:
            return None
        return super().unverified(bars)

    def _compute_signals(self, bars: Bars, rounds: Ints) -> Floats:
        """Take in all the bars, and return rounds x signals for those whose indices are in `rounds`."""
        raise NotImplementedError
