"""The default rule where there are prices. The method is in docs/expected-return.md."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from sp_strategy.core.arrays import Floats
from sp_strategy.core.errors import check_boolean
from sp_strategy.core.rounds import Rounds
from sp_strategy.core.volatility import VolatilityState
from sp_strategy.rules.base import MoveRule
from sp_strategy.rules.cross_section import CrossSectionModel
from sp_strategy.rules.features import ForecastBlock
from sp_strategy.rules.market_model import MarketModel, add_market_forecasts
from sp_strategy.rules.regression import FIRST_SIGNAL_FEATURE, MULTI_ASSET_PRIOR


@dataclass(kw_only=True)
class ExpectedReturn(MoveRule):
    """Forecasts each asset's move, in units of its volatility.

    It sees each signal against the asset's own past, across the available assets and within the asset's
    group, and learns which of these pays. Correlated signals count once, and each is shrunk according to
    its evidence.

    Args:
        pooled: Whether all the assets train one model. If false, each asset has its own, which sees each
            signal only against its own past.

    >>> from sp_strategy import compare, sample_prices
    >>> result = compare(sample_prices(), rules=ExpectedReturn(), engine="fast")
    >>> result.experts().columns[-5:].tolist()
    ['weight', 'sign', 'adds', 'rounds', 'accuracy']
    """

    pooled: bool = True
    forecasts_moves = True

    def __post_init__(self) -> None:
        check_boolean("pooled", self.pooled)

    def begin(self, n_assets: int, directions: Mapping[str, float]) -> None:
        self._volatility = VolatilityState.create(n_assets)
        self._market = MarketModel.create(n_assets, np.array(list(directions.values()), float))
        # It starts at the first round in which two assets have ballots.
        self._cross_section: CrossSectionModel | None = None
        self._relative_effects = np.zeros((len(directions), 2))

    def forecast(self, rounds: Rounds, weights: Floats) -> Floats:
        block = ForecastBlock.create(rounds, self._volatility)
        round_count = len(rounds.moves)
        start = 0
        if self._cross_section is None:
            asset_counts = block.has_ballots[len(rounds.values) - round_count :].sum(axis=1)
            start = int(np.argmax(np.append(asset_counts, 2) > 1))
            add_market_forecasts(self._market, block, 0, start, self._relative_effects, weights)
            if start == round_count:
                return block.forecasts
            self._cross_section = CrossSectionModel(self._market.scales.directions, rounds.groups)
            self._market.regression.set_prior(MULTI_ASSET_PRIOR)
        while start < round_count:
            if not self._cross_section.rounds_until_refit:
                self._refit_cross_section(self._cross_section, block, start)
            stop = min(start + self._cross_section.rounds_until_refit, round_count)
            self._cross_section.advance(block, start, stop)
            add_market_forecasts(self._market, block, start, stop, self._relative_effects, weights)
            start = stop
        return block.forecasts

    def surprises(self) -> tuple[float, Floats]:
        return self._market.compute_surprises()

    def _refit_cross_section(self, model: CrossSectionModel, block: ForecastBlock, next_round: int) -> None:
        """Refit `model`, and set the market regression's prior means to its cross-sectional slopes."""
        model.refit(block, next_round)
        prior_means = self._market.regression.persistent.prior_means
        prior_means[FIRST_SIGNAL_FEATURE:] = model.compute_own_slopes(
            self._market.scales.factors[:-1]
        ).ravel()
        self._relative_effects = model.compute_signal_effects()
