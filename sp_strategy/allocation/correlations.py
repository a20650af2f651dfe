"""The assets' correlations, block after block. They depend on the prices alone, so strategies share them."""

from threading import Lock
from typing import Protocol
from weakref import finalize

import numpy as np

from sp_strategy.core.arrays import Floats
from sp_strategy.core.risk_model import REFIT_ROWS, Correlations, FactorRiskModel
from sp_strategy.market.block import MarketBlock
from sp_strategy.market.market import Market

_histories: dict[int, list[Correlations]] = {}
"""By the `id` of a market's `Assets`, for as long as those exist."""
_histories_lock = Lock()


class CorrelationSource(Protocol):
    """Gives the correlations that are known at the end of each block."""

    def advance(self, block: MarketBlock) -> Correlations:
        """Return the correlations at the last bar of the next `block`."""


class RollingCorrelations:
    """Learns from the returns of the available assets, each over the volatility known a bar before."""

    def __init__(self) -> None:
        self._model: FactorRiskModel | None = None
        self._last_volatility: Floats = np.empty(0)

    def advance(self, block: MarketBlock) -> Correlations:
        if self._model is None:
            self._model = FactorRiskModel(block.group_ids)
            self._last_volatility = np.full(len(block.group_ids), np.nan)
        returns, volatility, bar_years = block.get_statistics()
        volatility = np.vstack([self._last_volatility, volatility])
        self._last_volatility = volatility[-1]
        expected_sizes = volatility[:-1] * np.sqrt(bar_years)[:, None]
        is_observed = block.available & block.tradable & (expected_sizes > 0)
        self._model.update(returns / np.where(is_observed, expected_sizes, np.nan), bar_years)
        return self._model.correlations


class SharedCorrelations:
    """Gives what `RollingCorrelations` would on a `market`, from `get_correlation_history`."""

    def __init__(self, market: Market) -> None:
        self._market = market
        self._row_count = 0

    def advance(self, block: MarketBlock) -> Correlations:
        self._row_count += len(block.decides)
        return get_correlation_history(self._market)[self._row_count // REFIT_ROWS]


def get_correlation_history(market: Market) -> list[Correlations]:
    """Return the prior, and then the fit after each `REFIT_ROWS` bars of a `market`. It is computed once.

    It has at most `MAX_FACTORS + 1` values for each asset and fit, about as many as the closes.
    """
    key = id(market.assets)
    with _histories_lock:
        if key not in _histories:
            rolling = RollingCorrelations()
            _histories[key] = [
                rolling.advance(market.get_block(slice(max(stop_row - REFIT_ROWS, 0), stop_row)))
                for stop_row in range(0, len(market.decides) + 1, REFIT_ROWS)
            ]
            finalize(market.assets, _histories.pop, key)
    return _histories[key]
