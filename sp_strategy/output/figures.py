"""Figures, drawn without pyplot so that they need no display and leave the user's backend alone."""

import math
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import dates, font_manager, ticker
from matplotlib.axis import Axis
from matplotlib.figure import Figure

from sp_strategy.output.tables import FUTURE_LABEL

_BASELINE_STYLES: dict[str, dict[str, Any]] = {
    "buy-and-hold": {"color": "black", "linewidth": 1.6},
    "always-long": {"color": "gray", "linewidth": 1.6},
    "best-expert": {"color": "dimgray", "linestyle": ":", "linewidth": 1.6},
}
_COLOURS = ("C0", "C1", "C2", "C8", "C4", "C6", "C3", "C9", "C5")  # grey and black are the baselines'
_DOWNSAMPLE_BUCKETS = 500
_LONG_LABEL_LENGTH = 40


def escape_text(text: object) -> str:
    """Return `text` so that matplotlib reads no mathematics in it, with a code for each missing glyph."""
    font = font_manager.get_font(font_manager.findfont(font_manager.FontProperties()))
    characters = []
    for character in str(text):
        if not character.isascii() and not font.get_char_index(ord(character)):
            character = f"[{ord(character):X}]"
        characters.append(character)
    return "".join(characters).replace("$", r"\$")


def plot_lines(
    curves: pd.DataFrame,
    title: str,
    y_label: str,
    *,
    future: Collection[str] = (),
    subtitle: str = "",
    log: bool = False,
    percent: bool = False,
) -> Figure:
    """Plot a line for each column, downsampled so that a million bars draw quickly.

    Args:
        curves: Bars x lines.
        title: The figure's title.
        y_label: The vertical axis's label.
        future: The columns to label as using the future.
        subtitle: Smaller text under the title.
        log: Whether the vertical axis is logarithmic.
        percent: Whether its ticks are percentages.
    """
    figure = Figure(figsize=(9, 5.4), dpi=110, layout="constrained")
    axes = figure.subplots()
    lines = []
    labels = []
    for index, (name, curve) in enumerate(downsample_curves(curves).items()):
        lines += axes.plot(curve.index, curve.to_numpy(), **_get_line_style(str(name), index))
        labels.append(escape_text(name) + f" ({FUTURE_LABEL})" * (name in future))
    if log:
        axes.set_yscale("log")
        low, high = axes.get_ylim()
        axes.yaxis.set_major_locator(ticker.LogLocator(subs=get_log_tick_multiples(high / low)))
        axes.yaxis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
        axes.yaxis.set_minor_locator(ticker.NullLocator())
    if percent:
        axes.yaxis.set_major_formatter(ticker.PercentFormatter(1.0))
    _shorten_date_labels(axes.xaxis)
    figure.suptitle(escape_text(title), fontweight="bold")
    axes.set_title(escape_text(subtitle), fontsize=9, wrap=True)
    axes.set_ylabel(y_label)
    axes.margins(x=0)
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    column_count = 2 if max(map(len, labels)) > _LONG_LABEL_LENGTH else 3
    figure.legend(lines, labels, loc="outside lower center", ncols=column_count, fontsize=8, frameon=False)
    return figure


def plot_wealth(wealth: pd.DataFrame, future: Collection[str], subtitle: str) -> Figure:
    """Plot each strategy's wealth, on a log axis unless one reaches zero.

    Args:
        wealth: Bars x strategies.
        future: The strategies to label as using the future.
        subtitle: Smaller text under the title.
    """
    curves = downsample_curves(wealth).clip(lower=1e-100, upper=1e100)  # log ticks overflow beyond these
    is_solvent = bool(wealth.all(axis=None))
    return plot_lines(curves, "Wealth", "wealth ratio", future=future, subtitle=subtitle, log=is_solvent)


def plot_drawdown(wealth: pd.DataFrame, future: Collection[str], subtitle: str) -> Figure:
    """Plot each strategy's fall from its highest wealth so far.

    Args:
        wealth: Bars x strategies.
        future: The strategies to label as using the future.
        subtitle: Smaller text under the title.
    """
    curves = wealth.apply(lambda curve: curve / curve.cummax() - 1)
    return plot_lines(curves, "Drawdown", "below the peak", future=future, subtitle=subtitle, percent=True)


def get_log_tick_multiples(axis_ratio: float) -> tuple[float, ...]:
    """Return the multiples of each power of ten to tick, given `axis_ratio`: top over bottom."""
    if axis_ratio < 8:
        return (1, 1.25, 1.5, 2, 2.5, 3, 4, 5, 6, 8)
    if axis_ratio < 1e3:
        return (1, 2, 5)
    return (1,)


def downsample_curves(curves: pd.DataFrame) -> pd.DataFrame:
    """Return the first and last rows of `curves`, and those with a curve's extreme in a bucket of rows."""
    bucket_size = math.ceil(len(curves) / _DOWNSAMPLE_BUCKETS)
    bucket_starts = np.arange(0, len(curves), bucket_size)
    rows = [np.array([0, len(curves) - 1])]
    for _, curve in curves.items():
        buckets = np.pad(curve.to_numpy(float), (0, -len(curve) % bucket_size), "edge").reshape(
            -1, bucket_size
        )
        rows += [bucket_starts + buckets.argmin(axis=1), bucket_starts + buckets.argmax(axis=1)]
    return curves.iloc[np.unique(np.concatenate(rows))]


def _get_line_style(name: str, index: int) -> dict[str, Any]:
    if name in _BASELINE_STYLES:
        return _BASELINE_STYLES[name]
    # Neighbours get different dashes, since a rule and its weighted form often coincide.
    dash = ("-", "--")[index % 2]
    if index >= 2 * len(_COLOURS):
        dash = "-."
    return {"color": _COLOURS[index % len(_COLOURS)], "linestyle": dash, "linewidth": 1.2}


def _shorten_date_labels(axis: Axis) -> None:
    """Use few and short date labels, which still fit side by side on a phone."""
    if isinstance(locator := axis.get_major_locator(), dates.AutoDateLocator):
        locator = dates.AutoDateLocator(locator.tz, minticks=3, maxticks=7)
        axis.set_major_locator(locator)
        axis.set_major_formatter(dates.ConciseDateFormatter(locator, locator.tz))
