"""What our own two rules achieve."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

from sp_strategy.checks.rule_checks import sample_ballots
from sp_strategy.core.ballots import Reports
from sp_strategy.experiment.simulated import SimulatedExperts
from sp_strategy.rules import common_prior, track_record
from sp_strategy.rules.registry import as_rule, select_rules
from tests.rules import worlds
from tests.rules.worlds import compute_credit, compute_scores, simulate_voters


def measure_accuracy(rule, ballots, start=0):
    return compute_credit(compute_scores(as_rule(rule), ballots), ballots.outcome)[start:].mean()


def compute_final_weights(ballots):
    weights = np.empty(ballots.reports.vote.shape)
    as_rule("adaptive").fresh(len(ballots.experts)).advance(ballots.reports, ballots.outcome, weights)
    return weights[-1]


def test_closes_the_gap_to_a_judge_who_knows_the_model():
    settings = list(worlds.simulate_paper_model(seed=0))
    judge = sum(compute_credit(scores, ballots.outcome).mean() for ballots, scores in settings)
    popular, pooled, adaptive = (
        sum(measure_accuracy(rule, ballots) for ballots, _ in settings)
        for rule in ("surprisingly-popular", "pooled-evidence", "adaptive")
    )
    assert min(pooled, adaptive) - popular >= 0.9 * (judge - popular)


def test_loses_next_to_nothing_by_learning_on_mixed_tables():
    # Even priors and short runs, where a mistake or two per table is much of the gap.
    settings = list(worlds.simulate_mixed_tables(seed=0, tables=60, rounds=100, priors=(0.5, 0.5)))
    judge = sum(compute_credit(scores, ballots.outcome).mean() for ballots, scores in settings)
    popular, adaptive = (
        sum(measure_accuracy(rule, ballots) for ballots, _ in settings)
        for rule in ("surprisingly-popular", "adaptive")
    )
    assert adaptive - popular >= 0.92 * (judge - popular)


def test_a_common_prior_gives_the_judges_odds_across_blocks_and_absences():
    ballots, judge = next(worlds.simulate_mixed_tables(seed=0, rounds=60, noise=0))
    reports, outcome = ballots.reports, ballots.outcome
    scores, state = np.zeros(60), common_prior.create_state()
    common_prior.blend_scores(
        reports.vote, reports.confidence, reports.predicted_probability, outcome, scores, state
    )
    assert scores[0] == 0  # untested as yet
    np.testing.assert_allclose(scores[40:], judge[40:], atol=0.05)

    pad = partial(np.pad, pad_width=[(0, 0), (0, 2)], constant_values=np.nan)
    padded = Reports(**{name: pad(reports.need(name)) for name in ("vote", *reports.given)})
    running, live = as_rule("adaptive").fresh(len(ballots.experts) + 2), []
    for t in range(60):
        live.append(running.score(padded.take(t)))
        running.learn(padded.take(t), outcome[t])
    np.testing.assert_allclose(live, compute_scores(as_rule("adaptive"), ballots), atol=1e-9)


def test_science_questions(shared):
    panels = worlds.split_panels(pd.read_csv(shared / "data" / "science_questions.csv"))
    shuffles = [panel for seed in range(20) for panel in worlds.shuffle_rounds(panels, seed)]
    assert 500 * np.mean([measure_accuracy("adaptive", panel) for panel in shuffles]) >= 462


def test_planted_market_with_and_without_copies():
    alone, copied = (
        np.mean([measure_accuracy("adaptive", worlds.simulate_planted(s, n)) for s in range(2)])
        for n in (0, 30)
    )
    assert alone >= 0.64 and copied >= alone - 0.02


def test_useless_signals_get_little_weight_and_copies_share_one():
    weights = compute_final_weights(worlds.simulate_planted(0, copies=30))
    useful, useless, copies = weights[1:15], weights[15:30], weights[30:]
    assert useless.mean() < 0.15 * useful.mean()
    assert copies.sum() < 5 * useful.mean()


@pytest.mark.parametrize("world", [worlds.simulate_swapped_voters, worlds.simulate_swapped_signals])
def test_follows_a_swap(world):
    ballots = world(seed=0)
    others = select_rules("all", ballots.reports.given).keys() - {"adaptive"}
    for start in (0, len(ballots) * 3 // 4):
        assert (
            measure_accuracy("adaptive", ballots, start)
            >= max(measure_accuracy(r, ballots, start) for r in others) - 0.02
        )
    weights = compute_final_weights(ballots)
    assert weights[-10:].mean() > 4 * weights[:10].mean()


def test_reverses_experts_who_are_reliably_wrong():
    ballots = simulate_voters(np.full(7, 0.25), seed=0, absent=0.2)
    assert measure_accuracy("adaptive", ballots) > 1 - measure_accuracy("majority", ballots) - 0.02


@pytest.mark.parametrize("base_rate", [0.5, 0.6, 0.15])
def test_with_no_edge_it_forecasts_the_base_rate(base_rate):
    ballots = simulate_voters(np.full(30, 0.5), seed=0, rounds=2000, base_rate=base_rate)
    chance = (1 + compute_scores(as_rule("adaptive"), ballots)) / 2
    assert np.mean((chance - ballots.outcome) ** 2) < ballots.outcome.var() + 0.004
    assert np.abs(chance[500:] - base_rate).mean() < 0.04


def test_without_outcomes_it_is_a_rule_that_needs_none():
    block, _ = sample_ballots(gaps=0)
    unscored = np.full(len(block.vote), np.nan)

    def run_rule(name, reports):
        return as_rule(name).fresh(9).advance(reports, unscored)

    with_predictions = block._replace(predicted_probability=None)
    three = [
        run_rule(name, block) for name in ("surprisingly-popular", "knowledge-weighted", "meta-probability")
    ]
    np.testing.assert_allclose(run_rule("adaptive", block), np.mean(three, axis=0), atol=1e-12)
    np.testing.assert_allclose(run_rule("adaptive", with_predictions), three[0], atol=1e-12)
    np.testing.assert_allclose(
        run_rule("adaptive", Reports(block.vote)), run_rule("majority", block), atol=1e-12
    )
    np.testing.assert_allclose(run_rule("pooled-evidence", block), three[0], atol=1e-12)


def test_scores_compare_across_options():
    outcome = np.random.default_rng(0).integers(0, 4, 600).astype(float)
    choices = SimulatedExperts(n_signals=12, skill=0.3).choices(outcome, tuple("abcd"), pd.RangeIndex(600))
    right = {
        name: np.mean(
            np.argmax([compute_scores(as_rule(name), choices.against_rest(k)) for k in range(4)], 0)
            == outcome
        )
        for name in ("knowledge-weighted", "pooled-evidence", "adaptive")
    }
    assert min(right.values()) > right["knowledge-weighted"] - 0.03 > 0.5


def test_ten_thousand_experts():
    ballots = SimulatedExperts(n_experts=10_000, skill=0.55).ballots(np.arange(60) % 2)
    assert measure_accuracy("adaptive", ballots) == measure_accuracy("pooled-evidence", ballots) == 1


def test_pooled_evidence_against_a_naive_restatement():
    block, outcome = sample_ballots(gaps=0)
    x = np.log(block.probability / (1 - block.probability)).mean(axis=1)
    expected = np.tanh(x / 2)
    for t in range(len(x)):
        falls, rises = (x[:t][outcome[:t] == side] for side in (0, 1))
        if min(len(falls), len(rises)) >= 2:
            means = [np.average(past, weights=np.arange(len(past)) + 1) for past in (falls, rises)]
            squares = [
                len(past) * np.average((past - mean) ** 2, weights=np.arange(len(past)) + 1)
                for past, mean in zip((falls, rises), means, strict=True)
            ]
            spread = np.sqrt((sum(squares) + (means[1] - means[0]) ** 2) / t)
            d = (t * (means[1] - means[0]) / spread + 4) / (t + 4)
            expected[t] = np.tanh(
                (d * (x[t] - np.mean(means)) / spread + np.log(len(rises) / len(falls))) / 2
            )
    scores = as_rule("pooled-evidence").fresh(9).advance(block._replace(prediction=None), outcome)
    np.testing.assert_allclose(scores, expected, atol=1e-9)


def test_a_track_record_nears_fishers_discriminant():
    random = np.random.default_rng(0)
    side = random.choice([-1.0, 1.0], 4000)
    skill, bias, loading = random.uniform(-0.1, 0.3, 30), random.normal(0, 0.3, 30), random.uniform(0, 1, 30)
    signal = (
        np.outer(side, skill) + np.outer(random.normal(size=4000), loading) + random.normal(size=(4000, 30))
    )
    ideal = signal @ np.linalg.solve(np.eye(30) + np.outer(loading, loading), skill)
    panel, experts = track_record.create_sums(1, 30)
    evidence = []
    for report, y in zip(signal + bias, side, strict=True):
        evidence.append(
            track_record.compute_evidence(panel, experts, 0, report, np.mean(report**2), 0.0, np.zeros(30))
        )
        track_record.add_round(panel, experts, 0, report, report.mean(), np.mean(report**2), y, 1.0)
    assert np.corrcoef(evidence[2000:], ideal[2000:])[0, 1] > 0.97
