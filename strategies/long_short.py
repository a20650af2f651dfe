"""Long the ten highest scores of a universe and short the ten lowest, from one model of all its stocks.

python strategies/long_short.py FILE_OR_DIRECTORY..., or with no arguments on 50 made-up stocks that trend a
little.
"""

import sys

import numpy as np
import pandas as pd

import sp_strategy as sp

random = np.random.default_rng(0)
trends = pd.DataFrame(random.normal(0, 0.02, (2000, 50))).ewm(halflife=60, adjust=False).mean()[500:]
moves = trends.to_numpy() + random.normal(0, 0.015, (1500, 50)) + random.normal(0.0003, 0.01, (1500, 1))
made_up = pd.DataFrame(100 * np.exp(moves.cumsum(axis=0)), pd.bdate_range("2018-01-01", periods=1500))
universe = sp.load_universe(sys.argv[1:] or made_up.add_prefix("S"))

settings = {"portfolio": "top:n=10", "short": True, "rebalance": "weekly", "borrow_bps": 50}
result = sp.compare(universe, rules="expected-return", **settings)
print(result, result.quantile_returns().round(3), sep="\n\n")
