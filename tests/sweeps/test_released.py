"""Sweeps that earlier releases stored stay readable, and running them again gives today's numbers."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

RELEASE_0_1_0 = Path(__file__).parents[1] / "golden/release-0.1.0/sweep"
DIRECTORY_FILES = (".sp-strategy-manifest.json", "strategy.toml")  # they describe the directory, and stay
COMMAND_0_1_0 = (
    "sweep --rule weighted-majority --rule surprisingly-popular --grid eta=0.01,0.1 --grid band=0,0.5 "
    "--grid fee_bps=2,10 --start 2010"
)


def read_tree(directory):
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def rerun_released_sweep(cli, source, output_directory, command, edition):
    """Returns the new table, having checked that the old files are kept whole and that the sweep resumes."""
    shutil.copytree(source, output_directory)
    completed = cli(*command.split(), "--out", output_directory)
    assert completed.status == 0 and f"edition-{edition}" in completed.err and "Resumed" not in completed.err
    table = pd.read_csv(output_directory / "sweep.csv")
    assert f"Resumed: {len(table)} of {len(table)}" in cli(*command.split(), "--out", output_directory).err
    expected = {path: data for path, data in read_tree(source).items() if path.name not in DIRECTORY_FILES}
    assert read_tree(output_directory / f"edition-{edition}") == expected
    return table


def assert_same_metrics(table, source):
    expected = pd.read_csv(source / "sweep.csv")
    pd.testing.assert_frame_equal(table[expected.columns], expected, check_dtype=False, rtol=1e-9, atol=1e-10)


def test_release_0_1_0s_sweep_is_archived_and_gives_the_same_numbers(cli, tmp_path):
    table = rerun_released_sweep(cli, RELEASE_0_1_0, tmp_path / "out", COMMAND_0_1_0, 1)
    assert_same_metrics(table, RELEASE_0_1_0)


def test_release_0_2_0s_sweep_is_archived_and_gives_the_same_numbers(cli, shared, tmp_path):
    source = shared / "released/8e7d401/sweep"
    command = "sweep --rule weighted-majority --grid eta=0.01,0.1 --grid fee_bps=2,10 --start 2010"
    assert_same_metrics(rerun_released_sweep(cli, source, tmp_path / "out", command, 2), source)


def test_release_0_2_0s_universe_sweep_is_archived(cli, shared, tmp_path):
    release = shared / "released/8e7d401"
    options = "--rule weighted-majority --grid eta=0.01,0.1 --portfolio top:n=2 --rebalance weekly"
    command = f"sweep {release / 'stocks.csv'} {options}"
    assert len(rerun_released_sweep(cli, release / "universe_sweep", tmp_path / "out", command, 2)) == 2


def test_a_sweep_of_edition_3_is_archived_and_gives_the_same_numbers(cli, tmp_path):
    source = Path(__file__).parents[1] / "golden/edition-3/sweep"
    command = "sweep --rule majority --portfolio optimal --rebalance monthly --grid fee_bps=2,10 --start 2017"
    assert_same_metrics(rerun_released_sweep(cli, source, tmp_path / "out", command, 3), source)


def test_a_sweep_of_another_span_leaves_a_released_directory_alone(cli, tmp_path):
    output_directory = shutil.copytree(RELEASE_0_1_0, tmp_path / "out")
    assert cli(*COMMAND_0_1_0.replace("2010", "2011").split(), "--out", output_directory).status == 2
    assert read_tree(output_directory) == read_tree(RELEASE_0_1_0)


@pytest.mark.parametrize("moved_count", [1, 3])
def test_an_interrupted_move_is_finished(cli, tmp_path, moved_count):
    output_directory = shutil.copytree(RELEASE_0_1_0, tmp_path / "out")
    (output_directory / "edition-1").mkdir()
    for name in ["sweep.json", "sweep.parquet", "sweep.csv"][:moved_count]:
        (output_directory / name).rename(output_directory / "edition-1" / name)
    assert (
        cli("sweep", "--rule", "majority", "--start", 2010, "--no-verdict", "--out", output_directory).status
        == 0
    )
    assert read_tree(output_directory / "edition-1") == read_tree(RELEASE_0_1_0)
