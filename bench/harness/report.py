"""A benchmark's command line and its results."""

import argparse
import json
import os
import resource
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

Cells = Mapping[str, Any]


@dataclass(frozen=True)
class Report:
    tables: dict[str, list[Cells]] = field(default_factory=dict)  # by title
    faults: list[str] = field(default_factory=list)  # results that were wrong or missing

    def finish(self, as_json: bool) -> int:
        """Prints the results, and gives the exit status."""
        if as_json:
            print(json.dumps(asdict(self), indent=1))
        else:
            for title, rows in self.tables.items():
                print(f"{title}\n\n{markdown(rows)}\n")
            print(*self.faults, f"{len(self.faults)} failed", sep="\n")
        return int(bool(self.faults))


def markdown(rows: Sequence[Cells]) -> str:
    columns = list(dict.fromkeys(name for row in rows for name in row))
    lines = [columns, ["---"] * len(columns), *([_cell(row.get(name, "")) for name in columns] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _cell(value: Any) -> str:
    return f"{value:,.2f}" if isinstance(value, float) else f"{value:,}" if isinstance(value, int) else str(value)


def command_line(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--json", action="store_true", help="print JSON in place of Markdown")
    return parser


def use_one_core() -> None:
    """For this process and those that it starts, where the system allows it."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})


def eqsat(*args: object, stdin: str = "", check: bool = True) -> tuple[str, float]:
    """What the command prints, and its CPU seconds with start-up. With `check`, failure is a `RuntimeError`."""
    program = shutil.which("eqsat", path=sysconfig.get_path("scripts")) or shutil.which("eqsat")
    if program is None:
        sys.exit("eqsat is not installed: run `pip install .`")
    start = _children_seconds()
    done = subprocess.run([program, *map(str, args)], input=stdin, capture_output=True, encoding="utf-8")
    if done.returncode and (check or not done.stdout):
        raise RuntimeError(f"eqsat {args[0]} failed: {done.stderr.strip()}")
    return done.stdout, _children_seconds() - start


def _children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
