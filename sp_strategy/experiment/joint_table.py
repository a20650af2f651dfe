"""A joint table of actions and signals, for the paper's experts."""

import numpy as np

from sp_strategy.core.arrays import Floats
from sp_strategy.core.files import PathLike
from sp_strategy.inputs.names import normalize_name
from sp_strategy.inputs.numerals import read_numbers
from sp_strategy.inputs.options import ReadOptions
from sp_strategy.inputs.sources import read_table
from sp_strategy.inputs.table import format_cell_text
from sp_strategy.inputs.votes import parse_vote

_TOTAL_LABELS = ("total", "totals", "sum", "all")


def load_joint_table(path: PathLike) -> Floats:
    """Read a table of actions x signals, without any row or column of totals.

    Args:
        path: The file. If a column names two actions, down is put before up.
    """
    table = read_table(path, ReadOptions(), "the table")
    text_columns = [column for column in table.columns if read_numbers(table, column).is_text]
    label_column = table.find_column(["action", "outcome", ""]) or next(iter(text_columns), None)
    signal_columns = [
        column
        for column in table.drop_columns(label_column, *text_columns).columns
        if normalize_name(column.name) not in _TOTAL_LABELS
    ]
    if not signal_columns:
        raise table.make_error(
            "there are no numbers; give a column of probabilities or counts for each signal"
        )
    values = np.column_stack([read_numbers(table, column).values for column in signal_columns])
    labels = np.full(len(table), "")
    if label_column:
        labels = np.array([format_cell_text(cell) for cell in label_column.cells])
    is_total = np.isin([normalize_name(label) for label in labels], _TOTAL_LABELS)
    is_action = ~np.isnan(values).all(axis=1) & ~is_total
    for column, is_missing in zip(signal_columns, np.isnan(values).T & is_action, strict=True):
        if is_missing.any():
            raise table.make_cell_error(column, is_missing, "is not a number; give a probability or count")
    actions = labels[is_action]
    if len(actions) == 2 and (actions[0] in ("1", "+1") or parse_vote(normalize_name(actions[0])) == 1):
        return values[is_action][::-1]
    return values[is_action]
