"""The optimal portfolio, on forecasts that are given."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

import sp_strategy as sp
from sp_strategy.allocation.allocator import Allocator
from sp_strategy.allocation.calibration import Position, ScoreCalibration
from sp_strategy.execution.policy import PortfolioState
from tests.allocation.simulation import create_policy, create_universe, run_policy
from tests.markets import create_market

NEUTRAL = {"portfolio": "optimal:max_leverage=10,neutral=dollar", "short": True}


def compute_volatility(returns):
    return np.std(returns) * np.sqrt(52)


def compute_sharpe(returns):
    return 52 * np.mean(returns) / compute_volatility(returns)


def create_ragged_universe(seed):
    """Return closes, scores and options with a listing, a delisting, a halt, a copy, a peg and holidays."""
    closes, scores, groups = create_universe(seed, 150)
    rng = np.random.default_rng(seed)
    closes["S1"] = closes["S0"] * (1 + rng.normal(0, 1e-5, len(closes)))
    closes["S2"] = 1 + rng.normal(0, 1e-5, len(closes))
    closes.iloc[:70, 3] = np.nan
    closes.iloc[90:, 4] = np.nan
    closes.iloc[40:55, 5] = np.nan
    closes.iloc[5::17, 6] = np.nan
    scores.iloc[100:, 7] = np.nan
    eligible = pd.DataFrame(True, closes.index, closes.columns)
    eligible.iloc[60:110, 8] = False
    return closes, scores, {"groups": groups, "eligible": eligible, "fee_bps": {"*": 10, "S9": 200}}


def decide_from(holdings, closes, scores, **options):
    """Return the last decision's targets, for an account that was in cash and now has these `holdings`."""
    market, policy = create_policy(closes, scores, start=closes.index[-3], **options)
    for row in policy.rows:
        weights = pd.Series(holdings if row == policy.rows[-1] else {}, market.names, float).fillna(0)
        policy.decide(row, PortfolioState(weights.to_numpy()))
    return pd.Series(policy.targets[-1], market.names)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("portfolio", "short"),
    [
        ("optimal:volatility=0.2,max_leverage=1.5,max_weight=0.2", True),
        ("optimal:volatility=0.2,max_weight=0.2", False),
        ("optimal:volatility=0.2,max_weight=0.2,neutral=dollar", True),
        ("optimal:volatility=0.2,max_weight=0.2,neutral=group", True),
        ("optimal:tracking_error=0.05,max_weight=0.2", False),
        ("optimal:tracking_error=0.1,max_leverage=1.6,max_weight=0.2,neutral=group", True),
    ],
)
def test_every_limit_holds_on_a_ragged_universe(seed, portfolio, short):
    closes, scores, options = create_ragged_universe(seed)
    market, policy = create_policy(closes, scores, portfolio=portfolio, short=short, **options)
    settings = policy.spec.allocation.portfolio
    weights = run_policy(closes, scores, portfolio=portfolio, short=short, **options).weights
    available = pd.DataFrame(market.available, weights.index, weights.columns)
    assert weights.abs().max().max() == pytest.approx(0.2)
    assert weights.abs().sum(axis=1).max() == pytest.approx(settings.max_leverage)
    assert (weights.min().min() < 0) == short
    assert not weights.to_numpy()[~market.available].any()
    differences = weights
    if settings.tracking_error:
        differences = weights - available.div(available.sum(axis=1), axis=0)
    else:
        assert not weights["S7"].iloc[100:].any()
    if settings.neutral == "group":
        np.testing.assert_allclose(differences.T.groupby(options["groups"]).sum(), 0, atol=1e-8)
    elif settings.neutral or settings.tracking_error:
        np.testing.assert_allclose(differences.sum(axis=1), 0, atol=1e-8)


@pytest.mark.parametrize(
    ("asset_count", "portfolio", "short", "is_expected_move"),
    [
        (1, "optimal:volatility=0.05,max_leverage=10", True, True),
        (1, "optimal:volatility=0.05,max_leverage=10", False, True),
        (30, "optimal:volatility=0.05,max_leverage=10", False, True),
        (30, "optimal:volatility=0.05,max_leverage=10,neutral=dollar", True, True),
        (30, "optimal:volatility=0.05,max_leverage=10,neutral=dollar", True, False),
        (30, "optimal:tracking_error=0.05", False, True),
    ],
)
def test_realised_risk_is_within_a_fifth_of_the_target(asset_count, portfolio, short, is_expected_move):
    closes, scores, _ = create_universe(0, 600, asset_count)
    options = {"portfolio": portfolio, "short": short, "fee_bps": 10, "start": closes.index[100]}
    returns = run_policy(closes, scores, is_expected_move, **options).returns
    if "tracking_error" in portfolio:
        returns = returns - closes.pct_change().mean(axis=1).to_numpy()[101:]
    assert compute_volatility(returns) == pytest.approx(0.05, rel=0.2)


def test_it_beats_a_sort_and_the_same_portfolio_blind_to_costs():
    sharpes = []
    for seed in range(2):
        closes, scores, _ = create_universe(seed, 400, 60)
        aware = run_policy(closes, scores, fee_bps=30, **NEUTRAL)
        blind_weights = run_policy(closes, scores, fee_bps=0, **NEUTRAL).weights
        blind = sp.backtest_targets(closes, blind_weights, fee_bps=30, engine="fast").ledgers["targets"]
        sort = run_policy(closes, scores, False, fee_bps=30, portfolio="top:n=12", short=True)
        sharpes.append(
            [compute_sharpe(returns) for returns in (aware.returns, blind.growth - 1, sort.returns)]
        )
    aware, blind, sort = np.mean(sharpes, axis=0)
    assert aware > max(blind, sort) + 0.2


def test_a_gain_that_lasts_one_round_counts_for_less_when_trading_costs():
    closes, lasting, _ = create_universe(0, 200, 30)
    lasting[:] = 0.03 * np.random.default_rng(1).normal(size=30)
    passing = 0.03 * np.random.default_rng(2).normal(size=lasting.shape)
    emphases = []
    for fee_bps in (0, 15):
        weights = run_policy(closes, lasting + passing, fee_bps=fee_bps, **NEUTRAL).weights
        emphases.append((weights * passing)[50:].sum(axis=None) / (weights * lasting)[50:].sum(axis=None))
    assert emphases[0] > 0.7
    assert emphases[1] < 0.33  # a no-trade band alone gives 0.42


@pytest.mark.parametrize(("fill", "expected_slope"), [("close", 1), ("open", 0)])
def test_calibration_does_not_credit_a_gap_before_the_fill(fill, expected_slope):
    rng = np.random.default_rng(0)
    gaps, days = rng.normal(0, 0.01, (2, 200, 5))
    closes = pd.DataFrame(np.exp(np.cumsum(gaps + days, axis=0)), pd.bdate_range("2020", periods=200))
    prices = {
        f"S{i}": pd.DataFrame({"open": closes[i] / np.exp(days[:, i]), "close": closes[i]}) for i in closes
    }
    market = create_market(prices, fill=fill)
    calibration = ScoreCalibration()
    for row in range(199):
        calibration.observe_returns(market.get_block(slice(row, row + 1)))
        weights = gaps[row + 1] / 0.01**2
        calibration.observe_ideal(
            Position(np.arange(5), weights), np.sqrt(252 * weights @ gaps[row + 1]), 1 / 252
        )
    assert calibration.estimate_slope(True) == pytest.approx(expected_slope, abs=0.15)


def test_an_asset_that_costs_more_is_traded_less():
    closes, scores, _ = create_universe(0)
    run = run_policy(closes, scores, fee_bps={"*": 0, "S0": 50, "S1": 5000}, **NEUTRAL)
    is_ordered = (run.weights != run.holdings).iloc[20:].mean()
    assert is_ordered["S1"] == 0
    assert 0 < is_ordered["S0"] < 0.5
    assert is_ordered["S2"] == 1
    assert run.targets["S0"].isna().mean() > 0.5


def test_the_cost_of_borrowing_discourages_a_short():
    closes, scores, _ = create_universe(0)
    weights = run_policy(closes, scores, borrow_bps={"*": 0, "S0": 9000}, **NEUTRAL).weights
    assert weights["S0"].min() == 0
    assert weights["S1"].min() < 0


def test_scores_that_are_not_expected_moves_may_have_any_scale():
    closes, scores, _ = create_universe(0, 150)
    small, large = (run_policy(closes, scores * scale, False, fee_bps=20, **NEUTRAL) for scale in (0.01, 7))
    np.testing.assert_allclose(small.weights, large.weights, atol=1e-6)


def test_scores_that_lose_are_traded_less_but_never_reversed():
    closes, scores, _ = create_universe(0, 400, 30)
    right, wrong = (run_policy(closes, sign * scores, False, fee_bps=20, **NEUTRAL) for sign in (1, -1))
    assert wrong.turnover < right.turnover / 2
    assert (wrong.weights * -scores).sum(axis=1).mean() > 0


def test_a_view_on_the_market_alone_opens_no_neutral_position():
    closes, scores, _ = create_universe(0, 60)
    assert not run_policy(closes, scores * 0 + 0.1, False, **NEUTRAL).weights.any(axis=None)


def test_near_copies_share_one_assets_risk():
    closes, scores, _ = create_universe(0, 200, 1)
    rng = np.random.default_rng(1)
    for name in "ABC":
        closes[name] = closes["S0"] * (1 + rng.normal(0, 1e-4, len(closes)))
    closes["other"] = 100 * np.cumprod(1 + rng.normal(0, closes["S0"].pct_change().std(), len(closes)))
    scores = pd.DataFrame(
        rng.normal(0, 0.02, (len(closes), 1)) * [1, 1, 1, 1, -1.0], closes.index, closes.columns
    )
    weights = run_policy(closes, scores, portfolio="optimal:max_leverage=10", short=True).weights.abs()
    assert weights["A"].iloc[60:].mean() < weights["other"].iloc[60:].mean() / 1.5


def test_fewer_bars_than_assets():
    closes, scores, _ = create_universe(0, 60, 200)
    returns = run_policy(closes, scores, **NEUTRAL).returns
    assert compute_volatility(returns[10:]) == pytest.approx(0.1, rel=0.35)


@pytest.mark.parametrize("tracking_error", [0.03, 0.0001])
def test_caps_too_low_to_be_fully_invested_leave_the_rest_in_cash(tracking_error):
    closes, scores, _ = create_universe(0, 30)
    weights = run_policy(
        closes, scores, portfolio=sp.Optimal(tracking_error=tracking_error, max_weight=0.05)
    ).weights
    np.testing.assert_allclose(weights, 0.05)


def test_tracking_follows_the_benchmarks_weights_among_the_available_assets():
    closes, scores, _ = create_universe(0, 60, 30)
    closes.iloc[30:, 2] = np.nan
    options = {"portfolio": "optimal:tracking_error=0.001", "benchmark": {"S0": 0.6, "S1": 0.2, "S2": 0.2}}
    weights = run_policy(closes, scores, **options).weights[["S0", "S1", "S2"]]
    np.testing.assert_allclose(weights.iloc[20], [0.6, 0.2, 0.2], atol=0.02)
    np.testing.assert_allclose(weights.iloc[-1], [0.75, 0.25, 0], atol=0.02)


@pytest.mark.parametrize("strength", [0, 1])
def test_any_holdings_are_brought_within_the_limits(strength):
    closes, scores, _ = create_universe(0, 100)
    holdings = {"S0": 3.0, "S1": -2.0, "S2": 0.5}
    options = {"portfolio": "optimal:volatility=0.02", "fee_bps": 50}
    weights = decide_from(holdings, closes, strength * scores, **options).fillna(pd.Series(holdings))
    assert weights.min() == 0
    assert weights["S0"] < 0.3
    assert compute_volatility(closes.pct_change().dropna() @ weights) < 0.06


def test_holdings_that_are_near_enough_get_no_order():
    closes, scores, _ = create_universe(0, 100, 40)
    options = {"portfolio": "optimal:max_leverage=10", "short": True, "fee_bps": 20}
    from_cash = decide_from({}, closes, scores, **options)
    targets = decide_from(dict(1.02 * from_cash), closes, scores, **options)
    assert targets[from_cash != 0].isna().mean() > 0.7


@pytest.mark.parametrize("portfolio", ["optimal:neutral=group", "optimal:tracking_error=0.04"])
def test_later_rows_and_assets_that_come_later_or_never_change_no_target(portfolio):
    closes, scores, options = create_ragged_universe(0)
    options |= {"portfolio": portfolio, "short": True}
    expected = run_policy(closes, scores, **options).targets.iloc[:101]
    pd.testing.assert_frame_equal(run_policy(closes[:101], scores, **options).targets, expected, rtol=1e-9)
    extra = create_universe(9, 150, 2).closes.set_axis(["LATE", "NEVER"], axis=1)
    extra.iloc[:101, 0] = np.nan
    options["eligible"] = options["eligible"].assign(LATE=True, NEVER=False)
    options["groups"] |= {"LATE": "another sector", "NEVER": "sector 1"}
    widened = run_policy(extra.join(closes), scores.assign(LATE=0.3, NEVER=0.3), **options).targets
    pd.testing.assert_frame_equal(widened[expected.columns].iloc[:101], expected, rtol=0, atol=1e-8)


def test_any_split_into_blocks_gives_the_same_targets():
    closes, scores, options = create_ragged_universe(0)
    options |= NEUTRAL | {"rebalance": 7}
    expected = run_policy(closes, scores, **options)
    market, policy = create_policy(closes, scores, **options)
    allocator = Allocator(policy.spec, market.names)
    cuts = np.union1d(np.random.default_rng(0).integers(0, 150, 60), [0, *market.decision_rows + 1])
    targets = []
    for start, stop in pairwise(cuts):
        decisions = slice(*market.decision_rows.searchsorted([start, stop]))
        state = PortfolioState(expected.holdings.to_numpy()[decisions.stop - 1])
        block = market.get_block(slice(start, stop))
        targets.append(allocator.advance(block, policy.forecast.take(decisions), state).targets)
    np.testing.assert_array_equal(np.vstack(targets), expected.targets)


@pytest.mark.parametrize(
    ("portfolio", "baseline"),
    [
        ("optimal:volatility=0.05,max_leverage=2", "scaled:volatility=0.05,max_leverage=2"),
        ("optimal:tracking_error=0.03", "all-in"),
    ],
)
def test_always_long_is_equal_at_the_same_risk(portfolio, baseline):
    closes, scores, _ = create_universe(0, 80)
    experts = sp.SignalExperts(pd.DataFrame({"up": 1}, closes.index), face_value=True)
    result = sp.compare(closes, experts, "majority", portfolio=portfolio, engine="fast")
    expected = run_policy(closes, scores * 0 + 1, False, portfolio="equal", sizing=baseline).targets
    np.testing.assert_allclose(result.targets("always-long"), expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"portfolio": "optimal:volatility=10"}, "give a fraction"),
        ({"portfolio": "optimal:tracking_error=3"}, "tracking_error is 3; give a fraction"),
        ({"portfolio": "optimal:tracking_error=0.03,volatility=0.2"}, "give one of them"),
        ({"portfolio": "optimal:tracking_error=0.03,max_leverage=0.5"}, "give 1 or more"),
        ({"portfolio": "optimal:max_weight=0"}, "max_weight is 0"),
        ({"portfolio": "optimal:neutral=groups"}, "did you mean 'group'"),
        ({"portfolio": "optimal:neutral=dollar"}, "give short=True"),
        ({"portfolio": "optimal", "sizing": "scaled"}, "drop sizing"),
        ({"portfolio": "optimal", "band": 0.5}, "drop band"),
    ],
)
def test_bad_settings_are_refused(options, message):
    closes, scores, _ = create_universe(0, 30)
    with pytest.raises(sp.InputError, match=message):
        create_policy(closes, scores, **options)


@pytest.mark.parametrize(("is_relative", "expected"), [(False, 1.0), (True, 0.4)])
def test_the_slope_of_expected_moves_with_no_record(is_relative, expected):
    assert ScoreCalibration(is_relative).estimate_slope(True) == pytest.approx(expected, abs=0.01)
