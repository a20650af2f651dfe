"""Every stock on its own, and the spread across them.

python strategies/universe.py FILE_OR_DIRECTORY..., or with no arguments on 20 random walks.
"""

import sys

import numpy as np
import pandas as pd

import sp_strategy as sp

moves = np.random.default_rng(0).normal(0.0003, 0.015, (750, 20))
random_walks = pd.DataFrame(100 * np.exp(moves.cumsum(axis=0)), pd.bdate_range("2020-01-01", periods=750))
universe = sp.load_universe(sys.argv[1:] or random_walks.add_prefix("WALK"))

result = sp.compare(universe, rules=["weighted-majority", "surprisingly-popular", "adaptive"], progress=True)
print(result, *result.notes, sep="\n")
print(result.stocks.xs("adaptive", level="strategy").nlargest(5, "wealth_ratio")[["wealth_ratio", "orders"]])
