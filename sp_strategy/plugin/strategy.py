"""Strategies that follow targets."""

from collections.abc import Sequence
from typing import Any

import backtrader as bt

from sp_strategy.allocation.sizings import AllIn
from sp_strategy.core.errors import InputError, check_number
from sp_strategy.plugin.feed_pipeline import FeedPipeline
from sp_strategy.plugin.holdings import warn
from sp_strategy.plugin.indicators import TARGET_PARAMETERS, Vote, create_run_config
from sp_strategy.plugin.internals import HookedStrategy
from sp_strategy.plugin.live_trader import LiveTrader
from sp_strategy.plugin.simulated_trader import SimulatedTrader
from sp_strategy.plugin.trader import Trader, TradingConstraints
from sp_strategy.rules.registry import as_rule


class TargetStrategy(HookedStrategy):
    """Trades its feeds to whatever `take_targets` returns at each close, from the first bar on.

    Attributes:
        feeds: The feeds that it trades. A subclass sets them, and `constraints`, in `__init__`.
        constraints: The costs and limits.
        trader: What places its orders, from the start of the run.
    """

    params: Any = (
        ("fill", "open"),
        ("allocation", 1.0),
        ("whole_shares", False),
        ("use_sizer", False),
        ("adopt", False),
        ("reenter", True),
        ("account_currency", None),
    )
    feeds: Sequence[Any]
    constraints: TradingConstraints
    trader: Trader

    def poll_feeds(self) -> None:
        """Append each bar that the feeds have just completed to the trader's `bars`."""
        raise NotImplementedError

    def take_targets(self) -> list[list[float]]:
        """Return each new decision's targets: a weight for each feed, or NaN to leave it alone."""
        raise NotImplementedError

    def create_trader(self) -> Trader:
        """Return a trader for the Cerebro's broker."""
        if isinstance(self.broker, bt.brokers.BackBroker):
            return SimulatedTrader(self, self.feeds, self.constraints)
        return LiveTrader(self, self.feeds, self.constraints)

    def holding(self, data: Any = None) -> float:
        """Return the units of the feed `data`, by default its first, that this strategy itself holds."""
        holding = self.trader.get_holding(self.feeds[0] if data is None else data)
        return 0.0 if holding is None else holding.units

    def handle_start(self) -> None:
        check_number("allocation", self.p.allocation, 0, 1)
        if self.cerebro.p.oldsync:
            raise InputError("with oldsync, backtrader does not keep the feeds in step; turn oldsync off")
        self.trader = self.create_trader()
        sizer = self.getsizer()
        if not self.p.use_sizer and (type(sizer) is not bt.sizers.FixedSize or sizer.p.stake != 1):
            warn(
                f"the sizer {type(sizer).__name__} is ignored by these orders, as targets set their sizes; "
                "VotingStrategy takes use_sizer=True"
            )

    def handle_stop(self) -> None:
        self.trader.stop()

    def handle_order_update(self, order: Any) -> None:
        self.trader.handle_order_update(order)

    def prenext(self) -> None:
        self.next()

    def next(self) -> None:
        self.trader.begin_turn()
        for targets in self.take_targets():
            self.trader.set_targets(targets)
        self.trader.end_turn()

    def buy(self, data: Any = None, size: float | None = None, *args: Any, **kwargs: Any) -> Any:
        order = super().buy(data, size, *args, **kwargs)
        self.trader.register_order(order)
        return order

    def sell(self, data: Any = None, size: float | None = None, *args: Any, **kwargs: Any) -> Any:
        if not self.trader.is_sending:
            if isinstance(data, str):
                data = self.getdatabyname(data)
            elif data is None:
                data = self.data
            if size is None:
                size = self.getsizing(data, isbuy=False)
            size = self.trader.limit_sale(data, abs(size))
        order = super().sell(data, size, *args, **kwargs)
        self.trader.register_order(order)
        return order


class _PipelineStrategy(TargetStrategy):
    params: Any = (("experts", None), *TARGET_PARAMETERS)

    def _follow_pipeline(self, pipeline: FeedPipeline, feeds: Sequence[Any]) -> None:
        config = pipeline.config
        if self.p.use_sizer and (len(feeds) > 1 or config.allocation.sizing != AllIn()):
            raise InputError(
                "use_sizer sets the size of one all-in holding; drop it, or sizing and the portfolio"
            )
        self.pipeline = pipeline
        self.feeds = feeds
        self.fill = pipeline.fill
        self.constraints = TradingConstraints(
            costs=pipeline.asset_costs,
            leverage_limit=config.allocation.leverage_limit,
            min_trade=config.execution.min_trade,
            allows_short=config.allocation.short,
            may_borrow=config.allocation.short or config.allocation.leverage_limit > 1,
            accrues_interest=bool(config.costs.cash_rate or config.costs.borrow_bps),
        )

    def handle_start(self) -> None:
        super().handle_start()
        self.pipeline.connect(self.trader)

    def poll_feeds(self) -> None:
        self.pipeline.calendar.poll()

    def take_targets(self) -> list[list[float]]:
        return self.pipeline.take_targets()


class VotingStrategy(_PipelineStrategy):
    """Buys with all its cash when the experts' vote is up, and sells what it bought when it is down.

    The broker's own commission and slippage apply.

    Args:
        experts: Any panel, or a list of them. The default is `MarketExperts()`.
        rule: A rule, or its name.
        feed: The feed to trade, by position or name.
        allocation: The strategy's account, as a share of the cash plus what sp_strategy's strategies hold.
        whole_shares: Whether orders are for whole shares.
        use_sizer: Whether the Cerebro's sizer limits the position.
        reenter: Whether to buy again after a stop while the vote is still up.
        adopt: Whether to take over what the account already holds of the feed.
        account_currency: A live account's currency, against which a currency pair's name is checked.
        **keywords: `compare`'s `fill`, `band`, `sizing`, `portfolio`, `short`, `rebalance`, `eligible`,
            `groups`, `min_trade`, `cash_rate` and `borrow_bps`; and its `fee_bps` and `slippage_bps`, which
            default to 0 and come on top of the broker's.

    Attributes:
        asset: The feed that it trades.
        vote: Its `Vote` indicator.

    >>> import backtrader as bt, sp_strategy as sp
    >>> cerebro = bt.Cerebro()
    >>> _ = cerebro.adddata(sp.feed(sp.sample_prices().tail(300)))
    >>> _ = cerebro.addstrategy(sp.VotingStrategy, rule="majority", sizing="scaled:volatility=0.1")
    >>> cerebro.run()[0].holding() >= 0
    True
    """

    params = (("feed", 0),)

    def __init__(self) -> None:
        super().__init__()
        try:
            self.asset = (self.datas if isinstance(self.p.feed, int) else self.dnames)[self.p.feed]
        except LookupError:
            raise InputError(f"there is no feed {self.p.feed!r}; give a feed's position or name") from None
        shared_names = ("experts", "fill", *dict(TARGET_PARAMETERS))
        self.vote = Vote(self.asset, **{name: getattr(self.p, name) for name in shared_names})
        self._follow_pipeline(self.vote.pipeline, [self.asset])


class PortfolioStrategy(_PipelineStrategy):
    """A panel for every feed, one rule, and one cash account.

    Args:
        portfolio: Any of `compare`'s portfolios. The default is `equal`.
        mode: Another name for `portfolio`.
        experts: One panel, copied for each feed; a dict of panels by feed name; or a list of those.
        rule: A rule, or its name.
        **keywords: As for `VotingStrategy`: `allocation`, `whole_shares`, `reenter`, `adopt`,
            `account_currency`, `fill`, `band`, `sizing`, `short`, `rebalance`, `eligible`, `groups`,
            `min_trade`, `cash_rate`, `borrow_bps`, `fee_bps` and `slippage_bps`. `use_sizer` is refused
            with several feeds.

    >>> import backtrader as bt, sp_strategy as sp
    >>> cerebro, prices = bt.Cerebro(), sp.sample_prices().tail(300)
    >>> _ = cerebro.adddata(sp.feed(prices), name="index"), cerebro.adddata(sp.feed(prices**0.5), name="root")
    >>> _ = cerebro.addstrategy(sp.PortfolioStrategy, mode="top:n=1", rebalance="monthly")
    >>> strategy = cerebro.run()[0]
    >>> sum(strategy.holding(data) > 0 for data in strategy.datas)
    1
    """

    params = (("mode", "equal"),)

    def __init__(self) -> None:
        super().__init__()
        if any(data.replaying for data in self.datas):
            raise InputError(
                "a portfolio cannot rank bars that are still forming; use resampledata, not replaydata"
            )
        config = create_run_config(self, portfolio=self.p.portfolio or self.p.mode)
        self._follow_pipeline(
            FeedPipeline(self.datas, self.p.experts, as_rule(self.p.rule), config), self.datas
        )
