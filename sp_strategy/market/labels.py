"""How each round came out: its outcome and its move, revealed only once they are known."""

from typing import NamedTuple

import numpy as np

from sp_strategy.core.arrays import Flags, Floats, Signs, compile_helper, compile_kernel
from sp_strategy.market.block import MarketBlock

NO_OUTCOME = -1
MAX_MOVE_DELAY = 2
"""The most rounds after its own that a move is revealed: its end is the next round's fill."""


class RoundLabels(NamedTuple):
    """Decisions x assets of what each decision reveals. A round in which an asset was unavailable has none.

    Attributes:
        has_round: Whether the asset has a round here, which it does if it has had a bar since its last.
        outcomes: For its previous round, 1 if the price rose from the fill to this close, 0 if it fell, and
            otherwise `NO_OUTCOME`.
        moves: The return from an earlier round's fill to the next round's fill, or NaN.
        move_delays: How many of the asset's rounds ago that earlier round was.
    """

    has_round: Flags
    outcomes: Signs
    moves: Floats
    move_delays: Signs


class _LabelState(NamedTuple):
    """By asset.

    Attributes:
        close: Its latest close.
        close_fill: That close, or NaN if it could not be traded.
        fill: The fill price of its latest round, or NaN.
        previous_fill: That of the round before.
        has_new_bar: Whether it has had a bar since its latest round, and so `fill` is known.
        was_available: Whether it was available in its latest round.
        has_unrevealed_move: Whether the move from `previous_fill` to `fill` is still to be revealed.
    """

    close: Floats
    close_fill: Floats
    fill: Floats
    previous_fill: Floats
    has_new_bar: Flags
    was_available: Flags
    has_unrevealed_move: Flags


class _BarData(NamedTuple):
    """The fields of a `MarketBlock` that the kernel reads."""

    open: Floats
    close: Floats
    available: Flags
    tradable: Flags
    fills_at_open: Flags
    decides: Flags


class ForwardReturnLabeler:
    """Labels every asset's rounds, block after block.

    Args:
        asset_count: The number of assets.
    """

    def __init__(self, asset_count: int) -> None:
        self._state = _LabelState(*np.full((4, asset_count), np.nan), *np.zeros((3, asset_count), bool))

    def advance(self, block: MarketBlock) -> RoundLabels:
        """Return what the decisions in `block` reveal."""
        shape = (int(block.decides.sum()), block.close.shape[1])
        outcomes = np.full(shape, NO_OUTCOME, np.int8)
        labels = RoundLabels(
            np.zeros(shape, bool), outcomes, np.full(shape, np.nan), np.zeros(shape, np.int8)
        )
        _label_rounds(_BarData._make(getattr(block, name) for name in _BarData._fields), self._state, labels)
        return labels


def align_with_rounds(labels: RoundLabels) -> tuple[Signs, Floats]:
    """Return decisions x assets of each round's own outcome and move. These draw on the future."""
    outcomes = np.full(labels.outcomes.shape, NO_OUTCOME, np.int8)
    moves = np.full(labels.moves.shape, np.nan)
    _shift_labels(labels, outcomes, moves)
    return outcomes, moves


def convert_outcomes(outcomes: Signs) -> Floats:
    """Return `outcomes` as rules take them: 1.0 up, 0.0 down, or NaN."""
    return np.where(outcomes == NO_OUTCOME, np.nan, outcomes)


@compile_kernel
def _label_rounds(bars: _BarData, state: _LabelState, labels: RoundLabels) -> None:
    decision = 0
    for row in range(len(bars.close)):
        for asset in range(len(state.close)):
            if not np.isnan(bars.close[row, asset]):
                _record_bar(bars, row, asset, state)
            if bars.decides[row] and state.has_new_bar[asset]:
                _reveal_labels(bars, row, asset, state, labels, decision)
        decision += bars.decides[row]


@compile_helper
def _record_bar(bars: _BarData, row: int, asset: int, state: _LabelState) -> None:
    open_fill = np.nan
    close_fill = np.nan
    if bars.tradable[row, asset]:
        open_fill = bars.open[row, asset]
        close_fill = bars.close[row, asset]
    if not state.has_new_bar[asset]:
        state.previous_fill[asset] = state.fill[asset]
        state.fill[asset] = open_fill if bars.fills_at_open[row, asset] else state.close_fill[asset]
    state.close[asset] = bars.close[row, asset]
    state.close_fill[asset] = close_fill
    state.has_new_bar[asset] = True


@compile_helper
def _reveal_labels(
    bars: _BarData, row: int, asset: int, state: _LabelState, labels: RoundLabels, decision: int
) -> None:
    fill = state.fill[asset]
    labels.has_round[decision, asset] = True
    if state.was_available[asset] and abs(state.close[asset] - fill) > 0:
        labels.outcomes[decision, asset] = state.close[asset] > fill
    if bars.fills_at_open[row, asset]:
        labels.move_delays[decision, asset] = MAX_MOVE_DELAY
        if state.has_unrevealed_move[asset]:
            labels.moves[decision, asset] = fill / state.previous_fill[asset] - 1
    else:  # this round fills at this close, which ends the previous round's move
        labels.move_delays[decision, asset] = 1
        if state.was_available[asset]:
            labels.moves[decision, asset] = state.close_fill[asset] / fill - 1
    state.has_unrevealed_move[asset] = state.was_available[asset] and bars.fills_at_open[row, asset]
    state.was_available[asset] = bars.available[row, asset]
    state.has_new_bar[asset] = False


@compile_kernel
def _shift_labels(labels: RoundLabels, outcomes: Signs, moves: Floats) -> None:
    last_round = np.zeros(moves.shape[1], np.int64)
    round_before = np.zeros(moves.shape[1], np.int64)
    for decision in range(len(moves)):
        for asset in range(moves.shape[1]):
            if not labels.has_round[decision, asset]:
                continue
            outcomes[last_round[asset], asset] = labels.outcomes[decision, asset]
            if not np.isnan(labels.moves[decision, asset]):
                moved_round = (
                    last_round[asset] if labels.move_delays[decision, asset] == 1 else round_before[asset]
                )
                moves[moved_round, asset] = labels.moves[decision, asset]
            round_before[asset] = last_round[asset]
            last_round[asset] = decision
