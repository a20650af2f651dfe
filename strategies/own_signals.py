"""From a signals file to a verdict and the next decision.

python strategies/own_signals.py PRICES SIGNALS, or with no arguments on a few made-up signals.
"""

import sys

import pandas as pd

import sp_strategy as sp


def compute_signals(prices):
    """A row holds only what was known at that bar's close."""
    close = prices["close"]
    return pd.DataFrame({f"return-{days}": close.pct_change(days) for days in (1, 3, 10, 30, 100)})


if len(sys.argv) > 1:
    prices, signals = sp.load_prices(sys.argv[1]), sp.load_signals(sys.argv[2])
else:
    prices = sp.sample_prices()
    print(sp.audit(compute_signals, prices), end="\n\n")
    signals = compute_signals(prices)

experts = sp.SignalExperts(signals)
print(sp.compare(prices, experts, ["adaptive", "surprisingly-popular"]), end="\n\n")
print(sp.signal(prices, experts))
