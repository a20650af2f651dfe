"""When decisions fall, and how their orders fill."""

from dataclasses import dataclass

from sp_strategy.core.bars import FILLS
from sp_strategy.core.errors import check_choice, check_number
from sp_strategy.market.schedules import EVERY_BAR, Schedule


@dataclass(frozen=True)
class ExecutionConfig:
    """The timing of decisions and orders.

    Attributes:
        fill: "open" to fill at the next open wherever an asset has opens, or "close" at the deciding close.
        min_trade: The smallest change of weight that is ordered. Closing a position always is.
        schedule: When decisions fall.
    """

    fill: str = "open"
    min_trade: float = 0.0
    schedule: Schedule = EVERY_BAR

    def __post_init__(self) -> None:
        check_choice("fill", self.fill, FILLS)
        check_number("min_trade", self.min_trade, 0, 0.5)
