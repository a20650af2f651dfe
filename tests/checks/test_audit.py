import inspect
import json

import numpy as np
import pandas as pd
import pytest

import sp_strategy as sp
from sp_strategy.checks.subjects import _is_strategy_class
from sp_strategy.rules.registry import RULES
from tests.markets import planted_market, random_walk

PRICES = random_walk(400)


def require_long_history(prices):
    if len(prices) < 100:
        raise ValueError("too short")
    return prices.close.rolling(100).mean()


def draw_twice(prices):
    random = np.random.default_rng(1)
    return pd.DataFrame({name: prices.close + random.normal(size=len(prices)) for name in "ab"})


def overwrite_input(prices):
    prices["close"] = prices.close.pct_change()
    return prices


LEAKY = {
    "negative shift": (lambda p: p.close.shift(-1), 0),
    "tomorrow's vote": (lambda p: p.close.shift(-1) > p.close, 0),
    "tomorrow's fall, in words": (lambda p: np.where(p.close.shift(-1) < p.open.shift(-1), "sell", "buy"), 0),
    "shift with rows dropped": (lambda p: p.volume.shift(-5).dropna(), 0),
    "shift after a warm-up": (lambda p: p.close.rolling(200).mean().shift(-1), 198),
    "centred window": (lambda p: p.close.rolling(21, center=True).mean(), 10),
    "whole-sample mean": (lambda p: p.close - p.close.mean(), 0),
    "whole-sample rank": (lambda p: p.close.pct_change().rank(pct=True), 1),
    "whole-sample maximum": (lambda p: p.close / p.close.max(), 0),
    "backfilled warm-up": (lambda p: p.close.rolling(3).mean().bfill(), 0),
    "backfilled weeks": (lambda p: p.close.where(p.index.day_of_week == 0).bfill(), 1),
    "a month's last close all month": (lambda p: p.close.resample("MS").last(), 0),
    "the data's length": (lambda p: p.close.ewm(alpha=len(p) ** -0.5).mean(), 1),
    "leak under noise": (lambda p: draw_twice(p).b + p.close.shift(-1), 0),
}
CAUSAL = {
    "rolling": lambda p: p.close / p.close.rolling(50).mean(),
    "expanding rank": lambda p: p.close.expanding().rank(pct=True),
    "rows dropped": lambda p: p.close.pct_change(20).dropna(),
    "refuses short data": require_long_history,
    "zero until warm": lambda p: p.close.diff() if len(p) > 100 else pd.Series(0.0, p.index),
    "weekly": lambda p: p.close.resample("W").last(),
    "seeded": lambda p: np.random.default_rng(0).normal(size=len(p)),
    "seeded twice": draw_twice,
    "global generator": lambda p: p.close + np.random.normal(size=len(p)),
    "rounding": lambda p: np.fft.irfft(np.fft.rfft(p.close, 2 * len(p)))[: len(p)],
    "words": lambda p: (p.close.diff() > 0).map({True: "buy", False: "sell"}),
    "overwrites its input": overwrite_input,
}


@pytest.mark.parametrize("name", LEAKY)
def test_names_the_first_bar_of_each_leak(name):
    function, bar = LEAKY[name]
    result = sp.audit(function, PRICES, probes=10)
    assert not result.passed and result.bar == PRICES.index[bar]


@pytest.mark.parametrize("name", CAUSAL)
def test_passes_causal_code(name):
    assert sp.audit(CAUSAL[name], PRICES, probes=10).passed


def test_names_only_the_columns_that_leak_earliest_first():
    def signals(p):
        return {"ok": p.close.diff(), "late": p.close.diff(100).shift(-1), "early": p.close.diff(7).shift(-1)}

    result = sp.audit(signals, PRICES, probes=5)
    assert result.leaks["bar"].to_dict() == {"early": PRICES.index[6], "late": PRICES.index[99]}
    assert result.column == "early" and "'early' at bar 2001-01-09" in str(result)


def test_finds_a_backfill_of_one_gap_in_the_data():
    prices = PRICES.assign(volume=PRICES.volume.mask(np.arange(400) == 217))
    assert sp.audit(lambda p: p.volume.bfill(), prices, probes=3).bar == PRICES.index[217]


def test_screens_data_that_reruns_cannot_reach():
    ahead = PRICES.close.pct_change().shift(-1).to_frame("ahead")
    for subject in (lambda p: ahead.loc[p.index], sp.SignalExperts(ahead)):
        result = sp.audit(subject, PRICES, probes=3)
        assert (result.passed, result.column, result.bar) == (False, "ahead", None)


@pytest.mark.parametrize("fill", ["open", "close"])
def test_passes_every_built_in_causal_panel(fill):
    prices, signals = planted_market(400)
    votes = (signals > 0).astype(int)
    ballots = votes.rename_axis("round").reset_index().melt("round", var_name="expert", value_name="vote")
    panels = [
        sp.MarketExperts,
        sp.MarketExperts(half_life=50),
        sp.SignalExperts(signals.iloc[::5]),
        sp.SignalExperts(votes, face_value=True),
        sp.RecordedExperts(ballots),
    ]
    assert all(sp.audit(panel, prices, fill=fill, probes=3).passed for panel in panels)


def test_catches_the_simulated_experts():
    assert sp.audit(sp.SimulatedExperts(n_experts=9), PRICES, probes=3).bar == PRICES.index[0]


def test_passes_every_built_in_rule():
    names = [*RULES, "majority:randomized=true"]
    assert [name for name in names if not sp.audit(name, PRICES.iloc[:100], probes=2).passed] == []


def test_catches_a_rule_that_reads_its_own_rounds_outcome():
    class Peeks(sp.Rule):
        def advance(self, block, outcome, weights=None):
            return np.nan_to_num(2 * outcome - 1)

    result = sp.audit(Peeks, PRICES, probes=3)
    assert (result.column, result.bar) == ("score", PRICES.index[0])


@pytest.mark.parametrize(
    ("subject", "message"),
    [
        (lambda p: np.random.default_rng().normal(size=len(p)), "seed its randomness"),
        (lambda p: p["Close"], "KeyError"),
        (lambda p: None, "returned a NoneType"),
        (lambda p: p.close.to_numpy()[5:], "cannot be matched"),
        (lambda p: p.close.rolling(1000).mean(), "no values"),
        (PRICES, "cannot be rerun"),
        ("mine.py", "mine.py:name"),
    ],
)
def test_refuses_what_it_cannot_judge(subject, message):
    with pytest.raises(sp.InputError, match=message):
        sp.audit(subject, PRICES)


def test_the_command_exits_1_on_a_leak(cli, tmp_path):
    code, prices = tmp_path / "audited_signals.py", tmp_path / "prices.csv"
    code.write_text("def good(p): print('hello'); return p.close.diff()\ndef bad(p): return p.shift(-1)\n")
    PRICES.to_csv(prices)
    good = cli("audit", f"{code}:good", prices, "--probes", 3)
    assert good.status == 0 and good.out.startswith("No look-ahead")
    bad = cli("audit", f"{code}:bad", prices, "--probes", 3, "--format", "json")
    document = json.loads(bad.out)
    assert (bad.status, document["bar"], len(document["results"])) == (1, "2001-01-01", 5)
    assert cli("audit", f"{code}:god", prices).status == 2


class PeeksLate(sp.Rule):
    """Only from its 2,500th round on."""

    def start(self, n_experts):
        self.outcome_count = 0

    def advance(self, block, outcome, weights=None):
        first, self.outcome_count = (
            self.outcome_count,
            self.outcome_count + np.count_nonzero(~np.isnan(outcome)),
        )
        return np.where(first + np.arange(len(outcome)) > 2500, np.nan_to_num(outcome, nan=0.5), 0.5)


def test_long_data_is_cleared_in_one_pass_and_a_late_leak_is_still_caught(monkeypatch):
    prices = random_walk(3000)
    assert sp.audit(PeeksLate(), prices).bar == prices.index[2501]
    monkeypatch.delattr("sp_strategy.checks.reruns.Reruns.probe")
    assert sp.audit("adaptive", prices).passed and sp.audit(sp.MarketExperts(), prices).passed


UNIVERSE = {name: (1 + seed) * random_walk(120, seed) for seed, name in enumerate("ABCDE")}
UNIVERSE["D"] = UNIVERSE["D"].iloc[40:]
UNIVERSE["E"] = UNIVERSE["E"].iloc[:90]
CLOSES = pd.DataFrame({name: prices.close for name, prices in UNIVERSE.items()})


def rank_momentum(closes):
    return closes.pct_change(10).rank(axis=1, pct=True)


def rank_against_later_closes(closes):
    """Each asset's own column is causal; only the others' are a bar ahead."""
    later_returns = closes.pct_change().shift(-1)
    return {
        name: closes[name].pct_change() - later_returns.drop(columns=name).mean(axis=1) for name in closes
    }


LEAKY_ACROSS_ASSETS = {
    "the others' next move": rank_against_later_closes,
    "tomorrow's rank": lambda closes: closes.pct_change().shift(-1).rank(axis=1),
    "survivors only": lambda closes: closes.loc[:, closes.iloc[-1].notna()].pct_change(),
    "the final number of assets": lambda closes: closes.pct_change().rank(axis=1) / closes.shape[1],
}
CAUSAL_LAYOUTS = {
    "wide": (CLOSES, rank_momentum),
    "dict of signals": (CLOSES, lambda closes: {"rank": rank_momentum(closes), "mean": closes.mean(axis=1)}),
    "long": (CLOSES, lambda closes: rank_momentum(closes).stack().rename("rank").reset_index()),
    "stacked": (CLOSES, lambda closes: rank_momentum(closes).stack()),
    "dict by asset": (UNIVERSE, lambda frames: {name: p.close / p.open for name, p in frames.items()}),
    "one asset at a time": (UNIVERSE, lambda prices: prices["close"].diff().to_numpy()),
    "fields": (UNIVERSE, lambda prices: (prices["close"] / prices["open"]).rank(axis=1)),
}


@pytest.mark.parametrize("name", LEAKY_ACROSS_ASSETS)
def test_catches_a_leak_across_assets(name):
    result = sp.audit(LEAKY_ACROSS_ASSETS[name], CLOSES, probes=3)
    assert not result.passed and result.bar is not None


@pytest.mark.parametrize("name", CAUSAL_LAYOUTS)
def test_passes_causal_functions_of_a_ragged_universe(name):
    prices, function = CAUSAL_LAYOUTS[name]
    result = sp.audit(function, prices, probes=3)
    assert result.passed and "in 1 column" not in result.sentence


class ReadsAnotherAsset(sp.LearningExperts):
    names = ("lead",)

    def for_asset(self, name, assets):
        panel = ReadsAnotherAsset()
        panel.later_closes = pd.Series(assets["A"].close, assets["A"].labels()).shift(-(name == "B"))
        return panel

    def signals(self, bars):
        return self.later_closes.reindex(bars.labels()).to_numpy()[:, None]


def test_catches_a_panel_that_reads_another_assets_future():
    prices = {"A": random_walk(2100), "B": random_walk(2100, 1)}
    result = sp.audit(ReadsAnotherAsset(), prices, probes=1)
    assert (result.column, result.bar) == ("lead (signal) of B", PRICES.index[0])


class Ridge:
    def fit(self, features, targets):
        gram = features.T @ features + 100 * np.eye(features.shape[1])
        self.slopes = np.linalg.solve(gram, features.T @ targets)

    def predict(self, features):
        return features @ self.slopes


BUILT_IN_SUBJECTS = {
    "stocks": sp.StockExperts(),
    "mixed": [sp.MarketExperts(), sp.StockExperts()],
    "expected-return": "expected-return",
    "blend": "blend",
    "regressor": sp.Regressor(Ridge, horizon=3, views="all"),
}


@pytest.mark.parametrize("subject", BUILT_IN_SUBJECTS.values(), ids=BUILT_IN_SUBJECTS)
def test_passes_built_in_panels_and_rules_on_a_universe(subject):
    eligible = pd.DataFrame({"ticker": list("ABCDE"), "start": CLOSES.index[[0, 30, 0, 0, 0]], "end": None})
    groups = dict(zip("ABCDE", "xxyyy", strict=True))
    assert sp.audit(subject, UNIVERSE, eligible=eligible, groups=groups, probes=2).passed


def test_the_command_takes_an_estimator(cli, tmp_path):
    PRICES[:150].to_csv(prices := tmp_path / "prices.csv")
    (code := tmp_path / "audited_estimator.py").write_text(f"import numpy as np\n{inspect.getsource(Ridge)}")
    assert cli("audit", f"{code}:Ridge", prices, "--probes", 1).status == 0


def test_the_command_takes_a_universe_and_a_panel(cli, tmp_path):
    closes = pd.DataFrame({f"S{seed}": random_walk(40, seed).close for seed in range(14)})
    closes.to_csv(path := tmp_path / "closes.csv")
    result = cli("audit", "--panel", "stocks", path, "--probes", 1)
    assert result.status == 0 and "12 of the 14 assets" in result.out + result.err


@pytest.mark.parametrize(
    "source", ["def signal(prices:", "import no_such_module", "def signal(prices): raise SystemExit(1)"]
)
def test_code_that_cannot_run_exits_2(source, cli, tmp_path):
    (path := tmp_path / f"broken_{len(source)}.py").write_text(source)
    assert cli("audit", f"{path}:signal").status == 2


def test_a_module_named_like_backtrader_holds_no_strategy():
    rule_class = type("Mine", (sp.Majority,), {"__module__": "backtrader_signals"})
    assert not _is_strategy_class(rule_class)


def test_only_bars_with_a_successful_rerun_are_counted():
    prices = random_walk(12)

    def compute_signal(bars):
        if len(bars) < 11 or not bars["close"].equals(prices["close"][: len(bars)]):
            raise ValueError("unexpected prices")
        return bars["close"]

    assert "each of 1 bar" in str(sp.audit(compute_signal, prices))
