"""Notes on what happened to the accounts."""

from collections.abc import Iterator, Mapping

import numpy as np

from sp_strategy.allocation.strategy_targets import StrategyTargets
from sp_strategy.core.bars import format_label
from sp_strategy.core.errors import format_name_list
from sp_strategy.execution.account import PAYOUT_AFTER_BARS
from sp_strategy.execution.ledger import Ledger
from sp_strategy.execution.policy import TargetPolicy
from sp_strategy.market.market import Market

_MIN_DRIFT_BARS = 60
_MIN_DRIFT_YEARS = 3


def get_account_notes(market: Market, ledgers: Mapping[str, Ledger]) -> Iterator[str]:
    """Yield notes on ruin, payouts and early ends, from each strategy's ledger on a `market`."""
    for name, ledger in ledgers.items():
        if ledger.ruin_row is not None:
            date = format_label(market.dates[ledger.ruin_row])
            yield f"{name} was ruined on {date}: it stays at zero from then on."
    paid_assets = np.flatnonzero(np.max([ledger.payout_rows for ledger in ledgers.values()], axis=0))
    if len(paid_assets):
        names = format_name_list(market.names[asset] for asset in paid_assets)
        yield (
            f"Holdings with no price for {PAYOUT_AFTER_BARS} bars were paid out at their last close: {names}."
        )
    assets = market.assets
    early_ends = [
        f"{market.names[asset]} ({format_label(assets.calendar[row])})"
        for asset, row in enumerate(assets.last_rows)
        if market.start_row <= row < len(assets.calendar) - 1 and assets.eligible[row, asset]
    ]
    if early_ends:
        yield f"These assets' prices end early: {format_name_list(early_ends)}."


def get_drift_notes(market: Market, name: str, policy: TargetPolicy) -> Iterator[str]:
    """Yield a note if the rule of the row `name` has long decided up on every asset, and so only held."""
    if not isinstance(policy, StrategyTargets):
        return
    portfolio = policy.spec.allocation.portfolio
    if portfolio is not None and (portfolio.by_rank or portfolio.sizes_targets):
        return
    bar_count = len(market.dates)
    down_rows = np.flatnonzero((policy.get_sides(bar_count) < 0).any(axis=1))
    bounds = np.concatenate([[-1], down_rows, [bar_count]])
    longest = int(np.diff(bounds).argmax())
    first_row = bounds[longest] + 1
    last_row = bounds[longest + 1] - 1
    min_length = max(min(_MIN_DRIFT_YEARS * market.years.bars_per_year, bar_count / 2), _MIN_DRIFT_BARS)
    if last_row - first_row >= min_length:
        end = "on" if last_row + 1 == bar_count else f"to {format_label(market.dates[last_row])}"
        yield (
            f"{name} has only followed the drift from {format_label(market.dates[first_row])} {end}: it "
            f"decided up on all {last_row - first_row + 1:,} bars, so its signals never outweighed the base "
            "rate."
        )
