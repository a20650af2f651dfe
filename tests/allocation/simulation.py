"""A universe whose expected returns are known, and accounts that trade given forecasts of it."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from sp_strategy.allocation.config import StrategySpec
from sp_strategy.allocation.strategy_targets import StrategyTargets
from sp_strategy.execution.account import run_account
from sp_strategy.pipeline.config import RunConfig
from sp_strategy.rules.forecast import Forecast


class Universe(NamedTuple):
    """`scores` has each asset's expected return on the next bar, over its volatility."""

    closes: pd.DataFrame
    scores: pd.DataFrame
    groups: dict


def create_universe(seed, bar_count=300, asset_count=12, frequency="W-FRI"):
    rng = np.random.default_rng(seed)
    shape = (bar_count, asset_count)
    sectors = np.arange(asset_count) % 3
    scores = 0.04 * lfilter([np.sqrt(1 - 0.9**2)], [1, -0.9], rng.normal(size=shape), axis=0)
    shocks = 0.5 * rng.normal(size=(bar_count, 1)) + 0.4 * rng.normal(size=(bar_count, 3))[:, sectors]
    returns = rng.uniform(0.025, 0.06, asset_count) * (scores + shocks + 0.77 * rng.normal(size=shape))
    dates = pd.date_range("2001-01-05", periods=bar_count, freq=frequency)
    closes = 100 * pd.DataFrame(1 + returns, dates).add_prefix("S").shift(fill_value=1).cumprod()
    groups = {name: f"sector {sector}" for name, sector in zip(closes, sectors, strict=True)}
    return Universe(closes, pd.DataFrame(scores, dates, closes.columns), groups)


def create_policy(closes, scores, is_expected_move=True, **options):
    """Return the market, and the targets for dates x assets of `scores`."""
    config = RunConfig.from_options(options)
    market = config.load_market({name: closes[name].dropna().to_frame("close") for name in closes})
    available = market.available[market.decision_rows]
    values = scores.reindex(market.assets.calendar[market.decision_rows], columns=market.names).to_numpy()
    move_volatility = np.full(values.shape, 0.04) if is_expected_move else None
    forecast = Forecast(np.where(available, values, np.nan), available, np.isnan(values), move_volatility)
    return market, StrategyTargets(market, StrategySpec(None, config.allocation), forecast)


class Run(NamedTuple):
    """What an account did.

    Attributes:
        targets: Decisions x assets.
        holdings: Decisions x assets of the weights before each decision.
        returns: The account's, by step.
        turnover: The sum of all the orders' sizes.
    """

    targets: pd.DataFrame
    holdings: pd.DataFrame
    returns: np.ndarray
    turnover: float

    @property
    def weights(self):
        return self.targets.fillna(self.holdings)


def run_policy(closes, scores, is_expected_move=True, **options):
    market, policy = create_policy(closes, scores, is_expected_move, **options)
    holdings = np.full(policy.targets.shape, np.nan)
    decide = policy.decide

    def record_holdings(row, state):
        holdings[policy.rows.searchsorted(row)] = state.weights
        decide(row, state)

    policy.decide = record_holdings
    series = run_account(market, policy).series
    frames = (
        pd.DataFrame(grid, market.dates[policy.rows], market.names) for grid in (policy.targets, holdings)
    )
    return Run(*frames, series.growth - 1, (series.bought + series.sold).sum())
