"""Whether the latest price is plausible beside the bars before it."""

import numpy as np

from sp_strategy.core.arrays import Floats

PRICE_CHECK_BARS = 60
"""How many of an asset's latest bars the check reads."""
_REFERENCE_BARS = 5
_MIN_JUMP = np.log(1.5)
_MAX_JUMP_WITH_VOLUME = np.log(4)
_UNIT_CHANGE = np.log(8)
_TYPICAL_MOVE_MULTIPLE = 12
_VOLUME_MULTIPLE = 3


def is_price_jump(closes: Floats, volumes: Floats | None = None) -> bool:
    """Return whether the last close is too far from the earlier ones to size orders on.

    It is if it differs from both the previous close and the median of the previous five by a factor of more
    than 1.5, and by more than 12 typical moves. News moves the volume too, so at three times the usual volume
    the factor is 4. A factor of 8 from that median is a jump even if the previous close shares it.

    Args:
        closes: One asset's latest closes, oldest first, adjusted for splits.
        volumes: The same bars' volumes, if known.

    >>> is_price_jump(np.array([100.0, 101.0, 99.0, 990.0])), is_price_jump(np.array([100.0, 101.0, 80.0]))
    (True, False)
    """
    log_closes = np.log(closes[-PRICE_CHECK_BARS:])
    earlier = log_closes[:-1]
    if not len(earlier):
        return False
    distance_from_median = abs(log_closes[-1] - np.median(earlier[-_REFERENCE_BARS:]))
    if distance_from_median <= _MIN_JUMP:
        return False
    threshold = _MIN_JUMP
    if volumes is not None and volumes[-1] > _VOLUME_MULTIPLE * np.median(volumes[-PRICE_CHECK_BARS:]) > 0:
        threshold = _MAX_JUMP_WITH_VOLUME
    if len(earlier) > 1:
        threshold = max(threshold, _TYPICAL_MOVE_MULTIPLE * np.median(np.abs(np.diff(earlier))))
    if distance_from_median > max(threshold, _UNIT_CHANGE):
        return True
    return bool(min(distance_from_median, abs(log_closes[-1] - earlier[-1])) > threshold)
