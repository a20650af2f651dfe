"""The markets of the earnings benchmark, and the running of several rules on one."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

import sp_strategy as sp
from benchmarks.peers import MoveReplay, Replay, create_ranking_peers, create_timing_peers
from tests.edges import TRAINING, edge_market, edge_stocks, edge_universe, wander
from tests.markets import create_runner

DEFAULT_RULE = "expected-return"


@dataclass
class Dataset:
    """A market with its signals. Each model's forecasts are computed once, for all the runs on it.

    Attributes:
        prices: As `compare` takes them.
        experts: The signals.
        peers: Rules that forecast moves, by name.
        options: The market's keywords for `compare`.
        by_hand: Bars x assets of scores from a fixed formula, if the market has a usual one.
    """

    prices: object
    experts: object
    peers: dict
    options: dict = field(default_factory=dict)
    by_hand: pd.DataFrame | None = None

    @cached_property
    def replays(self):
        """The peers and the default rule, by name."""
        rules = self.peers | {DEFAULT_RULE: sp.ExpectedReturn()}
        forecasts = create_runner(self.experts, self.prices, **self.options).compute_forecasts(
            [*rules.values()]
        )
        replays = {
            name: MoveReplay(name, forecast.scores) for name, forecast in zip(rules, forecasts, strict=True)
        }
        if self.by_hand is not None:
            replays["by-hand"] = Replay("by-hand", self.by_hand)
        return replays

    def run(self, rules, **options):
        """Return `compare`'s result for `rules`, each a name in `replays` or a built-in rule's."""
        rules = [self.replays.get(name, name) for name in rules]
        return sp.compare(self.prices, self.experts, rules, engine="fast", **self.options | options)


def simulate_one_asset(kind, seed):
    prices, signals = edge_market(kind, seed)
    options = {"start": prices.index[TRAINING]}
    return Dataset(prices, sp.SignalExperts(signals), create_timing_peers(250), options)


def simulate_stocks(seed):
    closes, signals = edge_stocks(seed)
    experts = {name: sp.SignalExperts(frame) for name, frame in signals.items()}
    return Dataset(closes, experts, create_ranking_peers(60), {"start": closes.index[TRAINING]})


def simulate_universe(kind, seed):
    closes, signals, groups = edge_universe(kind, seed)
    options = {"start": closes.index[TRAINING], "groups": groups, "rebalance": "weekly", "fee_bps": 5}
    return Dataset(closes, sp.SignalExperts(signals), create_ranking_peers(52), options)


def read_wide(path):
    """Return a long Parquet file's columns by name, each as dates x tickers."""
    wide = pd.read_parquet(path).pivot(index="date", columns="ticker")
    return {name: wide[name] for name in wide.columns.unique(0)}


def load_futures(directory, noise_count=0):
    """Load the futures, with `noise_count` added signals that are as slow and as large as the real ones."""
    closes = read_wide(directory / "futures_prices.parquet")["close"]
    signals = {
        name: frame.reindex_like(closes)
        for name, frame in read_wide(directory / "futures_signals.parquet").items()
    }
    table = pd.concat(signals)
    styles = table.groupby([table.index.get_level_values(0).str.contains("trend"), "date"]).mean()
    by_hand = 0.6 * styles.loc[True] + 0.4 * styles.loc[False].fillna(0)
    random = np.random.default_rng(0)
    for index in range(noise_count):
        noise = pd.DataFrame(10 * wander(random, *closes.shape, 0.97), closes.index, closes.columns)
        signals[f"noise_{index}"] = noise.where(table.groupby("date").count() > 0)
    if noise_count:
        by_hand = pd.concat(signals).groupby("date").mean()
    return Dataset(
        closes, sp.SignalExperts(signals), create_timing_peers(250), {"start": "1985"}, by_hand / 100
    )


def load_monthly_universe(directory, name):
    """Load the "industries" or the "factors"."""
    if name == "industries":
        closes = pd.read_csv(directory / "industries_prices.csv", index_col=0, parse_dates=True)
    else:
        closes = read_wide(directory / "factors_prices.parquet")["close"]
    signals = read_wide(directory / f"{name}_signals.parquet")
    by_hand = signals["return_12"].reindex_like(closes) / 100
    return Dataset(closes, sp.SignalExperts(signals), create_ranking_peers(12), {"start": "1975"}, by_hand)


def load_index_votes(directory):
    closes = sp.load_prices(directory / "market_monthly_prices.csv")[["close"]]
    votes = sp.load_signals(directory / "market_monthly_signals.csv")
    options = {"start": "1966", "cash_rate": directory / "treasury_bill_rate.csv"}
    by_hand = (votes.mean(axis=1) - 0.5).reindex(closes.index).to_frame()
    return Dataset(
        closes, sp.SignalExperts(votes, face_value=True), create_timing_peers(12), options, by_hand
    )


def compute_price_signals(closes, volumes):
    """Return 14 usual signals by name: momentum, reversal, risk, liquidity and seasonality."""
    returns = closes.pct_change()
    market = returns.mean(axis=1)
    covariances = returns.mul(market, axis=0).rolling(252, 120).mean()
    betas = covariances.div((market**2).rolling(252, 120).mean(), axis=0)
    residuals = returns - betas.shift().mul(market, axis=0)
    return {
        "momentum_12": closes.shift(21) / closes.shift(252) - 1,
        "momentum_6": closes.shift(21) / closes.shift(126) - 1,
        "return_21": closes.pct_change(21),
        "return_5": closes.pct_change(5),
        "return_36": closes.shift(252) / closes.shift(756) - 1,
        "residual_momentum": (residuals.rolling(231).mean() / residuals.rolling(231).std()).shift(21),
        "residual_5": residuals.rolling(5).sum() / residuals.rolling(63).std(),
        "volatility": returns.rolling(63).std(),
        "beta": betas,
        "largest_return": returns.rolling(21).max(),
        "from_high": closes / closes.rolling(252, 120).max(),
        "traded_value": (volumes * closes).rolling(63).mean(),
        "abnormal_volume": volumes.rolling(5).mean() / volumes.rolling(126).mean(),
        "season": sum(closes.pct_change(21).shift(252 * year - 21).fillna(0) for year in range(1, 6)),
    }


def load_daily_universe(directory, name, experts=None):
    """Load "sp500" or "etf", with `experts` or else with `compute_price_signals`."""
    path = directory / f"{name}_prices.parquet"
    if experts is None:
        fields = read_wide(path)
        signals = compute_price_signals(fields["close"], fields["volume"])
        experts = sp.SignalExperts(
            {key: frame.replace([np.inf, -np.inf], np.nan) for key, frame in signals.items()}
        )
    options = {"start": "2008", "cash_rate": directory / "treasury_bill_rate.csv"}
    if name == "etf":
        options |= {"rebalance": "monthly", "fee_bps": 3}
        return Dataset(sp.load_universe(path), experts, create_ranking_peers(12), options)
    options |= {
        "rebalance": "weekly",
        "fee_bps": 5,
        "eligible": directory / "sp500_members.csv",
        "groups": directory / "sp500_sectors.csv",
    }
    return Dataset(sp.load_universe(path), experts, create_ranking_peers(52), options)
