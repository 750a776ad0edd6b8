"""Calls of declared operations."""

from collections.abc import Sequence

from eqsat.ir.declared import Declared
from eqsat.ir.source import InputError
from eqsat.ir.text import literal_type
from eqsat.ir.types import Type
from eqsat.ir.values import Value
from eqsat.lang.literals import Operand, default_type, settle


def call_of(overloads: Sequence[Declared], operands: Sequence[Operand]) -> Value | None:
    """Of the one that takes these operands. Where several would, literals are like the operands beside them."""
    fitting = [each for each in overloads if len(each.params) == len(operands)]
    fitting = [each for each in fitting if all(map(_fits, operands, each.takes))]
    if len(fitting) > 1:
        beside = [each.type for each in operands if isinstance(each, Value)]
        usual = tuple(
            each.type if isinstance(each, Value) else literal_type(default_type(each).is_float, beside)
            for each in operands
        )
        chosen = [each for each in fitting if each.takes == usual]
        if not chosen:
            example = next(type_ for type_, other in zip(fitting[0].takes, fitting[1].takes) if type_ is not other)
            raise InputError(f"{fitting[0].name} takes several types: write a cast, such as {example}(...)")
        fitting = chosen
    return fitting[0](*map(settle, operands, fitting[0].takes)) if fitting else None


def mismatch(overloads: Sequence[Declared], operands: Sequence[Operand]) -> InputError:
    given = ", ".join(str(each.type) if isinstance(each, Value) else "a number" for each in operands)
    others = f", and for {len(overloads) - 1} other choices of types" * (len(overloads) > 1)
    return InputError(f"{overloads[0].name} does not take ({given}): it is declared as {overloads[0]}{others}")


def _fits(operand: Operand, type_: Type) -> bool:
    if isinstance(operand, Value):
        return operand.type is type_
    return type_.is_float or (type_.is_integer and not default_type(operand).is_float)
