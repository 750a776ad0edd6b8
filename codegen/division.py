"""Machine code for integer division: the cheapest form that the operands' bounds allow."""

from eqsat.codegen.dialect import Dialect
from eqsat.codegen.integers import Integer, literal, wrapping
from eqsat.codegen.knowledge import fits
from eqsat.codegen.machine import binary, cast, choose, helper, promoted
from eqsat.ir.types import I32, I64, INDEX, U32, U64, Type
from eqsat.ir.values import Value, const


def divide(op: str, type_: Type, a: Integer, b: Integer, prepared: bool, dialect: Dialect) -> Value:
    """The result, in some machine type that holds it. `prepared` says that a launcher can work on the divisor."""
    symbol = "%" if op.endswith("mod") else "/"
    (lo, hi), (least, most) = a.bounds, b.bounds
    floors = not op.startswith("t") or lo >= 0
    work = I32 if fits((lo - 1, hi), I32) and fits(b.bounds, I32) else I64 if type_ is INDEX else promoted(type_)
    if least == 0 <= lo:
        work = U32 if max(hi, most) <= U32.max else U64
        return helper("umod" if symbol == "%" else "udiv", work, a.to(work), b.to(work))
    if least <= 0:
        return helper(op, work, a.to(work), b.to(work))
    if floors and least == most and most.bit_count() == 1:
        work = dialect.holder(a.bounds, b.bounds) if type_ is INDEX else promoted(type_)
        return binary("&", a.to(work), most - 1) if symbol == "%" else binary(">>", a.to(work), most.bit_length() - 1)
    if lo >= 0:
        return _unsigned(symbol, a, b, prepared, dialect)
    if not floors:
        return binary(symbol, a.to(work), b.to(work))
    bias = -(lo // most)
    if least == most and hi + bias * most <= I32.max and bias * most <= I32.max:
        # Whole multiples of the divisor move the dividend above zero, and leave the remainder as it is.
        raised = Integer(wrapping("add", a, literal(bias * most), I32, exact=True), (0, max(hi + bias * most, most)))
        result = cast(_unsigned(symbol, raised, b, prepared, dialect), I32)
        return result if symbol == "%" else binary("-", result, bias)
    remainder = binary("%", a.to(work), b.to(work))
    below = binary("<", remainder, 0)
    if symbol == "%":
        return binary("+", remainder, choose(below, b.to(work), const(0, work)))
    return binary("-", binary("/", a.to(work), b.to(work)), cast(below, work))


def multiplier(divisor: int, most: int, shift: int) -> int | None:
    """The `m` for which `n * m >> shift` is `n // divisor` for every `n` from 0 to `most`, if there is one."""
    factor = -(-(1 << shift) // divisor)
    excess = factor * divisor - (1 << shift)
    # The error grows with `n`, and a number just below a multiple of the divisor has the least room for it.
    worst = max(most - (most + 1) % divisor, divisor - 1)
    return factor if excess * worst < 1 << shift else None


def _unsigned(symbol: str, a: Integer, b: Integer, prepared: bool, dialect: Dialect) -> Value:
    work = U32 if max(a.bounds[1], b.bounds[1]) <= U32.max else U64
    dividend, divisor = a.to(work), b.to(work)
    quotient = None
    if dialect.saves_instructions and divisor.op == "const" and work is U32:
        quotient = _by_constant(dividend, a.bounds[1], divisor.data)
    elif dialect.saves_instructions and divisor.op != "const" and prepared and max(a.bounds[1], b.bounds[1]) <= I64.max:
        quotient = _by_parameter(dividend, a.bounds[1], b)
    if quotient is None:
        return binary(symbol, dividend, divisor)  # the compiler finds a quotient and its remainder at once
    return quotient if symbol == "/" else binary("-", dividend, binary("*", quotient, divisor))


def _by_constant(dividend: Value, most: int, divisor: int) -> Value | None:
    for shift in range(32, 64):
        factor = multiplier(divisor, most, shift)
        if factor is not None and factor <= U32.max:
            high = helper("mulhi", U32, dividend, const(factor, U32))
            return binary(">>", high, shift - 32) if shift > 32 else high
    return None


def _by_parameter(dividend: Value, most: int, divisor: Integer) -> Value:
    """After Granlund and Montgomery. The launcher makes the calls that take only the divisor."""
    work = dividend.type
    if work is U32 and most <= I32.max:
        return helper("mulshift", U32, dividend, *(helper(stem, U32, divisor.code) for stem in ("reciprocal", "shift")))
    scale = helper("scale", U32, divisor.code, of=(U64,))
    high = helper("mulhi", work, dividend, helper("magic", work, divisor.code))
    return cast(binary(">>", binary("+", cast(high, U64), cast(dividend, U64)), scale), work)
