"""Backtests of targets and positions that were made elsewhere."""

from dataclasses import replace
from typing import Any, Unpack

import numpy as np
import pandas as pd

from sp_strategy.allocation.baselines import BUY_AND_HOLD, build_buy_and_hold
from sp_strategy.core.errors import InputError, check_choice
from sp_strategy.execution.binary_backtest import measure_positions
from sp_strategy.inputs.prices import load_prices
from sp_strategy.market.assets import Assets
from sp_strategy.market.costs import CostModel
from sp_strategy.market.execution_config import ExecutionConfig
from sp_strategy.market.market import Market
from sp_strategy.market.notes import get_market_notes
from sp_strategy.pipeline.config import MarketOptions, RunConfig
from sp_strategy.studies.comparison import Comparison
from sp_strategy.studies.engines import ENGINES
from sp_strategy.studies.given_targets import (
    align_rows,
    align_targets,
    build_given_policy,
    find_first_target,
    split_named_targets,
)


def backtest_targets(
    prices: Any, targets: Any, *, engine: str = "fast", **options: Unpack[MarketOptions]
) -> Comparison:
    """Trade your own targets in one account, beside buy-and-hold.

    Args:
        prices: One asset or a universe: whatever `load_universe` takes.
        targets: Dates x assets of shares of the account. Row t is decided at close t. Negative is short, the
            sum may pass 1, and NaN or a missing row leaves a holding alone. `load_targets` lists the other
            forms. A dict of those by name gives a row for each, and one verdict for all.
        engine: "fast" or "backtrader".
        **options: The keywords of `MarketOptions`. Without `start`, every row begins at the earliest target.
            With `rebalance`, the targets in force are restored at each of its decisions, and only then.

    >>> prices = pd.DataFrame({"A": [10.0, 20, 20], "B": [5.0, 5, 4]}, pd.date_range("2020-01-01", periods=3))
    >>> targets = pd.DataFrame({"A": [0.5], "B": [-0.5]}, prices.index[:1])
    >>> backtest_targets(prices, targets, fee_bps=0).wealth["targets"].round(2).tolist()
    [1.0, 1.5, 1.6]
    """
    check_choice("engine", engine, ENGINES)
    config = RunConfig.from_options(options, MarketOptions.__optional_keys__)
    market = config.load_market(prices)
    named_targets = split_named_targets(targets, market)
    grids = {}
    for name, values in named_targets.items():
        try:
            grids[name] = align_targets(values, market, getattr(prices, "index", None))
        except InputError as error:
            if len(named_targets) == 1:
                raise
            raise InputError(f"{name}: {error}") from error
    if config.span.start is None:
        first_row = min(*map(find_first_target, grids.values()), len(market.assets.calendar) - 2)
        market = replace(market, start_row=max(market.start_row, first_row))
    policies = {name: build_given_policy(market, grids.pop(name)) for name in named_targets}
    decision_rows = np.concatenate([policy.rows for policy in policies.values()])
    policies[BUY_AND_HOLD] = build_buy_and_hold(market, decision_rows)
    return Comparison(market, policies, config, engine)


def backtest_positions(
    prices: Any,
    positions: Any,
    *,
    fill: str = "open",
    fee_bps: float = 2.0,
    slippage_bps: float = 0.0,
    cash_rate: Any = 0.0,
    borrow_bps: float = 0.0,
    min_trade: float = 0.0,
) -> pd.DataFrame:
    """Return a row of metrics for each of many strategies on one asset.

    Args:
        prices: Whatever `load_prices` takes.
        positions: Bars x strategies of shares of the account, as in `backtest_targets`. Columns of only 0 and
            1 run fastest.
        fill: As in `MarketOptions`.
        fee_bps: As in `MarketOptions`.
        slippage_bps: As in `MarketOptions`.
        cash_rate: As in `MarketOptions`.
        borrow_bps: As in `MarketOptions`.
        min_trade: As in `MarketOptions`.

    >>> prices = pd.DataFrame({"close": [10.0, 20, 10]}, index=pd.date_range("2020-01-01", periods=3))
    >>> backtest_positions(prices, [[1, 1], [0, -0.5], [0, 1]], fee_bps=0)["wealth_ratio"].tolist()
    [2.0, 2.5]
    """
    bars = load_prices(prices)
    if len(bars) < 2:
        raise InputError("there is only 1 bar, and it takes 2; give more data")
    costs = CostModel(fee_bps, slippage_bps, borrow_bps, cash_rate)
    market = Market(Assets({"prices": bars}), ExecutionConfig(fill, min_trade), costs)
    labels = pd.DataFrame(positions).columns if isinstance(positions, pd.Series | pd.DataFrame) else None
    grid = align_rows(positions, market.dates, getattr(prices, "index", None), "positions")
    table = pd.DataFrame(measure_positions(market, grid), index=labels)
    table.attrs.update(fill=market.fill, notes=get_market_notes(market))
    return table
