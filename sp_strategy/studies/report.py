"""A comparison's page: one strategy against its baselines first, then the rest."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from sp_strategy.allocation.baselines import BUY_AND_HOLD
from sp_strategy.core.errors import format_quantity
from sp_strategy.evidence.diagnostics import Diagnostics
from sp_strategy.evidence.user_benchmark import BENCHMARK, BENCHMARK_COLUMNS
from sp_strategy.execution.ledger import Ledger
from sp_strategy.market.market import Market
from sp_strategy.output.drawing import draw_line_chart, draw_strip_chart, draw_tile_table, smooth_curves
from sp_strategy.output.page import Section, Summary, render_page
from sp_strategy.output.periods import compound_by_month, compound_by_year
from sp_strategy.output.tables import format_cell, label_future_columns
from sp_strategy.studies.descriptions import build_summary, collect_settings
from sp_strategy.studies.frames import build_trade_table, summarize_trades
from sp_strategy.studies.portfolio_report import build_portfolio_sections, build_signal_quality_sections
from sp_strategy.studies.portfolio_results import PortfolioResults

_MAX_TABLE_ROWS = 20
_MAX_EXPERT_STRIPS = 12
_MIN_SHARPE_WINDOW = 10
_METRIC_LABELS = {
    "wealth_ratio": "What 1 became",
    "cagr": "Return a year",
    "beta": "Beta",
    "alpha": "Alpha a year",
    "tracking_error": "Tracking error",
    "information_ratio": "Information ratio",
    "volatility": "Volatility",
    "sharpe": "Sharpe ratio",
    "sortino": "Sortino ratio",
    "max_drawdown": "Worst drawdown",
    "exposure": "Mean exposure",
    "turnover": "Turnover a year",
}
_EVIDENCE_CAPTION = (
    "Excess return is the mean return a year above buy-and-hold's; low and high bound its 95% interval, "
    "for that row alone. Break even is the fee, in basis points an order, at which wealth falls to "
    "buy-and-hold's."
)


def render_report(
    results: PortfolioResults, strategy: str, orders: pd.DataFrame, diagnostics: Diagnostics | None
) -> str:
    """Return the HTML page.

    Args:
        results: The comparison.
        strategy: The row that the page is about.
        orders: That row's filled orders.
        diagnostics: Those of its experts, if it has any.
    """
    summary = build_summary(results)
    ledger = results.get_detailed_ledger(strategy)
    is_portfolio = len(results.market.names) > 1
    sections = list(_build_performance_sections(results, strategy))
    if is_portfolio:
        sections += build_portfolio_sections(results, strategy)
    else:
        sections.append(_build_position_section(results.market, ledger))
    sections += _build_period_sections(results, strategy)
    sections.append(_build_cost_section(results.market, ledger, orders))
    sections.append(_build_strategy_section(summary, results.spread))
    if diagnostics is not None and is_portfolio:
        sections += build_signal_quality_sections(results, strategy)
    if diagnostics is not None:
        sections.append(_build_expert_section(results, strategy, diagnostics))
    if results.notes:
        sections.append(Section("Notes", results.notes))
    sections.append(_build_order_section(orders))
    sections.append(
        Section("Settings, versions and data fingerprint", [collect_settings(results)], folded=True)
    )
    title = f"{strategy} against {_get_reference_row(results)}"
    return render_page(title, summary.description, summary.warning, summary.verdict, sections)


def _get_reference_row(results: PortfolioResults) -> str:
    """Return the row that the page measures against: the user's benchmark, or else the baseline."""
    return BENCHMARK if BENCHMARK in results.ledgers else results.baseline


def _list_compared_rows(results: PortfolioResults, strategy: str) -> list[str]:
    other_row = results.baseline if BENCHMARK in results.ledgers else BUY_AND_HOLD
    return list(dict.fromkeys([strategy, _get_reference_row(results), other_row]))


def _build_performance_sections(results: PortfolioResults, strategy: str) -> Iterator[Section]:
    baseline = _get_reference_row(results)
    wealth = results.wealth[_list_compared_rows(results, strategy)]
    metrics = (results.account_table if results.spread else results.table).loc[wealth.columns]
    cells = {
        heading: metrics[name].map(partial(format_cell, name))
        for name, heading in _METRIC_LABELS.items()
        if name in metrics
    }
    yield Section("", [label_future_columns(pd.DataFrame(cells).T, results.future_rows).rename_axis("")])
    if len(results.market.names) > 1 and len(results.robustness):
        yield Section(
            "What the edge rests on", ["The verdict's test under each harder assumption.", results.robustness]
        )

    draw_chart = partial(draw_line_chart, future=results.future_rows)
    is_solvent = bool((wealth > 0).all(axis=None))
    yield Section("Wealth", ["What 1 became, after costs.", draw_chart(wealth, log=is_solvent)])
    relative_wealth = (wealth[strategy] / wealth[baseline].where(wealth[baseline] > 0)).to_frame(strategy)
    chart = draw_chart(relative_wealth, log=is_solvent, level=1.0, shaded=True, height=9)
    yield Section(
        f"Wealth relative to {baseline}", [f"Where this rises, {strategy} is gaining on it.", chart]
    )
    chart = draw_chart(wealth / wealth.cummax() - 1, percent=True, level=0.0, shaded=True, height=9)
    yield Section("Drawdown", ["The fall from the highest wealth so far.", chart])


def _build_position_section(market: Market, ledger: Ledger) -> Section:
    price = pd.DataFrame({"price": market.assets.close[market.start_row :, 0]}, market.dates)
    position = pd.DataFrame({"position": np.append(0, ledger.series.net_exposure)}, market.dates)
    parts = [
        "The share of the account held, averaged where many bars share a pixel.",
        draw_line_chart(price, log=True, height=10),
        draw_line_chart(smooth_curves(position), percent=True, level=0.0, shaded=True, height=5),
    ]
    return Section("Price and position", parts)


def _build_period_sections(results: PortfolioResults, strategy: str) -> Iterator[Section]:
    market = results.market
    returns = results.bar_returns[_list_compared_rows(results, strategy)]
    if market.assets.dated:
        years = compound_by_year(returns[[strategy, _get_reference_row(results)]]).set_axis(
            ["Year", "Bench."], axis=1
        )
        months = compound_by_month(returns[strategy]).join(years).rename_axis(None)
        tiles = draw_tile_table(months, lambda value: f"{100 * value:z.1f}")
        yield Section(
            "Returns by month",
            [f"In per cent. The last column is {_get_reference_row(results)}'s year.", tiles],
        )
    bars_per_year = market.years.bars_per_year
    window = int(min(max(bars_per_year, 36), len(returns) // 3))
    if window >= _MIN_SHARPE_WINDOW:
        excess = returns.sub(market.interest, axis=0).rolling(window)
        deviation = excess.std()
        sharpe = (excess.mean() / deviation.where(deviation > 1e-7)).fillna(0)[window:] * np.sqrt(
            bars_per_year
        )
        chart = draw_line_chart(sharpe, level=0.0, future=results.future_rows, height=10)
        yield Section("Rolling Sharpe ratio", [f"Over the last {window:,} bars.", chart])


def _build_cost_section(market: Market, ledger: Ledger, orders: pd.DataFrame) -> Section:
    retained = np.append(1.0, (1 - ledger.series.costs).cumprod())
    lost = pd.DataFrame({"share of wealth lost to fees and slippage": 1 - retained}, market.dates)
    sentence = (
        f"Fees and slippage on {format_quantity(len(orders), 'order')} took {1 - retained[-1]:.2%} "
        f"of the final wealth, or {1 - retained[-1] ** (1 / market.years.span):.2%} a year. Without them, 1 "
        f"would have become {format_cell('', ledger.wealth[-1] / retained[-1])}."
    )
    chart = draw_line_chart(lost, percent=True, level=0.0, shaded=True, height=6)
    trades = summarize_trades(build_trade_table(market, orders)).set_axis(pd.Index(["all"], name=""))
    caption = "A trade is a stay on one side of an asset. Each counts equally, whatever its size."
    return Section("Costs and trades", [sentence, chart, caption, trades])


def _build_strategy_section(summary: Summary, is_spread: bool) -> Section:
    table = summary.table.drop(columns=["rounds", "mistakes"])
    benchmark_columns = list(table.columns.intersection(BENCHMARK_COLUMNS))
    parts = [table.drop(columns=benchmark_columns), summary.caption]
    if not is_spread:
        parts.append(_EVIDENCE_CAPTION)
    if benchmark_columns:
        parts += ["Against the benchmark:", table[[*benchmark_columns, "uses_future"]]]
    return Section("Every strategy tried", parts)


def _build_expert_section(results: PortfolioResults, strategy: str, diagnostics: Diagnostics) -> Section:
    table = diagnostics.table
    caption = "Each correlation is with the move over so many rounds, beside the most that chance gives."
    if len(table) > _MAX_TABLE_ROWS:
        caption = f"The first {_MAX_TABLE_ROWS} of {len(table):,}; experts.csv has them all. {caption}"
    weights = results.get_panel_record(strategy).signed
    parts = [
        diagnostics.sentence,
        table.head(_MAX_TABLE_ROWS).drop(columns=["correlation", "redundant", "mean_weight"]),
        caption,
        f"The experts with the most weight in {strategy}, over time: blue as they are, red in reverse.",
        draw_strip_chart(weights[weights.abs().mean().nlargest(_MAX_EXPERT_STRIPS).index]),
    ]
    return Section("Which signals matter", parts)


def _build_order_section(orders: pd.DataFrame) -> Section:
    parts: list[str | pd.DataFrame] = [f"Orders filled: {len(orders):,}."]
    if len(orders) > _MAX_TABLE_ROWS:
        parts[0] += f" These are the latest {_MAX_TABLE_ROWS}; orders.csv has them all."
    if len(orders):
        parts.append(orders.tail(_MAX_TABLE_ROWS).iloc[::-1])
    return Section("Orders", parts, folded=True)
