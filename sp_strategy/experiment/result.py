"""The result of `paper`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from sp_strategy.allocation.baselines import BUY_AND_HOLD
from sp_strategy.core.files import PathLike
from sp_strategy.experiment.model import SignalModel
from sp_strategy.experiment.simulated import SimulatedExperts
from sp_strategy.output.output_directory import Content, write_results
from sp_strategy.output.page import Section, render_page
from sp_strategy.output.tables import SIMULATION_WARNING, format_csv, format_table, get_future_rows
lazy from sp_strategy.output.drawing import draw_line_chart
lazy from sp_strategy.output.figures import plot_lines

_SMOOTHING = 0.95
_DISPLAYED_COLUMNS = ("mistakes", "mistakes_sd", "accuracy", "wealth_ratio", "wealth_ratio_sd", "uses_future")


class _Chart(NamedTuple):
    """One of the paper's figures.

    Attributes:
        curves: Bars x strategies.
        title: The figure's title.
        axis_label: The label of the vertical axis.
        scale: The keywords that set that axis's scale.
    """

    curves: pd.DataFrame
    title: str
    axis_label: str
    scale: dict[str, Any]


@dataclass(eq=False, repr=False)
class PaperResult:
    """The result of the paper's experiment. The frames by bar, and so the figures, are the first seed's.

    Attributes:
        heading: A description of the market.
        engine: The engine that ran the accounts.
        experts: The first run's panel.
        model: The model that the experts share.
        runs: A row of metrics for each seed and strategy.
        wrong: Bars x strategies: 1 for a mistake, 0 for none, or NaN if the round is not scored.
        chance_right: Bars x strategies: the probability of the right action, over a rule's own draws.
        wealth: Bars x strategies: wealth, starting from 1.
        notes: What in the data affects the result.
        theory: A row for each theorem, or None for more than two actions, which the theorems do not cover.
    """

    heading: str
    engine: str
    experts: SimulatedExperts
    model: SignalModel
    runs: pd.DataFrame
    wrong: pd.DataFrame
    chance_right: pd.DataFrame
    wealth: pd.DataFrame
    notes: list[str]
    theory: pd.DataFrame | None = None

    @property
    def n_runs(self) -> int:
        """The number of seeds."""
        return len(self.runs.index.unique("seed"))

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each strategy: the mean over the runs and, if there are several, standard deviations."""
        if self.n_runs == 1:
            return self.runs.droplevel("seed")
        groups = self.runs.groupby("strategy", sort=False)
        deviations = groups[["mistakes", "wealth_ratio"]].std().add_suffix("_sd")
        return groups.mean().drop(columns="uses_future").join([deviations, groups["uses_future"].any()])

    def __str__(self) -> str:
        tables = [f"{caption}\n{format_table(table)}".lstrip("\n") for caption, table in self._get_tables()]
        return "\n\n".join([f"{SIMULATION_WARNING}\n{self._describe_settings()}", *tables])

    __repr__ = __str__

    def as_dict(self) -> dict[str, Any]:
        """Return the settings and the theorems' table, for a JSON document."""
        settings = {name: getattr(self.experts, name) for name in ("n_experts", "noise", "seed")}
        settings |= {"runs": self.n_runs, "engine": self.engine, "table": self.model.joint.tolist()}
        return {
            "description": self.heading,
            "simulation": SIMULATION_WARNING,
            "settings": settings,
            "kappa": self.model.kappa,
            "supportive": self.model.supportive,
            "theory": self.theory,
        }

    def figures(self) -> dict[str, Any]:
        """Return the paper's Figures 1 to 3 as Matplotlib figures, by file name."""
        labels: dict[str, Any] = {"future": get_future_rows(self.table), "subtitle": SIMULATION_WARNING}
        return {
            name: plot_lines(chart.curves, chart.title, chart.axis_label, **chart.scale, **labels)
            for name, chart in self._build_charts().items()
        }

    def save(self, folder: PathLike) -> Path:
        """Write `report.html`, the figures and CSV files, and return the page's path.

        Args:
            folder: The output directory, which is created if necessary.
        """
        tables = {"results": self.table, "runs": self.runs}
        if self.theory is not None:
            tables["theory"] = self.theory.assign(uses_future=True)
        files: dict[str, Content] = {f"{name}.csv": format_csv(table) for name, table in tables.items()}
        files |= {f"{name}.png": figure.savefig for name, figure in self.figures().items()}
        write_results(folder, files | {"report.html": self._render_page()})
        return Path(folder, "report.html")

    def _describe_settings(self) -> str:
        experts = self.experts
        seeds = f"seed {experts.seed}"
        if self.n_runs > 1:
            seeds = f"mean of {self.n_runs} runs from {seeds}"
        article = "a" if self.model.supportive else "not a"
        return (
            f"{self.heading}\n{experts.n_experts} experts, {self.model.joint.shape[1]} signals, noise "
            f"{experts.noise:g}, kappa {self.model.kappa:.3f} ({article} supportive table); {seeds}; "
            f"{self.engine} engine"
        )

    def _get_tables(self) -> list[tuple[str, pd.DataFrame]]:
        """Return the displayed tables with their captions: the results, and then any theorems."""
        tables = [("", self.table[[name for name in _DISPLAYED_COLUMNS if name in self.table]])]
        if self.theory is not None:
            seed_count = self.theory["seeds"].iloc[0]
            caption = f"The theorems' bounds on expected mistakes, against the mean of {seed_count} seeds:"
            tables.append((caption, self.theory.drop(columns=["seeds", "error"])))
        return tables

    def _build_charts(self) -> dict[str, _Chart]:
        chance_right = self.chance_right.drop(columns=BUY_AND_HOLD, errors="ignore").dropna()
        return {
            "figure1_mistakes": _Chart(self.wrong.fillna(0).cumsum(), "Cumulative mistakes", "mistakes", {}),
            "figure2_accuracy": _Chart(
                chance_right.ewm(alpha=1 - _SMOOTHING).mean(),
                "Probability of the right action",
                f"smoothed at {_SMOOTHING}",
                {"percent": True},
            ),
            "figure3_wealth": _Chart(
                self.wealth.clip(1e-100, 1e100), "Wealth", "wealth ratio", {"log": True}
            ),
        }

    def _render_page(self) -> str:
        future_rows = get_future_rows(self.table)
        results, *theory = self._get_tables()
        sections = [Section("", results)]
        for chart in self._build_charts().values():
            sections.append(
                Section(chart.title, [draw_line_chart(chart.curves, future=future_rows, **chart.scale)])
            )
        sections += [Section("The theorems", parts) for parts in theory]
        sections.append(Section("", self.notes))
        return render_page(
            "Can voting beat the best expert?", self._describe_settings(), SIMULATION_WARNING, "", sections
        )


def stack_runs(tables: Sequence[pd.DataFrame], panels: Sequence[SimulatedExperts]) -> pd.DataFrame:
    """Concatenate the runs' tables into `PaperResult.runs`.

    Args:
        tables: Each run's table.
        panels: Each run's panel, whose seed labels its rows.
    """
    return pd.concat(tables, keys=[panel.seed for panel in panels], names=["seed"])
