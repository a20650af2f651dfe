import numpy as np
import pandas as pd
import pytest

import sp_strategy as sp
from sp_strategy.market.years import Years
from sp_strategy.rules.decisions import compute_decisions
from tests.cerebros import compute_naive_wealth, draw_positions
from tests.markets import random_walk

PRICES = random_walk(120, 0)


@pytest.mark.parametrize("seed", range(12))
def test_the_engines_agree(seed):
    random = np.random.default_rng(seed)
    prices = random_walk(int(random.integers(40, 200)), seed) * 10.0 ** random.integers(-3, 5)
    settings = {
        "fill": ("open", "close")[seed % 2],
        "fee_bps": random.choice([0, 2, 80]),
        "slippage_bps": random.choice([0, 3, 120]),
        "band": random.choice([0, 0.7]),
        "start": prices.index[random.integers(0, 30)],
        "rules": ["adaptive", "majority:randomized=true", "surprisingly-popular"],
    }
    slow, fast = (sp.compare(prices, engine=engine, **settings) for engine in ("backtrader", "fast"))
    pd.testing.assert_frame_equal(slow.wealth, fast.wealth, rtol=1e-9)
    pd.testing.assert_frame_equal(slow.table, fast.table, rtol=1e-9)


@pytest.mark.parametrize("fill", ["open", "close"])
def test_every_metric_against_a_naive_restatement(fill):
    positions = draw_positions((120, 5))
    table = sp.backtest_positions(PRICES, positions, fill=fill, fee_bps=10, slippage_bps=5)
    filled = PRICES["open"].shift(-1) if fill == "open" else PRICES["close"]
    rose = (PRICES["close"].shift(-1) > filled).to_numpy()[:-1]
    for column, row in zip(positions.T, table.itertuples(), strict=True):
        wealth, orders = compute_naive_wealth(PRICES, column, fill, 0.001, 0.0005)
        returns = np.diff(wealth) / wealth[:-1]
        years = (PRICES.index[-1] - PRICES.index[0]).days / 365.25
        assert row.wealth_ratio == pytest.approx(wealth[-1])
        assert row.cagr == pytest.approx(wealth[-1] ** (1 / years) - 1)
        assert row.sharpe == pytest.approx(returns.mean() / returns.std(ddof=1) * 252**0.5)
        assert row.max_drawdown == pytest.approx((1 - wealth / np.maximum.accumulate(wealth)).max())
        assert (row.orders, row.rounds, row.mistakes) == (orders, 119, (column[:-1] != rose).sum())
        assert row.exposure == pytest.approx(column[:-1].mean())


def test_threads_and_chunks_change_nothing():
    positions = draw_positions((120, 9000))
    whole = sp.backtest_positions(PRICES, positions)
    np.testing.assert_allclose(whole[8990:], sp.backtest_positions(PRICES, positions[:, 8990:]), rtol=1e-12)


def test_positions_in_any_container_or_order():
    positions = draw_positions((120, 2))
    expected = sp.backtest_positions(PRICES, positions).to_numpy()
    frame = pd.DataFrame(positions, PRICES.index, ["a", "b"])
    for given in (
        positions.astype(bool),
        positions.astype(np.float32),
        positions.tolist(),
        frame,
        frame[::-1],
    ):
        np.testing.assert_allclose(sp.backtest_positions(PRICES, given), expected)
    np.testing.assert_allclose(sp.backtest_positions(PRICES[::-1], positions[::-1]), expected)
    with_holiday = PRICES.reindex(PRICES.index.insert(5, pd.Timestamp("2001-01-06")))
    np.testing.assert_allclose(
        sp.backtest_positions(with_holiday, np.insert(positions, 5, 1, axis=0)), expected
    )
    assert list(sp.backtest_positions(PRICES, frame["b"]).index) == ["b"]


@pytest.mark.parametrize(
    ("positions", "message"),
    [
        (np.r_[np.ones(119), np.inf], "row 119 is infinite"),
        (np.full(120, "buy"), "hold text"),
        (np.ones(119), "give 120 rows"),
        (pd.Series(1, PRICES.index + pd.Timedelta(days=1)), "dates are not the bars'"),
    ],
)
def test_positions_that_the_engine_cannot_trade(positions, message):
    with pytest.raises(sp.InputError, match=message):
        sp.backtest_positions(PRICES, positions)


def test_unchanged_prices_are_not_scored():
    prices = pd.DataFrame({"close": [5.0, 5, 6, 6, 4]}, pd.bdate_range("2020-01-01", periods=5))
    row = sp.backtest_positions(prices, np.ones(5)).iloc[0]
    assert (row["rounds"], row["mistakes"]) == (2, 1)


@pytest.mark.parametrize(
    ("index", "bars_per_year"),
    [
        (pd.bdate_range("2020-01-01", periods=300), 252),
        (pd.date_range("2020-01-01", periods=300), 365),
        (pd.date_range("2020-01-03", periods=60, freq="W-FRI"), 52),
        (pd.date_range("2020-01-01", periods=60, freq=pd.offsets.MonthEnd()), 12),
        (pd.date_range("2020-01-01", periods=2000, freq="h", tz="UTC"), 365 * 24),
        (pd.date_range("2020-01-01 09:00", periods=800, freq="bh"), 252 * 8),
        (pd.RangeIndex(50), 252),
        (pd.bdate_range("2020-01-02", periods=4), 252),
        (pd.date_range("2020-01-01", periods=80, freq="3D"), 121.75),
        (pd.date_range("2020-01-01", periods=81, freq="2D"), 182.6),
        (pd.bdate_range("2020-01-01", periods=300, freq="C", weekmask="1111110"), 313),
        *((pd.bdate_range("2020-01-05", periods=n, freq="C", weekmask="1111001"), 252) for n in (300, 301)),
        (pd.bdate_range("2020-01-01", periods=3000)[np.random.default_rng(0).random(3000) < 0.5], 132),
    ],
)
def test_bars_per_year(index, bars_per_year):
    assert Years.from_index(index).bars_per_year == pytest.approx(bars_per_year, rel=0.01)


def test_the_band_against_a_naive_restatement():
    scores = np.random.default_rng(0).normal(0, 0.2, 200)
    expected, decision = [], 0
    for t, score in enumerate(scores):
        if abs(score) > 1.2 * (np.sqrt(np.mean(scores[:t] ** 2)) if t else 0):
            decision = int(score > 0)
        expected.append(decision)
    assert compute_decisions(scores, band=1.2).tolist() == expected


def test_a_randomised_rule_goes_up_as_often_as_its_score_says():
    decisions = compute_decisions(np.full(20_000, 0.4), sp.Majority(randomized=True))
    assert decisions.mean() == pytest.approx(0.7, abs=0.01)
