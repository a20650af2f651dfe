"""Results to stdout, notes to stderr."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import click
import pandas as pd

from sp_strategy.cli import routine
from sp_strategy.core.progress import show_elapsed_time
from sp_strategy.output.tables import format_csv, format_json, format_table


def print_note(text: str) -> None:
    """Print `text` on stderr."""
    click.echo(text, err=True)


def print_table(
    output_format: str,
    table: pd.DataFrame,
    *,
    text: str | None = None,
    notes: Iterable[str] = (),
    extra: Mapping[str, Any] | None = None,
) -> None:
    """Print a command's output.

    Args:
        output_format: "table", "csv" or "json".
        table: The rows.
        text: What the format "table" prints; by default `table`, aligned.
        notes: Sentences for stderr, which JSON also carries.
        extra: Further entries for JSON.
    """
    notes = list(notes)
    for note in notes:
        print_note(f"Note: {note}")
    if output_format == "json":
        click.echo(format_json({"results": table, **(extra or {}), "notes": notes}))
    elif output_format == "csv":
        click.echo(format_csv(table), nl=False)
    elif text is None:
        click.echo(format_table(table))
    else:
        click.echo(text)


def print_result(result: Any, output_format: str, out: Path | None = None, **tests: Any) -> None:
    """Print a study's result, and save it.

    Args:
        result: An object with `table`, `notes`, `as_dict` and `save`.
        output_format: "table", "csv" or "json".
        out: The output directory, or None to save nothing.
        **tests: Further results to print after it, each with `as_dict`, by their keys in JSON.
    """
    if out is not None:
        routine.check_output_directory(out)
        with show_elapsed_time("writing"):
            result.save(out)
        routine.save_comparison_options(result, out)
    sentences = [str(test) for test in tests.values()]
    with show_elapsed_time("summarising"):
        text = "\n".join([str(result), *sentences])
        notes = result.notes
    extra = None
    if output_format == "json":
        extra = result.as_dict() | {name: test.as_dict() for name, test in tests.items()}
    print_table(output_format, result.table, text=text, notes=notes, extra=extra)
    if output_format == "csv":
        for sentence in filter(None, [getattr(result, "verdict", None), *sentences]):
            print_note(str(sentence))
    if out is not None:
        print_note(f"Wrote the results to {out}")
