"""Charts for the page, as SVG shapes in a square. Their labels stay text, so one drawing fits any screen."""

from collections.abc import Callable, Collection
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib import dates, ticker

from sp_strategy.core.arrays import Floats
from sp_strategy.output.figures import downsample_curves, get_log_tick_multiples
from sp_strategy.output.tables import FUTURE_LABEL

VIEWBOX_SIZE = 1000
_COLOURS = ("#1f66c1", "#d9730d", "#2e8b57", "#9467bd", "#c03a5b", "#1496a5", "#8c564b", "#a39b12")
_BASELINE_COLOURS = {
    "benchmark": "#d9730d",
    "buy-and-hold": "#222831",
    "always-long": "#8a94a0",
    "best-expert": "#b7bec7",
}
_POSITIVE_RGB = "31,102,193"
_NEGATIVE_RGB = "200,62,48"
_STRIP_SEGMENTS = 120

type Ticks = list[tuple[float, str]]
"""Each tick's offset along its axis, in per cent, and its label."""


class Line(NamedTuple):
    """One curve of a chart.

    Attributes:
        label: Its name in the legend.
        colour: A CSS colour.
        path: The curve as SVG path data.
        area: The shaded area as SVG path data, or "".
    """

    label: str
    colour: str
    path: str
    area: str


class LineChart(NamedTuple):
    """Curves over time.

    Attributes:
        lines: The curves, the topmost first.
        x_ticks: The ticks from the left.
        y_ticks: The ticks from the top.
        level: The reference line's offset from the top, in per cent, if there is one.
        height: The height in lines of text.
    """

    lines: list[Line]
    x_ticks: Ticks
    y_ticks: Ticks
    level: float | None
    height: float


class StripChart(NamedTuple):
    """A row of coloured segments over time for each name.

    Attributes:
        rows: Each row's name, and each of its segments' left edge, width and colour.
        x_ticks: The ticks from the left.
    """

    rows: list[tuple[str, list[tuple[float, float, str]]]]
    x_ticks: Ticks


class TileTable(NamedTuple):
    """A table whose cells are coloured by their values.

    Attributes:
        headers: The index's name, then the columns' names.
        rows: Each row's name, and each of its tiles' text and colour.
    """

    headers: list[str]
    rows: list[tuple[str, list[tuple[str, str]]]]


class _ValueAxis(NamedTuple):
    """A vertical axis from `low` to `high`, which is logarithmic if `log`."""

    low: float
    high: float
    log: bool

    def compute_offsets(self, values: Any) -> Any:
        """Return the distance of `values` from the top, in units of the viewbox."""
        scale: Callable[[Any], Any] = np.log if self.log else np.asarray
        fraction = (scale(values) - scale(self.low)) / (scale(self.high) - scale(self.low))
        return VIEWBOX_SIZE * (0.97 - 0.94 * fraction)

    def compute_ticks(self, height: float, percent: bool) -> Ticks:
        locator: ticker.Locator = ticker.MaxNLocator(max(int(height / 3), 2), steps=[1, 2, 5, 10])
        if self.log and self.high / self.low > 3:
            locator = ticker.LogLocator(subs=get_log_tick_multiples(self.high / self.low), numticks=8)
        ticks = []
        for value in locator.tick_values(self.low, self.high):
            if self.low - 1e-12 <= value <= self.high + 1e-12:
                label = f"{100 * value:z.4g}%" if percent else f"{value:z.6g}"
                ticks.append((100 * self.compute_offsets(value) / VIEWBOX_SIZE, label))
        if self.log:
            return ticks[:: len(ticks) // max(int(height / 2), 3) + 1]
        return ticks


def draw_line_chart(
    curves: pd.DataFrame,
    *,
    log: bool = False,
    percent: bool = False,
    level: float | None = None,
    shaded: bool = False,
    future: Collection[str] = (),
    height: float = 15,
) -> LineChart:
    """Draw a line for each column, the first on top.

    Args:
        curves: Bars x lines.
        log: Whether the vertical axis is logarithmic.
        percent: Whether its ticks are percentages.
        level: The value at which to draw a reference line.
        shaded: Whether to fill the area between the first line and `level`.
        future: The columns to label as using the future.
        height: The height in lines of text.
    """
    if log:
        curves = curves.clip(1e-100, 1e100)
    curves = downsample_curves(curves)
    axis = _fit_value_axis(curves, level, log)
    x_fractions, x_ticks = _compute_time_axis(curves.index)
    colours = cycle(_COLOURS)
    lines: list[Line] = []
    for name, curve in curves.items():
        values = curve.to_numpy(float)
        is_finite = np.isfinite(values)
        coordinates = zip(
            x_fractions[is_finite] * VIEWBOX_SIZE, axis.compute_offsets(values[is_finite]), strict=True
        )
        points = " ".join(f"{x:.1f},{y:.0f}" for x, y in coordinates)
        area = ""
        if shaded and points and not lines:
            area = f"M0,{axis.compute_offsets(level):.0f} L{points} V{axis.compute_offsets(level):.0f}Z"
        label = str(name) + f" ({FUTURE_LABEL})" * (name in future)
        lines.append(
            Line(label, _BASELINE_COLOURS.get(str(name)) or next(colours), points and f"M{points}", area)
        )
    if level is not None:
        level = 100 * axis.compute_offsets(level) / VIEWBOX_SIZE
    return LineChart(lines, x_ticks, axis.compute_ticks(height, percent), level, height)


def smooth_curves(curves: pd.DataFrame) -> pd.DataFrame:
    """Return a moving average of `curves` over as many rows as share a few pixels."""
    return curves.rolling(len(curves) // 250 + 1, min_periods=1).mean()


def draw_strip_chart(table: pd.DataFrame) -> StripChart:
    """Draw a strip for each column of `table`: its mean over each segment, blue above zero and red below."""
    x_fractions, x_ticks = _compute_time_axis(table.index)
    segment_indices = np.arange(len(table)) * _STRIP_SEGMENTS // len(table)
    edges = np.append(x_fractions[np.flatnonzero(np.diff(segment_indices, prepend=-1))], 1.0) * VIEWBOX_SIZE
    means = table.groupby(segment_indices).mean()
    scale = _compute_colour_scale(means.to_numpy()[means.to_numpy() != 0])
    rows = []
    for name, column in means.items():
        segments = zip(edges[:-1], np.diff(edges), column, strict=True)
        rows.append(
            (str(name), [(x, width, _format_colour(mean / scale)) for x, width, mean in segments if mean])
        )
    return StripChart(rows, x_ticks)


def draw_tile_table(
    table: pd.DataFrame, format_text: Callable[[float], str], middle: float = 0.0
) -> TileTable:
    """Colour each cell of a table by its value.

    Args:
        table: Numbers. A missing one gets an empty tile.
        format_text: Gives a tile's text from its value.
        middle: The value above which tiles are blue, and below which they are red.
    """
    values = table.to_numpy(float)
    scale = _compute_colour_scale(values - middle)

    def draw_tile(value: float) -> tuple[str, str]:
        if np.isnan(value):
            return "", "none"
        return format_text(value), _format_colour(0.6 * np.clip((value - middle) / scale, -1, 1))

    rows = [
        (str(name), list(map(draw_tile, row))) for name, row in zip(table.index, values.tolist(), strict=True)
    ]
    return TileTable([str(table.index.name or ""), *map(str, table.columns)], rows)


def _fit_value_axis(curves: pd.DataFrame, level: float | None, log: bool) -> _ValueAxis:
    values = np.append(curves.to_numpy(float), np.array(level, float))
    values = values[np.isfinite(values)]
    if not len(values):
        values = np.ones(1)
    axis = _ValueAxis(values.min(), values.max(), log)
    if axis.high - axis.low >= 1e-9 * max(abs(axis.high), 1):
        return axis
    if log:
        return _ValueAxis(axis.low / 1.1, axis.high * 1.1, log)
    return _ValueAxis(axis.low - 0.1, axis.high + 0.1, log)


def _compute_colour_scale(values: Floats) -> float:
    """Return the magnitude that gets a full colour: a high quantile, so that outliers do not set it."""
    magnitudes = np.abs(values[np.isfinite(values)])
    if not len(magnitudes):
        return 1.0
    return max(float(np.quantile(magnitudes, 0.95)), 1e-12)


def _format_colour(strength: float) -> str:
    rgb = _POSITIVE_RGB if strength > 0 else _NEGATIVE_RGB
    return f"rgba({rgb},{min(abs(strength), 1):.2f})"


def _compute_time_axis(index: pd.Index) -> tuple[Floats, Ticks]:
    """Return each row's offset from 0 to 1, and few enough ticks for a phone."""
    tick_values = []
    labels = []
    if isinstance(index, pd.DatetimeIndex):
        times = dates.date2num(index.tz_localize(None))
        locator = dates.AutoDateLocator(minticks=2, maxticks=6)
        if times[-1] > times[0]:
            tick_values = list(locator.tick_values(*dates.num2date(times[[0, -1]])))
        if tick_values:
            labels = dates.ConciseDateFormatter(locator).format_ticks(tick_values)
    else:
        times = index.to_numpy(float)
        tick_values = list(ticker.MaxNLocator(5, integer=True).tick_values(times[0], times[-1]))
        labels = [f"{value:,.0f}" for value in tick_values]
    duration = (times[-1] - times[0]) or 1.0
    ticks = zip(100 * (np.array(tick_values) - times[0]) / duration, labels, strict=True)
    return (times - times[0]) / duration, [(offset, label) for offset, label in ticks if 0 <= offset <= 97]
