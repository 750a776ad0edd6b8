"""Buffers, and the effects that a kernel's skeleton is made of.

All state lives in buffers; a variable that a loop or a branch assigns is a buffer with no extents. A `Load` names
what a buffer holds at that point with a fresh `var`, so no value ever changes, and none depends on memory.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import ClassVar, Literal, Self

from eqsat.ir.source import InputError, Place
from eqsat.ir.types import U32, Type
from eqsat.ir.values import ONE, TRUE, ZERO, Value, all_of, apply, const, negation, row_major

WARP_SIZE = 32
ALL_LANES = const((1 << WARP_SIZE) - 1, U32)

LoopKind = Literal["range", "grid", "threads"]
AtomicOp = Literal["add", "min", "max", "and", "or", "xor", "exchange", "cas"]
WarpOp = Literal[
    "shuffle", "shuffle_up", "shuffle_down", "shuffle_xor", "ballot", "any", "all", "sum", "min", "max", "sync"
]


@dataclass(frozen=True)
class Buffer:
    name: str
    type: Type
    shape: tuple[Value, ...]
    space: Literal["param", "local", "shared", "variable", "heap"] = "param"
    alignment: int = 1  # in bytes, as promised of a parameter's address

    @property
    def size(self) -> Value:
        return reduce(lambda size, extent: apply("mul", size, extent), self.shape) if self.shape else ONE

    @property
    def bytes(self) -> int:
        """Of scratch memory. What is dynamic counts for none."""
        return 0 if self.is_dynamic else math.prod(int(extent.data) for extent in self.shape) * self.element_bytes

    @property
    def element_bytes(self) -> int:
        return max(1, self.type.bits // 8)

    @property
    def is_dynamic(self) -> bool:
        """Whether it is shared memory whose extents depend on the scalar parameters."""
        return self.space == "shared" and any(extent.op != "const" for extent in self.shape)

    def extents(self, subscripts: tuple[Value, ...]) -> tuple[Value, ...]:
        """What each subscript must stay below. A lone subscript is a row-major offset."""
        return (self.size,) if len(subscripts) == 1 else self.shape


Change = Callable[[Value], Value]


@dataclass(frozen=True)
class _Effect:
    """What a pass may ask of any effect. One that says nothing of itself is kept, and stays in order."""

    place: Place | None = field(default=None, compare=False, repr=False, kw_only=True)

    is_output: ClassVar[bool] = True  # seen from outside, so that it keeps its order among the others that are
    is_barrier: ClassVar[bool] = False  # no access to memory that threads share may move across it
    varies: ClassVar[bool] = False  # threads may get different results, though their operands and memory agree

    @property
    def operands(self) -> tuple[Value, ...]:
        """The values that the effect itself uses, apart from those in its blocks."""
        return ()

    @property
    def defines(self) -> tuple[Value, ...]:
        return ()

    @property
    def results(self) -> tuple[Value, ...]:
        """What it defines for the effects after it. A loop's variable is only for those inside."""
        return () if self.blocks else self.defines

    @property
    def reads(self) -> tuple[Buffer, ...]:
        return ()

    @property
    def writes(self) -> tuple[Buffer, ...]:
        return ()

    @property
    def blocks(self) -> tuple[Block, ...]:
        return ()

    @property
    def arms(self) -> tuple[tuple[Block, Value], ...]:
        """Each of the blocks, with the condition that holds in it."""
        return ()

    def map_operands(self, change: Change) -> Self:
        return self

    def map_blocks(self, change: Callable[[Block], Block]) -> Self:
        return self


@dataclass(frozen=True)
class Lowered(_Effect):
    """The base of the statements that `codegen` adds, and of a reader's marks. No kernel has one between the two."""

    is_output = False


@dataclass(frozen=True)
class Declare(_Effect):
    """Scratch memory or a variable, which lasts to the end of the block."""

    buffer: Buffer
    is_output = False


class _Access(_Effect):
    buffer: Buffer
    subscripts: tuple[Value, ...]
    is_output = False

    @property
    def offset(self) -> Value:
        return row_major(self.subscripts, self.buffer.shape)


@dataclass(frozen=True)
class Load(_Access):
    """Defines `result`: the element where `guard` holds; elsewhere zero, and memory is not touched."""

    result: Value
    buffer: Buffer
    subscripts: tuple[Value, ...]
    guard: Value = TRUE

    @property
    def operands(self) -> tuple[Value, ...]:
        return (self.guard, *self.subscripts)

    @property
    def defines(self) -> tuple[Value, ...]:
        return (self.result,)

    @property
    def reads(self) -> tuple[Buffer, ...]:
        return (self.buffer,)

    def map_operands(self, change: Change) -> Self:
        return replace(self, guard=change(self.guard), subscripts=tuple(map(change, self.subscripts)))


@dataclass(frozen=True)
class Store(_Access):
    buffer: Buffer
    subscripts: tuple[Value, ...]
    value: Value

    @property
    def operands(self) -> tuple[Value, ...]:
        return (*self.subscripts, self.value)

    @property
    def writes(self) -> tuple[Buffer, ...]:
        return (self.buffer,)

    def map_operands(self, change: Change) -> Self:
        return replace(self, subscripts=tuple(map(change, self.subscripts)), value=change(self.value))


@dataclass(frozen=True)
class Atomic(_Access):
    """Updates an element in one step, and defines `result` as what it held. Only a `cas` has an `expected` value."""

    result: Value
    buffer: Buffer
    subscripts: tuple[Value, ...]
    op: AtomicOp
    value: Value
    expected: Value | None = None
    varies = True

    def __post_init__(self) -> None:
        type_, name = self.buffer.type, name_of(self.buffer)
        if self.buffer.space not in ("param", "shared"):
            raise InputError(f"an atomic needs a parameter or shared memory, but {name} is one instance's own")
        takes_floats = self.op in ("add", "min", "max", "exchange")
        if type_.bits < 32 or not (type_.wraps or (type_.is_float and takes_floats)):
            kinds = "i32, i64, u32 or u64" + (", or f32 or f64" if takes_floats else "")
            raise InputError(f"an atomic {self.op} needs {kinds}, but {name} holds {type_}")
        if (self.expected is None) == (self.op == "cas"):
            raise InputError("a `cas` takes an expected value, and no other atomic does")
        for value in self.arguments:
            if value.type is not type_:
                raise InputError(f"{name} holds {type_}, not {value.type}: write {type_}(...)")

    @property
    def arguments(self) -> tuple[Value, ...]:
        return (self.value,) if self.expected is None else (self.expected, self.value)

    @property
    def stored(self) -> Value:
        """What the element holds afterwards."""
        if self.expected is not None:
            return apply("select", apply("eq", self.result, self.expected), self.value, self.result)
        return self.value if self.op == "exchange" else apply(self.op, self.result, self.value)

    @property
    def operands(self) -> tuple[Value, ...]:
        return (*self.subscripts, *self.arguments)

    @property
    def defines(self) -> tuple[Value, ...]:
        return (self.result,)

    @property
    def reads(self) -> tuple[Buffer, ...]:
        return (self.buffer,)

    @property
    def writes(self) -> tuple[Buffer, ...]:
        return (self.buffer,)

    def map_operands(self, change: Change) -> Self:
        subscripts, expected = tuple(map(change, self.subscripts)), self.expected and change(self.expected)
        return replace(self, subscripts=subscripts, value=change(self.value), expected=expected)


@dataclass(frozen=True)
class Warp(_Effect):
    """The threads of a warp that `mask` names meet, in groups of `width`. `eqsat.ir.warps` says what each gets."""

    result: Value | None  # a `sync` has none
    op: WarpOp
    args: tuple[Value, ...]
    width: int = WARP_SIZE
    mask: Value = ALL_LANES
    is_output, is_barrier, varies = False, True, True

    @property
    def operands(self) -> tuple[Value, ...]:
        return (*self.args, self.mask)

    @property
    def defines(self) -> tuple[Value, ...]:
        return () if self.result is None else (self.result,)

    def map_operands(self, change: Change) -> Self:
        return replace(self, args=tuple(map(change, self.args)), mask=change(self.mask))


class _Test(_Effect):
    condition: Value
    is_output = False

    @property
    def operands(self) -> tuple[Value, ...]:
        return (self.condition,)

    def map_operands(self, change: Change) -> Self:
        return replace(self, condition=change(self.condition))  # type: ignore[call-arg]


@dataclass(frozen=True)
class Assume(_Test):
    condition: Value


@dataclass(frozen=True)
class Barrier(_Effect):
    """All threads of the block meet."""

    is_output, is_barrier = False, True


@dataclass(frozen=True)
class Print(_Effect):
    """Writes each of `texts`, with one of `values` between each two."""

    texts: tuple[str, ...]
    values: tuple[Value, ...] = ()
    formats: tuple[str, ...] = ()

    @property
    def operands(self) -> tuple[Value, ...]:
        return self.values

    def map_operands(self, change: Change) -> Self:
        return replace(self, values=tuple(map(change, self.values)))


@dataclass(frozen=True)
class Opaque(_Effect):
    """Another compiler's operation. It may read and write the buffers among its `args`, and all of `memory`."""

    result: Value | None
    name: str
    args: tuple[Value | Buffer, ...]
    memory: tuple[Buffer, ...] = ()
    varies = True

    @property
    def operands(self) -> tuple[Value, ...]:
        return tuple(arg for arg in self.args if isinstance(arg, Value))

    @property
    def defines(self) -> tuple[Value, ...]:
        return () if self.result is None else (self.result,)

    @property
    def reads(self) -> tuple[Buffer, ...]:
        return (*self.memory, *(arg for arg in self.args if isinstance(arg, Buffer)))

    @property
    def writes(self) -> tuple[Buffer, ...]:
        return self.reads

    @property
    def refusal(self) -> InputError:
        """For whatever would run it."""
        return InputError(
            f"{self.name} is opaque and has effects, so it can only pass through: use --emit json", self.place
        )

    def map_operands(self, change: Change) -> Self:
        return replace(self, args=tuple(change(arg) if isinstance(arg, Value) else arg for arg in self.args))

    def with_buffers(self, others: Mapping[Buffer, Buffer]) -> Self:
        return replace(self, args=tuple(others.get(arg, arg) if isinstance(arg, Buffer) else arg for arg in self.args))


@dataclass(frozen=True)
class If(_Test):
    condition: Value
    body: Block
    otherwise: Block = ()

    @property
    def blocks(self) -> tuple[Block, ...]:
        return self.body, self.otherwise

    @property
    def arms(self) -> tuple[tuple[Block, Value], ...]:
        return (self.body, self.condition), (self.otherwise, negation(self.condition))

    def map_blocks(self, change: Callable[[Block], Block]) -> Self:
        return replace(self, body=change(self.body), otherwise=change(self.otherwise))


@dataclass(frozen=True)
class For(_Effect):
    kind: LoopKind
    variable: Value
    start: Value
    stop: Value
    step: int
    body: Block
    is_output = False

    @property
    def operands(self) -> tuple[Value, ...]:
        return self.start, self.stop

    @property
    def defines(self) -> tuple[Value, ...]:
        return (self.variable,)

    @property
    def blocks(self) -> tuple[Block, ...]:
        return (self.body,)

    @property
    def arms(self) -> tuple[tuple[Block, Value], ...]:
        return ((self.body, self.facts),)

    def map_operands(self, change: Change) -> Self:
        return replace(self, start=change(self.start), stop=change(self.stop))

    def map_blocks(self, change: Callable[[Block], Block]) -> Self:
        return replace(self, body=change(self.body))

    def before_stop(self, value: Value) -> Value:
        return apply("lt", value, self.stop) if self.step > 0 else apply("lt", self.stop, value)

    @property
    def runs(self) -> Value:
        """Whether there is at least one iteration."""
        return self.before_stop(self.start)

    @property
    def trips(self) -> Value:
        """The number of iterations, where there is one."""
        span = apply("sub", self.stop, self.start) if self.step > 0 else apply("sub", self.start, self.stop)
        return (
            span if abs(self.step) == 1 else apply("add", apply("floordiv", apply("sub", span, ONE), self._size), ONE)
        )

    @cached_property
    def facts(self) -> Value:
        """What holds of the variable in the body."""
        low, high = (self.start, self.variable) if self.step > 0 else (self.variable, self.start)
        on_step = apply("eq", apply("mod", apply("sub", self.variable, self.start), self._size), ZERO)
        return all_of(
            [apply("le", low, high), self.before_stop(self.variable), on_step if self._size.data > 1 else TRUE]
        )

    @property
    def _size(self) -> Value:
        return const(abs(self.step))


@dataclass(frozen=True)
class While(_Test):
    """Each iteration runs the loads in `head`, leaves unless `condition` holds, and runs `body`."""

    head: Block
    condition: Value
    body: Block

    @property
    def blocks(self) -> tuple[Block, ...]:
        return self.head, self.body

    @property
    def arms(self) -> tuple[tuple[Block, Value], ...]:
        return (self.head, TRUE), (self.body, self.condition)

    def map_blocks(self, change: Callable[[Block], Block]) -> Self:
        return replace(self, head=change(self.head), body=change(self.body))


Access = Load | Store | Atomic
# What gives effects their meaning matches on all of these and ends in `assert_never`, so mypy finds a missing case.
Effect = Declare | Access | Assume | Barrier | Warp | Print | Opaque | If | For | While | Lowered
Block = tuple[Effect, ...]


def name_of(thing: Buffer | Value) -> str:
    """The name of a buffer or variable, as the user wrote it."""
    name: str = thing.name if isinstance(thing, Buffer) else thing.data
    return name.partition(".")[0]
