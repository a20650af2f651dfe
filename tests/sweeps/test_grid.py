from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import sp_strategy as sp
from sp_strategy.execution.metrics import METRICS
from sp_strategy.rules.base import BlockRule
from sp_strategy.sweeps import worker
from sp_strategy.sweeps.axes import parse_grid
from tests.markets import planted_market, random_walk
from tests.sweeps.grids import GRID, RULES, Quorum, assert_same_results

PRICES = random_walk(300, seed=3)


def approx_metrics(row):
    """The 0/1 fast path and the general account round differently in the last bits."""
    return pytest.approx([row[name] for name in METRICS], rel=1e-12, abs=1e-13)


def test_every_cell_is_what_compare_gives():
    result = sp.sweep(PRICES, rules=RULES, grid=GRID, start="2001-03", slippage_bps=3)
    assert len(result.table) == (1 + 2 + 2) * 16
    assert not result.table.duplicated(["strategy", *GRID]).any()
    for cell, row in result.table.iterrows():
        rule = row.strategy
        if not np.isnan(row.eta):
            rule += f"{',' if ':' in rule else ':'}eta={row.eta}"
        terms = {key: row[key] for key in ("fill", "fee_bps", "slippage_bps", "band")}
        expected = sp.compare(
            PRICES, sp.MarketExperts(bins=row.bins), rule, start="2001-03", engine="fast", **terms
        )
        assert row[list(METRICS)].tolist() == approx_metrics(expected.table.loc[rule])
        assert result.positions(cell).tolist() == expected.positions[rule].tolist()
    assert not result.table["uses_future"].any()
    assert result.table["wealth_ratio"].nunique() > 40


def test_simulated_cells_carry_their_best_expert_and_share_the_seed_with_randomised_rules():
    grid = {"n_experts": [3, 9], "seed": range(12), "fee_bps": [0, 5]}
    result = sp.sweep(PRICES, sp.SimulatedExperts(skill=0.7), "majority:randomized=true", grid)
    for _, row in result.table.iloc[::5].iterrows():
        experts = sp.SimulatedExperts(skill=0.7, n_experts=row.n_experts, seed=row.seed)
        rule = sp.Majority(randomized=True, seed=row.seed)
        expected = sp.compare(PRICES, experts, rule, fee_bps=row.fee_bps, engine="fast").table
        assert row[list(METRICS)].tolist() == approx_metrics(expected.iloc[0])
        for name in worker.BEST_EXPERT_METRICS:
            assert row[f"best_expert_{name}"] == pytest.approx(expected.loc["best-expert", name], rel=1e-12)
    assert result.table["uses_future"].all()
    assert result.verdict.p_value is None


def test_signal_experts_and_a_users_rule_are_rebuilt_with_their_other_settings():
    prices, signals = planted_market(200, seed=3, shift=0.6)
    experts = sp.SignalExperts(signals, window=30)
    table = sp.sweep(prices, experts, Quorum, {"bins": [2, 5], "share": [0.1, 0.2]}).table
    assert table["wealth_ratio"].nunique() == 4
    for _, row in table.iterrows():
        panel = sp.SignalExperts(signals, window=30, bins=row.bins)
        assert row[list(METRICS)].tolist() == approx_metrics(
            sp.compare(prices, panel, Quorum(row.share), engine="fast").table.iloc[0]
        )


def test_a_plain_class_is_swept_if_it_keeps_its_parameters():
    class Lean(sp.Rule):
        def __init__(self, lean, size=0.5):
            self.lean, self.magnitude = lean, size

        def score(self, ballots):
            return self.lean * self.magnitude

    table = sp.sweep(PRICES, rules=Lean(1), grid={"lean": [-1, 1], "size": [0.5]}).table
    assert table["orders"].tolist() == [0, 1]
    with pytest.raises(sp.InputError, match=r"keep it as self\.size"):
        sp.sweep(PRICES, rules=Lean(1), grid={"lean": [-1, 1]})


def test_no_cell_is_repeated():
    rules = ["weighted-majority:eta=0.1", sp.WeightedMajority(eta=0.2), "boa"]
    grid = {"eta": [0.3, 0.3], "randomized": [False, True], "seed": [1, 2], "fill": ["open", "close"]}
    table = sp.sweep(PRICES[["close"]], rules=rules, grid=grid).table
    assert table["strategy"].tolist() == ["weighted-majority"] * 3 + ["boa"]
    assert table["seed"].tolist() == [pd.NA, 1, 2, pd.NA]


def test_a_key_that_both_own_takes_a_prefix():
    @dataclass
    class Windowed(Quorum):
        window: int = 1

    with pytest.raises(sp.InputError, match=r"write experts\.window or rule\.window"):
        sp.sweep(PRICES, rules=Windowed, grid={"window": [20]})
    prices, signals = planted_market(200, seed=3, shift=0.6)
    grid = {"rule.window": [1, 2], "experts.window": [20, 90]}
    table = sp.sweep(prices, sp.SignalExperts(signals), Windowed(0.2), grid).table
    assert table.groupby("experts.window")["wealth_ratio"].nunique().tolist() == [1, 1]
    assert table["wealth_ratio"].nunique() == 2


@pytest.fixture
def calls(monkeypatch):
    call_names = []
    for owner, name in ((sp.MarketExperts, "cast"), (BlockRule, "advance")):
        method = getattr(owner, name)
        monkeypatch.setattr(
            owner, name, lambda *a, name=name, method=method: call_names.append(name) or method(*a)
        )
    return call_names


def test_ballots_and_scores_are_computed_once(calls):
    sp.sweep(PRICES, rules=RULES, grid=GRID, workers=2)
    assert Counter(calls) == {"cast": 4, "advance": 4 * 5}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"grid": {"fee_bp": [1]}}, "did you mean 'fee_bps'"),
        ({"grid": {"alpha": [0.1]}}, "add fixed-share"),
        ({"grid": {"skill": [0.6]}}, "simulated experts"),
        ({"grid": {"seed": [1, 2]}}, "seed changes nothing"),
        ({"grid": {"eta": []}}, "no values"),
        ({"grid": {"eta": [0.1, 0.9]}}, "eta is 0.9"),
        ({"grid": {"bins": [4, 1]}}, "bins is 1"),
        ({"grid": {"band": [0, -1]}}, "band is -1"),
        ({"grid": {"fee_bps": [0, "x"]}}, "fee_bps is 'x'"),
        ({"grid": {"fill": ["open", "noon"]}}, "unknown fill"),
        ({"grid": {"eta": [0.1], "rule.eta": [0.2]}}, "twice"),
        ({"grid": {"alpha": [0.1]}, "rules": "fixed-share", "benchmark": PRICES}, "write rule.alpha"),
        ({"grid": {"start": ["2001"]}}, "outside the grid"),
        ({"fee_bp": 1}, "did you mean 'fee_bps'"),
        ({"grid": [0.1]}, "give a dict"),
        ({"grid": {"band": range(2000), "fee_bps": range(2000)}}, "limit of 1,000,000 cells"),
        ({"grid": {"band": range(10**12)}}, "limit of 1,000,000 cells"),
        ({"grid": {"fee_bps": np.arange(20_000) / 10}, "select_every": 1}, "picks are past the limit"),
        ({"grid": {"skill": [0.7, 0.5]}, "experts": sp.SimulatedExperts()}, "raise skill"),
        ({"workers": 0}, "workers is 0"),
        ({"select_every": 0}, "select_every is 0"),
        ({"select_by": "sharp"}, "did you mean 'sharpe'"),
    ],
)
def test_bad_input_is_refused_before_any_work(arguments, message, calls, tmp_path):
    with pytest.raises(sp.InputError, match=message):
        sp.sweep(PRICES, out=tmp_path / "out", **arguments)
    assert not calls
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "text", ["eta", "a=1,b=2", "a=3:1", "a=0:1:0", "a=x:y", "a=0:inf", "a=1:2:3:4", "a=0:1e9"]
)
def test_a_badly_written_axis_is_refused(text):
    with pytest.raises(sp.InputError):
        parse_grid([text])


def test_results_depend_on_neither_workers_nor_chunks(monkeypatch):
    arguments = {"rules": RULES, "grid": GRID | {"band": [0, 0.3, 0.8]}, "select_every": 40}
    expected = sp.sweep(PRICES, workers=1, **arguments)
    assert_same_results(expected, sp.sweep(PRICES, workers=5, **arguments))
    for name, value in (("_MAX_CHUNK_COLUMNS", 2), ("_MIN_CHUNK_COUNT", 1)):
        with monkeypatch.context() as patch:
            patch.setattr(f"sp_strategy.sweeps.plan.{name}", value)
            assert_same_results(expected, sp.sweep(PRICES, **arguments), exactly=False)


def test_sizings_portfolios_schedules_and_rates_are_keys(tmp_path):
    stocks = {name: random_walk(200, seed) for seed, name in enumerate("abcd")}
    axis_texts = [
        "sizing=all-in,scaled:volatility=0.1,max_leverage=2",
        "portfolio=equal,top",
        "portfolio.n=1,2",
    ]
    grid = parse_grid([*axis_texts, "rebalance=1,weekly", "cash-rate=0,0.03"])
    result = sp.sweep(stocks, rules="expected-return", grid=grid, select_every=60, out=tmp_path)
    assert (
        len(result.table) == result.verdict.tried == 24
        and "Choosing as you go" in (tmp_path / "sweep.html").read_text()
    )
    for _, row in result.table[::5].iterrows():
        portfolio = "equal" if row.portfolio == "equal" else f"top:n={row['portfolio.n']}"
        expected = sp.compare(
            stocks, rules=row.strategy, portfolio=portfolio, **row[["sizing", "rebalance", "cash_rate"]]
        )
        shared = expected.table.columns.intersection(row.index)
        np.testing.assert_allclose(
            row[shared].astype(float), expected.table.iloc[0][shared].astype(float), rtol=1e-8
        )
    again = sp.sweep(stocks, rules="expected-return", grid=grid, select_every=60, out=tmp_path)
    assert again.resumed == 24 and again.walk_forward.equals(result.walk_forward)


def test_a_key_in_two_spellings_is_refused():
    with pytest.raises(sp.InputError, match="sets fee_bps twice"):
        sp.sweep(random_walk(), grid={"fee-bps": [1], "fee_bps": [2]})


def test_a_range_may_follow_a_named_value():
    assert parse_grid(["rebalance=monthly,1:3"]) == {"rebalance": ["monthly", 1, 2, 3]}
