"""Today's results equal those of earlier releases, and what they stored still opens."""

from io import StringIO
from pathlib import Path

import pandas as pd
import pytest

import sp_strategy as sp
from tests.golden import cases_0_1_0, cases_0_2_0

SAVED = Path(__file__).parent / "release-0.1.0"


def assert_equals_saved(text, path):
    saved = pd.read_csv(path)
    if path.name.startswith("spread"):
        del saved["sharpe"]  # a stock that skips days now counts its own bars a year
    actual = pd.read_csv(StringIO(text))[saved.columns]
    if path.name.startswith("best"):  # a portfolio's buy-and-hold now follows listings and delistings
        actual, saved = (table[table["strategy"] != "buy-and-hold"] for table in (actual, saved))
    pd.testing.assert_frame_equal(actual, saved, check_dtype=False, rtol=1e-9, atol=1e-10)


@pytest.mark.parametrize("engine", ["fast", "backtrader"])
@pytest.mark.parametrize("case", cases_0_1_0.CASES)
def test_tables_of_release_0_1_0(case, engine):
    assert_equals_saved(cases_0_1_0.CASES[case](engine).to_csv(), SAVED / f"{case}.csv")


@pytest.mark.parametrize("engine", ["fast", "backtrader"])
@pytest.mark.parametrize("case", cases_0_2_0.CASES)
def test_tables_of_release_0_2_0(case, engine):
    assert_equals_saved(
        cases_0_2_0.CASES[case](engine).to_csv(), SAVED.with_name("release-0.2.0") / f"{case}.csv"
    )


def test_the_cache_opens():
    stored = pd.read_parquet(SAVED / "cache/v1/1d-TEST.parquet")
    downloaded = sp.download("TEST", end="2018-12-28", cache_dir=SAVED / "cache")
    pd.testing.assert_frame_equal(downloaded, stored[:"2018-12-28"])
