"""The tables and series of a comparison, for any number of assets."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from sp_strategy.allocation.baselines import ALWAYS_LONG, BUY_AND_HOLD
from sp_strategy.allocation.config import StrategySpec
from sp_strategy.allocation.strategy_targets import StrategyTargets
from sp_strategy.core.arrays import AnyArray, Floats
from sp_strategy.core.ballots import Ballots
from sp_strategy.core.errors import InputError, check_choice, format_name_list
from sp_strategy.evidence.diagnostics import Diagnostics, compute_diagnostics
from sp_strategy.evidence.excess import build_evidence_table, compute_mean_fee_bps
from sp_strategy.evidence.judge import Conclusion, Judge
from sp_strategy.evidence.leaks import sample_assets, screen_targets
from sp_strategy.evidence.panel import MAX_RECORDED_WEIGHTS, PanelRecord
from sp_strategy.evidence.quantiles import compute_quantile_returns
from sp_strategy.evidence.robustness import Candidate
from sp_strategy.evidence.timing import run_timing_test
from sp_strategy.evidence.user_benchmark import BENCHMARK
from sp_strategy.evidence.verdict import EdgeTest, Verdict, get_leak_verdict, get_refusal_verdict
from sp_strategy.execution.ledger import Ledger
from sp_strategy.execution.metrics import compute_ledger_metrics, compute_sortino_ratio
from sp_strategy.execution.policy import TargetPolicy
from sp_strategy.experts.binning import WARM_UP
from sp_strategy.market.market import Market
from sp_strategy.market.notes import get_market_notes
from sp_strategy.market.years import Years
from sp_strategy.output.periods import compound_returns
from sp_strategy.pipeline.config import RunConfig
from sp_strategy.rules.base import Rule
from sp_strategy.rules.registry import DEFAULT_ACCURACY_RULE, DEFAULT_RULE
from sp_strategy.studies.engines import run_policies, run_policy
from sp_strategy.studies.frames import build_order_table, build_trade_table
from sp_strategy.studies.notes import get_account_notes, get_drift_notes
from sp_strategy.studies.study import BASELINES, Study
from sp_strategy.studies.tables import build_stock_table, build_strategy_table, summarize_stock_table

_NO_VOTES_CAUSE = (
    f"no expert voted, as a learning expert first needs more than {WARM_UP} values; give more data"
)


class BacktestResults:
    """Each strategy's ledger, and what follows from them. What is costly is computed when first asked for.

    Frames by bar cover the traded bars. A `strategy` argument names a row, and defaults to `featured`.

    Args:
        market: The market.
        policies: Each row's targets by name, with the baselines last.
        config: The run's keywords.
        engine: "backtrader" or "fast".
        study: The experts and rules behind the targets, if there are any.
        progress: Whether to show progress bars.

    Attributes:
        ledgers: What each row's account did, by name. The row `benchmark` has a ledger and no policy.
        spread: Whether each of several assets has an account of its own, so that `table` is their spread.
        featured: `expected-return`, or else `adaptive`, or else the first strategy.
    """

    def __init__(
        self,
        market: Market,
        policies: Mapping[str, TargetPolicy],
        config: RunConfig,
        engine: str,
        study: Study | None = None,
        progress: bool = False,
    ) -> None:
        self.market = market
        self.policies = policies
        self.config = config
        self.engine = engine
        self.study = study
        self.spread = study is not None and len(market.names) > 1 and study.allocation.portfolio is None
        self._judge = Judge(market, config.benchmark, config.journal)
        self.ledgers = run_policies(market, policies, engine, progress)
        if self._judge.benchmark_ledger is not None:
            self.ledgers[BENCHMARK] = self._judge.benchmark_ledger
        self.featured = next(
            name for name in (DEFAULT_RULE, DEFAULT_ACCURACY_RULE, *policies) if name in policies
        )
        self._progress = progress
        self._last_detailed_ledger: dict[str, Ledger] = {}
        if config.journal is not None and not self.future_rows.intersection(self.candidates):
            self._edge_test  # noqa: B018 (a strategy counts as tried even if its verdict is never read)

    @property
    def candidates(self) -> list[str]:
        """The strategies that were tried: every row but the baselines."""
        return [name for name in self.policies if name not in BASELINES]

    @property
    def baseline(self) -> str:
        """The row that holds the same assets with no signals: `always-long`, or else `buy-and-hold`."""
        return ALWAYS_LONG if ALWAYS_LONG in self.policies else BUY_AND_HOLD

    @property
    def future_rows(self) -> set[str]:
        """The rows that draw on later bars."""
        return {name for name, policy in self.policies.items() if policy.uses_future}

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row of metrics for each strategy, with its `evidence` unless this is a spread."""
        if self.spread:
            return summarize_stock_table(self.stocks)
        return self.account_table.join([self.evidence, self._judge.compute_benchmark_table(self.bar_returns)])

    @cached_property
    def account_table(self) -> pd.DataFrame:
        """The metrics of each strategy's one account. For a spread, that is the portfolio `equal`."""
        table = build_strategy_table(
            self.market, self.policies, {name: self.ledgers[name] for name in self.policies}
        )
        if (ledger := self._judge.benchmark_ledger) is None:
            return table
        row = compute_ledger_metrics(self.market, [ledger]) | {
            "sortino": compute_sortino_ratio(self.market, ledger),
            "ruined": ledger.ruin_row is not None,
            "uses_future": False,
            "rounds": 0,
            "mistakes": 0,
        }
        benchmark_table = pd.DataFrame(row, pd.Index([BENCHMARK], name=table.index.name))
        return pd.concat([table, benchmark_table.reindex(columns=table.columns)])

    @cached_property
    def stocks(self) -> Any:
        """For a spread, a row for each stock and strategy; otherwise None."""
        if not self.spread:
            return None
        policies = dict(self.get_study().build_policies(separate_accounts=True))
        table = build_stock_table(self.market, policies, self.engine, self._progress)
        table = table[~table.index.isin(list(self._get_stocks_without_votes()), level="stock")]
        return table.set_axis(table.index.remove_unused_levels())

    @cached_property
    def wealth(self) -> pd.DataFrame:
        """Each strategy's wealth at every close, starting from 1."""
        curves = {name: ledger.wealth for name, ledger in self.ledgers.items()}
        return pd.DataFrame(curves, self.market.dates, copy=False).rename_axis(columns="strategy")

    @cached_property
    def notes(self) -> list[str]:
        """What in the data or the run affects the result."""
        return [
            *get_market_notes(self.market, self.study.get_panel_notes() if self.study else None),
            *self._get_no_vote_notes(),
            *get_account_notes(self.market, self.ledgers),
            *get_drift_notes(self.market, self.featured, self.policies[self.featured]),
        ]

    @property
    def verdict(self) -> Verdict:
        """Whether any strategy has an edge, given that all of them, and those in the journal, were tried."""
        return self._conclusion.verdict

    @property
    def robustness(self) -> pd.DataFrame:
        """The edge and its p-value under each harder assumption. It has no rows if there is no edge."""
        return self._conclusion.robustness

    @cached_property
    def evidence(self) -> pd.DataFrame:
        """Each strategy's excess return a year with its 95% interval, and the fee that wipes out its lead."""
        traded = np.array([ledger.bought_and_sold for ledger in self.ledgers.values()]).T
        baseline = (self.ledgers[BUY_AND_HOLD].growth - 1, self.ledgers[BUY_AND_HOLD].bought_and_sold)
        ledgers = dict(self.ledgers)
        if np.ptp(self.market.asset_costs.fee):
            ledgers |= {
                name: self.get_detailed_ledger(name)._replace(holdings=None) for name in self.policies
            }
        fee_bps = np.array([compute_mean_fee_bps(self.market, ledger) for ledger in ledgers.values()])
        return build_evidence_table(
            self._stack_returns(),
            list(self.ledgers),
            traded,
            *baseline,
            fee_bps,
            self.market.years.bars_per_year,
        )

    @property
    def failed(self) -> dict[str, str]:
        """Why each stock that was left out could not be run."""
        return {**self.market.failed, **self._get_stocks_without_votes()}

    @property
    def paid_out(self) -> pd.DataFrame:
        """A row for each holding that was paid out for lack of a price, unless its prices resumed."""
        rows = [
            (name, self.market.names[asset], self.market.dates[ledger.payout_rows[asset]])
            for name, ledger in self.ledgers.items()
            for asset in np.flatnonzero(ledger.payout_rows)
        ]
        return pd.DataFrame(rows, columns=["strategy", "asset", "date"])

    @property
    def best_expert(self) -> Any:
        """The expert with the fewest mistakes in hindsight; for several assets, a dict by asset."""
        names = self.get_study().best_experts.names
        return names[0] if len(names) == 1 else dict(zip(self.market.names, names, strict=True))

    @property
    def rules(self) -> dict[str, Rule]:
        """The rules, by their rows' names."""
        return {name: spec.rule for name, spec in self.get_study().specs.items() if spec.rule is not None}

    @cached_property
    def ballots(self) -> Ballots:
        """The ballots of every round, of the first asset if there are several."""
        return self.get_study().runner.get_ballots()

    @cached_property
    def positions(self) -> pd.DataFrame:
        """The target in force at each close, by strategy; for several assets, by strategy and asset."""
        bar_count = len(self.market.dates)
        grids: dict[str, AnyArray] = {
            name: policy.get_standing_targets(bar_count) for name, policy in self.policies.items()
        }
        if len(self.market.names) == 1 and all(np.isin(grid, (0, 1)).all() for grid in grids.values()):
            grids = {name: grid.astype(np.int8) for name, grid in grids.items()}
        return self._join_strategies(grids)

    @cached_property
    def scores(self) -> pd.DataFrame:
        """Each rule's score at each close, laid out as `positions`; 0 in a round with no ballots."""
        latest_decisions = self.market.decides[self.market.start_row :].cumsum() - 1
        return self._join_strategies(
            {name: np.nan_to_num(self.get_scores(name))[latest_decisions] for name in self.rules}
        )

    @property
    def holdings(self) -> pd.DataFrame | None:
        """Where one asset is held at a time, the one chosen at each close or "cash"; otherwise None."""
        allocation = self.get_study().allocation
        if getattr(allocation.portfolio, "n", None) != 1 or allocation.short:
            return None
        labels = np.array(["cash", *self.market.names], object)
        columns = {}
        for name, policy in self.policies.items():
            if name not in (ALWAYS_LONG, BUY_AND_HOLD):
                is_held = policy.get_standing_targets(len(self.market.dates)) > 0
                columns[name] = labels[is_held.any(axis=1) * (is_held.argmax(axis=1) + 1)]
        return pd.DataFrame(columns, self.market.dates)

    @property
    def bar_returns(self) -> pd.DataFrame:
        """Each strategy's simple return from each close to the next."""
        return pd.DataFrame(self._stack_returns(), self.market.dates[1:], list(self.ledgers), copy=False)

    @property
    def periods_per_year(self) -> float:
        """How many rows of `returns` make a year."""
        dates = self.market.dates
        if self.market.assets.dated:
            dates = dates.tz_localize(None).normalize().unique()
        return Years.from_index(dates).bars_per_year

    def returns(self, strategy: str | None = None) -> pd.Series:
        """Return a `strategy`'s simple returns after costs, by day. See `periods_per_year`."""
        name = strategy or self.featured
        check_choice("strategy in this comparison", name, self.ledgers)
        returns = pd.Series(self.ledgers[name].growth - 1, self.market.dates[1:], name=name)
        if not self.market.assets.dated:
            return returns
        return compound_returns(returns, returns.index.tz_localize(None).normalize().rename("date"))

    def targets(self, strategy: str | None = None) -> pd.DataFrame:
        """Return dates x assets of a `strategy`'s weights, decided at each close; NaN means no order."""
        targets = self.policies[self.get_row_name(strategy)].get_targets(len(self.market.dates))
        return pd.DataFrame(targets, self.market.dates, pd.Index(self.market.names, name="asset"), copy=False)

    def orders(self, strategy: str | None = None) -> pd.DataFrame:
        """Return a `strategy`'s filled orders, with the `share` of the account that each traded."""
        name = self.get_row_name(strategy)
        policy = self.policies[name]
        orders = build_order_table(self.market, self.get_detailed_ledger(name), policy.rows)
        return orders.assign(uses_future=policy.uses_future)

    def trades(self, strategy: str | None = None) -> pd.DataFrame:
        """Return a row for each of a `strategy`'s long or short positions, with its return after costs."""
        return build_trade_table(self.market, self.orders(strategy))

    def weights(self, strategy: str | None = None, signed: bool = False) -> pd.DataFrame:
        """Return each expert's share of a rule's total weight at every decision.

        Args:
            strategy: The rule's row.
            signed: Whether the share of an expert that is followed in reverse is negative.
        """
        weights = self.get_panel_record(strategy, None).signed
        return weights if signed else weights.abs()

    def experts(self, strategy: str | None = None) -> pd.DataFrame:
        """Return each expert's latest ballot and accuracy, and its weight and sign under a `strategy`."""
        return self.get_panel_record(strategy).table

    def diagnostics(self, strategy: str | None = None) -> Diagnostics:
        """Return which of a `strategy`'s experts beat chance, and which repeat each other."""
        name, spec = self._get_spec(strategy)
        return compute_diagnostics(self.get_study().runner, name, spec, self.get_panel_record(name))

    def quantile_returns(self, strategy: str | None = None, quantiles: int = 5) -> pd.DataFrame:
        """Return the mean move a year of a universe's assets in each quantile of a rule's scores.

        Args:
            strategy: The rule's row.
            quantiles: The number of quantiles.
        """
        return compute_quantile_returns(self.market, self.get_scores(strategy), quantiles)

    def timing_test(
        self, strategy: str | None = None, *, shifts: int = 99, seed: int = 0, progress: bool = False
    ) -> Verdict:
        """Rerun the learning and voting on time-shifted signals, to see whether their timing matters.

        Args:
            strategy: One rule's row. By default all the rules are tested together.
            shifts: The number of reruns.
            seed: Seeds the choice of shifts.
            progress: Whether to show a progress bar.
        """
        study = self.get_study()
        specs = study.specs if strategy is None else dict([self._get_spec(strategy)])
        return run_timing_test(study.runner, specs, shifts=shifts, seed=seed, progress=progress)

    # The rest serves the report and other parts of the package.

    def get_row_name(self, strategy: str | None) -> str:
        """Return the name of the row `strategy`, which must exist."""
        check_choice("strategy in this comparison", strategy or self.featured, self.policies)
        return strategy or self.featured

    def get_study(self) -> Study:
        """Return `study`, or refuse if the targets were given."""
        if self.study is None:
            raise InputError(
                "these targets came from no experts; use compare for weights, scores and diagnostics"
            )
        return self.study

    def get_detailed_ledger(self, strategy: str | None = None) -> Ledger:
        """Return a `strategy`'s ledger with its holdings and fills. The fast engine runs again for those."""
        name = self.get_row_name(strategy)
        if self.ledgers[name].holdings is not None:
            return self.ledgers[name]
        if name not in self._last_detailed_ledger:
            self._last_detailed_ledger.clear()  # only one is kept, as each has bars x assets of holdings
            ledger = run_policy(self.market, self.policies[name], self.engine, detailed=True)
            self._last_detailed_ledger[name] = ledger
        return self._last_detailed_ledger[name]

    def get_scores(self, strategy: str | None = None) -> Floats:
        """Return traded decisions x assets of a `strategy`'s scores; NaN where there is none."""
        policy = self.policies[self._get_spec(strategy)[0]]
        assert isinstance(policy, StrategyTargets)
        return policy.compute_scores()

    def get_panel_record(
        self, strategy: str | None = None, max_weights: int | None = MAX_RECORDED_WEIGHTS
    ) -> PanelRecord:
        """Return what a `strategy`'s experts did, with at most about `max_weights` of their weights kept."""
        return self.get_study().get_panel_record(self._get_spec(strategy)[0], max_weights)

    @cached_property
    def _edge_test(self) -> EdgeTest:
        test = EdgeTest()
        for name in self.candidates:
            ledger = self.get_detailed_ledger(name)
            record = self._judge.build_record(ledger, self.ledgers[self.baseline], self.ledgers[BUY_AND_HOLD])
            self._judge.add_record(test, record, [name])
        return test

    @cached_property
    def _conclusion(self) -> Conclusion:
        if refusal := self._get_refusal():
            return Conclusion.from_verdict(refusal)
        return self._judge.conclude(self._edge_test, self._get_candidate)

    def _stack_returns(self) -> Floats:
        returns = np.column_stack([ledger.growth for ledger in self.ledgers.values()])
        returns -= 1
        return returns

    def _get_refusal(self) -> Verdict | None:
        if self.study is not None:
            return get_refusal_verdict(self.study.runner)
        policies = {name: self.policies[name] for name in self.candidates}
        return get_leak_verdict(screen_targets(self.market, policies, sample_assets(self.market)))

    def _get_candidate(self, name: str) -> Candidate:
        candidate = Candidate(self.market, self.get_detailed_ledger(name), self.ledgers[self.baseline])
        if self.study is None:
            return candidate._replace(policy=self.policies[name])
        return candidate._replace(runner=self.study.runner, spec=self.study.specs[name])

    def _get_stocks_without_votes(self) -> dict[str, str]:
        """Return the stocks of a spread on which nobody voted, with the cause. Schedules are exempt."""
        if not (self.spread and self.market.decides.all()):
            return {}
        voters = self.get_study().best_experts.voters
        return {name: _NO_VOTES_CAUSE for name, experts in voters.items() if not experts}

    def _get_no_vote_notes(self) -> list[str]:
        names = list(self._get_stocks_without_votes())
        if not names:
            return []
        return [
            f"{format_name_list(names)} {'is' if len(names) == 1 else 'are'} left out: {_NO_VOTES_CAUSE}."
        ]

    def _get_spec(self, strategy: str | None) -> tuple[str, StrategySpec]:
        specs = self.get_study().specs
        check_choice("rule in this comparison", name := strategy or self.featured, specs)
        return name, specs[name]

    def _join_strategies(self, grids: Mapping[str, AnyArray]) -> pd.DataFrame:
        columns = pd.MultiIndex.from_product([list(grids), self.market.names], names=["strategy", "asset"])
        frame = pd.DataFrame(np.hstack(list(grids.values())), self.market.dates, columns, copy=False)
        return frame.droplevel("asset", axis=1) if len(self.market.names) == 1 else frame
