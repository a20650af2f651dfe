"""The base classes of rules."""

from collections.abc import Mapping
from copy import deepcopy
from typing import ClassVar, Self

import numpy as np

from sp_strategy.core.arrays import Floats
from sp_strategy.core.ballots import Reports
from sp_strategy.core.errors import InputError
from sp_strategy.core.named import Named
from sp_strategy.core.rounds import NO_ROW, Rounds
from sp_strategy.market.years import TRADING_DAYS_PER_YEAR


class Rule(Named):
    """Turns each round's ballots into a score in [-1, 1]. Implement `score`, and `learn` if it learns.

    Every run works on its own deep copy, so a rule may keep its state in its attributes.

    >>> class Unanimous(Rule):
    ...     def score(self, ballots):
    ...         return 1.0 if np.nanmin(ballots.vote) == 1 else -1.0
    >>> Unanimous().fresh(2).advance(Reports(np.array([[1.0, 1], [1, 0]])), np.array([1.0, 0]))
    array([ 1., -1.])
    """

    needs: ClassVar[tuple[str, ...]] = ()
    """The reports that it requires, besides the vote."""
    randomized: bool = False
    """Decide up with probability (1 + score) / 2, rather than by the score's sign."""
    seed: int = 0
    gives_positions: ClassVar[bool] = False
    """Whether a score is itself the position to hold, so that 0 means cash and not a tie."""

    def start(self, n_experts: int) -> None:
        """Initialise the state.

        Args:
            n_experts: The number of experts in the panel.
        """

    def score(self, ballots: Reports) -> float:
        """Return one round's score, without changing the state.

        Args:
            ballots: The round's reports. At least one expert has voted.
        """
        raise NotImplementedError(f"{type(self).__name__} needs a score(self, ballots) method")

    def learn(self, ballots: Reports, outcome: float) -> None:
        """Update the state with one round's outcome.

        Args:
            ballots: The round's reports.
            outcome: 1 for up, 0 for down.
        """

    def weights(self, ballots: Reports) -> Floats:
        """Return each expert's weight in one round, on any scale. It is only displayed.

        Args:
            ballots: The round's reports.
        """
        return np.ones(len(ballots.vote))

    def fresh(self, n_experts: int) -> Self:
        """Return a copy, initialised for a new run.

        Args:
            n_experts: The number of experts in the panel.
        """
        rule = deepcopy(self)
        rule.start(n_experts)
        return rule

    def among(self, names: tuple[str, ...]) -> Self:
        """Return a copy, initialised for a new run with named experts.

        Args:
            names: The experts' names, in the order of the ballots' columns.
        """
        return self.fresh(len(names))

    def advance(self, block: Reports, outcome: Floats, weights: Floats | None = None) -> Floats:
        """Score each round of a block, then learn from it.

        Args:
            block: Rounds x experts of reports.
            outcome: Each round's outcome. NaN leaves the state unchanged, so a live round can be scored
                now and passed again once its outcome is known.
            weights: If given, rounds x experts, which receives each expert's weight.

        Returns:
            Each round's score, NaN where nobody voted.
        """
        scores = np.full(len(outcome), np.nan)
        for row in np.flatnonzero(~np.isnan(block.vote).all(axis=1)):
            # Copies: the same ballots serve other rules, and a view would expose later rounds.
            ballots = Reports._make(None if values is None else values[row].copy() for values in block)
            score = float(self.score(ballots))
            if abs(score) > 1 + 1e-9:
                raise InputError(f"rule {self.name} scored {score:g}; keep its scores within [-1, 1]")
            scores[row] = score
            if weights is not None:
                weights[row] = self.weights(ballots)
            if not np.isnan(outcome[row]):
                self.learn(ballots, float(outcome[row]))
        return scores


class BlockRule(Rule):
    """A rule implemented as one compiled loop over a block of rounds. Implement `run`."""

    def run(self, block: Reports, outcome: Floats, weights: Floats) -> Floats:
        """Score each round of a block, then learn from it.

        Args:
            block: Rounds x experts of reports.
            outcome: Each round's outcome, as in `advance`.
            weights: Receives round t's weights in row `t % len(weights)`, so one row serves as scratch.

        Returns:
            Each round's score, NaN where nobody voted.
        """
        raise NotImplementedError

    def advance(self, block: Reports, outcome: Floats, weights: Floats | None = None) -> Floats:
        rule_class = type(self)
        hooks = rule_class.score, rule_class.learn, rule_class.weights
        if hooks != (BlockRule.score, BlockRule.learn, BlockRule.weights):
            return super().advance(block, outcome, weights)  # calls the subclass's overrides
        if weights is None:
            weights = np.empty((1, block.vote.shape[1]))
        return self.run(block, outcome, weights)

    def score(self, ballots: Reports) -> float:
        return self._run_one_round(ballots, np.nan)[0]

    def learn(self, ballots: Reports, outcome: float) -> None:
        self._run_one_round(ballots, outcome)

    def weights(self, ballots: Reports) -> Floats:
        return self._run_one_round(ballots, np.nan)[1]

    def _run_one_round(self, ballots: Reports, outcome: float) -> tuple[float, Floats]:
        weights = np.ones((1, len(ballots.vote)))
        scores = self.run(ballots.take(None), np.array([float(outcome)]), weights)
        return float(scores[0]), weights[0]


class MoveRule(BlockRule):
    """A rule that learns from the size of each move, and sees all the assets at once. Implement `forecast`.

    On ballots with no prices, an outcome stands for a move of one unit up or down.

    >>> class FirstThree(MoveRule):
    ...     def forecast(self, rounds, weights):
    ...         return np.tanh(rounds.values[-len(rounds.moves) :, :, :3].sum(axis=2))
    >>> from sp_strategy import compare, sample_prices
    >>> compare(sample_prices(), rules=FirstThree(), engine="fast").featured
    'first-three'
    """

    pooled: bool = True
    """If false, each asset gets its own copy of the rule."""
    forecasts_moves: ClassVar[bool] = False
    """Whether the scores are expected moves in units of each asset's move volatility, before any band."""

    def begin(self, n_assets: int, directions: Mapping[str, float]) -> None:
        """Initialise the state.

        Args:
            n_assets: The number of assets.
            directions: Each expert's known sign or 0, by name, in the order of `Rounds.values`.
        """

    def forecast(self, rounds: Rounds, weights: Floats) -> Floats:
        """Score the next block of rounds, learning from each move as it is revealed.

        Args:
            rounds: The block.
            weights: Receives round t's signed weight of each expert in row `t % len(weights)`.

        Returns:
            Rounds x assets of scores, NaN where an asset has no ballots.
        """
        raise NotImplementedError(f"{type(self).__name__} needs a forecast(self, rounds, weights) method")

    def surprises(self) -> tuple[float, Floats] | None:
        """Return the latest round's base score and each expert's addition to it, as means over the assets."""
        return None

    def start(self, n_experts: int) -> None:
        self.begin(1, dict.fromkeys(map(str, range(n_experts)), 0.0))

    def among(self, names: tuple[str, ...]) -> Self:
        rule = deepcopy(self)
        rule.begin(1, dict.fromkeys(names, 0.0))
        return rule

    def run(self, block: Reports, outcome: Floats, weights: Floats) -> Floats:
        signed_weights = np.zeros((len(weights) + 1, weights.shape[1]))
        scores = self.forecast(_build_unit_rounds(block, outcome), signed_weights)[:-1, 0]
        weights[:] = np.abs(signed_weights[:-1])
        if len(weights) == len(outcome):
            weights[np.isnan(block.vote)] = 0.0
        if self.forecasts_moves:
            return scores.clip(-1, 1)
        return scores


def _build_unit_rounds(block: Reports, outcome: Floats) -> Rounds:
    """Return one asset's daily rounds with moves of one unit. A last, empty round reveals the last move."""
    values = np.vstack([block.leaning, np.full(block.vote.shape[1], np.nan)], dtype=np.float32)
    taught = np.append(NO_ROW, np.where(np.isnan(outcome), NO_ROW, np.arange(len(outcome))))
    no_ranks = np.full_like(values[:, None], np.nan)
    return Rounds(
        values=values[:, None],
        taught=taught[:, None],
        moves=np.append(np.nan, 2 * outcome - 1)[:, None],
        costs=np.zeros((len(values), 1)),
        years=np.full(len(values), 1 / TRADING_DAYS_PER_YEAR),
        signals=values[:, None].astype(float),
        available=np.ones((len(values), 1), bool),
        groups=np.zeros(1, np.int64),
        ranks=no_ranks,
        group_ranks=no_ranks,
    )
