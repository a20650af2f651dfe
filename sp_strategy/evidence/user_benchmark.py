"""The `benchmark` that a user gives: its ledger, and each strategy's figures against it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from sp_strategy.core.arrays import Floats
from sp_strategy.core.bars import DAY, MICROSECONDS_PER_DAY, TIME, format_label, get_timestamps
from sp_strategy.core.errors import InputError, format_name_list
from sp_strategy.evidence.correlation import compute_betas
from sp_strategy.execution.account import run_account
from sp_strategy.execution.ledger import Ledger, StepSeries
from sp_strategy.execution.policy import TargetPolicy
from sp_strategy.inputs.prices import load_prices
from sp_strategy.market.market import Market
from sp_strategy.market.years import MAX_WEEKLY_BARS_PER_YEAR

BENCHMARK_COLUMNS = ("beta", "alpha", "tracking_error", "information_ratio")
BENCHMARK = "benchmark"
_MAX_GAP_DAYS = 7
# Holidays differ between markets. With more repeated prices than this, beta would be understated.
_MAX_REPEATED_SHARE = 0.35


def build_benchmark_ledger(market: Market, benchmark: Any) -> Ledger:
    """Return the ledger of a benchmark over the traded bars.

    Args:
        market: The market.
        benchmark: Constant weights in the market's assets, as a dict. They are restored at each decision, at
            the market's costs. Or else prices, as `load_prices` takes them, which are held free of costs.
    """
    if isinstance(benchmark, Mapping):
        return run_account(market, _build_weight_policy(market, benchmark))
    close = _align_prices(market, benchmark)
    series = StepSeries.create(len(close) - 1)
    series.growth[:] = close[1:] / close[:-1]
    series.gross_exposure[:] = series.net_exposure[:] = 1.0
    return Ledger(series, np.zeros(len(market.names), np.int64))


def compute_relative_metrics(returns: pd.DataFrame, benchmark: Floats, market: Market) -> pd.DataFrame:
    """Return each strategy's `beta`, and its `alpha`, `tracking_error` and `information_ratio` a year.

    Args:
        returns: Steps x strategies of simple returns.
        benchmark: The benchmark's return above cash at each step.
        market: The market, for its cash rate and its bars a year.
    """
    bars_per_year = market.years.bars_per_year
    excess = returns.to_numpy() - market.interest[:, None]
    betas = compute_betas(excess, benchmark)
    active = pd.DataFrame(excess - benchmark[:, None], columns=returns.columns)
    tracking_error = active.std() * np.sqrt(bars_per_year)
    columns = {
        "beta": betas,
        "alpha": (excess.mean(axis=0) - betas * benchmark.mean()) * bars_per_year,
        "tracking_error": tracking_error,
        "information_ratio": active.mean() * bars_per_year / tracking_error.where(tracking_error > 1e-12),
    }
    return pd.DataFrame(columns, returns.columns)


def _build_weight_policy(market: Market, benchmark: Mapping[str, float]) -> TargetPolicy:
    weights = market.benchmark_weights
    if weights is None:
        unknown = [name for name in benchmark if market.assets.symbols.find(name) is None]
        raise InputError(
            f"benchmark holds {format_name_list(unknown)}, which the run cannot hold; give weights in "
            f"{format_name_list(market.names, 4)}, or give the benchmark's prices"
        )
    if not weights.any() or abs(weights.sum()) > 10:
        raise InputError(
            f"the weights in benchmark sum to {weights.sum():g}; give shares of the account, such as 0.6 and "
            "0.4"
        )
    rows = market.traded_decision_rows
    return TargetPolicy(
        rows, weights * market.available[market.start_row + rows], max(np.abs(weights).sum(), 1)
    )


def _align_prices(market: Market, source: Any) -> Floats:
    """Return the benchmark's close at each traded bar."""
    try:
        close = load_prices(source)["close"]
    except InputError as error:
        raise InputError(f"benchmark: {error}") from error
    if isinstance(close.index, pd.DatetimeIndex) != market.assets.dated:
        raise InputError("only one of benchmark and the prices has dates; give both dates, or neither")
    clock = market.assets.clock[market.start_row :]
    times, days = get_timestamps(close.index)
    bar_times = clock[:, TIME]
    if (
        clock[:, DAY].size == np.unique(clock[:, DAY]).size
    ):  # Daily bars match by local date, in any time zone.
        times = days * MICROSECONDS_PER_DAY
        bar_times = clock[:, DAY] * MICROSECONDS_PER_DAY
    tolerance = _MAX_GAP_DAYS * MICROSECONDS_PER_DAY
    if times[0] > bar_times[0] + tolerance or times[-1] < bar_times[-1] - tolerance:
        raise InputError(
            f"benchmark runs from {format_label(close.index[0])} to {format_label(close.index[-1])}, and the "
            f"backtest from {format_label(market.dates[0])} to {format_label(market.dates[-1])}; extend the "
            "benchmark, or set start and end"
        )
    rows = np.maximum(times.searchsorted(bar_times, "right") - 1, 0)
    if market.years.bars_per_year <= MAX_WEEKLY_BARS_PER_YEAR:
        # One file may date a period by its last trading day, and the other by its last calendar day.
        next_rows = np.minimum(rows + 1, len(times) - 1)
        rows = np.where(times[next_rows] - bar_times < bar_times - times[rows], next_rows, rows)
    if (repeated_share := np.mean(np.diff(rows) == 0)) > _MAX_REPEATED_SHARE:
        raise InputError(
            f"benchmark has no new price on {repeated_share:.0%} of the bars; give it bars as frequent as "
            "the prices'"
        )
    aligned: Floats = close.to_numpy()[rows]
    return aligned
