"""The shape of a JSON graph. The published schema is made from these definitions."""

from typing import Annotated, Any, Final, Literal, get_args

import msgspec
from msgspec import Meta, Raw, Struct

from eqsat.ir.kernel import WARP_SIZE, AtomicOp, LoopKind, WarpOp
from eqsat.ir.ops import INTERNAL, OPS
from eqsat.ir.types import INDEX, TYPES

FORMAT: Final = "eqsat-graph"
VERSION: Final = 2
OPERATIONS = sorted(OPS.keys() - set(INTERNAL))

Id = int | str
Ids = Annotated[list[Id], Meta(min_length=1)]
TypeName = Annotated[str, Meta(description="A built-in type, or one of the graph's types.", examples=list(TYPES))]


class Node(Struct, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    meta: Any = None


class Param(Node, tag_field="op", tag="param", kw_only=True):
    """A parameter of the kernel: a buffer if it has a shape, and otherwise a scalar."""

    id: Id
    name: str | None = None
    type: TypeName
    shape: Ids | None = None
    alignment: int = 1


class Const(Node, tag_field="op", tag="const"):
    """A constant. A string holds inf, -inf, nan, or an integer too large for the writer's JSON numbers."""

    id: Id
    type: TypeName
    value: bool | int | float | Annotated[str, Meta(pattern=r"^(-?inf|nan|-?[0-9]{1,20})$")]


class Operation(Node):
    """A pure operation. The type is that of the result: a cast or bitcast needs it, and elsewhere it is checked."""

    op: Annotated[str, Meta(extra_json_schema={"enum": OPERATIONS})]
    id: Id
    args: Ids
    type: TypeName | None = None
    name: str | None = None


class Opaque(Node, tag_field="op", tag="opaque"):
    """An operation that eqsat does not know. Its attributes are part of what it is. Only an effect may have no type."""

    kind: Annotated[str, Meta(min_length=1)]
    id: Id | None = None
    args: list[Id] = []
    type: TypeName | None = None
    effects: bool = False
    attrs: Any = None
    name: str | None = None


class Local(Node, tag_field="op", tag="local"):
    """Scratch memory, or with no shape a variable. It lasts to the end of its block."""

    id: Id
    type: TypeName
    shape: Ids | None = None
    name: str | None = None


class Shared(Node, tag_field="op", tag="shared"):
    """Scratch memory that the threads of a block share."""

    id: Id
    type: TypeName
    shape: Ids
    name: str | None = None


class Tile(Node):
    """Makes or rearranges a tile. The args of a `lane` are the tile and then its subscripts."""

    op: Literal["arange", "broadcast", "lane", "reshape", "stack"]
    id: Id
    args: list[Id] = []
    shape: list[int] | None = None
    name: str | None = None


class Reduce(Node, tag_field="op", tag="reduce"):
    """Combines the lanes of a tile along one axis, or along all."""

    id: Id
    kind: Literal["add", "min", "max"]
    value: Id
    axis: int | None = None
    name: str | None = None


class Load(Node, tag_field="op", tag="load"):
    """An element of a buffer where the guard holds, and elsewhere zero."""

    id: Id
    buffer: Id
    index: list[Id] = []
    guard: Id | None = None
    name: str | None = None


class Store(Node, tag_field="op", tag="store", kw_only=True):
    """Writes an element of a buffer where the guard holds."""

    id: Id | None = None
    buffer: Id
    index: list[Id] = []
    value: Id
    guard: Id | None = None


class Atomic(Node, tag_field="op", tag="atomic"):
    """Updates an element in one step, and is what it held before. Only a `cas` has an expected value."""

    id: Id
    kind: AtomicOp
    buffer: Id
    index: list[Id]
    value: Id
    expected: Id | None = None
    name: str | None = None


class Warp(Node, tag_field="op", tag="warp"):
    """The threads of a warp meet."""

    id: Id
    kind: WarpOp
    args: list[Id] = []
    width: int = WARP_SIZE
    mask: Id | None = None
    name: str | None = None


class Assume(Node, tag_field="op", tag="assume"):
    """The condition holds from here to the end of the block."""

    condition: Id
    id: Id | None = None


class Barrier(Node, tag_field="op", tag="barrier"):
    """All threads of the block meet."""

    id: Id | None = None


class Field(Struct, forbid_unknown_fields=True, omit_defaults=True):
    """A value to print, with a format such as 8.3f."""

    value: Id
    format: str = ""


class Print(Node, tag_field="op", tag="print"):
    """Writes the pieces, with nothing between or after them."""

    pieces: list[str | Field]
    id: Id | None = None


class Range(Node, tag_field="op", tag="range", kw_only=True):
    """Opens a loop. Its id stands for the loop's variable. `by` names a step that is known only at run time."""

    id: Id
    kind: LoopKind = "range"
    start: Id | None = None
    stop: Id
    step: Annotated[int, Meta(ge=-INDEX.max, le=INDEX.max)] = 1
    by: Id | None = None
    name: str | None = None


class If(Node, tag_field="op", tag="if"):
    """Opens a branch."""

    id: Id
    condition: Id


class Else(Node, tag_field="op", tag="else"):
    """Starts the second arm of the innermost open `if`."""

    id: Id | None = None


class While(Node, tag_field="op", tag="while"):
    """Opens a loop. The loads that its condition needs follow, and then a `do`."""

    id: Id


class Do(Node, tag_field="op", tag="do"):
    """Leaves the innermost open `while` unless the condition holds."""

    condition: Id
    id: Id | None = None


class Break(Node, tag_field="op", tag="break"):
    """Leaves the innermost open loop."""

    id: Id | None = None


class Continue(Node, tag_field="op", tag="continue"):
    """Ends this iteration of the innermost open loop."""

    id: Id | None = None


class Return(Node, tag_field="op", tag="return"):
    """Leaves the kernel."""

    value: Id | None = None
    id: Id | None = None


class End(Node, tag_field="op", tag="end"):
    """Closes the innermost open `range`, `if` and `while` nodes, named in any order."""

    args: Ids
    id: Id | None = None


Control = Range | If | Else | While | Do | Break | Continue | Return | End
Memory = Local | Shared | Load | Store | Atomic
Tagged = Param | Const | Opaque | Reduce | Memory | Warp | Assume | Barrier | Print | Control
AnyNode = Tagged | Operation | Tile
NODES: dict[str, type[AnyNode]] = {
    **{str(kind.__struct_config__.tag): kind for kind in get_args(Tagged)},
    **dict.fromkeys(get_args(Tile.__annotations__["op"]), Tile),
    **dict.fromkeys(OPERATIONS, Operation),
}


def is_pure(node: AnyNode) -> bool:
    return isinstance(node, Const | Operation | Tile) or (isinstance(node, Opaque) and not node.effects)


class Graph(Struct, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    """A kernel as a list of nodes. Effects happen in the order of the list. Only an answer has a map and axioms."""

    format: Literal["eqsat-graph"]
    version: Literal[1, 2]
    id: Any = None
    name: str | None = None
    meta: Any = None
    types: list[str] = []
    nodes: list[Raw]
    outputs: list[Id] | None = None
    map: list[tuple[Id, Id]] | None = None
    axioms: list[str] = []


def schema() -> dict[str, Any]:
    (_, *nodes), definitions = msgspec.json.schema_components([Graph, *dict.fromkeys(NODES.values())])
    graph = definitions.pop("Graph")
    graph["properties"]["nodes"]["items"] = {"anyOf": nodes}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **graph, "$defs": definitions}
