"""Stocks or cash, decided once a month from slow signals, sized to 10% volatility, with interest on the cash.

python strategies/monthly_allocation.py PRICES SIGNALS RATES, or with no arguments on the bundled prices.
"""

import sys

import pandas as pd

import sp_strategy as sp

if sys.argv[1:]:
    prices, signals, rates = sys.argv[1:]
    experts = sp.SignalExperts(signals)  # add lag="45D" for figures that are published late
else:
    prices, rates = sp.sample_prices(), 0.02
    close = prices["close"]
    signals = pd.DataFrame({"year": close.pct_change(252), "stretch": close / close.rolling(200).mean() - 1})
    experts = sp.SignalExperts(signals, direction=1)

settings = {"rebalance": "monthly", "sizing": "scaled:volatility=0.1", "cash_rate": rates}
print(sp.compare(prices, experts, "expected-return", **settings), end="\n\n")
print(sp.signal(prices, experts, **settings))
