import json
import os
import subprocess
import sys
import time
from collections import Counter

import numpy as np
import pandas as pd
import pytest

import sp_strategy as sp
from sp_strategy.core.fingerprint import compute_digest
from sp_strategy.rules.hedging import FixedShare
from sp_strategy.sweeps.result import Sweep
from tests.markets import planted_market
from tests.sweeps.grids import Quorum, assert_same_results

PRICES, SIGNALS = planted_market(100, shift=0.6)

# With no `__main__` guard. The rule notes each run, and stalls on one of them if asked to.
SCRIPT = """
import os, time
from dataclasses import dataclass
from pathlib import Path
import numpy as np
import sp_strategy as sp

@dataclass
class Noted(sp.Rule):
    number: int = 0

    def start(self, n_experts):
        if str(self.number) == os.environ.get("STALL") and self.name in {"noted", "or", "another"}:
            time.sleep(60)
        with open("runs", "a") as file:
            file.write(f"{self.number}\\n")

    def score(self, ballots):
        return float(np.nanmean(ballots.vote) - self.number / 10)

arguments = dict(prices=sp.sample_prices().tail(100), rules=Noted, grid={"number": range(10)}, workers=1)
resumed = sp.sweep(out="out", **arguments)
Path("runs").rename("runs-of-both")
print(resumed.resumed, resumed.table.equals(sp.sweep(**arguments).table))
"""


@pytest.fixture
def run_sweep(tmp_path, monkeypatch):
    monkeypatch.setattr(Sweep, "save", lambda *_: None)  # drawing is slow, and tested elsewhere

    def run_sweep(prices=PRICES, signals=SIGNALS, rules="fixed-share", eta=(0.1, 0.2, 0.3), **arguments):
        grid = {"eta": eta, "slippage_bps": [0, 1]}
        arguments = {"select_every": 30, "out": tmp_path, **arguments}
        return sp.sweep(prices, sp.SignalExperts(signals), rules, grid, **arguments)

    return run_sweep


def test_a_killed_sweep_resumes_without_losing_or_repeating_cells(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    command = [sys.executable, "script.py"]
    with subprocess.Popen(command, cwd=tmp_path, env=os.environ | {"STALL": "6"}) as process:
        try:
            while process.poll() is None and len(list(tmp_path.glob("out/*/columns-*"))) < 6:
                time.sleep(0.02)
        finally:
            process.kill()
    assert not (tmp_path / "out/sweep.csv").exists()
    printed = subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, text=True).stdout
    assert printed.split() == ["6", "True"]
    assert Counter((tmp_path / "runs-of-both").read_text().split()) == dict.fromkeys("0123456789", 1)


def test_only_missing_or_damaged_chunks_are_run_again(run_sweep, tmp_path):
    whole = run_sweep()
    first, second, _ = sorted(tmp_path.glob("*/columns-*"))
    first.unlink()
    second.write_bytes(second.read_bytes()[:500])
    again = run_sweep(workers=1)
    assert (whole.resumed, again.resumed, run_sweep(select_by="sharpe", fee_bps=2).resumed) == (0, 2, 6)
    assert_same_results(whole, again)


def test_a_checkpoint_holds_packed_positions(run_sweep, tmp_path):
    result = run_sweep()
    manifest = json.loads((tmp_path / "sweep-checkpoint/manifest.json").read_text())
    assert (manifest["format"], manifest["cells_per_column"]) == (3, 2)
    with np.load(tmp_path / "sweep-checkpoint/columns-2-2.npz") as chunk:
        assert chunk["positions"].shape == (1, 13)
        assert (
            np.unpackbits(chunk["positions"], count=manifest["bars"]).tolist() == result.positions(4).tolist()
        )
        assert chunk["sharpe"].tolist() == result.table["sharpe"][4:].tolist()


def perturb_one_value(frame):
    frame = frame.copy()
    frame.iloc[50, -1] += 1e-9
    return frame


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"prices": perturb_one_value(PRICES)}, "prices"),
        ({"signals": perturb_one_value(SIGNALS)}, "experts"),
        ({"rules": "fixed-share:alpha=0.1"}, "rules"),
        ({"eta": (0.1, 0.25, 0.3)}, "grid"),
        ({"fee_bps": 3}, "grid"),
        ({"start": "2001-02"}, "start"),
    ],
)
def test_different_inputs_are_refused(run_sweep, tmp_path, change, named):
    run_sweep()
    before = {path: path.read_bytes() for path in tmp_path.glob("*/*")}
    with pytest.raises(sp.InputError, match=f"different {named}, so"):
        run_sweep(**change)
    assert {path: path.read_bytes() for path in tmp_path.glob("*/*")} == before


def test_using_a_panel_does_not_change_its_digest():
    ballots = sp.SimulatedExperts(n_experts=3, skill=0.7).ballots([0, 1] * 50)
    for experts in (sp.SignalExperts(SIGNALS), sp.RecordedExperts(ballots), sp.MarketExperts()):
        before = compute_digest(experts)
        sp.sweep(PRICES, experts, "majority")
        assert compute_digest(experts) == before


def test_a_digest_ignores_private_names_and_follows_an_estimators_parameters():
    def compute_rule_digest(attribute, value):
        rule = Quorum()
        setattr(rule, attribute, value)
        return compute_digest(rule)

    assert (
        compute_rule_digest("_level", 1)
        == compute_rule_digest("_renamed", 1)
        != compute_rule_digest("_level", 2)
    )
    ridge = pytest.importorskip("sklearn.linear_model").Ridge
    first, same, other = (compute_digest(sp.Regressor(ridge(alpha))) for alpha in (1, 1, 2))
    assert first == same != other


def test_a_rules_digest_follows_its_code_helpers_and_constants():
    source = (
        "LEVEL = 0.5\ndef lean(votes): return votes.mean()\n"
        "class Mine(Rule):\n    sign = 1\n    def score(self, b): return self.sign * (lean(b.vote) - LEVEL)\n"
    )

    def compute_source_digest(source):
        exec(source, scope := {"Rule": sp.Rule, "__name__": "mine"})
        return compute_digest(scope["Mine"]())

    edits = [("0.5", "0.6"), ("mean", "max"), ("- LEVEL", "+ LEVEL"), ("sign = 1", "sign = -1")]
    assert (
        len(
            {compute_source_digest(source), *(compute_source_digest(source.replace(*edit)) for edit in edits)}
        )
        == 5
    )
    assert compute_source_digest(source) == compute_source_digest(f"# A comment.\nUNUSED = 1\n{source}")
    assert compute_digest(pd.Series([1.0, 2])) != compute_digest(pd.Series([2.0, 1]))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("sweep.csv", "mine", "not from this sweep"),
        ("sweep-checkpoint/notes.txt", "mine", "not from this sweep"),
        ("sweep-checkpoint/manifest.json", "mine", "not a sweep's manifest"),
        ("sweep-checkpoint/manifest.json", '{"format": 4}', "has format 4"),
    ],
)
def test_other_files_are_never_replaced(run_sweep, tmp_path, name, text, message):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text(text)
    with pytest.raises(sp.InputError, match=message):
        run_sweep()
    assert (tmp_path / name).read_text() == text


def test_a_rule_that_fails_at_once_leaves_nothing_behind(run_sweep, tmp_path):
    class Loud(FixedShare):
        def score(self, ballots):
            return 7.0

    with pytest.raises(sp.InputError, match="scored 7"):
        run_sweep(rules=Loud)
    assert not list(tmp_path.iterdir())
