"""Seeded panels on which rules are tested and compared."""

from itertools import product

import numpy as np
import pandas as pd

from sp_strategy.core.ballots import Ballots, Reports
from sp_strategy.experiment.simulated import SimulatedExperts
from sp_strategy.experts.signals import SignalExperts
from sp_strategy.rules.decisions import TIE_TOLERANCE
from tests.markets import create_runner, planted_market


def create_ballots(reports, outcome):
    rounds, experts = reports.vote.shape
    return Ballots(reports, pd.RangeIndex(rounds), tuple(map(str, range(experts))), outcome)


def compute_scores(rule, ballots):
    return rule.fresh(len(ballots.experts)).advance(ballots.reports, ballots.outcome)


def compute_credit(scores, outcome):
    """For each scored round: 1 if right, 0 if wrong, a half for a tie or no ballots."""
    side = np.where(np.abs(scores) > TIE_TOLERANCE, np.sign(scores), 0)
    return (0.5 + side * (outcome - 0.5))[~np.isnan(outcome)]


def simulate_paper_model(seed, rounds=1000):
    """36 settings of the paper's model, each with the scores of a judge who sees model and signals."""
    random = np.random.default_rng([seed, 2])
    for shape, strength, n_experts in product(
        ("symmetric", "lopsided", "random"), (0.08, 0.2, 0.5), (20, 50, 100, 400)
    ):
        prior, table = _create_table(shape, strength, random)
        yield _simulate_with_judge(prior, table, n_experts, rounds, random)


def simulate_mixed_tables(seed, tables=40, rounds=1000, priors=(0.3, 0.7), noise=0.05):
    """As `simulate_paper_model`, on tables whose likelihoods mix a shared draw with a little of their own."""
    random = np.random.default_rng([seed, 6])
    for _ in range(tables):
        ones = np.ones(random.integers(3, 14))
        mixing_weight = random.uniform(0.08, 0.3)
        prior = random.uniform(*priors)
        likelihood = (1 - mixing_weight) * random.dirichlet(3 * ones) + mixing_weight * random.dirichlet(
            ones, 2
        )
        table = [[1 - prior], [prior]] * likelihood
        yield _simulate_with_judge(prior, table, int(random.integers(25, 251)), rounds, random, noise)


def _simulate_with_judge(prior, table, n_experts, rounds, random, noise=0.05):
    outcome = (random.random(rounds) < prior).astype(float)
    experts = SimulatedExperts(
        n_experts=n_experts, table=table, noise=noise, seed=int(random.integers(2**31))
    )
    _, likelihoods, signals = experts.draw(outcome)
    evidence = np.log(likelihoods[:, 1] / likelihoods[:, 0])[np.arange(n_experts), signals]
    return experts.ballots(outcome), np.tanh((evidence.sum(axis=1) + np.log(prior / (1 - prior))) / 2)


def _create_table(shape, strength, random):
    """The chance of up, and a joint table whose log likelihood ratios spread by about twice `strength`."""
    if shape == "symmetric":
        prior, common, tilt = 0.5, np.ones(10), np.linspace(-1, 1, 10)
    elif shape == "lopsided":
        prior, common, tilt = random.choice([0.3, 0.4, 0.6, 0.7]), np.geomspace(4, 1, 10), np.arange(10) ** 2
    else:
        prior, common, tilt = (
            random.uniform(0.35, 0.65),
            random.dirichlet(np.full(10, 2)),
            random.normal(size=10),
        )
    tilt = tilt - np.average(tilt, weights=common)
    tilt *= strength / np.sqrt(np.average(tilt**2, weights=common))
    likelihood = common * np.exp([-tilt, tilt])
    return prior, [[1 - prior], [prior]] * likelihood / likelihood.sum(axis=1, keepdims=True)


def simulate_planted(seed, copies=0, of="s0", shift=0.12, bars=5000):
    """Learning experts on the planted market, joined by near-copies of one signal."""
    prices, signals = planted_market(bars, seed, shift)
    noise = 0.1 * np.random.default_rng([seed, 3]).standard_normal((bars, copies))
    near_copies = pd.DataFrame(signals[[of]].to_numpy() + noise, index=signals.index).add_prefix("copy")
    return create_runner(SignalExperts(signals.join(near_copies)), prices, fill="close").get_ballots()


def simulate_voters(skill, seed, rounds=1000, base_rate=0.5, absent=0.0):
    """Votes alone, right with probability `skill`: one per expert, or rounds x experts."""
    random = np.random.default_rng([seed, 4])
    outcome = (random.random(rounds) < base_rate).astype(float)
    right = random.random((rounds, np.shape(skill)[-1])) < skill
    vote = np.where(right, outcome[:, None], 1 - outcome[:, None])
    vote[random.random(vote.shape) < absent] = np.nan
    return create_ballots(Reports(vote), outcome)


def simulate_swapped_voters(seed, rounds=2000, skilled=10, useless=20, skill=0.7):
    """Skilled and useless voters change places halfway."""
    before = np.repeat([skill, 0.5], [skilled, useless])
    return simulate_voters(np.repeat([before, before[::-1]], rounds // 2, axis=0), seed, rounds)


def simulate_swapped_signals(seed, bars=4000, shift=0.25):
    """Learning experts whose 10 useful signals change places with 10 of the 20 useless ones halfway."""
    prices, signals = planted_market(bars, seed, 0)
    direction = np.sign(prices["close"].diff().shift(-1)).fillna(0).to_numpy()
    before = np.repeat([shift, 0], [10, 20])
    signals += direction[:, None] * np.repeat([before, before[::-1]], bars // 2, axis=0)
    return create_runner(SignalExperts(signals), prices, fill="close").get_ballots()


def pivot_ballots(frame):
    """The ballots in a long frame with a row per round and expert."""
    wide = frame.pivot(index="round", columns="expert")
    reports = Reports(*[wide[name].to_numpy(float) if name in frame else None for name in Reports._fields])
    return create_ballots(reports, frame.groupby("round")["outcome"].first().to_numpy(float))


def split_panels(frame):
    """The ballots of each `panel` on its own."""
    return [pivot_ballots(rows.drop(columns="panel")) for _, rows in frame.groupby("panel")]


def shuffle_rounds(panels, seed):
    """Each panel with its questions in a new order."""
    random = np.random.default_rng([seed, 5])
    return [panel.take(random.permutation(len(panel))) for panel in panels]
