import backtrader as bt
import numpy as np
import pytest

import sp_strategy as sp
from tests.markets import random_walk


class HoldEach(bt.Strategy):
    def nextstart(self):
        self.buy(self.data0, size=30)
        self.buy(self.data1, size=20)
        self.sell(self.data2, size=10)


def compute_wealth_ratio(frames, leverage, shortcash):
    cerebro = bt.Cerebro(stdstats=False)
    cerebro.broker.setcommission(leverage=leverage)
    cerebro.broker.set_shortcash(shortcash)
    for frame in frames:
        cerebro.adddata(bt.feeds.PandasData(dataname=frame))
    cerebro.addstrategy(HoldEach)
    cerebro.addanalyzer(sp.WealthRatio)
    return cerebro.run()[0].analyzers[0].get_analysis()["wealth_ratio"]


@pytest.mark.parametrize(("leverage", "shortcash"), [(1, True), (2, True), (1, False)])
def test_nan_closes_after_a_delisting_equal_a_feed_that_ends(leverage, shortcash):
    frames = [random_walk(60, seed) for seed in range(3)]
    frames[1].iloc[20:] = np.nan
    frames[2].iloc[40:] = np.nan
    expected = compute_wealth_ratio([frame.dropna() for frame in frames], leverage, shortcash)
    assert compute_wealth_ratio(frames, leverage, shortcash) == pytest.approx(expected)
