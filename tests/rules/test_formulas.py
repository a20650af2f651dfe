"""The published rules against naive restatements, and against independent implementations."""

import numpy as np
import pandas as pd
import pytest

from sp_strategy.checks.rule_checks import sample_ballots
from sp_strategy.core.ballots import Reports
from sp_strategy.rules.registry import as_rule
from tests.rules.worlds import compute_scores, pivot_ballots, simulate_voters


def run_rule(name, block, outcome):
    return as_rule(name).fresh(block.vote.shape[1]).advance(block, outcome)


def score_naively(block, outcome, weigh):
    """Scores from `weigh(losses, panel, round)`, given every past expert's and panel's loss."""
    losses, panel, scores = np.zeros((0, block.vote.shape[1])), np.zeros(0), []
    for t, right in enumerate(outcome):
        vote = block.vote[t]
        if np.isnan(vote).all():
            scores.append(np.nan)
            continue
        weights = np.nan_to_num(weigh(losses, panel, block.take(t))) * ~np.isnan(vote)
        y = np.nansum(weights * vote) / weights.sum()
        scores.append(2 * y - 1)
        if not np.isnan(right):
            losses = np.vstack([losses, np.abs(np.where(np.isnan(vote), y, vote) - right)])
            panel = np.append(panel, abs(y - right))
    return scores


def weigh_tuned_majority(losses, panel, ballots):
    eta = min(0.5, np.sqrt(np.log(9) / (len(losses) + 1)))
    return (1 - eta) ** losses.sum(axis=0)


def weigh_fixed_share(losses, panel, ballots):
    w = np.ones(9) / 9
    for loss in losses:
        u = w * np.exp(-0.5 * loss)
        w = 0.02 / 9 + 0.98 * u / u.sum()
    return w


def weigh_ml_poly(losses, panel, ballots):
    r = panel[:, None] - losses
    total = r.sum(axis=0)
    if not (total[~np.isnan(ballots.vote)] > 1e-12).any():
        return np.ones(9)
    return np.maximum(total, 0) / ((r**2).max() + (r**2).sum(axis=0))


def weigh_boa(losses, panel, ballots):
    if not len(losses):
        return np.ones(9)
    r = panel[:, None] - losses
    e = (2.2 * (r**2).cumsum(axis=0)) ** -0.5
    return e[-1] * np.exp(e[-1] * (r - e * r**2).sum(axis=0))


WEIGHTS = {
    "majority": lambda losses, panel, ballots: np.ones(9),
    "confident-majority": lambda losses, panel, ballots: ballots.confidence,
    "weighted-majority": weigh_tuned_majority,
    "weighted-majority:eta=0.2": lambda losses, panel, ballots: 0.8 ** losses.sum(axis=0),
    "weighted-confident-majority": lambda *past: past[2].confidence * weigh_tuned_majority(*past),
    "fixed-share": weigh_fixed_share,
    "ml-poly": weigh_ml_poly,
    "boa": weigh_boa,
}


@pytest.fixture
def sparse_ballots():
    """Ballots with gaps, after a first round in which everybody votes."""
    (block, outcome), (full, first) = sample_ballots(150, seed=3), sample_ballots(1, gaps=0)
    assert 0 < full.vote.sum() < 9
    return Reports(*np.concatenate([np.array(full[:5]), np.array(block[:5])], axis=1)), np.append(
        first, outcome
    )


@pytest.mark.parametrize("name", WEIGHTS)
def test_weighted_votes(name, sparse_ballots):
    np.testing.assert_allclose(
        run_rule(name, *sparse_ballots), score_naively(*sparse_ballots, WEIGHTS[name]), atol=1e-9
    )


def test_boa_gives_a_newcomer_the_mean_weight():
    rule = as_rule("boa").fresh(4)
    rule.advance(Reports(np.array([[1, 0, 1, np.nan], [0, 0, 1, np.nan]])), np.ones(2))
    weights = rule.weights(Reports(np.ones(4)))
    assert weights[3] == pytest.approx(weights[:3].mean())


@pytest.mark.parametrize(
    ("name", "eta"), [("surprisingly-popular", 0), ("weighted-surprisingly-popular", 0.1)]
)
def test_surprisingly_popular(name, eta, sparse_ballots):
    block, outcome = sparse_ballots
    w, expected = np.ones(9), np.full(len(outcome), np.nan)
    for t, (vote, prediction) in enumerate(zip(block.vote, block.prediction, strict=True)):
        is_present = ~np.isnan(vote + prediction)
        if is_present.any():
            share = vote[is_present].mean()
            expected[t] = share - np.average(prediction[is_present], weights=w[is_present])
            w += (
                eta
                * is_present
                * ((outcome[t] == 1) * (prediction < share) + (outcome[t] == 0) * (prediction > share))
            )
    np.testing.assert_allclose(run_rule(name, block, outcome), expected, atol=1e-9)


def pool_by_knowledge(p, m):
    j = len(p)
    if j < 5:
        return p.mean()
    (b, _), (rss,), *_ = np.polyfit(p, m, 1, full=True)
    k = (j - 1) / j
    g, h = 1 / j + k * b, k**2 * rss / (j * (j - 4) * p.var())
    return p.mean() + g * k * (p.mean() - m.mean()) / (g**2 + h)


PROBABILITIES = {
    "surprisingly-confident": lambda p, m: (1 + p.mean() - m.mean()) / 2,
    "minimal-pivoting": lambda p, m: 2 * p.mean() - m.mean(),
    "meta-probability": lambda p, m: np.average(p, weights=np.abs(p - m)),
    "knowledge-weighted": pool_by_knowledge,
}


@pytest.mark.parametrize("name", PROBABILITIES)
def test_meta_predictions(name, sparse_ballots):
    block, outcome = sparse_ballots
    expected = np.full(len(outcome), np.nan)
    for t, (p, m) in enumerate(zip(block.probability, block.predicted_probability, strict=True)):
        is_present = ~np.isnan(p + m)
        if is_present.any():
            expected[t] = 2 * np.clip(PROBABILITIES[name](p[is_present], m[is_present]), 0, 1) - 1
    np.testing.assert_allclose(run_rule(name, block, outcome), expected, atol=1e-9)


def score_adahedge_naively(vote, outcome):
    """Figure 1 of de Rooij et al., which takes the mix loss from the totals before and after."""

    def mix(eta, total):
        w = (total == total.min()) * 1.0 if np.isinf(eta) else np.exp(-eta * (total - total.min()))
        return w / w.sum(), total.min() - np.log(w.mean()) / eta

    total, gap, scores = np.zeros(vote.shape[1]), 0.0, []
    for votes, right in zip(vote, outcome, strict=True):
        eta = np.log(len(votes)) / gap if gap else np.inf
        w, before = mix(eta, total)
        scores.append(2 * w @ votes - 1)
        total = total + np.abs(votes - right)
        gap += max(w @ np.abs(votes - right) - (mix(eta, total)[1] - before), 0) if np.ptp(votes) else 0
    return scores


@pytest.mark.parametrize("skill", [np.full(2, 0.5), np.linspace(0.3, 0.8, 12), np.full(40, 0.9)], ids=len)
def test_adahedge_and_its_regret_bound(skill):
    ballots = simulate_voters(skill, seed=1, rounds=600)
    vote, outcome = ballots.reports.vote, ballots.outcome
    scores = compute_scores(as_rule("adahedge"), ballots)
    np.testing.assert_allclose(scores, score_adahedge_naively(vote, outcome), atol=1e-9)
    best, log_n = np.abs(vote - outcome[:, None]).sum(axis=0).min(), np.log(len(skill))
    regret = np.abs((1 + scores) / 2 - outcome).sum() - best
    assert regret <= 2 * np.sqrt(best * (600 - best) / 600 * log_n) + 16 / 3 * log_n + 2


@pytest.mark.parametrize(
    ("ballots", "scores"),
    [
        ("reference/paper_rules_ballots.csv", "paper_rules_scores.csv"),
        ("reference/online_rules_ballots.csv", "online_rules_scores.csv"),
        ("data/science_questions.csv", "science_questions_scores.csv"),
    ],
)
def test_independent_implementations(shared, ballots, scores):
    panel = pivot_ballots(pd.read_csv(shared / ballots))
    for name, expected in pd.read_csv(shared / "reference" / scores, index_col="round").items():
        rule = as_rule(f"{name}:eta=0.1" if name.startswith("weighted") else name)
        np.testing.assert_allclose(compute_scores(rule, panel), expected, rtol=0, atol=1e-9, err_msg=name)
