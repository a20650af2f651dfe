"""The record of what an account did. Each engine gives its own, and every metric comes from it."""

from typing import NamedTuple

import numpy as np

from sp_strategy.core.arrays import Flags, Floats, Ints


class StepSeries(NamedTuple):
    """A value for each step, which runs from one traded close to the next.

    Attributes:
        growth: The equity at the step's end over that at its start. It is 0 at ruin, and 1 afterwards.
        gross_exposure: The sum of the weights' sizes at the step's end.
        net_exposure: The sum of the weights at the step's end.
        costs: The share of the equity that fees and slippage took.
        bought: The sum of the orders' increases in weight.
        sold: The sum of the orders' decreases in weight, as a positive number.
        order_count: The number of filled orders.
    """

    growth: Floats
    gross_exposure: Floats
    net_exposure: Floats
    costs: Floats
    bought: Floats
    sold: Floats
    order_count: Floats

    @classmethod
    def create(cls, step_count: int) -> StepSeries:
        """Return the series of an account that does nothing for `step_count` steps."""
        return cls(np.ones(step_count), *np.zeros((len(cls._fields) - 1, step_count)))


class Fills(NamedTuple):
    """An entry for each filled order, sorted by step and then by asset. Payouts are not orders.

    Attributes:
        steps: The step in which it filled.
        assets: The asset's index.
        is_buy: Whether it bought.
        prices: The fill price, with slippage and without the fee.
        weight_changes: The asset's weight after the step's orders less that before them, at quoted prices.
    """

    steps: Ints
    assets: Ints
    is_buy: Flags
    prices: Floats
    weight_changes: Floats


class Ledger(NamedTuple):
    """What one account did over the traded bars. Weights are shares of the account's equity.

    Attributes:
        series: The totals of each step; but see `condense`.
        payout_rows: For each asset, the traded bar at which its holding was paid out for lack of a price;
            0 if it was not, or if the payout was reversed.
        holdings: In a detailed ledger, steps x assets of the weights just after the step's fills.
        fills: In a detailed ledger, the filled orders.
    """

    series: StepSeries
    payout_rows: Ints
    holdings: Floats | None = None
    fills: Fills | None = None

    def condense(self) -> Ledger:
        """Return a ledger with the same metrics, in a seventh of the memory. A detailed one is unchanged.

        Each series but `growth` becomes an array of one: its mean for an exposure, and otherwise its sum.
        """
        if self.holdings is not None:
            return self
        series = StepSeries(
            growth=self.growth,
            gross_exposure=self.series.gross_exposure.mean(keepdims=True),
            net_exposure=self.series.net_exposure.mean(keepdims=True),
            costs=self.series.costs.sum(keepdims=True),
            bought=self.series.bought.sum(keepdims=True),
            sold=self.series.sold.sum(keepdims=True),
            order_count=self.series.order_count.sum(keepdims=True),
        )
        return self._replace(series=series)

    @property
    def growth(self) -> Floats:
        """Each step's growth in equity."""
        return self.series.growth

    @property
    def wealth(self) -> Floats:
        """The equity at every traded close, starting from 1."""
        return np.append(1.0, self.growth.cumprod())

    @property
    def bought_and_sold(self) -> tuple[float, float]:
        """The total weight bought, and the total sold."""
        return float(self.series.bought.sum()), float(self.series.sold.sum())

    @property
    def ruin_row(self) -> int | None:
        """The first traded bar at which nothing was left, if any."""
        if self.growth.min() > 0:
            return None
        return int(self.growth.argmin()) + 1
