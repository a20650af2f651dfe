"""The bundled S&P 500 history."""

from pathlib import Path

import pandas as pd

from sp_strategy.inputs.prices import load_prices

_PACKAGE_DIRECTORY = Path(__file__).parents[1]


def sample_prices() -> pd.DataFrame:
    """Return the daily S&P 500 index, 1999 to 2018, without dividends.

    >>> sample_prices().loc["2018-12-31", "close"].round().item()
    2507.0
    """
    directory = _PACKAGE_DIRECTORY / "bundled"  # where a wheel carries the checkout's data/
    if not directory.is_dir():
        directory = _PACKAGE_DIRECTORY.parent / "data"
    prices = load_prices(directory / "sp500.csv")
    prices.attrs = {"notes": ["The bundled S&P 500 is a price index: it has no dividends."]}
    return prices
