import numpy as np
import pandas as pd
import pytest

import sp_strategy as sp
from tests.evidence import scenarios

DAYS = scenarios.DAYS[:1500]
RANDOM = np.random.default_rng(0)
# S0 to S3 share a factor that pays well, and the index holds only that factor.
FACTOR = RANDOM.normal(0.0015, 0.007, (1500, 1))
PRICES = scenarios.compound_moves(
    FACTOR * (np.arange(8) < 4) + RANDOM.normal(0, 0.01, (1500, 1)) + RANDOM.normal(0, 0.004, (1500, 8)), DAYS
)
INDEX = (1 + PRICES.iloc[:, :4].pct_change().mean(axis=1).fillna(0)).cumprod()
TILT = {"S0": 0.5, "S1": 0.5}


def test_an_edge_must_beat_the_benchmark_at_its_own_beta():
    assert sp.backtest_targets(PRICES, TILT).verdict.edge
    assert not sp.backtest_targets(PRICES, TILT, benchmark=INDEX).verdict.edge
    assert not sp.backtest_targets(PRICES, {"S0": 1.0, "S1": 1.0}, benchmark=INDEX).verdict.edge
    assert sp.backtest_targets(PRICES, {"S0": 0.2, "S1": 0.2}, benchmark={"S7": 1}).verdict.edge


def test_the_figures_against_the_benchmark_follow_their_formulas():
    result = sp.backtest_targets(PRICES, TILT, benchmark=INDEX, cash_rate=0.03)
    cash = 0.03 * DAYS.to_series().diff().dt.days.iloc[1:].to_numpy() / 365
    strategy = result.returns().to_numpy() - cash
    index = INDEX.pct_change().to_numpy()[1:] - cash
    beta, alpha = np.polyfit(index, strategy, 1)
    tracking_error = (strategy - index).std(ddof=1) * 252**0.5
    expected = [beta, 252 * alpha, tracking_error, 252 * (strategy - index).mean() / tracking_error]
    columns = ["beta", "alpha", "tracking_error", "information_ratio"]
    np.testing.assert_allclose(result.table.loc["targets", columns].astype(float), expected)
    np.testing.assert_allclose(
        result.table.loc["benchmark", columns].astype(float), [1, 0, 0, np.nan], atol=1e-12
    )
    assert result.table.loc["benchmark", "wealth_ratio"] == pytest.approx(INDEX.iloc[-1])
    assert result.verdict.tried == 1 and "benchmark" in str(result)


def test_constant_weights_are_restored_at_each_decision_at_the_runs_costs():
    weights = {"S0": 0.6, "S5": 0.4}
    options = {"rebalance": "monthly", "fee_bps": 20}
    result = sp.compare(PRICES[:300], rules="majority", portfolio="equal", benchmark=weights, **options)
    expected = sp.backtest_targets(PRICES[:300], weights, **options).wealth["targets"]
    np.testing.assert_allclose(result.wealth["benchmark"], expected)


def test_the_benchmark_may_have_other_dates_than_the_prices():
    monthly = PRICES.groupby(DAYS.to_period("M")).tail(1).iloc[:-1]
    for index in (INDEX, INDEX.resample(pd.offsets.MonthEnd()).last(), INDEX.tz_localize("Asia/Tokyo")):
        wealth = sp.backtest_targets(monthly, TILT, benchmark=index).wealth["benchmark"]
        np.testing.assert_allclose(wealth, INDEX[monthly.index] / INDEX[monthly.index[0]])


@pytest.mark.parametrize(
    ("benchmark", "message"),
    [
        ({"SPY": 1}, "SPY, which the run cannot hold"),
        ({"S0": 60, "S1": 40}, "sum to 100"),
        ({}, "sum to 0"),
        (INDEX[200:], "set start and end"),
        (INDEX[::5], "no new price on 80%"),
        (INDEX.reset_index(drop=True), "has dates"),
        ("missing.csv", "^benchmark: "),
    ],
)
def test_a_benchmark_that_cannot_be_used_is_refused(benchmark, message):
    with pytest.raises(sp.InputError, match=message):
        sp.backtest_targets(PRICES, TILT, benchmark=benchmark)


def test_the_command_line_reports_the_benchmark(cli, tmp_path):
    PRICES[:300].to_csv(tmp_path / "prices.csv")
    INDEX.rename("close").to_csv(tmp_path / "index.csv")
    options = ["--rule", "majority", "--portfolio", "top:n=2", "--benchmark", tmp_path / "index.csv"]
    assert cli("compare", tmp_path / "prices.csv", *options, "--out", tmp_path / "out").status == 0
    assert "information ratio" in (tmp_path / "out/report.html").read_text()
