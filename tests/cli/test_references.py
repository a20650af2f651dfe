"""Names and files that stand for users' classes."""

import sys

import pytest

import sp_strategy as sp
from sp_strategy.core.user_code import load_object
from tests.markets import random_walk


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("\ndef signals(prices:\n", "line 2: SyntaxError"),
        ("\n\nimport absent_library\n", "line 3: ModuleNotFoundError"),
        ("1 / 0", "line 1: ZeroDivisionError"),
        ("raise SystemExit(1)", "line 1: SystemExit"),
    ],
)
def test_a_file_that_fails_on_import_gives_one_line(cli, tmp_path, monkeypatch, source, message):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "failing_module.py").write_text(source)
    reference = f"{tmp_path}/failing_module.py:signals"
    with pytest.raises(sp.InputError, match=message):
        load_object(reference)
    completed = cli("audit", reference)
    assert (completed.status, completed.err.count("\n")) == (2, 1)


class NeedsLevel(sp.Majority):
    def __init__(self, level):
        self.level = level


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"rules": NeedsLevel}, "no default for level"),
        ({"rules": "fixed-share:eta=0.1,eta=0.2"}, "sets eta twice"),
        ({"sizing": range}, "not a sizing"),
    ],
)
def test_a_class_that_cannot_be_instantiated_is_refused(keywords, message):
    with pytest.raises(sp.InputError, match=message):
        sp.compare(random_walk(50), **keywords)
