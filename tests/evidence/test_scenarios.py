"""One or two markets of each scenario. benchmarks/verdict.py measures the rates."""

import numpy as np
import pandas as pd
import pytest

import sp_strategy as sp
from sp_strategy.evidence.charges import DELISTING_LOSS, find_delisting_losses, find_stale_losses
from tests.evidence import scenarios


def run_scenario(run, seed=0, **settings):
    return run(np.random.default_rng(seed), **settings)


def test_a_few_lucky_trades_are_no_edge():
    market = np.random.default_rng(0).normal(0, 0.01, (60, 900))
    held = np.ones(900)
    held[np.add.outer([100, 400, 700], np.arange(10))] = 0
    edge_count = 0
    for returns in market:
        test = sp.EdgeTest(resamples=200)
        test.add((held * returns)[:, None], returns, held[:, None], ["exits"])
        edge_count += test.verdict().edge
    assert edge_count <= 3


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("Losers, with last losses of 55% missing", "without their last loss"),
        ("Closes repeated on half the days", "repeated closes"),
        ("A trend in monthly averages", "own noise"),
        ("A monthly figure interpolated", "looks interpolated"),
        ("Stocks' monthly figures filled backwards", "looks filled backwards"),
    ],
)
def test_a_false_edge_is_refused_with_its_cause(name, cause):
    verdict = run_scenario(scenarios.FALSE_EDGES[name], 1).verdict
    assert not verdict.edge and cause in verdict.sentence


def test_accounts_dated_at_their_quarters_end_are_no_edge():
    assert not run_scenario(scenarios.run_quarter_end).verdict.edge


def test_a_bill_fund_is_neither_a_leak_nor_an_edge():
    verdict = run_scenario(scenarios.run_beside_a_bill_fund).verdict
    assert verdict.p_value > 0.05
    prices = run_scenario(scenarios.run_beside_a_bill_fund, gives_rate=False).market.assets.close
    prices = pd.DataFrame(prices, scenarios.DAYS[:2500], ["stocks", "bonds", "bills"])
    verdict = sp.backtest_targets(prices, {"bills": 1.0}).verdict
    assert not verdict.edge and "cash-like" in verdict.sentence


@pytest.mark.parametrize("name", scenarios.DOUBTFUL_EDGES)
def test_hindsight_fails_its_check(name):
    run, check = scenarios.DOUBTFUL_EDGES[name]
    result = run_scenario(run, 3)
    assert check in result.verdict.failed_checks and check in result.verdict.sentence
    assert tuple(result.robustness.query("not passed").index) == result.verdict.failed_checks


@pytest.mark.parametrize(
    "name",
    [
        "A constant tilt in 100 stocks",
        "A trend on monthly bars",
        "A very slow signal, 40 years",
        "A month-end figure filled forward and lagged",
    ],
)
def test_a_real_edge_is_found_and_passes_the_checks(name):
    verdict = run_scenario(scenarios.TRUE_EDGES[name], 1).verdict
    assert verdict.edge and set(verdict.failed_checks) <= {"recent"}


def test_a_reversal_wider_than_any_spread_is_an_edge():
    assert run_scenario(scenarios.run_monthly_reversal).verdict.edge


def test_a_stale_fill_is_charged_what_waiting_for_the_next_trade_would_cost():
    random = np.random.default_rng(0)
    is_stale = random.random((200, 3)) < 0.6
    is_stale[0] = False
    moves = random.normal(size=(200, 3)) * ~np.roll(is_stale, -1, axis=0)
    weights = random.normal(size=(200, 3))
    tradable_weights = pd.DataFrame(weights).mask(is_stale).ffill().to_numpy()
    losses = find_stale_losses(is_stale, moves)
    charged = losses.sum_by_step(weights[losses.steps, losses.assets], 200).sum()
    assert charged == pytest.approx(((weights - tradable_weights) * moves).sum())


def test_only_a_series_that_ends_after_a_gradual_fall_is_charged_a_delisting_loss():
    fall = [100, 90, 75, 62, 55]
    close = pd.DataFrame(
        {
            "fails": pd.Series(fall),
            "freezes": pd.Series(fall + [55] * 3),
            "is bought": pd.Series([100, 101, 99, 102, 130]),
            "shows its loss": pd.Series([*fall, 20]),
            "lives": pd.Series([*fall, 50, 48, 45]),
        }
    ).to_numpy(float)
    losses = find_delisting_losses(close, 1, 12)
    assert [part.tolist() for part in losses] == [[3, 3], [0, 1], [DELISTING_LOSS] * 2]


def test_one_averaged_series_among_ordinary_ones_is_still_charged():
    random = np.random.default_rng(0)
    daily = scenarios.compound_moves(random.normal(0, 0.01, (10440, 3)), scenarios.FORTY_YEARS)
    months = daily.resample(pd.offsets.MonthEnd())
    prices = months.last().assign(S0=months.mean()["S0"])
    verdict = sp.backtest_targets(prices, np.sign(prices[["S0"]].pct_change()).fillna(0)).verdict
    assert not verdict.edge and "own noise" in verdict.sentence
