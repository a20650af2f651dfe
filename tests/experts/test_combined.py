import numpy as np
import pandas as pd
import pytest

import sp_strategy as sp
from sp_strategy.core.ballots import OPTIONAL_REPORTS, Ballots, Reports
from sp_strategy.core.bars import Bars
from sp_strategy.experts.base import NoExpertDataError
from sp_strategy.experts.combined import as_panel

PRICES = sp.sample_prices().tail(120)
BARS = Bars.from_frame(PRICES)
REVEALED = np.append(np.nan, np.diff(BARS.close) > 0)
ASSETS = {"AAA": BARS, "BRK-B": BARS}


class SignedVotes(sp.Experts):
    names = ("signed",)

    def cast(self, bars, revealed):
        return Reports(np.where(bars.quotes[:, [3]] > bars.quotes[:, [0]], 1, -1))


def make_signals(name="score", dates=PRICES.index, **settings):
    values = np.random.default_rng(0).normal(size=len(dates))
    return sp.SignalExperts(pd.DataFrame({name: values}, dates), **settings)


def test_none_and_a_single_panel_need_no_wrapper():
    panel = make_signals()
    assert type(as_panel(None)) is sp.MarketExperts
    assert as_panel(panel) is panel
    assert as_panel([panel]) is panel


@pytest.mark.parametrize("experts", [[], {}, "market", [sp.MarketExperts(), None], {"AAA": PRICES}])
def test_anything_but_panels_is_rejected(experts):
    with pytest.raises(sp.InputError, match="give a panel"):
        as_panel(experts)


def test_a_dict_selects_by_symbol_and_a_single_entry_serves_a_single_asset():
    entry = SignedVotes()
    panel = as_panel({"brk.b": entry})
    assert panel.for_asset("BRK-B", ASSETS) is entry
    assert panel.for_asset("AAA", {"AAA": BARS}) is entry
    for assets in (ASSETS, None):
        with pytest.raises(NoExpertDataError, match="no ticker AAA"):
            panel.for_asset("AAA", assets)


def test_flags_are_known_before_an_asset_is_selected():
    by_asset = {"AAA": SignedVotes(), "BRK-B": sp.SimulatedExperts(n_experts=2)}
    assert as_panel(by_asset).given == ()
    mixed = as_panel([by_asset, sp.MarketExperts()])
    assert mixed.given == OPTIONAL_REPORTS
    assert mixed.uses_future and mixed.reads_ahead and not mixed.is_builtin
    assert not mixed.for_asset("AAA", ASSETS).uses_future
    assert mixed.for_asset("BRK-B", ASSETS).is_builtin


@pytest.mark.parametrize("step", [1, 5])
def test_members_cast_what_they_cast_alone(step):
    market = sp.MarketExperts()
    rounds = np.arange(step - 1, len(PRICES), step)
    alone = market.fresh().cast_rounds(BARS, REVEALED[rounds], rounds)
    mixed = as_panel([market, SignedVotes(), market]).fresh().cast_rounds(BARS, REVEALED[rounds], rounds)
    for actual, expected in zip(mixed, alone, strict=True):
        np.testing.assert_array_equal(actual[:, :26], expected)
        np.testing.assert_array_equal(actual[:, 27:], expected)
    is_green = (PRICES["close"] > PRICES["open"]).to_numpy()[rounds]
    np.testing.assert_array_equal(mixed.vote[:, 26], is_green)
    np.testing.assert_array_equal(mixed.signal[:, 26], 2.0 * is_green - 1)
    assert np.isnan(mixed.prediction[:, 26]).all()


def test_a_member_without_the_asset_is_skipped_and_names_do_not_shift():
    panel = as_panel([{"AAA": make_signals()}, {"AAA": SignedVotes(), "BRK-B": make_signals()}])
    assert panel.for_asset("AAA", ASSETS).names == ("score", "signed")
    partial = panel.for_asset("BRK-B", ASSETS)
    assert partial.names == ("score (2)",)
    assert "Panel 1 has no signals" in partial.notes(BARS)[0]
    with pytest.raises(NoExpertDataError):
        panel.for_asset("CCC", ASSETS)


def test_a_skipped_members_reports_are_still_given():
    panel = as_panel([{"AAA": make_signals()}, SignedVotes()]).for_asset("BRK-B", ASSETS)
    assert panel.fresh().cast(BARS, REVEALED).given == panel.given == OPTIONAL_REPORTS


def test_other_errors_are_not_mistaken_for_a_missing_asset():
    with pytest.raises(sp.InputError, match="preload"):
        as_panel([sp.MarketExperts(), sp.SimulatedExperts()]).for_asset("AAA", None)


def test_signals_outside_the_bars_fail_only_if_no_member_is_left():
    early = make_signals(dates=pd.bdate_range("1980-01-01", periods=30))
    assert "Panel 2 casts no ballots" in as_panel([sp.MarketExperts(), early]).notes(BARS)[0]
    with pytest.raises(NoExpertDataError):
        as_panel([early, early]).notes(BARS)


def test_masks_and_external_values_follow_the_members():
    signals = make_signals(direction=-1)
    panel = as_panel([sp.MarketExperts(), signals, SignedVotes()])
    assert panel.directions()[25:].tolist() == [0, -1, 1]
    assert panel.own_votes()[25:].tolist() == [False, False, True]
    assert panel.get_silence_mask()[25:].tolist() == [False, True, True]
    assert np.flatnonzero(panel.arrivals(BARS).any(axis=0)).tolist() == [26]
    assert np.flatnonzero(np.isfinite(panel.unverified(BARS)).any(axis=0)).tolist() == [26]
    assert as_panel([sp.MarketExperts(), SignedVotes()]).unverified(BARS) is None


def test_leaves_can_be_listed_and_replaced():
    panel = as_panel([{"AAA": sp.MarketExperts(), "BRK-B": sp.MarketExperts()}, sp.MarketExperts()])
    mapped = panel.map_panels(lambda leaf: sp.MarketExperts(bins=leaf.bins + 1))
    assert [leaf.bins for leaf in panel.list_panels()] == [6, 6, 6]
    assert [leaf.bins for leaf in mapped.for_asset("AAA", ASSETS).list_panels()] == [7, 7]


def test_the_raw_signal_is_present_during_the_warm_up_and_is_not_stored():
    panel = make_signals()
    reports = panel.fresh().cast(BARS, REVEALED)
    assert np.isnan(reports.vote[0, 0])
    np.testing.assert_array_equal(reports.signal, panel.frame)
    assert "signal" not in reports.given
    assert Ballots(reports, PRICES.index, panel.names, REVEALED).reports.signal is None
