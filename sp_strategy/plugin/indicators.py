"""The experts and the vote as backtrader indicators."""

import warnings
from array import array
from collections.abc import Mapping
from copy import deepcopy
from functools import cached_property
from math import isnan, nan
from typing import Any

import numpy as np

from sp_strategy.core.arrays import Floats
from sp_strategy.core.ballots import Reports
from sp_strategy.core.errors import InputError
from sp_strategy.execution.account import run_account
from sp_strategy.market.costs import OTHER_ASSETS
from sp_strategy.pipeline.asset_panel import AssetBallots
from sp_strategy.pipeline.config import RunConfig, RunOptions
from sp_strategy.plugin.feed_pipeline import BarResult, FeedPipeline
from sp_strategy.plugin.internals import NoWarmupIndicator, list_parameter_names
from sp_strategy.rules.registry import DEFAULT_RULE, RuleLike, as_rule, get_rule_label

TARGET_PARAMETERS = (
    ("rule", DEFAULT_RULE),
    ("band", 0.0),
    ("sizing", "all-in"),
    ("portfolio", None),
    ("short", False),
    ("rebalance", 1),
    ("eligible", None),
    ("groups", None),
    ("min_trade", 0.0),
    ("cash_rate", 0.0),
    ("borrow_bps", 0.0),
    ("fee_bps", 0.0),
    ("slippage_bps", 0.0),
)
"""The backtrader parameters that `Vote` and the strategies share, besides `experts` and `fill`."""


def create_run_config(owner: Any, **overrides: Any) -> RunConfig:
    """Return the keywords among the parameters of `owner`, a strategy or an indicator, with `overrides`."""
    names = RunOptions.__optional_keys__.intersection(list_parameter_names(type(owner)))
    # A subclass's own `start`, `end` or `benchmark` means something else.
    names &= {"fill", *dict(TARGET_PARAMETERS)}
    options = {"fee_bps": 0.0} | {name: getattr(owner.p, name) for name in names} | overrides
    if isinstance(options["fee_bps"], Mapping):
        options["fee_bps"] = {OTHER_ASSETS: 0.0, **options["fee_bps"]}
    config = RunConfig.from_options(options)
    config.costs.check_borrowing(config.allocation.short)
    return config


class _PipelineIndicator(NoWarmupIndicator):
    """Publishes a pipeline's results bar by bar. Later bars are never handed out.

    Attributes:
        pipeline: The pipeline on the indicator's feed.
        rule: The rule.
        experts: The experts' names.
        uses_future: Whether they draw on later bars.
        fill: "open", or "close" if that was asked for or the feed is known to have no opens.
    """

    params: Any = (("experts", None), ("fill", "open"))

    def _create_pipeline(self, rule: RuleLike) -> None:
        self.rule = as_rule(rule)
        self.pipeline = FeedPipeline([self.data], self.p.experts, self.rule, create_run_config(self))
        self.experts: tuple[str, ...] = next(iter(self.pipeline.panels.values())).names
        self.uses_future = self.pipeline.uses_future
        self.fill = self.pipeline.fill
        self._latest_bar_count = 0

    def _compute_history_lines(self) -> list[Floats]:
        """Return each line's value at each bar of the known history."""
        raise NotImplementedError

    def _compute_bar_lines(self, result: BarResult) -> list[float]:
        raise NotImplementedError

    @cached_property
    def _line_values(self) -> Floats:
        """Lines x the feed's bars."""
        feed_rows = self.pipeline.feed_lengths[:, 0] - 1
        values = np.full((self.lines.size(), max(self.data.buflen(), feed_rows[-1] + 1)), np.nan)
        values[:, feed_rows] = self._compute_history_lines()
        return values

    def once(self, start: int, end: int) -> None:
        for line, values in zip(self.lines, self._line_values, strict=False):
            line.array[: len(values)] = array("d", values.tobytes())

    def next(self) -> None:
        values: list[float] = []
        if self.pipeline.is_history_known:
            if len(self.data):
                values = self._line_values[:, len(self.data) - 1].tolist()
        elif self.pipeline.advance(records_weights=True):
            assert self.pipeline.latest is not None
            self._latest_bar_count = len(self.data)
            values = self._compute_bar_lines(self.pipeline.latest)
        for line, value in zip(self.lines.lines, values, strict=False):
            line[0] = value

    @cached_property
    def _history_ballots(self) -> AssetBallots:
        return self.pipeline.runner.collect_ballots()[0]

    @cached_property
    def _round_by_bar_count(self) -> dict[int, int]:
        rows = self.pipeline.runner.market.decision_rows[self._history_ballots.decisions]
        return {length: index for index, length in enumerate(self.pipeline.feed_lengths[rows, 0].tolist())}

    def _find_current_round(self) -> tuple[AssetBallots, int] | None:
        """Return the ballots that hold the current bar's, and its index there; None if it is no round."""
        if self.pipeline.is_history_known:
            index = self._round_by_bar_count.get(len(self.data))
            return None if index is None else (self._history_ballots, index)
        latest = self.pipeline.latest
        if latest is None or latest.ballots is None or self._latest_bar_count != len(self.data):
            return None
        return latest.ballots, 0

    @property
    def ballots(self) -> Reports:
        """The current bar's ballots, in the order of `experts`."""
        if (current := self._find_current_round()) is None:
            return Reports(np.full(len(self.experts), np.nan))
        ballots, index = current
        return deepcopy(ballots.reports.take(index))

    @property
    def last_outcome(self) -> float | None:
        """How the previous round came out: 1 up, 0 down, NaN if it is not scored. None between rounds."""
        if (current := self._find_current_round()) is None:
            return None
        ballots, index = current
        return float(ballots.revealed[index])

    def get_plot_labels(self) -> list[str]:
        return ["SIMULATION: sees the future"] if self.uses_future else []


class ExpertPanel(_PipelineIndicator):
    """The experts' `share` of up votes, mean `confidence` and mean `prediction` at each bar.

    Args:
        experts: Any panel, or a list of them. The default is `MarketExperts()`.
        fill: "open" or "close": the price from which the experts learn each round's outcome.

    >>> import backtrader as bt, sp_strategy as sp
    >>> cerebro = bt.Cerebro()
    >>> _ = cerebro.adddata(sp.feed(sp.sample_prices().tail(100)))
    >>> cerebro.addindicator(sp.ExpertPanel)
    >>> 0 <= cerebro.run()[0].getindicators()[0].share[0] <= 1
    True
    """

    lines = ("share", "confidence", "prediction")
    plotinfo = {"plothlines": [0.5]}  # noqa: RUF012

    def __init__(self) -> None:
        self._create_pipeline("majority")

    def _compute_history_lines(self) -> list[Floats]:
        return _compute_mean_reports(self._history_ballots.reports)

    def _compute_bar_lines(self, result: BarResult) -> list[float]:
        if result.ballots is None:
            return []
        return [mean.item() for mean in _compute_mean_reports(result.ballots.reports)]


def _compute_mean_reports(reports: Reports) -> list[Floats]:
    absent = np.full(len(reports.vote), np.nan)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # the mean of no ballots
        return [
            absent if values is None else np.nanmean(values, axis=1)
            for values in (reports.vote, reports.confidence, reports.prediction)
        ]


class Vote(_PipelineIndicator):
    """A rule's `signal` (+1 up, -1 down, 0 before anyone has voted), its `score`, and the `target` it sets.

    It runs on a feed or on an `ExpertPanel`'s experts. The signal is the first line, which is the one that
    `cerebro.add_signal` reads. The target is NaN between decisions.

    Args:
        experts: Any panel, or a list of them. The default is `MarketExperts()`.
        rule: A rule, or its name.
        **keywords: `compare`'s `fill`, `band`, `sizing`, `portfolio`, `short`, `rebalance`, `eligible`,
            `groups`, `min_trade`, `cash_rate` and `borrow_bps`; and its `fee_bps` and `slippage_bps`, which
            default to 0 and come on top of the broker's.

    >>> import backtrader as bt, sp_strategy as sp
    >>> cerebro = bt.Cerebro()
    >>> _ = cerebro.adddata(sp.feed(sp.sample_prices().tail(100)))
    >>> cerebro.addindicator(sp.Vote, rule="majority")
    >>> cerebro.run()[0].getindicators()[0].signal.array[0]
    0.0
    """

    lines: Any = ("signal", "score", "target")
    params = TARGET_PARAMETERS
    plotinfo = {"plothlines": [0.0]}  # noqa: RUF012
    plotlines = {"signal": {"alpha": 0.3}, "target": {"_plotskip": True}}  # noqa: RUF012

    def __init__(self) -> None:
        if isinstance(self.data, ExpertPanel):  # type: ignore[has-type]
            panel = self.data  # type: ignore[has-type]
            self.p.experts = panel.p.experts
            self.p.fill = panel.p.fill
            self.data = panel.data
        self._create_pipeline(self.p.rule)
        self._side = 0.0
        self._score = 0.0

    def _check_holdings_are_known(self) -> None:
        if self.pipeline.uses_holdings and not self.pipeline.is_connected:
            raise InputError(
                "the portfolio needs the holdings, which Vote alone cannot see; use VotingStrategy"
            )

    def _compute_history_lines(self) -> list[Floats]:
        self._check_holdings_are_known()
        market = self.pipeline.runner.market
        policy = self.pipeline.create_policy()
        if len(policy.feedback_rows):
            run_account(market, policy)  # lines come before the run, so these targets are the fast engine's
        bar_count = len(market.dates)
        scores = np.nan_to_num(policy.compute_scores()[:, 0])[market.decides[market.start_row :].cumsum() - 1]
        return [
            np.append(np.zeros(market.start_row), policy.get_sides(bar_count)[:, 0]),
            np.append(np.zeros(market.start_row), scores),
            np.append(np.full(market.start_row, np.nan), policy.get_targets(bar_count)[:, 0]),
        ]

    def _compute_bar_lines(self, result: BarResult) -> list[float]:
        self._check_holdings_are_known()
        allocation = result.allocation
        if not len(allocation.targets):
            return [self._side, self._score, nan]
        score = allocation.scores.item()
        self._score = 0.0 if isnan(score) else score
        self._side = float(allocation.sides.item())
        return [self._side, self._score, allocation.targets.item()]

    @property
    def weights(self) -> dict[str, float]:
        """Each expert's share in the score at the current bar; all 0 if that is no round."""
        weights = np.zeros(len(self.experts))
        if (current := self._find_current_round()) is not None:
            ballots, index = current
            latest = self.pipeline.latest
            if latest is None or latest.expert_weights is None:
                weights = self._history_weights[ballots.decisions[index]]
            else:
                weights = latest.expert_weights[0]
        return dict(zip(self.experts, np.abs(weights).tolist(), strict=True))

    @cached_property
    def _history_weights(self) -> Floats:
        runner = self.pipeline.runner
        blocks = runner.iterate_blocks(runner.create_stage([self.rule]), records_weights=True)
        return np.vstack([block.weights for _, block in blocks if block.weights is not None])

    def get_plot_labels(self) -> list[str]:
        return [get_rule_label(self.p.rule), *super().get_plot_labels()]
