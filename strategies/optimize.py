"""backtrader's optstrategy over rules and bands, on two processes.

The top row of such a search is partly luck. `sp.sweep` runs the same grid faster and corrects for that.
"""

import backtrader as bt

import sp_strategy as sp

if __name__ == "__main__":
    cerebro = bt.Cerebro(maxcpus=2, stdstats=False)
    cerebro.adddata(sp.feed(sp.sample_prices()))
    cerebro.broker.setcommission(commission=0.0002)
    cerebro.optstrategy(sp.VotingStrategy, rule=["weighted-majority", "surprisingly-popular"], band=[0, 1])
    cerebro.addanalyzer(sp.WealthRatio, _name="wealth")
    for (run,) in cerebro.run():
        ratio = run.analyzers.wealth.get_analysis()["wealth_ratio"]
        print(f"{run.params.rule:22} band {run.params.band}  wealth ratio {ratio:.2f}")
