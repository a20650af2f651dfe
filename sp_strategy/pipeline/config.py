"""The keywords of a run, declared and validated once for every interface."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, fields
from typing import Any, TypedDict

from sp_strategy.allocation.config import AllocationConfig
from sp_strategy.allocation.registry import PORTFOLIOS, SIZINGS, PortfolioLike, SizingLike
from sp_strategy.core.errors import InputError, check_choice
from sp_strategy.inputs.groups import load_groups
from sp_strategy.inputs.membership import load_membership
from sp_strategy.inputs.span import Span
from sp_strategy.market.costs import Cost, CostModel
from sp_strategy.market.execution_config import ExecutionConfig
from sp_strategy.market.loading import load_market
from sp_strategy.market.market import Market
from sp_strategy.market.schedules import ScheduleLike, as_schedule
from sp_strategy.market.universe_config import UniverseConfig


class MarketOptions(TypedDict, total=False):
    """The keywords that describe the market and the account.

    Attributes:
        start: The first bar to trade. Earlier bars train the experts and rules.
        end: The last bar to use.
        eligible: When each asset may be held: a file or frame of intervals, dated lists, or booleans.
        groups: Each asset's sector or class: a mapping, or a file with a ticker and a sector column.
        fill: "open" (the default) fills at the next open, and "close" at the deciding close.
        rebalance: When to decide: a number of bars (1), "weekly", "monthly", "quarterly", "yearly",
            "month-end", "quarter-end" or a `Schedule`.
        min_trade: The smallest adjustment to order, as a share of the account (0). Closing is always ordered.
        fee_bps: The fee on each order in basis points (2): a number, or a dict by asset or group in which
            "*" stands for the rest.
        slippage_bps: How far each fill is from the quoted price (0), in the same forms.
        borrow_bps: The yearly cost of a short (0), in the same forms.
        cash_rate: What cash earns a year (0): a fraction, or a dated Series or file of them.
        benchmark: What an edge must also beat: prices, or a dict of constant weights.
        journal: A directory that records every strategy tried, so that the verdict allows for them all.
    """

    start: Any
    end: Any
    eligible: Any
    groups: Any
    fill: str
    rebalance: ScheduleLike
    min_trade: float
    fee_bps: Cost
    slippage_bps: Cost
    borrow_bps: Cost
    cash_rate: Any
    benchmark: Any
    journal: Any


class RunOptions(MarketOptions, total=False):
    """`MarketOptions`, and the keywords that turn scores into targets.

    Attributes:
        band: A decision changes only on a score of this many times the usual size (0).
        sizing: How much to hold: "all-in" (the default), "scaled" or a `Sizing`, with any parameters.
        portfolio: Which assets share one account: a name with any parameters, or a `Portfolio`. By default
            each asset has an account of its own.
        short: Whether down means short, and not cash (False).
    """

    band: float
    sizing: SizingLike
    portfolio: PortfolioLike | None
    short: bool


@dataclass(frozen=True)
class RunConfig:
    """`RunOptions`, validated and grouped by the stage that reads them.

    Attributes:
        span: `start` and `end`.
        universe: `eligible` and `groups`, loaded.
        execution: `fill`, `min_trade` and `rebalance`.
        costs: `fee_bps`, `slippage_bps`, `borrow_bps` and `cash_rate`.
        allocation: `band`, `sizing`, `portfolio` and `short`.
        benchmark: As given.
        journal: As given.
    """

    span: Span
    universe: UniverseConfig
    execution: ExecutionConfig
    costs: CostModel
    allocation: AllocationConfig
    benchmark: Any = None
    journal: Any = None

    @classmethod
    def from_options(
        cls, options: Mapping[str, Any], keywords: Collection[str] = RunOptions.__optional_keys__
    ) -> RunConfig:
        """Validate a run's keywords.

        Args:
            options: The keywords that were given. None stands for a keyword's default.
            keywords: Those that the caller accepts.

        Raises:
            InputError: If a keyword is unknown or its value is invalid.
        """
        for keyword in options:
            check_choice("keyword", keyword, sorted(keywords))
        values = {keyword: value for keyword, value in options.items() if value is not None}
        for keyword, (name, convert) in _CONVERSIONS.items():
            if keyword in values:
                values[name] = convert(values.pop(keyword))
        if isinstance(values.get("benchmark"), Mapping):
            values["benchmark_weights"] = values["benchmark"]
        if "portfolio" in values and values["portfolio"].needs_groups and "groups" not in values:
            raise InputError("neutral=group needs each asset's group; give groups (--groups FILE)")
        return cls(
            span=Span(values.get("start"), values.get("end")),
            universe=_create_from_fields(UniverseConfig, values),
            execution=_create_from_fields(ExecutionConfig, values),
            costs=_create_from_fields(CostModel, values),
            allocation=_create_from_fields(AllocationConfig, values),
            benchmark=values.get("benchmark"),
            journal=values.get("journal"),
        )

    def load_market(self, prices: Any) -> Market:
        """Return the market of these `prices`, which are whatever `load_universe` takes."""
        return load_market(prices, self.span, self.universe, self.execution, self.costs)


_CONVERSIONS: dict[str, tuple[str, Any]] = {
    "eligible": ("membership", load_membership),
    "groups": ("groups", load_groups),
    "rebalance": ("schedule", as_schedule),
    "sizing": ("sizing", SIZINGS.make),
    "portfolio": ("portfolio", PORTFOLIOS.make),
}
"""For each keyword that is not stored as given: its field's name, and the function that converts it."""


def _create_from_fields[Config](config_type: type[Config], values: Mapping[str, Any]) -> Config:
    names = [field.name for field in fields(config_type)]  # type: ignore[arg-type]
    return config_type(**{name: values[name] for name in names if name in values})
