import numpy as np
import pytest

from sp_strategy.core.ballots import OPTIONAL_REPORTS, Reports
from sp_strategy.core.errors import InputError
from sp_strategy.rules.hedging import AdaHedge, FixedShare
from sp_strategy.rules.majority import Majority, WeightedMajority
from sp_strategy.rules.registry import DEFAULT_RULE, PAPER_RULES, RULES, as_rule, get_rule_label, select_rules


def test_names():
    assert " ".join(RULES) == (
        "majority weighted-majority confident-majority weighted-confident-majority surprisingly-popular "
        "weighted-surprisingly-popular fixed-share ml-poly boa adahedge surprisingly-confident "
        "minimal-pivoting meta-probability knowledge-weighted pooled-evidence adaptive expected-return blend"
    )
    assert DEFAULT_RULE == "expected-return"
    assert len({kind.__doc__.splitlines()[0] for kind in RULES.values()}) == len(RULES)


@pytest.mark.parametrize("kind", RULES.values())
def test_a_subclass_has_its_own_name(kind):
    assert type("MyRSIRule", (kind,), {})().name == "my-rsi-rule"


def test_a_subclass_can_change_the_score():
    class Contrarian(WeightedMajority):
        def score(self, ballots):
            return -super().score(ballots)

    block, outcome = Reports(np.array([[1.0, 0, 0], [1, 0, 0]])), np.ones(2)
    expected = -WeightedMajority().fresh(3).advance(block, outcome)
    assert Contrarian().fresh(3).advance(block, outcome).tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("written", "rule"),
    [
        (" Fixed_Share:eta=1, alpha=0.1 ", FixedShare(eta=1, alpha=0.1)),
        ("majority:randomized=true,seed=3", Majority(randomized=True, seed=3)),
        ("weighted-majority:eta=none", WeightedMajority()),
        (AdaHedge, AdaHedge()),
    ],
)
def test_parsing(written, rule):
    assert as_rule(written) == rule


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ("adaptiv", "did you mean 'adaptive'"),
        ("adaptive:eta=1", "has no parameters"),
        ("fixed-share:alfa=0.1", "did you mean 'alpha'"),
        ("fixed-share:alpha", "key=value"),
        ("fixed-share:alpha=2", "from 0 to 1"),
        ("fixed-share:eta=fast", "give a number"),
        ("weighted-majority:eta=0.9", "from 0 to 0.5"),
        ("weighted-surprisingly-popular:eta=-1", "give a number"),
        ("majority:randomized=maybe", "true or false"),
        ("majority:seed=1.5", "whole number"),
        ("nowhere.py:Rule", "no such Python file"),
        (3, "not a rule"),
        (dict, "not a rule"),
    ],
)
def test_errors_name_the_fix(written, message):
    with pytest.raises(InputError, match=message):
        as_rule(written)


def test_labels():
    assert get_rule_label("ML_Poly") == "ml-poly"
    assert get_rule_label("fixed-share:eta=0.50") == "fixed-share:eta=0.50"
    assert get_rule_label(FixedShare()) == "fixed-share"
    assert get_rule_label(Majority(randomized=True, seed=2)) == "majority:randomized=true,seed=2"


def test_defaults_and_all_leave_out_what_the_ballots_cannot_feed():
    assert list(select_rules(None, OPTIONAL_REPORTS)) == [*PAPER_RULES, "adaptive", "expected-return"]
    assert list(select_rules(None, ())) == ["majority", "weighted-majority", "adaptive", "expected-return"]
    assert list(select_rules("all", OPTIONAL_REPORTS)) == list(RULES)
    assert "pooled-evidence" not in select_rules(["all", "boa"], ["prediction"])


def test_selection_errors():
    with pytest.raises(InputError, match="needs confidence and predicted_probability"):
        select_rules("meta-probability", ["prediction"])
    with pytest.raises(InputError, match="no rule"):
        select_rules([], ())


def test_different_rules_with_one_name_are_both_kept():
    namesake = type("Majority", (Majority,), {})
    assert list(select_rules([Majority(), "majority", namesake()], ())) == ["majority", "majority'"]


def test_a_rule_from_a_file(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    file = tmp_path / "constant_rule.py"
    file.write_text(
        "from sp_strategy import Rule\n"
        "LEVEL = 1\n"
        "class Constant(Rule):\n"
        "    def __init__(self, level):\n"
        "        self.level = level\n"
        "    def score(self, ballots):\n"
        "        return self.level\n"
    )
    assert as_rule(f"{file}:Constant:level=0.25").score(Reports(np.ones(1))) == 0.25
    assert get_rule_label(as_rule(f"{file}:Constant:level=1")) == "constant"
    with pytest.raises(InputError, match="no default for level"):
        as_rule(f"{file}:Constant")
    with pytest.raises(InputError, match="did you mean 'Constant'"):
        as_rule(f"{file}:Konstant")
    with pytest.raises(InputError, match="not a rule"):
        as_rule(f"{file}:LEVEL")


def test_rules_of_one_name_from_two_files_are_both_kept(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    for name in ("first_rules", "second_rules"):
        (tmp_path / f"{name}.py").write_text("from sp_strategy import Rule\nclass Mine(Rule): pass\n")
    first, second = (f"{tmp_path / name}.py:Mine" for name in ("first_rules", "second_rules"))
    assert len(select_rules([first, second, first], ())) == 2
