"""The paper's model, with Lemmas 1 to 5 over seeded random tables."""

import numpy as np
import pytest

import sp_strategy as sp
from sp_strategy import SignalModel


def draw_models(count=200):
    random = np.random.default_rng(0)
    tables = (random.dirichlet(np.ones(2 * random.integers(2, 12))).reshape(2, -1) for _ in range(count))
    # Lemmas 4 and 5 say nothing of a table on which every signal draws the same vote.
    return [model for model in map(SignalModel.from_table, tables) if len(set(model.votes)) == 2]


MODELS = draw_models()


def test_lemma_1_an_expert_is_wrong_less_than_half_the_time():
    assert len(MODELS) > 150
    for model in MODELS:
        assert model.kappa == pytest.approx(model.prior @ (1 - model.vote_shares.diagonal()))
        assert model.kappa < 0.5


def test_lemma_1s_step_for_each_action_needs_more_than_a_supportive_table():
    model = SignalModel.from_table([[0.15, 0.14, 0.14], [0.03, 0.27, 0.27]])
    assert model.supportive
    assert model.vote_shares[0, 0] < 0.5


@pytest.mark.parametrize("noise", [0.05, 0.2])
def test_lemma_2_noise_barely_moves_the_mean_error_rate(noise):
    for model in MODELS[:20]:
        # The same draws with both signs, which cancels the sampling error of first order.
        real = [model.noisy_likelihoods(e, 20_000, np.random.default_rng(1)) for e in (noise, -noise)]
        wrong = model.votes != np.arange(2)[:, None]
        kappa = (np.concatenate(real) * wrong).sum(axis=2).mean(axis=0) @ model.prior
        assert (1 - noise**2) * model.kappa <= kappa <= (1 + noise**2) * model.kappa


def test_lemma_3_the_same_confidences_arise_whichever_action_is_right():
    for model in MODELS:
        seen = model.likelihood[1]
        # A world in which the signals that were seen under "up" are what "down" produces.
        other = SignalModel.from_table(model.posterior * seen / model.posterior[0])
        np.testing.assert_allclose(other.posterior, model.posterior)
        np.testing.assert_allclose(other.likelihood[0], seen)


def test_lemma_4_an_action_gets_more_votes_when_it_is_right():
    for model in MODELS:
        assert (model.vote_shares.diagonal() > model.vote_shares[::-1].diagonal()).all()


def test_lemma_5_every_expert_underestimates_the_right_vote():
    for model in MODELS:
        assert (model.predictions < model.vote_shares.diagonal()).all()


@pytest.mark.parametrize(
    ("skill", "signals", "prior"),
    [(0.61, 10, [0.47, 0.53]), (0.95, 3, [0.3, 0.7]), (0.4, 7, [0.3, 0.35, 0.35])],
)
def test_skill_and_prior_are_met(skill, signals, prior):
    model = SignalModel.with_skill(skill, signals, np.array(prior))
    assert 1 - model.kappa == pytest.approx(skill)
    np.testing.assert_allclose(model.prior, prior)


def test_a_table_whose_misleading_signal_is_the_likeliest_is_not_supportive():
    assert not SignalModel.from_table([[0.1, 0.2], [0.05, 0.65]]).supportive


def test_probabilities_stay_valid_at_any_noise():
    real = MODELS[0].noisy_likelihoods(50.0, 500, np.random.default_rng(0))
    assert real.min() > 0
    np.testing.assert_allclose(real.sum(axis=2), 1)


def test_simulated_ballots_follow_the_table():
    outcome = (np.random.default_rng(0).random(4000) < 0.6).astype(float)
    reports = sp.SimulatedExperts(table=[[3, 2], [1, 4]], noise=0, n_experts=50).ballots(outcome).reports
    assert reports.vote[outcome == 1].mean() == pytest.approx(0.8, abs=0.01)
    assert reports.vote[outcome == 0].mean() == pytest.approx(0.4, abs=0.01)
    up = reports.vote == 1
    np.testing.assert_allclose(reports.confidence, np.where(up, 2 / 3, 3 / 4))
    np.testing.assert_allclose(reports.prediction, np.where(up, 0.4 / 3 + 1.6 / 3, 0.3 + 0.2))
    assert reports.predicted_probability.mean() == pytest.approx(0.51, abs=0.02)


@pytest.mark.parametrize(
    "table", [[[1, 2]], [[1, -1], [1, 1]], [[1, 0], [1, 0]], [["a", "b"], [1, 1]], [[1, 2], [3]]]
)
def test_impossible_tables_are_refused(table):
    with pytest.raises(sp.InputError, match="the table"):
        sp.SimulatedExperts(table=table)
