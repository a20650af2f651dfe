"""Five textbook backtrader strategies, each alone, as a plain average, and combined by the rules.

python strategies/textbook.py [PRICES]
"""

import sys

import backtrader as bt

import sp_strategy as sp


class LongOrCash(bt.Strategy):
    """An ordinary strategy: nothing here knows of sp_strategy."""

    def next(self):
        if not self.position and self.entry_signal[0]:
            self.order_target_percent(target=0.98)
        elif self.position and self.exit_signal[0]:
            self.close()


class Crossover(LongOrCash):
    params = (("fast", 50), ("slow", 200))

    def __init__(self):
        fast = bt.ind.SMA(period=self.p.fast)
        slow = bt.ind.SMA(period=self.p.slow)
        self.entry_signal = fast > slow
        self.exit_signal = fast < slow


class Momentum(LongOrCash):
    params = (("period", 252),)

    def __init__(self):
        change = bt.ind.Momentum(period=self.p.period)
        self.entry_signal = change > 0
        self.exit_signal = change < 0


class Breakout(LongOrCash):
    params = (("high", 55), ("low", 20))

    def __init__(self):
        self.entry_signal = self.data.close > bt.ind.Highest(self.data.high(-1), period=self.p.high)
        self.exit_signal = self.data.close < bt.ind.Lowest(self.data.low(-1), period=self.p.low)


class RsiDip(LongOrCash):
    params = (("period", 2),)

    def __init__(self):
        strength = bt.ind.RSI_Safe(period=self.p.period)
        self.entry_signal = strength < 10
        self.exit_signal = strength > 70


class Bollinger(LongOrCash):
    params = (("period", 20),)

    def __init__(self):
        bands = bt.ind.BollingerBands(period=self.p.period)
        self.entry_signal = self.data.close < bands.bot
        self.exit_signal = self.data.close > bands.mid


if __name__ == "__main__":
    prices = sp.load_prices(sys.argv[1]) if sys.argv[1:] else sp.sample_prices()
    experts = sp.StrategyExperts([Crossover, Momentum, Breakout, RsiDip, Bollinger])
    print(sp.compare(prices, experts, ["majority", "adaptive", "expected-return"], engine="fast"))
