"""A ledger's orders and trades as frames."""

import numpy as np
import pandas as pd

from sp_strategy.core.arrays import Ints
from sp_strategy.execution.ledger import Ledger
from sp_strategy.market.market import Market


def build_order_table(market: Market, ledger: Ledger, decision_rows: Ints) -> pd.DataFrame:
    """Return a row for each filled order. The price includes slippage but not the fee.

    Args:
        market: The market.
        ledger: A detailed ledger.
        decision_rows: The traded bars that decided. Each order is indexed by the latest before its fill.
    """
    fills = ledger.fills
    assert fills is not None and ledger.holdings is not None
    is_at_open = market.fills_at_open[market.start_row + fills.steps + 1, fills.assets]
    columns = {
        "filled": market.dates[fills.steps + is_at_open],
        "asset": np.array(market.names, object)[fills.assets],
        "side": np.where(fills.is_buy, "buy", "sell"),
        "price": fills.prices,
        "share": np.abs(fills.weight_changes),
        "holding_share": ledger.holdings[fills.steps, fills.assets],
    }
    deciding_rows = decision_rows[np.maximum(decision_rows.searchsorted(fills.steps, "right") - 1, 0)]
    table = pd.DataFrame(columns).set_axis(market.dates[deciding_rows].rename("decided"))
    return table.drop(columns="asset") if len(market.names) == 1 else table


def build_trade_table(market: Market, orders: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each stay on one side of an asset, with its return after costs.

    Args:
        market: The market.
        orders: From `build_order_table`. A trade that is still open is valued at its asset's last close.
    """
    orders = orders.reset_index(drop=True)
    if "asset" not in orders:
        orders["asset"] = pd.Series(market.names[0], orders.index, object)
    orders["side"] = np.sign(orders["holding_share"])
    entries = orders[orders["side"] != orders.groupby("asset")["side"].shift(fill_value=0)]
    exits = entries.groupby("asset")[["filled", "price"]].shift(-1)
    assets = pd.Index(market.names).get_indexer(entries["asset"])
    exit_prices = exits["price"].fillna(pd.Series(market.assets.last_closes[assets], entries.index))
    exit_rows = market.dates.get_indexer(exits["filled"].fillna(market.dates[-1]))
    fees = market.asset_costs.fee[assets] * (1 + exits["price"].notna())
    columns = {
        "asset": entries["asset"],
        "side": entries["side"].map({1: "long", -1: "short"}),
        "entered": entries["filled"],
        "exited": exits["filled"],
        "bars": exit_rows - market.dates.get_indexer(entries["filled"]),
        "return": entries["side"] * (exit_prices / entries["price"] - 1) - fees,
    }
    return pd.DataFrame(columns)[entries["side"] != 0].reset_index(drop=True)


def summarize_trades(trades: pd.DataFrame) -> pd.DataFrame:
    """Return one row of statistics of `trades`. The profit factor is the summed wins over the losses."""
    returns = trades["return"].astype(float)
    wins = returns[returns > 0]
    losses = returns[returns <= 0]
    columns = {
        "trades": len(trades),
        "win_rate": (returns > 0).mean(),
        "mean_return": returns.mean(),
        "winners'_return": wins.mean(),
        "losers'_return": losses.mean(),
        "best_return": returns.max(),
        "worst_return": returns.min(),
        "profit_factor": wins.sum() / -losses.sum() if losses.sum() else np.nan,
        "mean_bars": trades["bars"].mean(),
    }
    return pd.DataFrame([columns])
