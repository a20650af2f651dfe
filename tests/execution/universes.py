"""Seeded universes with every irregularity that real ones have."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from tests.markets import random_walk


class MessyUniverse(NamedTuple):
    """`options` has the keywords for the market: membership, groups, fill, costs and `min_trade`."""

    prices: dict
    options: dict

    @property
    def dates(self):
        return self.prices["S0"].index


def create_messy_universe(seed, bar_count=110, asset_count=None):
    """`S0` has every bar and is a member from the first. Each other asset has up to three irregularities."""
    random = np.random.default_rng([seed, 7])
    names = [f"S{index}" for index in range(asset_count or random.integers(1, 8))]
    prices = {name: random_walk(bar_count, 100 * seed + index) for index, name in enumerate(names)}
    dates = prices["S0"].index
    for name in names[1:]:
        for irregularity in random.choice(IRREGULARITIES, random.integers(1, 4), replace=False):
            prices[name] = irregularity(prices[name], random)
    rates = pd.Series(random.uniform(0.005, 0.1, 5), dates[np.arange(5) * 9 + 3])
    options = {
        "groups": {name: ["energy", "health"][index % 2] for index, name in enumerate(names)},
        "fill": str(random.choice(["open", "open", "close"])),
        "fee_bps": [0, 2, {"*": 5, "energy": 40, names[-1]: 90}][random.integers(3)],
        "slippage_bps": [0, 10, {"S0": 25}][random.integers(3)],
        "cash_rate": [0, 0.05, rates][random.integers(3)],
        "min_trade": float(random.choice([0, 0, 0.03])),
    }
    if random.random() < 0.6:
        options["eligible"] = create_membership(names, dates, random)
    return MessyUniverse(prices, options)


def create_membership(names, dates, random):
    rows = [(names[0], dates[0], pd.NaT)]
    for name in names[1:]:
        first, second, third = dates[np.sort(random.choice(len(dates), 3, replace=False))]
        intervals = [
            [(dates[0], pd.NaT)],
            [(first, pd.NaT)],
            [(dates[0], third)],
            [(dates[0], first), (second, pd.NaT)],
        ][random.integers(4)]
        rows += [(name, *interval) for interval in intervals]
    return pd.DataFrame(rows, columns=["ticker", "start", "end"])


def list_late(bars, random):
    return bars[random.integers(1, len(bars) // 3) :]


def delist(bars, random):
    return bars[: random.integers(len(bars) // 2, len(bars))]


def halt(bars, random):
    first = random.integers(2, len(bars) // 3)
    resumed = bars[first + random.integers(3, min(30, len(bars) // 2)) :].copy()
    resumed[["open", "high", "low", "close"]] *= 0.8
    return pd.concat([bars[:first], resumed])


def close_on_holidays(bars, random):
    return bars[random.random(len(bars)) > 0.12]


def drop_opens(bars, random):
    first, stop = [(0, len(bars)), (0, len(bars) // 2), (len(bars) // 3, len(bars))][random.integers(3)]
    return bars.assign(open=bars["open"].mask(pd.RangeIndex(len(bars)).isin(range(first, stop))))


def lock_bars(bars, random):
    bars = bars.copy()
    first = random.integers(2, len(bars) - 4)
    for column in ("open", "high", "low"):
        bars.loc[bars.index[first : first + 3], column] = bars["close"]
    bars.loc[bars.index[first : first + 3], "volume"] = 0.0
    return bars


IRREGULARITIES = [list_late, delist, halt, close_on_holidays, drop_opens, lock_bars]
