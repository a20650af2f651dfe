"""A live account's cash, kept from the strategy's own fills."""

from collections import deque

MAX_CASH_LAG_BARS = 20
"""How many bars old the broker's reported cash may be."""


class CashTracker:
    """Counts cash from fills, since stores report it late, or only once.

    The reported cash serves only to find deposits, withdrawals and unreported fees. A report that is within
    the range of the recent balances may just be late, so only the part outside that range is counted.

    Args:
        reported_cash: The broker's cash before the first order.
        net_cost: The cash that fills have taken so far.
    """

    def __init__(self, reported_cash: float, net_cost: float) -> None:
        self._deposits = reported_cash + net_cost
        self._recent_net_costs = deque([(net_cost, net_cost)], maxlen=MAX_CASH_LAG_BARS + 1)
        self._net_cost = net_cost
        self._reported_cash = reported_cash
        self._is_report_updated = True
        self._uncertain_bars = 0

    def get_cash(self, net_cost: float) -> float:
        """Return the cash, given the `net_cost` of all fills so far."""
        return self._deposits - net_cost

    def record_fills(self, net_cost: float) -> None:
        """Note the latest `net_cost` of all fills."""
        if net_cost != self._net_cost:
            self._net_cost = net_cost
            self._is_report_updated = False
            lowest, highest = self._recent_net_costs[-1]
            self._recent_net_costs[-1] = (min(lowest, net_cost), max(highest, net_cost))

    def record_unreported_fill(self) -> None:
        """Note a fill that was found late, so that the recent balances are not all known."""
        self._uncertain_bars = MAX_CASH_LAG_BARS

    def reconcile(self, reported_cash: float, is_comparable: bool) -> float:
        """Close a bar, and return the deposit that the broker's report proves; a withdrawal is negative.

        Args:
            reported_cash: The broker's cash.
            is_comparable: False if the report may differ for another reason, such as an open order.
        """
        self._is_report_updated |= reported_cash != self._reported_cash
        self._reported_cash = reported_cash
        deposit = 0.0
        if self._uncertain_bars:
            self._uncertain_bars -= 1
        elif is_comparable and self._is_report_updated:
            lowest_cash = self._deposits - max(highest for _, highest in self._recent_net_costs)
            highest_cash = self._deposits - min(lowest for lowest, _ in self._recent_net_costs)
            deposit = reported_cash - min(max(reported_cash, lowest_cash), highest_cash)
            self._deposits += deposit
        self._recent_net_costs.append((self._net_cost, self._net_cost))
        return deposit
