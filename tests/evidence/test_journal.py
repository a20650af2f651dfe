import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import sp_strategy as sp
from tests.evidence import scenarios
from tests.markets import random_walk

DAYS = scenarios.DAYS[:600]
RANDOM = np.random.default_rng(4)
PRICES = scenarios.simulate_walk(RANDOM, dates=DAYS)
IDEAS = dict(scenarios.draw_ideas(RANDOM, 12, DAYS).items())


def try_idea(journal, index, **options):
    return sp.backtest_targets(PRICES, IDEAS[f"idea {index}"], journal=journal, **options)


def test_named_targets_get_a_row_each_and_one_verdict():
    result = sp.backtest_targets(PRICES, IDEAS)
    assert list(result.table.index) == [*IDEAS, "buy-and-hold"] and result.verdict.tried == 12
    alone = sp.backtest_targets(PRICES, IDEAS[result.verdict.strategy])
    np.testing.assert_array_equal(alone.wealth["targets"], result.wealth[result.verdict.strategy])
    assert result.verdict.p_value > 3 * alone.verdict.p_value


def test_a_dict_by_asset_or_by_date_is_one_strategy():
    prices = pd.DataFrame({"A": PRICES["close"], "B": PRICES["close"] ** 2})
    by_asset = {"A": pd.Series(0.5, DAYS), "B": pd.Series(0.25, DAYS)}
    for targets in (by_asset, {"A": "50%", "B": 0.25}, {str(DAYS[0].date()): {"A": 0.5, "B": 0.25}}):
        assert sp.backtest_targets(prices, targets).targets("targets").iloc[0].tolist() == [0.5, 0.25]
    named = sp.backtest_targets(prices, {"half": {"A": 0.5}, "all": {"A": 1}})
    assert named.candidates == ["half", "all"]


@pytest.mark.parametrize(
    ("targets", "message"),
    [
        ({}, "empty"),
        ({"buy-and-hold": IDEAS["idea 0"]}, "another row"),
        ({"a": IDEAS["idea 0"], "b": [1, 0]}, "^b: "),
    ],
)
def test_bad_named_targets_are_refused(targets, message):
    with pytest.raises(sp.InputError, match=message):
        sp.backtest_targets(PRICES, targets)


def test_separate_calls_with_a_journal_count_as_one_search(tmp_path):
    together = sp.backtest_targets(PRICES, IDEAS).verdict
    with ThreadPoolExecutor(4) as executor:  # No verdict is read, and the calls overlap.
        list(executor.map(lambda index: try_idea(tmp_path, index), [*range(12), *range(12)]))
    verdict = try_idea(tmp_path, together.strategy.split()[1]).verdict
    assert verdict.tried == len(sp.read_journal(tmp_path)) == 12
    assert verdict.p_value == pytest.approx(together.p_value, abs=0.02)


def test_a_rerun_counts_once_on_any_engine_or_span(tmp_path):
    first = try_idea(tmp_path, 0).verdict
    assert first == try_idea(None, 0).verdict == try_idea(tmp_path, 0).verdict
    assert try_idea(tmp_path, 0, engine="backtrader").verdict.tried == 1
    assert len(list(tmp_path.iterdir())) == 1
    assert try_idea(tmp_path, 0, start=DAYS[50], end=DAYS[500]).verdict.tried == 1
    assert try_idea(tmp_path, 0, fee_bps=10).verdict.tried == 2
    assert sp.read_journal(tmp_path)[["start", "bars"]].to_numpy().tolist() == [[DAYS[0], 600]] * 2


def test_only_strategies_on_overlapping_dates_count(tmp_path):
    try_idea(tmp_path, 0, end=DAYS[200])
    try_idea(tmp_path, 1, end=DAYS[400])
    sp.backtest_targets(PRICES[::5], IDEAS["idea 2"][::5], journal=tmp_path)
    sp.backtest_targets(PRICES.reset_index(drop=True), IDEAS["idea 3"].to_numpy(), journal=tmp_path)
    assert try_idea(tmp_path, 4, start=DAYS[300]).verdict.tried == 3


def test_compare_writes_its_rules_and_a_simulation_writes_nothing(tmp_path):
    sp.compare(random_walk(), sp.SimulatedExperts(n_experts=5), "majority", engine="fast", journal=tmp_path)
    assert sp.read_journal(tmp_path).empty
    sp.compare(random_walk(), rules=["majority", "adaptive"], engine="fast", journal=tmp_path)
    assert list(sp.read_journal(tmp_path).index) == ["majority", "adaptive"]


def test_an_unfinished_file_is_ignored_and_a_damaged_or_newer_one_is_named(tmp_path):
    try_idea(tmp_path, 0)
    (tmp_path / ".unfinished.npz").write_bytes(b"PK")
    assert try_idea(tmp_path, 1).verdict.tried == 2
    (tmp_path / "trials-0.npz").write_bytes(b"PK")
    with pytest.raises(sp.InputError, match=r"trials-0\.npz is damaged"):
        try_idea(tmp_path, 2)
    np.savez(tmp_path / "trials-0.npz", version=2)
    with pytest.raises(sp.InputError, match="version 2; upgrade"):
        sp.read_journal(tmp_path)
    with pytest.raises(sp.InputError, match="give a directory"):
        try_idea(tmp_path / "trials-0.npz", 2)


def test_a_journal_of_format_version_1_opens(tmp_path):
    shutil.copytree(Path(__file__).parent / "journal-v1", tmp_path, dirs_exist_ok=True)
    assert list(sp.read_journal(tmp_path).index) == ["idea 0"]
    assert (
        sp.backtest_targets(PRICES[:100], {"idea 0": IDEAS["idea 0"][:100]}, journal=tmp_path).verdict.tried
        == 1
    )
    assert try_idea(tmp_path, 1).verdict.tried == 2
