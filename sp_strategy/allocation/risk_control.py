"""The risk aversion that keeps a portfolio's long-run volatility at a target."""

from math import exp, sqrt

from sp_strategy.allocation.calibration import NO_POSITION, Position
from sp_strategy.allocation.sizings import MAX_RISK_MULTIPLE
from sp_strategy.core.arrays import Floats

RISK_TOLERANCE = 1.5
"""To save costs, a round may keep this many times the risk intended for it, or the target if that is more."""
MIN_SHARPE = 0.02
"""Weaker forecasts than this get less than the target risk."""
BIAS_WINDOW_YEARS = 0.5
MIN_BIAS_WINDOW_BARS = 12.0
MIN_BIAS = 1 / 16
MAX_RETURN_Z_SCORE = 5.0
"""A return counts as at most this many standard deviations, so that one bad price has little effect."""
CORRECTION_YEARS = 3.0
MIN_CORRECTION = 0.1
MAX_CORRECTION = 1.5
_PRIOR_ROUND_COUNT = 8
_MAX_STEP = 1.0
"""The most that the correction's logarithm changes in a round."""


class RiskController:
    """Sets the risk aversion so that forecasts of the usual strength get the target risk.

    Two factors are learned. The bias is the ratio of the portfolio's realised variance to the risk
    model's prediction. The correction makes up for the risk that costs and bounds keep it from taking.

    Args:
        target: The yearly volatility or tracking error to aim for.
    """

    def __init__(self, target: float) -> None:
        self._target = target
        self._unit_position = NO_POSITION
        self._variance = 0.0
        self._variance_forecast_error = 0.0
        self._bias = 1.0
        self._bar_count = MIN_BIAS_WINDOW_BARS
        self._correction = 1.0
        self._intended_multiple = 0.0
        self._round_count = _PRIOR_ROUND_COUNT

    def observe_returns(self, returns: Floats, bar_years: Floats) -> None:
        """Update the bias from bars x assets of `returns`, whose lengths are `bar_years`."""
        if not len(self._unit_position.assets):
            return
        unit_returns = self._unit_position.compute_returns(returns)
        for unit_return, years in zip(unit_returns, bar_years.tolist(), strict=True):
            self._bar_count = min(self._bar_count + 1, max(BIAS_WINDOW_YEARS / years, MIN_BIAS_WINDOW_BARS))
            ratio = min(unit_return**2 / years, MAX_RETURN_Z_SCORE**2 * self._bias)
            self._variance_forecast_error += (ratio - self._bias) * self._variance * years
            self._bias = max(self._bias + (ratio - self._bias) / self._bar_count, MIN_BIAS)

    def observe_position(self, position: Position, variance: float) -> None:
        """Record the `position` chosen, less any benchmark, and the yearly `variance` predicted for it."""
        self._variance = variance
        self._variance_forecast_error = 0.0
        self._unit_position = NO_POSITION
        if variance > (1e-6 * self._target) ** 2:
            self._unit_position = Position(position.assets, position.weights / sqrt(variance))

    def get_risk_multiple(self, variance: float) -> float:
        """Return the risk of a portfolio with this predicted yearly `variance`, over the target."""
        return sqrt(variance * self._bias) / self._target

    def get_risk_to_limit_ratio(self, variance: float) -> float:
        """Return the risk of a portfolio with this predicted `variance`, over this round's limit."""
        limit = min(RISK_TOLERANCE * max(self._intended_multiple, 1.0), MAX_RISK_MULTIPLE)
        return self.get_risk_multiple(variance) / limit

    def choose_aversion(self, sharpe: float, usual_sharpe: float) -> float:
        """Return a round's risk aversion, given the ideal portfolio's `sharpe` ratio and `usual_sharpe`."""
        reference_sharpe = max(usual_sharpe, sharpe / MAX_RISK_MULTIPLE, MIN_SHARPE)
        self._intended_multiple = sharpe / reference_sharpe
        return reference_sharpe * sqrt(self._bias) * self._correction / self._target

    def update_correction(self, variance: float, round_years: float) -> None:
        """Move the correction toward the one that would have given this round the risk intended for it.

        Args:
            variance: The predicted yearly variance of the weights chosen.
            round_years: The mean length of a round in years.
        """
        error = min(self.get_risk_multiple(variance), MAX_RISK_MULTIPLE) ** 2 - self._intended_multiple**2
        self._round_count += 1
        gain = min(max(1 / self._round_count, round_years / CORRECTION_YEARS / 2), 1 / _PRIOR_ROUND_COUNT)
        # Crashes come before the bias can rise, so only the last round's realised variance shows them.
        step = gain * error + self._variance_forecast_error / self._target**2 / CORRECTION_YEARS / 2
        step = min(max(step, -_MAX_STEP), _MAX_STEP)
        self._correction = min(max(self._correction * exp(step), MIN_CORRECTION), MAX_CORRECTION)

    def raise_correction(self, factor: float) -> None:
        """Take back at once a correction that left the risk aversion too low by this `factor`."""
        self._correction = max(self._correction, min(self._correction * factor, 1.0))
