"""C's types and syntax trees, as plain objects."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

from eqsat.c.text import Span
from eqsat.ir.source import InputError
from eqsat.ir.types import Type

JUMPS = ("break", "continue", "return", "goto", "label")
_STOPPING = ("abort", "exit", "__assert_fail", "__assert_rtn", "__builtin_trap", "__builtin_unreachable")


class Unreadable(InputError):
    """The C is valid, but no kernel is known to mean the same."""


@dataclass(frozen=True)
class Pointer:
    target: CType


@dataclass(frozen=True)
class Array:
    element: CType
    length: int | Node | None


class Field(NamedTuple):
    type: CType
    offset: int  # in bytes
    spans: tuple[Span, ...]


@dataclass(eq=False)
class Record:
    spelling: str
    size: int
    is_union: bool
    spans: tuple[Span, ...]
    read_fields: Callable[[], dict[str, Field]] = field(repr=False)  # on demand, since a record may point to itself

    @cached_property
    def fields(self) -> dict[str, Field]:
        return self.read_fields()


@dataclass(frozen=True)
class Opaque:
    """A type whose values a kernel cannot hold, such as a volatile one."""

    spelling: str


CType = Type | Pointer | Array | Record | Opaque
VOID = Opaque("void")


@dataclass(eq=False)
class Variable:
    name: str
    number: int  # tells it from others of that name
    type: CType
    storage: Literal["parameter", "local", "static"]
    spans: tuple[Span, ...]  # the text that decides its type
    is_const: bool = False
    is_restrict: bool = False
    initial: Node | None = None


@dataclass(eq=False)
class Node:
    """A statement or an expression. Conversions are explicit, and brackets are gone.

    | kind | children | data |
    | --- | --- | --- |
    | number | | its value |
    | variable | | a `Variable` |
    | cast | operand | whether it was written |
    | unary, binary, assign | operands | the operator; `x++` and `++x` are spelled so |
    | choice | condition, then, else | |
    | subscript | pointer, index | |
    | member | record, or pointer to one | the field's name |
    | call | arguments | the callee's name |
    | list | initial values | |
    | field | its value, in a list | its name |
    | statements | a block, whose last statement gives the value | |
    | block | statements | |
    | declare | the initial value, if any | a `Variable` |
    | if | condition, then, and perhaps else | |
    | for, do | start, condition, step, body; a `while` is a `for` | |
    | switch | value, body | |
    | case | | its number, or None for `default` |
    | label, goto | | the label's name |
    | break, continue, return | the value returned, if any | |
    | unknown | all that is below it | what to call it in a message |
    """

    kind: str
    children: tuple[Node, ...]
    data: Any
    type: CType
    span: Span = field(repr=False)
    relies: tuple[Span, ...] = field(default=(), repr=False)  # other text that decides what it means

    @property
    def is_loop(self) -> bool:
        return self.kind in ("for", "do")

    def walk(self) -> Iterator[Node]:
        pending = [self]
        while pending:
            yield (node := pending.pop())
            pending += reversed(node.children)

    @property
    def variables(self) -> set[Variable]:
        return {node.data for node in self.walk() if node.kind == "variable"}

    @property
    def stops(self) -> bool:
        """Whether it surely ends the program, as a failed `assert` does."""
        if self.kind == "block" and not any(node.kind in JUMPS for node in self.walk()):
            return any(each.stops for each in self.children)
        return self.kind == "call" and self.data in _STOPPING

    @property
    def cases(self) -> list[Node]:
        """Those in it that belong to a `switch` around it."""
        claimed = {node for each in self.walk() if each.kind == "switch" for node in each.walk()}
        return [node for node in self.walk() if node.kind == "case" and node not in claimed]

    def refuse(self, cause: str) -> Unreadable:
        return Unreadable(cause, self.span.place)


class Run(Node):
    """A block that the source does not have: some neighbours in one that it has."""


@dataclass(eq=False)
class Function:
    name: str
    parameters: tuple[Variable, ...]
    result: CType
    body: Node
    span: Span
    relies: tuple[Span, ...]
    is_static: bool
    is_inline: bool
    obstacle: str | None  # why its body cannot stand for a call of it
    unseen: frozenset[str]  # names in its text that this build does not compile, as in `#ifdef DEBUG`

    @cached_property
    def declared(self) -> set[Variable]:
        return {node.data for node in self.body.walk() if node.kind == "declare"} | set(self.parameters)

    @cached_property
    def addressed(self) -> set[Variable]:
        """The variables that a pointer may lead to."""
        roots = (_root(node.children[0]) for node in self.body.walk() if node.kind == "unary" and node.data == "&")
        decayed = (_root(node) for node in self.body.walk() if node.kind == "member" and isinstance(node.type, Array))
        return {variable for variable in (*roots, *decayed) if variable}

    @cached_property
    def changed(self) -> set[Variable]:
        """The variables that may not keep their first value."""
        return self.addressed | assigned(self.body)

    @cached_property
    def writes_memory(self) -> bool:
        """Apart from its own variables, and from what it calls."""
        return any(root is None or root.storage == "static" for root in _written(self.body))


def assigned(code: Node) -> set[Variable]:
    return {variable for variable in _written(code) if variable}


def _written(code: Node) -> Iterator[Variable | None]:
    for node in code.walk():
        if node.kind == "assign" or (node.kind == "unary" and node.data in ("x++", "x--", "++x", "--x")):
            yield _root(node.children[0])


def _root(node: Node) -> Variable | None:
    while node.kind == "member" and isinstance(node.children[0].type, Record):
        node = node.children[0]
    return node.data if node.kind == "variable" else None


def size_of(type_: Type) -> int:
    return max(1, type_.bits // 8)


def innermost(type_: CType) -> CType:
    """What an array of any rank holds."""
    return innermost(type_.element) if isinstance(type_, Array) else type_
