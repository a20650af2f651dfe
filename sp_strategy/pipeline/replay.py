"""Ballots kept in memory, so that many runs of rules need not cast them again."""

from dataclasses import replace

from sp_strategy.core.arrays import Flags, Floats, Immutable, Ints
from sp_strategy.core.ballots import Reports
from sp_strategy.core.bars import Bars
from sp_strategy.experts.base import Experts
from sp_strategy.pipeline.asset_panel import AssetBallots
from sp_strategy.pipeline.batch import BatchRunner
from sp_strategy.pipeline.scoring import BallotCallback

_MAX_CACHED_BALLOTS = 10_000_000


def cache_ballots(runner: BatchRunner, on_ballots: BallotCallback | None = None) -> BatchRunner:
    """Return a runner that replays this one's ballots, or this one if they are too many to keep.

    Args:
        runner: The runner. The result is valid for its prices, fill and schedule, at any costs.
        on_ballots: Called with all the ballots.
    """
    market = runner.market
    if len(market.decision_rows) * len(market.names) * len(runner.expert_names) > _MAX_CACHED_BALLOTS:
        if on_ballots is not None:
            runner.compute_forecasts([], on_ballots)
        return runner
    panels = dict(runner.panels)
    for ballots in runner.collect_ballots():
        if on_ballots is not None:
            on_ballots(ballots)
        name = market.names[ballots.asset]
        panels[name] = _ReplayedExperts(panels[name], ballots)
    return replace(runner, panels=panels)


class _ReplayedExperts(Immutable, Experts):
    """Gives back the `ballots` that `panel` cast over the whole market."""

    reads_ahead = True

    def __init__(self, panel: Experts, ballots: AssetBallots) -> None:
        self._panel = panel
        self._ballots = ballots
        self.given = panel.given
        self.holds = panel.holds
        self.uses_future = panel.uses_future

    @property
    def names(self) -> tuple[str, ...]:
        return self._panel.names

    @property
    def is_builtin(self) -> bool:
        return True

    def directions(self) -> Floats:
        return self._panel.directions()

    def get_position_mask(self) -> Flags:
        return self._panel.get_position_mask()

    def find_shortable(self, reports: Reports) -> Flags | None:
        return self._panel.fresh().find_shortable(reports)

    def find_expired(self, bars: Bars) -> Flags:
        return self._ballots.is_expired

    def cast(self, bars: Bars, revealed: Floats) -> Reports:
        return self._ballots.reports

    def cast_rounds(self, bars: Bars, revealed: Floats, rounds: Ints) -> Reports:
        return self._ballots.reports
