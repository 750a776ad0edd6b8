"""C's integers as exact `index` values.

Signed arithmetic cannot overflow, so it is exact as it stands. Unsigned arithmetic and narrowing are exact only where
the result fits, which must then be proved or tested.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from eqsat.ir.kernel import Assume
from eqsat.ir.ops import COMPARISONS
from eqsat.ir.polynomials import Polynomial
from eqsat.ir.types import BOOL, INDEX, U64, Type
from eqsat.ir.values import Value, apply, const, convert, postorder

_RING = ("add", "sub", "mul", "neg")
_MOST = 1 << 60  # stands for the top of a 64-bit type, and leaves room to compute with


@dataclass(frozen=True)
class Require(Assume):
    """What the code after it counts on. If that can be neither proved nor tested, `site` must be read with care.

    The condition is `0 <= x`, or else an `or` of an excuse and such a condition.
    """

    site: object = field(default=None, compare=False)


@dataclass(frozen=True)
class Check(Require):
    """One without which the program would stop, so that it counts even in code that has no result."""

    is_output = True


class Exact:
    """Gives `index` values that are right if none of `needs` is negative. If it is `careful`, it adds none."""

    def __init__(self, twins: Mapping[Value, Value], *, careful: bool = False) -> None:
        self.twins, self.careful = twins, careful  # an `index` for each integer input
        self.needs: list[Value] = []
        self.is_sure = True  # false once a `u64` that may not fit was cast
        self._done: dict[tuple[Value, bool], Value] = {}

    def is_data(self, value: Value) -> bool:
        """Whether it comes from memory or from floats. Such values vectorize best in their own types."""
        below = postorder([value], enter=lambda each: each.type is not INDEX)
        return any(
            each.type.is_float or (each.op == "var" and each.type.wraps and each not in self.twins) for each in below
        )

    def offset(self, value: Value) -> Value:
        """For a number that is added to an address, which wraps as 64 bits do."""
        return self.congruent(value) if value.type.bits == 64 else self.value(value)

    def value(self, value: Value) -> Value:
        return self._remembered(value, True, self._value)

    def congruent(self, value: Value) -> Value:
        """An `index` with the same low bits."""
        return self._remembered(value, False, self._congruent)

    def _remembered(self, value: Value, is_equal: bool, work: Callable[[Value], Value]) -> Value:
        if (value, is_equal) not in self._done:
            self._done[value, is_equal] = value if value.type is INDEX else work(value)
        return self._done[value, is_equal]

    def _congruent(self, value: Value) -> Value:
        op, args, type_ = value.op, value.args, value.type
        if op == "const":
            return const(value.data - (1 << type_.bits) if value.data >> type_.bits - 1 == 1 else value.data)
        if op in _RING:
            return apply(op, *map(self.value if type_.kind == "signed" else self.congruent, args))
        if op == "shl" and args[1].op == "const" and 0 <= args[1].data < 31:
            return apply("mul", self.congruent(args[0]), const(1 << args[1].data))
        if op == "cast" and args[0].type.is_integer:
            return self.congruent(args[0]) if args[0].type.bits >= type_.bits else self.value(args[0])
        return convert("cast", value, INDEX) if self.is_data(value) else self.value(value)

    def _value(self, value: Value) -> Value:
        op, args, type_ = value.op, value.args, value.type
        if op == "const" and value.data <= INDEX.max:
            return const(value.data)
        if value in self.twins:
            return self.twins[value]
        if op == "cast" and args[0].type.is_integer and (args[0].type is INDEX or _holds(type_, args[0].type)):
            return self.value(args[0])
        if op in _RING and type_.kind == "signed":
            return self._congruent(value)
        exact = None if self.is_data(value) else self._from_parts(value)
        if exact is not None and not any(part.op == "cast" and part.args[0].type is U64 for part in postorder([exact])):
            return exact
        self.is_sure &= type_ is not U64
        return convert("cast", value, INDEX)

    def _from_parts(self, value: Value) -> Value | None:
        op, args, type_ = value.op, value.args, value.type
        is_shift = op in ("shl", "shr") and args[1].op == "const" and 0 <= args[1].data < 31
        if op == "select" and type_ is not BOOL:
            return _selected(self.condition(args[0]), self.value(args[1]), self.value(args[2]))
        if op == "and" and args[1].op == "const" and type_.kind == "unsigned":
            return apply(op, self.value(args[0]), self.congruent(args[1]))
        if op in ("tdiv", "tmod", "min", "max", "abs", "and", "or", "xor") or (op == "shr" and is_shift):
            return apply(op, *map(self.value, args))
        may_wrap = op in _RING or is_shift or (op == "cast" and args[0].type.is_integer)
        return self.fitted(self.congruent(value), type_) if may_wrap and not self.careful else None

    def fitted(self, value: Value, type_: Type) -> Value:
        number = Polynomial.of(value)
        self.needs += (number - max(type_.min, -_MOST)).value, (-number + min(type_.max, _MOST)).value
        return value

    def condition(self, condition: Value) -> Value:
        """With its comparisons of sizes and counters made exact."""
        op, args = condition.op, condition.args
        if op in ("and", "or", "not"):
            return apply(op, *map(self.condition, args))
        if op not in COMPARISONS or not args[0].type.wraps or self.is_data(condition):
            return condition
        part = Exact(self.twins, careful=self.careful)
        exact = apply(op, *map(part.value, args))
        self.needs += part.needs
        return exact if part.is_sure else condition


def margins(condition: Value, is_true: bool = True) -> list[Value]:
    """Numbers of which none is negative just where the condition has that truth."""
    op, args = condition.op, condition.args
    if op == "not":
        return margins(args[0], not is_true)
    if op == ("and" if is_true else "or"):
        return [margin for part in args for margin in margins(part, is_true)]
    if op in ("lt", "le") and args[0].type is INDEX:
        gap = Polynomial.of(args[1]) - Polynomial.of(args[0]) - (op == "lt")
        return [(gap if is_true else -gap - 1).value]
    return [apply("select", condition, *(const(-(each != is_true)) for each in (True, False)))]


def _holds(outer: Type, inner: Type) -> bool:
    return outer.min <= inner.min and inner.max <= outer.max


def _selected(condition: Value, a: Value, b: Value) -> Value:
    if condition.op in ("lt", "le") and set(condition.args) == {a, b}:
        return apply("min" if condition.args[0] is a else "max", a, b)
    return apply("select", condition, a, b)
