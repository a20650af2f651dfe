"""Ballots that choose among named options."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from sp_strategy.core.arrays import Floats, Immutable, as_float_array
from sp_strategy.core.ballots import (
    PROBABILITIES,
    Ballots,
    Reports,
    check_labels,
    check_probabilities,
    reject_invalid,
)
from sp_strategy.core.errors import InputError


@dataclass(frozen=True, eq=False, repr=False)
class ChoiceBallots(Immutable):
    """A history of votes among named options. The optional reports are rounds x experts x options.

    Attributes:
        options: The options' names.
        vote: Rounds x experts: the index of the chosen option, or NaN.
        rounds: A unique label for each round.
        experts: A unique name for each expert.
        outcome: For each round, the index of the right option, or NaN.
        probability: The expert's probability of each option.
        prediction: The share of the other experts that it expects to choose each option.
        predicted_probability: The mean probability that it expects them to give each option.
        uses_future: Whether the ballots were drawn from the outcomes, as in a simulation.
        notes: What the loader changed or left out.
    """

    options: tuple[str, ...]
    vote: Floats
    rounds: pd.Index
    experts: tuple[str, ...]
    outcome: Floats
    probability: Floats | None = None
    prediction: Floats | None = None
    predicted_probability: Floats | None = None
    uses_future: bool = False
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        shape = len(self.rounds), len(self.experts), len(self.options)
        check_labels(pd.Index(self.rounds), self.experts)
        dimension_counts = {
            "vote": 2,
            "outcome": 1,
            "probability": 3,
            "prediction": 3,
            "predicted_probability": 3,
        }
        for name, dimension_count in dimension_counts.items():
            if getattr(self, name) is None:
                continue
            object.__setattr__(self, name, values := as_float_array(getattr(self, name)))
            if values.shape != shape[:dimension_count]:
                raise InputError(f"{name} has the shape {values.shape}; give {shape[:dimension_count]}")
            if dimension_count == 3:
                check_probabilities(name, values, self.rounds)
            else:
                is_unknown = ~np.isin(values, range(shape[2])) & ~np.isnan(values)
                reject_invalid(name, values, is_unknown, self.rounds, "an option's position, counted from 0")

    def __len__(self) -> int:
        return len(self.rounds)

    def __repr__(self) -> str:
        sizes = f"{len(self):,} rounds, {len(self.experts):,} experts"
        return f"<ChoiceBallots: {sizes}; {', '.join(self.options)}>"

    @property
    def given(self) -> tuple[str, ...]:
        """The optional reports that `against_rest` can give."""
        reports = self.probability, self.prediction, self.predicted_probability
        return tuple(name for name, values in zip(PROBABILITIES, reports, strict=True) if values is not None)

    def against_rest(self, option: int) -> Ballots:
        """Return two-way ballots in which up means one option, and down means any other.

        Args:
            option: The option's index.
        """
        vote = _match_option(self.vote, option)
        probability, prediction, predicted_probability = (
            None if values is None else values[:, :, option]
            for values in (self.probability, self.prediction, self.predicted_probability)
        )
        confidence = None if probability is None else np.abs(1 - vote - probability)
        reports = Reports(vote, confidence, prediction, predicted_probability)
        return Ballots(
            reports, self.rounds, self.experts, _match_option(self.outcome, option), self.uses_future
        )


def _match_option(chosen: Floats, option: int) -> Floats:
    return np.where(np.isnan(chosen), np.nan, chosen == option)
