"""Returns by day, month and year."""

import calendar

import pandas as pd


def compound_returns[Returns: (pd.Series, pd.DataFrame)](
    returns: Returns, periods: pd.Index | list[pd.Index]
) -> Returns:
    """Return the simple return of each period.

    Args:
        returns: Simple returns by bar.
        periods: Each bar's period, or several keys that together identify it.
    """
    return (1 + returns).groupby(periods).prod() - 1


def compound_by_year[Returns: (pd.Series, pd.DataFrame)](returns: Returns) -> Returns:
    """Return each calendar year's simple return, from dated `returns` by bar."""
    return compound_returns(returns, returns.index.year.rename("year"))


def compound_by_month(returns: pd.Series) -> pd.DataFrame:
    """Return years x months of simple returns, from dated `returns` by bar."""
    months = compound_returns(returns, [returns.index.year.rename("year"), returns.index.month]).unstack()
    return months.reindex(columns=range(1, 13)).set_axis(list(calendar.month_abbr)[1:], axis=1)
