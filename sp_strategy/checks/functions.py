"""Calling a user's signal function, and converting what it returns to a row of numbers for each bar."""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from sp_strategy.checks.price_history import PriceHistory
from sp_strategy.core.bars import COLUMNS
from sp_strategy.core.errors import InputError

_OUTPUT_TYPES = (pd.Series, pd.DataFrame, np.ndarray, dict, list)


class SignalFunction:
    """The `Computation` of a function. On a universe, each column's label is a signal's name and an asset's.

    The first call finds the layout of a universe that the function accepts; see docs/audit.md.

    Args:
        function: The user's function of the prices.
        is_wide: Whether to offer a table of closes first. If not, it is offered last.
    """

    def __init__(self, function: Callable[[Any], Any], is_wide: bool) -> None:
        self._function = function
        self._callers = {
            "a dict of frames by asset": self._call_with_dict,
            "one asset's frame": self._call_for_each_asset,
            "columns by field and asset": self._call_with_fields,
            "a table of closes": self._call_with_closes,
        }
        if is_wide:
            self._callers = {"a table of closes": self._call_with_closes} | self._callers

    def __call__(self, prices: PriceHistory) -> pd.DataFrame:
        if len(prices.original.names) == 1:
            (frame,) = prices.frames.values()
            return _align_rows(_convert_output(self._function(frame.copy())), frame.index)
        failures = []
        for layout, call in self._callers.items():
            try:
                columns = _collect_columns(call(prices), prices)
            except Exception as error:
                failures.append(f"{error!r} on {layout}")
            else:
                self._callers = {layout: call}
                return _build_universe_frame(columns, prices)
        raise InputError(f"the audited code raised {', '.join(failures)}; make it run on one of these")

    def _call_with_closes(self, prices: PriceHistory) -> Any:
        return self._function(prices.to_frame(["close"])["close"])

    def _call_with_dict(self, prices: PriceHistory) -> Any:
        return self._function({name: frame.copy() for name, frame in prices.frames.items()})

    def _call_with_fields(self, prices: PriceHistory) -> Any:
        return self._function(prices.to_frame(COLUMNS))

    def _call_for_each_asset(self, prices: PriceHistory) -> Any:
        outputs = {}
        errors = []
        for name, frame in prices.frames.items():
            try:
                outputs[name] = _align_rows(_convert_output(self._function(frame.copy())), frame.index)
            except Exception as error:  # such as an asset with too few bars
                errors.append(error)
        if not outputs:
            raise errors[0]
        return outputs


def _convert_output(output: Any) -> pd.DataFrame:
    """Return one asset's output as floats, with a distinct name for each column."""
    _check_type(output)
    frame = pd.DataFrame(output)
    names = [str(name) for name in frame.columns]
    if names == ["0"]:
        names = ["signal"]
    if len(set(names)) < len(names):
        names = [f"{name} (column {number})" for number, name in enumerate(names, 1)]
    return _convert_to_floats(frame.set_axis(names, axis=1))


def _check_type(output: Any) -> None:
    if not isinstance(output, _OUTPUT_TYPES):
        raise InputError(f"the function returned a {type(output).__name__}; return a Series or a DataFrame")


def _convert_to_floats(frame: pd.DataFrame) -> pd.DataFrame:
    with suppress(TypeError, ValueError):
        return frame.astype(float)
    if frame.shape[1] > 1:
        return pd.concat([_convert_to_floats(column.to_frame()) for _, column in frame.items()], axis=1)
    # Words such as "buy" only need to be told apart.
    codes = pd.util.hash_pandas_object(frame.astype(str), index=False) % 1_000_003
    return codes.astype(float).where(frame.iloc[:, 0].notna()).to_frame().set_axis(frame.columns, axis=1)


def _align_rows(frame: pd.DataFrame, index: pd.Index) -> pd.DataFrame:
    if frame.index.equals(index) or frame.index.equals(pd.RangeIndex(len(index))):
        return frame.set_axis(index)
    try:
        # A slower signal, or one with rows dropped, holds until its next row.
        return frame.sort_index().reindex(index, method="ffill")
    except TypeError, ValueError:
        raise InputError(
            f"the function's {len(frame):,} rows cannot be matched to the {len(index):,} bars; return one "
            "row per bar, or index the rows by the prices' dates"
        ) from None


def _collect_columns(
    output: Any, prices: PriceHistory, keys: tuple[str, ...] = ()
) -> dict[tuple[str, ...], Any]:
    """Return a universe's output as arrays over the calendar, by each one's dict keys and labels."""
    _check_type(output)
    columns: dict[tuple[str, ...], Any] = {}
    if isinstance(output, Mapping):
        for key, part in output.items():
            columns |= _collect_columns(part, prices, (*keys, str(key)))
        return columns
    frame = _pivot_long_table(pd.DataFrame(output), prices.frames)
    index = prices.calendar
    if isinstance(frame.index, pd.RangeIndex):
        index = next((prices.frames[key].index for key in keys if key in prices.frames), index)
    frame = _align_rows(_align_rows(_convert_to_floats(frame), index), prices.calendar)
    for label, values in zip(frame.columns, frame.to_numpy().T, strict=True):
        parts = label if isinstance(label, tuple) else (label,)
        columns[*keys, *map(str, parts)] = values
    return columns


def _pivot_long_table(frame: pd.DataFrame, asset_names: Collection[str]) -> pd.DataFrame:
    """Move the assets of a table with a row for each date and asset into its columns."""
    if frame.index.nlevels > 1:
        frame = frame.reset_index(names=[f"level {level}" for level in range(frame.index.nlevels)])
    text_columns = frame.select_dtypes(["object", "string", "category"])
    for name, column in text_columns.items():
        if column.isin(list(asset_names)).all():
            date_columns = list(frame.select_dtypes(["datetime", "datetimetz"]))
            if date_columns:
                return frame.set_index([date_columns[0], name]).unstack()
            if frame.index.has_duplicates:
                return frame.set_index(name, append=True).unstack()
    return frame


def _build_universe_frame(columns: Mapping[tuple[str, ...], Any], prices: PriceHistory) -> pd.DataFrame:
    asset_names = dict.fromkeys(prices.original.names)
    labels = []
    for parts in columns:
        asset = next((part for part in reversed(parts) if part in asset_names), "")
        signal = " ".join(part for part in parts if part != asset)
        labels.append(("signal" if signal in ("", "0") else signal, asset))
    frame = pd.DataFrame(np.array(list(columns.values())).T, columns=pd.MultiIndex.from_tuples(labels))
    # An asset that is left out counts as NaN, so that leaving it out for its later delisting is a leak.
    all_labels = dict.fromkeys(labels)
    for signal in dict.fromkeys(signal for signal, asset in labels if asset):
        all_labels |= dict.fromkeys((signal, asset) for asset in asset_names)
    return frame.loc[:, ~frame.columns.duplicated()].reindex(columns=list(all_labels))
