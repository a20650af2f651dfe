"""Running a panel or a rule through the scoring stage: whole, or in blocks that end at the probes."""

from collections.abc import Iterator, Sequence
from copy import deepcopy

import numpy as np
import pandas as pd

from sp_strategy.checks.price_history import JUMPS, PriceHistory
from sp_strategy.core.ballots import Reports
from sp_strategy.experts.base import Experts
from sp_strategy.experts.technical import MarketExperts
from sp_strategy.market.market import Market
from sp_strategy.pipeline.asset_panel import AssetBallots
from sp_strategy.pipeline.batch import BatchRunner
from sp_strategy.pipeline.scoring import ScoringStage
from sp_strategy.rules.base import Rule

_CONTEXT_BARS = 250


class ScoringRun:
    """The `Computation` of a panel's reports, or of a rule's scores on the ballots of `MarketExperts`.

    Args:
        subject: The panel or the rule.
    """

    def __init__(self, subject: Experts | Rule) -> None:
        self._rules = [subject] if isinstance(subject, Rule) else []
        self._experts = MarketExperts() if isinstance(subject, Rule) else subject

    def __call__(self, prices: PriceHistory) -> pd.DataFrame:
        runner = self.create_runner(prices.market)
        frame = self._advance(runner.create_stage(self._rules), runner, runner.market, slice(None))
        return frame.set_axis(runner.market.assets.calendar).reindex(prices.calendar)

    def create_runner(self, market: Market) -> BatchRunner:
        """Return the panels of the `market`'s assets."""
        return BatchRunner.create(market, self._experts)

    @property
    def supports_blocks(self) -> bool:
        """Whether a block hides all later bars from the subject. A user's `for_asset` is shown them all."""
        leaves = self._experts.list_panels()
        return not self._experts.reads_ahead and all(
            leaf.is_builtin or type(leaf).for_asset is Experts.for_asset for leaf in leaves
        )

    def iterate_blocks(self, prices: PriceHistory, bars: Sequence[int]) -> Iterator[tuple[int, pd.DataFrame]]:
        """Make one pass in blocks, which does the work of every cut since no block sees past its end.

        Args:
            prices: All the prices.
            bars: The bars to probe, in ascending order. Around each, copies also run on altered prices.

        Yields:
            The first bar of each block, and the subject's values in it.
        """
        runner = self.create_runner(prices.market)
        stage = runner.create_stage(self._rules)
        first = 0
        for bar in bars:
            if first < bar - _CONTEXT_BARS:
                yield first, self._advance(stage, runner, runner.market, slice(first, bar - _CONTEXT_BARS))
                first = bar - _CONTEXT_BARS
            for jump in JUMPS:
                rows = slice(first, bar + 1 + _CONTEXT_BARS)
                frame = self._advance(deepcopy(stage), runner, prices.alter(bar, jump).market, rows)
                yield first, frame.iloc[: bar + 1 - first]
            yield first, self._advance(stage, runner, runner.market, slice(first, bar + 1))
            first = bar + 1

    def _advance(self, stage: ScoringStage, runner: BatchRunner, market: Market, rows: slice) -> pd.DataFrame:
        """Return the values on some `rows` of `market`, with a name and an asset as each column's label."""
        block = market.get_block(rows)
        all_ballots: list[AssetBallots] = []
        forecasts = stage.advance(block, all_ballots.append).forecasts
        if forecasts:
            return pd.DataFrame(forecasts[0].scores, columns=[("score", name) for name in market.names])
        labels = []
        arrays = [np.empty((len(block.clock), 0))]
        for ballots in all_ballots:
            asset_name = market.names[ballots.asset]
            for report, values in zip(Reports._fields, ballots.reports, strict=True):
                if values is not None:
                    labels += [(f"{name} ({report})", asset_name) for name in runner.panels[asset_name].names]
                    arrays.append(np.full((len(block.clock), values.shape[1]), np.nan))
                    arrays[-1][ballots.decisions] = values
        return pd.DataFrame(np.hstack(arrays), columns=labels, copy=False)
