"""Running policies on either engine."""

from collections.abc import Mapping

from sp_strategy.core.progress import track_progress
from sp_strategy.core.threads import map_in_threads
from sp_strategy.execution.account import run_account
from sp_strategy.execution.ledger import Ledger
from sp_strategy.execution.policy import TargetPolicy
from sp_strategy.market.market import Market
from sp_strategy.studies.own_fills import OwnFillTargets
lazy from sp_strategy.plugin.engine import run_cerebro

ENGINES = ("backtrader", "fast")
_MIN_THREADED_CELLS = 200_000


def run_policy(market: Market, policy: TargetPolicy, engine: str, detailed: bool = False) -> Ledger:
    """Trade a `policy` on a `market` with one of the `ENGINES`. backtrader's ledger is always `detailed`."""
    if isinstance(policy, OwnFillTargets):
        return policy.replay(market)
    if engine == "fast":
        return run_account(market, policy, detailed)
    return run_cerebro(market, policy)


def run_policies(
    market: Market, policies: Mapping[str, TargetPolicy], engine: str, progress: bool
) -> dict[str, Ledger]:
    """Return the condensed ledger of each of the `policies`. See `run_policy`; `progress` shows a bar."""
    is_large = len(market.names) > 1 and market.available.size > _MIN_THREADED_CELLS
    # A policy that reads the holdings may run a user's code, which need not be thread-safe.
    is_compiled = engine == "fast" and not any(len(policy.feedback_rows) for policy in policies.values())
    market.step_data  # noqa: B018 (computed once, before any thread needs it)
    ledgers = map_in_threads(
        lambda policy: run_policy(market, policy, engine).condense(),
        policies.values(),
        is_large and is_compiled,
    )
    return dict(zip(policies, track_progress(ledgers, "backtests", progress, len(policies)), strict=True))
