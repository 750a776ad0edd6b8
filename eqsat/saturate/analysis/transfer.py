"""The range and the known bits of any operation's result, from those of its operands."""

from collections.abc import Sequence
from functools import reduce

from eqsat.ir import bits, ranges
from eqsat.ir.bits import Bits
from eqsat.ir.declared import Declared
from eqsat.ir.ops import DECLARED, OPS
from eqsat.ir.ranges import Range, point, whole
from eqsat.ir.types import BOOL, Type
from eqsat.ir.values import Value, postorder

# An `index` beyond 64 bits is the kernel's error, so cutting bounds off far past that loses nothing.
UNBOUNDED = Range(-(1 << 512), 1 << 512)


def transfer(op: str, type_: Type, operand_type: Type, operands: Sequence[Range]) -> Range:
    """For an integer, or a bool as 0 or 1. `operand_type` is that of the last operand."""
    if op == "select":
        return ranges.join(*operands[-2:])
    if op in DECLARED:
        return _through_body(DECLARED[op], operands)
    if operand_type.is_float:
        return whole(type_)
    if op in ("cast", "bitcast"):
        return ranges.unequal(operands[0], point(0)) if type_ is BOOL else ranges.wrapped(operands[0], type_)
    if operand_type is BOOL:
        logic = ranges.LOGIC["ne" if op == "xor" else op]
        return logic(*operands) if op == "not" else reduce(logic, operands)
    if op in ("mul", "times"):
        result = reduce(ranges.multiply, operands)
    else:
        entry = OPS[op]
        assert entry.range
        result = entry.range(*operands, type_.bits) if entry.sized else entry.range(*operands)
    if type_.wraps:
        return ranges.wrapped(result, type_)
    return result if result.lo >= UNBOUNDED.lo and result.hi <= UNBOUNDED.hi else UNBOUNDED


def _through_body(declared: Declared, operands: Sequence[Range]) -> Range:
    """What stands for a float among the operands is not looked at."""
    if declared.body is None or declared.result.is_float:
        return whole(declared.result)
    known: dict[Value, Range] = declared.bound(operands)
    for value in postorder([declared.body], known):
        if value.type.is_float:
            known[value] = whole(value.type)
        elif value.op == "const":
            known[value] = point(value.data)
        else:
            known[value] = transfer(value.op, value.type, value.args[-1].type, [known[arg] for arg in value.args])
    return known[declared.body]


def transfer_bits(op: str, type_: Type, operands: Sequence[Bits]) -> Bits:
    """For an operation on integers. Its range may say more."""
    first, last = operands[0], operands[-1]
    constant = last.must if last.must == last.may else -1
    if op == "select":
        result = bits.join(*operands[-2:])
    elif op in ("cast", "bitcast"):
        return in_type(first, type_)
    elif op in bits.FORWARD:
        result = bits.FORWARD[op](*operands)
    elif op in bits.BY_POWER and len(operands) == 2 and is_power(constant):
        result = bits.BY_POWER[op](first, constant)
    elif op in ("shl", "shr") and 0 <= constant < type_.bits:
        result = bits.BY_POWER["mul" if op == "shl" else "floordiv"](first, 1 << constant)
    else:
        result = bits.UNKNOWN
    return in_type(result, type_) if type_.wraps else result


def in_type(known: Bits, type_: Type) -> Bits:
    return bits.wrapped(known, type_.min, 1 << type_.bits)


def is_power(number: int) -> bool:
    """Of two."""
    return number > 0 and number.bit_count() == 1
