"""Halts, delistings, failures, missing opens and filled-in bars each give the right result."""

import numpy as np
import pandas as pd
import pytest

import sp_strategy as sp
from tests.markets import random_walk

ENGINES = ["fast", "backtrader"]


def create_closes(bar_count, asset_count, seed=0, index=None):
    if index is None:
        index = pd.bdate_range("2020-01-01", periods=bar_count)
    log_returns = np.random.default_rng(seed).normal(0, 0.01, (len(index), asset_count))
    return pd.DataFrame(
        100 * np.exp(log_returns.cumsum(axis=0)), index, [f"S{i}X" for i in range(asset_count)]
    )


def create_halt(fills_forward=False):
    prices = create_closes(200, 2)
    prices.iloc[100:150, 1] = np.nan
    prices.iloc[150:, 1] *= 0.6
    return prices.ffill() if fills_forward else prices


def create_monthly_fund():
    prices = create_closes(0, 2, index=pd.bdate_range("2020-01-31", "2020-12-31"))
    prices["S1X"] = prices["S1X"].groupby(prices.index.to_period("M")).tail(1)
    return prices


def create_hourly_stock():
    hours = pd.date_range("2021-01-04 10:00", "2021-01-22 16:00", freq="h")
    prices = create_closes(0, 2, index=hours)
    prices.loc[(hours.day_of_week > 4) | (hours.hour < 10) | (hours.hour > 16), "S1X"] = np.nan
    return prices


def get_wealth(result, row="targets"):
    return result.table.loc[row, "wealth_ratio"]


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    "prices", [create_halt(), create_halt(True), create_monthly_fund(), create_hourly_stock()]
)
def test_a_payout_is_reversed_when_prices_resume(prices, engine):
    result = sp.backtest_targets(
        prices, pd.DataFrame({"S1X": [1.0]}, prices.index[:1]), fee_bps=0, engine=engine
    )
    expected = prices.ffill().iloc[-1] / prices.iloc[0]
    assert get_wealth(result) == pytest.approx(expected["S1X"])
    assert get_wealth(result, "buy-and-hold") == pytest.approx(expected.mean())
    assert result.paid_out.empty


@pytest.mark.parametrize("fills_forward", [False, True])
def test_no_row_escapes_a_fall_during_a_halt(fills_forward):
    result = sp.compare(create_halt(fills_forward), rules="majority", portfolio="top:n=1", fee_bps=0)
    assert result.wealth[["always-long", "buy-and-hold"]].pct_change().iloc[150].max() < -0.15


@pytest.mark.parametrize("prices", [create_monthly_fund(), create_hourly_stock()])
def test_an_asset_is_not_stale_between_its_usual_bars(prices):
    targets = sp.compare(prices, rules="majority", portfolio="top:n=1").targets("always-long")
    assert (targets["S1X"][25:] == 0.5).all()


@pytest.mark.parametrize("engine", ENGINES)
def test_a_stock_that_goes_to_zero_is_a_total_loss(engine):
    prices = pd.DataFrame(
        {"AAA": [10.0, 10, 10, 10], "BBB": [10.0, 9, 0, 0]}, pd.date_range("2021-01-31", periods=4, freq="ME")
    )
    result = sp.backtest_targets(
        prices, pd.DataFrame(0.5, prices.index[:1], prices.columns), fee_bps=0, engine=engine
    )
    assert result.table["wealth_ratio"].tolist() == pytest.approx([0.5, 0.5])


def test_a_worthless_stock_is_not_bought_again():
    prices = create_closes(60, 3)
    prices.iloc[40:, 0] = 0
    targets = sp.compare(prices, rules="majority", portfolio="top:n=1").targets("always-long")
    assert targets.iloc[39].tolist() == [1 / 3] * 3
    assert targets.iloc[40].tolist() == [0, 0.5, 0.5]


def test_buy_and_hold_stays_invested_through_listings_and_delistings():
    prices = create_closes(600, 12)
    for asset in range(12):
        first_row = asset // 4 * 200
        prices.iloc[: max(first_row - 30, 0), asset] = prices.iloc[first_row + 200 :, asset] = np.nan
    result = sp.compare(prices, rules="majority", portfolio="best:n=2", rebalance="weekly")
    assert result.table.loc["buy-and-hold", "exposure"] > 0.99


@pytest.mark.parametrize("portfolio", ["top:n=2", "equal"])
@pytest.mark.parametrize("kind", ["rows end", "cells are empty", "ballots end"])
def test_a_stock_whose_signals_ended_is_not_held(portfolio, kind):
    prices = create_closes(300, 4)
    votes = pd.DataFrame(
        np.random.default_rng(0).integers(0, 2, prices.shape), prices.index, prices.columns, float
    )
    votes["S1X"] = np.where(np.arange(300) < 150, 1, np.nan)
    if kind == "ballots end":
        ballots = {name: pd.DataFrame({"expert": "a", "vote": votes[name].dropna()}) for name in votes}
        panels = {
            name: sp.RecordedExperts(frame.rename_axis("round").reset_index())
            for name, frame in ballots.items()
        }
    else:
        columns = {name: votes[name].dropna() if kind == "rows end" else votes[name] for name in votes}
        panels = {
            name: sp.SignalExperts(column.to_frame("vote"), face_value=True)
            for name, column in columns.items()
        }
    targets = sp.compare(prices, panels, "majority", portfolio=portfolio).targets()["S1X"]
    assert targets[100:150].any()
    assert not targets[prices.index[149] + pd.Timedelta(days=46) :].any()


def test_assets_delisted_before_the_start_still_train():
    prices = create_closes(400, 6)
    prices.iloc[260:, 0] = np.nan
    options = {"rules": "expected-return", "portfolio": "top:n=2"}
    later = sp.compare(prices, start=prices.index[300], **options)
    pd.testing.assert_frame_equal(
        later.targets(), sp.compare(prices, **options).targets()[300:], check_freq=False
    )
    assert later.failed == {}
    replayed = sp.backtest_targets(prices, later.targets(), start=prices.index[300])
    assert get_wealth(replayed) == pytest.approx(get_wealth(later, "expected-return"))


@pytest.mark.parametrize("end", [None, "2020-10-01"])
def test_an_invalid_later_row_changes_no_earlier_target(end):
    prices = create_closes(300, 3)
    corrupted = prices.copy()
    corrupted.iloc[280, 1] *= 10
    expected, actual = (
        sp.compare(frame, rules="expected-return", portfolio="equal", end=end)
        for frame in (prices, corrupted)
    )
    pd.testing.assert_frame_equal(actual.targets()[:280], expected.targets()[:280], check_freq=False)


@pytest.mark.parametrize("rows_without_opens", [slice(200), slice(200, None), slice(100, 200)])
def test_the_fill_is_chosen_from_the_past(rows_without_opens):
    prices = random_walk(300)[["open", "close"]]
    prices.iloc[rows_without_opens, 0] = np.nan
    whole, part = (sp.compare(prices[:count], rules="expected-return", engine="fast") for count in (300, 210))
    pd.testing.assert_frame_equal(whole.scores[:210], part.scores, check_freq=False)
    assert whole.table["rounds"].iloc[0] > 270


@pytest.mark.parametrize("engine", ENGINES)
def test_one_stock_without_opens_leaves_the_others_at_their_opens(engine):
    prices = {"AAA": random_walk(30)[["close"]], "BBB": random_walk(30, 1)}
    dates = prices["AAA"].index
    orders = sp.backtest_targets(prices, pd.DataFrame(0.5, dates[:1], list(prices)), engine=engine).orders()
    assert orders["filled"].tolist() == list(dates[:2])
    assert orders["price"].tolist() == pytest.approx(
        [prices["AAA"]["close"].iloc[0], prices["BBB"]["open"].iloc[1]]
    )


def test_a_delisting_does_not_make_a_monthly_portfolio_trade_daily():
    prices = create_closes(500, 10)
    options = {"rules": "majority", "portfolio": "top:n=3", "rebalance": "monthly"}
    for last_row in (281, 295, 300):
        ended = prices.assign(S0X=prices["S0X"][:last_row])
        result = sp.compare(ended, **options)
        assert result.orders("always-long")["filled"].nunique() <= len(result.targets().dropna()) + 1


@pytest.mark.parametrize("engine", ENGINES)
def test_a_buy_waits_for_the_sale_that_pays_for_it(engine):
    prices = pd.DataFrame(100.0, pd.bdate_range("2020-01-01", periods=40), ["AAA", "BBB"])
    prices.iloc[10, 0] = np.nan
    prices.iloc[11:] = 90.0
    targets = pd.DataFrame({"AAA": [1.0, 0], "BBB": [0, 1.0]}, prices.index[[0, 10]])
    result = sp.backtest_targets(prices, targets, fee_bps=0, engine=engine)
    assert get_wealth(result) == pytest.approx(0.9)
    assert result.orders()["holding_share"].tolist() == pytest.approx([1, 0, 1])


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("volume", [0, np.nan])
def test_no_order_fills_on_a_locked_bar(engine, volume):
    close = 10 * 1.1 ** np.clip(np.arange(30) - 2, 0, 5)
    columns = {
        "open": close * 0.999,
        "high": close * 1.01,
        "low": close * 0.99,
        "close": close,
        "volume": 900.0,
    }
    bars = pd.DataFrame(columns, pd.bdate_range("2020-01-01", periods=30))
    bars.iloc[3:8] = np.c_[np.tile(close[3:8, None], 4), np.full(5, volume)]
    positions = pd.Series(1.0 * (np.arange(30) >= 2), bars.index)
    expected = close[-1] / bars["open"].iloc[8 if volume == 0 else 3]  # missing volume is no sign of a lock
    assert get_wealth(sp.backtest_targets(bars, positions, fee_bps=0, engine=engine)) == pytest.approx(
        expected
    )
    assert sp.backtest_positions(bars, positions, fee_bps=0)["wealth_ratio"].item() == pytest.approx(expected)


def test_filled_in_prices_get_no_weight():
    prices = create_closes(500, 4, seed=3)
    prices.iloc[:200, 1] = prices.iloc[200, 1]
    prices.iloc[350:, 2] = prices.iloc[349, 2]
    options = {"rules": "majority", "portfolio": "equal", "sizing": "scaled:volatility=0.1,max_leverage=10"}
    targets = sp.compare(prices, **options).targets("always-long")
    assert not targets["S1X"][:205].any()
    assert (targets["S1X"] / targets["S0X"])[230:].between(0.6, 1.6).all()
    assert targets["S1X"].max() < 1.5
    assert not targets["S2X"][361:].any()


def test_every_row_begins_at_the_first_target():
    prices = create_closes(200, 4)
    result = sp.backtest_targets(prices, pd.DataFrame(0.25, prices.index[[120]], prices.columns), fee_bps=0)
    assert result.wealth.index[0] == prices.index[120]
    assert result.table["wealth_ratio"].tolist() == pytest.approx(
        [(prices.iloc[-1] / prices.iloc[120]).mean()] * 2
    )


def test_a_stock_listed_since_the_last_decision_waits_for_the_next():
    prices = create_closes(300, 3)
    prices.iloc[:-10, 2] = np.nan
    options = {"portfolio": "top:n=1", "rebalance": "monthly"}
    assert not sp.compare(prices, **options).targets("always-long")["S2X"].any()
    assert sp.signal(prices, **options).targets.loc["S2X", "target"] == 0


def test_a_members_row_has_its_own_accuracy():
    prices = random_walk(300)
    votes = pd.DataFrame(
        np.random.default_rng(0).random((300, 2)) < [0.5, 0.05], prices.index, ["fair", "rare"]
    )
    result = sp.compare(
        prices, sp.SignalExperts(votes, face_value=True), "majority", members=True, engine="fast"
    )
    is_up = (prices["close"] > prices["open"]).to_numpy()[1:, None]
    np.testing.assert_allclose(result.table.loc[["fair", "rare"], "accuracy"], (votes[:-1] == is_up).mean())


def test_notes_of_one_kind_are_summarised():
    prices = create_closes(200, 30)
    for asset in range(30):
        prices.iloc[50 + asset :, asset] /= 2 + asset % 3 / 2
    notes = sp.compare(prices, rules="majority", portfolio="equal").notes
    assert sum("The close jumps" in note for note in notes) == 1
    assert len(notes) < 5
