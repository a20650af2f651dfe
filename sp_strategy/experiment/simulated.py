"""The paper's Bayesian experts. They see the future: their signals are drawn from the coming outcome."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple
from zlib import crc32

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from sp_strategy.core.arrays import Floats, Ints, compile_kernel
from sp_strategy.core.ballots import PROBABILITIES, Ballots, Reports
from sp_strategy.core.bars import Bars
from sp_strategy.core.choices import ChoiceBallots
from sp_strategy.core.errors import InputError, check_count, check_number
from sp_strategy.core.limits import MAX_EXPERTS, check_size
from sp_strategy.experiment.model import SignalModel
from sp_strategy.experts.base import Experts

MAX_SIGNALS = 1000
_SIGNALS_PER_ACTION = 5
_DEFAULT_SKILL_ABOVE_CHANCE = 0.11


class Draw(NamedTuple):
    """One simulated history.

    Attributes:
        model: The model that the experts share.
        likelihoods: Experts x actions x signals: each expert's real p(signal | action).
        signals: Rounds x experts: the signal that each expert saw.
    """

    model: SignalModel
    likelihoods: Floats
    signals: Ints


@dataclass(kw_only=True)
class SimulatedExperts(Experts):
    """A simulation, never something to trade: each expert sees a noisy signal of the coming outcome.

    Args:
        n_experts: The number of experts.
        n_signals: The number of distinct signals. The default is 5 for each action.
        skill: One expert's modelled probability of being right. For up or down the default is 0.61.
        noise: The standard deviation of the relative error between the model and each expert's real table.
        seed: The seed of all the draws.
        table: A joint table, with a row for each action (down, then up) and a column for each signal. It
            replaces `n_signals`, `skill` and the prior, which is otherwise the data's share of each outcome.

    >>> SimulatedExperts(n_experts=5).ballots([1, 0, 0, 1])
    <Ballots: 4 rounds, 5 experts; vote, confidence, prediction, predicted_probability>
    """

    n_experts: int = 100
    n_signals: int | None = None
    skill: float | None = None
    noise: float = 0.05
    seed: int = 0
    table: ArrayLike | None = None

    uses_future = True
    reads_ahead = True
    given = PROBABILITIES

    def __post_init__(self) -> None:
        check_count("n_experts", self.n_experts, 1, MAX_EXPERTS)
        if self.n_signals is not None:
            check_count("n_signals", self.n_signals, 2, MAX_SIGNALS)
        if self.skill is not None:
            check_number("skill", self.skill, 0, 1, strict=True)
        check_number("noise", self.noise, 0, 1e6)
        check_count("seed", self.seed, 0)
        if self.table is not None:
            if self.skill is not None or self.n_signals is not None:
                raise InputError(
                    "a table fixes the skill and the number of signals; drop those, or the table"
                )
            SignalModel.from_table(self.table)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(f"expert-{number}" for number in range(1, self.n_experts + 1))

    def model(self, outcome: Floats, actions: int = 2) -> SignalModel:
        """Return the model that the experts share.

        Args:
            outcome: The index of each round's right action, or NaN. Their frequencies are the prior.
            actions: The number of actions.
        """
        if not np.isin(outcome[~np.isnan(outcome)], range(actions)).all():
            raise InputError(f"an outcome is not an action's index; give 0 to {actions - 1}, or NaN")
        if self.table is not None:
            model = SignalModel.from_table(self.table)
            if len(model.joint) != actions:
                raise InputError(f"the table has {len(model.joint)} rows; give {actions}, one per action")
            return model
        counts = np.bincount(outcome[~np.isnan(outcome)].astype(np.int64), minlength=actions)
        if not counts.all():
            raise InputError("simulated experts need each outcome to occur at least once; use more days")
        skill = self.skill or 1 / actions + _DEFAULT_SKILL_ABOVE_CHANCE
        return SignalModel.with_skill(
            skill, self.n_signals or _SIGNALS_PER_ACTION * actions, counts / counts.sum()
        )

    def draw(self, outcome: Floats, actions: int = 2) -> Draw:
        """Draw each expert's signals.

        Args:
            outcome: The index of each round's right action. For NaN, an action is drawn from the prior.
            actions: The number of actions.
        """
        check_size(len(outcome), self.n_experts)
        model = self.model(outcome, actions)
        noise_stream, action_stream, signal_stream = np.random.default_rng(self.seed).spawn(3)
        likelihoods = model.noisy_likelihoods(self.noise, self.n_experts, noise_stream)
        random_actions = action_stream.choice(actions, len(outcome), p=model.prior)
        right_actions = np.where(np.isnan(outcome), random_actions, outcome).astype(np.int64)
        uniform = signal_stream.random((len(outcome), self.n_experts))
        return Draw(model, likelihoods, _draw_signals(likelihoods.cumsum(axis=2), right_actions, uniform))

    def cast(self, bars: Bars, revealed: Floats) -> Reports:
        return self.ballots(np.append(revealed[1:], np.nan)).reports

    def cast_rounds(self, bars: Bars, revealed: Floats, rounds: Ints) -> Reports:
        return self.cast(bars, revealed)

    def for_asset(self, name: str, assets: Mapping[str, Bars] | None) -> Experts:
        """Give each of several assets its own draws, which do not depend on the other assets."""
        if assets is None or not getattr(assets, "is_preloaded", True):
            raise InputError(
                "SimulatedExperts draw on the next bar, which this feed does not show (it is live, "
                "resampled, replayed or not preloaded); preload it, or use MarketExperts or SignalExperts"
            )
        if len(assets) == 1:
            return self
        return replace(self, seed=self.seed << 32 | crc32(name.encode()))

    def ballots(self, outcome: ArrayLike) -> Ballots:
        """Draw ballots on up or down.

        Args:
            outcome: Each round's outcome: 1 up, 0 down, or NaN if it is not scored.
        """
        outcome = np.asarray(outcome, dtype=np.float64)
        model, _, signals = self.draw(outcome)
        by_signal = Reports(
            vote=model.votes.astype(np.float64),
            confidence=model.posterior.max(axis=0),
            prediction=model.predictions[:, 1],
            predicted_probability=model.predicted_probabilities[:, 1],
        )
        rounds = pd.RangeIndex(1, len(outcome) + 1, name="round")
        return Ballots(by_signal.take(signals), rounds, self.names, outcome, uses_future=True)

    def choices(self, outcome: Floats, options: tuple[str, ...], rounds: pd.Index) -> ChoiceBallots:
        """Draw ballots on which of several options is right.

        Args:
            outcome: The index of each round's right option, or NaN.
            options: The options' names.
            rounds: The rounds' labels.
        """
        check_size(len(outcome) * len(options), self.n_experts)
        model, _, signals = self.draw(outcome, len(options))
        return ChoiceBallots(
            options=options,
            vote=model.votes.astype(np.float64)[signals],
            rounds=rounds,
            experts=self.names,
            outcome=outcome,
            probability=model.posterior.T[signals],
            prediction=model.predictions[signals],
            predicted_probability=model.predicted_probabilities[signals],
            uses_future=True,
        )


@compile_kernel
def _draw_signals(cumulative_likelihoods: Floats, right_actions: Ints, uniform: Floats) -> Ints:
    """Invert each expert's distribution function at rounds x experts of uniform draws."""
    signals = np.zeros(uniform.shape, np.int64)
    for row in range(len(right_actions)):
        for expert in range(uniform.shape[1]):
            for signal in range(cumulative_likelihoods.shape[2] - 1):
                threshold = cumulative_likelihoods[expert, right_actions[row], signal]
                signals[row, expert] += uniform[row, expert] >= threshold
    return signals
