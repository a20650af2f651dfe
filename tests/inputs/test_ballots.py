from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sp_strategy import InputError, load_ballots
from sp_strategy.inputs.ballots import load_ballots_by_ticker

HEADER = "round,expert,vote,confidence,outcome"


def test_order_absences_and_a_round_trip(write_file):
    ballots = load_ballots(
        write_file(f"{HEADER},prediction / 2,a,Buy,40%,, / 1,b,sell,.7,up, / 2,b,hold,.9,,")
    )
    assert (list(ballots.rounds), ballots.experts) == ([1, 2], ("b", "a"))
    assert_array_equal(ballots.reports.confidence, [[0.7, np.nan], [np.nan, 0.4]])
    assert_array_equal(ballots.outcome, [1, np.nan])
    assert ballots.reports.prediction is None
    again = load_ballots(replace(ballots, uses_future=True).to_frame())
    assert again.uses_future
    assert_array_equal(again.reports.vote, [[0, np.nan], [np.nan, 1]])


def test_named_options_spread_what_is_left(write_file):
    text = f"{HEADER},prediction_red,prediction_tan / 1,a,red,.6,tan,.5,.3 / 1,b,Blue,.8,tan,.2,"
    ballots = load_ballots(write_file(text))
    assert ballots.options == ("red", "tan", "Blue")
    assert_allclose(ballots.probability[0], [[0.6, 0.2, 0.2], [0.1, 0.1, 0.8]])
    assert_allclose(ballots.prediction[0], [[0.5, 0.3, 0.2], [0.2, 0.4, 0.4]])
    assert (ballots.vote.tolist(), ballots.outcome.tolist()) == ([[0, 2]], [1])


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("1,a,1,.6,1 / 1,a,0,.6,1", "rows 2 and 3"),
        ("1,a,1,.6,1 / 1,b,0,.6,0", "row 3.*outcome in row 2"),
        ("1,a,1,60,1", "row 2.*not a probability"),
        ("1,a,buy,, / 1,b,sell,, / 1,c,byu,,", "row 4.*neither up nor down"),
        ("1,a,0.7,, / 1,b,0.2,,", "neither up nor down"),
        ("1,a,1,, / 1,,0,,", "row 3.*no expert"),
    ],
)
def test_refusals(write_file, rows, message):
    with pytest.raises(InputError, match=message):
        load_ballots(write_file(f"{HEADER} / {rows}"))


def test_tickers_and_dated_rounds(write_file):
    loaded = load_ballots_by_ticker(
        write_file("date,ticker,expert,vote / 2020-01-02,A,x,1 / 2020-01-02,B,x,-1")
    )
    assert {name: ballots.reports.vote.item() for name, ballots in loaded.items()} == {"A": 1, "B": 0}
    assert str(loaded["A"].rounds[0].date()) == "2020-01-02"


def test_spellings_of_a_name_and_serial_dates(write_file):
    ballots = load_ballots(write_file("round,expert,vote / 43833,ann.,1 / 43836,Ann,0 / 43837,Ann,1"))
    assert (ballots.experts, str(ballots.rounds[0].date())) == (("Ann",), "2020-01-03")


def test_real_crowds(shared):
    assert len(load_ballots(shared / "data/nfl_2018.csv")) == 216
    assert len(load_ballots(shared / "data/science_questions.csv")) == 500


def test_a_resolved_repeat_gets_a_note(write_file):
    ballots = load_ballots(write_file("round,expert,vote\n1,a,1\n1,a,0\n2,a,1"), repeats="last")
    assert ballots.vote[:, 0].tolist() == [0, 1] and len(ballots.notes) == 1
