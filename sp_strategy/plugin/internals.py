"""Every use of backtrader's private API. setup.cfg bounds backtrader's version for that reason."""

import io
import itertools
import sys
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from importlib import import_module
from math import inf
from types import ModuleType
from typing import Any, Protocol

import backtrader as bt


def get_feed_name(data: Any) -> str:
    """Return the name of the feed `data`, which may be empty."""
    return str(data._name)


def get_timeframe(data: Any) -> int:
    """Return the `bt.TimeFrame` of the feed `data`, after any resampling."""
    return int(data._timeframe)


def get_time_zones(data: Any) -> tuple[Any, Any]:
    """Return the output time zone of the feed `data`, and the time zone of its source."""
    return data._tz, data._tzinput


def is_filtered(data: Any) -> bool:
    """Return whether the feed `data` is resampled, replayed or otherwise filtered."""
    return bool(data._filters)


def get_cerebro(data: Any) -> Any:
    """Return the Cerebro that the feed `data` was added to."""
    return data._env


def is_preloaded(data: Any) -> bool:
    """Return whether the current run preloads the feed `data`."""
    return bool(data._env._dopreload)


def is_runonce(data: Any) -> bool:
    """Return whether the current run computes the indicators of the feed `data` before its first bar."""
    return bool(data._env._dopreload and data._env._dorunonce)


def disable_runonce(cerebro: Any) -> None:
    """Make the current run of `cerebro` compute its indicators bar by bar."""
    cerebro._disable_runonce()


def list_parameter_names(backtrader_class: Any) -> list[str]:
    """Return the names in the `params` of `backtrader_class`, inherited ones included."""
    return list(backtrader_class.params._getkeys())


def get_minimum_period(line: Any) -> int:
    """Return the number of bars that `line` needs for its first value."""
    return int(line._minperiod)


def get_frame_column(data: Any, line_name: str) -> int | None:
    """Return the index of the column that the PandasData `data` reads for `line_name`, or None."""
    column: int | None = data._colmapping[line_name]
    return column


def get_source_feed(data: Any) -> Any:
    """Return the feed that `data` is a clone of, or `data` itself."""
    while data._clone:
        data = data.data
    return data


def get_feed_status(data: Any) -> int:
    """Return the latest status of the feed `data`. A clone has the status of its source."""
    return int(get_source_feed(data)._laststatus)


class _PicklableCount:
    """A replacement for `itertools.count`, which does not pickle from Python 3.14 on."""

    def __init__(self, count: itertools.count[int]) -> None:
        self._value = int(repr(count)[len("count(") : -1])  # next() would advance the original

    def __next__(self) -> int:
        self._value += 1
        return self._value - 1


def _replace_counts(value: Any) -> Any:
    if isinstance(value, itertools.count):
        return _PicklableCount(value)
    if isinstance(value, defaultdict) and value.default_factory is itertools.count:
        return defaultdict(itertools.count, {key: _PicklableCount(count) for key, count in value.items()})
    return value


def _make_picklable(backtrader_class: Any) -> None:
    """Patch `__getstate__`, so that `optstrategy` can send instances between processes."""
    get_original_state = backtrader_class.__getstate__

    def get_state(instance: Any) -> dict[str, Any]:
        if isinstance(instance, bt.Cerebro):
            instance.strats[:] = map(list, instance.strats)  # optstrategy stores an itertools.product
        return {name: _replace_counts(value) for name, value in get_original_state(instance).items()}

    backtrader_class.__getstate__ = get_state


_make_picklable(bt.Cerebro)
_make_picklable(bt.Strategy)
_make_picklable(bt.WriterFile)


def reduce_generated_class(value: Any) -> Any:
    """Pickle by value the classes that backtrader generates for a class's `params` and `lines`.

    They are stored in backtrader's own modules, so cloudpickle would refer to them by name, and a process
    without the user's file would lose the parameters and lines.

    Args:
        value: Any object that a pickler's `reducer_override` receives.

    Returns:
        A reduce tuple, or NotImplemented if `value` is not such a class.
    """
    roots = (bt.metabase.AutoInfoClass, bt.lineseries.Lines)
    if isinstance(value, type) and issubclass(value, roots) and value not in roots:
        return _restore_generated_class, (value.__name__, value.__bases__, dict(vars(value)))
    return NotImplemented


def _restore_generated_class(name: str, bases: tuple[type, ...], members: dict[str, Any]) -> type:
    # backtrader looks up a class's module for each new instance, so a missing module needs a placeholder.
    # The user's class, which this one belongs to, already exists.
    classes = [cls for cls in object.__subclasses__() if isinstance(cls, bt.metabase.MetaParams)]
    for cls in classes:
        classes += cls.__subclasses__()
        if cls.__module__ not in sys.modules:
            try:
                import_module(cls.__module__)
            except ImportError:
                sys.modules[cls.__module__] = ModuleType(cls.__module__)
    return type(name, bases, members)


class LowOverheadFeed(bt.feed.DataBase):
    """A feed that avoids most of backtrader's function calls on each bar."""

    # With no tick values the broker reads the bar itself; only filters such as replay need them.
    tick_open = tick_high = tick_low = tick_close = tick_last = tick_volume = tick_openinterest = None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)  # cloudQuant's fork initialises a feed here
        self._all_lines = tuple(self.lines)
        # Instance attributes avoid backtrader's __getattr__ on every bar.
        for name in self.getlinealiases():
            setattr(self, name, getattr(self.lines, name))

    def advance(self, size: int = 1, datamaster: Any = None, ticks: bool = True) -> None:
        if datamaster is not None or self._filters or self.datetime.mode == self.datetime.QBuffer:
            super().advance(size, datamaster, ticks)
            return
        for line in self._all_lines:
            line._idx += size
            line.lencount += size

    def advance_peek(self) -> float:
        times = self.datetime
        if times.lencount < len(times.array) - times.extension:
            return float(times.array[times._idx + 1])
        return inf

    def __len__(self) -> int:
        return self._all_lines[0].lencount

    def _tick_fill(self, force: bool = False) -> None:
        if self._filters:
            super()._tick_fill(force)


class NoWarmupIndicator(bt.Indicator):
    """An indicator with no minimum period: an expert whose own indicator is warming up is merely absent."""

    def get_plot_labels(self) -> list[str]:
        """Return the texts that follow the indicator's name in a plot's legend."""
        return []

    def __len__(self) -> int:
        # Called several times a bar, and backtrader's implementation makes three nested calls.
        return self.lines.lines[0].lencount

    def advance(self, size: int = 1) -> None:
        """Move `size` bars forward, as backtrader does but with fewer calls."""
        lines = self.lines.lines
        if lines[0].lencount < len(self._clock):
            for line in lines:
                line._idx += size
                line.lencount += size

    def _periodrecalc(self) -> None:
        pass

    def _plotlabel(self) -> list[str]:
        return self.get_plot_labels()


class HookedStrategy(bt.Strategy):
    """Hooks that still run when a user's subclass overrides `start`, `stop` or `notify_order`."""

    def handle_start(self) -> None:
        """Run before `start`."""

    def handle_stop(self) -> None:
        """Run after `stop`, even if that raises."""

    def handle_order_update(self, order: Any) -> None:
        """Run as soon as the broker reports on `order`."""

    def _start(self) -> None:
        self.handle_start()
        super()._start()

    def _stop(self) -> None:
        try:
            super()._stop()
        finally:
            self.handle_stop()

    def _addnotification(self, order: Any, quicknotify: bool = False) -> None:
        self.handle_order_update(order)
        super()._addnotification(order, quicknotify)


class PreFillHook(Protocol):
    """The callbacks that a strategy registers with a `Simulator`."""

    def before_fills(self) -> None:
        """Run as each bar begins, when its open is known."""

    def execute(self, order: Any, price: float, fill: Callable[[float], None]) -> None:
        """Intercept the execution of `order` at `price`. Calling `fill` with a price executes it."""


class Simulator:
    """Patches a simulated broker to call each strategy's `PreFillHook`, and restores it after the run.

    Args:
        broker: A `BackBroker`.
        strategies: The Cerebro's list of running strategies, which identifies the run.

    Attributes:
        hooks: Each strategy's hook, by the strategy's `id`.
        after_fills: Callbacks to run once, after the current bar's fills.
    """

    def __init__(self, broker: Any, strategies: Any) -> None:
        self.hooks: dict[int, Any] = {}
        self.after_fills: list[Callable[[], None]] = []
        self._broker = broker
        self._strategies = strategies
        self._instance_overrides = {name: vars(broker).get(name) for name in ("next", "_execute")}
        self._original_next = broker.next
        self._original_execute = broker._execute
        broker.next = self._process_bar
        broker._execute = self._execute_through_hook
        broker._sp_simulator = self

    @classmethod
    def attach(cls, strategy: Any, hook: PreFillHook) -> Simulator:
        """Register `hook` for `strategy`, and return the simulator of its broker."""
        strategies = strategy.cerebro.runningstrats
        simulator: Simulator | None = vars(strategy.broker).get("_sp_simulator")
        if simulator is not None and simulator._strategies is not strategies:  # left by a run that raised
            simulator._restore_broker()
            simulator = None
        simulator = simulator or cls(strategy.broker, strategies)
        simulator.hooks[id(strategy)] = hook
        return simulator

    def detach(self, strategy: Any) -> None:
        """Remove the hook of `strategy`, and restore the broker if it was the last."""
        del self.hooks[id(strategy)]
        if not self.hooks:
            self._restore_broker()

    def send(self, create_order: Any, data: Any, size: float, price: float, at_market: bool) -> Any:
        """Queue an order behind the others. It is tested against the cash only as it fills.

        Args:
            create_order: The strategy's `buy` or `sell`.
            data: The feed to trade.
            size: The number of units.
            price: The order's price.
            at_market: If false the order is `Historical`, which fills at `price` and needs no broker flag
                that would affect other strategies.
        """
        if self._broker.submitted:
            self._broker.check_submitted()
        if at_market and not data.replaying:
            data._tick_fill(force=True)  # stale on a resampled feed's last bar
        order_type = bt.Order.Market if at_market else bt.Order.Historical
        order = create_order(
            data, size=size, price=price, exectype=order_type, histnotify=True, coc=False, _checksubmit=False
        )
        self._broker.orders.append(order)
        return order

    def fill_now(self, order: Any) -> None:
        """Execute the pending `order` immediately."""
        self._broker.pending.remove(order)
        self._broker._try_exec(order)

    def cancel(self, order: Any) -> None:
        """Cancel `order`, even if it is not yet accepted or is being filled, which the broker cannot."""
        broker = self._broker
        if order.alive() and not broker.cancel(order):
            if order in broker.submitted:
                broker.submitted.remove(order)
            order.cancel()
            broker.notify(order)
            broker._ococheck(order)
            broker._bracketize(order, cancel=True)

    @staticmethod
    def resize(order: Any, remaining: float) -> None:
        """Set the unfilled part of `order` to `remaining` units."""
        order.executed.remsize = remaining if order.isbuy() else -remaining
        order.size = order.created.size = order.executed.size + order.executed.remsize

    def _process_bar(self) -> None:
        for hook in self.hooks.values():
            hook.before_fills()
        broker = self._broker
        if broker.pending and len(self._strategies) > len(self.hooks):
            # Another strategy's `close()` goes first, so that our stop does not sell the same shares.
            broker.check_submitted()
            broker.pending = deque(sorted(broker.pending, key=lambda order: id(order.owner) in self.hooks))
        self._original_next()
        if self.after_fills:
            while self.after_fills:
                self.after_fills.pop()()
            self._broker._get_value()

    def _execute_through_hook(self, order: Any, ago: Any = None, price: Any = None, **kwargs: Any) -> Any:
        hook = self.hooks.get(id(order.owner))
        if hook is None or ago is None or price is None:
            return self._original_execute(order, ago, price, **kwargs)
        return hook.execute(order, price, lambda price: self._original_execute(order, ago, price, **kwargs))

    def _restore_broker(self) -> None:
        for name, override in self._instance_overrides.items():
            if override is None:
                delattr(self._broker, name)
            else:
                setattr(self._broker, name, override)
        del self._broker._sp_simulator


def list_accepted_orders(broker: Any) -> list[Any]:
    """Return the open orders of the simulated `broker`, less those that its cash check will reject."""
    orders = list(broker.pending)
    cash = broker.cash
    positions: dict[int, Any] = {}
    cheats_on_open = broker.p.coo
    broker.p.coo = False  # the next open is not known yet, so check at each order's own price
    for order in broker.submitted:
        position = positions.setdefault(id(order.data), broker.positions[order.data].clone())
        cash = broker._execute(order, cash=cash, position=position)
        if cash >= 0:
            orders.append(order)
    broker.p.coo = cheats_on_open
    return orders


def set_current_bar(data: Any, values: dict[str, float]) -> None:
    """Overwrite lines of the current bar of the feed `data` with `values`, given by line name."""
    for name, value in values.items():
        getattr(data.lines, name)[0] = value
    data._tick_fill(force=True)


@contextmanager
def borrow_feeds(feeds: Sequence[Any]) -> Iterator[None]:
    """Let another Cerebro run on the preloaded `feeds` without reloading them, and then restore them."""
    saved_attributes = [dict(vars(data)) for data in feeds]
    try:
        for data in feeds:
            data._filters = list(data._filters)
            for method in ("reset", "extend", "_start", "preload", "stop"):
                setattr(data, method, _do_nothing)
        yield
    finally:
        for data, attributes in zip(feeds, saved_attributes, strict=True):
            data.home()
            data._stage1()
            vars(data).clear()
            vars(data).update(attributes)


def copy_feeds(feeds: Sequence[Any]) -> list[Any]:
    """Return copies of `feeds`, which are started but have delivered no bar, for another Cerebro."""
    memo: dict[int, Any] = {}
    for data in feeds:
        memo[id(data._env)] = None
        for source in (data.p.dataname, getattr(data.p, "bars", None)):
            if hasattr(source, "take"):  # a frame or `Bars`, which is only read
                memo[id(source)] = source
        if isinstance(data, bt.CSVDataBase) and data.f is not None:
            offset = data.f.tell()
            data.f.seek(0)
            memo[id(data.f)] = io.StringIO(data.f.read())
            data.f.seek(offset)
    return deepcopy(list(feeds), memo)


def _do_nothing(*args: Any, **kwargs: Any) -> None:
    pass


class DecoyAccessError(Exception):
    """A strategy accessed a `DecoyFeed`."""


class _DecoyLine(bt.LineBuffer):
    @property
    def array(self) -> Any:
        return self.decoy._report_access()


class DecoyFeed(bt.feed.DataBase):
    """A feed with no bars that detects whether a strategy reads or trades it.

    It never delays the strategy's `next`. An access raises `DecoyAccessError`, unless it is the Cerebro's own
    bookkeeping.

    Attributes:
        was_accessed: Whether an access has occurred, even if the strategy caught the error.
    """

    was_accessed = False
    reset = extend = preload = stop = _check = _do_nothing

    def __init__(self) -> None:
        self.lines.datetime.forward(0.0)
        for line in self.lines:
            if line is not self.lines.datetime:
                line.__class__ = _DecoyLine
                line.decoy = self

    def _report_access(self) -> Any:
        self.was_accessed = True
        raise DecoyAccessError

    def __getattribute__(self, name: str) -> Any:
        if not name.startswith("__") and _is_called_by_user():
            DecoyFeed._report_access(self)
        return object.__getattribute__(self, name)

    def __len__(self) -> int:
        if _is_called_by_user():
            self._report_access()
        return sys.maxsize

    def buflen(self) -> Any:
        return self._report_access()  # only an indicator on this feed asks

    def advance_peek(self) -> float:
        return inf

    def next(self, *args: Any, **kwargs: Any) -> bool:
        return False


def _is_called_by_user() -> bool:
    """Return whether the caller's caller is outside backtrader and this plugin."""
    module_name = sys._getframe(2).f_globals.get("__name__", "")
    return not f"{module_name}.".startswith(("backtrader.", "sp_strategy.plugin."))


class RunListener(Protocol):
    """The callbacks of a `NestedCerebro`, in the order of each bar's events."""

    def handle_open(self) -> None:
        """Run once the feeds have advanced, before `next_open` and the timers with `cheat` set."""

    def handle_orders_due(self) -> None:
        """Run before the broker processes its orders."""

    def handle_fills(self, executions: list[tuple[Any, Any]]) -> None:
        """Run after the broker, with each new execution as a pair of an order and an `OrderExecutionBit`."""

    def handle_close(self) -> None:
        """Run after the strategies' `next` or `prenext`."""

    def handle_end(self) -> None:
        """Run after the last bar, before the strategies' `stop`."""


class NestedCerebro(bt.Cerebro):
    """A Cerebro that reports to a `RunListener`, and may run while another Cerebro creates its strategies.

    Attributes:
        listener: Receives the events. Set it before `run`.
        checks_timers_at_session_end: Whether timers treat a bar as stamped at its session's end. Without
            that, a `SESSION_END` timer never fires on daily bars that are stamped at midnight.
    """

    listener: RunListener
    checks_timers_at_session_end = False
    _next_count = 0

    def copy_settings(self, cerebro: Any) -> None:
        """Copy from `cerebro` the settings that affect what a strategy does."""
        for name in ("runonce", "lookahead", "tradehistory", "cheat_on_open", "broker_coo", "quicknotify"):
            setattr(self.p, name, getattr(cerebro.p, name))
        self.p.preload = cerebro._dopreload
        self.p.tz = cerebro.datas[cerebro.p.tz]._tz if isinstance(cerebro.p.tz, int) else cerebro.p.tz
        self._tradingcal = cerebro._tradingcal
        self.sizers = {key: sizer for key, sizer in cerebro.sizers.items() if key is None}
        if isinstance(cerebro.broker, bt.brokers.BackBroker):
            names = list_parameter_names(bt.brokers.BackBroker)
            self.broker = bt.brokers.BackBroker(**{name: getattr(cerebro.broker.p, name) for name in names})
            self.broker.comminfo = dict(cerebro.broker.comminfo)

    @property
    def is_warming_up(self) -> bool:
        """Whether a strategy is still in `prenext`."""
        return any(strategy._minperstatus > 0 for strategy in self.runningstrats)

    @property
    def has_cheat_timers(self) -> bool:
        """Whether a strategy has added a timer that fires before the broker processes a bar."""
        return any(timer.p.cheat for timer in self._pretimers)

    def run_open_hooks(self, time: float) -> None:
        """Call the timers with `cheat` set and `next_open`, for a bar at `time` that was added by hand."""
        self._check_timers(self.runningstrats, time, cheat=True)
        if self.p.cheat_on_open:
            for strategy in self.runningstrats:
                strategy._next_open()

    def run(self, **kwargs: Any) -> Any:
        # backtrader gives a new strategy the nearest indicator or strategy on the call stack as its owner.
        owner = bt.metabase.findowner(None, bt.LineIterator)
        try:
            return super().run(**kwargs)
        finally:
            if owner is not None:
                owner._lineiterators.pop(bt.LineIterator.StratType, None)

    def _check_timers(self, runstrats: Any, dt0: float, cheat: bool = False) -> None:
        if cheat:
            self.listener.handle_open()
        if self._pretimers:
            if self.checks_timers_at_session_end:
                dt0 = max(dt0, self.datas[0]._getnexteos()[1])
            super()._check_timers(runstrats, dt0, cheat)

    def _brokernotify(self) -> None:
        self.listener.handle_orders_due()
        super()._brokernotify()
        executions = []
        for strategy in self.runningstrats:
            for order in strategy._orderspending:
                executions += [(order, execution) for execution in order.executed.iterpending()]
        self.listener.handle_fills(executions)

    def _next_writers(self, runstrats: Any) -> None:
        if self.runwriters:
            super()._next_writers(runstrats)
        self._next_count += 1  # backtrader calls this after each strategy
        if self._next_count % len(runstrats) == 0:
            self.listener.handle_close()

    def stop_writers(self, runstrats: Any) -> None:
        if self.runwriters:  # backtrader collects their summary even if there are none
            super().stop_writers(runstrats)

    def _runonce(self, runstrats: Any) -> None:
        super()._runonce(runstrats)
        self.listener.handle_end()

    def _runnext(self, runstrats: Any) -> None:
        super()._runnext(runstrats)
        self.listener.handle_end()
