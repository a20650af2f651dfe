"""Long, wide and keyed tables give each asset its own signals, and other tables are shared."""

import pickle

import numpy as np
import pandas as pd
import pytest

import sp_strategy as sp
from sp_strategy.core.bars import Bars
from sp_strategy.experts.base import NoExpertDataError
from sp_strategy.experts.combined import as_panel
from sp_strategy.experts.signal_sources import SignalSources
from tests.markets import random_walk

PRICES = random_walk(60)
BARS = Bars.from_frame(PRICES)
TICKERS = ["AAA", "BRK-B", "CCC"]
FACTOR = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 3)), PRICES.index.rename("date"), TICKERS)
LONG = FACTOR.rename_axis(columns="ticker").stack().rename("score")
INDEX_MEMBERS = ["A", "C", "D", "F", "LOW", "COST", "KEY", "ALL", "RSI", *map("S{}".format, range(40))]


def resolve(source, name, tickers=TICKERS, **settings):
    return sp.SignalExperts(source, **settings).for_asset(name, dict.fromkeys(tickers, BARS))


@pytest.mark.parametrize(
    ("source", "signal_name"),
    [
        (FACTOR, "signal"),
        (FACTOR.rename(columns={"BRK-B": "brk.b"}).iloc[:, ::-1], "signal"),
        (LONG, "score"),
        (LONG.swaplevel().sort_index(), "score"),
        (LONG.reset_index(), "score"),
        ({"value": FACTOR}, "value"),
        ({"value": LONG}, "value"),
    ],
)
def test_each_asset_gets_its_own_column(source, signal_name):
    for ticker in TICKERS:
        panel = resolve(source, ticker, direction={signal_name: -1})
        assert panel.names == (signal_name,)
        assert panel.directions().tolist() == [-1]
        np.testing.assert_array_equal(panel.signals(BARS)[:, 0], FACTOR[ticker])
    with pytest.raises(NoExpertDataError, match="no ticker DDD"):
        resolve(source, "DDD", [*TICKERS, "DDD"])


@pytest.mark.parametrize(("table", "signal_name"), [(FACTOR, "quality"), (LONG, "score")])
def test_a_file_is_read_as_its_frame_is(table, signal_name, tmp_path):
    table.to_csv(tmp_path / "quality.csv")
    panel = resolve(SignalSources(tmp_path / "quality.csv"), "CCC")
    assert panel.names == (signal_name,)
    np.testing.assert_allclose(panel.signals(BARS)[:, 0], FACTOR["CCC"])


def test_a_dict_mixes_layouts_and_frequencies():
    weekly = FACTOR["AAA"].iloc[4::5]
    source = {"wide": FACTOR[["AAA", "CCC"]], "long": LONG, "rate": weekly, "macro": PRICES[["high", "low"]]}
    panel = resolve(source, "CCC", lag={"long": "1D"})
    assert panel.names == ("wide", "long", "rate", "macro.high", "macro.low")
    expected = [FACTOR["CCC"], FACTOR["CCC"].shift(), weekly.reindex(FACTOR.index).ffill(), PRICES["high"]]
    np.testing.assert_array_equal(panel.signals(BARS)[:, :4].T, expected)
    assert panel.frame.columns.tolist() == list(panel.names)
    assert resolve(source, "BRK-B", lag={"wide": "1D"}).names == panel.names[1:]


@pytest.mark.parametrize(
    ("columns", "tickers", "is_wide"),
    [
        (["low", "cost"], INDEX_MEMBERS, False),
        (list("abcdef"), INDEX_MEMBERS, False),
        (["RSI", "LOW", "MACD", "VIX"], INDEX_MEMBERS, False),
        (["AAA", "VIX", "TLT"], ["AAA"], False),
        (["AAA", "CCC", "carry", "trend", "value"], TICKERS, False),
        (["AAA"], TICKERS, False),
        ([*map("s{}".format, range(10))], INDEX_MEMBERS, False),
        (["S1", "S2"], INDEX_MEMBERS, True),
        (INDEX_MEMBERS, ["A", "LOW"], True),
        (INDEX_MEMBERS, [*INDEX_MEMBERS[:6], *map("X{}".format, range(30))], True),
        (["aaa", "ccc", "zzz"], TICKERS, True),
    ],
)
def test_columns_are_assets_only_if_enough_of_them_match(columns, tickers, is_wide):
    frame = pd.DataFrame(1.0, PRICES.index, columns)
    name = next((ticker for ticker in tickers if ticker.lower() in map(str.lower, columns)), tickers[0])
    assert resolve(frame, name, tickers).names == (("signal",) if is_wide else tuple(columns))


def test_a_table_given_for_one_asset_is_never_read_as_one_of_assets():
    panel = as_panel({ticker: sp.SignalExperts(FACTOR) for ticker in TICKERS})
    assert panel.for_asset("AAA", dict.fromkeys(TICKERS, BARS)).names == tuple(TICKERS)


def test_one_asset_takes_its_column_from_a_keyed_table_and_is_told_so():
    assert "pass a dict" in " ".join(resolve(FACTOR, "CCC", ["CCC"]).notes(BARS))
    signals = resolve({"value": FACTOR}, "CCC", ["CCC"]).signals(BARS)
    np.testing.assert_array_equal(signals, FACTOR[["CCC"]])


@pytest.mark.parametrize(
    ("source", "settings", "message"),
    [
        ({}, {}, "empty"),
        ({ticker: FACTOR[ticker] for ticker in TICKERS}, {}, "keyed by assets"),
        (FACTOR, {"direction": {"AAA": 1}}, "column in direction 'AAA'"),
        (LONG, {"face_value": True}, "neither votes nor"),
        (LONG, {"lag": "3m"}, "minutes or months"),
    ],
)
def test_bad_input(source, settings, message):
    with pytest.raises(sp.InputError, match=message):
        resolve(source, "AAA", **settings)


def test_settings_can_be_replaced_before_or_after_an_asset_is_selected():
    panel = sp.SignalExperts(LONG, direction=1)
    assets = dict.fromkeys(TICKERS, BARS)
    for changed in (
        panel.replace(lag=1).for_asset("AAA", assets),
        panel.for_asset("AAA", assets).replace(lag=1),
    ):
        np.testing.assert_array_equal(changed.signals(BARS)[:, 0], FACTOR["AAA"].shift())
    assert panel.lag is None
    assert panel.drop_directions().directions().tolist() == [0]
    assert panel.drop_directions().drop_directions() is None
    with pytest.raises(sp.InputError, match="bins is 1"):
        panel.replace(bins=1)


def test_a_mixed_panel_with_a_wide_table_trades_alike_in_both_engines_and_survives_pickling():
    prices = {ticker: random_walk(60, seed) for seed, ticker in enumerate(TICKERS)}
    experts = [sp.StockExperts(), sp.SignalExperts({"value": FACTOR[["AAA", "CCC"]]})]
    fast = sp.compare(prices, experts, "majority", portfolio="top:n=1", engine="fast")
    copied_experts = pickle.loads(pickle.dumps(experts))
    slow = sp.compare(prices, copied_experts, "majority", portfolio="top:n=1", engine="backtrader")
    assert "value" in fast.experts().index
    pd.testing.assert_frame_equal(fast.wealth, slow.wealth, rtol=1e-9)


@pytest.mark.parametrize("setting", [{"face_value": None}, {"lag": [1]}])
def test_a_setting_of_the_wrong_type_is_refused(setting):
    frame = pd.DataFrame({"A": 1.0, "B": 2.0}, pd.bdate_range("2020", periods=5))
    with pytest.raises(sp.InputError, match=next(iter(setting))):
        sp.SignalExperts({"value": frame}, **setting)
