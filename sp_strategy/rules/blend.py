"""The rule that trades a ranking as it is given."""

from collections.abc import Mapping
from math import erf
from typing import Any

import numpy as np

from sp_strategy.core.arrays import Flags, Floats, compile_kernel
from sp_strategy.core.errors import InputError, check_choice, check_number
from sp_strategy.core.rounds import Rounds
from sp_strategy.core.settings import parse_value
from sp_strategy.rules.base import MoveRule
from sp_strategy.rules.features import find_ballots


class Blend(MoveRule):
    """Scores the weighted mean of the signals' ranks across the available assets, and learns nothing.

    A rank runs from -1 for the lowest value to 1 for the highest, and a missing value counts as 0. With one
    asset, each signal is ranked against its own past.

    Args:
        weights: Each signal's weight by name, negative if lower values are better. "*" stands for the
            signals that are not named, which otherwise get 0. As text, write `name:weight/name:weight`.
            By default each signal's weight is its `direction`, or 1.

    >>> Blend({"value": 2, "volatility": -1}).label
    'blend:weights=value:2/volatility:-1'
    """

    def __init__(self, weights: Mapping[str, float] | str | None = None) -> None:
        self.signal_weights = None if weights is None else _parse_weights(weights)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Blend) or type(other) is not type(self):
            return NotImplemented
        return self.signal_weights == other.signal_weights

    @property
    def label(self) -> str:
        if self.signal_weights is None:
            return self.name
        pairs = "/".join(f"{name}:{weight:g}" for name, weight in self.signal_weights.items())
        return f"{self.name}:weights={pairs}"

    def begin(self, n_assets: int, directions: Mapping[str, float]) -> None:
        if self.signal_weights is None:
            weights = np.array([direction or 1.0 for direction in directions.values()])
        else:
            for name in self.signal_weights.keys() - {"*"}:
                check_choice("signal in blend's weights", name, directions)
            default = self.signal_weights.get("*", 0.0)
            weights = np.array([self.signal_weights.get(name, default) for name in directions])
        self._weights = weights

    def forecast(self, rounds: Rounds, weights: Floats) -> Floats:
        weights[:] = self._weights
        return _blend_ranks(rounds, find_ballots(rounds), self._weights)


def _parse_weights(weights: Any) -> dict[str, float]:
    """Return `weights`, a mapping or its text form, as a validated dict."""
    if isinstance(weights, str):
        pairs = [pair.rpartition(":") for pair in weights.split("/")]
        weights = {name.strip(): parse_value(weight) for name, _, weight in pairs}
    if not hasattr(weights, "items") or "" in weights:
        raise InputError("blend's weights must name each signal; give a dict, or write value:2/volatility:-1")
    for name, weight in weights.items():
        check_number(f"blend's weight of {name}", weight, -1e100, 1e100)
    parsed = {str(name): float(weight) for name, weight in weights.items()}
    if not any(parsed.values()):
        raise InputError("blend's weights are all 0; give at least one signal a weight")
    return parsed


@compile_kernel
def _blend_ranks(rounds: Rounds, has_ballots: Flags, weights: Floats) -> Floats:
    round_count, asset_count = rounds.moves.shape
    scores = np.full(rounds.moves.shape, np.nan)
    ranked_weights = np.empty(len(weights))
    for t in range(round_count):
        row = len(rounds.values) - round_count + t
        available_count = 0
        for asset in range(asset_count):
            available_count += rounds.available[t, asset]
        for signal in range(len(weights)):
            ranked_weights[signal] = 0.0
        for asset in range(asset_count):
            if not has_ballots[row, asset]:
                continue
            total = 0.0
            for signal in range(len(weights)):
                rank = float(rounds.ranks[row, asset, signal])
                if available_count < 2:
                    rank = erf(rounds.values[row, asset, signal] / np.sqrt(2.0))
                if not np.isnan(rank):
                    total += weights[signal] * rank
                    ranked_weights[signal] = abs(weights[signal])
            scores[t, asset] = total
        # A signal that ranks nothing in this round does not dilute the others.
        total_weight = 0.0
        for weight in ranked_weights:
            total_weight += weight
        if total_weight > 0:
            for asset in range(asset_count):
                scores[t, asset] /= total_weight
    return scores
