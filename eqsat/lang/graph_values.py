"""The values and buffers that the nodes of a graph stand for, which may be listed in any order."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from graphlib import CycleError, TopologicalSorter
from itertools import count
from typing import TypeVar

import msgspec

from eqsat.ir.kernel import Block, Buffer, For, Load, name_of, stepped
from eqsat.ir.ops import CONVERSIONS
from eqsat.ir.source import InputError, Place
from eqsat.ir.types import BOOL, INDEX, Type
from eqsat.ir.values import TRUE, ZERO, Value, apply, const, convert, var
from eqsat.ir.warps import result_type
from eqsat.lang import graph_nodes as nodes
from eqsat.lang.graph_foreign import Foreign, call
from eqsat.lang.graph_nodes import AnyNode, Id
from eqsat.lang.literals import settle
from eqsat.lang.reductions import reduced
from eqsat.lang.tiles import Tiles
from eqsat.lang.validate import check_alignment, check_name

T = TypeVar("T")
_TILE_KEYS = {
    "arange": 'a "shape" of one extent, and no "args"',
    "broadcast": 'one of "args", and a "shape"',
    "reshape": 'one of "args", and a "shape"',
    "stack": 'one or more "args", and no "shape"',
    "lane": 'a tile and its subscripts as "args", and no "shape"',
}


@contextmanager
def at(place: Place) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(error.cause, error.place or place) from None


def _constant(node: nodes.Const, type_: Type) -> Value:
    if type_.kind == "opaque":
        raise InputError(f'a constant of {node.type} is an "opaque" node, with its contents in "attrs"')
    number = node.value
    if isinstance(number, str):
        number = int(number) if number[-1].isdigit() else float(number)
    if isinstance(number, bool) != (type_ is BOOL) or (isinstance(number, float) and not type_.is_float):
        raise InputError(f"{msgspec.json.encode(node.value).decode()} is not a value of {type_}")
    return const(number, BOOL) if type_ is BOOL else settle(number, type_)


def _needs(node: AnyNode) -> list[Id]:
    """The nodes that give a node its value or its type."""
    match node:
        case nodes.Operation() | nodes.Tile() | nodes.Warp():
            return node.args
        case nodes.Opaque() if not node.effects:
            return node.args
        case nodes.Atomic():
            return [node.buffer]
        case nodes.Reduce():
            return [node.value]
        case nodes.Param() | nodes.Local() | nodes.Shared():
            return node.shape or []
        case nodes.Load():
            return [node.buffer, *node.index, *([] if node.guard is None else [node.guard])]
        case nodes.Range() if node.by is not None:
            return [node.stop, node.by, *([] if node.start is None else [node.start])]
    return []


class ValueReader:
    def __init__(self, listed: list[tuple[AnyNode, Place]], foreign: Foreign) -> None:
        self.listed, self.foreign = listed, foreign
        self.things: dict[Id, Buffer | Value] = {}
        self.origins: dict[Buffer | Value, Id] = {}
        self.labels: dict[Value, str] = {}
        self.tiles = Tiles()
        self.loads: dict[Id, Load] = {}
        self.reductions: dict[Id, Block] = {}
        self.loops: dict[Id, For] = {}  # those that go `by` a value
        self.numbers = count()
        self.names = {node.name for node, _ in listed if isinstance(node, nodes.Param)}
        self.name_numbers: dict[str, Iterator[int]] = defaultdict(count)
        self.by_id: dict[Id, tuple[AnyNode, Place]] = {}
        for node, place in listed:
            if node.id in self.by_id:
                raise InputError(f"id {node.id!r} is already used on line {self.by_id[node.id][1].line}", place)
            if node.id is not None:
                self.by_id[node.id] = node, place
        params = [node for node, _ in listed if isinstance(node, nodes.Param)]
        self.param_names = {node.id: self.unused_name("arg") if node.name is None else node.name for node in params}

    def unique(self, name: str) -> str:
        return f"{name}.extra{next(self.numbers)}"

    def unused_name(self, stem: str) -> str:
        """For a parameter that the graph does not name."""
        name = next(name for number in self.name_numbers[stem] if (name := f"{stem}{number}") not in self.names)
        self.names.add(name)
        return name

    def make_values(self) -> None:
        try:
            order = list(TopologicalSorter({id_: _needs(node) for id_, (node, _) in self.by_id.items()}).static_order())
        except CycleError as error:
            cycle = error.args[1]
            raise InputError(
                f"{cycle[0]!r} depends on itself, through {cycle[-2]!r}", self.by_id[cycle[0]][1]
            ) from None
        for id_ in order:
            if id_ in self.by_id:  # the node that names a missing id reports it
                node, place = self.by_id[id_]
                with at(place):
                    if (thing := self.make(node, place)) is not None:
                        self.things[id_] = thing
                        self.origins.setdefault(thing, id_)

    def make(self, node: AnyNode, place: Place) -> Buffer | Value | None:
        def unique(name: str) -> str:
            return f"{check_name(name)}.{len(self.things)}"

        match node:
            case nodes.Const():
                return _constant(node, self.foreign.type(node.type))
            case nodes.Operation():
                return self.labelled(self.operation(node), node.name)
            case nodes.Opaque(effects=False):
                return self.labelled(self.opaque(node), node.name)
            case nodes.Opaque(type=str(type_name)):
                return self.labelled(var(unique("given"), self.foreign.type(type_name)), node.name)
            case nodes.Load():
                (buffer, subscripts), guard = self.element(node), self.condition(node.guard)
                load = Load(var(unique(name_of(buffer)), buffer.type), buffer, subscripts, guard, place=place)
                self.loads[node.id] = self.tiles.loaded(load)
                return self.labelled(load.result, node.name)
            case nodes.Atomic():
                return self.labelled(var(unique("old"), self.buffer(node.buffer).type), node.name)
            case nodes.Warp():
                gives = result_type(node.kind, tuple(map(self.value, node.args)), node.width)
                return self.labelled(var(unique(node.kind), gives), node.name) if gives else None
            case nodes.Reduce():
                tile = self.value(node.value)
                self.reductions[node.id], result = reduced(node.kind, tile, node.axis, self.tiles, self.unique)
                self.origins |= {each: node.id for effect in self.reductions[node.id] for each in effect.results}
                return self.labelled(result, node.name)
            case nodes.Tile():
                return self.labelled(self.tile(node), node.name)
            case nodes.Range(by=None):
                return var(unique(node.name or "i"))
            case nodes.Range():
                bounds = [ZERO if id_ is None else self.value(id_, INDEX) for id_ in (node.start, node.stop, node.by)]
                self.loops[node.id], value = stepped(var(unique(node.name or "i")), *bounds)
                self.origins[self.loops[node.id].variable] = node.id
                return value
            case nodes.Param(shape=None):
                return var(check_name(self.param_names[node.id]), self.foreign.type(node.type))
            case nodes.Param() | nodes.Local() | nodes.Shared():
                type_, shape = (
                    self.foreign.type(node.type),
                    tuple(self.tiles.scalar(self.value(n, INDEX)) for n in node.shape or ()),
                )
                if isinstance(node, nodes.Param):
                    return Buffer(
                        check_name(self.param_names[node.id]), type_, shape, alignment=check_alignment(node.alignment)
                    )
                if isinstance(node, nodes.Shared):
                    return Buffer(unique(node.name or "s"), type_, shape, "shared")
                return Buffer(unique(node.name or "v"), type_, shape, "local" if shape else "variable")
        return None

    def labelled(self, value: Value, name: str | None) -> Value:
        self.tiles.shape(value)
        if name is not None:
            self.labels.setdefault(value, check_name(name))
        return value

    def operation(self, node: nodes.Operation) -> Value:
        args = [self.value(arg) for arg in node.args]
        if node.op in CONVERSIONS:
            if len(args) != 1 or node.type is None:
                raise InputError(f'{node.op} takes one operand, and the "type" to convert it to')
            return convert(node.op, args[0], self.foreign.type(node.type))
        result = apply(node.op, *args)
        if node.type is not None and self.foreign.type(node.type) is not result.type:
            raise InputError(f"this {node.op} gives {result.type}, not {node.type}")
        return result

    def opaque(self, node: nodes.Opaque) -> Value:
        if node.id is None or node.type is None:
            raise InputError('a pure operation needs an "id" and a "type": if it has effects, add "effects": true')
        for id_ in node.args:
            if isinstance(self.things.get(id_), Buffer):
                raise InputError(f'{id_!r} is a buffer, which only an operation with "effects": true may take')
        args = [self.value(id_) for id_ in node.args]
        return call(self.foreign.name(node.kind, node.attrs), args, self.foreign.type(node.type))

    def tile(self, node: nodes.Tile) -> Value:
        args = [self.value(arg) for arg in node.args]
        match node.op, args, node.shape:
            case "arange", [], [extent]:
                return self.tiles.arange(extent)
            case "broadcast", [tile], list(shape):
                return self.tiles.broadcast(tile, tuple(shape))
            case "reshape", [tile], list(shape):
                return self.tiles.reshape(tile, tuple(shape))
            case "stack", [_, *_], None:
                return self.tiles.stack(args)
            case "lane", [tile, _, *_], None:
                return self.tiles.pick(tile, args[1:])
        raise InputError(f"{node.op} takes {_TILE_KEYS[node.op]}")

    def condition(self, id_: Id | None) -> Value:
        return TRUE if id_ is None else self.value(id_, BOOL)

    def thing(self, id_: Id, kind: type[T]) -> T:
        if id_ not in self.by_id:
            raise InputError(f"no node has the id {id_!r}")
        if not isinstance(thing := self.things.get(id_), kind):
            raise InputError(f"{id_!r}, on line {self.by_id[id_][1].line}, is not a {kind.__name__.lower()}")
        return thing

    def buffer(self, id_: Id) -> Buffer:
        return self.thing(id_, Buffer)

    def value(self, id_: Id, type_: Type | None = None) -> Value:
        value = self.thing(id_, Value)
        if type_ is not None and value.type is not type_:
            raise InputError(f"{id_!r} is {value.type}, but {type_} is needed here: add a cast")
        return value

    def element(self, node: nodes.Load | nodes.Store | nodes.Atomic) -> tuple[Buffer, tuple[Value, ...]]:
        buffer = self.buffer(node.buffer)
        rank = len(buffer.shape)
        if len(node.index) not in (rank, min(rank, 1)):
            wanted = f"{rank} subscripts or one offset" if rank > 1 else "one subscript" if rank else "no subscripts"
            raise InputError(f"{node.buffer!r} takes {wanted}, not {len(node.index)}")
        subscripts = [self.value(id_) for id_ in node.index]
        for id_, subscript in zip(node.index, subscripts):
            if not subscript.type.is_integer:
                raise InputError(f"a subscript must be an integer, but {id_!r} is {subscript.type}")
        return buffer, tuple(convert("cast", subscript, INDEX) for subscript in subscripts)
