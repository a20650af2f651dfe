"""Markets with no edge, and the verdict's reference, for tests and the benchmark."""

from functools import partial

import numpy as np
import pandas as pd

import sp_strategy as sp
from tests.edges import edge_market
from tests.markets import price_frame

DRIFTS = {"rising": 0.0005, "flat": 0.0, "falling": -0.0005}


def simulate_garch_market(bars, seed, drift):
    """GARCH(1, 1) returns with Student t(4) shocks. Their expected value is `drift`, whatever came before."""
    random = np.random.default_rng([seed, 7])
    shocks = random.standard_t(4, (bars, 2)) / np.sqrt(2) * np.sqrt([0.2, 0.8])
    variance = 1e-4
    moves = np.empty((bars, 2))
    for t in range(bars):
        moves[t] = np.clip(np.sqrt(variance) * shocks[t], -0.3, 0.3)
        variance = 2e-6 + 0.08 * moves[t].sum() ** 2 + 0.9 * variance
    opening, close = (100 * np.cumprod(1 + moves + drift / 2)).reshape(bars, 2).T
    return price_frame(opening, close, random)


def simulate_coin_flips(bars, strategies, seed, drift=0.0003):
    """The returns of strategies that flip coins, buy-and-hold's, and the strategies' exposures."""
    market = simulate_garch_market(bars + 1, seed, drift)["close"].pct_change().to_numpy()[1:]
    held = np.random.default_rng([seed, 8]).random((bars, strategies)) < 0.5
    return held * market[:, None], market, held.mean(axis=0)


def compute_arch_p_value(returns, rival, resamples=1000):
    """arch's consistent p-value against one rival: a series, or one for each strategy."""
    from arch.bootstrap import SPA

    losses = rival.reshape(len(returns), -1) - returns
    test = SPA(np.zeros(len(returns)), losses, reps=resamples, bootstrap="circular", seed=0)
    test.compute()
    return float(test.pvalues["consistent"])


def simulate_drifting_market(seed, bars):
    return simulate_garch_market(bars, seed, list(DRIFTS.values())[seed % 3])


def judge_default_rules(seed, bars, fee_bps, **settings):
    return sp.compare(
        simulate_drifting_market(seed, bars), fee_bps=fee_bps, engine="fast", **settings
    ).verdict


def judge_volatility_timing(seed, bars, fee_bps):
    prices = simulate_drifting_market(seed, bars)
    targets = (5e-5 / prices["close"].pct_change().ewm(span=30).var()).clip(upper=2)
    return sp.backtest_targets(prices, targets, fee_bps=fee_bps).verdict


def judge_slow_contrarian(seed, bars, fee_bps):
    prices = simulate_drifting_market(seed, bars)
    below = prices["close"] < prices["close"].expanding().mean()
    return sp.backtest_targets(prices, 1.0 * below, fee_bps=fee_bps).verdict


def judge_top_stocks(seed, bars, fee_bps, short):
    """Twelve stocks whose betas and volatilities differ, and whose drifts come from their betas alone."""
    random, market = (
        np.random.default_rng([seed, 9]),
        simulate_drifting_market(seed, bars // 2)["close"].pct_change().fillna(0),
    )
    residuals = random.standard_t(5, (len(market), 12)) * random.uniform(0.005, 0.02, 12)
    closes = pd.DataFrame(
        1 + np.outer(market, random.uniform(0.5, 1.5, 12)) + residuals, market.index
    ).cumprod()
    rules = ["majority", "adaptive", "expected-return"]
    return sp.compare(
        closes.add_prefix("S"), None, rules, portfolio="top:n=3", short=short, fee_bps=fee_bps
    ).verdict


def judge_noise_signals(seed, bars, fee_bps):
    prices, signals = edge_market("noise", seed, bars)
    return sp.compare(prices, sp.SignalExperts(signals), fee_bps=fee_bps, engine="fast").verdict


NO_EDGE = {
    "All-in": judge_default_rules,
    "Scaled": partial(judge_default_rules, sizing="scaled:max_leverage=3"),
    "Short": partial(judge_default_rules, short=True),
    "Scaled, short and monthly": partial(
        judge_default_rules, sizing="scaled:max_leverage=3", short=True, rebalance="monthly"
    ),
    "Volatility timing": judge_volatility_timing,
    "Slow contrarian": judge_slow_contrarian,
    "`top:n=3` of 12 stocks": partial(judge_top_stocks, short=False),
    "The same, short": partial(judge_top_stocks, short=True),
    "20 slow noise signals": judge_noise_signals,
}


def build_rare_vote_run(seed, bars):
    """A vote that is up on 12% of the bars, in a rising market whose gain all comes after those."""
    random = np.random.default_rng([seed, 10])
    up = random.random(bars) < 0.12
    moves = 0.012 * random.standard_t(5, bars) / 1.29 + np.where(up, 0.003, 0.0001)
    prices = pd.DataFrame(
        {"close": np.r_[1, np.cumprod(1 + moves)[:-1]]}, pd.bdate_range("2001", periods=bars)
    )
    return {
        "prices": prices,
        "experts": sp.SignalExperts(pd.Series(1.0 * up, prices.index), face_value=True),
        "rules": "majority",
    }
