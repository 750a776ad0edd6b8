"""The JSON of egraph-serialize, which egg and egglog write: to and from a numbered `Graph`."""

import json
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Real
from typing import Any

import msgspec

from eqsat.extract.graph import ExtractionError, Graph, Node

# Sums of costs must not overflow. Some writers put the largest float for "never choose this".
_LARGEST_COST = 1e200
_MOST_NAMES_SHOWN = 8


class ENode(msgspec.Struct, frozen=True, gc=False):
    """A node as the file has it. Its children name nodes, each standing for its class. No cost means infinite."""

    eclass: str
    op: str = ""
    children: tuple[str, ...] = ()
    cost: float | None = 1.0
    subsumed: bool = False


class EGraph(msgspec.Struct, frozen=True):
    nodes: dict[str, ENode]
    root_eclasses: list[str] = []
    class_data: dict[str, dict[str, Any]] = {}


def parse(source: str | Mapping[str, Any]) -> EGraph:
    """From JSON text, or from what it decodes to."""
    if isinstance(source, str):
        try:
            return msgspec.json.decode(source, type=EGraph)
        except (msgspec.DecodeError, RecursionError):
            return _checked(_decoded(source))  # slower, but can say where the fault is
    return _checked(source)


def numbered(
    egraph: EGraph, roots: Iterable[str], cost: Callable[[ENode], float] | None = None
) -> tuple[Graph, list[str]]:
    """The graph, with its nodes in the same order, and the name of each class."""
    classes: dict[str, int] = {}
    class_of = {name: classes.setdefault(node.eclass, len(classes)) for name, node in egraph.nodes.items()}
    nodes = []
    for name, node in egraph.nodes.items():
        try:
            children = tuple(map(class_of.__getitem__, node.children))
        except KeyError as error:
            hint = ": children name nodes, not classes" if error.args[0] in classes else ""
            raise ExtractionError(f"node {name!r} has the child {error.args[0]!r}, which is not a node{hint}") from None
        price = None if node.subsumed or node.cost is None else cost(node) if cost else node.cost
        if type(price) is not float or not abs(price) < _LARGEST_COST:
            price = _checked_cost(name, price)
        nodes.append(Node(classes[node.eclass], price, children))
    return Graph(nodes, [classes[eclass] for eclass in _root_classes(egraph, roots, classes)]), list(classes)


def to_json(graph: Graph, labels: Sequence[str]) -> str:
    """`graph` as egraph-serialize JSON, a node to a line. `labels` has the text of each node's operation."""
    names = [f"{node.eclass}.{index}" for index, node in enumerate(graph.nodes)]
    first = {node.eclass: name for node, name in zip(reversed(graph.nodes), reversed(names))}
    lines = []
    for name, label, node in zip(names, labels, graph.nodes, strict=True):
        if missing := [child for child in node.children if child not in first]:
            raise ExtractionError(f"node {name!r} has the child {missing[0]}, a class with no nodes")
        fields = {
            "op": label,
            "children": [first[child] for child in node.children],
            "eclass": str(node.eclass),
            "cost": node.cost if node.cost < math.inf else None,
        }
        lines.append(f'    "{name}": {json.dumps(fields)}')
    nodes, roots = ",\n".join(lines), json.dumps([str(root) for root in graph.roots])
    return f'{{\n  "nodes": {{\n{nodes}\n  }},\n  "root_eclasses": {roots}\n}}\n'


def _decoded(text: str) -> object:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        cause = f"line {error.lineno}, column {error.colno}: not valid JSON: {error.msg}"
        raise ExtractionError(cause if text.strip() else "it is empty") from None
    except (RecursionError, ValueError):
        raise ExtractionError("the JSON is nested too deeply or has too long a number") from None


def _checked(document: object) -> EGraph:
    if not isinstance(document, Mapping) or not isinstance(nodes := document.get("nodes"), Mapping):
        raise ExtractionError('expected an egraph-serialize object, with an object of nodes under "nodes"')
    try:
        return msgspec.convert(document, EGraph)
    except (msgspec.ValidationError, UnicodeError) as error:
        cause = str(error)
    for name, node in nodes.items():
        try:
            msgspec.convert(node, ENode)
        except (msgspec.ValidationError, UnicodeError) as error:
            raise ExtractionError(f"node {name!r}: {error}") from None
    raise ExtractionError(cause)


def _checked_cost(name: str, cost: object) -> float:
    if cost is None:
        return math.inf
    if not isinstance(cost, (float, Real)) or cost != cost or cost < -_LARGEST_COST:
        raise ExtractionError(f"node {name!r} has the cost {cost!r}: expected a number above {-_LARGEST_COST}")
    return float(cost) if cost < _LARGEST_COST else math.inf


def _root_classes(egraph: EGraph, wanted: Iterable[str], classes: Mapping[str, int]) -> list[str]:
    """The file's roots, or the `wanted` ones: each a class, a node, or the name of an egglog `let`."""
    lets = {
        name.strip().removeprefix("$"): eclass
        for eclass, data in egraph.class_data.items()
        for name in str(data.get("let") or "").split(",")
        if name and eclass in classes
    }

    def find(name: str) -> str | None:
        if name in classes:
            return name
        return egraph.nodes[name].eclass if name in egraph.nodes else lets.get(name.removeprefix("$"))

    roots = [(name, find(name)) for name in wanted] or [(name, name) for name in egraph.root_eclasses]
    known = f", such as {', '.join(map(repr, list(lets or classes)[:_MOST_NAMES_SHOWN]))}" if classes else ""
    if not roots:
        raise ExtractionError(f'"root_eclasses" is missing or empty: name a root to extract{known}')
    for name, eclass in roots:
        if eclass not in classes:
            raise ExtractionError(f"the root {name!r} is not a class of this e-graph: name one that is{known}")
    return [eclass for _, eclass in roots if eclass is not None]
