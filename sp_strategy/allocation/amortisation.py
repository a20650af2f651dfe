"""Fitting trades that last many rounds into one round's problem, by how long the scores last."""

from typing import NamedTuple

import numpy as np

from sp_strategy.allocation.calibration import get_window_weight
from sp_strategy.core.arrays import Floats, Ints, compile_helper, compile_kernel

MAX_HOLDING_YEARS = 5.0
"""Even constant scores must repay a trade's cost within this time."""
_MAX_REVERSAL = 0.499


class _ScoreChanges(NamedTuple):
    """The recent changes of some scores. The first two are by asset; the rest are arrays of one.

    Attributes:
        last_scores: The scores of the last round, or NaN for an asset that had none.
        last_changes: Their changes since the round before.
        round_count: The number of rounds since the first score other than 0.
        mean_square: The recent mean, over assets and rounds, of the scores' squares.
        mean_squared_change: The same of their changes' squares.
        mean_change_product: The same of the products of consecutive changes.
    """

    last_scores: Floats
    last_changes: Floats
    round_count: Floats
    mean_square: Floats
    mean_squared_change: Floats
    mean_change_product: Floats

    @classmethod
    def create(cls, asset_count: int) -> _ScoreChanges:
        return cls(np.full(asset_count, np.nan), np.zeros(asset_count), *np.zeros((4, 1)))


class CostAmortiser:
    """Spreads each trade's cost over the rounds that its holding will last, and with it any short-lived gain.

    Args:
        asset_count: The number of assets.
    """

    def __init__(self, asset_count: int) -> None:
        self._scores = _ScoreChanges.create(asset_count)
        self._aims = _ScoreChanges.create(asset_count)
        self._lasting_scores = np.zeros(asset_count)

    def amortise(
        self, assets: Ints, scores: Floats, costs: Floats, return_units: Floats, round_years: float
    ) -> tuple[Floats, Floats]:
        """Return the expected returns and the trading costs of one round's problem, both at yearly rates.

        Args:
            assets: The indices of the assets that may be held.
            scores: Their scores. Call this once for each decision.
            costs: The cost of an order in each, as a share of its value.
            return_units: The yearly expected return of each, for a score of 1.
            round_years: The mean length of a round in years.
        """
        round_costs = costs / round_years
        cost_powers = np.cbrt(round_costs / np.maximum(return_units, 1e-100)) ** 2
        _observe_scores(self._scores, assets, scores, round_years)
        aims = _discount_transient_scores(
            self._scores, assets, scores, cost_powers, round_years, self._lasting_scores
        )
        _observe_scores(self._aims, assets, aims, round_years)
        return aims * return_units, round_costs * _compute_cost_shares(self._aims, cost_powers, round_years)


@compile_kernel
def _observe_scores(changes: _ScoreChanges, assets: Ints, scores: Floats, round_years: float) -> None:
    """Add one round's `scores` of some `assets` to `changes`."""
    change_count = squares = squared_changes = products = 0.0
    for index, asset in enumerate(assets):
        change = scores[index] - changes.last_scores[asset]
        if np.isnan(change):
            change = 0.0
        else:
            change_count += 1
        squares += scores[index] ** 2
        squared_changes += change**2
        products += change * changes.last_changes[asset]
        changes.last_changes[asset] = change
    _scatter(changes.last_scores, assets, scores, np.nan)
    if change_count and (changes.round_count[0] or squares):
        changes.round_count[0] += 1
        weight = get_window_weight(changes.round_count[0], round_years)
        changes.mean_square[0] += weight * (squares / len(scores) - changes.mean_square[0])
        changes.mean_squared_change[0] += weight * (
            squared_changes / change_count - changes.mean_squared_change[0]
        )
        changes.mean_change_product[0] += weight * (products / change_count - changes.mean_change_product[0])


@compile_kernel
def _discount_transient_scores(
    changes: _ScoreChanges,
    assets: Ints,
    scores: Floats,
    cost_powers: Floats,
    round_years: float,
    lasting_scores: Floats,
) -> Floats:
    """Return the lasting part of the `scores`, which updates `lasting_scores`, plus a share of the rest."""
    smoothing = _estimate_smoothing(changes)
    shares = _compute_cost_shares(changes, cost_powers, round_years)
    lasting = np.empty(len(assets))
    aims = np.empty(len(assets))
    for index, asset in enumerate(assets):
        lasting[index] = scores[index] + smoothing * (lasting_scores[asset] - scores[index])
        aims[index] = lasting[index] + shares[index] * (scores[index] - lasting[index])
    _scatter(lasting_scores, assets, lasting, 0.0)
    return aims


@compile_helper
def _estimate_smoothing(changes: _ScoreChanges) -> float:
    """Return the weight of the past in the exponential mean that best separates the scores' lasting part.

    For a random walk plus noise, the weight `w` gives the changes an autocorrelation of `-w / (1 + w^2)`.
    """
    if changes.mean_change_product[0] >= 0 or not changes.mean_squared_change[0]:
        return 0.0
    reversal = min(-changes.mean_change_product[0] / changes.mean_squared_change[0], _MAX_REVERSAL)
    return float(2 * reversal / (1 + np.sqrt(1 - 4 * reversal**2)))


@compile_kernel
def _compute_cost_shares(changes: _ScoreChanges, cost_powers: Floats, round_years: float) -> Floats:
    """Return the share of each cost that one round must bear. `cost_powers` are `c^(2/3)`.

    With `c` the cost in the scores' units and `s` the standard deviation of a score's change, the share is
    `1 / (1 + (c / s)^(2/3) / 1.5^(1/3))`. The amortised cost then tends to `c` where that is small, and
    elsewhere to `(1.5 c s^2)^(1/3)`, the optimal no-trade band in continuous time. The share is at least that
    of a score which decays in a round, as the trade would otherwise never repay its cost.
    """
    decay = 1.0
    factor = 0.0
    if changes.mean_square[0]:
        decay = changes.mean_squared_change[0] / (2 * changes.mean_square[0])
        decay = min(max(decay, round_years / MAX_HOLDING_YEARS), 1.0)
        factor = (1.5 * 2 * decay * changes.mean_square[0]) ** (-1 / 3)
    shares = np.empty(len(cost_powers))
    for index in range(len(shares)):
        shares[index] = max(1 / (1 + factor * cost_powers[index]), decay)
    return shares


@compile_helper
def _scatter(by_asset: Floats, assets: Ints, values: Floats, fill_value: float) -> None:
    """Set `by_asset` to the `values` at the indices `assets`, and to `fill_value` elsewhere."""
    for asset in range(len(by_asset)):
        by_asset[asset] = fill_value
    for index, asset in enumerate(assets):
        by_asset[asset] = values[index]
