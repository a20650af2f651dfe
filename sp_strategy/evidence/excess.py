"""How far each strategy is from buy-and-hold, and how fragile that lead is."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from sp_strategy.core.arrays import Floats, as_float_array
from sp_strategy.evidence.bootstrap import MIN_BARS, resample_means
from sp_strategy.execution.ledger import Ledger
from sp_strategy.market.costs import BASIS_POINT
from sp_strategy.market.market import Market

_MAX_FEE = 1 - 1e-9
_BISECTION_STEPS = 50


def build_evidence_table(
    returns: Floats,
    names: Sequence[Any],
    traded: Floats,
    buy_and_hold: Floats,
    buy_and_hold_traded: tuple[float, float],
    fee_bps: Floats | float,
    bars_per_year: float,
) -> pd.DataFrame:
    """Build each strategy's excess return a year, its 95% interval, and its break-even fee.

    The interval is a bootstrap-t for that strategy alone, with no correction for the others.

    Args:
        returns: Steps x strategies of simple returns, after costs.
        names: The strategies' keys.
        traded: Two rows: how many accounts' worth each strategy bought, and sold.
        buy_and_hold: Buy-and-hold's return at each step.
        buy_and_hold_traded: How many accounts' worth it bought, and sold.
        fee_bps: The fee that they paid, or each one's from `compute_mean_fee_bps`.
        bars_per_year: How many bars make a year.
    """
    excess = returns.mean(axis=0) - buy_and_hold.mean()
    low = high = np.full(len(excess), np.nan)
    if len(returns) >= MIN_BARS:
        draw = resample_means(returns, buy_and_hold, np.ones(len(excess)))
        error = np.where(np.isinf(draw.error), 0.0, draw.error)
        excess = draw.mean
        low, high = excess - error * np.quantile(draw.shifts / draw.errors, [0.975, 0.025], axis=0)
    with np.errstate(divide="ignore"):  # A ruined account has a log wealth of minus infinity.
        lead = np.array([np.log1p(column).sum() for column in returns.T]) - np.log1p(buy_and_hold).sum()
    bought, sold = traded - np.reshape(buy_and_hold_traded, (2, 1))
    columns = {
        "excess_return": excess * bars_per_year,
        "excess_low": low * bars_per_year,
        "excess_high": high * bars_per_year,
        "break_even_bps": solve_break_even_fee(lead, bought, sold, fee_bps * BASIS_POINT) / BASIS_POINT,
    }
    return pd.DataFrame(columns, pd.Index(names))


def compute_mean_fee_bps(market: Market, ledger: Ledger) -> float:
    """Return the assets' fees on a `market`, weighted by what a `ledger` traded if it has its fills."""
    fees = market.asset_costs.fee / BASIS_POINT
    if ledger.fills is None or not ledger.fills.weight_changes.any():
        return float(fees.mean())
    return float(np.average(fees[ledger.fills.assets], weights=np.abs(ledger.fills.weight_changes)))


def solve_break_even_fee(lead: Floats, bought: Floats, sold: Floats, fee: Floats | float) -> Floats:
    """Solve for the fee that removes each strategy's lead over buy-and-hold.

    At a fee f, each account's worth bought divides wealth by 1 + f, and each one sold multiplies it by 1 - f.

    Args:
        lead: The lead in log wealth, at `fee`.
        bought: How many more accounts' worth each strategy bought than buy-and-hold did.
        sold: The same for sales.
        fee: The fee that was paid, as a fraction.

    Returns:
        The fee as a fraction: NaN if there is no lead even with no fee, and infinite if no fee removes it.
    """

    def compute_cost(rate: Floats | float) -> Floats:
        return as_float_array(bought * np.log1p(rate) - sold * np.log1p(-rate))

    gross_lead = lead + compute_cost(fee)
    low = np.zeros(len(lead))
    high = np.full(len(lead), _MAX_FEE)
    for _ in range(_BISECTION_STEPS):
        middle = (low + high) / 2
        is_ahead = compute_cost(middle) < gross_lead
        low = np.where(is_ahead, middle, low)
        high = np.where(is_ahead, high, middle)
    return np.where(gross_lead > 1e-10, np.where(compute_cost(_MAX_FEE) > gross_lead, low, np.inf), np.nan)
