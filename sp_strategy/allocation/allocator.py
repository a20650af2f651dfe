"""A forecast into targets, block after block."""

from collections.abc import Sequence
from copy import deepcopy
from typing import NamedTuple

import numpy as np

from sp_strategy.allocation.config import StrategySpec
from sp_strategy.allocation.correlations import CorrelationSource, RollingCorrelations
from sp_strategy.allocation.portfolios import AllocationBlock, SeparateAccounts
from sp_strategy.allocation.sizings import SeparateSizing, SizingBlock
from sp_strategy.core.arrays import Floats, Signs
from sp_strategy.core.errors import InputError
from sp_strategy.execution.policy import PortfolioState
from sp_strategy.market.block import MarketBlock
from sp_strategy.rules.decisions import DecisionTracker
from sp_strategy.rules.forecast import Forecast
from sp_strategy.rules.no_trade_band import NoTradeBand


class Allocation(NamedTuple):
    """Decisions x assets.

    Attributes:
        scores: The new scores after the no-trade band; NaN where there is none.
        sides: The decision in force: 1 up, -1 down, or 0 if there is none.
        targets: The target weights. NaN leaves a holding alone, and an unavailable asset gets 0.
    """

    scores: Floats
    sides: Signs
    targets: Floats


class Allocator:
    """Decides each asset's side, chooses among the assets by the portfolio, and sizes the result.

    Any split into blocks gives the same targets.

    Args:
        spec: The rule, and how its scores become targets.
        names: The assets' names.
        correlations: Where a portfolio's correlations come from. By default they are learned from the blocks.

    Attributes:
        uses_holdings: Whether `advance` needs the holdings, and so takes one decision at a time.
    """

    def __init__(
        self, spec: StrategySpec, names: Sequence[str], correlations: CorrelationSource | None = None
    ) -> None:
        self._correlations = correlations or RollingCorrelations()
        self._config = spec.allocation
        self._gives_positions = spec.rule is not None and spec.rule.gives_positions
        self._no_trade_band = NoTradeBand(len(names))
        self._decisions = DecisionTracker(spec.rule, self._config.band, len(names))
        self._portfolio = deepcopy(self._config.portfolio) or SeparateAccounts()
        self._portfolio.start(names, self._config.short)
        self._sizing = deepcopy(self._config.sizing)
        if self._config.portfolio is None and self._sizing.uses_statistics:
            self._sizing = SeparateSizing(self._sizing)
        self._sizing.start(len(names))
        self.uses_holdings = self._portfolio.uses_holdings

    def advance(
        self, market: MarketBlock, forecast: Forecast, state: PortfolioState | None = None
    ) -> Allocation:
        """Return the allocation at the decisions of the next block.

        Args:
            market: The block. If `uses_holdings`, only its last bar may be a decision.
            forecast: The rule's forecast at those decisions.
            state: The holdings at the block's last close. None means that the account is in cash.
        """
        if self._portfolio.needs_groups and not market.group_ids.any():
            raise InputError(
                f"portfolio {self._portfolio.name} has neutral=group, but the assets are all in one group; "
                "give groups (--groups FILE)"
            )
        available = market.available[market.decides]
        is_active = np.ones(available.shape, bool)
        if self._config.portfolio is not None:
            is_active = ~forecast.is_lapsed
        scores = self.apply_no_trade_band(forecast, market.order_costs)
        sides, standing_scores = self._decisions.advance(scores, forecast.has_round, is_active)
        # The tracker keeps an unavailable asset's decision, so that it stands again after a halt.
        sides[~available] = 0
        standing_scores[~available] = np.nan
        directions = sides.astype(float)
        if self._gives_positions:  # a score of 0 is then cash, and no tie
            directions = np.sign(np.nan_to_num(standing_scores))
            sides[standing_scores == 0] = -1
        if not self._config.short:
            directions[directions < 0] = 0.0
        elif forecast.may_short is not None:
            directions[(directions < 0) & ~forecast.may_short] = 0.0
        directions[~available] = np.nan
        state = state or PortfolioState(np.zeros(available.shape[1]))
        correlations = None
        if self.uses_holdings and self._portfolio.uses_correlations:
            correlations = self._correlations.advance(market)
        targets = self._portfolio.allocate(
            AllocationBlock(market, forecast, directions, standing_scores, state, correlations)
        )
        if not self._portfolio.sizes_targets:
            targets = self._size_weights(market, targets, standing_scores)
        return Allocation(scores, sides, np.where(available, targets, 0.0))

    def apply_no_trade_band(self, forecast: Forecast, order_costs: Floats) -> Floats:
        """Return a `forecast`'s scores, after a band for the `order_costs` if they are expected moves."""
        if forecast.move_volatility is None or self._config.weighs_costs:
            return forecast.scores
        return self._no_trade_band.advance(forecast.scores, order_costs / forecast.move_volatility)

    def _size_weights(self, market: MarketBlock, weights: Floats, scores: Floats) -> Floats:
        if self._portfolio.by_rank:
            scores = np.sign(weights)
        else:
            scores = np.where(np.isnan(scores), 0.0, scores)
        if self._gives_positions:
            weights = weights * np.abs(scores)
        statistics = market.get_statistics() if self._sizing.uses_statistics else None
        return self._sizing.advance(SizingBlock(market.decides, weights, scores, statistics))
