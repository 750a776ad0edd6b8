"""The ways to prove a claim, and the order in which they are tried."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Literal

import z3

from eqsat.ir.evaluate import fold
from eqsat.ir.exact import calculate
from eqsat.ir.ops import DIVISIONS, LIBRARY
from eqsat.ir.types import BOOL, I64, INDEX
from eqsat.ir.values import Value, all_of, const, make, variables
from eqsat.rules.prover.bitwise import by_streams, suits_streams
from eqsat.rules.prover.claims import Claim, Point
from eqsat.rules.prover.encoding import Encoding, Unsupported
from eqsat.rules.prover.identities.proof import by_identities
from eqsat.rules.prover.integers import Integers
from eqsat.rules.prover.paths import Path, explore
from eqsat.rules.prover.reals import RealEncoding, RoundedEncoding
from eqsat.rules.prover.solver import Solver

# A point is only a candidate: a method may know less of an operation than the evaluator does.
Result = Literal["proved", "unknown"] | Point
Method = Callable[[Solver, Claim], Result]

# In solver steps. Those of arithmetic take far longer than those of a circuit.
_QUICK, _ARITHMETIC, _PATIENT = 300_000, 1_000_000, 30_000_000
_MAX_CASES = 130
_BLASTING = ("simplify", "propagate-values", "fpa2bv", "simplify", "propagate-values", "qfbv")


def methods(claim: Claim) -> list[Method]:
    """Those that apply, the likeliest first."""
    if claim.over_reals:
        has_library = any(value.op in LIBRARY for value in claim.values)
        return [by_identities, over_reals] if has_library else [over_reals, by_identities]
    if claim.has_floats:
        return [by_rounding, quickly, by_cases, patiently]
    first = [by_streams] if suits_streams(claim) else []
    if any(value.type is INDEX or value.op in DIVISIONS for value in claim.values):
        return [*first, by_paths, quickly, by_cases, patiently]
    return [*first, quickly, by_paths, by_cases, patiently]


def attempt(solver: Solver, claim: Claim, ways: Iterable[Method]) -> Result:
    """The first answer that any of the methods gives."""
    return next((result for method in ways if (result := method(solver, claim)) != "unknown"), "unknown")


def by_paths(solver: Solver, claim: Claim, steps: int = _PATIENT) -> Result:
    """Runs both sides on exact integers, to which fixed widths are lifted."""
    bounds = {variable: claim.bounds(variable) for variable in claim.variables}

    def holds(path: Path) -> bool:
        integers = Integers(path)
        known = {
            variable: integers.lift(path.choose()) if variable.type is BOOL else integers.fresh(*limits)
            for variable, limits in bounds.items()
        }
        path.inputs = [number.polynomial for number in known.values()]
        return not all(calculate(hypothesis, known) for hypothesis in claim.hypotheses) or (
            calculate(claim.needs, known) and calculate(claim.left, known) == calculate(claim.right, known)
        )

    outcome = explore(solver, holds, steps)
    return outcome if isinstance(outcome, str) else dict(zip(claim.variables, outcome))


def over_reals(solver: Solver, claim: Claim) -> Result:
    return _directly(solver, claim, RealEncoding(solver.context), _QUICK, ("simplify", "default"))


def by_rounding(solver: Solver, claim: Claim) -> Result:
    try:
        answer, _ = solver.solve(RoundedEncoding(solver.context).failure(claim), _QUICK)
    except Unsupported:
        return "unknown"
    return "proved" if answer == "unsat" else "unknown"


def quickly(solver: Solver, claim: Claim, steps: int = _QUICK) -> Result:
    """Hands the claim to the solver as it is: as a circuit if it can be one."""
    if all(value.op in ("cast", "const", "select") for value in claim.values if value.type is INDEX):
        claim = claim.mapped(lambda v: make(v.op, I64, v.args, v.data) if v.type is INDEX else v)
    if any(value.type is INDEX or value.op in LIBRARY for value in claim.values):
        return _directly(solver, claim, Encoding(solver.context), min(steps, _ARITHMETIC))
    return _directly(solver, claim, Encoding(solver.context), steps, _BLASTING)


patiently = partial(quickly, steps=_PATIENT)


def _directly(solver: Solver, claim: Claim, encoding: Encoding, steps: int, tactics: tuple[str, ...] = ()) -> Result:
    try:
        answer, model = solver.solve(encoding.failure(claim), steps, tactics)
    except Unsupported:
        return "unknown"
    if answer == "sat":
        return {variable: encoding.number(model, variable) for variable in claim.variables}
    return "proved" if answer == "unsat" else "unknown"


def by_cases(solver: Solver, claim: Claim) -> Result:
    """Tries each value of a variable to which the guard leaves only a few, such as a shift count."""
    for variable in variables(claim.given):
        numbers = _allowed(solver, variable, claim)
        if numbers is None:
            continue
        for number in numbers:
            case = claim.mapped(partial(_specialize, variable, const(number, variable.type)))
            result = attempt(solver, case, methods(case)[:-2])
            if result != "proved":
                return result if result == "unknown" else result | {variable: number}
        return "proved"
    return "unknown"


def _allowed(solver: Solver, variable: Value, claim: Claim) -> list[float] | None:
    """Every value that the conjuncts about this variable alone allow, unless there are many."""
    own = [part for part in claim.hypotheses if variables(part) == [variable]]
    encoding = Encoding(solver.context)
    formulas = [encoding(all_of(own)), *encoding.axioms]
    numbers: list[float] = []
    while own and len(numbers) <= _MAX_CASES:
        answer, model = solver.solve(z3.And(formulas), _QUICK)
        if answer != "sat":
            return numbers if answer == "unsat" else None
        numbers.append(encoding.number(model, variable))
        formulas.append(encoding(variable) != model.eval(encoding(variable), True))
    return None


def _specialize(variable: Value, constant: Value, value: Value) -> Value:
    """Arithmetic on float constants is worked out, since rounding is what `by_rounding` knows nothing of."""
    if value.op in ("add", "sub", "mul", "div") and value.type.is_float and all(a.op == "const" for a in value.args):
        return const(fold(value.op, value.type, value.type, [arg.data for arg in value.args]), value.type)
    return constant if value is variable else value
