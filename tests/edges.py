"""Seeded markets whose true expected return is known, for measuring what a rule earns.

Prices are closes only, and a row of signals is known at its bar's close. Trade from bar `TRAINING` on.
"""

import numpy as np
import pandas as pd

KINDS = ("fast", "slow", "copies", "crash", "bend", "sparse")
TRAINING = 500


def wander(random, bars, columns, persistence):
    """Autoregressive series of unit variance."""
    keep = np.broadcast_to(persistence, columns)
    values = random.normal(size=(bars + 500, columns)) * np.sqrt(1 - keep**2)
    for bar in range(1, len(values)):
        values[bar] += keep * values[bar - 1]
    return values[500:]


def signed_sum(x, positive, negative):
    return (x[:, :positive].sum(axis=1) - x[:, positive : positive + negative].sum(axis=1)) / np.sqrt(
        positive + negative
    )


def edge_market(kind, seed, bars=5000):
    """Prices and signals of one of `KINDS`, or of "noise". Volatility clusters and shocks have fat tails."""
    random = np.random.default_rng(seed)
    volatility = 0.01 * np.exp(0.35 * wander(random, bars, 1, 0.985)[:, 0] - 0.12)
    shock = random.standard_t(5, bars) / np.sqrt(5 / 3)
    if kind == "fast":  # 15 of 30 matter, for one bar
        x = wander(random, bars, 30, 0.0)
        edge = 0.12 * signed_sum(x, 10, 5)
    elif kind == "slow":  # 8 of 20 matter, for weeks or months
        x = wander(random, bars, 20, np.tile([0.9, 0.97, 0.99, 0.98], 5))
        edge = 0.10 * signed_sum(x, 5, 3)
    elif kind == "copies":  # three causes, one of them seen twenty times
        causes = wander(random, bars, 3, [0.95, 0.9, 0.8])
        copies = causes[:, [0]] + 0.3 * wander(random, bars, 20, 0.5)
        x = np.column_stack([copies, causes[:, 1:], wander(random, bars, 8, 0.9)])
        edge = 0.10 * signed_sum(causes, 3, 0)
    elif kind == "crash":  # while the warning is on, most days rise and the mean falls
        x = wander(random, bars, 10, 0.95)
        warned = x[:, 0] > 0.5
        shock = np.where(warned, 0.6 * shock + 8.0 * (0.03 - (random.random(bars) < 0.03)), shock)
        edge = np.where(warned, -0.14, 0.04)
    elif kind == "bend":  # a U shape and a threshold
        x = wander(random, bars, 12, 0.9)
        edge = 0.06 * (x[:, 0] ** 2 - 1) + 0.098 * np.sign(x[:, 1]) * (np.abs(x[:, 1]) > 0.7)
    elif kind == "sparse":  # 1 of 60 matters
        x = wander(random, bars, 60, 0.9)
        edge = 0.10 * x[:, 0]
    else:
        x, edge = wander(random, bars, 20, 0.9), 0.0
    moves = volatility * (edge + 0.02 + shock)
    dates = pd.bdate_range("2000-01-03", periods=bars, name="date")
    prices = pd.DataFrame({"close": 100 * np.r_[1, np.cumprod(1 + moves)[:-1]]}, dates)
    return prices, pd.DataFrame(x, dates).add_prefix("s")


def edge_stocks(seed, bars=1500, count=60):
    """A wide frame of closes, and each stock's ten signals. Five matter, too little for one stock to show."""
    random = np.random.default_rng(seed)
    x = wander(random, bars, count * 10, 0.95).reshape(bars, count, 10)
    edge = 0.02 * signed_sum(x.reshape(-1, 10), 3, 2).reshape(bars, count)
    moves = 0.0003 + 0.01 * random.normal(size=(bars, 1)) + 0.018 * (edge + random.normal(size=(bars, count)))
    dates = pd.bdate_range("2010-01-01", periods=bars, name="date")
    closes = pd.DataFrame(100 * np.vstack([np.ones(count), np.cumprod(1 + moves, axis=0)[:-1]]), dates)
    closes = closes.add_prefix("S")
    return closes, {name: pd.DataFrame(x[:, i], dates).add_prefix("s") for i, name in enumerate(closes)}


UNIVERSES = ("levels", "sectors", "units", "macro")


def edge_universe(kind, seed, bars=3000, count=100):
    """Stocks that share a market and five sectors, and differ in volatility.

    Args:
        kind: One of `UNIVERSES`, or "noise". In "levels" a signal is mostly a lasting, skewed difference
            between firms. In "sectors" much of it belongs to the sector, and that part earns nothing. In
            "units" each stock has its own scale. In "macro" all share two signals, and the first lifts two
            sectors and lowers two.
        seed: The random seed.
        bars: The number of daily bars.
        count: The number of stocks.

    Returns:
        Dates x stocks of closes, the signals by name in the same shape, and each stock's sector.
    """
    random = np.random.default_rng([7, seed])
    sectors = np.arange(count) % 5
    volatilities = 0.016 * np.exp(0.3 * random.normal(size=count))
    x = wander(random, bars, count * 8, np.tile([0.9, 0.97, 0.99, 0.99], count * 2)).reshape(bars, count, 8)
    if kind == "levels":
        x = 0.95 * random.normal(size=(count, 8)) + 0.3 * x
    edge = 0.008 * (x[..., 0] + x[..., 1] - x[..., 2])
    if kind == "levels":
        x = np.exp(x)
    elif kind == "sectors":
        x = x + 1.5 * wander(random, bars, 40, 0.99).reshape(bars, 5, 8)[:, sectors]
    elif kind == "units":
        x = (x + 5) * 10.0 ** random.uniform(0, 4, (count, 8))
    elif kind == "macro":
        x[..., :2] = wander(random, bars, 2, 0.98)[:, None]
        edge = 0.03 * x[..., 0] * np.array([1, 1, 0, -1, -1])[sectors]
    else:
        edge = 0.0
    market = 0.0003 + 0.01 * np.exp(0.3 * wander(random, bars, 1, 0.985) - 0.1) * random.normal(
        size=(bars, 1)
    )
    common = market * random.uniform(0.6, 1.4, count) + 0.007 * random.normal(size=(bars, 5))[:, sectors]
    moves = common + volatilities * (edge + random.standard_t(5, (bars, count)) / np.sqrt(5 / 3))
    dates = pd.bdate_range("2005-01-03", periods=bars, name="date")
    names = [f"S{index}" for index in range(count)]
    closes = pd.DataFrame(100 * np.vstack([np.ones(count), np.cumprod(1 + moves, axis=0)[:-1]]), dates, names)
    signals = {f"s{index}": pd.DataFrame(x[..., index], dates, names) for index in range(8)}
    return closes, signals, {name: f"sector {sector}" for name, sector in zip(names, sectors, strict=True)}
