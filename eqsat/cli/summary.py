"""What the commands tell a person, on standard error."""

import sys
from collections.abc import Iterable
from typing import TypeVar

from eqsat.batch import Tally

Item = TypeVar("Item")


def say(markup: str) -> None:
    from rich.console import Console

    Console(stderr=True, highlight=False, soft_wrap=True).print(markup)


def progress(items: Iterable[Item], total: int, quiet: bool) -> Iterable[Item]:
    if quiet or not sys.stderr.isatty():
        return items
    from rich.console import Console
    from rich.progress import track

    return track(items, "simplifying", total, auto_refresh=False, console=Console(stderr=True), transient=True)


def change(before: int, after: int) -> str:
    return f"{before:,} → [{'green' if after < before else 'default'}]{after:,}[/]"


def describe_tally(tally: Tally) -> None:
    parts = [f"{tally.rows:,} rows"] if tally.rows != 1 else []
    parts.append(f"cost {change(tally.before, tally.after)}")
    parts += [f"{count:,} {verdict}" for verdict, count in sorted(tally.checks.items())]
    parts += [f"[red]{tally.errors:,} with errors[/]"] if tally.errors else []
    say(", ".join(parts))
