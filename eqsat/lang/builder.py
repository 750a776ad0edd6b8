"""Turns assignments, branches and loops into a skeleton of effects over values that never change."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import count

from eqsat.ir.kernel import Block, Buffer, Declare, Effect, If, Load, Store, written
from eqsat.ir.source import InputError, Place
from eqsat.ir.types import Type
from eqsat.ir.values import TRUE, Value, all_of, apply, conjuncts, const, negation, var
from eqsat.lang.literals import Operand


@dataclass(frozen=True)
class Unset:
    """A name that was set, but cannot be used here."""

    reason: str


Binding = Operand | Buffer | Unset


@dataclass
class Scope:
    effects: list[Effect] = field(default_factory=list)
    names: dict[str, Binding] = field(default_factory=dict)
    homes: dict[str, Buffer] = field(default_factory=dict)  # where a name lives while control flow changes it
    contents: dict[tuple[Buffer, tuple[Value, ...]], Value] = field(
        default_factory=dict
    )  # what memory is known to hold

    @property
    def block(self) -> Block:
        return tuple(self.effects)


class Builder:
    def __init__(self) -> None:
        self.scope = Scope()
        self.labels: dict[Value, str] = {}
        self._numbers = count(1)

    def unique(self, name: str) -> str:
        return f"{name}.{next(self._numbers)}"

    @contextmanager
    def nested(self) -> Iterator[Scope]:
        outer = self.scope
        self.scope = Scope([], dict(outer.names), dict(outer.homes), dict(outer.contents))
        yield self.scope
        self.scope = outer

    def add(self, effect: Effect) -> None:
        self.scope.effects.append(effect)
        if changed := written((effect,)):
            self.scope.contents = {key: value for key, value in self.scope.contents.items() if key[0] not in changed}

    def load(self, buffer: Buffer, subscripts: tuple[Value, ...], place: Place | None = None) -> Value:
        if (buffer, subscripts) not in self.scope.contents:
            result = var(self.unique(buffer.name.partition(".")[0]), buffer.type)
            self.add(Load(result, buffer, subscripts, place=place))
            self.scope.contents[buffer, subscripts] = result
        return self.scope.contents[buffer, subscripts]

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
            _put(self.scope, self.home(name, value.type), value)

    def restore(self, names: list[str]) -> None:
        for name in names:
            self.scope.names[name] = self.load(self.scope.homes[name], ())

    def under(self, condition: Value, read: Callable[[], Operand]) -> Operand:
        """What `read` gives, with its effects confined to where `condition` holds."""
        if condition is TRUE:
            return read()
        with self.nested() as arm:
            result = read()
        loads = [effect for effect in arm.effects if isinstance(effect, Load) and effect.buffer.shape]
        if len(loads) == len(arm.effects):
            for load in loads:
                self.add(replace(load, guard=all_of([*conjuncts(condition), *conjuncts(load.guard)])))
            return result
        if not isinstance(result, Value):
            raise InputError("a helper with loops or stores must return a typed value: write a cast")
        slot = Buffer(self.unique("result"), result.type, (), "variable")
        self.add(Declare(slot))
        self.add(If(condition, (*arm.effects, Store(slot, (), result)), (Store(slot, (), const(0, slot.type)),)))
        return self.load(slot, ())

    def join(self, condition: Value, taken: Scope, other: Scope, place: Place) -> None:
        """End an `if`. Arms that only assign become selects."""
        pure = not taken.effects and not other.effects
        merged = []
        for name in {**taken.names, **other.names}:
            first, second = taken.names.get(name), other.names.get(name)
            if first is second and first is not None:
                self.scope.names[name] = first
            elif not (isinstance(first, Value) and isinstance(second, Value) and first.type is second.type):
                self.scope.names[name] = Unset(f"is not set to one type in both arms of the `if` on line {place.line}")
            elif pure:
                self.scope.names[name] = apply("select", condition, first, second)
            else:
                home = self.home(name, first.type)
                _put(taken, home, first)
                _put(other, home, second)
                merged.append(name)
        if taken.effects:
            self.add(If(condition, taken.block, other.block, place=place))
        elif other.effects:
            self.add(If(negation(condition), other.block, place=place))
        self.restore(merged)


def _put(scope: Scope, home: Buffer, value: Value) -> None:
    if scope.contents.get((home, ())) is not value:
        scope.effects.append(Store(home, (), value))
        scope.contents[home, ()] = value
