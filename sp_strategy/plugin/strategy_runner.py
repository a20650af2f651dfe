"""Running a user's strategy in a Cerebro of its own."""

import io
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, redirect_stdout
from copy import copy
from enum import IntEnum
from typing import Any, NamedTuple

import backtrader as bt
import numpy as np
import pandas as pd

from sp_strategy.core.bars import COLUMNS, Bars
from sp_strategy.core.errors import InputError
from sp_strategy.plugin import internals
from sp_strategy.plugin.feeds import ArrayFeed, create_feed
from sp_strategy.plugin.reading import CerebroFeeds
from sp_strategy.plugin.strategy_classes import UserStrategy
from sp_strategy.plugin.strategy_recorder import (
    NOMINAL_CASH,
    AssetRecord,
    OpenPreviewRecorder,
    PositionRecorder,
)

_OPEN_HOOKS = ("prenext_open", "nextstart_open", "next_open")


class CerebroSettings(NamedTuple):
    """The arguments of `StrategyExperts` that configure each strategy's Cerebro."""

    cash: float | None
    setup: Callable[[Any], object] | None
    feed: Callable[[pd.DataFrame, str], Any] | None


class _Mode(IntEnum):
    """How to run, fastest first. A strategy that fails for lack of something moves to the next mode."""

    NO_OBSERVERS = 0
    OBSERVERS = 1
    BAR_BY_BAR = 2  # runonce raises IndexError on data shorter than an indicator's minimum period


class StrategyRunner:
    """Runs one strategy, and remembers what its runs have shown about it.

    Args:
        strategy: The class and its parameters.
        settings: How to configure its Cerebro.

    Attributes:
        uses_other_feeds: Whether a run has shown it to access more than its first feed.
    """

    def __init__(self, strategy: UserStrategy, settings: CerebroSettings) -> None:
        self.uses_other_feeds = False
        self._strategy = strategy
        self._settings = settings
        self._first_mode = _Mode.NO_OBSERVERS

    def run(
        self, assets: Mapping[str, Bars], names: Sequence[str], decoy_names: Sequence[str] = ()
    ) -> dict[str, AssetRecord]:
        """Run the strategy on some assets, in one account.

        Args:
            assets: The run's assets. `CerebroFeeds` supplies the user's own feeds and settings.
            names: The assets, or feeds, to run on.
            decoy_names: Feeds that the strategy is offered, only to detect whether it accesses them.

        Returns:
            A record by name, or nothing if it accessed a decoy.
        """
        mode = self._first_mode
        while True:
            decoys = [internals.DecoyFeed(name=name) for name in decoy_names]
            try:
                records = self._run_with_preview(assets, names, decoys, mode)
            except Exception as error:
                if not any(decoy.was_accessed for decoy in decoys):
                    if mode == _Mode.BAR_BY_BAR or not isinstance(error, AttributeError | IndexError):
                        raise
                    mode = _Mode(mode + 1)
                    continue
            if any(decoy.was_accessed for decoy in decoys):
                self.uses_other_feeds = True
                return {}
            if mode == _Mode.OBSERVERS:
                self._first_mode = mode
            return dict(zip(names, records, strict=True))

    def _run_with_preview(
        self, assets: Mapping[str, Bars], names: Sequence[str], decoys: list[Any], mode: _Mode
    ) -> list[AssetRecord]:
        asset_count = len(assets) if len(names) > 1 else 1
        # What a strategy prints is not a result.
        with self._create_cerebro(assets, names, decoys, mode) as cerebro, redirect_stdout(sys.stderr):
            cerebro.listener = recorder = PositionRecorder(cerebro, cerebro.datas[: len(names)], asset_count)
            cerebro.run()
            records = recorder.build_records()
        acts_at_open = cerebro.has_cheat_timers or (cerebro.p.cheat_on_open and self._has_open_hooks())
        if not acts_at_open or not cerebro.broker.p.coo:
            return records
        with self._create_cerebro(assets, names, [], mode) as cerebro, redirect_stdout(io.StringIO()):
            cerebro.listener = preview = OpenPreviewRecorder(
                cerebro, cerebro.datas[: len(names)], asset_count
            )
            try:
                cerebro.run()
            except Exception:  # such as a division by a hidden bar's range; the real run stands
                pass
            finally:
                preview.restore_bars()
            return list(map(_apply_preview, records, preview.build_records(), strict=True))

    def _has_open_hooks(self) -> bool:
        strategy_class = self._strategy.strategy_class
        return any(getattr(strategy_class, name) is not getattr(bt.Strategy, name) for name in _OPEN_HOOKS)

    @contextmanager
    def _create_cerebro(
        self, assets: Mapping[str, Bars], names: Sequence[str], decoys: list[Any], mode: _Mode
    ) -> Iterator[internals.NestedCerebro]:
        cerebro = internals.NestedCerebro(stdstats=mode > _Mode.NO_OBSERVERS)
        cerebro.broker.setcash(NOMINAL_CASH)
        with ExitStack() as stack:
            if isinstance(assets, CerebroFeeds):
                _copy_feeds_and_settings(cerebro, assets, names, stack)
            else:
                for name in names:
                    cerebro.adddata(self._create_feed(assets[name], name), name=name)
            cerebro.checks_timers_at_session_end = all(
                isinstance(internals.get_source_feed(data), ArrayFeed)
                and internals.get_source_feed(data).p.timeframe >= bt.TimeFrame.Days
                for data in cerebro.datas
            )
            cerebro.p.cheat_on_open |= self._has_open_hooks()
            if self._settings.cash is not None:
                cerebro.broker.setcash(self._settings.cash)
            # Each run must start from the same parameters, even if the strategy modifies a list in them.
            parameters = {
                key: copy(value) if isinstance(value, list | dict | set) else value
                for key, value in self._strategy.parameters.items()
            }
            if self._settings.setup is not None:
                self._settings.setup(cerebro)
            add_strategy = cerebro.signal_strategy if cerebro.signals else cerebro.addstrategy
            add_strategy(self._strategy.strategy_class, **parameters)
            for decoy in decoys:
                cerebro.adddata(decoy)
            cerebro.p.exactbars = False  # the records are built from the feeds' whole lines
            if mode == _Mode.BAR_BY_BAR:
                cerebro.p.runonce = False
            yield cerebro

    def _create_feed(self, bars: Bars, name: str) -> Any:
        if self._settings.feed is None:
            return create_feed(bars)
        data = self._settings.feed(pd.DataFrame(bars.quotes, bars.labels(), COLUMNS, copy=True), name)
        if not isinstance(data, bt.AbstractDataBase):
            raise InputError(f"feed returned a {type(data).__name__}, not a backtrader feed")
        return data


def _copy_feeds_and_settings(
    cerebro: internals.NestedCerebro, assets: CerebroFeeds, names: Sequence[str], stack: ExitStack
) -> None:
    """Give `cerebro` the feeds and the settings of the user's Cerebro, until `stack` closes."""
    host = assets.cerebro
    cerebro.copy_settings(host)
    if cerebro.p.stdstats:
        cerebro.observers += host.observers
        cerebro.analyzers += [
            entry for entry in host.analyzers if not entry[0].__module__.startswith("sp_strategy.")
        ]
    feeds = [assets.feeds[name] for name in names]
    if assets.is_preloaded:
        stack.enter_context(internals.borrow_feeds(feeds))
    else:
        # A clone has bars only while its source runs.
        with_sources = {id(data): data for data in (*feeds, *map(internals.get_source_feed, feeds))}
        try:
            feeds = internals.copy_feeds(list(with_sources.values()))
        except (TypeError, OSError) as error:
            raise InputError(f"a feed cannot be read twice ({error}) unless it is preloaded") from error
    for data in feeds:
        cerebro.adddata(data)


def _apply_preview(record: AssetRecord, preview: AssetRecord) -> AssetRecord:
    """Take the preview's positions at the closes where both runs hold the same side."""
    is_same_side = record.held_signs == preview.held_signs
    positions = np.where(is_same_side, preview.positions, record.positions)
    return record._replace(positions=positions, is_changed=np.diff(np.nan_to_num(positions), prepend=0) != 0)
