"""The speed of the rules that learn from moves. The peers are other models, so they share no answer."""

import time

import numpy as np
lazy from river.linear_model import BayesianLinearRegression

import sp_strategy as sp
from benchmarks.peers import create_boosted_trees, create_ridge, create_timing_peers
from benchmarks.timing import RatioRow, measure_best_seconds
from sp_strategy.market.labels import MAX_MOVE_DELAY
from sp_strategy.pipeline.ranking import rank_signals
from sp_strategy.pipeline.signal_block import SignalBlock
from tests.edges import edge_market

GROUP_COUNT = 11


def create_river_job(signals, moves):
    """Return a function that runs river's online regression over one asset."""
    rows = signals.to_dict("records")

    def run():
        learner = BayesianLinearRegression()
        for row, move in zip(rows, moves, strict=True):
            learner.predict_one(row)
            learner.learn_one(row, move)

    return run


def create_rule_job(rule, signals, moves):
    """Return a function that ranks rounds x assets x `signals` and runs `rule` on them and their `moves`."""
    round_count, asset_count, signal_count = signals.shape
    block = SignalBlock.create(*signals.shape)
    block.values[MAX_MOVE_DELAY:] = block.signals[MAX_MOVE_DELAY:] = signals
    available = np.ones(moves.shape, bool)
    rounds = sp.Rounds(
        taught=np.repeat(np.arange(round_count)[:, None] + MAX_MOVE_DELAY - 1, asset_count, axis=1),
        moves=np.roll(moves, 1, axis=0),
        costs=np.zeros(moves.shape),
        years=np.full(round_count, 1 / 252),
        available=available,
        groups=np.arange(asset_count) % GROUP_COUNT,
        **block._asdict(),
    )

    def run():
        rank_signals(block, available, available, rounds.groups)
        rule.begin(asset_count, dict.fromkeys(map(str, range(signal_count)), 0.0))
        return rule.forecast(rounds, np.zeros((1, signal_count)))

    return run


def create_market(bar_count):
    prices, signals = edge_market("fast", 0, bar_count)
    return prices, signals, prices["close"].pct_change().shift(-1).fillna(0).to_numpy()


def benchmark_expected_return():
    _, signals, moves = create_market(5000)
    arrays = signals.to_numpy()[:, None], moves[:, None]
    (rule_seconds,) = measure_best_seconds(create_rule_job(sp.ExpectedReturn(), *arrays), repeats=20)
    peer_jobs = [create_rule_job(peer, *arrays) for peer in create_timing_peers(250).values()]
    peer_seconds = measure_best_seconds(create_river_job(signals, moves), *peer_jobs, repeats=2)
    speed_ups = {
        "river's `BayesianLinearRegression`": 10,
        "`RidgeCV`, refitted every 250 bars": 20,
        "LightGBM, likewise": 20,
    }
    for (name, speed_up), seconds in zip(speed_ups.items(), peer_seconds, strict=True):
        yield RatioRow(
            "`expected-return`, 30 signals x 5,000 bars", rule_seconds, name, seconds, 1 / speed_up
        )

    prices, signals, moves = create_market(20_000)
    compare_seconds, river_seconds = measure_best_seconds(
        lambda: sp.compare(prices, sp.SignalExperts(signals), "expected-return", engine="fast").table,
        create_river_job(signals, moves),
        repeats=3,
    )
    work = "A whole fast `compare` with it, 20,000 bars"
    yield RatioRow(work, compare_seconds, "river's regression alone", river_seconds, 1 / 5)


class TimedEstimator:
    """Wraps an estimator, and adds the time of its calls to the class's `seconds`."""

    seconds = 0.0

    def __init__(self, estimator):
        self._estimator = estimator

    def fit(self, features, targets):
        self._call(self._estimator.fit, features, targets)

    def predict(self, features):
        return self._call(self._estimator.predict, features)

    def _call(self, method, *arguments):
        start = time.process_time()
        result = method(*arguments)
        TimedEstimator.seconds += time.process_time() - start
        return result


def benchmark_universe_learning():
    random = np.random.default_rng(0)
    signals = random.normal(size=(900, 800, 26))
    moves = random.normal(0, 0.02, signals.shape[:2])
    jobs = create_rule_job(sp.ExpectedReturn(), signals, moves), lambda: signals.argsort(axis=1)
    rule_seconds, sort_seconds = measure_best_seconds(*jobs, repeats=2)
    work = "`expected-return` with its ranks, 26 signals x 800 assets x 900 rounds"
    yield RatioRow(work, rule_seconds, "NumPy's `argsort` of the signals", sort_seconds)

    for name, estimator in (("`RidgeCV`", create_ridge()), ("LightGBM", create_boosted_trees())):
        job = create_rule_job(
            sp.Regressor(TimedEstimator(estimator), 52), signals[:400, :200], moves[:400, :200]
        )
        job()
        TimedEstimator.seconds = 0.0
        start = time.process_time()
        job()
        work = f"`Regressor` of {name} with its ranks, 26 signals x 200 assets x 400 rounds"
        yield RatioRow(
            work, time.process_time() - start, "its `fit` and `predict`", TimedEstimator.seconds, 1.2
        )
