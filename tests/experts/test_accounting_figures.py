"""An asset's own figures that change only at quarter ends wait 90 days for their publication."""

import numpy as np
import pandas as pd
import pytest

import sp_strategy as sp
from sp_strategy.core.bars import Bars
from sp_strategy.experts.combined import as_panel
from tests.markets import random_walk

PRICES = random_walk(1300)
DAYS = PRICES.index
BARS = Bars.from_frame(PRICES)
ASSETS = {"AAA": BARS, "BBB": BARS}
QUARTER_ENDS = pd.date_range("2001-03-31", periods=18, freq="QE")
MONTH_ENDS = pd.date_range("2001-01-31", periods=56, freq="ME")


def number_rows(index):
    return pd.Series(np.arange(len(index)) + 10.0, index, name="x")


def create_panel(figures, **settings):
    return as_panel({"AAA": sp.SignalExperts(figures, **settings)}).for_asset("AAA", ASSETS)


def measure_delays(panel, period_ends):
    """Return the days from each period's end until its figure first reaches a bar, less the first's."""
    signals = panel.signals(BARS)[:, 0]
    arrivals = pd.DatetimeIndex([DAYS[np.argmax(signals == value)] for value in number_rows(period_ends)])
    return (arrivals - period_ends).days[1:]


@pytest.mark.parametrize(
    "period_ends",
    [
        QUARTER_ENDS,
        pd.date_range("2001-03-01", periods=18, freq="BQE"),
        pd.date_range("2001-01-31", periods=18, freq="QE-JAN"),
        pd.date_range("2001-06-30", periods=4, freq="YE-JUN"),
        QUARTER_ENDS - pd.to_timedelta((QUARTER_ENDS.day_of_week - 5) % 7, "D"),
    ],
    ids=["calendar", "business", "fiscal", "yearly", "last-saturday"],
)
@pytest.mark.parametrize("layout", ["sparse", "daily", "monthly", "empty-cells"])
def test_accounts_arrive_after_90_days(period_ends, layout):
    figures = number_rows(period_ends)
    figures = {
        "sparse": figures,
        "daily": figures.reindex(DAYS, method="ffill"),
        "monthly": figures.reindex(MONTH_ENDS, method="ffill"),
        "empty-cells": figures.reindex(DAYS.union(period_ends)),
    }[layout]
    panel = create_panel(figures)
    delays = measure_delays(panel, period_ends)
    assert delays.min() >= 90 and delays.max() <= 99
    assert "delayed by 90 days" in " ".join(panel.notes(BARS))
    assert not np.isnan(panel.signals(BARS)[DAYS.searchsorted(period_ends[1]) + 70 : 1100]).any()


def test_the_first_of_quarterly_rows_waits_too_and_rows_dated_at_the_start_wait_from_the_end():
    by_end = create_panel(number_rows(QUARTER_ENDS)).signals(BARS)
    assert DAYS[np.argmax(by_end[:, 0] == 10)] == pd.Timestamp("2001-06-29")
    by_start = create_panel(number_rows(QUARTER_ENDS.to_period("Q").start_time)).signals(BARS)
    np.testing.assert_array_equal(by_start, by_end)


@pytest.mark.parametrize(
    ("settings", "delay"), [({"dated": "known"}, 0), ({"lag": 0}, 0), ({"lag": "45D"}, 45)]
)
def test_dated_or_lag_overrides_the_delay(settings, delay):
    panel = create_panel(number_rows(QUARTER_ENDS), **settings)
    assert set(measure_delays(panel, QUARTER_ENDS)) <= {delay, delay + 1, delay + 2}
    assert "accounts" not in " ".join(panel.notes(BARS))


@pytest.mark.parametrize(
    "figures",
    [
        number_rows(MONTH_ENDS),
        number_rows(MONTH_ENDS[2:]),
        number_rows(MONTH_ENDS[1:]).reindex(DAYS, method="ffill").iloc[70:],
        number_rows(DAYS[DAYS >= "2001-03-30"]),
        number_rows(QUARTER_ENDS + pd.Timedelta(days=40)),
        (number_rows(MONTH_ENDS) - 14).clip(0),
        number_rows(MONTH_ENDS).clip(13),
        pd.Series(np.repeat([1.0, 0, 1, 0], [5, 7, 20, 24]), MONTH_ENDS),
    ],
)
def test_other_figures_are_not_delayed(figures):
    expected = sp.SignalExperts(figures, dated="known").signals(BARS)
    np.testing.assert_array_equal(create_panel(figures).signals(BARS), expected)


def test_only_an_assets_own_figures_are_delayed():
    shared = sp.SignalExperts(number_rows(QUARTER_ENDS))
    for panel in (shared, as_panel(dict.fromkeys(ASSETS, shared))):
        assert measure_delays(panel.for_asset("AAA", ASSETS), QUARTER_ENDS).max() <= 2
    wide = pd.DataFrame(dict.fromkeys(ASSETS, number_rows(QUARTER_ENDS)))
    for source in (wide, wide.rename_axis(index="date", columns="ticker").stack()):
        assert measure_delays(sp.SignalExperts(source).for_asset("AAA", ASSETS), QUARTER_ENDS).min() >= 90


@pytest.mark.parametrize("seed", range(20))
def test_later_rows_change_no_earlier_value(seed):
    random = np.random.default_rng(seed)
    index = (DAYS, MONTH_ENDS, QUARTER_ENDS)[seed % 3]
    figures = number_rows(QUARTER_ENDS).reindex(index, method="ffill").fillna(5.0)
    figures[random.random(len(index)) < 2 / len(index)] = random.choice([np.nan, 99.0])
    cut = random.integers(2, len(index))
    changed = figures.copy()
    changed.iloc[cut:] = random.normal(size=len(index) - cut)
    is_earlier = index[cut] > DAYS
    expected = create_panel(figures).signals(BARS)[is_earlier]
    for variant in (changed, figures.iloc[:cut]):
        np.testing.assert_array_equal(create_panel(variant).signals(BARS)[is_earlier], expected)
