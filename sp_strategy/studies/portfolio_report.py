"""The sections that a report adds for several assets."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from sp_strategy.output.drawing import draw_line_chart, draw_strip_chart, draw_tile_table, smooth_curves
from sp_strategy.output.page import Section
from sp_strategy.studies.portfolio_results import PortfolioResults
from sp_strategy.studies.risk import get_risk_window

_MAX_ASSET_ROWS = 10
_MAX_SIGNAL_ROWS = 12
_MAX_STRIPS = 15
_MAX_YEAR_COLUMNS = 12


def build_portfolio_sections(results: PortfolioResults, strategy: str) -> Iterator[Section]:
    """Yield the holdings, sources of return, exposures and risk of one `strategy` in `results`."""
    yield _build_holdings_section(results, strategy)
    yield _build_attribution_section(results, strategy)
    yield _build_exposure_section(results, strategy)
    risk = results.risk(strategy)
    if len(risk) > 1:
        caption = (
            "The holdings' yearly volatility as a factor model predicted it from earlier bars, and the "
            "account's "
            f"over the next {get_risk_window(results.market):,} bars."
        )
        chart = draw_line_chart(
            risk.set_axis(["predicted", "realised"], axis=1), percent=True, level=0.0, height=10
        )
        yield Section("Predicted and realised risk", [caption, chart])


def build_signal_quality_sections(results: PortfolioResults, strategy: str) -> Iterator[Section]:
    """Yield how well the signals and the scores of one `strategy` in `results` ranked the coming moves."""
    by_horizon = results.rank_correlations(strategy).dropna(how="all")
    names = by_horizon.iloc[:, 0].abs().nlargest(_MAX_SIGNAL_ROWS).index
    if len(names):
        caption = (
            "Each signal's mean rank correlation with the assets' coming moves, in per cent, over so many "
            "rounds. "
            "Blue means that high values did better, and red that low ones did."
        )
        parts = [
            caption + _describe_selection(len(names), len(by_horizon), "strongest"),
            draw_tile_table(by_horizon.loc[names], _format_per_cent),
        ]
        if results.market.assets.dated:
            by_year = results.rank_correlations(strategy, by="year").loc[names].dropna(axis=1, how="all")
            by_year = by_year.iloc[:, -_MAX_YEAR_COLUMNS:].rename(columns=lambda year: f"'{year % 100:02}")
            parts.append("The same over one round, by year.")
            parts.append(draw_tile_table(by_year, lambda value: f"{100 * value:z.0f}"))
        parts.append(
            "The mean move a year in each fifth of the signal, lowest first: in per cent above that of all "
            "the "
            "assets, before costs."
        )
        parts.append(draw_tile_table(results.signal_returns(strategy).loc[names], _format_per_cent))
        yield Section("Does each signal still work?", parts)
    caption = (
        "The mean move a year before costs, from the lowest scores to the highest, and its excess over all."
    )
    yield Section("Returns by score quantile", [caption, results.quantile_returns(strategy)])


def _format_per_cent(value: float) -> str:
    return f"{100 * value:z.1f}"


def _describe_selection(shown_count: int, total_count: int, adjective: str) -> str:
    return (
        f" These are the {shown_count} {adjective} of {total_count:,}." if shown_count < total_count else ""
    )


def _build_holdings_section(results: PortfolioResults, strategy: str) -> Section:
    holdings = results.current_holdings(strategy)
    changes = results.last_changes(strategy)
    parts: list[object] = ["The account is in cash at the last close."]
    if len(holdings):
        weights = holdings["weight"]
        summary = f"{(weights > 0).sum():,} long and {(weights < 0).sum():,} short at the last close."
        parts = [
            summary + _describe_selection(_MAX_ASSET_ROWS, len(holdings), "largest"),
            holdings.head(_MAX_ASSET_ROWS),
        ]
    if len(changes):
        summary = (
            f"Targets changed at the last decision: {len(changes):,}, with "
            f"{(changes['old_target'] == 0).sum():,} opened and "
            f"{(changes['new_target'] == 0).sum():,} closed."
        )
        parts += [
            summary + _describe_selection(_MAX_ASSET_ROWS, len(changes), "largest"),
            changes.head(_MAX_ASSET_ROWS),
        ]
    else:
        parts.append("The last decision changed no target.")
    return Section("What it holds now", parts)


def _build_attribution_section(results: PortfolioResults, strategy: str) -> Section:
    kinds = ["side", "asset"]
    caption = "Each table splits the mean return a year into parts that add up to it."
    if results.market.assets.universe.groups is not None:
        kinds.insert(1, "group")
    if results.study is not None and strategy in results.study.specs:
        kinds.append("signal")
        caption += " A signal's part is the return of the holdings' tilt towards its ranks."
    tables = tuple(_shorten_attribution(results.attribution(strategy, by)) for by in kinds)
    return Section("Where the return came from", [caption, tables])


def _shorten_attribution(table: pd.DataFrame) -> pd.DataFrame:
    """Keep the largest parts either way and the rows in brackets, and sum the others in one row."""
    is_summary = table.index.str.startswith("(")
    parts = table[~is_summary]
    if len(parts) > _MAX_SIGNAL_ROWS + 1:
        is_kept = parts["return"].abs().rank(ascending=False, method="first") <= _MAX_SIGNAL_ROWS
        others = parts[~is_kept].sum().to_frame(f"({(~is_kept).sum():,} others)").T
        table = pd.concat([parts[is_kept], others, table[is_summary]]).rename_axis(table.index.name)
    return table.map(lambda value: f"{value:z.2%}")


def _build_exposure_section(results: PortfolioResults, strategy: str) -> Section:
    market = results.market
    ledger = results.get_detailed_ledger(strategy)
    assert ledger.holdings is not None
    exposure = pd.DataFrame(
        {"net": ledger.series.net_exposure, "gross": ledger.series.gross_exposure}, market.dates[1:]
    )
    parts: list[object] = [
        "Net is longs less shorts; gross is their sum.",
        draw_line_chart(smooth_curves(exposure), percent=True, level=0.0, shaded=True, height=9),
    ]
    if market.assets.universe.groups is not None:
        by_group = results.group_exposures(strategy)
        by_group = by_group[by_group.abs().mean().nlargest(_MAX_STRIPS).index]
        labels = [f"{weight:z.0%} {group}" for group, weight in by_group.iloc[-1].items()]
        parts += [
            "Each group's net weight over time, beside its latest: blue is long and red short.",
            draw_strip_chart(by_group.set_axis(labels, axis=1)),
        ]
    assets = np.argsort(-np.abs(ledger.holdings).sum(axis=0), kind="stable")[:_MAX_STRIPS]
    weights = pd.DataFrame(ledger.holdings[:, assets], market.dates[1:], np.array(market.names)[assets])
    caption = "Each asset's weight over time: blue is long and red short."
    parts += [
        caption + _describe_selection(len(assets), len(market.names), "most held"),
        draw_strip_chart(weights),
    ]
    return Section("Exposure and holdings", parts)
