"""What the rest of the package relies on in a rule. Each check's docstring is its failure message."""

import io
import pickle
from collections.abc import Callable
from copy import deepcopy
from functools import partial
from itertools import pairwise

import numpy as np

from sp_strategy.core.arrays import Floats
from sp_strategy.core.ballots import OPTIONAL_REPORTS, Reports
from sp_strategy.core.errors import check_count
from sp_strategy.core.limits import MAX_BARS
from sp_strategy.rules.base import Rule
from sp_strategy.rules.registry import RuleLike, as_rule

_ROUND_COUNT = 120
_EXPERT_COUNT = 9


def check_rule(rule: RuleLike, long_run: int = 10_000) -> None:
    """Run a rule on made-up ballots, and raise an AssertionError that lists every check it fails.

    Args:
        rule: A rule, its class or its name.
        long_run: The number of rounds over which its weights must not underflow.

    >>> check_rule("majority")
    """
    checked_rule = as_rule(rule)
    check_count("long_run", long_run, 1000, MAX_BARS)
    checks: list[Callable[[Rule], bool]] = [*CHECKS, partial(survives_a_long_run, rounds=long_run)]
    failures = []
    cause = None
    for check in checks:
        try:
            if check(checked_rule):
                continue
            detail = ""
        except Exception as error:  # whatever the rule raises is a finding
            detail = f" It raised {type(error).__name__}: {error}"
            cause = cause or error
        check_function = getattr(check, "func", check)
        failures.append(f"- {check_function.__name__}: {check_function.__doc__}{detail}")
    if failures:
        raise AssertionError(
            "\n".join([f"rule {checked_rule.name} fails these checks:", *failures])
        ) from cause


def sample_ballots(rounds: int = _ROUND_COUNT, gaps: float = 0.15, seed: int = 0) -> tuple[Reports, Floats]:
    """Return random reports and outcomes.

    Args:
        rounds: The number of rounds.
        gaps: The share of the ballots that is absent. Some reports and outcomes are then missing too.
        seed: Seeds the draws.
    """
    random = np.random.default_rng(seed)
    outcome = random.integers(0, 2, rounds).astype(np.float64)
    shape = rounds, _EXPERT_COUNT
    signal = random.standard_normal(shape) + np.outer(2 * outcome - 1, np.linspace(0.3, 0.5, _EXPERT_COUNT))
    probability = 1 / (1 + np.exp(-signal))
    predictions = 0.25 + 0.3 * probability + 0.2 * random.random((2, *shape))
    values = np.stack([signal > 0, np.maximum(probability, 1 - probability), *predictions, signal])
    values[:, random.random(shape) < gaps] = np.nan
    values[1:][random.random((4, *shape)) < gaps / 3] = np.nan
    values[:, random.random(rounds) < gaps / 3] = np.nan
    outcome[random.random(rounds) < gaps / 3] = np.nan
    return Reports(*values), outcome


def _stack_reports(block: Reports) -> Floats:
    return np.array([values for values in block if values is not None])


def _compute_scores(rule: Rule, block: Reports, outcome: Floats, weights: Floats | None = None) -> Floats:
    return rule.fresh(block.vote.shape[1]).advance(block, outcome, weights)


def _are_equal(first: Floats, second: Floats) -> bool:
    return np.shape(first) == np.shape(second) and np.allclose(first, second, 0, 1e-9, equal_nan=True)


def scores_in_range(rule: Rule) -> bool:
    """Every round of complete ballots needs a score from -1 to 1."""
    scores = _compute_scores(rule, *sample_ballots(gaps=0))
    return scores.shape == (_ROUND_COUNT,) and bool((np.abs(scores) <= 1 + 1e-9).all())


def handles_absences(rule: Rule) -> bool:
    """Absent experts and missing reports are NaN: skip them. Only a round without ballots scores NaN."""
    block, outcome = sample_ballots()
    scores = _compute_scores(rule, block, outcome)
    is_complete = ~np.isnan(_stack_reports(block).sum(axis=0)).all(axis=1)
    is_empty = np.isnan(block.vote).all(axis=1)
    return bool((np.abs(scores[is_complete]) <= 1 + 1e-9).all() and np.isnan(scores[is_empty]).all())


def declares_its_needs(rule: Rule) -> bool:
    """A report that is not in `needs` may be None, which must count the same as all NaN."""
    block, outcome = sample_ballots()
    for name in set(OPTIONAL_REPORTS) - set(rule.needs):
        without_report = block._replace(**{name: None})  # type: ignore[arg-type]
        with_nan_report = block._replace(**{name: np.full_like(block.vote, np.nan)})
        if not _are_equal(
            _compute_scores(rule, without_report, outcome), _compute_scores(rule, with_nan_report, outcome)
        ):
            return False
    return set(rule.needs) <= set(OPTIONAL_REPORTS)


def repeats_exactly(rule: Rule) -> bool:
    """Two runs must agree: keep state on the instance, seed any draws, and do not write to the ballots."""
    block, outcome = sample_ballots()
    given = deepcopy((block, outcome))
    first = _compute_scores(rule, *given)
    second = _compute_scores(rule, *sample_ballots())
    return (
        _are_equal(first, second)
        and _are_equal(_stack_reports(given[0]), _stack_reports(block))
        and _are_equal(given[1], outcome)
    )


def batch_equals_blocks(rule: Rule) -> bool:
    """The scores must not depend on how the rounds are split into blocks."""
    block, outcome = sample_ballots()
    batch_scores = _compute_scores(rule, block, outcome)
    for bounds in (range(_ROUND_COUNT + 1), (0, 1, 1, 7, 64, _ROUND_COUNT)):
        running_rule = rule.fresh(_EXPERT_COUNT)
        parts = [running_rule.advance(block.take(slice(a, b)), outcome[a:b]) for a, b in pairwise(bounds)]
        if not _are_equal(np.concatenate(parts), batch_scores):
            return False
    return True


def learns_only_from_outcomes(rule: Rule) -> bool:
    """Scoring must not change the state: a live round is scored, then passed again with its outcome."""
    block, outcome = sample_ballots()
    running_rule = rule.fresh(_EXPERT_COUNT)
    live_scores = np.empty(_ROUND_COUNT)
    for t in range(_ROUND_COUNT):
        ballots = block.take(slice(t, t + 1))
        live_scores[t] = running_rule.advance(ballots, np.full(1, np.nan))[0]
        running_rule.advance(ballots, outcome[t : t + 1])
    return _are_equal(live_scores, _compute_scores(rule, block, outcome))


def is_causal(rule: Rule) -> bool:
    """A score must not depend on its own round's outcome, or on any later round."""
    block, outcome = sample_ballots(gaps=0)
    batch_scores = _compute_scores(rule, block, outcome)
    other_reports = _stack_reports(sample_ballots(gaps=0, seed=1)[0])
    for t in (0, 10, 70):
        changed = Reports(
            *np.concatenate([_stack_reports(block)[:, : t + 1], other_reports[:, t + 1 :]], axis=1)
        )
        if not _are_equal(
            _compute_scores(rule, changed, np.append(outcome[:t], 1 - outcome[t:]))[: t + 1],
            batch_scores[: t + 1],
        ):
            return False
    return True


def copies_mid_run(rule: Rule) -> bool:
    """A pickled or deep-copied rule must carry on as the original does."""
    block, outcome = sample_ballots()
    running_rule = rule.fresh(_EXPERT_COUNT)
    running_rule.advance(block.take(slice(50)), outcome[:50])
    copies = [deepcopy(running_rule), _copy_by_pickle(running_rule), running_rule]
    first, *rest = [copy.advance(block.take(slice(50, None)), outcome[50:]) for copy in copies]
    return all(_are_equal(first, scores) for scores in rest)


def _copy_by_pickle(rule: Rule) -> Rule:
    """The class is passed by identity, so that one defined in a function or a notebook can be checked."""

    class Writer(pickle.Pickler):
        def persistent_id(self, item: object) -> str | None:
            return "class" if item is type(rule) else None

    class Reader(pickle.Unpickler):
        def persistent_load(self, key: object) -> type[Rule]:
            return type(rule)

    stream = io.BytesIO()
    Writer(stream).dump(rule)
    return Reader(io.BytesIO(stream.getvalue())).load()


def ignores_experts_yet_to_vote(rule: Rule) -> bool:
    """An expert who has not voted yet must have no effect: count those seen so far, not the columns."""
    block, outcome = sample_ballots()
    padded = Reports(*np.pad(_stack_reports(block), [(0, 0), (0, 0), (0, 3)], constant_values=np.nan))
    return _are_equal(_compute_scores(rule, padded, outcome), _compute_scores(rule, block, outcome))


def resists_late_joiners(rule: Rule) -> bool:
    """A newcomer must not take over for having no mistakes: charge an absent expert the panel's own loss."""
    block, outcome = sample_ballots(400, gaps=0)
    history, trial = np.split(_stack_reports(block), [360], axis=1)
    history[:, :, -1] = np.nan
    running_rule = rule.fresh(_EXPERT_COUNT)
    running_rule.advance(Reports(*history.copy()), outcome[:360])
    sides = []
    for vote in (0, 1):
        trial[0, :, -1] = vote
        sides.append(np.sign(running_rule.advance(Reports(*trial.copy()), np.full(40, np.nan))))
    return bool(np.mean(sides[0] != sides[1]) < 0.8)


def shows_its_weights(rule: Rule) -> bool:
    """Each voter's weight must be a number of at least 0, and asking for them must not change a score."""
    block, outcome = sample_ballots(gaps=0)
    weights = np.full(block.vote.shape, np.nan)
    is_unchanged = _are_equal(
        _compute_scores(rule, block, outcome, weights), _compute_scores(rule, block, outcome)
    )
    return is_unchanged and bool(np.isfinite(weights).all() and (weights >= 0).all())


def survives_a_long_run(rule: Rule, rounds: int) -> bool:
    """Weights must not underflow or overflow in a long run: rescale them, or keep their logarithms."""
    block, outcome = sample_ballots(500, gaps=0)
    running_rule = rule.fresh(_EXPERT_COUNT)
    with np.errstate(all="ignore"):
        scores_by_pass = np.array([running_rule.advance(block, outcome) for _ in range(rounds // 500)])
    return bool(
        (np.abs(scores_by_pass) <= 1 + 1e-9).all()
        and (np.ptp(scores_by_pass[-1]) > 0 or np.ptp(scores_by_pass[0]) == 0)
    )


CHECKS = (
    scores_in_range,
    handles_absences,
    declares_its_needs,
    repeats_exactly,
    batch_equals_blocks,
    learns_only_from_outcomes,
    is_causal,
    copies_mid_run,
    ignores_experts_yet_to_vote,
    resists_late_joiners,
    shows_its_weights,
)
