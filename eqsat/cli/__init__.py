"""The `eqsat` command. Each command's module imports what it needs when it runs, which keeps start-up short."""

import sys

import typer

from eqsat.cli.extract import extract
from eqsat.cli.opt import opt
from eqsat.cli.prove import prove
from eqsat.cli.rules import rules
from eqsat.cli.simplify import simplify
from eqsat.ir.source import InputError

app = typer.Typer(
    help="An equality-saturation optimizer for compute kernels.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(opt)
app.command(context_settings={"ignore_unknown_options": True})(simplify)  # an expression may start with a minus
app.command()(extract)
app.command()(prove)
app.command()(rules)


def main() -> None:
    try:
        app(prog_name="eqsat")
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
