"""Random walks dressed so that a careless backtest finds an edge. Each gives `compare`'s arguments."""

from functools import partial

import numpy as np
import pandas as pd

import sp_strategy as sp
from tests.markets import random_walk


def build_leaking_run(signal, seed, bars):
    prices = random_walk(bars, seed)
    return {"prices": prices, "experts": sp.SignalExperts(signal(prices["close"]).rename("x"))}


def compute_period_returns(close, period, **labels):
    return close.resample(period, **labels).last().dropna().pct_change()


def compute_label(close, bars):
    return (close.shift(-bars) > close).astype(float)


def build_candle_run(seed, bars):
    prices = random_walk(bars, seed, pd.date_range("2020-01-01", periods=bars, freq="h"))
    return {"prices": prices, "experts": sp.SignalExperts(compute_period_returns(prices["close"], "12h"))}


def simulate_closes(seed, bars, volatility=0.02):
    moves = np.random.default_rng([seed, 3]).normal(0, volatility, bars)
    return pd.Series(np.exp(moves.cumsum()), pd.bdate_range("2001-01-01", periods=bars), name="close")


def simulate_bounce(seed, bars, half_spread=0.01):
    sides = np.random.default_rng([seed, 4]).choice([-1, 1], bars)
    return 50 * simulate_closes(seed, bars) * (1 + half_spread * sides)


def simulate_penny_stock(seed, bars):
    """Quoted in whole cents, and never below three."""
    close = simulate_closes(seed, bars)
    return (close * max(0.2, 0.03 / close.min())).round(2)


def simulate_averages(seed, bars):
    fine = simulate_closes(seed, 5 * bars, 0.005).to_numpy()
    return pd.Series(fine.reshape(bars, 5).mean(axis=1), simulate_closes(seed, bars).index, name="close")


def build_price_run(make, seed, bars):
    return {"prices": make(seed, bars)}


def build_rotation_run(seed, bars):
    stocks = {f"S{number}": simulate_bounce(8 * seed + number, bars) for number in range(8)}
    return {"prices": pd.DataFrame(stocks), "portfolio": "best"}


def compute_past_signals(close):
    """Honest signals that know all that the past does about prices that bounce."""
    columns = {f"change {bars}": close.pct_change(bars) for bars in (1, 2, 5, 20, 250)}
    columns |= {f"stretch {bars}": close / close.ewm(span=bars).mean() for bars in (3, 10, 50, 200)}
    return pd.DataFrame(columns | {"level": close, "rose": 1.0 * (close.diff() > 0)})


LEAKS = {
    "Months dated the 1st": partial(build_leaking_run, partial(compute_period_returns, period="MS")),
    "Quarters dated the 1st": partial(build_leaking_run, partial(compute_period_returns, period="QS")),
    "Weeks dated Monday": partial(
        build_leaking_run, partial(compute_period_returns, period="W-MON", label="left", closed="left")
    ),
    "Weeks dated the Sunday before": partial(
        build_leaking_run, partial(compute_period_returns, period="W", label="left")
    ),
    "12-hour candles on hourly prices": build_candle_run,
    "Months dated the 1st, filled forward": partial(
        build_leaking_run,
        lambda close: compute_period_returns(close, "MS").reindex(close.index, method="ffill"),
    ),
    **{
        f"A {bars}-bar label": partial(build_leaking_run, partial(compute_label, bars=bars))
        for bars in (10, 20, 60)
    },
    "A 65-bar forward return": partial(build_leaking_run, lambda close: close.shift(-65) / close - 1),
    "A centred 51-bar mean": partial(
        build_leaking_run, lambda close: close.rolling(51, center=True).mean() / close
    ),
}
UNTRADEABLE = {
    "A 1% half-spread": partial(build_price_run, simulate_bounce),
    "Penny stocks": partial(build_price_run, simulate_penny_stock),
    "Averaged prices": partial(build_price_run, simulate_averages),
    "A rotation among bouncing stocks": build_rotation_run,
}


def build_honest_monthly_run(seed, bars):
    """A signal dated at month end, with a correlation of about 0.45 with the next month's move."""
    prices = random_walk(bars, seed)
    coming = compute_period_returns(prices["close"], pd.offsets.MonthEnd()).shift(-1).dropna()
    signal = coming / coming.std() + np.random.default_rng([seed, 5]).normal(0, 2, len(coming))
    return {"prices": prices, "experts": sp.SignalExperts(signal)}
