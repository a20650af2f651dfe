"""`--out` saves a strategy, and `--from` tests and trades that same strategy later."""

import json
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import sp_strategy as sp
from sp_strategy.cli.main import main
from sp_strategy.cli.strategy_file import SavedRun, format_saved_run, load_saved_run
from sp_strategy.studies.follow_up import measure_out_of_sample
from tests.markets import random_walk

PRICES = pd.DataFrame(
    {name: random_walk(160, seed)["close"] for seed, name in enumerate(["A", "B.X", "C", "D"])}
)
SAVED_BAR_COUNT = 130
LAST_BAR = f"{PRICES.index[SAVED_BAR_COUNT - 1]:%Y-%m-%d}"
OPTIONS = "--rule majority --rule adaptive --portfolio top:n=2 --short --fee-bps 7 --rebalance weekly"
STRATEGY_FILE = "run/out/strategy.toml"


@pytest.fixture(scope="module")
def saved_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("saved")
    PRICES[:SAVED_BAR_COUNT].to_csv(directory / "prices.csv")
    arguments = ["compare", str(directory / "prices.csv"), *OPTIONS.split(), "--out", str(directory / "out")]
    assert main(arguments) == 0
    return directory


@pytest.fixture(autouse=True)
def moved_directory(saved_directory, tmp_path, monkeypatch):
    """The saved run and its prices in another directory, with later bars appended."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(saved_directory, "run")
    PRICES.to_csv("run/prices.csv")


def run_json(cli, arguments):
    completed = cli(*arguments.split(), "--format", "json")
    assert completed.status == 0, completed.err
    return json.loads(completed.out)


def test_the_file_holds_the_options_and_where_the_run_ended():
    document = tomllib.loads(Path(STRATEGY_FILE).read_text())
    assert (document["format"], document["last_bar"], document["rule"]) == (1, LAST_BAR, "adaptive")
    assert document["options"].items() >= {"prices": ["../prices.csv"], "short": True, "fill": "open"}.items()
    assert sum(map(abs, document["last_targets"].values())) == pytest.approx(1)


def test_compare_repeats_the_saved_options_and_sets_the_later_bars_apart(cli):
    document = run_json(cli, f"compare --from {STRATEGY_FILE}")
    assert document["results"] == run_json(cli, f"compare run/prices.csv {OPTIONS}")["results"]
    keywords = {"portfolio": "top:n=2", "short": True, "fee_bps": 7, "rebalance": "weekly"}
    wealth = sp.compare(PRICES, rules=["majority", "adaptive"], **keywords).wealth
    record = document["out_of_sample"]
    assert (record["since"], record["bars"], record["changed_options"]) == (LAST_BAR, 30, [])
    returns = [row["return"] for row in record["results"]]
    np.testing.assert_allclose(returns, wealth.iloc[-1] / wealth.loc[LAST_BAR] - 1, atol=1e-12)
    assert "Out of sample, on the 30 bars since" in cli("compare", "--from", "run/out").out
    assert "no bars after" in cli("compare", "--from", STRATEGY_FILE, "--end", LAST_BAR).out


def test_given_options_override_the_saved_ones_and_forfeit_the_out_of_sample_claim(cli):
    document = run_json(cli, f"compare --from {STRATEGY_FILE} --no-short --rule majority --fee-bps 7")
    expected = run_json(
        cli, "compare run/prices.csv --rule majority --portfolio top:n=2 --fee-bps 7 --rebalance weekly"
    )
    assert document["results"] == expected["results"]
    assert document["out_of_sample"]["changed_options"] == ["--rule", "--short"]


def test_signal_trades_the_featured_rule_and_notes_a_revised_history(cli):
    orders = f"--cash 10000 --fractional --as-of {PRICES.index[-1]:%Y-%m-%d}"
    document = run_json(cli, f"signal --from {STRATEGY_FILE} {orders}")
    expected = run_json(cli, f"signal run/prices.csv {OPTIONS.removeprefix('--rule majority')} {orders}")
    assert document == expected and document["orders"]
    revised = PRICES.copy()
    revised.iloc[:SAVED_BAR_COUNT] = PRICES.iloc[:SAVED_BAR_COUNT, ::-1].to_numpy()
    revised.to_csv("run/prices.csv")
    completed = cli("signal", "--from", STRATEGY_FILE, "--format", "csv")
    assert f"no longer gives the saved run's last targets, of {LAST_BAR}" in completed.err


def test_a_sweeps_file_repeats_the_sweep_and_is_not_traded(cli):
    document = run_json(cli, f"sweep --from {STRATEGY_FILE} --grid portfolio.n=1,2 --out swept")
    assert run_json(cli, "sweep --from swept --out swept") == document
    assert "holds a sweep's grid" in cli("signal", "--from", "swept").err


def test_the_saved_date_is_not_overwritten_by_a_run_that_reads_it(cli):
    text = Path(STRATEGY_FILE).read_text()
    assert "is an input" in cli("compare", "--from", STRATEGY_FILE, "--out", "run/out").err
    assert Path(STRATEGY_FILE).read_text() == text


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("portfolio =", "portfolo =", "did you mean 'portfolio'"),
        ("last_bar =", "last_baar =", "did you mean 'last_bar'"),
        ("format = 1", "format = 2", "has format 2"),
        ('fill = "open"', 'fill = "noon"', "strategy.toml: fill"),
        ('fill = "open"', "fill = true", "fill is true"),
        ('fill = "open"', 'fill = ["open"]', "give one value"),
        ('fill = "open"', "fill = open", "line"),
        ("[options]", '[options]\nout = "elsewhere"', "unknown option"),
        (LAST_BAR, "yesterday's", "last_bar is"),
    ],
)
def test_a_bad_key_or_value_gets_one_line(cli, old, new, message):
    Path(STRATEGY_FILE).write_text(Path(STRATEGY_FILE).read_text().replace(old, new))
    completed = cli("compare", "--from", STRATEGY_FILE)
    assert (completed.status, completed.out, completed.err.count("\n")) == (2, "", 1)
    assert message in completed.err


def test_only_paths_are_made_relative(tmp_path):
    options = {
        "signals": ['data/a "b".csv'],
        "rule": ["code/mine.py:Mine:x=1", "regressor:estimator=code/model.py:make", "majority"],
        "grid": ["sizing=all-in,code/size.py:Half"],
        "cash-rate": "rates.csv",
        "benchmark": "BRK.B",
        "start": "2015",
        "read": ["ticker=0700"],
    }
    text = format_saved_run(SavedRun("compare", options), tmp_path / "a/b")
    assert str(tmp_path) not in text
    (tmp_path / "a/b").mkdir(parents=True)
    (tmp_path / "a/b/strategy.toml").write_text(text)
    loaded = load_saved_run(Path("a/b/strategy.toml")).options
    assert json.loads(json.dumps(loaded).replace(f"{tmp_path}/", "")) == options
    assert json.dumps(loaded).count(str(tmp_path)) == 5


def test_out_of_sample_volatility_is_yearly_on_intraday_bars():
    days = pd.bdate_range("2020", periods=50)
    index = pd.DatetimeIndex([day + pd.Timedelta(hours=10 + hour) for day in days for hour in range(6)])
    result = sp.backtest_targets(random_walk(300, index=index), np.ones(300))
    table = measure_out_of_sample(result, str(index[0]), []).table
    np.testing.assert_allclose(table["volatility"], result.table["volatility"], rtol=0.01)
