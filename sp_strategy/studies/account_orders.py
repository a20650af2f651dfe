"""A user's holdings and cash, matched to a market, and the table of orders for them."""

import re
from collections.abc import Iterator
from math import isfinite
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from sp_strategy.core.arrays import AnyArray, Flags, Floats
from sp_strategy.core.bars import format_label
from sp_strategy.core.errors import InputError, format_name_list
from sp_strategy.core.symbols import SymbolIndex
from sp_strategy.execution.account import PAYOUT_AFTER_BARS
from sp_strategy.execution.order_planner import AccountSnapshot, OrderPlan, OrderRules, plan_orders
from sp_strategy.execution.policy import PortfolioState
from sp_strategy.execution.price_checks import PRICE_CHECK_BARS, is_price_jump
from sp_strategy.inputs.holdings import load_holdings
from sp_strategy.inputs.traded_prices import CURRENCY_KEY, TRADED_RATIOS_KEY, get_currency, get_traded_closes
from sp_strategy.market.market import Market
from sp_strategy.studies.freshness import check_prices_are_fresh
from sp_strategy.studies.standing_targets import StandingTargets, compute_fill_tolerances

_DRIFT_TOLERANCE = 0.002
"""Between decisions, this share of a position, or of the whole account, is not worth an order."""
_TICKER_PATTERN = re.compile(r"[A-Z0-9^][A-Z0-9.=/^-]{0,11}")
_MAX_NAMES_SHOWN = 100


def get_latest_prices(market: Market) -> Floats:
    """Return each asset's last close as it traded: not adjusted, and in pounds and not pence."""
    closes = market.assets.last_closes
    for asset, prices in enumerate(market.assets.sources.values()):
        assert isinstance(prices, pd.DataFrame)
        if CURRENCY_KEY in prices.attrs or TRADED_RATIOS_KEY in prices.attrs:
            closes[asset] = get_traded_closes(prices.iloc[-1:]).item()
    return closes


class UserAccount:
    """The account for which `signal` gives orders.

    Args:
        market: The market.
        prices: Each asset's latest traded close.
        holdings: Whatever `load_holdings` takes, or None for no holdings.
        cash: The cash, with the proceeds of any shorts.

    Attributes:
        snapshot: The account at the latest closes.
        notes: What was left out, or could not be ordered.
    """

    def __init__(self, market: Market, prices: Floats, holdings: Any, cash: float) -> None:
        if not (isinstance(cash, Real) and isfinite(cash)):
            raise InputError(f"cash is {cash!r}; give the account's cash as a number")
        shares = load_holdings({} if holdings is None else holdings)
        self.notes: list[str] = list(shares.attrs.get("notes", ()))
        self._market: Market = market
        self._names: AnyArray = np.array(market.names, object)
        self._unmatched_tickers: list[str] = []
        self._held_units: Floats = self._match_holdings(shares)
        status = market.assets.status
        # The backtest has paid these out, and their last prices say little about what they are worth.
        self._is_written_off: Flags = (self._held_units > 0) & ~status.priced[-PAYOUT_AFTER_BARS:].any(axis=0)
        units = np.where(self._is_written_off, 0.0, self._held_units)
        self.snapshot: AccountSnapshot = AccountSnapshot(
            units, prices, status.tradable[-1].copy(), float(cash + units @ prices)
        )

    def get_state(self) -> PortfolioState | None:
        """Return the holdings as weights, or None if the account is worth nothing."""
        account = self.snapshot
        if account.equity <= 0:
            return None
        return PortfolioState(account.units * account.prices / account.equity)

    def _match_holdings(self, shares: pd.Series) -> Floats:
        market = self._market
        failed_names = SymbolIndex(market.failed)
        units = np.zeros(len(market.names))
        has_match = False
        for ticker, count in shares.items():
            if count and (index := failed_names.find(ticker)) is not None:
                raise InputError(
                    f"{ticker} is held and could not be run: {list(market.failed.values())[index]}"
                )
            if (asset := market.assets.symbols.find(ticker)) is not None:
                units[asset] += count
                has_match = True
            elif count:
                self._unmatched_tickers.append(str(ticker))
        if not self._unmatched_tickers:
            return units
        if len(market.names) == 1 and not has_match and not _TICKER_PATTERN.fullmatch(market.names[0]):
            example = self._unmatched_tickers[0]
            raise InputError(
                f"the prices are named {market.names[0]!r}, and the holdings are of "
                f"{format_name_list(self._unmatched_tickers)}; name the asset by its ticker, with a file "
                f"such as {example}.csv or a dict such as {{{example!r}: prices}}"
            )
        self.notes.append(
            "Left alone, and not counted in the account, as the prices are of "
            f"{format_name_list(market.names, 4)}: "
            f"{format_name_list(self._unmatched_tickers, _MAX_NAMES_SHOWN)}."
        )
        return units

    def check_inputs(self, standing: StandingTargets, as_of: Any, allow_price_jumps: bool) -> None:
        """Refuse to size orders on a doubtful price of an asset that is held or targeted.

        Args:
            standing: The targets.
            as_of: The day or time to take for now, or None.
            allow_price_jumps: Whether an implausible latest close only gets a note.
        """
        market = self._market
        is_targeted = np.abs(standing.weights) > 0
        is_relevant = (self.snapshot.units != 0) | is_targeted
        check_prices_are_fresh(market, as_of, is_relevant)
        for name in self._names[is_relevant]:
            if name in market.failed:
                raise InputError(
                    f"no orders, as {name} is targeted and its prices are invalid {market.failed[name]}"
                )
        self._check_currencies(is_relevant)
        self._check_spellings(is_targeted & (self._held_units == 0))
        jumps = [
            text for asset in np.flatnonzero(is_relevant).tolist() if (text := self._describe_jump(asset))
        ]
        if jumps and not allow_price_jumps:
            raise InputError(
                f"no orders, as {'; '.join(jumps[:3])}; correct the price, or if it is right set "
                "allow_price_jumps "
                "(--allow-price-jumps)"
            )
        self.notes += [f"{jump}." for jump in jumps]
        if self.snapshot.equity <= 0:
            raise InputError(
                f"the cash and holdings are worth {self.snapshot.equity:,.2f}; give the account's cash as "
                "cash (--cash)"
            )

    def _check_currencies(self, is_relevant: Flags) -> None:
        sources = self._market.assets.sources
        name_by_currency = {get_currency(sources[name]): name for name in self._names[is_relevant][::-1]}
        examples = [f"{name} in {currency}" for currency, name in name_by_currency.items() if currency]
        if len(examples) > 1:
            raise InputError(
                f"no orders, as the prices mix currencies ({format_name_list(examples)}); convert them to "
                "the "
                "account's, or run each currency as its own account"
            )

    def _check_spellings(self, is_bought: Flags) -> None:
        """Refuse to buy an asset that may be held already, under a ticker with or without its exchange."""
        for ticker in self._unmatched_tickers:
            for name in self._names[is_bought]:
                if _remove_exchange(ticker) == name.upper() or _remove_exchange(name) == ticker.upper():
                    raise InputError(
                        f"{ticker} is held, and {name} would be bought; if they are one asset, spell them "
                        "alike, "
                        f"and if not, remove {ticker} from the holdings"
                    )

    def _describe_jump(self, asset: int) -> str | None:
        prices = self._market.assets.sources[self._market.names[asset]]
        assert isinstance(prices, pd.DataFrame)
        if self._market.assets.last_rows[asset] < len(self._market.assets.calendar) - PAYOUT_AFTER_BARS:
            return None
        prices = prices.iloc[-PRICE_CHECK_BARS:]
        closes = prices["close"].to_numpy()
        volumes = np.nan_to_num(prices["volume"].to_numpy())
        traded_closes = get_traded_closes(prices).to_numpy()
        # A split moves the traded close towards the adjusted one, and a bad tick moves it away.
        adjustments = np.abs(np.log(traded_closes[-2:] / closes[-2:]))
        is_split = adjustments[-1] < adjustments[0] - 0.1
        if not is_price_jump(closes, volumes) and (is_split or not is_price_jump(traded_closes, volumes)):
            return None
        return (
            f"{self._market.names[asset]}'s close on {format_label(prices.index[-1])}, "
            f"{traded_closes[-1]:g}, is far "
            f"from the bars before it (about {np.median(traded_closes[-6:-1]):g})"
        )

    def build_orders(
        self, standing: StandingTargets, leverage_limit: float, fractional: bool
    ) -> pd.DataFrame:
        """Return a row for each order, sales first, and add a note of whatever could not be ordered.

        Args:
            standing: The targets.
            leverage_limit: The policy's. No buy takes the account past it, or past the targets' own total.
            fractional: Whether orders may be for fractions of a share.
        """
        market = self._market
        account = self.snapshot
        rules = OrderRules(
            buy_costs=market.asset_costs.buy,
            sell_costs=market.asset_costs.sell,
            whole_units=np.full(len(market.names), not fractional),
            leverage_limit=leverage_limit,
            min_trade=market.execution.min_trade,
            max_gross=max(leverage_limit, np.abs(standing.decided).sum()),
        )
        targets = standing.weights
        plan = plan_orders(targets, account, rules)
        self.notes += self._list_unmet_targets(plan, targets)
        is_optional = ~standing.is_due & (targets != 0) & (account.units * targets >= 0)
        if is_optional.any() and self._is_within_drift_tolerance(plan, standing, is_optional, fractional):
            plan = plan_orders(np.where(is_optional, np.nan, targets), account, rules)
        new_units = account.units + plan.quantities
        gross = np.abs(new_units) @ account.prices / plan.equity
        if standing.is_due[account.tradable].any() and gross > rules.max_gross * 1.01:
            self.notes.append(
                f"The holdings remain {gross:.2f} times the account, above {rules.max_gross:g}."
            )
        columns = {
            "side": np.where(plan.quantities > 0, "buy", "sell"),
            "shares": np.abs(plan.quantities),
            "price": account.prices,
            "value": np.abs(plan.quantities) * account.prices,
            "held": account.units,
            "after": new_units,
            "target": targets,
        }
        orders = pd.DataFrame(columns, pd.Index(market.names, name="ticker"))[plan.quantities != 0]
        for column in () if fractional else ("shares", "held", "after"):
            if np.allclose(orders[column], orders[column].round(), rtol=1e-12, atol=1e-12):
                orders[column] = orders[column].round().astype(np.int64)
        return orders.sort_values(["side", "value"], ascending=False)

    def _is_within_drift_tolerance(
        self, plan: OrderPlan, standing: StandingTargets, is_optional: Flags, fractional: bool
    ) -> bool:
        """Return whether whole shares and overnight gaps explain the orders that no decision calls for."""
        account = self.snapshot
        tolerances = compute_fill_tolerances(self._market, standing) + _DRIFT_TOLERANCE
        allowed_units = tolerances * np.abs(account.units) + (0 if fractional else 1)
        excess_values = np.maximum(np.abs(plan.quantities) - allowed_units, 0) * account.prices
        return bool(excess_values[is_optional].sum() <= _DRIFT_TOLERANCE * account.equity)

    def _list_unmet_targets(self, plan: OrderPlan, targets: Floats) -> Iterator[str]:
        assets = self._market.assets
        account = self.snapshot
        is_blocked = ~account.tradable & ((account.units != 0) | (np.abs(targets) > 0))

        def list_last_bars(is_listed: Flags) -> str:
            labels = map(format_label, assets.calendar[assets.last_rows[is_listed]])
            entries = map("{} ({})".format, self._names[is_listed], labels, strict=True)
            return format_name_list(entries, _MAX_NAMES_SHOWN)

        if self._is_written_off.any():
            names = list_last_bars(self._is_written_off)
            yield f"Left alone, and not counted in the account, as their prices ended: {names}."
        if is_blocked.any():
            yield (
                f"No order, with no tradable price on {format_label(assets.calendar[-1])}, and valued at the "
                f"last close: {list_last_bars(is_blocked)}."
            )
        if plan.is_deferred.any():
            names = format_name_list(self._names[plan.is_deferred])
            yield f"The orders for {names} are reduced until those holdings can be sold."
        if (is_too_small := plan.is_below_one_unit & ~plan.is_deferred).any():
            names = format_name_list(self._names[is_too_small], _MAX_NAMES_SHOWN)
            yield f"The target is under one share of {names}; set fractional (--fractional) to hold it."


def _remove_exchange(ticker: str) -> str:
    """Return `ticker` in upper case, with no exchange such as in SHEL.L, NASDAQ:AAPL or AAPL US Equity."""
    return re.sub(r"^[A-Z]+:|\.(L|T|[A-Z]{2})$| [A-Z]{2}( EQUITY)?$", "", ticker.upper())
