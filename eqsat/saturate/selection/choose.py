"""The final choice among what was written, what the search found, and the other members of their classes."""

from collections.abc import Hashable, Iterable, Sequence

from eqsat.extract.fast import extract_fast
from eqsat.extract.graph import Graph, Node, dag_cost, needed
from eqsat.extract.tree import run_tree
from eqsat.ir.cost import CostTable, quotient_key
from eqsat.ir.types import BOOL, INDEX
from eqsat.ir.values import Value, make, postorder
from eqsat.saturate.effort import Extractor
from eqsat.saturate.engine.classes import Classes
from eqsat.saturate.selection.builder import Builder
from eqsat.saturate.selection.prices import FORBIDDEN
from eqsat.saturate.terms.ring import Term


class PricedGraph:
    """An e-graph of values, priced for `extract`. A quotient is a class of its own, which a remainder shares."""

    def __init__(self, costs: CostTable) -> None:
        self.costs = costs
        self.nodes: list[Node] = []
        self.values: list[Value | None] = []
        self._numbers: dict[Hashable, int] = {}

    def number(self, key: Hashable) -> int:
        """Of the class that the key stands for."""
        return self._numbers.setdefault(key, len(self._numbers))

    def add(self, eclass: int, value: Value, children: list[int], weight: int, surcharge: int) -> int:
        """Add a node for the value's last operation, or with no `children` for all of it, and return its index."""
        cost = surcharge
        if children:
            (_, own), *quotient = self.costs.work(value)
            cost += own * weight
            for _, price in quotient:
                key = quotient_key(value.op, tuple(children))
                if key not in self._numbers:
                    self._append(Node(self.number(key), price * weight, ()), None)
                children = [*children, self.number(key)]
        return self._append(Node(eclass, cost, tuple(children)), value)

    def graph(self, roots: Sequence[int]) -> Graph:
        return Graph(self.nodes, roots)

    def best(
        self, roots: Sequence[int], starts: Iterable[dict[int, int]], extractor: Extractor
    ) -> tuple[dict[int, Value], dict[Value, Value]]:
        """The value of each class that the roots need, and the node that it was built from. The `starts` win ties."""
        graph = self.graph(roots)
        quotients = {node.eclass: number for number, node in enumerate(self.nodes) if self.values[number] is None}
        start = min((choices | quotients for choices in starts), key=lambda choices: dag_cost(graph, choices))
        if extractor == "exact":
            from eqsat.extract.exact import extract_exact

            choices = extract_exact(graph, start)
        elif extractor == "tree":
            choices = run_tree(graph).unless_interrupted()
        else:
            choices = extract_fast(graph, start)
        built: dict[int, Value] = {}
        origins: dict[Value, Value] = {}
        for eclass, number in needed(graph, choices).items():
            if (value := self.values[number]) is not None:
                args = tuple(built[child] for child in self.nodes[number].children[: len(value.args)])
                built[eclass] = make(value.op, value.type, args) if args else value
                origins[built[eclass]] = value
        return built, origins

    def _append(self, node: Node, value: Value | None) -> int:
        self.nodes.append(node)
        self.values.append(value)
        return len(self.nodes) - 1


class Choices:
    """The default engine's classes as a priced graph."""

    def __init__(
        self, classes: Classes, builder: Builder, written: Sequence[Value], found: Sequence[Value], whole: bool = False
    ) -> None:
        """Unless `whole`, the members of `index` classes are left out: the search has weighed them already."""
        self.classes, self.prices = classes, builder.prices
        self._priced = PricedGraph(builder.prices.costs)
        self._number, self.values = self._priced.number, self._priced.values
        self._added: dict[tuple[int, Value], int] = {}
        others = self._other_members(builder, [classes.terms.read(value) for value in written], whole)
        self._homes = {value: self._number(classes.find(term)) for term, value in builder.values.items()}
        self._written = postorder(written)
        for value in self._written:
            self._homes[value] = self._number(classes.find(classes.terms.read(value)))
        self._constant = {home for value, home in self._homes.items() if value.op == "const"}
        self.roots = [self._homes[value] for value in written]
        self._starts = [self._add_terms(written), self._add_terms(found)]
        for leader, value in others:
            for inner in postorder(value.args, enter=lambda inner: (self._home(inner), inner) not in self._added):
                self._add(self._home(inner), inner)
            self._add(self._number(leader), value)
        self.graph = self._priced.graph(self.roots)

    def best(self, extractor: Extractor) -> tuple[dict[Value, Value], dict[Value, Value]]:
        """What each written value becomes, if it is still needed, and the node that each new value was built from.

        What was written wins ties.
        """
        built, origins = self._priced.best(self.roots, self._starts, extractor)
        homes = self._homes
        return {value: built[homes[value]] for value in self._written if homes[value] in built}, origins

    def _other_members(self, builder: Builder, roots: list[Term], whole: bool) -> list[tuple[Term, Value]]:
        classes = self.classes
        queue = list(dict.fromkeys([*map(classes.find, roots), *map(classes.find, builder.values)]))
        seen, others = set(queue), []
        whole |= not classes.terms.ring
        for leader in queue:
            members = classes.members.get(leader, []) if whole or leader.type is not INDEX else []
            if leader.type is BOOL:
                members = members + classes.former.get(leader, [])
            for member in members:
                others.append((leader, builder.build_node(member)))
                queue += [arg for arg in member.args if arg not in seen]
                seen.update(member.args)
        return others

    def _home(self, value: Value) -> int:
        return self._homes[value] if value in self._homes else self._number(value)

    def _add_terms(self, roots: Sequence[Value]) -> dict[int, int]:
        """Add the values, and return the choices that give them. The first in a class cannot need a later one."""
        choices: dict[int, int] = {}
        placed = [(self._home(value), value) for value in postorder(roots)]
        for eclass, value in [*placed, *zip(self.roots, roots)]:
            choices.setdefault(eclass, self._add(eclass, value))
        return choices

    def _add(self, eclass: int, value: Value) -> int:
        if (eclass, value) not in self._added:
            prices = self.prices
            children = [] if value in prices.available else [self._home(arg) for arg in value.args]
            surcharge = int(eclass in self._constant and value.op != "const")  # even a variable is worse
            surcharge += FORBIDDEN * prices.is_forbidden(value)
            self._added[eclass, value] = self._priced.add(eclass, value, children, prices.weights[value], surcharge)
        return self._added[eclass, value]
