"""What an edge rests on: the same test under harder assumptions. The checks are in docs/verdict.md."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from sp_strategy.allocation.config import StrategySpec
from sp_strategy.allocation.strategy_targets import StrategyTargets
from sp_strategy.core.arrays import Floats
from sp_strategy.evidence.benchmarks import ExposureBenchmarks
from sp_strategy.evidence.bootstrap import MIN_BARS
from sp_strategy.evidence.charges import find_final_rows
from sp_strategy.evidence.records import ReturnRecord
from sp_strategy.evidence.verdict import SIGNIFICANCE_LEVEL, EdgeTest
from sp_strategy.execution.account import run_account
from sp_strategy.execution.ledger import Ledger
from sp_strategy.execution.policy import TargetPolicy
from sp_strategy.market.costs import BASIS_POINT
from sp_strategy.market.market import Market
from sp_strategy.pipeline.batch import BatchRunner
from sp_strategy.rules.blend import Blend
from sp_strategy.rules.expected_return import ExpectedReturn

DEFAULT_BORROW_BPS = 50
# The information ratios that real strategies sustain: on one asset, on a wide universe, and for one signal
# on one asset before any costs or learning.
_MAX_SINGLE_ASSET_RATIO = 1.5
_MAX_UNIVERSE_RATIO = 3.0
_MAX_SIGNAL_RATIO = 1.8
# A universe this large, over this long, has delistings unless it was chosen in hindsight.
_MANY_ASSETS = 20
_MANY_YEARS = 10
_MANY_ASSET_YEARS = 400
_MIN_DELISTED_SHARE = 0.01


class Candidate(NamedTuple):
    """The strategy that has an edge.

    Attributes:
        market: The market that it traded.
        ledger: Its detailed ledger.
        baseline: The ledger of `always-long`, or else of `buy-and-hold`.
        policy: Its targets, if the user gave them.
        runner: Otherwise its market and panels.
        spec: And its rule and allocation.
    """

    market: Market
    ledger: Ledger
    baseline: Ledger
    policy: TargetPolicy | None = None
    runner: BatchRunner | None = None
    spec: StrategySpec | None = None


class CheckResult(NamedTuple):
    """One row of `robustness`.

    Attributes:
        check: The check's name.
        assumption: What it assumes or finds, in words.
        edge: The return a year above the hardest rival's, or NaN if the check has none.
        p_value: Its p-value, given all that was tried, or NaN.
        passed: Whether the edge survives.
    """

    check: str
    assumption: str
    edge: float
    p_value: float
    passed: bool


def build_robustness_table(results: list[CheckResult]) -> pd.DataFrame:
    """Return a row for each of `results`, indexed by the check's name."""
    table = pd.DataFrame(results, columns=list(CheckResult._fields))
    return table.astype({"edge": float, "p_value": float, "passed": bool}).set_index("check")


class RobustnessChecks:
    """Runs the checks that apply to a candidate.

    Args:
        candidate: The strategy that has an edge.
        benchmarks: The rivals on its market.
        test: The test that holds all the strategies tried.
        benchmark: The returns above cash of the user's benchmark, if there is one.
    """

    def __init__(
        self, candidate: Candidate, benchmarks: ExposureBenchmarks, test: EdgeTest, benchmark: Floats | None
    ) -> None:
        assert candidate.ledger.holdings is not None
        self._candidate = candidate
        self._market = candidate.market
        self._holdings = candidate.ledger.holdings
        self._benchmarks = benchmarks
        self._test = test
        self._benchmark = benchmark
        self._record = benchmarks.build_record(candidate.ledger, candidate.baseline)

    def run_checks(self, signal_correlations: pd.DataFrame) -> Iterator[CheckResult]:
        """Yield each check's result. `signal_correlations` is from `correlate_signals`."""
        yield self._check_plausibility(signal_correlations)
        yield self._check_delay()
        yield self._check_costs()
        if (ledger := self._rerun_without_directions()) is not None:
            record = self._benchmarks.build_record(ledger, self._candidate.baseline)
            yield self._retest("direction", "the signs are learned, not given", record, self._benchmark)
        if len(self._market.names) > 1:
            yield self._check_survivorship()
        if len(self._record.returns) // 2 >= MIN_BARS:
            yield self._check_recent()

    def _retest(
        self, check: str, assumption: str, record: ReturnRecord, benchmark: Floats | None
    ) -> CheckResult:
        leads = self._test.compute_leads(record, benchmark)
        p_value = self._test.compute_p_value(leads.t_ratios)
        edge = float(leads.mean.min()) * self._market.years.bars_per_year
        return CheckResult(check, assumption, edge, p_value, p_value <= SIGNIFICANCE_LEVEL)

    def _check_plausibility(self, signal_correlations: pd.DataFrame) -> CheckResult:
        """Set the account's information ratio, and each signal's, against what real ones sustain."""
        market = self._market
        bars_per_year = market.years.bars_per_year
        error = math.sqrt(bars_per_year / len(self._record.returns))
        ratio = float(self._test.compute_leads(self._record).t_ratios.min()) * error
        breadth = market.available[market.start_row :].sum(axis=1).mean()
        limit = min(_MAX_SINGLE_ASSET_RATIO * max(breadth, 1) ** 0.25, _MAX_UNIVERSE_RATIO)
        result = self._retest("plausibility", "", self._record, self._benchmark)._replace(
            assumption=f"an information ratio of {ratio:.1f}; real ones stay under {limit:.1f}",
            passed=bool(ratio - error <= limit),
        )
        if not result.passed or signal_correlations.empty:
            return result
        ratios = signal_correlations["level"].abs() * math.sqrt(bars_per_year)
        # The best of many signals is lucky by about this many standard errors.
        allowance = max(math.sqrt(2 * math.log(len(ratios))), 1)
        lower_bounds = ratios - allowance * np.sqrt(bars_per_year / signal_correlations["count"])
        if lower_bounds.max() <= _MAX_SIGNAL_RATIO:
            return result
        name = lower_bounds.idxmax()
        assumption = (
            f"signal {name!r} implies a Sharpe ratio of {ratios[name]:.1f}; real ones stay under "
            f"{_MAX_SIGNAL_RATIO}"
        )
        return result._replace(assumption=assumption, passed=False)

    def _check_delay(self) -> CheckResult:
        record = self._benchmarks.build_record(self._candidate.ledger, self._candidate.baseline, delay=1)
        return self._retest("delay", "every order is one bar later", record, self._benchmark)

    def _check_costs(self) -> CheckResult:
        market = self._market
        borrow_rates = market.asset_costs.borrow
        shorts = np.maximum(-self._holdings, 0)
        assumption = "twice the costs"
        if shorts.any() and not borrow_rates.any():
            borrow_rates = np.full(len(market.names), DEFAULT_BORROW_BPS * BASIS_POINT)
            assumption += f", and shorts pay {DEFAULT_BORROW_BPS} bp a year"
        extra_costs = self._candidate.ledger.series.costs + shorts @ borrow_rates * market.step_data.years
        record = self._record._replace(returns=self._record.returns - extra_costs[:, None])
        return self._retest("costs", assumption, record, self._benchmark)

    def _rerun_without_directions(self) -> Ledger | None:
        runner = self._candidate.runner
        spec = self._candidate.spec
        if runner is None or spec is None or spec.rule is None:
            return None
        panels = {name: panel.drop_directions() for name, panel in runner.panels.items()}
        rule = spec.rule
        has_given_weights = isinstance(rule, Blend) and rule.signal_weights is not None
        if not (has_given_weights or any(panels.values())):
            return None
        if isinstance(rule, Blend):  # It learns nothing, so the default rule learns the signs for it.
            rule = ExpectedReturn()
        runner = replace(
            runner, panels={name: panel or runner.panels[name] for name, panel in panels.items()}
        )
        (forecast,) = runner.compute_forecasts([rule])
        policy = StrategyTargets(self._market, spec._replace(rule=rule), forecast)
        return run_account(self._market, policy, detailed=True)

    def _check_survivorship(self) -> CheckResult:
        market = self._market
        asset_count = len(market.names)
        years = market.years.span
        final_rows = find_final_rows(market.assets.close, market.years.bars_per_year)
        delisted_count = sum(row >= market.start_row for row in final_rows.values())
        has_membership = market.assets.universe.membership is not None
        is_large = asset_count >= _MANY_ASSETS and (
            years >= _MANY_YEARS or asset_count * years >= _MANY_ASSET_YEARS
        )
        passed = has_membership or not is_large or delisted_count >= _MIN_DELISTED_SHARE * asset_count
        assumption = f"{delisted_count:,} of {asset_count:,} assets delist in {years:.0f} years"
        assumption += ", with eligible" if has_membership else ", with no eligible"
        return CheckResult("survivorship", assumption, math.nan, math.nan, bool(passed))

    def _check_recent(self) -> CheckResult:
        first_step = len(self._record.returns) // 2
        record = self._benchmarks.build_record(
            self._candidate.ledger, self._candidate.baseline, first_step=first_step
        )
        benchmark = None if self._benchmark is None else self._benchmark[first_step:]
        return self._retest("recent", "only the second half of the span", record, benchmark)
