"""The `sp-strategy` command. Commands import the library only when they run, so that help is instant."""

import gc
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Any

import click
lazy from numba.core.event import install_listener

from sp_strategy.core.errors import InputError
from sp_strategy.core.version import __version__
lazy from sp_strategy.cli.precompile import CompileListener

_COMMANDS = ("paper", "compare", "signal", "aggregate", "sweep", "audit", "journal", "rules")
_GC_THRESHOLD = 100_000
"""Imports and compilation create many lasting objects, which frequent garbage collections would only scan."""


class _CommandGroup(click.Group):
    """Finds each command in the module of its name."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        return getattr(import_module(f"sp_strategy.cli.{cmd_name}"), cmd_name)


@click.group(
    cls=_CommandGroup, context_settings={"show_default": True, "help_option_names": ["-h", "--help"]}
)
@click.version_option(__version__, prog_name="sp-strategy")
@click.pass_context
def cli(context: click.Context) -> None:
    """Turn many signals into one strategy by voting, and learn whether the result is more than luck."""
    if not {"-h", "--help"} & set(context.obj):
        listener = CompileListener(context.invoked_subcommand in ("paper", "compare", "signal", "sweep"))
        context.with_resource(install_listener("numba:compile", listener))


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. Bad input gives one line and status 2.

    Args:
        arguments: The command line after the program's name; by default this process's.
    """
    if arguments is None:
        arguments = sys.argv[1:]
    arguments = list(arguments) or ["--help"]
    # Arrow's own allocator keeps what it frees, and reserves gigabytes that a limit on memory would count.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    # The matrices are small. On a busy machine, BLAS's threads wait for each other far longer than they work.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(_GC_THRESHOLD)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A name that the terminal cannot show must not cost the whole result.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status: Any = cli.main(arguments, prog_name="sp-strategy", standalone_mode=False, obj=arguments)
    except click.ClickException as error:
        return _report_error(error.format_message())
    except InputError as error:
        return _report_error(str(error))
    except OSError as error:
        return _report_error(
            f"{error.filename or 'a file'}: {error.strerror or error}; check the path and its disk"
        )
    except click.Abort:
        return 130
    return status if isinstance(status, int) else 0


def _report_error(message: str) -> int:
    click.echo(f"error: {' '.join(message.split())}", err=True)
    return 2
