"""Running the rules that learn from moves, which see all the assets at once."""

from collections.abc import Mapping
from copy import deepcopy

import numpy as np

from sp_strategy.core.arrays import Floats, compile_kernel
from sp_strategy.core.rounds import Rounds
from sp_strategy.core.volatility import VolatilityState, get_volatility, update_volatility
from sp_strategy.rules.base import MoveRule
from sp_strategy.rules.voting import normalize_weights


class MoveRuleRunner:
    """Runs one copy of a rule for all the assets or, unless it is `pooled`, one for each.

    Args:
        rule: The rule.
        asset_count: The number of assets.
        directions: Each expert's known sign or 0, by name, in the order of `Rounds.values`.
    """

    def __init__(self, rule: MoveRule, asset_count: int, directions: Mapping[str, float]) -> None:
        width = asset_count if rule.pooled else 1
        self._asset_slices = [slice(first, first + width) for first in range(0, asset_count, width)]
        self._rules = [deepcopy(rule) for _ in self._asset_slices]
        for copy in self._rules:
            copy.begin(width, dict(directions))

    def compute_scores(self, rounds: Rounds, records_weights: bool) -> tuple[Floats, Floats]:
        """Return the scores of `rounds`, and if `records_weights` rounds x experts of the summed shares."""
        scores = np.empty(rounds.moves.shape)
        total_weights = np.zeros((len(scores) if records_weights else 1, rounds.values.shape[2]))
        for assets, rule in zip(self._asset_slices, self._rules, strict=True):
            weights = np.zeros(total_weights.shape)
            scores[:, assets] = rule.forecast(_select_assets(rounds, assets), weights)
            if records_weights:
                any_value = np.fmax.reduce(rounds.values[-len(scores) :, assets], axis=1)
                total_weights += normalize_weights(weights, any_value)
        return np.where(rounds.available, scores, np.nan), total_weights

    def get_surprises(self) -> tuple[float, Floats] | None:
        """Return the mean over the copies of `MoveRule.surprises`, if the rule has any."""
        surprises = [surprise for rule in self._rules if (surprise := rule.surprises())]
        if not surprises:
            return None
        base_scores, additions = zip(*surprises, strict=True)
        return float(np.mean(base_scores)), np.mean(additions, axis=0)


def _select_assets(rounds: Rounds, assets: slice) -> Rounds:
    grids = {
        name: np.ascontiguousarray(array[:, assets])
        for name, array in rounds._asdict().items()
        if array.ndim > 1
    }
    if grids["moves"].shape[1] < len(rounds.groups):  # a rule that has one asset sees no ranks
        grids["ranks"] = grids["group_ranks"] = np.full_like(grids["values"], np.nan)
    return rounds._replace(groups=rounds.groups[assets], **grids)


@compile_kernel
def track_move_volatility(moves: Floats, state: VolatilityState) -> Floats:
    """Add rounds x assets of revealed `moves` to `state`, and return the volatility after each round."""
    volatility = np.empty(moves.shape)
    for decision in range(len(moves)):
        for asset in range(moves.shape[1]):
            if not np.isnan(moves[decision, asset]):
                update_volatility(state, asset, moves[decision, asset])
            volatility[decision, asset] = get_volatility(state, asset)
    return volatility
