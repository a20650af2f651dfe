"""Rows after `end`, and invalid rows, change no earlier bar."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from sp_strategy import InputError, load_prices, load_universe
from sp_strategy.inputs.universe import CloseUniverse

DATES = pd.bdate_range("2020-01-01", periods=30, name="date")
CLOSES = pd.DataFrame(
    100 * np.exp(np.random.default_rng(0).normal(0, 0.01, (30, 3)).cumsum(0)), DATES, ["AA", "BB", "CC"]
).round(2)
ROWS = CLOSES.stack().rename("close").rename_axis(["date", "ticker"]).reset_index().astype(str)
BAD_ROW = 3 * 20 + 1  # BB's 21st bar
FAULTS = {
    "negative": ("close", "-5"),
    "zero": ("close", "0"),
    "text": ("close", "oops"),
    "spike": ("close", "10000"),
    "unreadable date": ("date", "2020-01-99"),
    "conflicting repeat": ("date", str(DATES[21].date())),
}


def corrupt_rows(column, text):
    rows = ROWS.copy()
    rows.loc[BAD_ROW, column] = text
    return rows


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("fault", [*FAULTS.values(), ("ticker", "")], ids=[*FAULTS, "no ticker"])
def test_rows_after_the_end_are_not_validated(fault, step):
    rows = corrupt_rows(*fault)[::step]
    universe = load_universe(rows, end=DATES[15])
    assert not universe.failed
    expected = load_universe(CLOSES[:16])
    for name in expected:
        assert_frame_equal(universe[name], expected[name], check_freq=False)
    assert len(load_prices(rows, ticker="BB", end=DATES[15])) == 16


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("fault", FAULTS)
def test_an_asset_keeps_its_bars_before_an_invalid_row(fault, step):
    universe = load_universe(load_universe(corrupt_rows(*FAULTS[fault])[::step]))
    assert universe["BB"]["close"].to_dict() == CLOSES["BB"][:20].to_dict()
    assert len(universe["AA"]) == 30
    assert list(universe.failed) == ["BB"]
    assert universe.failed["BB"].startswith("from 2020-01-")


def test_a_fault_that_all_assets_share_is_an_error(write_file):
    with pytest.raises(InputError, match=r"none of 2 stocks loaded.*row 3"):
        load_universe(write_file("date,A,B / 2020-01-02,1,2 / 2020-01-33,1,2 / 2020-01-06,1,2"))


def test_an_asset_that_lists_after_the_end_is_named():
    universe = load_universe(ROWS.drop(range(2, 60, 3)), end=DATES[15])
    assert list(universe) == ["AA", "BB"]
    assert "no bars in the range" in universe.failed["CC"]


def test_a_wide_frame_with_a_later_fault_keeps_the_fast_path():
    closes = pd.concat([CLOSES] * 7, axis=1).set_axis([f"S{number}" for number in range(21)], axis=1)
    closes.iloc[20, 0] = -1
    universe = load_universe(load_universe(closes, end=DATES[15]), end=DATES[9])
    assert isinstance(universe, CloseUniverse)
    assert len(universe["S0"]) == 10


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("adjusted_closes", [None, [5, 4.5, 0, 0]])
def test_a_close_that_stays_at_zero_is_a_total_loss(adjusted_closes, step):
    bars = pd.DataFrame(
        {"Open": [10, 9, 4, 0], "Close": [10, 9, 0, 0], "Adj Close": adjusted_closes}, DATES[:4]
    )
    prices = load_prices(bars[::step])
    assert list(prices.index) == list(DATES[:3])
    previous_close = prices["close"].iloc[1]
    assert prices.iloc[2][["open", "close"]].tolist() == pytest.approx([1e-12 * previous_close] * 2, abs=0)
    assert "total loss" in prices.attrs["notes"][0]
    assert_frame_equal(load_prices(prices), prices)


def test_missing_volume_differs_from_zero_and_flat_bars_stay(write_file):
    path = write_file("date,open,high,low,close,volume / 2020-01-02,5,5,5,5,0 / 2020-01-03,5,5,5,5,")
    np.testing.assert_array_equal(load_prices(load_prices(path))["volume"], [0, np.nan])
