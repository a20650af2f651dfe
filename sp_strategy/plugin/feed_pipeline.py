"""The pipeline on a Cerebro's feeds: over all their bars at once where they are known, or else bar by bar."""

from collections import deque
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from sp_strategy.allocation.allocator import Allocation, Allocator
from sp_strategy.allocation.config import StrategySpec
from sp_strategy.allocation.strategy_targets import StrategyTargets
from sp_strategy.core.arrays import Floats, Ints
from sp_strategy.core.bars import TIME
from sp_strategy.core.errors import InputError
from sp_strategy.core.limits import check_size
from sp_strategy.execution.policy import PortfolioState, TargetPolicy
from sp_strategy.experts.base import Experts, NoExpertDataError
from sp_strategy.experts.combined import ExpertsLike, as_panel
from sp_strategy.market.assets import Assets
from sp_strategy.market.costs import AssetCosts
from sp_strategy.market.market import Market
from sp_strategy.market.stream import MarketStream
from sp_strategy.pipeline.asset_panel import AssetBallots
from sp_strategy.pipeline.batch import BatchRunner, SilentExperts
from sp_strategy.pipeline.config import RunConfig
from sp_strategy.pipeline.scoring import ScoringStage
from sp_strategy.plugin import internals
from sp_strategy.plugin.buying_power import compute_cost_rates
from sp_strategy.plugin.feed_calendar import CalendarBar, FeedCalendar, KnownCalendar, StreamCalendar
from sp_strategy.plugin.holdings import warn
from sp_strategy.plugin.reading import CerebroFeeds, FeedReader, get_line_values
from sp_strategy.plugin.trader import Trader
from sp_strategy.rules.base import Rule
from sp_strategy.rules.forecast import Forecast
from sp_strategy.rules.registry import check_needs


class BarResult(NamedTuple):
    """What the pipeline made of one bar. Where that is no decision, the arrays have no rows.

    Attributes:
        allocation: The scores, sides and targets.
        ballots: The first feed's ballots, if it had a round.
        expert_weights: The experts' signed shares in the score, if they were asked for.
    """

    allocation: Allocation
    ballots: AssetBallots | None
    expert_weights: Floats | None


class PolicyReader:
    """Hands out a policy's targets bar by bar.

    Args:
        policy: The targets, by the market's assets.
        feed_indices: The position of each of those assets among the feeds.
        feed_count: The number of feeds.
    """

    def __init__(self, policy: TargetPolicy, feed_indices: Ints, feed_count: int) -> None:
        self._policy = policy
        self._decision_by_row = {row: decision for decision, row in enumerate(policy.rows.tolist())}
        self._feedback_rows = set(policy.feedback_rows.tolist())
        self._feed_indices = feed_indices
        self._feed_count = feed_count

    def take_targets(self, bars: deque[CalendarBar], trader: Trader) -> list[list[float]]:
        """Empty `bars`, and return each decision's targets by feed. The policy sees `trader`'s holdings."""
        decisions = []
        while bars:
            row = bars.popleft().row
            if row in self._feedback_rows:
                self._policy.decide(row, PortfolioState(trader.get_state().weights[self._feed_indices]))
            if (decision := self._decision_by_row.get(row)) is None:
                continue
            targets = self._policy.targets[decision]
            if len(targets) < self._feed_count:
                targets = np.full(self._feed_count, np.nan)
                targets[self._feed_indices] = self._policy.targets[decision]
            decisions.append(targets.tolist())
        return decisions


class FeedPipeline:
    """Runs one rule on some feeds. It may add lines, so create it in its owner's `__init__`.

    Args:
        feeds: The feeds to score.
        experts: Their panels, in any form that `compare` takes.
        rule: The rule.
        config: The keywords. Its costs come on top of the broker's.

    Attributes:
        panels: Each feed's panel, by its name.
        fill: "open" if any feed may fill at its open, and otherwise "close".
        latest: The result of the latest bar, when running bar by bar.
    """

    def __init__(
        self, feeds: Sequence[Any], experts: ExpertsLike | None, rule: Rule, config: RunConfig
    ) -> None:
        panel = as_panel(experts)
        check_needs(rule, panel.given)
        self.config = config
        self.spec = StrategySpec(rule, config.allocation)
        self.readers = [FeedReader(data) for data in feeds]
        self.latest: BarResult | None = None
        self._rule = rule
        self._feeds = feeds
        self._cerebro = internals.get_cerebro(feeds[0])
        self._cerebro_feeds = CerebroFeeds(self._cerebro, feeds)
        self._bars: deque[CalendarBar] = deque()
        self._queues = [self._bars]
        self._trader: Trader | None = None
        self._new_targets: list[list[float]] = []
        self.panels = self._create_panels(panel)
        self._lines = [self._cerebro_feeds.get_lines(name) for name in self.panels]
        self.fill = (
            config.execution.fill if any(reader.may_have_opens for reader in self.readers) else "close"
        )
        if any(self._lines) and len(self._cerebro.datas) > 1:
            # Under runonce, backtrader would line up other feeds' rows with ours by position.
            internals.disable_runonce(self._cerebro)
        names = list(self.panels)
        self._stream = MarketStream(
            names, self.readers[0].dated, config.universe, config.execution, config.costs
        )
        self._stages = self._committed_stages = (
            ScoringStage(list(self.panels.values()), [rule]),
            Allocator(self.spec, names),
        )

    def _create_panels(self, experts: Experts) -> dict[str, Experts]:
        panels: dict[str, Experts] = {}
        errors: dict[str, NoExpertDataError] = {}
        for name, reader in zip(self._cerebro_feeds, self.readers, strict=True):
            try:
                panels[name] = self._create_panel(experts, name, reader)
            except NoExpertDataError as error:
                errors[name] = error
        if not panels:
            raise next(iter(errors.values()))
        for name, cause in errors.items():
            warn(f"{name} is never held, as {cause}")
            panels[name] = SilentExperts(next(iter(panels.values())))
        return {name: panels[name] for name in self._cerebro_feeds}

    def _create_panel(self, experts: Experts, name: str, reader: FeedReader) -> Experts:
        panel = experts.for_asset(name, self._cerebro_feeds)
        if panel.reads_ahead and not reader.preloaded:
            raise InputError(f"{type(panel).__name__} need the whole history; preload the feed")
        if (history := reader.history) is not None:
            bar_count = len(history.clock)
            minimum_period = max([1, *map(internals.get_minimum_period, self._cerebro_feeds.get_lines(name))])
            if bar_count < minimum_period:
                raise InputError(
                    f"the feed has {bar_count} bars and the experts need {minimum_period}; give more"
                )
            check_size(bar_count, len(panel.names))
            panel.notes(history)  # refuses signals or ballots that meet none of the bars
        return panel

    @property
    def uses_future(self) -> bool:
        """Whether any panel draws on later bars."""
        return any(panel.uses_future for panel in self.panels.values())

    @property
    def uses_holdings(self) -> bool:
        """Whether the targets depend on the account's holdings."""
        return self._stages[1].uses_holdings

    @property
    def is_connected(self) -> bool:
        """Whether a trader follows the targets."""
        return self._trader is not None

    @cached_property
    def asset_costs(self) -> AssetCosts:
        """Each feed's costs from the keywords, without the broker's."""
        names = list(self.panels)
        universe = self.config.universe
        other_keys = list((universe.groups or {}).values())
        return self.config.costs.get_asset_costs(names, universe.get_groups(names), other_keys)

    @cached_property
    def is_history_known(self) -> bool:
        """Whether every bar, and every line that the experts read, is known once the run has begun."""
        has_histories = all(reader.history is not None and len(reader.rows) > 1 for reader in self.readers)
        return has_histories and (not any(self._lines) or internals.is_runonce(self._feeds[0]))

    def connect(self, trader: Trader) -> None:
        """Give `trader` the calendar's bars, and show its holdings to the allocator."""
        self._trader = trader
        self._queues.append(trader.bars)

    def take_targets(self) -> list[list[float]]:
        """Return the targets by feed of each decision since the last call. A trader must be connected."""
        assert self._trader is not None
        if self.is_history_known:
            return self._policy_reader.take_targets(self._bars, self._trader)
        self.advance()
        decisions = self._new_targets
        self._new_targets = []
        return decisions

    @cached_property
    def calendar(self) -> FeedCalendar:
        """The feeds' calendar. It can be read once the run has begun."""
        if not self.is_history_known:
            return StreamCalendar(
                self._queues, self._stream, self.readers, self.config.costs, self._compute_bar_costs
            )
        market = self.runner.market
        return KnownCalendar(
            self._queues, market, self._feeds, self._feed_indices, self.feed_lengths[market.start_row :]
        )

    @cached_property
    def runner(self) -> BatchRunner:
        """The whole history, if `is_history_known`."""
        sources = {}
        for name, reader, lines in zip(self.panels, self.readers, self._lines, strict=True):
            assert reader.history is not None
            columns = [get_line_values(line, reader.data.buflen())[reader.rows] for line in lines]
            sources[name] = reader.history._replace(signals=np.column_stack(columns) if lines else None)
        assets = Assets(sources, self.config.universe)
        start_row = int(assets.eligible.any(axis=1).argmax())
        market = Market(assets, self.config.execution, self.config.costs, start_row)
        feed_index_by_name = {name: index for index, name in enumerate(self.panels)}
        self._feed_indices = np.array([feed_index_by_name[name] for name in assets.names])
        order_costs = [
            self._compute_order_costs(index, assets.close[:, asset])
            for asset, index in enumerate(self._feed_indices)
        ]
        market = replace(market, order_costs=np.column_stack(order_costs))
        return BatchRunner(market, {name: self.panels[name] for name in assets.names})

    @cached_property
    def feed_lengths(self) -> Ints:
        """Calendar x feeds of the length at which the feed has delivered that bar; 0 if it has none."""
        assets = self.runner.market.assets
        lengths = np.zeros((len(assets.calendar), len(self.readers)), np.int64)
        for asset, index in enumerate(self._feed_indices):
            reader = self.readers[index]
            assert reader.history is not None
            rows = assets.get_rows(asset)
            lengths[rows, index] = (
                reader.rows[reader.history.clock[:, TIME].searchsorted(assets.clock[rows, TIME])] + 1
            )
        return lengths

    @cached_property
    def _forecast(self) -> Forecast:
        return self.runner.compute_forecasts([self._rule])[0]

    def create_policy(self) -> StrategyTargets:
        """Return the targets over the whole history, if `is_history_known`."""
        return StrategyTargets(self.runner.market, self.spec, self._forecast, self.uses_future)

    @cached_property
    def _policy_reader(self) -> PolicyReader:
        policy = self.create_policy()
        return PolicyReader(policy, self._feed_indices, len(self._feeds))

    def _compute_order_costs(self, index: int, closes: Floats) -> Floats:
        """Return the cost rate at `closes` of buying an equal share of the account in feed `index`."""
        broker = self._cerebro.broker
        scheme = broker.getcommissioninfo(self._feeds[index])
        order_value = (getattr(broker, "startingcash", 0) or broker.getvalue() or 1e5) / len(self._feeds)

        def compute_rate(price: float) -> float:
            return compute_cost_rates(broker, scheme, order_value, price)[0] if price > 0 else 0.0

        if abs(compute_rate(1.0) - compute_rate(1e4)) < 1e-15:
            rates = np.full(len(closes), compute_rate(1e4))
        else:
            rates = np.array([compute_rate(close) for close in closes.tolist()])
        return rates + self.asset_costs.buy[index] * (1 + rates)

    def _compute_bar_costs(self, closes: Floats) -> Floats:
        return np.concatenate(
            [self._compute_order_costs(index, closes[index : index + 1]) for index in range(len(closes))]
        )

    def advance(self, records_weights: bool = False) -> bool:
        """Run over the bars that have just closed, and set `latest`. Return whether there were any.

        Args:
            records_weights: Whether `latest` gets the experts' weights.
        """
        calendar = self.calendar
        assert isinstance(calendar, StreamCalendar)
        calendar.poll()
        for bars, index in calendar.new_bars:
            if lines := self._lines[index]:
                signals = np.array([[line[0] if len(line) else np.nan for line in lines]], float)
                bars[index] = bars[index]._replace(signals=signals)
        calendar.new_bars.clear()
        has_bars = bool(self._bars)
        while self._bars:
            self.latest = self._process_bar(self._bars.popleft(), records_weights)
            if self._trader is not None:
                self._new_targets += self.latest.allocation.targets.tolist()
        return has_bars

    def _process_bar(self, bar: CalendarBar, records_weights: bool) -> BarResult:
        assert bar.block is not None
        if self._feeds[0].replaying:
            # The bar is still forming: advance a copy, and keep it only once the next bar begins.
            if not bar.is_update:
                self._committed_stages = self._stages
            self._stages = deepcopy(self._committed_stages)
        scoring_stage, allocator = self._stages
        ballots: list[AssetBallots] = []
        scores = scoring_stage.advance(bar.block, ballots.append, records_weights)
        state = None
        if allocator.uses_holdings and self._trader is not None:
            self._trader.begin_turn()
            state = self._trader.get_state()
        allocation = allocator.advance(bar.block, scores.forecasts[0], state)
        return BarResult(allocation, ballots[0] if ballots else None, scores.weights)
