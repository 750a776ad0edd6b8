"""Answers to the rows of an expression file, on any number of cores."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from eqsat.cli.lines import Line, attempt
from eqsat.expressions import egglog_program, solve
from eqsat.ir.source import InputError
from eqsat.lang.rows import Problem, RowFile, locate, parse_row, row_id
from eqsat.options import Options
from eqsat.saturate.effort import Budget
from eqsat.saturate.settings import SampledError, Settings
from eqsat.saturate.trace import Trace

if TYPE_CHECKING:
    from eqsat.explain import Profile
    from eqsat.system.pool import Ended

_ROWS_FOR_A_PROCESS = 8  # fewer take less time than starting one
_ROWS_IN_A_TASK = 4  # an easy row takes little longer than passing it to a process
_settings = cache(Options.settings)


@dataclass(frozen=True)
class Answer:
    expr: str | None = None
    error: str | None = None
    check: str | None = None  # the solver's verdict, if it was asked
    before: int = 0  # the cost
    after: int = 0
    counterexample: str | None = None
    spent: tuple[Budget, ...] = ()  # the budgets that cut saturation short
    profile: Profile | None = None
    axioms: tuple[str, ...] = ()  # that it rests on
    accuracy: SampledError | None = None

    def line(self, row: Any) -> str:
        fields = {"expr": self.expr, "error": self.error and self.error.partition("\n")[0], "check": self.check}
        fields["counterexample"] = self.counterexample
        more: dict[str, Any] = {"axioms": self.axioms} if self.axioms else {}
        if self.accuracy:
            more["wrong_bits"] = {"before": self.accuracy.before, "after": self.accuracy.after}
        return json.dumps({"id": row} | {key: text for key, text in fields.items() if text is not None} | more)


@dataclass
class Tally:
    rows: int = 0
    errors: int = 0
    before: int = 0
    after: int = 0
    checks: Counter[str] = field(default_factory=Counter)
    spent: Counter[Budget] = field(default_factory=Counter)
    profiles: list[Profile] = field(default_factory=list)
    accuracies: list[SampledError] = field(default_factory=list)
    axioms: dict[str, None] = field(default_factory=dict)

    def add(self, each: Answer) -> Answer:
        self.rows += 1
        self.errors += each.error is not None
        self.before += each.before
        self.after += each.after
        self.checks.update([each.check] if each.check else [])
        self.spent.update(each.spent)
        self.axioms.update(dict.fromkeys(each.axioms))
        self.profiles += [each.profile] if each.profile else []
        self.accuracies += [each.accuracy] if each.accuracy else []
        return each


def answer(problem: Problem, settings: Settings, check: bool, profiled: bool = False) -> Answer:
    trace = Trace() if profiled else settings.trace
    settings = replace(settings, spent=Counter(), trace=trace, axioms={}, errors=[])
    value = solve(problem, settings)
    before, after = settings.costs.total([problem.value]), settings.costs.total([value])
    result = Answer(problem.show(value), before=before, after=after, spent=tuple(settings.spent.elements()))
    result = replace(result, axioms=tuple(settings.axioms), accuracy=next(iter(settings.errors), None))
    if profiled and trace is not None:
        from eqsat.explain import Recording, profile

        result = replace(result, profile=profile(Recording(problem, value, settings, trace)))
    if not check:
        return result
    from eqsat.rules.prover.check import check_equal

    verdict = check_equal(problem.value, value, problem.facts, settings.mode, settings.rules.premises)
    point = str(verdict.counterexample) if verdict.counterexample else None
    return replace(result, check=verdict.status, counterexample=point)


def answer_rows(
    file: str,
    batches: Iterable[Sequence[Line]],
    options: Options,
    check: bool,
    jobs: int | None,
    profiled: bool = False,
) -> Iterator[tuple[Any, Answer]]:
    """Each row's id and answer, in order. No answer depends on another row, or on `jobs`."""
    from eqsat.system.pool import cores, in_order

    _settings.cache_clear()  # a file of rules may have changed
    _settings(options)  # and may change again while the rows come
    each, failed = partial(_answer_row, file, options, check, profiled), partial(_failed_row, file)
    for rows in batches:
        workers = min(jobs or cores(), len(rows) // _ROWS_FOR_A_PROCESS)
        yield from in_order(each, rows, workers, failed, _ROWS_IN_A_TASK, forked=True)


def programs(subject: Problem | RowFile, settings: Settings) -> Iterator[str]:
    """Text for egglog, in which each row has an e-graph of its own."""
    if isinstance(subject, Problem):
        yield egglog_program(subject, settings)
        return
    for number, line in subject:
        try:
            program = egglog_program(parse_row(line, settings.rules.declared), settings)
            yield f"; row {json.dumps(row_id(line))}\n(push)\n{program}(pop)\n\n"
        except InputError as error:
            raise locate(error, subject.name, number, line) from None


def _failed_row(file: str, numbered: tuple[int, str], ended: Ended) -> tuple[Any, Answer]:
    number, line = numbered
    return row_id(line), Answer(error=str(locate(InputError(ended.cause), file, number, line)))


def _answer_row(
    file: str, options: Options, check: bool, profiled: bool, numbered: tuple[int, str]
) -> tuple[Any, Answer]:
    number, line = numbered
    settings = _settings(options)
    result = attempt(lambda text: answer(parse_row(text, settings.rules.declared), settings, check, profiled), line)
    if isinstance(result, InputError):
        line = line.encode(errors="replace").decode()
        result = Answer(error=str(locate(result, file, number, line)))
    return row_id(line), result
