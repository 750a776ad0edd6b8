"""Many proofs, shared among processes."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from multiprocessing import get_context
from operator import call

from eqsat.rules.prover.analyses import prove_analysis
from eqsat.rules.prover.proofs import prove_rule
from eqsat.rules.prover.verdict import Verdict
from eqsat.rules.syntax import Rule, parse_rules

_TASKS_PER_PROCESS = 8  # with fewer, starting a process costs more than it saves


def prove_all(rules: Iterable[Rule], analyses: Iterable[str] = (), jobs: int = 1) -> Iterator[list[Verdict]]:
    """The verdicts on each rule and then on each analysis, in order. They do not depend on `jobs`."""
    tasks: list[Callable[[], list[Verdict]]] = [
        *(partial(_prove_at, rule.source.text, rule.source.file, rule.group, rule.span) for rule in rules),
        *(partial(_prove_analysis, name) for name in analyses),
    ]
    processes = min(jobs, len(tasks) // _TASKS_PER_PROCESS)
    if processes < 2:
        yield from map(call, tasks)
        return
    pool = ProcessPoolExecutor(processes, get_context("spawn"))
    try:
        yield from pool.map(call, tasks)
    finally:
        pool.shutdown(cancel_futures=True)


def _prove_at(text: str, file: str, group: str, span: tuple[int, int]) -> list[Verdict]:
    """A rule travels as text, since its types and values are known by their identity."""
    return prove_rule(next(rule for rule in _parsed(text, file, group) if rule.span == span))


def _prove_analysis(name: str) -> list[Verdict]:
    return [prove_analysis(name)]


_parsed = cache(parse_rules)
