"""A simulated stock market for examples, in which some signals are known to work."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from sp_strategy.core.errors import check_count
from sp_strategy.core.limits import check_universe

_SECTORS = ("Energy", "Finance", "Health", "Technology")
_LAST_DAY = "2024-12-31"
_SIGNAL_PERSISTENCE = 0.99
_DAILY_EFFECTS = {"value": 0.0003, "quality": 0.0002, "rumour": 0.0}
"""What one standard deviation of each signal adds to the next day's expected return."""


class SimulatedUniverse(NamedTuple):
    """Made-up data. No result on it says anything about real markets.

    Attributes:
        prices: Dates x stocks of closes. Some stocks list late, and some delist.
        members: The index's `ticker`, `start` and `end`, for `eligible`.
        sectors: Each `ticker` and its `sector`, for `groups`.
        signals: A row for each `date` and `ticker`, with `value` and `quality`, which predict returns, and
            `rumour`, which does not.
        benchmark: An index of the members in equal weights.
    """

    prices: pd.DataFrame
    members: pd.DataFrame
    sectors: pd.DataFrame
    signals: pd.DataFrame
    benchmark: pd.Series


def simulate_universe(stock_count: int = 60, day_count: int = 1500, seed: int = 0) -> SimulatedUniverse:
    """Simulate an index of stocks that move with the market, with their sectors and with two weak signals.

    Args:
        stock_count: The number of stocks. A fifth join the index late, and a fifth leave it and then delist.
        day_count: The number of weekdays, which end on 2024-12-31.
        seed: Seeds the random numbers.

    >>> simulate_universe(stock_count=10).prices.shape
    (1500, 10)
    """
    check_count("stock_count", stock_count, 1)
    check_count("day_count", day_count, 200)
    check_count("seed", seed, 0)
    check_universe(day_count, stock_count)
    random = np.random.default_rng(seed)
    dates = pd.bdate_range(end=_LAST_DAY, periods=day_count, name="date")
    tickers = pd.Index([f"SIM{number:02}" for number in range(stock_count)], name="ticker")
    signals = random.normal(size=(day_count, stock_count, len(_DAILY_EFFECTS)))
    for day in range(1, day_count):
        signals[day] = (
            _SIGNAL_PERSISTENCE * signals[day - 1] + np.sqrt(1 - _SIGNAL_PERSISTENCE**2) * signals[day]
        )
    sector_ids = np.arange(stock_count) % len(_SECTORS)
    returns = random.normal(0, 0.012, (day_count, stock_count))
    returns += random.normal(0.0004, 0.009, (day_count, 1))
    returns += random.normal(0, 0.005, (day_count, len(_SECTORS)))[:, sector_ids]
    returns[1:] += signals[:-1] @ np.array(list(_DAILY_EFFECTS.values()))

    change_rows = random.integers(day_count // 5, day_count - 60, stock_count)
    joins_late = np.arange(stock_count) % 5 == 3
    leaves_early = np.arange(stock_count) % 5 == 4
    first_rows = np.where(joins_late, change_rows, 0)
    last_rows = np.where(leaves_early, change_rows, day_count)
    rows = np.arange(day_count)[:, None]
    is_listed = (rows >= first_rows - 30) & (rows <= last_rows + 30)
    was_member = (rows > first_rows) & (rows <= last_rows + 1)
    index_returns = (returns * was_member).sum(axis=1) / np.maximum(was_member.sum(axis=1), 1)
    members = {"ticker": tickers, "start": dates[first_rows], "end": dates[change_rows].where(leaves_early)}
    signal_rows = pd.MultiIndex.from_product([dates, tickers])
    signal_table = pd.DataFrame(signals.reshape(len(signal_rows), -1), signal_rows, list(_DAILY_EFFECTS))
    return SimulatedUniverse(
        prices=pd.DataFrame(50 * (1 + returns).cumprod(axis=0), dates, tickers).where(is_listed),
        members=pd.DataFrame(members),
        sectors=pd.DataFrame({"ticker": tickers, "sector": np.array(_SECTORS)[sector_ids]}),
        signals=signal_table[is_listed.ravel()].reset_index(),
        benchmark=pd.Series(100 * (1 + index_returns).cumprod(), dates, name="close"),
    )
