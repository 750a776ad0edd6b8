"""Which nodes of a graph that was read are still there, once its kernel has been optimized."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from eqsat.ir.kernel import Buffer, Effect, Kernel
from eqsat.ir.lanes import LaneMap, Shape, shape_of
from eqsat.ir.ops import DECLARED
from eqsat.ir.source import Place
from eqsat.ir.values import Value
from eqsat.lang import graph_nodes as nodes
from eqsat.lang.graph_foreign import Foreign
from eqsat.lang.graph_nodes import AnyNode, Id


@dataclass(frozen=True)
class Original:
    """A graph as it was read. It is the `source` of its kernel's lineage."""

    graph: nodes.Graph | None = None
    foreign: Foreign = field(default_factory=Foreign)
    at: Mapping[Place, AnyNode] = field(default_factory=dict)  # every node, in order
    values: Mapping[Id, tuple[Value, Shape]] = field(default_factory=dict)
    parts: Mapping[tuple[Id | None, type], AnyNode] = field(default_factory=dict)  # an `else`, `do` or `end`, by opener
    params: Mapping[str, nodes.Param] = field(default_factory=dict)  # by their names in the kernel
    outputs: Mapping[Buffer, Shape] = field(default_factory=dict)  # by the parameter to which each is stored


def original_of(kernel: Kernel) -> Original:
    """For a kernel that came from no graph, one with nothing in it."""
    return kernel.lineage.source if kernel.lineage and isinstance(kernel.lineage.source, Original) else Original()


class Identities:
    """Gives each new node the id and the metadata of the old one that it is. No other has an id that was in use."""

    def __init__(self, kernel: Kernel, lanes: LaneMap) -> None:
        self.original = original = original_of(kernel)
        became = kernel.lineage.became if kernel.lineage else {}
        self._map: dict[Id, Id] = {}
        self._given: set[int] = set()  # the old nodes whose ids have been given, by identity
        self._fresh = _unused({node.id for node in original.at.values() if node.id is not None})
        self._ancestors: dict[Value, list[tuple[AnyNode, Value]]] = defaultdict(list)
        self._lost: dict[str | None, list[AnyNode]] = defaultdict(
            list
        )  # opaque ones of which nothing is known, by name
        for node in original.at.values():
            if node.id is not None and node.id in original.values:
                old, shape = original.values[node.id]
                if old in became and shape_of(lanes.of(became[old])) == shape:
                    self._ancestors[became[old]].append((node, old))
                elif name := _opaque_name(old):
                    self._lost[name].append(node)

    def pairs(self) -> list[tuple[Id, Id]]:
        """Each old id, in order, with that of the node which has been written for it."""
        ids = (node.id for node in self.original.at.values())
        return [(id_, self._map[id_]) for id_ in ids if id_ is not None and id_ in self._map]

    def fresh(self) -> Id:
        return next(self._fresh)

    def of_value(self, value: Value) -> dict[str, Any]:
        """One that replaces a node of another operation has that node's metadata, but not its id."""
        ancestors = self._ancestors.get(value, [])
        alike = [node for node, old in ancestors if _is_same_operation(node, old, value)]
        marks = self.of(alike[0] if alike else None, needs_id=True)
        if not alike:
            lost = self._lost.get(_opaque_name(value), [])
            givers = [*(node for node, _ in ancestors), *(lost if len(lost) == 1 else ())]
            marks["meta"] = next((node.meta for node in givers if node.meta is not None), None)
        self.stands_for(value, marks["id"])
        return marks

    def stands_for(self, value: Value, id_: Id) -> None:
        self._map |= {node.id: id_ for node, _ in self._ancestors.get(value, ()) if node.id is not None}

    def old(self, effect: Effect, kind: type) -> AnyNode | None:
        """Passes keep an effect's place, but may give it to others that they add."""
        node = self.original.at.get(effect.place) if effect.place else None
        is_renumbered = isinstance(node, nodes.Range) and node.by is not None  # it now counts its trips
        return node if isinstance(node, kind) and not is_renumbered else None

    def of(self, node: AnyNode | None, *, needs_id: bool = False) -> dict[str, Any]:
        """The `id` and `meta` for a node that goes on from an old one. Of several copies, the first has the id."""
        id_ = node.id if node and id(node) not in self._given else None
        if id_ is not None:
            self._given.add(id(node))
            self._map[id_] = id_
        return {"id": self.fresh() if id_ is None and needs_id else id_, "meta": node.meta if node else None}

    def of_part(self, opener: Id | None, kind: type) -> dict[str, Any]:
        return self.of(self.original.parts.get((opener, kind)))


def _is_same_operation(node: AnyNode, old: Value, new: Value) -> bool:
    match node:
        case nodes.Opaque(effects=False):
            return _opaque_name(old) == _opaque_name(new)
        case nodes.Const():
            return new.op == "const"
        case nodes.Tile("arange"):
            return new is old
    return isinstance(node, nodes.Operation) and node.op == new.op


def _opaque_name(value: Value) -> str | None:
    """A rule file's declaration takes the place of an opaque operation, under the same name."""
    return DECLARED[value.op].name if value.op in DECLARED else None


def _unused(ids: set[Id]) -> Iterator[Id]:
    """Strings for a graph whose ids are all strings, and else numbers."""
    numbers = [each for each in ids if isinstance(each, int)]
    if numbers or not ids:
        return count(max(numbers, default=-1) + 1)
    return (name for number in count() if (name := f"_{number}") not in ids)
