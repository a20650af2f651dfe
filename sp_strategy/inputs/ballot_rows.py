"""Where each row of a ballots table belongs among the rounds and experts."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from sp_strategy.core.arrays import Floats, Ints
from sp_strategy.core.ballots import find_invalid_probabilities
from sp_strategy.core.limits import check_size
from sp_strategy.inputs.numerals import read_numbers
from sp_strategy.inputs.table import (
    Column,
    Table,
    factorize_names,
    factorize_text,
    find_empty_cells,
    format_column_names,
)
from sp_strategy.inputs.timeline import build_arrival_index, sort_unique_rows


@dataclass(frozen=True, eq=False)
class BallotRows:
    """A table of ballots, with each row's round and expert.

    Attributes:
        table: The labelled rows.
        rounds: The rounds' labels, in order.
        experts: The experts' names, in order of first appearance.
        round_indices: Each row's index in `rounds`.
        expert_indices: Each row's index in `experts`, or -1 for a row that only gives its round's outcome.
    """

    table: Table
    rounds: pd.Index
    experts: tuple[str, ...]
    round_indices: Ints
    expert_indices: Ints

    @classmethod
    def from_table(cls, table: Table) -> BallotRows:
        """Find the rounds and experts of a labelled `table`."""
        rounds, round_indices = _index_rounds(table)
        expert_column = require_column(table, "expert")
        codes, names = factorize_text(expert_column.cells)
        merged_codes, merged_names = factorize_names(expert_column.cells)
        # Two spellings in one round are two experts.
        if len(merged_names) < len(names) and pd.Index(round_indices * len(names) + merged_codes).is_unique:
            codes = merged_codes
            names = merged_names
        is_named = np.array([bool(name) for name in names])[codes]
        if not is_named.all():
            has_vote = ~find_empty_cells(require_column(table, "vote").cells)
            table.reject_cells(expert_column, ~is_named & has_vote, "names no expert")
        ordered_codes = pd.unique(codes[is_named][np.argsort(round_indices[is_named], kind="stable")])
        check_size(len(rounds), len(ordered_codes))
        indices_by_code = np.full(len(names), -1)
        indices_by_code[ordered_codes] = np.arange(len(ordered_codes))
        experts = tuple(names[code] for code in ordered_codes)
        return cls(table, rounds, experts, round_indices, indices_by_code[codes])

    def pivot_reports(self, votes: Floats, reports: list[Floats | None]) -> list[Floats | None]:
        """Return each row's `votes` and `reports` as rounds x experts, and x options for a report by option.

        A report that no voter gives is None.
        """
        rows = np.flatnonzero(~np.isnan(votes) & (self.expert_indices >= 0))
        if not len(rows):
            raise self.table.make_error("column 'vote' holds no votes; give 1 for up and 0 for down")
        cell_indices = self.round_indices[rows] * len(self.experts) + self.expert_indices[rows]
        cell_count = len(self.rounds) * len(self.experts)
        is_filled = np.zeros(cell_count, dtype=bool)
        is_filled[cell_indices] = True
        if is_filled.sum() < len(cell_indices):
            values = np.column_stack([report[rows] for report in (votes, *reports) if report is not None])
            voters = self.table.with_columns([]).take(rows).share_notes(self.table)
            unique_rows = sort_unique_rows(voters, cell_indices, values, "ballots of one expert")
            rows = rows[unique_rows]
            cell_indices = cell_indices[unique_rows]
        grids: list[Floats | None] = []
        for report in (votes, *reports):
            if report is None or np.isnan(values := report[rows]).all():
                grids.append(None)
                continue
            grid = np.full((cell_count, *report.shape[1:]), np.nan)
            grid[cell_indices] = values
            grids.append(grid.reshape(len(self.rounds), len(self.experts), *report.shape[1:]))
        return grids

    def collect_outcomes(self, column: Column | None, row_outcomes: Floats) -> Floats:
        """Return each round's outcome from the `row_outcomes` in `column`, which any of its rows may give."""
        outcomes = np.full(len(self.rounds), np.nan)
        rows = np.flatnonzero(~np.isnan(row_outcomes))
        repeats = self.table.options.repeats
        if repeats != "last":
            rows = rows[::-1]
        outcomes[self.round_indices[rows]] = row_outcomes[rows]  # the last assignment stands
        is_conflict = ~np.isnan(row_outcomes) & (row_outcomes != outcomes[self.round_indices])
        if column and repeats is None and is_conflict.any():
            first_row = rows[self.round_indices[rows] == self.round_indices[is_conflict.argmax()]][-1]
            problem = f"conflicts with the same round's outcome in row {self.table.row_numbers[first_row]}"
            fix = "correct it, or set repeats=first or last"
            raise self.table.make_cell_error(column, is_conflict, f"{problem}; {fix}")
        return outcomes


def _index_rounds(table: Table) -> tuple[pd.Index, Ints]:
    """Return the rounds, and each row's index among them. Times are judged on the distinct rounds."""
    assert table.timestamps is not None
    instants = table.timestamps.values
    if table.timestamps.offsets is not None:
        instants = instants - table.timestamps.offsets
    codes, _ = pd.factorize(instants)
    first_rows = np.flatnonzero(~pd.Index(codes).duplicated())
    first_table = table.with_columns([]).take(first_rows).share_notes(table)
    round_indices, rounds = build_arrival_index(first_table).factorize(sort=True)
    return rounds.rename("round"), round_indices[codes]


def require_column(table: Table, name: str) -> Column:
    """Return the column `name` of a `table` of ballots, or raise if there is none."""
    if column := table.find_column([name]):
        return column
    fix = "give a row per round and expert, under the names round, expert and vote"
    raise table.make_error(f"no {name} column among {format_column_names(table.columns)}; {fix}")


def read_probabilities(table: Table, column: Column) -> Floats:
    """Return the probabilities in `column` of `table`, NaN where blank."""
    values, is_invalid = read_numbers(table, column)
    table.reject_cells(column, is_invalid, "is not a number")
    is_outside = find_invalid_probabilities(values)
    table.reject_cells(column, is_outside, "is not a probability from 0 to 1", "write it like 0.6 or 60%")
    return np.where(is_outside, np.nan, values.clip(0, 1))
