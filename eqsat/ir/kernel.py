"""Kernels: a skeleton of effects, with pure values floating beside it, and questions about their blocks."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from eqsat.ir.effects import (
    ALL_LANES,
    WARP_SIZE,
    Access,
    Assume,
    Atomic,
    AtomicOp,
    Barrier,
    Block,
    Buffer,
    Change,
    Declare,
    Effect,
    For,
    If,
    Load,
    LoopKind,
    Lowered,
    Opaque,
    Print,
    Store,
    Warp,
    WarpOp,
    While,
    name_of,
)
from eqsat.ir.lineage import Lineage
from eqsat.ir.values import ONE, ZERO, Value, all_of, apply, conjuncts, const, variables

# The effects come with kernels, so they are imported from here.
__all__ = [
    "ALL_LANES",
    "WARP_SIZE",
    "Access",
    "Assume",
    "Atomic",
    "AtomicOp",
    "Barrier",
    "Block",
    "Buffer",
    "Change",
    "Declare",
    "Effect",
    "For",
    "If",
    "Load",
    "LoopKind",
    "Lowered",
    "Opaque",
    "Print",
    "Store",
    "Warp",
    "WarpOp",
    "While",
    "name_of",
]  # fmt: skip

MAX_ELEMENTS = 1 << 60  # of a buffer, and so of each extent
RESULT = "return"  # the name of a last parameter, of one element, to which a kernel stores what it returns

MAX_DYNAMIC_BYTES = 227 << 10  # of shared memory: the most that any GPU gives a block


@dataclass(frozen=True)
class Kernel:
    """Parameters have the user's names. Every other variable and buffer has a unique one, such as `acc.3`."""

    name: str
    params: tuple[Buffer | Value, ...]
    body: Block
    labels: Mapping[Value, str] = field(default_factory=dict, compare=False)  # the user's names for values
    lineage: Lineage | None = field(default=None, compare=False, repr=False)

    @property
    def buffers(self) -> list[Buffer]:
        return [param for param in self.params if isinstance(param, Buffer)]

    @property
    def scalars(self) -> list[Value]:
        return [param for param in self.params if isinstance(param, Value)]

    @property
    def result(self) -> Buffer | None:
        return next((buffer for buffer in self.buffers if buffer.name == RESULT), None)

    @property
    def signature(self) -> tuple[Buffer | Value, ...]:
        """The parameters that the user wrote."""
        return self.params[:-1] if self.result else self.params

    def returning(self, value: Value | None) -> Kernel:
        if value is None:
            return self
        result = Buffer(RESULT, value.type, (ONE,))
        return replace(self, params=(*self.params, result), body=(*self.body, Store(result, (ZERO,), value)))

    def following(self, equal: Iterable[tuple[Value, Value]]) -> Kernel:
        """With its lineage brought up to date, after a pass that replaced some values by equal ones."""
        if self.lineage is None:
            return self
        extents = [extent for buffer in (*self.buffers, *declared(self.body)) for extent in buffer.shape]
        defined = [value for effect in walk(self.body) for value in effect.defines]
        roots = [*self.scalars, *extents, *defined, *all_operands(self.body)]
        return replace(self, lineage=self.lineage.after(equal, roots))

    @property
    def facts(self) -> Value:
        """What the existence of the buffers says about their extents."""
        sizes = dict.fromkeys(size for buffer in self.buffers for size in (*buffer.shape, buffer.size))
        limit = const(MAX_ELEMENTS)
        return all_of(fact for size in sizes for fact in (apply("le", ZERO, size), apply("le", size, limit)))

    @property
    def requirements(self) -> list[Assume]:
        """What the kernel assumes of its parameters alone, which a caller can check. Each has one conjunct."""
        assumptions = [effect for effect in self.body if isinstance(effect, Assume)]
        assumptions += room_for(self.body)
        parts = [replace(each, condition=part) for each in assumptions for part in conjuncts(each.condition)]
        return [part for part in parts if set(self.scalars).issuperset(variables(part.condition))]

    @property
    def required(self) -> Value:
        """All that is known of the parameters once a call has been accepted."""
        return all_of([*(each.condition for each in self.requirements), self.facts])


Watcher = Callable[[str, Kernel], object]  # is given each stage's name and result


def stepped(counter: Value, start: Value, stop: Value, step: Value) -> tuple[For, Value]:
    """An empty loop over Python's `range`, and the value that it takes. A step known only at run time is counted."""
    if step.op == "const" and step is not ZERO:
        return For("range", counter, start, stop, step.data, ()), counter
    value = apply("mul", counter, step) if start is ZERO else apply("add", start, apply("mul", counter, step))
    rises = all_of([apply("le", start, value), apply("lt", value, stop)])
    facts = Assume(apply("or", apply("le", step, ZERO), rises))
    trips = apply("neg", apply("floordiv", apply("sub", start, stop), step))
    return For("range", counter, ZERO, trips, 1, (facts,)), value


def room_for(block: Block) -> list[Assume]:
    """What the block's dynamic shared memory needs of the parameters."""
    needs = []
    for effect in walk(block):
        if isinstance(effect, Declare) and (buffer := effect.buffer).is_dynamic:
            most = const(MAX_DYNAMIC_BYTES // buffer.element_bytes)
            sizes = (size for size in dict.fromkeys((*buffer.shape, buffer.size)) if size.op != "const")
            tests = (test for size in sizes for test in (apply("le", ZERO, size), apply("le", size, most)))
            needs.append(Assume(all_of(tests), place=effect.place))
    return needs


def map_values(block: Block, change: Callable[[Value], Value]) -> Block:
    """The block with `change` applied to the operands of all its effects, at any depth."""
    return tuple(each.map_operands(change).map_blocks(lambda inner: map_values(inner, change)) for each in block)


def walk(block: Block) -> Iterator[Effect]:
    """Every effect at any depth, in program order."""
    pending = list(reversed(block))
    while pending:
        yield (effect := pending.pop())
        if blocks := effect.blocks:
            for inner in reversed(blocks):
                pending += reversed(inner)


def all_operands(block: Block) -> list[Value]:
    return [value for effect in walk(block) for value in effect.operands]


def computed(block: Block) -> list[Value]:
    """The operands that must be worked out. An assumption computes nothing."""
    return [value for effect in walk(block) if not isinstance(effect, Assume) for value in effect.operands]


def has_output(block: Block) -> bool:
    return any(effect.is_output for effect in walk(block))


def has_barrier(block: Block) -> bool:
    return any(effect.is_barrier for effect in walk(block))


def has_warps(block: Block) -> bool:
    return any(isinstance(effect, Warp) for effect in walk(block))


def map_accesses(block: Block, change: Callable[[Access], Effect]) -> Block:
    return tuple(
        change(each) if isinstance(each, Access) else each.map_blocks(lambda inner: map_accesses(inner, change))
        for each in block
    )


def flattened(block: Block) -> Block:
    """The block with an offset for the subscripts of each access."""
    return map_accesses(block, lambda each: replace(each, subscripts=(each.offset,)) if each.subscripts[1:] else each)


def without(block: Block, unwanted: Callable[[Effect], bool]) -> Block:
    """The block less some effects, at any depth."""
    return tuple(each.map_blocks(lambda inner: without(inner, unwanted)) for each in block if not unwanted(each))


def spliced(block: Block, change: Callable[[Effect], Block | None]) -> Block:
    """The block with some effects replaced, at any depth. For the others, `change` gives None."""
    result: list[Effect] = []
    for effect in block:
        changed = change(effect)
        result += (effect.map_blocks(lambda inner: spliced(inner, change)),) if changed is None else changed
    return tuple(result)


def with_buffers(block: Block, others: Mapping[Buffer, Buffer]) -> Block:
    """The block with some buffers replaced by others of the same shape."""

    def change(effect: Effect) -> Block | None:
        if isinstance(effect, Declare | Access):
            return (replace(effect, buffer=others.get(effect.buffer, effect.buffer)),)
        return (effect.with_buffers(others),) if isinstance(effect, Opaque) else None

    return spliced(block, change)


def written(block: Block) -> set[Buffer]:
    return {buffer for effect in walk(block) for buffer in effect.writes}


def read(block: Block) -> set[Buffer]:
    return {buffer for effect in walk(block) for buffer in effect.reads}


def declared(block: Block) -> set[Buffer]:
    return {effect.buffer for effect in walk(block) if isinstance(effect, Declare)}
