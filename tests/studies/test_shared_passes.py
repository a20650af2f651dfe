"""The shortcuts that save a pass over the data change no result."""

import numpy as np
import pandas as pd
import pytest

import sp_strategy as sp
from sp_strategy.evidence.panel import PanelRecord
from sp_strategy.inputs.targets import are_clean_targets
from sp_strategy.pipeline.scoring import ScoringStage

UNIVERSE = sp.simulate_universe(stock_count=10, day_count=300)


def run_comparison():
    experts = sp.SignalExperts(UNIVERSE.signals)
    return sp.compare(UNIVERSE.prices, experts, ["majority", "expected-return"], portfolio="top:n=2")


def test_the_record_from_the_first_pass_equals_that_of_a_separate_pass():
    result = run_comparison()
    expected = PanelRecord(result.study.runner)
    expected.run_rules([sp.ExpectedReturn()])
    pd.testing.assert_frame_equal(result.experts(), expected.table)
    pd.testing.assert_frame_equal(result.weights(signed=True), expected.signed)


def test_a_report_takes_one_more_pass_and_has_the_results_of_separate_ones(monkeypatch):
    expected = run_comparison()
    expected_tables = [expected.diagnostics().table, expected.attribution(by="signal")]
    result = run_comparison()
    stages = set()
    advance = ScoringStage.advance
    monkeypatch.setattr(ScoringStage, "advance", lambda self, *args: stages.add(self) or advance(self, *args))
    tables = [result.compute_report_diagnostics("expected-return").table, result.attribution(by="signal")]
    assert len(stages) == 1
    for table, expected_table in zip(tables, expected_tables, strict=True):
        pd.testing.assert_frame_equal(table, expected_table)


def test_an_estimator_is_not_fitted_again_for_its_record():
    row_counts = []

    class Estimator:
        def fit(self, features, targets):
            row_counts.append(len(targets))

        def predict(self, features):
            return np.ones(len(features))

    result = sp.compare(sp.sample_prices().tail(300), rules=sp.Regressor(Estimator()), engine="fast")
    fit_count = len(row_counts)
    result.experts()
    assert len(row_counts) == fit_count > 0


def test_plain_targets_trade_as_loaded_ones_do():
    prices = UNIVERSE.prices
    weights = np.random.default_rng(0).normal(0, 0.1, prices.shape)
    targets = pd.DataFrame(weights, prices.index, prices.columns)
    assert are_clean_targets(targets)
    expected = sp.backtest_targets(prices, targets.iloc[:, ::-1]).wealth
    pd.testing.assert_frame_equal(sp.backtest_targets(prices, targets).wealth, expected)


@pytest.mark.parametrize(("weight", "message"), [(10.0, "per cent"), (np.inf, "infinite")])
def test_aligned_targets_are_still_validated(weight, message):
    targets = pd.DataFrame(weight, UNIVERSE.prices.index, UNIVERSE.prices.columns)
    with pytest.raises(sp.InputError, match=message):
        sp.backtest_targets(UNIVERSE.prices, targets)
