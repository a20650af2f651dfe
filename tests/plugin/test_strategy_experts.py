import contextlib

import backtrader as bt
import numpy as np
import pandas as pd
import pytest

import sp_strategy as sp
from strategies import textbook
from tests.cerebros import MockLiveFeed, create_cerebro, run_voting_strategy
from tests.markets import random_walk
from tests.plugin import user_strategies

PRICES = random_walk(400)
FILE = textbook.__file__


class Halves(bt.Strategy):
    def next(self):
        if len(self) % 20 == 1:
            self.order_target_percent(target=[0.5, -0.25, 0][len(self) // 20 % 3])


class Bracketed(bt.Strategy):
    def next(self):
        if len(self) % 30 == 1 and not self.position:
            close = self.data.close[0]
            self.buy_bracket(exectype=bt.Order.Market, stopprice=close * 0.97, limitprice=close * 1.03)


class Rotates(bt.Strategy):
    def next(self):
        if len(self) % 50 == 1:
            for index, data in enumerate(self.datas):
                self.order_target_percent(data, 0.8 * (index == len(self) // 50 % 2))


class Broken(bt.Strategy):
    def next(self):
        return 1 / (len(self) - 9)


class Peeks(bt.Strategy):
    def next(self):
        if len(self) < self.data.buflen():
            self.order_target_size(target=int(self.data.close[1] > self.data.close[0]))


class SizeLog(bt.Analyzer):
    def start(self):
        self.sizes = []

    def next(self):
        self.sizes.append(self.strategy.position.size)


def get_sizes_held_alone(strategy_class, **params):
    cerebro = create_cerebro(sp.feed(PRICES))
    cerebro.addstrategy(strategy_class, **params)
    cerebro.addanalyzer(SizeLog, _name="held")
    return np.array(cerebro.run()[0].analyzers.held.sizes)


@pytest.mark.parametrize(
    "strategy_class", [textbook.Breakout, textbook.RsiDip, textbook.Bollinger, bt.strategies.MA_CrossOver]
)
def test_one_strategy_is_in_the_market_on_the_bars_that_it_is_alone(strategy_class):
    experts = sp.StrategyExperts([strategy_class])
    alone = get_sizes_held_alone(strategy_class) > 0
    positions = sp.compare(PRICES, experts, "majority", engine="fast").positions
    assert 0 < alone.mean() < 1 and (positions["majority"][:-1] == alone[1:]).all()
    assert (
        run_voting_strategy(create_cerebro(sp.feed(PRICES)), experts=experts, rule="majority").decisions[:-1]
        == alone[1:].tolist()
    )


def test_a_strategys_row_trades_when_it_does():
    row = sp.compare(PRICES, sp.StrategyExperts([textbook.Breakout]), fee_bps=0).table.loc["Breakout"]
    cerebro = create_cerebro(sp.feed(PRICES))
    cerebro.broker.setcash(1e9)
    cerebro.addstrategy(textbook.Breakout)
    alone = cerebro.run()[0].analyzers.wealth.get_analysis()
    assert (row["orders"], row["wealth_ratio"]) == (
        alone["orders"],
        pytest.approx(alone["wealth_ratio"], 1e-3),
    )


def test_shorts_and_partial_sizes_count():
    result = sp.compare(
        PRICES, sp.StrategyExperts({"a": Halves, "b": Rotates}), "majority", short=True, engine="fast"
    )
    positions = result.positions.iloc[[0, 20, 40]]
    np.testing.assert_allclose(
        positions[["a", "average"]], [[0.5, 0.65], [-0.25, 0.275], [0, 0.4]], atol=1e-3
    )
    assert result.verdict.tried == 4


def test_a_stop_is_seen_at_the_close_of_its_bar():
    votes = sp.compare(PRICES, sp.StrategyExperts([Bracketed]), engine="fast").ballots.vote[:, 0]
    alone = get_sizes_held_alone(Bracketed)
    exits = np.flatnonzero(np.diff(alone) < 0) + 1
    assert len(exits) > 3 and votes[exits - 1].all() and not votes[exits[exits % 30 > 0]].any()


def test_a_strategy_on_several_feeds_keeps_its_shares():
    prices = {"x": PRICES, "y": random_walk(400, 1)}
    targets = sp.compare(prices, sp.StrategyExperts([Rotates]), "majority", portfolio="equal").targets(
        "Rotates"
    )
    np.testing.assert_allclose(targets.ffill().iloc[[10, 60]], [[0.8, 0], [0, 0.8]], atol=1e-3)


def test_every_command_takes_strategies(cli, tmp_path):
    PRICES.to_csv(path := tmp_path / "prices.csv")
    arguments = ["--strategy", f"{FILE}:Crossover:fast=5,slow=20", "--strategy", f"{FILE}:RsiDip"]
    assert "Crossover:fast=5,slow=20 " in cli("compare", path, *arguments, "--engine", "fast").out
    for command in (
        ["signal"],
        ["sweep", "--grid", "band=0,1", "--out", tmp_path / "out"],
        ["audit", "--probes", 2],
    ):
        assert cli(*command, path, *arguments).status == 0
    assert "Resumed" in cli("sweep", "--grid", "band=0,1", "--out", tmp_path / "out", path, *arguments).err


def test_a_strategy_that_peeks_is_caught():
    assert not sp.audit(Peeks, PRICES[:100], probes=2).passed
    assert sp.compare(PRICES, sp.StrategyExperts([Peeks]), engine="fast").verdict.leaks


def test_what_cannot_work_is_refused():
    with pytest.raises(sp.InputError, match=r"strategy mine \(Broken\) raised ZeroDivisionError"):
        sp.compare(PRICES, sp.StrategyExperts({"mine": Broken}))
    with pytest.raises(sp.InputError, match="did you mean 'period'"):
        sp.StrategyExperts([(textbook.RsiDip, {"perod": 3})])
    with pytest.raises(sp.InputError, match="preload the feeds"):
        run_voting_strategy(create_cerebro(MockLiveFeed(frame=PRICES)), experts=sp.StrategyExperts([Halves]))


def test_face_value_signals_get_the_same_rows_on_request():
    votes = pd.DataFrame(np.random.default_rng(0).integers(0, 2, (400, 2)), PRICES.index, ["a", "b"])
    result = sp.compare(
        PRICES, sp.SignalExperts(votes, face_value=True), "majority", members=True, engine="fast"
    )
    pd.testing.assert_frame_equal(
        result.positions[["a", "b", "average"]],
        votes.assign(average=votes.mean(axis=1)),
        check_dtype=False,
        check_names=False,
        check_freq=False,
        check_index_type=False,
        check_column_type=False,
    )


def test_a_long_only_strategys_cash_counts_as_a_vote_down():
    class InAndOut(bt.Strategy):
        def next(self):
            self.order_target_size(target=int(len(self) % 20 < 10))

    votes = pd.DataFrame({"InAndOut": np.arange(1, 401) % 20 < 10}, PRICES.index)
    as_strategy, as_votes = (
        sp.compare(PRICES, experts, "expected-return", engine="fast").positions["expected-return"]
        for experts in (sp.StrategyExperts([InAndOut]), sp.SignalExperts(votes, face_value=True))
    )
    assert 0 < as_votes.iloc[20:100].mean() < 1
    pd.testing.assert_series_equal(as_strategy, as_votes, check_dtype=False)


def test_the_settings_name_the_strategies():
    result = sp.compare(PRICES, sp.StrategyExperts([(textbook.RsiDip, {"period": 3})], bins=4), engine="fast")
    assert result.as_dict()["settings"]["experts"] == (
        "StrategyExperts(['RsiDip:period=3'], bins=4, window=250, prior=40.0, half_life=None)"
    )


def create_universe(asset_count, bar_count=40):
    returns = np.random.default_rng(0).normal(0, 0.01, (bar_count, asset_count))
    dates = pd.bdate_range("2020-01-01", periods=bar_count)
    return pd.DataFrame(100 * np.exp(returns.cumsum(axis=0)), dates).add_prefix("S")


def get_last_targets(strategy_class, prices, **settings):
    experts = sp.StrategyExperts({"mine": strategy_class}, **settings)
    result = sp.compare(prices, experts, "majority", portfolio="equal", engine="fast")
    return result.targets("mine").ffill().iloc[-1].tolist()


def test_small_weights_stay_small():
    class EqualWeight(bt.Strategy):
        def nextstart(self):
            for data in self.datas:
                self.order_target_percent(data, 0.95 / len(self.datas))

    assert get_last_targets(EqualWeight, create_universe(110)) == pytest.approx([0.95 / 110] * 110, 1e-5)


class FirstFeed(bt.Strategy):
    """Holds 0.6 of its first feed. Each subclass differs only in how it accesses another."""

    def next(self):
        if len(self) == 25:
            self.access_other_feed()
            self.order_target_percent(self.datas[0], 0.6)

    def access_other_feed(self):
        pass


def read_inside_try(strategy):
    with contextlib.suppress(Exception):
        strategy.data1.close[0]


@pytest.mark.parametrize(
    "members",
    [
        {"access_other_feed": lambda self: [data.close[0] for data in self.datas]},
        {"access_other_feed": lambda self: self.data1_close[0]},
        {"access_other_feed": lambda self: self.getdatabyname("S2").volume[-1]},
        {"access_other_feed": lambda self: [data._name for data in self.cerebro.datas]},
        {"access_other_feed": lambda self: len(self.datas[-1])},
        {"access_other_feed": lambda self: self.order_target_percent("S1", 0)},
        {"access_other_feed": read_inside_try},
        {"__init__": lambda self: setattr(self, "average", bt.ind.SMA(self.dnames.S1, period=5))},
    ],
)
def test_any_access_to_another_feed_makes_a_portfolio_strategy(members):
    strategy_class = type(FirstFeed)("Subclass", (FirstFeed,), dict(members))
    assert get_last_targets(strategy_class, create_universe(3)) == pytest.approx([0.6, 0, 0])


def test_a_strategy_on_its_first_feed_runs_on_each_asset_unless_scope_says_otherwise():
    prices = create_universe(3)
    assert get_last_targets(FirstFeed, prices) == pytest.approx([0.2] * 3)
    assert get_last_targets(FirstFeed, prices, scope="portfolio") == pytest.approx([0.6, 0, 0])


def test_an_order_that_the_broker_will_reject_is_no_vote():
    class Unaffordable(bt.Strategy):
        def next(self):
            self.order_target_size(target=1000)

    for cash, expected_vote in [(10_000, 0), (1e6, 1)]:
        experts = sp.StrategyExperts(Unaffordable, cash=cash)
        assert (sp.compare(PRICES[:50], experts, engine="fast").ballots.vote == expected_vote).all()


class GapTrader(bt.Strategy):
    def next_open(self):
        self.order_target_size(target=int(self.data.open[0] > self.data.close[-1]))


@pytest.mark.parametrize("strategy_class", [GapTrader, user_strategies.NextOpen])
def test_next_open_gives_no_look_ahead(strategy_class):
    assert sp.audit(strategy_class, PRICES[:45], probes=12).passed


@pytest.mark.parametrize("settings", [{}, {"preload": False}, {"exactbars": 1}, {"runonce": False}], ids=str)
def test_the_users_csv_feed_is_left_intact(settings, tmp_path):
    class Annotates(user_strategies.NextOpen):
        def start(self):
            self.data.annotation = "expert"

    PRICES[:120].to_csv(path := tmp_path / "prices.csv")
    data = bt.feeds.GenericCSVData(dataname=str(path), dtformat="%Y-%m-%d", openinterest=-1)
    experts = sp.StrategyExperts([Annotates, Halves])
    strategy = run_voting_strategy(create_cerebro(data, **settings), experts=experts, rule="majority")
    expected = sp.compare(PRICES[:120], experts, "majority", fee_bps=0, engine="fast").table
    assert strategy.wealth == pytest.approx(expected.loc["majority", "wealth_ratio"])
    assert not hasattr(data, "annotation")


def test_strategies_and_indicators_mix_with_other_panels():
    experts = [
        sp.IndicatorExperts([bt.ind.RSI]),
        sp.StrategyExperts([textbook.RsiDip]),
        sp.IndicatorExperts([bt.ind.MACD, "volume"]),
    ]
    result = sp.compare(PRICES, experts, "weighted-majority", fee_bps=0, engine="fast")
    strategy = run_voting_strategy(create_cerebro(sp.feed(PRICES)), experts=experts, rule="weighted-majority")
    assert strategy.vote.experts == ("RSI", "RsiDip", "MACD.macd", "MACD.signal", "volume")
    assert strategy.wealth == pytest.approx(result.table.loc["weighted-majority", "wealth_ratio"])


def test_a_class_without_init_refuses_a_misspelled_parameter():
    class Periodic(bt.Strategy):
        params = (("period", 5),)

    with pytest.raises(sp.InputError, match="did you mean 'period'"):
        sp.StrategyExperts((Periodic, {"perod": 3}))


class BuysWithStop(bt.Strategy):
    def nextstart(self):
        size = int(0.9 * self.broker.getcash() / 100)
        self.buy_bracket(size=size, exectype=bt.Order.Market, stopprice=98, limitprice=150)


def create_crash_prices():
    close = np.tile([100.0, 100, 100, 80, 100], 4)
    prices = pd.DataFrame({"open": np.r_[100, close[:-1]] + 0.01, "close": close}, PRICES.index[:20])
    return prices.assign(high=prices.max(axis=1), low=prices.min(axis=1))


@pytest.mark.parametrize("engine", ["fast", "backtrader"])
def test_a_row_exits_at_its_stops_price_and_pays_the_runs_costs(engine):
    experts = sp.StrategyExperts(BuysWithStop)
    result = sp.compare(
        create_crash_prices(), experts, "majority", fee_bps=10, slippage_bps=20, engine=engine
    )
    weight = 0.9 * 100.01 / 100
    equity_after_buy = 1 / (1 + weight * (1.002 * 1.001 - 1))
    expected = equity_after_buy * (1 - weight + weight * 98 / 100.01 * 0.998 * 0.999)
    assert result.table.loc["BuysWithStop", "wealth_ratio"] == pytest.approx(expected)
    assert result.orders("BuysWithStop")["price"].tolist() == pytest.approx([100.01 * 1.002, 98 * 0.998])


def test_each_stocks_own_account_has_the_stop_too():
    prices = {"x": create_crash_prices(), "y": 1.005 * create_crash_prices()}
    stocks = sp.compare(prices, sp.StrategyExperts(BuysWithStop), "majority", fee_bps=0).stocks
    assert stocks.loc[("x", "BuysWithStop"), "wealth_ratio"] == pytest.approx(1 - 0.009 * 2.01)


@pytest.mark.parametrize(
    "options",
    [{}, {"fill": "close"}, {"start": PRICES.index[102]}, {"short": True, "borrow_bps": 200}],
    ids=str,
)
def test_a_row_of_market_orders_equals_its_targets_in_the_ordinary_account(options):
    class Reverses(bt.Strategy):
        def next(self):
            self.order_target_size(target=[1, -1, 0][len(self) // 7 % 3])

    options = {"fee_bps": 10, "slippage_bps": 5, "cash_rate": 0.05, "engine": "fast"} | options
    wealth = sp.compare(PRICES, sp.StrategyExperts(Reverses), "majority", **options).wealth
    np.testing.assert_allclose(wealth["Reverses"], wealth["average"], rtol=1e-9)


def test_a_row_holds_only_available_assets_and_is_paid_out():
    class HoldsAll(bt.Strategy):
        def nextstart(self):
            for data in self.datas:
                self.order_target_percent(data, 0.3)

    prices = {name: random_walk(80, seed) for seed, name in enumerate("xyz")}
    prices["z"] = prices["z"][:30]
    dates = PRICES.index
    eligible = pd.DataFrame({"ticker": list("xyz"), "start": dates[[0, 20, 0]], "end": dates[[79, 60, 79]]})
    result = sp.compare(
        prices, sp.StrategyExperts(HoldsAll), "majority", portfolio="equal", eligible=eligible
    )
    orders = result.orders("HoldsAll").query("asset == 'y'")
    assert orders["filled"].tolist() == dates[[21, 62]].tolist()
    assert orders["holding_share"].tolist() == pytest.approx([0.3, 0], abs=0.01)
    assert result.paid_out.query("strategy == 'HoldsAll'")["asset"].tolist() == ["z"]
    for name in ("HoldsAll", "average"):
        assert result.targets(name)["x"].dropna().tolist() == pytest.approx([0.3])


def test_a_rotation_on_closes_alone_fills_at_the_deciding_close():
    class PlainLoop(bt.Strategy):
        def next(self):
            if len(self) == 21:
                returns = []
                for data in self.datas:
                    returns.append((data.close[0] / data.close[-20], data._name))
                self.order_target_percent(max(returns)[1], 0.9)

    prices = pd.DataFrame(
        {"DOWN": 0.998 ** np.arange(200), "UP": 1.002 ** np.arange(200)}, PRICES.index[:200]
    )
    table = sp.compare(prices, sp.StrategyExperts(PlainLoop), "majority", portfolio="equal", fee_bps=0).table
    assert table.loc["PlainLoop", "wealth_ratio"] == pytest.approx(0.1 + 0.9 * 1.002**179)


def test_a_stop_on_a_bar_with_no_range_fills_at_the_close():
    prices = create_crash_prices()[["open", "close"]]
    result = sp.compare(prices, sp.StrategyExperts(BuysWithStop), "majority", engine="fast")
    assert result.orders("BuysWithStop")["price"].tolist() == [100.01, 80]


def test_setup_can_add_signals():
    def add_momentum(cerebro):
        cerebro.add_signal(bt.SIGNAL_LONG, bt.ind.Momentum, period=12)

    experts = sp.StrategyExperts(bt.SignalStrategy, setup=add_momentum)
    votes = sp.compare(PRICES, experts, "majority", engine="fast").ballots.vote[12:, 0]
    np.testing.assert_array_equal(votes, PRICES["close"].diff(12)[12:] > 0)


@pytest.mark.parametrize("preload", [True, False])
def test_a_strategy_may_skip_or_stop_its_own_run(preload):
    class Skips(bt.Strategy):
        def __init__(self):
            raise bt.StrategySkipError

    class StopsEarly(bt.Strategy):
        def next(self):
            self.order_target_size(target=1)
            if len(self) == 5:
                self.env.runstop()

    cerebro = create_cerebro(sp.feed(PRICES[:30]), preload=preload)
    strategy = run_voting_strategy(cerebro, experts=sp.StrategyExperts([Skips, StopsEarly]), rule="majority")
    assert strategy.decisions == [1] * 30
