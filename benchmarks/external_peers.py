"""The peers that have no build for Python 3.15. `run_external_peer` calls these in another interpreter.

Each takes NumPy arrays, and returns its answer and its time in seconds.
"""

import os
import pickle
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.timing import measure_best_seconds

os.environ["RAPTORBT_NO_VERSION_CHECK"] = "1"
INITIAL_CASH = 1e6


def time_job(job):
    return job(), *measure_best_seconds(job, repeats=2, warm_up=False)


def run_raptorbt(times, quotes, positions, fee):
    """Return each column's wealth. `quotes` has a row for each of open, high, low, close and volume."""
    raptorbt = import_module("raptorbt")
    config = raptorbt.BacktestConfig(initial_capital=INITIAL_CASH, fees=fee, fill_timing="next_bar_open")
    columns = np.ascontiguousarray(positions.T)

    def run_backtests():
        items = [raptorbt.BatchSingleItem(str(index), held, ~held) for index, held in enumerate(columns)]
        results = raptorbt.batch_single_backtest(times, *quotes, items, config)
        return np.array([result.metrics.end_value / INITIAL_CASH for _, result in results])

    return time_job(run_backtests)


def run_vectorbt_signals(opens, closes, positions, fee, engine):
    """Return each column's wealth, Sharpe ratio and drawdown."""
    vectorbt = import_module("vectorbt")
    entries = np.vstack([np.zeros_like(positions[:1]), positions[:-1]])
    settings = {"price": opens[:, None], "fees": fee, "init_cash": 1.0, "freq": "D", "engine": engine}

    def run_backtests():
        portfolio = vectorbt.Portfolio.from_signals(closes[:, None], entries, ~entries, **settings)
        return np.column_stack(
            [portfolio.final_value(), portfolio.sharpe_ratio(year_freq="252D"), -portfolio.max_drawdown()]
        )

    return time_job(run_backtests)


def run_vectorbt_orders(closes, targets, fee):
    """Return the wealth of one account at each close."""
    vectorbt = import_module("vectorbt")
    frames = (pd.DataFrame(closes), pd.DataFrame(targets))
    settings = {"size_type": "targetpercent", "cash_sharing": True, "group_by": True, "call_seq": "auto"}
    return time_job(
        lambda: vectorbt.Portfolio.from_orders(*frames, fees=fee, init_cash=1.0, **settings).value().values
    )


def run_cvxportfolio(problem, returns, round_count):
    """Return the weights that solve `problem`, and the time of a round of a backtest with a fitted model.

    Args:
        problem: The fields of a dollar-neutral `PortfolioProblem`, with one cost and bound for all assets.
        returns: Bars x assets. The backtest fits as many factors to them as `problem` has.
        round_count: The number of final bars that it trades.
    """
    cvx = import_module("cvxportfolio")
    returns = pd.DataFrame(returns, pd.bdate_range("2010", periods=len(returns))).add_prefix("S")
    names = returns.columns
    market = cvx.UserProvidedMarketData(returns=returns.assign(USDOLLAR=0.0), min_history=pd.Timedelta(0))
    cost = float(problem["trading_costs"][0])
    max_weight = float(problem["upper_bounds"][0])

    def create_policy(risk, **solver_options):
        forecast = cvx.ReturnsForecast(pd.Series(problem["expected_returns"], names))
        constraints = [
            cvx.MaxWeights(max_weight),
            cvx.MinWeights(-max_weight),
            cvx.DollarNeutral(),
            cvx.LeverageLimit(problem["max_leverage"]),
        ]
        objective = forecast - risk - cvx.TransactionCost(a=cost, b=None)
        return cvx.SinglePeriodOptimization(
            objective, constraints, include_cash_return=False, **solver_options
        )

    given_risk = cvx.FactorModelCovariance(
        F=pd.DataFrame(problem["loadings"].T, columns=names),
        d=pd.Series(problem["specific_variances"], names),
    )
    holdings = pd.Series(problem["holdings"], names)
    holdings["USDOLLAR"] = 1 - holdings.sum()
    trades = create_policy(0.5 * given_risk, solver="CLARABEL").execute(holdings, market, returns.index[-1])[
        0
    ]

    policy = create_policy(10 * cvx.FactorModelCovariance(num_factors=problem["loadings"].shape[1]))
    simulator = cvx.MarketSimulator(market_data=market, costs=[cvx.TransactionCost(a=cost, b=None)])
    result = simulator.backtest(policy, start_time=returns.index[-round_count - 1])
    # The median leaves out the first round, in which cvxpy compiles the problem.
    return (holdings + trades)[names].to_numpy(), float(result.policy_times.median())


if __name__ == "__main__":
    call_path = Path(sys.argv[1])
    function_name, arguments = pickle.loads(call_path.read_bytes())
    call_path.write_bytes(pickle.dumps(globals()[function_name](*arguments)))
