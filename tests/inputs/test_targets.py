import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from sp_strategy import InputError
from sp_strategy.inputs.targets import load_targets

DATES = pd.date_range("2020-01-31", periods=3, freq="ME", name="date")
WEIGHTS = pd.DataFrame([[0.5, 0.5, 0, 0], [0, 0.5, 0.5, 0], [0, 0, 0.5, 0.5]], DATES, [*"CHLO"])
SPARSE = WEIGHTS.where(WEIGHTS > 0)
LONG = SPARSE.stack().dropna().rename("weight").rename_axis(["date", "ticker"])
FORMS = {
    "wide": WEIGHTS,
    "newest first": WEIGHTS[::-1].reset_index(),
    "percent signs": WEIGHTS.map("{:.0%}".format),
    "remarks": WEIGHTS.assign(note="month end"),
    "cash column": SPARSE.assign(Cash=0.0),
    "long": LONG.reset_index(),
    "stacked": LONG,
}


def assert_targets_equal(targets, expected):
    assert_frame_equal(targets, expected, check_freq=False, check_index_type=False)
    assert_frame_equal(load_targets(targets), targets)


@pytest.mark.parametrize("form", FORMS)
def test_frames_and_files_give_the_same_targets(form, tmp_path):
    FORMS[form].to_csv(tmp_path / "targets.csv")
    assert_targets_equal(load_targets(FORMS[form]), WEIGHTS)
    assert_targets_equal(load_targets(tmp_path / "targets.csv"), WEIGHTS)


def test_a_mapping_of_dates():
    assert_targets_equal(
        load_targets({day: row.dropna().to_dict() for day, row in SPARSE.iterrows()}), WEIGHTS
    )


@pytest.mark.parametrize(
    ("source", "message", "options", "expected"),
    [
        (SPARSE, "C is blank on 2020-02-29.*blanks=zero", {"blanks": "zero"}, WEIGHTS),
        (SPARSE, "blanks=hold", {"blanks": "hold"}, SPARSE),
        (100 * WEIGHTS, "100 times the account.*percent=true", {"percent": True}, WEIGHTS),
        (20 * WEIGHTS, "percent=false", {"percent": False}, 20 * WEIGHTS),
        (LONG.to_frame("a").assign(b=1), "weight_column", {"weight_column": "a"}, WEIGHTS),
    ],
)
def test_each_refusal_names_an_option_that_works(source, message, options, expected):
    with pytest.raises(InputError, match=message):
        load_targets(source)
    assert_targets_equal(load_targets(source, **options), expected)


def test_blanks_in_updates_leave_holdings_alone():
    random = np.random.default_rng(0)
    for _ in range(20):
        updates = pd.DataFrame(random.normal(0, 0.4, (30, 3)), columns=["A", "TIC", "NAME"])
        updates = updates.mask(random.random(updates.shape) < 0.4)
        assert_frame_equal(load_targets(updates), updates, check_index_type=True)


@pytest.mark.parametrize(
    "source",
    [
        {"A": 0.6, "CASH": 0.3},
        pd.Series({"A": 0.6, "CASH": 0.3}),
        pd.DataFrame({"weight": {"A": 0.6, "CASH": 0.3}}),
        "Symbol,Name,Weight / A,a,60% / CASH,b,30% / Total,,90%",
    ],
)
def test_constant_weights(write_file, source):
    weights = load_targets(write_file(source) if isinstance(source, str) else source, ["A", "CASH"])
    assert weights.to_dict() == load_targets(weights, ["CASH"]).to_dict() == {"A": 0.6, "CASH": 0.3}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("date,A / 2020-01-02,half", "row 2.*is text"),
        ("date,A / 2020-01-02,inf", "row 2.*is infinite"),
        ("date,A,A / 2020-01-02,0.5,0.5", "two columns"),
        ("ticker,shares / A,10", "no weight column"),
        ("date,ticker,weight / 2020-01-02,A,0.5 / 2020-01-02,A,0.4", "rows 2 and 3"),
    ],
)
def test_target_errors_name_the_cause(write_file, text, message):
    with pytest.raises(InputError, match=message):
        load_targets(write_file(text))


def test_long_targets_keep_their_notes():
    rows = {"date": ["2020-01-02"] * 2 + ["2020-01-03"], "ticker": "A", "weight": [0.1, 0.2, 0.3]}
    targets = load_targets(pd.DataFrame(rows), repeats="last")
    assert targets["A"].tolist() == [0.2, 0.3] and len(targets.attrs["notes"]) == 1


def test_percent_applies_to_targets_that_were_loaded_before():
    assert load_targets(100 * load_targets({"A": 0.6, "B": 0.4}), percent=True).tolist() == [0.6, 0.4]
