"""The experiment of Yang and Wu (2019), section 4. It is a simulation: its experts see the coming move."""

from dataclasses import replace
from typing import Any

import pandas as pd

from sp_strategy.core.errors import InputError, check_choice, check_count
from sp_strategy.core.progress import track_progress
from sp_strategy.experiment.actions import run_choice_experiment
from sp_strategy.experiment.result import PaperResult, stack_runs
from sp_strategy.experiment.setup import PAPER_CONFIG, get_outcomes, load_paper_market, select_paper_rules
from sp_strategy.experiment.simulated import SimulatedExperts
from sp_strategy.experiment.theory import build_theory_table
from sp_strategy.inputs.sample import sample_prices
from sp_strategy.inputs.universe import load_universe
from sp_strategy.market.market import Market
from sp_strategy.pipeline.batch import BatchRunner
from sp_strategy.rules.registry import Rules
from sp_strategy.studies.comparison import Comparison
from sp_strategy.studies.engines import ENGINES
from sp_strategy.studies.study import Study

MAX_RUNS = 10_000


def paper(
    prices: Any = None,
    experts: SimulatedExperts | None = None,
    rules: Rules = None,
    *,
    days: int | None = None,
    runs: int = 1,
    actions: int | None = None,
    engine: str | None = None,
    progress: bool = False,
) -> PaperResult | Comparison:
    """Run the paper's experiment: simulated experts, fills at the close, and no fees.

    Args:
        prices: One asset or a universe. The default is the bundled S&P 500.
        experts: The panel. The default is `SimulatedExperts()`. Each of several stocks gets its own draws.
        rules: The rules. The default is the paper's six, the deterministic majority and `adaptive`.
        days: How many of the last bars to use. The default is up to 1,000.
        runs: The number of consecutive seeds to average over.
        actions: If given, one panel chooses which of this many assets, the first in `prices`, rises most.
        engine: "backtrader", the default for a single run on one asset, or "fast".
        progress: Whether to show progress bars.

    Returns:
        A `Comparison` for several stocks with no `actions`, and otherwise a `PaperResult`.

    >>> mistakes = paper(rules="surprisingly-popular", engine="fast").table["mistakes"]
    >>> bool(mistakes["surprisingly-popular"] < mistakes["best-expert"])
    True
    """
    check_count("runs", runs, 1, MAX_RUNS)
    check_choice("engine", engine or "fast", ENGINES)
    if days is not None:
        check_count("days", days, 3)
    if experts is None:
        experts = SimulatedExperts()
    if not isinstance(experts, SimulatedExperts):
        raise InputError("the paper's experiment takes SimulatedExperts; for other panels use compare")
    if prices is None:
        prices = sample_prices()
    universe = load_universe(prices)
    panels = [replace(experts, seed=experts.seed + run) for run in range(runs)]
    if actions is not None:
        return run_choice_experiment(universe, actions, panels, rules, days, engine or "fast", progress)
    if len(universe) > 1 or universe.failed:
        if runs > 1:
            raise InputError(
                "on several stocks the spread is across the stocks; drop runs, or give one stock"
            )
        return _compare_rules(load_paper_market(universe, days), experts, rules, engine or "fast", progress)
    if engine is None:
        engine = "fast" if runs > 1 else "backtrader"
    return _run_on_one_asset(load_paper_market(universe, days), panels, rules, engine, progress)


def _compare_rules(
    market: Market, panel: SimulatedExperts, rules: Rules, engine: str, progress: bool
) -> Comparison:
    outcome = None
    if len(market.names) == 1:
        outcome = get_outcomes(market)
    runner = BatchRunner.create(market, panel, shares_account=False)
    study = Study(
        runner, select_paper_rules(rules, panel, outcome), PAPER_CONFIG.allocation, progress=progress
    )
    return Comparison(runner.market, dict(study.build_policies()), PAPER_CONFIG, engine, study, progress)


def _run_on_one_asset(
    market: Market, panels: list[SimulatedExperts], rules: Rules, engine: str, progress: bool
) -> PaperResult:
    is_single_run = len(panels) == 1
    comparisons = (
        _compare_rules(market, panel, rules, engine, progress and is_single_run)
        for panel in track_progress(panels, "runs", progress and not is_single_run)
    )
    first_run = next(comparisons)
    up_probabilities = first_run.positions.astype(float)
    for label, rule in first_run.rules.items():
        if rule.randomized:
            up_probabilities[label] = (1 + first_run.scores[label]) / 2
    outcome = get_outcomes(market)
    dated_outcome = pd.Series(outcome, market.dates)
    return PaperResult(
        heading=str(market),
        engine=engine,
        experts=panels[0],
        model=panels[0].model(outcome),
        runs=stack_runs([first_run.account_table, *(run.account_table for run in comparisons)], panels),
        wrong=first_run.positions.sub(dated_outcome, axis=0).abs(),
        chance_right=1 - up_probabilities.sub(dated_outcome, axis=0).abs(),
        wealth=first_run.wealth,
        notes=first_run.notes,
        theory=build_theory_table(panels[0], outcome),
    )
