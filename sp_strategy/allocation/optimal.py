"""The portfolio that weighs expected returns against risk and costs. See docs/portfolios.md."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf, sqrt

import numpy as np

from sp_strategy.allocation.amortisation import CostAmortiser
from sp_strategy.allocation.calibration import Position, ScoreCalibration
from sp_strategy.allocation.covariance import (
    Covariance,
    CovarianceModel,
    compute_variance,
    multiply_covariance,
)
from sp_strategy.allocation.limits import LimitSettings, RoundLimits
from sp_strategy.allocation.portfolios import AllocationBlock, Portfolio
from sp_strategy.allocation.risk_control import RiskController
from sp_strategy.allocation.sizings import AllIn, Scaled, Sizing, check_volatility
from sp_strategy.allocation.solver import PortfolioProblem, solve_portfolio
from sp_strategy.core.arrays import Floats, Ints
from sp_strategy.core.errors import InputError, check_choice, check_number
from sp_strategy.rules.decisions import TIE_TOLERANCE

DEFAULT_VOLATILITY = 0.1
_MAX_SOLVES = 6
"""How often a round is solved, each time with more risk aversion, until its risk is within the limit."""


@dataclass
class Optimal(Portfolio):
    """Chooses and sizes: weighs the expected moves against their joint risk and the cost of trading.

    It starts from what the account holds, and gives no order for an asset that is not worth trading. Risk
    comes from a factor model learned from the past. Scores that are not expected moves are calibrated.

    Args:
        volatility: The account's long-run yearly volatility, where no cap binds.
        tracking_error: In place of `volatility`: stay fully invested, with this yearly volatility of the
            difference from the benchmark's constant weights, or else from equal weights.
        max_leverage: The most that the targets' sizes sum to.
        max_weight: The largest size of one target. By default it is 10 over the number of available assets,
            kept within 0.05 and 1.
        neutral: "dollar" makes the targets sum to zero, and "group" does so within each group. Under
            `tracking_error` this holds for the differences from the benchmark.

    >>> from sp_strategy import compare, sample_prices
    >>> portfolio = Optimal(max_weight=0.5)
    >>> result = compare(sample_prices(), portfolio=portfolio, rebalance="monthly", engine="fast")
    >>> result.targets().max().item()
    0.5
    """

    volatility: float = DEFAULT_VOLATILITY
    tracking_error: float | None = None
    max_leverage: float = 1.0
    max_weight: float | None = None
    neutral: str | None = None

    uses_holdings = True
    uses_correlations = True
    sizes_targets = True
    weighs_costs = True

    def __post_init__(self) -> None:
        check_volatility("volatility", self.volatility)
        check_number("max_leverage", self.max_leverage, 0, 1000, strict=True)
        if self.max_weight is not None:
            check_number("max_weight", self.max_weight, 0, 1000, strict=True)
        if self.neutral is not None:
            check_choice("neutral", self.neutral, ("dollar", "group"))
        if self.tracking_error is not None:
            check_volatility("tracking_error", self.tracking_error)
            if self.volatility != DEFAULT_VOLATILITY:
                raise InputError("optimal has both volatility and tracking_error; give one of them")
            if self.max_leverage < 1:
                raise InputError(
                    f"max_leverage is {self.max_leverage}; tracking_error is fully invested: give 1 or more"
                )

    @property
    def needs_groups(self) -> bool:
        return self.neutral == "group"

    def get_equivalent_sizing(self) -> Sizing:
        if self.tracking_error is not None:
            return AllIn()
        return Scaled(self.volatility, self.max_leverage)

    def start(self, names: Sequence[str], short: bool) -> None:
        super().start(names, short)
        if self.neutral is not None and self.tracking_error is None and not short:
            raise InputError(
                f"optimal with neutral={self.neutral} must sell short; give short=True (--short), or a "
                "tracking_error"
            )
        self._limits = LimitSettings(
            self.max_leverage, self.max_weight, self.neutral, short, self.tracking_error is not None
        )
        self._covariance_model = CovarianceModel(len(names))
        self._calibration = ScoreCalibration(
            is_relative=self.neutral is not None or self._limits.tracks_benchmark
        )
        self._amortiser = CostAmortiser(len(names))
        self._controller = RiskController(self.tracking_error or self.volatility)

    def allocate(self, block: AllocationBlock) -> Floats:
        market = block.market
        statistics = market.get_statistics()
        self._calibration.observe_returns(market)
        self._controller.observe_returns(statistics.returns, statistics.bar_years)
        targets = np.zeros(block.scores.shape)
        if not len(targets):
            return targets
        is_candidate = market.available[-1]
        if self.tracking_error is None:
            is_candidate = is_candidate & ~np.isnan(block.scores[0]) & (statistics.volatility[-1] > 0)
        assets = np.flatnonzero(is_candidate)
        assert block.correlations is not None
        covariance = self._covariance_model.estimate(
            assets, statistics.volatility[-1], block.correlations, float(market.round_years[0])
        )
        if len(assets):
            weights = self._choose_weights(block, assets, covariance)
            is_unchanged = (weights == block.state.weights[assets]) & (weights != 0)
            targets[0, assets] = np.where(is_unchanged, np.nan, weights)
        return targets

    def _choose_weights(self, block: AllocationBlock, assets: Ints, covariance: Covariance) -> Floats:
        """Return the weights of the `assets` at the `block`'s decision, and learn from them."""
        round_years = float(block.market.round_years[0])
        limits = self._limits.build_round_limits(block, assets)
        scores = _standardise_scores(block.scores[0, assets] / sqrt(round_years), covariance, limits)
        ideal_weights = _find_ideal_weights(scores * covariance.volatility, covariance, limits)
        sharpe = sqrt(compute_variance(covariance, ideal_weights))
        self._calibration.observe_ideal(Position(assets, ideal_weights), sharpe, round_years)
        slope = self._calibration.estimate_slope(block.forecast.is_expected_move)
        expected_returns, trading_costs = self._amortiser.amortise(
            assets, scores, block.market.order_costs[0, assets], slope * covariance.volatility, round_years
        )
        problem = PortfolioProblem(
            expected_returns=expected_returns,
            loadings=covariance.loadings,
            specific_variances=covariance.specific_variances,
            holdings=block.state.weights[assets],
            trading_costs=trading_costs,
            borrowing_costs=block.market.asset_costs.borrow[assets],
            lower_bounds=limits.lower_bounds,
            upper_bounds=limits.upper_bounds,
            group_indices=limits.group_indices,
            group_totals=limits.group_totals,
            max_leverage=float(self.max_leverage),
        )
        aversion = self._controller.choose_aversion(slope * sharpe, slope * self._calibration.usual_sharpe)
        weights, variance = self._solve_within_risk_limit(problem, covariance, limits.benchmark, aversion)
        # An account in cash may only be training, and a cap on leverage must not be made up for.
        is_capped = self.tracking_error is None and np.abs(weights).sum() > self.max_leverage * (1 - 1e-6)
        if problem.holdings.any() and (not is_capped or self._controller.get_risk_multiple(variance) > 1):
            self._controller.update_correction(variance, round_years)
        self._controller.observe_position(Position(assets, weights - limits.benchmark), variance)
        return weights

    def _solve_within_risk_limit(
        self, problem: PortfolioProblem, covariance: Covariance, benchmark: Floats, aversion: float
    ) -> tuple[Floats, float]:
        """Return the weights, and the variance of their difference from the `benchmark`.

        The `problem` is for a risk aversion of 1 and no benchmark. Dividing its returns and costs by
        `aversion` is the same as multiplying its variances.
        """
        benchmark_covariances = multiply_covariance(covariance, benchmark)
        for solve_count in range(_MAX_SOLVES):
            weights = solve_portfolio(
                problem._replace(
                    expected_returns=problem.expected_returns / aversion + benchmark_covariances,
                    trading_costs=problem.trading_costs / aversion,
                    borrowing_costs=problem.borrowing_costs / aversion,
                )
            )
            variance = compute_variance(covariance, weights - benchmark)
            risk_ratio = self._controller.get_risk_to_limit_ratio(variance)
            if risk_ratio <= 1:
                break
            # The factor doubles with each solve, as costs can leave a wide range in which nothing trades.
            factor = 1.05 * risk_ratio * 2**solve_count
            self._controller.raise_correction(factor)
            aversion *= factor
        return weights, variance


def _standardise_scores(scores: Floats, covariance: Covariance, limits: RoundLimits) -> Floats:
    """Treat the mean of the `scores` as a view on the market, and the rest as views on each asset.

    Taken literally, equal scores would say that volatile and unusual assets earn more than the market's risk
    explains. So the mean is dropped within each group of the `limits`, or without any, shared out by each
    asset's correlation with the others. A missing score counts as the mean.
    """
    has_score = ~np.isnan(scores)
    scores = np.where(has_score, scores, 0.0)
    if len(limits.group_totals):
        groups = limits.group_indices
        means = np.bincount(groups, scores) / np.maximum(np.bincount(groups, has_score), 1)
        differences = has_score * (scores - means[groups])
        # Equal scores leave rounding errors, which calibration would scale up to a whole portfolio.
        return np.where(np.abs(differences) > TIE_TOLERANCE * np.abs(scores), differences, 0.0)
    correlations = multiply_covariance(covariance, 1 / covariance.volatility) / covariance.volatility
    return scores + scores.mean() * (correlations / correlations.mean() - 1)


def _find_ideal_weights(expected_returns: Floats, covariance: Covariance, limits: RoundLimits) -> Floats:
    """Return the best differences from the benchmark for a risk aversion of 1, without costs or caps."""
    zeros = np.zeros(len(expected_returns))
    problem = PortfolioProblem(
        expected_returns=expected_returns,
        loadings=covariance.loadings,
        specific_variances=covariance.specific_variances,
        holdings=zeros,
        trading_costs=zeros,
        borrowing_costs=zeros,
        lower_bounds=np.where(limits.lower_bounds < limits.benchmark, -inf, 0.0),
        upper_bounds=zeros + inf,
        group_indices=limits.group_indices,
        group_totals=np.zeros(len(limits.group_totals)),
        max_leverage=inf,
    )
    return solve_portfolio(problem)
