"""The account of docs/backtesting.md by plain bookkeeping, sharing no code with the package."""

from collections import defaultdict

import numpy as np
import pandas as pd


def get_cost(cost, name, group, default):
    if isinstance(cost, dict):
        cost = cost.get(name, cost.get(group, cost.get("*", default)))
    return cost / 1e4


def is_member(eligible, name, date):
    if eligible is None:
        return True
    rows = eligible[eligible["ticker"] == name]
    return bool(((rows["start"] <= date) & ~(rows["end"] < date)).any())


def get_fill_prices(bars, dates, fill):
    """By deciding date: the price, and whether it is the next open."""
    opens = bars["open"].fillna(bars["close"])
    has_opens = (opens != bars["close"]).rolling(20, min_periods=1).mean() >= 0.1 - 1e-9
    at_open = (has_opens.reindex(dates, method="ffill") == (fill == "open")) & (fill == "open")
    is_locked = (bars["volume"] == 0) & (bars["high"] == bars["low"])
    at_open = at_open.shift(-1, fill_value=False)
    next_opens = opens.mask(is_locked).reindex(dates).shift(-1)
    return next_opens.where(at_open, bars["close"].mask(is_locked).reindex(dates)), at_open


class NaiveAccount:
    """After `run`: `wealth` and `exposure` by close, and `orders` as (date filled, asset, side, price)."""

    def __init__(self, prices, fill="open", cash_rate=0, min_trade=0, eligible=None, groups=None, **costs):
        self.close = pd.DataFrame({name: bars["close"] for name, bars in prices.items()}).sort_index()
        self.dates = self.close.index
        self.fills = {name: get_fill_prices(bars, self.dates, fill) for name, bars in prices.items()}
        self.fee, self.slippage, self.borrow = (
            {
                name: get_cost(costs.get(key, default), name, (groups or {}).get(name), default)
                for name in prices
            }
            for key, default in (("fee_bps", 2), ("slippage_bps", 0), ("borrow_bps", 0))
        )
        self.cash_rate = cash_rate
        self.min_trade = min_trade
        self.eligible = eligible
        self.cash = 1.0
        self.units = defaultdict(float)
        self.last_prices = defaultdict(float)
        self.missed_bars = defaultdict(int)
        self.paid_out = {}
        self.pending = {}
        self.deferred = set()
        self.has_new_payout = False
        self.wealth = [1.0]
        self.exposure = []
        self.orders = []

    def run(self, targets):
        for date, next_date in zip(self.dates, self.dates[1:], strict=False):
            if date in targets.index and targets.loc[date].notna().any():
                self.queue_targets(date, targets.loc[date])
            is_solvent = self.wealth[-1] > 0 and self.run_step(date, next_date)
            equity = self.get_equity() if is_solvent else 0.0
            self.wealth.append(max(equity, 0.0))
            self.exposure.append(sum(map(abs, self.get_values().values())) / equity if equity > 0 else 0.0)
        return self

    def get_values(self):
        return {name: self.units[name] * self.last_prices[name] for name in self.close}

    def get_equity(self):
        return self.cash + sum(self.get_values().values())

    def queue_targets(self, date, targets):
        for name, target in targets.items():
            if not is_member(self.eligible, name, date):
                target = 0.0
            if not np.isnan(target):
                self.pending[name] = target
                self.deferred.discard(name)

    def run_step(self, date, next_date):
        is_any_at_open = any(at_open[date] for _, at_open in self.fills.values())
        if is_any_at_open:
            self.accrue_interest(date, next_date)
        fill_prices = pd.Series({name: prices[date] for name, (prices, _) in self.fills.items()}).dropna()
        self.update_prices(fill_prices)
        tradable = [name for name in fill_prices.index if name in self.pending]
        is_due = set(tradable) - (set() if self.has_new_payout else self.deferred)
        if is_due and not self.trade(tradable, date, next_date):
            return False
        if not is_any_at_open:
            self.accrue_interest(date, next_date)
        self.update_prices(self.close.loc[next_date].dropna())
        self.pay_out(next_date)
        return True

    def accrue_interest(self, date, next_date):
        rate = self.cash_rate if np.isscalar(self.cash_rate) else np.nan_to_num(self.cash_rate.asof(date))
        borrow_cost = sum(-min(value, 0) * self.borrow[name] for name, value in self.get_values().items())
        self.cash += (self.cash * rate - borrow_cost) * (next_date - date).days / 365

    def update_prices(self, prices):
        for name, price in prices.items():
            if name in self.paid_out:
                self.units[name] = self.paid_out.pop(name)
                self.cash -= self.units[name] * self.last_prices[name]
            self.last_prices[name] = price

    def pay_out(self, date):
        self.has_new_payout = False
        for name, close in self.close.loc[date].items():
            self.missed_bars[name] = self.missed_bars[name] + 1 if np.isnan(close) else 0
            if self.missed_bars[name] >= 20 and self.units[name]:
                self.cash += self.units[name] * self.last_prices[name]
                self.paid_out[name] = self.units.pop(name)
                self.has_new_payout = True

    def plan_weights(self, tradable, weights):
        """The weights to trade to, and whether a pending sale has scaled them down."""
        ordered = {
            name: self.pending[name]
            for name in tradable
            if self.pending[name] == 0 or abs(self.pending[name] - weights[name]) >= self.min_trade
        }
        limit = max(1, sum(abs(self.pending.get(name, weight)) for name, weight in weights.items()))
        shortfall = sum(abs(ordered.get(name, weight)) for name, weight in weights.items()) - limit
        if shortfall <= 1e-12:
            return ordered, False
        retained = {
            name: np.clip(weights[name], min(target, 0), max(target, 0)) for name, target in ordered.items()
        }
        increases = {
            name: target - retained[name] for name, target in ordered.items() if target != retained[name]
        }
        total_increase = sum(map(abs, increases.values()))
        scale = 1 - shortfall / total_increase if total_increase > shortfall + 1e-12 else 0
        for name, increase in increases.items():
            ordered[name] = retained[name] + scale * increase
            if ordered[name] and abs(ordered[name] - weights[name]) < max(self.min_trade, 1e-12):
                del ordered[name]
                if increase * weights[name] < 0:
                    ordered[name] = 0.0
        blocked = self.pending.keys() - set(tradable)
        return ordered, any(abs(weights[name]) > abs(self.pending[name]) for name in blocked)

    def trade(self, tradable, date, next_date):
        equity = self.get_equity()
        if equity <= 0:
            return False
        values = self.get_values()
        ordered, is_deferred = self.plan_weights(
            tradable, {name: value / equity for name, value in values.items()}
        )
        post_trade_equity = equity
        for _ in range(200):
            changes = {name: weight * post_trade_equity - values[name] for name, weight in ordered.items()}
            payments = {
                name: change * self.get_price_factor(name, change) for name, change in changes.items()
            }
            previous_estimate = post_trade_equity
            post_trade_equity = equity - sum(payments.values()) + sum(changes.values())
            if post_trade_equity == previous_estimate:
                break
        if post_trade_equity <= 0:
            return False
        for name, change in changes.items():
            if abs(change) > 1e-12 * post_trade_equity:
                self.units[name] = ordered[name] * post_trade_equity / self.last_prices[name]
                self.cash -= payments[name]
                price = self.last_prices[name] * (1 + np.sign(change) * self.slippage[name])
                fill_date = next_date if self.fills[name][1][date] else date
                self.orders.append((fill_date, name, "buy" if change > 0 else "sell", price))
        self.deferred = {name for name in tradable if is_deferred and ordered.get(name) != self.pending[name]}
        for name in set(tradable) - self.deferred:
            del self.pending[name]
        return True

    def get_price_factor(self, name, change):
        return (1 + np.sign(change) * self.slippage[name]) * (1 + np.sign(change) * self.fee[name])
