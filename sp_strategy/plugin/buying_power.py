"""What a commission scheme makes an order cost, and the largest order that a broker will not drop.

backtrader's simulator tests cash - size * price / leverage - commission >= 0 and silently drops an order
that fails, even by a rounding error.
"""

from math import floor
from typing import Any

_RELATIVE_PRECISION = 1e-14
_BISECTION_STEPS = 50


def get_unit_value(scheme: Any, price: float) -> float:
    """Return the exposure of one share or contract: its price times the scheme's `mult`, not its margin."""
    return float(price * scheme.p.mult)


def compute_cost_rates(broker: Any, scheme: Any, value: float, price: float) -> tuple[float, float]:
    """Return the costs of a buy and of a sale, as shares of their value.

    Args:
        broker: The broker, whose slippage counts if it is the simulator.
        scheme: The feed's commission scheme.
        value: The order's approximate value, which matters under a fixed or minimum fee.
        price: The quoted price.
    """
    unit_value = get_unit_value(scheme, price)
    slippage = getattr(broker.p, "slip_perc", 0) or getattr(broker.p, "slip_fixed", 0) / price
    size = max(abs(value), 1e-9) / unit_value
    fee = scheme.getcommission(size, price) / (size * unit_value)
    return (1 + slippage) * (1 + fee) - 1, 1 - (1 - slippage) * (1 - fee)


def compute_cash_after_buy(scheme: Any, cash: float, size: float, price: float) -> float:
    """Return what is left of `cash` after buying `size` at `price`, in the broker's order of operations."""
    cash -= scheme.getvaluesize(size, price) / scheme.get_leverage()
    return float(cash - scheme.getcommission(size, price))


def find_largest_size(scheme: Any, cash: float, price: float, whole_shares: bool) -> float:
    """Return the most that can be bought, or zero.

    Args:
        scheme: The feed's commission scheme.
        cash: The cash available.
        price: The fill price.
        whole_shares: Whether the size must be a whole number.
    """
    if not cash > 0:
        return 0.0

    def is_affordable(size: float) -> bool:
        return compute_cash_after_buy(scheme, cash, size, price) >= 0

    upper_bound = cash * scheme.get_leverage() / scheme.getvaluesize(1.0, price)
    # Exact for a commission in proportion to size; any other kind is left to the bisection.
    estimate = upper_bound * cash / (cash - compute_cash_after_buy(scheme, cash, upper_bound, price))
    low = estimate * (1 - _RELATIVE_PRECISION)
    high = estimate * (1 + _RELATIVE_PRECISION)
    if not is_affordable(low) or is_affordable(high):
        low = 0.0
        high = 2 * upper_bound
        for _ in range(_BISECTION_STEPS):
            middle = (low + high) / 2
            if is_affordable(middle):
                low = middle
            else:
                high = middle
    if not whole_shares:
        return float(low)
    if is_affordable(floor(high)):
        return float(floor(high))
    return float(floor(low))
