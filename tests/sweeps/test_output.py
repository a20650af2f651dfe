import io
import json
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text

import sp_strategy as sp
from tests.markets import random_walk
from tests.sweeps.grids import GRID, RULES, Quorum

PRICES = random_walk(300)


@pytest.fixture
def run_command(cli, tmp_path):
    PRICES.to_csv(tmp_path / "prices.csv")
    return lambda *arguments: cli("sweep", tmp_path / "prices.csv", *arguments)


def get_texts(figure):
    return [text.get_text() for text in figure.findobj(Text)]


def test_the_command_gives_the_functions_numbers_in_every_format(run_command):
    options = (
        "--rule",
        "weighted-majority",
        "--grid",
        "eta=0.1:0.3:0.1",
        "--grid",
        "fee-bps=0,5",
        "--band",
        0.5,
    )
    grid = {"eta": [0.1, 0.2, 0.3], "fee_bps": [0, 5]}
    expected = sp.sweep(PRICES, rules="weighted-majority", grid=grid, band=0.5)
    document = json.loads(run_command(*options, "--format", "json").out)
    rows = pd.DataFrame(document["results"]).set_index("cell").astype(expected.table.dtypes)
    pd.testing.assert_frame_equal(rows, expected.table, check_exact=True)
    assert document["verdict"]["p_value"] == expected.verdict.p_value
    assert [row["uses_future"] for row in document["walk_forward"]] == [False, True, False] * 2
    as_csv = run_command(*options, "--format", "csv")
    np.testing.assert_allclose(pd.read_csv(io.StringIO(as_csv.out))["sharpe"], expected.table["sharpe"])
    assert expected.verdict.sentence in as_csv.err
    assert run_command(*options).out.endswith(f"{expected.verdict}\n")
    assert json.loads(run_command(*options, "--no-verdict", "--format", "json").out)["verdict"] is None


def test_a_simulation_is_labelled_everywhere(run_command, tmp_path):
    options = "--simulated", "--experts", "skill=0.7", "--grid", "n_experts=3,5", "--out", tmp_path
    printed = run_command(*options).out
    assert "SIMULATION" in printed
    assert all(line.endswith("uses future") for line in printed.splitlines() if "majority" in line)
    assert pd.read_csv(tmp_path / "sweep.csv")["uses_future"].all()
    assert pd.read_parquet(tmp_path / "sweep.parquet")["uses_future"].all()
    assert json.loads((tmp_path / "sweep.json").read_text())["uses_future"]
    assert (tmp_path / "sweep.png").read_bytes().startswith(b"\x89PNG")
    again = run_command(*options)
    assert again.out == printed
    assert "Resumed: 16 of 16 cells" in again.err
    figure = sp.sweep(PRICES, sp.SimulatedExperts(n_experts=3), "majority").heatmap()
    assert "Wealth ratio (uses future)" in get_texts(figure)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--grid", "bnad=1"], "did you mean 'band'"),
        (["--simulated", "--signals", "mine.csv"], "drop --signals"),
        (["--simulated", "--experts", "skil=0.7"], "did you mean 'skill'"),
    ],
)
def test_bad_options_give_one_line(run_command, arguments, message):
    result = run_command(*arguments)
    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1)
    assert message in result.err


def test_a_tile_is_the_mean_over_the_other_keys():
    result = sp.sweep(PRICES, rules=RULES, grid=GRID)
    figure = result.heatmap("eta", metric="sharpe")
    expected = result.table.groupby(["strategy", "eta"], dropna=False)["sharpe"].mean().unstack().loc[RULES]
    np.testing.assert_allclose(figure.axes[0].images[0].get_array().filled(np.nan), expected)
    assert [label.get_text() for label in figure.axes[0].get_xticklabels()] == ["0.05", "0.4", "none"]
    assert any("mean over fill, bins, band, fee_bps" in text for text in get_texts(figure))
    with pytest.raises(sp.InputError, match="did you mean 'bins'"):
        result.heatmap("bin")


def test_a_users_text_stays_text(tmp_path):
    @dataclass
    class Tagged(Quorum):
        tag: object = None

    result = sp.sweep(PRICES.iloc[:50], rules=Tagged, grid={"tag": ["=1+1", r"$\oops$", 3]}, out=tmp_path)
    assert pd.read_csv(tmp_path / "sweep.csv")["tag"].tolist() == ["'=1+1", r"$\oops$", "3"]
    assert pd.read_parquet(tmp_path / "sweep.parquet")["tag"].tolist() == ["=1+1", r"$\oops$", "3"]
    assert r"\$\oops\$" in get_texts(result.heatmap())
