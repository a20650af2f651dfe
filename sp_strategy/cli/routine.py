"""From a test to a daily routine: `--out` saves a command's options, and `--from` restores them."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from sp_strategy.cli.strategy_file import FILE_NAME, PATH_OPTIONS, SavedRun, format_saved_run, load_saved_run
from sp_strategy.core.errors import InputError, check_choice
lazy from sp_strategy.core.bars import format_label
lazy from sp_strategy.output.output_directory import check_replaceable, get_run_type, write_results
lazy from sp_strategy.rules.registry import get_rule_label
lazy from sp_strategy.studies import follow_up

_COMMANDS = ("compare", "signal", "sweep")
_UNSAVED_OPTIONS = ("from", "out", "format", "help", "timing-test", "top", "workers", "scheduler")
"""These do not change a strategy."""
_DATA_OPTIONS = (*PATH_OPTIONS, "ticker", "read", "end", "as-of", "engine")
"""A later run may change these and still test the saved strategy."""
_SAVED_RUN_KEY = "sp_strategy.saved_run"
_SAVED_PATH_KEY = "sp_strategy.saved_path"


def apply_saved_options(context: click.Context, _: click.Parameter, path: Path | None) -> None:
    """Make the options in the file at `path` the defaults of the command in `context`."""
    if path is None:
        return
    if path.is_dir():
        path = path / FILE_NAME
    run = load_saved_run(path)
    group: Any = context.find_root().command
    known_keys = {key for name in _COMMANDS for key in _get_parameters(group.get_command(context, name))}
    for key in run.options:
        check_choice(f"option in {path}", key, sorted(known_keys.difference(_UNSAVED_OPTIONS)))
    options = dict(run.options)
    if context.command.name == "signal":
        options = _adapt_to_signal(run, path)
    context.default_map = {}
    for key, parameter in _get_parameters(context.command).items():
        if key in options:
            context.default_map[parameter.name or key] = _check_saved_value(
                context, parameter, options[key], path
            )
    context.meta[_SAVED_RUN_KEY] = run
    context.meta[_SAVED_PATH_KEY] = path


def drop_overridden_prices(parameters: dict[str, Any]) -> None:
    """Remove from `parameters` the saved price files if `--ticker` is given, and the reverse."""
    context = click.get_current_context()
    sources = {name: context.get_parameter_source(name) for name in ("prices", "tickers")}
    if ParameterSource.COMMANDLINE in sources.values():
        for name, source in sources.items():
            if source is ParameterSource.DEFAULT_MAP:
                parameters[name] = context.params[name] = ()


def check_output_directory(out: Path, run_type: str = "report") -> None:
    """Raise `InputError` if writing a run of `run_type` to `out` would replace one of its inputs."""
    context = click.get_current_context()
    options = _get_options(context)
    names = [name for key in (*PATH_OPTIONS, "table") for name in _as_list(options.get(key, ()))]
    if run_type == "report" and _SAVED_PATH_KEY in context.meta:
        names.append(context.meta[_SAVED_PATH_KEY])
    for name in names:
        path = Path(str(name)).expanduser().resolve()
        if path.parent == out.resolve() and get_run_type(path) == run_type:
            raise InputError(f"{name} is an input, and would be replaced; choose another output directory")
    if context.command.name in _COMMANDS:
        check_replaceable(out, [FILE_NAME])


def save_comparison_options(result: Any, out: Path) -> None:
    """If the command is `compare`, add `strategy.toml` to the files of its `result` in `out`."""
    context = click.get_current_context()
    if context.command.name != "compare":
        return
    options = _get_options(context)
    last_bar = format_label(result.wealth.index[-1])
    rules = [rule for rule in options.get("rule", ()) if rule != "all"]
    rule = next((rule for rule in rules if get_rule_label(rule) == result.featured), result.featured)
    last_targets = follow_up.get_targets_in_force(result.targets(), last_bar)
    run = SavedRun("compare", options, last_bar, rule, last_targets)
    write_results(out, {FILE_NAME: format_saved_run(run, out)}, append=True)


def save_sweep_options(last_bar: Any, out: Path) -> None:
    """Add `strategy.toml` to the files of a sweep in `out`, which ended at the label `last_bar`."""
    if get_run_type(out / FILE_NAME) == "report":
        return  # a routine may depend on a comparison's
    run = SavedRun("sweep", _get_options(click.get_current_context()), format_label(last_bar))
    write_results(out, {FILE_NAME: format_saved_run(run, out)}, "sweep", append=True)


def measure_since_saved_run(result: Any) -> dict[str, Any]:
    """Return the record of the `Comparison` `result` since the run that `--from` names, by its JSON key."""
    run = click.get_current_context().meta.get(_SAVED_RUN_KEY)
    if run is None or not run.last_bar:
        return {}
    return {"out_of_sample": follow_up.measure_out_of_sample(result, run.last_bar, _list_changed_options())}


def check_saved_targets(get_targets: Callable[[], Any]) -> list[str]:
    """Return a note if today's backtest does not give the last targets of the run that `--from` names.

    Args:
        get_targets: Returns bars x assets of the traded rule's targets, or None if there was no backtest.
    """
    run = click.get_current_context().meta.get(_SAVED_RUN_KEY)
    if run is None or run.last_targets is None or (targets := get_targets()) is None:
        return []
    cause = "The data, the options or the code have been revised; rerun compare before trading."
    if changed_options := _list_changed_options():
        cause = f"These options are not the saved ones: {', '.join(changed_options)}."
    note = follow_up.describe_target_changes(targets, run.last_bar, run.last_targets, cause)
    return list(filter(None, [note]))


def _adapt_to_signal(run: SavedRun, path: Path) -> dict[str, Any]:
    """Return the options with which `signal` trades the featured rule, up to the latest bar."""
    if run.options.get("grid"):
        raise InputError(
            f"{path} holds a sweep's grid, not one strategy; run compare --from it with the chosen cell's "
            "settings and --out, and give that file"
        )
    options = {key: value for key, value in run.options.items() if key != "end"}
    rules = _as_list(options.get("rule", ()))
    if run.rule and (not rules or "all" in rules or run.rule in rules):
        options["rule"] = [run.rule]
    return options


def _check_saved_value(context: click.Context, parameter: click.Parameter, value: Any, path: Path) -> Any:
    key = _get_key(parameter)
    if isinstance(value, bool) and not getattr(parameter, "is_flag", False):
        raise InputError(f"{path}: {key} is {str(value).lower()}; give a value as --{key} takes it")
    if parameter.multiple or parameter.nargs == -1:
        value = _as_list(value)
    elif isinstance(value, list):
        raise InputError(f"{path}: {key} is a list or a table; give one value, as --{key} takes it")
    try:
        return parameter.type_cast_value(context, value)
    except click.BadParameter as error:
        raise InputError(f"{path}: {key}: {error.message}") from None


def _list_changed_options() -> list[str]:
    """Return the saved strategy's options to which the command line gives other values."""
    context = click.get_current_context()
    saved_values = context.default_map or {}
    group: Any = context.find_root().command
    strategy_keys = _get_parameters(group.get_command(context, "compare")).keys()
    changed_options = []
    for key, parameter in _get_parameters(context.command).items():
        name = parameter.name or key
        if key not in strategy_keys or key in (*_UNSAVED_OPTIONS, *_DATA_OPTIONS):
            continue
        is_given = context.get_parameter_source(name) is ParameterSource.COMMANDLINE
        if is_given and context.params[name] != saved_values.get(name):
            changed_options.append(f"--{key}")
    return changed_options


def _get_options(context: click.Context) -> dict[str, Any]:
    """Return the command's values by long option name. Defaults are included, since they may change."""
    options = {}
    for key, parameter in _get_parameters(context.command).items():
        value = context.params.get(parameter.name or key)
        if isinstance(value, Path):
            value = str(value)
        if key not in _UNSAVED_OPTIONS and value not in (None, (), ""):
            options[key] = value
    return options


def _get_parameters(command: click.Command) -> dict[str, click.Parameter]:
    return {_get_key(parameter): parameter for parameter in command.params}


def _get_key(parameter: click.Parameter) -> str:
    return parameter.opts[0].removeprefix("--")


def _as_list(value: Any) -> list[Any]:
    if isinstance(value, list | tuple):
        return list(value)
    return [value]
