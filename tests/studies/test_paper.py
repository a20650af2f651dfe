import numpy as np
import pytest

import sp_strategy as sp
from sp_strategy.experiment.theory import build_theory_table, compute_printed_bounds
from tests.markets import random_walk


@pytest.fixture(scope="module")
def result():
    return sp.paper()


def test_surprisingly_popular_surpasses_the_best_expert(result):
    surprising, best = result.table.loc["surprisingly-popular"], result.table.loc["best-expert"]
    assert surprising["mistakes"] < best["mistakes"] / 4
    assert surprising["wealth_ratio"] > best["wealth_ratio"]
    assert result.engine == "backtrader"


def test_only_buy_and_hold_is_not_labelled(result):
    assert list(result.table.index[~result.table["uses_future"]]) == ["buy-and-hold"]
    close = sp.sample_prices()["close"]
    assert result.table.loc["buy-and-hold", "wealth_ratio"] == pytest.approx(
        close.iloc[-1] / close.iloc[-1000]
    )


def test_the_figures_data(result):
    assert result.wrong.sum().tolist() == result.table["mistakes"].tolist()
    chance = result.chance_right.dropna()
    assert set(chance["surprisingly-popular"]) == set(chance["majority:randomized=false"]) == {0, 1}
    assert chance["majority"].between(0.3, 0.9).all()
    assert chance["majority"].mean() == pytest.approx(0.61, abs=0.01)


def test_named_rules_take_the_papers_settings_and_objects_keep_their_own():
    table = sp.paper(
        rules=["weighted-majority", sp.Majority(), "confident-majority:randomized=false"], runs=2
    ).table
    assert table["mistakes"].iloc[0] > 350 > 260 > table["mistakes"].iloc[1:3].max()


def test_runs_repeat_over_seeds(result):
    several = sp.paper(runs=3)
    np.testing.assert_allclose(several.runs.loc[0, "wealth_ratio"], result.table["wealth_ratio"], rtol=1e-9)
    mistakes = several.runs["mistakes"].xs("majority", level="strategy")
    assert several.table.loc["majority", "mistakes_sd"] == pytest.approx(mistakes.std())
    assert mistakes.std() > 0


def test_the_bounds_as_printed():
    bounds = compute_printed_bounds(kappa=0.4, noise=0.1, expert_count=100, round_count=1000)
    expected = [
        (348.01, 361.30),
        (396, 404),
        (371.63, 453.68),
        (np.nan, 404),
        (np.nan, 404),
        (np.nan, 163.216),
    ]
    np.testing.assert_allclose(bounds, expected, atol=0.01)


def test_what_holds_at_the_defaults(result):
    assert result.theory["status"].tolist() == [
        "fails",
        "holds",
        "holds",
        "holds",
        "holds",
        "condition not met",
    ]


def check_theorems(rounds=1000, **settings):
    return build_theory_table(sp.SimulatedExperts(**settings), np.arange(rounds) % 2.0)


def test_theorem_6_holds_with_enough_experts():
    assert check_theorems(rounds=50, n_experts=400).loc[6, "status"] == "holds"


def test_theorem_1_holds_over_a_longer_run_with_more_noise():
    assert check_theorems(5000, noise=0.2, n_experts=20).loc[1, "status"] == "holds"


def test_no_theorem_applies_to_a_table_that_is_not_supportive():
    assert set(check_theorems(rounds=50, table=[[0.1, 0.2], [0.05, 0.65]])["status"]) == {"condition not met"}


STOCKS = {name: random_walk(120, seed) for seed, name in enumerate(["AAA", "BBB", "CCC"])}


def test_a_choice_among_assets_holds_the_chosen_one():
    result = sp.paper(STOCKS, sp.SimulatedExperts(skill=0.99, n_experts=30), sp.Majority(), actions=3)
    growth = np.column_stack([prices["close"].pct_change().iloc[1:] + 1 for prices in STOCKS.values()])
    assert result.table.loc["majority", "mistakes"] == 0
    assert result.wealth.iloc[-1, 0] == pytest.approx(growth.max(axis=1).prod())
    assert result.wealth["buy-and-hold"].iloc[-1] == pytest.approx(growth.prod(axis=0).mean())


def test_each_of_several_stocks_has_its_own_draws_and_learning_rate():
    panel = sp.SimulatedExperts(skill=0.7, n_experts=10)
    three, two = (
        sp.paper(dict(list(STOCKS.items())[:count]), panel, "weighted-majority") for count in (3, 2)
    )
    assert three.stocks.loc[["AAA", "BBB"], "mistakes"].equals(two.stocks["mistakes"])


def test_outcomes_that_cannot_be_simulated_are_refused():
    experts = sp.SimulatedExperts(n_experts=3, table=[[0.3, 0.2], [0.1, 0.4]])
    with pytest.raises(sp.InputError, match="give 0 to 1"):
        experts.ballots([1, 2, 1, 0])
    with pytest.raises(sp.InputError, match="no round has an outcome"):
        build_theory_table(experts, np.full(5, np.nan))
