"""Steps for the plain engine. Its log is replayed as equations between terms, under a congruence closure."""

from collections import defaultdict
from collections.abc import Iterator
from heapq import heappop, heappush
from itertools import count
from typing import NamedTuple

from eqsat.explain.steps import Draft, as_conditions
from eqsat.ir.ops import BOUNDS
from eqsat.ir.values import Value, conjuncts, postorder, rebuild, substitute
from eqsat.rules.bounds import promise
from eqsat.saturate.plain.analyses import Fold
from eqsat.saturate.plain.engine import PlainRun
from eqsat.saturate.plain.nodes import filled, head_of
from eqsat.saturate.plain.saturation import Applied
from eqsat.saturate.selection.extraction import lowered

State = tuple[Draft, Value]  # a step, and the whole value after it

_MOST_STEPS = 2000  # for one value. A shared part is rewritten at each use, which can be exponentially often
_DEEPEST = 150  # levels of operands, which keeps within Python's recursion


class _Edge(NamedTuple):
    end: Value
    merge: Applied | Fold | None  # with none, the operands are equal
    backward: bool
    time: int


class Replay:
    def __init__(self, run: PlainRun) -> None:
        self._run = run
        self._leaders: dict[Value, Value] = {}
        self._users: dict[Value, list[Value]] = defaultdict(list)
        self._nodes: dict[tuple[Value, ...], Value] = {}
        self._edges: dict[Value, list[_Edge]] = defaultdict(list)
        self._clock = count()
        self._chains: dict[tuple[Value, Value], list[State]] = {}
        self._add(*run.written)
        for merge in run.log.merges:
            self._add(*(sides := _sides(merge)))
            self._merge([(*sides, merge)])
        self._add(*run.extraction.chosen.values())

    def states(self, written: Value) -> list[State]:
        """From a value to what it became. An offset is shown as the sum that it stands for, so that is no step."""
        states = self._chain(written, self._run.extraction.chosen[written], next(self._clock), 0)
        done: dict[Value, Value] = {}
        return [
            (step, whole)
            for step, whole in states
            if len({rebuild(v, done, lowered) for v in (step.left, step.right)}) > 1
        ]

    def _find(self, value: Value) -> Value:
        leaders = self._leaders
        while leaders[value] is not value:
            leaders[value] = leaders[leaders[value]]
            value = leaders[value]
        return value

    def _add(self, *roots: Value) -> None:
        for value in postorder(roots, self._leaders):
            self._leaders[value] = value
            for arg in value.args:
                self._users[self._find(arg)].append(value)
            self._merge(list(self._congruent(value)))

    def _congruent(self, value: Value) -> Iterator[tuple[Value, Value, None]]:
        other = self._nodes.setdefault((head_of(value), *map(self._find, value.args)), value)
        if self._find(other) is not self._find(value):
            yield value, other, None

    def _merge(self, pending: list[tuple[Value, Value, Applied | Fold | None]]) -> None:
        """An equation that is not news is kept all the same, since it may be a short cut."""
        for left, right, merge in pending:
            time = next(self._clock)
            self._edges[left].append(_Edge(right, merge, False, time))
            self._edges[right].append(_Edge(left, merge, True, time))
            less, more = sorted(map(self._find, (left, right)), key=lambda leader: len(self._users[leader]))
            if less is not more:
                self._leaders[less] = more
                self._users[more] += (users := self._users.pop(less))
                pending += [pair for user in users for pair in self._congruent(user)]

    def _path(self, start: Value, end: Value, before: int) -> list[tuple[Value, _Edge]] | None:
        """A short one. That operands are equal counts only if it was found `before`, so that no proof needs itself."""
        order, came = count(), dict[Value, tuple[Value, _Edge] | None]()
        queue: list[tuple[int, int, Value, tuple[Value, _Edge] | None]] = [(0, next(order), start, None)]
        while queue and end not in came:
            length, _, value, link = heappop(queue)
            if came.setdefault(value, link) is not link:
                continue
            for edge in self._edges[value]:
                if edge.end not in came and (edge.merge is not None or edge.time < before):
                    # A rule reads best forward, and equal operands take a few steps as a rule.
                    longer = length + (6 if edge.merge is None else 2 + edge.backward)
                    heappush(queue, (longer, next(order), edge.end, (value, edge)))
        if end not in came:
            return None
        path = []
        while (link := came[end]) is not None:
            path.append(link)
            end = link[0]
        return path[::-1]

    def _chain(self, start: Value, end: Value, before: int, depth: int) -> list[State]:
        if (start, end) not in self._chains:
            path = self._path(start, end, before) if depth < _DEEPEST else None
            states = _without_detours(start, [state for link in path or () for state in self._states(*link, depth)])
            is_told = path is not None and len(states) <= _MOST_STEPS
            self._chains[start, end] = states if is_told or start is end else [(Draft("e-graph", start, end), end)]
        return self._chains[start, end]

    def _states(self, start: Value, edge: _Edge, depth: int) -> Iterator[State]:
        if edge.merge is not None:
            yield _draft(edge.merge, start, edge.end, edge.backward), edge.end
            return
        operands, pairs = list(start.args), list(zip(start.args, edge.end.args))
        for pair in dict.fromkeys(pairs):
            for step, operand in self._chain(*pair, edge.time, depth + 1):
                operands = [operand if its == pair else old for old, its in zip(operands, pairs)]
                yield step, filled(start, operands)


def _without_detours(start: Value, states: list[State]) -> list[State]:
    last = {whole: at for at, (_, whole) in enumerate(states)}
    kept, at = [], last.get(start, -1) + 1
    while at < len(states):
        kept.append(states[at])
        at = last[states[at][1]] + 1
    return kept


def _sides(merge: Applied | Fold) -> tuple[Value, Value]:
    if isinstance(merge, Fold):
        return merge.term, merge.constant
    instance, bound = merge.rule.instance, merge.bound
    matched = bound if instance.triggered else {name: term for name, term in bound.items() if not name.args}
    return substitute(instance.left, matched), substitute(instance.result, bound)


def _draft(merge: Applied | Fold, left: Value, right: Value, backward: bool) -> Draft:
    ranges = [fact for term, bounds in merge.ranges.items() for fact in as_conditions(term, bounds)]
    if isinstance(merge, Fold):
        if merge.term in merge.ranges:
            return Draft("known", left, right, backward=backward)
        return Draft("range" if merge.ranges else "constants", left, right, ranges, backward=backward)
    instance, bound = merge.rule.instance, merge.bound
    names = {name: term for name, term in bound.items() if not name.args or name.op in BOUNDS}
    facts = [substitute(test, names) for test in conjuncts(instance.guard)]
    for name in postorder([instance.guard, instance.right]):
        if name.op in BOUNDS:
            facts.append(promise(name.op, bound[name], bound[name.args[0]]))
    facts = list(dict.fromkeys([*facts, *ranges]))
    return Draft(instance.rule.name, left, right, facts, rule=instance.rule, backward=backward != instance.backward)
