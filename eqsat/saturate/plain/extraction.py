"""From egglog's classes to the cheapest values in them."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property, lru_cache

from eqsat.ir.declared import declared_in
from eqsat.ir.ranges import Empty, Range
from eqsat.ir.types import INDEX
from eqsat.ir.values import Value, postorder, rebuild
from eqsat.saturate.analysis.facts import Facts
from eqsat.saturate.engine.classes import Classes
from eqsat.saturate.plain.analyses import Analyses, Fixpoint
from eqsat.saturate.plain.nodes import Node, Snapshot, filled, head_of
from eqsat.saturate.plain.task import Task
from eqsat.saturate.selection.builder import needs_whole_operands
from eqsat.saturate.selection.choose import PricedGraph
from eqsat.saturate.selection.extraction import Outcome, lowered
from eqsat.saturate.selection.overflow import Fitting
from eqsat.saturate.selection.prices import FORBIDDEN, Prices

_MOST_KNOWN = 1000  # of the values computed earlier, the latest are looked for in the e-graph


class Extractor:
    """An `index` has no bounds in the e-graph. An operand that may not wrap must fit 64 bits, or be the input's own."""

    def __init__(self, task: Task, snapshot: Snapshot) -> None:
        self._task, self._snapshot = task, snapshot
        self._written = snapshot.classes_of(task.written)
        self._had = set(self._written.values())
        self.priced = PricedGraph(task.costs)
        self._indices = self._add_nodes()
        self.roots = [self.priced.number(self._written[root]) for root in task.written]

    def best(self) -> Outcome:
        """What was written wins ties."""
        task, number = self._task, self.priced.number
        start: dict[int, int] = {}
        for value, eclass in self._written.items():
            node = head_of(value), tuple(self._written[arg] for arg in value.args)
            start.setdefault(number(eclass), self._indices.get((value, ()), self._indices[node]))
        built, _ = self.priced.best(self.roots, [start], task.effort.extractor)
        chosen = {value: built[number(at)] for value, at in self._written.items() if number(at) in built}

        done: dict[Value, Value] = {}
        old = [rebuild(value, done, lowered) for value in task.written]
        new = [rebuild(chosen[value], done, lowered) for value in task.written]
        prices = Prices(task.costs, task.weights, task.available)
        prices.add_all(old + new)
        before, after = prices.total(old), prices.total(new)
        if after > before or not self._stays_within_64_bits(chosen):
            after, chosen, new = before, {value: value for value in self._written}, old
        return Outcome(new, [(value, done[its]) for value, its in chosen.items() if its in done], before, after, chosen)

    def _add_nodes(self) -> dict[Node, int]:
        task, nodes, priced = self._task, self._snapshot.nodes, self.priced
        constants: dict[int, Value] = {}
        for (head, _), eclass in nodes.items():
            if head.op == "const" and constants.setdefault(eclass, head) is not head:
                raise Empty
        weights: dict[int, int] = {}
        indices: dict[Node, int] = {}
        if task.weights and not task.costs.tree_size:
            weigh = Fixpoint[int](lambda head, operands: max(operands, default=task.weights.get(head, 1)), min)
            weights = weigh.over(self._snapshot)
        for node, eclass in nodes.items():
            head, children = node
            value = _with_constants(head, *map(constants.get, children))
            weight = max([weights[child] for child in children], default=1) if weights else 1
            surcharge = int(eclass in constants and head.op != "const")  # even a variable is worse
            if needs_whole_operands(head) and not all(map(self._may_fit, children, head.args)):
                surcharge += FORBIDDEN
            operands = [priced.number(child) for child in children]
            indices[node] = priced.add(priced.number(eclass), value, operands, weight, surcharge)
        known = [] if task.costs.tree_size else list(task.available)[-_MOST_KNOWN:]
        for value, eclass in self._snapshot.classes_of(known).items():
            if value.args and value in task.available:
                indices[value, ()] = priced.add(priced.number(eclass), value, [], 0, int(eclass in constants))
        return indices

    @cached_property
    def _ranges(self) -> dict[int, Range]:
        """Whether or not the rules had them."""
        analyses = Analyses(self._task.given, replace(self._task.selection, ranges=True))
        analyses.update(self._snapshot)
        return analyses.ranges.facts

    def _fits(self, eclass: int) -> bool:
        return INDEX.min <= self._ranges[eclass].lo and self._ranges[eclass].hi <= INDEX.max

    def _may_fit(self, eclass: int, blank: Value) -> bool:
        return blank.type is not INDEX or eclass in self._had or self._fits(eclass)

    def _stays_within_64_bits(self, chosen: Mapping[Value, Value]) -> bool:
        """What the input computes only in an arm is known to fit only there."""
        task = self._task
        results = [chosen[root] for root in task.written]
        if results == list(task.written):
            return True
        homes = self._snapshot.classes_of(results)
        users = filter(needs_whole_operands, postorder(results, task.available))
        doubtful = [arg for user in users for arg in user.args if arg.type is INDEX and not self._fits(homes[arg])]
        if not (doubtful or declared_in(results)):
            return True
        read = task.facts.terms.read
        classes = Classes(Facts(task.facts.terms, task.facts))
        for old, new in chosen.items():
            if not old.type.is_float:
                classes.merge(read(old), read(new))
        fitting = Fitting(task.written, classes)
        return all(fitting.somewhere(read(operand)) for operand in doubtful) and fitting.throughout(results)


@lru_cache(maxsize=1 << 12)
def _with_constants(head: Value, *constants: Value | None) -> Value:
    """A price depends on which operands are constants."""
    return filled(head, [constant or blank for constant, blank in zip(constants, head.args)])
