"""Stated size limits, checked before anything large is allocated."""

from sp_strategy.core.errors import InputError

MAX_BARS = 5_000_000
MAX_EXPERTS = 10_000
MAX_BALLOTS = 100_000_000
MAX_ASSETS = 10_000
MAX_ASSET_BARS = 25_000_000


def check_size(rounds: int, experts: int = 1) -> None:
    """Refuse a job past the limits on rounds, experts or their product."""
    if rounds > MAX_BARS:
        raise InputError(f"{rounds:,} bars are past the limit of {MAX_BARS:,}; use a shorter span")
    if experts > MAX_EXPERTS:
        raise InputError(f"{experts:,} experts are past the limit of {MAX_EXPERTS:,}; use fewer")
    if rounds * experts > MAX_BALLOTS:
        raise InputError(
            f"{rounds:,} rounds of {experts:,} experts are past the limit of {MAX_BALLOTS:,} ballots; "
            "use fewer rounds or experts"
        )


def check_universe(bars: int, assets: int) -> None:
    """Refuse a universe past the limits on assets, or on the calendar's bars times assets."""
    check_size(bars)
    if assets > MAX_ASSETS or bars * assets > MAX_ASSET_BARS:
        raise InputError(
            f"{assets:,} assets on a calendar of {bars:,} bars are past the limits of {MAX_ASSETS:,} "
            f"assets and {MAX_ASSET_BARS:,} bars times assets; use fewer assets or a shorter span"
        )
