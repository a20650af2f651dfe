"""Every metric, defined once for both engines."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sp_strategy.core.arrays import AnyArray, Floats, Ints, compile_helper, compile_kernel
from sp_strategy.execution.ledger import Ledger
from sp_strategy.market.market import Market

METRICS = (
    *("wealth_ratio", "cagr", "sharpe", "max_drawdown"),
    *("rounds", "mistakes", "accuracy"),
    *("orders", "exposure", "volatility", "turnover"),
)
Columns = dict[str, AnyArray]
_MIN_DEVIATION = 1e-9


class ReturnTotals(NamedTuple):
    """Running totals for several accounts, from which their return metrics follow.

    Attributes:
        wealth: The product of the growth so far.
        share_of_peak: The wealth over its highest value so far.
        min_share_of_peak: The lowest value of that.
        return_sum: The sum of the returns.
        squared_return_sum: The sum of their squares.
        interest_product_sum: The sum of their products with the interest on cash.
    """

    wealth: Floats
    share_of_peak: Floats
    min_share_of_peak: Floats
    return_sum: Floats
    squared_return_sum: Floats
    interest_product_sum: Floats

    @classmethod
    def create(cls, account_count: int) -> ReturnTotals:
        """Return the totals before the first step."""
        return cls(*np.ones((3, account_count)), *np.zeros((3, account_count)))


@compile_helper
def add_step(totals: ReturnTotals, growth: Floats, interest: float) -> None:
    """Add one step to `totals`, given each account's `growth` and the `interest` that cash earned."""
    for account in range(len(growth)):
        totals.wealth[account] *= growth[account]
        totals.share_of_peak[account] = min(totals.share_of_peak[account] * growth[account], 1.0)
        totals.min_share_of_peak[account] = min(
            totals.min_share_of_peak[account], totals.share_of_peak[account]
        )
        totals.return_sum[account] += growth[account] - 1
        totals.squared_return_sum[account] += (growth[account] - 1) ** 2
    if interest:
        for account in range(len(growth)):
            totals.interest_product_sum[account] += (growth[account] - 1) * interest


@compile_kernel
def _add_steps(totals: ReturnTotals, growth: Floats, interest: Floats) -> None:
    for step in range(len(growth)):
        add_step(totals, growth[step], interest[step])


def compute_return_metrics(market: Market, totals: ReturnTotals) -> Columns:
    """Return the metrics that follow from the `totals` of accounts on a `market`.

    The Sharpe ratio is in excess of cash, and is 0 where the returns never differ from that.
    """
    interest = market.interest
    step_count = len(interest)
    annualizer = np.sqrt(market.years.bars_per_year)

    def compute_deviation(total: Floats, squares: Floats) -> Floats:
        return np.sqrt(np.maximum(squares - total**2 / step_count, 0) / max(step_count - 1, 1))

    excess_sum = totals.return_sum - interest.sum()
    excess_squares = totals.squared_return_sum - 2 * totals.interest_product_sum + (interest**2).sum()
    deviation = compute_deviation(excess_sum, excess_squares)
    sharpe = np.zeros_like(deviation)
    np.divide(excess_sum / step_count, deviation, out=sharpe, where=deviation > _MIN_DEVIATION)
    with np.errstate(over="ignore"):
        cagr = totals.wealth ** (1 / market.years.span) - 1
    return {
        "wealth_ratio": totals.wealth,
        "cagr": cagr,
        "sharpe": sharpe * annualizer,
        "max_drawdown": 1 - totals.min_share_of_peak,
        "volatility": compute_deviation(totals.return_sum, totals.squared_return_sum) * annualizer,
    }


def compute_ledger_metrics(market: Market, ledgers: Sequence[Ledger]) -> Columns:
    """Return every metric but those of mistakes, with a value for each of the `ledgers` on a `market`."""
    totals = ReturnTotals.create(len(ledgers))
    _add_steps(totals, np.column_stack([ledger.growth for ledger in ledgers]), market.interest)
    return compute_return_metrics(market, totals) | {
        "orders": np.array([int(ledger.series.order_count.sum()) for ledger in ledgers]),
        "exposure": np.array([ledger.series.gross_exposure.mean() for ledger in ledgers]),
        "turnover": np.array([sum(ledger.bought_and_sold) for ledger in ledgers]) / market.years.span,
    }


def compute_sortino_ratio(market: Market, ledger: Ledger) -> float:
    """Return a `ledger`'s mean return above cash over the root mean square of its shortfalls, annualised."""
    excess = ledger.growth - 1 - market.interest
    downside = np.sqrt((np.minimum(excess, 0) ** 2).mean())
    if downside <= _MIN_DEVIATION:
        return np.nan
    return float(excess.mean() / downside * np.sqrt(market.years.bars_per_year))


def compute_mistake_metrics(mistake_count: Any, round_count: Any) -> Columns:
    """Return `rounds`, `mistakes` and `accuracy`, from counts that broadcast against each other."""
    mistakes, rounds = np.broadcast_arrays(
        np.asarray(mistake_count, np.int64), np.asarray(round_count, np.int64)
    )
    return {
        "rounds": rounds.copy(),
        "mistakes": mistakes,
        "accuracy": 1 - mistakes / np.where(rounds, rounds, np.nan),
    }


def compute_decision_metrics(decisions: AnyArray, outcome: Floats) -> Columns:
    """Return the mistake metrics of rounds x strategies of `decisions`. A NaN `outcome` is not scored."""
    scored = ~np.isnan(outcome)
    return compute_mistake_metrics((decisions[scored] != outcome[scored, None]).sum(axis=0), scored.sum())


def count_mistakes(market: Market, sides: AnyArray) -> tuple[Ints, Ints]:
    """Return each asset's mistakes and scored rounds, from traded bars x assets of `sides` (positive: up)."""
    outcomes = market.outcomes[market.start_row :]
    return ((sides > 0) == 1 - outcomes).sum(axis=0), (outcomes >= 0).sum(axis=0)
