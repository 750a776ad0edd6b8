"""Counterexamples at multiples of pi, which no float is, and at which `tan` has its poles."""

from dataclasses import replace
from itertools import islice, product

from eqsat.ir.values import TRUE, Value, all_of, apply, const, negation
from eqsat.rules.prover.claims import Claim
from eqsat.rules.prover.identities.proof import by_identities
from eqsat.rules.prover.solver import Solver
from eqsat.rules.prover.verdict import Counterexample

_ANGLES = {"0.0": 0, "pi": 1, "pi / 2": 2, "pi / 4": 4, "-pi / 2": -2, "pi / 3": 3, "pi / 6": 6}  # what divides pi
_MOST_POINTS = 150


def refute_at_angles(solver: Solver, claim: Claim) -> Counterexample | None:
    """The failure is itself proved, since no interval can show that a cosine is 0."""
    from eqsat.rules.prover.intervals import text_over_reals  # mpmath is slow to import

    names = claim.variables
    if not (any(value.op in ("sin", "cos", "tan") for value in claim.values) and all(n.type.is_float for n in names)):
        return None
    for texts in islice(product(_ANGLES, repeat=len(names)), _MOST_POINTS):
        point = {name: _angle(_ANGLES[text], name) for name, text in zip(names, texts)}
        there = claim.mapped(lambda value: point.get(value, value))  # noqa: B023 (it is called at once)
        failures = [(negation(there.needs), False), (all_of([there.needs, apply("ne", there.left, there.right)]), True)]
        for failure, is_defined in failures:
            shown = replace(there, left=all_of([there.given, failure]), right=TRUE, given=TRUE, needs=TRUE)
            if by_identities(solver, shown) == "proved":
                right = text_over_reals(there.right) if is_defined else "not a real number"
                return Counterexample(dict(zip(map(str, names), texts)), text_over_reals(there.left), right)
    return None


def _angle(divisor: int, like: Value) -> Value:
    pi = apply("acos", const(-1, like.type))
    return apply("div", pi, const(divisor, like.type)) if divisor else const(0, like.type)
