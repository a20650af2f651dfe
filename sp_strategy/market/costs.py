"""What orders and shorts cost, and what cash earns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sp_strategy.core.arrays import Floats, Immutable, Ints
from sp_strategy.core.bars import format_label, get_timestamps
from sp_strategy.core.errors import InputError, check_choice, check_number
from sp_strategy.core.symbols import SymbolIndex
from sp_strategy.inputs.rates import load_rates
from sp_strategy.market.universe_config import AssetGroups

type Cost = float | Mapping[str, float]
"""Basis points: one number, or a dict by asset or group in which "*" stands for the rest."""

BASIS_POINT = 1e-4
OTHER_ASSETS = "*"
_MAX_BPS = {"fee_bps": 5000, "slippage_bps": 5000, "borrow_bps": 50_000}
_MAX_RATE_AGE_DAYS = 366


class CashRates(Immutable):
    """Yearly rates by date. Each holds from its date's close until the next; before the first it is 0.

    Args:
        source: Whatever `load_rates` takes.

    Attributes:
        days: The rates' dates, as days since 1970.
        values: 0, and then the rates.
    """

    def __init__(self, source: Any) -> None:
        rates = load_rates(source)
        self.days = get_timestamps(rates.index)[1]
        self.values = np.append(0.0, rates)
        self._span = f"from {format_label(rates.index[0])} to {format_label(rates.index[-1])}"

    def __str__(self) -> str:
        return f"the rates {self._span}"

    def check_current(self, last_day: int) -> None:
        """Refuse a regular series that ended long before `last_day`. One or two rows never expire."""
        if len(self.days) > 2 and last_day - self.days[-1] > max(
            _MAX_RATE_AGE_DAYS, 2 * np.diff(self.days).max()
        ):
            raise InputError(
                f"cash_rate runs {self._span} and the prices to {np.datetime64(int(last_day), 'D')}; "
                "extend the rates, or set end"
            )


class AssetCosts(NamedTuple):
    """Each asset's costs, as fractions.

    Attributes:
        fee: Of an order's value at the slipped price.
        slippage: Of the quoted price.
        borrow: Of a short's value, for a year.
        buy: The fee and the slippage of a buy together, as a share of its value at the quoted price.
        sell: The same for a sale.
    """

    fee: Floats
    slippage: Floats
    borrow: Floats
    buy: Floats
    sell: Floats


@dataclass(frozen=True)
class CostModel:
    """A buy of value v costs v(1 + fee), and a sale yields v(1 - fee). Slippage worsens the price.

    Attributes:
        fee_bps: The fee on each order.
        slippage_bps: How far each fill is from the quoted price.
        borrow_bps: The yearly cost of a short.
        cash_rate: What cash earns a year: a fraction, or `CashRates`, which a Series or a file becomes.
    """

    fee_bps: Cost = 2.0
    slippage_bps: Cost = 0.0
    borrow_bps: Cost = 0.0
    cash_rate: Any = 0.0

    def __post_init__(self) -> None:
        for keyword, maximum in _MAX_BPS.items():
            cost = getattr(self, keyword)
            if not isinstance(cost, Mapping | pd.Series):
                check_number(keyword, cost, 0, maximum)
                continue
            object.__setattr__(self, keyword, {str(key): value for key, value in cost.items()})
            for key, value in cost.items():
                check_number(f"{keyword} for {key}", value, 0, maximum)
        if not isinstance(self.cash_rate, Real | CashRates):
            object.__setattr__(self, "cash_rate", CashRates(self.cash_rate))
        elif isinstance(self.cash_rate, Real) and not abs(float(self.cash_rate)) < 1:
            raise InputError(f"cash_rate is {self.cash_rate}; give a yearly fraction, such as 0.03 for 3%")

    def check_borrowing(self, short: bool) -> None:
        """Refuse a cost of borrowing where `short` is false, since it would have no effect."""
        if self.borrow_bps and not short:
            raise InputError("borrow_bps is the cost of a short, and there are none; set short, or drop it")

    def check_dates(self, dated: bool) -> None:
        """Refuse dated rates unless the prices are `dated`."""
        if isinstance(self.cash_rate, CashRates) and not dated:
            raise InputError("cash_rate has dates and the prices do not; give it as one number")

    def get_asset_costs(
        self, names: Sequence[str], groups: AssetGroups, other_keys: Sequence[str] = ()
    ) -> AssetCosts:
        """Return each asset's costs. Its own entry in a dict counts first, then its group's, then "*".

        Args:
            names: The assets' names.
            groups: Their groups.
            other_keys: Tickers and groups that a dict may name although this run does not have them.
        """
        fee, slippage, borrow = (
            self._get_bps(keyword, names, groups, other_keys) * BASIS_POINT for keyword in _MAX_BPS
        )
        return AssetCosts(
            fee, slippage, borrow, (1 + slippage) * (1 + fee) - 1, 1 - (1 - slippage) * (1 - fee)
        )

    def get_cash_rates(self, days: Ints) -> Floats:
        """Return the yearly rate on cash at the close of each of the `days`."""
        if isinstance(self.cash_rate, CashRates):
            return self.cash_rate.values[self.cash_rate.days.searchsorted(days, "right")]
        return np.full(len(days), float(self.cash_rate))

    def describe(self) -> dict[str, str]:
        """Return each cost in words, by keyword. Interest and borrowing appear only if they are set."""
        words = {
            "fee_bps": f"fee {_format_bps(self.fee_bps)}",
            "slippage_bps": f"slippage {_format_bps(self.slippage_bps)}",
        }
        if isinstance(self.cash_rate, CashRates):
            words["cash_rate"] = f"cash earns {self.cash_rate}"
        elif self.cash_rate:
            words["cash_rate"] = f"cash earns {100 * self.cash_rate:g}%"
        if self.borrow_bps:
            words["borrow_bps"] = f"shorts pay {_format_bps(self.borrow_bps)} a year"
        return words

    def _get_bps(
        self, keyword: str, names: Sequence[str], groups: AssetGroups, other_keys: Sequence[str]
    ) -> Floats:
        cost = getattr(self, keyword)
        if not isinstance(cost, Mapping):
            return np.full(len(names), float(cost))
        bps = np.full(len(names), float(cost.get(OTHER_ASSETS, getattr(CostModel, keyword))))
        asset_index = SymbolIndex(names)
        group_index = SymbolIndex(groups.names)
        other_index = SymbolIndex(set(other_keys))
        by_asset = {}
        for key in sorted(cost.keys() - {OTHER_ASSETS}):
            asset = asset_index.find(key)
            if asset is not None and (key in names or key not in groups.names):
                by_asset[asset] = cost[key]
            elif (group := group_index.find(key)) is not None:
                bps[groups.ids == group] = cost[key]
            elif other_index.find(key) is None:
                check_choice(f"asset or group in {keyword}", key, [*filter(None, groups.names), *names])
        bps[list(by_asset)] = list(by_asset.values())
        return bps


def _format_bps(cost: Cost) -> str:
    if not isinstance(cost, Mapping):
        return f"{cost:g} bp"
    listed_range = " to ".join(
        dict.fromkeys(f"{get_limit(cost.values(), default=0):g}" for get_limit in (min, max))
    )
    return f"by asset ({listed_range} bp)"
