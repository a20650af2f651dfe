import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge

import sp_strategy as sp
from sp_strategy.rules.registry import as_rule, select_rules
from tests.edges import wander
from tests.markets import create_runner, random_walk

BAR_COUNT = 300


class Recorder:
    """Predicts zero, and appends each fit's features and targets to the class's `fits`."""

    fits = []  # noqa: RUF012

    def fit(self, features, targets):
        self.fits.append((features, targets))

    def predict(self, features):
        return np.zeros(len(features))


def compute_scores(rule, prices, signals, **options):
    return create_runner(sp.SignalExperts(signals), prices, **options).compute_forecasts([rule])[0].scores


def record_fits(prices, signals, **settings):
    Recorder.fits.clear()
    compute_scores(sp.Regressor(Recorder(), **settings), prices, signals)
    return list(Recorder.fits)


def create_universe(asset_count=4, edge=0.0):
    random = np.random.default_rng(0)
    dates = pd.bdate_range("2000", periods=BAR_COUNT)
    names = list("abcdefghij")[:asset_count]
    signal = wander(random, BAR_COUNT, asset_count, 0.95)
    moves = 0.01 * (edge * signal + random.normal(size=signal.shape))
    closes = np.vstack([np.ones(asset_count), np.cumprod(1 + moves, axis=0)[:-1]])
    return pd.DataFrame(closes, dates, names), {"x": pd.DataFrame(signal, dates, names)}


@pytest.mark.parametrize("fill", ["open", "close"])
@pytest.mark.parametrize("horizon", [1, 5])
def test_no_score_depends_on_a_later_price(fill, horizon):
    prices = {name: random_walk(120, seed) for seed, name in enumerate("abc")}
    values = np.random.default_rng(0).normal(size=(120, 3))
    signals = {"x": pd.DataFrame(values, prices["a"].index, list(prices))}
    rule = sp.Regressor(Ridge(), refit_every=1, horizon=horizon)
    scores = compute_scores(rule, prices, signals, fill=fill)
    prices["b"].iloc[80:, :4] *= 1.05
    changed = compute_scores(rule, prices, signals, fill=fill)
    assert np.flatnonzero(np.abs(scores - changed)[:, 0] > 0)[0] == 80


def test_a_target_is_the_mean_of_the_scaled_moves_over_the_horizon():
    closes, signals = create_universe(1)
    features, targets = record_fits(closes, signals, refit_every=1)[-1]
    long_features, long_targets = record_fits(closes, signals, refit_every=1, horizon=5)[-1]
    np.testing.assert_array_equal(long_features, features[:-4])
    np.testing.assert_allclose(long_targets, np.convolve(targets, np.full(5, 0.2), "valid"), atol=1e-12)


def test_it_refits_on_schedule_and_keeps_the_latest_rows():
    fits = record_fits(*create_universe(), refit_every=50)
    assert set(np.diff([len(targets) for _, targets in fits])) == {50 * 4}
    for (_, all_targets), (_, targets) in zip(
        fits, record_fits(*create_universe(), refit_every=50, max_rows=100), strict=True
    ):
        np.testing.assert_array_equal(targets, all_targets[-100:])


def test_demeaned_targets_sum_to_zero_in_each_round():
    features, targets = record_fits(*create_universe(), views="across", demean=True)[-1]
    assert features.shape[1] == 1 and targets.std() > 0.5
    np.testing.assert_allclose(targets.reshape(-1, 4).sum(axis=1), 0, atol=1e-12)


@pytest.mark.parametrize("horizon", [1, 3])
def test_it_forecasts_one_rounds_move_in_units_of_volatility(horizon):
    closes, signals = create_universe(10, edge=0.3)
    scores = compute_scores(sp.Regressor(LinearRegression, horizon=horizon), closes, signals)[-50:]
    slope = np.polyfit(signals["x"].to_numpy()[-50:].ravel(), scores.ravel(), 1)[0]
    assert slope == pytest.approx(0.3, rel=0.3)


def test_the_experts_weights_are_the_models_coefficients():
    closes, signals = create_universe(10, edge=-0.3)
    signals["noise"] = signals["x"].apply(np.random.default_rng(0).permutation)
    experts = sp.compare(
        closes, sp.SignalExperts(signals), sp.Regressor(Ridge()), portfolio="equal"
    ).experts()
    assert experts.loc["x", "weight"] > 0.8 and experts.loc["x", "sign"] == -1


def test_each_run_is_seeded_and_ignores_an_earlier_fit():
    closes, signals = create_universe()
    estimator = ExtraTreesRegressor(2, max_depth=2, warm_start=True)
    expected = compute_scores(sp.Regressor(estimator, refit_every=200), closes, signals)
    estimator.fit(np.ones((5, 2)), np.arange(5))
    np.testing.assert_array_equal(compute_scores(sp.Regressor(estimator, 200), closes, signals), expected)


def test_an_estimator_is_a_rule_in_python_and_in_a_file(tmp_path):
    path = tmp_path / "ridge_models.py"
    path.write_text(
        "import sp_strategy as sp\nfrom sklearn.linear_model import Ridge\n"
        "model = Ridge(alpha=7)\nrule = sp.Regressor(model, horizon=2)\n"
    )
    rule = as_rule(f"{path}:model:horizon=5,refit_every=30")
    assert (rule.estimator.alpha, rule.horizon, rule.refit_every) == (7, 5, 30)
    assert as_rule(f"{path}:rule").label == "regressor:horizon=2"
    assert list(select_rules([f"{path}:model", f"{path}:Ridge", Ridge()], ())) == [
        "regressor",
        "regressor'",
        "regressor''",
    ]
    with pytest.raises(sp.InputError, match="did you mean 'horizon'"):
        as_rule(f"{path}:model:horizn=5")


@pytest.mark.parametrize(
    ("create_rule", "message"),
    [
        (lambda: sp.Regressor("ridge"), "fit"),
        (lambda: sp.Regressor(LogisticRegression()), "classifier"),
        (lambda: sp.Regressor(Ridge(), horizon=0), "horizon"),
        (lambda: sp.Regressor(Ridge(), refit_every=2.5), "refit_every"),
        (lambda: sp.Regressor(Ridge(), views="sector"), "views"),
        (lambda: sp.Regressor(Ridge(), views="group"), "only one asset or group"),
        (lambda: as_rule("regressor"), "FILE.py:NAME"),
        (lambda: select_rules(5, ()), "not a rule"),
    ],
)
def test_bad_input_is_refused(create_rule, message):
    with pytest.raises(sp.InputError, match=message):
        compute_scores(create_rule(), *create_universe())


def test_a_prediction_that_is_not_a_number_is_refused():
    class Broken(Recorder):
        def predict(self, features):
            return np.full(len(features), np.nan)

    with pytest.raises(sp.InputError, match="one finite number"):
        compute_scores(sp.Regressor(Broken()), *create_universe())
