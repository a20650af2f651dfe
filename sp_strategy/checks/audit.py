"""The look-ahead audit: nothing up to a bar may change when later bars do."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from sp_strategy.checks.functions import SignalFunction
from sp_strategy.checks.price_history import PriceHistory
from sp_strategy.checks.reruns import Reruns
from sp_strategy.checks.stages import ScoringRun
from sp_strategy.checks.subjects import resolve_subject
from sp_strategy.core.bars import CLOSE, format_label
from sp_strategy.core.errors import InputError, check_count, format_quantity
from sp_strategy.core.progress import track_progress
from sp_strategy.evidence.fill_patterns import find_fill_leaks
from sp_strategy.evidence.leaks import Leak, find_leaks, sample_assets, screen_asset
from sp_strategy.experts.base import Experts
from sp_strategy.experts.recorded import RecordedExperts
from sp_strategy.experts.signals import SignalExperts
from sp_strategy.inputs.sample import sample_prices
from sp_strategy.market.loading import remove_assets
from sp_strategy.market.market import Market
from sp_strategy.pipeline.config import RunConfig
from sp_strategy.rules.base import Rule

MAX_SCORED_ASSETS = 12
"""A panel or a rule is audited on a sample of this many assets, since every rerun scores them all."""
_MIN_BARS = 10
_MIN_BARS_FOR_BLOCKS = 2000
_BACKTRACK_BARS = 32
"""Once a leak is found, this many bars before it are probed one by one."""
_MAX_EXTRA_PROBES = 200
_ALTERED = "changes when later bars are altered"
_CUT = "changes when later bars are removed"
_IMPLAUSIBLE = "knows coming moves implausibly well"


@dataclass(frozen=True, eq=False, repr=False)
class Audit:
    """The result of `audit`. It is true if the audit passed.

    Attributes:
        leaks: A row for each column that leaks, earliest first, with its first `bar` and the `cause`.
        sentence: The conclusion in words.
        notes: What limited the audit.

    >>> result = audit(lambda prices: prices["close"] / prices["close"].max(), probes=2)
    >>> result.passed, result.column
    (False, 'close')
    """

    leaks: pd.DataFrame
    sentence: str
    notes: list[str]

    @property
    def passed(self) -> bool:
        """Whether no column leaks."""
        return self.leaks.empty

    @property
    def column(self) -> str | None:
        """The first column to leak."""
        return None if self.passed else str(self.leaks.index[0])

    @property
    def bar(self) -> Any:
        """The label of the first bar to leak; None if no rerun showed one."""
        return None if self.passed else self.leaks["bar"].iloc[0]

    def as_dict(self) -> dict[str, Any]:
        """Return what JSON output holds besides the table of leaks."""
        bar = None if self.bar is None else format_label(self.bar)
        return {"passed": self.passed, "column": self.column, "bar": bar, "sentence": self.sentence}

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return self.sentence


def audit(
    subject: Any,
    prices: Any = None,
    *,
    eligible: Any = None,
    groups: Any = None,
    fill: str = "open",
    probes: int = 30,
    progress: bool = False,
) -> Audit:
    """Look for look-ahead: rerun code with everything after a bar removed or altered, and compare.

    Args:
        subject: A function of the prices, a panel or a list of panels, a `bt.Strategy` class, a rule or its
            name, or `file.py:name`.
        prices: One asset or a universe: whatever `load_universe` takes. The default is the bundled index.
        eligible: When each asset may be held, as for `compare`.
        groups: Each asset's sector or class, as for `compare`.
        fill: "open" or "close", which sets the outcomes that panels and rules learn from.
        probes: The number of bars, spread over the data, after which to cut and alter it. A few more are
            added near its ends and gaps.
        progress: Whether to show progress bars.

    >>> audit(lambda prices: prices["close"].shift(-1)).bar
    Timestamp('1999-01-04 00:00:00')
    """
    check_count("probes", probes, 1)
    subject = resolve_subject(subject)
    config = RunConfig.from_options({"eligible": eligible, "groups": groups, "fill": fill})
    market = config.load_market(sample_prices() if prices is None else prices)
    notes = []
    compute: ScoringRun | SignalFunction
    if isinstance(subject, Experts | Rule):
        compute = ScoringRun(subject)
        if len(market.names) > MAX_SCORED_ASSETS:
            notes.append(f"The reruns used {MAX_SCORED_ASSETS} of the {len(market.names):,} assets.")
        sample = _select_sample_market(market)
    else:
        compute = SignalFunction(subject, is_wide=not isinstance(prices, dict) and _has_only_closes(market))
        sample = market
    history = PriceHistory.from_market(sample)
    if len(history.calendar) < _MIN_BARS:
        raise InputError(f"{len(history.calendar)} bars are too few to audit on; give at least {_MIN_BARS}")
    reruns = _run_probes(compute, history, probes, progress)

    leaks = _list_leaks(reruns, history.calendar)
    column_count = len(reruns.columns)
    if leaks:
        column, (bar, cause) = next(iter(leaks.items()))
        sentence = f"Look-ahead: {column!r} at bar {format_label(bar)} {cause}."
        if column_count > 1:
            sentence += f" {len(leaks):,} of {column_count:,} columns leak."
    elif suspects := _screen_values(subject, market, reruns):
        leaks = {suspect.name: (None, _IMPLAUSIBLE) for suspect in suspects}
        sentence = f"Look-ahead: {suspects[0]}."
    else:
        sentence = (
            f"No look-ahead found in {format_quantity(column_count, 'column')}: nothing changed when "
            f"the data was cut or altered after each of {format_quantity(len(reruns.compared_bars), 'bar')}."
        )
    table = pd.DataFrame(list(leaks.values()), pd.Index(list(leaks), name="column"), ["bar", "cause"])
    return Audit(table, sentence, [*notes, *_collect_notes(subject, reruns)])


def _select_sample_market(market: Market) -> Market:
    """Return a market of at most `MAX_SCORED_ASSETS`, from the shortest history to the longest."""
    by_length = np.argsort(market.available.sum(axis=0), kind="stable")
    ranks = np.linspace(0, len(by_length) - 1, MAX_SCORED_ASSETS).round().astype(int)
    unsampled_names = [market.names[asset] for asset in np.delete(by_length, ranks)]
    return remove_assets(market, dict.fromkeys(unsampled_names, "not sampled"))


def _has_only_closes(market: Market) -> bool:
    return all((bars.quotes[:, :CLOSE] == bars.close[:, None]).all() for bars in market.assets.values())


def _run_probes(
    compute: ScoringRun | SignalFunction, history: PriceHistory, probe_count: int, progress: bool
) -> Reruns:
    reruns = Reruns(compute, history)
    bars = _choose_probe_bars(history, probe_count)
    passed_block_check = (
        isinstance(compute, ScoringRun)
        and compute.supports_blocks
        and reruns.bar_count > _MIN_BARS_FOR_BLOCKS
        and reruns.accept_blocks(bars, compute.iterate_blocks(history, bars))
    )
    if not passed_block_check:
        for bar in track_progress(bars, "audit", progress):
            reruns.probe(bar)
    for bar in track_progress(_iterate_bars_before_leaks(reruns), "first leak", progress):
        reruns.probe(bar)
    if not reruns.compared_bars:
        raise InputError("the audited code failed on all cut and altered data; let it take any prices")
    return reruns


def _choose_probe_bars(history: PriceHistory, probe_count: int) -> list[int]:
    """Return random bars, which no calendar pattern avoids, plus early bars and gaps, for backfills."""
    last_bar = len(history.calendar) - 2
    edges = np.linspace(0, last_bar + 1, min(probe_count, last_bar + 1) + 1).astype(int)
    random_bars = np.random.default_rng(0).integers(edges[:-1], edges[1:]).tolist()
    early_bars = (2 ** np.arange(last_bar.bit_length()) - 1).tolist()
    return sorted({*random_bars, *early_bars, *history.find_gap_ends()[:probe_count], last_bar})


def _iterate_bars_before_leaks(reruns: Reruns) -> Iterator[int]:
    """Yield the bars just before each column's first known leak, which moves back as they are probed."""
    for _ in range(_MAX_EXTRA_PROBES):
        leak_bars = np.unique(reruns.first_changed[reruns.first_changed < reruns.bar_count]).tolist()
        if reruns.asset_count > 1:
            del leak_bars[1:]  # each asset's column begins on a bar of its own
        earlier_bars = (bar for stop in leak_bars for bar in range(max(stop - _BACKTRACK_BARS, 0), stop))
        if (bar := next((bar for bar in earlier_bars if bar not in reruns.probed_bars), None)) is None:
            return
        yield bar


def _list_leaks(reruns: Reruns, calendar: pd.Index) -> Mapping[str, tuple[Any, str]]:
    """Return the first bar and the cause by the name of each column that leaks, earliest first."""
    first_bars = reruns.first_changed
    leaks = {}
    for column in np.argsort(first_bars, kind="stable").tolist():
        if first_bars[column] < reruns.bar_count:
            cause = _ALTERED if reruns.first_altered[column] < reruns.bar_count else _CUT
            leaks[reruns.get_name(column)] = (calendar[first_bars[column]], cause)
    return leaks


def _screen_values(subject: Any, market: Market, reruns: Reruns) -> list[Leak]:
    """Screen the subject's values statistically, since reruns cannot alter data that it loads for itself."""
    if isinstance(subject, Experts):
        runner = ScoringRun(subject).create_runner(market)
        return find_leaks(runner) or find_fill_leaks(runner, sample_assets(runner.market))
    if isinstance(subject, Rule):
        market = _select_sample_market(market)
    columns_by_asset: dict[str, list[int]] = {}
    for column, label in enumerate(reruns.columns):
        columns_by_asset.setdefault(label[1] if isinstance(label, tuple) else "", []).append(column)
    for asset, name in enumerate(market.names):
        columns = [*columns_by_asset.get(name, ()), *columns_by_asset.get("", ())]
        values = reruns.values[np.ix_(market.assets.get_rows(asset), columns)]
        names = list(map(reruns.get_name, columns))
        if names and (leaks := screen_asset(market, asset, values, names, "signal")):
            return leaks
    return []


def _collect_notes(subject: Any, reruns: Reruns) -> list[str]:
    notes = []
    if isinstance(subject, Experts) and any(
        isinstance(panel, SignalExperts | RecordedExperts) for panel in subject.list_panels()
    ):
        notes.append("Finished signals and ballots can only be screened; audit the function that made them.")
    if (is_redrawn := reruns.is_redrawn & (reruns.first_altered == reruns.bar_count)).any():
        notes.append(
            f"{reruns.get_name(int(is_redrawn.argmax()))!r} changes with the data's length as seeded random "
            "numbers do, so such columns were judged on altered data only."
        )
    return notes
