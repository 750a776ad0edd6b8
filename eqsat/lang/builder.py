"""Turns assignments, branches and loops into a skeleton of effects over values that never change."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import count

from eqsat.ir.kernel import Block, Buffer, Declare, Effect, If, Load, Store, name_of, written
from eqsat.ir.source import InputError, Place
from eqsat.ir.types import Type
from eqsat.ir.values import TRUE, Value, all_of, apply, conjuncts, const, negation, var
from eqsat.lang.literals import Literal, Operand, settle


@dataclass(frozen=True)
class Unset:
    """A name that was set, but cannot be used here."""

    reason: str


Binding = Operand | Buffer | Unset


@dataclass
class Scope:
    """A block being built. Its tables lie over those of the block around it, so that opening one copies nothing."""

    effects: list[Effect] = field(default_factory=list)
    names: ChainMap[str, Binding] = field(default_factory=ChainMap)
    homes: ChainMap[str, Buffer] = field(default_factory=ChainMap)  # where a name lives while control flow changes it
    versions: ChainMap[Buffer, object] = field(default_factory=ChainMap)  # a new one with each store
    contents: ChainMap[object, Value] = field(default_factory=ChainMap)  # what memory is known to hold, by `key`

    @property
    def block(self) -> Block:
        return tuple(self.effects)

    @property
    def assigned(self) -> list[str]:
        """The names set in this block itself."""
        return list(self.names.maps[0])

    def key(self, buffer: Buffer, subscripts: tuple[Value, ...]) -> object:
        return self.versions.get(buffer, buffer), subscripts

    def add(self, effect: Effect) -> None:
        self.effects.append(effect)
        for buffer in written((effect,)):
            self.versions[buffer] = object()

    def put(self, home: Buffer, value: Value) -> None:
        if self.contents.get(self.key(home, ())) is not value:
            self.add(Store(home, (), value))
            self.contents[self.key(home, ())] = value


class Builder:
    def __init__(self) -> None:
        self.scope = Scope()
        self.labels: dict[Value, str] = {}
        self._numbers = count(1)

    def unique(self, name: str) -> str:
        return f"{name}.{next(self._numbers)}"

    @contextmanager
    def nested(self, *, loop: bool = False, parallel: bool = False) -> Iterator[Scope]:
        """A loop's earlier iterations may have changed memory, and parallel instances must not share variables."""
        outer = self.scope
        homes = ChainMap() if parallel else outer.homes.new_child()
        contents = ChainMap() if loop else outer.contents.new_child()
        self.scope = Scope([], outer.names.new_child(), homes, outer.versions.new_child(), contents)
        yield self.scope
        self.scope = outer

    def add(self, effect: Effect) -> None:
        self.scope.add(effect)

    def load(self, buffer: Buffer, subscripts: tuple[Value, ...], place: Place | None = None) -> Value:
        key = self.scope.key(buffer, subscripts)
        if key not in self.scope.contents:
            result = var(self.unique(name_of(buffer)), buffer.type)
            self.add(Load(result, buffer, subscripts, place=place))
            self.scope.contents[key] = result
        return self.scope.contents[key]

    def home(self, name: str, type_: Type) -> Buffer:
        if name not in self.scope.homes or self.scope.homes[name].type is not type_:
            self.scope.homes[name] = Buffer(self.unique(name), type_, (), "variable")
            self.add(Declare(self.scope.homes[name]))
        return self.scope.homes[name]

    def save(self, names: list[str]) -> None:
        """Put each name's value in its home, so that it survives control flow."""
        for name in names:
            value = self.scope.names[name]
            if isinstance(value, Unset):
                raise InputError(f"{name} {value.reason}")
            assert isinstance(value, Value)
            self.scope.put(self.home(name, value.type), value)

    def restore(self, names: list[str]) -> None:
        for name in names:
            self.scope.names[name] = self.load(self.scope.homes[name], ())

    def under(self, condition: Value, read: Callable[[], Operand]) -> Operand:
        """What `read` gives, with its effects confined to where `condition` holds."""
        with self.nested() as arm:
            result = read()
        loads = [effect for effect in arm.effects if isinstance(effect, Load) and effect.buffer.shape]
        if len(loads) == len(arm.effects):
            for load in loads:
                implied = load.guard is not TRUE and set(conjuncts(condition)) <= set(conjuncts(load.guard))
                self.add(load if implied else replace(load, guard=all_of([condition, load.guard])))
            return result
        if isinstance(result, int | float):
            self.add(If(condition, arm.block))
            return result
        result = settle(result)
        slot = Buffer(self.unique("result"), result.type, (), "variable")
        self.add(Declare(slot))
        self.add(If(condition, (*arm.effects, Store(slot, (), result)), (Store(slot, (), const(0, slot.type)),)))
        return self.load(slot, ())

    def join(self, condition: Value, taken: Scope, other: Scope, place: Place) -> None:
        """End an `if`. Arms that only assign become selects."""
        pure = not taken.effects and not other.effects
        merged = []
        for name in sorted({*taken.assigned, *other.assigned}):
            first, second = taken.names.get(name), other.names.get(name)
            first, second = _beside(first, second), _beside(second, first)
            if first is second and first is not None:
                self.scope.names[name] = first
            elif not (isinstance(first, Value) and isinstance(second, Value) and first.type is second.type):
                self.scope.names[name] = Unset(f"is not set to one type in both arms of the `if` on line {place.line}")
            elif pure:
                self.scope.names[name] = apply("select", condition, first, second)
            else:
                home = self.home(name, first.type)
                taken.put(home, first)
                other.put(home, second)
                merged.append(name)
        if taken.effects:
            self.add(If(condition, taken.block, other.block, place=place))
        elif other.effects:
            self.add(If(negation(condition), other.block, place=place))
        self.restore(merged)


def _beside(binding: Binding | None, other: Binding | None) -> Binding | None:
    """A helper's literal argument takes the type that the other arm of an `if` gave to its name."""
    return settle(binding, other.type) if isinstance(binding, Literal) and isinstance(other, Value) else binding
