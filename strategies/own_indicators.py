"""Any backtrader indicators as the experts."""

import backtrader as bt

import sp_strategy as sp


def indicators(data):
    return {
        "rsi": bt.ind.RSI(data),
        "macd": bt.ind.MACDHisto(data).histo,
        "stochastic": bt.ind.Stochastic(data),
        "trend": data.close / bt.ind.SMA(data, period=100),
    }


cerebro = bt.Cerebro()
cerebro.adddata(sp.feed(sp.sample_prices()))
cerebro.broker.setcommission(commission=0.0002)
cerebro.addstrategy(sp.VotingStrategy, experts=sp.IndicatorExperts(indicators))
cerebro.addanalyzer(sp.WealthRatio, _name="wealth")
strategy = cerebro.run()[0]

print(f"wealth ratio {strategy.analyzers.wealth.get_analysis()['wealth_ratio']:.2f}")
for name, weight in strategy.vote.weights.items():
    print(f"{name:18} {weight:6.1%} of the weight at the last bar")
