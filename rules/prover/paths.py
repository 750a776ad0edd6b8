"""Symbolic execution: runs a Python function once for each way that its comparisons of unknowns can come out."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal

from eqsat.rules.prover.polynomial import Polynomial, constant, unknown
from eqsat.rules.prover.products import product_lemmas
from eqsat.rules.prover.solver import Fact, Solver

_STEPS_PER_PATH = 10_000  # what running Python along a path is charged
_STEPS = (30_000, 300_000)  # for each attempt to show that a path cannot be taken

# A claim is proved, or left open, or seems to fail at these values of its inputs.
Outcome = Literal["proved", "unknown"] | list[int]


class Impossible(BaseException):
    """No numbers lead along this path. The code under proof must not catch it."""


class Path:
    """One run. It replays the answers in `script`, and from there on adds the runs that it does not take to `forks`."""

    def __init__(self, solver: Solver, script: list[bool], limit: int) -> None:
        self.solver = solver
        self.inputs: list[Polynomial] = []
        self.forks: list[list[bool]] = []
        self._script, self._position, self._limit = script, 0, limit
        self._unknowns = 0
        self._stated: list[Fact] = []  # as they came
        self._facts: list[Fact] = []  # the same, less the unknowns that equations have eliminated
        self._solved: dict[int, Polynomial] = {}

    def fresh(self) -> Polynomial:
        self._unknowns += 1
        return unknown(self._unknowns)

    def normal(self, polynomial: Polynomial) -> Polynomial:
        return polynomial.substitute(self._solved)

    @property
    def zeros(self) -> list[Polynomial]:
        """The equations that could not be solved for an unknown."""
        return [fact.polynomial for fact in self._facts if fact.relation == "="]

    def choose(self) -> bool:
        """True on this run, and False on another."""
        return self._answer(lambda: True, fork=True)

    def decide(self, fact: Fact) -> bool:
        """Whether the fact holds, which from here on is known. Where it could go either way, the path forks."""
        holds = not self.implies(fact.negated()) and (self.implies(fact) or self.choose())
        self.assume(fact if holds else fact.negated())
        return holds

    def implies(self, fact: Fact) -> bool:
        """Whether the fact follows by linear reasoning."""
        normal = Fact(self.normal(fact.polynomial).primitive(), fact.relation)
        if (truth := normal.truth()) is not None:
            return truth
        if normal in self._facts or normal.negated() in self._facts:
            return normal in self._facts
        return self._answer(lambda: not self.solver.may_hold([*self._facts, normal.negated()]))

    def assume(self, fact: Fact) -> None:
        self._stated.append(fact)
        self._learn(fact)

    def _learn(self, fact: Fact) -> None:
        polynomial = self.normal(fact.polynomial).primitive()
        fact = Fact(polynomial, fact.relation)
        if fact.truth() is False:
            raise Impossible
        if fact.truth() or fact in self._facts:
            return
        if fact.relation == ">=" and Fact(-polynomial, ">=") in self._facts:
            self._learn(Fact(polynomial, "="))
        elif fact.relation == "=" and (solution := polynomial.solved()):
            self._eliminate(*solution)
        elif fact.relation == "=" and (factor := _common_factor(polynomial)) is not None:
            if not self.decide(Fact(factor, "=")):
                self._learn(Fact(polynomial.divide(factor)[0], "="))
        else:
            self._facts.append(fact)

    def _eliminate(self, number: int, value: Polynomial) -> None:
        self._solved = {each: old.substitute({number: value}) for each, old in self._solved.items()} | {number: value}
        stale = [fact for fact in self._facts if any(number in monomial for monomial in fact.polynomial.terms)]
        self._facts = [fact for fact in self._facts if fact not in stale]
        for fact in sorted(stale, key=lambda fact: fact.relation == "="):
            self._learn(fact)

    def _answer(self, ask: Callable[[], bool], fork: bool = False) -> bool:
        if self._position == len(self._script):
            if self.solver.effort > self._limit:
                raise OverflowError
            if fork:
                self.forks.append([*self._script, False])
            self._script.append(ask())
        self._position += 1
        return self._script[self._position - 1]

    def close(self) -> Outcome:
        """Tries to prove that no numbers lead along this path, now with nonlinear reasoning too."""
        if not self.solver.may_hold(self._facts):
            return "proved"
        bounds = self._bounds()
        for steps in _STEPS:
            if self.solver.solve_facts(bounds, steps)[0] == "unsat":
                return "proved"
            answer, model = self.solver.solve_facts(self._facts, steps)
            if answer == "sat":
                values = {each: constant(model.get(each, 0)) for each in range(self._unknowns + 1)}
                return [self.normal(each).substitute(values).terms.get((), 0) for each in self.inputs]
            if answer == "unsat" or (steps == _STEPS[0] and any(map(self._refuted_by_products, (bounds, self._facts)))):
                return "proved"
        return "unknown"

    def _refuted_by_products(self, facts: list[Fact]) -> bool:
        return not self.solver.may_hold(facts, product_lemmas(facts))

    def _bounds(self) -> list[Fact]:
        """The facts as stated, less those on multiples: elimination raises degrees, which hides arguments on order."""
        first: dict[Polynomial, Polynomial] = {}
        alike = {n: first.setdefault(self.normal(unknown(n)), unknown(n)) for n in range(1, self._unknowns + 1)}
        kept = (fact for fact in self._stated if fact.relation != "=" or fact.polynomial.is_linear)
        return list(dict.fromkeys(Fact(polynomial.substitute(alike), relation) for polynomial, relation in kept))


def _common_factor(polynomial: Polynomial) -> Polynomial | None:
    """An unknown that is a factor of every term."""
    shared = set.intersection(*map(set, polynomial.terms))
    return unknown(min(shared)) if shared else None


def explore(solver: Solver, holds: Callable[[Path], bool], steps: int) -> Outcome:
    """Proves that `holds` returns True on every path that any numbers can take."""
    scripts: list[list[bool]] = [[]]
    limit = solver.effort + steps
    while scripts:
        path = Path(solver, scripts.pop(), limit)
        try:
            outcome = "proved" if holds(path) else path.close()
        except Impossible:
            outcome = "proved"
        except (OverflowError, RecursionError):
            return "unknown"
        finally:
            del path.solver  # a path is in a cycle, which would keep z3's 17 MB until the collector came by
        if outcome != "proved":
            return outcome
        scripts += path.forks
        limit -= _STEPS_PER_PATH
    return "proved"
