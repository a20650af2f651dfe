"""The result of `compare` and `backtest_targets`: its tables, and the ways to show them."""

from pathlib import Path
from typing import Any

lazy from matplotlib.figure import Figure

from sp_strategy.core.files import PathLike
from sp_strategy.output.output_directory import as_output_directory
from sp_strategy.output.page import Summary
from sp_strategy.studies.descriptions import build_summary, collect_settings
from sp_strategy.studies.portfolio_results import PortfolioResults
lazy from sp_strategy.output.figures import plot_wealth
lazy from sp_strategy.studies.saving import save_comparison


class Comparison(PortfolioResults):
    """Strategies side by side. `table` has a row for each, and printing the result adds the `verdict`.

    Frames by bar cover the traded bars. A `strategy` argument names a row, and defaults to `featured`, which
    is `expected-return`, or else `adaptive`, or else the first.

    >>> from sp_strategy import compare, sample_prices
    >>> result = compare(sample_prices(), rules=["majority", "adaptive"], start="2018", engine="fast")
    >>> list(result.table.index), result.featured
    (['majority', 'adaptive', 'best-expert', 'buy-and-hold'], 'adaptive')
    >>> result.orders("buy-and-hold")["side"].tolist()
    ['buy']
    """

    def plot(self) -> Figure:
        """Return a figure of every strategy's wealth over time."""
        return plot_wealth(self.wealth, self.future_rows, str(self.market))

    def as_dict(self) -> dict[str, Any]:
        """Return what JSON output holds besides the table."""
        return {
            "verdict": self.verdict.as_dict(),
            "robustness": self.robustness.reset_index().to_dict("records"),
            "best_expert": self.study and self.best_expert,
            "failed": self.failed,
            "settings": collect_settings(self),
        }

    def save(self, folder: PathLike, strategy: str | None = None) -> Path:
        """Write `report.html`, figures and CSV files, and return the page's path.

        Args:
            folder: The output directory.
            strategy: The row that the report is about.
        """
        return save_comparison(self, as_output_directory(folder), self.get_row_name(strategy))

    def summary(self) -> Summary:
        """Return the description, table and verdict that it prints."""
        return build_summary(self)

    def __repr__(self) -> str:
        return self.summary().as_text()

    def _repr_html_(self) -> str:
        return self.summary().as_html()
