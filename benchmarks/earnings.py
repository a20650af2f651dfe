"""What `expected-return` earns after costs beside its peers: the tables of docs/expected-return.md.

python -m benchmarks.earnings [--data DIRECTORY] [--only simulated|real] [--table NAME] [--no-peers]
"""

import argparse
from dataclasses import dataclass, replace
from itertools import chain, compress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import sp_strategy as sp
from benchmarks import datasets
from benchmarks.datasets import DEFAULT_RULE
from tests.edges import KINDS, UNIVERSES

SCALED = {"sizing": "scaled:volatility=0.1,max_leverage=10", "short": True}
OPTIMAL = "optimal:volatility=0.1,max_leverage=10"
DOLLAR_NEUTRAL = f"{OPTIMAL},neutral=dollar"
MARKET_COLUMNS = ("buy-and-hold", "always-long", "adaptive", "ridge", "lightgbm", "by-hand", DEFAULT_RULE)
UNIVERSE_COLUMNS = (
    "ridge, sort",
    "lightgbm, sort",
    f"{DEFAULT_RULE}, sort",
    "ridge, optimal",
    f"{DEFAULT_RULE}, optimal",
)
MARKET_SEEDS = range(20)
STOCK_SEEDS = range(10)
UNIVERSE_SEEDS = range(8)
NOISE_SEEDS = range(100)


class Row(NamedTuple):
    """A line of a table. `target` is the least that its last column must show."""

    name: str
    ratios: pd.Series
    errors: pd.Series
    target: float | None = None


def average_seeds(name, ratios_by_seed, target=None):
    table = pd.DataFrame(ratios_by_seed)
    return Row(name, table.mean(), table.sem(), target)


def average_rows(name, rows, target):
    """Return the mean of independent `rows`."""
    errors = np.sqrt(sum(row.errors**2 for row in rows)) / len(rows)
    return Row(name, sum(row.ratios for row in rows) / len(rows), errors, target)


def compute_monthly_returns(result):
    """Return months x strategies of returns above cash."""
    growth = (1 + result.bar_returns).assign(cash=1 + result.market.interest)
    months = growth.groupby(growth.index.to_period("M")).prod()
    return months.drop(columns="cash").sub(months["cash"], axis=0)


def estimate_sharpe(monthly_returns):
    """Return each column's yearly Sharpe ratio and its standard error."""
    ratios = monthly_returns.mean() / monthly_returns.std()
    return ratios * 12**0.5, np.sqrt(12 * (1 + ratios**2 / 2) / len(monthly_returns))


@dataclass
class Benchmark:
    """Generates the tables' rows.

    Attributes:
        directory: Where the real data is.
        has_peers: Whether to run ridge and LightGBM.
    """

    directory: Path
    has_peers: bool

    def simulate_markets(self):
        cases = {
            "Six simulated markets, all-in": ({}, 0.60),
            "The same, 10 bp": ({"fee_bps": 10}, 0.46),
            "Scaled and short": (SCALED, 0.90),
            "Scaled and short, 10 bp": (SCALED | {"fee_bps": 10}, 0.62),
        }
        ratios = {name: [] for name in cases}
        for seed in MARKET_SEEDS:
            markets = [self._prepare(datasets.simulate_one_asset(kind, seed)) for kind in KINDS]
            for name, (options, _) in cases.items():
                ratios[name].append(
                    sum(_compute_sharpe(market, **options) for market in markets) / len(KINDS)
                )
        for name, (_, target) in cases.items():
            yield average_seeds(name, ratios[name], target)
        markets = (self._prepare(datasets.simulate_one_asset("noise", seed)) for seed in MARKET_SEEDS)
        yield average_seeds("Signals that are all noise, all-in", [*map(_compute_sharpe, markets)], 0.17)
        markets = (self._prepare(datasets.simulate_stocks(seed)) for seed in STOCK_SEEDS)
        stock_ratios = [_compute_sharpe(market, portfolio="top:n=12", short=True) for market in markets]
        yield average_seeds("60 simulated stocks, `top:n=12`, short", stock_ratios, 1.37)

    def run_real_markets(self):
        futures = self._prepare(datasets.load_futures(self.directory))
        name = "37 futures from 1985, `equal`, scaled and short"
        yield _run_real_market(name, futures, 0.92, portfolio="equal", **SCALED)
        result = futures.run(_list_optimised(futures), portfolio=OPTIMAL, short=True)
        yield Row("The same under `optimal`", *estimate_sharpe(compute_monthly_returns(result)))
        futures = self._prepare(datasets.load_futures(self.directory, noise_count=16))
        yield _run_real_market("`equal`, with 16 noise signals", futures, 0.88, portfolio="equal", **SCALED)
        industries = self._prepare(datasets.load_monthly_universe(self.directory, "industries"))
        yield _run_real_market("49 industries from 1975, `top:n=10`", industries, 0.72, portfolio="top:n=10")
        yield _run_real_market("The same, short", industries, 0.60, portfolio="top:n=10", short=True)
        votes = self._prepare(datasets.load_index_votes(self.directory))
        yield _run_real_market("The S&P 500 from 1966, 14 votes at face value", votes, 0.41)

    def simulate_universes(self):
        rows = []
        for kind in UNIVERSES:
            universes = (self._prepare(datasets.simulate_universe(kind, seed)) for seed in UNIVERSE_SEEDS)
            rows.append(pd.DataFrame([_compute_universe_sharpe(universe, 20) for universe in universes]))
            yield average_seeds(f"Simulated `{kind}`", rows[-1])
        # The kinds share each seed's shocks, so the mean's error is taken over the seeds.
        yield average_seeds("**Simulated mean**", sum(rows) / len(rows), 1.2)

    def run_real_universes(self):
        rows = []
        for name, load, key, side_count in (
            ("S&P 500 members from 2008", datasets.load_daily_universe, "sp500", 100),
            ("29 funds from 2008", datasets.load_daily_universe, "etf", 5),
            ("49 industries from 1975", datasets.load_monthly_universe, "industries", 9),
            ("153 factors from 1975", datasets.load_monthly_universe, "factors", 30),
        ):
            rows.append(_run_real_universe(name, self._prepare(load(self.directory, key)), side_count))
            yield rows[-1]
        yield average_rows("**Real mean**", rows, 0.60)
        stocks = self._prepare(datasets.load_daily_universe(self.directory, "sp500", sp.StockExperts()))
        yield _run_real_universe("S&P 500 members, `StockExperts`", stocks, 100)
        result = stocks.run(_list_optimised(stocks), portfolio="optimal:tracking_error=0.03")
        returns = compute_monthly_returns(result)
        active_returns = returns[_list_optimised(stocks)].sub(returns["always-long"], axis=0)
        tracking_error = active_returns[DEFAULT_RULE].std() * 12**0.5
        name = f"The same, long only: information ratio at 3% tracking error ({tracking_error:.1%} realised)"
        yield Row(name, *estimate_sharpe(active_returns.add_suffix(", optimal")))

    def _prepare(self, dataset):
        return dataset if self.has_peers else replace(dataset, peers={})


def _compute_sharpe(dataset, **options):
    return dataset.run(["adaptive", *dataset.replays], **options).account_table["sharpe"]


def _run_real_market(name, dataset, target, **options):
    result = dataset.run(["adaptive", *dataset.replays], **options)
    return Row(name, *estimate_sharpe(compute_monthly_returns(result)), target)


def _list_optimised(dataset):
    """Return the rules that are run under `optimal`, which is the slowest portfolio."""
    return [name for name in ("ridge", DEFAULT_RULE) if name in dataset.replays]


def _run_both_portfolios(dataset, side_count):
    """Yield each dollar-neutral portfolio's column suffix and result."""
    yield ", sort", dataset.run([*dataset.peers, DEFAULT_RULE], portfolio=f"top:n={side_count}", short=True)
    yield ", optimal", dataset.run(_list_optimised(dataset), portfolio=DOLLAR_NEUTRAL, short=True)


def _compute_universe_sharpe(dataset, side_count):
    results = _run_both_portfolios(dataset, side_count)
    return pd.concat(result.table["sharpe"].add_suffix(suffix) for suffix, result in results)


def _run_real_universe(name, dataset, side_count):
    results = _run_both_portfolios(dataset, side_count)
    returns = pd.concat(
        [compute_monthly_returns(result).add_suffix(suffix) for suffix, result in results], axis=1
    )
    return Row(name, *estimate_sharpe(returns))


def print_noise_check():
    """Print what the default rule earns on noise under `optimal`, and how often the verdict sees an edge."""
    ratios = []
    cost_ratios = []
    edge_count = 0
    for seed in NOISE_SEEDS:
        noise = datasets.simulate_universe("noise", seed)
        options = noise.options | {"portfolio": DOLLAR_NEUTRAL, "short": True, "engine": "fast"}
        result = sp.compare(noise.prices, noise.experts, DEFAULT_RULE, **options)
        ratios.append(result.table["sharpe"][DEFAULT_RULE])
        yearly_costs = result.ledgers[DEFAULT_RULE].series.costs.sum() / result.market.years.span
        cost_ratios.append(yearly_costs / result.table["volatility"][DEFAULT_RULE])
        edge_count += result.verdict.edge
    ratios = pd.Series(ratios)
    print(
        f"On {len(ratios)} universes of noise under `optimal`, the Sharpe ratio is {ratios.mean():.2f} ± "
        f"{ratios.sem():.2f}, of which costs take {np.mean(cost_ratios):.3f}. The verdict claims an edge in "
        f"{edge_count}."
    )


def print_table(columns, rows):
    """Print `rows` as they come, then the targets that they miss."""
    print(f"| Sharpe ratio after costs | {' | '.join(columns)} |\n|---{'|--:' * len(columns)}|")
    misses = []
    for row in rows:
        cells = [
            f"{row.ratios[column]:.2f} ± {row.errors[column]:.2f}" if column in row.ratios else ""
            for column in columns
        ]
        print(f"| {row.name} | {' | '.join(cells)} |", flush=True)
        if row.target is not None and round(row.ratios[columns[-1]], 2) < row.target:
            misses.append(f"{row.name}: {row.ratios[columns[-1]]:.3f}, short of {row.target}")
    print("", *misses, sep="\n")


def main():
    parser = argparse.ArgumentParser(description="Print Sharpe ratios after costs, with standard errors.")
    parser.add_argument(
        "--data",
        type=Path,
        default=Path(__file__).parents[2] / "shared/data",
        help="the real data's directory",
    )
    parser.add_argument("--only", choices=["simulated", "real"])
    parser.add_argument("--table", choices=["markets", "universes", "noise"])
    parser.add_argument(
        "--no-peers", action="store_true", help="leave out ridge and LightGBM, which take most of the time"
    )
    arguments = parser.parse_args()
    benchmark = Benchmark(arguments.data, not arguments.no_peers)
    is_selected = arguments.only != "real", arguments.only != "simulated" and arguments.data.is_dir()
    tables = {
        "markets": (MARKET_COLUMNS, [benchmark.simulate_markets(), benchmark.run_real_markets()]),
        "universes": (UNIVERSE_COLUMNS, [benchmark.simulate_universes(), benchmark.run_real_universes()]),
    }
    for name, (columns, parts) in tables.items():
        if arguments.table in (None, name):
            print_table(columns, chain.from_iterable(compress(parts, is_selected)))
    if arguments.table in (None, "noise") and arguments.only != "real":
        print_noise_check()


if __name__ == "__main__":
    main()
