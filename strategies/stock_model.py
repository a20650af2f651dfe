"""A LightGBM model picks an index's stocks: to a verdict, a report and tomorrow's orders.

python strategies/stock_model.py [--long-short] [--start DATE] [PRICES MEMBERS SECTORS BENCHMARK]

With no files it runs on a small simulated universe. It needs `pip install lightgbm scikit-learn`.
"""

import argparse

from lightgbm import LGBMRegressor

import sp_strategy as sp

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("files", nargs="*")
parser.add_argument("--long-short", action="store_true", help="Sector-neutral, in place of long-only.")
parser.add_argument("--start", default="2023")
arguments = parser.parse_args()

experts = [sp.StockExperts()]
if arguments.files:
    prices, members, sectors, benchmark = arguments.files
else:
    print("SIMULATED data: the result says nothing about real markets.")
    prices, members, sectors, signals, benchmark = sp.simulate_universe(stock_count=40, day_count=1000)
    experts.append(sp.SignalExperts(signals))

model = sp.Regressor(
    LGBMRegressor(num_leaves=8, min_child_samples=100, learning_rate=0.03, verbose=-1), demean=True
)
options = {
    "eligible": members,
    "groups": sectors,
    "rebalance": "monthly",
    "start": arguments.start,
    "fee_bps": 5,
}
if arguments.long_short:
    options |= {
        "portfolio": "optimal:volatility=0.1,max_leverage=4,neutral=group",
        "short": True,
        "borrow_bps": 50,
    }
else:
    options |= {"portfolio": "optimal:tracking_error=0.03"}

prices = sp.load_universe(prices)
result = sp.compare(prices, experts, model, benchmark=benchmark, **options)
print(result, *result.notes, sep="\n")
print("The report is", result.save("out/stock_model"))

# In a daily routine, pass holdings="holdings.csv" and the real cash, and leave out as_of.
last_day = result.wealth.index[-1]
print(sp.signal(prices, experts, model, cash=1_000_000, as_of=last_day, **options).orders.head(10))
