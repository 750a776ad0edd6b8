"""Offsets, in the forms that vectors and unrolled loops need."""

from collections.abc import Container
from functools import lru_cache

from eqsat.ir.exact import operate
from eqsat.ir.types import BOOL, INDEX
from eqsat.ir.values import ONE, ZERO, Value, apply, const, postorder, rebuild

_REMEMBERED = 1 << 12  # offsets: the copies of an unrolled loop have nearly the same ones


def split(offset: Value) -> tuple[Value, int]:
    """A `folded` offset as a value and the constant that is added to it."""
    if offset.op == "const":
        return ZERO, offset.data
    if offset.op == "add" and offset.args[1].op == "const":
        return offset.args[0], offset.args[1].data
    return offset, 0


def moved(offset: Value, by: int) -> Value:
    base, number = split(offset)
    number = INDEX.wrap(number + by)
    return const(number) if base is ZERO else apply("add", base, const(number)) if number else base


@lru_cache(_REMEMBERED)
def folded(offset: Value) -> Value:
    """The offset with its constant terms gathered at the end, so that neighbours share the rest."""
    return rebuild(offset, {}, _fold)


def _is_number(value: Value) -> bool:
    return value.op == "const" and not value.type.is_float


@lru_cache(_REMEMBERED)
def _fold(value: Value) -> Value:
    if value.type in (INDEX, BOOL) and value.args and all(_is_number(arg) for arg in value.args):
        return const(value.type.wrap(operate(value.op, value.type, [arg.data for arg in value.args])), value.type)
    if value.type is not INDEX or value.op not in ("add", "sub", "mul", "neg"):
        return value
    if value.op == "neg":
        return _fold(apply("sub", ZERO, *value.args))
    (a, m), (b, n) = map(split, value.args)
    if value.op == "add":
        return moved(a if b is ZERO else b if a is ZERO else apply("add", a, b), m + n)
    if value.op == "sub":
        return moved(a if b is ZERO else ZERO if a is b else apply("sub", a, b), m - n)
    if a is ZERO:
        (a, m), (b, n) = (b, n), (a, m)
    if b is not ZERO:
        return value
    return moved(ZERO if a is ZERO or n == 0 else a if n == 1 else apply("mul", a, const(n)), m * n)


def stride(offset: Value, lane: Value, varying: Container[Value]) -> Value | None:
    """By how much the offset grows from each lane to the next, if that is always the same."""
    strides: dict[Value, Value] = {}
    for value in postorder([offset], enter=varying.__contains__):
        if value is lane or value not in varying:
            strides[value] = ONE if value is lane else ZERO
        elif value.op in ("add", "sub", "neg"):
            strides[value] = apply(value.op, *(strides[arg] for arg in value.args))
        elif value.op == "mul" and not all(arg in varying for arg in value.args):
            strides[value] = apply("mul", *(strides[arg] if arg in varying else arg for arg in value.args))
        else:
            return None
    return folded(strides[offset])
