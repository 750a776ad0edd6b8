"""One case of a proof over the reals: its unknowns, the equations that rewrite them, and the signs chosen so far."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import reduce
from typing import NamedTuple

import z3

from eqsat.rules.prover.polynomial import ONE, Polynomial, constant, unknown
from eqsat.rules.prover.solver import Answer, Expr, Solver

_STEPS = 60_000
_TACTICS = ("simplify", "propagate-values", "solve-eqs", "qfnra-nlsat")
_RELATIONS = {-1: "<", 0: "=", 1: ">"}
MAX_POWER = 64


class Impossible(Exception):
    """The signs that were chosen contradict each other."""


class _Rewrite(NamedTuple):
    """`divisor * unknown ** degree == value`."""

    degree: int
    value: Polynomial
    divisor: int


@dataclass(frozen=True, eq=False)
class Real:
    """A quotient of polynomials, whose denominator is positive. Comparing two may split the case."""

    branch: Branch
    top: Polynomial
    bottom: Polynomial = ONE

    def __add__(self, other: Operand) -> Real:
        other = self.branch.lift(other)
        if self.bottom == other.bottom:
            return self.branch.quotient(self.top + other.top, self.bottom)
        return self.branch.quotient(self.top * other.bottom + other.top * self.bottom, self.bottom * other.bottom)

    def __mul__(self, other: Operand) -> Real:
        other = self.branch.lift(other)
        return self.branch.quotient(self.top * other.top, self.bottom * other.bottom)

    def __neg__(self) -> Real:
        return Real(self.branch, -self.top, self.bottom)

    def __sub__(self, other: Operand) -> Real:
        return self + -other

    def __truediv__(self, other: Operand) -> Real:
        other = self.branch.lift(other)
        sign = constant(other.sign())
        if not sign.terms:
            raise ZeroDivisionError
        return self * Real(self.branch, other.bottom * sign, other.top * sign)

    def __pow__(self, exponent: int) -> Real:
        if abs(exponent) > MAX_POWER:
            raise OverflowError
        power = reduce(Real.__mul__, [self] * abs(exponent), self.branch.lift(1))
        return power if exponent >= 0 else self.branch.lift(1) / power

    def __abs__(self) -> Real:
        return self * self.sign()

    def __lt__(self, other: Operand) -> bool:
        return (self - other).sign() < 0

    def __gt__(self, other: Operand) -> bool:
        return (self - other).sign() > 0

    def sign(self) -> int:
        return self.branch.sign(self.top)

    @property
    def number(self) -> Fraction | None:
        """Its value, if it has no unknowns."""
        top, bottom = self.top.number, self.bottom.number
        return None if top is None or bottom is None else Fraction(top, bottom)

    def test(self, relation: str, other: Operand = 0) -> str:
        """A comparison as a formula, which splits nothing."""
        other = self.branch.lift(other)
        return f"({relation} {_text(self.branch.normal(self.top * other.bottom - other.top * self.bottom)[0])} 0)"


Operand = Real | Fraction | int


class Branch:
    """A proof is run once for each case, and replays the `choices` that lead to it. Formulas are SMT-LIB text."""

    def __init__(self, solver: Solver, choices: Sequence[int]) -> None:
        self.facts: list[str] = []
        self.others: list[list[int]] = []  # the choices that lead to the cases which were passed by
        self.free: set[int] = set()  # the unknowns that no function defines
        self.whole: set[int] = set()  # those that are integers
        self.changes = 0  # how often an unknown has been done away with
        self._solver = solver
        self._choices, self._position = list(choices), 0
        self._count = 0
        self._rewrites: dict[int, _Rewrite] = {}
        self._signs: dict[Polynomial, int] = {}

    def lift(self, number: Operand) -> Real:
        if isinstance(number, Real):
            return number
        return Real(self, constant(number.numerator), constant(number.denominator))

    def fresh(self, *, positive: bool = False, free: bool = False, whole: bool = False) -> Real:
        number, self._count = self._count, self._count + 1
        real = Real(self, unknown(number))
        if positive:
            self._learn(real.top, 1)
        if free or whole:
            self.free.add(number)
        if whole:
            self.whole.add(number)
            self.facts.append(f"(or {real.test('<=', -1)} {real.test('=')} {real.test('>=', 1)})")
        return real

    def define(self, real: Real, degree: int, value: Real) -> None:
        """From now on, this power of an unknown is written as `value`, a polynomial that does not lead back to it."""
        (((number,), _),) = real.top.terms.items()
        assert value.bottom.number
        self._rewrites[number] = _Rewrite(degree, value.top, value.bottom.number)
        self.changes += degree == 1

    def normal(self, polynomial: Polynomial) -> tuple[Polynomial, int]:
        """A multiple of the polynomial that no equation rewrites, and which positive multiple it is."""
        scale = 1
        while found := self._rewritable(polynomial):
            number, (degree, value, divisor) = found
            terms = []
            for monomial, k in polynomial.terms.items():
                if monomial.count(number) < degree:
                    terms.append((monomial, k * divisor))
                else:
                    at = monomial.index(number)
                    terms += (Polynomial([(monomial[:at] + monomial[at + degree :], k)]) * value).terms.items()
            polynomial, scale = Polynomial(terms), scale * divisor
        return polynomial, scale

    def _rewritable(self, polynomial: Polynomial) -> tuple[int, _Rewrite] | None:
        for number, rewrite in self._rewrites.items():
            if any(monomial.count(number) >= rewrite.degree for monomial in polynomial.terms):
                return number, rewrite
        return None

    def quotient(self, top: Polynomial, bottom: Polynomial) -> Real:
        """In normal form, and less the common factors that are plain to see."""
        (top, over), (bottom, under) = self.normal(top), self.normal(bottom)
        top, bottom = top * constant(under), bottom * constant(over)
        if not bottom.terms:
            raise Impossible
        if not top.terms:
            return Real(self, top)
        if bottom.number is None:
            shared = Polynomial([(Polynomial((m, 1) for m in [*top.terms, *bottom.terms]).shared(), 1)])
            shared *= constant(self.sign(shared))
            if not shared.terms:
                raise Impossible
            top, bottom = top.divide(shared)[0], bottom.divide(shared)[0]
            times, rest = top.divide(bottom.primitive())
            if not rest.terms:
                top, bottom = times, constant(bottom.content)
        common = math.gcd(top.content, bottom.content)
        return Real(self, *(Polynomial((m, k // common) for m, k in p.terms.items()) for p in (top, bottom)))

    def sign(self, polynomial: Polynomial) -> int:
        polynomial = self.normal(polynomial)[0].primitive()
        if polynomial.number is not None:
            return polynomial.number
        if polynomial not in self._signs:
            sign = self._plain_sign(polynomial)
            if sign is None:
                text = _text(polynomial)
                sign = self.choose(s for s in (1, -1, 0) if self.solve([f"({_RELATIONS[s]} {text} 0)"])[0] != "unsat")
            self._learn(polynomial, sign)
        return self._signs[polynomial]

    def _plain_sign(self, polynomial: Polynomial) -> int | None:
        """The sign that all terms have, by those of their unknowns."""
        signs = {
            math.prod(self._signs.get(unknown(each), 0) for each in monomial) * (1 if k > 0 else -1)
            for monomial, k in polynomial.terms.items()
        }
        return signs.pop() if signs in ({1}, {-1}) else None

    def choose(self, options: Iterable[int]) -> int:
        """The first of the options, which are not even looked at when replaying. The others become cases."""
        if self._position == len(self._choices):
            if not (possible := list(options)):
                raise Impossible
            self.others += [[*self._choices, other] for other in possible[1:]]
            self._choices.append(possible[0])
        self._position += 1
        return self._choices[self._position - 1]

    def assume_zero(self, real: Real) -> None:
        self._learn(real.top, 0)

    def _learn(self, polynomial: Polynomial, sign: int) -> None:
        self._signs[polynomial], self._signs[-polynomial] = sign, -sign
        self.facts.append(f"({_RELATIONS[sign]} {_text(polynomial)} 0)")
        unknowns = [each for monomial in polynomial.terms for each in monomial]
        if sign or not self.free.issuperset(unknowns):
            return
        # An equation among free unknowns does away with one. An integer is kept unless it is the only one.
        for each in sorted(set(unknowns)):
            k = polynomial.terms.get((each,))
            if k and unknowns.count(each) == 1 and (each not in self.whole or len(unknowns) == 1):
                lone = Real(self, unknown(each))
                self.define(lone, 1, lone - Real(self, polynomial) / k)
                return

    def solve(self, formulas: Iterable[str], steps: int = _STEPS) -> tuple[Answer, Expr]:
        """Whether the formulas can hold in this case."""
        equations = [
            f"(= {_text(Polynomial([((number,) * degree, divisor)]) - value)} 0)"
            for number, (degree, value, divisor) in self._rewrites.items()
        ]
        script = "".join(f"(declare-const x{number} Real)" for number in range(self._count))
        script += "".join(f"(assert {formula})" for formula in [*equations, *self.facts, *formulas])
        return self._solver.solve(z3.parse_smt2_string(script, ctx=self._solver.context), steps, _TACTICS)

    def rules_out(self, formulas: list[str], steps: int = _STEPS) -> bool:
        """The answer is kept as a choice, so that a replay takes the same course."""
        return bool(self.choose(self.solve(each, steps)[0] == "unsat" for each in [formulas]))

    def number(self, model: Expr, real: Real) -> float:
        """The value of an unknown in a model, nearly."""
        (((number,), _),) = real.top.terms.items()
        found = model.eval(z3.Real(f"x{number}", self._solver.context), True)
        return float((found.approx() if z3.is_algebraic_value(found) else found).as_fraction())


def _text(polynomial: Polynomial) -> str:
    terms = (
        f"(* {k if k > 0 else f'(- {-k})'} {' '.join(f'x{each}' for each in monomial)})"
        for monomial, k in polynomial.terms.items()
    )
    return f"(+ 0.0 {' '.join(terms)})"
