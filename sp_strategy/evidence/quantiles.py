"""Whether the scores rank a universe: the mean move by score quantile."""

import numpy as np
import pandas as pd

from sp_strategy.core.arrays import Floats
from sp_strategy.core.errors import InputError, check_count
from sp_strategy.market.market import Market

_CHUNK_CELLS = 1_000_000
_ALL_ASSETS = 0


def compute_quantile_returns(market: Market, scores: Floats, quantiles: int = 5) -> pd.DataFrame:
    """Return each quantile's mean move a year, before costs, lowest scores first.

    Its excess is over the mean of all the available assets in the same rounds, and has a standard error.

    Args:
        market: A market of several assets.
        scores: Traded decisions x assets; NaN where there is none.
        quantiles: The number of quantiles.
    """
    check_count("quantiles", quantiles, 2, 100)
    if len(market.names) < 2:
        raise InputError("returns by score quantile need several assets; give a universe")
    quantiles = min(quantiles, len(market.names))
    moves = market.compute_hindsight()[1][-len(scores) :]  # NaN wherever an asset is unavailable.
    parts = []
    for rows in np.array_split(np.arange(len(scores)), scores.size // _CHUNK_CELLS + 1):
        chunk = pd.DataFrame(moves[rows])
        ranks = pd.DataFrame(scores[rows]).where(chunk.notna()).rank(axis=1)
        counts = ranks.count(axis=1)
        numbers = ((ranks - 0.5) * quantiles).floordiv(counts.where(counts >= quantiles), axis=0) + 1
        means = {number: chunk.where(numbers == number).mean(axis=1) for number in range(1, quantiles + 1)}
        parts.append(pd.DataFrame(means | {_ALL_ASSETS: chunk.where(numbers.notna()).mean(axis=1)}))
    by_round = pd.concat(parts) * len(scores) / market.years.span
    universe_means = by_round.pop(_ALL_ASSETS)
    excess = by_round.sub(universe_means, axis=0)
    columns = {"mean_return": by_round.mean(), "excess_return": excess.mean(), "excess_error": excess.sem()}
    return pd.DataFrame(columns).rename_axis("quantile")
