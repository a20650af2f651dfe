"""The targets and orders for the next bar."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from sp_strategy.allocation.config import AllocationConfig, StrategySpec
from sp_strategy.allocation.strategy_targets import StrategyTargets
from sp_strategy.core.bars import format_label
from sp_strategy.core.errors import InputError
from sp_strategy.evidence.leaks import find_leaks
from sp_strategy.evidence.panel import PanelRecord
from sp_strategy.execution.policy import TargetPolicy
from sp_strategy.experts.combined import ExpertsLike, as_panel
from sp_strategy.inputs.span import get_earlier_end
from sp_strategy.market.market import Market
from sp_strategy.market.notes import get_market_notes
from sp_strategy.pipeline.batch import BatchRunner
from sp_strategy.pipeline.best_experts import make_no_votes_error
from sp_strategy.pipeline.config import RunConfig, RunOptions
from sp_strategy.rules.base import Rule
from sp_strategy.rules.registry import DEFAULT_RULE, Rules, select_rules
from sp_strategy.studies.account_orders import UserAccount, get_latest_prices
from sp_strategy.studies.freshness import find_missing_signals, find_stale_prices
from sp_strategy.studies.given_targets import DEFAULT_NAME, align_targets, build_given_policy
from sp_strategy.studies.notes import get_drift_notes
from sp_strategy.studies.signal_result import Signal
from sp_strategy.studies.standing_targets import compute_standing_targets
from sp_strategy.studies.study import get_account_allocation

_KEYWORDS = RunOptions.__optional_keys__ - {"journal"}


def signal(
    prices: Any,
    experts: ExpertsLike | None = None,
    rules: Rules = None,
    *,
    targets: Any = None,
    holdings: Any = None,
    cash: float | None = None,
    fractional: bool = False,
    as_of: Any = None,
    allow_missing: bool = False,
    allow_price_jumps: bool = False,
    progress: bool = False,
    **options: Unpack[RunOptions],
) -> Signal:
    """Return what `compare`, given the same keywords, decides at the last bar. It stores nothing.

    Args:
        prices: One asset or a universe: whatever `load_universe` takes.
        experts: As for `compare`.
        rules: A rule or a list of rules. The default is `expected-return`.
        targets: The user's own targets in place of experts and rules, as `backtest_targets` takes them.
        holdings: The shares held by ticker: whatever `load_holdings` takes. With these or `cash`, the result
            has orders.
        cash: The account's cash, with the proceeds of any shorts.
        fractional: Whether orders may be for fractions of a share.
        as_of: The day or time to take for now. Later data is ignored, and the prices must be fresh for it.
        allow_missing: Whether to decide although the last bar lacks signals that it normally has.
        allow_price_jumps: Whether to size orders on a close that is far from the bars before it.
        progress: Whether to show a progress bar.
        **options: The keywords of `RunOptions`, but `journal`.

    Raises:
        InputError: If signals are missing, or orders would rest on stale or implausible prices.

    >>> from sp_strategy import sample_prices
    >>> account = {"holdings": {"SPX": 1}, "cash": 10_000, "as_of": "2017-06-01"}
    >>> result = signal({"SPX": sample_prices()}, rules="majority", **account)
    >>> result.orders[["side", "shares"]].to_numpy().tolist()
    [['buy', 4]]
    """
    config = RunConfig.from_options(options, _KEYWORDS)
    config = replace(config, span=config.span._replace(end=get_earlier_end(config.span.end, as_of)))
    market = config.load_market(prices)
    record = None
    policies: dict[str, TargetPolicy]
    if targets is None:
        config.costs.check_borrowing(config.allocation.short)
        panel = as_panel(experts)
        runner = BatchRunner.create(market, panel)
        market = runner.market
        notes = [*get_market_notes(market, runner.panel_notes), *_check_signals(runner, allow_missing)]
        policies, record = _run_rules(
            runner, select_rules(rules or DEFAULT_RULE, panel.given), config, progress
        )
    elif experts is None and not rules and config.allocation == AllocationConfig():
        notes = get_market_notes(market)
        given_policy = build_given_policy(
            market, align_targets(targets, market, getattr(prices, "index", None))
        )
        if not len(given_policy.rows):
            date = format_label(market.dates[-1])
            raise InputError(f"targets has no weight on or before {date}; give one, or later prices")
        policies = {DEFAULT_NAME: given_policy}
    else:
        raise InputError(
            "targets are final; drop experts, rules, portfolio, sizing, band and short, or drop targets"
        )
    latest_prices = get_latest_prices(market)
    account = None
    user_state = None
    if holdings is not None or cash is not None:
        account = UserAccount(market, latest_prices, holdings, cash or 0.0)
        user_state = account.get_state()
    standings = {
        name: compute_standing_targets(market, policy, user_state) for name, policy in policies.items()
    }
    name, policy = next(iter(policies.items()))
    result = Signal(market, config, policies, standings, latest_prices, record)
    result.notes = [*notes, *get_drift_notes(market, name, policy), *_get_decision_notes(market, policy)]
    if account is not None:
        account.check_inputs(standings[name], as_of, allow_price_jumps)
        result.orders = account.build_orders(standings[name], policy.leverage_limit, fractional)
        result.notes += account.notes
    elif find_stale_prices(market.assets, as_of).all():
        result.notes.append(
            f"The prices end on {format_label(result.date)}, so these targets are out of date."
        )
    return result


def _check_signals(runner: BatchRunner, allow_missing: bool) -> Iterator[str]:
    """Refuse a last bar that lacks signals, and yield the notes on the signals."""
    if (missing := find_missing_signals(runner)) is not None:
        date = format_label(runner.market.dates[-1])
        problem = f"{date} lacks signals that it normally has: {missing.description}"
        if not (allow_missing or missing.is_within_tolerance):
            raise InputError(
                f"no decision, as {problem}; update them, or set allow_missing (--allow-missing)"
            )
        yield f"{problem}."
    if not runner.uses_future and (leaks := find_leaks(runner)):
        yield f"Do not trust this decision: {leaks[0]}."


def _run_rules(
    runner: BatchRunner, rules: Mapping[str, Rule], config: RunConfig, progress: bool
) -> tuple[dict[str, TargetPolicy], PanelRecord]:
    """Return each rule's targets, and what the first rule's experts did."""
    market = runner.market
    allocation = get_account_allocation(config.allocation, market)
    specs = {name: StrategySpec(rule, allocation) for name, rule in rules.items()}
    record = PanelRecord(runner, max_weights=1)
    forecasts = record.run_rules(list(rules.values()), progress=progress)
    if market.decides.all() and record.table["vote"].isna().all() and not record.table["rounds"].any():
        raise make_no_votes_error(len(market.decides))
    policies: dict[str, TargetPolicy] = {
        name: StrategyTargets(market, spec, forecast, runner.uses_future)
        for (name, spec), forecast in zip(specs.items(), forecasts, strict=True)
    }
    return policies, record


def _get_decision_notes(market: Market, policy: TargetPolicy) -> Iterator[str]:
    date = format_label(market.dates[-1])
    if policy.rows[-1] < len(market.dates) - 1:
        yield f"No decision falls on {date}: those of {format_label(market.dates[policy.rows[-1]])} stand."
    elif isinstance(policy, StrategyTargets) and np.isnan(policy.forecast.scores[-1]).all():
        yield f"Nobody voted on {date}, so an earlier decision stands."
