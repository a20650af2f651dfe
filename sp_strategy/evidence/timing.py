"""Whether the signals' timing matters: the whole learning and voting, rerun out of step with the prices."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from sp_strategy.allocation.config import StrategySpec
from sp_strategy.allocation.strategy_targets import StrategyTargets
from sp_strategy.core.arrays import Floats, as_float_array
from sp_strategy.core.bars import CLOSE, OPEN, Bars
from sp_strategy.core.errors import InputError, check_count
from sp_strategy.core.progress import track_progress
from sp_strategy.evidence.bootstrap import MIN_BARS
from sp_strategy.evidence.correlation import correlate_columns
from sp_strategy.evidence.verdict import SIGNIFICANCE_LEVEL, Verdict, format_p_value, get_refusal_verdict
from sp_strategy.market.assets import Assets
from sp_strategy.pipeline.batch import BatchRunner

# A shift shorter than a signal's memory leaves it in step, or shows it the moves that it is asked about.
_MIN_SHIFT = 260


def run_timing_test(
    runner: BatchRunner,
    specs: Mapping[str, StrategySpec],
    *,
    shifts: int = 99,
    seed: int = 0,
    progress: bool = False,
) -> Verdict:
    """Set the best rule's timing against the best rule's in each of several reruns.

    Timing is the correlation of a rule's decisions with the moves from fill to next close, so neither costs
    nor the market's drift count. A rerun rotates the moves against the signals, which keeps the
    autocorrelation of both and breaks only their link; experts and rules then learn again from nothing. The
    p-value is the share of all runs, the real one included, whose timing is at least the real one's.

    Args:
        runner: A market of one asset, and its panel.
        specs: The rules, by name.
        shifts: The number of reruns.
        seed: Seeds the choice of shifts.
        progress: Whether to show a progress bar.
    """
    check_count("shifts", shifts, 19, 100_000)
    check_count("seed", seed, 0)
    market = runner.market
    if len(market.names) > 1:
        raise InputError("the timing test takes one asset; give one file or one --ticker")
    if refusal := get_refusal_verdict(runner):
        return refusal
    if len(market.dates) <= MIN_BARS:
        return Verdict(f"No timing test: it takes more than {MIN_BARS} traded bars.")
    step_count = len(market.decides) - 1
    margin = min(max(_MIN_SHIFT, step_count // 10), step_count // 3)
    offsets = _choose_shifts(range(margin, step_count - margin + 1), shifts, seed)
    timings = _measure_timing(runner, list(specs.values()), 0)
    as_good_count = sum(
        bool(_measure_timing(runner, list(specs.values()), offset).max() >= timings.max())
        for offset in track_progress(offsets, "shifts", progress)
    )
    p_value = (1 + as_good_count) / (1 + len(offsets))
    best_name = list(specs)[timings.argmax()]
    sentence = (
        f"{'Evidence' if p_value <= SIGNIFICANCE_LEVEL else 'No evidence'} of timing: before costs, "
        f"{as_good_count} of {len(offsets)} reruns on time-shifted signals timed the market as well as "
        f"{best_name} ({format_p_value(p_value)})."
    )
    return Verdict(sentence, p_value, best_name, len(specs))


def _choose_shifts(candidates: range, count: int, seed: int) -> list[int]:
    """Return up to `count` evenly spaced `candidates`, from a random start.

    Nearby shifts give nearly the same timing. Random ones would cluster, and make the p-value too small.
    """
    count = min(count, len(candidates))
    start = np.random.default_rng(seed).random()
    return [candidates[int((index + start) * len(candidates) / count)] for index in range(count)]


def _measure_timing(runner: BatchRunner, specs: list[StrategySpec], shift: int) -> Floats:
    """Return each rule's timing, in a market whose moves come `shift` bars later."""
    labels = Assets({runner.market.names[0]: _rotate_moves(runner.market.assets.get_bars(0), shift)})
    market = replace(runner.market, label_assets=labels)
    rules = [spec.rule for spec in specs if spec.rule is not None]
    forecasts = replace(runner, market=market).compute_forecasts(rules)
    sides = [
        StrategyTargets(market, spec, forecast).get_sides(len(market.dates))
        for spec, forecast in zip(specs, forecasts, strict=True)
    ]
    fill_prices = np.where(market.fills_at_open[1:], labels.open[1:], labels.close[:-1])
    moves = np.log(labels.close[1:] / fill_prices)
    is_up = as_float_array(np.hstack(sides)[:-1] > 0)
    return correlate_columns(is_up, moves[market.start_row :] / (moves.std() or 1.0))[0][:, 0]


def _rotate_moves(bars: Bars, shift: int) -> Bars:
    """Return bars whose opens and closes move as those `shift` bars earlier did, wrapping round."""
    close = bars.close
    quotes = bars.quotes.copy()
    quotes[:, CLOSE] = np.append(1.0, np.roll(close[1:] / close[:-1], shift)).cumprod()
    quotes[1:, OPEN] = quotes[1:, CLOSE] * np.roll(bars.quotes[1:, OPEN] / close[1:], shift)
    return bars._replace(quotes=quotes)
