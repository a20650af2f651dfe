"""Ten momentum rotations of funds against 60/40, with one verdict for all ten, and the best one's orders.

python strategies/fund_rotation.py PRICES, where the prices include SPY and AGG; or with no arguments on
simulated funds. The journal makes later runs' verdicts allow for these ten too.
"""

import sys

import pandas as pd

import sp_strategy as sp

if len(sys.argv) > 1:
    funds = sp.load_universe(sys.argv[1:])
else:
    print("SIMULATED data: the result says nothing about real markets.")
    funds = sp.load_universe(
        sp.simulate_universe(stock_count=8).prices.rename(columns={"SIM00": "SPY", "SIM01": "AGG"})
    )
closes = pd.DataFrame({name: bars["close"] for name, bars in funds.items()})


def compute_weights(months, fund_count):
    """Equal weights in the funds with the highest return over so many months."""
    ranks = closes.pct_change(21 * months).rank(axis=1, ascending=False, method="first")
    return (ranks <= fund_count) / fund_count


rotations = {
    f"{months} months, top {count}": compute_weights(months, count)
    for months in (1, 3, 6, 9, 12)
    for count in (2, 4)
}
options = {
    "rebalance": "month-end",
    "start": closes.loc[closes["AGG"].first_valid_index() :].index[252],
    "fee_bps": {"SPY": 1, "AGG": 2, "*": 6},
}

result = sp.backtest_targets(
    funds, rotations, benchmark={"SPY": 0.6, "AGG": 0.4}, journal="out/journal", **options
)
print(result)
print("The report is", result.save("out/fund_rotation"))

# In a daily routine, pass holdings="holdings.csv" and the real cash, and leave out as_of.
chosen = result.table.loc[list(rotations), "sharpe"].idxmax()
print(f"\nOrders for {chosen}:")
print(sp.signal(funds, targets=rotations[chosen], cash=100_000, as_of=closes.index[-1], **options).orders)
