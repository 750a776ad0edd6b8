"""Machine code for operations on floats. An `f16` or `bf16` is held in a `float`, and rounded after each operation."""

import math

from eqsat.codegen.dialect import Dialect
from eqsat.codegen.helpers import spelled
from eqsat.codegen.integers import Integer
from eqsat.codegen.knowledge import Interval, fits
from eqsat.codegen.machine import HELPER_PREFIX, binary, call, cast, held, helper, is_half, unary
from eqsat.ir.freedoms import allows
from eqsat.ir.ops import COMPARISONS, OPS
from eqsat.ir.types import F32, F64, I32, U16, FloatMode, Type
from eqsat.ir.values import Value, const


def unpack(bits: Value, type_: Type) -> Value:
    """A number of any type as it is held, given it as it is stored."""
    return helper("unpack", F32, bits, of=(type_,)) if is_half(type_) else bits


def pack(code: Value, type_: Type) -> Value:
    """The reverse of `unpack`, which also rounds."""
    if not is_half(type_):
        return code
    return code.args[0] if code.args and code is unpack(code.args[0], type_) else helper("pack", U16, code, of=(type_,))


def rounded(code: Value, type_: Type) -> Value:
    """An `f32` or `f64` as a `type_`, rounded once."""
    if not is_half(type_):
        return cast(code, type_)
    return unpack(pack(helper("oddround", F32, code) if code.type is F64 else code, type_), type_)


def operate(op: str, type_: Type, args: list[Value], mode: FloatMode, dialect: Dialect) -> Value:
    """Any operation on operands of `type_` but `min`, `max`, a select or a conversion."""
    work = held(type_)
    if op in COMPARISONS:
        return binary(OPS[op].symbol, *args)
    if op == "neg":
        return unary("-", args[0])
    if op == "fma" and is_half(type_):
        a, b, c = (cast(arg, F64) for arg in args)
        result = helper("oddsum", F64, binary("*", a, b), c)  # the product is exact
    elif f"{op}_{work}" in dialect.unfused:
        result = call(dialect.unfused[f"{op}_{work}"], work, *args)
    elif not allows(mode, "zeros") and op in ("add", "sub") and const(0.0, work) in args:
        result = helper(op, work, *args)  # gcc 12 takes a bare `0.0 - fabs(x)` for `-fabs(x)`, which may be -0
    elif OPS[op].symbol:
        result = binary(OPS[op].symbol, *args)
    elif op == "abs":
        result = call("fabsf" if work is F32 else "fabs", work, *args)
    else:
        result = spelled(op, work, args, dialect)
    return result if op in ("abs", "floor", "ceil", "trunc") else rounded(result, type_)


def extreme(op: str, a: Value, b: Value, finite: list[bool], mode: FloatMode, dialect: Dialect) -> Value:
    """`min` or `max`. `finite` says which operands are known not to be NaN."""
    if dialect.saves_instructions and allows(mode, "finite", "zeros"):
        return call(f"f{op}" + "f" * (a.type is F32), a.type, a, b)
    # The GPU's instruction takes -0 to be below +0, where the language gives the second of two zeros.
    ordered = b.op == "const" and (b.data != 0 or (math.copysign(1, b.data) > 0) == (op == "max"))
    if dialect.saves_instructions and ordered and a.type is F32:
        return helper(f"gpu{op}", F32, a, b)
    is_plain = allows(mode, "finite") or finite[0]
    return helper(op if is_plain else f"left{op}" if finite[1] else f"nan{op}", a.type, a, b)


def from_integer(x: Integer, type_: Type) -> Value:
    code = x.to(I32) if fits(x.bounds, I32) else x.code  # few CPUs convert vectors of any other integer type
    magnitude = max(-x.bounds[0], x.bounds[1])
    if magnitude <= 1 << 24 and code.op == "const":
        return rounded(const(code.data, held(type_)), type_)
    if magnitude <= 1 << 24 or not is_half(type_):
        return rounded(cast(code, held(type_)), type_)
    if magnitude <= 1 << 53:
        return rounded(cast(code, F64), type_)
    low = binary("&", code, 0xFFFFFFFF)
    return rounded(helper("oddsum", F64, cast(binary("-", code, low), F64), cast(low, F64)), type_)


def to_integer(code: Value, interval: Interval | None, type_: Type, dialect: Dialect) -> Value:
    """The result, in some machine type that holds it."""
    if interval and fits(bounds := (math.trunc(interval[0]), math.trunc(interval[1])), type_):
        return cast(code, I32 if fits(bounds, I32) else type_)
    clamped = helper("saturate", type_, code, of=(type_, code.type))
    return call(dialect.intrinsics.get(clamped.data.removeprefix(HELPER_PREFIX), clamped.data), type_, code)
