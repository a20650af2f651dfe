"""The rows of a comparison: each rule's targets, the members', and the baselines'."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from sp_strategy.allocation.baselines import ALWAYS_LONG, BUY_AND_HOLD, build_baseline, build_buy_and_hold
from sp_strategy.allocation.config import AllocationConfig, StrategySpec
from sp_strategy.allocation.portfolios import Equal
from sp_strategy.core.errors import format_name_list
from sp_strategy.evidence.panel import MAX_RECORDED_WEIGHTS, PanelRecord
from sp_strategy.execution.policy import TargetPolicy
from sp_strategy.experts.binning import WARM_UP
from sp_strategy.market.market import Market
from sp_strategy.pipeline.batch import BatchRunner, SilentExperts
from sp_strategy.pipeline.best_experts import BestExperts
from sp_strategy.rules.base import MoveRule, Rule
from sp_strategy.rules.forecast import Forecast
from sp_strategy.rules.hindsight import BEST_EXPERT
from sp_strategy.rules.registry import DEFAULT_RULE
from sp_strategy.studies.members import build_member_specs, build_policy, rescale_portfolio_members

BASELINES = (BEST_EXPERT, ALWAYS_LONG, BUY_AND_HOLD)


def get_account_allocation(allocation: AllocationConfig, market: Market) -> AllocationConfig:
    """Return the `allocation` of one account on a `market`: with several assets and no portfolio, `equal`."""
    if allocation.portfolio is None and len(market.names) > 1:
        return replace(allocation, portfolio=Equal())
    return allocation


class Study:
    """Runs the experts once, and keeps each rule's forecast, from which any account's targets follow.

    Args:
        runner: The market and its panels.
        rules: The rules, by their rows' names.
        allocation: How scores become targets.
        members: Whether to add a row for each expert alone and for their average. None adds them where
            the experts hold positions.
        progress: Whether to show a progress bar.

    Attributes:
        specs: The rows that a rule or a member scores, by name, for one account.
        best_experts: Each asset's best expert in hindsight.
    """

    def __init__(
        self,
        runner: BatchRunner,
        rules: Mapping[str, Rule],
        allocation: AllocationConfig,
        members: bool | None = False,
        progress: bool = False,
    ) -> None:
        self.runner = runner
        self.allocation = allocation
        account_allocation = get_account_allocation(allocation, runner.market)
        self.specs = {name: StrategySpec(rule, account_allocation) for name, rule in rules.items()}
        self.specs |= build_member_specs(runner, account_allocation, members, [*rules, *BASELINES])
        self.best_experts = BestExperts(runner)
        self._panel_records: dict[tuple[str, int | None], PanelRecord] = {}
        self._forecasts = self._compute_forecasts(progress)
        rescale_portfolio_members(runner, self.specs, self._forecasts)
        self.best_experts.check_votes()

    def build_policies(self, separate_accounts: bool = False) -> Iterator[tuple[str, TargetPolicy]]:
        """Yield each row's name and targets, with the baselines last.

        Args:
            separate_accounts: Whether each asset's target is for an account of its own.
        """
        market = self.runner.market
        allocation = get_account_allocation(self.allocation, market)
        if separate_accounts:
            allocation = replace(allocation, portfolio=None)
        for name, spec in self.specs.items():
            if separate_accounts:
                spec = spec._replace(allocation=replace(spec.allocation, portfolio=None))
            yield name, build_policy(self.runner, spec, self._forecasts[name])
        yield (
            BEST_EXPERT,
            build_baseline(market, allocation, self.best_experts.get_up_mask(), uses_future=True),
        )
        if (always_long := allocation.get_always_long()) is not None:
            yield ALWAYS_LONG, build_baseline(market, always_long)
        if separate_accounts:
            yield BUY_AND_HOLD, build_baseline(market, AllocationConfig())
        else:
            yield BUY_AND_HOLD, build_buy_and_hold(market)

    def get_panel_record(self, name: str, max_weights: int | None = MAX_RECORDED_WEIGHTS) -> PanelRecord:
        """Return what the experts did under the row `name`, with about `max_weights` weights at most."""
        key = self._get_record_key(name, max_weights)
        if key not in self._panel_records:
            record = PanelRecord(self.runner, max_weights)
            record.run_rules([self._get_rule(name)])
            self._panel_records[key] = record
        return self._panel_records[key]

    def count_voters(self) -> int:
        """Return the number of experts who voted on any asset."""
        return len(set().union(*self.best_experts.voters.values()))

    def get_panel_notes(self) -> dict[str, list[str]]:
        """Return what each asset's panel has to say, and which of its experts never voted."""
        notes = {}
        for name, voters in self.best_experts.voters.items():
            panel = self.runner.panels[name]
            notes[name] = list(self.runner.panel_notes.get(name, ()))
            announced = zip(panel.names, panel.get_silence_mask(), strict=True)
            nonvoting_names = [
                expert for expert, is_announced in announced if is_announced and expert not in voters
            ]
            if not voters and not isinstance(panel, SilentExperts):
                notes[name].append(
                    f"Nobody has voted yet, as a learning expert first needs more than {WARM_UP} rounds."
                )
            elif nonvoting_names:
                notes[name].append(
                    f"These never vote, and are left out: {format_name_list(nonvoting_names)}."
                )
        return notes

    def _compute_forecasts(self, progress: bool) -> dict[str, Forecast]:
        names = sorted(self.specs, key=lambda name: name != DEFAULT_RULE)
        rules = [self._get_rule(name) for name in names]
        # Record the first rule's weights in this pass, as another over a universe or an estimator is slow.
        is_slow = len(self.runner.market.names) > 1 or names[0] != DEFAULT_RULE
        if is_slow and isinstance(rules[0], MoveRule):
            record = PanelRecord(self.runner)
            self._panel_records[self._get_record_key(names[0], MAX_RECORDED_WEIGHTS)] = record
            forecasts = record.run_rules(rules, self.best_experts, progress)
        else:
            forecasts = self.runner.compute_forecasts(rules, self.best_experts, progress)
        return dict(zip(names, forecasts, strict=True))

    def _get_rule(self, name: str) -> Rule:
        rule = self.specs[name].rule
        assert rule is not None
        return rule

    def _get_record_key(self, name: str, max_weights: int | None) -> tuple[str, int | None]:
        """Records that keep every weight share a key, whatever their `max_weights`."""
        weight_count = len(self.runner.market.traded_decision_rows) * len(self.runner.expert_names)
        if max_weights is not None and weight_count < max_weights:
            return name, None
        return name, max_weights
