"""Ballots: a row per round and expert."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from sp_strategy.core.arrays import Floats, Ints
from sp_strategy.core.ballots import OPTIONAL_REPORTS, Ballots, Reports, convert_signed_votes
from sp_strategy.core.choices import ChoiceBallots
from sp_strategy.inputs.ballot_rows import BallotRows, read_probabilities, require_column
from sp_strategy.inputs.choices import build_choice_ballots, find_option_columns, normalize_option
from sp_strategy.inputs.labels import label_rows
from sp_strategy.inputs.names import DATES, normalize_name
from sp_strategy.inputs.numerals import parse_number, read_numbers
from sp_strategy.inputs.options import ReadOptions
from sp_strategy.inputs.sources import read_table
from sp_strategy.inputs.table import Column, Table, factorize_text, format_column_names
from sp_strategy.inputs.tickers import select_ticker, split_tickers
from sp_strategy.inputs.timeline import drop_unreadable_labels
from sp_strategy.inputs.votes import parse_vote

AnyBallots = Ballots | ChoiceBallots
_UNKNOWN_VOTE = np.inf
_MAX_TYPO_SHARE = 0.05
_COLUMN_NAMES = ("expert", "vote", "outcome", "usesfuture", *map(normalize_name, OPTIONAL_REPORTS))


def load_ballots(source: Any, **options: Any) -> AnyBallots:
    """Load recorded ballots.

    Args:
        source: A file's path or a DataFrame, with the columns `round`, `expert`, `vote`, and any of
            `confidence`, `prediction`, `predicted_probability` and `outcome`.
        **options: Read options, such as `date_column`, `ticker` and `choices`.

    Returns:
        `Ballots`, or `ChoiceBallots` if the votes name options and not up and down.

    >>> import pandas as pd
    >>> load_ballots(pd.DataFrame({"round": [1, 1, 2], "expert": ["a", "b", "a"], "vote": [1, 0, 0]}))
    <Ballots: 2 rounds, 2 experts; vote>
    """
    read_options = ReadOptions.from_keywords(options)
    if isinstance(source, AnyBallots):
        return source
    table = _read_ballot_table(source, read_options)
    return _build_ballots(select_ticker(table, split_tickers(table, may_infer=False)))


def load_ballots_by_ticker(source: Any, **options: Any) -> AnyBallots | dict[str, AnyBallots]:
    """Load ballots that may differ by ticker.

    Args:
        source: As for `load_ballots`.
        **options: Read options, such as `ticker_column`.

    Returns:
        Each ticker's ballots if the source has a ticker column, and otherwise the ballots that all share.
    """
    read_options = ReadOptions.from_keywords(options)
    if isinstance(source, AnyBallots):
        return source
    table = _read_ballot_table(source, read_options)
    if parts := split_tickers(table, may_infer=False):
        return {ticker: _build_ballots(part) for ticker, part in parts.items()}
    return _build_ballots(table)


def _read_ballot_table(source: Any, options: ReadOptions) -> Table:
    table = read_table(source, options, "the ballots")
    for name in ("expert", "vote"):
        require_column(table, name)
    round_column = table.find_column(["round", *DATES, "question"], "date_column")
    if round_column is None and table.has_index:
        round_column = table.columns[0]
    return label_rows(table, round_column or require_column(table, "round"))


def _build_ballots(table: Table) -> AnyBallots:
    table = drop_unreadable_labels(table)
    rows = BallotRows.from_table(table)
    vote_column = require_column(table, "vote")
    outcome_column = table.find_column(["outcome"])
    future_column = table.find_column(["usesfuture"])
    uses_future = bool(future_column and (_parse_votes(future_column, rows.round_indices) == 1).any())
    unused_columns = table.drop_columns(*find_option_columns(table).values()).columns
    if unused_columns := [c for c in unused_columns if normalize_name(c.name) not in _COLUMN_NAMES]:
        table.add_note(f"these columns are not used: {format_column_names(unused_columns)}")
    votes = _parse_votes(vote_column, rows.round_indices)
    if _has_option_votes(table, vote_column, votes, outcome_column):
        ballots = build_choice_ballots(rows, vote_column, outcome_column, uses_future)
        return replace(ballots, notes=tuple(table.notes))
    votes = _reject_unknown_votes(table, vote_column, votes)
    outcomes = np.full(len(table), np.nan)
    if outcome_column:
        outcomes = _reject_unknown_votes(
            table, outcome_column, _parse_votes(outcome_column, rows.round_indices)
        )
    reports = [_read_report(table, name, votes) for name in OPTIONAL_REPORTS]
    vote_grid, *report_grids = rows.pivot_reports(votes, reports)
    assert vote_grid is not None
    return Ballots(
        Reports(vote_grid, *report_grids),
        rows.rounds,
        rows.experts,
        rows.collect_outcomes(outcome_column, outcomes),
        uses_future,
        tuple(table.notes),
    )


def _parse_votes(column: Column, round_indices: Ints) -> Floats:
    """Return each cell as `parse_vote` does, with numbers too, and `_UNKNOWN_VOTE` for anything else."""
    codes, texts = factorize_text(column.cells)
    numbers = np.array([parse_number(text.replace(",", "."), ".") for text in texts], dtype=np.float64)
    numeric_votes = np.where(np.isin(numbers, (-1, 0, 1)), numbers, _UNKNOWN_VOTE)[codes]
    word_votes = [parse_vote(text) for text in texts]
    is_word = np.array([vote is not None for vote in word_votes])[codes]
    numeric_votes = convert_signed_votes(numeric_votes, round_indices)
    return np.where(is_word, np.array(word_votes, dtype=np.float64)[codes], numeric_votes)


def _reject_unknown_votes(table: Table, column: Column, votes: Floats) -> Floats:
    is_unknown = votes == _UNKNOWN_VOTE
    fix = "write 1 or 0, set choices to the options voted among"
    table.reject_cells(column, is_unknown, "is neither up nor down", fix)
    return np.where(is_unknown, np.nan, votes)


def _has_option_votes(
    table: Table, vote_column: Column, votes: Floats, outcome_column: Column | None
) -> bool:
    """Return whether the votes choose among options. A typo among ups and downs is not a third option."""
    declared_options = {normalize_option(option) for _, option in find_option_columns(table)}
    is_unknown = votes == _UNKNOWN_VOTE
    if table.options.choices or not (is_unknown.any() or declared_options):
        return bool(table.options.choices)
    declares_other = any(parse_vote(option) not in (0, 1) for option in declared_options - {"0", "1"})
    if declares_other and declared_options & _list_option_keys(vote_column):
        return True
    other_options = _list_option_keys(vote_column.take(np.flatnonzero(is_unknown)))
    if not other_options or any(re.fullmatch(r"-?\d*[.,]\d+|[\d.,]+ ?%", option) for option in other_options):
        return False  # probabilities are not options
    if outcome_column and other_options & _list_option_keys(outcome_column):
        return True
    known_count = np.isin(votes, (0, 1)).sum()
    unknown_count = is_unknown.sum()
    return bool(unknown_count > known_count * _MAX_TYPO_SHARE and (unknown_count > 1 or known_count < 2))


def _list_option_keys(column: Column) -> set[str]:
    return set(map(normalize_option, factorize_text(column.cells)[1]))


def _read_report(table: Table, name: str, votes: Floats) -> Floats | None:
    """Return an optional report, from its own column or from one such as `probability_up`."""
    column = table.find_column([normalize_name(name)])
    if column and name == "value":
        values, is_invalid = read_numbers(table, column)
        table.reject_cells(column, is_invalid, "is not a number")
        return values
    if column:
        return read_probabilities(table, column)
    # A confidence is about the expert's own vote, and the other reports are about up.
    prefix = "probability" if name == "confidence" else name
    reported_side = votes if name == "confidence" else 1
    for (report, option), column in find_option_columns(table).items():
        side = {"0": 0.0, "1": 1.0}.get(option, parse_vote(option))
        if side in (0, 1) and report == prefix:
            values = read_probabilities(table, column)
            return np.where(reported_side == side, values, 1 - values)
    return None
