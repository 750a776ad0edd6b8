"""`eqsat simplify`."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Exit, Option
from typer.core import TyperCommand

from eqsat.cli import flags
from eqsat.cli.messages import progress, say
from eqsat.cli.streams import Output, exporting, result_stream
from eqsat.ir.source import InputError


class ExpressionCommand(TyperCommand):
    """Lets an expression start with a minus: `-row` is not `-r -o w`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        def shielded(previous: str, arg: str) -> str:
            is_option = re.fullmatch(r"-[qo]?|-j\d*|--([a-z][-a-z]*(=.*)?)?", arg, re.DOTALL)
            return f" {arg}" if arg.startswith("-") and not is_option and previous not in ("-o", "--output") else arg

        return super().parse_args(ctx, list(map(shielded, ["", *args], args)))


def simplify(
    source: Annotated[str, Argument(metavar="FILE|EXPR", help="JSON Lines, - for standard input, or one expression.")],
    tuning: flags.Tuning,
    variables: flags.Variables = None,
    assume: flags.Assume = None,
    emit: Annotated[
        Literal["expr", "egg"], Option(help="egg writes the problem and the plain engine's rules as an egglog program.")
    ] = "expr",
    output: Output = None,
    jobs: flags.Jobs = None,
    check: flags.Check = False,
    export: flags.Export = None,
    stats: flags.Stats = False,
    stats_file: flags.StatsFile = None,
    quiet: flags.Quiet = False,
) -> None:
    """Simplify each row of an expression file, or one expression."""
    from eqsat.cli.batch import Tally, answer, answer_rows, programs
    from eqsat.cli.lines import arrivals, echo_error, name_of
    from eqsat.cli.summary import describe_profile, describe_tally
    from eqsat.lang.rows import RowFile, parse_problem
    from eqsat.rules.catalog import resting_on

    flags.check_apart(output, export, stats_file)
    is_file = flags.names_a_file(source)
    if is_file and (variables or assume):
        raise InputError("--var and --assume are for one expression: each row of a file declares its own")
    options = tuning.options()
    if emit == "egg":
        if check or export or stats or stats_file:
            raise InputError("--emit egg gives no answer, so --check, --egraph and --stats do not go with it")
        subject = (
            RowFile.read(Path(source))
            if is_file
            else parse_problem(source, flags.declarations(variables), assume, declared=options.declared)
        )
        with result_stream(output, [*tuning.files, Path(source)] if is_file else tuning.files) as stream:
            stream.writelines(programs(subject, replace(tuning, engine="plain").options().settings()))
        return
    inputs = tuning.files
    settings, tally = options.settings(), Tally()
    profiled = stats or stats_file is not None
    if not is_file:
        problem = parse_problem(source, flags.declarations(variables), assume, declared=options.declared)
        with exporting(export, inputs) as egraphs:
            only = tally.add(answer(problem, replace(settings, egraphs=egraphs), check, profiled))
        with result_stream(output, inputs) as stream:
            print(only.expr, file=stream)
        if only.counterexample:
            say(("different: ", "red"), only.counterexample)
    else:
        inputs.append(path := Path(source))
        rows = list(RowFile.read(path)) if source != "-" and path.is_file() else None  # a pipe's have no end in sight
        with result_stream(output, inputs) as stream, exporting(export, inputs) as egraphs:
            options, jobs = replace(options, egraphs=egraphs), 1 if export else jobs
            batches = arrivals(path) if rows is None else [rows]
            answers = answer_rows(name_of(path), batches, options, check, jobs, profiled)
            for row_id, each in progress(answers, "simplifying", len(rows or ()), quiet or not rows or stream.isatty()):
                print(tally.add(each).line(row_id), file=stream, flush=rows is None)
                if each.error:
                    echo_error(each.error, tally.errors, path)
    if profiled:
        from eqsat.explain import combined

        describe_profile(combined(tally.profiles), stats, stats_file, inputs)
    if not quiet:
        describe_tally(tally)
    if tally.axioms and not (quiet and is_file):  # a row says so itself
        say((resting_on(tally.axioms), "yellow"))
    raise Exit(2 if tally.errors else 1 if tally.checks["different"] else 0)
