"""Experts made from a user's own columns."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import KW_ONLY, InitVar, dataclass, fields
from typing import Any, Self

import numpy as np
import pandas as pd

from sp_strategy.core.arrays import Flags, Floats, Ints
from sp_strategy.core.bars import Bars, format_label
from sp_strategy.core.errors import InputError, check_choice, check_number, format_name_list
from sp_strategy.core.rounds import NO_ROW
from sp_strategy.experts.accounting_figures import PUBLICATION_DELAY_DAYS
from sp_strategy.experts.asof_join import DATINGS
from sp_strategy.experts.base import Experts
from sp_strategy.experts.learning import LearningExperts
from sp_strategy.experts.signal_sources import SignalFrame, SignalSources, join_frames
from sp_strategy.experts.signal_table import ColumnSettings, Lag, SignalTable, parse_lag

FaceValue = bool | str | Collection[str]
_MAX_AGE_DAYS = 36_500


@dataclass(eq=False)
class SignalExperts(LearningExperts):
    """One learning expert for each of the user's signals.

    `dated`, `lag` and `direction` each take one value, or a dict by signal in which "*" stands for the rest.
    The settings of `LearningExperts` apply too.

    Args:
        source: A frame, Series or file in one of three layouts: a column for each signal, shared by all
            assets; a long table with a ticker column; or dates x assets of one signal, which is named after
            the file or else "signal". Or a dict of those by signal name.
        face_value: The signals, or True for all, that already are votes (1/0, +1/0/-1, buy/flat/sell) or
            probabilities of up. Only their missing reports are learned.
        max_age: The days for which a value holds if no later one comes. The default is 45, or 1.5 periods if
            that is longer.
        dated: "start" if rows are dated at their period's start, or "known" if they were known on their
            date. By default their spacing decides, and an asset's own figures that change only at quarter
            ends are delayed by 90 days.
        lag: The delay until publication, such as "45D". It replaces those 90 days.
        direction: The known sign: 1 if a higher value means up, or -1 if it means down.

    >>> months = pd.date_range("2018-01-01", periods=12, freq="MS")
    >>> SignalExperts(pd.DataFrame({"cpi": range(12)}, months), lag={"cpi": "15D"}).names
    ('cpi',)
    """

    source: InitVar[Any]
    _: KW_ONLY
    face_value: FaceValue = False
    max_age: float | None = None
    dated: str | Mapping[str, str] | None = None
    lag: Lag | Mapping[str, Lag] = None
    direction: int | Mapping[str, int] | None = None

    def __post_init__(self, source: Any) -> None:
        super().__post_init__()
        self._sources = source if isinstance(source, SignalSources) else SignalSources(source)
        self._is_resolved = False
        self._is_asset_specific = False
        self._layout_notes: list[str] = []
        self._table: SignalTable | None = None
        self._apply_settings()

    @property
    def frame(self) -> pd.DataFrame:
        """The signals as loaded. After `for_asset`, that asset's signals."""
        if self._table is None:
            return self._sources.to_frame()
        return join_frames([frame for frame, _ in self._table.frames])

    @property
    def names(self) -> tuple[str, ...]:
        if self._is_resolved:
            return self._get_table().names
        return self._sources.get_layout(None).names

    def list_possible_names(self) -> list[str]:
        """Return every name that a signal could have, before the assets decide how the tables are read."""
        return self._sources.list_possible_names()

    def get_digest_parts(self) -> list[Any]:
        """Return the values that identify the panel: its signals and its settings."""
        settings = {field.name: getattr(self, field.name) for field in fields(self)}
        return [self._table or self._sources, self._is_asset_specific, settings]

    def replace(self, **settings: Any) -> Self:
        """Return a copy with some settings changed, without loading the signals again.

        Args:
            **settings: Any parameters of the constructor but `source`.
        """
        panel = copy(self)
        for name, value in settings.items():
            check_choice("setting", name, [field.name for field in fields(self)])
            setattr(panel, name, value)
        LearningExperts.__post_init__(panel)
        panel._apply_settings()
        return panel

    def as_asset_specific(self) -> Experts:
        panel = copy(self)
        panel._is_asset_specific = True
        if self._table is not None:
            panel._build_table(self._table.frames)
        return panel

    def for_asset(self, name: str, assets: Mapping[str, Bars] | None) -> Experts:
        if self._is_resolved:
            return self
        asset_names: tuple[str, ...] = (name,)
        if assets is not None and not self._is_asset_specific:
            asset_names = tuple(assets)
        layout = self._sources.get_layout(asset_names)
        self._check_names(layout.names)
        is_shared_table = self._table is not None and not any(layout.tickers)
        if is_shared_table and not layout.notes:
            return self
        panel = copy(self)
        panel._is_resolved = True
        panel._layout_notes = layout.notes
        if not is_shared_table:
            panel._build_table(self._sources.select_frames(layout, name))
        return panel

    def at_face_value(self) -> Flags:
        return np.array([setting.is_face_value for setting in self._get_settings(self.names)])

    def directions(self) -> Floats:
        return np.array([setting.direction for setting in self._get_settings(self.names)])

    def get_declared_mask(self) -> Flags:
        return np.array([setting.dated is not None for setting in self._get_settings(self.names)])

    def drop_directions(self) -> Experts | None:
        if not self.directions()[~self.at_face_value()].any():
            return None
        return self.replace(direction=None)

    def signals(self, bars: Bars) -> Floats:
        table = self._get_table()
        if len(table.groups) == 1:
            return table.groups[0].get_values(bars)
        values = np.empty((len(bars.clock), len(table.names)))
        for group in table.groups:
            values[:, group.columns] = group.get_values(bars)
        return values

    def compute_round_signals(self, bars: Bars, rounds: Ints) -> Floats:
        if type(self).signals is not SignalExperts.signals:
            return super().compute_round_signals(bars, rounds)
        return self.signals(bars.take(rounds))

    def unverified(self, bars: Bars) -> Floats | None:
        if self.is_builtin:
            return self.signals(bars)
        return super().unverified(bars)

    def arrivals(self, bars: Bars) -> Flags:
        is_new = ~np.isnan(self.signals(bars))
        for group in self._get_table().groups:
            is_new[:, group.columns] &= (np.diff(group.index.rows(bars), prepend=NO_ROW) != 0)[:, None]
        return is_new

    def find_expired(self, bars: Bars) -> Flags:
        is_expired: Flags = np.all([group.find_expired(bars) for group in self._get_table().groups], axis=0)
        return is_expired

    def notes(self, bars: Bars) -> list[str]:
        table = self._get_table()
        rows = np.array([group.index.rows(bars) for group in table.groups])
        if rows.max() == NO_ROW:
            raise table.groups[0].index.make_no_overlap_error()
        notes = [*table.notes, *self._layout_notes]
        if columns := [i for group in table.groups if group.index.is_waiting(bars) for i in group.columns]:
            notes.append(
                f"The rows of {format_name_list(table.names[i] for i in sorted(columns))} look dated at "
                "their period's start, so each takes effect when that has ended. If they were known on their "
                "date, set dated=known."
            )
        if columns := [i for group in table.groups if group.has_accounting_figures for i in group.columns]:
            notes.append(
                f"Values of {format_name_list(table.names[i] for i in sorted(columns))} are delayed by "
                f"{PUBLICATION_DELAY_DAYS} days for publication while they have changed only at quarter or "
                "year ends, as accounts do. Set lag to the real delay, or dated=known if there is none."
            )
        has_row = (rows != NO_ROW).any(axis=0)
        if empty_count := int((~has_row).sum()):
            notes.append(f"{empty_count:,} of {len(has_row):,} bars have no signals.")
        if reuse_count := int((np.diff(rows[:, has_row]) <= 0).all(axis=0).sum()):
            labels = [
                group.index.labels[row]
                for group, row in zip(table.groups, rows.max(axis=1), strict=True)
                if row != NO_ROW
            ]
            latest = max(labels, key=lambda label: getattr(label, "value", label))
            notes.append(
                f"{reuse_count:,} bars reuse an earlier row of signals; the latest row is "
                f"{format_label(latest)}."
            )
        return list(dict.fromkeys(notes))

    def _apply_settings(self) -> None:
        """Validate the settings, and build the table if it does not depend on the assets."""
        if self.max_age is not None:
            check_number("max_age", self.max_age, 0, _MAX_AGE_DAYS)
        names = self._sources.list_possible_names()
        self._check_names(names)
        settings = self._get_settings(names)
        if self._table is not None:
            self._build_table(self._table.frames)
        elif (frame := self._sources.get_plain_frame()) is not None:
            self._build_table([SignalFrame(frame)])
        else:
            for setting in settings:
                parse_lag(setting.lag, is_intraday=True)

    def _check_names(self, names: Sequence[str]) -> None:
        get_face_value_mask(names, self.face_value)
        for option in ("dated", "lag", "direction"):
            if isinstance(value := getattr(self, option), Mapping):
                for name in value.keys() - {"*"}:
                    check_choice(f"column in {option}", name, names)

    def _get_settings(self, names: Sequence[str]) -> list[ColumnSettings]:
        settings = []
        face_value_names = set(_list_face_value_names(self.face_value))
        for name in names:
            is_face_value = self.face_value is True or name in face_value_names
            direction = _get_column_value(self.direction, name)
            dated = _get_column_value(self.dated, name)
            if dated is not None:
                check_choice("dated", dated, DATINGS)
            if direction is None:
                direction = int(is_face_value)
            if direction not in (-1, 0, 1):
                raise InputError(
                    f"direction is {direction!r}; give 1 if a higher value means up, or -1 if it means down"
                )
            if direction == -1 and is_face_value:
                raise InputError(
                    "a column at face value cannot have a direction of -1; leave it out of face_value"
                )
            settings.append(
                ColumnSettings(is_face_value, float(direction), dated, _get_column_value(self.lag, name))
            )
        return settings

    def _build_table(self, frames: Sequence[SignalFrame]) -> None:
        if self._is_asset_specific:
            frames = [frame._replace(is_asset_specific=True) for frame in frames]
        names = [name for frame, _ in frames for name in frame.columns.tolist()]
        self._table = SignalTable(frames, self._get_settings(names), self.max_age)

    def _get_table(self) -> SignalTable:
        if self._table is None:
            raise InputError("these signals may differ by asset; call for_asset(name, assets) first")
        return self._table


def get_face_value_mask(names: Sequence[str], face_value: FaceValue) -> Flags:
    """Return which signals are at face value.

    Args:
        names: The signals' names.
        face_value: True for all, False for none, or one or more of the names.

    Raises:
        InputError: If `face_value` has a name that is not in `names`.
    """
    if isinstance(face_value, bool):
        return np.full(len(names), face_value)
    chosen_names = _list_face_value_names(face_value)
    for name in chosen_names:
        check_choice("face_value column", name, names)
    return np.isin(names, list(chosen_names))


def _list_face_value_names(face_value: FaceValue) -> Collection[str]:
    if isinstance(face_value, bool):
        return ()
    if isinstance(face_value, str):
        return (face_value,)
    if not isinstance(face_value, Iterable):
        raise InputError(f"face_value is {face_value!r}; give True, False or the names of some signals")
    return tuple(face_value)


def _get_column_value(setting: Any, name: str) -> Any:
    """Return a setting's value for one signal, from one value for all or from a dict by signal."""
    if isinstance(setting, Mapping):
        return setting.get(name, setting.get("*"))
    return setting
