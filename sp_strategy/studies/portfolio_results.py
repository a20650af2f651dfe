"""What a portfolio manager asks of a result: the holdings, sources of return, risk and signals."""

from functools import cached_property

import numpy as np
import pandas as pd

from sp_strategy.core.arrays import Floats
from sp_strategy.core.errors import InputError, check_choice
from sp_strategy.evidence.diagnostics import Diagnostics, compute_diagnostics
from sp_strategy.execution.policy import get_latest_targets
from sp_strategy.market.universe_config import NO_GROUP
from sp_strategy.studies.attribution import Contributions, compute_closing_weights, compute_contributions
from sp_strategy.studies.results import BacktestResults
from sp_strategy.studies.risk import compute_risk_table
from sp_strategy.studies.signal_analysis import HORIZONS, QUANTILE_COUNT, SignalAnalysis, SignalRecorder

MAX_ANALYZED_SIGNALS = 60
UNGROUPED = "(no group)"
COSTS = "(costs and interest)"
NET_EXPOSURE = "(net exposure)"
UNEXPLAINED = "(other selection)"


class PortfolioResults(BacktestResults):
    """Adds the frames of a portfolio's report."""

    def current_holdings(self, strategy: str | None = None) -> pd.DataFrame:
        """Return a row for each asset that a `strategy` holds at the last close, the largest first.

        The columns are its `group` if there are groups, its `weight` at that close, and the latest `target`.
        """
        name = self.get_row_name(strategy)
        columns = {
            "weight": compute_closing_weights(self.market, self.get_detailed_ledger(name)),
            "target": self._get_decided_targets(name)[-1],
        }
        return self._build_asset_table(columns, "weight")

    def last_changes(self, strategy: str | None = None) -> pd.DataFrame:
        """Return a row for each asset whose target a `strategy`'s last decision changed, the largest first.

        The columns are its `group` if there are groups, `old_target`, `new_target` and `target_change`.
        """
        old_targets, new_targets = self._get_decided_targets(self.get_row_name(strategy))
        columns = {
            "old_target": old_targets,
            "new_target": new_targets,
            "target_change": new_targets - old_targets,
        }
        return self._build_asset_table(columns, "target_change")

    def attribution(self, strategy: str | None = None, by: str = "asset") -> pd.DataFrame:
        """Split a strategy's mean return a year into parts that add up to it, in the column `return`.

        Args:
            strategy: The row.
            by: "asset", "group", "side" or "signal". A signal's part is the return of the holdings' tilt
                towards its ranks. Rows in brackets hold the rest.
        """
        check_choice("value of by", by, ("asset", "group", "side", "signal"))
        name = self.get_row_name(strategy)
        ledger = self.get_detailed_ledger(name)
        if name not in self._contributions:
            self._contributions[name] = compute_contributions(self.market, ledger)
        contributions = self._contributions[name]
        by_asset = pd.Series(contributions.long + contributions.short, self.market.names)
        if by == "asset":
            parts = by_asset[by_asset != 0].sort_values(ascending=False)
        elif by == "group":
            parts = by_asset.groupby(self._group_labels).sum().sort_values(ascending=False)
        elif by == "side":
            parts = pd.Series({"long": contributions.long.sum(), "short": contributions.short.sum()})
        else:
            analysis = self._get_signal_analysis(name)
            parts = pd.Series(analysis.contributions.sum(axis=0), analysis.names).sort_values(ascending=False)
            parts[NET_EXPOSURE] = analysis.net_contributions.sum()
            parts[UNEXPLAINED] = by_asset.sum() - parts.sum()
        parts[COSTS] = (ledger.growth - 1).sum() - parts.sum()
        return (parts / self.market.years.span).rename_axis(by).to_frame("return")

    def group_exposures(self, strategy: str | None = None) -> pd.DataFrame:
        """Return dates x groups of a `strategy`'s net weight in each group, just after that bar's fills."""
        holdings = self.get_detailed_ledger(strategy).holdings
        membership = pd.get_dummies(self._group_labels, dtype=float)
        return pd.DataFrame(
            holdings @ membership.to_numpy(), self.market.dates[1:], membership.columns.rename("group")
        )

    def risk(self, strategy: str | None = None) -> pd.DataFrame:
        """Return a `strategy`'s `predicted_volatility` every 20 bars, and the later `realised_volatility`.

        The prediction is `optimal`'s factor model, from earlier bars alone. The realised figure covers the
        next quarter, or 12 bars if that is longer.
        """
        return compute_risk_table(self.market, self.get_detailed_ledger(strategy))

    def rank_correlations(self, strategy: str | None = None, by: str = "horizon") -> pd.DataFrame:
        """Return each signal's mean rank correlation with the assets' coming moves (information coefficient).

        Args:
            strategy: The rule whose signals to show. Past 60, those with the most weight are chosen.
            by: "horizon" for a column for each of 1, 2, 5, 10 and 20 rounds, or "year" for a column for each
                year, at a horizon of one round.
        """
        check_choice("value of by", by, ("horizon", "year"))
        analysis = self._get_signal_analysis(self.get_row_name(strategy))
        if by == "horizon":
            return _average_over_decisions(
                analysis, analysis.correlations, pd.Index(HORIZONS, name="horizon")
            )
        if not self.market.assets.dated:
            raise InputError("the prices have no dates, and so no years; use by='horizon'")
        years = self.market.dates[self.market.traded_decision_rows].year.rename("year")
        correlations = pd.DataFrame(
            analysis.correlations[:, :, 0], columns=pd.Index(analysis.names, name="signal")
        )
        return correlations.groupby(years).mean().T

    def signal_returns(self, strategy: str | None = None) -> pd.DataFrame:
        """Return the mean move a year in each fifth of each of a `strategy`'s signals, lowest first.

        Each is before costs, and above the mean of all the available assets.
        """
        analysis = self._get_signal_analysis(self.get_row_name(strategy))
        quantiles = pd.RangeIndex(1, QUANTILE_COUNT + 1, name="quantile")
        rounds_per_year = len(self.market.traded_decision_rows) / self.market.years.span
        return _average_over_decisions(analysis, analysis.quantile_moves, quantiles) * rounds_per_year

    def compute_report_diagnostics(self, name: str) -> Diagnostics:
        """Return `diagnostics` for the row `name`, and analyse a universe's signals in the same pass."""
        if len(self.market.names) < 2 or name in self._signal_analyses:
            return self.diagnostics(name)
        study = self.get_study()
        recorder = self._create_signal_recorder(name)
        diagnostics = compute_diagnostics(
            study.runner, name, study.specs[name], self.get_panel_record(name), [recorder]
        )
        self._signal_analyses[name] = recorder.analysis
        return diagnostics

    @cached_property
    def _group_labels(self) -> np.ndarray:
        groups = self.market.assets.groups
        return np.array([UNGROUPED if name == NO_GROUP else name for name in groups.names], object)[
            groups.ids
        ]

    @cached_property
    def _contributions(self) -> dict[str, Contributions]:
        return {}

    @cached_property
    def _signal_analyses(self) -> dict[str, SignalAnalysis]:
        return {}

    def _get_decided_targets(self, name: str) -> Floats:
        """Return the targets in force before the last decision and after it, as two rows."""
        targets = self.policies[name].targets
        return np.array([get_latest_targets(targets[:-1]), get_latest_targets(targets)])

    def _build_asset_table(self, columns: dict[str, Floats], sort_column: str) -> pd.DataFrame:
        table = pd.DataFrame(columns, pd.Index(self.market.names, name="asset"))
        if self.market.assets.universe.groups is not None:
            table.insert(0, "group", self._group_labels)
        return table[table[sort_column] != 0].sort_values(
            sort_column, key=abs, ascending=False, kind="stable"
        )

    def _get_signal_analysis(self, name: str) -> SignalAnalysis:
        if len(self.market.names) < 2:
            raise InputError("ranks across assets need several assets; give a universe, or use diagnostics")
        if name not in self._signal_analyses:
            recorder = self._create_signal_recorder(name)
            self.get_study().runner.compute_forecasts([recorder])
            self._signal_analyses[name] = recorder.analysis
        return self._signal_analyses[name]

    def _create_signal_recorder(self, name: str) -> SignalRecorder:
        runner = self.get_study().runner
        names = list(runner.expert_names)
        if len(names) > MAX_ANALYZED_SIGNALS:
            names = list(self.get_panel_record(name).signed.abs().mean().nlargest(MAX_ANALYZED_SIGNALS).index)
        holdings = self.get_detailed_ledger(name).holdings
        assert holdings is not None
        steps = np.minimum(self.market.traded_decision_rows, len(holdings) - 1)
        return SignalRecorder(runner, names, holdings[steps])


def _average_over_decisions(analysis: SignalAnalysis, values: Floats, columns: pd.Index) -> pd.DataFrame:
    means = pd.DataFrame(values.reshape(len(values), -1)).mean().to_numpy().reshape(values.shape[1:])
    return pd.DataFrame(means, pd.Index(analysis.names, name="signal"), columns)
