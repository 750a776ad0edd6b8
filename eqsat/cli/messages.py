"""What the commands tell a person, mostly on standard error. `rich` is slow to import, so only a terminal gets it."""

import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, TextIO, TypeVar

if TYPE_CHECKING:
    from eqsat.explain import Report

Item = TypeVar("Item")
Part = str | tuple[str, str]  # text, perhaps with a style; it is never read as markup


def say(*parts: Part) -> None:
    if not sys.stderr.isatty():
        print(*(part if isinstance(part, str) else part[0] for part in parts), sep="", file=sys.stderr)
        return
    from rich.console import Console
    from rich.text import Text

    Console(stderr=True, soft_wrap=True).print(Text.assemble(*parts))


def show_reports(reports: Sequence["Report"], stream: TextIO) -> None:
    """With a blank line between them, and in colour on a terminal."""
    from rich.console import Console

    for position, report in enumerate(reports):
        if position:
            print(file=stream)
        if stream.isatty():
            Console(file=stream).print(report)
        else:
            print(report, file=stream)


def progress(items: Iterable[Item], doing: str, total: int, quiet: bool) -> Iterable[Item]:
    if quiet or not sys.stderr.isatty():
        yield from items
        return
    from rich.console import Console
    from rich.progress import Progress

    # No thread refreshes the bar, since the items may come from forked processes.
    console, shared = Console(stderr=True), sys.stdout.isatty()
    with Progress(console=console, auto_refresh=False, transient=True, redirect_stdout=shared) as bar:
        yield from bar.track(items, total, description=doing)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def change(what: str, before: int, after: int) -> list[Part]:
    return [f"{what} {before:,} → ", (f"{after:,}", "green" if after < before else "default")]
