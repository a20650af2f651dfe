"""`compare`: rules side by side on one asset, on each stock of a universe, or on a portfolio."""

from typing import Any, Unpack

from sp_strategy.core.errors import check_choice
from sp_strategy.experts.combined import ExpertsLike, as_panel
from sp_strategy.pipeline.batch import BatchRunner
from sp_strategy.pipeline.config import RunConfig, RunOptions
from sp_strategy.rules.registry import Rules, select_rules
from sp_strategy.studies.comparison import Comparison
from sp_strategy.studies.engines import ENGINES
from sp_strategy.studies.study import Study


def compare(
    prices: Any,
    experts: ExpertsLike | None = None,
    rules: Rules = None,
    *,
    members: bool | None = None,
    engine: str | None = None,
    progress: bool = False,
    **options: Unpack[RunOptions],
) -> Comparison:
    """Trade each rule, the best expert in hindsight and buy-and-hold on the same bars, fills and costs.

    With several assets and a `portfolio`, the table has the results of one account. With no portfolio, each
    asset has an account of its own, and the table has the spread across them.

    Args:
        prices: One asset or a universe: whatever `load_universe` takes.
        experts: A panel, which is copied for each asset; a dict of panels by asset; or a list of those, which
            vote as one panel. The default is `MarketExperts()`.
        rules: A rule or a list of rules, as objects or by name, or "all". The default is the paper's six,
            `adaptive` and `expected-return`.
        members: Whether to add a row for each expert alone and for their average. Strategies get them by
            default.
        engine: "backtrader", the default for one asset, or "fast", the default for several.
        progress: Whether to show progress bars.
        **options: The keywords of `RunOptions`.

    >>> from sp_strategy import sample_prices
    >>> result = compare(sample_prices(), start="2018", sizing="scaled", rebalance="monthly", engine="fast")
    >>> list(result.table.index[-4:])
    ['expected-return', 'best-expert', 'always-long', 'buy-and-hold']
    """
    check_choice("engine", engine or "fast", ENGINES)
    config = RunConfig.from_options(options)
    config.costs.check_borrowing(config.allocation.short)
    panel = as_panel(experts)
    selected_rules = select_rules(rules, panel.given)
    runner = BatchRunner.create(config.load_market(prices), panel, config.allocation.portfolio is not None)
    study = Study(runner, selected_rules, config.allocation, members, progress)
    if engine is None:
        engine = "backtrader" if len(runner.market.names) == 1 else "fast"
    return Comparison(runner.market, dict(study.build_policies()), config, engine, study, progress)
