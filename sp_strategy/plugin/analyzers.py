"""Analyzers for wealth, mistakes and regret."""

from collections.abc import Iterator
from math import isnan, nan
from typing import Any, NamedTuple

import backtrader as bt
import numpy as np

from sp_strategy.core.arrays import Floats
from sp_strategy.core.errors import InputError
from sp_strategy.plugin.feed_pipeline import FeedPipeline
from sp_strategy.plugin.indicators import Vote
from sp_strategy.rules.hindsight import ExpertLossTracker


def _walk_indicators(owner: Any) -> Iterator[Any]:
    if isinstance(owner, bt.LineIterator):
        for indicator in owner.getindicators():
            yield indicator
            yield from _walk_indicators(indicator)


class WealthRatio(bt.Analyzer):
    """The account's value at the last close over its starting value, for any strategy.

    Deposits and withdrawals are not gains or losses. A position whose feed has no close is valued at its last
    one. `get_analysis` returns `wealth_ratio`, `start_value`, `end_value`, `orders`, `rejected_orders`,
    `uses_future` and `fill`.

    >>> import pandas as pd, sp_strategy as sp
    >>> class BuyOnce(bt.Strategy):
    ...     def nextstart(self):
    ...         self.buy(size=50)
    >>> cerebro = bt.Cerebro()  # starts with 10,000 in cash
    >>> prices = pd.Series([100.0, 100.0, 110.0, 120.0], pd.bdate_range("2024-01-01", periods=4))
    >>> _ = cerebro.adddata(sp.feed(prices)), cerebro.addstrategy(BuyOnce)
    >>> cerebro.addanalyzer(sp.WealthRatio, _name="wealth")
    >>> analysis = cerebro.run()[0].analyzers.wealth.get_analysis()
    >>> analysis["wealth_ratio"], analysis["orders"]
    (1.1, 1)
    """

    def start(self) -> None:
        owners = (self.strategy, *_walk_indicators(self.strategy))
        candidates = [vars(owner).get("pipeline") for owner in owners]
        pipelines = [pipeline for pipeline in candidates if isinstance(pipeline, FeedPipeline)]
        self._start_value = self._value = self.strategy.broker.getvalue()
        self._start_fund_shares = self._fund_shares = self.strategy.broker.fundshares
        self._order_count = self._rejected_count = 0
        self._uses_future = any(pipeline.uses_future for pipeline in pipelines)
        self._fill = getattr(self.strategy, "fill", None) if pipelines else None
        self._last_closes = [nan] * len(self.datas)

    def notify_fund(self, cash: float, value: float, fundvalue: float, shares: float) -> None:
        for index, data in enumerate(self.datas):
            close = data.lines.close
            if len(close) and close[0] > 0:
                self._last_closes[index] = close[0]
        if isnan(value):  # one NaN close makes the broker's value NaN, even with no position in that feed
            value = cash + sum(map(self._get_position_value, self.datas, self._last_closes, strict=True))
        if not isnan(value):
            self._value = max(value, 0.0)
        if not isnan(shares):
            self._fund_shares = shares

    def _get_position_value(self, data: Any, close: float) -> float:
        """Return what the position in `data` adds to the cash, by the simulated broker's formula."""
        broker = self.strategy.broker
        position = broker.positions.get(data)
        if not position:
            return 0.0
        scheme = broker.getcommissioninfo(data)
        value: float = scheme.getvaluesize(position.size, close)
        if not broker.p.shortcash:
            value = abs(scheme.getvalue(position, close))
        if value <= 0:
            return value
        profit: float = scheme.profitandloss(position.size, position.price, close)
        return float((value - profit) / scheme.get_leverage() + profit)

    def notify_order(self, order: Any) -> None:
        self._order_count += order.status == order.Completed and "paid_out" not in order.info
        self._rejected_count += order.status in (order.Margin, order.Rejected)

    def get_analysis(self) -> dict[str, Any]:
        wealth_ratio = nan
        if self._start_value and self._fund_shares:
            wealth_ratio = self._value / self._start_value * self._start_fund_shares / self._fund_shares
        return {
            "wealth_ratio": wealth_ratio,
            "start_value": self._start_value,
            "end_value": self._value,
            "orders": self._order_count,
            "rejected_orders": self._rejected_count,
            "uses_future": self._uses_future,
            "fill": self._fill,
        }


class _Round(NamedTuple):
    votes: Floats
    decision: float


class Mistakes(bt.Analyzer):
    """The mistakes of a strategy's first `Vote`, and its regret: how many more than the best expert's.

    As in `compare`, an absent expert's last vote stands. `get_analysis` returns `rounds`, `mistakes`,
    `accuracy`, `best_expert`, `best_expert_mistakes`, `regret`, `expert_mistakes` and `uses_future`.

    >>> import sp_strategy as sp
    >>> cerebro = bt.Cerebro()
    >>> _ = cerebro.adddata(sp.feed(sp.sample_prices().tail(100))), cerebro.addstrategy(sp.VotingStrategy)
    >>> cerebro.addanalyzer(sp.Mistakes, _name="record")
    >>> cerebro.run()[0].analyzers.record.get_analysis()["rounds"]
    99
    """

    def start(self) -> None:
        votes = (indicator for indicator in _walk_indicators(self.strategy) if isinstance(indicator, Vote))
        self._vote: Any = next(votes, None)
        if self._vote is None:
            raise InputError("Mistakes needs a Vote; use VotingStrategy, or add a Vote to your strategy")
        self._expert_names = self._vote.experts
        self._uses_future = self._vote.uses_future
        self._losses = ExpertLossTracker(len(self._expert_names))
        self._round_count = self._mistake_count = self._bar_count = 0
        self._current_round: _Round | None = None
        self._previous_round: _Round | None = None
        self._previous_outcome = nan

    def next(self) -> None:
        vote = self._vote
        if not len(vote.data) or (outcome := vote.last_outcome) is None:
            return
        # A replayed bar is delivered many times, so a round is scored only once the bar after it is complete.
        if len(vote.data) != self._bar_count:
            self._score_previous_round()
            self._bar_count = len(vote.data)
            self._previous_round = self._current_round
        self._current_round = _Round(vote.ballots.vote, float(vote.lines.signal[0] > 0))
        self._previous_outcome = outcome

    def stop(self) -> None:
        self._score_previous_round()
        self._vote = None  # optstrategy sends analyzers between processes

    def _score_previous_round(self) -> None:
        if self._previous_round is not None:
            self._losses.advance(self._previous_round.votes[None], np.array([self._previous_outcome]))
            self._round_count += not isnan(self._previous_outcome)
            self._mistake_count += self._previous_round.decision == 1 - self._previous_outcome

    def get_analysis(self) -> dict[str, Any]:
        expert_mistakes = {
            self._expert_names[expert]: int(self._losses.mistakes[expert]) for expert in self._losses.voters
        }
        fewest_mistakes = min(expert_mistakes.values(), default=self._mistake_count)
        return {
            "rounds": self._round_count,
            "mistakes": self._mistake_count,
            "accuracy": 1 - self._mistake_count / self._round_count if self._round_count else nan,
            "best_expert": min(expert_mistakes, key=expert_mistakes.__getitem__, default=None),
            "best_expert_mistakes": fewest_mistakes,
            "regret": self._mistake_count - fewest_mistakes,
            "expert_mistakes": expert_mistakes,
            "uses_future": self._uses_future,
        }
