"""The result of `sweep`."""

import math
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
lazy from matplotlib.figure import Figure

from sp_strategy.core.bars import format_label
from sp_strategy.core.errors import InputError, check_choice, check_count, format_quantity
from sp_strategy.core.files import PathLike
from sp_strategy.core.settings import format_value
from sp_strategy.evidence.verdict import Verdict
from sp_strategy.execution.account import run_account
from sp_strategy.execution.metrics import METRICS
from sp_strategy.output.output_directory import Content, write_results
from sp_strategy.output.page import Section, render_page
from sp_strategy.output.tables import (
    SIMULATION_WARNING,
    flatten_index,
    format_cell,
    format_csv,
    format_json,
    format_table,
    get_future_rows,
)
from sp_strategy.sweeps.parameters import get_parameter_name
from sp_strategy.sweeps.plan import Plan
from sp_strategy.sweeps.selection import Selection
from sp_strategy.sweeps.walk_forward import ROWS
from sp_strategy.sweeps.worker import Worker
lazy from sp_strategy.output.drawing import draw_line_chart, draw_tile_table
lazy from sp_strategy.output.heatmap import compute_tile_means, plot_heatmap

FILE_NAMES = ("sweep.csv", "sweep.parquet", "sweep.json", "sweep.png", "sweep.html")
_PRINTED_METRICS = ["wealth_ratio", "sharpe", "max_drawdown", "accuracy", "orders", "uses_future"]
_MAX_PRINTED_COST_SETS = 4
_MAX_TILES_PER_AXIS = 30


class _HeatmapLayout(NamedTuple):
    """The arguments of `plot_heatmap` after the table."""

    metric: str
    x: str | None
    y: str | None
    subtitle: str


class _CaptionedTable(NamedTuple):
    """A table with the text above it, and any text below it."""

    caption: str
    table: pd.DataFrame
    footer: str = ""


@dataclass(eq=False, repr=False)
class Sweep:
    """Every cell's backtest. Printing it shows the best cells, the walk-forward result and the verdict.

    Attributes:
        table: A row for each cell, with its settings and metrics.
        walk_forward: What following the `picks` earned, beside the in-sample winner and buy-and-hold.
        picks: The cell that walk-forward selection followed from each date.
        wealth: The wealth of the `walk_forward` rows, under the first fill and costs.
        verdict: Whether any cell has an edge, given all the cells; None if it was not asked for.
        notes: What in the data or the run affects the result.
        resumed: How many cells came from an earlier run's checkpoint.
        plan: The validated grid.
        selection: `select_every` and `select_by`.
        robustness: If there is an edge, its size and p-value under each harder assumption.
        top: How many cells to print.

    >>> from sp_strategy import sample_prices, sweep
    >>> result = sweep(sample_prices(), rules="majority", grid={"rebalance": [1, "monthly"]})
    >>> result.name_of(1), list(result.walk_forward.index)
    ('cell 1 (majority, rebalance=monthly)', ['walk-forward', 'in-sample-winner', 'buy-and-hold'])
    """

    table: pd.DataFrame
    walk_forward: pd.DataFrame
    picks: pd.DataFrame
    wealth: pd.DataFrame
    verdict: Verdict | None
    notes: list[str]
    resumed: int
    plan: Plan
    selection: Selection
    robustness: pd.DataFrame = field(default_factory=pd.DataFrame)
    top: int = 10

    def best(self, count: int = 10) -> pd.DataFrame:
        """Return the leading cells over the whole span, in hindsight.

        Args:
            count: How many to return.
        """
        check_count("the number of cells to show", count, 1)
        return self.table.sort_values(self.selection.by, ascending=False, kind="stable").head(count)

    def positions(self, cell: int) -> Any:
        """Rerun a cell, and return its target in force at every traded close; for several assets, a frame.

        Args:
            cell: The cell's number.
        """
        check_count("cell", cell, 0, len(self.table) - 1)
        worker = Worker(self.plan)
        market = worker.get_accounts(*divmod(cell, self.plan.cost_count)).market
        policy = worker.build_policy(cell)
        if len(policy.feedback_rows):
            run_account(market, policy)
        targets = policy.get_standing_targets(len(market.dates))
        if len(market.names) > 1:
            return pd.DataFrame(targets, market.dates, pd.Index(market.names, name="asset"))
        if self.plan.is_binary:
            targets = targets.astype(np.int8)
        return pd.Series(targets[:, 0], market.dates, name=self.name_of(cell))

    def name_of(self, cell: int) -> str:
        """Return a cell's number, rule and swept values.

        Args:
            cell: The cell's number.
        """
        check_count("cell", cell, 0, len(self.table) - 1)
        return f"cell {cell} ({describe_cell(self.plan, self.table, cell)})"

    def heatmap(self, x: str | None = None, y: str | None = None, metric: str | None = None) -> Figure:
        """Return a figure of a metric over two keys. Each tile is the mean over the other keys.

        Args:
            x: A swept key, or "strategy"; by default the key with the most values.
            y: Another; by default the strategy, or else the next key.
            metric: A column of `table`; by default `select_by`.
        """
        return plot_heatmap(self.table, *self._choose_heatmap_layout(x, y, metric))

    def as_dict(self) -> dict[str, Any]:
        """Return what JSON output holds besides the table."""
        return {
            "cells": len(self.table),
            "uses_future": self.plan.experts.uses_future,
            "select_every": self.selection.every,
            "select_by": self.selection.by,
            "walk_forward": self.walk_forward,
            "picks": self.picks,
            "verdict": self.verdict and self.verdict.as_dict(),
            "robustness": self.robustness,
        }

    def save(self, folder: PathLike) -> None:
        """Write the table as CSV and Parquet, a summary as JSON, the heatmap and a page.

        Args:
            folder: The output directory.
        """
        contents: list[Content] = [
            format_csv(self.table),
            partial(flatten_index(self.table).to_parquet, index=False),
            format_json({**self.as_dict(), "notes": self.notes}),
            self.heatmap().savefig,
            self._render_page(),
        ]
        write_results(folder, dict(zip(FILE_NAMES, contents, strict=True)), "sweep")

    def __repr__(self) -> str:
        parts = [self._describe_sweep(), self._warning]
        for caption, table, footer in filter(
            None, [self._build_best_table(), self._build_walk_forward_table()]
        ):
            parts.append(f"{caption}\n{format_table(table)}\n{footer}".rstrip("\n"))
        return "\n\n".join(filter(None, [*parts, str(self.verdict or "")]))

    @property
    def _warning(self) -> str:
        return SIMULATION_WARNING * self.plan.experts.uses_future

    def _choose_heatmap_layout(self, x: str | None, y: str | None, metric: str | None) -> _HeatmapLayout:
        metric = metric or self.selection.by
        check_choice("metric", metric, self.table.loc[:, METRICS[0] :].columns.drop("uses_future").tolist())
        keys = ["strategy", *self.plan.swept_keys]
        for key in filter(None, (x, y)):
            check_choice("swept key", key, keys)
        if x is not None and x == y:
            raise InputError(f"x and y are both {x}; give two different keys")
        value_counts = self.table[keys].nunique(dropna=False)
        varied_keys = [key for key in keys if value_counts[key] > 1]
        # Keys that every cell has come first, and seeds last: they are there to be averaged over.
        unused_keys = sorted(
            (key for key in varied_keys if key not in (x, y, "strategy")),
            key=lambda key: (get_parameter_name(key) == "seed", self.table[key].hasnans, -value_counts[key]),
        )
        if x is None and unused_keys:
            x = unused_keys.pop(0)
        if y is None and x != "strategy":
            y = unused_keys[0] if unused_keys and "strategy" not in varied_keys else "strategy"
        subtitle = self._describe_shared_settings()
        if averaged_keys := [key for key in varied_keys if key not in (x, y)]:
            subtitle += f"\nmean over {', '.join(averaged_keys)}"
        return _HeatmapLayout(metric, x, y, subtitle)

    def _build_best_table(self) -> _CaptionedTable:
        best = self.best(self.top)
        optional_metrics = [name for name in ("best_expert_accuracy", "information_ratio") if name in best]
        table = best[["strategy", *self.plan.swept_keys, *_PRINTED_METRICS, *optional_metrics]]
        caption = f"The best {len(best):,} by {self.selection.by.replace('_', ' ')}, ranked in hindsight:"
        return _CaptionedTable(caption, table.apply(self._format_setting_column))

    def _build_walk_forward_table(self) -> _CaptionedTable | None:
        if self.picks.empty:
            return None
        caption = (
            f"From {format_label(self.picks.index[0])}, picking the best past "
            f"{self.selection.by.replace('_', ' ')} every {self.selection.every:,} bars:"
        )
        table = self.walk_forward.head(_MAX_PRINTED_COST_SETS * len(ROWS))
        footer = ""
        if omitted_count := (len(self.walk_forward) - len(table)) // len(ROWS):
            footer = f"... and {omitted_count:,} more sets of costs"
        table = table[["cell", *(key for key in self.plan.swept_keys if key in table), *_PRINTED_METRICS]]
        return _CaptionedTable(caption, table.apply(self._format_setting_column), footer)

    def _render_page(self) -> str:
        sections = []
        if not self.robustness.empty:
            sections.append(Section("The edge under harder assumptions", [self.robustness]))
        if walk_forward := self._build_walk_forward_table():
            is_solvent = bool(self.wealth.all(axis=None))
            chart = draw_line_chart(self.wealth, log=is_solvent, future=get_future_rows(self.walk_forward))
            terms = ", ".join(self.plan.market.describe_terms().values())
            sections.append(Section("Choosing as you go", [*walk_forward, f"Wealth, with {terms}.", chart]))
        metric, x, y, subtitle = self._choose_heatmap_layout(None, None, None)
        means = compute_tile_means(self.table, metric, x, y)
        means = means.iloc[
            tuple(slice(None, None, math.ceil(size / _MAX_TILES_PER_AXIS)) for size in means.shape)
        ]
        caption = f"{subtitle}. {f'Across: {x}. ' * bool(x)}Blue is above the median, and red below."
        tiles = draw_tile_table(means, partial(format_cell, metric), float(means.stack().median()))
        sections += [
            Section("The best cells", self._build_best_table()),
            Section(metric.replace("_", " ").capitalize(), [caption, tiles]),
            Section("", self.notes),
        ]
        title = "Is the best cell more than luck?"
        return render_page(title, self._describe_sweep(), self._warning, str(self.verdict or ""), sections)

    def _format_setting_column(self, column: pd.Series) -> pd.Series:
        """Return a `column` of settings as text in full, where a metric would be rounded."""
        if column.name in self.plan.swept_keys and pd.api.types.is_float_dtype(column):
            return column.map("{:g}".format, na_action="ignore")
        return column

    def _describe_sweep(self) -> str:
        return f"{format_quantity(len(self.table), 'cell')}; {self._describe_shared_settings()}"

    def _describe_shared_settings(self) -> str:
        """Return the bars, and the settings that every cell shares, in words."""
        market = self.plan.market
        swept_keys = self.plan.swept_keys
        phrases = [phrase for key, phrase in market.describe_terms().items() if key not in swept_keys]
        if market.assets.universe.membership is not None:
            phrases.append("members only")
        for key in ("sizing", "portfolio", "short", "rebalance"):
            if key in self.table and key not in swept_keys:
                phrases.append(f"{key} {format_value(self.table[key].head(1).tolist()[0])}")
        return "; ".join(filter(None, [market.describe_span(), ", ".join(phrases)]))


def describe_cell(plan: Plan, table: pd.DataFrame, cell: int) -> str:
    """Return the rule and the swept values of a `cell` of `plan`, whose settings are in `table`."""
    values = {key: table.at[cell, key] for key in plan.swept_keys}
    pairs = [f"{key}={format_value(value)}" for key, value in values.items() if pd.notna(value)]
    return ", ".join([table.at[cell, "strategy"], *pairs])
