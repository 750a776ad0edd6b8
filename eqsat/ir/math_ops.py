"""The entries of the operation table that are functions of floats, most of them from C's <math.h>."""

import math
import operator
from dataclasses import replace
from typing import Any

from eqsat.ir.operation import Function, Op, Spelling, ieee, numpy_function
from eqsat.ir.types import Kind

_FLOAT: frozenset[Kind] = frozenset({"float"})


def _math(function: str) -> dict[str, Spelling]:
    return dict.fromkeys(("c", "cuda"), Spelling(f"{function}$F", header="math.h"))


def _rounding(name: str, mode: str, real: Function, point: Function) -> Op:
    return Op(
        1,
        _FLOAT,
        array=numpy_function(name),
        formulas={"float": ieee("fpRoundToIntegral", mode), "real": real},
        interval=lambda iv, a: iv.rising(lambda end: point(iv.mp, end), a),
        spellings=_math(name),
    )


def _floor(z3: Any, a: Any) -> Any:
    return z3.ToReal(z3.ToInt(a))


def _nearest(z3: Any, a: Any) -> Any:
    """Of two that are as near, the even one."""
    up = _floor(z3, a + 0.5)
    return z3.If(z3.And(up - a == 0.5, z3.ToInt(up) % 2 == 1), up - 1, up)


def _away(z3: Any, a: Any) -> Any:
    """Of two that are as near, the one that is further from zero."""
    return z3.If(a < 0, -_floor(z3, 0.5 - a), _floor(z3, a + 0.5))


def _rounded_away(np: Any, a: Any) -> Any:
    whole = np.trunc(a)
    return np.where(abs(a - whole) >= 0.5, whole + np.sign(a), whole)


def _number_wins(choose: Function, wins: Function, symbol: str) -> Op:
    """A NaN is passed over, and of two zeros the second wins."""
    return Op(
        2,
        _FLOAT,
        array=lambda np, a, b: np.where(wins(a, b) | (b != b), a, b),
        formulas={
            "float": lambda z3, a, b: z3.If(z3.Or(wins(a, b), z3.fpIsNaN(b, b.ctx)), a, b),
            "real": lambda z3, a, b: z3.If(wins(a, b), a, b),
        },
        interval=lambda iv, a, b: iv.rising(choose, a, b),
        spellings=dict.fromkeys(("c", "cuda"), Spelling(body=f"return a {symbol} b || b != b ? a : b;")),
    )


def _remainder(a: float, b: float) -> float:
    return math.remainder(a, b) if b and not math.isinf(a) else math.nan


def _library(name: str, arity: int = 1, **fields: Any) -> Op:
    """The target decides its last bits, so only `fast` may fold or rewrite it. Unless it says otherwise, it rises."""
    usual: dict[str, Any] = {"array": numpy_function(name), "spellings": _math(name)}
    usual["interval"] = lambda iv, a: iv.rising(getattr(iv.mp, name), a)
    return Op(arity, _FLOAT, cost="library", **usual | fields)


_UNIT = ("-1 <= a", "a <= 1")
_POSITIVE = ("0 <= a", "0 != a")
_FMA = Op(
    3,
    _FLOAT,
    formulas={"float": ieee("fpFMA"), "real": lambda _, a, b, c: a * b + c},
    interval=lambda _, a, b, c: a * b + c,
    spellings=_math("fma"),
)

MATH_OPS: dict[str, Op] = {
    "sqrt": Op(
        1,
        _FLOAT,
        array=numpy_function("sqrt"),
        formulas={"float": ieee("fpSqrt")},
        interval=lambda iv, a: iv.sqrt(a),
        domain=("0 <= a",),
        spellings=_math("sqrt") | {"c": Spelling("eqsat_sqrt_$NAME")},
    ),
    "floor": _rounding("floor", "RTN", _floor, lambda mp, a: mp.floor(a)),
    "ceil": _rounding("ceil", "RTP", lambda z3, a: -_floor(z3, -a), lambda mp, a: mp.ceil(a)),
    "trunc": _rounding(
        "trunc",
        "RTZ",
        lambda z3, a: z3.If(a < 0, -_floor(z3, -a), _floor(z3, a)),
        lambda mp, a: mp.ceil(a) if a < 0 else mp.floor(a),
    ),
    "rint": _rounding("rint", "RNE", _nearest, lambda mp, a: mp.nint(a)),
    "round": replace(
        _rounding("round", "RNA", _away, lambda mp, a: mp.sign(a) * mp.floor(abs(a) + 0.5)), array=_rounded_away
    ),
    "fmin": _number_wins(min, operator.lt, "<"),
    "fmax": _number_wins(max, operator.gt, ">"),
    # All NaNs are one value, so none has a sign to give: it counts as positive.
    "copysign": Op(
        2,
        _FLOAT,
        array=lambda np, a, b: np.where(np.signbit(b) & (b == b), -abs(a), abs(a)),
        formulas={
            "float": lambda z3, a, b: z3.If(
                z3.fpIsNegative(b, b.ctx) == z3.fpIsNegative(a, a.ctx), a, z3.fpNeg(a, a.ctx)
            ),
            "real": lambda z3, a, b: z3.If((a < 0) == (b < 0), a, -a),
        },
        interval=lambda iv, a, b: abs(a) * iv.rising(lambda end: -1 if end < 0 else 1, b),
        spellings=dict.fromkeys(("c", "cuda"), Spelling(body="return copysign$F(a, b == b ? b : 1);", header="math.h")),
    ),
    "exp": _library("exp"),
    "expm1": _library("expm1"),
    "exp2": _library("exp2", interval=lambda iv, a: iv.rising(lambda end: 2**end, a)),
    "log": _library("log", domain=_POSITIVE),
    "log2": _library("log2", domain=_POSITIVE, interval=lambda iv, a: iv.rising(lambda end: iv.mp.log(end, 2), a)),
    "log10": _library("log10", domain=_POSITIVE),
    "log1p": _library("log1p", domain=("-1 <= a", "-1 != a")),
    "sin": _library("sin", interval=lambda iv, a: iv.sin(a)),
    "cos": _library("cos", interval=lambda iv, a: iv.cos(a)),
    "tan": _library("tan", domain=("0 != cos(a)",), interval=lambda iv, a: iv.tan(a)),
    "asin": _library("asin", domain=_UNIT),
    "acos": _library("acos", domain=_UNIT, interval=lambda iv, a: iv.pi / 2 - iv.rising(iv.mp.asin, a)),
    "atan": _library("atan"),
    "atan2": _library("atan2", 2, interval=lambda iv, a, b: iv.atan2(a, b)),
    "sinh": _library("sinh"),
    "cosh": _library("cosh", interval=lambda iv, a: iv.rising(iv.mp.cosh, abs(a))),
    "tanh": _library("tanh"),
    "asinh": _library("asinh"),
    "acosh": _library("acosh", domain=("1 <= a",)),
    "atanh": _library("atanh", domain=(*_UNIT, "-1 != a", "1 != a")),
    "erfc": _library(
        "erfc",
        array=lambda np, a: np.vectorize(math.erfc, otypes=[np.float64])(a),
        interval=lambda iv, a: iv.rising(lambda end: iv.mp.erfc(-end), -a),
    ),
    "cbrt": _library("cbrt", interval=lambda iv, a: iv.rising(lambda end: iv.mp.sign(end) * iv.mp.cbrt(abs(end)), a)),
    "hypot": _library("hypot", 2, interval=lambda iv, a, b: iv.sqrt(a**2 + b**2)),
    "fmod": _library("fmod", 2, domain=("0 != b",), interval=lambda iv, a, b: a - b * iv.rising(int, a / b)),
    "remainder": _library(
        "remainder",
        2,
        array=lambda np, a, b: np.vectorize(_remainder, otypes=[np.float64])(a, b),
        domain=("0 != b",),
        interval=lambda iv, a, b: a - b * iv.rising(iv.mp.nint, a / b),
    ),
    "erf": _library("erf", array=lambda np, a: np.vectorize(math.erf, otypes=[np.float64])(a)),
    "rsqrt": _library(
        "rsqrt",
        array=lambda np, a: np.reciprocal(np.sqrt(a)),
        interval=lambda iv, a: 1 / iv.sqrt(a),
        domain=_POSITIVE,
        spellings=_math("rsqrt") | {"c": Spelling(body="return 1 / eqsat_sqrt_$NAME(a);")},
    ),
    "pow": _library(
        "pow",
        2,
        array=numpy_function("power"),
        interval=lambda _, a, b: a**b,
        domain=("0 <= a or floor(b) == b", "0 != a or 0 <= b"),
    ),
    # `evaluate` rounds these two just once. `fused` is an `fma` that a rule made: unlike a written one, it shares a
    # class with the unfused sum, so it must never be folded.
    "fma": _FMA,
    "fused": _FMA,
}
