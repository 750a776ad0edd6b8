"""The `eqsat` command. Each command's module imports what it needs when it runs, which keeps start-up short."""

import os
import sys
from collections.abc import Callable, Sequence
from typing import Annotated

import typer

from eqsat.cli.discover import discover
from eqsat.cli.explain import explain
from eqsat.cli.extract import extract
from eqsat.cli.flags import with_groups
from eqsat.cli.fuzz import fuzz
from eqsat.cli.messages import say
from eqsat.cli.opt import opt
from eqsat.cli.prove import prove
from eqsat.cli.rules import rules
from eqsat.cli.run import bench, verify
from eqsat.cli.simplify import ExpressionCommand, simplify
from eqsat.cli.sweep import sweep
from eqsat.cli.view import view
from eqsat.ir.source import InputError
from eqsat.system.collector import collect_seldom

app = typer.Typer(
    help="An equality-saturation optimizer for compute kernels.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
_COMMANDS: list[Callable[..., None]] = [opt, simplify, verify, bench, extract, prove, rules, fuzz]
_COMMANDS += explain, view, sweep, discover
for command in _COMMANDS:
    app.command(cls=ExpressionCommand if command in (simplify, explain, view) else None)(with_groups(command))


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"eqsat {version('eqsat')} (egglog {version('egglog')})")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")] = False,
) -> None:
    """Declares the options that come before a command."""


def main(args: Sequence[str] | None = None) -> None:
    collect_seldom()
    if sys.stdout is None:  # it was closed, as by `>&-`
        sys.stdout = open(os.devnull, "w")  # noqa: SIM115
    try:
        try:
            app(args, prog_name="eqsat")
        finally:
            sys.stdout.flush()
    except InputError as error:
        say(("error: ", "red"), str(error))
        sys.exit(2)
    except (OSError, MemoryError) as error:
        if not isinstance(error, BrokenPipeError):
            say(("error: ", "red"), str(error) or "out of memory")
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Python would flush it again on the way out
        sys.exit(1 if isinstance(error, BrokenPipeError) else 2)
