"""The experts' reports, as arrays."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from sp_strategy.core.arrays import Flags, Floats, Immutable, Ints, as_float_array
from sp_strategy.core.bars import format_label
from sp_strategy.core.errors import InputError
from sp_strategy.core.limits import check_size

PROBABILITIES = ("confidence", "prediction", "predicted_probability")
OPTIONAL_REPORTS = (*PROBABILITIES, "value")
FLAT = 0.5
"""How loaders write a vote for no position: the word "flat", or a 0 among +1 and -1."""
_PROBABILITY_TOLERANCE = 1e-9


class Reports(NamedTuple):
    """The ballots of a block of rounds (rounds x experts) or of one round (experts).

    NaN marks what an expert did not give, and a report that no expert gives is None.

    Attributes:
        vote: 1 for up, 0 for down, or NaN for an absence.
        confidence: The expert's probability that its vote is right.
        prediction: The share of the other experts that it expects to vote up.
        predicted_probability: The mean probability of up that it expects the other experts to give.
        value: The number behind the vote, standardised from the past alone. A vote of down with a value of
            exactly 0 is flat: the expert wants no position.
        signal: The same number before standardising, comparable across assets. It is present during the
            warm-up, when the vote is not. `given` does not list it, and `Ballots` does not store it.
    """

    vote: Floats
    confidence: Floats | None = None
    prediction: Floats | None = None
    predicted_probability: Floats | None = None
    value: Floats | None = None
    signal: Floats | None = None

    @property
    def given(self) -> tuple[str, ...]:
        """The names of the optional reports that are present."""
        return tuple(name for name in OPTIONAL_REPORTS if getattr(self, name) is not None)

    @property
    def probability(self) -> Floats:
        """Each expert's probability of up."""
        return np.abs(1 - self.vote - self.need("confidence"))

    @property
    def leaning(self) -> Floats:
        """Each expert's value, or else its probability or its vote on a scale from -1 (down) to 1 (up)."""
        if self.value is None and self.confidence is None:
            return 2 * self.vote - 1
        if self.value is None:
            leaning = 2 * self.probability - 1
            coarser = self._replace(confidence=None)
        else:
            leaning = self.value
            coarser = self._replace(value=None)
        is_missing = np.isnan(leaning) & ~np.isnan(self.vote)
        if is_missing.any():
            return np.where(is_missing, coarser.leaning, leaning)
        return leaning

    def get_signal(self) -> Floats:
        """Return `signal`, or `leaning` if the panel gives none."""
        if self.signal is None:
            return self.leaning
        return self.signal

    def find_flat(self) -> Flags:
        """Return which experts want no position."""
        if self.value is None:
            return np.zeros(self.vote.shape, bool)
        is_flat: Flags = self.value == 0
        if is_flat.any():
            is_flat &= self.vote == 0
        return is_flat

    def need(self, name: str) -> Floats:
        """Return a report that the caller cannot do without.

        Args:
            name: The report's name, such as "confidence".

        Raises:
            InputError: If the ballots do not have it.
        """
        values: Floats | None = getattr(self, name)
        if values is None:
            raise InputError(f"the ballots have no {name}; add it, or use a rule that does without")
        return values

    def take(self, key: int | slice | Ints | None) -> Reports:
        """Return some of the rounds.

        Args:
            key: Their indices. None turns one round into a block of one.
        """
        return Reports._make([None if values is None else values[key] for values in self])

    def of_experts(self, columns: Ints) -> Reports:
        """Return some of the experts.

        Args:
            columns: Their indices.
        """
        return self._map_reports(lambda values: as_float_array(values[:, columns]))

    def checked(self, rounds: pd.Index) -> Reports:
        """Validate the reports, and return them as floats with votes of 1 and 0.

        Args:
            rounds: The rounds' labels, for messages.

        Raises:
            InputError: If a report is one that a ballots file could not hold.
        """
        reports = self._convert_and_validate(rounds)
        return reports._set_flat(reports.vote == FLAT)

    @staticmethod
    def concatenate(blocks: Sequence[Reports]) -> Reports:
        """Concatenate consecutive blocks. A report that only some blocks have is NaN in the others.

        Args:
            blocks: The blocks, oldest first.
        """
        reports: list[Floats | None] = []
        for parts in zip(*blocks, strict=True):
            if all(part is None for part in parts):
                reports.append(None)
                continue
            filled = [
                np.full(block.vote.shape, np.nan) if part is None else part
                for block, part in zip(blocks, parts, strict=True)
            ]
            reports.append(np.concatenate(filled))
        return Reports._make(reports)

    def _map_reports(self, function: Callable[[Floats], Floats]) -> Reports:
        return Reports._make([None if values is None else function(values) for values in self])

    def _convert_and_validate(self, rounds: pd.Index) -> Reports:
        """Return the reports as floats, with votes of 1, 0 and `FLAT`."""
        reports = self._map_reports(as_float_array)
        for name in PROBABILITIES:
            if name in reports.given:
                check_probabilities(name, reports.need(name), rounds)
        if reports.value is not None:
            reject_invalid("value", reports.value, np.isinf(reports.value), rounds, "a finite number or NaN")
        return reports._replace(vote=_convert_votes("vote", reports.vote, rounds))

    def _set_flat(self, is_flat: Flags) -> Reports:
        """Return the reports with a vote of down and a value of 0 where `is_flat` is set."""
        if not is_flat.any():
            return self
        value = np.where(is_flat, 0.0, np.nan if self.value is None else self.value)
        return self._replace(vote=np.where(is_flat, 0.0, self.vote), value=value)


@dataclass(frozen=True, eq=False, repr=False)
class Ballots(Immutable):
    """A whole history of reports, with the names of its rounds and experts.

    Attributes:
        reports: Rounds x experts. Votes may be given as 1/0, or as +1/0/-1 with 0 for flat.
        rounds: A unique label for each round. Dates must be in order.
        experts: A unique name for each expert.
        outcome: For each round, 1 for up, 0 for down, or NaN if it is not scored.
        uses_future: Whether the ballots were drawn from the outcomes, as in a simulation.
        notes: What the loader changed or left out.
        is_flat: Rounds x experts of the votes for no position, or None if there are none. They are
            abstentions in `reports`, and a backtest counts them as votes for cash.

    >>> Ballots(Reports(np.array([[1, 0], [1, 1]])), pd.RangeIndex(2), ("ann", "bob"), np.array([1, 0]))
    <Ballots: 2 rounds, 2 experts; vote>
    """

    reports: Reports
    rounds: pd.Index
    experts: tuple[str, ...]
    outcome: Floats
    uses_future: bool = False
    notes: tuple[str, ...] = ()
    is_flat: Flags | None = None

    def __post_init__(self) -> None:
        check_size(len(self.rounds), len(self.experts))
        reports = self.reports._replace(signal=None)
        outcome = as_float_array(self.outcome)
        rounds = pd.Index(self.rounds)
        shapes = {np.shape(values) for values in reports if values is not None}
        if shapes != {(len(rounds), len(self.experts))} or outcome.shape != (len(rounds),):
            raise InputError("the reports' shapes differ; give each a row per round and a column per expert")
        check_labels(rounds, self.experts)
        reports = reports._convert_and_validate(rounds)
        if (is_flat := reports.vote == FLAT).any():
            reports = reports._map_reports(lambda values: np.where(is_flat, np.nan, values))
            object.__setattr__(self, "is_flat", is_flat)
        outcome = _convert_votes("outcome", outcome, rounds)
        object.__setattr__(self, "reports", reports)
        object.__setattr__(self, "outcome", np.where(outcome == FLAT, np.nan, outcome))
        object.__setattr__(self, "rounds", rounds)

    def __len__(self) -> int:
        return len(self.rounds)

    def __repr__(self) -> str:
        report_names = ", ".join(("vote", *self.reports.given))
        return f"<Ballots: {len(self):,} rounds, {len(self.experts):,} experts; {report_names}>"

    @property
    def vote(self) -> Floats:
        """Rounds x experts: 1 for up, 0 for down, or NaN."""
        return self.reports.vote

    @property
    def given(self) -> tuple[str, ...]:
        """The names of the optional reports that are present."""
        return self.reports.given

    def take(self, rounds: slice | Ints) -> Ballots:
        """Return some of the rounds.

        Args:
            rounds: Their indices.
        """
        return replace(
            self,
            reports=self.reports.take(rounds),
            rounds=self.rounds[rounds],
            outcome=self.outcome[rounds],
            is_flat=None if self.is_flat is None else self.is_flat[rounds],
        )

    def of_experts(self, columns: Ints) -> Ballots:
        """Return some of the experts.

        Args:
            columns: Their indices.
        """
        return replace(
            self,
            reports=self.reports.of_experts(columns),
            experts=tuple(self.experts[column] for column in columns),
            is_flat=None if self.is_flat is None else self.is_flat[:, columns],
        )

    def count_flat_as_down(self) -> Ballots:
        """Return the ballots as a backtest reads them: each flat vote is down, with a `value` of 0."""
        if self.is_flat is None:
            return self
        return replace(self, reports=self.reports._set_flat(self.is_flat), is_flat=None)

    def to_frame(self) -> pd.DataFrame:
        """Return the layout of a ballots file: a row for each round and expert that voted."""
        has_vote = ~np.isnan(self.reports.vote)
        if self.is_flat is not None:
            has_vote |= self.is_flat
        rows, columns = np.nonzero(has_vote)
        frame = pd.DataFrame({"round": self.rounds[rows], "expert": np.array(self.experts)[columns]})
        for name in ("vote", *self.reports.given):
            frame[name] = self.reports.need(name)[rows, columns]
        if self.is_flat is not None:
            frame["vote"] = frame["vote"].map({1: "up", 0: "down"}).fillna("flat")
        frame["outcome"] = self.outcome[rows]
        if self.uses_future:
            frame["uses_future"] = True
        return frame


def convert_signed_votes(votes: Floats, round_indices: Ints) -> Floats:
    """Replace -1 by 0 and, from the first round that has a -1, replace 0 by `FLAT`.

    Args:
        votes: Votes of 1, 0 or -1. Other values are kept.
        round_indices: The index of each vote's round, broadcastable to `votes`.
    """
    is_down = votes == -1
    if not is_down.any():
        return votes
    is_signed = round_indices >= np.broadcast_to(round_indices, votes.shape)[is_down].min()
    return np.where(is_down, 0.0, np.where(is_signed & (votes == 0), FLAT, votes))


def check_labels(rounds: pd.Index, experts: tuple[str, ...]) -> None:
    """Raise `InputError` unless the rounds and the experts are unique, and dates are in order.

    Args:
        rounds: The rounds' labels.
        experts: The experts' names.
    """
    if len(set(experts)) < len(experts):
        raise InputError(f"two experts are named {Counter(experts).most_common(1)[0][0]!r}; rename one")
    is_out_of_order = rounds.dtype.kind == "M" and not rounds.is_monotonic_increasing
    if rounds.hasnans or not rounds.is_unique or is_out_of_order:
        raise InputError("the rounds are missing, repeated or out of order; give each once, oldest first")


def check_probabilities(name: str, values: Floats, rounds: pd.Index) -> None:
    """Raise `InputError` unless every value is from 0 to 1, or NaN.

    Args:
        name: The report's name.
        values: The report, with a row for each round.
        rounds: The rounds' labels.
    """
    is_invalid = find_invalid_probabilities(values)
    reject_invalid(name, values, is_invalid, rounds, "a probability from 0 to 1")


def reject_invalid(name: str, values: Floats, is_invalid: Flags, rounds: pd.Index, expected: str) -> None:
    """Raise `InputError` for the first invalid value, if there is one.

    Args:
        name: The report's name.
        values: The report, with a row for each round.
        is_invalid: Which values are invalid.
        rounds: The rounds' labels.
        expected: A description of the valid values.
    """
    if is_invalid.any():
        index = tuple(np.argwhere(is_invalid)[0])
        raise InputError(
            f"a {name} in round {format_label(rounds[index[0]])} is {values[index]:g}; give {expected}"
        )


def _convert_votes(name: str, values: Floats, rounds: pd.Index) -> Floats:
    values = convert_signed_votes(values.T, np.arange(len(values))).T
    is_invalid = (values != 0) & (values != 1) & (values != FLAT) & ~np.isnan(values)
    reject_invalid(name, values, is_invalid, rounds, "1 (up), 0 or NaN")
    return as_float_array(values)


def find_invalid_probabilities(values: Floats) -> Flags:
    """Return which `values` are outside 0 to 1 by more than a rounding error. NaN is valid."""
    return (values < -_PROBABILITY_TOLERANCE) | (values > 1 + _PROBABILITY_TOLERANCE)
