"""Membership, groups, costs by asset, schedules and the smallest order."""

import numpy as np
import pandas as pd
import pytest

import sp_strategy as sp
from sp_strategy.allocation import strategy_targets
from sp_strategy.core.bars import Bars
from sp_strategy.market.stream import MarketStream
from sp_strategy.pipeline import batch
from tests.execution.naive import is_member
from tests.execution.universes import create_messy_universe
from tests.markets import create_market, random_walk

RULES = ["expected-return", "weighted-majority"]
PRICES = {name: random_walk(120, seed) for seed, name in enumerate(["AAA", "BRK-B", "CCC"])}
DATES = PRICES["AAA"].index
ALWAYS_UP = sp.SignalExperts(pd.DataFrame({"up": 1}, DATES), face_value=True)


def create_intervals(*rows):
    return pd.DataFrame(rows, columns=["ticker", "start", "end"])


def get_targets(prices, **options):
    result = sp.compare(prices, rules=RULES, **options)
    return pd.concat({row: result.targets(row) for row in result.table.index.drop("best-expert")}, axis=1)


def assert_same_targets(actual, expected, last_date=None):
    """An asset that only one side has must have no weight."""
    actual, expected = actual[:last_date].align(expected[:last_date], axis=1, fill_value=0)
    pd.testing.assert_frame_equal(
        actual.fillna(0), expected.fillna(0), check_freq=False, check_dtype=False, atol=1e-9
    )


@pytest.mark.parametrize("seed", range(12))
def test_nothing_later_or_ineligible_changes_an_earlier_target(seed, monkeypatch):
    prices, options = create_messy_universe(seed, asset_count=6)
    dates = prices["S0"].index
    cut = dates[60 + 3 * seed]
    options["portfolio"] = ["equal", "top:n=1", "best:n=2"][seed % 3]
    options["sizing"] = ["all-in", "scaled"][seed % 2]
    options["rebalance"] = [1, 2, 1, "weekly"][seed % 4]
    options.setdefault("eligible", create_intervals(*((name, dates[0], None) for name in prices)))
    expected = get_targets(prices, **options)
    assert expected.loc[:cut, "expected-return"].abs().sum(axis=None) > 0

    assert_same_targets(get_targets(prices, end=cut, **options), expected, cut)
    changed = {name: bars.mul(np.where(bars.index > cut, 1.3, 1), axis=0) for name, bars in prices.items()}
    assert_same_targets(get_targets(changed, **options), expected, cut)

    every_day = random_walk(200, 1000 + seed, pd.date_range(dates[0] - pd.Timedelta(days=20), periods=200))
    later_day = cut + pd.Timedelta(days=1)
    additions = {"NEVER": every_day, "JOINS": every_day**1.1, "LISTS": every_day[later_day:] ** 0.9}
    eligible = pd.concat(
        [options["eligible"], create_intervals(("JOINS", later_day, None), ("LISTS", dates[0], None))]
    )
    assert_same_targets(get_targets(prices | additions, **options | {"eligible": eligible}), expected, cut)
    assert_same_targets(get_targets(prices | {"NEVER": every_day}, **options), expected)

    monkeypatch.setattr(batch, "_MAX_BLOCK_BALLOTS", 26 * 6 * [1, 7, 40][seed % 3])
    monkeypatch.setattr(strategy_targets, "_MAX_BLOCK_CELLS", 6 * [13, 1, 4][seed % 3])
    assert_same_targets(get_targets(prices, **options), expected)


@pytest.mark.parametrize("seed", range(8))
def test_no_row_has_a_target_in_a_non_member(seed):
    prices, options = create_messy_universe(seed, asset_count=6)
    options["eligible"] = create_intervals(
        ("S0", DATES[0], None), ("S1", DATES[30], DATES[70]), ("S2", DATES[0], DATES[50])
    )
    result = sp.compare(prices, rules=RULES, portfolio="top:n=1", short=True, **options)
    for row in result.table.index:
        targets = result.targets(row).stack().dropna()
        assert all(is_member(options["eligible"], name, date) for date, name in targets[targets != 0].index)


@pytest.mark.parametrize("seed", range(6))
def test_bar_by_bar_gives_the_same_blocks(seed):
    prices, options = create_messy_universe(seed, asset_count=5)
    market = create_market(prices, rebalance="weekly", **options)
    stream = MarketStream(market.names, True, market.assets.universe, market.execution, market.costs)
    for row, date in enumerate(market.assets.calendar):
        frames = enumerate(prices[name] for name in market.names)
        bars = {
            asset: Bars.from_frame(frame).take([frame.index.get_loc(date)])
            for asset, frame in frames
            if date in frame.index
        }
        actual = stream.advance(bars)
        expected = market.get_block(slice(row, row + 1))
        for field in (
            "decides",
            "available",
            "tradable",
            "fills_at_open",
            "open",
            "close",
            "order_costs",
            "cash_rates",
            "round_years",
        ):
            np.testing.assert_array_equal(getattr(actual, field), getattr(expected, field), field)
        np.testing.assert_array_equal(
            actual.get_statistics().volatility, expected.get_statistics().volatility
        )


def test_equal_and_buy_and_hold_follow_the_membership():
    eligible = create_intervals(
        ("aaa", DATES[10], None), ("BRK.B", DATES[10], DATES[49]), ("CCC", DATES[30], None)
    )
    result = sp.compare(PRICES, ALWAYS_UP, "majority", portfolio="equal", eligible=eligible)
    expected = pd.DataFrame([[1 / 2, 1 / 2, 0], [1 / 3] * 3, [1 / 2, 0, 1 / 2]], DATES[[10, 30, 50]])
    assert result.wealth.index[0] == DATES[10]
    np.testing.assert_allclose(result.targets("majority"), expected.reindex(DATES[10:]).ffill())
    np.testing.assert_allclose(result.targets("buy-and-hold"), expected.reindex(DATES[10:]))
    assert result.table.loc["buy-and-hold", "orders"] == 8


def test_a_non_members_moves_teach_nothing_and_its_prices_warm_up_its_signals():
    eligible = create_intervals(
        ("AAA", DATES[0], None), ("BRK-B", DATES[0], DATES[40]), ("CCC", DATES[100], None)
    )
    changed = PRICES | {"BRK-B": PRICES["BRK-B"].mul(np.r_[np.ones(43), np.linspace(1, 3, 77)], axis=0)}
    scores, changed_scores = (
        sp.compare(prices, rules=RULES, eligible=eligible).scores for prices in (PRICES, changed)
    )
    pd.testing.assert_frame_equal(scores, changed_scores)
    assert not scores["expected-return", "CCC"][:100].any()
    assert scores["expected-return", "CCC"].iloc[100] != 0


def test_members_with_no_prices_are_counted():
    eligible = create_intervals(
        ("AAA", DATES[0], None), ("XXX", DATES[0], None), ("OLD", "1990-01-01", "1995-01-01")
    )
    notes = sp.compare(PRICES, ALWAYS_UP, "majority", eligible=eligible).notes
    assert (
        "1 of 2 members have no prices while they are eligible, so no strategy can hold them: XXX." in notes
    )


def test_an_asset_with_no_signals_stays_in_a_portfolios_baselines():
    result = sp.compare(PRICES, {"AAA": ALWAYS_UP, "brk/b": ALWAYS_UP}, "majority", portfolio="equal")
    assert result.targets().iloc[-1].tolist() == [1 / 3, 1 / 3, 0]
    assert result.targets("buy-and-hold").iloc[0].tolist() == [1 / 3] * 3
    assert any(note.startswith("CCC: No rule holds it") for note in result.notes)


@pytest.mark.parametrize("engine", ["fast", "backtrader"])
def test_each_asset_pays_its_own_cost(engine):
    prices = pd.DataFrame(10.0, DATES[:4], list(PRICES))
    options = {"fee_bps": {"*": 100, "banks": 300, "BRK.B": 500}, "groups": {"BRKB": "banks", "ccc": "banks"}}
    for name, fee in zip(PRICES, [0.01, 0.05, 0.03], strict=True):
        result = sp.backtest_targets(
            prices, pd.DataFrame({name: [1.0, 0]}, DATES[:2]), engine=engine, **options
        )
        assert result.wealth["targets"].iloc[-1] == pytest.approx((1 - fee) / (1 + fee))


@pytest.mark.parametrize("engine", ["fast", "backtrader"])
def test_min_trade_skips_small_adjustments_and_never_a_close(engine):
    prices = pd.DataFrame(10.0, DATES[:5], ["AAA", "BBB"])
    targets = pd.DataFrame({"AAA": [0.5, 0.52, 0.06, 0.02], "BBB": 0.0}, DATES[:4])
    result = sp.backtest_targets(prices, targets, fee_bps=0, min_trade=0.07, engine=engine)
    assert result.orders()["holding_share"].tolist() == pytest.approx([0.5, 0.06])
    targets["AAA"] = [0.5, 0.52, 0.06, 0]
    result = sp.backtest_targets(prices, targets, fee_bps=0, min_trade=0.07, engine=engine)
    assert result.orders()["holding_share"].tolist() == pytest.approx([0.5, 0.06, 0])


def test_min_trade_never_makes_an_account_borrow():
    prices = {f"S{seed}": random_walk(200, seed) for seed in range(12)}
    result = sp.compare(
        prices, rules=RULES, portfolio="equal", sizing="scaled:volatility=1", min_trade=0.03, fee_bps=0
    )
    for name in result.ledgers:
        assert result.get_detailed_ledger(name).series.gross_exposure.max() < 1 + 1e-9


@pytest.mark.parametrize(
    ("rebalance", "expected"),
    [
        ("yearly", ["2023-11-01", "2024-01-02"]),
        ("quarter-end", ["2023-11-01", "2023-12-29", "2024-04-01"]),
        ("month-end", ["2023-11-01", "2023-11-30", "2023-12-29", "2024-01-31", "2024-02-29", "2024-04-01"]),
    ],
)
def test_the_days_of_each_schedule(rebalance, expected):
    dates = pd.bdate_range("2023-11-01", "2024-04-10").drop(pd.to_datetime(["2024-01-01", "2024-03-29"]))
    market = create_market(random_walk(len(dates), index=dates), rebalance=rebalance)
    assert list(market.dates[market.decides].strftime("%Y-%m-%d")) == expected


def test_the_index_with_its_members_as_they_were(shared):
    data = shared / "data"
    options = {
        "portfolio": "top:n=50",
        "rebalance": "monthly",
        "start": "2015",
        "groups": data / "sp500_sectors.csv",
    }
    result = sp.compare(
        data / "sp500_prices.parquet", rules="expected-return", eligible=data / "sp500_members.csv", **options
    )
    assert result.table.loc["always-long", "cagr"] == pytest.approx(0.104, abs=0.003)
    assert len(result.notes) < 15
    members = pd.read_csv(
        data / "sp500_members.csv", parse_dates=["start", "end"], keep_default_na=False, na_values=[""]
    )
    for row in result.table.index:
        buys = result.orders(row).query("side == 'buy'").reset_index().reset_index()
        pairs = buys.merge(members, left_on="asset", right_on="ticker")
        is_inside = (pairs["start"] <= pairs["decided"]) & ~(pairs["end"] < pairs["decided"])
        assert set(pairs.loc[is_inside, "index"]) == set(buys["index"])
