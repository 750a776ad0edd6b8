"""The operation table: all that the project knows of each operation, but for the rules about it."""

import math
import operator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from eqsat.ir import ranges
from eqsat.ir.bit_ops import BIT_OPS
from eqsat.ir.operation import Function, Op, Sort, Spelling
from eqsat.ir.types import Kind

if TYPE_CHECKING:
    from eqsat.ir.declared import Declared

_FLOAT: frozenset[Kind] = frozenset({"float"})
_INTEGER: frozenset[Kind] = frozenset({"index", "signed", "unsigned"})
_NUMBER = _INTEGER | _FLOAT
_BITS: frozenset[Kind] = _INTEGER | {"bool"}
_ANY = _BITS | _FLOAT


def _numpy(name: str) -> Function:
    return lambda np, *arrays: getattr(np, name)(*arrays)


def _formulas(function: Function, *sorts: Sort, **others: Function) -> dict[Any, Function]:
    """One formula for several sorts, and others by the names of theirs."""
    return dict[Any, Function].fromkeys(sorts, function) | others


def _operator(
    symbol: str, precedence: int, accepts: frozenset[Kind], function: Function, *, arity: int = 2, **fields: Any
) -> Op:
    """One of Python's operators, which means the same on integers, arrays, intervals and most of z3's terms."""

    def applied(_: Any, *operands: Any) -> Any:
        return function(*operands)

    formulas = _formulas(applied, *accepts, "real") | fields.pop("formulas", {})
    meanings: dict[str, Any] = {"array": applied, "exact": function, "interval": applied, "formulas": formulas}
    return Op(arity, accepts, symbol, precedence, **meanings | fields)


def _ieee(name: str, mode: str = "RNE") -> Function:
    return lambda z3, *args: getattr(z3, name)(getattr(z3, mode)(args[0].ctx), *args, args[0].ctx)


def _comparison(symbol: str, accepts: frozenset[Kind], function: Function, bounds: Function, **formulas: Any) -> Op:
    commutes = symbol in ("==", "!=")
    return _operator(symbol, 5, accepts, function, compares=True, commutes=commutes, range=bounds, formulas=formulas)


def _bitwise(symbol: str, precedence: int, function: Function, bounds: Function, logic: str) -> Op:
    """The solver has no bits of an `index`."""
    op = _operator(symbol, precedence, _BITS, function, commutes=True, range=bounds)
    on_bools: Function = lambda z3, a, b: getattr(z3, logic)(a, b)  # noqa: E731
    return replace(op, formulas=_formulas(op.formulas["signed"], "signed", "unsigned", bool=on_bools))


def _shift(symbol: str, function: Function, bounds: Function, unsigned: Function) -> Op:
    """A count that shifts every bit out acts as the width, in NumPy and z3 too."""
    op = _operator(symbol, 9, _INTEGER, function, range=bounds, sized=True)
    return replace(
        op,
        exact=lambda a, count, bits: function(a, count if 0 <= count < bits else bits),
        formulas={"signed": op.formulas["signed"], "unsigned": unsigned},
    )


def _division(exact: Function, *, index: Function, signed: Function, unsigned: str, **fields: Any) -> Op:
    """Its result is 0 if the divisor is.

    On bit-vectors, z3's `/` truncates and its `%` takes the divisor's sign. On integers, its `%` is never negative.
    """

    def unless_by_zero(formula: Function) -> Function:
        return lambda z3, a, b: z3.If(b == 0, b, formula(z3, a, b))

    formulas: dict[Sort, Function] = {"index": index, "signed": signed}
    formulas["unsigned"] = lambda z3, a, b: getattr(z3, unsigned)(a, b)
    formulas = {sort: unless_by_zero(formula) for sort, formula in formulas.items()}
    return Op(2, _INTEGER, exact=lambda a, b: exact(a, b) if b else 0, formulas=formulas, **fields)


def _truncated(a: Any, b: Any) -> Any:
    quotient = abs(a) // abs(b)
    return quotient if (a < 0) == (b < 0) else -quotient


def _extreme(choose: Function, wins: Function, unsigned: str, bounds: Function) -> Op:
    """A NaN wins, and of two zeros the second does."""
    return Op(
        2,
        _NUMBER,
        commutes=True,
        array=lambda np, a, b: np.where(wins(a, b) | (a != a), a, b),
        exact=choose,
        range=bounds,
        formulas=_formulas(
            lambda z3, a, b: z3.If(wins(a, b), a, b),
            "index",
            "signed",
            "real",
            unsigned=lambda z3, a, b: z3.If(getattr(z3, unsigned)(a, b), a, b),
            float=lambda z3, a, b: z3.If(z3.Or(wins(a, b), z3.fpIsNaN(a, a.ctx)), a, b),
        ),
        interval=lambda iv, a, b: iv.rising(choose, a, b),
    )


def _math(function: str) -> dict[str, Spelling]:
    return dict.fromkeys(("c", "cuda"), Spelling(f"{function}$F", header="math.h"))


def _rounding(name: str, mode: str, real: Function, point: Function) -> Op:
    return Op(
        1,
        _FLOAT,
        array=_numpy(name),
        formulas={"float": _ieee("fpRoundToIntegral", mode), "real": real},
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
    usual: dict[str, Any] = {"array": _numpy(name), "spellings": _math(name)}
    usual["interval"] = lambda iv, a: iv.rising(getattr(iv.mp, name), a)
    return Op(arity, _FLOAT, cost="library", **usual | fields)


_UNIT = ("-1 <= a", "a <= 1")
_POSITIVE = ("0 <= a", "0 != a")
_FMA = Op(
    3,
    _FLOAT,
    formulas={"float": _ieee("fpFMA"), "real": lambda _, a, b, c: a * b + c},
    interval=lambda _, a, b, c: a * b + c,
    spellings=_math("fma"),
)

_BUILT_IN: dict[str, Op] = {
    "lt": _comparison("<", _NUMBER, operator.lt, ranges.less, unsigned=lambda z3, a, b: z3.ULT(a, b)),
    "le": _comparison("<=", _NUMBER, operator.le, ranges.at_most, unsigned=lambda z3, a, b: z3.ULE(a, b)),
    "eq": _comparison("==", _ANY, operator.eq, ranges.equal, float=lambda z3, a, b: z3.fpEQ(a, b, a.ctx)),
    "ne": _comparison("!=", _ANY, operator.ne, ranges.unequal, float=lambda z3, a, b: z3.Not(z3.fpEQ(a, b, a.ctx))),
    "or": _bitwise("|", 6, operator.or_, ranges.bitwise_or, "Or"),
    "xor": _bitwise("^", 7, operator.xor, ranges.bitwise_xor, "Xor"),
    "and": _bitwise("&", 8, operator.and_, ranges.bitwise_and, "And"),
    "shl": _shift("<<", operator.lshift, ranges.shift_left, lambda _, a, b: a << b),
    "shr": _shift(">>", operator.rshift, ranges.shift_right, lambda z3, a, b: z3.LShR(a, b)),
    "add": _operator(
        "+", 10, _NUMBER, operator.add, commutes=True, range=ranges.add, formulas={"float": _ieee("fpAdd")}
    ),
    "sub": _operator("-", 10, _NUMBER, operator.sub, range=ranges.subtract, formulas={"float": _ieee("fpSub")}),
    "mul": _operator(
        "*",
        11,
        _NUMBER,
        operator.mul,
        commutes=True,
        cost="multiply",
        range=ranges.multiply,
        formulas={"float": _ieee("fpMul")},
    ),
    "div": _operator("/", 11, _FLOAT, operator.truediv, formulas={"float": _ieee("fpDiv")}, domain=("0 != b",)),
    "floordiv": _division(
        operator.floordiv,
        symbol="//",
        precedence=11,
        cost="divide",
        array=_numpy("floor_divide"),
        range=ranges.floor_divide,
        index=lambda z3, a, b: z3.If(b > 0, a / b, -a / -b),
        signed=lambda z3, a, b: z3.If(a % b == z3.SRem(a, b), a / b, a / b - 1),
        unsigned="UDiv",
    ),
    "mod": _division(
        operator.mod,
        symbol="%",
        precedence=11,
        cost="remainder",
        array=_numpy("remainder"),
        range=ranges.floor_remainder,
        index=lambda z3, a, b: z3.If(b > 0, a % b, -(-a % -b)),
        signed=lambda _, a, b: a % b,
        unsigned="URem",
    ),
    "neg": _operator(
        "-",
        12,
        _NUMBER,
        operator.neg,
        arity=1,
        range=ranges.negate,
        formulas={"float": lambda z3, a: z3.fpNeg(a, a.ctx)},
    ),
    "not": _operator(
        "~",
        12,
        _BITS,
        operator.invert,
        arity=1,
        range=ranges.invert,
        formulas={"index": lambda _, a: -1 - a, "bool": lambda z3, a: z3.Not(a)},
    ),
    "tdiv": _division(
        _truncated,
        cost="divide",
        array=lambda np, a, b: np.floor_divide(np.subtract(a, np.fmod(a, b)), b),
        range=ranges.truncating_divide,
        index=lambda z3, a, b: z3.If(a >= 0, a / b, -(-a / b)),
        signed=lambda _, a, b: a / b,
        unsigned="UDiv",
    ),
    "tmod": _division(
        lambda a, b: a - _truncated(a, b) * b,
        cost="remainder",
        array=_numpy("fmod"),
        range=ranges.truncating_remainder,
        index=lambda z3, a, b: z3.If(a >= 0, a % b, -(-a % b)),
        signed=lambda z3, a, b: z3.SRem(a, b),
        unsigned="URem",
    ),
    "abs": _operator(
        "",
        0,
        _NUMBER,
        abs,
        arity=1,
        range=ranges.absolute,
        formulas=_formulas(
            lambda z3, a: z3.If(a < 0, -a, a),
            "index",
            "signed",
            "real",
            unsigned=lambda _, a: a,
            float=lambda z3, a: z3.fpAbs(a, a.ctx),
        ),
    ),
    "min": _extreme(min, operator.lt, "ULT", ranges.minimum),
    "max": _extreme(max, operator.gt, "UGT", ranges.maximum),
    **BIT_OPS,
    "sqrt": Op(
        1,
        _FLOAT,
        array=_numpy("sqrt"),
        formulas={"float": _ieee("fpSqrt")},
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
        array=_numpy("power"),
        interval=lambda _, a, b: a**b,
        domain=("0 <= a or floor(b) == b", "0 != a or 0 <= b"),
    ),
    # `evaluate` rounds these two just once. `fused` is an `fma` that a rule made: unlike a written one, it shares a
    # class with the unfused sum, so it must never be folded.
    "fma": _FMA,
    "fused": _FMA,
    # Element j of row i, in rows of n.
    "offset": _operator("", 0, frozenset({"index"}), lambda i, n, j: i * n + j, arity=3, range=ranges.offset),
    # These three are typed by more than their operands, so each part of the project has a case for them.
    "select": Op(3, _ANY | {"opaque"}),
    "cast": Op(1, _ANY),
    "bitcast": Op(1, _NUMBER),
    # In a rule, what the analyses have for a value: its bounds, and the bits that must and that may be set.
    "lo": Op(1, _INTEGER),
    "hi": Op(1, _INTEGER),
    "must": Op(1, _INTEGER),
    "may": Op(1, _INTEGER),
}

DECLARED: dict[str, "Declared"] = {}  # by the keys that values name them by, none of which a text can spell


class _Table(dict[str, Op]):
    """It lists the built-in operations. Of a declared one it has only the arity: `DECLARED` has the rest."""

    def __missing__(self, op: str) -> Op:
        return Op(len(DECLARED[op].params) or 1, frozenset())


OPS = _Table(_BUILT_IN)
BOUNDS = ("lo", "hi", "must", "may")
INTERNAL = ("offset", "fused", *BOUNDS)  # none of these outlives saturation
CONVERSIONS = ("cast", "bitcast")
COMPARISONS = tuple(name for name, op in OPS.items() if op.compares)
DIVISIONS = tuple(name for name, op in OPS.items() if op.cost in ("divide", "remainder"))
LIBRARY = tuple(name for name, op in OPS.items() if op.cost == "library")
FUNCTIONS = tuple(name for name, op in OPS.items() if not op.symbol and name not in ("select", *CONVERSIONS, *INTERNAL))


def name_of_op(op: str) -> str:
    """As users know it."""
    return DECLARED[op].name if op in DECLARED else op


def commutes(op: str, kind: Kind) -> bool:
    """Float `min` and `max` do not commute: of two zeros they give the second."""
    return OPS[op].commutes and not (kind == "float" and op in ("min", "max"))
