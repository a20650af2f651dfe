"""Each asset's returns and recent volatility, for the sizings and portfolios that need them."""

from typing import NamedTuple

import numpy as np

from sp_strategy.core.arrays import Flags, Floats, compile_kernel
from sp_strategy.core.volatility import VolatilityState, get_volatility, update_volatility


class MarketStatistics(NamedTuple):
    """Statistics known at each bar's close.

    Attributes:
        returns: Bars x assets of the return since the asset's previous price; 0 where it has none.
        volatility: Bars x assets of recent yearly volatility; NaN until an asset has five returns.
        bar_years: For each bar, the mean length in years of the calendar's bars so far.
    """

    returns: Floats
    volatility: Floats
    bar_years: Floats

    def select(self, rows: slice, assets: slice = slice(None)) -> MarketStatistics:
        """Return the statistics of some `rows` and `assets`."""
        returns = np.ascontiguousarray(self.returns[rows, assets])
        return MarketStatistics(
            returns, np.ascontiguousarray(self.volatility[rows, assets]), self.bar_years[rows]
        )


class _PriceState(NamedTuple):
    """By asset.

    Attributes:
        last_close: Its latest price, or 0 before the first.
        missed_bars: The calendar's bars since then.
        return_count: The number of its returns.
        covered_bars: The number of the calendar's bars that they span.
    """

    last_close: Floats
    missed_bars: Floats
    return_count: Floats
    covered_bars: Floats


class RollingMarketStatistics:
    """Computes `MarketStatistics` block after block.

    Args:
        asset_count: The number of assets.
    """

    def __init__(self, asset_count: int) -> None:
        self._prices = _PriceState(*np.zeros((len(_PriceState._fields), asset_count)))
        self._volatility = VolatilityState.create(asset_count)

    def advance(self, close: Floats, priced: Flags, bar_years: Floats) -> MarketStatistics:
        """Return the next bars' statistics, from their `close` where `priced` and their `bar_years`."""
        statistics = MarketStatistics(np.zeros(close.shape), np.empty(close.shape), bar_years)
        _compute_statistics(close, priced, self._prices, self._volatility, statistics)
        return statistics


@compile_kernel
def _compute_statistics(
    close: Floats,
    priced: Flags,
    prices: _PriceState,
    volatility: VolatilityState,
    statistics: MarketStatistics,
) -> None:
    for row in range(len(close)):
        for asset in range(close.shape[1]):
            prices.missed_bars[asset] += 1
            if priced[row, asset]:
                if prices.last_close[asset]:
                    statistics.returns[row, asset] = close[row, asset] / prices.last_close[asset] - 1
                    update_volatility(volatility, asset, statistics.returns[row, asset])
                    prices.return_count[asset] += 1
                    prices.covered_bars[asset] += prices.missed_bars[asset]
                prices.last_close[asset] = close[row, asset]
                prices.missed_bars[asset] = 0.0
            return_years = statistics.bar_years[row] * prices.covered_bars[asset] / prices.return_count[asset]
            statistics.volatility[row, asset] = get_volatility(volatility, asset) / np.sqrt(return_years)
