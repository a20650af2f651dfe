"""What a strategy must beat: the returns that its exposure to the market would have brought anyway."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from sp_strategy.core.arrays import AnyArray, Flags, Floats, as_float_array, compile_kernel
from sp_strategy.evidence import charges, noise
from sp_strategy.evidence.charges import Losses
from sp_strategy.evidence.records import CHARGES, ReturnRecord, build_exposure_record
from sp_strategy.execution.ledger import Ledger
from sp_strategy.market.market import Market

_MIN_BETA_STEPS = 20


class _MarketFactor(NamedTuple):
    """An equal weight in each available asset.

    Attributes:
        returns: Its return above cash at each step, or NaN where no asset is available.
        asset_counts: How many assets are available at each step.
        betas: Each asset's beta to it.
    """

    returns: Floats
    asset_counts: Floats
    betas: Floats


class ExposureBenchmarks:
    """Builds the `ReturnRecord` of strategies on one market.

    Args:
        market: The market that they traded.
    """

    def __init__(self, market: Market) -> None:
        self._market = market
        self._step_count = len(market.dates) - 1
        self._bars_per_year = market.years.bars_per_year

    def build_record(
        self, ledger: Ledger, baseline: Ledger, delay: int = 0, first_step: int = 0
    ) -> ReturnRecord:
        """Build the record of one account.

        Args:
            ledger: Its detailed ledger.
            baseline: The ledger of `always-long`, or else of `buy-and-hold`.
            delay: By how many bars to delay its holdings. Its costs stay as they were.
            first_step: The first step that counts.
        """
        assert ledger.holdings is not None
        weights = ledger.holdings
        returns = ledger.growth - 1
        if delay:
            weights = np.vstack([np.zeros((delay, weights.shape[1])), weights[:-delay]])
            returns += np.einsum("ta,ta->t", weights - ledger.holdings, self._fill_moves)
        steps = slice(first_step, None)
        exposure = weights @ self._factor.betas
        deductions = {}
        for kind, losses in self._losses.items():
            positions = weights[losses.steps, losses.assets]
            if kind != "stale":  # The rivals' returns have these errors too, so only the difference counts.
                asset_counts = np.maximum(self._factor.asset_counts[losses.steps], 1)
                market_weights = self._available[losses.steps, losses.assets] / asset_counts
                positions = positions - exposure[losses.steps] * market_weights
            deductions[kind] = losses.sum_by_step(positions, self._step_count)[steps, None]
        noise_bounds = self._compute_noise_bounds(weights, first_step, "ta,ta->")
        record = self._build_uncharged(returns[:, None], exposure[:, None], baseline, steps)
        return self._apply_charges(record, deductions, noise_bounds)

    def build_single_asset_record(
        self, returns: Floats, positions: AnyArray, baseline: Ledger
    ) -> ReturnRecord:
        """Build the record of many accounts in the market's only asset.

        Args:
            returns: Steps x strategies of returns, after costs.
            positions: Steps x strategies: the share of the account held after each step's fills.
            baseline: The ledger of the baseline.
        """
        positions = as_float_array(positions[: self._step_count])
        deductions = {}
        if len((stale := self._losses["stale"]).steps):
            deductions["stale"] = stale.sum_by_step(np.ones(1), self._step_count)[:, None] * positions
        noise_bounds = self._compute_noise_bounds(positions, 0, "ts,ta->s")
        record = self._build_uncharged(returns, positions, baseline, slice(None))
        return self._apply_charges(record, deductions, noise_bounds)

    def compute_contributions(self, ledger: Ledger) -> Floats:
        """Return what each asset earned the account of a detailed `ledger`, above its beta to the market."""
        weights = ledger.holdings
        assert weights is not None
        market_earnings = np.nan_to_num(self._factor.returns) @ weights * self._factor.betas
        contributions: Floats = np.einsum("ta,ta->a", weights, self._excess_returns) - market_earnings
        return contributions

    def _build_uncharged(
        self, returns: Floats, exposure: Floats, baseline: Ledger, steps: slice
    ) -> ReturnRecord:
        interest = self._market.interest[steps]
        return build_exposure_record(
            returns[steps] - interest[:, None],
            baseline.growth[steps] - 1 - interest,
            exposure[steps],
            self._factor.returns[steps],
        )

    def _apply_charges(
        self, record: ReturnRecord, deductions: dict[str, Floats], noise_bounds: list[Floats]
    ) -> ReturnRecord:
        """Charge `record` in place. A charge whose total is negative is dropped, so none can make an edge."""
        kinds = list(CHARGES)
        record.noise[:] = np.maximum(np.minimum(*noise_bounds), 0) / len(record.returns)
        for kind, deduction in deductions.items():
            mean = np.maximum(deduction.mean(axis=0), 0)
            record.charges[kinds.index(kind)] = mean
            np.subtract(record.returns, deduction * (mean > 0), out=record.returns)
        return record

    @property
    def _close(self) -> Floats:
        return self._market.step_data.close

    @property
    def _available(self) -> Flags:
        return self._market.available[self._market.start_row : -1]

    @cached_property
    def _excess_returns(self) -> Floats:
        """Steps x assets, from close to close."""
        returns = compute_moves(self._close)
        returns -= self._market.interest[:, None]
        return returns

    @cached_property
    def _fill_moves(self) -> Floats:
        """Steps x assets: the return from each step's fill price to the next one's, or to the last close."""
        return compute_moves(np.vstack([self._market.step_data.fill_prices, self._close[-1:]]))

    @cached_property
    def _factor(self) -> _MarketFactor:
        factor = _MarketFactor(
            np.empty(self._step_count), np.empty(self._step_count), np.ones(self._close.shape[1])
        )
        _fit_market_factor(self._excess_returns, self._available, factor)
        return factor

    @cached_property
    def _losses(self) -> dict[str, Losses]:
        close = self._close
        is_repeat = close[1:] == close[:-1]
        # A fill is stale if its bar repeats the close before; for a fill at the open, in the open too.
        is_stale = np.zeros_like(is_repeat)
        is_stale[1:] = is_repeat[:-1]
        is_repeat &= self._market.step_data.fill_prices == close[:-1]
        np.copyto(is_stale, is_repeat, where=self._market.fills_at_open[self._market.start_row + 1 :])
        is_cash = [
            charges.is_cash_like(self._compute_asset_moves(asset), self._bars_per_year)
            for asset in range(close.shape[1])
        ]
        return {
            "stale": charges.find_stale_losses(is_stale, self._fill_moves),
            "delisting": charges.find_delisting_losses(
                self._market.assets.close, self._market.start_row, self._bars_per_year
            ),
            "cash": charges.find_cash_losses(self._excess_returns, np.array(is_cash)),
        }

    def _compute_asset_moves(self, asset: int) -> Floats:
        close = self._close[:, asset]
        close = close[~np.isnan(close)]
        return close[1:] / close[:-1] - 1

    def _compute_noise_bounds(self, weights: Floats, first_step: int, subscripts: str) -> list[Floats]:
        """Return two bounds on what `weights` earn from noise from `first_step` on. The smaller counts.

        The first is the forecast from the last quotes. The second is what they would lose by trading after
        the noise has gone. `subscripts` tells `einsum` how to sum their products with steps x assets.
        """

        def compute_earnings(moves: Floats, delay: int = 0) -> Floats:
            moves = moves[first_step + delay :]
            return np.asarray(np.einsum(subscripts, weights[first_step : first_step + len(moves)], moves))

        lifetime = noise.get_noise_lifetime(self._bars_per_year)
        delay_loss = compute_earnings(self._fill_moves) - compute_earnings(self._fill_moves, lifetime)
        return [compute_earnings(self._noise_forecasts), delay_loss]

    @cached_property
    def _noise_forecasts(self) -> Floats:
        """Steps x assets of what a whole position is charged for noise."""
        market = self._market
        asset_count = len(market.names)
        market_moves = np.zeros(self._step_count + 1)
        if asset_count > 1:
            market_moves[1:] = np.nan_to_num(self._factor.returns)
        forecasts = np.zeros((self._step_count + 1, asset_count))
        for asset in range(asset_count):
            rows = market.get_traded_rows(asset)
            quotes = market.assets.get_bars(asset, market.start_row).quotes
            # Across a gap, the move lands on the step before the next bar.
            moves = np.add.reduceat(np.append(self._fill_moves[:, asset], 0.0), rows)
            forecasts[rows, asset] = noise.forecast_noise(
                quotes, np.maximum(moves, -0.999), market_moves[rows]
            )
        return noise.limit_noise_on_long_bars(forecasts[:-1], self._close, self._bars_per_year)


@compile_kernel
def compute_moves(prices: Floats) -> Floats:
    """Return each column's simple return from row to row. A gap's move lands where the prices resume."""
    moves = np.zeros((len(prices) - 1, prices.shape[1]))
    last_prices = prices[0].copy()
    for t in range(len(moves)):
        for asset in range(len(last_prices)):
            price = prices[t + 1, asset]
            if price > 0:
                if last_prices[asset] > 0:
                    moves[t, asset] = price / last_prices[asset] - 1
                last_prices[asset] = price
    return moves


@compile_kernel
def _fit_market_factor(returns: Floats, available: Flags, factor: _MarketFactor) -> None:
    asset_count = returns.shape[1]
    counts = np.zeros(asset_count)
    market_sums = np.zeros(asset_count)
    market_squares = np.zeros(asset_count)
    asset_sums = np.zeros(asset_count)
    products = np.zeros(asset_count)
    for t in range(len(returns)):
        count = total = 0.0
        for asset in range(asset_count):
            count += available[t, asset]
            total += available[t, asset] * returns[t, asset]
        factor.asset_counts[t] = count
        factor.returns[t] = market = total / count
        for asset in range(asset_count):
            if available[t, asset]:
                counts[asset] += 1
                market_sums[asset] += market
                market_squares[asset] += market * market
                asset_sums[asset] += returns[t, asset]
                products[asset] += market * returns[t, asset]
    for asset in range(asset_count):
        variation = counts[asset] * market_squares[asset] - market_sums[asset] ** 2
        if counts[asset] >= _MIN_BETA_STEPS and variation > 1e-20:
            factor.betas[asset] = (
                counts[asset] * products[asset] - market_sums[asset] * asset_sums[asset]
            ) / variation
