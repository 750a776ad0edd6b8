"""Decides comparisons of floats from the conditions around them, bit for bit."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from math import inf, isnan, nextafter
from typing import NamedTuple

from eqsat.ir.freedoms import allows
from eqsat.ir.ops import COMPARISONS
from eqsat.ir.types import FloatMode
from eqsat.saturate.terms.ring import Term, below


class Interval(NamedTuple):
    """The ends are included. The two zeros count as one number, as they do to a comparison."""

    lo: float = -inf
    hi: float = inf
    nan: bool = True  # whether it may be NaN instead


class Order(NamedTuple):
    """`left op right`, unless `nan` and one of them is NaN."""

    op: str
    left: Term
    right: Term
    nan: bool


def compares_floats(term: Term) -> bool:
    return term.op in COMPARISONS and term.args[0].type.is_float


def mentions_floats(condition: Term) -> bool:
    return any(map(compares_floats, below([condition])))


def _orders(condition: Term, truth: bool = True) -> Iterator[Order]:
    if condition.op == "not":
        yield from _orders(condition.args[0], not truth)
    elif condition.op == ("and" if truth else "or"):
        for arg in condition.args:
            yield from _orders(arg, truth)
    elif compares_floats(condition):
        op, (left, right) = condition.op, condition.args
        if not truth:
            op, left, right = {"lt": "le", "le": "lt", "eq": "ne", "ne": "eq"}[op], right, left
        yield Order(op, left, right, nan=op == "ne" or (not truth and op != "eq"))


class Intervals:
    """Only a mode with `finite` takes what a condition compares to be no NaN."""

    def __init__(self, conditions: Iterable[Term], mode: FloatMode) -> None:
        self._conditions, self._is_finite = conditions, allows(mode, "finite")
        self._found: dict[Term, Interval] = {}

    @cached_property
    def _known(self) -> list[Order]:
        orders = (order for condition in self._conditions for order in _orders(condition))
        return [order._replace(nan=False) if self._is_finite else order for order in orders]

    def hold(self, test: Term, otherwise: Callable[[Term], bool]) -> bool:
        """`otherwise` is asked about the parts that compare no floats."""
        if test.op in ("and", "or"):
            return (all if test.op == "and" else any)(self.hold(arg, otherwise) for arg in test.args)
        orders = list(_orders(test))
        is_one = compares_floats(test.args[0] if test.op == "not" else test)
        return self._follows(orders[0]) if is_one else otherwise(test)

    def _follows(self, wanted: Order) -> bool:
        op, left, right, nan = wanted
        a, b = self.of(left), self.of(right)
        if (a.nan or b.nan) and not nan:
            return False
        forward = {each.op for each in self._known if each.left is left and each.right is right}
        either = forward | {each.op for each in self._known if each.left is right and each.right is left}
        if op == "lt":
            return a.hi < b.lo or "lt" in forward
        if op == "ne":
            return a.hi < b.lo or b.hi < a.lo or bool(either & {"lt", "ne"})
        if op == "le" and (a.hi <= b.lo or forward & {"lt", "le"}):
            return True
        return left is right or "eq" in either or a.lo == a.hi == b.lo == b.hi

    def of(self, term: Term) -> Interval:
        if term not in self._found:
            lo, hi, nan = self._found[term] = self._by_form(term)  # which stands in, should a condition lead back here
            for order in self._known if term.op != "const" else ():
                if term is order.left or term is order.right:
                    nan &= order.nan
                    other = self.of(order.right if term is order.left else order.left)
                    if order.op == "ne" or (order.nan and other.nan):
                        continue
                    if term is order.left or order.op == "eq":
                        hi = min(hi, nextafter(other.hi, -inf) if order.op == "lt" else other.hi)
                    if term is order.right or order.op == "eq":
                        lo = max(lo, nextafter(other.lo, inf) if order.op == "lt" else other.lo)
            self._found[term] = Interval(lo, hi, nan)
        return self._found[term]

    def _by_form(self, term: Term) -> Interval:
        """Only of operations that do not round, or whose sign rounding cannot change."""
        if term.op == "const":
            return Interval() if isnan(term.data) else Interval(term.data, term.data, False)
        if term.op == "cast" and not term.args[0].type.is_float:
            return Interval(0.0 if term.args[0].type.min == 0 else -inf, inf, False)
        if term.op in ("min", "max"):
            a, b, pick = *map(self.of, term.args), min if term.op == "min" else max
            return Interval(pick(a.lo, b.lo), pick(a.hi, b.hi), a.nan or b.nan)
        if term.op in ("neg", "abs", "sqrt") or (term.op == "mul" and term.args[0] is term.args[1]):
            lo, hi, nan = self.of(term.args[0])
            if term.op == "neg":
                return Interval(-hi, -lo, nan)
            if term.op == "abs":
                return Interval(max(0.0, lo, -hi), max(-lo, hi), nan)
            return Interval(0.0, inf, nan or (term.op == "sqrt" and lo < 0))
        return Interval()
