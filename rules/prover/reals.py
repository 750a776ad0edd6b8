"""Floats as real numbers: exact ones, for `contract` and `fast` rules, or rounded ones, to spare the solver bits."""

import math
from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

import z3

from eqsat.ir.exact import unwrapped
from eqsat.ir.ops import COMPARISONS
from eqsat.ir.types import BOOL, INDEX, Type
from eqsat.ir.values import TRUE, Value
from eqsat.rules.prover.claims import Claim
from eqsat.rules.prover.encoding import PRECISION, Encoding, Unsupported
from eqsat.rules.prover.solver import Expr


class RealEncoding(Encoding):
    """Floats are real numbers, and nothing is rounded."""

    floats = "real"

    def same(self, left: Value, right: Value) -> Expr:
        if isinstance(self(left), float) or isinstance(self(right), float):
            raise Unsupported
        return super().same(left, right)

    def sort(self, type_: Type) -> Expr:
        return z3.RealSort(self.context) if type_.is_float else super().sort(type_)

    def float_in(self, model: Expr, found: Expr) -> float:
        return float((found.approx() if z3.is_algebraic_value(found) else found).as_fraction())

    def constant(self, number: float, type_: Type) -> Expr:
        if not type_.is_float:
            return super().constant(number, type_)
        return z3.RealVal(Fraction(number), self.context) if math.isfinite(number) else number

    def encode(self, value: Value, args: list[Expr]) -> Expr:
        op, type_ = value.op, value.type
        if any(isinstance(arg, float) for arg in args):  # an infinity or a NaN, with which any real compares as 0 does
            if op not in COMPARISONS:
                raise Unsupported
            return self.constant(unwrapped(op, [arg if isinstance(arg, float) else 0.0 for arg in args]), BOOL)
        if op in ("cast", "bitcast") and (type_.is_float or value.args[0].type.is_float):
            return self._convert(op, args[0], value.args[0].type, type_)
        if op in ("sqrt", "rsqrt"):
            root = self.opaque("sqrt", type_, args)
            self.axioms.append(z3.Implies(args[0] >= 0, z3.And(root >= 0, root * root == args[0])))
            return root if op == "sqrt" else 1 / root
        return super().encode(value, args)

    def _convert(self, op: str, x: Expr, source: Type, target: Type) -> Expr:
        if op == "cast" and BOOL in (source, target):
            return x != 0 if target is BOOL else self.cast(x, source, target)
        if op == "cast" and target.is_float:
            return x if source.is_float else z3.ToReal(x if source is INDEX else z3.BV2Int(x, source.min < 0))
        return self.opaque(f"{op}:{source}", target, [x])


class _Float(NamedTuple):
    nan: Expr
    infinite: Expr
    negative: Expr
    size: Expr  # meaningless unless the float is finite

    @property
    def zero(self) -> Expr:
        return z3.And(z3.Not(self.infinite), self.size == 0)

    @property
    def signed(self) -> Expr:
        return z3.If(self.negative, -self.size, self.size)

    def __neg__(self) -> "_Float":
        return self._replace(negative=z3.Not(self.negative))

    def plus(self, other: "_Float") -> "_Float":
        total, infinite = self.signed + other.signed, z3.Or(self.infinite, other.infinite)
        nan = z3.Or(self.nan, other.nan, z3.And(self.infinite, other.infinite, self.negative != other.negative))
        negative = z3.If(total == 0, z3.And(self.negative, other.negative), total < 0)
        negative = z3.If(self.infinite, self.negative, z3.If(other.infinite, other.negative, negative))
        return _Float(nan, infinite, negative, z3.If(total < 0, -total, total))

    def times(self, other: "_Float") -> "_Float":
        nan = z3.Or(self.nan, other.nan, z3.And(self.infinite, other.zero), z3.And(self.zero, other.infinite))
        infinite = z3.Or(self.infinite, other.infinite)
        return _Float(nan, infinite, self.negative != other.negative, self.size * other.size)

    def reciprocal(self) -> "_Float":
        return self._replace(infinite=self.zero, size=z3.If(self.infinite, 0, 1 / self.size))


_UNROUNDED: dict[str, Callable[..., _Float]] = {
    "add": _Float.plus,
    "sub": lambda a, b: a.plus(-b),
    "mul": _Float.times,
    "div": lambda a, b: a.times(b.reciprocal()),
    "fma": lambda a, b, c: a.times(b).plus(c),
    "neg": lambda a: -a,
    "cast": lambda a: a,
}


class RoundedEncoding(Encoding):
    """IEEE 754 defines an operation as its exact result, rounded. Of rounding, this knows only that it is a function
    and leaves a float as it is. That is true of every format, so what it proves holds bit for bit.
    """

    def __init__(self, context: Expr) -> None:
        super().__init__(context)
        self._representable: list[tuple[Type, _Float]] = []

    def failure(self, claim: Claim) -> Expr:
        return super().failure(replace(claim, given=TRUE))  # guards on floats are about their bits

    def same(self, left: Value, right: Value) -> Expr:
        a, b = self(left), self(right)
        alike = z3.And(a.negative == b.negative, a.infinite == b.infinite, z3.Or(a.infinite, a.size == b.size))
        return z3.And(a.nan == b.nan, z3.Or(a.nan, alike))

    def encode(self, value: Value, args: list[Expr]) -> Expr:
        if value is TRUE:
            return super().encode(value, args)
        if not value.type.is_float or value.op not in ("var", "const", *_UNROUNDED):
            raise Unsupported
        result = self._round(_UNROUNDED[value.op](*args), value.type) if args else self._leaf(value)
        self._representable.append((value.type, result))
        return result

    def _leaf(self, value: Value) -> _Float:
        if value.op == "var":
            nan, infinite, negative = (z3.Bool(f"{value.data}:{part}", self.context) for part in _Float._fields[:3])
            size = z3.Real(value.data, self.context)
            self.axioms.append(size >= 0)
            return _Float(nan, infinite, negative, size)
        flags = math.isnan(value.data), math.isinf(value.data), math.copysign(1, value.data) < 0
        nan, infinite, negative = (z3.BoolVal(flag, self.context) for flag in flags)
        size = Fraction(abs(value.data)) if math.isfinite(value.data) else 0
        return _Float(nan, infinite, negative, z3.RealVal(size, self.context))

    def _round(self, exact: _Float, type_: Type) -> _Float:
        real = z3.RealSort(self.context)
        size = z3.Function(f"round:{type_}", real, real)(exact.size)
        overflows = z3.Function(f"overflows:{type_}", real, z3.BoolSort(self.context))(exact.size)
        fixed = [exact.size == 0]
        for other, known in self._representable:
            if PRECISION[other] <= PRECISION[type_] and other.bits - PRECISION[other] <= type_.bits - PRECISION[type_]:
                fixed.append(z3.And(z3.Not(known.nan), z3.Not(known.infinite), exact.size == known.size))
        self.axioms += [size >= 0, z3.Implies(z3.Or(fixed), z3.And(size == exact.size, z3.Not(overflows)))]
        return exact._replace(infinite=z3.Or(exact.infinite, overflows), size=size)
