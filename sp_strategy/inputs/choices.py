"""Ballots whose votes name options."""

import re

import numpy as np

from sp_strategy.core.arrays import Floats
from sp_strategy.core.choices import ChoiceBallots
from sp_strategy.core.errors import format_name_list
from sp_strategy.core.limits import check_size
from sp_strategy.inputs.ballot_rows import BallotRows, read_probabilities
from sp_strategy.inputs.names import normalize_text
from sp_strategy.inputs.numerals import BLANKS
from sp_strategy.inputs.table import Column, Table, factorize_text

# Each report's prefix in columns per option, and the plain column that is about the chosen option alone.
_PLAIN_COLUMNS_BY_REPORT = {
    "probability": "confidence",
    "prediction": "prediction",
    "predicted_probability": "predictedprobability",
}
_OPTION_COLUMN = re.compile(r"(predicted[ _]probability|probability|prediction)[ _](.+)", re.IGNORECASE)
_SUM_TOLERANCE = 0.05  # people round what they report
_UNKNOWN_OPTION = -1


def normalize_option(text: str) -> str:
    """Return the key that identifies the option in `text`; empty for a blank."""
    text = text.lower()
    if text in BLANKS - {"none"}:
        return ""
    return re.sub(r"(?<=\d)\.0+$|\.$", "", text).replace("_", " ")


def find_option_columns(table: Table) -> dict[tuple[str, str], Column]:
    """Return the columns of `table` such as `probability_red`, by report and option."""
    matches = [(_OPTION_COLUMN.fullmatch(column.name), column) for column in table.columns]
    return {(match[1].lower().replace(" ", "_"), match[2]): column for match, column in matches if match}


def build_choice_ballots(
    rows: BallotRows, vote_column: Column, outcome_column: Column | None, uses_future: bool
) -> ChoiceBallots:
    """Build ballots among named options.

    Args:
        rows: The table, with each row's round and expert.
        vote_column: The chosen options.
        outcome_column: The right options, if they are given.
        uses_future: Whether the ballots were made with knowledge of the outcomes.
    """
    table = rows.table
    options = _list_options(table, list(filter(None, [vote_column, outcome_column])))
    if len(options) < 2:
        names = format_name_list(options.values())
        raise table.make_error(f"the votes name only {names}; set choices to all the options")
    check_size(len(rows.rounds) * len(options), len(rows.experts))
    choices = _read_option_indices(table, vote_column, options)
    reports = [_read_report(table, report, choices, options) for report in _PLAIN_COLUMNS_BY_REPORT]
    votes, probability, prediction, predicted_probability = rows.pivot_reports(choices, reports)
    assert votes is not None
    outcomes = np.full(len(table), np.nan)
    if outcome_column:
        outcomes = _read_option_indices(table, outcome_column, options)
    return ChoiceBallots(
        tuple(options.values()),
        votes,
        rows.rounds,
        rows.experts,
        rows.collect_outcomes(outcome_column, outcomes),
        probability,
        prediction,
        predicted_probability,
        uses_future,
    )


def _list_options(table: Table, columns: list[Column]) -> dict[str, str]:
    """Return names by key: those given, or those with columns in their order and then the rest sorted."""
    names = [normalize_text(str(name)) for name in table.options.choices or ()]
    if not names:
        texts = [text for column in columns for text in factorize_text(column.cells)[1]]
        spellings = {normalize_option(text): text for text in reversed(texts)}
        declared = [(report, normalize_option(name), name) for report, name in find_option_columns(table)]
        # `prediction_time` is no option, unless other columns of that report name options.
        used_reports = {report for report, key, _ in declared if key in spellings}
        names = [spellings.get(key, name) for report, key, name in declared if report in used_reports]
        names += [
            spellings[key] for key in sorted(spellings, key=lambda key: (key.isdigit() and len(key), key))
        ]
    return {normalize_option(name): name for name in names if normalize_option(name)}


def _read_option_indices(table: Table, column: Column, options: dict[str, str]) -> Floats:
    codes, texts = factorize_text(column.cells)
    indices_by_key = {"": np.nan} | {key: index for index, key in enumerate(options)}
    indices = np.array([indices_by_key.get(normalize_option(text), _UNKNOWN_OPTION) for text in texts], float)
    is_unknown = indices[codes] == _UNKNOWN_OPTION
    table.reject_cells(column, is_unknown, f"is not one of {format_name_list(options.values())}")
    return np.where(is_unknown, np.nan, indices[codes])


def _read_report(table: Table, report: str, choices: Floats, options: dict[str, str]) -> Floats | None:
    """Return rows x options. What a row's given values leave of 1 is spread evenly over the other options."""
    columns = {
        normalize_option(option): column
        for (name, option), column in find_option_columns(table).items()
        if name == report and normalize_option(option) in options
    }
    plain_column = table.find_column([_PLAIN_COLUMNS_BY_REPORT[report]])
    if not columns and plain_column is None:
        return None
    values = np.full((len(table), len(options)), np.nan)
    voter_rows = np.flatnonzero(~np.isnan(choices))
    if plain_column:
        values[voter_rows, choices[voter_rows].astype(int)] = read_probabilities(table, plain_column)[
            voter_rows
        ]
    for index, key in enumerate(options):
        if key in columns:
            probabilities = read_probabilities(table, columns[key])
            values[:, index] = np.where(np.isnan(probabilities), values[:, index], probabilities)
    is_missing = np.isnan(values)
    remainders = 1 - np.nansum(values, axis=1)
    missing_counts = is_missing.sum(axis=1)
    errors = np.where(missing_counts, -remainders, np.abs(remainders))
    has_wrong_sum = ~np.isnan(choices) & (errors > _SUM_TOLERANCE + 1e-9)
    if has_wrong_sum.any():
        problem = f"is in a {report} that sums to {1 - remainders[has_wrong_sum.argmax()]:g}, not 1"
        table.reject_cells(next(iter(columns.values())), has_wrong_sum, problem)
    values = np.where(is_missing, (remainders.clip(0) / missing_counts.clip(1))[:, None], values)
    values[has_wrong_sum | is_missing.all(axis=1)] = np.nan
    return values
