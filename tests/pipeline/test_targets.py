"""Sizings, portfolios and schedules: causal, independent of blocks, and the same through every interface."""

import numpy as np
import pandas as pd
import pytest

import sp_strategy as sp
from sp_strategy.allocation import strategy_targets
from sp_strategy.pipeline import batch
from tests.cerebros import MockLiveFeed, create_cerebro, create_pandas_feed
from tests.markets import planted_market, ragged_stocks, random_walk

STOCKS = ragged_stocks(0, 150, 5)
VOTES = sp.SignalExperts(planted_market(150)[1].iloc[:, :5] > 0, face_value=True)
RULES = [
    "expected-return",
    "expected-return:pooled=false",
    "surprisingly-popular",
    "majority:randomized=true",
]


class Half(sp.Sizing):
    def size(self, shares, scores, volatility):
        return shares / 2


class Calmest(sp.Portfolio):
    def choose(self, sides, scores):
        return 1.0 * (np.arange(len(sides)) == np.nan_to_num(np.abs(scores), nan=9).argmin())


class HalfWay(sp.Portfolio):
    """Moves half of the way from its holdings to equal weights in the assets decided up."""

    uses_holdings = True
    sizes_targets = True

    def allocate(self, block):
        return (sp.Equal().advance(block.sides, block.scores) + block.state.weights) / 2


class Fortnightly(sp.Schedule):
    def periods(self, days, bars):
        return days.astype(int) // 14


def create_random_settings(seed):
    random = np.random.default_rng(seed)
    settings = {
        "sizing": ["all-in", "scaled", "scaled:volatility=0.3,max_leverage=3", Half()][seed % 4],
        "portfolio": ["equal", "best", "best:n=2", "top:n=2", Calmest()][seed % 5],
        "rebalance": [1, 3, "weekly", "monthly", 1, "quarterly", Fortnightly()][seed % 7],
        "experts": VOTES if seed % 7 in (3, 5, 6) else sp.MarketExperts(),  # learners need ten rounds
        "short": bool(random.integers(2)),
        "fill": str(random.choice(["open", "close"])),
        "band": random.choice([0, 0.5]),
        "cash_rate": random.choice([0, 0.04]),
    }
    if seed % 8 == 4:
        settings |= {"sizing": "all-in", "portfolio": HalfWay()}
    return settings


def get_all_targets(prices, **settings):
    result = sp.compare(prices, rules=RULES, **settings)
    return pd.concat(
        {name: result.targets(name) for name in result.table.index if name != "best-expert"}, axis=1
    )


@pytest.mark.parametrize("seed", range(20))
def test_later_bars_and_blocks_change_no_target(seed, monkeypatch):
    settings, cut = create_random_settings(seed), STOCKS["s0"].index[70 + seed]
    whole = get_all_targets(STOCKS, **settings)
    assert whole[RULES].abs().sum().sum() > 0
    pd.testing.assert_frame_equal(get_all_targets(STOCKS, end=cut, **settings), whole[:cut], check_freq=False)
    changed = {name: bars.mul(np.where(bars.index > cut, 1.3, 1), axis=0) for name, bars in STOCKS.items()}
    pd.testing.assert_frame_equal(get_all_targets(changed, **settings)[:cut], whole[:cut])
    monkeypatch.setattr(batch, "_MAX_ASSET_BALLOTS", 26 * [1, 7, 40][seed % 3])
    monkeypatch.setattr(strategy_targets, "_MAX_BLOCK_CELLS", 5 * [11, 1, 3][seed % 3])
    pd.testing.assert_frame_equal(get_all_targets(STOCKS, **settings), whole)


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.filterwarnings("ignore:sp_strategy.*paid out")
def test_every_interface_gives_the_same_wealth(seed):
    settings, rule = create_random_settings(seed), RULES[seed % 3]
    row = sp.compare(STOCKS, rules=rule, fee_bps=10, **settings).table.loc[rule]
    slow = sp.compare(STOCKS, rules=rule, fee_bps=10, engine="backtrader", **settings).table.loc[rule]
    swept = sp.sweep(STOCKS, rules=rule, fee_bps=10, select_every=50, **settings).table.loc[0]
    wealth_ratios = [slow["wealth_ratio"], swept["wealth_ratio"]]
    for make_feed, mode in ((sp.feed, {}), (create_pandas_feed, {"preload": False})):
        feeds = [make_feed(prices, name=name) for name, prices in STOCKS.items()]
        cerebro = create_cerebro(*feeds, commission=0.001, **mode)
        cerebro.addstrategy(sp.PortfolioStrategy, rule=rule, **settings)
        wealth_ratios.append(cerebro.run()[0].analyzers.wealth.get_analysis()["wealth_ratio"])
    assert wealth_ratios == pytest.approx([row["wealth_ratio"]] * 4, rel=1e-9)


@pytest.mark.parametrize("seed", range(8))
def test_one_asset_in_a_cerebro(seed):
    settings, prices = create_random_settings(seed) | {"short": seed > 1}, random_walk(150, seed)
    del settings["portfolio"]
    settings["borrow_bps"] = 200 * settings["short"]
    expected = sp.compare(prices, rules=RULES[0], engine="fast", **settings).table["wealth_ratio"].iloc[0]
    for data in (sp.feed(prices), MockLiveFeed(frame=prices)):
        cerebro = create_cerebro(data, commission=0.0002)
        cerebro.addstrategy(sp.VotingStrategy, **settings)
        assert cerebro.run()[0].analyzers.wealth.get_analysis()["wealth_ratio"] == pytest.approx(
            expected, rel=1e-9
        )


@pytest.mark.parametrize("fill", ["open", "close"])
def test_live_feeds_give_the_batchs_targets(fill):
    class Logged(sp.PortfolioStrategy):
        def take_targets(self):
            log.extend(targets := super().take_targets())
            return targets

    prices, log = {f"s{seed}": random_walk(80, seed) for seed in range(3)}, []
    settings = {"sizing": "scaled", "short": True, "fill": fill, "portfolio": "equal"}
    cerebro = create_cerebro(
        *(MockLiveFeed(frame=bars, name=name) for name, bars in prices.items()), commission=0.0002
    )
    cerebro.addstrategy(Logged, **settings)
    cerebro.run()
    np.testing.assert_allclose(log, sp.compare(prices, rules=RULES[0], **settings).targets(), atol=1e-9)


@pytest.mark.parametrize("engine", ["fast", "backtrader"])
def test_a_portfolio_sees_its_holdings_drifted_to_each_decision(engine):
    prices = {name: random_walk(60, seed) for seed, name in enumerate("ab")}
    experts = sp.SignalExperts(pd.DataFrame({"up": 1}, prices["a"].index), face_value=True)
    options = {"portfolio": HalfWay(), "rebalance": 5, "fill": "close", "fee_bps": 0, "start": "2001-01-15"}
    targets = sp.compare(prices, experts, "majority", engine=engine, **options).targets().dropna()
    close = pd.DataFrame({name: bars["close"] for name, bars in prices.items()}).loc[targets.index]
    returns = close.pct_change().fillna(0)
    earlier_targets = targets.shift(fill_value=0)
    weights = (earlier_targets * (1 + returns)).div(1 + (earlier_targets * returns).sum(axis=1), axis=0)
    np.testing.assert_allclose(targets, (0.5 + weights) / 2)


def test_a_monthly_schedule_decides_on_each_months_first_bar():
    prices = random_walk(400)
    result = sp.compare(prices, rules="majority", rebalance="monthly", sizing="scaled", engine="fast")
    assert result.targets().dropna().index.equals(prices.groupby(prices.index.to_period("M")).head(1).index)
    assert len(result.wealth) == 400 and result.table.loc["majority", "rounds"] == 18


def test_too_few_rounds_to_vote_in_get_a_note(tmp_path):
    result = sp.compare(random_walk(200), rebalance="quarterly", engine="fast")
    assert "Nobody has voted yet" in result.save(tmp_path).read_text()
    assert "stay in cash" in str(sp.signal(random_walk(200), rebalance="quarterly"))


def test_targets_replay_through_backtest_targets():
    result = sp.compare(STOCKS, portfolio="top:n=2", short=True, rebalance="weekly")
    again = sp.backtest_targets(STOCKS, result.targets("always-long"))
    np.testing.assert_allclose(again.wealth["buy-and-hold"], result.wealth["buy-and-hold"])
    whole = {name: random_walk(100, seed) for seed, name in enumerate("abcd")}
    result = sp.compare(whole, portfolio="top:n=2", short=True, rebalance="weekly")
    np.testing.assert_allclose(
        sp.backtest_targets(whole, result.targets()).wealth["targets"], result.wealth[RULES[0]]
    )
    assert result.targets().dropna().tail(1).stack().sort_values().tolist() == [-0.25, -0.25, 0.25, 0.25]


def test_ties_depend_on_no_order_and_do_not_last_for_ever():
    prices = {name: random_walk(400, seed) for seed, name in enumerate("abcdef")}
    experts = sp.SignalExperts(pd.DataFrame({"up": 1}, prices["a"].index), face_value=True)
    forth, back = (
        sp.compare(dict(items), experts, "majority", portfolio="best").holdings["majority"]
        for items in (prices.items(), reversed(prices.items()))
    )
    assert forth.equals(back) and forth.nunique() >= 5 and (forth != forth.shift()).sum() < 25


def test_indicator_experts_remember_earlier_blocks():
    import backtrader as bt

    from sp_strategy.core.bars import Bars

    bars, experts = Bars.from_frame(random_walk(60)), sp.IndicatorExperts([bt.ind.RSI])
    whole, running = experts.fresh().cast(bars, np.ones(60)), experts.fresh()
    parts = [running.cast(bars.take(rows), np.ones(30)).value for rows in (slice(30), slice(30, 60))]
    np.testing.assert_array_equal(np.vstack(parts), whole.value)


@pytest.mark.parametrize("name", ["spy_1993_2026_adjusted.csv", "futures_prices.parquet"])
def test_scaled_realises_its_volatility(shared, name):
    settings = {"sizing": "scaled:volatility=0.1,max_leverage=100", "short": True, "portfolio": "equal"}
    table = sp.compare(
        shared / "data" / name, rules=["expected-return", "majority"], start="1995", engine="fast", **settings
    ).table
    assert table["volatility"].drop("buy-and-hold").between(0.08, 0.12).all()
