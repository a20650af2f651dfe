"""The portfolio solver, against Clarabel."""

import clarabel
import numpy as np
import pytest
from scipy import sparse

from sp_strategy.allocation.solver import NO_GROUP, PortfolioProblem, solve_portfolio


def create_problem(seed):
    """Return a feasible problem with a random choice of limits, over a wide range of scales."""
    rng = np.random.default_rng(seed)
    asset_count = rng.choice([1, 2, 3, 8, 30, 80])
    factor_count = rng.integers(0, 8)
    volatility = 0.3 * np.exp(rng.choice([0.3, 1.5]) * rng.normal(size=asset_count))
    volatility *= np.sqrt(10 ** rng.uniform(-2, 2))
    loadings = volatility[:, None] * rng.normal(0.2, 0.4, (asset_count, factor_count))
    loadings[-1] = loadings[0]
    max_weight = rng.choice([0.05, 0.3, 1.0, np.inf])
    lower_bounds = np.where(rng.random(asset_count) < rng.choice([0, 0.3, 1]), 0.0, -max_weight)
    upper_bounds = np.full(asset_count, max_weight)
    feasible = rng.choice([0, 1]) * np.clip(rng.normal(0.05, 0.1, asset_count), lower_bounds, upper_bounds)
    group_count = rng.choice([0, 1, 4, 12])
    group_indices = rng.integers(rng.choice([NO_GROUP, min(0, group_count - 1)]), group_count, asset_count)
    return PortfolioProblem(
        expected_returns=rng.choice([0, 0.01, 0.1, 1]) * rng.normal(0.2, 1, asset_count),
        loadings=loadings,
        specific_variances=volatility**2 * rng.uniform(0.02, 1, asset_count),
        holdings=rng.choice([0, 0.1, 1]) * rng.normal(size=asset_count) * (rng.random(asset_count) < 0.8),
        trading_costs=rng.choice([0, 0.01, 0.3]) * rng.random(asset_count),
        borrowing_costs=rng.choice([0, 0.05]) * rng.random(asset_count),
        lower_bounds=lower_bounds,
        upper_bounds=upper_bounds,
        group_indices=group_indices,
        group_totals=np.array([feasible[group_indices == group].sum() for group in range(group_count)]),
        max_leverage=float(max(np.abs(feasible).sum(), 0.1) * rng.choice([1, 1.5, 10, np.inf])),
    )


def compute_objective(problem, weights):
    variance = problem.specific_variances @ weights**2 + np.sum((weights @ problem.loadings) ** 2)
    costs = problem.trading_costs @ np.abs(weights - problem.holdings)
    costs += problem.borrowing_costs @ np.maximum(-weights, 0)
    return problem.expected_returns @ weights - variance / 2 - costs


def solve_with_clarabel(problem):
    """Solve the primal problem in the variables: weights, sizes of trades, short parts."""
    count = len(problem.holdings)
    identity = np.eye(count)
    zero = np.zeros((count, count))
    membership = np.arange(len(problem.group_totals))[:, None] == problem.group_indices
    constraints = [
        (np.hstack([membership, 0 * membership, 0 * membership]), problem.group_totals),
        (np.hstack([identity, -identity, zero]), problem.holdings),
        (np.hstack([-identity, -identity, zero]), -problem.holdings),
        (np.hstack([-identity, zero, -identity]), np.zeros(count)),
        (np.hstack([zero, zero, -identity]), np.zeros(count)),
        (np.hstack([identity, zero, zero]), problem.upper_bounds),
        (np.hstack([-identity, zero, zero]), -problem.lower_bounds),
        (np.repeat([[1.0, 0, 2]], count, axis=1), [problem.max_leverage]),
    ]
    matrix = np.vstack([rows for rows, _ in constraints])
    bounds = np.concatenate([values for _, values in constraints])
    is_finite = np.isfinite(bounds)
    covariance = np.diag(problem.specific_variances) + problem.loadings @ problem.loadings.T
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = 1e-11
    solution = clarabel.DefaultSolver(
        sparse.csc_array(np.pad(np.triu(covariance), (0, 2 * count))),
        np.concatenate([-problem.expected_returns, problem.trading_costs, problem.borrowing_costs]),
        sparse.csc_array(matrix[is_finite]),
        bounds[is_finite],
        [
            clarabel.ZeroConeT(len(membership)),
            clarabel.NonnegativeConeT(int(is_finite.sum()) - len(membership)),
        ],
        settings,
    ).solve()
    return np.array(solution.x[:count])


def check_solution(problem):
    weights = solve_portfolio(problem)
    tolerance = 1e-8 * max(np.abs(weights).sum(), 1)
    assert (problem.lower_bounds <= weights).all()
    assert (weights <= problem.upper_bounds).all()
    assert np.abs(weights).sum() <= problem.max_leverage + tolerance
    for group, total in enumerate(problem.group_totals):
        assert weights[problem.group_indices == group].sum() == pytest.approx(total, abs=tolerance)
    expected = compute_objective(problem, solve_with_clarabel(problem))
    assert compute_objective(problem, weights) == pytest.approx(expected, rel=1e-6, abs=1e-8)


@pytest.mark.parametrize("seed", [349, 1496, 1582, 2525, 4069, 4605, 5082, 7020, 7375, 8280])
def test_problems_with_a_singular_dual_hessian(seed):
    check_solution(create_problem(seed))


def test_limits_that_contradict_each_other_raise():
    problem = create_problem(2525)
    with pytest.raises(ArithmeticError, match="did not converge"):
        solve_portfolio(problem._replace(group_totals=problem.group_totals + 1))


@pytest.mark.parametrize("first_seed", [0, 100, 200])
def test_objective_agrees_with_clarabel_within_every_limit(first_seed):
    for seed in range(first_seed, first_seed + 100):
        check_solution(create_problem(seed))
