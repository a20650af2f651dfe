"""Every asset's signals side by side, so that a rule can look across the assets."""

from typing import NamedTuple

import numpy as np

from sp_strategy.core.arrays import AnyArray, Floats, Ints, compile_kernel
from sp_strategy.core.rounds import NO_ROW
from sp_strategy.market.labels import MAX_MOVE_DELAY, RoundLabels


class SignalBlock(NamedTuple):
    """Rows x assets x signals for one block, with NaN for an absence.

    The first `MAX_MOVE_DELAY` rows hold each asset's latest rounds from earlier blocks, whose moves may not
    be known yet. A row for each of the block's decisions follows.

    Attributes:
        values: Each signal standardised against its own past, in single precision.
        signals: The raw numbers.
        ranks: Their ranks across the available assets, as in `Rounds`.
        group_ranks: Their ranks within each asset's group.
    """

    values: AnyArray
    signals: Floats
    ranks: AnyArray
    group_ranks: AnyArray

    @classmethod
    def create(cls, decision_count: int, asset_count: int, signal_count: int) -> SignalBlock:
        """Return a block in which every signal is absent."""
        shape = (MAX_MOVE_DELAY + decision_count, asset_count, signal_count)
        values, ranks, group_ranks = np.full((3, *shape), np.nan, np.float32)
        return cls(values, np.full(shape, np.nan), ranks, group_ranks)

    def create_next(self, decision_count: int) -> SignalBlock:
        """Return an empty block of `decision_count` decisions that begins with this one's first rows."""
        block = SignalBlock.create(decision_count, *self.values.shape[1:])
        for new_array, old_array in zip(block, self, strict=True):
            new_array[:MAX_MOVE_DELAY] = old_array[:MAX_MOVE_DELAY]
        return block

    def insert(self, asset: int, decisions: Ints, columns: Ints, values: Floats, signals: Floats) -> None:
        """Write an `asset`'s rounds x experts of `values` and `signals` at its `decisions` and `columns`."""
        _insert_rounds(self, asset, decisions + MAX_MOVE_DELAY, columns, values, signals)

    def link_moves(self, labels: RoundLabels) -> tuple[Ints, SignalBlock]:
        """Match the block's `labels` to its rows.

        Returns:
            Decisions x assets of the row that each revealed move belongs to, or `NO_ROW`; and a block of no
            decisions that holds each asset's latest rounds, to begin the next block with.
        """
        source_rows = np.full(labels.moves.shape, NO_ROW)
        asset_count = source_rows.shape[1]
        latest_rows = np.repeat(np.arange(MAX_MOVE_DELAY)[:, None], asset_count, axis=1)
        _find_source_rows(labels, latest_rows, source_rows)
        return source_rows, SignalBlock._make(array[latest_rows, np.arange(asset_count)] for array in self)


@compile_kernel
def _insert_rounds(
    block: SignalBlock, asset: int, rows: Ints, columns: Ints, values: Floats, signals: Floats
) -> None:
    for index in range(len(rows)):
        for expert in range(len(columns)):
            block.values[rows[index], asset, columns[expert]] = values[index, expert]
            block.signals[rows[index], asset, columns[expert]] = signals[index, expert]


@compile_kernel
def _find_source_rows(labels: RoundLabels, latest_rows: Ints, source_rows: Ints) -> None:
    """`latest_rows` holds the rows of each asset's latest rounds, oldest first, and is kept current."""
    for decision in range(len(source_rows)):
        for asset in range(source_rows.shape[1]):
            if not labels.has_round[decision, asset]:
                continue
            if not np.isnan(labels.moves[decision, asset]):
                source_rows[decision, asset] = latest_rows[
                    MAX_MOVE_DELAY - labels.move_delays[decision, asset], asset
                ]
            for age in range(MAX_MOVE_DELAY - 1):
                latest_rows[age, asset] = latest_rows[age + 1, asset]
            latest_rows[-1, asset] = MAX_MOVE_DELAY + decision
