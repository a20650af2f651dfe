"""One account in a Cerebro, all in the best-scoring asset or in cash.

python strategies/rotation.py FILE_OR_DIRECTORY..., or with no arguments on four random walks.
"""

import sys

import backtrader as bt
import numpy as np
import pandas as pd

import sp_strategy as sp

moves = np.random.default_rng(1).normal(0.0003, 0.015, (750, 4))
random_walks = pd.DataFrame(100 * np.exp(moves.cumsum(axis=0)), pd.bdate_range("2020-01-01", periods=750))

cerebro = bt.Cerebro(stdstats=False)
for name, prices in sp.load_universe(sys.argv[1:] or random_walks.add_prefix("WALK")).items():
    cerebro.adddata(sp.feed(prices), name=name)
cerebro.broker.setcommission(commission=0.0002)
cerebro.addstrategy(sp.PortfolioStrategy, mode="best", rule="adaptive")
cerebro.addanalyzer(sp.WealthRatio, _name="wealth")
result = cerebro.run()[0].analyzers.wealth.get_analysis()
print(f"wealth ratio {result['wealth_ratio']:.2f} after {result['orders']} orders")
print(f"{result['rejected_orders']} orders were rejected")
