"""Literals, which have no type until they meet a value that has one."""

import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

from eqsat.ir.ops import OPS
from eqsat.ir.source import InputError
from eqsat.ir.types import BOOL, F32, INDEX, Type
from eqsat.ir.values import Value, apply, const

MAX_LITERAL_BITS = 1024


class Choice(NamedTuple):
    """A select between literals, which is as free as they are."""

    test: Value
    chosen: "Literal"
    other: "Literal"


Literal = int | float | Choice
Operand = Value | Literal

_PYTHON_NAMES = {"div": "truediv", "and": "and_", "or": "or_", "shl": "lshift", "shr": "rshift", "not": "invert"}
_ARITHMETIC: dict[str, Callable[..., Any]] = {"**": operator.pow} | {
    name: getattr(operator, _PYTHON_NAMES.get(name, name)) for name, op in OPS.items() if op.symbol and not op.compares
}


def calculate(op: str, operands: list[Operand]) -> Literal | None:
    """Arithmetic on literals alone, as Python does it. None where the operation is left to typed values."""
    if op not in _ARITHMETIC or any(isinstance(operand, Value | Choice) for operand in operands):
        return None
    too_wide = InputError(f"this number is wider than {MAX_LITERAL_BITS} bits")
    match op, operands:
        case "shl" | "**", [int(), int(count)] if count > MAX_LITERAL_BITS:
            raise too_wide
    try:
        result = _ARITHMETIC[op](*operands)
    except (ZeroDivisionError, TypeError, ValueError):
        return None
    except OverflowError:
        raise too_wide from None
    if isinstance(result, int) and result.bit_length() > MAX_LITERAL_BITS:
        raise too_wide
    return result if isinstance(result, int | float) else None


def default_type(*literals: Literal) -> Type:
    def is_float(literal: Literal) -> bool:
        if isinstance(literal, Choice):
            return is_float(literal.chosen) or is_float(literal.other)
        return isinstance(literal, float)

    return F32 if any(map(is_float, literals)) else INDEX


def settle(operand: Operand, type_: Type | None = None) -> Value:
    """A value as it is, or a literal as a value of `type_`, or else of its default type."""
    if isinstance(operand, Value):
        return operand
    type_ = type_ or default_type(operand)
    if isinstance(operand, Choice):
        return apply("select", operand.test, settle(operand.chosen, type_), settle(operand.other, type_))
    if type_.is_float:
        return const(_nearest(operand, type_), type_)
    if type_.kind == "opaque":
        raise InputError(f"{operand} is not a {type_}: declare an operation that gives one")
    if type_ is BOOL:
        raise InputError(f"{operand} is not a bool: write True or False, or compare")
    if isinstance(operand, float):
        raise InputError(f"{operand} is a float, but stands beside {type_}: write a cast, such as f32(...)")
    if not type_.min <= operand <= type_.max:
        raise InputError(f"{operand} does not fit in {type_}, which holds {type_.min} to {type_.max}")
    return const(operand, type_)


def _nearest(number: float, type_: Type) -> float:
    from eqsat.ir.evaluate import nearest  # NumPy is slow to import, and index arithmetic never needs it

    if isinstance(number, float) and not math.isfinite(number):
        return number
    if abs(number) > 1.7976931348623157e308 or math.isinf(rounded := nearest(number, type_)):
        raise InputError(f"{number} does not fit in {type_}")
    return rounded


def alike(operands: list[Operand], default: Type | None = None) -> list[Value]:
    """The operands, with each literal given the type of the first that has one."""
    typed = [operand.type for operand in operands if isinstance(operand, Value)]
    literals = [operand for operand in operands if not isinstance(operand, Value)]
    type_ = typed[0] if typed else default or default_type(*literals)
    return [settle(operand, type_) for operand in operands]


def select(test: Value, chosen: Operand, other: Operand) -> Operand:
    if isinstance(chosen, Value) or isinstance(other, Value):
        return apply("select", test, *alike([chosen, other]))
    return Choice(test, chosen, other)
