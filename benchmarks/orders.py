"""Feeds `signal`'s orders back for 60 days on the S&P 500, and measures how well they track the backtest.

    python -m benchmarks.orders DATA_DIRECTORY [PORTFOLIO REBALANCE FIRST_DAY]

The directory holds sp500_prices.parquet and sp500_members.csv.
Orders fill at the next open. Every seventh run is missed, and the account gets one deposit.
A delisted holding becomes cash when it does in the backtest.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import sp_strategy as sp
from sp_strategy.execution.account import PAYOUT_AFTER_BARS

DAY_COUNT = 60
STARTING_CASH = 5e6
DEPOSIT_DAY = 32
FEE = 2e-4


def compute_closing_weights(backtest):
    """Return dates x assets of the backtest's own holdings at each close."""
    steps = backtest.market.step_data
    closes = pd.DataFrame(steps.close).ffill().to_numpy()
    weights = backtest.get_detailed_ledger().holdings
    returns = np.nan_to_num(closes[1:] / np.where(steps.fill_prices > 0, steps.fill_prices, closes[:-1]) - 1)
    weights = weights * (1 + returns) / (1 + (weights * returns).sum(axis=1, keepdims=True))
    return pd.DataFrame(weights, backtest.market.dates[1:], backtest.market.names)


def feed_orders_back(data_directory, portfolio="equal", rebalance="weekly", first_day="2022-09-28"):
    """Return a row for each day on which `signal` ran, and the number of changes in the membership."""
    first_day = pd.Timestamp(first_day)
    universe = sp.load_universe(Path(data_directory, "sp500_prices.parquet"))
    span = slice(first_day - pd.DateOffset(years=1), first_day + pd.DateOffset(days=100))
    stocks = {name: prices.loc[span] for name, prices in universe.items() if len(prices.loc[span]) > 1}
    members = sp.load_membership(Path(data_directory, "sp500_members.csv"))
    options = {
        "eligible": members,
        "portfolio": portfolio,
        "rebalance": rebalance,
        "rules": "expected-return",
    }
    backtest = sp.compare(stocks, **options)
    targets = backtest.targets()
    backtest_weights = compute_closing_weights(backtest)
    closes = pd.DataFrame({name: stocks[name]["close"] for name in targets})
    opens = pd.DataFrame({name: stocks[name]["open"] for name in targets}).fillna(closes)
    last_closes = closes.ffill()
    fill_prices = opens.shift(-1).fillna(closes)
    days = targets.loc[first_day:].index[:DAY_COUNT]
    held = pd.Series(0.0, targets.columns)
    cash = STARTING_CASH
    rows = {}
    for number, day in enumerate(days):
        cash += STARTING_CASH / 5 * (number == DEPOSIT_DAY)
        is_paid_out = closes.loc[:day].tail(PAYOUT_AFTER_BARS).isna().all()
        cash += (held * last_closes.loc[day])[is_paid_out].sum()
        held[is_paid_out] = 0.0
        if number % 7 == 3:
            continue
        result = sp.signal(stocks, holdings=held[held != 0], cash=cash, as_of=day, **options)
        orders = result.orders
        quantities = orders["shares"].where(orders["side"] == "buy", -orders["shares"])
        prices = last_closes.loc[day]
        equity = cash + (held * prices).sum() - FEE * orders["value"].sum()
        held = held.add(quantities, fill_value=0)
        values = quantities * fill_prices.loc[day, quantities.index]
        cash -= values.sum() + FEE * values.abs().sum()
        is_decision = targets.loc[day].notna().any()
        weights = targets.loc[day] if is_decision else backtest_weights.loc[day]
        errors = (held - weights * equity / prices)[closes.loc[day].notna()].abs()
        rows[day] = {
            "decision": is_decision,
            "catches_up": number in (0, DEPOSIT_DAY)
            or (number % 7 == 4 and targets.loc[days[number - 1]].notna().any()),
            "orders": len(orders),
            "largest_error_shares": errors.max(),
            "error_beyond_one_share": (np.maximum(errors - 1, 0) * prices).sum() / equity,
            "unsellable": (held * prices)[closes.loc[day].isna()].sum() / equity,
        }
    eligible = pd.DataFrame(backtest.market.assets.eligible, backtest.market.assets.calendar).loc[days]
    return pd.DataFrame.from_dict(rows, orient="index"), int(eligible.astype(int).diff().abs().sum().sum())


if __name__ == "__main__":
    table, change_count = feed_orders_back(*sys.argv[1:])
    is_quiet = ~(table["decision"] | table["catches_up"])
    print(table[~is_quiet | (table["orders"] > 0)].to_string())
    print(f"{len(table)} runs and {change_count} changes of membership, with no override.")
    print(f"{table['orders'][is_quiet].sum()} orders on the other {is_quiet.sum()} days.")
