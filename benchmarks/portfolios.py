"""Portfolios: `optimal` against cvxportfolio, and whole commands on the real S&P 500."""

from functools import partial
from tempfile import TemporaryDirectory

import numpy as np

import sp_strategy as sp
from benchmarks.timing import (
    RatioRow,
    Usage,
    UsageRow,
    get_data_path,
    measure_best_seconds,
    measure_command,
    measure_seconds,
    run_external_peer,
)
from sp_strategy.allocation.solver import PortfolioProblem, solve_portfolio

ASSET_COUNT = 500
FACTOR_COUNT = 20
MAX_WEIGHT = 0.02
MAX_LEVERAGE = 2.0
SWEEP_GRID = {
    "portfolio.volatility": [0.06, 0.08, 0.1, 0.12, 0.15],
    "portfolio.max_weight": [0.01, 0.02, 0.03, 0.05],
    "fee_bps": [1, 2, 5, 10, 20],
}


def simulate_problem():
    """Return one dollar-neutral round, with costs, caps and a limit on leverage."""
    random = np.random.default_rng(0)
    holdings = random.normal(0, 0.003, ASSET_COUNT)
    return PortfolioProblem(
        expected_returns=random.normal(0, 5e-4, ASSET_COUNT),
        loadings=random.normal(0, 0.03, (ASSET_COUNT, FACTOR_COUNT)),
        specific_variances=random.uniform(0.01, 0.05, ASSET_COUNT),
        holdings=holdings - holdings.mean(),
        trading_costs=np.full(ASSET_COUNT, 2e-4),
        borrowing_costs=np.zeros(ASSET_COUNT),
        lower_bounds=np.full(ASSET_COUNT, -MAX_WEIGHT),
        upper_bounds=np.full(ASSET_COUNT, MAX_WEIGHT),
        group_indices=np.zeros(ASSET_COUNT, np.int64),
        group_totals=np.zeros(1),
        max_leverage=MAX_LEVERAGE,
    )


def benchmark_optimal():
    universe = sp.simulate_universe(ASSET_COUNT)
    portfolio = sp.Optimal(max_leverage=MAX_LEVERAGE, max_weight=MAX_WEIGHT, neutral="dollar")
    experts = sp.SignalExperts(universe.signals)
    # `signal` learns, fits the risk model, solves and trades in every round of the history.
    (seconds,) = measure_best_seconds(
        partial(sp.signal, universe.prices, experts, portfolio=portfolio, short=True), repeats=2
    )
    problem = simulate_problem()
    returns = universe.prices.pct_change().fillna(0).to_numpy()
    peer_weights, peer_seconds = run_external_peer("run_cvxportfolio", problem._asdict(), returns, 20)
    np.testing.assert_allclose(solve_portfolio(problem), peer_weights, atol=1e-4)
    work = "A round of `optimal` on 500 assets, with its risk model and learning"
    yield RatioRow(work, seconds / len(returns), "cvxportfolio, without learning", peer_seconds, 1 / 40)


def benchmark_sp500():
    common = (get_data_path("sp500_prices.parquet"), "--start", "2008", "--rebalance", "weekly")
    top = (*common, "--portfolio", "top:n=50")
    optimal = (*common, "--portfolio", "optimal", "--panel", "stocks")
    optimal += ("--eligible", get_data_path("sp500_members.csv"))
    with TemporaryDirectory() as directory:
        commands = {
            "`compare --portfolio top:n=50 --out`": (("compare", *top, "--out", directory), 7),
            "The same with `--panel stocks`, `--eligible` and `optimal`": (
                ("compare", *optimal, "--out", directory),
                10,
            ),
            "`signal --portfolio top:n=50`": (("signal", *top), 4),
        }
        for work, (arguments, max_seconds) in commands.items():
            usage = min(measure_command(*arguments) for _ in range(2))
            yield UsageRow(work, usage, Usage(max_seconds))


def benchmark_sp500_sweep():
    prices = sp.load_universe(get_data_path("sp500_prices.parquet"))
    arguments = (prices, sp.StockExperts(), "expected-return")
    options = {"start": "2008", "rebalance": "weekly", "eligible": get_data_path("sp500_members.csv")}
    results = {}

    def run_single():
        results["single"] = sp.compare(*arguments, portfolio="optimal:max_weight=0.02", **options)
        str(results["single"])

    def run_sweep():
        results["sweep"] = sp.sweep(*arguments, SWEEP_GRID, portfolio="optimal", **options)

    (single_seconds,) = measure_best_seconds(run_single, repeats=1)
    seconds = measure_seconds(run_sweep)
    cells = results["sweep"].table.set_index(list(SWEEP_GRID))
    np.testing.assert_allclose(
        cells.loc[(0.1, 0.02, 2), "wealth_ratio"], results["single"].table["wealth_ratio"].iloc[0], rtol=1e-9
    )
    work = "`sweep`, 100 cells of `optimal`'s settings and fees"
    yield RatioRow(work, seconds, "one `compare` in process", single_seconds, 10)
