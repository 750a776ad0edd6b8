"""Answers to the rows of an expression file, on any number of cores."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any

from eqsat.ir.source import InputError
from eqsat.ir.text import show
from eqsat.lang.rows import Problem, locate, parse_row, row_id
from eqsat.options import Options
from eqsat.pipeline import solve
from eqsat.saturate.settings import Settings
from eqsat.workers import cores, in_order

_ROWS_FOR_A_PROCESS = 8  # fewer take less time than starting one
_settings = cache(Options.settings)


@dataclass(frozen=True)
class Answer:
    expr: str | None = None
    error: str | None = None
    check: str | None = None  # the solver's verdict, if it was asked
    before: int = 0  # the cost
    after: int = 0
    counterexample: str | None = None

    def line(self, row: Any) -> str:
        fields = {"expr": self.expr, "error": self.error and self.error.partition("\n")[0], "check": self.check}
        fields["counterexample"] = self.counterexample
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
    result = Answer(show(value), before=settings.costs.total([problem.value]), after=settings.costs.total([value]))
    if not check:
        return result
    from eqsat.rules.prover.check import check_equal

    verdict = check_equal(problem.value, value, problem.facts, settings.mode)
    point = str(verdict.counterexample) if verdict.counterexample else None
    return replace(result, check=verdict.status, counterexample=point)


def answer_rows(
    lines: Sequence[tuple[int, str]], file: str, options: Options, check: bool, jobs: int | None
) -> Iterator[tuple[Any, Answer]]:
    """Each numbered line's id and answer, in order. No answer depends on another row, or on `jobs`."""
    _settings.cache_clear()  # a file of rules may have changed
    jobs = min(jobs or cores(), len(lines) // _ROWS_FOR_A_PROCESS)
    return in_order(partial(_answer_row, file, options, check), lines, jobs, chunk=4)


def _answer_row(file: str, options: Options, check: bool, numbered: tuple[int, str]) -> tuple[Any, Answer]:
    number, line = numbered
    try:
        return row_id(line), answer(parse_row(line), _settings(options), check)
    except InputError as error:
        return row_id(line), Answer(error=str(locate(error, file, number, line)))
