import socket
import sys
from importlib import import_module

import numpy as np
import pytest

import sp_strategy as sp
from sp_strategy.sweeps import serialization
from sp_strategy.sweeps.pools import LOOPBACK
from tests.execution.universes import create_membership
from tests.markets import planted_market, ragged_stocks, random_walk
from tests.sweeps.grids import GRID, RULES, assert_same_results

PRICES, SIGNALS = planted_market(200, seed=3, shift=0.6)
RULE_FILE = """
import numpy as np
import sp_strategy as sp

class Contrary(sp.Rule):
    def __init__(self, eta=0.0):
        self.eta = eta

    def score(self, ballots):
        return (1 - 2 * np.nanmean(ballots.vote)) * (1 - self.eta) + self.eta
"""


ESTIMATOR_FILE = """
import numpy as np
import penalty_not_on_workers

class Ridge:
    def fit(self, X, y):
        self.slopes = np.linalg.solve(X.T @ X + penalty_not_on_workers.get_penalty(X), X.T @ y)

    def predict(self, X):
        return X @ self.slopes
"""
PENALTY_FILE = "import numpy as np\ndef get_penalty(X): return 10 * np.eye(X.shape[1])"


@pytest.fixture(scope="module")
def cluster():
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **LOOPBACK) as cluster:
        yield cluster


@pytest.fixture(autouse=True)
def restore_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


def test_a_cluster_gives_the_same_results_with_a_rule_whose_file_it_lacks(cluster, tmp_path):
    (tmp_path / "rule_not_on_workers.py").write_text(RULE_FILE)
    rules = [*RULES, f"{tmp_path}/rule_not_on_workers.py:Contrary"]
    arguments = PRICES, sp.SignalExperts(SIGNALS), rules, GRID
    expected = sp.sweep(*arguments, select_every=50)
    assert_same_results(sp.sweep(*arguments, select_every=50, scheduler=cluster.scheduler_address), expected)
    with cluster.get_client() as client:
        stocks = ragged_stocks(0, 120, 3)
        settings = {"grid": {"short": [False, True]}, "select_every": 50}
        assert_same_results(sp.sweep(stocks, scheduler=client, **settings), sp.sweep(stocks, **settings))
        assert sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) > 16
        with pytest.raises(sp.InputError, match="no expert voted"):
            sp.sweep(PRICES.iloc[:5], scheduler=client)
        assert client.status == "running"


def test_membership_a_regressor_and_optimal_do_not_depend_on_the_split(cluster, tmp_path, monkeypatch):
    (tmp_path / "estimator_not_on_workers.py").write_text(ESTIMATOR_FILE)
    (tmp_path / "penalty_not_on_workers.py").write_text(PENALTY_FILE)
    prices = {f"S{seed}": random_walk(150, seed) for seed in range(6)}
    options = {
        "rules": f"{tmp_path}/estimator_not_on_workers.py:Ridge",
        "eligible": create_membership(list(prices), prices["S0"].index, np.random.default_rng(0)),
        "portfolio": "optimal",
        "short": True,
        "rebalance": 2,
    }
    grid = {"horizon": [1, 3], "portfolio.volatility": [0.05, 0.1], "fee_bps": [1, 5]}
    expected = sp.sweep(prices, grid=grid, select_every=35, workers=1, **options)
    assert expected.table["wealth_ratio"].nunique() == 8
    comparison = sp.compare(prices, fee_bps=1, **options)
    assert expected.table["wealth_ratio"][2] == comparison.table["wealth_ratio"].iloc[0]
    assert expected.positions(2).equals(comparison.positions[comparison.featured])
    monkeypatch.setattr("sp_strategy.sweeps.plan._MAX_CHUNK_COLUMNS", 1)
    address = cluster.scheduler_address
    result = sp.sweep(
        prices, grid=grid, select_every=35, scheduler=address, journal=tmp_path / "journal", **options
    )
    assert_same_results(result, expected, exactly=False, detectable_tolerance=1e-6)  # BLAS threads differ
    assert len(sp.read_journal(tmp_path / "journal")) == 8


def test_an_address_with_no_scheduler_is_refused(monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr("sp_strategy.sweeps.pools.CONNECT_TIMEOUT_SECONDS", 0.2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(sp.InputError, match="no Dask scheduler answers"):
            sp.sweep(PRICES, scheduler=f"tcp://127.0.0.1:{closed.getsockname()[1]}")
    with pytest.raises(sp.InputError, match="tcp://HOST:PORT"):
        sp.sweep(PRICES, scheduler="nonsense://127.0.0.1")


def test_without_dask_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(sp.InputError, match=r"sp-strategy\[cluster\]"):
        sp.sweep(PRICES, scheduler="local")


def test_a_library_outside_site_packages_is_pickled_by_reference(tmp_path, monkeypatch):
    (tmp_path / "elsewhere-1.0.dist-info").mkdir()
    (tmp_path / "elsewhere.py").write_text("def get_one(): return 1")
    monkeypatch.setattr(sys, "path", [*sys.path, str(tmp_path)])
    function = import_module("elsewhere").get_one
    assert serialization._find_user_module(function, serialization._list_library_directories()) is None
