"""The verdict, and the test for superior predictive ability that it rests on."""

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sp_strategy.core.arrays import AnyArray, Floats
from sp_strategy.core.errors import InputError, check_count, format_name_list
from sp_strategy.evidence.bootstrap import MIN_BARS, RESAMPLES, Resampled, resample_means
from sp_strategy.evidence.correlation import compute_betas
from sp_strategy.evidence.leaks import Leak, find_leaks, sample_assets
from sp_strategy.evidence.records import CHARGES, ReturnRecord, build_exposure_record
from sp_strategy.pipeline.batch import BatchRunner

SIGNIFICANCE_LEVEL = 0.05
_POWER_MARGIN = 0.84  # Standard errors past the critical value at which an edge is detected 80% of the time.
_MIN_CRITICAL_VALUE = 1.64
_CHUNK_COLUMNS = 256
_WEALTH_TOLERANCE = 1e-9
_EDGE_WORDING = "more than its exposure to the market explains, after costs, by more than luck"


@dataclass(frozen=True)
class Verdict:
    """Whether any strategy did better than luck allows.

    Attributes:
        sentence: The verdict in words.
        p_value: The smallest p-value of any strategy, given all that were tried. None if there is no verdict.
        strategy: The strategy with the strongest evidence, edge or not.
        tried: How many strategies the p-value allows for, including those in the journal.
        leaks: The signals that know the future, if they are why there is no verdict.
        richer: Whether `strategy` ended richer than buy-and-hold.
        detectable: The edge, as a return a year, that this much data would show four times in five.
        failed_checks: The robustness checks that the edge fails. Empty if there is no edge.

    >>> from sp_strategy import compare, sample_prices
    >>> compare(sample_prices(), rules="majority", engine="fast").verdict.edge
    False
    """

    sentence: str
    p_value: float | None = None
    strategy: str | None = None
    tried: int = 0
    leaks: tuple[Leak, ...] = ()
    richer: bool | None = None
    detectable: float | None = None
    failed_checks: tuple[str, ...] = ()

    @property
    def edge(self) -> bool:
        """Whether an edge is claimed, at the 5% level."""
        return self.p_value is not None and self.p_value <= SIGNIFICANCE_LEVEL

    def as_dict(self) -> dict[str, Any]:
        """Return every field, for JSON."""
        return {**asdict(self), "edge": self.edge}

    def __str__(self) -> str:
        return self.sentence


def get_refusal_verdict(runner: BatchRunner) -> Verdict | None:
    """Return why results from the panels of `runner` get no verdict, or None if they may have one."""
    if runner.uses_future:
        return Verdict("No verdict: this is a simulation, whose experts see the coming move.")
    return get_leak_verdict(find_leaks(runner, sample_assets(runner.market)))


def get_leak_verdict(leaks: Sequence[Leak]) -> Verdict | None:
    """Return a refusal that explains the first of `leaks` and names the rest, or None if there are none."""
    if not leaks:
        return None
    cause = str(leaks[0])
    if len(leaks) > 1:
        cause += f" (also suspect: {format_name_list((repr(leak.name) for leak in leaks[1:]), 5)})"
    return Verdict(f"No verdict: {cause}.", leaks=tuple(leaks))


def format_p_value(p_value: float) -> str:
    """Format `p_value` to two decimals, or to three where it is near or below the test's level."""
    if p_value < 0.1:
        return f"p = {max(p_value, 0.001):.3f}"
    return f"p = {p_value:.2f}"


class Leads(NamedTuple):
    """How far strategies are ahead of their rivals. Each field is rivals x strategies.

    Attributes:
        mean: The mean return above the rival's, after all charges.
        error: Its standard error, which is infinite for a copy of the rival.
    """

    mean: Floats
    error: Floats

    @property
    def t_ratios(self) -> Floats:
        """The mean over its error. It is -inf where the strategy's returns equal the rival's."""
        return np.where(np.isinf(self.error), -np.inf, self.mean / self.error)


class Leader(NamedTuple):
    """A strategy that may have the smallest p-value.

    Attributes:
        name: Its key.
        t_ratios: Its t-ratio against each rival.
        error: The largest standard error of its leads.
        wealth_lead: Its wealth ratio less that of buy-and-hold.
        largest_charge: The index in `CHARGES` of the charge that costs it most.
    """

    name: Any
    t_ratios: tuple[float, ...]
    error: float
    wealth_lead: float
    largest_charge: int


class EdgeTest:
    """A test for superior predictive ability that takes strategies chunk by chunk, in bounded memory.

    An edge is one strategy whose mean return is above each rival's: the baseline held at the strategy's beta,
    and the market held at the strategy's exposure. Each rival gets Hansen's test: a strategy's t-ratio is set
    against the largest t-ratio of all strategies in each resample, recentred unless t < -sqrt(2 ln ln T). A
    strategy's p-value is its largest against any rival, and the verdict's is the smallest of those.

    Hansen, P. R. (2005). A test for superior predictive ability. Journal of Business & Economic
    Statistics 23(4), 365-380.

    Args:
        resamples: The number of bootstrap resamples.
        seed: The seed of the resamples.

    Attributes:
        journal_ids: The journal's ids of the strategies added so far, if they were written to one.

    >>> market = np.random.default_rng(0).normal(0, 0.01, 500)
    >>> test = EdgeTest()
    >>> test.add(np.column_stack([market, market.clip(0)]), market, [1.0, 0.5], ["holds", "knows"])
    >>> test.verdict().strategy, test.verdict().edge
    ('knows', True)
    """

    def __init__(self, resamples: int = RESAMPLES, seed: int = 0) -> None:
        check_count("resamples", resamples, 20, 100_000)
        check_count("seed", seed, 0)
        self._resamples = resamples
        self._seed = seed
        self._tried_count = 0
        self._bar_count = 0
        # Rivals x the two kinds of t-ratio x resamples. It broadcasts against any number of rivals.
        self._bootstrap_max_t = np.full((1, 1, resamples), -np.inf, np.float32)
        self._gross_leaders: list[Leader] = []
        self._net_leaders: list[Leader] = []
        self.journal_ids: set[str] = set()

    def add(
        self, returns: ArrayLike, buy_and_hold: ArrayLike, exposure: ArrayLike, names: Sequence[Any]
    ) -> None:
        """Add causal strategies on one asset. Every chunk covers the same bars.

        Args:
            returns: Bars x strategies of simple returns, after costs.
            buy_and_hold: The asset's return at each bar.
            exposure: Each strategy's position over each bar, in the shape of `returns`. Each one's mean
                position is accepted too, but lets a strategy that buys after falls pass too often.
            names: A name for each strategy.
        """
        returns = np.asarray(returns, np.float64)
        market = np.asarray(buy_and_hold, np.float64)
        exposure = np.asarray(exposure, np.float64)
        shape = (len(market), len(names))
        if market.ndim != 1 or returns.shape != shape or exposure.shape not in (shape, shape[1:]):
            raise InputError(
                f"returns of shape {returns.shape} do not fit; give a row per return of buy-and-hold, and a "
                "column per name and exposure"
            )
        if not np.isfinite(returns.sum() + market.sum() + exposure.sum()):
            raise InputError("the returns or exposures have gaps; give finite numbers throughout")
        exposure = np.broadcast_to(exposure, shape)
        for first in range(0, len(names), _CHUNK_COLUMNS):
            columns = slice(first, first + _CHUNK_COLUMNS)
            chunk = np.ascontiguousarray(returns[:, columns])
            wealth_lead = (1 + chunk).prod(axis=0) - (1 + market).prod()
            positions = np.ascontiguousarray(exposure[:, columns])
            record = build_exposure_record(chunk, market, positions, market)
            self.add_record(record._replace(wealth_lead=wealth_lead), names[columns])

    def add_record(self, record: ReturnRecord, names: Sequence[Any], benchmark: Floats | None = None) -> None:
        """Add strategies on any number of assets.

        Args:
            record: The strategies' returns, and those of their rivals.
            names: A key for each strategy.
            benchmark: The returns above cash of a further rival, held at each strategy's beta to it. If one
                chunk has it, all must.
        """
        self._count_strategies(len(names), len(record.returns))
        if len(record.returns) < MIN_BARS:
            return
        leads, draws = self._resample_leads(record, benchmark)
        self._update_max_t(np.array([self._compute_max_t(draw) for draw in draws]))
        gross = Leads(leads.mean + record.charges.sum(axis=0), leads.error)
        self._net_leaders = _select_leaders(self._net_leaders + _list_leaders(leads, record, names))
        self._gross_leaders = _select_leaders(self._gross_leaders + _list_leaders(gross, record, names))

    def add_earlier_trials(self, leads: Floats, count: int) -> None:
        """Allow for strategies that were tried in other runs. They raise the critical value and cannot win.

        Args:
            leads: Bars x strategies of returns above the baseline's at the strategy's beta, on this test's
                bars, and zero outside each one's span.
            count: How many of them to report as tried.
        """
        self._count_strategies(count, len(leads))
        if len(leads) >= MIN_BARS:
            unit = np.ones(leads.shape[1])
            draw = resample_means(leads, np.zeros(len(leads)), unit, self._resamples, self._seed)
            self._update_max_t(self._compute_max_t(draw)[None])

    def merge(self, other: EdgeTest) -> None:
        """Add all that `other`, a test with the same resamples and seed, was given."""
        if (other._resamples, other._seed) != (self._resamples, self._seed):
            raise InputError("the tests drew different resamples; give both the same resamples and seed")
        self._count_strategies(other._tried_count, other._bar_count)
        self._update_max_t(other._bootstrap_max_t)
        self._gross_leaders = _select_leaders(self._gross_leaders + other._gross_leaders)
        self._net_leaders = _select_leaders(self._net_leaders + other._net_leaders)
        self.journal_ids |= other.journal_ids

    def compute_leads(self, record: ReturnRecord, benchmark: Floats | None = None) -> Leads:
        """Return the leads of `record` over its rivals and `benchmark`, without adding it to the test."""
        return self._resample_leads(record, benchmark)[0]

    def compute_p_value(self, t_ratios: ArrayLike) -> float:
        """Return the p-value of `t_ratios`, one for each rival, given all the strategies in the test."""
        exceeding = self._bootstrap_max_t >= np.reshape(t_ratios, (-1, 1, 1))
        return float(1 + exceeding.sum(axis=2).max()) / (1 + self._resamples)

    def find_best_name(self) -> Any:
        """Return the key of the strategy with the strongest evidence."""
        return self._find_best(self._net_leaders).name

    def verdict(
        self,
        one: str = "strategy",
        many: str = "strategies",
        bars_a_year: float = 252.0,
        name_of: Callable[[Any], str] = str,
    ) -> Verdict:
        """Return the verdict on the strategies added so far.

        Args:
            one: What the sentence calls a thing that was tried.
            many: The plural of `one`.
            bars_a_year: How many bars make a year.
            name_of: Turns a strategy's key into its name in the sentence.
        """
        if not self._tried_count:
            return Verdict(f"No verdict: there is no causal {one} to judge.")
        if self._bar_count < MIN_BARS:
            cause = f"too few returns to tell skill from luck ({self._bar_count}); it takes {MIN_BARS}"
            return Verdict(f"No verdict: {cause}.", tried=self._tried_count)
        best = self._find_best(self._net_leaders)
        gross_best = self._find_best(self._gross_leaders)
        p_value = self.compute_p_value(best.t_ratios)
        name = name_of(best.name)
        noun = one if self._tried_count == 1 else many
        evidence = f"({format_p_value(p_value)}; {self._tried_count:,} {noun} tried)"
        outcome = _describe_wealth(best.wealth_lead)
        critical_value = np.quantile(self._bootstrap_max_t.clip(-10), 1 - SIGNIFICANCE_LEVEL, axis=2).max()
        detectable_t = max(float(critical_value), _MIN_CRITICAL_VALUE) + _POWER_MARGIN
        detectable = None
        detectable_text = f"{detectable_t / math.sqrt(self._bar_count / bars_a_year):.2f} in Sharpe ratio"
        if math.isfinite(best.error):
            detectable = detectable_t * best.error * bars_a_year
            detectable_text = f"about {detectable:.1%} a year"

        if p_value <= SIGNIFICANCE_LEVEL:
            sentence = f"Evidence of an edge: {name} earned {_EDGE_WORDING} {evidence}. It {outcome}."
        elif self.compute_p_value(gross_best.t_ratios) <= SIGNIFICANCE_LEVEL:
            cause = list(CHARGES.values())[gross_best.largest_charge]
            sentence = (
                f"No evidence of an edge: {name_of(gross_best.name)} is ahead, but {cause} {evidence}. "
                f"The closest, {name}, {outcome}."
            )
        else:
            sentence = (
                f"No evidence of an edge: no {one} earned {_EDGE_WORDING} {evidence}. The closest, {name}, "
                f"{outcome}. This much data could have shown an edge of {detectable_text} or more."
            )
        is_richer = best.wealth_lead > _WEALTH_TOLERANCE
        return Verdict(sentence, p_value, name, self._tried_count, richer=is_richer, detectable=detectable)

    def _count_strategies(self, count: int, bar_count: int) -> None:
        if not count:
            return
        if self._tried_count and bar_count != self._bar_count:
            raise InputError(
                f"a chunk has {bar_count:,} bars after one of {self._bar_count:,}; give all the same bars"
            )
        self._tried_count += count
        self._bar_count = bar_count

    def _resample_leads(
        self, record: ReturnRecord, benchmark: Floats | None
    ) -> tuple[Leads, list[Resampled]]:
        returns = record.returns
        rivals = [(record.constant, np.ones(returns.shape[1]))]
        for series in (record.baseline[:, 0], benchmark):
            if series is not None:
                rivals.append((series, compute_betas(returns, series)))
        draws = [resample_means(returns, *rival, self._resamples, self._seed) for rival in rivals]
        means = np.array([draw.mean for draw in draws])
        # The two exposure rivals differ little in variance, so the harder of them uses one set of resamples.
        means[0] = np.minimum(means[0], returns.mean(axis=0) - record.so_far)
        return Leads(means - record.noise, np.array([draw.error for draw in draws])), draws

    def _compute_max_t(self, draw: Resampled) -> Floats:
        """Return the largest t-ratio of any column in each resample: by its own error, and by the sample's.

        The first kind is the more accurate, except when a lead rests on a few lucky trades. A resample that
        repeats those has a large error too, so its t-ratio is never large. An edge must pass against both.
        """
        is_far_behind = draw.mean / draw.error < -math.sqrt(2 * math.log(math.log(self._bar_count)))
        shifts = draw.shifts + np.where(is_far_behind, draw.mean, 0.0)
        varies = np.isfinite(draw.error)
        return np.array(
            [
                (shifts / errors).max(axis=1, where=varies, initial=-np.inf)
                for errors in (draw.errors, draw.error)
            ]
        )

    def _update_max_t(self, max_t: AnyArray) -> None:
        self._bootstrap_max_t = np.maximum(self._bootstrap_max_t, max_t.astype(np.float32))

    def _find_best(self, leaders: list[Leader]) -> Leader:
        return min(leaders, key=lambda leader: (self.compute_p_value(leader.t_ratios), -min(leader.t_ratios)))


def _list_leaders(leads: Leads, record: ReturnRecord, names: Sequence[Any]) -> list[Leader]:
    t_ratios = leads.t_ratios.T
    return [
        Leader(
            names[column],
            tuple(t_ratios[column].tolist()),
            float(leads.error[:, column].max()),
            float(record.wealth_lead[column]),
            int(record.charges[:, column].argmax()),
        )
        for column in _find_pareto_front(t_ratios)
    ]


def _select_leaders(leaders: list[Leader]) -> list[Leader]:
    return [leaders[index] for index in _find_pareto_front(np.array([leader.t_ratios for leader in leaders]))]


def _find_pareto_front(t_ratios: Floats) -> list[int]:
    """Return the rows that no other row matches or beats in every column. Of equal rows, the first stays."""
    if not len(t_ratios):
        return []
    front = []
    remaining = np.lexsort(-t_ratios.T)
    while len(remaining):
        front.append(int(remaining[0]))
        remaining = remaining[(t_ratios[remaining] > t_ratios[remaining[0]]).any(axis=1)]
    return front


def _describe_wealth(wealth_lead: float) -> str:
    if abs(wealth_lead) < _WEALTH_TOLERANCE:
        return "ended level with buy-and-hold"
    return f"ended {'richer' if wealth_lead > 0 else 'poorer'} than buy-and-hold"
