"""The usual alternatives to `expected-return`, as rules that the same sizings and portfolios then trade."""

import numpy as np
lazy from lightgbm import LGBMRegressor
lazy from sklearn.linear_model import RidgeCV

import sp_strategy as sp


class Replay(sp.MoveRule):
    """Gives scores that were computed earlier.

    Args:
        name: The rule's name.
        scores: Decisions x assets.
    """

    def __init__(self, name, scores):
        self._name = name
        self._scores = np.asarray(scores, float)

    @property
    def name(self):
        return self._name

    def begin(self, n_assets, directions):
        self._round_count = 0

    def forecast(self, rounds, weights):
        start = self._round_count
        self._round_count += len(rounds.moves)
        return self._scores[start : self._round_count]


class MoveReplay(Replay):
    """A `Replay` of expected moves."""

    forecasts_moves = True


def create_ridge():
    return RidgeCV(np.logspace(0, 7, 15))


def create_boosted_trees(leaf_count=4, learning_rate=0.02, min_leaf_size=100):
    """Return shallow trees that learn slowly, as weak signals need. LightGBM's defaults fit the noise."""
    return LGBMRegressor(
        n_estimators=100,
        learning_rate=learning_rate,
        num_leaves=leaf_count,
        min_child_samples=min_leaf_size,
        n_jobs=1,
        verbose=-1,
    )


def create_timing_peers(refit_every):
    """Return peers by name that regress each move on the signals against their own past."""
    estimators = {"ridge": create_ridge(), "lightgbm": create_boosted_trees()}
    return {name: sp.Regressor(estimator, refit_every, views="own") for name, estimator in estimators.items()}


def create_ranking_peers(refit_every):
    """Return peers by name that regress each move less the mean on the signals' ranks across assets."""
    estimators = {"ridge": create_ridge(), "lightgbm": create_boosted_trees(8, 0.03, 200)}
    return {
        name: sp.Regressor(estimator, refit_every, views="across", demean=True)
        for name, estimator in estimators.items()
    }
