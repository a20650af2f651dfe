"""Seeded markets for tests and benchmarks."""

import numpy as np
import pandas as pd

from sp_strategy.experts.combined import as_panel
from sp_strategy.pipeline.batch import BatchRunner
from sp_strategy.pipeline.config import RunConfig


def random_walk(bars=300, seed=0, index=None):
    """Prices with no edge: overnight gaps and daytime moves are independent."""
    random = np.random.default_rng(seed)
    gap, move = random.normal(0, 0.004, bars), random.normal(0, 0.01, bars)
    close = 100 * np.exp(np.cumsum(gap + move))
    return price_frame(close * np.exp(-move), close, random, index)


def create_market(prices, **options):
    return RunConfig.from_options(options).load_market(prices)


def create_runner(experts, prices, **options):
    return BatchRunner.create(create_market(prices, **options), as_panel(experts))


def price_frame(opening, close, random, index=None):
    """Whole bars around these opens and closes."""
    bars = len(close)
    columns = {
        "open": opening,
        "high": np.maximum(opening, close) * (1 + random.uniform(0, 0.005, bars)),
        "low": np.minimum(opening, close) * (1 - random.uniform(0, 0.005, bars)),
        "close": close,
        "volume": random.integers(1000, 5000, bars).astype(float),
    }
    if index is None:
        index = pd.bdate_range("2001-01-01", periods=bars, name="date").as_unit("us")
    return pd.DataFrame(columns, index=index)


def planted_market(bars=5000, seed=0, shift=0.12):
    """Prices, and 30 unit-normal signals: 10 shifted towards the next close, 5 away from it, 15 noise."""
    prices = random_walk(bars, seed)
    direction = np.sign(prices["close"].diff().shift(-1)).fillna(0).to_numpy()
    shifts = np.repeat([shift, -shift, 0], [10, 5, 15])
    values = np.random.default_rng([seed, 1]).standard_normal((bars, 30)) + direction[:, None] * shifts
    return prices, pd.DataFrame(values, index=prices.index, columns=[f"s{i}" for i in range(30)])


def ragged_stocks(seed, bars, count):
    """Up to five: one with every bar, and others with gaps, a long halt, a late listing and a delisting."""
    plain, gaps, halt, late, gone = (random_walk(bars, 10 * seed + number) for number in range(5))
    gaps = gaps[np.random.default_rng(seed).random(bars) > 0.15]
    stocks = [plain, gaps, halt.drop(halt.index[30:55]), late[bars // 4 :], gone[: 2 * bars // 3]]
    return {f"s{number}": prices for number, prices in enumerate(stocks[:count])}
