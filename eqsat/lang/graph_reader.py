"""A JSON graph to a `Kernel`."""

from dataclasses import dataclass, field, replace

from eqsat.ir.kernel import (
    ALL_LANES,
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
    Opaque,
    Store,
    Warp,
    While,
    all_operands,
)
from eqsat.ir.lanes import Shape, lanes_of
from eqsat.ir.lineage import Lineage
from eqsat.ir.predicate import with_grids_outermost
from eqsat.ir.printing import joined
from eqsat.ir.prune import prune
from eqsat.ir.rename import rename_apart
from eqsat.ir.source import InputError, Place
from eqsat.ir.types import BOOL, INDEX, U32, Type
from eqsat.ir.values import TRUE, ZERO, Value, const, postorder, rebuild, var
from eqsat.lang import graph_nodes as nodes
from eqsat.lang.graph_decoder import decode_graph, key_place
from eqsat.lang.graph_foreign import Foreign
from eqsat.lang.graph_ids import Original
from eqsat.lang.graph_nodes import AnyNode, Id, is_pure
from eqsat.lang.graph_values import ValueReader, at
from eqsat.lang.jumps import Jump, always_jumps, closed, structured
from eqsat.lang.tiles import bare
from eqsat.lang.validate import validate

_EFFECTS = (nodes.Store, nodes.Atomic, nodes.Warp, nodes.Barrier, nodes.Print, nodes.Return)


def parse_graph(text: str, file: str = "<graph>", first_line: int = 1) -> Kernel:
    """Its outputs become parameters, after the others, to which it stores them."""
    graph, listed, source = decode_graph(text, file, first_line)
    kernel = validate(_Reader(graph, listed).kernel(key_place(source, "outputs")))
    if _does_nothing(graph, [node for node, _ in listed], kernel):
        cause = 'this graph has no outputs and no effects, so it is all dead: list its results in "outputs"'
        raise InputError(cause, key_place(source, "nodes"))
    return kernel


def _does_nothing(graph: nodes.Graph, listed: list[AnyNode], kernel: Kernel) -> bool:
    """An answer with nothing left in it can be read again. It has a map, or in version 1 no dead node."""
    if graph.outputs or graph.map is not None:
        return False
    if graph.version > 1 or graph.outputs is not None:
        return all(isinstance(effect, Assume) for effect in prune(kernel).body)
    if any(isinstance(node, _EFFECTS) or (isinstance(node, nodes.Opaque) and node.effects) for node in listed):
        return False
    assert kernel.lineage
    used = postorder([*all_operands(kernel.body), *(extent for each in kernel.buffers for extent in each.shape)])
    return bool(kernel.lineage.became.keys() - {*used, *kernel.scalars})


@dataclass(eq=False)
class _Open:
    """A block that has not been closed yet."""

    id: Id | None
    effect: For | If | While | None  # with its blocks still to come
    second: bool = False  # the `else` of an `if`, or the body of a `while`
    effects: list[Effect] = field(default_factory=list)
    defined: list[Buffer | Value] = field(default_factory=list)  # what goes out of scope with it
    trip: object = field(default_factory=object)  # where a `continue` goes. A `break` goes to the block itself


class _Reader(ValueReader):
    def __init__(self, graph: nodes.Graph, listed: list[tuple[AnyNode, Place]]) -> None:
        super().__init__(listed, Foreign(graph.types))
        self.graph = graph
        self.result: Buffer | None = None  # where a `return` leaves its value
        self.stack = [_Open(None, None)]
        self.depths: dict[Buffer | Value, int] = {}  # of all that is in scope: the block on whose end it leaves
        self.parts: dict[tuple[Id | None, type], AnyNode] = {}
        self.output_shapes: dict[Buffer, Shape] = {}
        self.memory: tuple[Buffer, ...] = ()

    def kernel(self, of_outputs: Place) -> Kernel:
        self.make_values()
        params = self.params()
        self.memory = tuple(param for param in params if isinstance(param, Buffer))
        for node, place in self.listed:
            with at(place):
                self.effect(node, place)
        if unclosed := self.stack[-1].effect:
            raise InputError("this is never closed: add an `end` that names it", unclosed.place)
        with at(of_outputs):
            outputs = tuple(map(self.output, self.graph.outputs or ()))
        body, result = self.returned(tuple(self.stack[0].effects))
        kernel = Kernel(self.graph.name or "graph", (*params, *outputs), body, self.labels, self.lineage())
        kernel = self.tiles.finish(kernel.returning(result))
        if any(isinstance(node, nodes.Continue | nodes.Return) for node, _ in self.listed[:-1]):
            return rename_apart(replace(kernel, body=with_grids_outermost(kernel.body)))
        return kernel

    def output(self, id_: Id) -> Buffer:
        if (None, nodes.Return) in self.parts:
            raise InputError('a graph with a `return` cannot have "outputs"')
        self.in_scope(value := self.value(id_))
        shape = self.tiles.shape(value) or (1,)
        buffer = Buffer(self.unused_name("output"), value.type, tuple(map(const, shape)))
        self.stack[0].effects.append(Store(buffer, lanes_of(shape), value))
        self.output_shapes[buffer] = self.tiles.shape(value)
        return buffer

    def lineage(self) -> Lineage:
        done: dict[Value, Value] = {}
        values = {
            id_: (rebuild(thing, done, bare), self.tiles.shape(thing)) if self.tiles.used else (thing, ())
            for id_, thing in self.things.items()
            if isinstance(thing, Value)
        }
        params = {self.param_names[node.id]: node for node, _ in self.listed if isinstance(node, nodes.Param)}
        at_places = {place: node for node, place in self.listed}
        original = Original(self.graph, self.foreign, at_places, values, self.parts, params, self.output_shapes)
        return Lineage(original, {value: value for value, _ in values.values()})

    def returned(self, block: Block) -> tuple[Block, Value | None]:
        """The kernel's body with no jumps, and the value that it returns."""
        returns = [(node, place) for node, place in self.listed if isinstance(node, nodes.Return)]
        if self.result is None:
            return structured(block, self.stack[0], self.unique), None
        if not always_jumps(block) or any(node.value is None for node, _ in returns):
            raise InputError("the kernel must return a value on every path", returns[0][1])
        if len(returns) == 1 and isinstance(block[-1], Jump) and isinstance(store := block[-2], Store):
            return block[:-2], store.value
        load = Load(var(self.unique("result"), self.result.type), self.result, ())
        return (Declare(self.result), *structured(block, self.stack[0], self.unique), load), load.result

    # Scopes

    def define(self, thing: Buffer | Value, depth: int) -> None:
        self.depths[thing] = depth
        self.stack[depth].defined.append(thing)

    def in_scope(self, *things: Buffer | Value) -> None:
        values = [thing for thing in things if isinstance(thing, Value)]
        for part in [*(set(things) - set(values) - self.depths.keys()), *postorder(values, self.depths)]:
            needs = None if isinstance(part, Buffer) else self.tiles.sources(part) if part.op == "var" else part.args
            if needs is None:
                id_ = self.origins[part]
                where = "it is visible only from there to the end of its loop or branch"
                raise InputError(f"this uses {id_!r}, which is defined on line {self.by_id[id_][1].line}: {where}")
            if isinstance(part, Value) and part.op == "var":
                self.in_scope(*needs)
            if part not in self.depths:
                self.define(part, max((self.depths[each] for each in needs), default=0))

    def use(self, id_: Id, type_: Type | None = None) -> Value:
        """A scalar that is in scope."""
        self.in_scope(value := self.value(id_, type_))
        return self.tiles.scalar(value, "pick one with `lane`")

    def params(self) -> tuple[Buffer | Value, ...]:
        listed = [(node, place) for node, place in self.listed if isinstance(node, nodes.Param)]
        names = set()
        for node, place in listed:
            if node.name is not None and node.name in names:
                raise InputError(f"two parameters are called {node.name}", place)
            names.add(node.name)
            self.define(self.things[node.id], 0)
        for node, place in listed:
            with at(place):
                for extent in node.shape or ():
                    self.use(extent)
        return tuple(self.things[node.id] for node, _ in listed)

    # Effects, in list order

    def effect(self, node: AnyNode, place: Place) -> None:
        block, depth = self.stack[-1], len(self.stack) - 1
        in_head = isinstance(block.effect, While) and not block.second
        if in_head and not (is_pure(node) or isinstance(node, nodes.Param | nodes.Load | nodes.Do)):
            raise InputError("only loads and values may stand between a `while` and its `do`")
        if isinstance(node, nodes.Else | nodes.Do | nodes.End | nodes.Return):
            self.parts[None if isinstance(node, nodes.Return) else block.id, type(node)] = node
        match node:
            case nodes.Opaque(effects=False, id=None):
                self.opaque(node)
            case nodes.Opaque(effects=True):
                block.effects.append(opaque := self.opaque_effect(node, place))
                for result in opaque.results:
                    self.define(result, depth)
            case nodes.Local() | nodes.Shared():
                self.define(buffer := self.buffer(node.id), depth)
                block.effects.append(Declare(buffer, place=place))
            case nodes.Load():
                block.effects.append(load := self.loads[node.id])
                self.in_scope(load.buffer, *load.operands)
                self.define(load.result, depth)
            case nodes.Reduce():
                self.in_scope(self.value(node.value))
                block.effects += self.reductions[node.id]
                for result in (each for effect in self.reductions[node.id] for each in effect.results):
                    self.define(result, depth)
            case nodes.Store():
                block.effects.append(self.store(node, place))
            case nodes.Atomic() | nodes.Warp():
                block.effects.append(effect := self.teamwork(node, place))
                self.in_scope(*effect.writes, *map(self.tiles.scalar, effect.operands))
                for result in effect.results:
                    self.define(result, depth)
            case nodes.Assume():
                self.in_scope(condition := self.condition(node.condition))
                block.effects.append(Assume(condition, place=place))
            case nodes.Barrier():
                block.effects.append(Barrier(place=place))
            case nodes.Print():
                pieces = [
                    each if isinstance(each, str) else (self.use(each.value), each.format) for each in node.pieces
                ]
                block.effects.append(joined(pieces, place))
            case nodes.Range():
                loop = self.loop(node, place)
                self.stack.append(_Open(node.id, loop, effects=list(loop.body)))
                self.define(loop.variable, depth + 1)
            case nodes.Break() | nodes.Continue():
                loops = [each for each in self.stack if isinstance(each.effect, For | While)]
                if not loops:
                    raise InputError("this must stand inside a loop")
                block.effects.append(Jump(loops[-1] if isinstance(node, nodes.Break) else loops[-1].trip, place=place))
            case nodes.Return():
                if node.value is not None:
                    value = self.use(node.value, self.result.type if self.result else None)
                    self.result = Buffer("result.returned", value.type, (), "variable")
                    block.effects.append(Store(self.result, (), value, place=place))
                block.effects.append(Jump(self.stack[0], place=place))
            case nodes.If():
                self.stack.append(_Open(node.id, If(self.use(node.condition, BOOL), (), place=place)))
            case nodes.While():
                self.stack.append(_Open(node.id, While((), TRUE, (), place=place)))
            case nodes.Else():
                if not isinstance(block.effect, If) or block.second:
                    raise InputError("an `else` must stand directly inside an `if` that has none yet")
                self.stack.append(_Open(block.id, self.close(), second=True))
            case nodes.Do():
                if not isinstance(block.effect, While) or block.second:
                    raise InputError("a `do` must stand directly inside a `while` that has none yet")
                condition = self.use(node.condition, BOOL)
                block.effect = replace(block.effect, head=tuple(block.effects), condition=condition)
                block.effects, block.second = [], True
            case nodes.End():
                self.end(node.args)

    def opaque_effect(self, node: nodes.Opaque, place: Place) -> Opaque:
        def argument(id_: Id) -> Buffer | Value:
            return thing if isinstance(thing := self.things.get(id_), Buffer) else self.use(id_)

        args = tuple(map(argument, node.args))
        self.in_scope(*args)
        if node.id is None and node.type is not None:
            raise InputError('an operation with a "type" needs an "id"')
        result = self.value(node.id) if node.id is not None and node.type is not None else None
        return Opaque(result, self.foreign.name(node.kind, node.attrs), args, self.memory, place=place)

    def teamwork(self, node: nodes.Atomic | nodes.Warp, place: Place) -> Effect:
        if isinstance(node, nodes.Atomic):
            value, expected = self.value(node.value), None if node.expected is None else self.value(node.expected)
            return Atomic(self.value(node.id), *self.element(node), node.kind, value, expected, place=place)
        result = self.value(node.id) if node.id in self.things else None
        mask = ALL_LANES if node.mask is None else self.value(node.mask, U32)
        return Warp(result, node.kind, tuple(map(self.value, node.args)), node.width, mask, place=place)

    def store(self, node: nodes.Store, place: Place) -> Effect:
        buffer, subscripts = self.element(node)
        store, mask = (
            Store(buffer, subscripts, self.value(node.value, buffer.type), place=place),
            self.condition(node.guard),
        )
        self.in_scope(buffer, mask, *store.operands)
        inside = [block.effect for block in self.stack[self.depths[buffer] + 1 :]]
        if not buffer.shape and any(isinstance(loop, For) and loop.kind != "range" for loop in inside):
            raise InputError(f"the instances of a parallel loop race to set {node.buffer!r}: declare it in the loop")
        return self.tiles.stored(store, mask)

    def loop(self, node: nodes.Range, place: Place) -> For:
        start = ZERO if node.start is None else self.use(node.start, INDEX)
        if node.step == 0:
            raise InputError("the step cannot be 0")
        if node.kind != "range" and (start is not ZERO or node.step != 1 or node.by is not None):
            raise InputError(f"a `{node.kind}` loop starts at 0 and has a step of 1")
        if node.by is not None:
            if node.step != 1:
                raise InputError('give a "step" or a "by", not both')
            for id_ in (node.stop, node.by):
                self.use(id_)
            return replace(self.loops[node.id], place=place)
        return For(node.kind, self.value(node.id), start, self.use(node.stop, INDEX), node.step, (), place=place)

    def end(self, ids: list[Id]) -> None:
        innermost = [block.id for block in self.stack[-len(ids) :] if block.effect]
        if len(innermost) != len(ids) or set(innermost) != set(ids):
            still = f"here {', '.join(map(repr, innermost))}" if innermost else "but nothing is open"
            raise InputError(f"an `end` must name the innermost open nodes, {still}")
        for _ in ids:
            block, effect = self.stack[-1], self.close()
            self.stack[-1].effects += (
                (effect,) if isinstance(effect, If) else closed(effect, block, block.trip, self.unique)
            )

    def close(self) -> For | If | While:
        block = self.stack.pop()
        for thing in block.defined:
            del self.depths[thing]
        assert block.effect is not None
        if isinstance(block.effect, If) and block.second:
            return replace(block.effect, otherwise=tuple(block.effects))
        return replace(block.effect, body=tuple(block.effects))
