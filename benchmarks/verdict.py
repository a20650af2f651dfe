"""How often the verdict claims an edge, and how fast it is, as in docs/verdict.md.

python -m benchmarks.verdict [--markets 200] [--first-seed 0] [--rows PATTERN] [--workers N] [--speed]
"""

import argparse
import re
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import NamedTuple

import numpy as np

import sp_strategy as sp
from tests.edges import edge_market
from tests.evidence import null_markets, scenarios, traps
from tests.evidence.null_markets import compute_arch_p_value, simulate_coin_flips
from tests.markets import planted_market

BARS = 5000
# 5 rules x 5 panels x 20 bands
SWEPT_RULES = ["majority", "weighted-majority", "surprisingly-popular", "adaptive", "expected-return"]
GRID = {"bins": [2, 3, 4, 6, 10], "band": np.arange(20) / 10}
STRONG_T_RATIO = 4

# Each trial maps a seed to a value for each column of its table: a flag, or NaN where it does not apply.


def try_compare(build_run, seed, bars=BARS):
    return [sp.compare(**build_run(seed, bars), engine="fast").verdict.edge]


def try_both_fees(judge_market, seed):
    return [judge_market(seed, BARS, fee_bps).edge for fee_bps in (2.0, 0.0)]


def judge_sweep(build_run, seed, bars=BARS, fee_bps=2.0):
    return sp.sweep(**build_run(seed, bars), rules=SWEPT_RULES, grid=GRID, fee_bps=fee_bps, workers=1).verdict


def try_sweep(build_run, seed):
    return [judge_sweep(build_run, seed).edge]


def try_timing_test(build_run, seed):
    return [sp.compare(**build_run(seed, 1000), engine="fast").timing_test(shifts=19).edge]


def build_null_run(seed, bars):
    return {"prices": null_markets.simulate_drifting_market(seed, bars)}


def build_planted_run(seed, bars):
    prices, signals = planted_market(bars, seed)
    return {"prices": prices, "experts": sp.SignalExperts(signals)}


def try_coin_flips(seed):
    returns, market, exposure = simulate_coin_flips(BARS, 500, seed, null_markets.DRIFTS["falling"])
    test = sp.EdgeTest()
    test.add(returns, market, exposure, range(500))
    return [test.verdict().edge]


def try_past_signals(seed):
    close = traps.simulate_penny_stock(seed, BARS)
    experts = sp.SignalExperts(traps.compute_past_signals(close))
    return [bool(sp.compare(close, experts, "majority", engine="fast").verdict.leaks)]


def try_diagnostics(kind, seed):
    """Whether anyone is named on noise, or the right expert on `sparse`."""
    prices, signals = edge_market(kind, seed)
    result = sp.compare(prices, sp.SignalExperts(signals), "expected-return", engine="fast")
    named = result.diagnostics().named
    return [named[:1] == ("s0",) if kind == "sparse" else bool(named)]


def try_false_edge(run_scenario, seed):
    verdict = run_scenario(np.random.default_rng(seed)).verdict
    return [verdict.edge, verdict.p_value is None]


def try_doubtful_edge(run_scenario, check, seed):
    verdict = run_scenario(np.random.default_rng(seed)).verdict
    return [verdict.edge, not verdict.edge or check in verdict.failed_checks]


def try_true_edge(run_scenario, seed):
    result = run_scenario(np.random.default_rng(seed))
    verdict = result.verdict
    returns = result.bar_returns
    beta = np.polyfit(returns[result.baseline], returns[result.featured], 1)[0]
    lead = returns[result.featured] - beta * returns[result.baseline]
    is_strong = verdict.edge and lead.mean() / lead.sem() > STRONG_T_RATIO
    fails_check = bool(set(verdict.failed_checks) - {"recent"})
    return [verdict.edge, verdict.p_value is None, is_strong, fails_check if is_strong else np.nan]


def try_journal(fee_bps, seed):
    """Try 20 ideas in 20 calls, and return whether the one with the smallest p-value gets an edge."""
    random = np.random.default_rng(seed)
    prices = scenarios.simulate_walk(random)
    ideas = scenarios.draw_ideas(random)
    backtest = partial(sp.backtest_targets, prices, fee_bps=fee_bps)
    luckiest = backtest(dict(ideas.items())).verdict.strategy
    with TemporaryDirectory() as journal:
        results = {name: backtest(idea, journal=journal) for name, idea in ideas.items()}
        at_end = results[luckiest].verdict.edge
    with TemporaryDirectory() as journal:
        for name in ideas.loc[:, :luckiest]:
            result = backtest(ideas[name], journal=journal)
        at_its_turn = result.verdict.edge
    return [backtest(ideas[luckiest]).verdict.edge, at_its_turn, at_end]


def list_tables():
    """Yield each table's headings, and its trials by row name."""
    rows = {name: partial(try_both_fees, judge) for name, judge in null_markets.NO_EDGE.items()}
    rows["A 500-cell `sweep`"] = partial(try_both_fees, partial(judge_sweep, build_null_run))
    yield "With no edge | False claims at 2 bp | With no fee", rows

    rows = {name: partial(try_compare, build) for name, build in (traps.LEAKS | traps.UNTRADEABLE).items()}
    rows["500 free coin flips in a falling market"] = try_coin_flips
    rows["The timing test, 1,000 bars"] = partial(try_timing_test, build_null_run)
    rows["Past-only signals on penny stocks, accused of a leak"] = try_past_signals
    rows["The diagnostics, naming an expert on noise"] = partial(try_diagnostics, "noise")
    yield "Trap | False claims", rows

    rows = {name: partial(try_false_edge, run) for name, run in scenarios.FALSE_EDGES.items()}
    yield "Ordinary run with no edge | False claims | No verdict", rows

    rows = {f"Fee of {fee_bps} bp": partial(try_journal, fee_bps) for fee_bps in (2, 0)}
    yield "The luckiest of 20 ideas | With no journal | At its own turn | After all 20", rows

    rows = {
        f"{name}: `{check}`": partial(try_doubtful_edge, run, check)
        for name, (run, check) in scenarios.DOUBTFUL_EDGES.items()
    }
    yield "Hindsight, and its check | Edge claimed | No edge, or the check failed", rows

    rows = {
        f"30 signals, {bars:,} bars": partial(try_compare, build_planted_run, bars=bars)
        for bars in (BARS, 1000)
    }
    rows["30 signals in a 500-cell `sweep`, 5,000 bars"] = partial(try_sweep, build_planted_run)
    rows["30 signals by the timing test, 1,000 bars"] = partial(try_timing_test, build_planted_run)
    rows["A vote that is in the market 12% of the time"] = partial(
        try_compare, null_markets.build_rare_vote_run
    )
    rows["An honest monthly signal dated at month end, 8,000 bars"] = partial(
        try_compare, traps.build_honest_monthly_run, bars=8000
    )
    rows["The diagnostics, naming the one signal of 60"] = partial(try_diagnostics, "sparse")
    yield "Planted edge | Found", rows

    rows = {name: partial(try_true_edge, run) for name, run in scenarios.TRUE_EDGES.items()}
    yield "Real edge | Found | No verdict | Found with t > 4 | Of those, failed a check but `recent`", rows


def run_trial(headings, name, seed):
    """Look the trial up by name, since lambdas cannot be sent to another process."""
    return dict(list_tables())[headings][name](seed)


class Race(NamedTuple):
    """The seconds that this package's test and arch's took, and their p-values."""

    seconds: float
    arch_seconds: float
    p_value: float
    arch_p_value: float


def against_arch(strategies: int = 1000, bars: int = 5000, resamples: int = 1000) -> Race:
    """Time both tests on the same returns. Raises unless their p-values agree; arch takes minutes."""
    returns, market, _ = simulate_coin_flips(bars, strategies, seed=0, drift=0.0)
    betas = np.polyfit(market, returns, 1)[0]

    def compute_p_value(column_count: int) -> float:
        # At these exposures both rivals are the same, which is arch's question; both are still resampled.
        test = sp.EdgeTest(resamples)
        test.add(returns[:, :column_count], market, betas[:column_count], range(column_count))
        return test.verdict().p_value

    rivals = betas * market[:, None]
    expected = compute_arch_p_value(returns[:, :10], rivals[:, :10], resamples)
    np.testing.assert_allclose(compute_p_value(10), expected, atol=0.05)
    start_time = perf_counter()
    p_value = compute_p_value(strategies)
    split_time = perf_counter()
    reference = compute_arch_p_value(returns, rivals, resamples)
    race = Race(split_time - start_time, perf_counter() - split_time, p_value, reference)
    # The two estimate a resample's error differently, and the best of very many magnifies that.
    if not -0.05 < p_value - reference < 0.15:
        raise AssertionError(f"the verdict disagrees with arch: {race}")
    return race


def format_rate(flags: np.ndarray) -> str:
    known = flags[~np.isnan(flags)]
    return f"{known.mean():.1%}" if len(known) else "-"


def main() -> None:
    parser = argparse.ArgumentParser(description="Print the verdict's size and power, or its speed.")
    parser.add_argument("--markets", type=int, default=200, help="how many markets of each kind")
    parser.add_argument("--first-seed", type=int, default=0, help="the first market's seed")
    parser.add_argument("--rows", default="", help="a pattern that picks rows by their name or their table's")
    parser.add_argument("--workers", type=int, help="how many processes; by default one for each core")
    parser.add_argument("--speed", action="store_true", help="time the test against arch instead")
    arguments = parser.parse_args()
    if arguments.speed:
        print(against_arch())
        return
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.markets)
    with ProcessPoolExecutor(arguments.workers) as pool:
        for headings, rows in list_tables():
            names = [name for name in rows if re.search(arguments.rows, f"{headings}: {name}")]
            if names:
                print(f"\n| {headings} |\n|---{'|--:' * headings.count('|')}|")
            for name in names:
                flags = np.array(
                    list(pool.map(partial(run_trial, headings, name), seeds, chunksize=5)), float
                )
                print(f"| {name} | {' | '.join(map(format_rate, flags.T))} |", flush=True)


if __name__ == "__main__":
    main()
