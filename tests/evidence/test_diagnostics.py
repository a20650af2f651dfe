import time

import numpy as np
import pandas as pd
import pytest

import sp_strategy as sp
from sp_strategy.evidence import diagnostics
from tests.edges import edge_market
from tests.markets import planted_market, random_walk

PRICES = random_walk(800)


def compare_votes(votes, rule="weighted-majority"):
    experts = sp.SignalExperts(pd.DataFrame(votes, PRICES.index).astype(float), face_value=True)
    return sp.compare(PRICES, experts, rule, engine="fast")


def draw_votes(columns):
    return np.random.default_rng(0).random((800, columns)) < 0.5


def test_leaving_one_out_finds_who_carries_the_result_and_equals_a_real_rerun():
    votes = pd.DataFrame(draw_votes(5), PRICES.index, list("abcde"))
    votes["c"] = planted_market(800, shift=0.4)[1]["s0"] > 0
    result = compare_votes(votes).diagnostics()
    assert result.table.index[0] == "c" and "c foretells" in str(result)
    rerun = compare_votes(votes.drop(columns="c")).table.loc["weighted-majority", "wealth_ratio"]
    assert result.table.loc["c", "wealth_without"] == pytest.approx(rerun)


def test_copies_are_redundant_and_count_once():
    votes = np.tile(draw_votes(4), 3)
    votes[:, 8:] = ~votes[:, 8:]
    result = compare_votes(votes, "majority").diagnostics()
    assert result.effective_experts == pytest.approx(4, abs=0.1)
    assert sorted(result.table.index[~result.table["redundant"]]) == ["0", "1", "2", "3"]
    assert result.table.loc["8", ["most_like", "correlation"]].tolist() == ["0", pytest.approx(-1)]


def test_unrelated_experts_count_in_full():
    result = compare_votes(draw_votes(90), "majority").diagnostics()
    assert result.effective_experts == pytest.approx(90, rel=0.03)
    assert not result.table["redundant"].any()


def test_learning_experts_are_as_independent_as_their_signals():
    prices, signals = planted_market(800)
    signals = signals.assign(twin=np.exp(signals["s20"])).reindex(columns=["empty", *signals, "twin"])
    result = sp.compare(prices, sp.SignalExperts(signals), "majority", engine="fast").diagnostics()
    assert result.effective_experts == pytest.approx(31**2 / 33, rel=0.03)
    assert result.table.loc[result.table["redundant"], "most_like"].to_dict() == {"twin": "s20"}


def test_recorded_experts_are_as_independent_as_their_votes():
    votes = pd.DataFrame(np.tile(draw_votes(3), 2).astype(int), PRICES.index.rename("round"))
    ballots = votes.reset_index().melt("round", var_name="expert", value_name="vote")
    result = sp.compare(PRICES, sp.RecordedExperts(ballots), "majority", engine="fast").diagnostics()
    assert result.effective_experts == pytest.approx(3, abs=0.1)


def test_a_large_panel_is_examined_in_part_and_says_so(monkeypatch):
    monkeypatch.setattr(diagnostics, "_MAX_EXPERTS", 20)
    monkeypatch.setattr(diagnostics, "_MAX_RERUN_BALLOTS", 800 * 50 * 3)
    result = compare_votes(draw_votes(50)).diagnostics()
    assert result.table[["mean_weight", "wealth_without", "redundant"]].count().tolist() == [50, 3, 20]
    assert "20 experts with the most weight, of 50" in str(result)


def test_a_lone_expert():
    result = compare_votes(draw_votes(1)).diagnostics()
    assert result.effective_experts == 1 and result.table["wealth_without"].tolist() == [1]


@pytest.mark.parametrize(("kind", "named"), [("noise", ()), ("sparse", ("s0",))])
def test_only_those_who_clear_chance_are_named(kind, named):
    prices, signals = edge_market(kind, 0)
    assert (
        sp.compare(prices, sp.SignalExperts(signals), "expected-return", engine="fast").diagnostics().named
        == named
    )


def test_threads_change_nothing(monkeypatch):
    prices, cast = {f"S{seed}": random_walk(400 + seed, seed) for seed in range(4)}, sp.MarketExperts.cast

    def slow_on_the_first(self, bars, revealed):
        time.sleep(0.05 * (len(revealed) == 400))
        return cast(self, bars, revealed)

    monkeypatch.setattr(sp.MarketExperts, "cast", slow_on_the_first)
    threaded = sp.compare(prices, rules="expected-return").diagnostics().table
    monkeypatch.setattr("sp_strategy.pipeline.scoring._MIN_THREADED_BALLOTS", np.inf)
    alone = sp.compare(prices, rules="expected-return").diagnostics().table
    # A vectorised sum's last bit depends on whether small arrays lie next to each other in memory.
    np.testing.assert_allclose(threaded.pop("wealth_without"), alone.pop("wealth_without"), rtol=1e-14)
    pd.testing.assert_frame_equal(threaded, alone, check_exact=True)


def test_the_t_quantile_is_exact_far_in_the_tail():
    tail = 1e-6  # With 2 degrees of freedom, the quantile has a closed form.
    expected = (1 - 2 * tail) / np.sqrt(2 * tail * (1 - tail))
    assert diagnostics.compute_t_quantile(tail, 2) == pytest.approx(expected)
