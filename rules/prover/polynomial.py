"""Polynomials with integer coefficients, over unknowns that are numbered in order of creation."""

from __future__ import annotations

import math
import operator
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import reduce

Monomial = tuple[int, ...]  # its unknowns in order, each as often as its exponent says
_MAX_TERMS = 2000


class Polynomial:
    __slots__ = ("terms",)

    def __init__(self, terms: Iterable[tuple[Monomial, int]] = ()) -> None:
        total: dict[Monomial, int] = {}
        for monomial, k in terms:
            total[monomial] = total.get(monomial, 0) + k
        self.terms = {monomial: k for monomial, k in total.items() if k}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Polynomial) and self.terms == other.terms

    def __hash__(self) -> int:
        return hash(frozenset(self.terms.items()))

    def __add__(self, other: Polynomial) -> Polynomial:
        return Polynomial([*self.terms.items(), *other.terms.items()])

    def __neg__(self) -> Polynomial:
        return Polynomial((monomial, -k) for monomial, k in self.terms.items())

    def __sub__(self, other: Polynomial) -> Polynomial:
        return Polynomial([*self.terms.items(), *[(monomial, -k) for monomial, k in other.terms.items()]])

    def __mul__(self, other: Polynomial) -> Polynomial:
        if len(self.terms) * len(other.terms) > _MAX_TERMS:
            raise OverflowError
        return Polynomial((tuple(sorted(m + n)), j * k) for m, j in self.terms.items() for n, k in other.terms.items())

    @property
    def number(self) -> int | None:
        """Its value, if it has no unknowns."""
        return None if any(self.terms) else self.terms.get((), 0)

    @property
    def is_linear(self) -> bool:
        return all(len(monomial) < 2 for monomial in self.terms)

    @property
    def content(self) -> int:
        return math.gcd(*self.terms.values())

    def primitive(self) -> Polynomial:
        content = self.content
        return Polynomial((monomial, k // content) for monomial, k in self.terms.items()) if content > 1 else self

    def shared(self) -> Monomial:
        """The greatest monomial that divides every term."""
        return tuple(sorted(reduce(operator.and_, map(Counter, self.terms)).elements()))

    def substitute(self, values: Mapping[int, Polynomial]) -> Polynomial:
        if not any(each in values for monomial in self.terms for each in monomial):
            return self
        terms: list[tuple[Monomial, int]] = []
        for monomial, k in self.terms.items():
            kept = Polynomial([(tuple(each for each in monomial if each not in values), k)])
            for each in monomial:
                if each in values:
                    kept *= values[each]
            terms += kept.terms.items()
        return Polynomial(terms)

    def solved(self) -> tuple[int, Polynomial] | None:
        """The oldest unknown for which `self == 0` can be solved in integers, and its value."""
        for monomial, k in sorted(self.terms.items()):
            if len(monomial) == 1 and abs(k) == 1 and sum(monomial[0] in other for other in self.terms) == 1:
                return monomial[0], unknown(monomial[0]) - self * constant(k)
        return None

    def divide(self, divisor: Polynomial, zeros: Sequence[Polynomial] = ()) -> tuple[Polynomial, Polynomial]:
        """A quotient and a remainder: `self == quotient * divisor + remainder` wherever all of `zeros` are 0."""
        multiples = [(divisor, ONE)]
        for zero in zeros:
            quotient, remainder = zero._reduce(multiples)
            multiples.append((remainder, -quotient))
        return self._reduce(multiples)

    def _reduce(self, multiples: list[tuple[Polynomial, Polynomial]]) -> tuple[Polynomial, Polynomial]:
        """Divides by way of polynomials that are known multiples of the divisor, each given with its quotient."""
        leads = [(multiple, factor, *multiple._leading()) for multiple, factor in multiples if multiple.terms]
        quotient, rest, stuck = ZERO, self, []
        while rest.terms:
            monomial, k = rest._leading()
            for multiple, factor, lead, j in leads:
                if k % j == 0 and (others := _without(monomial, lead)) is not None:
                    times = Polynomial([(others, k // j)])
                    rest, quotient = rest - times * multiple, quotient + times * factor
                    break
            else:
                stuck.append((monomial, k))
                rest += Polynomial([(monomial, -k)])
        return quotient, Polynomial(stuck)

    def _leading(self) -> tuple[Monomial, int]:
        """In lexicographic order with older unknowns first, so that division rewrites old ones in terms of new."""
        return min(self.terms.items(), key=lambda term: (*term[0], math.inf))


def constant(number: int) -> Polynomial:
    return Polynomial([((), int(number))])


def unknown(number: int) -> Polynomial:
    return Polynomial([((number,), 1)])


def _without(monomial: Monomial, factors: Monomial) -> Monomial | None:
    rest = list(monomial)
    for factor in factors:
        if factor not in rest:
            return None
        rest.remove(factor)
    return tuple(rest)


ZERO, ONE = constant(0), constant(1)
