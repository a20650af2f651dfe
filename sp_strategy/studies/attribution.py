"""Where an account's return came from, by asset and by side."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from sp_strategy.core.arrays import Floats
from sp_strategy.execution.ledger import Ledger
from sp_strategy.market.market import Market

_MAX_CHUNK_CELLS = 1_000_000


class Contributions(NamedTuple):
    """Each asset's gain or loss, as a share of the equity at the start of each step, summed over the steps.

    Attributes:
        long: While it was held long.
        short: While it was held short.
    """

    long: Floats
    short: Floats


def compute_contributions(market: Market, ledger: Ledger) -> Contributions:
    """Return what each asset of a `market` added to the returns in a detailed `ledger`, before costs."""
    assert ledger.holdings is not None and ledger.fills is not None
    contributions = Contributions(*np.zeros((2, len(market.names))))
    closes = pd.DataFrame(market.step_data.close).ffill().to_numpy()
    fills = ledger.fills
    chunk_size = max(_MAX_CHUNK_CELLS // len(market.names), 1)
    for first_step in range(0, len(ledger.growth), chunk_size):
        steps = slice(first_step, first_step + chunk_size)
        old_closes = closes[:-1][steps]
        fill_prices = market.step_data.fill_prices[steps]
        fill_prices = np.where(np.isnan(fill_prices), old_closes, fill_prices)
        new_weights = ledger.holdings[steps]
        old_weights = new_weights.copy()
        orders = slice(*fills.steps.searchsorted([steps.start, steps.stop]))
        old_weights[fills.steps[orders] - first_step, fills.assets[orders]] -= fills.weight_changes[orders]
        # Both parts are first shares of the equity at the fills, which the overnight gap has already changed.
        gains_before = np.nan_to_num(old_weights * (1 - old_closes / fill_prices))
        gains_after = np.nan_to_num(new_weights * (closes[1:][steps] / fill_prices - 1))
        gains_after *= 1 - ledger.series.costs[steps, None]
        gap_growth = 1 / (1 - gains_before.sum(axis=1, keepdims=True))
        for weights, gains in ((old_weights, gains_before), (new_weights, gains_after)):
            contributions.long[:] += (gains * gap_growth).sum(axis=0, where=weights > 0)
            contributions.short[:] += (gains * gap_growth).sum(axis=0, where=weights < 0)
    return contributions


def compute_closing_weights(market: Market, ledger: Ledger) -> Floats:
    """Return each asset's weight at the last close of a `market`, from a detailed `ledger`."""
    assert ledger.holdings is not None
    if ledger.ruin_row is not None:
        return np.zeros(len(market.names))
    closes = pd.DataFrame(market.step_data.close).ffill().to_numpy()[-2:]
    fill_prices = market.step_data.fill_prices[-1]
    returns = np.nan_to_num(closes[1] / np.where(np.isnan(fill_prices), closes[0], fill_prices) - 1)
    weights: Floats = ledger.holdings[-1] * (1 + returns) / (1 + ledger.holdings[-1] @ returns)
    return weights
