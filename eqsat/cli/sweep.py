"""`eqsat sweep`."""

import json
import sys
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Exit, Option

from eqsat.cli import flags
from eqsat.cli.messages import counted, progress, say
from eqsat.cli.rules import AsJson
from eqsat.cli.streams import result_stream
from eqsat.ir.source import InputError, Place

if TYPE_CHECKING:
    from eqsat.sweep.report import Report

Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Run the jobs on the Dask cluster with this scheduler.")
]
_Folder = Annotated[
    Path | None, Option("--output", "-o", metavar="FOLDER", help="Where results go.  [default: PLAN-results]")
]
_SHOWN_FAILURES = 5


def sweep(
    file: Annotated[Path, Argument(metavar="PLAN", help="A TOML file, or a .sqlite file of results to report again.")],
    folder: _Folder = None,
    jobs: flags.Jobs = None,
    scheduler: Scheduler = None,
    engine: Annotated[Literal["default", "plain"], Option(help="The engine, where the plan names none.")] = "default",
    as_json: AsJson = False,
    quiet: flags.Quiet = False,
) -> None:
    """Compare rule sets and options over a corpus."""
    from eqsat.sweep import api
    from eqsat.sweep.plan import read_plan

    if scheduler in flags.SCHEDULERS:
        raise InputError(f'here --scheduler is the address of a cluster: write scheduler = "{scheduler}" in the plan')
    if file.suffix == ".sqlite":
        report, inputs = api.load_report(file), [file]
        folder = _made(folder or file.parent)
    else:
        plan = read_plan(file, engine)
        folder, inputs = _made(folder or Path(f"{'stdin' if str(file) == '-' else file.stem}-results")), plan.files
        bar = partial(progress, quiet=quiet)
        report = api.sweep(plan, folder / "results.sqlite", jobs=jobs, scheduler=scheduler, progress=bar)
    if as_json:
        print(json.dumps(asdict(report)))
    else:
        _print(report)
    written = _write_files(report, folder, inputs)
    failed = [run for run in report.runs if run.status != "ok"]
    if not quiet:
        for run in failed[:_SHOWN_FAILURES]:
            say((f"{run.status}: ", "yellow"), f"{run.input}, {run.configuration}: {run.result}")
        if len(failed) > _SHOWN_FAILURES:
            say(f"and {len(failed) - _SHOWN_FAILURES:,} more, which runs.csv lists")
        say(f"ran {counted(report.jobs_run, 'job')}; wrote {', '.join(written)} in {folder}")
    raise Exit(1 if any(run.status in ("error", "crash") for run in failed) else 0)


def _made(folder: Path) -> Path:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make this folder: {error.strerror}", Place(str(folder))) from None
    return folder


def _write_files(report: "Report", folder: Path, inputs: Sequence[Path]) -> list[str]:
    from eqsat.sweep.report import write_csv

    tables: dict[str, Sequence[object]] = {"summary.csv": report.summaries, "runs.csv": report.runs}
    written = list(tables)
    for name, rows in tables.items():
        with result_stream(folder / name, inputs) as stream:
            write_csv(rows, stream)
    if find_spec("matplotlib") is None:
        say(("no plots: ", "yellow"), "pip install 'eqsat[plots]', and run this again")
        return written
    from eqsat.sweep.plots import draw, write_png

    for name, figure in draw(report).items():
        with result_stream(folder / f"{name}.png", inputs) as stream:
            write_png(figure, stream.buffer)
        written.append(f"{name}.png")
    return written


def _print(report: "Report") -> None:
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    from eqsat.sweep.report import notable, percent

    numbers = (Column(title, justify="right") for title in ("cost", "change", "wins", "losses", "failures", "CPU s"))
    table = Table(Column("configuration", overflow="fold"), *numbers, box=None, pad_edge=False)
    for each in notable(report):
        change = f"{each.change:+,}{percent(each)}" if each.change else ""
        counts = (f"{count:,}" if count else "" for count in (each.wins, each.losses, each.failures))
        shown = Text(change, "green" if each.change < 0 else "red")
        table.add_row(Text(each.configuration), f"{each.cost:,}", shown, *counts, f"{each.seconds:,.1f}")
    console = Console(width=None if sys.stdout.isatty() else 120, markup=False, highlight=False, emoji=False)
    console.print(table)
    if tried := sum(each.role == "rule" for each in report.summaries):
        lists = {"Never help": report.never_help, "A minimal set that keeps every cost": report.minimal}
        for title, names in lists.items():
            if names is not None:
                console.print(f"\n{title} ({len(names)} of {counted(tried, 'rule')})", style="bold")
                console.print(", ".join(names) or "none")
