"""Multiplies out and collects like terms, exactly, so that what cancels on paper is never computed."""

import math
from collections import defaultdict
from collections.abc import Container
from fractions import Fraction
from functools import reduce

from eqsat.ir.evaluate import nearest
from eqsat.ir.types import Type
from eqsat.ir.values import Value, apply, const

_Sum = dict[tuple[Value, ...], Fraction]  # the coefficient of each product
_MOST_TERMS = 64
_MOST_POWER = 8


class Collector:
    def __init__(self, fixed: Container[object]) -> None:
        self._fixed = fixed
        self._sums: dict[Value, _Sum] = {}
        self._ranks: dict[Value, int] = {}  # of the factors, in the order in which they were met

    def collected(self, value: Value) -> Value:
        """The value as a sum of products, unless a coefficient would leave the range of its type."""
        try:
            terms = sorted(self._read(value).items(), key=lambda term: (term[1] < 0, -len(term[0])))
            parts = [
                (k > 0, _product(abs(k) if at else k, product, value.type)) for at, (product, k) in enumerate(terms)
            ]
        except OverflowError:
            return value
        total = parts[0][1] if parts else const(0, value.type)
        for is_added, part in parts[1:]:
            total = apply("add" if is_added else "sub", total, part)
        return total

    def _read(self, value: Value) -> _Sum:
        if value not in self._sums:
            found = None if value in self._fixed else self._expand(value)
            if found is None or len(found) > _MOST_TERMS:
                self._ranks.setdefault(value, len(self._ranks))
                found = {(value,): Fraction(1)}
            self._sums[value] = {product: k for product, k in found.items() if k}
        return self._sums[value]

    def _expand(self, value: Value) -> _Sum | None:
        if value.op == "const":
            return {(): Fraction(value.data)} if math.isfinite(value.data) else None
        if value.op not in ("add", "sub", "neg", "mul", "div", "fma", "pow"):
            return None
        a, *others = map(self._read, value.args)
        number = others[0][()] if others and others[0].keys() == {()} else Fraction(0)
        match value.op:
            case "add" | "sub":
                return _plus(a, others[0], 1 if value.op == "add" else -1)
            case "neg":
                return _plus({}, a, -1)
            case "mul":
                return self._times(a, others[0])
            case "fma":
                return _plus(self._times(a, others[0]), others[1], 1)
            case "div" if number:
                return _plus({}, a, 1 / number)
            case "pow" if number in range(1, _MOST_POWER + 1) and len(a) ** int(number) <= 4 * _MOST_TERMS:
                return reduce(self._times, [a] * int(number))
        return None

    def _times(self, a: _Sum, b: _Sum) -> _Sum:
        total: _Sum = defaultdict(Fraction)
        for first, j in a.items():
            for second, k in b.items():
                total[tuple(sorted(first + second, key=self._ranks.__getitem__))] += j * k
        return total


def _plus(a: _Sum, b: _Sum, times: Fraction | int) -> _Sum:
    return a | {product: a.get(product, 0) + k * times for product, k in b.items()}


def _product(k: Fraction, factors: tuple[Value, ...], type_: Type) -> Value:
    number = nearest(float(k), type_)
    if not 0 < abs(number) < math.inf:
        raise OverflowError
    if abs(k) != 1 or not factors:
        factors = const(number, type_), *factors
    elif k == -1:
        factors = apply("neg", factors[0]), *factors[1:]
    return reduce(lambda first, second: apply("mul", first, second), factors)
