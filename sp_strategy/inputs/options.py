"""The options that every loader takes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self
from zoneinfo import ZoneInfo

from sp_strategy.core.errors import InputError, check_choice

_TEXT_OPTIONS = ("ticker", "account", "date_format", "timezone", "encoding")
_BOOLEAN_OPTIONS = ("dayfirst", "keep_times", "undated", "drop_invalid", "percent", "returns")
_CHOICES = {
    "repeats": ("first", "last"),
    "dividends": ("add", "ignore"),
    "dates": ("latest", "all"),
    "blanks": ("zero", "hold"),
    "rate_period": ("year", "month", "week", "day"),
}
_CHARACTER_NAMES = {"comma": ",", "point": ".", "semicolon": ";", "tab": "\t", "\\t": "\t", "space": " "}


@dataclass(frozen=True)
class ReadOptions:
    """How to read a source. None leaves a choice to the data, and a loader ignores options of other loaders.

    Attributes:
        date_column: The column of dates or, in ballots, of rounds.
        ticker_column: The column of tickers.
        open_column: The column of opens.
        high_column: The column of highs.
        low_column: The column of lows.
        close_column: The column of closes, which are then not adjusted unless `dividends` says so.
        volume_column: The column of volumes.
        start_column: The column of each membership's first day.
        end_column: The column of each membership's last day.
        group_column: The column of sectors or classes.
        rate_column: The column of interest rates.
        weight_column: The column of targets, in a table with a ticker column.
        shares_column: The column of share counts in holdings.
        account_column: The column of account names in holdings.
        ticker: The one ticker to take from a source that holds several.
        account: The one account to take from holdings, or "all" to add the accounts up.
        dates: Which rows of holdings with several dates count: the "latest", or "all" as lots.
        dayfirst: Whether 01/02/2024 is in February.
        date_format: A `strptime` format.
        timezone: The market's zone. Zoned and unix times are converted to it; others are taken to be in it.
        keep_times: Whether to keep times of day.
        undated: Whether to number the rows from 0 instead of looking for dates.
        decimal: The decimal mark.
        percent: Whether signals, rates, returns or targets with no % sign are in per cent.
        returns: Whether a price source holds each period's simple return, to be compounded into prices.
        dividends: "add" to reinvest a dividend column, or "ignore" if the closes already include it.
        rate_period: The period that a rate is earned over: "year", "month", "week" or "day".
        blanks: What a blank target means: "zero" for not held, or "hold" to leave the holding alone.
        separator: The character between cells.
        repeats: Which of two conflicting rows to keep: "first" or "last".
        drop_invalid: Whether to drop invalid rows or cells instead of raising.
        choices: The options that ballots choose among, as a list or separated by commas.
        sheet: A workbook's sheet, by name or by position from 1.
        encoding: A text file's encoding.
    """

    date_column: str | None = None
    ticker_column: str | None = None
    open_column: str | None = None
    high_column: str | None = None
    low_column: str | None = None
    close_column: str | None = None
    volume_column: str | None = None
    start_column: str | None = None
    end_column: str | None = None
    group_column: str | None = None
    rate_column: str | None = None
    weight_column: str | None = None
    shares_column: str | None = None
    account_column: str | None = None
    ticker: str | None = None
    account: str | None = None
    dates: str | None = None
    dayfirst: bool | None = None
    date_format: str | None = None
    timezone: str | None = None
    keep_times: bool | None = None
    undated: bool = False
    decimal: str | None = None
    percent: bool | None = None
    returns: bool | None = None
    dividends: str | None = None
    rate_period: str | None = None
    blanks: str | None = None
    separator: str | None = None
    repeats: str | None = None
    drop_invalid: bool = False
    choices: str | Sequence[str] | None = None
    sheet: str | int | None = None
    encoding: str | None = None

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> Self:
        """Validate a loader's `keywords`, which may have been typed on a command line."""
        for name in keywords:
            check_choice("read option", name, [field.name for field in fields(cls)])
        given = {name: value for name, value in keywords.items() if value is not None}
        return cls(**{name: _validate_option(name, value) for name, value in given.items()})

    def list_column_names(self) -> list[str]:
        """Return the column names that the `*_column` options give."""
        return [value for name, value in vars(self).items() if name.endswith("_column") and value is not None]

    @property
    def changes_clean_frames(self) -> bool:
        """Whether an option could change a frame that is already clean."""
        if self.undated or self.percent or self.returns or self.list_column_names():
            return True
        return self.timezone is not None or self.keep_times is not None


def _validate_option(name: str, value: Any) -> Any:
    if name in _TEXT_OPTIONS or name.endswith("_column"):
        value = str(value)  # a command line turns the ticker 7203 into a number
    if name in _BOOLEAN_OPTIONS:
        if value not in (True, False):
            raise InputError(f"{name} is {value!r}; give true or false")
        return bool(value)
    if name in _CHOICES:
        check_choice(name, value, _CHOICES[name])
    match name:
        case "decimal":
            value = _CHARACTER_NAMES.get(str(value), str(value))
            if value not in (".", ","):
                raise InputError(f"decimal is {value!r}; give point or comma")
        case "separator":
            value = _CHARACTER_NAMES.get(str(value), str(value))
            if len(value) != 1 or not value.isascii() or value in '"\r\n':
                raise InputError(f"separator is {value!r}; give one character, or tab or space")
        case "choices":
            if not isinstance(value, list | tuple):
                value = str(value).split(",")
            value = tuple(value)
        case "encoding":
            try:
                "a".encode(value)
            except LookupError:
                raise InputError(f"unknown encoding {value!r}; give one such as cp1251 or gbk") from None
        case "timezone":
            try:
                ZoneInfo(value)
            except KeyError, ValueError, OSError:
                fix = "give a name such as America/New_York"
                raise InputError(f"unknown timezone {value!r}; {fix}") from None
    return value
