"""Rules on ballots alone, with no prices."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from sp_strategy.core.ballots import Ballots
from sp_strategy.core.bars import format_label
from sp_strategy.core.choices import ChoiceBallots
from sp_strategy.core.files import PathLike
from sp_strategy.execution.metrics import compute_decision_metrics
from sp_strategy.inputs.ballots import load_ballots
from sp_strategy.output.output_directory import write_results
from sp_strategy.output.tables import SIMULATION_WARNING, format_csv, format_table
from sp_strategy.rules.hindsight import BEST_EXPERT, find_best_expert
from sp_strategy.rules.multiple_choice import run_choice
from sp_strategy.rules.registry import (
    ACCURACY_RULES,
    DEFAULT_ACCURACY_RULE,
    RuleLike,
    Rules,
    as_rule,
    check_needs,
    select_rules,
)
from sp_strategy.rules.voting import run_rule

_OPEN_ROUNDS_SHOWN = 10


def aggregate(ballots: Any, rule: RuleLike = DEFAULT_ACCURACY_RULE) -> pd.DataFrame:
    """Return each round's `score` and `decision` (1 up, 0 down), made before that round's outcome is seen.

    Among named options, `decision` is a name, `score` is its score, and `score_<option>` gives them all.

    Args:
        ballots: Whatever `load_ballots` takes.
        rule: A rule, or its name with any parameters.

    >>> poll = pd.DataFrame({"round": 1, "expert": ["a", "b", "c"], "vote": [1, 0, 0], "prediction": 0.1})
    >>> aggregate(poll, "surprisingly-popular")["decision"].tolist()
    [1]
    """
    ballots = load_ballots(ballots)
    rule = as_rule(rule)
    check_needs(rule, ballots.given)
    if isinstance(ballots, Ballots):
        scores, decisions = run_rule(rule, ballots)
        columns = {"score": np.nan_to_num(scores), "decision": decisions.astype(np.int64)}
    else:
        scores, choices = run_choice(rule, ballots)
        scores = np.nan_to_num(scores)
        columns = {
            "score": scores[np.arange(len(scores)), choices],
            "decision": np.array(ballots.options)[choices],
        }
        for option, option_scores in zip(ballots.options, scores.T, strict=True):
            columns[f"score_{option}"] = option_scores
    if ballots.uses_future:
        columns["uses_future"] = np.ones(len(ballots), dtype=bool)
    return pd.DataFrame(columns, index=ballots.rounds, copy=False)


@dataclass(eq=False)
class Aggregation:
    """Several rules on the same ballots.

    Attributes:
        table: Each rule's mistakes and last decision.
        scores: Rounds x rules.
        decisions: Rounds x rules.
        undecided: The decisions in the last few rounds that have no outcome.
        best_expert: The expert with the fewest mistakes in hindsight, if any round has an outcome.
        uses_future: Whether the ballots are simulated from the outcomes.
        notes: What in the ballots affects the result.
    """

    table: pd.DataFrame
    scores: pd.DataFrame
    decisions: pd.DataFrame
    undecided: pd.DataFrame
    best_expert: str | None
    uses_future: bool
    notes: list[str]

    @classmethod
    def from_ballots(cls, ballots: Any, rules: Rules = None) -> Aggregation:
        """Run `rules`, by default the paper's and `adaptive`, on `ballots` in any form."""
        ballots = load_ballots(ballots)
        selected_rules = select_rules(rules, ballots.given, defaults=ACCURACY_RULES)
        runs = {label: aggregate(ballots, rule) for label, rule in selected_rules.items()}
        scores, decisions = (
            pd.DataFrame({label: run[column] for label, run in runs.items()}).rename_axis("round")
            for column in ("score", "decision")
        )
        options = pd.Index([0, 1] if isinstance(ballots, Ballots) else ballots.options)
        choices = {label: options.get_indexer(column) for label, column in decisions.items()}
        is_unscored = np.isnan(ballots.outcome)
        best_expert = None
        notes = list(ballots.notes)
        if not is_unscored.all():
            best_expert, choices[BEST_EXPERT] = find_best_expert(ballots)
            notes += _get_absence_notes(ballots, best_expert)
        grid = np.column_stack(list(choices.values()))
        table = pd.DataFrame(
            compute_decision_metrics(grid, ballots.outcome), pd.Index(list(choices), name="strategy")
        )
        table["last_decision"] = options[grid[-1]]
        table["uses_future"] = ballots.uses_future | (table.index == BEST_EXPERT)
        undecided = decisions[is_unscored].tail(_OPEN_ROUNDS_SHOWN)
        return cls(table, scores, decisions, undecided, best_expert, ballots.uses_future, notes)

    def __str__(self) -> str:
        parts = [SIMULATION_WARNING] if self.uses_future else []
        if self.best_expert is not None:
            table = format_table(self.table.drop(columns="last_decision"))
            parts.append(f"{table}\n\nThe best expert, chosen in hindsight, is {self.best_expert!r}.")
        if len(self.undecided):
            by_rule = self.undecided.T.rename_axis("strategy")
            by_rule.columns = [f"round {format_label(label)}" for label in by_rule]
            parts.append(f"Decisions in the latest rounds with no outcome:\n{format_table(by_rule)}")
        return "\n\n".join(parts)

    def as_dict(self) -> dict[str, Any]:
        """Return what JSON output holds besides the table."""
        return {"best_expert": self.best_expert}

    def save(self, output_directory: PathLike) -> None:
        """Write the table, the scores and the decisions to `output_directory` as CSV files."""
        files = {"results.csv": format_csv(self.table)}
        for name, frame in (("scores", self.scores), ("decisions", self.decisions)):
            files[f"{name}.csv"] = format_csv(frame.assign(uses_future=True) if self.uses_future else frame)
        write_results(output_directory, files)


def _get_absence_notes(ballots: Ballots | ChoiceBallots, best_expert: str) -> list[str]:
    absence_count = np.isnan(ballots.vote[:, ballots.experts.index(best_expert)]).sum()
    if not absence_count:
        return []
    return [
        f"The best expert is absent in {absence_count:,} of {len(ballots):,} rounds, where its last vote "
        "stands."
    ]
