"""One round's mean-variance problem with trading costs and limits, solved through its dual.

The assets interact only through the factor exposures, the group totals and the leverage. Given one
multiplier for each of those, every weight has a closed form. The dual function of the multipliers is convex
and piecewise quadratic, so Newton's method with a line search ends in a few steps. No assets x assets matrix
is formed.
"""

from typing import NamedTuple

import numpy as np

from sp_strategy.core.arrays import Floats, Ints, compile_helper, compile_kernel

NO_GROUP = -1
"""The group index of an asset that counts in no total."""

_MAX_NEWTON_STEPS = 500
_EXTRA_STEPS_PER_GROUP = 5
_MAX_LINE_SEARCH_STEPS = 100
_TOLERANCE = 1e-11
"""The largest residual of a constraint at a solution, relative to the size of the weights."""
_STALLED_TOLERANCE = 1e-9
"""The residual that is accepted once rounding errors keep it from falling."""
_MAX_RESIDUAL = 1e-5
_LINE_SEARCH_TOLERANCE = 0.01
"""The directional derivative at which a step is accepted, relative to its value at the step's start."""
_STEP_SCALE = 10.0
_MIN_DAMPING = 1e-13
"""Relative to the Hessian's diagonal, for constraints that repeat each other."""


class PortfolioProblem(NamedTuple):
    """Maximise, over the weights `w`,

        expected_returns @ w - (specific_variances @ w**2 + sum((w @ loadings)**2)) / 2
        - trading_costs @ abs(w - holdings) - borrowing_costs @ maximum(-w, 0)

    within the limits below, which some `w` must satisfy. The risk aversion is part of the variances.

    Attributes:
        expected_returns: By asset.
        loadings: Assets x factors, for uncorrelated factors of variance 1.
        specific_variances: By asset, above 0.
        holdings: The weights before trading, which may be outside the limits.
        trading_costs: By asset, for each unit of weight traded.
        borrowing_costs: By asset, for each unit of weight held short.
        lower_bounds: The least weight of each asset: 0 or less, or -inf.
        upper_bounds: The greatest weight of each asset: 0 or more, or inf.
        group_indices: Each asset's index in `group_totals`, or `NO_GROUP`.
        group_totals: What the weights in each group must sum to.
        max_leverage: The most that `abs(w)` may sum to, or inf.
    """

    expected_returns: Floats
    loadings: Floats
    specific_variances: Floats
    holdings: Floats
    trading_costs: Floats
    borrowing_costs: Floats
    lower_bounds: Floats
    upper_bounds: Floats
    group_indices: Ints
    group_totals: Floats
    max_leverage: float


class _Workspace(NamedTuple):
    """The solver's arrays. The multipliers are ordered: factors, groups, leverage.

    Attributes:
        weights: By asset, the best weight at the latest multipliers tried.
        sensitivities: By asset, the weight's derivative by its net return: 0 at a kink or a bound.
        net_returns: By asset, the expected return less the factors' and the group's multipliers.
        net_return_steps: By asset, how far a whole Newton step lowers `net_returns`.
        multipliers: The dual variables.
        gradient: Of the dual function.
        step: The Newton step of `multipliers`.
        reduced_step: Its part for the factors and the leverage.
        free_loadings: Factors x assets: scratch space for the loadings of the assets with a sensitivity.
        group_curvatures: By group, the Hessian's diagonal. It has no other entry between two groups.
        group_couplings: Groups x (factors, leverage) of the Hessian.
        hessian: The lower triangle among the factors and the leverage, and then its Cholesky factor.
    """

    weights: Floats
    sensitivities: Floats
    net_returns: Floats
    net_return_steps: Floats
    multipliers: Floats
    gradient: Floats
    step: Floats
    reduced_step: Floats
    free_loadings: Floats
    group_curvatures: Floats
    group_couplings: Floats
    hessian: Floats

    @classmethod
    def create(cls, asset_count: int, factor_count: int, group_count: int) -> _Workspace:
        """Return the arrays for a problem of this size, with the multipliers at 0."""
        size = factor_count + 1
        return cls(
            weights=np.zeros(asset_count),
            sensitivities=np.zeros(asset_count),
            net_returns=np.zeros(asset_count),
            net_return_steps=np.zeros(asset_count),
            multipliers=np.zeros(size + group_count),
            gradient=np.zeros(size + group_count),
            step=np.zeros(size + group_count),
            reduced_step=np.empty(size),
            free_loadings=np.empty((factor_count, asset_count)),
            group_curvatures=np.empty(group_count),
            group_couplings=np.empty((group_count, size)),
            hessian=np.empty((size, size)),
        )


def solve_portfolio(problem: PortfolioProblem) -> Floats:
    """Return the optimal weights. An asset that is not worth trading keeps its holding exactly.

    Args:
        problem: The objective and the limits.

    Raises:
        ArithmeticError: If no solution is found, as when the limits contradict each other.
    """
    asset_count, factor_count = problem.loadings.shape
    workspace = _Workspace.create(asset_count, factor_count, len(problem.group_totals))
    residual = _minimise_dual(problem, workspace)
    if not residual <= _MAX_RESIDUAL:
        raise ArithmeticError(f"the portfolio solver did not converge: its residual is {residual:g}")
    return workspace.weights


@compile_kernel
def _minimise_dual(problem: PortfolioProblem, workspace: _Workspace) -> float:
    """Leave the solution in `workspace.weights`, and return its residual."""
    multipliers = workspace.multipliers
    # A constraint with no free asset makes the Hessian singular. Damping in proportion to the residual, as in
    # the Levenberg-Marquardt method, keeps its multiplier's step near the size of the returns.
    step_scale = 0.0
    for asset in range(len(problem.holdings)):
        workspace.net_returns[asset] = problem.expected_returns[asset]
        step_scale += abs(problem.expected_returns[asset]) + problem.trading_costs[asset]
        step_scale += problem.specific_variances[asset] / len(problem.holdings)
    step_scale *= _STEP_SCALE / len(problem.holdings)
    _update_weights(problem, workspace, 0.0)
    previous_residual = np.inf
    for _ in range(_MAX_NEWTON_STEPS + _EXTRA_STEPS_PER_GROUP * len(problem.group_totals)):
        residual = _compute_gradient(problem, workspace)
        if residual <= _TOLERANCE or previous_residual <= residual <= _STALLED_TOLERANCE:
            break
        previous_residual = residual
        _compute_hessian(problem, workspace, residual / step_scale)
        _compute_newton_step(problem, workspace)
        length = _search_line(problem, workspace)
        for index in range(len(multipliers)):
            multipliers[index] += length * workspace.step[index]
        if multipliers[-1] < -1e-12 * length * workspace.step[-1]:  # 0, but for rounding
            multipliers[-1] = 0.0
        for asset in range(len(problem.holdings)):
            workspace.net_returns[asset] -= length * workspace.net_return_steps[asset]
    _round_to_kinks(problem, workspace.weights)
    return residual


@compile_helper
def _round_to_kinks(problem: PortfolioProblem, weights: Floats) -> None:
    """Round the `weights` that differ from 0 or their holding by an error, so that it is not ordered."""
    for asset in range(len(weights)):
        holding = problem.holdings[asset]
        if abs(weights[asset]) <= _STALLED_TOLERANCE:
            weights[asset] = 0.0
        elif abs(weights[asset] - holding) <= _STALLED_TOLERANCE:
            weights[asset] = min(max(holding, problem.lower_bounds[asset]), problem.upper_bounds[asset])


@compile_helper
def _update_weights(problem: PortfolioProblem, workspace: _Workspace, length: float) -> tuple[float, float]:
    """Set the weights that are best at `length` times the Newton step from the multipliers.

    Returns:
        The dual function's first and second derivatives along the step.
    """
    step = workspace.step
    factor_count = problem.loadings.shape[1]
    leverage_cost = workspace.multipliers[-1] + length * step[-1]
    slope = 0.0
    curvature = 0.0
    for factor in range(factor_count):
        slope += (workspace.multipliers[factor] + length * step[factor]) * step[factor]
        curvature += step[factor] ** 2
    for group in range(len(problem.group_totals)):
        slope += problem.group_totals[group] * step[factor_count + group]
    if step[-1] != 0:
        slope += problem.max_leverage * step[-1]
    for asset in range(len(problem.holdings)):
        holding = problem.holdings[asset]
        inverse_variance = 1 / problem.specific_variances[asset]
        net_return = workspace.net_returns[asset] - length * workspace.net_return_steps[asset]
        band = problem.trading_costs[asset] * inverse_variance
        long_aim = (net_return - leverage_cost) * inverse_variance
        short_aim = (net_return + leverage_cost + problem.borrowing_costs[asset]) * inverse_variance
        long_weight = max(min(max(holding, long_aim - band), long_aim + band), 0.0)
        short_weight = min(min(max(holding, short_aim - band), short_aim + band), 0.0)
        unbounded = long_weight + short_weight  # at most one of them is not 0
        weight = min(max(unbounded, problem.lower_bounds[asset]), problem.upper_bounds[asset])
        is_free = (weight == unbounded) & ((weight != holding) | (band == 0)) & (weight != 0)
        workspace.weights[asset] = weight
        workspace.sensitivities[asset] = is_free * inverse_variance
        change = workspace.net_return_steps[asset] + np.sign(weight) * step[-1]
        slope -= weight * change
        curvature += is_free * inverse_variance * change**2
    return slope, curvature


@compile_helper
def _compute_gradient(problem: PortfolioProblem, workspace: _Workspace) -> float:
    """Set the dual function's gradient, and return the largest relative residual."""
    gradient = workspace.gradient
    factor_count = problem.loadings.shape[1]
    for factor in range(factor_count):
        gradient[factor] = workspace.multipliers[factor]
    for group in range(len(problem.group_totals)):
        gradient[factor_count + group] = problem.group_totals[group]
    leverage = 0.0
    specific_variance = 0.0
    for asset in range(len(problem.holdings)):
        weight = workspace.weights[asset]
        if weight == 0:
            continue
        leverage += abs(weight)
        specific_variance += problem.specific_variances[asset] * weight**2
        for factor in range(factor_count):
            gradient[factor] -= problem.loadings[asset, factor] * weight
        if problem.group_indices[asset] != NO_GROUP:
            gradient[factor_count + problem.group_indices[asset]] -= weight
    gradient[-1] = problem.max_leverage - leverage
    if workspace.multipliers[-1] == 0 and gradient[-1] > 0:
        gradient[-1] = 0.0
    residual = 0.0
    for index in range(len(gradient)):
        scale = leverage
        if index < factor_count:
            scale = np.sqrt(specific_variance)
        residual = max(residual, abs(gradient[index]) / max(scale, 1.0))
    return residual


@compile_helper
def _compute_hessian(problem: PortfolioProblem, workspace: _Workspace, damping: float) -> None:
    """Set the dual function's Hessian, with `damping` for the constraints."""
    hessian = workspace.hessian
    couplings = workspace.group_couplings
    free_loadings = workspace.free_loadings
    factor_count = problem.loadings.shape[1]
    for k in range(factor_count + 1):
        hessian[-1, k] = 0.0
    for group in range(len(couplings)):
        workspace.group_curvatures[group] = damping
        for k in range(factor_count + 1):
            couplings[group, k] = 0.0
    free_count = 0
    for asset in range(len(problem.holdings)):
        sensitivity = workspace.sensitivities[asset]
        if sensitivity == 0:
            continue
        root = np.sqrt(sensitivity)
        signed_sensitivity = np.sign(workspace.weights[asset]) * sensitivity
        for k in range(factor_count):
            free_loadings[k, free_count] = root * problem.loadings[asset, k]
            hessian[-1, k] += signed_sensitivity * problem.loadings[asset, k]
        free_count += 1
        hessian[-1, -1] += sensitivity
        group = problem.group_indices[asset]
        if group != NO_GROUP:
            for k in range(factor_count):
                couplings[group, k] += sensitivity * problem.loadings[asset, k]
            couplings[group, -1] += signed_sensitivity
            workspace.group_curvatures[group] += sensitivity
    hessian[-1, -1] += _MIN_DAMPING * hessian[-1, -1] + damping
    for i in range(factor_count):
        for j in range(i + 1):
            product = 0.0
            for index in range(free_count):
                product += free_loadings[i, index] * free_loadings[j, index]
            hessian[i, j] = product
        hessian[i, i] += 1.0


@compile_helper
def _eliminate_groups(workspace: _Workspace) -> None:
    """Reduce the Newton system to the factors and the leverage, with its right side in `reduced_step`."""
    couplings = workspace.group_couplings
    right_side = workspace.reduced_step
    factor_count = len(right_side) - 1
    for k in range(factor_count):
        right_side[k] = -workspace.gradient[k]
    right_side[-1] = -workspace.gradient[-1]
    for group in range(len(couplings)):
        for i in range(len(right_side)):
            ratio = couplings[group, i] / workspace.group_curvatures[group]
            right_side[i] += ratio * workspace.gradient[factor_count + group]
            for j in range(i + 1):
                workspace.hessian[i, j] -= ratio * couplings[group, j]


@compile_helper
def _solve_reduced_system(workspace: _Workspace) -> None:
    """Solve in place by Cholesky's method, keeping the leverage's multiplier at 0 or above."""
    factor = workspace.hessian
    step = workspace.reduced_step
    for i in range(len(step)):
        for j in range(i + 1):
            remainder = factor[i, j]
            for k in range(j):
                remainder -= factor[i, k] * factor[j, k]
            if j < i:
                factor[i, j] = remainder / factor[j, j]
            else:
                factor[i, i] = np.sqrt(max(remainder, _MIN_DAMPING * factor[i, i]))
        for k in range(i):
            step[i] -= factor[i, k] * step[k]
        step[i] /= factor[i, i]
    # The leverage is last, so a 0 here leaves the solution of the system without it.
    if workspace.multipliers[-1] == 0 and (workspace.gradient[-1] == 0 or step[-1] < 0):
        step[-1] = 0.0
    for i in range(len(step) - 1, -1, -1):
        step[i] /= factor[i, i]
        for k in range(i):
            step[k] -= factor[i, k] * step[i]


@compile_helper
def _compute_newton_step(problem: PortfolioProblem, workspace: _Workspace) -> None:
    """Set `step` and `net_return_steps`, from the gradient and the Hessian."""
    _eliminate_groups(workspace)
    _solve_reduced_system(workspace)
    step = workspace.step
    factor_count = problem.loadings.shape[1]
    for k in range(factor_count):
        step[k] = workspace.reduced_step[k]
    step[-1] = workspace.reduced_step[-1]
    for group in range(len(problem.group_totals)):
        remainder = -workspace.gradient[factor_count + group]
        for k in range(factor_count + 1):
            remainder -= workspace.group_couplings[group, k] * workspace.reduced_step[k]
        step[factor_count + group] = remainder / workspace.group_curvatures[group]
    for asset in range(len(problem.holdings)):
        change = 0.0
        for k in range(factor_count):
            change += problem.loadings[asset, k] * step[k]
        if problem.group_indices[asset] != NO_GROUP:
            change += step[factor_count + problem.group_indices[asset]]
        workspace.net_return_steps[asset] = change


@compile_helper
def _search_line(problem: PortfolioProblem, workspace: _Workspace) -> float:
    """Return a step length near the dual function's minimum along the step, and set the weights there."""
    initial_slope = 0.0
    for index in range(len(workspace.step)):
        initial_slope += workspace.gradient[index] * workspace.step[index]
    max_length = np.inf
    if workspace.step[-1] < 0:
        max_length = -workspace.multipliers[-1] / workspace.step[-1]
    low = 0.0
    high = np.inf
    length = min(1.0, max_length)
    for _ in range(_MAX_LINE_SEARCH_STEPS):
        slope, curvature = _update_weights(problem, workspace, length)
        if abs(slope) <= -_LINE_SEARCH_TOLERANCE * initial_slope or (slope < 0 and length == max_length):
            return length
        if slope < 0:
            low = length
        else:
            high = length
        length -= slope / curvature
        if not low < length < high:
            length = max(min((low + high) / 2, 16 * low), high / 16 if high < np.inf else 0.0)
        length = min(length, max_length)
    _update_weights(problem, workspace, low)
    return low
