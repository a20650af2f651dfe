"""Choice among m actions."""

import numpy as np
import pandas as pd
import pytest

import sp_strategy as sp
from sp_strategy.rules.registry import RULES
from tests.markets import random_walk

ROUNDS = pd.RangeIndex(300)
STOCKS = {name: random_walk(300, seed) for seed, name in enumerate("abcde")}


def outcomes(actions):
    return np.random.default_rng(0).integers(0, actions, 300).astype(float)


@pytest.mark.parametrize(
    "rule",
    [
        *sorted(RULES.keys() - {"expected-return"}),
        "majority:randomized=true",
        "weighted-confident-majority:randomized=true",
    ],
)
def test_two_options_give_the_binary_decisions(rule):
    experts = sp.SimulatedExperts(n_experts=12, seed=3)
    binary = sp.aggregate(experts.ballots(outcomes(2)), rule)
    general = sp.aggregate(experts.choices(outcomes(2), ("fall", "rise"), ROUNDS), rule)
    assert (general["decision"] == "rise").astype(int).tolist() == binary["decision"].tolist()


def test_surprisingly_popular_takes_the_option_that_most_exceeds_its_prediction():
    ballots = sp.SimulatedExperts(n_experts=15).choices(outcomes(4), tuple("wxyz"), ROUNDS)
    surprise = (ballots.vote[:, :, None] == np.arange(4)).mean(axis=1) - ballots.prediction.mean(axis=1)
    assert sp.aggregate(ballots, "surprisingly-popular")["decision"].tolist() == [
        "wxyz"[k] for k in surprise.argmax(axis=1)
    ]


def test_a_randomised_majority_draws_in_proportion_to_the_votes():
    rows = [(r, expert, vote) for r in range(4000) for expert, vote in enumerate("aaaaabbbcc")]
    decisions = sp.aggregate(
        pd.DataFrame(rows, columns=["round", "expert", "vote"]), "majority:randomized=true"
    )["decision"]
    assert decisions.value_counts(normalize=True).to_dict() == pytest.approx(
        {"a": 0.5, "b": 0.3, "c": 0.2}, abs=0.025
    )


@pytest.mark.parametrize("actions", [2, 3, 5])
def test_the_paper_among_assets(actions):
    fast, slow = (sp.paper(STOCKS, actions=actions, engine=engine) for engine in ("fast", "backtrader"))
    pd.testing.assert_frame_equal(fast.table, slow.table, rtol=1e-9)
    table = fast.table
    assert table.loc["surprisingly-popular", "mistakes"] < table.loc["best-expert", "mistakes"] / 4
    growth = (
        pd.DataFrame({name: STOCKS[name]["close"] for name in list(STOCKS)[:actions]}).pct_change()[1:] + 1
    )
    assert table.loc["buy-and-hold", "wealth_ratio"] == pytest.approx(growth.prod().mean())
    assert (
        growth.max(axis=1).prod() * 0.7
        < table.loc["adaptive", "wealth_ratio"]
        <= growth.max(axis=1).prod() * (1 + 1e-9)
    )


def test_more_actions_than_assets():
    with pytest.raises(sp.InputError, match="6 actions need as many assets"):
        sp.paper(STOCKS, actions=6)
