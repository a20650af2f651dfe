"""What an account that follows a backtest should hold at the latest close."""

from copy import deepcopy
from typing import NamedTuple

import numpy as np
import pandas as pd

from sp_strategy.core.arrays import Flags, Floats
from sp_strategy.execution.account import Account, AccountState
from sp_strategy.execution.policy import PortfolioState, TargetPolicy, get_latest_targets
from sp_strategy.market.market import Market


class StandingTargets(NamedTuple):
    """A policy's targets as they stand at the latest close. The arrays are by asset.

    Attributes:
        decision_row: The traded bar of the latest decision.
        decided: Each asset's latest target, as it was decided.
        previous: The targets that were in force before that decision.
        weights: What to hold now: a pending target, or else the last one, drifted with the prices.
            NaN where a decision from the user's own holdings leaves one alone.
        is_due: Which of the `weights` are traded now, and not merely caught up with.
    """

    decision_row: int
    decided: Floats
    previous: Floats
    weights: Floats
    is_due: Flags


def compute_standing_targets(
    market: Market, policy: TargetPolicy, user_state: PortfolioState | None = None
) -> StandingTargets:
    """Run a policy to the latest close, which also completes its `targets`.

    Args:
        market: The market.
        policy: The targets.
        user_state: The user's holdings. A policy that reads holdings makes its latest decision from these.
    """
    last_row = len(market.dates) - 1
    decision_row = int(policy.rows[-1])
    account = Account(market, policy)
    user_targets = None
    for row in policy.feedback_rows.tolist():
        account.advance(row)
        if row == decision_row and user_state is not None:
            user_targets = _decide_from_holdings(market, policy, user_state)
        policy.decide(row, account.get_state())
    account.advance(last_row)
    decided = get_latest_targets(policy.targets)
    pending = _get_due_targets(account.state, market.assets.status.tradable[-1])
    if decision_row == last_row:
        pending = np.where(np.isnan(policy.targets[-1]), pending, policy.targets[-1])
    is_due = ~np.isnan(pending)
    weights = np.where(is_due, pending, account.get_state().weights)
    if user_targets is not None and user_state is not None:
        weights = user_targets[1]
        decided = np.where(np.isnan(weights), user_state.weights, user_targets[0])
        is_due = np.full(len(decided), decision_row == last_row)
    elif account.get_ledger().ruin_row is not None:
        weights = _drift_weights(decided, _compute_price_ratios(market, decision_row))
    previous = get_latest_targets(policy.targets[:-1])
    # An asset that has had no bar since the decision trades now, and so do the buys that waited for it.
    tradable = market.assets.status.tradable[market.start_row + decision_row :]
    if (tradable[-1] & ~tradable[:-1].any(axis=0) & ((decided != 0) | (previous != 0))).any():
        is_due |= ~np.isnan(policy.targets[-1])
    return StandingTargets(decision_row, decided, previous, weights, is_due)


def _get_due_targets(state: AccountState, tradable: Flags) -> Floats:
    """Return the backtest's pending targets, less those that still wait for a sale that cannot be made."""
    is_released = tradable & ~np.isnan(state.pending_targets) & ~state.is_deferred
    if state.has_new_payout[0] or is_released.any():
        return state.pending_targets
    return np.where(state.is_deferred, np.nan, state.pending_targets)


def _decide_from_holdings(
    market: Market, policy: TargetPolicy, state: PortfolioState
) -> tuple[Floats, Floats]:
    """Make the latest decision again for the holdings in `state`. Return it as made, and drifted to now."""
    decision_row = int(policy.rows[-1])
    price_ratios = _compute_price_ratios(market, decision_row)
    earlier_weights = _drift_weights(state.weights, 1 / price_ratios)
    shared_objects = [market, getattr(policy, "forecast", None)]
    user_policy = deepcopy(policy, {id(shared): shared for shared in shared_objects})
    user_policy.decide(decision_row, PortfolioState(earlier_weights))
    targets = user_policy.targets[-1]
    is_left_alone = np.isnan(targets)
    weights = _drift_weights(np.where(is_left_alone, earlier_weights, targets), price_ratios)
    return targets, np.where(is_left_alone, np.nan, weights)


def _compute_price_ratios(market: Market, row: int) -> Floats:
    """Return each asset's latest close over its first from the traded bar `row` on, or 1 if it has none."""
    closes = pd.DataFrame(market.assets.close[market.start_row + row :]).bfill().to_numpy()[0]
    return np.nan_to_num(market.assets.last_closes / closes, nan=1.0)


def _drift_weights(weights: Floats, price_ratios: Floats) -> Floats:
    growth = 1 + weights @ (price_ratios - 1)
    if growth <= 0:
        return weights
    drifted_weights: Floats = weights * price_ratios / growth
    return drifted_weights


def compute_fill_tolerances(market: Market, standing: StandingTargets) -> Floats:
    """Return the share by which each position of an account that followed the orders may differ from ours.

    Its orders were sized at a close and filled at the next open, where the backtest sizes them. So each
    position is off by its own overnight gap, and the cash by the gap of whatever was ordered since.
    """
    steps = market.step_data
    rows = slice(standing.decision_row, None)
    gaps = np.nan_to_num(steps.fill_prices[rows] / steps.close[:-1][rows] - 1)
    if not len(gaps):
        return np.zeros(len(market.names))
    cash_error = np.abs(gaps @ standing.decided).max() + abs(gaps[0] @ standing.previous)
    tolerances: Floats = np.abs(gaps[0]) + cash_error
    return tolerances
