import numpy as np
import pandas as pd
import pytest

from sp_strategy.market.labels import MAX_MOVE_DELAY
from sp_strategy.pipeline.ranking import rank_signals
from sp_strategy.pipeline.signal_block import SignalBlock


def compute_ranks(signals, has_round=None, available=None, groups=None):
    """Return decisions x assets of one signal's ranks, across the assets and within their groups."""
    signals = np.array(signals, float)
    everywhere = np.ones(signals.shape, bool)
    block = SignalBlock.create(*signals.shape, 1)
    block.signals[MAX_MOVE_DELAY:, :, 0] = signals
    rank_signals(
        block,
        everywhere if has_round is None else np.array(has_round, bool),
        everywhere if available is None else available,
        np.zeros(signals.shape[1], np.int64) if groups is None else groups,
    )
    return block.ranks[MAX_MOVE_DELAY:, :, 0], block.group_ranks[MAX_MOVE_DELAY:, :, 0]


def center_ranks(frame):
    return (2 * frame.rank(axis=1) - 1).div(frame.count(axis=1), axis=0) - 1


@pytest.mark.parametrize("seed", range(3))
def test_ranks_equal_those_of_pandas(seed):
    random = np.random.default_rng(seed)
    shape = 50, 40
    signals = np.where(random.random(shape) < 0.2, np.nan, random.normal(size=shape).round(seed))
    available = random.random(shape) < 0.8
    groups = random.integers(0, 4, shape[1])
    ranks, group_ranks = compute_ranks(signals, available=available, groups=groups)
    frame = pd.DataFrame(signals).where(available)
    np.testing.assert_allclose(ranks, center_ranks(frame), atol=1e-6)
    for group in range(4):
        expected = center_ranks(frame.loc[:, groups == group])
        np.testing.assert_allclose(group_ranks[:, groups == group], expected, atol=1e-6)


def test_a_closed_market_counts_at_its_latest_value():
    ranks, group_ranks = compute_ranks([[1, 2, 3, 4], [1, 2, np.nan, np.nan]], [[1, 1, 1, 1], [1, 1, 0, 0]])
    np.testing.assert_array_equal(ranks[1], [-0.75, -0.25, np.nan, np.nan])
    assert np.isnan(group_ranks).all()


def test_a_shared_signal_has_no_ranks_even_while_a_market_is_closed():
    ranks, _ = compute_ranks([[1, 1, 1], [2, 2, np.nan]], [[1, 1, 1], [1, 1, 0]])
    assert np.isnan(ranks).all()
