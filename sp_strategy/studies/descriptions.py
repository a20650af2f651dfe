"""A comparison in words: its summary, and the settings that it takes to repeat it."""

import platform
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import is_dataclass
from typing import Any
lazy from importlib.metadata import version

import numpy as np

from sp_strategy.allocation.baselines import ALWAYS_LONG
from sp_strategy.core.bars import TIME, format_label
from sp_strategy.core.errors import format_name_list, format_quantity
from sp_strategy.core.fingerprint import compute_digest
from sp_strategy.core.version import __version__
from sp_strategy.evidence.user_benchmark import BENCHMARK
from sp_strategy.experts.recorded import RecordedExperts
from sp_strategy.experts.signals import SignalExperts
from sp_strategy.market.costs import CashRates
from sp_strategy.market.schedules import EVERY_BAR
from sp_strategy.output.page import Summary
from sp_strategy.output.tables import SIMULATION_WARNING, format_cell
from sp_strategy.rules.hindsight import BEST_EXPERT
from sp_strategy.studies.results import BacktestResults

_LIBRARIES = ("backtrader", "numba", "numpy", "pandas")
_SPREAD_CAPTION = (
    "Each stock on its own: medians, the wealth ratio's quartiles, total orders, and the share of stocks "
    "that beat each baseline. The figures and the verdict are of one account with an equal share for each "
    "stock."
)


def describe_run(results: BacktestResults) -> str:
    """Return one line with the experts, the span, the costs and the non-default choices of `results`."""
    description = ", ".join([str(results.market), *_describe_choices(results)])
    if results.study is None:
        return description
    voter_count = results.study.count_voters()
    return f"{format_quantity(voter_count, 'expert')}; {description}"


def build_summary(results: BacktestResults) -> Summary:
    """Return what `results` prints."""
    is_single_asset = len(results.market.names) == 1
    captions = []
    if results.spread:
        captions.append(_SPREAD_CAPTION)
    if results.study is not None and is_single_asset:
        captions.append(f"{BEST_EXPERT} is {format_cell('', results.best_expert)}, chosen in hindsight.")
    if ALWAYS_LONG in results.policies:
        captions.append(f"{ALWAYS_LONG} holds every available asset under the same sizing, with no signals.")
    if not is_single_asset and not results.spread:
        captions.append(
            "One account; buy-and-hold goes back to equal shares only when the available assets change."
        )
    if results.config.benchmark is not None:
        captions.append(f"{BENCHMARK} is {_describe_benchmark(results)}.")
    is_simulated = results.study is not None and results.study.runner.uses_future
    warning = SIMULATION_WARNING if is_simulated else ""
    return Summary(
        describe_run(results), warning, results.table, " ".join(captions), results.verdict.sentence
    )


def collect_settings(results: BacktestResults) -> dict[str, Any]:
    """Return the settings of `results`, a fingerprint of its data, and the versions that ran it."""
    market = results.market
    settings: dict[str, Any] = {
        "first_bar": format_label(market.assets.calendar[0]),
        "start": format_label(market.dates[0]),
        "end": format_label(market.dates[-1]),
        "fill": market.fill,
        **vars(market.costs),
        "min_trade": market.execution.min_trade,
    }
    if isinstance(market.costs.cash_rate, CashRates):
        settings["cash_rate"] = str(market.costs.cash_rate)
    if results.config.benchmark is not None:
        settings["benchmark"] = _describe_benchmark(results)
    if results.config.journal is not None:
        settings["journal"] = str(results.config.journal)
    if (study := results.study) is not None:
        allocation = study.allocation
        settings |= {
            "band": allocation.band,
            "sizing": allocation.sizing.label,
            "short": allocation.short,
            "portfolio": allocation.portfolio and allocation.portfolio.label,
            "rebalance": market.execution.schedule.label,
            "experts": _describe_object(next(iter(study.runner.panels.values()))),
            "rules": {name: _describe_object(rule) for name, rule in results.rules.items()},
        }
    versions = {"sp-strategy": __version__, "python": platform.python_version()}
    return settings | {
        "engine": results.engine,
        "fingerprint": _compute_fingerprints(results),
        "versions": versions | {name: version(name) for name in _LIBRARIES},
    }


def _describe_benchmark(results: BacktestResults) -> str:
    if not isinstance(weights := results.config.benchmark, Mapping):
        return "the given prices, held free of costs"
    holdings = format_name_list(f"{100 * weight:g}% {name}" for name, weight in weights.items())
    return f"{holdings}, restored at each decision"


def _describe_choices(results: BacktestResults) -> Iterator[str]:
    market = results.market
    if market.assets.universe.membership is not None:
        yield "members only"
    if results.study is not None:
        allocation = results.study.allocation
        if allocation.sizing.label != "all-in":
            yield f"sizing {allocation.sizing.label}"
        if allocation.portfolio is not None:
            yield f"portfolio {allocation.portfolio.label}"
        if allocation.short:
            yield "down means short"
    if market.execution.schedule != EVERY_BAR:
        yield f"rebalance {market.execution.schedule.label}"


def _compute_fingerprints(results: BacktestResults) -> dict[str, str]:
    """Digest the data as it was used, so that a file's format and layout do not count."""
    assets = results.market.assets
    digests: defaultdict[str, list[str]] = defaultdict(list)
    for asset in range(len(assets)):
        bars = assets.get_bars(asset)
        digests["prices"].append(compute_digest((bars.clock[:, TIME], bars.quotes)))
    if assets.universe.membership is not None:
        digests["eligible"].append(compute_digest(assets.eligible))
    if assets.universe.groups is not None:
        digests["groups"].append(compute_digest(assets.groups))
    if results.config.benchmark is not None:
        digests["benchmark"].append(compute_digest(results.ledgers[BENCHMARK].growth.round(10)))
    panels = results.study.runner.panels.values() if results.study else ()
    for panel in {id(leaf): leaf for asset_panel in panels for leaf in asset_panel.list_panels()}.values():
        if isinstance(panel, SignalExperts):
            digests["signals"].append(compute_digest(panel.frame))
        elif isinstance(panel, RecordedExperts):
            reports = [
                np.nan_to_num(values, nan=-9) for values in panel.ballots.reports if values is not None
            ]
            digests["ballots"].append(compute_digest(reports))
    return {kind: compute_digest(parts)[:16] for kind, parts in digests.items()}


def _describe_object(panel_or_rule: object) -> str:
    return repr(panel_or_rule) if is_dataclass(panel_or_rule) else type(panel_or_rule).__name__
