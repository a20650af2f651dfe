"""Each asset's best expert in hindsight, computed by a ballot callback."""

import numpy as np

from sp_strategy.core.arrays import Bits, Flags, Ints
from sp_strategy.core.errors import InputError
from sp_strategy.experts.binning import WARM_UP
from sp_strategy.market.labels import convert_outcomes
from sp_strategy.pipeline.asset_panel import AssetBallots
from sp_strategy.pipeline.batch import BatchRunner
from sp_strategy.rules.hindsight import ExpertLossTracker


def make_no_votes_error(bar_count: int) -> InputError:
    """Return the error for a run of `bar_count` bars in which no expert voted."""
    return InputError(
        f"no expert voted in {bar_count:,} bars, as a learning expert first needs more than {WARM_UP} values "
        "of its signal; give more data"
    )


class BestExperts:
    """A ballot callback that counts each expert's mistakes in hindsight, and keeps each vote as a bit.

    Args:
        runner: The runner whose ballots it will be given.
    """

    def __init__(self, runner: BatchRunner) -> None:
        self._market = runner.market
        self._expert_names = [panel.names for panel in runner.panels.values()]
        self._trackers = [ExpertLossTracker(len(names)) for names in self._expert_names]
        self._packed_votes: list[list[tuple[Ints, Bits]]] = [[] for _ in self._expert_names]

    def __call__(self, ballots: AssetBallots) -> None:
        rows = self._market.decision_rows[ballots.decisions]
        outcomes = convert_outcomes(self._market.outcomes[rows, ballots.asset])
        standing_votes = self._trackers[ballots.asset].advance(ballots.reports.vote, outcomes)
        self._packed_votes[ballots.asset].append(
            (ballots.decisions.astype(np.int32), np.packbits(standing_votes))
        )

    @property
    def voters(self) -> dict[str, list[str]]:
        """By asset, the experts who voted at all."""
        assets = zip(self._market.names, self._expert_names, self._trackers, strict=True)
        return {asset: [names[expert] for expert in tracker.voters] for asset, names, tracker in assets}

    @property
    def names(self) -> list[str]:
        """Each asset's best expert."""
        return [
            names[tracker.best] for names, tracker in zip(self._expert_names, self._trackers, strict=True)
        ]

    def check_votes(self) -> None:
        """Refuse a run in which nobody voted. Under a schedule, where warm-up may take years, allow it."""
        if self._market.decides.all() and not any(len(tracker.voters) for tracker in self._trackers):
            raise make_no_votes_error(len(self._market.decides))

    def get_up_mask(self) -> Flags:
        """Return the market's `decision_rows` x assets: where the best expert's standing vote is up."""
        decision_count = len(self._market.decision_rows)
        is_up = np.zeros((len(self._trackers), decision_count), bool)
        for asset, (parts, tracker) in enumerate(zip(self._packed_votes, self._trackers, strict=True)):
            if not parts:
                continue
            votes = []
            for decisions, packed in parts:
                bit_positions = np.arange(len(decisions)) * len(self._expert_names[asset]) + tracker.best
                votes.append(packed[bit_positions // 8] >> (7 - bit_positions % 8) & 1)
            decisions = np.concatenate([decisions for decisions, _ in parts])
            is_up[asset, decisions[0] :] = np.repeat(
                np.concatenate(votes), np.diff(decisions, append=decision_count)
            )
        return np.ascontiguousarray(is_up.T)
