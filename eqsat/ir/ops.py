"""The operation table: all that the project knows of each operation, but for the rules about it."""

import operator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from eqsat.ir import ranges
from eqsat.ir.bit_ops import BIT_OPS
from eqsat.ir.math_ops import MATH_OPS
from eqsat.ir.operation import Function, Op, Sort, ieee, numpy_function
from eqsat.ir.types import Kind

if TYPE_CHECKING:
    from eqsat.ir.declared import Declared

_FLOAT: frozenset[Kind] = frozenset({"float"})
_INTEGER: frozenset[Kind] = frozenset({"index", "signed", "unsigned"})
_NUMBER = _INTEGER | _FLOAT
_BITS: frozenset[Kind] = _INTEGER | {"bool"}
_ANY = _BITS | _FLOAT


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
        "+", 10, _NUMBER, operator.add, commutes=True, range=ranges.add, formulas={"float": ieee("fpAdd")}
    ),
    "sub": _operator("-", 10, _NUMBER, operator.sub, range=ranges.subtract, formulas={"float": ieee("fpSub")}),
    "mul": _operator(
        "*",
        11,
        _NUMBER,
        operator.mul,
        commutes=True,
        cost="multiply",
        range=ranges.multiply,
        formulas={"float": ieee("fpMul")},
    ),
    "div": _operator("/", 11, _FLOAT, operator.truediv, formulas={"float": ieee("fpDiv")}, domain=("0 != b",)),
    "floordiv": _division(
        operator.floordiv,
        symbol="//",
        precedence=11,
        cost="divide",
        array=numpy_function("floor_divide"),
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
        array=numpy_function("remainder"),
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
        array=numpy_function("fmod"),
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
    **MATH_OPS,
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
