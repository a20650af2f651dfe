"""Writes reference.md from the public names' signatures and docstrings: `python docs/make_reference.py`."""

import inspect
import re
from annotationlib import Format
from pathlib import Path
from typing import is_typeddict

import sp_strategy as sp

PACKAGES_BY_TOPIC = {
    "Jobs and their results": ("studies", "pipeline", "sweeps", "experiment", "evidence", "checks"),
    "Data": ("inputs", "core"),
    "Experts": ("experts",),
    "Rules": ("rules",),
    "Portfolios, sizings and schedules": ("allocation", "market", "execution"),
    "Inside backtrader": ("plugin",),
}
PUBLIC_MEMBERS = {
    "Audit": "passed bar column as_dict",
    "Ballots": "vote given take to_frame",
    "Bars": "close labels take",
    "ChoiceBallots": "against_rest",
    "Comparison": """table stocks wealth notes failed verdict robustness evidence returns periods_per_year
        bar_returns targets positions scores holdings orders trades paid_out current_holdings last_changes
        attribution group_exposures risk rank_correlations signal_returns quantile_returns rules ballots
        best_expert experts weights diagnostics timing_test plot save as_dict""",
    "Diagnostics": "as_dict",
    "EdgeTest": "add merge verdict",
    "ExpertPanel": "ballots",
    "Experts": "names start cast directions for_asset notes",
    "LearningExperts": "signals at_face_value",
    "MoveRule": "begin forecast",
    "PaperResult": "table figures save as_dict",
    "Portfolio": "start choose allocate",
    "Reports": "given probability leaning need take",
    "Rule": "start score learn weights advance",
    "Schedule": "periods",
    "Signal": "decision table experts base_rate answer as_dict",
    "SignalModel": "from_table with_skill",
    "SimulatedExperts": "ballots model",
    "Sizing": "start size limit",
    "Sweep": "best positions heatmap save as_dict",
    "Verdict": "edge as_dict",
    "Vote": "ballots weights",
    "VotingStrategy": "holding",
}
"""The members that users call or write. Any other is internal, and may change."""
BUILT_BY_THE_PACKAGE = {"Audit", "Comparison", "Diagnostics", "PaperResult", "Signal", "Sweep", "Verdict"}
_SECTION = re.compile(r"(?m)^(Args|Attributes|Returns|Yields|Raises):\n((?: {4}.*\n?)+)")
_EXAMPLE = re.compile(r"(?m)(^>>> .*(\n.+)*)")


def list_members(name):
    """Return the documented members of the public class `name`, by their names."""
    return {member: getattr(getattr(sp, name), member) for member in PUBLIC_MEMBERS.get(name, "").split()}


def get_signature(api_object):
    """Return the signature that users call, with no annotations, or None if they do not call it."""
    if not callable(api_object) or is_typeddict(api_object) or api_object is sp.InputError:
        return None
    if api_object.__name__ in BUILT_BY_THE_PACKAGE:
        return None
    if hasattr(getattr(api_object, "params", None), "_getitems"):  # a backtrader class
        keyword = inspect.Parameter.KEYWORD_ONLY
        parameters = [
            inspect.Parameter(key, keyword, default=value) for key, value in api_object.params._getitems()
        ]
    else:
        parameters = inspect.signature(api_object, annotation_format=Format.STRING).parameters.values()
    return inspect.Signature(
        [
            parameter.replace(annotation=parameter.empty)
            for parameter in parameters
            if parameter.name != "self"
        ]
    )


def render_page():
    """Return the whole page."""
    paragraphs = [
        "# Reference",
        "Every name in `sp_strategy`. `python docs/make_reference.py` writes this page from the docstrings.",
    ]
    for topic, packages in PACKAGES_BY_TOPIC.items():
        paragraphs.append(f"## {topic}")
        for name in sorted(sp.__all__, key=lambda name: (name[0].isupper(), name)):
            api_object = getattr(sp, name)
            if api_object.__module__.split(".")[1] not in packages:
                continue
            paragraphs.append(f"### {name}")
            if get_signature(api_object) is not None:
                paragraphs.append(_format_call(name, api_object))
            paragraphs.append(_format_docstring(api_object))
            for member_name, member in list_members(name).items():
                paragraphs.append(
                    f"**{_format_call(f'{name}.{member_name}', member)}** {_format_docstring(member)}"
                )
    return "\n\n".join(paragraphs) + "\n"


def _format_call(name, api_object):
    return f"`{name}{get_signature(api_object) or ''}`"


def _format_docstring(api_object):
    text = _SECTION.sub(_format_section, inspect.getdoc(api_object))
    return _EXAMPLE.sub(r"```pycon\n\1\n```", text).strip()


def _format_section(match):
    heading, body = match.groups()
    if heading in ("Returns", "Yields"):
        return f"{heading}: {' '.join(body.split())}\n"
    entries = [" ".join(entry.split()).split(": ", 1) for entry in re.split(r"\n {4}(?=\S)", body)]
    title = "" if heading == "Args" else f"{heading}:\n\n"
    return title + "".join(f"- `{name}`: {description}\n" for name, description in entries)


if __name__ == "__main__":
    Path(__file__).with_name("reference.md").write_text(render_page(), encoding="utf-8", newline="\n")
