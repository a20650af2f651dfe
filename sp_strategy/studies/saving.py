"""A comparison's files."""

from concurrent.futures import ThreadPoolExecutor
from io import BytesIO
from pathlib import Path

import pandas as pd

from sp_strategy.evidence.diagnostics import Diagnostics
from sp_strategy.output.output_directory import Content, write_results
from sp_strategy.output.tables import label_future_columns, make_csv_writer
from sp_strategy.studies.descriptions import describe_run
from sp_strategy.studies.portfolio_results import PortfolioResults
lazy from sp_strategy.output.figures import plot_drawdown, plot_wealth
lazy from sp_strategy.studies.report import render_report


def save_comparison(results: PortfolioResults, output_directory: Path, strategy: str) -> Path:
    """Write the tables, the figures and the page, and return the page's path.

    Args:
        results: The comparison.
        output_directory: Where to write, in place of any earlier run.
        strategy: The row that the report is about.
    """
    results.verdict, results.table  # noqa: B018 (their scratch arrays are large, so they come first)
    orders = results.orders(strategy)
    with ThreadPoolExecutor(1) as executor:  # the diagnostics' kernels release the GIL, so drawing overlaps
        figures = executor.submit(_render_figures, results.wealth, results.future_rows, describe_run(results))
        diagnostics = None
        if results.study is not None and strategy in results.study.specs:
            diagnostics = results.compute_report_diagnostics(strategy)
        tables = _collect_tables(results, strategy, diagnostics) | {"orders": orders}
    files: dict[str, Content] = {f"{name}.csv": make_csv_writer(table) for name, table in tables.items()}
    files |= figures.result()
    files["report.html"] = render_report(results, strategy, orders, diagnostics)
    write_results(output_directory, files)
    return output_directory / "report.html"


def _collect_tables(
    results: PortfolioResults, strategy: str, diagnostics: Diagnostics | None
) -> dict[str, pd.DataFrame]:
    future_rows = results.future_rows
    tables = {"results": results.table, "wealth": label_future_columns(results.wealth, future_rows)}
    if len(results.market.names) == 1:
        tables["positions"] = label_future_columns(results.positions, future_rows)
    elif results.study is not None and (holdings := results.holdings) is not None:
        tables["positions"] = label_future_columns(holdings, future_rows)
    if len(results.market.names) > 1:
        row_label = {"uses_future": True} if strategy in future_rows else {}
        tables["current_holdings"] = results.current_holdings(strategy).assign(**row_label)
        tables["attribution"] = results.attribution(strategy).assign(**row_label)
    if results.spread:
        tables["stocks"] = results.stocks
    if diagnostics is not None:
        record = results.get_panel_record(strategy)
        latest = record.table.rename(columns={"sign": "rule_sign", "adds": "adds_now"})
        tables["experts"] = latest.loc[diagnostics.table.index].join(diagnostics.table)
        tables["weights"] = record.signed.abs()
        if strategy in future_rows:
            tables["weights"] = label_future_columns(tables["weights"], list(record.signed))
    return tables


def _render_figures(wealth: pd.DataFrame, future_rows: set[str], subtitle: str) -> dict[str, Content]:
    files: dict[str, Content] = {}
    for name, plot in (("wealth", plot_wealth), ("drawdown", plot_drawdown)):
        image = BytesIO()
        plot(wealth, future_rows, subtitle).savefig(image, format="png")
        files[f"{name}.png"] = image.getvalue()
    return files
