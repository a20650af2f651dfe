"""Signals, ballots and targets that cannot be rerun, screened for knowing coming moves.

The method is in docs/audit.md.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
lazy from scipy.special import ndtri

from sp_strategy.core.arrays import Flags, Floats, Ints
from sp_strategy.core.bars import MICROSECONDS_PER_DAY, OPEN, TIME, Bars
from sp_strategy.evidence.charges import is_cash_like
from sp_strategy.evidence.correlation import correlate_columns, rank_columns
from sp_strategy.execution.policy import TargetPolicy
from sp_strategy.experts.recorded import RecordedExperts
from sp_strategy.market.market import Market
from sp_strategy.market.years import DAYS_PER_YEAR, TRADING_DAYS_PER_YEAR
from sp_strategy.pipeline.batch import BatchRunner

SAMPLED_ASSETS = 12
"""How many assets of a larger universe are screened before the verdict. An edge's largest sources follow."""
# The largest plausible rank correlation: with one bar's move (a vote that is right 67% of the time), with
# the sum of several, and with the move over a slow column's own step.
_MAX_SINGLE_CORRELATION = 0.3
_MAX_SUM_CORRELATION = 0.47
_MAX_STEP_CORRELATION = 0.6
# Over months, an honest slow signal passes those limits. It stays within what this Sharpe ratio implies.
_MAX_SHARPE_RATIO = 2.0
_FALSE_ALARM_RATE = 1e-4
_MIN_BARS = 20
_MIN_STEPS = 8
_MAX_BARS = 20_000
_CHUNK_COLUMNS = 100
_SINGLE_MOVES = 64
_HORIZONS = np.array([2, 3, 5, 7, 10, 14, 21, 30, 42, 63, 90, 126, 180, 252, 360, 500])


@dataclass(frozen=True)
class Leak:
    """A column that knows the moves of about the next `lag` bars.

    Attributes:
        kind: "signal", "expert" or "target".
        name: The column's name.
        correlation: Its rank correlation with those moves.
        lag: The fewest bars by which to delay it.
        asset: The asset on which it was found, if there are several.
        pattern: "filled backwards" or "interpolated", if its shape gave it away; otherwise None.
    """

    kind: str
    name: str
    correlation: float
    lag: int
    asset: str | None = None
    pattern: str | None = None

    def __str__(self) -> str:
        subject = f"{self.kind} {self.name!r}"
        if self.asset is not None:
            subject = f"for {self.asset}, {subject}"
        if self.pattern is not None:
            return (
                f"{subject} looks {self.pattern}, which shows later values early, and it foretells the moves "
                "until they were due; give each value only on its own date, or set dated=known if every row "
                "was known on its date"
            )
        moves = "coming moves"
        bars = f"{self.lag} bars"
        if self.lag == 1:
            moves = "the next move"
            bars = "one bar"
        fix = f"signals[{self.name!r}].shift({self.lag})" if self.kind == "signal" else "later dates"
        return (
            f"{subject} knows {moves} implausibly well (rank correlation {self.correlation:.2f}); remove it, "
            f"or lag it by as far as it looks ahead, at least {bars}, with {fix}"
        )


def sample_assets(market: Market, count: int = SAMPLED_ASSETS) -> list[int]:
    """Return up to `count` assets: those that are available longest, in the market's order."""
    bar_counts = market.available[market.start_row :].sum(axis=0)
    return sorted(np.argsort(-bar_counts, kind="stable")[:count].tolist())


def find_leaks(runner: BatchRunner, assets: Iterable[int] | None = None) -> list[Leak]:
    """Return the signals or recorded experts that know coming moves implausibly well, worst first.

    Args:
        runner: The panels and their market.
        assets: The assets to screen, by default all. The result is that of the first with any leak.
    """
    market = runner.market
    for asset in range(len(market.names)) if assets is None else assets:
        if (values := get_unverified_values(runner, asset)) is None:
            continue
        panel = runner.panels[market.names[asset]]
        is_recorded = all(isinstance(leaf, RecordedExperts) or leaf.holds for leaf in panel.list_panels())
        if leaks := screen_asset(market, asset, values, panel.names, "expert" if is_recorded else "signal"):
            return leaks
    return []


def get_unverified_values(runner: BatchRunner, asset: int) -> Floats | None:
    """Return an `asset`'s bars x experts of values from elsewhere, if any; NaN while it is unavailable."""
    market = runner.market
    values = runner.panels[market.names[asset]].unverified(market.assets.get_bars(asset))
    is_available = market.available[market.assets.get_rows(asset), asset]
    if values is None or is_available.all():
        return values
    return np.where(is_available[:, None], values, np.nan)


def correlate_signals(runner: BatchRunner, assets: Iterable[int]) -> pd.DataFrame:
    """Correlate the ranks of each signal from elsewhere with the next move, pooled over some `assets`.

    Returns:
        A row for each signal: the correlation of its `level`, that of its `change` since the bar before, and
        the `count` of bars with a value.
    """
    market = runner.market
    parts = []
    for asset in assets:
        close = market.assets.close[market.assets.get_rows(asset), asset]
        moves = close[1:] / close[:-1] - 1
        values = get_unverified_values(runner, asset)
        if values is None or len(moves) < _MIN_BARS or is_cash_like(moves, market.years.bars_per_year):
            continue
        with np.errstate(invalid="ignore", over="ignore"):
            ranks = rank_columns(np.hstack([values, np.diff(values, axis=0, prepend=np.nan)])[:-1])
        correlations, counts = correlate_columns(ranks, moves[:, None] / (moves.std() or 1.0))
        level, change = (correlations * counts).reshape(2, -1)
        columns = {"level": level, "change": change, "count": counts[: len(level), 0]}
        parts.append(pd.DataFrame(columns, runner.panels[market.names[asset]].names))
    if not parts:
        return pd.DataFrame(columns=["level", "change", "count"], dtype=float)
    totals = pd.concat(parts).groupby(level=0, sort=False).sum().query("count > 0")
    return totals[["level", "change"]].div(totals["count"], axis=0).assign(count=totals["count"])


def screen_targets(market: Market, policies: Mapping[str, TargetPolicy], assets: Iterable[int]) -> list[Leak]:
    """Return the strategies whose targets know coming moves implausibly well, worst first.

    Args:
        market: The market that was traded.
        policies: Each strategy's targets, by its name.
        assets: The assets to screen. The result is that of the first with any leak.
    """
    for asset in assets:
        rows = market.get_traded_rows(asset)
        columns = [
            pd.Series(policy.targets[:, asset], policy.rows).ffill().reindex(rows, method="ffill")
            for policy in policies.values()
        ]
        is_available = market.available[market.start_row + rows, asset]
        values = np.where(is_available[:, None], np.column_stack(columns), np.nan)
        if leaks := screen_asset(market, asset, values, list(policies), "target"):
            return leaks
    return []


def screen_asset(market: Market, asset: int, values: Floats, names: Sequence[str], kind: str) -> list[Leak]:
    """Screen an `asset` of a `market`, on its last `len(values)` bars. See `screen_columns`."""
    rows = market.assets.get_rows(asset)[-len(values) :]
    if not len(values):
        return []
    at_open = bool(market.fills_at_open[rows, asset].mean() > 0.5)
    leaks = screen_columns(
        values, names, market.assets.get_bars(asset, rows[0]), at_open, kind, len(market.names)
    )
    if len(market.names) == 1:
        return leaks
    return [replace(leak, asset=market.names[asset]) for leak in leaks]


def screen_columns(
    values: Floats,
    names: Sequence[str],
    bars: Bars,
    at_open: bool,
    kind: str = "signal",
    asset_count: int = 1,
) -> list[Leak]:
    """Return the columns that know one asset's coming moves implausibly well, worst first.

    Args:
        values: Bars x columns, NaN where there is no value.
        names: The columns' names.
        bars: The asset's bars.
        at_open: Whether orders fill at the next open.
        kind: What a column is called in the message.
        asset_count: The number of assets in the market, for the Bonferroni correction.
    """
    close = bars.close
    if len(close) < 2 or is_cash_like(close[1:] / close[:-1] - 1, 1 / _compute_bar_years(bars)):
        return []
    screen = _LeakScreen(bars, at_open, len(names) * asset_count)
    leaks = []
    for first in range(0, len(names), _CHUNK_COLUMNS):
        for suspect in screen.find_suspects(values[:, first : first + _CHUNK_COLUMNS]):
            leaks.append(Leak(kind, names[first + suspect.column], suspect.correlation, suspect.lag))
    return sorted(leaks, key=lambda leak: -leak.correlation)


def _compute_bar_years(bars: Bars) -> float:
    if not bars.dated:
        return 1 / TRADING_DAYS_PER_YEAR
    time = bars.clock[:, TIME]
    return float(time[-1] - time[0]) / (len(time) - 1) / MICROSECONDS_PER_DAY / DAYS_PER_YEAR


class _Suspect(NamedTuple):
    """A column that knows too much: its index, its rank correlation, and how many bars it looks ahead."""

    column: int
    correlation: float
    lag: int


class _LeakScreen:
    """The ranks of the moves that follow a sample of one asset's bars."""

    def __init__(self, bars: Bars, at_open: bool, column_count: int) -> None:
        self._close = close = bars.close
        self._bar_years = _compute_bar_years(bars)
        self._rows = rows = np.arange(0, len(close) - 1, len(close) // _MAX_BARS + 1)
        opens = bars.quotes[:, OPEN]
        # Knowing the overnight gap is worth nothing to an order that fills at the next open.
        gaps = np.ones(len(close) - 1) if at_open else opens[1:] / close[:-1]
        close_growth = close[1:] / close[:-1]
        growth = np.column_stack([gaps, close[1:] / opens[1:], close_growth])
        ranks = rank_columns(np.where(growth == 1, np.nan, growth))
        self._close_ranks = ranks[:, -1]
        offsets = np.arange(_SINGLE_MOVES)
        single_ranks = np.append(self._close_ranks, np.full(_SINGLE_MOVES, np.nan))[offsets[:, None] + rows]
        horizons = _HORIZONS[len(close) / _MIN_STEPS >= _HORIZONS]
        later_closes = np.append(close, np.full(_HORIZONS[-1], np.nan))[rows[:, None] + horizons]
        sum_ranks = rank_columns(later_closes / close[rows, None])
        # Column-major, as `correlate_columns` reads it.
        self._move_ranks = np.vstack([ranks[rows, :-1].T, single_ranks, sum_ranks.T]).T
        self._lags = np.concatenate([[1, 1], offsets + 1, horizons])
        self._spans = np.append(np.ones(_SINGLE_MOVES + 2), horizons)
        self._critical_value = -float(ndtri(_FALSE_ALARM_RATE / (4 * len(self._lags) * max(column_count, 1))))
        # Under bid-ask bounce, a causal signal's correlation can reach the root of the lag-1 autocorrelation.
        last_ranks = rank_columns(np.append(np.nan, close_growth)[rows, None])
        reversals, counts = correlate_columns(last_ranks, self._move_ranks[:, :3])
        largest_reversal = np.abs(reversals[counts >= _MIN_BARS]).max(initial=0)
        self._past_correlation = float(np.sqrt(min(largest_reversal, 0.6)))

    def find_suspects(self, values: Floats) -> Iterator[_Suspect]:
        """Yield each column of `values` whose level, or whose change since the bar before, knows too much."""
        with np.errstate(invalid="ignore", over="ignore"):
            changes = np.diff(values, axis=0, prepend=np.nan)
        ranks = rank_columns(np.hstack([values[self._rows], changes[self._rows]]))
        correlations, counts = correlate_columns(ranks, self._move_ranks)
        correlations = np.where(counts >= _MIN_BARS, np.abs(correlations), 0.0)
        # A vote cannot match a sum as closely as a number can, and a rare vote less still.
        variances = np.nan_to_num(pd.DataFrame(ranks).var(ddof=0).to_numpy())
        attainable = np.sqrt(12 * variances).clip(0.6, 1)[:, None]
        is_single = self._spans == 1
        # Overlapping sums repeat each other, so they count as fewer independent observations.
        independent_counts = counts / np.maximum(2 * self._spans / 3, 1)

        def select_excessive(floor: Floats | float) -> Floats:
            """Return columns x moves of the correlations past both their limit and `floor`, or 0."""
            single_z = self._compute_z(correlations, counts, np.maximum(_MAX_SINGLE_CORRELATION, floor))
            sum_limit = np.maximum(_MAX_SUM_CORRELATION, floor) * attainable
            is_excessive = np.where(
                is_single,
                single_z > self._critical_value,
                self._is_implausible(correlations, independent_counts, sum_limit),
            )
            largest: Floats = (correlations * is_excessive).reshape(2, values.shape[1], -1).max(axis=0)
            return largest

        above_fixed_limit = select_excessive(0.0)
        above_sharpe_limit = select_excessive(self._compute_sharpe_implied_limit(self._spans))
        for column, excessive in enumerate(above_fixed_limit):
            if (
                excessive.any()
                and not above_sharpe_limit[column].any()
                and not self._tracks_one_move(changes[:, column])
            ):
                excessive = above_sharpe_limit[column]
            step_suspect = self._screen_own_step(values[:, column], column)
            if step_suspect is not None and step_suspect.correlation > excessive.max():
                yield step_suspect
            elif excessive.any():
                # A column that knows one move knows the sums that hold it, so those do not say how far.
                single_lag = self._lags[is_single & (excessive > 0)].max(initial=1)
                yield _Suspect(
                    column, float(excessive.max()), int(max(single_lag, self._lags[excessive.argmax()]))
                )

    def _compute_sharpe_implied_limit(self, spans: Floats | int) -> Floats:
        """Return the correlation with the move over `spans` bars that `_MAX_SHARPE_RATIO` implies."""
        signal_to_noise = _MAX_SHARPE_RATIO**2 * np.asarray(spans) * self._bar_years
        limit: Floats = np.sqrt(signal_to_noise / (1 + signal_to_noise))
        return limit

    def _tracks_one_move(self, changes: Floats) -> bool:
        """Whether a column's changes know some single later move, as when a bar enters a forward window."""
        series = np.column_stack([rank_columns(changes[:-1, None]), self._close_ranks])
        series = np.nan_to_num(series - pd.DataFrame(series).mean().to_numpy())
        spectra = np.fft.rfft(series, 2 * len(series), axis=0)
        products = np.fft.irfft(spectra[:, 0].conj() * spectra[:, 1])[: min(2 * _HORIZONS[-1], len(series))]
        error = series.std(axis=0).prod() * np.sqrt(len(series))
        return bool(np.abs(products).max() > self._critical_value * error)

    def _screen_own_step(self, values: Floats, column: int) -> _Suspect | None:
        """Set a slow column against the move from each of its new values to the next."""
        starts: Ints = np.flatnonzero(~np.isnan(values))
        if len(starts) < _MIN_STEPS:
            return None
        if np.mean(np.diff(starts) == 1) > 0.5:
            starts = starts[np.append(True, values[starts[1:]] != values[starts[:-1]])]
        steps = np.diff(starts)
        if len(steps) < _MIN_STEPS or (step := int(np.quantile(steps, 0.25))) < 2:
            return None
        # Only whole, regular steps: the bars until an honest signal next changes depend on the moves.
        whole_share = np.mean(np.abs(steps / step - np.rint(steps / step)) < 0.25)
        if whole_share < 0.9 or np.median(steps) > 2.5 * step:
            return None
        starts = starts[starts + step < len(self._close)]
        # The period may have begun on the row's own bar, or at its close.
        growth = self._close[starts[:, None] + np.array([step - 1, step])] / self._close[starts, None]
        correlations, counts = correlate_columns(rank_columns(values[starts, None]), rank_columns(growth))
        limit = np.maximum(_MAX_STEP_CORRELATION, self._compute_sharpe_implied_limit(step))
        if self._is_implausible(np.abs(correlations), counts, limit).any():
            return _Suspect(column, float(np.abs(correlations).max()), step)
        return None

    def _compute_z(self, correlations: Floats, counts: Floats, limit: float | Floats) -> Floats:
        """Return how many standard errors each correlation is above `limit`, by Fisher's transformation."""
        # A `limit` of 0 tests against zero, so `_past_correlation` does not raise it.
        bound = np.arctanh(np.maximum(limit, self._past_correlation) * np.sign(limit))
        z: Floats = (np.arctanh(np.minimum(correlations, 1 - 1e-12)) - bound) * np.sqrt(
            np.maximum(counts - 3, 0)
        )
        return z

    def _is_implausible(self, correlations: Floats, counts: Floats, limit: float | Floats) -> Flags:
        is_significant = self._compute_z(correlations, counts, 0) > self._critical_value
        return is_significant & (self._compute_z(correlations, counts, limit) > 1)
