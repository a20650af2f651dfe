"""The world of Yang and Wu (2019), section 2: a joint table of the right action and a private signal."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from sp_strategy.core.arrays import Floats, Ints
from sp_strategy.core.errors import InputError

# An expert's noise multiplies each probability by 1 + e, which a large e would make negative.
_MIN_NOISE_FACTOR = 1e-6
_MAX_SHARPNESS = 100.0
_BISECTION_STEPS = 55


@dataclass(frozen=True, eq=False)
class SignalModel:
    """The model that the paper's experts share.

    Attributes:
        joint: Actions x signals: the probability that the action is right and an expert sees the signal.
            With two actions, row 0 is down and row 1 is up.

    >>> model = SignalModel.from_table([[0.3, 0.2], [0.1, 0.4]])
    >>> model.votes.tolist(), round(model.kappa, 2), model.supportive
    ([0, 1], 0.3, True)
    """

    joint: Floats

    @classmethod
    def from_table(cls, table: ArrayLike) -> SignalModel:
        """Create a model from a joint table.

        Args:
            table: Probabilities or counts, with a row for each action and a column for each signal.
        """
        try:
            joint = np.array(table, dtype=np.float64)
        except TypeError, ValueError:
            raise InputError("the table is not a grid of numbers; give a row per action") from None
        if joint.ndim != 2 or min(joint.shape) < 2:
            raise InputError("the table is too small; give a row per action (down, up) and 2 or more signals")
        if not (np.isfinite(joint).all() and joint.min() >= 0):
            raise InputError("the table has a negative or missing entry; give probabilities or counts")
        if not (joint.sum(axis=0).all() and joint.sum(axis=1).all()):
            raise InputError("the table has a row or column of zeros; remove it")
        return cls(joint / joint.sum())

    @classmethod
    def with_skill(cls, skill: float, n_signals: int, prior: Floats) -> SignalModel:
        """Create the model in which one expert is right with probability `skill`.

        Each action has its own signals, of strengths spread evenly over (0, 1). One is exp(s * strength)
        times as likely under that action as under any other; s is found by bisection.

        Args:
            skill: The probability that one expert is right. It must exceed every action's prior.
            n_signals: The number of signals, at least one for each action.
            prior: Each action's probability.
        """
        action_count = len(prior)
        if n_signals < action_count:
            raise InputError(
                f"{action_count} actions need as many signals; raise n_signals to {action_count} or more"
            )
        if skill <= prior.max():
            raise InputError(
                f"skill {skill:g} is no better than always choosing the commonest outcome, which is right "
                f"{prior.max():.1%} of the time here; raise skill above {prior.max():.3f} or use more days"
            )
        level_count, neutral_count = divmod(n_signals, action_count)
        levels = (np.arange(level_count) + 0.5) / level_count
        informative_strength = np.kron(np.eye(action_count) - 1 / action_count, levels)
        strength = np.hstack([informative_strength, np.zeros((action_count, neutral_count))])

        def build_table(sharpness: float) -> Floats:
            likelihood = np.exp(sharpness * strength)
            joint: Floats = prior[:, None] * likelihood / likelihood.sum(axis=1, keepdims=True)
            return joint

        low = 0.0
        high = _MAX_SHARPNESS
        for _ in range(_BISECTION_STEPS):
            middle = (low + high) / 2
            if build_table(middle).max(axis=0).sum() < skill:
                low = middle
            else:
                high = middle
        return cls(build_table(high))

    @property
    def prior(self) -> Floats:
        """p(action)."""
        return self.joint.sum(axis=1)

    @property
    def likelihood(self) -> Floats:
        """p(signal | action), actions x signals."""
        return self.joint / self.prior[:, None]

    @property
    def posterior(self) -> Floats:
        """p(action | signal), actions x signals."""
        return self.joint / self.joint.sum(axis=0)

    @property
    def votes(self) -> Ints:
        """The action that each signal makes an expert vote for."""
        return self.joint.argmax(axis=0)

    @property
    def vote_shares(self) -> Floats:
        """p(vote | action), actions x votes."""
        return self.likelihood @ np.eye(len(self.joint))[self.votes]

    @property
    def predictions(self) -> Floats:
        """The others' votes as expected after each signal, signals x votes."""
        return self.posterior.T @ self.vote_shares

    @property
    def predicted_probabilities(self) -> Floats:
        """The others' mean posterior as expected after each signal, signals x actions."""
        return self.posterior.T @ self.likelihood @ self.posterior.T

    @property
    def kappa(self) -> float:
        """The modelled chance that one expert votes wrongly."""
        return float(1 - self.joint.max(axis=0).sum())

    @property
    def supportive(self) -> bool:
        """Whether, under each action, every signal that points to it is likelier than any that misleads."""
        best = self.joint.max(axis=0)
        is_decisive = (self.joint == best).sum(axis=0) == 1
        for action, likelihood in enumerate(self.likelihood):
            helpful = likelihood[is_decisive & (self.votes == action)]
            misleading = likelihood[self.joint[action] < best]
            if not len(helpful) or helpful.min() <= misleading.max(initial=0):
                return False
        return True

    def noisy_likelihoods(self, noise: float, n_experts: int, random: np.random.Generator) -> Floats:
        """Draw each expert's real p(signal | action), as experts x actions x signals.

        Args:
            noise: The standard deviation of the relative error in each signal's likelihood.
            n_experts: The number of experts.
            random: The source of the errors.
        """
        factors = 1 + noise * random.standard_normal((n_experts, 1, self.joint.shape[1]))
        weights = self.likelihood * np.maximum(factors, _MIN_NOISE_FACTOR)
        return weights / weights.sum(axis=2, keepdims=True)
