"""What to send after a live broker refuses an order. Stores do not pass on the reason."""

from math import floor

_SIZE_FACTORS = (1.0, 1.0, 1.0, 0.999, 0.998, 0.99, 0.9, 0.5)
"""By attempt. The same size outlasts a passing fault, and a smaller one fits a fee in kind or less cash."""
_FIRST_PAUSE_BARS = 20


class RetryPolicy:
    """One feed's run of refused orders. Later attempts change the size, and then the feed pauses.

    Attributes:
        has_filled_fraction: Whether the broker has filled an order for a fraction of a unit.
        has_dropped_fraction: Whether the latest attempt is for whole units in place of a refused fraction.
    """

    def __init__(self) -> None:
        self.has_filled_fraction = False
        self.has_dropped_fraction = False
        self._side = 0
        self._refusal_count = 0
        self._resume_bar = 0

    @property
    def is_retrying(self) -> bool:
        """Whether the latest order was refused."""
        return self._refusal_count > 0

    @property
    def is_resizing(self) -> bool:
        """Whether the attempts with an unchanged size have all been refused."""
        return _SIZE_FACTORS[self._refusal_count % len(_SIZE_FACTORS)] < 1

    def is_paused(self, side: int, bar_count: int) -> bool:
        """Return whether an order on this `side` (1 or -1) must wait, at the feed's `bar_count`."""
        return side == self._side and bar_count < self._resume_bar

    def get_size(self, side: int, size: float, whole_units: bool) -> float:
        """Return the size to send for an order of `size` units on this `side`, rounded if `whole_units`."""
        self.has_dropped_fraction = False
        if side != self._side or not self.is_resizing:
            return size
        reduced_size = size * _SIZE_FACTORS[self._refusal_count % len(_SIZE_FACTORS)]
        if size >= 1 and (whole_units or not self.has_filled_fraction):
            is_first_resize = _SIZE_FACTORS[self._refusal_count % len(_SIZE_FACTORS) - 1] == 1
            self.has_dropped_fraction = is_first_resize and not whole_units and size % 1 > 0
            return max(floor(reduced_size), 1)
        return reduced_size

    def record_refusal(self, side: int, bar_count: int) -> int:
        """Count a refusal on this `side` at the feed's `bar_count`. Return the length of any new pause."""
        if side != self._side:
            self.reset()
        self._side = side
        self._refusal_count += 1
        run_count, attempt = divmod(self._refusal_count, len(_SIZE_FACTORS))
        if attempt:
            return 0
        pause_bars: int = _FIRST_PAUSE_BARS * 2 ** (run_count - 1)
        self._resume_bar = bar_count + pause_bars
        return pause_bars

    def reset(self) -> None:
        """End the run of refusals."""
        self._refusal_count = 0
        self._resume_bar = 0
