import pytest

import sp_strategy as sp
from tests.edges import KINDS, edge_market
from tests.evidence.traps import (
    LEAKS,
    UNTRADEABLE,
    build_honest_monthly_run,
    compute_past_signals,
    simulate_penny_stock,
)


def get_verdict(arguments):
    return sp.compare(**arguments, engine="fast").verdict


@pytest.mark.parametrize("kind", LEAKS)
def test_a_leak_is_no_edge(kind):
    assert not any(get_verdict(LEAKS[kind](seed, 2500)).edge for seed in range(2))


@pytest.mark.parametrize("kind", UNTRADEABLE)
def test_the_prices_own_noise_is_no_edge_and_is_named(kind):
    verdict = get_verdict(UNTRADEABLE[kind](1, 4000))
    assert not verdict.edge and "own noise" in verdict.sentence


def test_a_sweep_does_not_credit_noise_either():
    verdict = sp.sweep(simulate_penny_stock(1, 4000), rules="adaptive", grid={"band": [0, 1]}).verdict
    assert not verdict.edge and "own noise" in verdict.sentence


@pytest.mark.parametrize("kind", KINDS)
def test_honest_slow_signals_are_not_accused(kind):
    prices, signals = edge_market(kind, 0, 3000)
    assert not sp.compare(prices, sp.SignalExperts(signals), "majority", engine="fast").verdict.leaks


def test_an_honest_monthly_signal_keeps_its_edge():
    assert get_verdict(build_honest_monthly_run(1, 8000)).edge


@pytest.mark.parametrize("seed", range(3))
def test_the_past_is_not_accused_on_penny_stocks(seed):
    assert sp.audit(
        lambda prices: compute_past_signals(prices["close"]), simulate_penny_stock(seed, 1500), probes=2
    ).passed
