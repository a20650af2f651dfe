"""The scoring stage over a whole market, in blocks small enough that the ballots never fill the memory."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import pairwise

import numpy as np

from sp_strategy.core.arrays import Flags, Floats, Ints
from sp_strategy.core.ballots import Ballots, Reports
from sp_strategy.core.bars import Bars
from sp_strategy.core.errors import InputError
from sp_strategy.core.limits import check_size
from sp_strategy.core.progress import track_progress
from sp_strategy.experts.base import Experts, NoExpertDataError
from sp_strategy.market.loading import check_assets_remain, remove_assets
from sp_strategy.market.market import Market
from sp_strategy.pipeline.asset_panel import AssetBallots
from sp_strategy.pipeline.scoring import BallotCallback, ScoreBlock, ScoringStage, index_experts
from sp_strategy.rules.base import Rule
from sp_strategy.rules.forecast import Forecast

_MAX_ASSET_BALLOTS = 1_000_000
"""The most bars times experts of one asset in a block."""
_MAX_BLOCK_BALLOTS = 32_000_000
"""The most decisions times assets times experts in a block."""


@dataclass(frozen=True, eq=False)
class BatchRunner:
    """A market with a panel for each of its assets.

    Attributes:
        market: The market.
        panels: Each asset's panel, by its name, in the market's order.
        panel_notes: What each asset's panel has to say about its data.
        block_size: The bars in a block. By default it is as many as the memory bounds allow.
    """

    market: Market
    panels: Mapping[str, Experts]
    panel_notes: Mapping[str, list[str]] = field(default_factory=dict)
    block_size: int | None = None

    @classmethod
    def create(cls, market: Market, experts: Experts, shares_account: bool = True) -> BatchRunner:
        """Give each asset its panel. An asset whose panel cannot run goes to the market's `failed`.

        Args:
            market: The market.
            experts: A panel, as `as_panel` returns it.
            shares_account: Whether the assets share one account. If so, an asset with no signals stays in the
                market and is never scored, so that its later signals cannot change the others' weights.
        """
        panels: dict[str, Experts] = {}
        notes: dict[str, list[str]] = {}
        errors: dict[str, InputError] = {}
        for asset, name in enumerate(market.names):
            try:
                panel = experts.for_asset(name, market.assets)
                check_size(len(market.assets.get_rows(asset)), len(panel.names))
                notes[name] = panel.notes(market.assets.get_bars(asset))
                panels[name] = panel
            except InputError as error:
                errors[name] = error
        causes = {name: str(error) for name, error in errors.items()}
        check_assets_remain(panels, causes)
        for name, cause in errors.items():
            if shares_account and isinstance(cause, NoExpertDataError):
                panels[name] = SilentExperts(next(iter(panels.values())))
                notes[name] = [f"No rule holds it, as {causes.pop(name)}."]
        market = remove_assets(market, causes)
        return cls(market, {name: panels[name] for name in market.names}, notes)

    @property
    def uses_future(self) -> bool:
        """Whether any panel draws on later bars."""
        return any(panel.uses_future for panel in self.panels.values())

    @property
    def expert_names(self) -> tuple[str, ...]:
        """All the panels' experts, in order of first appearance."""
        return self._expert_index[0]

    @property
    def expert_columns(self) -> list[Ints]:
        """For each asset, its experts' positions in `expert_names`."""
        return self._expert_index[1]

    def create_stage(self, rules: Sequence[Rule]) -> ScoringStage:
        """Return a new stage for these `rules`, to pass to `iterate_blocks`."""
        return ScoringStage(list(self.panels.values()), rules)

    def iterate_blocks(
        self,
        stage: ScoringStage,
        on_ballots: BallotCallback | None = None,
        records_weights: bool = False,
        progress: bool = False,
    ) -> Iterator[tuple[slice, ScoreBlock]]:
        """Advance a stage over the whole market.

        Args:
            stage: From `create_stage`.
            on_ballots: Called with each asset's ballots, whose `decisions` count from the market's first.
            records_weights: Whether each block has the first rule's weights.
            progress: Whether to show a progress bar.

        Yields:
            Each block's slice of the market's `decision_rows`, and its scores.
        """
        for first_row, stop_row in track_progress(list(pairwise(self._get_block_bounds())), "bars", progress):
            first, stop = self.market.decision_rows.searchsorted([first_row, stop_row]).tolist()
            callback = on_ballots and partial(_call_with_offset, on_ballots, first)
            block = self.market.get_block(slice(first_row, stop_row))
            yield slice(first, stop), stage.advance(block, callback, records_weights)

    def compute_forecasts(
        self,
        rules: Sequence[Rule],
        on_ballots: BallotCallback | None = None,
        progress: bool = False,
        on_weights: Callable[[slice, ScoreBlock], None] | None = None,
    ) -> list[Forecast]:
        """Return each rule's forecasts at all the market's decisions.

        Args:
            rules: The rules.
            on_ballots: As for `iterate_blocks`.
            progress: Whether to show a progress bar.
            on_weights: Called with what `iterate_blocks` yields, which then has the first rule's weights.
        """
        decision_count = len(self.market.decision_rows)
        forecasts: list[Forecast] = []
        stage = self.create_stage(rules)
        for decisions, block in self.iterate_blocks(stage, on_ballots, on_weights is not None, progress):
            if on_weights is not None:
                on_weights(decisions, block)
            if decisions == slice(0, decision_count):
                forecasts = block.forecasts
                continue
            forecasts = forecasts or _allocate_like(block.forecasts, decision_count)
            for forecast, part in zip(forecasts, block.forecasts, strict=True):
                for whole_array, part_array in zip(forecast, part, strict=True):
                    if whole_array is not None:
                        whole_array[decisions] = part_array
        return forecasts

    def collect_ballots(self, asset: int | None = None) -> list[AssetBallots]:
        """Return the ballots of every round, for each asset that has rounds or only for `asset`."""
        parts: dict[int, list[AssetBallots]] = {}

        def keep_ballots(ballots: AssetBallots) -> None:
            if asset in (None, ballots.asset):
                parts.setdefault(ballots.asset, []).append(ballots)

        self.compute_forecasts([], keep_ballots)
        return [_concatenate_ballots(parts[index]) for index in sorted(parts)]

    def get_ballots(self) -> Ballots:
        """Return the first asset's ballots with names and outcomes, less the experts who never vote."""
        (rounds,) = self.collect_ballots(0)
        panel = self.panels[self.market.names[0]]
        dates = self.market.assets.calendar[self.market.decision_rows[rounds.decisions]]
        ballots = Ballots(
            rounds.reports, dates, panel.names, np.append(rounds.revealed[1:], np.nan), panel.uses_future
        )
        voters = np.flatnonzero(~np.isnan(ballots.vote).all(axis=0))
        return ballots if len(voters) in (0, len(ballots.experts)) else ballots.of_experts(voters)

    @cached_property
    def _expert_index(self) -> tuple[tuple[str, ...], list[Ints]]:
        return index_experts(list(self.panels.values()))

    def _get_block_bounds(self) -> list[int]:
        """Return the calendar row at which each block begins, and then the calendar's length."""
        bar_count = len(self.market.decides)
        if any(panel.reads_ahead for panel in self.panels.values()):
            return [0, bar_count]
        expert_count = len(self.expert_names)
        max_bars = self.block_size or max(_MAX_ASSET_BALLOTS // expert_count, 1)
        max_decisions = max(_MAX_BLOCK_BALLOTS // (expert_count * len(self.panels)), 1)
        bounds = {
            *range(0, bar_count, max_bars),
            *self.market.decision_rows[::max_decisions].tolist(),
            bar_count,
        }
        return sorted(bounds)


class SilentExperts(Experts):
    """Stands in for the panel of an asset that has no signals. Its one expert is always absent.

    Args:
        template: Another asset's panel, whose first expert and kinds of report it takes.
    """

    announces_silence = False

    def __init__(self, template: Experts) -> None:
        self._names = template.names[:1]
        self.given = template.given
        self.holds = template.holds

    @property
    def names(self) -> tuple[str, ...]:
        return self._names

    @property
    def is_builtin(self) -> bool:
        return True

    def own_votes(self) -> Flags:
        return np.zeros(1, bool)

    def directions(self) -> Floats:
        return np.zeros(1)

    def cast(self, bars: Bars, revealed: Floats) -> Reports:
        return Reports(**{report: np.full((len(revealed), 1), np.nan) for report in ("vote", *self.given)})


def _call_with_offset(on_ballots: BallotCallback, offset: int, ballots: AssetBallots) -> None:
    on_ballots(ballots._replace(decisions=ballots.decisions + offset))


def _allocate_like(forecasts: list[Forecast], decision_count: int) -> list[Forecast]:
    """Return empty forecasts of `decision_count` decisions, which share arrays wherever these do."""
    arrays = {
        id(array): np.empty((decision_count, array.shape[1]), array.dtype)
        for forecast in forecasts
        for array in forecast
        if array is not None
    }
    return [Forecast._make(arrays.get(id(array)) for array in forecast) for forecast in forecasts]


def _concatenate_ballots(parts: list[AssetBallots]) -> AssetBallots:
    if len(parts) == 1:
        return parts[0]
    asset, decisions, reports, *other_fields = zip(*parts, strict=True)
    return AssetBallots(
        asset[0], np.concatenate(decisions), Reports.concatenate(reports), *map(np.concatenate, other_fields)
    )
