"""The words for up, down and flat."""

import math

from sp_strategy.core.ballots import FLAT
from sp_strategy.inputs.numerals import BLANKS
from sp_strategy.inputs.spellings import VOTES

_VOTES_BY_WORD = {
    **dict.fromkeys(VOTES["up"].split(), 1.0),
    **dict.fromkeys(VOTES["down"].split(), 0.0),
    **dict.fromkeys(VOTES["flat"].split(), FLAT),
    **dict.fromkeys([*VOTES["absent"].split(), *BLANKS], math.nan),
}


def parse_vote(text: str) -> float | None:
    """Return 1 for a `text` that means up, 0 for down, `FLAT`, NaN for no opinion, or None for other text.

    >>> [parse_vote(text) for text in ("Buy.", "flat", "hold", "Paris")]
    [1.0, 0.5, nan, None]
    """
    word = text.lower()
    if word not in _VOTES_BY_WORD:
        word = word.rstrip(".!").replace(" ", "").replace("_", "")
    return _VOTES_BY_WORD.get(word)
