"""Pure values. They are hash-consed: equal values are one object."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from functools import reduce
from typing import Any
from weakref import WeakValueDictionary

from eqsat.ir.ops import COMPARISONS, OPS
from eqsat.ir.source import InputError
from eqsat.ir.types import BOOL, INDEX, Type
from eqsat.system.lock import INTERNING


class Value:
    """An operation of the table on `args`, or a leaf: a `const` whose `data` is a number, or a `var`, a name.

    Every operation is total, so a value can be computed anywhere that its variables are in scope.
    """

    __slots__ = ("__weakref__", "args", "data", "op", "type")
    op: str
    type: Type
    args: tuple[Value, ...]
    data: Any

    def __repr__(self) -> str:
        from eqsat.ir.text import show

        return show(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return make, (self.op, self.type, self.args, self.data)


_interned: WeakValueDictionary[tuple[object, ...], Value] = WeakValueDictionary()
_recent: deque[Value] = deque(maxlen=1 << 13)  # passes make the same ones over and over, and interning is slow


def make(op: str, type_: Type, args: tuple[Value, ...] = (), data: Any = None) -> Value:
    """The value with these parts, unchecked."""
    key = (op, type_, args, data.hex() if type(data) is float else data)  # -0.0 is not 0.0, and NaN is NaN
    value = _interned.get(key)
    if value is None:
        value = Value()
        value.op, value.type, value.args, value.data = op, type_, args, data
        with INTERNING:  # another thread may have made it meanwhile
            value = _interned.setdefault(key, value)
        _recent.append(value)
    return value


def const(number: float, type_: Type = INDEX) -> Value:
    """`number` must be exactly a value of the type."""
    return make("const", type_, (), float(number) if type_.is_float else int(number))


def var(name: str, type_: Type = INDEX) -> Value:
    return make("var", type_, (), name)


TRUE, FALSE = const(1, BOOL), const(0, BOOL)
ZERO, ONE = const(0), const(1)


def apply(op: str, *args: Value) -> Value:
    """An operation other than a conversion, with its operands' types checked."""
    operands = args[1:] if op == "select" else args
    if len(args) != OPS[op].arity:
        raise InputError(f"{op} takes {OPS[op].arity} operand{'s' * (OPS[op].arity > 1)}, not {len(args)}")
    if op == "select" and args[0].type is not BOOL:
        raise InputError(f"a condition must be a bool, not {args[0].type}: compare it, as in `x != 0`")
    type_ = operands[0].type
    for operand in operands:
        if operand.type is not type_:
            advice = "" if "opaque" in (type_.kind, operand.type.kind) else f": write a cast, such as {type_}(...)"
            raise InputError(f"{type_} and {operand.type} do not mix{advice}")
    if type_.kind not in OPS[op].accepts:
        advice = ": use // or cast to a float" if op == "div" else ""
        raise InputError(f"`{OPS[op].symbol or op}` is not defined on {type_}{advice}")
    return make(op, BOOL if op in COMPARISONS else type_, args)


def convert(op: str, value: Value, type_: Type) -> Value:
    """A `cast` or `bitcast`."""
    if value.type is not type_ and "opaque" in (value.type.kind, type_.kind):
        raise InputError(f"{value.type} cannot be made into {type_}: declare an operation for that")
    if op == "bitcast" and (value.type.bits != type_.bits or type_ is BOOL):
        raise InputError(f"bitcast needs two number types of one width, not {value.type} and {type_}")
    return value if value.type is type_ else make(op, type_, (value,))


def all_of(conditions: Iterable[Value]) -> Value:
    needed = [condition for condition in conditions if condition is not TRUE]
    return reduce(lambda left, right: apply("and", left, right), needed) if needed else TRUE


def negation(condition: Value) -> Value:
    return condition.args[0] if condition.op == "not" else apply("not", condition)


def conjuncts(condition: Value) -> list[Value]:
    """The conditions whose `and` this is, each once."""
    parts = postorder([condition], enter=lambda value: value.op == "and")
    return [part for part in parts if part.op != "and" and part is not TRUE]


def outcomes(condition: Value, truth: bool = True) -> list[tuple[Value, bool]]:
    """The tests that must each go one way, for the condition to go this way."""
    found, pending = dict[tuple[Value, bool], None](), [(condition, truth)]
    while pending:
        if (pair := pending.pop()) not in found:
            found[pair] = None
            pending += _implied(*pair)
    return [pair for pair in found if not _implied(*pair)]


def _implied(test: Value, truth: bool) -> list[tuple[Value, bool]]:
    if test.op == "not":
        return [(test.args[0], not truth)]
    return [(arg, truth) for arg in reversed(test.args)] if test.op == ("and" if truth else "or") else []


def postorder(
    roots: Iterable[Value], known: Container[Any] = (), enter: Callable[[Value], bool] | None = None
) -> list[Value]:
    """Each value under `roots` once, after its operands. Leaves out the `known` ones, and what only they use."""
    order: dict[Value, None] = {}
    stack: list[tuple[Value | None, Iterator[Value]]] = [(None, iter(roots))]
    while stack:
        parent, children = stack[-1]
        for child in children:
            if child in order or child in known:
                continue
            if child.args and (enter is None or enter(child)):
                stack.append((child, iter(child.args)))
                break
            order[child] = None
        else:
            stack.pop()
            if parent is not None:
                order[parent] = None
    return list(order)


def variables(*roots: Value) -> list[Value]:
    return [value for value in postorder(roots) if value.op == "var"]


def rebuild(root: Value, done: dict[Value, Value], visit: Callable[[Value], Value] | None = None) -> Value:
    """`root` with the values in `done` replaced, and `visit` applied bottom-up. Adds what it builds to `done`."""
    if root in done:
        return done[root]
    for value in postorder([root], done):
        args = tuple([done[arg] for arg in value.args]) if value.args else ()
        new = value if args == value.args else make(value.op, value.type, args, value.data)
        done[value] = visit(new) if visit else new
    return done[root]


def substitute(root: Value, replacements: Mapping[Value, Value]) -> Value:
    return rebuild(root, dict(replacements))


def row_major(subscripts: Iterable[Value], extents: Iterable[Value]) -> Value:
    """The offset of an element, by multiplying and adding. A lone subscript is an offset already."""
    offset = ZERO
    for position, (subscript, extent) in enumerate(zip(subscripts, extents)):
        offset = apply("add", apply("mul", offset, extent), subscript) if position else subscript
    return offset


def unravel(offset: Value, extents: Sequence[Value]) -> list[Value]:
    """The subscripts of the element at an offset: the reverse of `row_major`."""
    subscripts = []
    for extent in reversed(extents[1:]):
        subscripts.append(apply("mod", offset, extent))
        offset = apply("floordiv", offset, extent)
    return [offset, *reversed(subscripts)]
