"""The `eqsat` command. Each command's module imports what it needs when it runs, which keeps start-up short."""

import sys

import typer

from eqsat.ir.source import InputError

app = typer.Typer(
    help="An equality-saturation optimizer for compute kernels.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def main() -> None:
    try:
        app(prog_name="eqsat")
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
