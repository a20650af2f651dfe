"""Ordinary runs that are easy to misjudge, for tests and the benchmark. Each maps a generator to a result."""

from functools import partial

import numpy as np
import pandas as pd
lazy from sklearn.linear_model import Ridge

import sp_strategy as sp
from tests.edges import wander

DAYS = pd.bdate_range("1985-01-01", periods=5000, name="date")
FORTY_YEARS = pd.bdate_range("1985-01-01", periods=10440, name="date")
MONTHS = pd.date_range("1990-01-31", periods=240, freq=pd.offsets.MonthEnd(), name="date")


def simulate_walk(random, edge=0.0, dates=DAYS):
    """Closes with clustered volatility and fat tails. `edge` is the expected next move, in volatilities."""
    volatility = 0.01 * np.exp(0.35 * wander(random, len(dates), 1, 0.985)[:, 0] - 0.12)
    moves = 3e-4 + volatility * (edge + random.standard_t(5, len(dates)) / np.sqrt(5 / 3))
    return pd.DataFrame({"close": 100 * np.r_[1, np.cumprod(1 + moves)[:-1]]}, dates)


def simulate_monthly_moves(random, stock_count):
    """Twenty years of stocks that all have the same expected return."""
    volatility = random.uniform(0.05, 0.13, stock_count)
    market = 0.006 + 0.045 * random.normal(size=(240, 1))
    return np.expm1(market + volatility * random.normal(size=(240, stock_count)) - volatility**2 / 2)


def compound_moves(moves, dates=MONTHS):
    return pd.DataFrame(100 * np.cumprod(1 + moves, axis=0), dates).add_prefix("S")


def learn_signals(prices, signals, direction=None, dated=None, rule="expected-return", **options):
    experts = sp.SignalExperts(signals, direction=direction, dated=dated)
    return sp.compare(prices, experts, rule, engine="fast", **options)


def hold_lowest(signal):
    return (signal.rank(axis=1) <= 10) / 10


def list_members(prices):
    return pd.DataFrame(True, prices.index, prices.columns)


def simulate_period_figure(random, prices, period="M", correlation=0.3):
    """A figure that is known at each period's last bar, and correlated with that period's return."""
    moves = np.log(prices["close"]).groupby(prices.index.to_period(period)).tail(1).diff().fillna(0)
    return correlation * moves / moves.std() + 0.95 * random.normal(size=len(moves))


def follow_trend(prices, bars):
    return sp.backtest_targets(prices, np.sign(prices["close"].pct_change(bars)).fillna(0))


# There is no edge, and the data can show it.


def run_few_trades(random, trade_count=5, bars=20, usual_position=1.0):
    positions = np.full(len(DAYS), usual_position)
    for first in random.integers(0, len(DAYS) - bars, trade_count):
        positions[first : first + bars] = 1 - usual_position
    return sp.backtest_targets(simulate_walk(random), pd.Series(positions, DAYS))


def run_filled_back(random, period="M", correlation=0.3):
    prices = simulate_walk(random)
    figure = simulate_period_figure(random, prices, period, correlation)
    return learn_signals(prices, figure.reindex(DAYS).bfill().to_frame("x"))


def run_filled_back_releases(random):
    """Each figure reflects the move since the one before, and is released on an irregular date."""
    prices = simulate_walk(random)
    rows = np.cumsum(random.integers(15, 28, 400))
    moves = np.log(prices["close"]).iloc[rows[rows < len(DAYS) - 1]].diff().fillna(0)
    figure = 0.3 * moves / moves.std() + 0.95 * random.normal(size=len(moves))
    return learn_signals(prices, figure.reindex(DAYS).bfill().to_frame("x"))


def run_filled_back_stocks(random):
    dates = DAYS[:2500]
    prices = compound_moves(random.normal(3e-4, 0.02, (2500, 30)), dates)
    figures = prices.apply(lambda close: simulate_period_figure(random, close.to_frame("close"), "M", 0.15))
    return learn_signals(
        prices, {"x": figures.reindex(dates).bfill()}, portfolio="top:n=10", rebalance="weekly"
    )


def run_interpolated(random, method="linear", difference=5):
    prices = simulate_walk(random)
    level = simulate_period_figure(random, prices).cumsum().reindex(DAYS).interpolate(method)
    return learn_signals(prices, level.diff(difference).to_frame("x"))


def run_quarter_end(random):
    """Earnings are dated at their quarter's end, and announced in the second month after."""
    moves = simulate_monthly_moves(random, 50)
    ends = np.flatnonzero(MONTHS.month % 3 == 0)[:-1]
    surprises = random.normal(size=(len(ends), 50))
    moves[ends + 2] += 0.02 * surprises
    prices = compound_moves(moves)
    return learn_signals(
        prices, {"x": pd.DataFrame(surprises, MONTHS[ends], prices.columns)}, portfolio="top:n=10"
    )


def run_missing_last_loss(random, loss=0.55, short_winners=False):
    """Fallen stocks sometimes fail, with a `loss` that the file omits. The survivors make up for it."""
    moves = simulate_monthly_moves(random, 100)
    levels = np.zeros((240, 100))
    is_alive = np.ones(100, bool)
    for month in range(1, 240):
        risk = 0.03 * (levels[month - 1] - levels[max(month - 13, 0)] < np.log(0.65))
        move = (1 + moves[month]) * (1 - (1 - loss) * risk) / (1 - risk) - 1
        is_alive &= random.random(100) >= risk
        levels[month] = levels[month - 1] + np.log1p(move)
        moves[month] = np.where(is_alive, move, np.nan)
    prices = compound_moves(moves)
    growth = prices / prices.shift(12)
    return sp.backtest_targets(prices, hold_lowest(growth) - short_winners * hold_lowest(-growth))


def run_stale_closes(random, traded_share=0.5, has_opens=False):
    """A bond trades on some days, and its close is repeated on the rest. Its index is always current."""
    index_moves = random.normal(1e-4, 0.005, len(DAYS))
    value = pd.Series(100 * np.cumprod(1 + index_moves + random.normal(0, 0.002, len(DAYS))), DAYS)
    is_traded = random.random(len(DAYS)) < traded_share
    prices = value.where(is_traded).ffill().to_frame("close")
    if has_opens:
        prices["open"] = value.shift().where(is_traded).fillna(prices["close"])
    return learn_signals(prices.dropna(), pd.DataFrame({"x": index_moves}, DAYS).rolling(5).sum())


def run_monthly_averages(random):
    return follow_trend(simulate_walk(random, dates=FORTY_YEARS).resample(pd.offsets.MonthEnd()).mean(), 1)


def run_smoothed_prices(random):
    return follow_trend(np.exp(np.log(simulate_walk(random)).ewm(alpha=0.5).mean()), 3)


def run_beside_a_bill_fund(random, gives_rate=True):
    """A bill fund's return is foreseeable, which is neither an edge nor a leak."""
    rate = np.clip(0.03 + 0.02 * wander(random, 2500, 1, 0.999)[:, 0], 0, None)
    risky_moves = random.normal([3e-4, 2e-4], [0.01, 0.003], (2500, 2))
    prices = compound_moves(np.c_[risky_moves, rate / 261 + random.normal(0, 1e-4, 2500)], DAYS[:2500])
    options = {"cash_rate": pd.Series(rate, prices.index)} if gives_rate else {}
    signals = {"x": prices.pct_change(126)}
    return learn_signals(prices, signals, portfolio="best:n=1", rebalance="monthly", **options)


def run_changing_members(random, rule, portfolio):
    """Noise signals on 40 stocks that join and leave a universe at random."""
    dates = DAYS[:1500]
    moves = random.normal(3e-4, 0.01, (1500, 1)) * random.uniform(0.6, 1.4, 40)
    prices = compound_moves(moves + random.standard_t(5, (1500, 40)) * random.uniform(0.007, 0.02, 40), dates)
    signals = {
        f"s{index}": pd.DataFrame(wander(random, 1500, 40, persistence), dates, prices.columns)
        for index, persistence in enumerate([0.9, 0.97, 0.99, 0.999])
    }
    eligible = pd.DataFrame(wander(random, 1500, 40, 0.998) > -0.5, dates, prices.columns)
    return learn_signals(
        prices, signals, rule=rule, portfolio=portfolio, eligible=eligible, rebalance="weekly"
    )


def run_regressor(random):
    return run_changing_members(random, sp.Regressor(Ridge()), "top:n=8")


def draw_ideas(random, count=20, dates=DAYS):
    return (
        (pd.DataFrame(wander(random, len(dates), count, 0.97), dates) > 0).astype(float).add_prefix("idea ")
    )


def run_named_ideas(random):
    return sp.backtest_targets(simulate_walk(random), dict(draw_ideas(random).items()), fee_bps=0)


# There is no edge, and the data cannot prove it. The verdict can still say what the edge rests on.


def run_fitted_in_sample(random):
    prices = simulate_walk(random)
    features = wander(random, len(DAYS), 150, 0.9)
    coming = prices["close"].pct_change().shift(-1).fillna(0)
    fitted = features @ np.linalg.lstsq(features, coming, rcond=None)[0]
    return learn_signals(prices, pd.DataFrame({"x": fitted}, DAYS))


def run_signed_in_sample(random):
    prices = simulate_walk(random)
    signals = pd.DataFrame(wander(random, len(DAYS), 20, 0.95), DAYS).add_prefix("x")
    signs = np.sign(signals.corrwith(prices["close"].pct_change().shift(-1))).astype(int)
    return learn_signals(prices, signals, direction=signs.to_dict())


def run_later_time_zone(random):
    """New York's return is dated on a day when Tokyo had already closed."""
    new_york = random.normal(size=len(DAYS))
    return learn_signals(simulate_walk(random, 0.15 * new_york), pd.DataFrame({"x": new_york}, DAYS))


def run_todays_largest(random):
    prices = compound_moves(simulate_monthly_moves(random, 500))
    sizes = prices * np.exp(random.normal(size=500))
    largest = sizes.iloc[-1].nlargest(50).index
    return sp.backtest_targets(prices[largest], hold_lowest(sizes[largest]))


# There is an edge, and it can be traded.


def run_slow_factor(random, drift=0.2):
    dates = DAYS[:3000]
    quality = random.normal(size=100) + drift * wander(random, 3000, 100, 0.99)
    moves = 3e-4 + random.normal(0, 0.008, (3000, 1)) + random.normal(0, 0.015, (3000, 100))
    moves[1:] += 0.06 / 252 * quality[:-1]
    prices = compound_moves(moves, dates)
    quality = pd.DataFrame(quality, dates, prices.columns).iloc[::21]
    targets = (hold_lowest(-quality) - hold_lowest(quality)) / 2
    return sp.backtest_targets(prices, targets, eligible=list_members(prices))


def run_trend_on_monthly_bars(random):
    prices = simulate_walk(random, 0.12 * wander(random, len(FORTY_YEARS), 1, 0.985)[:, 0], FORTY_YEARS)
    return follow_trend(prices.groupby(FORTY_YEARS.to_period("M")).tail(1), 3)


def run_monthly_reversal(random):
    moves = simulate_monthly_moves(random, 50)
    moves[1:] -= 0.07 * (moves[:-1] - moves[:-1].mean(axis=1, keepdims=True))
    prices = compound_moves(moves)
    return sp.backtest_targets(prices, hold_lowest(prices.pct_change()), eligible=list_members(prices))


def run_slow_signal(random, persistence=0.998, strength=0.062, dates=FORTY_YEARS, **options):
    signal = wander(random, len(dates), 1, persistence)
    prices = simulate_walk(random, strength * signal[:, 0], dates)
    return learn_signals(prices, pd.DataFrame(signal, dates, ["x"]), **options)


def run_filled_forward(random, lag=0, smoothing=1):
    """A month-end figure that foretells the next month, filled forward as it should be."""
    month_ends = DAYS.to_series().groupby(DAYS.to_period("M")).tail(1).index
    figure = pd.Series(random.normal(size=len(month_ends)), month_ends).reindex(DAYS).ffill()
    prices = simulate_walk(random, 0.12 * figure.fillna(0).to_numpy())
    return learn_signals(prices, figure.shift(lag).rolling(smoothing).mean().to_frame("x"))


FALSE_EDGES = {
    "Five exits of 20 bars": run_few_trades,
    "Two exits of 5 bars": partial(run_few_trades, trade_count=2, bars=5),
    "Three entries of 250 bars": partial(run_few_trades, trade_count=3, bars=250, usual_position=0.0),
    "A monthly figure filled backwards": run_filled_back,
    "A weekly figure filled backwards": partial(run_filled_back, period="W", correlation=0.15),
    "Irregular releases filled backwards": run_filled_back_releases,
    "Stocks' monthly figures filled backwards": run_filled_back_stocks,
    "A monthly figure interpolated": run_interpolated,
    "A monthly figure interpolated by date": partial(run_interpolated, method="time", difference=1),
    "A monthly figure interpolated by a spline": partial(run_interpolated, method="cubic", difference=1),
    "Earnings dated at their quarter's end": run_quarter_end,
    "Losers, with last losses of 55% missing": run_missing_last_loss,
    "Losers less winners, with last losses of 30% missing": partial(
        run_missing_last_loss, loss=0.3, short_winners=True
    ),
    "Closes repeated on half the days": run_stale_closes,
    "Whole bars repeated on 70% of the days": partial(run_stale_closes, traded_share=0.3, has_opens=True),
    "A trend in monthly averages": run_monthly_averages,
    "A trend in smoothed prices": run_smoothed_prices,
    "Rotation with a bill fund": run_beside_a_bill_fund,
    "Rotation with a bill fund and no `cash_rate`": partial(run_beside_a_bill_fund, gives_rate=False),
    "20 named ideas, with no fee": run_named_ideas,
    "`blend` on noise, with changing members": partial(
        run_changing_members, rule="blend", portfolio="top:n=8"
    ),
    "`optimal` on noise, with changing members": partial(
        run_changing_members, rule="expected-return", portfolio="optimal"
    ),
    "`Regressor` on noise, with changing members": run_regressor,
}
DOUBTFUL_EDGES = {
    "A model fitted to the whole span": (run_fitted_in_sample, "plausibility"),
    "Signs chosen on the whole span": (run_signed_in_sample, "direction"),
    "A return from a later time zone": (run_later_time_zone, "delay"),
    "Today's 50 largest stocks": (run_todays_largest, "survivorship"),
}
TRUE_EDGES = {
    "A slow factor in 100 stocks": run_slow_factor,
    "A constant tilt in 100 stocks": partial(run_slow_factor, drift=0.0),
    "A trend on monthly bars": run_trend_on_monthly_bars,
    "A reversal on monthly bars": run_monthly_reversal,
    "A very slow signal, 40 years": run_slow_signal,
    "A signal that lasts a month, long and short": partial(
        run_slow_signal, persistence=0.95, strength=0.1, dates=DAYS, short=True, direction=1
    ),
    "A month-end figure filled forward": run_filled_forward,
    "A month-end figure filled forward and lagged": partial(run_filled_forward, lag=1),
    "A month-end figure filled forward and smoothed": partial(run_filled_forward, smoothing=5),
}
