"""The part of the coming move that is only the prices' own noise unwinding.

A close at the bid, a coarse tick, a period's average or a market that shut early is not a price that anyone
can trade at, and the next quote corrects it. That can be forecast from the last quotes, and earns nothing
real.
"""

import math

import numpy as np

from sp_strategy.core.arrays import Flags, Floats, compile_kernel
from sp_strategy.core.bars import CLOSE, HIGH, LOW, OPEN
from sp_strategy.market.years import MAX_WEEKLY_BARS_PER_YEAR

# A linear forecast finds only part of what noise foretells, so it is charged this many times over.
_MARGIN = 2.0
_MIN_BARS = 30
_CLIP_DEVIATIONS = 4.0
_PREDICTOR_COUNT = 5
# Noise is corrected within a week: five daily or shorter bars, or one longer bar.
_NOISE_LIFETIME_BARS = 5
_MAX_FORTNIGHTLY_BARS_PER_YEAR = 30
_MAX_HALF_SPREAD = 0.01
# Changes in a random walk's period averages have this first-order autocorrelation.
_AVERAGED_AUTOCORRELATION = 0.25
_CRITICAL_Z = 2.3


def get_noise_lifetime(bars_per_year: float) -> int:
    """Return the number of bars after which a quote's noise foretells nothing."""
    return 1 if bars_per_year <= MAX_WEEKLY_BARS_PER_YEAR else _NOISE_LIFETIME_BARS


def forecast_noise(quotes: Floats, moves: Floats, market_moves: Floats) -> Floats:
    """Return, for each of one asset's bars, what a whole position is charged for noise.

    The charge is a multiple of the least-squares forecast of the coming move from the last two moves, the
    close's position in its bar, and the market's last move. It is fitted to the whole span, but it only ever
    lowers a strategy's credit, and no decision sees it.

    Args:
        quotes: Bars x (open, high, low, close), with no gaps.
        moves: For each bar, the simple return from its decision's fill to the next one's.
        market_moves: The market's return into each bar, or zeros for a single asset.
    """
    if len(quotes) <= _MIN_BARS:
        return np.zeros(len(quotes))
    predictors = _build_predictors(quotes, market_moves)
    slopes = np.linalg.lstsq(predictors @ predictors.T, predictors @ np.log1p(moves), 1e-8)[0]
    charges: Floats = _MARGIN * slopes @ predictors
    return charges


def limit_noise_on_long_bars(charges: Floats, close: Floats, bars_per_year: float) -> Floats:
    """Scale down the charges on bars of a fortnight or longer to what a spread or a tick could cause.

    A quote that is off by s, on bars whose moves have a standard deviation of v, causes a reversal whose
    forecast has a standard deviation of s^2 / v. Over a month v is far larger than any s, so a larger
    reversal is real, and so is any trend. Period averages are the exception: their error grows with the bar,
    so they keep their charges.

    Args:
        charges: Steps x assets, from `forecast_noise`.
        close: Bars x assets, NaN where there is no bar.
        bars_per_year: How many bars make a year.
    """
    if bars_per_year > _MAX_FORTNIGHTLY_BARS_PER_YEAR:
        return charges
    charged_assets = np.flatnonzero(charges.any(axis=0) & ((close > 0).sum(axis=0) > _MIN_BARS))
    if not len(charged_assets):
        return charges
    prices = [close[~np.isnan(close[:, asset]), asset] for asset in charged_assets]
    moves = [np.diff(np.log(series)) for series in prices]
    limited = charges.copy()
    for index in np.flatnonzero(~_detect_averages(moves, ~np.isnan(close[:, charged_assets]))):
        asset = charged_assets[index]
        if _compute_autocorrelation(moves[index]) > 0:
            limited[:, asset] = 0.0
            continue
        changes = np.abs(np.diff(prices[index]))
        tick = changes[changes > 0].min(initial=prices[index].max())
        noise_variance = _MAX_HALF_SPREAD**2 + np.mean((tick / prices[index]) ** 2) / 12
        deviation = math.sqrt(np.sum(charges[:, asset] ** 2) / len(moves[index]))
        limited[:, asset] *= min(_MARGIN * noise_variance / (moves[index].std() * deviation + 1e-300), 1.0)
    return limited


def _detect_averages(moves: list[Floats], has_price: Flags) -> Flags:
    """Return which assets' moves could be changes in period averages: correlated at lag 1 alone.

    Args:
        moves: Each asset's log moves between its own bars.
        has_price: Bars x assets: where those bars are.
    """
    autocorrelations = [_compute_autocorrelation(series) for series in moves]
    usual_autocorrelation = np.quantile(autocorrelations, 0.5, method="lower")
    fits_averages = np.zeros(len(moves), bool)
    is_outlier = np.zeros(len(moves), bool)
    pooled_departures = np.zeros(len(has_price))
    for index, series in enumerate(moves):
        scaled = (series - series.mean()) / (series.std() or 1.0)
        current = scaled[4:]
        first_lag = current * scaled[3:-1]
        later_lags = current * (scaled[2:-2] + scaled[1:-3] + scaled[:-4])
        # For averages these have a mean of zero. A trend raises it, and so does a lower autocorrelation.
        departures = later_lags - 2 * (first_lag - _AVERAGED_AUTOCORRELATION * current**2)
        pooled_departures[np.flatnonzero(has_price[:, index])[-len(departures) :]] += departures
        fits_averages[index] = _compute_z(departures) < _CRITICAL_Z
        is_outlier[index] = _compute_z(first_lag - usual_autocorrelation * current**2) > _CRITICAL_Z
    # One asset's estimate is noisy, so it must either stand out from the others or agree with them.
    is_averaged: Flags = fits_averages & (is_outlier | (_compute_z(pooled_departures) < _CRITICAL_Z))
    return is_averaged


def _compute_autocorrelation(moves: Floats) -> float:
    centred = moves - moves.mean()
    return float(centred[1:] @ centred[:-1] / max(float(centred @ centred), 1e-300))


def _compute_z(terms: Floats) -> float:
    return float(terms.sum() / max(terms.std() * math.sqrt(len(terms)), 1e-300))


@compile_kernel
def _build_predictors(quotes: Floats, market_moves: Floats) -> Floats:
    """Return predictors x bars, centred, and clipped so that one extreme bar does not set the slopes."""
    bar_count = len(quotes)
    predictors = np.zeros((_PREDICTOR_COUNT, bar_count))
    for t in range(bar_count):
        close = quotes[t, CLOSE]
        if t > 0:
            predictors[0, t] = np.log(close / quotes[t - 1, CLOSE])
            predictors[1, t] = predictors[0, t - 1]
        if quotes[t, OPEN] != close:
            predictors[2, t] = np.log(close / quotes[t, OPEN])
        if quotes[t, HIGH] != close or quotes[t, LOW] != close:
            predictors[3, t] = np.log(close / quotes[t, HIGH] * (close / quotes[t, LOW])) / 2
        predictors[4, t] = market_moves[t]
    for values in predictors:
        squares = 0.0
        for t in range(bar_count):
            squares += values[t] ** 2
        limit = _CLIP_DEVIATIONS * np.sqrt(squares / bar_count)
        total = 0.0
        for t in range(bar_count):
            values[t] = min(max(values[t], -limit), limit)
            total += values[t]
        for t in range(bar_count):
            values[t] -= total / bar_count
    return predictors
