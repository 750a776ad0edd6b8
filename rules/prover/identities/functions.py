"""Real functions as quotients of polynomials in as few new unknowns as will do.

`exp` and the point on the circle turn a sum into a product, so each has one *generator* for each monomial of its
operand, and a finer one where a fraction of that monomial turns up. A root or a logarithm is taken of each factor.
Most identities then hold term by term. The rest are left to the solver, with the `laws` that order these unknowns.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from fractions import Fraction
from functools import cached_property, reduce
from itertools import combinations
from typing import NamedTuple

from eqsat.rules.prover.identities.branch import MAX_POWER, Branch, Real
from eqsat.rules.prover.polynomial import ONE, Polynomial, constant, unknown

_Key = tuple[Polynomial, Polynomial]  # a `Real`, by its top and bottom
_TRIAL_DIVISORS = range(2, 100)
_MOST_KNOWN = 8  # of a constant operand up to this size, a double has the result to well within 2^-30
_NEAR = 4  # a number this close to 0 has its floor found by comparing


class Turn(NamedTuple):
    """A point on the unit circle."""

    cos: Real
    sin: Real

    def plus(self, other: Turn) -> Turn:
        return Turn(self.cos * other.cos - self.sin * other.sin, self.sin * other.cos + self.cos * other.sin)

    def times(self, count: int) -> Turn:
        if abs(count) > MAX_POWER:
            raise OverflowError
        step, lift = self if count > 0 else Turn(self.cos, -self.sin), self.cos.branch.lift
        return reduce(Turn.plus, [step] * abs(count), Turn(lift(1), lift(0)))


class Functions:
    """Each function raises ValueError or ZeroDivisionError outside its domain."""

    def __init__(self, branch: Branch) -> None:
        self.branch = branch
        self.zero, self.one = branch.lift(0), branch.lift(1)
        self.logarithms: set[Polynomial] = set()  # the unknowns that are logarithms
        self.angles: set[Polynomial] = set()  # and those that are angles of given points
        self._results: dict[tuple[object, ...], Real] = {}
        self._powers: dict[_Key, tuple[Fraction, Real]] = {}  # of a monomial: a multiple of it, and `exp` of that
        self._turns: dict[_Key, tuple[Fraction, Turn]] = {}
        self._own_turns: set[_Key] = set()  # those whose cosine and sine are unknowns
        self._radicands: dict[Polynomial, tuple[Real, int]] = {}
        self._rising: dict[str, dict[_Key, tuple[Real, Real]]] = {}  # points of the graph of each rising function
        self._on_circle: dict[_Key, tuple[Real, Turn]] = {}

    @cached_property
    def pi(self) -> Real:
        return self._near(self.branch.fresh(positive=True, free=True), math.pi)

    def _near(self, real: Real, number: float) -> Real:
        low, high = (Fraction(round(number * 2**30) + gap, 2**30) for gap in (-1, 1))
        self.branch.facts += [real.test(">", low), real.test("<", high)]
        return real

    def opaque(self, name: object, *operands: Real, whole: bool = False) -> Real:
        """A function of which nothing is known but that it is one."""
        key = name, *map(_key, operands)
        if key not in self._results:
            self._results[key] = self.branch.fresh(whole=whole)
        return self._results[key]

    def root(self, x: Real, degree: int) -> Real:
        sign = x.sign()
        if sign < 0 and degree % 2 == 0:
            raise ValueError
        result = self.branch.lift(sign)
        for factor, exponent in self._factors(x) if sign else []:
            whole, part = divmod(exponent, degree)
            result *= factor**whole * (self._root(factor, degree) ** part if part else 1)
        return result

    def _root(self, factor: Real, degree: int) -> Real:
        key = "root", degree, _key(factor)
        if key not in self._results:
            root = self._results[key] = self.branch.fresh(positive=True)
            self.branch.define(root, degree, factor)
            self._radicands[root.top] = factor, degree
        return self._results[key]

    def _factors(self, x: Real) -> list[tuple[Real, int]]:
        """Positive polynomials and their exponents, whose product is the size of `x`."""
        x *= 1
        exponents: Counter[Polynomial] = Counter()
        for polynomial, direction in (x.top, 1), (x.bottom, -1):
            shared = polynomial.shared()
            rest = polynomial.divide(Polynomial([(shared, polynomial.content)]))[0]
            for factor in [*map(constant, _primes(polynomial.content)), *map(unknown, shared), rest]:
                exponents[factor * constant(self.branch.sign(factor))] += direction
        return [(Real(self.branch, factor), k) for factor, k in exponents.items() if k and factor != ONE]

    def exp(self, x: Real) -> Real:
        result = self.one
        for k, term in self._terms(x):
            if _key(term) not in self._powers:
                power = self.branch.fresh(positive=True)
                self._powers[_key(term)] = abs(k), power
                self._results["log", _key(power)] = term * abs(k)
                self._note("exp", term * abs(k), power)
                if term.number is not None and abs(k) < _MOST_KNOWN:
                    self._near(power, math.exp(abs(k)))
            step, power = self._powers[_key(term)]
            if 1 < (parts := (k / step).denominator) <= MAX_POWER:
                step, power = self._powers[_key(term)] = step / parts, self.root(power, parts)
            elif parts > 1:
                raise OverflowError
            result *= power ** int(k / step)
        return self._note("exp", x, result)

    def log(self, x: Real) -> Real:
        if x.sign() <= 0:
            raise ValueError
        result = sum((self._log(factor) * k for factor, k in self._factors(x)), self.zero)
        self._note("exp", result, x)
        return result

    def _log(self, factor: Real) -> Real:
        if factor.top in self._radicands:
            radicand, degree = self._radicands[factor.top]
            return self.log(radicand) / degree
        key = "log", _key(factor)
        if key not in self._results:
            logarithm = self._results[key] = self.branch.fresh()
            self.logarithms.add(logarithm.top)
            self._powers[_key(logarithm)] = Fraction(1), factor
            self._note("exp", logarithm, factor)
            if factor.number is not None:
                self._near(logarithm, math.log(int(factor.number)))
        return self._results[key]

    def pow(self, base: Real, exponent: Real) -> Real:
        number = (exponent * 1).number
        if number is not None and number.denominator == 1:
            return base ** int(number)
        if not (sign := base.sign()):
            return base ** exponent.sign()
        if sign < 0 and (exponent - self.floor(exponent)).sign():
            raise ValueError
        size = self.exp(exponent * self.log(abs(base)))
        return size if sign > 0 else size * self.turn(exponent * self.pi).cos

    def erf(self, x: Real) -> Real:
        if not (sign := x.sign()):
            return self.zero
        size = self.opaque("erf", abs(x))
        self.branch.facts += [size.test(">"), size.test("<", 1)]
        return self._note("erf", x, size * sign)

    def turn(self, x: Real) -> Turn:
        """The point at an angle."""
        result = Turn(self.one, self.zero)
        for k, term in self._terms(x):
            if _key(term) == _key(self.pi) and (k * 12).denominator == 1:
                result = result.plus(self._twelfths(int(k * 12) % 24))
            else:
                step, turn = self._generator(k, term)
                result = result.plus(turn.times(int(k / step)))
        self._on_circle[_key(x)] = x, result
        return result

    def _twelfths(self, count: int) -> Turn:
        """Of pi."""
        if count % 6 == 0:
            return Turn(self.zero, self.one).times(count // 6)
        two, three = (self.root(self.branch.lift(n), 2) for n in (2, 3))
        return Turn(two * (three + 1) / 4, two * (three - 1) / 4).times(count)

    def _generator(self, k: Fraction, term: Real) -> tuple[Fraction, Turn]:
        """A step of which `k` is a multiple, and the point at that many times `term`."""
        key, branch = _key(term), self.branch
        if key not in self._turns and self._is_whole(term / self.pi):
            parity = -self.one if key == _key(self.pi) else branch.fresh()
            if parity.number is None:
                branch.define(parity, 2, self.one)
            self._turns[key] = Fraction(1), Turn(parity, self.zero)
        step, coarse = self._turns.get(key, (abs(k), None))
        parts = (k / step).denominator
        if coarse and parts == 1:
            return step, coarse
        fine = Turn(branch.fresh(), branch.fresh())
        branch.define(fine.sin, 2, self.one - fine.cos**2)
        for old, new in zip(coarse, fine.times(parts)) if coarse else []:
            if key in self._own_turns:
                branch.define(old, 1, new)
            else:
                branch.facts.append(old.test("=", new))
        number = math.pi if key == _key(self.pi) else term.number
        if number is not None and abs(step) < _MOST_KNOWN:
            self._near(fine.cos, math.cos(number * step / parts))
            self._near(fine.sin, math.sin(number * step / parts))
        self._own_turns.add(key)
        self._turns[key] = step / parts, fine
        self._on_circle[_key(term * (step / parts))] = term * (step / parts), fine
        return self._turns[key]

    def angle(self, y: Real, x: Real, radius: Real | None = None) -> Real:
        """`atan2`."""
        if radius is None:
            radius = self.root(x * x + y * y, 2)
        if not y.sign():
            return self.pi if x < 0 else self.zero
        turn = Turn(x / radius, abs(y) / radius)
        key = "angle", *map(_key, turn)
        if key not in self._results:
            angle = self._results[key] = self.branch.fresh(positive=True)
            self.angles.add(angle.top)
            self.branch.facts.append(angle.test("<", self.pi))
            if y.number is not None and x.number is not None:
                self._near(angle, abs(math.atan2(y.number, x.number)))
            self._turns[_key(angle)] = Fraction(1), turn
            self._on_circle[_key(angle)] = angle, turn
            self._note("acos", -turn.cos, angle)
        return self._results[key] * y.sign()

    def floor(self, x: Real) -> Real:
        whole = sum((term * k for k, term in self._terms(x) if self._is_whole(term * k)), self.zero)
        rest = x - whole
        if rest.number is not None:
            return whole + math.floor(rest.number)
        key = "floor", _key(rest)
        if key not in self._results:
            if self.branch.rules_out([f"(or {rest.test('<', -_NEAR)} {rest.test('>=', _NEAR)})"]):
                return whole + next((k for k in range(-_NEAR, _NEAR - 1) if rest < k + 1), _NEAR - 1)
            floor, fraction = self.branch.fresh(whole=True), self.branch.fresh(free=True)
            self.branch.facts += [fraction.test(">="), fraction.test("<", 1)]
            self.branch.assume_zero(rest - floor - fraction)
            self._results[key] = floor
        return whole + self._results[key]

    def _is_whole(self, x: Real) -> bool:
        return x.bottom == ONE and all(self.branch.whole.issuperset(monomial) for monomial in x.top.terms)

    def _terms(self, x: Real) -> list[tuple[Fraction, Real]]:
        """Coefficients and monomials, each over what is left of the denominator."""
        x *= 1
        bottom = x.bottom.primitive()
        return [
            (Fraction(k, x.bottom.content), self.branch.quotient(Polynomial([(monomial, 1)]), bottom))
            for monomial, k in sorted(x.top.terms.items())
        ]

    def _note(self, function: str, x: Real, y: Real) -> Real:
        self._rising.setdefault(function, {})[_key(x)] = x, y
        return y

    def laws(self) -> Iterator[str]:
        """How the unknowns are ordered, and that equal operands give equal results."""
        if "exp" in self._rising:
            self._note("exp", self.zero, self.one)
            yield from (y.test(">=", x + 1) for x, y in self._rising["exp"].values())
        for graph in self._rising.values():
            for (x, y), (u, v) in combinations(graph.values(), 2):
                yield from (f"(= {x.test(relation, u)} {y.test(relation, v)})" for relation in "<=")
        for x, turn in self._on_circle.values():
            for quarter in range(-4, 4):
                start, end = (self.pi * Fraction(each, 2) for each in (quarter, quarter + 1))
                cos, sin = turn.plus(Turn(self.zero, self.one).times(-quarter))
                yield f"(=> (and {x.test('>', start)} {x.test('<', end)}) (and {cos.test('>')} {sin.test('>')}))"
                yield f"(=> {x.test('=', start)} {cos.test('=', 1)})"
        for (x, a), (u, b) in combinations(self._on_circle.values(), 2):
            yield f"(=> {x.test('=', u)} (and {a.cos.test('=', b.cos)} {a.sin.test('=', b.sin)}))"


def _key(x: Real) -> _Key:
    return x.top, x.bottom


def _primes(number: int) -> Iterator[int]:
    """The small prime factors, and what they leave."""
    for divisor in _TRIAL_DIVISORS:
        while number % divisor == 0:
            yield divisor
            number //= divisor
    yield number
