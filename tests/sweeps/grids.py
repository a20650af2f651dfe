"""What the sweep tests share."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest

import sp_strategy as sp

RULES = ["majority", "weighted-majority", "fixed-share:alpha=0.1"]
GRID = {"eta": [0.05, 0.4], "bins": [3, 6], "band": [0, 0.8], "fill": ["open", "close"], "fee_bps": [0, 15]}


@dataclass
class Quorum(sp.Rule):
    share: float = 0.5

    def score(self, ballots):
        return 1.0 if np.nanmean(ballots.vote) > self.share else -1.0


def assert_same_results(actual, expected, exactly=True, detectable_tolerance=0):
    for name in ("table", "walk_forward", "picks"):
        pd.testing.assert_frame_equal(getattr(actual, name), getattr(expected, name), check_exact=exactly)
    detectable = pytest.approx(expected.verdict.detectable, rel=detectable_tolerance, abs=0)
    assert actual.verdict == replace(expected.verdict, detectable=detectable)
