"""The z3 solver, under limits that count its steps and not the clock."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

import z3

from eqsat.rules.prover.polynomial import ONE, Monomial, Polynomial

Expr = Any  # of z3, which has no type annotations
Answer = Literal["sat", "unsat", "unknown"]

_LINEAR_STEPS = 100_000
# A few of z3's loops do not count their steps. No proof comes near this, so it only ever ends a failure.
_WATCHDOG_MS = 60_000


class Fact(NamedTuple):
    """That a polynomial is in this relation to 0."""

    polynomial: Polynomial
    relation: Literal[">=", "=", "distinct"]

    def negated(self) -> Fact:
        if self.relation == ">=":
            return Fact(-self.polynomial - ONE, ">=")
        return Fact(self.polynomial, "distinct" if self.relation == "=" else "=")

    def truth(self) -> bool | None:
        """None unless the polynomial is a constant."""
        number = self.polynomial.number
        if number is None:
            return None
        return number >= 0 if self.relation == ">=" else (number == 0) == (self.relation == "=")


Clause = tuple[Fact, ...]  # at least one holds


class Solver:
    """Each has a z3 context of its own, so that its answers do not depend on what else the process has proved."""

    def __init__(self) -> None:
        self.context = z3.Context()
        self.effort = 0  # the steps taken so far
        self._linear = self._limited(z3.SimpleSolver(ctx=self.context), _LINEAR_STEPS)
        self._declared: set[Monomial] = set()

    def solve(self, formula: Expr, steps: int, tactics: tuple[str, ...] = ()) -> tuple[Answer, Expr]:
        """Whether the formula can hold, and if so a model. It is handed to z3's core, or else to `tactics` in turn."""
        solver = z3.Then(*tactics, ctx=self.context).solver() if tactics else z3.SimpleSolver(ctx=self.context)
        self._limited(solver, steps).add(formula)
        answer = self._check(solver)
        return answer, solver.model() if answer == "sat" else None

    def may_hold(self, facts: list[Fact], lemmas: Iterable[Clause] = ()) -> bool:
        """False only where these contradict each other. It is quick: each monomial is an unknown of its own."""
        clauses = [*((fact,) for fact in facts), *lemmas]
        monomials = dict.fromkeys(m for clause in clauses for fact in clause for m in fact.polynomial.terms)
        new = [monomial for monomial in monomials if monomial and monomial not in self._declared]
        self._declared.update(new)
        self._linear.push()
        self._linear.from_string(_script(new, clauses, linear=True))
        answer = self._check(self._linear)
        self._linear.pop()
        return answer != "unsat"

    def solve_facts(self, facts: list[Fact], steps: int) -> tuple[Answer, dict[int, int]]:
        """Whether the facts can all hold, and if so the values of their unknowns."""
        unknowns = sorted({(each,) for fact in facts for monomial in fact.polynomial.terms for each in monomial})
        script = _script(unknowns, [(fact,) for fact in facts])
        answer, model = self.solve(z3.parse_smt2_string(script, ctx=self.context), steps)
        if answer != "sat":
            return answer, {}
        return answer, {m[0]: model.eval(z3.Int(_name(m), self.context), True).as_long() for m in unknowns}

    def _check(self, solver: Expr) -> Answer:
        result = solver.check()
        if result == z3.unknown and solver.reason_unknown() == "interrupted from keyboard":
            raise KeyboardInterrupt
        self.effort = solver.statistics().get_key_value("rlimit count")  # which is the whole context's
        return "sat" if result == z3.sat else "unsat" if result == z3.unsat else "unknown"

    @staticmethod
    def _limited(solver: Expr, steps: int) -> Expr:
        solver.set(rlimit=steps, timeout=_WATCHDOG_MS)
        return solver


def _name(monomial: Monomial) -> str:
    return "x" + "_".join(map(str, monomial))


def _script(unknowns: Iterable[Monomial], clauses: list[Clause], linear: bool = False) -> str:
    """SMT-LIB text, which z3 reads many times faster than its Python API builds terms."""

    def term(monomial: Monomial, k: int) -> str:
        factors = _name(monomial) if linear else " ".join(_name((each,)) for each in monomial)
        number = str(k) if k >= 0 else f"(- {-k})"
        return f"(* {number} {factors})" if monomial else number

    def relation(fact: Fact) -> str:
        return f"({fact.relation} (+ 0 {' '.join(term(*each) for each in fact.polynomial.terms.items())}) 0)"

    declarations = [f"(declare-const {_name(monomial)} Int)" for monomial in unknowns]
    return "".join(declarations + [f"(assert (or {' '.join(map(relation, clause))}))" for clause in clauses])
