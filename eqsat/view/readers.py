"""The rounds of either engine's e-graph, read as classes of nodes."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

from eqsat.explain.recording import Recording
from eqsat.explain.steps import Drafter
from eqsat.ir.ops import OPS, commutes
from eqsat.ir.types import Type
from eqsat.ir.values import Value
from eqsat.saturate.engine.classes import Classes
from eqsat.saturate.plain.engine import PlainRun
from eqsat.saturate.plain.nodes import Node, Snapshot, filled, head_of
from eqsat.saturate.selection.extraction import Extraction, Outcome
from eqsat.saturate.terms.ring import Term, below, by_number, lightness
from eqsat.saturate.trace import Run

Class = Any  # a leader, or one of egglog's numbers
Name = Callable[[Class, Type], Value]  # what is to stand for a class


@dataclass(frozen=True)
class Form:
    """A node. A lone variable or constant is written into it, and is not among the `operands`."""

    operands: Sequence[Class]
    value: Callable[[Name], Value]
    extracted: bool
    new: bool  # no node of the round before has become this one


@dataclass(frozen=True)
class State:
    """An e-graph after one round."""

    roots: Sequence[Class]
    classes: Sequence[Class]  # less the lone variables and constants
    forms: Callable[[Class], Sequence[Form]]  # the extracted ones first
    heir: Callable[[Class], Class]  # of a class of the round before
    smallest: Callable[[Class], Value]  # of the values that a class holds


def states(recording: Recording, run: Run | PlainRun) -> list[State]:
    rounds: list[Any] = [classes for _, classes in run.rounds]
    read: Any = partial(_of_egglog, run) if isinstance(run, PlainRun) else _Reader(recording, run).state
    return list(map(read, rounds, [None, *rounds], recording.history(run)))


def _of_egglog(run: PlainRun, classes: Snapshot, earlier: Snapshot | None, outcome: Outcome) -> State:
    results = [outcome.chosen[value] for value in run.written]
    homes, members = classes.classes_of(results), classes.members
    extracted = {(head_of(value), tuple(homes[arg] for arg in value.args)) for value in homes}
    lone = {at: nodes[0][0] for at, nodes in members.items() if len(nodes) == 1 and not nodes[0][1]}
    heirs = _heirs(earlier or classes, classes)
    old = {(head, tuple(map(heirs.get, children))) for head, children in (earlier or classes).nodes}

    def value(node: Node, name: Name) -> Value:
        head, children = node
        return filled(head, [lone.get(at) or name(at, blank.type) for at, blank in zip(children, head.args)])

    def forms(eclass: int) -> list[Form]:
        return [
            Form([at for at in node[1] if at not in lone], partial(value, node), node in extracted, node not in old)
            for node in sorted(members[eclass], key=lambda node: node not in extracted)
        ]

    @cache
    def smallest() -> dict[int, Value]:
        found = dict[int, Value]()
        while ready := {
            at: filled(head, map(found.__getitem__, children))
            for (head, children), at in classes.nodes.items()
            if at not in found and all(child in found for child in children)
        }:
            found |= ready
        return found

    boxed = [at for at in members if at not in lone]
    return State([homes[each] for each in results], boxed, forms, heirs.get, lambda at: smallest()[at])


def _heirs(earlier: Snapshot, later: Snapshot) -> Mapping[int, int]:
    """A class that has lost its number is found again by one of its nodes."""
    heirs = {at: at for at in earlier.members if at in later.members}
    for _ in earlier.members:
        lost = [(node, at) for node, at in earlier.nodes.items() if at not in heirs]
        for (head, children), at in lost:
            if (heir := later.nodes.get((head, tuple(heirs.get(child, -1) for child in children)))) is not None:
                heirs[at] = heir
        if not any(at in heirs for _, at in lost):
            break
    return heirs


class _Reader:
    """Of the default engine, in which a whole sum is one node."""

    def __init__(self, recording: Recording, run: Run) -> None:
        self.run, self.terms = run, run.classes.terms
        self.drafter = Drafter(self.terms, (), recording.settings.costs)
        self.inputs = [self.terms.read(value) for value in run.written]
        linked = [end for link in recording.trace.links if link.journal is run.journal for end in link[:2]]
        members = [term for _, classes in run.rounds for terms in classes.members.values() for term in terms]
        self.every = sorted(below([*self.inputs, *linked, *members]), key=by_number)

    def state(self, classes: Classes, earlier: Classes | None, extraction: Extraction) -> State:
        roots = list(map(classes.find, self.inputs))
        extracted = self._extracted(classes, extraction, roots)
        # These include the terms that had been rebuilt by then, as the input often has.
        known = (term for term in self.every if earlier and earlier.find(term) in earlier.members)
        old = {self._shape(term, map(classes.find, term.args)) for term in known}

        def forms(leader: Term) -> list[Form]:
            members = sorted(classes.members.get(leader, ()), key=lightness)
            held = [(term, list(map(classes.find, term.args))) for term in members]
            new = {self._shape(*each) for each in held} - old if earlier else set()
            chosen, found = extracted.get(leader, []), dict[Hashable, Form]()
            for position, (term, homes) in enumerate(chosen + held):
                shape, operands = self._shape(term, homes), [home for arg, home in zip(term.args, homes) if arg.args]
                value = partial(self._value, term, homes)
                found.setdefault(shape, Form(operands, value, position < len(chosen), shape in new))
            return list(found.values())

        leaders = dict.fromkeys([*sorted(classes.members, key=by_number), *extracted])
        boxed = [leader for leader in leaders if leader.args or len(classes.members.get(leader, ())) > 1]
        return State(roots, boxed, forms, classes.find, self.drafter.build)

    def _shape(self, term: Term, homes: Iterable[Term]) -> Hashable:
        """What two terms share if they are one node: the same operation on the same classes."""
        if not term.args:
            return term
        if term.op == "sum":
            parts = sorted((home.number, factor) for home, (_, factor) in zip(homes, term.parts))
            return term.op, term.type, term.constant, *parts
        numbers = [home.number for home in homes]
        return (
            term.op,
            term.type,
            *(sorted(numbers) if term.op in OPS and commutes(term.op, term.args[0].type.kind) else numbers),
        )

    def _value(self, term: Term, homes: Sequence[Term], name: Name) -> Value:
        names = [self.terms.leaf(name(home, arg.type)) if arg.args else arg for arg, home in zip(term.args, homes)]
        return self.drafter.build(self.terms.with_args(term, names))

    def _extracted(
        self, classes: Classes, extraction: Extraction, roots: Sequence[Term]
    ) -> dict[Term, list[tuple[Term, list[Term]]]]:
        """The result's terms by class, parents first, with their operands' classes.

        Not all are members, since the search for cheap sums makes forms of its own.
        """
        sites = {form: site for site, form in extraction.builder.chosen.items()}
        results = [self.terms.read(extraction.chosen[value]) for value in self.run.written]
        homes = dict(zip(results, roots))
        for term in sorted(below(results), key=by_number):
            if term not in homes:
                over_leaders = self.terms.with_args(term, [homes[arg] for arg in term.args])
                leaders = (classes.find(sites.get(each, each)) for each in (term, over_leaders))
                homes[term] = next((leader for leader in leaders if leader in classes.members), term)
        found: dict[Term, list[tuple[Term, list[Term]]]] = {root: [] for root in roots}
        for term in below(results):
            found.setdefault(homes[term], []).append((term, [homes[arg] for arg in term.args]))
        return found
