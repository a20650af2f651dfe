"""A metric over two settings, as coloured tiles."""

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.axis import Axis
from matplotlib.figure import Figure

from sp_strategy.core.arrays import Ints
from sp_strategy.core.settings import format_value
from sp_strategy.output.figures import escape_text
from sp_strategy.output.tables import FUTURE_LABEL, SIMULATION_WARNING, format_cell

_LOG_SCALE_RATIO = 100  # wealth compounds, so one tile would otherwise take the whole colour range
_MAX_TICKS = 20
_MAX_ANNOTATED_SHAPE = (20, 12)  # the rows and columns in which a number still fits a tile
_MAX_UNROTATED_LABEL_LENGTH = 60


def compute_tile_means(table: pd.DataFrame, metric: str, x: str | None, y: str | None) -> pd.DataFrame:
    """Return the mean of a metric over the rows that share two settings; NaN where there are none.

    Args:
        table: A row for each cell of a sweep.
        metric: The column to average.
        x: The column whose values become the result's columns, or None for a single column.
        y: The column whose values become the result's rows, or None for a single row.
    """
    row_indices, row_labels = _factorize_column(table, y)
    column_indices, column_labels = _factorize_column(table, x)
    means = table[metric].groupby([row_indices, column_indices]).mean().unstack()
    return means.set_axis(pd.Index(row_labels, name=y)).set_axis(column_labels, axis=1)


def plot_heatmap(
    table: pd.DataFrame, metric: str, x: str | None, y: str | None, subtitle: str = ""
) -> Figure:
    """Plot the result of `compute_tile_means`.

    Args:
        table: A row for each cell of a sweep.
        metric: The column to average.
        x: The column along the horizontal axis, or None.
        y: The column along the vertical axis, or None.
        subtitle: Smaller text under the title.
    """
    means = compute_tile_means(table, metric, x, y)
    tiles = means.to_numpy(float, na_value=np.nan)
    figure = Figure(figsize=(9, 2.6 + 0.32 * min(len(tiles), _MAX_TICKS)), dpi=110, layout="constrained")
    axes = figure.subplots()
    scale = "linear"
    if metric.endswith("wealth_ratio") and 0 < _LOG_SCALE_RATIO * means.min(axis=None) < means.max(axis=None):
        scale = "log"
    image = axes.imshow(tiles, aspect="auto", interpolation="nearest", norm=scale)
    figure.colorbar(image, format=ticker.FuncFormatter(lambda value, _: format_cell(metric, value)))
    if np.less_equal(tiles.shape, _MAX_ANNOTATED_SHAPE).all():
        for row, column in np.argwhere(np.isfinite(tiles)):
            value = tiles[row, column]
            colour = "black" if np.greater(image.norm(value), 0.55) else "white"
            axes.text(column, row, format_cell(metric, value), ha="center", va="center", color=colour, size=8)
    _label_axis(axes.xaxis, x, list(means.columns))
    _label_axis(axes.yaxis, y, list(means.index))
    if sum(len(label.get_text()) for label in axes.get_xticklabels()) > _MAX_UNROTATED_LABEL_LENGTH:
        axes.tick_params("x", labelrotation=90)
    title = escape_text(metric.replace("_", " ").capitalize())
    if "uses_future" in table and table["uses_future"].any():
        title += f" ({FUTURE_LABEL})"
        figure.supxlabel(SIMULATION_WARNING, size=9, color="firebrick")
    figure.suptitle(title, fontweight="bold")
    axes.set_title(escape_text(subtitle), fontsize=9)
    return figure


def _factorize_column(table: pd.DataFrame, key: str | None) -> tuple[Ints, list[str]]:
    """Return each row's index along an axis, and the axis's labels: numbers sorted, text in table order."""
    if key is None:
        return np.zeros(len(table), int), [""]
    is_numeric = pd.api.types.is_numeric_dtype(table[key])
    indices, values = pd.factorize(table[key], sort=is_numeric, use_na_sentinel=False)
    return indices, list(map(_format_tick, values))


def _format_tick(value: Any) -> str:
    if pd.isna(value):
        return "none"
    if isinstance(value, float):
        return f"{value:g}"
    return format_value(value)


def _label_axis(axis: Axis, key: str | None, labels: list[str]) -> None:
    indices = range(0, len(labels), math.ceil(len(labels) / _MAX_TICKS))
    axis.set_ticks(list(indices), [escape_text(labels[index]) for index in indices], size=9)
    axis.set_label_text(escape_text(key or ""))
