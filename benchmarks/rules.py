"""Every voting rule on every benchmark, as the Markdown table in docs/rules.md.

python -m benchmarks.rules [--crowds DIRECTORY]
python -m benchmarks.rules --gap
"""

import argparse
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from time import process_time
from timeit import repeat

import numpy as np
import pandas as pd

from sp_strategy.core.arrays import Floats
from sp_strategy.core.ballots import Ballots, Reports
from sp_strategy.experiment.simulated import SimulatedExperts
from sp_strategy.rules.base import MoveRule
from sp_strategy.rules.registry import RULES
from tests.rules import worlds

VOTING_RULES = {name: kind for name, kind in RULES.items() if not issubclass(kind, MoveRule)}
Column = dict[str, float]
BEST_EXPERT, JUDGE = "best expert, in hindsight", "judge who knows the model"
SHUFFLES, SEEDS, PAPER_SEEDS = 20, 10, 3
UNSEEN_SEED = 2027
GAP_TABLES = 300
GAP_ROUNDS = (300, 1000)


def measure_accuracy(scores: Floats, ballots: Ballots) -> float:
    return 100 * float(worlds.compute_credit(scores, ballots.outcome).mean())


def measure_rules(runs: list[Ballots]) -> Column:
    """Each rule's share of right decisions, in per cent, averaged over the runs."""
    rules = {name: kind() for name, kind in VOTING_RULES.items() if set(kind.needs) <= set(runs[0].given)}
    column = {
        name: np.mean([measure_accuracy(worlds.compute_scores(rule, run), run) for run in runs])
        for name, rule in rules.items()
    }
    best = [max(measure_accuracy(2 * votes - 1, run) for votes in run.reports.vote.T) for run in runs]
    return column | {BEST_EXPERT: np.mean(best)}


def compare_with_judge(world: Callable[[int], Iterable[tuple[Ballots, Floats]]]) -> tuple[Column, Column]:
    """Each rule's accuracy, and how much it closes of the gap from surprisingly popular to the judge."""
    by_seed = []
    for seed in range(PAPER_SEEDS):
        settings = list(world(seed))
        judge = np.mean([measure_accuracy(scores, ballots) for ballots, scores in settings])
        by_seed.append(measure_rules([ballots for ballots, _ in settings]) | {JUDGE: judge})
    right = pd.DataFrame(by_seed).mean()
    popular = right["surprisingly-popular"]
    return right.to_dict(), (100 * (right - popular) / (right[JUDGE] - popular)).to_dict()


def measure_paper_columns() -> Iterator[tuple[str, Column]]:
    yield from zip(("Paper", "Gap closed"), compare_with_judge(worlds.simulate_paper_model), strict=True)
    yield from zip(("Mixed", "Gap, mixed"), compare_with_judge(worlds.simulate_mixed_tables), strict=True)
    # Even priors leave a small gap, and short runs leave little time to learn.
    _, gap = compare_with_judge(
        lambda seed: worlds.simulate_mixed_tables(seed, tables=120, rounds=300, priors=(0.5, 0.5))
    )
    yield "Gap, even", gap


def measure_crowd_columns(directory: Path | None) -> Iterator[tuple[str, Column]]:
    for title, name, scale in (("Science /500", "science_questions.csv", 5), ("NFL", "nfl_2018.csv", 1)):
        if directory is None or not (directory / name).is_file():
            print(f"Skipping {title}: give --crowds a directory that holds {name}.", file=sys.stderr)
            continue
        frame = pd.read_csv(directory / name)
        if "panel" in frame:
            panels = worlds.split_panels(frame)
            runs = [panel for seed in range(SHUFFLES) for panel in worlds.shuffle_rounds(panels, seed)]
        else:
            runs = [worlds.pivot_ballots(frame)]
        yield title, {rule: scale * right for rule, right in measure_rules(runs).items()}


def measure_market_columns() -> Iterator[tuple[str, Column]]:
    for title, world in {
        "Planted": worlds.simulate_planted,
        "Copies": lambda seed: worlds.simulate_planted(seed, copies=30),
        "Swap, signals": worlds.simulate_swapped_signals,
        "Swap, votes": worlds.simulate_swapped_voters,
        "No edge": lambda seed: worlds.simulate_planted(seed, shift=0),
    }.items():
        yield title, measure_rules([world(seed) for seed in range(SEEDS)])


def measure_gap_closed(
    priors: tuple[float, float], noise: float, convert: Callable[[Reports], Reports]
) -> str:
    """The percentage of the gap that `adaptive` closes after each of `GAP_ROUNDS`, with standard errors."""
    credits = []
    for ballots, judge_scores in worlds.simulate_mixed_tables(
        UNSEEN_SEED, GAP_TABLES, priors=priors, noise=noise
    ):
        ballots = replace(ballots, reports=convert(ballots.reports))
        scores = [
            worlds.compute_scores(VOTING_RULES[name](), ballots)
            for name in ("surprisingly-popular", "adaptive")
        ]
        credits.append([worlds.compute_credit(each, ballots.outcome) for each in (*scores, judge_scores)])
    cells = []
    for round_count in GAP_ROUNDS:
        popular, adaptive, judge = np.array(credits)[:, :, :round_count].sum(axis=2).T
        share = (adaptive - popular).sum() / (judge - popular).sum()
        residuals = adaptive - popular - share * (judge - popular)
        standard_error = residuals.std() / np.sqrt(GAP_TABLES) / (judge - popular).mean()
        cells.append(f"{100 * share:.1f} ± {100 * standard_error:.1f}")
    return " / ".join(cells)


def round_reports(reports: Reports) -> Reports:
    return reports._replace(
        confidence=reports.confidence.round(2), predicted_probability=reports.predicted_probability.round(2)
    )


def print_gap_table() -> None:
    cases = [
        ("Three reports, noise 0.05", 0.05, lambda reports: reports._replace(predicted_probability=None)),
        ("Four reports, `c` and `m` rounded to 0.01, noise 0.05", 0.05, round_reports),
        *((f"Four reports, noise {noise}", noise, lambda reports: reports) for noise in (0.05, 0.2, 0.5, 1)),
    ]
    print("| Ballots | Priors from 0.3 to 0.7 | Prior of 0.5 |\n|---|---:|---:|")
    for title, noise, convert in cases:
        cells = [measure_gap_closed(priors, noise, convert) for priors in ((0.3, 0.7), (0.5, 0.5))]
        print(f"| {title} | {' | '.join(cells)} |")


def measure_milliseconds() -> Column:
    """The best of 20 runs on 100 experts and 5,000 rounds."""
    ballots = SimulatedExperts().ballots(np.random.default_rng(0).integers(0, 2, 5000))
    return {
        name: 1000
        * min(
            repeat(
                lambda kind=kind: worlds.compute_scores(kind(), ballots),
                timer=process_time,
                number=1,
                repeat=20,
            )
        )
        for name, kind in VOTING_RULES.items()
    }


def format_markdown(columns: dict[str, Column]) -> str:
    lines = [["Rule", *columns], ["---", *["---:"] * len(columns)]]
    for row in (*VOTING_RULES, BEST_EXPERT, JUDGE):
        cells = [f"{column[row]:z.1f}" if row in column else "" for column in columns.values()]
        lines.append([f"`{row}`" if row in VOTING_RULES else row, *cells])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def main() -> None:
    parser = argparse.ArgumentParser(description="Print every rule's accuracy on every benchmark.")
    parser.add_argument(
        "--crowds", type=Path, help="the directory with science_questions.csv and nfl_2018.csv"
    )
    parser.add_argument(
        "--gap", action="store_true", help="print only adaptive's share of the gap, by ballots"
    )
    arguments = parser.parse_args()
    if arguments.gap:
        print_gap_table()
        return
    columns = dict(
        [*measure_crowd_columns(arguments.crowds), *measure_paper_columns(), *measure_market_columns()]
    )
    print(format_markdown(columns | {"ms": measure_milliseconds()}))


if __name__ == "__main__":
    main()
