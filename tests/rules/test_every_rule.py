"""The generic checks, over every registered rule."""

import pickle

import numpy as np
import pytest

import sp_strategy as sp
from sp_strategy.checks.rule_checks import CHECKS, sample_ballots, survives_a_long_run
from sp_strategy.core.ballots import Reports
from sp_strategy.core.errors import InputError
from sp_strategy.rules.decisions import compute_decisions
from sp_strategy.rules.registry import RULES, as_rule
from tests.rules.worlds import compute_credit

WITH_PARAMETERS = ["weighted-majority:eta=0.5", "fixed-share:eta=5,alpha=0", "majority:randomized=true"]


@pytest.fixture(params=[*RULES, *WITH_PARAMETERS])
def rule(request):
    return as_rule(request.param)


def run_rule(rule, block, outcome, weights=None):
    return rule.fresh(block.vote.shape[1]).advance(block, outcome, weights)


@pytest.mark.parametrize("check", CHECKS, ids=lambda check: check.__name__)
def test_passes(rule, check):
    assert check(rule), check.__doc__


def test_a_million_rounds(rule):
    assert survives_a_long_run(rule, 1_000_000)


def skip_move_rules(rule):
    if isinstance(rule, sp.MoveRule):
        pytest.skip("it expects a drift up, and is made blind to order by the experts' names")


def test_swapping_up_and_down_negates_the_score(rule):
    skip_move_rules(rule)
    block, outcome = sample_ballots(400)
    flipped = Reports(1 - block.vote, block.confidence, 1 - block.prediction, 1 - block.predicted_probability)
    np.testing.assert_allclose(
        run_rule(rule, flipped, 1 - outcome), -run_rule(rule, block, outcome), atol=1e-9
    )


def test_the_order_of_experts_does_not_matter(rule):
    skip_move_rules(rule)
    block, outcome = sample_ballots()
    reordered = block.of_experts(np.random.default_rng(0).permutation(9))
    np.testing.assert_allclose(run_rule(rule, reordered, outcome), run_rule(rule, block, outcome), atol=1e-9)


def test_score_and_learn_equal_advance(rule):
    block, outcome = sample_ballots(40, gaps=0)
    running, scores, weights = rule.fresh(9), [], np.empty((40, 9))
    expected = run_rule(rule, block, outcome, weights)
    for t in range(40):
        scores.append(running.score(block.take(t)))
        np.testing.assert_allclose(running.weights(block.take(t)), weights[t])
        running.learn(block.take(t), outcome[t])
    np.testing.assert_allclose(scores, expected, atol=1e-12)


def test_absent_experts_have_no_weight(rule):
    block, outcome = sample_ballots()
    weights = np.full(block.vote.shape, np.nan)
    run_rule(rule, block, outcome, weights)
    assert (weights[np.isnan(block.vote)] == 0).all() and (weights >= 0).all()


@pytest.mark.parametrize(
    "name", ["weighted-majority", "fixed-share", "ml-poly", "boa", "adahedge", "adaptive"]
)
def test_a_late_joiner_who_is_always_wrong_costs_little(name):
    rule = as_rule(name)
    block, outcome = sample_ballots(800, gaps=0)
    without = np.array(block[:5])
    without[:, :, -1] = np.nan
    joined = without.copy()
    joined[:, 500:, -1] = np.array(block[:5])[:, 500:, -1]
    joined[0, 500:, -1] = 1 - outcome[500:]
    before, after = (
        compute_credit(run_rule(rule, Reports(*v), outcome), outcome)[500:].mean() for v in (without, joined)
    )
    assert after > before - 0.04


@pytest.mark.parametrize("n_experts", [1, 2, 300])
@pytest.mark.parametrize("confidence", [0.5, 1.0])
def test_a_panel_that_never_varies_still_gets_scores(rule, n_experts, confidence):
    block = Reports(*[np.full((60, n_experts), value) for value in (1.0, confidence, 1.0, confidence)])
    for outcome in (np.ones(60), np.zeros(60), np.arange(60.0) % 2):
        assert (np.abs(run_rule(rule, block, outcome)) <= 1).all()


def test_pickles_by_name_and_decides_the_same(rule):
    block, outcome = sample_ballots()
    copy = pickle.loads(pickle.dumps(rule))
    assert copy == rule
    first, second = (compute_decisions(run_rule(each, block, outcome), each) for each in (rule, copy))
    assert first.tolist() == second.tolist()


@pytest.mark.parametrize("name", [name for name, kind in RULES.items() if kind.needs])
def test_says_which_report_it_lacks(name):
    block, outcome = sample_ballots()
    for needed in RULES[name].needs:
        with pytest.raises(InputError, match=needed):
            run_rule(as_rule(name), block._replace(**{needed: None}), outcome)
