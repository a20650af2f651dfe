"""The part of `expected-return`'s forecast that ranks the assets."""

from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from sp_strategy.core.arrays import Floats, Ints, compile_helper, compile_kernel
from sp_strategy.core.risk_model import Correlations, FactorRiskModel
from sp_strategy.core.rounds import NO_ROW
from sp_strategy.core.threads import map_in_threads
from sp_strategy.rules.features import ForecastBlock
from sp_strategy.rules.least_squares import RunningSums, add_cross_section
from sp_strategy.rules.regression import GRAM_BLOCK_WIDTH, PRIOR_PSEUDO_COUNT
from sp_strategy.rules.set_shrinkage import (
    EFFECT_SIZES,
    SetEvidence,
    SetPrior,
    build_size_weights,
    update_set_slopes,
)
from sp_strategy.rules.view_layout import (
    ALL_GROUPS,
    LINEAR_VIEWS,
    Family,
    LayoutBuilder,
    View,
    ViewLayout,
    compute_views,
    select_features,
)

MAX_TRAINING_MOVE = 5.0
"""Scaled moves are clipped to this size, so that no one asset's jump dominates a round."""
MAX_REFIT_INTERVAL = 100
REFIT_GROWTH = 50
"""Up to `MAX_REFIT_INTERVAL`, a fit is due when the rounds have grown by one part in this many."""
TRANSIENT_HALF_LIFE_YEARS = 3.0
RISK_SAMPLES_PER_YEAR = 52
"""Of more frequent rounds, the risk model gets only a sample, since it would take most of the time."""
MIN_INFORMATION = 0.25
"""A floor on a feature's x'x per round over its noise, which bounds the slope of a rare feature."""
BLEND_PRIOR_MEANS = np.array([0.15, 0.3, 0.1])
"""The yearly Sharpe ratio expected of each of the blend's `LINEAR_VIEWS`."""
_PART_COUNT = 4
"""Rounds are assigned round-robin to this many partial sums, so results do not depend on the thread count."""
_MIN_THREADED_CELLS = 500_000

# By family: the initial weights of the effect sizes, and the number of sets that they count as.
_PERSISTENT_PRIOR = {
    Family.BLEND: (1.0 * (EFFECT_SIZES == 0.4), 1.0),
    Family.LINEAR: (build_size_weights(0.3, 1.0), 4.0),
    Family.SQUARED: (build_size_weights(0.95, 1.0), 20.0),
    Family.BY_GROUP: (build_size_weights(0.3, 1.0), 4.0),
}
_TRANSIENT_PRIOR = {
    Family.BLEND: (1.0 * (EFFECT_SIZES == 0.0), 1.0),
    Family.LINEAR: (build_size_weights(0.7, 0.5), 10.0),
    Family.SQUARED: (build_size_weights(0.99, 0.5), 10.0),
    Family.BY_GROUP: (build_size_weights(0.7, 0.5), 10.0),
}


class SignalCounts(NamedTuple):
    """What decides the features: the arguments of `LayoutBuilder.extend`, as running counts."""

    specific_counts: Ints
    shared_counts: Ints
    group_counts: Ints


class FittedModel(NamedTuple):
    """What stays constant from one fit to the next.

    Attributes:
        layout: The features.
        directions: Each signal's known sign or 0, scaled so that the blend of independent signals has a
            variance of 1.
        persistent_slopes: By feature, the slopes fitted to all the past.
        slopes: Those plus the transient slopes.
        correlations: The risk model.
    """

    layout: ViewLayout
    directions: Floats
    persistent_slopes: Floats
    slopes: Floats
    correlations: Correlations


class _Component:
    """The persistent or the transient part of the slopes, with the sums that it is fitted to."""

    def __init__(self, prior: SetPrior) -> None:
        self.prior = prior
        self.gram = np.zeros((0, 0))
        self.products = np.zeros(0)
        self.slopes = np.zeros(0)

    def resize(self, gram_shape: tuple[int, int]) -> None:
        """Append features that have no data, up to a Gram matrix of `gram_shape`."""
        self.gram = _pad(self.gram, gram_shape)
        self.products = _pad(self.products, gram_shape[:1])
        self.slopes = _pad(self.slopes, gram_shape[:1])

    def refit(
        self, layout: ViewLayout, base_slopes: Floats, noise_variances: Floats, units: Floats
    ) -> Floats:
        """Fit what `base_slopes` leave unexplained, and return the sum of the two."""
        products = self.products - _multiply_gram(self.gram, base_slopes, layout)
        update_set_slopes(
            layout, SetEvidence(self.gram, products, noise_variances, units), self.prior, self.slopes
        )
        return base_slopes + self.slopes


class CrossSectionModel:
    """Regresses the assets' scaled moves on views of their signals, by generalised least squares.

    Call `refit` whenever `rounds_until_refit` is 0, and `advance` for at most that many rounds.

    Args:
        directions: Each signal's known sign, or 0.
        groups: Each asset's group.

    Attributes:
        rounds_until_refit: The number of rounds for which the current fit stands.
    """

    def __init__(self, directions: Floats, groups: Ints) -> None:
        group_count = int(groups.max()) + 1
        self._directions = directions
        self._layout_builder = LayoutBuilder(directions, group_count)
        self._counts = SignalCounts._make(
            np.zeros(size, np.int64) for size in (len(directions), len(directions), group_count)
        )
        self._risk_model = FactorRiskModel(groups)
        self._persistent = _Component(SetPrior.create(_PERSISTENT_PRIOR))
        self._transient = _Component(SetPrior.create(_TRANSIENT_PRIOR))
        self._new_sums = RunningSums(np.zeros((_PART_COUNT, 0, 0)), *np.zeros((2, _PART_COUNT, 0)))
        self._set_round_counts = np.zeros(0)
        self._fitted: FittedModel | None = None
        self._risk_stride = 1
        self._round_count = 0
        self._new_round_count = 0
        self._new_training_count = 0
        self.rounds_until_refit = 0

    def advance(self, block: ForecastBlock, start: int, stop: int) -> None:
        """Train on rounds `start` to `stop` of `block`, and write their relative forecasts into it."""
        cell_count = (stop - start) * block.forecasts.shape[1] * len(self._persistent.slopes)
        is_large = cell_count > _MIN_THREADED_CELLS
        offsets = range(min(stop - start, _PART_COUNT))
        self._new_training_count += sum(
            map_in_threads(partial(self._advance_part, block, start, stop), offsets, is_large)
        )
        _count_signals(self._counts, block, start, stop)
        first_sample = start + -(self._round_count + self._new_round_count) % self._risk_stride
        samples = slice(first_sample, stop, self._risk_stride)
        self._risk_model.update(block.scaled_moves[samples], block.rounds.years[samples] * self._risk_stride)
        self._new_round_count += stop - start
        self.rounds_until_refit -= stop - start

    def refit(self, block: ForecastBlock, next_round: int) -> None:
        """Update the slopes with the rounds since the last fit.

        Args:
            block: The current block.
            next_round: The round that is forecast next. Its signals count toward the choice of features.
        """
        row = next_round - len(block.forecasts)
        years_per_round = block.rounds.years[next_round]
        asset_count = int(block.has_ballots[row].sum())
        _count_signals(self._counts, block, next_round, next_round + 1)
        self._merge_new_sums(years_per_round)
        self._layout_builder.extend(*self._counts)
        layout = self._layout_builder.layout
        self._resize(layout)
        noise_variances, unit_slopes = self._estimate_scales(layout, asset_count, years_per_round)
        directions = self._directions * (self._counts.specific_counts > 0)
        prior_means = np.zeros(len(layout.signals))
        prior_means[: len(LINEAR_VIEWS)] = BLEND_PRIOR_MEANS * unit_slopes[0]
        persistent_slopes = self._persistent.refit(layout, prior_means, noise_variances, unit_slopes)
        self._fitted = FittedModel(
            layout=layout,
            directions=directions / np.sqrt(np.maximum(np.count_nonzero(directions), 1)),
            persistent_slopes=persistent_slopes,
            slopes=self._transient.refit(layout, persistent_slopes, noise_variances, unit_slopes),
            correlations=self._risk_model.correlations,
        )
        # Short histories are not sampled, as the first fits need their rows.
        stride = min(1 / (RISK_SAMPLES_PER_YEAR * years_per_round), self._round_count / RISK_SAMPLES_PER_YEAR)
        self._risk_stride = max(round(stride), 1)
        self.rounds_until_refit = min(self._round_count // REFIT_GROWTH + 1, MAX_REFIT_INTERVAL)

    def compute_own_slopes(self, factors: Floats) -> Floats:
        """Return signals x 2: each signal's slopes, as if on its own value and its square alone.

        Args:
            factors: By signal, the market model's `FeatureScales.factors`; 0 gives slopes of 0.
        """
        assert self._fitted is not None
        fitted = self._fitted
        return _project_on_own_views(fitted.layout, self._persistent.gram, fitted.persistent_slopes, factors)

    def compute_signal_effects(self) -> Floats:
        """Return signals x 2: the sum of each signal's linear slopes, and the size of its other effects."""
        assert self._fitted is not None
        layout = self._fitted.layout
        slopes = self._fitted.slopes
        is_for_all = layout.groups == ALL_GROUPS
        is_linear = is_for_all & (layout.views <= View.WITHIN_GROUP)
        asset_shares = np.where(is_for_all, 1, 1 / np.maximum(np.count_nonzero(self._counts.group_counts), 1))
        size = len(self._directions) + 1
        linear = np.bincount(layout.signals, slopes * is_linear, size)
        other = np.bincount(layout.signals, slopes**2 * asset_shares * ~is_linear, size)
        return np.column_stack([linear[:-1] + linear[-1] * self._fitted.directions, np.sqrt(other[:-1])])

    def _advance_part(self, block: ForecastBlock, start: int, stop: int, offset: int) -> int:
        """Process every `_PART_COUNT`th round from `start + offset`, and return the number that trained."""
        assert self._fitted is not None
        part = (self._new_round_count + offset) % _PART_COUNT
        sums = RunningSums._make(array[part] for array in self._new_sums)
        return _advance_rounds(self._fitted, sums, block, start + offset, stop)

    def _merge_new_sums(self, years_per_round: float) -> None:
        if self._fitted is None:
            return
        sums = RunningSums._make(array.sum(axis=0) for array in self._new_sums)
        layout = self._fitted.layout
        products = sums.gradients + _multiply_gram(sums.gram, self._fitted.persistent_slopes, layout)
        decay = 0.5 ** (self._new_round_count * years_per_round / TRANSIENT_HALF_LIFE_YEARS)
        self._transient.gram *= decay
        self._transient.products *= decay
        for component in (self._persistent, self._transient):
            component.gram += sums.gram
            component.products += products
        has_data = np.add.reduceat(_get_diagonal(sums.gram, layout), layout.set_bounds[:-1]) > 0
        self._set_round_counts += self._new_training_count * has_data
        self._new_sums.gram[:] = 0.0
        self._new_sums.gradients[:] = 0.0
        self._round_count += self._new_round_count
        self._new_round_count = 0
        self._new_training_count = 0

    def _resize(self, layout: ViewLayout) -> None:
        feature_count = len(layout.signals)
        if feature_count == len(self._persistent.slopes):
            return
        gram_shape = feature_count, min(feature_count, GRAM_BLOCK_WIDTH)
        self._persistent.resize(gram_shape)
        self._transient.resize(gram_shape)
        self._new_sums = RunningSums._make(
            _pad(array, (_PART_COUNT, *gram_shape)[: array.ndim]) for array in self._new_sums
        )
        self._set_round_counts = _pad(self._set_round_counts, layout.families.shape)

    def _estimate_scales(
        self, layout: ViewLayout, asset_count: int, years_per_round: float
    ) -> tuple[Floats, Floats]:
        """Return each set's noise variance per unit of x'x, and its slope for a yearly Sharpe ratio of 1."""
        diagonal = _get_diagonal(self._persistent.gram, layout)
        set_starts = layout.set_bounds[:-1]
        sums_of_squares = np.add.reduceat(diagonal, set_starts)
        observed_counts = np.maximum(np.add.reduceat(diagonal > 0, set_starts, dtype=float), 1)
        round_counts = self._set_round_counts
        # The variance of whole rounds' gradients includes any common risk that the risk model misses.
        squared_gradients = self._new_sums.squared_gradients.sum(axis=0)
        observed = np.add.reduceat(squared_gradients, set_starts) / (sums_of_squares + 1e-12)
        noise_variances = (observed * round_counts + PRIOR_PSEUDO_COUNT) / (round_counts + PRIOR_PSEUDO_COUNT)
        total_information = sums_of_squares / observed_counts / noise_variances + asset_count / 2
        information = np.maximum(total_information / (round_counts + 1), MIN_INFORMATION)
        return noise_variances, np.sqrt(years_per_round / information)


def _pad(array: Floats, shape: tuple[int, ...]) -> Floats:
    """Return `array` with zeros appended, up to `shape`."""
    return np.pad(array, [(0, size - old_size) for size, old_size in zip(shape, array.shape, strict=True)])


def _get_diagonal(gram: Floats, layout: ViewLayout) -> Floats:
    """Return the diagonal of a block-diagonal `gram`."""
    return np.concatenate([gram[start:stop].diagonal() for start, stop in pairwise(layout.partition_bounds)])


def _multiply_gram(gram: Floats, vector: Floats, layout: ViewLayout) -> Floats:
    """Return the product of a block-diagonal `gram` and a `vector`."""
    return np.concatenate(
        [
            gram[start:stop, : stop - start] @ vector[start:stop]
            for start, stop in pairwise(layout.partition_bounds)
        ]
    )


@compile_kernel
def _project_on_own_views(layout: ViewLayout, gram: Floats, slopes: Floats, factors: Floats) -> Floats:
    """Regress the forecast of each linear or squared set on its first feature, which is the own view."""
    own_slopes = np.zeros((len(factors), 2))
    partition = 0
    for index, family in enumerate(layout.families):
        start = layout.set_bounds[index]
        if start >= layout.partition_bounds[partition + 1]:
            partition += 1
        if family != Family.LINEAR.value and family != Family.SQUARED.value:
            continue
        signal = layout.signals[start]
        power = 1 + (family == Family.SQUARED.value)
        products = gram[start, start - layout.partition_bounds[partition] :]
        divisor = products[0] * factors[signal] ** power
        if divisor > 0:
            for i in range(layout.set_bounds[index + 1] - start):
                # An own view that hardly differs between the assets would give an unbounded coefficient.
                coefficient = min(max(products[i] / divisor, -1.0), 1.0)
                own_slopes[signal, power - 1] += coefficient * slopes[start + i]
    return own_slopes


@compile_kernel
def _advance_rounds(
    model: FittedModel, sums: RunningSums, block: ForecastBlock, start: int, stop: int
) -> int:
    """Train on and forecast one part's rounds from `start` to `stop`, and return the number that trained."""
    rounds = block.rounds
    asset_count = len(rounds.groups)
    first_row = len(rounds.values) - len(rounds.moves)
    views = np.zeros((len(model.directions) + 1, View.ACROSS_SQUARED.value + 1))
    features = np.empty((asset_count, len(model.slopes)))
    residuals = np.empty(asset_count)
    assets = np.empty(asset_count, np.int64)
    training_count = 0
    for t in range(start, stop, _PART_COUNT):
        count = 0
        for asset in range(asset_count):
            row = rounds.taught[t, asset]
            move = block.scaled_moves[t, asset]
            if row == NO_ROW or np.isnan(move) or not block.has_ballots[row, asset]:
                continue
            compute_views(rounds, row, asset, model.directions, views)
            select_features(model.layout, views, rounds.groups[asset], features[count])
            move = min(max(move, -MAX_TRAINING_MOVE), MAX_TRAINING_MOVE)
            residuals[count] = move - _compute_dot(features[count], model.persistent_slopes)
            assets[count] = asset
            count += 1
        if count > 1:
            training_count += 1
            add_cross_section(
                sums,
                features[:count],
                residuals[:count],
                assets[:count],
                rounds.groups,
                model.correlations,
                model.layout.partition_bounds,
            )
        for asset in range(asset_count):
            if block.has_ballots[first_row + t, asset]:
                compute_views(rounds, first_row + t, asset, model.directions, views)
                select_features(model.layout, views, rounds.groups[asset], features[0])
                block.forecasts[t, asset] = _compute_dot(features[0], model.slopes)
    return training_count


@compile_helper
def _compute_dot(left: Floats, right: Floats) -> float:
    total = 0.0
    for j in range(len(left)):
        total += left[j] * right[j]
    return total


@compile_kernel
def _count_signals(counts: SignalCounts, block: ForecastBlock, start: int, stop: int) -> None:
    for t in range(start, stop):
        _count_row_signals(counts, block, len(block.has_ballots) - len(block.forecasts) + t)


@compile_helper
def _count_row_signals(counts: SignalCounts, block: ForecastBlock, row: int) -> None:
    """Count each signal in `row` as specific to some assets, as shared by all, or as neither if absent."""
    rounds = block.rounds
    for asset, group in enumerate(rounds.groups):
        counts.group_counts[group] += block.has_ballots[row, asset]
    for signal in range(len(counts.shared_counts)):
        value_count = 0
        is_missing = False
        is_ranked = False
        for asset in range(len(rounds.groups)):
            if not block.has_ballots[row, asset]:
                continue
            if not np.isnan(rounds.ranks[row, asset, signal]):
                is_ranked = True
                break
            value_count += not np.isnan(rounds.values[row, asset, signal])
            is_missing |= np.isnan(rounds.signals[row, asset, signal])
        if is_ranked or (value_count and is_missing):
            counts.specific_counts[signal] += 1
        elif value_count > 1:
            counts.shared_counts[signal] += 1
