"""The verdict, assembled from ledgers: the one path that comparisons and sweeps share."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sp_strategy.core.arrays import AnyArray, Floats
from sp_strategy.core.files import PathLike
from sp_strategy.evidence.benchmarks import ExposureBenchmarks
from sp_strategy.evidence.fill_patterns import find_fill_leaks
from sp_strategy.evidence.journal import Journal
from sp_strategy.evidence.leaks import Leak, correlate_signals, find_leaks, sample_assets, screen_targets
from sp_strategy.evidence.records import ReturnRecord
from sp_strategy.evidence.robustness import Candidate, RobustnessChecks, build_robustness_table
from sp_strategy.evidence.user_benchmark import build_benchmark_ledger, compute_relative_metrics
from sp_strategy.evidence.verdict import EdgeTest, Verdict, get_leak_verdict
from sp_strategy.execution.ledger import Ledger
from sp_strategy.market.market import Market

_SCREENED_SOURCES = 25
"""When there is an edge, the assets that earned most of it are screened for leaks."""


class Conclusion(NamedTuple):
    """What a judge concludes.

    Attributes:
        verdict: Whether there is an edge, and the checks that it fails.
        robustness: A row for each check, or no rows if there is no edge.
    """

    verdict: Verdict
    robustness: pd.DataFrame

    @classmethod
    def from_verdict(cls, verdict: Verdict) -> Conclusion:
        """Return the conclusion of a `verdict` that claims no edge."""
        return cls(verdict, build_robustness_table([]))


class Judge:
    """Turns the ledgers of one market into a verdict: `build_record`, `add_record`, and then `conclude`.

    Args:
        market: The market that the strategies traded.
        benchmark: Prices or constant weights that an edge must beat too.
        journal: A directory to write each strategy to, and whose other strategies the verdict allows for.

    Attributes:
        benchmark_ledger: The ledger of the row `benchmark`, or None.
    """

    def __init__(self, market: Market, benchmark: Any = None, journal: PathLike | None = None) -> None:
        self._market = market
        self._benchmarks = ExposureBenchmarks(market)
        self._given_benchmark = benchmark
        self.benchmark_ledger = None
        self._benchmark_returns = None
        if benchmark is not None:
            self.benchmark_ledger = build_benchmark_ledger(market, benchmark)
            self._benchmark_returns = self.benchmark_ledger.growth - 1 - market.interest
        self._journal = None if journal is None else Journal(journal, market.dates, str(market))

    def build_record(self, ledger: Ledger, baseline: Ledger, buy_and_hold: Ledger) -> ReturnRecord:
        """Build the record of one strategy.

        Args:
            ledger: The strategy's detailed ledger.
            baseline: The ledger of `always-long`, or else of `buy-and-hold`.
            buy_and_hold: The ledger of `buy-and-hold`.
        """
        wealth_lead = np.array([ledger.growth.prod() - buy_and_hold.growth.prod()])
        return self._benchmarks.build_record(ledger, baseline)._replace(wealth_lead=wealth_lead)

    def build_binary_record(self, returns: Floats, positions: AnyArray, buy_and_hold: Ledger) -> ReturnRecord:
        """Build the record of many strategies that are all in or all out of the market's only asset.

        Args:
            returns: Steps x strategies of returns, after costs.
            positions: Steps, or traded bars, x strategies of 0 or 1.
            buy_and_hold: The ledger of `buy-and-hold`, which is their baseline.
        """
        wealth_lead = (1 + returns).prod(axis=0) - buy_and_hold.growth.prod()
        record = self._benchmarks.build_single_asset_record(returns, positions, buy_and_hold)
        return record._replace(wealth_lead=wealth_lead)

    def add_record(
        self, test: EdgeTest, record: ReturnRecord, names: Sequence[Any], labels: Sequence[str] | None = None
    ) -> None:
        """Add strategies to a test, and to the journal.

        Args:
            test: The test that gathers the run's strategies.
            record: Their record.
            names: A key for each.
            labels: What the journal calls each, if not its key.
        """
        test.add_record(record, names, self._benchmark_returns)
        if self._journal is not None:
            test.journal_ids |= self._journal.add_record(record, labels or [str(name) for name in names])

    def conclude(
        self,
        test: EdgeTest,
        get_candidate: Callable[[Any], Candidate],
        nouns: tuple[str, str] = ("strategy", "strategies"),
        get_label: Callable[[Any], str] = str,
    ) -> Conclusion:
        """Give the verdict on a test's strategies and, if there is an edge, check what it rests on.

        Args:
            test: The run's strategies. It is left unchanged.
            get_candidate: Returns the details of the strategy with a key. It is called only for an edge.
            nouns: What the sentence calls one thing that was tried, and several.
            get_label: Turns a strategy's key into its name in the sentence.
        """
        if self._journal is not None:
            test = self._journal.extend_test(test)
        verdict = test.verdict(*nouns, self._market.years.bars_per_year, get_label)
        if not verdict.edge:
            return Conclusion.from_verdict(verdict)
        candidate = get_candidate(test.find_best_name())
        judge = self if candidate.market is self._market else Judge(candidate.market, self._given_benchmark)
        return judge._examine_edge(verdict, candidate, test)

    def compute_benchmark_table(self, returns: pd.DataFrame) -> pd.DataFrame:
        """Measure steps x strategies of `returns` against the benchmark. With none, there are no columns."""
        if self._benchmark_returns is None:
            return pd.DataFrame(index=returns.columns)
        return compute_relative_metrics(returns, self._benchmark_returns, self._market)

    def _examine_edge(self, verdict: Verdict, candidate: Candidate, test: EdgeTest) -> Conclusion:
        sources = np.argsort(-self._benchmarks.compute_contributions(candidate.ledger))[:_SCREENED_SOURCES]
        correlations = pd.DataFrame()
        if candidate.runner is not None:
            # These assets are not chosen by what they earned, which would bias the correlations.
            correlations = correlate_signals(candidate.runner, sample_assets(self._market, _SCREENED_SOURCES))
        leaks = self._find_source_leaks(str(verdict.strategy), candidate, sources.tolist())
        if refusal := get_leak_verdict(leaks):
            return Conclusion.from_verdict(refusal)
        results = list(
            RobustnessChecks(candidate, self._benchmarks, test, self._benchmark_returns).run_checks(
                correlations
            )
        )
        failed_checks = tuple(result.check for result in results if not result.passed)
        sentence = verdict.sentence
        if failed_checks:
            noun = "this check" if len(failed_checks) == 1 else "these checks"
            sentence += f" It fails {noun}: {', '.join(failed_checks)}."
        return Conclusion(
            replace(verdict, sentence=sentence, failed_checks=failed_checks), build_robustness_table(results)
        )

    def _find_source_leaks(self, name: str, candidate: Candidate, sources: list[int]) -> list[Leak]:
        screened = sample_assets(self._market)
        assets = [asset for asset in sources if asset not in screened]
        if candidate.runner is not None:
            return find_leaks(candidate.runner, assets) or find_fill_leaks(candidate.runner, sources)
        assert candidate.policy is not None
        return screen_targets(self._market, {name: candidate.policy}, assets)
