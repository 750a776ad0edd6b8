"""`eqsat simplify`."""

import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option
from typer.core import TyperCommand

from eqsat.cli import flags
from eqsat.cli.messages import progress, say
from eqsat.cli.streams import Output, exporting, result_stream
from eqsat.ir.source import InputError

if TYPE_CHECKING:
    from eqsat.lang.rows import Declaration

_Variables = Annotated[
    list[str] | None,
    Option("--var", metavar="NAME=LOW:HIGH|TYPE", help="Declare a variable of the expression. Bounds are inclusive."),
]


class SimplifyCommand(TyperCommand):
    """Lets an expression start with a minus: `-row` is not `-r -o w`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        def shielded(previous: str, arg: str) -> str:
            is_option = re.fullmatch(r"-[qo]?|-j\d*|--([a-z][-a-z]*(=.*)?)?", arg, re.DOTALL)
            return f" {arg}" if arg.startswith("-") and not is_option and previous not in ("-o", "--output") else arg

        return super().parse_args(ctx, list(map(shielded, ["", *args], args)))


def simplify(
    source: Annotated[str, Argument(metavar="FILE|EXPR", help="JSON Lines, - for standard input, or one expression.")],
    variables: _Variables = None,
    assume: Annotated[str | None, Option(metavar="CONDITION", help="What holds of the expression's variables.")] = None,
    output: Output = None,
    mode: flags.Float = "contract",
    effort: flags.Effort = "default",
    costs: flags.Costs = None,
    jobs: flags.Jobs = None,
    rules: flags.Rules = None,
    without: flags.Without = None,
    trust: flags.Trust = None,
    check: flags.Check = False,
    export: flags.Export = None,
    quiet: flags.Quiet = False,
) -> None:
    """Simplify each row of an expression file, or one expression."""
    from eqsat.batch import Tally, answer, answer_rows
    from eqsat.cli.summary import describe_tally
    from eqsat.lang.rows import parse_problem
    from eqsat.lang.source import read_text

    options = flags.options(rules, without, trust, float=mode, effort=effort, costs=costs)
    inputs = [*(rules or ()), *([costs] if costs else [])]
    settings, tally = options.settings(), Tally()
    if not _names_a_file(source):
        problem = parse_problem(source, dict(map(_declaration, variables or ())), assume)
        with exporting(export, inputs) as egraphs:
            only = tally.add(answer(problem, replace(settings, egraphs=egraphs), check))
        with result_stream(output, inputs) as stream:
            print(only.expr, file=stream)
        if only.counterexample:
            say(("different: ", "red"), only.counterexample)
    elif variables or assume:
        raise InputError("--var and --assume are for one expression: each row of a file declares its own")
    else:
        lines = [(number, line) for number, line in enumerate(read_text(Path(source)).split("\n"), 1) if line.strip()]
        inputs.append(Path(source))
        with result_stream(output, inputs) as stream, exporting(export, inputs) as egraphs:
            options, jobs = replace(options, egraphs=egraphs), 1 if export else jobs
            answers = answer_rows(lines, "<stdin>" if source == "-" else source, options, check, jobs)
            for row_id, each in progress(answers, "simplifying", len(lines), quiet or stream.isatty()):
                print(tally.add(each).line(row_id), file=stream)
                if each.error:
                    say(("error: ", "red"), each.error)
    if not quiet:
        describe_tally(tally)
    raise Exit(2 if tally.errors else 1 if tally.checks["different"] else 0)


def _names_a_file(source: str) -> bool:
    """A lone name is a variable unless such a file exists. No expression has a suffix of letters."""
    from os.path import exists

    suffix = source.rpartition(".")[2] if "." in source else ""
    return source == "-" or exists(source) or suffix.isalpha()


def _declaration(text: str) -> tuple[str, "Declaration"]:
    name, _, what = (part.strip() for part in text.partition("="))
    if ":" not in what and what.isidentifier():
        return name, what
    try:
        low, high = (int(bound, 0) if bound.strip() else None for bound in what.split(":"))
    except ValueError:
        raise InputError(f"--var {text}: write i=0:63, n=1: or x=i32") from None
    return name, (low, high)
