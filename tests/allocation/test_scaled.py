"""`scaled`, beside an asset with almost no volatility."""

import numpy as np
import pytest

from tests.allocation.simulation import create_universe, run_policy


def run_with_pegs(max_leverage, peg_volatility, peg_count=1, jump=0.0):
    """Return the targets for three volatile assets and some pegs, which fall by `jump` half way."""
    closes = create_universe(0, 200, 3).closes
    rng = np.random.default_rng(1)
    for index in range(peg_count):
        closes[f"PEG{index}"] = np.cumprod(
            1 + rng.normal(0, peg_volatility, 200) - jump * (np.arange(200) == 100)
        )
    sizing = f"scaled:volatility=0.1,max_leverage={max_leverage}"
    return run_policy(closes, closes * 0 + 1, False, portfolio="equal", sizing=sizing).targets.iloc[20:]


@pytest.mark.parametrize("peg_count", [1, 4])
@pytest.mark.parametrize("max_leverage", [1, 10])
def test_the_others_keep_their_risk_and_a_peg_gets_what_is_left(max_leverage, peg_count):
    targets = run_with_pegs(max_leverage, 1e-4, peg_count)
    uncapped = run_with_pegs(999, 1e-4, peg_count)
    np.testing.assert_allclose(targets.iloc[:, :3], uncapped.iloc[:, :3])
    assert targets.iloc[:, :3].min(axis=None) > 0.03
    np.testing.assert_allclose(targets.sum(axis=1), max_leverage)


def test_a_peg_that_breaks_does_not_shrink_the_others_for_years():
    steady, broken = (run_with_pegs(1, 1e-4, jump=jump).iloc[-1, :3] for jump in (0, 0.03))
    np.testing.assert_allclose(broken, steady, rtol=0.1)


def test_ordinary_assets_are_capped_in_proportion():
    capped, uncapped = (run_with_pegs(max_leverage, 0.015) for max_leverage in (0.1, 999))
    np.testing.assert_allclose(capped, 0.1 * uncapped.div(uncapped.sum(axis=1), axis=0))
