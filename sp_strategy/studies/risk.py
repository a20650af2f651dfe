"""An account's predicted volatility, beside the volatility that followed."""

import numpy as np
import pandas as pd

from sp_strategy.allocation.correlations import get_correlation_history
from sp_strategy.core.risk_model import REFIT_ROWS
from sp_strategy.execution.ledger import Ledger
from sp_strategy.market.market import Market

_MIN_WINDOW_BARS = 12
_WINDOW_YEARS = 0.25


def get_risk_window(market: Market) -> int:
    """Return the number of bars over which a `market`'s realised volatility is measured."""
    return max(round(_WINDOW_YEARS * market.years.bars_per_year), _MIN_WINDOW_BARS)


def compute_risk_table(market: Market, ledger: Ledger) -> pd.DataFrame:
    """Return the yearly volatility of an account, at each refit of the risk model.

    Args:
        market: The market.
        ledger: A detailed ledger.

    Returns:
        `predicted_volatility` of the holdings, from earlier bars alone, and `realised_volatility` over the
        next `get_risk_window` bars, which is NaN where the data ends first.
    """
    assert ledger.holdings is not None
    volatility = market.assets.statistics.volatility
    steps = []
    predictions = []
    for fit, (loadings, specific_variances) in enumerate(get_correlation_history(market)):
        row = fit * REFIT_ROWS - 1
        if 0 <= (step := row - market.start_row) < len(ledger.holdings):
            risks = np.nan_to_num(ledger.holdings[step] * volatility[row])
            steps.append(step)
            predictions.append(np.sqrt(((risks @ loadings) ** 2).sum() + risks**2 @ specific_variances))
    window = get_risk_window(market)
    realised = pd.Series(ledger.growth).rolling(window).std().shift(1 - window).to_numpy()
    columns = {
        "predicted_volatility": np.array(predictions),
        "realised_volatility": realised[steps] * np.sqrt(market.years.bars_per_year),
    }
    return pd.DataFrame(columns, market.dates[steps])
