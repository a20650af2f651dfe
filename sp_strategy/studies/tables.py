"""Tables of metrics: a row for each strategy, or for each stock and strategy."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from sp_strategy.allocation.baselines import BUY_AND_HOLD
from sp_strategy.core.arrays import Floats, Ints
from sp_strategy.core.progress import track_progress
from sp_strategy.execution.binary_backtest import measure_positions
from sp_strategy.execution.ledger import Ledger
from sp_strategy.execution.metrics import (
    METRICS,
    Columns,
    compute_ledger_metrics,
    compute_mistake_metrics,
    compute_sortino_ratio,
    count_mistakes,
)
from sp_strategy.execution.policy import TargetPolicy
from sp_strategy.market.market import Market
from sp_strategy.rules.hindsight import BEST_EXPERT
from sp_strategy.studies.engines import run_policy
from sp_strategy.studies.own_fills import OwnFillTargets

_ROUNDING_MARGIN = 1e-9
"""Keeps a strategy that only copies a baseline from beating it by a rounding error."""


def build_strategy_table(
    market: Market, policies: Mapping[str, TargetPolicy], ledgers: Mapping[str, Ledger]
) -> pd.DataFrame:
    """Return a row of metrics for each of the `policies` on a `market`, from their `ledgers`."""
    counts = _count_mistakes_by_asset(market, policies).sum(axis=2)
    metrics = compute_ledger_metrics(market, list(ledgers.values())) | compute_mistake_metrics(*counts.T)
    columns = {name: metrics[name] for name in METRICS}
    is_ruined = np.array([ledger.ruin_row is not None for ledger in ledgers.values()])
    if is_ruined.any():
        columns["ruined"] = is_ruined
    columns["sortino"] = np.array([compute_sortino_ratio(market, ledger) for ledger in ledgers.values()])
    columns["uses_future"] = np.array([policy.uses_future for policy in policies.values()])
    return pd.DataFrame(columns, pd.Index(list(policies), name="strategy"))


def build_stock_table(
    market: Market, policies: Mapping[str, TargetPolicy], engine: str, progress: bool
) -> pd.DataFrame:
    """Return a row for each asset and strategy, with each asset in its own account and on its own calendar.

    Args:
        market: The market. An asset with fewer than two traded bars, or never available, has no rows.
        policies: Targets for separate accounts, by strategy.
        engine: One of `ENGINES`.
        progress: Whether to show a progress bar.
    """
    counts = _count_mistakes_by_asset(market, policies)
    is_available = market.available[market.start_row :].any(axis=0)
    assets = [
        asset for asset in np.flatnonzero(is_available).tolist() if len(market.get_traded_rows(asset)) > 1
    ]
    parts = [
        _measure_asset(market, asset, policies, engine) | compute_mistake_metrics(*counts[:, :, asset].T)
        for asset in track_progress(assets, "backtests", progress)
    ]
    names = [market.names[asset] for asset in assets]
    index = pd.MultiIndex.from_product([names, list(policies)], names=["stock", "strategy"])
    table = pd.DataFrame({name: np.concatenate([part[name] for part in parts]) for name in METRICS}, index)
    return table.assign(uses_future=[policy.uses_future for policy in policies.values()] * len(assets))


def summarize_stock_table(by_stock: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each strategy with the spread of `by_stock`, a table from `build_stock_table`."""
    groups = by_stock.groupby("strategy", sort=False)
    wealth = by_stock["wealth_ratio"].unstack("strategy")
    table = groups[["wealth_ratio"]].median()
    table["q1"] = wealth.quantile(0.25)
    table["q3"] = wealth.quantile(0.75)
    for baseline in (BUY_AND_HOLD, BEST_EXPERT):
        beats_baseline = wealth.gt(wealth[baseline] * (1 + _ROUNDING_MARGIN), axis=0)
        table[f"beat_{baseline.replace('-', '_')}"] = beats_baseline.mean()
    table = table.join(groups[["cagr", "sharpe", "max_drawdown"]].median())
    table = table.join(groups[["rounds", "mistakes"]].sum())
    table["accuracy"] = 1 - table["mistakes"] / table["rounds"]
    medians = dict.fromkeys(("exposure", "volatility", "turnover"), "median")
    return table.join(groups.agg({"orders": "sum", **medians, "uses_future": "any"}))


def _count_mistakes_by_asset(market: Market, policies: Mapping[str, TargetPolicy]) -> Ints:
    """Return strategies x (mistakes, rounds) x assets."""
    return np.array(
        [count_mistakes(market, policy.get_sides(len(market.dates))) for policy in policies.values()]
    )


def _measure_asset(market: Market, asset: int, policies: Mapping[str, TargetPolicy], engine: str) -> Columns:
    asset_market = market.select_asset(asset)
    traded_rows = market.get_traded_rows(asset)
    positions = np.column_stack(
        [_align_to_asset_bars(policy, asset, traded_rows) for policy in policies.values()]
    )
    if engine == "fast" and not any(isinstance(policy, OwnFillTargets) for policy in policies.values()):
        return measure_positions(asset_market, positions)
    rows = np.arange(len(positions))
    ledgers = []
    for policy, column in zip(policies.values(), positions.T, strict=True):
        if not isinstance(policy, OwnFillTargets):
            policy = TargetPolicy(rows, column[:, None])
        ledgers.append(run_policy(asset_market, policy, engine))
    return compute_ledger_metrics(asset_market, ledgers)


def _align_to_asset_bars(policy: TargetPolicy, asset: int, traded_rows: Ints) -> Floats:
    """Return an asset's target on each of its bars. One on a day with no bar waits for the next."""
    targets = np.full(len(traded_rows) + 1, np.nan)
    has_target = ~np.isnan(policy.targets[:, asset])
    # Where several targets reach one bar, the last is written last.
    targets[traded_rows.searchsorted(policy.rows[has_target])] = policy.targets[has_target, asset]
    return targets[:-1]
