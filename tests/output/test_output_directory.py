"""An output directory holds one run's files, and the user's own files stay as they are."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import sp_strategy as sp
from sp_strategy.output.output_directory import BACKUP_DIRECTORY, MANIFEST_NAME, write_results

FIRST_RUN = {"results.csv": "first", "positions.csv": "first", "report.html": "first"}
SECOND_RUN = {"results.csv": "second", "orders.csv": "second", "report.html": "second"}
RELEASED_RUN = {
    "results.csv": "strategy,accuracy,uses_future\nmajority,0.5,False\nbuy-and-hold,0.5,False\n",
    "wealth.csv": "date,majority,best-expert (uses future)\n2020-01-01,1,1\n",
    "experts.csv": "expert,mean_weight,uses_future\na,0.5,False\nb,0.5,False\n",
    "weights.csv": "date,a,b\n2020-01-01,0.25,0.75\n",
    "wealth.png": "Software\0Matplotlib",
    "report.html": "<title>sp-strategy report</title>",
}


def read_files(directory):
    return {path.name: path.read_text() for path in directory.glob("[!.]*") if path.is_file()}


def write_files(directory, files):
    for name, text in files.items():
        (directory / name).write_text(text)


def test_a_run_removes_the_previous_runs_files_and_no_others(tmp_path):
    write_results(tmp_path, FIRST_RUN | {"weights.csv": "first"})
    write_results(tmp_path, {"sweep.csv": "sweep"}, "sweep")
    user_files = {"notes.txt": "mine", "weights.csv": "edited"}
    write_files(tmp_path, user_files)
    write_results(tmp_path, SECOND_RUN)
    assert read_files(tmp_path) == SECOND_RUN | user_files | {"sweep.csv": "sweep"}
    assert [path.name for path in tmp_path.glob(".*")] == [MANIFEST_NAME]


def test_appended_files_belong_to_the_run(tmp_path):
    write_results(tmp_path, FIRST_RUN)
    write_results(tmp_path, {"strategy.toml": "first"}, append=True)
    assert read_files(tmp_path) == FIRST_RUN | {"strategy.toml": "first"}
    write_results(tmp_path, SECOND_RUN)
    assert read_files(tmp_path) == SECOND_RUN


@pytest.mark.parametrize("is_released", [False, True])
def test_a_kill_after_any_rename_leaves_one_runs_files_and_the_rerun_works(
    tmp_path, monkeypatch, is_released
):
    directory = tmp_path / "out"
    directory.mkdir()
    previous_run = RELEASED_RUN if is_released else FIRST_RUN
    (write_files if is_released else write_results)(directory, previous_run)
    snapshots = []

    def replace_and_snapshot(source, target, replace=Path.replace):
        replace(source, target)
        snapshots.append(shutil.copytree(directory, tmp_path / str(len(snapshots))))

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", replace_and_snapshot)
        write_results(directory, SECOND_RUN)
    assert len(snapshots) >= 8
    for snapshot in snapshots:
        files = read_files(snapshot)
        assert files.items() <= previous_run.items() or files.items() <= SECOND_RUN.items()
        assert "report.html" not in files or files in (previous_run, SECOND_RUN)
        write_results(snapshot, SECOND_RUN)
        assert read_files(snapshot) == SECOND_RUN
        assert [path.name for path in snapshot.glob(".*")] == [MANIFEST_NAME]


def test_an_error_leaves_the_previous_run_whole(tmp_path, monkeypatch):
    write_results(tmp_path, FIRST_RUN)

    def fail_on_orders(source, target, replace=Path.replace):
        if target.name == "orders.csv":
            raise PermissionError
        replace(source, target)

    with monkeypatch.context() as patch, pytest.raises(PermissionError):
        patch.setattr(Path, "replace", fail_on_orders)
        write_results(tmp_path, SECOND_RUN)
    with pytest.raises(ZeroDivisionError):
        write_results(tmp_path, SECOND_RUN | {"report.html": lambda path: 1 / 0})
    assert read_files(tmp_path) == FIRST_RUN


def test_simultaneous_runs_do_not_mix(tmp_path):
    with ThreadPoolExecutor(4) as executor:
        list(executor.map(write_results, [tmp_path] * 8, [FIRST_RUN, SECOND_RUN] * 4))
    assert read_files(tmp_path) in (FIRST_RUN, SECOND_RUN)


def test_a_released_directory_is_backed_up_and_replaced(tmp_path):
    user_files = {"positions.csv": "date,AAA\n2020-01-01,5\n", "drawdown.png": "a photograph"}
    write_files(tmp_path, RELEASED_RUN | user_files)
    write_results(tmp_path, SECOND_RUN)
    assert read_files(tmp_path) == SECOND_RUN | user_files
    assert read_files(tmp_path / BACKUP_DIRECTORY) == RELEASED_RUN


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("results.csv", "strategy,profit\n"),
        ("weights.csv", "date,a,b\n2020-01-01,0.3,-1.2\n"),
        ("stocks.csv", "date,AAA\n"),
        ("report.html", "<title>Mine</title>"),
        (MANIFEST_NAME, "[]"),
    ],
)
def test_a_users_file_in_a_released_directory_is_not_replaced(tmp_path, name, text):
    write_files(tmp_path, RELEASED_RUN | {name: text})
    with pytest.raises(sp.InputError, match="not one of our results"):
        write_results(tmp_path, {name: "new"})
    assert (tmp_path / name).read_text() == text


def test_release_0_2_0s_whole_report_is_recognised(shared, tmp_path):
    directory = shutil.copytree(shared / "released/8e7d401/out", tmp_path / "out")
    names = {path.name for path in directory.iterdir()}
    write_results(directory, SECOND_RUN)
    assert read_files(directory) == SECOND_RUN
    assert {path.name for path in (directory / BACKUP_DIRECTORY).iterdir()} == names


def test_a_manifest_from_a_later_version_is_refused(tmp_path):
    (tmp_path / MANIFEST_NAME).write_text(json.dumps({"format": 2}))
    with pytest.raises(sp.InputError, match="has format 2"):
        write_results(tmp_path, FIRST_RUN)
