"""No command replaces a user's file, or disturbs the program around it."""

import os
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import numpy as np
import pandas as pd
import pytest

import sp_strategy as sp
from sp_strategy.output.output_directory import check_replaceable
from tests.markets import random_walk

PRICES = random_walk(80)
COMMANDS = {
    "compare": ["compare", "one.csv", "--engine", "fast", "--rule", "majority"],
    "stocks": ["compare", "many.csv", "--rule", "majority"],
    "paper": ["paper", "one.csv", "--engine", "fast", "--n-experts", "5", "--skill", "0.7"],
    "aggregate": ["aggregate", "poll.csv"],
    "sweep": ["sweep", "one.csv", "--rule", "majority"],
}


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    PRICES.to_csv("one.csv")
    pd.DataFrame({"A": PRICES["close"], "B": PRICES["open"]}).to_csv("many.csv")
    pd.DataFrame({"round": [1, 2], "expert": "a", "vote": 1, "outcome": 1}).to_csv("poll.csv", index=False)


@pytest.mark.parametrize("command", COMMANDS)
def test_only_our_own_results_are_replaced(cli, tmp_path, command):
    for _ in range(2):
        assert cli(*COMMANDS[command], "--out", "out").status == 0
    results = {path: path.read_bytes() for path in (tmp_path / "out").glob("[!.]*.*")}
    for path, content in results.items():
        path.write_text(PRICES.to_csv())
        with pytest.raises(sp.InputError, match="not one of our results"):
            check_replaceable("out", [path.name])
        path.write_bytes(content)
    path.write_text("mine")
    assert cli(*COMMANDS[command], "--out", "out").status == 2
    assert {path: path.read_bytes() for path in results} == results | {path: b"mine"}


def test_an_input_is_never_replaced(cli, tmp_path):
    before = (tmp_path / "many.csv").rename("stocks.csv").read_bytes()
    assert cli("compare", "stocks.csv", "--out", ".").status == 2
    assert (tmp_path / "stocks.csv").read_bytes() == before and not (tmp_path / "results.csv").exists()
    cli(*COMMANDS["compare"], "--out", "out")
    assert "is an input" in cli("compare", "out/wealth.csv", "--out", "out").err


def test_a_second_sweep_into_one_directory_is_refused():
    started, may_finish = Event(), Event()

    class Slow(sp.Rule):
        def score(self, ballots):
            started.set()
            may_finish.wait(30)
            return 1.0

    with ThreadPoolExecutor() as pool:
        first = pool.submit(sp.sweep, PRICES, rules=Slow, out="out")
        assert started.wait(30)
        with pytest.raises(sp.InputError, match="another sweep is running"):
            sp.sweep(PRICES, rules="majority", out="out")
        may_finish.set()
    assert pd.read_csv("out/sweep.csv")["strategy"].tolist() == first.result().table["strategy"].tolist()


def test_names_in_other_scripts_can_be_told_apart():
    signals = pd.DataFrame(np.random.default_rng(0).random((80, 2)), PRICES.index, ["动量", "换手率"])
    with warnings.catch_warnings(action="error", category=UserWarning):
        page = sp.compare(PRICES, sp.SignalExperts(signals), engine="fast").save("out")
    assert all(name in page.read_text(encoding="utf-8") for name in signals)


def test_users_jitclass_works_and_no_cache_directory_is_needed():
    code = """
from numba.core import caching
caching.CacheImpl._locator_classes = []  # as where no directory is writable
import numba, numba.experimental, sp_strategy as sp
@numba.experimental.jitclass([("x", numba.int64)])
class Box:
    def __init__(self):
        self.x = 7
print(sp.Majority().fresh(1).score(sp.Reports(sp.sample_prices()["close"].to_numpy()[:1] * 0 + 1)), Box().x)
"""
    completed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, env=os.environ)
    assert completed.stdout == "1.0 7\n", completed.stderr
