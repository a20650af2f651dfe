"""The rule that walks a user's estimator forward."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import KW_ONLY, dataclass, fields
from typing import Any

import numpy as np

from sp_strategy.core.arrays import Floats
from sp_strategy.core.errors import InputError, check_boolean, check_choice, check_count
from sp_strategy.core.rounds import Rounds
from sp_strategy.core.settings import format_settings
from sp_strategy.core.volatility import VolatilityState
from sp_strategy.rules.base import MoveRule
from sp_strategy.rules.features import ForecastBlock
from sp_strategy.rules.training_set import TrainingSet, build_features
from sp_strategy.rules.view_layout import LINEAR_VIEWS, View

MIN_TRAINING_ROWS = 100
MIN_REFIT_INTERVAL = 20
MAX_REFIT_INTERVAL = 250
MAX_HORIZON = 1000
_MAX_BATCH_CELLS = 4_000_000
"""The most feature values in one call to `predict`."""
_VIEWS_BY_NAME = {
    "all": LINEAR_VIEWS,
    "own": (View.OWN,),
    "across": (View.ACROSS,),
    "group": (View.WITHIN_GROUP,),
}


@dataclass(eq=False)
class Regressor(MoveRule):
    """Refits a scikit-learn-style estimator on the past alone, and scores its predictions.

    The estimator gets a row for each asset and round. The target is the mean move over `horizon` rounds, each
    in units of its volatility, so predictions are in the units of `ExpectedReturn`. A row is used only once
    its whole target is known. There is no score before the first fit, which needs 100 rows.

    Args:
        estimator: An object or class with `fit(X, y)` and `predict(X)`. Each fit uses an unfitted copy, in
            which any unset `random_state` is 0.
        refit_every: The number of rounds between fits. By default it is a quarter of the rounds so far, but
            from 20 to 250.
        horizon: The number of rounds in the target.
        views: The features: each signal against the asset's "own" past, ranked "across" the assets, ranked
            within its "group", or "all" three.
        demean: Whether to predict each move less the mean of all the assets' moves. This serves a portfolio
            that only ranks.
        max_rows: The most rows to fit on. The latest are kept.

    >>> class Mean:
    ...     def fit(self, X, y):
    ...         self.mean = y.mean()
    ...
    ...     def predict(self, X):
    ...         return np.full(len(X), self.mean)
    >>> from sp_strategy import compare, sample_prices
    >>> compare(sample_prices(), rules=Regressor(Mean(), horizon=5), engine="fast").featured
    'regressor:horizon=5'
    """

    estimator: Any
    refit_every: int | None = None
    horizon: int = 1
    _: KW_ONLY
    views: str = "all"
    demean: bool = False
    max_rows: int = 1_000_000
    forecasts_moves = True

    def __post_init__(self) -> None:
        if not all(callable(getattr(self.estimator, method, None)) for method in ("fit", "predict")):
            raise InputError(
                f"estimator is a {type(self.estimator).__name__}; give an object with fit(X, y) and "
                "predict(X), such as scikit-learn's Ridge()"
            )
        if hasattr(self.estimator, "predict_proba") or hasattr(self.estimator, "decision_function"):
            raise InputError("estimator is a classifier; give a regressor, since the target is a move's size")
        if self.refit_every is not None:
            check_count("refit_every", self.refit_every, 1)
        check_count("horizon", self.horizon, 1, MAX_HORIZON)
        check_count("max_rows", self.max_rows, MIN_TRAINING_ROWS)
        check_choice("views", str(self.views), _VIEWS_BY_NAME)
        check_boolean("demean", self.demean)

    @property
    def label(self) -> str:
        settings = {
            field.name: getattr(self, field.name)
            for field in fields(self)[1:]
            if getattr(self, field.name) != field.default
        }
        return f"{self.name}:{format_settings(settings)}".removesuffix(":")

    def begin(self, n_assets: int, directions: Mapping[str, float]) -> None:
        self._volatility = VolatilityState.create(n_assets)
        self._training_set: TrainingSet | None = None
        self._model: Any = None
        self._signal_weights = np.ones(len(directions))
        self._round_count = 0
        self._next_refit = 0

    def forecast(self, rounds: Rounds, weights: Floats) -> Floats:
        block = ForecastBlock.create(rounds, self._volatility)
        block.forecasts[:] = np.nan
        round_count, asset_count = rounds.moves.shape
        if self._training_set is None:
            self._training_set = self._create_training_set(rounds)
        max_batch_rounds = max(_MAX_BATCH_CELLS // max(asset_count * len(self._training_set.is_used), 1), 1)
        start = 0
        while start < round_count:
            # The moves that a round reveals are known before it is scored, so they join its fit.
            self._training_set.add_rounds(block, start, start + 1)
            if self._round_count == self._next_refit:
                self._refit(self._training_set)
            stop = min(start + self._next_refit - self._round_count, start + max_batch_rounds, round_count)
            if self._model is not None:
                self._predict(block, start, stop)
            self._training_set.add_rounds(block, start + 1, stop)
            weights[start % len(weights) : stop] = self._signal_weights
            self._round_count += stop - start
            start = stop
        return block.forecasts

    def _create_training_set(self, rounds: Rounds) -> TrainingSet:
        _, asset_count, signal_count = rounds.values.shape
        possible_views = LINEAR_VIEWS[: 1 + (asset_count > 1) + (len(np.unique(rounds.groups)) > 1)]
        self._views = np.array(
            [view for view in _VIEWS_BY_NAME[self.views] if view in possible_views], np.int64
        )
        if not len(self._views):
            raise InputError(f"views is {self.views}, but there is only one asset or group; use views=all")
        return TrainingSet(asset_count, signal_count, self._views, self.horizon, self.max_rows, self.demean)

    def _refit(self, training_set: TrainingSet) -> None:
        features, targets = training_set.get_observations()
        if len(targets) < MIN_TRAINING_ROWS or not features.size:
            self._next_refit += min(self.refit_every or MIN_REFIT_INTERVAL, MIN_REFIT_INTERVAL)
            return
        self._model = _clone_estimator(self.estimator)
        self._model.fit(features, targets)
        self._is_used = training_set.is_used.copy()
        self._signal_weights = self._read_signal_weights()
        default_interval = min(max(self._round_count // 4, MIN_REFIT_INTERVAL), MAX_REFIT_INTERVAL)
        self._next_refit += self.refit_every or default_interval

    def _read_signal_weights(self) -> Floats:
        """Return the model's coefficients or importances summed by signal, or ones if it has neither."""
        for attribute in ("coef_", "feature_importances_"):
            values = np.ravel(getattr(self._model, attribute, ()))
            if len(values) == self._is_used.sum():
                by_feature = np.zeros(len(self._is_used))
                by_feature[self._is_used] = values
                return by_feature.reshape(len(self._views), -1).sum(axis=0)
        return np.ones(len(self._signal_weights))

    def _predict(self, block: ForecastBlock, start: int, stop: int) -> None:
        first_row = len(block.has_ballots) - len(block.forecasts) + start
        has_ballots = block.has_ballots[first_row : first_row + stop - start]
        offsets, assets = np.nonzero(has_ballots)
        if not len(assets):
            return
        features = build_features(block.rounds, first_row + offsets, assets.copy(), self._views)
        if not self._is_used.all():
            features = features.compress(self._is_used, axis=1)
        predictions = np.asarray(self._model.predict(features), float).ravel()
        if len(predictions) != len(features) or not np.isfinite(predictions).all():
            raise InputError(
                f"{type(self._model).__name__}.predict must return one finite number for each of its "
                f"{len(features):,} rows; fix the estimator"
            )
        block.forecasts[start:stop][has_ballots] = predictions


def _clone_estimator(estimator: Any) -> Any:
    """Return a copy of `estimator` that is seeded and, if it follows scikit-learn's protocol, unfitted."""
    if isinstance(estimator, type):
        clone = estimator()
    elif hasattr(estimator, "__sklearn_clone__"):
        clone = estimator.__sklearn_clone__()
    else:
        clone = deepcopy(estimator)
    if hasattr(clone, "get_params") and hasattr(clone, "set_params"):
        parameters = clone.get_params()
        unseeded = [key for key in parameters if key.endswith("random_state") and parameters[key] is None]
        clone.set_params(**dict.fromkeys(unseeded, 0))
    return clone
