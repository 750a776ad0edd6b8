"""Answers to the rows of an expression file, on any number of cores."""

from __future__ import annotations

import json
import os
import signal
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from eqsat.ir.source import InputError
from eqsat.ir.text import show
from eqsat.lang.rows import Problem, locate, parse_row, row_id
from eqsat.options import Options
from eqsat.pipeline import solve
from eqsat.saturate.settings import Settings

_ROWS_FOR_A_PROCESS = 8  # fewer take less time than starting one


@dataclass(frozen=True)
class Answer:
    expr: str | None = None
    error: str | None = None
    check: str | None = None  # the solver's verdict, if it was asked
    before: int = 0  # the cost
    after: int = 0

    def line(self, row: Any) -> str:
        fields = {"expr": self.expr, "error": self.error and self.error.partition("\n")[0], "check": self.check}
        return json.dumps({"id": row} | {key: text for key, text in fields.items() if text is not None})


@dataclass
class Tally:
    rows: int = 0
    errors: int = 0
    before: int = 0
    after: int = 0
    checks: Counter[str] = field(default_factory=Counter)

    def add(self, each: Answer) -> Answer:
        self.rows += 1
        self.errors += each.error is not None
        self.before += each.before
        self.after += each.after
        self.checks.update([each.check] if each.check else [])
        return each


def answer(problem: Problem, settings: Settings, check: bool) -> Answer:
    value = solve(problem, settings)
    verdict = None
    return Answer(show(value), None, verdict, settings.costs.total([problem.value]), settings.costs.total([value]))


def answer_rows(
    lines: Sequence[tuple[int, str]], file: str, options: Options, check: bool, jobs: int | None
) -> Iterator[tuple[Any, Answer]]:
    """Each numbered line's id and answer, in order. No answer depends on another row, or on `jobs`."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    jobs = min(jobs or cores, len(lines) // _ROWS_FOR_A_PROCESS)
    if jobs <= 1:
        yield from map(_Worker(file, options, check).answer, lines)
        return
    from multiprocessing import Pool

    with Pool(jobs, _start_worker, (file, options, check)) as pool:
        yield from pool.imap(_answer_in_worker, lines, chunksize=4)


class _Worker:
    def __init__(self, file: str, options: Options, check: bool) -> None:
        self.file, self.settings, self.check = file, options.settings(), check

    def answer(self, numbered: tuple[int, str]) -> tuple[Any, Answer]:
        number, line = numbered
        try:
            return row_id(line), answer(parse_row(line), self.settings, self.check)
        except InputError as error:
            return row_id(line), Answer(error=str(locate(error, self.file, number, line)))


_worker: _Worker


def _start_worker(file: str, options: Options, check: bool) -> None:
    global _worker
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends the pool
    _worker = _Worker(file, options, check)


def _answer_in_worker(numbered: tuple[int, str]) -> tuple[Any, Answer]:
    return _worker.answer(numbered)
