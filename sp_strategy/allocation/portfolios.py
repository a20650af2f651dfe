"""Which assets to hold."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sp_strategy.allocation.selection import RankSelector
from sp_strategy.allocation.sizings import Sizing
from sp_strategy.core.arrays import Floats
from sp_strategy.core.errors import InputError, check_choice, check_count
from sp_strategy.core.named import Named
from sp_strategy.core.risk_model import Correlations
from sp_strategy.execution.policy import PortfolioState
from sp_strategy.market.block import MarketBlock
from sp_strategy.rules.forecast import Forecast


class AllocationBlock(NamedTuple):
    """What a portfolio knows at the decisions of one block.

    Attributes:
        market: The block's bars.
        forecast: The rule's raw forecast at each decision.
        sides: Decisions x assets: 1, 0 or (if short) -1; NaN for an unavailable asset.
        scores: Decisions x assets of the score in force, after any band; NaN where there is none.
        state: The holdings at the block's last close, if the portfolio sets `uses_holdings`.
        correlations: The assets' correlations at that close, if the portfolio sets `uses_correlations`.
    """

    market: MarketBlock
    forecast: Forecast
    sides: Floats
    scores: Floats
    state: PortfolioState
    correlations: Correlations | None = None


class Portfolio(Named):
    """Turns each round's decisions into all-in weights, for a sizing to adjust. Write `choose`.

    For the holdings, the groups, the costs or the returns, write `allocate` instead.

    Attributes:
        short: Whether down may mean short. `start` sets it.
        by_rank: Whether only the scores' order counts. A sizing then sees each holding's score as 1 or -1.
        uses_holdings: Whether `allocate` needs the account's holdings. It then gets one decision at a time.
        uses_correlations: Whether it also needs the assets' correlations. Only with `uses_holdings`.
        sizes_targets: Whether `allocate` returns the final targets, so that no sizing applies.
        weighs_costs: Whether it weighs the cost of trading itself, and so gets scores with no band.

    >>> class Unanimous(Portfolio):
    ...     def choose(self, sides, scores):
    ...         return np.full(len(sides), 1 / len(sides) if (sides > 0).all() else 0.0)
    """

    short = False
    by_rank = False
    uses_holdings = False
    uses_correlations = False
    sizes_targets = False
    weighs_costs = False

    @property
    def needs_groups(self) -> bool:
        """Whether the run must be given `groups`."""
        return False

    def get_equivalent_sizing(self) -> Sizing | None:
        """With `sizes_targets`, return the sizing that takes the same risk, for the `always-long` row."""
        return None

    def start(self, names: Sequence[str], short: bool) -> None:
        """Set up the state for a new run, which works on its own deep copy.

        Args:
            names: The assets' names.
            short: Whether down may mean short.
        """
        self.short = short

    def choose(self, sides: Floats, scores: Floats) -> Floats:
        """Return each asset's weight for one round.

        Args:
            sides: Each asset's decision: 1, 0 or (if short) -1; NaN if it is unavailable.
            scores: Each asset's score; NaN if it is unavailable or has none.
        """
        raise NotImplementedError(f"{type(self).__name__} needs a choose(self, sides, scores) method")

    def advance(self, sides: Floats, scores: Floats) -> Floats:
        """Return what `choose` does, for rounds x assets of `sides` and `scores`."""
        weights = np.zeros(sides.shape)
        for decision in range(len(sides)):
            weights[decision] = np.nan_to_num(self.choose(sides[decision].copy(), scores[decision].copy()))
        return weights

    def allocate(self, block: AllocationBlock) -> Floats:
        """Return decisions x assets of weights for a `block`, which may have no decision.

        With `sizes_targets`, NaN leaves a holding alone.
        """
        return self.advance(block.sides, block.scores)


class SeparateAccounts(Portfolio):
    """Stands for no portfolio: each asset's weight is of an account of its own."""

    def advance(self, sides: Floats, scores: Floats) -> Floats:
        return np.where(np.isnan(sides), 0.0, sides)


@dataclass
class Equal(Portfolio):
    """Gives each available asset an equal share of the account, at every decision.

    The share of an asset that is decided down stays in cash, or with `short` is sold short.

    >>> Equal().advance(np.array([[0.0, np.nan, 1]]), np.array([[-0.2, np.nan, 0.3]])).tolist()
    [[0.0, 0.0, 0.5]]
    """

    def advance(self, sides: Floats, scores: Floats) -> Floats:
        available = ~np.isnan(sides)
        return np.where(available, sides / np.maximum(available.sum(axis=1, keepdims=True), 1), 0.0)


@dataclass
class Best(Portfolio):
    """Holds the highest scores among the assets decided up, or if short the strongest on either side.

    A holding wins a tie, but every 21 rounds ties are broken anew, by the assets' names and not their order.

    Args:
        n: The number of positions. Each is 1/n of the account, and any that is not filled stays in cash.

    >>> portfolio = Best(n=2)
    >>> portfolio.start(["a", "b", "c"], short=False)
    >>> portfolio.advance(np.array([[0.0, 0, 1]]), np.array([[-0.2, -0.1, 0.3]])).round(2).tolist()
    [[0.0, 0.0, 0.5]]
    """

    n: int = 1

    def __post_init__(self) -> None:
        check_count("n", self.n, 1)

    def start(self, names: Sequence[str], short: bool) -> None:
        super().start(names, short)
        self._side_count = 2 if short and self.by_rank else 1
        if self.n * self._side_count > len(names):
            raise InputError(
                f"portfolio {self.name}:n={self.n} holds {self.n * self._side_count} assets and the prices "
                f"have {len(names)}; lower n or give more assets"
            )
        self._selector = RankSelector(names, self.n, self._side_count)

    def advance(self, sides: Floats, scores: Floats) -> Floats:
        selections = self._selector.select(np.where(sides == 0, np.nan, sides * scores))
        return np.where(selections != 0, sides, 0.0) / self.n


@dataclass
class Top(Best):
    """Holds the highest scores whatever their sign. If short, half is long those and half short the lowest.

    Args:
        n: The number of positions on each side.
        buffer: A holding stays until its rank passes `n + buffer`.
        neutral: "group" ranks within each group, and shares `n` and `buffer` among the groups by their sizes.

    >>> portfolio = Top(n=2)
    >>> portfolio.start(["a", "b", "c"], short=False)
    >>> portfolio.advance(np.array([[0.0, 0, 1]]), np.array([[-0.2, -0.1, 0.3]])).round(2).tolist()
    [[0.0, 0.5, 0.5]]
    """

    n: int = 10
    buffer: int = 0
    neutral: str | None = None

    by_rank = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("buffer", self.buffer, 0)
        if self.neutral is not None:
            check_choice("neutral", self.neutral, ("group",))

    @property
    def needs_groups(self) -> bool:
        return self.neutral == "group"

    def start(self, names: Sequence[str], short: bool) -> None:
        super().start(names, short)
        self._selector = RankSelector(names, self.n, self._side_count, self.buffer)

    def allocate(self, block: AllocationBlock) -> Floats:
        if self.needs_groups:
            self._selector.group_ids = block.market.group_ids
        return super().allocate(block)

    def advance(self, sides: Floats, scores: Floats) -> Floats:
        return self._selector.select(scores) / (self.n * self._side_count)
