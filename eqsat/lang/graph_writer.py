"""A `Kernel` to a JSON graph."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import Any, assert_never

import msgspec

from eqsat.ir.exits import with_return_last
from eqsat.ir.kernel import (
    ALL_LANES,
    RESULT,
    Assume,
    Atomic,
    Barrier,
    Block,
    Buffer,
    Declare,
    Effect,
    For,
    If,
    Kernel,
    Load,
    Lowered,
    Opaque,
    Print,
    Store,
    Warp,
    While,
    name_of,
    walk,
    with_buffers,
)
from eqsat.ir.lanes import LaneMap, Shape, axis_of, lanes_of, shape_of
from eqsat.ir.ops import CONVERSIONS, DECLARED
from eqsat.ir.rename import rename_apart
from eqsat.ir.text import float_text
from eqsat.ir.types import BOOL
from eqsat.ir.values import TRUE, ZERO, Value, postorder, var, variables
from eqsat.lang import graph_nodes as nodes
from eqsat.lang.graph_foreign import is_bundle, operands
from eqsat.lang.graph_ids import Identities, original_of
from eqsat.lang.graph_nodes import FORMAT, VERSION, AnyNode, Id
from eqsat.lang.tiles import shaped, with_shapes


def show_graph(kernel: Kernel, axioms: Sequence[str] = (), *, one_line: bool = False) -> str:
    """JSON with one node a line, in which a value comes before its uses, except for a parameter's extents.

    A kernel that came from a graph keeps its ids, its metadata and, unless it needs a later one, its version.
    """
    kernel = rename_apart(with_return_last(_with_outputs_last(kernel)))
    lanes = LaneMap(kernel.body)
    writer = _Writer(replace(kernel, body=with_shapes(kernel.body, lanes)), lanes)
    graph = writer.graph(kernel.name, axioms)
    if one_line:
        return _line(msgspec.structs.replace(graph, nodes=writer.nodes)) + "\n"
    fields = msgspec.json.decode(msgspec.json.encode(graph), type=dict[str, msgspec.Raw])
    listed = "[\n" + ",\n".join(f"  {_line(node)}" for node in writer.nodes) + "\n]"
    parts = (f'"{key}": {listed if key == "nodes" else _line(raw)}' for key, raw in fields.items())
    return "{" + ", ".join(parts) + "}\n"


def _line(thing: object) -> str:
    return msgspec.json.format(msgspec.json.encode(thing).decode(), indent=0)


def _with_outputs_last(kernel: Kernel) -> Kernel:
    """The kernel, with each output stored whole at the top level. Passes may have put a store in a loop."""
    top = {effect.buffer: effect for effect in kernel.body if isinstance(effect, Store)}
    counts = Counter(buffer for effect in walk(kernel.body) for buffer in effect.writes)
    for buffer, shape in original_of(kernel).outputs.items():
        lanes = lanes_of(shape or (1,))
        if counts[buffer] > 1 or buffer not in top or not _is_in_order(top[buffer], shape):
            kept = replace(buffer, name=f"{buffer.name}.kept", space="local")
            last = var(f"{buffer.name}.last", buffer.type)
            body = with_buffers(kernel.body, {buffer: kept})
            start = next(at for at, effect in enumerate(body) if not isinstance(effect, Assume))
            end = Load(last, kept, lanes), Store(buffer, lanes, last)
            kernel = replace(kernel, body=(*body[:start], Declare(kept), *body[start:], *end))
    return kernel


def _is_in_order(store: Store, shape: Shape) -> bool:
    """Whether each lane goes to the element of its own position."""
    if store.subscripts == (lanes := lanes_of(shape or (1,))):
        return True
    import numpy as np  # slow to import, and only tiles come here

    from eqsat.ir.evaluate import evaluate

    if not set(variables(store.offset)) <= set(lanes):
        return False
    positions = {lane.data: each for lane, each in zip(lanes, np.indices(shape or (1,))) if lane.op == "var"}
    return np.array_equal(np.ravel(evaluate(store.offset, positions)), np.arange(math.prod(shape)))


def _constant(value: Value) -> bool | int | float | str:
    if value.type.is_float:
        return float(float_text(value)) if math.isfinite(value.data) else str(value.data)
    number: int = value.data
    return bool(number) if value.type is BOOL else number if abs(number) <= 1 << 53 else str(number)


class _Writer:
    def __init__(self, kernel: Kernel, lanes: LaneMap) -> None:
        self.labels, self.lanes, self.identities = kernel.labels, lanes, Identities(kernel, lanes)
        self.original = self.identities.original
        self.foreign = self.original.foreign
        self.nodes: list[AnyNode] = []
        self.ids: dict[Buffer | Value, Id] = {}
        self.outputs: dict[Buffer, Id] = {}
        self.params([param for param in kernel.signature if param not in self.original.outputs])
        self.block(kernel.body)

    def params(self, params: list[Buffer | Value]) -> None:
        """All have their ids before any is written, since an extent may name a later one."""
        olds = [self.original.params.get(name_of(param)) for param in params]
        marks = [self.identities.of(old) if old else {"id": name_of(param)} for param, old in zip(params, olds)]
        for param, its in zip(params, marks):
            self.define(param, its)
        for param, old, its in zip(params, olds, marks):
            name, type_ = old.name if old else name_of(param), self.foreign.type_name(param.type)
            shape, alignment = (self.values(param.shape), param.alignment) if isinstance(param, Buffer) else (None, 1)
            self.nodes.append(nodes.Param(name=name, type=type_, shape=shape, alignment=alignment, **its))

    def graph(self, name: str, axioms: Sequence[str]) -> nodes.Graph:
        """All but the nodes."""
        plain = nodes.Graph(format=FORMAT, version=1, name=name, nodes=[])
        old, types = self.original.graph or plain, list(self.foreign.types)
        outputs = [self.outputs[buffer] for buffer in self.original.outputs] if old.outputs is not None else None
        all_axioms = list(dict.fromkeys([*old.axioms, *axioms]))
        new = msgspec.structs.replace(old, nodes=[], types=types, outputs=outputs, axioms=all_axioms)
        if new == plain and not any(node.meta is not None or isinstance(node, nodes.Opaque) for node in self.nodes):
            return new
        return msgspec.structs.replace(new, version=VERSION, map=self.identities.pairs())

    def define(self, thing: Buffer | Value, marks: dict[str, Any]) -> dict[str, Any]:
        self.ids[thing] = marks["id"]
        if isinstance(thing, Value):
            self.identities.stands_for(thing, marks["id"])
        return marks

    def marks(self, effect: Effect, kind: type, thing: Buffer | Value | None = None) -> dict[str, Any]:
        """The `id` and `meta` of an effect's node, which may define something."""
        needs_id = thing is not None or kind in (nodes.Warp, nodes.If, nodes.While)
        marks = self.identities.of(self.identities.old(effect, kind), needs_id=needs_id)
        return marks if thing is None else self.define(thing, marks)

    def value(self, root: Value) -> Id:
        order = postorder([root], self.ids)
        needed = {root, *(arg for value in order if not is_bundle(value) for arg in operands(value))}
        for value in order:
            if value in needed:
                self.nodes.append(self.pure(value, self.define(value, self.identities.of_value(value))))
        return self.ids[root]

    def pure(self, value: Value, marks: dict[str, Any]) -> AnyNode:
        args = [self.ids[arg] for arg in operands(value)]
        type_, name = self.foreign.type_name(value.type), self.labels.get(value)
        if value.op == "const":
            return nodes.Const(type=type_, value=_constant(value), **marks)
        if axis := axis_of(value):
            if not axis.place:
                return nodes.Tile("arange", shape=[axis.extent], **marks)
            self.nodes.append(nodes.Tile("arange", row := self.identities.fresh(), shape=[axis.extent]))
            return nodes.Tile("reshape", args=[row], shape=list(axis.shape), **marks)
        if value.op == "broadcast":
            return nodes.Tile("broadcast", args=args, shape=list(value.data), **marks)
        if value.op in DECLARED:
            kind, attrs = self.foreign.spelling(DECLARED[value.op].name)
            return nodes.Opaque(kind, args=args, type=type_, attrs=attrs, name=name, **marks)
        is_stated = value.op in CONVERSIONS or (self.original.graph is not None and self.original.graph.version > 1)
        return nodes.Operation(value.op, args=args, type=type_ if is_stated else None, name=name, **marks)

    def values(self, roots: tuple[Value, ...]) -> list[Id]:
        return [self.value(root) for root in roots]

    def block(self, block: Block) -> None:
        for effect in block:
            if isinstance(effect, Store) and (shape := self.original.outputs.get(effect.buffer)) is not None:
                is_whole = shape_of(self.lanes.of(effect.value)) == shape
                self.outputs[effect.buffer] = self.value(effect.value if is_whole else shaped(effect.value, shape))
            else:
                self.nodes.append(self.effect(effect))

    def effect(self, effect: Effect) -> AnyNode:
        """Adds all of an effect's nodes but the last, which is returned."""
        name = next((self.labels.get(result) for result in effect.results), None)
        match effect:
            case Declare(buffer):
                shape, type_ = self.values(buffer.shape), self.foreign.type_name(buffer.type)
                if buffer.space == "shared":
                    marks = self.marks(effect, nodes.Shared, buffer)
                    return nodes.Shared(type=type_, shape=shape, name=name_of(buffer), **marks)
                marks = self.marks(effect, nodes.Local, buffer)
                return nodes.Local(type=type_, shape=shape or None, name=name_of(buffer), **marks)
            case Atomic(result, buffer, subscripts, op, value, expected):
                index, new, old = self.values(subscripts), self.value(value), self.value(expected) if expected else None
                marks, target = self.marks(effect, nodes.Atomic, result), self.ids[buffer]
                return nodes.Atomic(kind=op, buffer=target, index=index, value=new, expected=old, name=name, **marks)
            case Warp(result, op, args, width, lanes):
                ids, mask = self.values(args), None if lanes is ALL_LANES else self.value(lanes)
                marks = self.marks(effect, nodes.Warp, result)
                return nodes.Warp(kind=op, args=ids, width=width, mask=mask, name=name, **marks)
            case Opaque(result):
                ids = [self.ids[arg] if isinstance(arg, Buffer) else self.value(arg) for arg in effect.args]
                (kind, attrs), marks = self.foreign.spelling(effect.name), self.marks(effect, nodes.Opaque, result)
                gives = self.foreign.type_name(result.type) if result else None
                return nodes.Opaque(kind, args=ids, type=gives, effects=True, attrs=attrs, name=name, **marks)
            case Barrier():
                return nodes.Barrier(**self.marks(effect, nodes.Barrier))
            case Print(texts, values, formats):
                fields = [nodes.Field(self.value(value), spec) for value, spec in zip(values, formats)]
                pieces = [piece for pair in zip_longest(texts, fields) for piece in pair if piece]
                return nodes.Print(pieces, **self.marks(effect, nodes.Print))
            case Load(result, buffer, subscripts, condition):
                index, guard = self.values(subscripts), None if condition is TRUE else self.value(condition)
                marks = self.marks(effect, nodes.Load, result)
                return nodes.Load(buffer=self.ids[buffer], index=index, guard=guard, name=name, **marks)
            case Store(buffer, _, value) if buffer.name == RESULT:
                return nodes.Return(self.value(value), **self.identities.of_part(None, nodes.Return))
            case Store(buffer, subscripts, value):
                index, new = self.values(subscripts), self.value(value)
                return nodes.Store(buffer=self.ids[buffer], index=index, value=new, **self.marks(effect, nodes.Store))
            case If(condition, [Store() as store], []) if not self.identities.old(effect, nodes.If):
                guard = self.value(condition)
                return msgspec.structs.replace(self.effect(store), guard=guard)
            case Assume(condition):
                return nodes.Assume(self.value(condition), **self.marks(effect, nodes.Assume))
            case If() | While() | For():
                opener = self.compound(effect)
                return nodes.End([opener], **self.identities.of_part(opener, nodes.End))
            case Lowered():
                raise TypeError(effect)
            case _:
                assert_never(effect)

    def compound(self, effect: If | While | For) -> Id:
        """Adds all but the `end`, and gives the id that it must name."""
        opener: nodes.If | nodes.While | nodes.Range
        match effect:
            case If(condition, body, otherwise):
                self.nodes.append(opener := nodes.If(condition=self.value(condition), **self.marks(effect, nodes.If)))
                self.block(body)
                if otherwise:
                    self.nodes.append(nodes.Else(**self.identities.of_part(opener.id, nodes.Else)))
                    self.block(otherwise)
            case While(head, condition, body):
                self.nodes.append(opener := nodes.While(**self.marks(effect, nodes.While)))
                self.block(head)
                self.nodes.append(nodes.Do(self.value(condition), **self.identities.of_part(opener.id, nodes.Do)))
                self.block(body)
            case For(kind, variable, step=step, body=body):
                start, stop = None if effect.start is ZERO else self.value(effect.start), self.value(effect.stop)
                marks = self.marks(effect, nodes.Range, variable)
                self.nodes.append(
                    opener := nodes.Range(kind=kind, start=start, stop=stop, step=step, name=name_of(variable), **marks)
                )
                self.block(body)
        return opener.id
