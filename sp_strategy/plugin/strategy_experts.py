"""Users' own backtrader strategies as experts."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from threading import RLock
from typing import Any, Self

import numpy as np

from sp_strategy.core.arrays import Flags, Floats, Immutable
from sp_strategy.core.ballots import Reports
from sp_strategy.core.bars import Bars
from sp_strategy.core.errors import InputError, check_choice, check_number, format_name_list
from sp_strategy.core.fingerprint import compute_digest
from sp_strategy.core.user_code import load_object
from sp_strategy.experts.base import Experts
from sp_strategy.experts.learning import LearningExperts
from sp_strategy.plugin.reading import CerebroFeeds
from sp_strategy.plugin.strategy_classes import UserStrategy, parse_strategies
from sp_strategy.plugin.strategy_recorder import AssetRecord
from sp_strategy.plugin.strategy_runner import CerebroSettings, StrategyRunner

SCOPES = ("auto", "asset", "portfolio")
_MAX_CACHED_BARS = 20_000_000
_RUN_LOCK = RLock()
"""A run redirects `sys.stdout` and executes user code, so only one thread may run at a time."""


@dataclass(eq=False)
class StrategyExperts(LearningExperts):
    """One expert per unmodified `bt.Strategy` class. Each votes the position that it means to hold.

    Each strategy first runs over the whole history in a Cerebro of its own. Inside your Cerebro, that one has
    your feeds, broker settings and sizer.

    Args:
        strategies: A list, or a dict by name, of classes, `(class, parameters)` pairs or
            `"file.py:Class:key=value,..."`.
        scope: `asset` runs each strategy on every asset separately, and `portfolio` once on all of them.
            `auto` chooses `portfolio` for a strategy that accesses more than its first feed.
        cash: Each strategy's starting cash. Without it, outside a Cerebro, cash is ample and the largest
            fixed size so far counts as the whole account.
        setup: A function of each strategy's Cerebro, or `"file.py:name"`, called once the feeds are added.
            It can add a sizer, a resampled feed or a broker setting.
        feed: A function of an asset's prices and name that returns its backtrader feed, or `"file.py:name"`.
            It supplies custom lines outside a Cerebro.
        bins: As for `LearningExperts`, like `window`, `prior` and `half_life`.

    >>> import backtrader as bt, sp_strategy as sp
    >>> experts = StrategyExperts({"cross": (bt.strategies.MA_CrossOver, {"fast": 20, "slow": 100})})
    >>> list(sp.compare(sp.sample_prices().tail(400), experts, "majority", engine="fast").table.index)
    ['majority', 'cross', 'average', 'best-expert', 'buy-and-hold']
    """

    strategies: Any
    _: KW_ONLY
    scope: str = "auto"
    cash: float | None = None
    setup: Any = None
    feed: Any = None
    holds = reads_ahead = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("scope", self.scope, SCOPES)
        if self.cash is not None:
            check_number("cash", self.cash, 0, strict=True)
        self.setup = _load_function("setup", self.setup)
        self.feed = _load_function("feed", self.feed)
        if not isinstance(self.strategies, _StrategyTable):
            self.strategies = _StrategyTable(parse_strategies(self.strategies), _RunCache())

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.strategies)

    def at_face_value(self) -> Flags:
        return np.ones(len(self.names), bool)

    def list_parameters(self) -> list[str]:
        """Return the strategies' parameters as grid keys, such as `Crossover.fast`."""
        keys = []
        for name, strategy in self.strategies.items():
            prefix = name.partition(":")[0].rstrip("'")
            keys += [f"{prefix}.{parameter}" for parameter in strategy.list_parameters()]
        return list(dict.fromkeys(keys))

    def find_parameter(self, key: str) -> str | None:
        """Return the canonical form of a grid key, or None if it names none of the strategies.

        Args:
            key: `NAME.parameter`, where NAME is a strategy's name or else its class's, in any letter case.

        Raises:
            InputError: If the strategy has no such parameter, or several strategies have that name.
        """
        prefix, _, parameter = key.rpartition(".")
        matches = [name for name in self.strategies if _normalize_name(name) == _normalize_name(prefix)]
        matches = matches or [
            name
            for name, strategy in self.strategies.items()
            if _normalize_name(strategy.strategy_class.__name__) == _normalize_name(prefix)
        ]
        if not matches:
            return None
        if len(matches) > 1:
            raise InputError(
                f"grid key {key} matches the strategies {format_name_list(matches)}; give the class once, "
                "or name each in a dict"
            )
        self.strategies[matches[0]].check_parameter(parameter)
        return f"{matches[0]}.{parameter}"

    def with_parameters(self, settings: Mapping[str, Any]) -> Self:
        """Return a panel with the same names and some of the strategies' parameters replaced.

        Args:
            settings: Values by grid key; see `find_parameter`.
        """
        strategies = dict(self.strategies)
        for key, value in settings.items():
            canonical_key = self.find_parameter(key)
            if canonical_key is None:
                raise InputError(f"{key} names no strategy; choose from {format_name_list(self.names)}")
            name, _, parameter = canonical_key.rpartition(".")
            parameters = strategies[name].parameters | {parameter: value}
            strategies[name] = strategies[name]._replace(parameters=parameters)
        return replace(self, strategies=_StrategyTable(strategies, self.strategies.cache))

    def for_asset(self, name: str, assets: Mapping[str, Bars] | None) -> Experts:
        if assets is None or (isinstance(assets, CerebroFeeds) and not assets.is_repeatable(name)):
            raise InputError(
                "StrategyExperts run each strategy over the whole history first, which a live or replayed "
                "feed does not show; preload the feeds, or run `signal` after each close"
            )
        settings = CerebroSettings(self.cash, self.setup, self.feed)
        records = []
        for label, strategy in self.strategies.items():
            try:
                with _RUN_LOCK:
                    records.append(
                        self.strategies.cache.get_record(strategy, settings, self.scope, assets, name)
                    )
            except Exception as error:
                cause = f"cannot run: {error}" if isinstance(error, InputError) else f"raised {error!r}"
                raise InputError(
                    f"strategy {label} ({strategy.strategy_class.__name__}) {cause}; fix it or leave it out"
                ) from error
        if self.feed is not None and not isinstance(assets, CerebroFeeds):
            bar_count = len(assets[name].clock)
            if len(records[0].positions) != bar_count:
                raise InputError(
                    f"feed delivers {len(records[0].positions):,} bars for the {bar_count:,} prices of "
                    f"{name}; return a feed with exactly the rows that the function is given"
                )
        return StrategyPositions(self.names, _RecordTable(records), **self.learning_settings())


def _load_function(name: str, function: Any) -> Callable[..., Any] | None:
    if isinstance(function, str):
        function = load_object(function)
    if function is not None and not callable(function):
        raise InputError(f"{name} is {function!r}; give a function, or FILE.py:NAME")
    return function


def _normalize_name(name: str) -> str:
    return name.casefold().replace("-", "_")


class _StrategyTable(Immutable, Mapping[str, UserStrategy]):
    """Strategies by name. Copies of a panel share it, and with it the `cache` of their runs."""

    def __init__(self, strategies: dict[str, UserStrategy], cache: _RunCache) -> None:
        self._strategies = strategies
        self.cache = cache

    def __getitem__(self, name: str) -> UserStrategy:
        return self._strategies[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._strategies)

    def __len__(self) -> int:
        return len(self._strategies)

    def __repr__(self) -> str:
        return repr(list(self._strategies))


class _RunCache:
    """The records of earlier runs, by strategy and data, since a run takes far longer than all else."""

    def __init__(self) -> None:
        self._runners: dict[object, StrategyRunner] = {}
        self._results: dict[object, dict[str, AssetRecord] | Exception] = {}
        self._bar_count = 0
        self._assets: object = None
        self._data_keys: dict[str, str] = {}
        self._all_data_key = ""
        self._longest_name = ""

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return _RunCache, ()  # another process starts with an empty cache

    def get_record(
        self,
        strategy: UserStrategy,
        settings: CerebroSettings,
        scope: str,
        assets: Mapping[str, Bars],
        name: str,
    ) -> AssetRecord:
        """Return what `strategy` does in the asset `name`, running it if necessary."""
        key = (strategy.strategy_class, _create_key(list(strategy.parameters.items())), _create_key(settings))
        runner = self._runners.setdefault(key, StrategyRunner(strategy, settings))
        self._index_assets(assets)
        all_names = list(self._data_keys)
        if scope == "auto" and len(all_names) > 1 and not runner.uses_other_feeds:
            # The longest history gives the strategy the most bars in which to access another feed.
            self._run(runner, assets, [self._longest_name], detects_access=True)
        if scope == "portfolio" or (scope == "auto" and runner.uses_other_feeds):
            result = self._run(runner, assets, all_names)
        else:
            result = self._run(runner, assets, [name])
        if isinstance(result, Exception):
            raise result
        return result[name]

    def _index_assets(self, assets: Mapping[str, Bars]) -> None:
        if assets is self._assets:
            return
        if isinstance(assets, CerebroFeeds):
            self._results.clear()  # the feeds' custom lines and the broker may differ from the last run's
            self._data_keys = {name: name for name in assets.feeds}
            bar_counts = {name: assets.feeds[name].buflen() for name in assets}
        else:
            self._data_keys = {}
            bar_counts = {}
            for name, bars in assets.items():
                self._data_keys[name] = compute_digest([name, bars.quotes, bars.clock, str(bars.zone)])
                bar_counts[name] = len(bars.clock)
        self._all_data_key = compute_digest(self._data_keys)
        self._longest_name = max(bar_counts, key=bar_counts.__getitem__)
        self._assets = assets

    def _run(
        self,
        runner: StrategyRunner,
        assets: Mapping[str, Bars],
        names: Sequence[str],
        detects_access: bool = False,
    ) -> dict[str, AssetRecord] | Exception:
        data_key = self._all_data_key if len(names) > 1 else self._data_keys[names[0]]
        key = (runner, data_key, detects_access)
        if key in self._results:
            return self._results[key]
        if self._bar_count > _MAX_CACHED_BARS:
            self._results.clear()
            self._bar_count = 0
        decoy_names = [name for name in self._data_keys if detects_access and name not in names]
        try:
            records = runner.run(assets, names, decoy_names)
        except Exception as error:
            self._results[key] = error
            return error
        self._results[key] = records
        self._bar_count += sum(len(record.positions) for record in records.values())
        if records:
            self._results[runner, data_key, False] = records
        return records


def _create_key(value: Any) -> object:
    """Return a hashable key: the values of numbers, text and sequences, and the identity of all else."""
    if isinstance(value, list | tuple):
        return tuple(map(_create_key, value))
    if isinstance(value, int | float | str):
        return repr(value)
    return id(value)  # the runner keeps the object alive


class _RecordTable(Immutable):
    def __init__(self, records: list[AssetRecord]) -> None:
        self.records = records
        bar_count = max(len(record.positions) for record in records)
        self.positions = np.full((max(bar_count, 1), len(records)), np.nan)
        for column, record in enumerate(records):
            if len(record.positions):
                self.positions[:, column] = record.positions[-1]  # if it stopped its run early
                self.positions[: len(record.positions), column] = record.positions


@dataclass(eq=False)
class StrategyPositions(LearningExperts):
    """What `StrategyExperts` becomes for one asset. Long is a vote up, and anything else a vote down.

    Attributes:
        strategy_names: The experts' names.
        table: Their `records`, and their `positions` as bars x experts.
    """

    strategy_names: tuple[str, ...]
    table: _RecordTable
    holds = True

    def __repr__(self) -> str:
        """Describe the panel as the user gave it, for a result's settings."""
        settings = ", ".join(f"{key}={value!r}" for key, value in self.learning_settings().items())
        return f"StrategyExperts({list(self.names)}, {settings})"

    @property
    def names(self) -> tuple[str, ...]:
        return self.strategy_names

    def at_face_value(self) -> Flags:
        return np.ones(len(self.names), bool)

    def start(self) -> None:
        super().start()
        self._next_bar = 0

    def signals(self, bars: Bars) -> Floats:
        first_bar = self._next_bar
        self._next_bar += len(bars.quotes)
        # A strategy that stops its run on a feed that is not preloaded keeps its last position.
        return self.table.positions.take(np.arange(first_bar, self._next_bar), axis=0, mode="clip")

    def vote(self, values: Floats, revealed: Floats) -> Reports:
        votes = np.where(np.isnan(values), np.nan, values > 0)
        return super().vote(votes, revealed)._replace(value=values.copy(), signal=values.copy())

    def notes(self, bars: Bars) -> list[str]:
        records = dict(zip(self.names, self.table.records, strict=True))
        notes = []
        if names := [name for name, record in records.items() if (record.positions < 0).any()]:
            notes.append(
                f"Some strategies go short ({format_name_list(names)}); unless short is set, that counts as "
                "cash."
            )
        if names := [name for name, record in records.items() if record.has_fixed_sizes]:
            notes.append(
                f"Some strategies trade fixed sizes ({format_name_list(names)}); the largest so far counts "
                "as all in, unless you give StrategyExperts their cash."
            )
        return notes
