"""How much to hold."""

from copy import deepcopy
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sp_strategy.core.arrays import Flags, Floats, as_float_array, compile_helper, compile_kernel
from sp_strategy.core.errors import InputError, check_number
from sp_strategy.core.named import Named
from sp_strategy.market.statistics import MarketStatistics

RISK_WINDOW_YEARS = 3.0
MIN_RISK_WINDOW_BARS = 60.0
PRIOR_BAR_COUNT = 5.0
MAX_RISK_MULTIPLE = 3.0
"""No round takes more than this many times the usual risk."""
LOW_VOLATILITY_RATIO = 0.2
"""An asset with less than this share of the holdings' mean volatility gets leverage after the others."""


def check_volatility(name: str, value: object) -> None:
    """Refuse a `value` of the parameter `name` that is not a yearly volatility, as a fraction."""
    if isinstance(value, int | float) and value > 2:
        raise InputError(f"{name} is {value}; give a fraction, such as 0.15 for 15% a year")
    check_number(name, value, 0, strict=True)


class SizingBlock(NamedTuple):
    """What a portfolio chose in one block.

    Attributes:
        decides: Which of the block's bars are decisions.
        weights: Decisions x assets of all-in weights; 0 for an asset that is not chosen.
        scores: Decisions x assets.
        statistics: The returns and volatilities of every bar, if the sizing `uses_statistics`.
    """

    decides: Flags
    weights: Floats
    scores: Floats
    statistics: MarketStatistics | None


class Sizing(Named):
    """Turns each round's all-in weights into targets: signed shares of the account. Write `size`.

    >>> class Half(Sizing):
    ...     def size(self, shares, scores, volatility):
    ...         return shares / 2
    >>> from sp_strategy import compare, sample_prices
    >>> compare(sample_prices(), rules="majority", sizing=Half(), engine="fast").targets().max().item()
    0.5
    """

    @property
    def limit(self) -> float:
        """The gross exposure that buys may reach while a sale is pending, unless the targets ask for more."""
        return 1.0

    @property
    def uses_statistics(self) -> bool:
        """Whether the targets depend on returns or volatility, and not on each weight alone."""
        return True

    def start(self, n_assets: int) -> None:
        """Set up the state for a new run on `n_assets` assets. Each run works on its own deep copy."""

    def size(self, shares: Floats, scores: Floats, volatility: Floats) -> Floats:
        """Return each asset's target for one round. NaN leaves a holding alone.

        Args:
            shares: Each asset's all-in weight; 0 if it is not chosen.
            scores: Each asset's score.
            volatility: Each asset's recent yearly volatility; NaN at first.
        """
        raise NotImplementedError(
            f"{type(self).__name__} needs a size(self, shares, scores, volatility) method"
        )

    def advance(self, block: SizingBlock) -> Floats:
        """Return what `size` does, for every decision of a `block`."""
        assert block.statistics is not None
        targets = np.empty(block.weights.shape)
        for decision, volatility in enumerate(block.statistics.volatility[block.decides]):
            targets[decision] = self.size(
                block.weights[decision].copy(), block.scores[decision].copy(), volatility
            )
        if np.isinf(targets).any():
            raise InputError(f"sizing {self.name} gave an infinite target; return shares of the account")
        return targets


class SeparateSizing(Sizing):
    """Runs a copy of `sizing` for each asset, where each has an account of its own."""

    def __init__(self, sizing: Sizing) -> None:
        self._template = sizing

    def start(self, n_assets: int) -> None:
        self._sizings = [deepcopy(self._template) for _ in range(n_assets)]
        for sizing in self._sizings:
            sizing.start(1)

    def advance(self, block: SizingBlock) -> Floats:
        assert block.statistics is not None
        targets = np.empty(block.weights.shape)
        for asset, sizing in enumerate(self._sizings):
            column = slice(asset, asset + 1)
            weights = as_float_array(block.weights[:, column])
            scores = as_float_array(block.scores[:, column])
            statistics = block.statistics.select(slice(None), column)
            targets[:, column] = sizing.advance(SizingBlock(block.decides, weights, scores, statistics))
        return targets


@dataclass
class AllIn(Sizing):
    """Buys or sells everything.

    Args:
        leverage: A multiple of every weight.

    >>> AllIn(leverage=2).label
    'all-in:leverage=2'
    """

    leverage: float = 1.0

    def __post_init__(self) -> None:
        check_number("leverage", self.leverage, 0, 100)

    @property
    def limit(self) -> float:
        return self.leverage

    @property
    def uses_statistics(self) -> bool:
        return type(self) is not AllIn  # a subclass may have its own `size`

    def size(self, shares: Floats, scores: Floats, volatility: Floats) -> Floats:
        return shares * self.leverage

    def advance(self, block: SizingBlock) -> Floats:
        if self.uses_statistics:
            return super().advance(block)
        return block.weights * self.leverage


class _RiskState(NamedTuple):
    """What `Scaled` carries from bar to bar. All but the first two are arrays of one.

    Attributes:
        unit_weights: Each holding's latest score over its volatility, less its deferred part.
        deferred_weights: The part that gets only the leverage left over; 0 unless the volatility is very low.
        variance: The yearly variance of both parts together if the assets were uncorrelated.
        unit_variance: The same for `unit_weights` alone.
        variance_sum: The decayed sum of `variance` over the bars.
        bar_count: The decayed number of those bars.
        realized_sum: The decayed sum of the annualised squared returns of `unit_weights`.
        predicted_sum: The decayed sum of `unit_variance` over the same bars.
    """

    unit_weights: Floats
    deferred_weights: Floats
    variance: Floats
    unit_variance: Floats
    variance_sum: Floats
    bar_count: Floats
    realized_sum: Floats
    predicted_sum: Floats


@dataclass
class Scaled(Sizing):
    """Holds each asset in proportion to its score, and in inverse proportion to its recent volatility.

    One factor scales all the holdings. It is set from what such holdings would have returned so far. An
    asset with almost no volatility, such as a pegged coin, gets only the leverage that the others leave.

    Args:
        volatility: The account's long-run yearly volatility, where `max_leverage` does not bind.
        max_leverage: The most that the targets' sizes sum to.

    >>> from sp_strategy import compare, sample_prices
    >>> table = compare(sample_prices(), sizing=Scaled(0.1, max_leverage=5), engine="fast").table
    >>> table.loc["always-long", "volatility"].round(2).item()
    0.1
    """

    volatility: float = 0.15
    max_leverage: float = 1.0

    def __post_init__(self) -> None:
        check_volatility("volatility", self.volatility)
        check_number("max_leverage", self.max_leverage, 0, 1000, strict=True)

    @property
    def limit(self) -> float:
        return self.max_leverage

    def start(self, n_assets: int) -> None:
        self._state = _RiskState._make(
            [*np.zeros((2, n_assets)), *np.zeros((len(_RiskState._fields) - 2, 1))]
        )

    def advance(self, block: SizingBlock) -> Floats:
        return _scale_to_volatility(block, float(self.volatility), float(self.max_leverage), self._state)


@compile_kernel
def _scale_to_volatility(
    block: SizingBlock, volatility: float, max_leverage: float, state: _RiskState
) -> Floats:
    statistics = block.statistics
    assert statistics is not None
    targets = np.zeros(block.weights.shape)
    decision = 0
    for row in range(len(block.decides)):
        bar_years = statistics.bar_years[row]
        decay = 1 - 1 / max(RISK_WINDOW_YEARS / bar_years, MIN_RISK_WINDOW_BARS)
        if state.variance[0] > 0:
            unit_return = 0.0
            for asset in range(len(state.unit_weights)):
                unit_return += state.unit_weights[asset] * statistics.returns[row, asset]
            state.realized_sum[0] = decay * state.realized_sum[0] + unit_return**2 / bar_years
            state.predicted_sum[0] = decay * state.predicted_sum[0] + state.unit_variance[0]
        holding_count = 0
        if block.decides[row]:
            holding_count = _set_unit_weights(
                block.weights[decision], block.scores[decision], statistics.volatility[row], state
            )
        if state.variance[0] > 0 or state.bar_count[0] > 0:
            state.variance_sum[0] = decay * state.variance_sum[0] + state.variance[0]
            state.bar_count[0] = decay * state.bar_count[0] + 1
        if holding_count:
            _set_targets(
                state, _compute_scale(state, holding_count, volatility), max_leverage, targets[decision]
            )
        decision += block.decides[row]
    return targets


@compile_helper
def _set_unit_weights(weights: Floats, scores: Floats, volatility: Floats, state: _RiskState) -> int:
    """Set the unit and deferred weights and their variances. Return the number of holdings."""
    holding_count = 0
    volatility_sum = 0.0
    for asset in range(len(weights)):
        if weights[asset] * scores[asset] > 0 and volatility[asset] > 0:
            holding_count += 1
            volatility_sum += volatility[asset]
    low_volatility = LOW_VOLATILITY_RATIO * volatility_sum / max(holding_count, 1)
    variance = 0.0
    unit_variance = 0.0
    for asset in range(len(weights)):
        state.unit_weights[asset] = 0.0
        state.deferred_weights[asset] = 0.0
        if weights[asset] * scores[asset] > 0 and volatility[asset] > 0:
            # Cubed, so that the part that is not deferred falls to 0 with the volatility, and without a jump.
            share = min(volatility[asset] / low_volatility, 1.0) ** 3
            state.unit_weights[asset] = share * scores[asset] / volatility[asset]
            state.deferred_weights[asset] = (1 - share) * scores[asset] / volatility[asset]
            variance += scores[asset] ** 2
            unit_variance += (share * scores[asset]) ** 2
    state.variance[0] = variance
    state.unit_variance[0] = unit_variance
    return holding_count


@compile_helper
def _compute_scale(state: _RiskState, holding_count: int, volatility: float) -> float:
    """Divide `volatility` by the unit weights' usual risk, corrected for how far real returns exceeded it."""
    # Until returns show otherwise, the assets are taken to be somewhat correlated.
    prior_variance = PRIOR_BAR_COUNT * state.unit_variance[0]
    realized = state.realized_sum[0] + prior_variance * np.sqrt(holding_count)
    variance_ratio = realized / (state.predicted_sum[0] + prior_variance)
    usual_variance = max(state.variance_sum[0] / state.bar_count[0], state.variance[0] / MAX_RISK_MULTIPLE**2)
    return float(volatility / np.sqrt(variance_ratio * usual_variance))


@compile_helper
def _set_targets(state: _RiskState, scale: float, max_leverage: float, targets: Floats) -> None:
    """Scale the unit weights within `max_leverage`, and then the deferred weights within what is left."""
    unit_exposure = 0.0
    deferred_exposure = 0.0
    for asset in range(len(targets)):
        unit_exposure += abs(state.unit_weights[asset])
        deferred_exposure += abs(state.deferred_weights[asset])
    unit_scale = min(scale, max_leverage / unit_exposure)
    deferred_scale = 0.0
    if deferred_exposure > 0:
        deferred_scale = min(scale, max(max_leverage - unit_scale * unit_exposure, 0.0) / deferred_exposure)
    for asset in range(len(targets)):
        targets[asset] = (
            unit_scale * state.unit_weights[asset] + deferred_scale * state.deferred_weights[asset]
        )
