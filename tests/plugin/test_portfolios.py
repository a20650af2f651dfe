"""A Cerebro gives the fast engine's results on ragged universes, as an engine and through the strategies."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import sp_strategy as sp
from sp_strategy.execution.account import run_account
from sp_strategy.execution.policy import TargetPolicy
from sp_strategy.pipeline.config import RunConfig
from sp_strategy.plugin.engine import run_cerebro
from tests.cerebros import MockLiveFeed, create_cerebro, create_pandas_feed
from tests.markets import ragged_stocks, random_walk

pytestmark = pytest.mark.filterwarnings("ignore:sp_strategy")
BAR_COUNT = 100
GROUPS = {"s0": "a", "s1": "a", "s2": "b", "s3": "b", "s4": "b", "closes": "a", "outsider": "a"}


def create_universe(seed):
    """Return stocks with holidays, a halt, a listing, a delisting, locked bars and no opens."""
    stocks = ragged_stocks(seed, BAR_COUNT, 5)
    stocks["closes"] = random_walk(BAR_COUNT, seed + 500)[["close"]]
    stocks["s0"].iloc[60:63, :4] = stocks["s0"]["close"].iloc[59]
    stocks["s0"].iloc[60:63, 4] = 0
    return stocks


@dataclass
class HalfWay(sp.Portfolio):
    """Moves half of the way from the holdings to equal weights of the assets that are up."""

    uses_holdings = True

    def allocate(self, block):
        return (np.nan_to_num(block.sides) / block.sides.shape[1] + block.state.weights) / 2


@pytest.mark.parametrize("seed", range(12))
def test_the_engines_give_the_same_ledger(seed):
    random = np.random.default_rng(seed)
    stocks = create_universe(seed)
    options = {
        "fill": ("open", "close")[seed % 2],
        "start": stocks["s0"].index[random.choice([0, 0, 70])],
        "fee_bps": {"s1": 40, "*": 3},
        "slippage_bps": {"s2": 25, "*": 0},
        "borrow_bps": {"s0": 900, "*": 50},
        "cash_rate": random.choice([0, 0.05]),
        "min_trade": random.choice([0, 0.04]),
    }
    market = RunConfig.from_options(options).load_market(stocks)
    rows = np.flatnonzero(random.random(len(market.dates)) < random.choice([0.15, 1]))
    targets = random.normal(random.choice([0, 2]), 1, (len(rows), 6)) * (random.random((len(rows), 6)) < 0.6)
    targets *= random.choice([1, 1, 3, 90]) / np.maximum(np.abs(targets).sum(axis=1, keepdims=True), 1e-9)
    targets[random.random(targets.shape) < random.choice([0, 0.2])] = np.nan
    expected = run_account(market, TargetPolicy(rows, targets), detailed=True)
    ledger = run_cerebro(market, TargetPolicy(rows, targets))
    np.testing.assert_allclose(ledger.series, expected.series, rtol=1e-9, atol=1e-9)
    np.testing.assert_allclose(ledger.holdings, expected.holdings, rtol=1e-9, atol=1e-9)
    np.testing.assert_allclose(np.array(ledger.fills), np.array(expected.fills), rtol=1e-9, atol=1e-9)
    assert ledger.payout_rows.tolist() == expected.payout_rows.tolist()


DATES = random_walk(BAR_COUNT).index
MEMBERS = pd.DataFrame(
    {
        "ticker": ["s0", "s1", "s2", "s3", "s4", "closes"],
        "start": DATES[[0, 0, 0, 40, 0, 15]],
        "end": [None, DATES[70], None, None, None, None],
    }
)
OPTIONS = [
    {"portfolio": "equal", "eligible": MEMBERS, "min_trade": 0.01, "rebalance": "weekly"},
    {
        "portfolio": "top:n=2",
        "groups": GROUPS,
        "fee_bps": {"a": 30, "*": 1},
        "slippage_bps": {"s2": 20, "*": 5},
    },
    {
        "portfolio": "top:n=2",
        "short": True,
        "groups": GROUPS,
        "borrow_bps": {"b": 800, "*": 10},
        "cash_rate": 0.04,
    },
    {"portfolio": "top:n=3", "rebalance": "month-end", "fill": "close", "eligible": MEMBERS},
    {"portfolio": "top:n=2", "rebalance": "monthly", "eligible": MEMBERS.assign(start=DATES[33])},
    {"portfolio": HalfWay(), "rebalance": 3, "eligible": MEMBERS, "fee_bps": 10},
]
FEEDS = {"preloaded": (sp.feed, {}), "bar by bar": (sp.feed, {"preload": False})}


@pytest.mark.parametrize("mode", FEEDS)
@pytest.mark.parametrize("options", OPTIONS, ids=range(len(OPTIONS)))
def test_the_portfolio_strategy_matches_compare(mode, options):
    stocks = create_universe(1) | {"outsider": random_walk(60, 7, pd.date_range(DATES[0], periods=60))}
    signals = pd.DataFrame(np.random.default_rng(0).normal(size=(BAR_COUNT, 2)), DATES, ["x", "y"])
    experts = [sp.MarketExperts(), sp.SignalExperts(signals > 0, face_value=True)]
    options = {"fee_bps": 0, **options}
    expected = sp.compare(stocks, experts, "majority", **options).table.loc["majority"]
    create_feed, settings = FEEDS[mode]
    cerebro = create_cerebro(**settings)
    for name, prices in stocks.items():
        cerebro.adddata(create_feed(prices), name)
    cerebro.addstrategy(sp.PortfolioStrategy, experts=experts, rule="majority", **options)
    result = cerebro.run()[0].analyzers.wealth.get_analysis()
    assert result["wealth_ratio"] == pytest.approx(expected["wealth_ratio"], rel=1e-9)
    assert result["orders"] == expected["orders"] > 3


@pytest.mark.parametrize(
    "create_feed", [sp.feed, create_pandas_feed, lambda prices: MockLiveFeed(frame=prices)]
)
def test_the_voting_strategy_shows_its_holdings_to_the_portfolio(create_feed):
    prices = random_walk(BAR_COUNT)
    options = {"portfolio": HalfWay(), "fee_bps": 5, "rebalance": 2}
    expected = sp.compare(prices, rules="majority", engine="fast", **options).table.loc["majority"]
    cerebro = create_cerebro(create_feed(prices))
    cerebro.addstrategy(sp.VotingStrategy, rule="majority", **options)
    result = cerebro.run()[0].analyzers.wealth.get_analysis()
    assert result["wealth_ratio"] == pytest.approx(expected["wealth_ratio"], rel=1e-9)


def test_a_vote_alone_refuses_a_portfolio_that_needs_holdings():
    cerebro = create_cerebro(sp.feed(random_walk(BAR_COUNT)))
    cerebro.addindicator(sp.Vote, portfolio=HalfWay())
    with pytest.raises(sp.InputError, match="use VotingStrategy"):
        cerebro.run()


@pytest.mark.parametrize("mode", FEEDS)
def test_optimal_weighs_the_brokers_commission(mode):
    """The signals are the coming moves, so that there is something to trade on."""
    stocks = {f"s{seed}": random_walk(150, seed) for seed in range(4)}
    experts = {
        name: sp.SignalExperts(prices[["close"]].pct_change(3).shift(-3).fillna(0))
        for name, prices in stocks.items()
    }
    expected = sp.compare(stocks, experts, "expected-return", portfolio="optimal", fee_bps=20).table.iloc[0]
    create_feed, settings = FEEDS[mode]
    cerebro = create_cerebro(commission=0.002, **settings)
    for name, prices in stocks.items():
        cerebro.adddata(create_feed(prices), name)
    cerebro.addstrategy(sp.PortfolioStrategy, experts=experts, portfolio="optimal")
    result = cerebro.run()[0].analyzers.wealth.get_analysis()
    assert result["wealth_ratio"] == pytest.approx(expected["wealth_ratio"], rel=1e-9)
    assert result["orders"] == expected["orders"] > 10


def test_a_dict_of_fees_leaves_other_feeds_free():
    cerebro = create_cerebro()
    for seed, name in enumerate("AB"):
        cerebro.adddata(sp.feed(random_walk(30, seed)), name)
    cerebro.addstrategy(sp.PortfolioStrategy, rule="majority", fee_bps={"A": 5})
    assert cerebro.run()[0].constraints.costs.fee.tolist() == [0.0005, 0.0]
