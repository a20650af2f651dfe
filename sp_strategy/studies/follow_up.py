"""A later run beside a saved one: whether the past still gives the same targets, and what happened since."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from sp_strategy.core.bars import format_label
from sp_strategy.core.errors import InputError, format_name_list, format_quantity
from sp_strategy.output.tables import format_table
from sp_strategy.studies.comparison import Comparison

TARGET_TOLERANCE = 0.001
"""The summed change in target weights that counts as none. Rounding in re-adjusted prices stays below it."""


@dataclass(frozen=True, eq=False)
class OutOfSample:
    """Each strategy's record on the bars after a saved run's last.

    Attributes:
        last_bar: The label of the saved run's last bar.
        bar_count: The number of bars since.
        table: By strategy, the `return` over those bars, `volatility` a year and `max_drawdown`.
        changed_options: The options that differ from the saved run's, and so were chosen later.
    """

    last_bar: str
    bar_count: int
    table: pd.DataFrame
    changed_options: list[str]

    def __str__(self) -> str:
        if not self.bar_count:
            return f"\nThe data have no bars after the saved run's last, {self.last_bar}."
        bars = f"{format_quantity(self.bar_count, 'bar')} since the saved run's last, {self.last_bar}"
        heading = f"Out of sample, on the {bars}:"
        if self.changed_options:
            heading = (
                f"On the {bars}. They are not out of sample for the options changed since "
                f"({format_name_list(self.changed_options)}):"
            )
        return f"\n{heading}\n{format_table(self.table)}"

    def as_dict(self) -> dict[str, Any]:
        """Return the record for JSON."""
        return {
            "since": self.last_bar,
            "bars": self.bar_count,
            "changed_options": self.changed_options,
            "results": self.table,
        }


def measure_out_of_sample(result: Comparison, last_bar: str, changed_options: list[str]) -> OutOfSample:
    """Measure each strategy's account from the close of a saved run's last bar.

    Args:
        result: The later run.
        last_bar: The label of the saved run's last bar.
        changed_options: The options that differ from the saved run's.
    """
    wealth = result.wealth.iloc[max(_count_bars_through(result.wealth.index, last_bar) - 1, 0) :]
    table = pd.DataFrame(
        {
            "return": wealth.iloc[-1] / wealth.iloc[0] - 1,
            "volatility": wealth.pct_change().std() * np.sqrt(result.market.years.bars_per_year),
            "max_drawdown": (1 - wealth / wealth.cummax()).max(),
            "uses_future": result.table["uses_future"],
        },
        index=wealth.columns.rename("strategy"),
    )
    if len(wealth) == 1:
        table = table[:0]
    return OutOfSample(last_bar, len(wealth) - 1, table, changed_options)


def get_targets_in_force(targets: pd.DataFrame, bar: str) -> dict[str, float]:
    """Return the latest target weight of each asset for which it is not zero.

    Args:
        targets: Bars x assets, with NaN where there is no decision.
        bar: The label of the last bar to consider.
    """
    decisions = targets.iloc[: _count_bars_through(targets.index, bar)].dropna(how="all")
    if decisions.empty:
        return {}
    weights = decisions.ffill().iloc[-1].dropna()
    return {str(asset): float(weight) for asset, weight in weights.items() if weight}


def describe_target_changes(
    targets: pd.DataFrame, last_bar: str, saved_targets: dict[str, float], cause: str
) -> str:
    """Return a sentence on how a history's targets differ from a saved run's last, or "" if they do not.

    Args:
        targets: Bars x assets of today's backtest, with NaN where there is no decision.
        last_bar: The label of the saved run's last bar.
        saved_targets: The saved run's nonzero target weights at that bar.
        cause: A sentence to add if they differ.
    """
    if _count_bars_through(targets.index, last_bar) == len(targets) and (
        format_label(targets.index[-1]) != last_bar
    ):
        return f"The data end before the saved run's last bar, {last_bar}, so its targets cannot be checked."
    current_targets = get_targets_in_force(targets, last_bar)
    # A single asset is named after its file, so the saved name may differ.
    if targets.shape[1] == 1 and len(saved_targets) == 1:
        saved_targets = {str(targets.columns[0]): next(iter(saved_targets.values()))}
    weights = pd.DataFrame({"saved": saved_targets, "current": current_targets}, dtype=float).fillna(0)
    changes = (weights["current"] - weights["saved"]).abs().sort_values(ascending=False, kind="stable")
    if changes.sum() <= TARGET_TOLERANCE:
        return ""
    largest = weights.loc[changes.index[0]]
    return (
        f"The history no longer gives the saved run's last targets, of {last_bar}: they differ by "
        f"{changes.sum():.1%} of the account, most in {largest.name} ({largest['saved']:.1%} then, "
        f"{largest['current']:.1%} now). {cause}"
    )


def _count_bars_through(index: pd.Index, bar: str) -> int:
    """Return how many labels of a sorted `index` are at or before the label `bar`."""
    try:
        if not isinstance(index, pd.DatetimeIndex):
            return int((index <= int(bar)).sum())
        timestamp = pd.Timestamp(bar)
    except ValueError:
        raise InputError(
            f"last_bar is {bar!r}; give a label like those of the prices, such as {format_label(index[-1])}"
        ) from None
    if timestamp.tz is None or index.tz is None:
        return int((index.tz_localize(None) <= timestamp.tz_localize(None)).sum())
    return int((index <= timestamp).sum())
