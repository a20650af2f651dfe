"""A market block into forecasts: each asset's experts vote, and the rules score the ballots."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from sp_strategy.core.arrays import Flags, Floats, Ints, as_float_array, compile_kernel
from sp_strategy.core.bars import DAY
from sp_strategy.core.rounds import Rounds
from sp_strategy.core.threads import map_in_threads
from sp_strategy.core.volatility import VolatilityState
from sp_strategy.experts.base import Experts
from sp_strategy.market.block import MarketBlock
from sp_strategy.market.labels import ForwardReturnLabeler, RoundLabels, convert_outcomes
from sp_strategy.pipeline.asset_panel import AssetBallots, AssetPanel, AssetVoting
from sp_strategy.pipeline.lapses import LapseTracker
from sp_strategy.pipeline.move_rules import MoveRuleRunner, track_move_volatility
from sp_strategy.pipeline.ranking import rank_signals
from sp_strategy.pipeline.signal_block import SignalBlock
from sp_strategy.rules.base import BlockRule, MoveRule, Rule
from sp_strategy.rules.forecast import Forecast
from sp_strategy.rules.registry import check_needs
from sp_strategy.rules.voting import normalize_weights

type BallotCallback = Callable[[AssetBallots], None]

_MIN_THREADED_BALLOTS = 5000
"""With fewer ballots than this for each asset, threads would mostly wait for the interpreter."""


class ScoreBlock(NamedTuple):
    """What the rules say at the decisions of one block.

    Attributes:
        forecasts: One for each rule.
        weights: If asked for, decisions x experts of the first rule's signed shares, as means over assets.
        surprises: With `weights`, the first rule's latest base score and what each expert adds, if any.
    """

    forecasts: list[Forecast]
    weights: Floats | None = None
    surprises: tuple[float, Floats] | None = None


class _BlockOutput(NamedTuple):
    """The arrays that each asset fills its own column of. All but `signals` end in decisions x assets."""

    signals: SignalBlock | None
    scores: list[Floats]
    has_ballots: Flags
    is_expired: Flags
    may_short: Flags


class ScoringStage:
    """Advances every asset's panel and every rule. Any split into blocks gives the same forecasts.

    Args:
        panels: Each asset's panel. Experts that share a name across the panels are one expert.
        rules: The rules.

    Attributes:
        expert_names: All the experts, in order of first appearance.
    """

    def __init__(self, panels: Sequence[Experts], rules: Sequence[Rule]) -> None:
        for given in {panel.given for panel in panels}:
            for rule in rules:
                check_needs(rule, given)
        self.expert_names, self._columns = index_experts(panels)
        self._rules = rules
        self._panels = [AssetPanel(panel) for panel in panels]
        voting_rules = {index: rule for index, rule in enumerate(rules) if not isinstance(rule, MoveRule)}
        self._votings = [AssetVoting(voting_rules, panel.names) for panel in panels]
        # Move rules get the experts sorted by name, so that the order of a user's columns changes nothing.
        self._sorted_positions = np.argsort(np.argsort(np.array(self.expert_names, str)))
        directions = np.zeros(len(self.expert_names))
        for panel, columns in zip(panels, self._columns, strict=True):
            directions[columns] += panel.directions()
        sorted_directions = dict(sorted(zip(self.expert_names, np.sign(directions).tolist(), strict=True)))
        self._move_rules = {
            index: MoveRuleRunner(rule, len(panels), sorted_directions)
            for index, rule in enumerate(rules)
            if isinstance(rule, MoveRule)
        }
        self._earlier_signals = SignalBlock.create(
            0, len(panels), len(self.expert_names) * bool(self._move_rules)
        )
        self._labeler = ForwardReturnLabeler(len(panels))
        self._lapses = LapseTracker(len(panels))
        self._move_volatility = VolatilityState.create(len(panels))
        self._could_short = np.ones(len(panels), bool)
        # Users' code need not be thread-safe, and would gain nothing from threads.
        is_compiled = all(panel.is_builtin for panel in panels) and all(
            isinstance(rule, BlockRule) for rule in rules
        )
        self._may_use_threads = is_compiled and len(panels) > 1

    def advance(
        self, block: MarketBlock, on_ballots: BallotCallback | None = None, records_weights: bool = False
    ) -> ScoreBlock:
        """Return the forecasts at the decisions of the next block.

        Args:
            block: The market's next bars.
            on_ballots: Called with each asset's ballots, in the assets' order.
            records_weights: Whether to return the first rule's weights.
        """
        labels = self._labeler.advance(block)
        available = block.available[block.decides]
        shape = available.shape
        output = _BlockOutput(
            self._earlier_signals.create_next(shape[0]) if self._move_rules else None,
            [np.full(shape, np.nan) for _ in self._rules],
            has_ballots=np.zeros(shape, bool),
            is_expired=np.zeros(shape, bool),
            may_short=np.ones(shape, bool),
        )
        weights = np.zeros((shape[0] * records_weights, len(self.expert_names)))
        score_asset = partial(
            self._score_asset, block, labels, available, output, 0 if records_weights else None
        )
        for ballots, asset_weights in filter(None, self._map_assets(score_asset, shape[0])):
            if on_ballots is not None:
                on_ballots(ballots)
            if asset_weights is not None:
                weights[np.ix_(ballots.decisions[ballots.available], self._columns[ballots.asset])] += (
                    asset_weights
                )
        move_volatility = np.empty(shape)
        if output.signals is not None and shape[0]:
            rounds = self._build_rounds(block, labels, available, output.signals)
            move_volatility = track_move_volatility(rounds.moves, self._move_volatility)
            for index, runner in self._move_rules.items():
                output.scores[index], rule_weights = runner.compute_scores(
                    rounds, records_weights and index == 0
                )
                if records_weights and index == 0:
                    weights = rule_weights[:, self._sorted_positions]
        has_round = labels.has_round & available
        is_lapsed = output.is_expired | self._lapses.advance(
            block.clock[block.decides, DAY], output.has_ballots
        )
        _carry_forward(output.may_short, has_round, self._could_short)
        forecasts = []
        for rule, scores in zip(self._rules, output.scores, strict=True):
            forecasts_moves = isinstance(rule, MoveRule) and rule.forecasts_moves
            forecasts.append(
                Forecast(
                    scores,
                    has_round,
                    is_lapsed,
                    move_volatility if forecasts_moves else None,
                    output.may_short,
                )
            )
        if not records_weights:
            return ScoreBlock(forecasts)
        return ScoreBlock(forecasts, normalize_weights(weights, weights), self._get_surprises())

    def _get_surprises(self) -> tuple[float, Floats] | None:
        if 0 not in self._move_rules or (surprises := self._move_rules[0].get_surprises()) is None:
            return None
        return surprises[0], surprises[1][self._sorted_positions]

    def _map_assets[Result](self, function: Callable[[int], Result], decision_count: int) -> Iterator[Result]:
        is_large = decision_count * len(self.expert_names) >= _MIN_THREADED_BALLOTS
        return map_in_threads(function, range(len(self._panels)), self._may_use_threads and is_large)

    def _score_asset(
        self,
        block: MarketBlock,
        labels: RoundLabels,
        available: Flags,
        output: _BlockOutput,
        recorded_rule: int | None,
        asset: int,
    ) -> tuple[AssetBallots, Floats | None] | None:
        """Cast one asset's ballots, run its voting rules, and fill its column of `output`."""
        panel = self._panels[asset]
        decisions = np.flatnonzero(labels.has_round[:, asset])
        bar_counts = np.cumsum(~np.isnan(block.close[:, asset]))[block.decides][decisions]
        revealed = convert_outcomes(labels.outcomes[decisions, asset])
        is_available = available[decisions, asset]
        if (result := panel.cast(block.get_bars(asset), bar_counts, revealed, is_available)) is None:
            return None
        reports, is_expired = result
        ballots = AssetBallots(asset, decisions, reports, revealed, is_available, is_expired)
        scores_by_rule, weights = self._votings[asset].score(ballots, recorded_rule)
        for index, scores in scores_by_rule.items():
            output.scores[index][decisions[is_available], asset] = scores
        raw_values = reports.vote if reports.signal is None else reports.signal
        output.has_ballots[decisions, asset] = ~np.isnan(raw_values).all(axis=1)
        output.is_expired[decisions, asset] = is_expired
        if (is_shortable := panel.experts.find_shortable(reports)) is not None:
            output.may_short[decisions, asset] = is_shortable
        if output.signals is not None:
            columns = self._sorted_positions[self._columns[asset]]
            signals = as_float_array(reports.get_signal())
            output.signals.insert(asset, decisions, columns, panel.compute_values(reports), signals)
        return ballots, weights

    def _build_rounds(
        self, block: MarketBlock, labels: RoundLabels, available: Flags, signals: SignalBlock
    ) -> Rounds:
        rank_signals(signals, labels.has_round, available, block.group_ids)
        source_rows, self._earlier_signals = signals.link_moves(labels)
        return Rounds(
            values=signals.values,
            taught=source_rows,
            moves=labels.moves - (block.cash_rates * block.round_years)[:, None],
            costs=as_float_array(block.order_costs),
            years=block.round_years,
            signals=signals.signals,
            available=available,
            groups=block.group_ids,
            ranks=signals.ranks,
            group_ranks=signals.group_ranks,
        )


@compile_kernel
def _carry_forward(flags: Flags, has_round: Flags, last_flags: Flags) -> None:
    """Where an asset has no round, give it the flag of its last round, which `last_flags` keeps."""
    for decision in range(len(flags)):
        for asset in range(len(last_flags)):
            if has_round[decision, asset]:
                last_flags[asset] = flags[decision, asset]
            flags[decision, asset] = last_flags[asset]


def index_experts(panels: Sequence[Experts]) -> tuple[tuple[str, ...], list[Ints]]:
    """Return the names of all the `panels`' experts, and each panel's columns among them."""
    name_lists = [panel.names for panel in panels]
    distinct_lists = dict.fromkeys(name_lists)
    all_names = dict.fromkeys(name for names in distinct_lists for name in names)
    column_by_name = {name: column for column, name in enumerate(all_names)}
    columns = {
        names: np.array([column_by_name[name] for name in names], np.int64) for names in distinct_lists
    }
    return tuple(all_names), [columns[names] for names in name_lists]
