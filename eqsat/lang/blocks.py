"""Blocks, loops and regions while they are being built, and what their names stand for."""

from __future__ import annotations

from collections import ChainMap
from dataclasses import dataclass, field

from eqsat.ir.kernel import Block, Buffer, Effect, Lowered, Store, has_barrier, written
from eqsat.ir.lanes import Shape, lanes_of
from eqsat.ir.values import TRUE, ZERO, Value
from eqsat.lang.jumps import always_jumps
from eqsat.lang.literals import Operand
from eqsat.lang.views import View


@dataclass(frozen=True)
class Unset:
    """A name that was set, but cannot be used here."""

    reason: str


ABSENT = Unset("is None here")
Binding = Operand | Buffer | View | Unset


@dataclass(eq=False)
class OpenBlock:
    """A block being built. Its tables lie over those of the block around it, so that opening one copies nothing."""

    effects: list[Effect] = field(default_factory=list)
    names: ChainMap[str, Binding] = field(default_factory=ChainMap)
    homes: ChainMap[str, Buffer] = field(default_factory=ChainMap)  # where a name lives while control flow changes it
    versions: ChainMap[Buffer, object] = field(default_factory=ChainMap)  # a new one with each store
    contents: ChainMap[object, Value] = field(default_factory=ChainMap)  # what memory is known to hold, by `key`
    stretch: object = None  # a new one wherever memory may have changed with no store in sight
    has_left: bool = False  # whether every path has jumped, so that whatever is added now never runs

    @property
    def block(self) -> Block:
        return tuple(self.effects)

    @property
    def assigned(self) -> list[str]:
        """The names set in this block itself."""
        return list(self.names.maps[0])

    def version(self, buffer: Buffer) -> object:
        return self.versions.get(buffer, buffer)

    def key(self, buffer: Buffer, subscripts: tuple[Value, ...]) -> object:
        return self.version(buffer), subscripts

    def add(self, effect: Effect) -> None:
        self.effects.append(effect)
        self.has_left |= always_jumps((effect,))
        for buffer in written((effect,)):
            self.versions[buffer] = object()
        if has_barrier((effect,)):
            self.contents, self.stretch = ChainMap(), object()

    def adopt(self, inner: OpenBlock) -> None:
        """Go on from the end of a block that was opened here, as if it had not been a block of its own."""
        self.effects += inner.effects
        self.names.update(inner.names.maps[0])
        self.homes.update(inner.homes.maps[0])
        self.versions.update(inner.versions.maps[0])
        if inner.stretch is self.stretch:
            self.contents.update(inner.contents.maps[0])
        else:
            self.contents, self.stretch = inner.contents, inner.stretch
        self.has_left |= inner.has_left

    def put(self, home: Buffer, value: Value) -> None:
        lanes = lanes_of(shape_of_slot(home))
        if self.contents.get(self.key(home, lanes)) is not value:
            self.add(Store(home, lanes, value))
            if not lanes:
                self.contents[self.key(home, lanes)] = value


@dataclass(eq=False)
class OpenLoop:
    """A loop being built, to which `break` and `continue` go."""

    body: OpenBlock
    carried: dict[str, Buffer]
    variable: Value = ZERO  # of a counted loop
    head: Block | None = None  # of a `while`, once its condition is known
    condition: Value = TRUE


@dataclass(frozen=True, eq=False)
class Exit(Lowered):
    """Marks where a region is left. The values are stored here, if not all its exits agree on them."""

    names: dict[str, Binding]
    value: Operand | None

    def __eq__(self, other: object) -> bool:
        return self is other

    def __hash__(self) -> int:
        return id(self)


@dataclass(eq=False)
class OpenRegion:
    """A stretch of code that can be left early, such as the body of a function."""

    keeps_names: bool
    exits: list[Exit] = field(default_factory=list)
    result: Value | None = None  # once it is closed. An exit with no value, beside others with one, gives zero

    @property
    def may_give_nothing(self) -> bool:
        return any(each.value is None for each in self.exits)


def shape_of_slot(slot: Buffer) -> Shape:
    return tuple(extent.data for extent in slot.shape)
