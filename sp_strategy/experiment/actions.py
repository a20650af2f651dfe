"""The paper's choice among m actions (section 2.1): which of m assets rises most by the next close."""

from functools import reduce
from typing import NamedTuple

import numpy as np
import pandas as pd

from sp_strategy.allocation.baselines import BUY_AND_HOLD, build_buy_and_hold
from sp_strategy.core.arrays import Floats
from sp_strategy.core.errors import InputError, check_count
from sp_strategy.core.progress import track_progress
from sp_strategy.execution.metrics import compute_decision_metrics
from sp_strategy.execution.policy import TargetPolicy
from sp_strategy.experiment.result import PaperResult, stack_runs
from sp_strategy.experiment.setup import PAPER_CONFIG, load_paper_market, select_paper_rules
from sp_strategy.experiment.simulated import SimulatedExperts
from sp_strategy.inputs.universe import Universe
from sp_strategy.market.market import Market
from sp_strategy.market.notes import get_market_notes
from sp_strategy.rules.hindsight import BEST_EXPERT, find_best_expert
from sp_strategy.rules.multiple_choice import compute_choice_probabilities, run_choice
from sp_strategy.rules.registry import Rules
from sp_strategy.studies.results import BacktestResults

MAX_ACTIONS = 100
_MIN_BAR_COUNT = 3


class _ChoiceRun(NamedTuple):
    """One panel's results. See `PaperResult` for the fields."""

    table: pd.DataFrame
    wealth: pd.DataFrame
    wrong: pd.DataFrame
    chance_right: pd.DataFrame


def run_choice_experiment(
    universe: Universe,
    actions: int,
    panels: list[SimulatedExperts],
    rules: Rules,
    days: int | None,
    engine: str,
    progress: bool,
) -> PaperResult:
    """Have each rule hold the asset that it chooses, on the bars that the assets share.

    Args:
        universe: The prices.
        actions: How many of the universe's first assets to choose among.
        panels: A panel for each run.
        rules: The rules, or None for the paper's.
        days: The number of bars, or None for up to 1,000.
        engine: "backtrader" or "fast".
        progress: Whether to show a progress bar.
    """
    check_count("actions", actions, 2, MAX_ACTIONS)
    if len(universe) < actions:
        raise InputError(
            f"{actions} actions need as many assets, and the prices hold {len(universe)}; give more"
        )
    names = tuple(universe)[:actions]
    shared_dates = reduce(pd.Index.intersection, (universe[name].index for name in names))
    if len(shared_dates) < _MIN_BAR_COUNT:
        raise InputError(
            f"{', '.join(names)} have {len(shared_dates)} bars in common; give assets that trade together"
        )
    shared_prices = Universe({name: universe[name].loc[shared_dates] for name in names}, universe.failed)
    market = load_paper_market(shared_prices, days)
    outcome = _find_winners(market.assets.close)
    runs = (
        _run_panel(market, outcome, panel, rules, engine)
        for panel in track_progress(panels, "runs", progress)
    )
    first_run = next(runs)
    return PaperResult(
        heading=f"{market}\nWhich of {', '.join(names)} rises most? Buy-and-hold starts with equal weights.",
        engine=engine,
        experts=panels[0],
        model=panels[0].model(outcome, actions),
        runs=stack_runs([first_run.table, *(run.table for run in runs)], panels),
        wrong=first_run.wrong,
        chance_right=first_run.chance_right,
        wealth=first_run.wealth,
        notes=get_market_notes(market),
    )


def _find_winners(close: Floats) -> Floats:
    """Return the asset that rises most after each bar, or NaN for a tie and for the last bar."""
    growth = close[1:] / close[:-1]
    has_one_winner = (growth == growth.max(axis=1, keepdims=True)).sum(axis=1) == 1
    return np.append(np.where(has_one_winner, growth.argmax(axis=1), np.nan), np.nan)


def _run_panel(
    market: Market, outcome: Floats, experts: SimulatedExperts, rules: Rules, engine: str
) -> _ChoiceRun:
    ballots = experts.choices(outcome, market.names, market.dates)
    selected_rules = select_paper_rules(rules, experts, outcome)
    results = {label: run_choice(rule, ballots) for label, rule in selected_rules.items()}
    labels = [*selected_rules, BEST_EXPERT]
    choices = np.column_stack(
        [*(result.choices for result in results.values()), find_best_expert(ballots)[1]]
    )

    rows = np.arange(len(choices))
    weights_by_choice = np.eye(len(market.names))
    policies = {
        label: TargetPolicy(rows, weights_by_choice[chosen_assets], uses_future=True)
        for label, chosen_assets in zip(labels, choices.T, strict=True)
    }
    backtest = BacktestResults(
        market, policies | {BUY_AND_HOLD: build_buy_and_hold(market)}, PAPER_CONFIG, engine
    )
    # Buy-and-hold chooses nothing, so it has no mistakes to count.
    metrics = {
        name: np.append(values, np.nan) for name, values in compute_decision_metrics(choices, outcome).items()
    }
    table = backtest.account_table.assign(**metrics).astype({"rounds": "Int64", "mistakes": "Int64"})

    wrong = pd.DataFrame(1.0 * (choices != outcome[:, None]), market.dates, labels)
    chance_right = 1 - wrong
    winners = np.nan_to_num(outcome).astype(int)
    for label, rule in selected_rules.items():
        if rule.randomized:
            chance_right[label] = compute_choice_probabilities(results[label].scores)[rows, winners]
    wrong.loc[np.isnan(outcome)] = np.nan
    chance_right.loc[np.isnan(outcome)] = np.nan
    return _ChoiceRun(table, backtest.wealth, wrong, chance_right)
