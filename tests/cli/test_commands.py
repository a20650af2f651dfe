import io
import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import sp_strategy as sp
from sp_strategy.rules.registry import DEFAULT_RULES, RULES
from tests.markets import planted_market, random_walk

FIELDS = {"strategy", "rounds", "mistakes", "accuracy", "uses_future"}
PRICE_FIELDS = FIELDS | {"wealth_ratio", "sharpe", "max_drawdown", "orders"}


@pytest.fixture(autouse=True)
def input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    prices, signals = planted_market(200, shift=0.3)
    prices.to_csv("prices.csv")
    prices[:2].to_csv("two.csv")
    signals.to_csv("signals.csv")
    votes = (
        (signals > 0)
        .astype(int)
        .rename_axis(index="round", columns="expert")
        .stack()
        .rename("vote")
        .reset_index()
    )
    votes["outcome"] = votes["round"].map(1 * (prices["close"].diff().shift(-1) > 0))
    votes.to_csv("ballots.csv", index=False)
    wide = pd.DataFrame(
        {name: random_walk(200, seed)["close"] for seed, name in enumerate(["AAA", "BBB", "=CCC"])}
    )
    wide.to_csv("wide.csv")


def parse_rows(completed):
    assert completed.status == 0, completed.err
    return {row["strategy"]: row for row in json.loads(completed.out)["results"]}


def test_paper_is_labelled_repeatable_and_draws_three_figures(cli, tmp_path):
    first, again, other = cli("paper", "--out", "out"), cli("paper"), cli("paper", "--seed", 1)
    assert first.out == again.out != other.out
    assert first.out.startswith("SIMULATION")
    assert len(list(tmp_path.glob("out/figure*.png"))) == 3
    assert all("uses_future" in pd.read_csv(path) for path in tmp_path.glob("out/*.csv"))


def test_paper_with_a_table_of_ones_own(cli, tmp_path):
    (tmp_path / "table.csv").write_text("action;low;high\nup;0,1;0,4\ndown;0,3;0,2\n")
    document = json.loads(cli("paper", "--table", "table.csv", "--days", 100, "--format", "json").out)
    assert (document["kappa"], document["supportive"]) == (pytest.approx(0.3), True)
    np.testing.assert_allclose(document["settings"]["table"], [[0.3, 0.2], [0.1, 0.4]])


@pytest.mark.parametrize(
    "arguments",
    [
        "paper --runs 3 --days 100",
        "paper wide.csv",
        "paper wide.csv --actions 3 --runs 2",
        "compare prices.csv",
        "compare prices.csv --signals signals.csv --experts bins=3,half_life=50",
        "compare prices.csv --start 2001-03-01 --timing-test",
        "compare prices.csv --ballots ballots.csv --engine fast",
        "compare wide.csv --signals signals.csv",
        "compare wide.csv --portfolio best",
        "signal prices.csv",
    ],
)
def test_every_format_carries_the_same_rows(cli, arguments):
    rows = parse_rows(cli(*arguments.split(), "--format", "json"))
    assert all(row.keys() >= PRICE_FIELDS for row in rows.values())
    table = pd.read_csv(io.StringIO(cli(*arguments.split(), "--format", "csv").out))
    assert table["wealth_ratio"].tolist() == pytest.approx([row["wealth_ratio"] for row in rows.values()])
    text = cli(*arguments.split()).out
    assert all(name in text for name in rows)


def test_compare_matches_the_library_and_ends_with_the_verdict(cli):
    arguments = ["compare", "prices.csv", "--signals", "signals.csv", "--fill", "close", "--fee-bps", 5]
    expected = sp.compare("prices.csv", sp.SignalExperts("signals.csv"), fill="close", fee_bps=5)
    rows = parse_rows(cli(*arguments, "--format", "json"))
    assert list(rows) == [*DEFAULT_RULES, "best-expert", "buy-and-hold"]
    assert [row["wealth_ratio"] for row in rows.values()] == expected.table["wealth_ratio"].tolist()
    assert cli(*arguments).out.splitlines()[-1] == expected.verdict.sentence


def test_the_bundles_quirks_are_noted(cli):
    notes = cli("compare", "--engine", "fast").err
    assert "no dividends" in notes
    assert "40% of opens repeat the previous close" in notes


def test_rules_keep_their_names_as_written_and_those_without_input_are_left_out(cli):
    rows = parse_rows(
        cli("aggregate", "ballots.csv", "--rule", "all", "--rule", "fixed-share:eta=0.25", "--format", "json")
    )
    votes_only = [name for name, kind in RULES.items() if not kind.needs]
    assert list(rows) == [*votes_only, "fixed-share:eta=0.25", "best-expert"]
    assert all(row.keys() >= FIELDS for row in rows.values())


def test_aggregate_writes_scores(cli):
    assert cli("aggregate", "ballots.csv", "--out", "out").status == 0
    scores = pd.read_csv("out/scores.csv")
    assert list(scores) == ["round", "majority", "weighted-majority", "adaptive"]
    np.testing.assert_allclose(scores["adaptive"], sp.aggregate("ballots.csv")["score"])


def test_a_poll_with_no_outcome_shows_each_rules_answer(cli, tmp_path):
    (tmp_path / "poll.csv").write_text(
        "round,expert,vote,prediction\n1,a,Philadelphia,0.9\n1,b,Philadelphia,0.8\n1,c,Harrisburg,0.2\n1,d,Pittsburgh,0.4\n"
        "1,e,Harrisburg,0.3\n1,f,Philadelphia,0.9\n"
    )
    answers = dict(line.split() for line in cli("aggregate", "poll.csv").out.splitlines()[2:])
    assert (answers["majority"], answers["surprisingly-popular"]) == ("Philadelphia", "Harrisburg")


def test_a_users_rule_works_from_its_file(cli, tmp_path):
    (tmp_path / "contrary.py").write_text(
        "import sp_strategy as sp\n"
        "class Contrary(sp.Majority):\n"
        "    def score(self, ballots): return -super().score(ballots)\n"
    )
    rules = ["--rule", "contrary.py:Contrary", "--rule", "majority"]
    assert cli("aggregate", "ballots.csv", *rules, "--out", "out").status == 0
    scores = pd.read_csv("out/scores.csv")
    np.testing.assert_allclose(scores["contrary"], -scores["majority"])


def test_signals_with_a_ticker_column_and_names_that_stay_text(cli):
    signals = pd.read_csv("signals.csv")
    pd.concat([signals.assign(ticker=name) for name in ("AAA", "=CCC")]).to_csv("long.csv", index=False)
    completed = cli("compare", "wide.csv", "--signals", "long.csv", "--out", "out")
    assert "BBB is left out" in completed.err
    assert set(pd.read_csv("out/stocks.csv")["stock"]) == {"AAA", "'=CCC"}


def test_panels_repeat_and_mix_and_column_options_reach_their_files(cli):
    signals = pd.read_csv("signals.csv", index_col=0, parse_dates=True)
    signals[["s0", "s1"]].to_csv("first.csv")
    wide = signals[["s2", "s3", "s4"]].set_axis(["AAA", "BBB", "=CCC"], axis=1)
    wide.to_csv("factor.csv")
    options = "--panel stocks --panel market --signals first.csv --signals factor.csv --experts bins=3"
    options += " --direction s1=-1 --direction factor=1 --rule expected-return --portfolio top:n=1"
    experts = [
        sp.StockExperts(bins=3),
        sp.MarketExperts(bins=3),
        sp.SignalExperts("first.csv", bins=3, direction={"s1": -1}),
        sp.SignalExperts({"factor": wide}, bins=3, direction=1),
    ]
    expected = sp.compare("wide.csv", experts, "expected-return", portfolio="top:n=1").table["wealth_ratio"]
    rows = parse_rows(cli("compare", "wide.csv", *options.split(), "--format", "json"))
    assert [row["wealth_ratio"] for row in rows.values()] == pytest.approx(expected.tolist())


def test_the_universes_options_match_the_library(cli, tmp_path):
    (tmp_path / "members.csv").write_text(
        "ticker,start,end\nAAA,01/01/2001,\nBBB,01/01/2001,02/07/2001\n=CCC,01/03/2001,\n"
    )
    (tmp_path / "groups.csv").write_text("ticker,sector,size\nAAA,x,big\nBBB,x,small\n=CCC,y,small\n")
    (tmp_path / "rates.csv").write_text("date,bill,bond\n2000-12-29,0.25,6\n")
    options = (
        "--eligible members.csv --read eligible.dayfirst=true --groups groups.csv "
        "--read groups.group_column=size "
        "--cash-rate rates.csv --read rates.rate_column=bill --read rates.percent=true --benchmark AAA "
        "--fee-bps 1 --fee-bps small=30 --slippage-bps AAA=4,BBB=9 --min-trade 0.02 --rebalance month-end "
        "--portfolio equal --rule majority"
    )
    expected = sp.compare(
        "wide.csv",
        rules="majority",
        eligible=sp.load_membership("members.csv", dayfirst=True),
        groups={"AAA": "big", "BBB": "small", "=CCC": "small"},
        cash_rate=0.0025,
        benchmark=sp.load_universe("wide.csv")["AAA"],
        fee_bps={"*": 1, "small": 30},
        slippage_bps={"AAA": 4, "BBB": 9},
        min_trade=0.02,
        rebalance="month-end",
        portfolio="equal",
    ).table
    rows = parse_rows(cli("compare", "wide.csv", *options.split(), "--format", "json"))
    for column in ("wealth_ratio", "sharpe", "beta"):
        assert [row[column] for row in rows.values()] == pytest.approx(expected[column].tolist())


def test_rows_after_the_end_are_not_validated(cli, tmp_path):
    arguments = ["compare", "prices.csv", "--end", "2001-06", "--rule", "majority", "--engine", "fast"]
    expected = cli(*arguments)
    with (tmp_path / "prices.csv").open("a") as file:
        file.write("2002-01-02,1,1,1,-5,1\n")
    assert (expected.status, cli(*arguments).out) == (0, expected.out)


def test_rules_lists_them_all(cli):
    assert list(parse_rows(cli("rules", "--format", "json"))) == list(RULES)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("paper --skill 0.5", "raise skill above 0.524"),
        ("paper --skill 1.2", "above 0 and below 1"),
        ("paper --n-experts 0", "from 1 to 10,000"),
        ("paper --n-signals 1", "n_signals is 1"),
        ("paper --noise -1", "noise is -1"),
        ("paper --noise nan", "noise is nan"),
        ("paper --days 1", "at least 3"),
        ("paper --days 9000", "only 5,031 bars"),
        ("paper --runs 0", "runs is 0"),
        ("paper --seed -1", "seed is -1"),
        ("paper --actions 3", "3 actions need as many assets"),
        ("paper two.csv", "use more days"),
        ("compare two.csv", "give more data"),
        ("compare missing.csv", "missing.csv"),
        ("compare --rule majorty", "did you mean 'majority'"),
        ("compare --rule weighted-majority:eta=2", "from 0 to 0.5"),
        ("compare --rule weighted-majority:etta=0.1", "did you mean 'eta'"),
        ("compare --fee-bps -1", "fee_bps is -1"),
        ("compare --fee-bps lots", "--fee-bps"),
        ("compare --start 2030-01-01", "set start and end within"),
        ("compare --start 01/02/2003", "such as 2020-01-31"),
        ("compare --fee-bps SPY=3", "unknown asset or group"),
        ("compare --panel bonds", "--panel"),
        ("compare --read sectors.sheet=1", "kind of file"),
        (
            "compare prices.csv --signals signals.csv --signals wide.csv --lag s99=1D",
            "unknown column in --lag",
        ),
        ("compare --experts bin=3", "did you mean 'bins'"),
        ("compare --face-value all", "add --signals"),
        ("compare prices.csv --read dayfrist=true", "dayfirst"),
        ("compare prices.csv --ballots ballots.csv --rule surprisingly-popular", "needs prediction"),
        ("compare prices.csv --out prices.csv/x", "prices.csv"),
        ("nonsense", "No such command"),
    ],
)
def test_bad_input_exits_2_with_one_line(cli, arguments, message):
    completed = cli(*arguments.split())
    assert (completed.status, completed.out) == (2, "")
    assert len(completed.err.splitlines()) == 1
    assert message in completed.err


def test_compiling_is_announced_once(tmp_path):
    command = [sys.executable, "-m", "sp_strategy", "aggregate", "ballots.csv"]
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    cold, warm = (
        subprocess.run(command, env=environment, capture_output=True, text=True, check=True) for _ in range(2)
    )
    assert (cold.stderr.count("Compiling"), warm.stderr.count("Compiling")) == (1, 0)
