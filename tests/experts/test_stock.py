import numpy as np
import pandas as pd
import pytest

import sp_strategy as sp
from sp_strategy.core.bars import Bars
from sp_strategy.experts.stock import StockExperts
from tests.markets import random_walk

DAILY = random_walk(1700)
LIQUIDITY = ["traded-value-6m", "traded-value-variation-6m", "illiquidity-6m"]


def compute_signals(prices):
    panel = StockExperts().fresh()
    return pd.DataFrame(panel.signals(Bars.from_frame(prices)), prices.index, panel.names)


def resample(period):
    return DAILY.resample(period).agg(dict.fromkeys(DAILY.columns, "last") | {"volume": "sum"})


@pytest.mark.parametrize("period", ["ME", "BME", "MS"])
def test_monthly_signals_against_pandas(period):
    prices = resample(period)
    close = prices["close"]
    returns = close.pct_change()
    traded_value = close * prices["volume"]
    expected = {
        "momentum-12-1": close.shift(1) / close.shift(12) - 1,
        "momentum-6-1": close.shift(1) / close.shift(6) - 1,
        "momentum-12-7": close.shift(7) / close.shift(12) - 1,
        "below-high-12m": (close / close.rolling(12).max() - 1).where(close.shift(12).notna()),
        "return-1m": returns,
        "return-60-12": close.shift(12) / close.shift(60) - 1,
        "illiquidity-6m": (returns.abs() / traded_value).rolling(6).mean(),
        "seasonality": pd.concat([returns.shift(12 * years - 1) for years in range(1, 11)], axis=1).mean(
            axis=1
        ),
    }
    actual = compute_signals(prices)
    for name, series in expected.items():
        np.testing.assert_allclose(actual[name], series, atol=1e-15, err_msg=name)
    np.testing.assert_allclose(actual["volatility-12m"], returns.rolling(12).std() * 12**0.5, rtol=0.01)
    assert actual[["return-1w", "volatility-3m", "max-return-1m"]].isna().all(axis=None)


def test_daily_signals_against_pandas():
    close = DAILY["close"]
    returns = close.pct_change()
    traded_value = (close * DAILY["volume"]).rolling("183D")
    expected = {
        "momentum-12-1": close.asof(close.index - pd.Timedelta(days=30)).to_numpy()
        / close.asof(close.index - pd.Timedelta(days=365))
        - 1,
        "return-1w": close.pct_change(5),
        "max-return-1m": returns.rolling("30D").max(),
        "traded-value-variation-6m": traded_value.std() / traded_value.mean(),
    }
    actual = compute_signals(DAILY)
    for name, series in expected.items():
        np.testing.assert_allclose(actual[name].iloc[270:], series.iloc[270:], atol=1e-12, err_msg=name)
    assert actual.iloc[-1].notna().all()
    assert actual["momentum-12-1"].iloc[:260].isna().all()


@pytest.mark.parametrize("period", ["W-FRI", "BME"])
def test_slower_bars_give_nearly_the_daily_signals(period):
    slow = compute_signals(resample(period)).iloc[:-1]
    daily = compute_signals(DAILY).loc[slow.index]
    assert slow["momentum-12-1"].corr(daily["momentum-12-1"]) > 0.97
    for name in ("volatility-12m", "traded-value-6m"):
        assert (slow[name] / daily[name]).median() == pytest.approx(1, abs=0.15)
    if period == "BME":
        np.testing.assert_allclose(slow["seasonality"], daily["seasonality"])


def test_intraday_bars_give_the_daily_signals_at_each_close():
    close_bars = DAILY.set_axis(DAILY.index + pd.Timedelta(hours=16))
    morning_bars = (DAILY * [1.01, 1.01, 1.01, 1.01, 0]).set_axis(DAILY.index + pd.Timedelta(hours=10))
    intraday = compute_signals(pd.concat([morning_bars, close_bars]).sort_index())
    np.testing.assert_allclose(intraday.iloc[1::2], compute_signals(DAILY))


def test_numbered_bars_are_trading_days():
    actual = compute_signals(DAILY.reset_index(drop=True))
    close = DAILY["close"]
    np.testing.assert_allclose(actual["momentum-12-1"], close.shift(21) / close.shift(252) - 1)
    assert actual["seasonality"].isna().all()


def test_only_liquidity_is_absent_without_volume():
    last_signals = compute_signals(DAILY.assign(volume=np.nan)).iloc[-1]
    assert last_signals.index[last_signals.isna()].tolist() == LIQUIDITY


def test_a_window_that_starts_in_a_halt_is_absent():
    actual = compute_signals(DAILY.drop(DAILY.index[400:500]))
    assert np.isnan(actual.loc[DAILY.index[505], "return-1m"])
    assert not np.isnan(actual.loc[DAILY.index[530], "return-1m"])


@pytest.mark.parametrize("panel", [StockExperts(), sp.MarketExperts()])
@pytest.mark.parametrize("seed", range(3))
def test_any_split_and_any_schedule_give_the_same_signals(panel, seed):
    random = np.random.default_rng(seed)
    prices = DAILY[random.random(len(DAILY)) < 0.9].copy()
    prices.loc[random.random(len(prices)) < 0.1, "volume"] = np.nan
    bars = Bars.from_frame(prices)
    rounds = np.flatnonzero(random.random(len(prices)) < 0.2)
    running = panel.fresh()
    blocks = []
    start = 0
    for block_rounds in np.array_split(rounds, 17):
        stop = block_rounds[-1] + 1
        blocks.append(running.compute_round_signals(bars.take(slice(start, stop)), block_rounds - start))
        start = stop
    np.testing.assert_array_equal(np.vstack(blocks), panel.fresh().signals(bars)[rounds])


def test_a_subclass_that_overrides_signals_is_used_at_every_schedule():
    class Negated(StockExperts):
        def signals(self, bars):
            return -super().signals(bars)

    rounds = np.array([1500, 1699])
    actual = Negated().fresh().compute_round_signals(Bars.from_frame(DAILY), rounds)
    np.testing.assert_array_equal(actual, -compute_signals(DAILY).iloc[rounds])
