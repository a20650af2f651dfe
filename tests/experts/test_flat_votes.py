"""A flat vote means cash, and only an empty cell is an absence."""

import numpy as np
import pandas as pd
import pytest

import sp_strategy as sp
from sp_strategy.core.ballots import Reports
from sp_strategy.core.bars import Bars
from sp_strategy.experts.combined import validate_reports
from tests.markets import random_walk

PRICES = random_walk(8)
SIGNS = [-1, 0, np.nan, 1, 0, -1, np.nan, 0]
WORDS = ["short", "flat", "", "long", "Flat", "short", "hold", "cash"]
POSITIONS = [-1, 0, 0, 1, 0, -1, -1, 0]


class SignedSignals(sp.LearningExperts):
    names = ("position",)
    reads_ahead = True

    def at_face_value(self):
        return np.ones(1, bool)

    def signals(self, bars):
        return np.array(SIGNS)[:, None]


class SignedVotes(sp.Experts):
    names = ("position",)
    reads_ahead = True

    def cast(self, bars, revealed):
        return Reports(np.array(SIGNS)[:, None])


def create_signals(**columns):
    return sp.SignalExperts(pd.DataFrame(columns, PRICES.index), face_value=True)


def create_ballots(votes):
    return sp.load_ballots(pd.DataFrame({"date": PRICES.index, "expert": "a", "vote": votes}))


def get_positions(experts, **options):
    return sp.compare(PRICES, experts, "majority", engine="fast", **options).positions["majority"].tolist()


@pytest.mark.parametrize(
    "create_experts",
    [
        lambda: create_signals(position=SIGNS),
        lambda: create_signals(position=WORDS),
        lambda: sp.RecordedExperts(create_ballots(SIGNS)),
        lambda: sp.RecordedExperts(create_ballots(WORDS)),
        lambda: sp.RecordedExperts(create_ballots(WORDS).to_frame()),
        lambda: [create_signals(position=SIGNS), SignedVotes()],
        SignedSignals,
        SignedVotes,
    ],
)
def test_flat_closes_a_position_and_an_absence_keeps_it(create_experts):
    assert get_positions(create_experts()) == np.maximum(POSITIONS, 0).tolist()
    assert get_positions(create_experts(), short=True) == POSITIONS


def test_a_position_needs_more_votes_than_cash():
    experts = create_signals(a=[-1, -1, -1, 1] * 2, b=[-1, -1, 0, 1, -1, 0, 0, 0], c=[-1, 0, 0, 0] * 2)
    assert get_positions(experts, short=True) == [-1, -1, 0, 1, -1, 0, 0, 0]


def test_a_flat_ballot_is_an_abstention_where_nothing_is_traded():
    np.testing.assert_array_equal(create_ballots(WORDS).vote[:4, 0], [0, np.nan, np.nan, 1])


def test_one_bar_at_a_time_gives_the_same_restriction():
    panel = SignedVotes().fresh()
    bars = Bars.from_frame(PRICES[:1])
    flags = [panel.find_shortable(validate_reports(panel, Reports([[vote]]), bars)) for vote in SIGNS]
    assert [flag is None or flag[0] for flag in flags] == [position != 0 for position in POSITIONS]
