"""One HTML page that needs no other file, made of sections of text, tables and charts."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import pandas as pd
lazy import jinja2

from sp_strategy.core.bars import format_label
from sp_strategy.output.tables import (
    FUTURE_LABEL,
    fit_to_terminal,
    format_cell,
    format_table,
    split_future_flags,
)

# Dropped in this order until the table fits a terminal. Files and JSON have every column.
_OPTIONAL_COLUMNS = (
    *("rounds", "mistakes", "sortino", "excess_low", "excess_high", "turnover", "q1", "q3"),
    *("beat_best_expert", "break_even_bps", "excess_return", "volatility", "exposure"),
)


class Summary(NamedTuple):
    """What a command prints and a notebook shows.

    Attributes:
        description: The data, span and costs.
        warning: Why the results cannot be traded, or "".
        table: A row for each strategy.
        caption: A note under the table.
        verdict: The verdict's sentence.
    """

    description: str
    warning: str
    table: pd.DataFrame
    caption: str
    verdict: str

    def as_text(self) -> str:
        """Return the summary for a terminal."""
        table = format_table(fit_to_terminal(self.table, _OPTIONAL_COLUMNS))
        footer = "\n".join(filter(None, [self.caption, self.warning, self.verdict]))
        return f"{self.description}\n\n{table}\n\n{footer}"

    def as_html(self) -> str:
        """Return the summary as an HTML fragment."""
        return _render_template("summary.html", summary=self)


class Section(NamedTuple):
    """A part of a page.

    Attributes:
        heading: The section's heading, or "" for none.
        parts: Sentences, frames, tuples of frames that stand side by side, mappings of names to values, and
            charts from `drawing`.
        folded: Whether the section is collapsed until the reader opens it.
    """

    heading: str
    parts: Sequence[Any]
    folded: bool = False


def render_page(title: str, description: str, warning: str, verdict: str, sections: Sequence[Section]) -> str:
    """Return a whole HTML page. All text is escaped.

    Args:
        title: The main heading.
        description: The data, span and costs.
        warning: Why the results cannot be traded, or "".
        verdict: The verdict's sentence, or "".
        sections: The page's body.
    """
    summary = {"description": description, "warning": warning, "verdict": verdict}
    return _render_template("page.html", title=title, summary=summary, sections=sections)


def _get_part_type(part: Any) -> str:
    if isinstance(part, Mapping):
        return "Mapping"
    return type(part).__name__


def _format_cells(table: pd.DataFrame) -> dict[str, Any]:
    """Return the headers and rows of `table` as text for the templates, which escape it."""
    flat, future_flags = split_future_flags(table)
    columns = [
        [_format_page_cell(str(name), value) for value in column.tolist()] for name, column in flat.items()
    ]
    return {
        "headers": [str(name).replace("_", " ") for name in flat],
        "rows": list(zip(zip(*columns, strict=True), future_flags, strict=True)),
    }


def _format_page_cell(column: str, value: Any) -> str:
    if isinstance(value, pd.Timestamp):
        return format_label(value)
    return format_cell(column, value)


@cache
def _load_templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("sp_strategy.output", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        format_cells=_format_cells, get_part_type=_get_part_type, future_label=FUTURE_LABEL
    )
    return environment


def _render_template(name: str, **values: Any) -> str:
    return _load_templates().get_template(name).render(values)
