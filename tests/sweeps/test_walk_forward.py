import numpy as np
import pandas as pd
import pytest

import sp_strategy as sp
from sp_strategy.evidence.verdict import EdgeTest
from sp_strategy.execution.metrics import METRICS
from tests.markets import planted_market, random_walk
from tests.sweeps.grids import GRID, RULES

PRICES = random_walk(300, seed=3)


def run_sweep(prices, **arguments):
    return sp.sweep(prices, rules=RULES, grid=GRID, select_every=60, **arguments)


@pytest.mark.parametrize("by", ["wealth_ratio", "sharpe"])
def test_picks_and_their_result_match_backtests_of_the_cut_data(by):
    result = run_sweep(PRICES, select_by=by, start=PRICES.index[30])
    traded = PRICES.iloc[30:]
    assert result.picks["cell"].nunique() > 4  # some terms switch cells
    for (fill, fee), cells in result.table.groupby(["fill", "fee_bps"]):
        terms, same_terms = {"fill": fill, "fee_bps": fee}, f"fill == '{fill}' and fee_bps == {fee}"
        positions = pd.DataFrame({cell: result.positions(cell) for cell in cells.index})
        picks, stitched = result.picks.query(same_terms)["cell"], positions.iloc[60:, 0].copy()
        assert picks.index.equals(traded.index[60::60])
        for date, cell in picks.items():
            assert cell == sp.backtest_positions(traded[:date], positions[:date], **terms)[by].idxmax()
            stitched[date:] = positions.loc[date:, cell]
        columns = np.column_stack([stitched, positions[cells[by].idxmax()].iloc[60:], np.ones(len(stitched))])
        expected = sp.backtest_positions(traded.iloc[60:], columns, **terms)
        rows = result.walk_forward.query(same_terms)
        np.testing.assert_array_equal(rows[list(METRICS)], expected[list(METRICS)])
        assert rows["cell"].tolist() == [pd.NA, cells[by].idxmax(), pd.NA]
        assert rows["uses_future"].tolist() == [False, True, False]


@pytest.mark.parametrize("portfolio", ["top:n=2", "optimal"])
def test_following_one_cell_earns_what_that_cell_earned_from_the_first_pick(portfolio):
    prices = {name: random_walk(200, seed) for seed, name in enumerate("abcd")}
    options = {"rules": "expected-return", "portfolio": portfolio, "fill": "close", "fee_bps": 0}
    result = sp.sweep(prices, select_every=60, rebalance=4, **options)
    wealth = sp.compare(prices, rebalance=4, **options).wealth.iloc[60:, 0]
    assert wealth.nunique() > 50
    np.testing.assert_allclose(result.wealth["walk-forward"], wealth / wealth.iloc[0], rtol=1e-9)
    later = sp.compare(prices, rebalance=4, start=wealth.index[0], **options).table
    assert result.walk_forward["accuracy"].iloc[0] == later["accuracy"].iloc[0]
    assert result.walk_forward["wealth_ratio"].iloc[2] == later.loc["buy-and-hold", "wealth_ratio"]


def test_later_bars_change_no_earlier_pick():
    picks, last = run_sweep(PRICES).picks, PRICES.index[180]
    altered = pd.concat([PRICES.iloc[:181], random_walk(300, seed=4).iloc[181:]])
    for prices in (altered, PRICES.iloc[:182]):
        other = run_sweep(prices).picks
        pd.testing.assert_frame_equal(other[other.index <= last], picks[picks.index <= last])
        assert not other.equals(picks)


def test_too_few_bars_give_a_note_and_no_picks():
    result = sp.sweep(PRICES.iloc[:100], rules="majority")
    assert result.picks.empty
    assert result.walk_forward.empty
    assert any("lower select_every" in note for note in result.notes)
    assert repr(result).endswith(result.verdict.sentence)


def test_the_verdict_covers_every_cell_under_its_own_costs():
    prices, signals = planted_market(400, shift=0.05)
    experts, grid = sp.SignalExperts(signals), {"band": [0, 0.5, 1], "fee_bps": [1, 10]}
    result, test = sp.sweep(prices, experts, ["majority", "boa"], grid), EdgeTest()
    for cell, row in result.table.iterrows():
        alone = sp.compare(prices, experts, row.strategy, band=row.band, fee_bps=row.fee_bps, engine="fast")
        evidence = alone.evidence.loc[row.strategy]
        np.testing.assert_allclose(row[evidence.index].astype(float), evidence, rtol=1e-8)
        returns = alone.wealth.pct_change().iloc[1:]
        test.add(
            returns[[row.strategy]],
            returns["buy-and-hold"],
            alone.positions[[row.strategy]][:-1],
            [result.name_of(cell)],
        )
    assert result.verdict.sentence == test.verdict("cell", "cells").sentence
    assert result.verdict.tried == 12


def test_an_edge_is_found_and_named_but_a_leak_gets_no_verdict():
    prices, signals = planted_market(1000, shift=0.2)
    arguments = {"rules": "pooled-evidence", "grid": {"band": [0, 0.5]}}
    verdict = sp.sweep(prices, sp.SignalExperts(signals), **arguments).verdict
    assert verdict.edge
    assert "(pooled-evidence, band=" in verdict.sentence
    leaking = sp.SignalExperts(signals.assign(tomorrow=prices["close"].diff().shift(-1)))
    refused = sp.sweep(prices, leaking, **arguments).verdict
    assert refused.p_value is None
    assert "'tomorrow'" in refused.sentence
