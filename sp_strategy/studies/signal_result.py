"""What `signal` returns, and how it prints."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from sp_strategy.allocation.baselines import BUY_AND_HOLD, build_buy_and_hold
from sp_strategy.allocation.strategy_targets import StrategyTargets
from sp_strategy.core.arrays import Floats
from sp_strategy.core.bars import format_label
from sp_strategy.evidence.panel import PanelRecord
from sp_strategy.execution.policy import TargetPolicy
from sp_strategy.market.market import Market
from sp_strategy.output.tables import format_cell, format_table
from sp_strategy.pipeline.config import RunConfig
from sp_strategy.studies.standing_targets import StandingTargets
lazy from sp_strategy.studies.results import BacktestResults

_UNCHANGED_ACTIONS = {0: "stay in cash", 1: "keep holding", -1: "stay short"}
_MAX_EXPERTS_SHOWN = 30
_EXPERT_COLUMNS = ("vote", "value", "weight", "sign", "adds", "accuracy")
_MIN_EFFECT = 5e-4


class Signal:
    """What `signal` returns. `table` has every rule, and the rest is about the first.

    Attributes:
        date: The latest bar.
        fill: "open" if the orders are meant for the next open, or "close".
        targets: Each asset's latest traded `price`; the `score`, `decision` and `target` in force; and
            `drifted_target`, which is what the target has grown to since it was decided.
        orders: If holdings or cash were given, a row for each order, sales first. Otherwise None.
        notes: What affects the decision, and what could not be ordered.

    >>> from sp_strategy import sample_prices, signal
    >>> signal(sample_prices(), rules="majority").targets["target"].tolist()
    [1.0]
    """

    def __init__(
        self,
        market: Market,
        config: RunConfig,
        policies: Mapping[str, TargetPolicy],
        standings: Mapping[str, StandingTargets],
        prices: Floats,
        panel_record: PanelRecord | None,
    ) -> None:
        self.date = market.dates[-1]
        self.fill = market.fill
        self.orders: pd.DataFrame | None = None
        self.notes: list[str] = []
        self._market = market
        self._config = config
        self._policies = policies
        self._panel_record = panel_record
        tables = {
            name: _build_target_table(market, policies[name], standings[name], prices) for name in policies
        }
        self.targets = next(iter(tables.values()))
        rows = [_summarize_decision(market, tables[name], standings[name]) for name in policies]
        self._decisions = pd.DataFrame(rows, pd.Index(list(policies), name="strategy"))

    @property
    def decision(self) -> int:
        """1 up or 0 down; for several assets, whether the account is long on balance."""
        return int(self._decisions["decision"].iloc[0])

    @cached_property
    def table(self) -> pd.DataFrame:
        """Each rule's decision, and its record in the backtest."""
        policies = {**self._policies, BUY_AND_HOLD: build_buy_and_hold(self._market)}
        return self._decisions.join(BacktestResults(self._market, policies, self._config, "fast").table)

    @cached_property
    def backtest_targets(self) -> pd.DataFrame | None:
        """Dates x assets of the first rule's targets, as `compare` gives them; None for the user's own."""
        if self._panel_record is None:
            return None
        market = self._market
        targets = next(iter(self._policies.values())).get_targets(len(market.dates))
        return pd.DataFrame(targets, market.dates, pd.Index(market.names, name="asset"), copy=False)

    @cached_property
    def experts(self) -> pd.DataFrame:
        """Each expert's latest ballot, and what it `adds` to the `base_rate`; empty for given targets."""
        if self._panel_record is None:
            return pd.DataFrame(index=pd.Index([], name="expert"))
        return self._panel_record.table

    @property
    def base_rate(self) -> float:
        """What would be expected with no experts; NaN for the user's targets."""
        return np.nan if self._panel_record is None else self._panel_record.base

    @property
    def answer(self) -> pd.DataFrame:
        """What CSV output holds, with the `date`: the orders, several assets' targets, or the table."""
        if self.orders is not None:
            return self.orders.assign(date=format_label(self.date))
        if len(self.targets) > 1:
            return self.targets.assign(date=format_label(self.date))
        return self.table

    def as_dict(self) -> dict[str, Any]:
        """Return what JSON output holds besides the table."""
        names = ("decision", "fill", "targets", "orders", "base_rate", "experts")
        return {"date": format_label(self.date), **{name: getattr(self, name) for name in names}}

    def __repr__(self) -> str:
        lines = list(self._format_decisions())
        if self.orders is not None and len(self.orders):
            lines += ["", "Orders, sized at the latest closes:", format_table(self.orders)]
        elif self.orders is not None:
            lines += ["", "No orders."]
        if self._panel_record is not None:
            lines += ["", *self._format_experts(self._panel_record.uses_expected_moves)]
        return "\n".join(lines)

    def _format_decisions(self) -> Iterator[str]:
        timing = "at the next open" if self.fill == "open" else "at this close"
        heading = f"Decided at the close of {format_label(self.date)}, to trade {timing}:"
        if len(self.targets) > 1:
            held = self.targets[self.targets["target"] != 0].sort_values(
                "target", ascending=False, kind="stable"
            )
            yield f"{heading} {self._decisions.index[0]} holds {len(held):,} of {len(self.targets):,} assets."
            hidden_columns = ["decision"]
            if held["drifted_target"].equals(held["target"]):
                hidden_columns.append("drifted_target")
            if self._panel_record is None:
                hidden_columns.append("score")
            if len(held):
                yield format_table(held.drop(columns=hidden_columns))
            return
        yield heading
        for row in self._decisions.itertuples():
            figures = f"target {format_cell('target', row.target)}"
            if self._panel_record is not None:
                figures = f"score {row.score:+.3f}, {figures}"
            label = " (uses future)" if self._policies[row.Index].uses_future else ""
            yield f"  {row.Index}: {'UP' if row.decision else 'DOWN'}, {row.action} ({figures}){label}"

    def _format_experts(self, is_in_moves: bool) -> Iterator[str]:
        effects = self.experts["adds"]
        base_rate = f"{self.base_rate:.1%} of rounds up"
        columns = [name for name in _EXPERT_COLUMNS if name in self.experts]
        if is_in_moves:
            base_rate = f"{self.base_rate:+.3f} of a move's volatility"
            columns.remove("vote")
        yield (
            f"Base rate: {base_rate}. Of the experts, {(effects >= _MIN_EFFECT).sum()} add to it, "
            f"{(effects <= -_MIN_EFFECT).sum()} take from it, {(effects.abs() < _MIN_EFFECT).sum()} do "
            "neither, "
            f"{effects.isna().sum()} absent."
        )
        leaders = self.experts.loc[
            effects.abs().sort_values(ascending=False, kind="stable").index[:_MAX_EXPERTS_SHOWN]
        ]
        if len(self.targets) == 1:
            leaders = leaders.assign(vote=leaders["vote"].map({1: "up", 0: "down"}).fillna("absent"))
        yield format_table(leaders[columns])


def _build_target_table(
    market: Market, policy: TargetPolicy, standing: StandingTargets, prices: Floats
) -> pd.DataFrame:
    scores = np.full(len(prices), np.nan)
    is_up = standing.decided > 0
    if isinstance(policy, StrategyTargets):
        scores = np.nan_to_num(policy.compute_scores()[-1])
        is_up = policy.sides[-1] > 0
    columns = {
        "price": prices,
        "score": scores,
        "decision": is_up.astype(int),
        "target": standing.decided + 0.0,  # no negative zero
        "drifted_target": np.where(np.isnan(standing.weights), standing.decided, standing.weights) + 0.0,
    }
    return pd.DataFrame(columns, pd.Index(market.names, name="ticker"))


def _summarize_decision(market: Market, targets: pd.DataFrame, standing: StandingTargets) -> dict[str, Any]:
    """Return one rule's row of `Signal.table`, from its table of `targets`."""
    date = format_label(market.dates[-1])
    net_target = standing.decided.sum()
    if len(targets) > 1:
        return {"date": date, "decision": int(net_target > 1e-9), "target": net_target}
    action = _UNCHANGED_ACTIONS[int(np.sign(net_target))]
    if standing.decision_row == len(market.dates) - 1 and net_target != standing.previous[0]:
        action = "buy" if net_target > standing.previous[0] else "sell"
    decision = int(targets["decision"].iloc[0])
    return {
        "date": date,
        "decision": decision,
        "action": action,
        "score": targets["score"].iloc[0],
        "target": net_target,
    }
