"""`sp-strategy rules`."""

import inspect

import click
lazy import pandas as pd

from sp_strategy.cli import options
from sp_strategy.core.settings import format_settings
lazy from sp_strategy.cli.printing import print_table
lazy from sp_strategy.rules.registry import RULES


@click.command()
@options.output_format
def rules(output_format: str) -> None:
    """List the rules, what each needs, and its parameters."""
    rows = []
    lines = []
    for name, kind in RULES.items():
        needs = ("vote", *kind.needs)
        parameters = inspect.signature(kind).parameters
        defaults = format_settings({key: parameter.default for key, parameter in parameters.items()})
        summary = (inspect.getdoc(kind) or "").partition("\n")[0]
        rows.append({"strategy": name, "needs": ",".join(needs), "parameters": defaults, "summary": summary})
        lines += [f"{name}:{defaults}".removesuffix(":"), f"    {summary} Needs {', '.join(needs)}."]
    lines += [
        "FILE.py:NAME[:horizon=1]",
        "    Your own rule, or a scikit-learn-style estimator, which regressor refits on the past.",
    ]
    print_table(output_format, pd.DataFrame(rows), text="\n".join(lines))
