import copy
import multiprocessing
import pickle

import backtrader as bt
import numpy as np
import pytest

import sp_strategy as sp
from tests.markets import random_walk

PRICES = random_walk(200)
RULES = ["expected-return", "surprisingly-popular", sp.WeightedMajority(eta=0.2)]


def create_cerebro(create_feed=sp.feed, **settings):
    cerebro = bt.Cerebro(**settings)
    cerebro.adddata(create_feed(PRICES))
    cerebro.addanalyzer(sp.WealthRatio, _name="wealth")
    return cerebro


def get_wealth_ratios(runs):
    return [run.analyzers.wealth.get_analysis()["wealth_ratio"] for (run,) in runs]


@pytest.mark.filterwarnings("ignore:This process:DeprecationWarning")
@pytest.mark.parametrize(("maxcpus", "optreturn"), [(1, True), (2, True), (2, False)])
def test_optstrategy_equals_compare(maxcpus, optreturn, monkeypatch):
    # Forked workers skip the imports, and still exchange pickles. strategies/optimize.py uses the default.
    monkeypatch.setattr(multiprocessing, "Pool", multiprocessing.get_context("fork").Pool)
    signals = sp.SignalExperts(PRICES.assign(noise=np.random.default_rng(0).normal(size=200)))
    expected = sp.compare(PRICES, signals, RULES, fee_bps=0, engine="fast").table[:3]
    cerebro = create_cerebro(maxcpus=maxcpus, optreturn=optreturn)
    cerebro.addanalyzer(sp.Mistakes, _name="mistakes")
    cerebro.optstrategy(sp.VotingStrategy, experts=signals, rule=RULES)
    runs = cerebro.run()
    assert get_wealth_ratios(runs) == pytest.approx(list(expected["wealth_ratio"]))
    assert [run.analyzers.mistakes.get_analysis()["mistakes"] for (run,) in runs] == list(
        expected["mistakes"]
    )


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda cerebro: pickle.loads(pickle.dumps(cerebro))])
def test_a_cerebro_and_its_copy_both_keep_their_strategies(duplicate):
    cerebro = create_cerebro(lambda prices: bt.feeds.PandasData(dataname=prices), maxcpus=1)
    cerebro.optstrategy(bt.strategies.MA_CrossOver, fast=[3, 8])
    duplicated = duplicate(cerebro)
    duplicated.adddata(sp.feed(PRICES))
    wealth_ratios = get_wealth_ratios(cerebro.run())
    assert len(set(wealth_ratios)) == 2
    assert get_wealth_ratios(duplicated.run()) == wealth_ratios
