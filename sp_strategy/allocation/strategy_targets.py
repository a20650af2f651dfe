"""One strategy's targets over a whole market: the policy that closes the loop with an engine."""

import numpy as np

from sp_strategy.allocation.allocator import Allocator
from sp_strategy.allocation.config import StrategySpec
from sp_strategy.allocation.correlations import SharedCorrelations
from sp_strategy.core.arrays import AnyArray, Floats
from sp_strategy.execution.policy import PortfolioState, TargetPolicy
from sp_strategy.market.market import Market
from sp_strategy.rules.forecast import Forecast

_MAX_BLOCK_CELLS = 1_000_000


class StrategyTargets(TargetPolicy):
    """Runs an allocator on a forecast.

    An allocator that ignores the holdings runs at once, a block at a time. Any other is trained as if the
    account were in cash, and then decides each time that the engine calls `decide`.

    Args:
        market: The market.
        spec: The rule, and how its scores become targets.
        forecast: The rule's forecast at all the market's decisions, those of training included.
        uses_future: Whether the forecast draws on later bars.

    Attributes:
        sides: Traded decisions x assets: 1 up, -1 down, or 0 where there is no decision.
    """

    def __init__(
        self, market: Market, spec: StrategySpec, forecast: Forecast, uses_future: bool = False
    ) -> None:
        rows = market.traded_decision_rows
        shape = (len(rows), len(market.names))
        super().__init__(rows, np.full(shape, np.nan), spec.allocation.leverage_limit, uses_future)
        self.spec = spec
        self.forecast = forecast
        self.sides = np.zeros(shape, np.int8)
        self._market = market
        self._allocator = Allocator(spec, market.names, SharedCorrelations(market))
        self._training_count = len(market.decision_rows) - len(rows)
        self._next_row = 0
        if self._allocator.uses_holdings:
            self.feedback_rows = rows
            stop_rows = (market.decision_rows[: self._training_count] + 1).tolist()
        else:
            block_size = max(_MAX_BLOCK_CELLS // len(market.names), 1)
            stop_rows = [*range(block_size, len(market.decides), block_size), len(market.decides)]
        for stop_row in stop_rows:
            self._allocate(stop_row, None)

    def decide(self, row: int, state: PortfolioState) -> None:
        self._allocate(self._market.start_row + row + 1, state)
        self.feedback_rows = self.feedback_rows[1:]

    def get_sides(self, bar_count: int) -> AnyArray:
        return self._repeat_by_bar(self.sides, bar_count)

    def compute_scores(self) -> Floats:
        """Return traded decisions x assets of the scores after the no-trade band; NaN where there is none."""
        order_costs = self._market.get_block(slice(None)).order_costs
        scores = Allocator(self.spec, self._market.names).apply_no_trade_band(self.forecast, order_costs)
        return scores[self._training_count :]

    def _allocate(self, stop_row: int, state: PortfolioState | None) -> None:
        """Advance the allocator to the calendar row `stop_row`, and keep what it decides on traded bars."""
        first, stop = self._market.decision_rows.searchsorted([self._next_row, stop_row])
        block = self._market.get_block(slice(self._next_row, stop_row))
        allocation = self._allocator.advance(block, self.forecast.take(slice(first, stop)), state)
        self._next_row = stop_row
        skipped_count = max(self._training_count - first, 0)
        traded = slice(max(first - self._training_count, 0), max(stop - self._training_count, 0))
        self.sides[traded] = allocation.sides[skipped_count:]
        self.targets[traded] = allocation.targets[skipped_count:]
