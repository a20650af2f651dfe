import numpy as np
import pandas as pd
import pytest

import sp_strategy as sp
from sp_strategy.core.bars import Bars
from sp_strategy.evidence.fill_patterns import FILLED_BACKWARDS, INTERPOLATED, classify_fills
from tests.evidence import scenarios

DAYS = scenarios.DAYS[:1500]
RANDOM = np.random.default_rng(0)
PRICES = sp.load_prices(scenarios.simulate_walk(RANDOM, dates=DAYS))
CLOSE = PRICES["close"]
MONTHLY = 100 + scenarios.simulate_period_figure(RANDOM, PRICES).cumsum().reindex(DAYS)
CALENDAR_MONTHLY = MONTHLY.resample(pd.offsets.MonthEnd()).last()
MID_MONTH = MONTHLY.shift(-9)

SHAPES = {
    "bfill": (MONTHLY.bfill(), FILLED_BACKWARDS),
    "bfill from calendar month ends": (CALENDAR_MONTHLY.reindex(DAYS, method="bfill"), FILLED_BACKWARDS),
    "bfill from mid-month": (MID_MONTH.bfill(), FILLED_BACKWARDS),
    "linear": (MONTHLY.interpolate(), INTERPOLATED),
    "linear, rounded": (MONTHLY.interpolate().round(4), INTERPOLATED),
    "linear from mid-month": (MID_MONTH.interpolate(), INTERPOLATED),
    "linear, weekly growth": (MONTHLY.interpolate().pct_change(5), INTERPOLATED),
    "linear, monthly change": (MONTHLY.interpolate().diff(21), INTERPOLATED),
    "by date": (MONTHLY.interpolate("time"), INTERPOLATED),
    "by date, daily change": (MONTHLY.interpolate("time").diff(), INTERPOLATED),
    "by date, weekly change": (MONTHLY.interpolate("time").diff(5), INTERPOLATED),
    "spline": (MONTHLY.interpolate("cubic"), INTERPOLATED),
    "ffill": (MONTHLY.ffill(), None),
    "ffill with no leading gap": (MONTHLY.ffill().bfill(), None),
    "ffill from calendar month ends": (CALENDAR_MONTHLY.reindex(DAYS, method="ffill"), None),
    "ffill from mid-month": (MID_MONTH.ffill(), None),
    "ffill, lagged": (MONTHLY.ffill().shift(), None),
    "ffill, lagged and zero-filled": (MONTHLY.ffill().shift().fillna(0), None),
    "ffill, smoothed": (MONTHLY.ffill().rolling(5).mean(), None),
    "moving average": (CLOSE.rolling(200).mean(), None),
    "twice smoothed": (CLOSE.ewm(span=200).mean().ewm(span=200).mean(), None),
    "rolling high": (CLOSE.rolling(50).max(), None),
    "vote": (1.0 * (CLOSE.shift(50) < CLOSE), None),
    "day of month": (pd.Series(DAYS.day, DAYS), None),
    "bars since a rise": (CLOSE.groupby((CLOSE.pct_change() > 0.015).cumsum()).cumcount(), None),
    "seasonal": (pd.Series(np.sin(np.arange(1500) / 40), DAYS), None),
    "constant": (0 * CLOSE, None),
    "empty": (np.nan * CLOSE, None),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", SHAPES)
def test_a_fill_is_told_from_honest_shapes(name):
    series, expected = SHAPES[name]
    assert list(classify_fills(series.to_numpy(float)[:, None], Bars.from_frame(PRICES))) == [expected]


def test_a_column_filled_backwards_gets_no_verdict_unless_its_dates_are_declared():
    random = np.random.default_rng(1)
    prices = scenarios.simulate_walk(random)
    signals = (
        scenarios.simulate_period_figure(random, prices, "M", 0.5).reindex(prices.index).bfill().rename("x")
    )
    verdict = scenarios.learn_signals(prices, signals).verdict
    assert verdict.p_value is None and "'x' looks filled backwards" in verdict.sentence
    assert scenarios.learn_signals(prices, signals, dated="known").verdict.edge


def test_a_filled_column_that_foretells_nothing_does_not_hide_an_edge():
    random = np.random.default_rng(2)
    signal = random.normal(size=1500)
    prices = scenarios.simulate_walk(random, 0.2 * signal, DAYS)
    signals = pd.DataFrame({"real": signal, "filled": MONTHLY.bfill()}, DAYS)
    assert scenarios.learn_signals(prices, signals).verdict.edge
