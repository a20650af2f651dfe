"""How a strategy's scores become targets."""

from dataclasses import dataclass, field
from typing import NamedTuple

from sp_strategy.allocation.portfolios import Equal, Portfolio
from sp_strategy.allocation.sizings import AllIn, Sizing
from sp_strategy.core.errors import InputError, check_boolean, check_number
from sp_strategy.rules.base import Rule


@dataclass(frozen=True)
class AllocationConfig:
    """The choices between a forecast and its targets.

    Attributes:
        band: A decision changes only on a score of this many times the usual size.
        sizing: How much to hold.
        portfolio: Which assets share the account. With None, each target is for an account of its own.
        short: Whether down means short, and not cash.
    """

    band: float = 0.0
    sizing: Sizing = field(default_factory=AllIn)
    portfolio: Portfolio | None = None
    short: bool = False

    def __post_init__(self) -> None:
        check_number("band", self.band, 0)
        check_boolean("short", self.short)
        if self.portfolio is not None and self.portfolio.sizes_targets and self.sizing != AllIn():
            raise InputError(f"portfolio {self.portfolio.name} sizes its own targets; drop sizing")
        if self.weighs_costs and self.band:
            raise InputError(f"band is {self.band}, and the portfolio weighs the cost of trading; drop band")

    @property
    def weighs_costs(self) -> bool:
        """Whether the portfolio weighs the cost of trading itself, so that its scores get no band."""
        return self.portfolio is not None and self.portfolio.weighs_costs

    @property
    def leverage_limit(self) -> float:
        """The gross exposure that buys may reach while a sale is pending."""
        return (self._get_equivalent_sizing() or self.sizing).limit

    @property
    def is_all_or_nothing(self) -> bool:
        """Whether, on one asset, every target is 0 or 1."""
        is_plain_portfolio = self.portfolio is None or type(self.portfolio) is Equal
        return is_plain_portfolio and not self.short and self.sizing == AllIn()

    def get_always_long(self) -> AllocationConfig | None:
        """Return the baseline that holds every asset under this sizing, or None if buy-and-hold will do."""
        if (sizing := self._get_equivalent_sizing()) is not None:
            return AllocationConfig(sizing=sizing, portfolio=Equal())
        if self.sizing == AllIn() and not (self.portfolio and self.portfolio.by_rank):
            return None
        return AllocationConfig(sizing=self.sizing, portfolio=self.portfolio and Equal())

    def _get_equivalent_sizing(self) -> Sizing | None:
        return None if self.portfolio is None else self.portfolio.get_equivalent_sizing()


class StrategySpec(NamedTuple):
    """One row of a comparison.

    Attributes:
        rule: What scores the assets; None for a baseline. Specs with the same rule object share its forecast.
        allocation: How its scores become targets.
    """

    rule: Rule | None
    allocation: AllocationConfig
