"""The operations and types that users declare.

A value names a declared operation by a key that is made from all of its declaration. So two declarations of one name
never meet, whatever else the process has read, and none is mistaken for the built-in operation that it shadows.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from eqsat.ir.ops import DECLARED
from eqsat.ir.source import InputError
from eqsat.ir.types import Type
from eqsat.ir.values import ZERO, Value, make, postorder, rebuild, substitute, var

MAX_OPERANDS = 16
# Of a body, with those of the operations that it calls put in. The prover and the matcher go down it by recursion.
MAX_SIZE, MAX_DEPTH = 2000, 100


class Native(NamedTuple):
    """How one dialect spells an operation: an expression in its parameters, or the name of a function."""

    dialect: str
    text: str
    header: str = ""


@dataclass(frozen=True, eq=False)
class Declared:
    """An operation at one choice of types. It is pure and total. With no `body`, nothing more is known of it."""

    op: str  # the key
    name: str
    params: tuple[Value, ...]
    result: Type
    body: Value | None
    cost: int | None
    natives: tuple[Native, ...]

    def __call__(self, *args: Value) -> Value:
        """Only leaves have no operands, so one that takes none is given a 0."""
        return make(self.op, self.result, args or (ZERO,))

    def __reduce__(self) -> tuple[Any, ...]:
        return declare, (self.name, self.params, self.result, self.body, self.cost, self.natives)

    def __str__(self) -> str:
        return f"{self.name}({', '.join(f'{param.data}: {param.type}' for param in self.params)}) -> {self.result}"

    @property
    def takes(self) -> tuple[Type, ...]:
        return tuple(param.type for param in self.params)

    @cached_property
    def meaning(self) -> Value | None:
        """The body, in which no operation that has one is left."""
        return self.body and inlined(self.body)

    @cached_property
    def is_computable(self) -> bool:
        return self.meaning is not None and not declared_in([self.meaning])

    def bound(self, operands: Iterable[Any]) -> dict[Value, Any]:
        return dict(zip(self.params, operands))

    def native(self, dialect: str) -> Native | None:
        return next((each for each in self.natives if each.dialect == dialect), None)


def declare(
    name: str,
    params: Sequence[Value],
    result: Type,
    body: Value | None = None,
    cost: int | None = None,
    natives: Sequence[Native] = (),
) -> Declared:
    """Equal declarations give one object. `params` are the variables of the body."""
    from hashlib import blake2b  # few runs declare anything

    if len(params) > MAX_OPERANDS:
        raise InputError(f"{name} has {len(params)} operands, and an operation may have {MAX_OPERANDS}")
    numbers = {value: number for number, value in enumerate(postorder([*params, *filter(None, [body])]))}
    nodes = [(value.op, value.type, value.data, [numbers[arg] for arg in value.args]) for value in numbers]
    whole = len(params), nodes, body and numbers[body], result, cost, tuple(natives)
    op = f"{name}.{blake2b(repr(whole).encode(), digest_size=8).hexdigest()}"
    return DECLARED.setdefault(op, Declared(op, name, tuple(params), result, body, cost, tuple(natives)))


def uninterpreted(name: str, takes: Sequence[Type], result: Type) -> Declared:
    """One that is known by its signature alone, until `Vocabulary.adopt` finds its declaration."""
    return declare(name, [var(f"x{position}", type_) for position, type_ in enumerate(takes)], result)


def check_size(name: str, body: Value) -> None:
    """Each of the operations that the body calls has been checked, so the work is bounded."""
    depths: dict[Value, int] = {}
    done: dict[Value, Value] = {}
    for part in postorder([body]):
        for value in postorder([rebuild(part, done, _opened)], depths):
            depths[value] = 1 + max((depths[arg] for arg in value.args), default=0)
            if len(depths) > MAX_SIZE or depths[value] > MAX_DEPTH:
                limit = f"{MAX_SIZE:,} terms" if len(depths) > MAX_SIZE else f"{MAX_DEPTH} levels"
                raise InputError(f"with the operations that it calls put in, the body of {name} has over {limit}")


def declared_in(roots: Iterable[Value]) -> list[Declared]:
    """Those that the values call themselves."""
    if not DECLARED:
        return []
    return list(dict.fromkeys(DECLARED[value.op] for value in postorder(roots) if value.op in DECLARED))


def _opened(value: Value) -> Value:
    declared = DECLARED.get(value.op)
    return substitute(declared.meaning, declared.bound(value.args)) if declared and declared.meaning else value


def inlined(root: Value) -> Value:
    """With its body in place of each operation that has one."""
    return rebuild(root, {}, _opened) if DECLARED else root


def inliner(chosen: Callable[[Declared], object]) -> Callable[[Value], Value]:
    """Like `inlined`, for some operations only, and for many values."""
    done: dict[Value, Value] = {}
    bodies: dict[Declared, Value] = {}

    def visit(value: Value) -> Value:
        declared = DECLARED.get(value.op)
        if not (declared and declared.body and chosen(declared)):
            return value
        if declared not in bodies:
            bodies[declared] = rebuild(declared.body, {}, visit)
        return substitute(bodies[declared], declared.bound(value.args))

    return lambda root: rebuild(root, done, visit)


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """What a text may name besides the language's own. One name may stand for operations on different types."""

    types: Mapping[str, Type] = field(default_factory=dict)
    ops: Mapping[str, tuple[Declared, ...]] = field(default_factory=dict)

    @staticmethod
    def of(values: Iterable[Value], types: Iterable[Type] = ()) -> Vocabulary:
        """Enough to read back the text of the values."""
        order = postorder(values)
        opaque = [type_ for type_ in (*types, *(value.type for value in order)) if type_.kind == "opaque"]
        return Vocabulary().extended(opaque, declared_in(order))

    def __iter__(self) -> Iterator[Declared]:
        return (each for overloads in self.ops.values() for each in overloads)

    def __bool__(self) -> bool:
        return bool(self.types or self.ops)

    def extended(self, types: Iterable[Type] = (), ops: Iterable[Declared] = ()) -> Vocabulary:
        more = dict(self.ops)
        for each in ops:
            by_types = {other.takes: other for other in (*more.get(each.name, ()), each)}  # the later one wins
            more[each.name] = tuple(by_types.values())
        return Vocabulary({**self.types, **{type_.name: type_ for type_ in types}}, more)

    def find(self, name: str, takes: Sequence[Type]) -> Declared | None:
        return next((each for each in self.ops.get(name, ()) if each.takes == tuple(takes)), None)

    def adopt(self, value: Value) -> Value:
        """A call of an operation that was known by its signature alone, as one of the declaration here."""
        theirs = DECLARED.get(value.op)
        if theirs is None or theirs.body or not (ours := self.find(theirs.name, theirs.takes)):
            return value
        if ours.result is not theirs.result:
            raise InputError(f"the rules declare {ours}, but the kernel has it give {theirs.result}")
        return ours(*value.args)


NOTHING_DECLARED = Vocabulary()
