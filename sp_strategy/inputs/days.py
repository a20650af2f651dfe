"""Calendar days from text, and which of day and month comes first."""

import calendar
import re
from datetime import date

import numpy as np

from sp_strategy.core.arrays import Ints
from sp_strategy.inputs.spellings import MONTHS
from sp_strategy.inputs.timestamps import MISSING

_MONTH_NUMBERS = {
    name[:length]: number for number, name in enumerate(MONTHS.split(), 1) for length in (3, 4, len(name))
}
_IGNORED_TEXT = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\W+|(?<=\d)(st|nd|rd|th)\b|[年月日]|\.0$")
_EPOCH_ORDINAL = date(1970, 1, 1).toordinal()
_MIN_SEQUENCE_LENGTH = 5


def parse_days(texts: list[str], dayfirst: bool | None) -> list[Ints]:
    """Parse dates into days since 1970, or `MISSING`.

    Args:
        texts: The distinct texts, in the file's order.
        dayfirst: Whether the day comes before the month, or None to infer it.

    Returns:
        One reading of all the texts, or several if they fit equally well.
    """
    token_lists = [re.findall(r"\d+|[^\W\d_]+", _IGNORED_TEXT.sub(" ", text.lower())) for text in texts]
    orders = {None: ["dmy", "mdy", "ymd"], True: ["dmy"], False: ["mdy"]}[dayfirst]
    if not any(len(tokens) == 3 and len(tokens[0]) <= 2 and tokens[1].isdigit() for tokens in token_lists):
        orders = orders[:1]
    current_year = date.today().year
    readings = {
        order: np.array([_parse_day(tokens, order, current_year) for tokens in token_lists], np.int64)
        for order in orders
    }
    parsed_count = max((days != MISSING).sum() for days in readings.values())
    readings = {order: days for order, days in readings.items() if (days != MISSING).sum() == parsed_count}
    if "ymd" in readings and len(readings) > 1 and parsed_count:
        # Nearly any 31/12/18 could be year-first, so that reading counts only if its span is the shortest.
        spans = {order: np.ptp(days[days != MISSING]) for order, days in readings.items()}
        if spans.pop("ymd") >= min(spans.values()):
            del readings["ymd"]
    candidates = list({days.tobytes(): days for days in readings.values()}.values())
    if parsed_count >= _MIN_SEQUENCE_LENGTH:
        for is_plausible in (_is_regular, _is_ordered):
            if len(candidates) > 1:
                candidates = [
                    days for days in candidates if is_plausible(days[days != MISSING])
                ] or candidates
    return candidates


def _parse_day(tokens: list[str], order: str, current_year: int) -> int:
    """A month, quarter or year alone stands for its last day, by when its value is known."""
    words = [token for token in tokens if not token.isdecimal()]
    numbers = [token for token in tokens if token.isdecimal()]
    if words in (["q"], ["m"]) and len(numbers) == 2:  # 2020Q1, Q1 2020 or 2020M01
        period, year_text = sorted(numbers, key=len)
        months_per_period = 3 if words == ["q"] else 1
        numbers = [year_text, str(int(period) * months_per_period)]
    elif words:
        if len(words) > 1 or words[0] not in _MONTH_NUMBERS or not numbers:
            return MISSING
        numbers.insert(1, str(_MONTH_NUMBERS[words[0]]))
        order = "dmy"
    elif len(numbers) == 1 and len(numbers[0]) in (4, 6, 8):
        digits = numbers[0]
        numbers = list(filter(None, [digits[:4], digits[4:6] or "12", digits[6:]]))
    if len(numbers) == 2 and len(numbers[1]) == 4:
        numbers.reverse()
    if numbers and len(numbers[0]) == 4:
        order = "ymd"
    try:
        if len(numbers) == 2 and len(numbers[0]) == 4:
            year = int(numbers[0])
            month = int(numbers[1])
            ordinal = date(year, month, calendar.monthrange(year, month)[1]).toordinal()
        else:
            parts = dict(zip(order, numbers, strict=True))
            year = int(parts["y"])
            if len(parts["y"]) == 2:  # the latest such year that is not past the next
                year = current_year + 1 - (current_year + 1 - year) % 100
            ordinal = date(year, int(parts["m"]), int(parts["d"])).toordinal()
    except ValueError, OverflowError:
        return MISSING
    return ordinal - _EPOCH_ORDINAL if 1700 <= year <= 2200 else MISSING


def _is_regular(days: Ints) -> bool:
    """Return whether `days` are consecutive trading days, or even steps such as weeks or months."""
    days = np.unique(days)
    gaps = np.diff(days)
    if not len(gaps) or np.ptp(gaps) <= gaps.min() / 4:
        return True
    return bool(gaps.max() <= 5 and np.is_busday(days.astype("M8[D]")).all())


def _is_ordered(days: Ints) -> bool:
    steps = np.diff(days)
    return bool((steps >= 0).all() or (steps <= 0).all())
