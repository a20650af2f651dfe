"""The row of a user's backtrader strategy, which repeats the fills of the strategy's own Cerebro."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from sp_strategy.allocation.config import StrategySpec
from sp_strategy.allocation.strategy_targets import StrategyTargets
from sp_strategy.execution.fill_replay import FillSchedule, replay_fills
from sp_strategy.execution.ledger import Ledger
from sp_strategy.market.market import Market
from sp_strategy.rules.forecast import Forecast
lazy from sp_strategy.plugin.strategy_recorder import AssetRecord

# Within a step, these fills come before backtrader's own, whose sequence numbers start at 0.
_DEFERRED_SEQUENCE = -2
_AT_CLOSE_SEQUENCE = -1


class OwnFillTargets(StrategyTargets):
    """A strategy's targets at each close. Its ledger comes from `replay`, and so includes stops and limits.

    Args:
        market: As for `StrategyTargets`, like `spec` and `forecast`.
        records: What the strategy did, by asset name.
    """

    def __init__(
        self, market: Market, spec: StrategySpec, forecast: Forecast, records: Mapping[str, AssetRecord]
    ) -> None:
        super().__init__(market, spec, forecast)
        self._records = records

    def replay(self, market: Market) -> Ledger:
        """Return the detailed ledger on `market`, which has all of the run's assets or only one."""
        available = market.available[market.start_row : -1]
        divisors = np.empty(available.shape)
        divisors[:] = np.maximum(available.sum(axis=1, keepdims=True), 1)
        events = []
        for asset, name in enumerate(market.names):
            if (record := self._records.get(name)) is not None:
                events += _list_events(market, asset, record)
                if record.sharing_count > 1:
                    divisors[:, asset] = record.sharing_count
        events.sort(key=lambda event: (event.step, event.sequence))
        weights = np.array([event.weight for event in events], float)
        schedule = FillSchedule(
            steps=np.array([event.step for event in events], np.int64),
            assets=np.array([event.asset for event in events], np.int64),
            prices=np.array([event.price for event in events], float),
            weights=weights if self.spec.allocation.short else np.maximum(weights, 0),
            scales=available / divisors,
        )
        return replay_fills(market, schedule)


class _Event(NamedTuple):
    step: int
    sequence: int
    asset: int
    price: float
    weight: float


def _list_events(market: Market, asset: int, record: AssetRecord) -> list[_Event]:
    """Return the fills in one asset. Where the run fills at the deciding close, so do its market orders."""
    rows = market.assets.get_rows(asset)
    fills_at_close = np.append(~market.fills_at_open[1:, asset], False)[rows]
    events = [
        _Event(rows[bar] - market.start_row, _AT_CLOSE_SEQUENCE, asset, np.nan, record.positions[bar])
        for bar in np.flatnonzero(record.is_changed & fills_at_close[: len(record.is_changed)])
    ]
    for fill in record.fills:
        if fill.bar >= len(rows) or (fill.was_intended and fills_at_close[fill.bar - 1]):
            continue
        step = rows[fill.bar] - market.start_row
        if market.assets.status.tradable[rows[fill.bar], asset]:
            events.append(_Event(step - 1, fill.sequence, asset, fill.price, fill.weight))
        else:  # backtrader fills on an untradable bar; the replay defers the fill by one step
            events.append(_Event(step, _DEFERRED_SEQUENCE, asset, np.nan, fill.weight))
    return events
