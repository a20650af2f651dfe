"""The rule that aims to be right most often."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sp_strategy.core.arrays import (
    Floats,
    Ints,
    compile_helper,
    compile_kernel,
    replace_nan,
    select_branchless,
)
from sp_strategy.core.ballots import Reports
from sp_strategy.rules import common_prior
from sp_strategy.rules.base import BlockRule
from sp_strategy.rules.hedging import FixedShare
from sp_strategy.rules.majority import Majority
from sp_strategy.rules.meta_predictions import KnowledgeWeighted, MetaProbability
from sp_strategy.rules.mixture import (
    Mixture,
    compute_importance,
    create_mixture,
    forecast_probability,
    update_models,
)
from sp_strategy.rules.pooled_evidence import PooledEvidence
from sp_strategy.rules.surprisingly_popular import SurprisinglyPopular
from sp_strategy.rules.track_record import ExpertSums, PanelSums, add_round, compute_evidence, create_sums

# Those before `Majority` read the experts' predictions of each other, and so need no history.
_MEMBER_RULES = (
    SurprisinglyPopular,
    KnowledgeWeighted,
    MetaProbability,
    Majority,
    PooledEvidence,
    FixedShare,
)
_MEMBER_COUNT = len(_MEMBER_RULES)
_MAJORITY_INDEX = _MEMBER_RULES.index(Majority)
# The factor by which each outcome shrinks the weight of the score that needs no history.
_INITIAL_SCORE_DECAY = 0.75
_NOT_GIVEN = np.empty((0, 0))


class _Readings(NamedTuple):
    """Three readings of one round's ballots. Each has an element for each expert, positive for up.

    Attributes:
        vote: The vote, as +1 or -1.
        conviction: That times the distance of the confidence from a half.
        surprise: The expert's probability or vote, less what it predicts of the others.
    """

    vote: Floats
    conviction: Floats
    surprise: Floats


_READING_COUNT = len(_Readings._fields)


class _Scratch(NamedTuple):
    """One round's intermediate values.

    Attributes:
        features: The members' scaled scores, the records' evidence, and a constant 1.
        readings: The fields of `_Readings` x experts.
        means: Each reading's mean over the experts.
        mean_squares: Each reading's mean square.
    """

    features: Floats
    readings: Floats
    means: Floats
    mean_squares: Floats


class _Record(NamedTuple):
    """A track record of one reading.

    Attributes:
        reading: The reading's name.
        memory: The number of rounds over which the record fades.
        joint_slope: The joint model's prior slope on its evidence.
    """

    reading: str
    memory: float
    joint_slope: float = 0.0


_RECORDS = (
    _Record("vote", np.inf, 0.25),
    _Record("conviction", np.inf, 0.5),
    _Record("surprise", np.inf, 0.25),
    _Record("vote", 400.0),
    _Record("surprise", 400.0),
    _Record("vote", 50.0),
    _Record("surprise", 50.0),
)


class _Ballots(NamedTuple):
    """Rounds x experts of the reports that the rule reads. One that is not given has no rows."""

    vote: Floats
    confidence: Floats
    prediction: Floats
    predicted_probability: Floats


class _AdaptiveState(NamedTuple):
    """What the rule has learned, but for its member rules.

    Attributes:
        member_round_counts: Each member rule's number of scored rounds.
        member_square_sums: The sum of each member rule's squared scores.
        record_readings: For each track record, the index of its reading in `_Readings`.
        record_decays: For each track record, the factor by which each round shrinks its sums.
        panel_sums: The track records of the panel.
        expert_sums: The track records of the experts.
        mixture: The regressions on the members' scores and the records' evidence.
    """

    member_round_counts: Floats
    member_square_sums: Floats
    record_readings: Ints
    record_decays: Floats
    panel_sums: PanelSums
    expert_sums: ExpertSums
    mixture: Mixture


@dataclass(kw_only=True)
class Adaptive(BlockRule):
    """Learns which experts and which way of pooling them to trust, from whatever the ballots hold.

    Each round it gathers features: the scores of six other rules, and the evidence of seven track records
    (see `track_record`) with long and short memories. Logistic regressions on the features (see `mixture`)
    give a probability q of up, and the score is 2q - 1. Where the ballots show a shared prior, q is averaged
    with Bayes' rule (see `common_prior`), which has nothing to learn.

    With no outcomes yet, the score is the mean of surprisingly popular, knowledge-weighted and
    meta-probability, as far as the ballots allow, or else the majority's. That start loses a quarter of its
    weight with each outcome.

    >>> wrong, right = [1.0, 0, 0, 1] * 5, [0.0, 1, 1, 0] * 5
    >>> votes = np.column_stack([wrong, wrong, right])
    >>> scores = Adaptive().fresh(3).advance(Reports(votes), np.array(right))
    >>> np.sign(scores[-4:]).tolist()
    [-1.0, 1.0, 1.0, -1.0]
    """

    def start(self, n_experts: int) -> None:
        self._members = [rule_type().fresh(n_experts) for rule_type in _MEMBER_RULES]
        single_slopes = np.ones(_MEMBER_COUNT + len(_RECORDS))
        # Knowledge-weighted is nearly optimal among Bayesians that share a model, so it starts ahead.
        single_slopes[_MEMBER_RULES.index(KnowledgeWeighted)] = 2.0
        joint_slopes = np.append(np.zeros(_MEMBER_COUNT), [record.joint_slope for record in _RECORDS])
        panel_sums, expert_sums = create_sums(len(_RECORDS), n_experts)
        self._state = _AdaptiveState(
            member_round_counts=np.zeros(_MEMBER_COUNT),
            member_square_sums=np.zeros(_MEMBER_COUNT),
            record_readings=np.array([_Readings._fields.index(record.reading) for record in _RECORDS]),
            record_decays=np.array([1 - 1 / record.memory for record in _RECORDS]),
            panel_sums=panel_sums,
            expert_sums=expert_sums,
            mixture=create_mixture(single_slopes, joint_slopes),
        )
        self._common_prior = common_prior.create_state()

    def run(self, block: Reports, outcome: Floats, weights: Floats) -> Floats:
        given = set(block.given)
        member_scores = np.full((_MEMBER_COUNT, len(outcome)), np.nan)
        for index, member in enumerate(self._members):
            if given.issuperset(member.needs):
                member_scores[index] = member.run(block, outcome, weights)
        reports = (getattr(block, name) for name in _Ballots._fields)
        ballots = _Ballots._make(_NOT_GIVEN if values is None else values for values in reports)
        scores = _score_adaptive(ballots, outcome, member_scores, self._state, weights)
        if block.confidence is not None and block.predicted_probability is not None:
            common_prior.blend_scores(
                block.vote, block.confidence, block.predicted_probability, outcome, scores, self._common_prior
            )
        return scores


@compile_kernel
def _score_adaptive(
    ballots: _Ballots, outcome: Floats, member_scores: Floats, state: _AdaptiveState, weights: Floats
) -> Floats:
    """Score each round and learn from it. `member_scores` is member rules x rounds."""
    scores = np.empty(len(outcome))
    readings = np.empty((_READING_COUNT, ballots.vote.shape[1]))
    scratch = _Scratch(
        np.ones(len(state.mixture.slopes)), readings, np.empty(_READING_COUNT), np.empty(_READING_COUNT)
    )
    _advance_rounds(ballots, outcome, member_scores, state, scratch, weights, scores)
    return scores


@compile_helper
def _advance_rounds(
    ballots: _Ballots,
    outcome: Floats,
    member_scores: Floats,
    state: _AdaptiveState,
    scratch: _Scratch,
    weights: Floats,
    scores: Floats,
) -> None:
    """The loop is in a helper, where passing a tuple of arrays costs no reference counting."""
    features, readings, means, mean_squares = scratch
    named_readings = _Readings(readings[0], readings[1], readings[2])
    for row in range(len(outcome)):
        round_weights = weights[row % len(weights)]
        for expert in range(len(round_weights)):
            round_weights[expert] = 0.0
        scores[row] = member_scores[_MAJORITY_INDEX, row]
        if np.isnan(scores[row]):
            continue
        _read_ballots(ballots, row, named_readings)
        _compute_moments(readings, means, mean_squares)
        member_importance = _set_member_features(state, member_scores, row, features)
        for record in range(len(state.record_readings)):
            reading = state.record_readings[record]
            feature = _MEMBER_COUNT + record
            # For display, the members' importance is shared among the experts by the records that never fade.
            importance = compute_importance(state.mixture, feature)
            importance += member_importance * (state.record_decays[record] == 1)
            features[feature] = 0.0
            if not np.isnan(means[reading]):
                features[feature] = compute_evidence(
                    state.panel_sums,
                    state.expert_sums,
                    record,
                    readings[reading],
                    mean_squares[reading],
                    importance,
                    round_weights,
                )

        round_count = state.member_round_counts[_MAJORITY_INDEX]
        learned_score = 2 * forecast_probability(state.mixture, features) - 1
        initial_weight = _INITIAL_SCORE_DECAY ** min(round_count, 200.0)
        score = learned_score + initial_weight * (_compute_initial_score(member_scores, row) - learned_score)
        scores[row] = min(max(score, -1.0), 1.0)
        if np.isnan(outcome[row]):
            continue

        update_models(state.mixture, features, outcome[row], round_count)
        for member in range(_MEMBER_COUNT):
            if not np.isnan(member_scores[member, row]):
                state.member_round_counts[member] += 1
                state.member_square_sums[member] += member_scores[member, row] ** 2
        side = 2 * outcome[row] - 1
        for record in range(len(state.record_readings)):
            reading = state.record_readings[record]
            if not np.isnan(means[reading]):
                decay = state.record_decays[record]
                add_round(
                    state.panel_sums,
                    state.expert_sums,
                    record,
                    readings[reading],
                    means[reading],
                    mean_squares[reading],
                    side,
                    decay,
                )


@compile_helper
def _set_member_features(state: _AdaptiveState, member_scores: Floats, row: int, features: Floats) -> float:
    """Divide each member's score by its root mean square, and return the members' total importance."""
    importance = 0.0
    for member in range(_MEMBER_COUNT):
        score = member_scores[member, row]
        features[member] = 0.0
        if not np.isnan(score):
            mean_square = (state.member_square_sums[member] + score**2) / (
                state.member_round_counts[member] + 1
            )
            features[member] = score / np.sqrt(mean_square + 1e-10)
            importance += compute_importance(state.mixture, member)
    return importance


@compile_helper
def _compute_initial_score(member_scores: Floats, row: int) -> float:
    """Return the mean score of the members that need no history, or else the majority's."""
    total = count = 0.0
    for member in range(_MAJORITY_INDEX):
        if not np.isnan(member_scores[member, row]):
            total += member_scores[member, row]
            count += 1
    if count:
        return total / count
    return float(member_scores[_MAJORITY_INDEX, row])


@compile_helper
def _read_ballots(ballots: _Ballots, row: int, readings: _Readings) -> None:
    votes = ballots.vote[row]
    for expert in range(len(votes)):
        readings.vote[expert] = 2 * votes[expert] - 1
        readings.conviction[expert] = np.nan
        readings.surprise[expert] = np.nan
    surprise_count = 0
    if len(ballots.confidence):
        confidences = ballots.confidence[row]
        for expert in range(len(votes)):
            # People who vote one way and report a confidence under a half mostly mean their vote.
            readings.conviction[expert] = readings.vote[expert] * abs(2 * confidences[expert] - 1)
        if len(ballots.predicted_probability):
            for expert in range(len(votes)):
                probability = abs(1 - votes[expert] - confidences[expert])
                readings.surprise[expert] = probability - ballots.predicted_probability[row, expert]
                surprise_count += not np.isnan(readings.surprise[expert])
    # The coarser form is on another scale, so a round never mixes the two.
    if not surprise_count and len(ballots.prediction):
        for expert in range(len(votes)):
            readings.surprise[expert] = votes[expert] - ballots.prediction[row, expert]


@compile_helper
def _compute_moments(readings: Floats, means: Floats, mean_squares: Floats) -> None:
    """Compute each reading's mean and mean square over the experts that have it."""
    for reading in range(len(readings)):
        count = total = square_total = 0.0
        for expert in range(readings.shape[1]):
            value = replace_nan(readings[reading, expert], 0.0)
            count += select_branchless(np.isnan(readings[reading, expert]), 0.0, 1.0)
            total += value
            square_total += value * value
        means[reading] = total / count
        mean_squares[reading] = square_total / count
