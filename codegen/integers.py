"""Machine code for operations on integers and bools. None of it is undefined for operands within their bounds."""

from itertools import product
from typing import NamedTuple

from eqsat.codegen.dialect import Dialect
from eqsat.codegen.helpers import spelled
from eqsat.codegen.knowledge import Bounds, fits
from eqsat.codegen.machine import binary, cast, choose, helper, is_resizing, promoted, stored, unary, unsigned
from eqsat.ir.exact import unwrapped
from eqsat.ir.ops import OPS
from eqsat.ir.types import BOOL, I32, I64, INDEX, U8, U16, Type
from eqsat.ir.values import Value, const

_CLASH = {"&": lambda mask, bits: bits & ~mask, "|": lambda mask, bits: mask & ~bits}  # bits that cannot be as wanted
_LOGIC = {"and": "&&", "or": "||", "xor": "!=", "eq": "==", "ne": "!="}


class Integer(NamedTuple):
    """Machine code whose value is exactly the operand's."""

    code: Value
    bounds: Bounds

    def to(self, type_: Type) -> Value:
        return cast(self.code, type_)


def literal(number: int, type_: Type = I64) -> Integer:
    return Integer(const(number, type_), (number, number))


def logic(op: str, args: list[Value]) -> Value:
    if op == "not":
        return args[0].args[0] if args[0].op == "!" else unary("!", args[0])
    if args[0] is args[1]:
        return args[0] if op in ("and", "or") else const(op == "eq", BOOL)
    if op in ("and", "or"):
        needed = [arg for arg in args if arg is not const(op == "and", BOOL)]
        if len(needed) == 1:
            return needed[0]
    return binary(_LOGIC[op], *args)


def wrapping(op: str, a: Integer, b: Integer, result: Type, exact: bool = False) -> Value:
    """A sum, difference or product. `exact` says that it is proved to fit `result`; else it wraps."""
    work = promoted(result)
    corners = [unwrapped(op, corner) for corner in product(a.bounds, b.bounds)]
    if a.code.op == b.code.op == "const":
        return const(result.wrap(corners[0]), result)
    if not (fits(a.bounds, work) and fits(b.bounds, work) and (exact or fits((min(corners), max(corners)), work))):
        work = unsigned(work)
    if op == "add" and b.code.op == "const" and -work.max <= b.code.data < 0:
        op, b = "sub", literal(-b.code.data)
    if op == "sub" and a.bounds == (0, 0):
        return cast(unary("-", b.to(work)), result)
    return cast(binary(OPS[op].symbol, a.to(work), b.to(work)), result)


def operate(op: str, type_: Type, args: list[Integer], result: Type, exact: bool, dialect: Dialect) -> Value:
    """Any operation on operands of `type_` but a division or a conversion. `result` is the machine type wanted."""
    a, b = args[0], args[-1]
    work = dialect.holder(a.bounds, b.bounds) if type_ is INDEX else type_
    match op:
        case "add" | "sub" | "mul":
            return wrapping(op, a, b, result, exact)
        case "neg":
            return wrapping("sub", literal(0), a, result, exact)
        case "lt" | "le" | "eq" | "ne":
            if a.code is b.code:
                return const(op in ("le", "eq"), BOOL)
            return compare(op, a.to(work), b.to(work))
        case "and" | "or" | "xor":
            return cast(binary(OPS[op].symbol, a.to(promoted(work)), b.to(promoted(work))), result)
        case "not" if result in (U8, U16) or (a.bounds[0] >= 0 and a.bounds[1] <= 1):  # gcc would warn of a bare `~`
            return helper(op, result, a.to(result))
        case "not":
            return cast(unary("~", a.to(promoted(result))), result)
        case "min" | "max":
            return cast(helper(op, work, a.to(work), b.to(work)), result)
        case "abs" if a.bounds[0] < 0:
            return cast(helper(op, unsigned(work), a.to(work), of=(work,)), result)
        case "abs":
            return a.to(result)
        case "shl" | "shr":
            return _shift(op, a, b, work if op == "shr" else result, stored(type_), result)
    return cast(spelled(op, stored(type_), [arg.to(stored(type_)) for arg in args], dialect), result)


def compare(op: str, a: Value, b: Value) -> Value:
    """Of two with one type. Compilers warn of a test like `(x | 4) == 0`, so that is decided here."""
    for code, wanted in ((a, b), (b, a)) if op in ("eq", "ne") else ():
        kept = code.type.bits
        while is_resizing(code):
            code = code.args[0]
            kept = min(kept, code.type.bits)
        masks = [arg.data for arg in code.args if arg.op == "const" and wanted.op == "const"]
        if masks and code.op in _CLASH and _CLASH[code.op](masks[0], wanted.data) % (1 << kept):
            return const(op == "ne", BOOL)
    return binary(OPS[op].symbol, a, b)


def select(condition: Value, chosen: Value, other: Value, result: Type) -> Value:
    if condition.op == "const":
        return cast(chosen if condition.data else other, result)
    if chosen.op == "?:" and chosen.args[0] is condition and chosen.args[2] is cast(other, chosen.type):
        return cast(chosen, result)  # a gated load gives zero already
    chosen, other = cast(chosen, result), cast(other, result)
    compares = condition.op in ("==", "!=") and condition.args[0].type.is_integer
    if compares and (zero := const(0, condition.args[0].type)) in condition.args:
        # gcc takes `x != 0 ? -x : x` for a signed negation, which overflows where our unsigned one does not.
        known = {cast(side, result): cast(zero, result) for side in condition.args}
        chosen, other = (
            (known.get(chosen, chosen), other) if condition.op == "==" else (chosen, known.get(other, other))
        )
    return choose(condition, chosen, other)


def range_test(least: int, x: Integer, stop: Integer, inclusive: bool, dialect: Dialect) -> Value:
    """`least <= x < stop`, or `x <= stop` if `inclusive`, given that `least <= stop`: what is too low wraps round."""
    work = unsigned(dialect.holder(x.bounds, stop.bounds, (least, least)))
    left, right = (wrapping("add", side, literal(-least), work) if least else side.to(work) for side in (x, stop))
    return binary("<=" if inclusive else "<", left, right)


def _shift(op: str, a: Integer, count: Integer, narrow: Type, wide: Type, result: Type) -> Value:
    for type_ in (narrow, wide):
        if count.bounds[0] >= 0 and count.bounds[1] < type_.bits:
            work = unsigned(promoted(type_)) if op == "shl" else promoted(type_)
            places = count.to(I32) if count.code.op == "const" else count.code
            return cast(binary(OPS[op].symbol, a.to(work), places), result)
    return cast(helper(op if op == "shl" or wide.min == 0 else "sar", wide, a.to(wide), count.to(wide)), result)
