"""The way from an expression to a cheaper one."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

from eqsat.ir.ranges import Empty
from eqsat.ir.source import InputError
from eqsat.ir.values import Value, postorder
from eqsat.lang.rows import Declaration, Problem, parse_problem
from eqsat.options import Options
from eqsat.saturate.added import never_dearer
from eqsat.saturate.scope import Scope
from eqsat.saturate.settings import SampledError, Settings
from eqsat.system.collector import collector_paused


class Simplified(str):
    """The text of a result."""

    axioms: tuple[str, ...] = ()  # those that it rests on
    error: SampledError | None = None  # before and after, if the objective is accuracy


@collector_paused()
def solve(problem: Problem, settings: Settings) -> Value:
    """The cheapest value found that equals the problem's wherever its facts hold."""
    if settings.accuracy is not None:
        from eqsat.accuracy.improve import accurate_value

        accurate = replace(problem, value=accurate_value(problem.value, problem.facts, settings))
        return _solve(accurate, replace(settings, mode="strict"))
    return never_dearer(settings, lambda each: _solve(problem, each), lambda value: settings.costs.total([value]))


def _solve(problem: Problem, settings: Settings) -> Value:
    with _scope_of(problem, settings) as scope:
        exact = scope.simplify([problem.value])
    if not any(value.type.is_float for value in postorder(exact)):
        return exact[0]
    from eqsat.approximate.relax import relax_value  # index arithmetic starts faster without it

    return relax_value(exact[0], problem.facts, settings)


def egglog_program(problem: Problem, settings: Settings) -> str:
    """The problem and the rules of `settings`, which are the plain engine's, for egglog to run by itself."""
    from eqsat.saturate.plain.program import program

    with _scope_of(problem, settings) as scope:
        return program(scope.task([problem.value], settings.mode))


@contextmanager
def _scope_of(problem: Problem, settings: Settings) -> Iterator[Scope]:
    try:
        yield Scope.outermost(settings).given(problem.facts)
    except Empty:
        raise InputError("the bounds and `assume` contradict one another") from None


def simplify(
    expr: str,
    variables: Mapping[str, Declaration] | None = None,
    /,
    *,
    assume: str | None = None,
    options: Options | None = None,
    **more: Declaration,
) -> Simplified:
    """Simplify an expression.

    Declare each variable by keyword or in a mapping, with inclusive bounds or a type's name:
    `simplify("i * 4 + j < 64", i=(0, 15), j=(0, 3))`. One that is not declared is an `index` without bounds.
    """
    settings = (options or Options()).settings()
    problem = parse_problem(expr, {**(variables or {}), **more}, assume, declared=settings.rules.declared)
    text = Simplified(problem.show(solve(problem, settings)))
    text.axioms, text.error = tuple(settings.axioms), next(iter(settings.errors), None)
    return text
