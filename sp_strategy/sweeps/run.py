"""`sweep`: a grid of backtests, from plan to result."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from itertools import repeat
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Unpack

import pandas as pd

from sp_strategy.core.errors import check_count
from sp_strategy.core.files import PathLike
from sp_strategy.core.progress import track_progress
from sp_strategy.evidence.journal import Journal
from sp_strategy.evidence.judge import Judge
from sp_strategy.evidence.robustness import Candidate
from sp_strategy.evidence.verdict import EdgeTest, get_refusal_verdict
from sp_strategy.execution.account import run_account
from sp_strategy.experts.combined import ExpertsLike, as_panel
from sp_strategy.market.notes import get_market_notes
from sp_strategy.output.output_directory import as_output_directory, lock_file
from sp_strategy.pipeline.batch import BatchRunner
from sp_strategy.pipeline.config import RunConfig, RunOptions
from sp_strategy.rules.registry import Rules
from sp_strategy.sweeps.accounts import SERIES
from sp_strategy.sweeps.checkpoint import Checkpoint
from sp_strategy.sweeps.plan import Plan
from sp_strategy.sweeps.planning import make_plan
from sp_strategy.sweeps.pools import MAX_WORKERS, MapChunks, open_executor
from sp_strategy.sweeps.result import FILE_NAMES, Sweep, describe_cell
from sp_strategy.sweeps.selection import Selection
from sp_strategy.sweeps.walk_forward import WalkForward
from sp_strategy.sweeps.worker import Review, ReviewOptions, Worker

_LOCK_NAME = ".sweep-lock"


def sweep(
    prices: Any,
    experts: ExpertsLike | None = None,
    rules: Rules = None,
    grid: Mapping[str, Any] | None = None,
    *,
    select_every: int = 250,
    select_by: str = "wealth_ratio",
    verdict: bool = True,
    out: PathLike | None = None,
    workers: int | None = None,
    scheduler: Any = None,
    progress: bool = False,
    **options: Unpack[RunOptions],
) -> Sweep:
    """Backtest every combination of `rules` and the values in `grid`, as `compare` would each one.

    Args:
        prices: One asset or a universe. Several assets trade as one account, by default `equal`.
        experts: As for `compare`.
        rules: As for `compare`.
        grid: A list of values for each key: a parameter of the rules or the experts; a strategy's, as in
            `cross.fast`; a keyword such as `band` or `fee_bps`; or `sizing.NAME` or `portfolio.NAME`.
        select_every: The number of traded bars between walk-forward picks.
        select_by: What ranks the cells: "wealth_ratio" or "sharpe".
        verdict: Whether to test for an edge, and to give each cell its evidence.
        out: A directory for the results and the checkpoint, from which a stopped sweep resumes.
        workers: The number of threads, or of processes with `scheduler="local"`; by default one per core,
            but one thread for a portfolio that reads its holdings.
        scheduler: A Dask scheduler's address, a `distributed.Client`, or "local". None means threads.
        progress: Whether to show progress bars.
        **options: The keywords of `RunOptions`, as for `compare`.

    >>> from sp_strategy import sample_prices
    >>> result = sweep(sample_prices(), rules=["majority", "weighted-majority"], grid={"eta": [0.01, 0.1]})
    >>> result.table[["strategy", "eta"]].to_numpy().tolist()
    [['majority', nan], ['weighted-majority', 0.01], ['weighted-majority', 0.1]]
    """
    if workers is not None:
        check_count("workers", workers, 1, MAX_WORKERS)
    if out is not None:
        out = as_output_directory(out)
    selection = Selection(select_every, select_by)
    config = RunConfig.from_options(options)
    plan, first_runner = make_plan(prices, as_panel(experts), rules, grid, config)
    selection.check_pick_count(plan)
    judge = Judge(plan.market, benchmark=plan.benchmark, journal=config.journal)
    journal = None
    if config.journal is not None and not plan.experts.uses_future:
        journal = Journal(config.journal, plan.market.dates, str(plan.market))
    refusal = get_refusal_verdict(first_runner) if verdict else None
    runs_test = verdict and refusal is None
    review_options = ReviewOptions(selection, verdict, runs_test, journal is not None)
    if workers is None and scheduler is None and plan.uses_holdings:
        workers = 1  # such a round is many short calls, so threads would mostly wait for the interpreter
    worker = Worker(plan)
    with ExitStack() as stack:
        checkpoint = _open_checkpoint(plan, out, stack)
        map_chunks = stack.enter_context(open_executor(plan, worker, workers, scheduler))
        resumed_count = _run_missing_chunks(checkpoint, map_chunks, progress) * plan.cost_count
        table = plan.build_settings_table()
        table = table.assign(**checkpoint.load_metrics(), uses_future=plan.experts.uses_future)
        walk_forward = WalkForward(plan, checkpoint, worker, selection)
        test = EdgeTest()
        evidence = []
        for columns, review in _review_chunks(checkpoint, map_chunks, review_options, progress):
            walk_forward.add_chunk(columns, review.best_scores, review.best_columns)
            evidence += review.evidence
            test.merge(review.test)
            if journal is not None:  # written here, as a cluster's workers need not share a disk
                for cells, record in review.records:
                    labels = [describe_cell(plan, table, cell) for cell in cells]
                    test.journal_ids |= journal.add_record(record, labels)
        if verdict:
            table = table.join(pd.concat(evidence))
        notes = _collect_notes(plan, first_runner, selection) + checkpoint.notes
        result = Sweep(
            table, *walk_forward.compute_result(table), refusal, notes, resumed_count, plan, selection
        )
        if runs_test:
            conclusion = judge.conclude(
                test,
                lambda cell: _rerun_cell(plan, worker, cell),
                nouns=("cell", "cells"),
                get_label=result.name_of,
            )
            result.verdict = conclusion.verdict
            result.robustness = conclusion.robustness
        if out is not None:
            result.save(out)
    return result


def _open_checkpoint(plan: Plan, output_directory: Path | None, stack: ExitStack) -> Checkpoint:
    if output_directory is None:  # chunks go to disk even so, which limits memory to those in flight
        return Checkpoint(Path(stack.enter_context(TemporaryDirectory(prefix="sweep-"))), plan, {})
    stack.enter_context(lock_file(output_directory / _LOCK_NAME, "sweep"))
    return Checkpoint(output_directory, plan, plan.compute_fingerprints(), FILE_NAMES)


def _run_missing_chunks(checkpoint: Checkpoint, map_chunks: MapChunks, progress: bool) -> int:
    """Run and store the chunks that `checkpoint` lacks, and return the number of columns that it had."""
    missing_chunks = [columns for columns in checkpoint.chunks if not checkpoint.has_chunk(columns)]
    results = track_progress(
        map_chunks(Worker.run_chunk, missing_chunks), "backtests", progress, len(missing_chunks)
    )
    for columns, arrays in zip(missing_chunks, results, strict=True):
        checkpoint.save_chunk(columns, arrays)
    return sum(map(len, checkpoint.chunks)) - sum(map(len, missing_chunks))


def _review_chunks(
    checkpoint: Checkpoint, map_chunks: MapChunks, options: ReviewOptions, progress: bool
) -> Iterator[tuple[range, Review]]:
    """Yield each stored chunk's columns and review, in order, so that ties do not depend on the workers."""
    chunks = checkpoint.chunks
    stored_chunks = (checkpoint.load_chunk(columns, [*SERIES, "orders"]) for columns in chunks)
    reviews = map_chunks(Worker.review_chunk, chunks, stored_chunks, repeat(options))
    return zip(chunks, track_progress(reviews, "statistics", progress, len(chunks)), strict=True)


def _rerun_cell(plan: Plan, worker: Worker, cell: int) -> Candidate:
    accounts = worker.get_accounts(*divmod(cell, plan.cost_count))
    policy = worker.build_policy(cell)
    ledger = run_account(accounts.market, policy, detailed=True)
    baseline = accounts.get_baseline(policy.spec.allocation)
    return Candidate(accounts.market, ledger, baseline, runner=worker.build_runner(cell), spec=policy.spec)


def _collect_notes(plan: Plan, first_runner: BatchRunner, selection: Selection) -> list[str]:
    notes = []
    for column in range(0, plan.column_count, plan.column_count // len(plan.panel_axes["fill"])):
        notes += get_market_notes(plan.build_market(column), first_runner.panel_notes)
    if not len(selection.get_pick_rows(plan)):
        notes.append(
            f"Walk-forward selection first picks after {selection.every:,} bars, which leaves none to trade; "
            "lower select_every."
        )
    return list(dict.fromkeys(notes))
