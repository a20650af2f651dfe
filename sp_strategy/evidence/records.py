"""What the verdict keeps of each strategy's account."""

from typing import NamedTuple

import numpy as np

from sp_strategy.core.arrays import Floats

CHARGES = {
    "noise": (
        "only by what the prices' own noise explains: the last quotes foretell the next, as with bid-ask "
        "bounce, coarse ticks or averaged prices, and such quotes cannot be traded"
    ),
    "stale": "only by orders filled at repeated closes, at which nothing traded",
    "delisting": "only because the prices of fallen stocks end without their last loss",
    "cash": "only by the interest on a cash-like fund, which cash_rate should give to all cash",
}
"""Each kind of return that a real account would not have earned, and how the verdict's sentence names it."""


class ReturnRecord(NamedTuple):
    """Simple returns above cash, for one or more strategies. The last axis of each field is the strategy.

    Attributes:
        returns: Steps x strategies, after costs and after every charge but the one for noise.
        baseline: Steps x 1: the returns of `always-long`, or else of `buy-and-hold`.
        constant: Steps x strategies: the market, held free of costs at the strategy's mean exposure to it.
        so_far: The mean return of the market, held at the strategy's mean exposure up to each step.
        charges: `CHARGES` x strategies: each charge's mean return, which is never negative.
        wealth_lead: The strategy's wealth ratio less that of buy-and-hold.
    """

    returns: Floats
    baseline: Floats
    constant: Floats
    so_far: Floats
    charges: Floats
    wealth_lead: Floats

    @property
    def noise(self) -> Floats:
        """The charge for the prices' noise. It is an expected value, so it lowers only the mean."""
        noise: Floats = self.charges[list(CHARGES).index("noise")]
        return noise


def build_exposure_record(
    returns: Floats, baseline: Floats, exposure: Floats, market_returns: Floats
) -> ReturnRecord:
    """Build a record with no charges and no `wealth_lead`.

    Args:
        returns: Steps x strategies.
        baseline: The baseline's return at each step.
        exposure: Steps x strategies: the exposure to the market over each step.
        market_returns: The market's return at each step, or NaN where no asset is available.
    """
    is_open = ~np.isnan(market_returns)
    market_returns = np.nan_to_num(market_returns)
    open_counts = np.maximum(is_open.cumsum(), 1)
    # A step's exposure enters the running mean of every later step, so this sums over those first.
    later_returns = (market_returns / open_counts)[::-1].cumsum()[::-1]
    mean_exposure = np.einsum("t,ts->s", is_open / open_counts[-1], exposure)
    return ReturnRecord(
        returns=returns,
        baseline=baseline[:, None],
        constant=np.outer(market_returns, mean_exposure),
        so_far=np.einsum("t,ts->s", is_open * later_returns, exposure) / len(returns),
        charges=np.zeros((len(CHARGES), returns.shape[1])),
        wealth_lead=np.zeros(returns.shape[1]),
    )
