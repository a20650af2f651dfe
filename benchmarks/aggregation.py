"""Every voting rule through `aggregate`, against river's exponentially weighted average."""

from functools import partial

import numpy as np
lazy from river import base, ensemble

import sp_strategy as sp
from benchmarks.timing import RatioRow, measure_best_seconds
from sp_strategy.rules.registry import PAPER_RULES, RULES

ETA = 0.1


def simulate_ballots(round_count, expert_count):
    outcomes = np.random.default_rng(0).integers(0, 2, round_count)
    return sp.SimulatedExperts(n_experts=expert_count).ballots(outcomes)


def create_river_job(ballots):
    class ColumnRegressor(base.Regressor):
        def __init__(self, column):
            self.column = column

        def learn_one(self, x, y):
            pass

        def predict_one(self, x):
            return x[self.column]

    rounds = [
        (dict(enumerate(votes)), outcome)
        for votes, outcome in zip(ballots.reports.vote.tolist(), ballots.outcome.tolist(), strict=True)
    ]

    def compute_scores():
        regressors = map(ColumnRegressor, range(len(ballots.experts)))
        model = ensemble.EWARegressor(regressors, learning_rate=-np.log1p(-ETA))
        predictions = []
        for votes, outcome in rounds:
            predictions.append(model.predict_one(votes))
            model.learn_one(votes, outcome)
        return 2 * np.array(predictions) - 1

    return compute_scores


def benchmark_aggregate():
    ballots = simulate_ballots(5000, 100)
    river_job = create_river_job(ballots)
    scores = sp.aggregate(ballots, sp.WeightedMajority(eta=ETA))["score"]
    # river's weights sum to one only after its first round.
    np.testing.assert_allclose(river_job()[1:], scores[1:], atol=1e-9)
    (river_seconds,) = measure_best_seconds(river_job, repeats=3)
    names = [name for name, rule_class in RULES.items() if not issubclass(rule_class, sp.MoveRule)]
    jobs = [partial(sp.aggregate, ballots, name) for name in names]
    seconds = dict(zip(names, measure_best_seconds(*jobs, repeats=10), strict=True))
    other_names = [name for name in names if name not in (*PAPER_RULES, "adaptive")]
    for group, members, speed_up in (("the paper's", PAPER_RULES, 100), ("the others", other_names, 30)):
        slowest = max(members, key=seconds.get)
        work = f"`aggregate`, the slowest of {group} (`{slowest}`)"
        yield RatioRow(work, seconds[slowest], "river", river_seconds, 1 / speed_up)
    yield RatioRow("`aggregate`, `adaptive`", seconds["adaptive"], "river", river_seconds, 1 / 10)
