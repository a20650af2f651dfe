"""A cell's targets and sides as fixed arrays, which can be stored and joined with other cells'."""

import zlib

import numpy as np

from sp_strategy.allocation.strategy_targets import StrategyTargets
from sp_strategy.core.arrays import AnyArray, Floats, Ints, Signs
from sp_strategy.execution.metrics import Columns
from sp_strategy.execution.policy import TargetPolicy


class FixedTargets(TargetPolicy):
    """Targets that were decided earlier, with the sides by which their accuracy is measured.

    Args:
        rows: The traded bars at whose closes the decisions fall.
        targets: Decisions x assets of target weights.
        sides: Decisions x assets: 1 up, -1 down, or 0 where there is no decision.
        leverage_limit: As for `TargetPolicy`.
    """

    def __init__(self, rows: Ints, targets: Floats, sides: Signs, leverage_limit: float) -> None:
        super().__init__(rows, targets, leverage_limit)
        self.sides = sides

    def get_sides(self, bar_count: int) -> AnyArray:
        return self._repeat_by_bar(self.sides, bar_count)


def get_array_names(cell: int) -> list[str]:
    """Return the names under which a chunk stores the targets and the sides of `cell`."""
    return [f"targets_{cell}", f"sides_{cell}"]


def compress_targets(cell: int, policy: StrategyTargets) -> Columns:
    """Return the arrays to store for a `cell` whose `policy` has run. Most entries are 0 or NaN."""
    contents = [zlib.compress(values.tobytes(), level=1) for values in (policy.targets, policy.sides)]
    return {
        name: np.frombuffer(content, np.uint8)
        for name, content in zip(get_array_names(cell), contents, strict=True)
    }


def decompress_targets(stored: Columns, rows: Ints, leverage_limit: float) -> FixedTargets:
    """Return a policy with these `rows` and `leverage_limit`, from the `stored` result of compression."""
    targets, sides = (zlib.decompress(content.tobytes()) for content in stored.values())
    shape = (len(rows), -1)
    return FixedTargets(
        rows,
        np.frombuffer(targets).reshape(shape),
        np.frombuffer(sides, np.int8).reshape(shape),
        leverage_limit,
    )
