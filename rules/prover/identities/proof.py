"""Proves a claim over the reals, case by case."""

import math
from fractions import Fraction
from typing import Any, Literal

from eqsat.ir import exact
from eqsat.ir.ops import COMPARISONS
from eqsat.ir.types import BOOL
from eqsat.ir.values import Value
from eqsat.rules.prover.claims import Claim, Point
from eqsat.rules.prover.encoding import Unsupported
from eqsat.rules.prover.identities.branch import Branch, Impossible, Real
from eqsat.rules.prover.identities.functions import Functions
from eqsat.rules.prover.identities.meanings import MEANINGS
from eqsat.rules.prover.polynomial import Polynomial
from eqsat.rules.prover.solver import Solver

_MAX_CASES = 400
_PASSES = 4
_STEPS = 400_000


def by_identities(solver: Solver, claim: Claim) -> Literal["proved", "unknown"] | Point:
    """Both sides become quotients of polynomials, in a case for each sign that matters."""
    pending: list[list[int]] = [[]]
    for _ in range(_MAX_CASES):
        branch = Branch(solver, pending.pop())
        try:
            if (result := _Case(branch, claim).prove()) != "proved":
                return result
        except Impossible:
            pass
        except (Unsupported, OverflowError):
            break
        pending += branch.others
        if not pending:
            return "proved"
    return "unknown"


class _Case:
    def __init__(self, branch: Branch, claim: Claim) -> None:
        self.branch, self.claim = branch, claim
        self.functions = Functions(branch)
        self.inputs = {each: branch.fresh(free=True) for each in claim.variables if each.type.is_float}
        self.known: dict[Value, Any] = {}  # a `Real` for a float, and a truth for a bool
        self.truths: dict[Value, bool] = {}  # of the conditions that are not about real numbers

    def prove(self) -> Literal["proved", "unknown"] | Point:
        claim = self.claim
        for _ in range(_PASSES):  # what was worked out before an unknown was done away with is worked out again
            changes, self.known = self.branch.changes, dict(self.inputs)
            if not self.value(claim.given):
                return "proved"
            if not self.value(claim.needs):
                return self.settle("true")
            left, right = self.value(claim.left), self.value(claim.right)
            if claim.left.type is BOOL and left == right:
                return "proved"
            if claim.left.type is not BOOL and not (left - right).top.terms:
                return "proved"
            if changes == self.branch.changes:
                break
        if claim.left.type is BOOL:
            return self.settle("true")
        gap = left - right
        return "proved" if self.by_inverse(gap) else self.settle(gap.test("distinct"))

    def by_inverse(self, gap: Real) -> bool:
        """A sum of logarithms is 0 if `exp` of it is 1. So is a sum of angles whose cosine is, short of a full turn."""
        functions = self.functions
        multiple = Real(self.branch, gap.top.primitive())
        terms = {Polynomial([(monomial, 1)]) for monomial in multiple.top.terms}
        if terms & functions.logarithms:
            return self.rules_out(functions.exp(multiple).test("distinct", 1))
        if terms & functions.angles:
            full = functions.pi * 2
            within_a_turn = self.rules_out(multiple.test(">=", full)) and self.rules_out(multiple.test("<=", -full))
            return within_a_turn and self.rules_out(functions.turn(multiple).cos.test("distinct", 1))
        return False

    def rules_out(self, failure: str) -> bool:
        branch = self.branch
        return branch.rules_out([failure]) or branch.rules_out([failure, *self.functions.laws()], _STEPS)

    def settle(self, failure: str) -> Literal["proved", "unknown"] | Point:
        if self.branch.rules_out([failure]):
            return "proved"
        answer, model = self.branch.solve([failure, *self.functions.laws()], _STEPS)
        if answer != "sat":
            return "proved" if answer == "unsat" else "unknown"
        point: Point = {each: int(self.truths.get(each, 0)) for each in self.claim.variables}
        return point | {each: self.branch.number(model, real) for each, real in self.inputs.items()}

    def value(self, root: Value) -> Any:
        if root not in self.known:
            self.known[root] = self.work_out(root)
        return self.known[root]

    def work_out(self, root: Value) -> Any:
        """What is not chosen is not computed. Of integers, nothing is known but that they are whole."""
        op, args = root.op, root.args
        if op == "const":
            if not math.isfinite(root.data):
                raise Unsupported
            return bool(root.data) if root.type is BOOL else self.branch.lift(Fraction(root.data))
        if op == "select":
            return self.value(args[1] if self.value(args[0]) else args[2])
        if root.type is BOOL and op in ("and", "or"):
            return (all if op == "and" else any)(map(self.value, args))
        if op in COMPARISONS and any(arg.op == "const" and not math.isfinite(arg.data) for arg in args):
            return bool(exact.unwrapped(op, [arg.data if arg.op == "const" else 0.0 for arg in args]))
        if root.type is BOOL and op in ("not", "xor", "eq", "ne") and args[0].type is BOOL:
            return bool(exact.operate(op, BOOL, [self.value(arg) for arg in args]))
        if op == "cast" and root.type.is_float:
            return self.functions.one * self.value(args[0])
        on_floats = bool(args) and all(arg.type.is_float for arg in args)
        if on_floats and op in MEANINGS:
            operands = [self.value(arg) for arg in args]
            try:
                return MEANINGS[op](self.functions, *operands)
            except (ValueError, ZeroDivisionError):  # only in a guard, where it may be any number
                return self.functions.opaque(root)
        if root.type is BOOL:
            if root not in self.truths:
                self.truths[root] = bool(self.branch.choose((0, 1)))
            return self.truths[root]
        return self.functions.opaque(root, whole=root.type.is_integer)
