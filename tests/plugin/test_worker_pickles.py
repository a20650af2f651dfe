"""Users' backtrader classes work in a process that lacks their file, as a Dask worker may."""

import sys

import pytest

import sp_strategy as sp
from sp_strategy.core.user_code import load_object
from sp_strategy.sweeps.pools import LOOPBACK
from tests.markets import random_walk

USER_FILE = """
import backtrader as bt

class Gap(bt.Indicator):
    lines = ("gap", "twice")
    params = {"period": 9}

    def __init__(self):
        self.l.gap = self.data.close - bt.ind.SMA(period=self.p.period)
        self.l.twice = 2 * self.l.gap

class Cross(bt.Strategy):
    params = {"fast": 5}

    def __init__(self):
        self.gap = Gap(period=self.p.fast)

    def next(self):
        self.order_target_percent(target=0.9 * (self.gap.twice[0] > 0))
"""


def test_a_sweep_of_a_strategys_parameter_runs_on_a_cluster(tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr(sys, "path", list(sys.path))
    prices = random_walk(120)
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, **LOOPBACK) as cluster:
        (path := tmp_path / "strategy_not_on_workers.py").write_text(USER_FILE)
        indicators = sp.IndicatorExperts([load_object(f"{path}:Gap")])
        experts = [sp.StrategyExperts(f"{path}:Cross"), indicators]
        result = sp.sweep(
            prices, experts, "majority", {"cross.fast": [3, 20]}, scheduler=cluster.scheduler_address
        )
    expected = [
        sp.compare(
            prices, [sp.StrategyExperts(f"{path}:Cross:fast={fast}"), indicators], "majority", engine="fast"
        ).table.loc["majority", "wealth_ratio"]
        for fast in (3, 20)
    ]
    assert expected[0] != expected[1] and result.verdict.tried == 2
    assert result.table["wealth_ratio"].tolist() == pytest.approx(expected)
