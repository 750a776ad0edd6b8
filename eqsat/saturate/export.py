"""Saturated e-graphs, kept for other extractors to try."""

from collections.abc import Sequence

from eqsat.extract.graph import Graph, Node
from eqsat.ir.ops import name_of_op
from eqsat.ir.text import show
from eqsat.ir.values import Value


class EGraphs:
    """Each place in a program is saturated apart from the others. Here their e-graphs stand side by side, as one."""

    def __init__(self) -> None:
        self._nodes: list[Node] = []
        self._roots: list[int] = []
        self._labels: list[str] = []
        self._classes = 0

    def add(self, graph: Graph, values: Sequence[Value | None]) -> None:
        """A node with no value is a quotient, which a division and its remainder share."""
        first = self._classes
        for node, value in zip(graph.nodes, values):
            self._nodes.append(Node(first + node.eclass, node.cost, tuple(first + child for child in node.children)))
            self._labels.append("quotient" if value is None else _label(value, bool(node.children)))
            self._classes = max(self._classes, first + node.eclass + 1)
        self._roots += [first + root for root in graph.roots]

    def json(self) -> str:
        """In the format of egraph-serialize, which `eqsat extract` reads."""
        from eqsat.extract.serialized import to_json

        return to_json(Graph(self._nodes, self._roots), self._labels)


def _label(value: Value, has_children: bool) -> str:
    if not value.args:
        return show(value)
    return f"{name_of_op(value.op)}.{value.type}" if has_children else "computed earlier"
