"""The functions of C's library that a kernel can compute."""

import math
from collections.abc import Callable
from functools import partial

from eqsat.c.arithmetic import both, choose, converted, opposite
from eqsat.ir.ops import FUNCTIONS, OPS
from eqsat.ir.types import F32, F64, I32, I64, TYPES, U32, U64, UNSIGNED, Type
from eqsat.ir.values import Value, apply, const, convert

_OPERATIONS = {name: name for name in FUNCTIONS if OPS[name].accepts == {"float"} and name != "rsqrt"}
_OPERATIONS |= {"fabs": "abs", "nearbyint": "rint"}


def _is_nan(a: Value) -> Value:
    return apply("ne", a, a)


def _is_finite(a: Value) -> Value:
    return apply("lt", apply("abs", a), const(math.inf, a.type))


def _bits(a: Value) -> Value:
    return convert("bitcast", a, TYPES[f"i{a.type.bits}"])


def _copysign(size: Value, sign: Value) -> Value:
    bits = _bits(sign)
    return convert(
        "bitcast",
        apply("or", _bits(apply("abs", size)), apply("and", bits, const(bits.type.min, bits.type))),
        size.type,
    )


def _infinite_sign(a: Value) -> Value:
    signs = (converted(apply("eq", a, const(end, a.type)), I32) for end in (math.inf, -math.inf))
    return apply("sub", *signs)


# Of operands that have the function's own type. Unlike the language's, C's `copysign` sees the sign of a NaN.
_FLOAT: dict[str, tuple[int, Callable[..., Value]]] = {
    "fdim": (2, lambda a, b: choose(apply("le", a, b), const(0, a.type), apply("sub", a, b))),
    "copysign": (2, _copysign),
    "lrint": (1, lambda a: converted(apply("rint", a), I64)),
    "lround": (1, lambda a: converted(apply("round", a), I64)),
}
# Of a float of any type.
_TESTS: dict[str, Callable[[Value], Value]] = {
    "isnan": _is_nan,
    "isfinite": _is_finite,
    "isinf": lambda a: both(opposite(_is_finite(a)), opposite(_is_nan(a))),
    "isinf_sign": _infinite_sign,
}
_ABSOLUTE: dict[str, Type] = {"abs": I32, "labs": I64, "llabs": I64}
# C leaves the zeros of 0 undefined, so any count will do.
_ON_BITS: dict[str, tuple[str, Type]] = {
    f"{op}{suffix}": (op, U64 if suffix else U32) for op in ("popcount", "clz", "ctz") for suffix in ("", "l", "ll")
} | {
    f"{stem}{type_.bits}": (op, type_)
    for stem, op in (("bswap", "bswap"), ("rotateleft", "rotl"), ("rotateright", "rotr"))
    for type_ in UNSIGNED
}
_CONSTANTS = {"inf": math.inf, "huge_val": math.inf, "nan": math.nan}


def constant(name: str) -> Value | None:
    """What `INFINITY`, `HUGE_VAL` and `NAN` call."""
    for stem, number in _CONSTANTS.items():
        if name in (f"__builtin_{stem}", f"__builtin_{stem}f"):
            return const(number, F64 if name.endswith(stem) else F32)
    return None


def function(name: str) -> tuple[int, Callable[..., Value]] | None:
    """How many numbers it takes, and what it makes of them."""
    name = name.removeprefix("__builtin_")
    if name == "expect":
        return 2, lambda value, _: value
    if name in _ON_BITS:
        op, type_ = _ON_BITS[name]
        return _on(type_, OPS[op].arity, partial(apply, op))
    if name in _ABSOLUTE:
        return 1, lambda a: apply("abs", converted(a, _ABSOLUTE[name]))
    if name in _TESTS:
        return 1, lambda a: _TESTS[name](a if a.type.is_float else converted(a, F64))
    for stem, type_ in ((name, F64), (name.removesuffix("f"), F32)):
        if found := _float_function(stem):
            return _on(type_, *found)
    return None


def _float_function(stem: str) -> tuple[int, Callable[..., Value]] | None:
    if stem not in _FLOAT and (op := _OPERATIONS.get(stem)):
        return OPS[op].arity, lambda *args: apply(op, *args)
    return _FLOAT.get(stem)


def _on(type_: Type, arity: int, compute: Callable[..., Value]) -> tuple[int, Callable[..., Value]]:
    return arity, lambda *args: compute(*(converted(arg, type_) for arg in args))
