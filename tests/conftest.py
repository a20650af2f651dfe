import os
from pathlib import Path
from types import SimpleNamespace

import pytest

from sp_strategy.cli.main import main

os.environ["MPLBACKEND"] = "Agg"


@pytest.fixture(scope="session")
def shared():
    """Third-party data and reference answers, which are not ours to redistribute."""
    directory = Path(__file__).parents[2] / "shared"
    if not directory.is_dir():
        pytest.skip("the third-party data directory ../shared is absent")
    return directory


@pytest.fixture
def cli(capsys):
    """Runs the command line in this process; the result has `status`, `out` and `err`."""

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return SimpleNamespace(status=status, **capsys.readouterr()._asdict())

    return run
