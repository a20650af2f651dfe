"""Comparing a live broker's position with the one that the strategy's fills add up to."""

from typing import Any

from sp_strategy.plugin.buying_power import get_unit_value
from sp_strategy.plugin.holdings import UNIT_TOLERANCE, Holding, OrderRecord, warn

ORDER_TIMEOUT_BARS = 3
"""An order with no progress for this many bars is cancelled. Reports are assumed to arrive within it."""
CONFIRMATION_TIMEOUT_BARS = 20
"""How many bars a cancellation may go unconfirmed, or a position may differ after a fill."""
MAX_FEE_IN_KIND = 0.01
"""The largest share of a position that may be missing because the broker took its fee in the asset."""
_REPEAT_TOLERANCE = 0.01


class PositionReconciler:
    """Explains each difference between one feed's position at the broker and in `holding`, or halts the feed.

    Args:
        holding: The position that the strategy's fills add up to.
        external_units: What the account holds that is not the strategy's.
        is_shared: Whether another kind of strategy in the Cerebro may trade the feed too.

    Attributes:
        discrepancy: The broker's position less ours, after all that could be explained.
        is_halted: Whether the discrepancy has lasted too long, so that the feed is not traded.
        unconfirmed_orders: The orders that were abandoned or cancelled, and may have filled unreported.
    """

    def __init__(self, holding: Holding, external_units: float, is_shared: bool) -> None:
        self.discrepancy = 0.0
        self.is_halted = False
        self.unconfirmed_orders: list[OrderRecord] = []
        self._holding = holding
        self._external_units = external_units
        self._is_shared = is_shared
        self._first_position: float | None = None
        self._reports_positions = bool(holding.units)
        self._agreed_units = holding.units
        self._peak_size = abs(holding.units)
        self._discrepancy_bar = holding.bar_count
        self._first_fill_bar = 0
        self._repeated_units: dict[OrderRecord, float] = {}

    @property
    def is_consistent(self) -> bool:
        """Whether every fill is accounted for, as far as can be known."""
        return not self.discrepancy and self._holding.working_order is None

    @property
    def blocks_orders(self) -> bool:
        """Whether the broker may hold more than we count, or an order's outcome is still in doubt."""
        units = self._holding.units
        is_in_doubt = bool(self.discrepancy and self.unconfirmed_orders) and self._may_lag
        return self.is_halted or is_in_doubt or abs(units + self.discrepancy) > abs(units)

    @property
    def _may_lag(self) -> bool:
        """Until the position has had time to show our latest fill, a difference proves nothing."""
        holding = self._holding
        return holding.last_fill_bar > 0 and holding.bar_count - holding.last_fill_bar < ORDER_TIMEOUT_BARS

    @property
    def is_dust(self) -> bool:
        """Whether the position is so small that it may be a fee that the broker took in kind."""
        return abs(self._holding.units) <= MAX_FEE_IN_KIND * self._peak_size

    def get_closable_size(self) -> float:
        """Return the size of the part of the position that the broker also shows."""
        units = self._holding.units
        bars_since_first_fill = self._holding.bar_count - self._first_fill_bar
        if not self._reports_positions and bars_since_first_fill < ORDER_TIMEOUT_BARS:
            return 0.0  # the first fill may yet show, less a fee in kind
        if units * self.discrepancy < 0:
            return max(abs(units) - abs(self.discrepancy), 0.0)
        return abs(units)

    def record_repeated_fills(self, record: OrderRecord, order: Any) -> None:
        """Note if `order`, a report of `record`, counts a fill twice. The broker's position may do so too."""
        fills = [(fill.dt, fill.size, fill.price) for fill in order.executed.exbits]
        excess_size = abs(order.executed.size) - record.size
        if excess_size > UNIT_TOLERANCE * record.size or len(set(fills)) < len(fills):
            self._repeated_units[record] = record.side * max(excess_size, 0.0)

    def write_off_dust(self) -> None:
        """Give up a remainder that the broker shows but refuses to sell."""
        self._external_units += self._holding.units
        self._holding.units = 0.0

    def reconcile(self, unowned_units: float) -> None:
        """Update the holding from the broker's position.

        Args:
            unowned_units: The broker's position, less what the traders' fills add up to.
        """
        holding = self._holding
        self._peak_size = max(self._peak_size, abs(holding.units))
        self._first_fill_bar = self._first_fill_bar or holding.last_fill_bar
        position = unowned_units + holding.units
        tolerance = UNIT_TOLERANCE * max(self._peak_size, abs(position))
        if self._first_position is None:
            self._first_position = position
        self._reports_positions |= abs(position - self._first_position) > tolerance
        if self._reports_positions:
            self._explain_discrepancy(unowned_units, tolerance)

    def _explain_discrepancy(self, unowned_units: float, tolerance: float) -> None:
        holding = self._holding
        previous_discrepancy = self.discrepancy
        self.discrepancy = unowned_units - self._external_units
        if not self._may_lag:
            repeated_units = sum(self._repeated_units.values())
            if repeated_units and abs(self.discrepancy / repeated_units - 1) <= _REPEAT_TOLERANCE:
                self._attribute_to_others(repeated_units)
                self._repeated_units.clear()
            self._infer_fills(tolerance)
        if abs(self.discrepancy - previous_discrepancy) > tolerance:
            self._discrepancy_bar = holding.bar_count
        if abs(self.discrepancy) > tolerance and holding.working_order is None:
            self._resolve_discrepancy()
        if abs(self.discrepancy) <= tolerance:
            self._record_agreement()

    def _record_agreement(self) -> None:
        holding = self._holding
        self.discrepancy = 0.0
        self.is_halted = False
        self._agreed_units = holding.units
        if holding.working_order is None:
            self._repeated_units.clear()
            self._peak_size = min(self._peak_size, abs(holding.units) / UNIT_TOLERANCE)

    def _attribute_to_others(self, units: float) -> None:
        self._external_units += units
        self.discrepancy -= units

    def _infer_fills(self, tolerance: float) -> None:
        """Attribute the discrepancy to orders whose reports are overdue, at the latest close."""
        holding = self._holding
        self.unconfirmed_orders = [
            record
            for record in self.unconfirmed_orders
            if holding.bar_count - record.last_progress_bar <= 2 * CONFIRMATION_TIMEOUT_BARS
        ]
        working_order = holding.working_order
        if working_order is None:
            records = self.unconfirmed_orders[::-1]
            if holding.bar_count - self._discrepancy_bar >= ORDER_TIMEOUT_BARS:
                records += holding.resting_orders
        elif holding.bar_count - working_order.last_progress_bar >= ORDER_TIMEOUT_BARS:
            records = [working_order]
        else:
            return
        for record in records:
            extra_size = min(record.side * self.discrepancy, record.remaining_size)
            if extra_size < 0 and record not in self._repeated_units:
                continue
            extra_size = max(extra_size, -record.filled_size)
            if abs(extra_size) > tolerance:
                extra_cost = record.side * extra_size * get_unit_value(holding.scheme, holding.close)
                holding.set_fill(record, record.filled_size + extra_size, record.cost + extra_cost)
                self.discrepancy -= record.side * extra_size

    def _resolve_discrepancy(self) -> None:
        holding = self._holding
        if (
            abs(self.discrepancy) <= MAX_FEE_IN_KIND * self._peak_size
            and holding.units * self.discrepancy < 0
        ):
            missing_size = min(abs(self.discrepancy), abs(holding.units))
            missing_units = missing_size if holding.units < 0 else -missing_size
            holding.add_units(missing_units)
            self.discrepancy -= missing_units
            return
        age = holding.bar_count - self._discrepancy_bar
        # A position that has not shown our latest fill may only be late.
        has_shown_fills = holding.units == self._agreed_units
        if has_shown_fills and age >= ORDER_TIMEOUT_BARS:
            self._attribute_external_trade()
        elif age < CONFIRMATION_TIMEOUT_BARS:
            return
        if self.discrepancy and not self.is_halted:
            self.is_halted = True
            warn(
                f"the broker shows {holding.units + self.discrepancy:g} of {holding.name} for this strategy, "
                f"whose fills add up to {holding.units:g}; trading in {holding.name} has stopped until they "
                "agree, so check the account"
            )

    def _attribute_external_trade(self) -> None:
        """Something else traded the feed. It closes the external position first, and then ours."""
        holding = self._holding
        had_position = holding.units != 0
        if self.discrepancy * self._external_units < 0:
            self._attribute_to_others(_clip_size(self.discrepancy, self._external_units))
        if self.discrepancy * holding.units < 0 and abs(self.discrepancy) <= abs(holding.units) * (
            1 + UNIT_TOLERANCE
        ):
            holding.write_off(holding.units + _clip_size(self.discrepancy, holding.units))
            self.discrepancy = 0.0
        if self._is_shared or not had_position:
            self._attribute_to_others(self.discrepancy)


def _clip_size(units: float, limit: float) -> float:
    """Return `units`, cut to the size of `limit`."""
    return max(-abs(limit), min(units, abs(limit)))
