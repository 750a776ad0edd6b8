"""An e-graph as Python reads it."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, cached_property

from eqsat.ir.ops import DECLARED, OPS
from eqsat.ir.types import BOOL, Type
from eqsat.ir.values import Value, make, postorder, var

Node = tuple[Value, tuple[int, ...]]  # a head, and the numbers of its operands' classes


def head_of(value: Value) -> Value:
    """A leaf itself, or else the value's operation, with blanks for operands."""
    return _head(value.op, value.type, value.args[-1].type) if value.args else value


@cache
def _head(op: str, result: Type, operand: Type) -> Value:
    types = [BOOL, operand, operand] if op == "select" else [operand] * OPS[op].arity
    if op in DECLARED:
        types = list(DECLARED[op].takes) or types
    return make(op, result, tuple(var("_", type_) for type_ in types))


def filled(head: Value, operands: Iterable[Value]) -> Value:
    return make(head.op, head.type, tuple(operands)) if head.args else head


@dataclass(frozen=True, eq=False)
class Snapshot:
    """egglog's classes after it has rebuilt them. One keeps its number until it is merged into another."""

    nodes: dict[Node, int]

    def __len__(self) -> int:
        return len(self.nodes)

    @cached_property
    def members(self) -> dict[int, list[Node]]:
        members: dict[int, list[Node]] = {}
        for node, eclass in self.nodes.items():
            members.setdefault(eclass, []).append(node)
        return members

    def classes_of(self, roots: Iterable[Value]) -> dict[Value, int]:
        """The class of each value under the roots that the e-graph has, operands first."""
        found: dict[Value, int] = {}
        for value in postorder(roots):
            eclass = self.nodes.get((head_of(value), tuple([found.get(arg, -1) for arg in value.args])))
            if eclass is not None:
                found[value] = eclass
        return found
