"""Checks one result of the optimizer against its input, without relying on any rule."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from eqsat.ir.types import INDEX, FloatMode
from eqsat.ir.values import TRUE, Value, all_of, apply, const, postorder, variables
from eqsat.rules.prover.claims import equality
from eqsat.rules.prover.methods import Method, by_paths, by_rounding, quickly
from eqsat.rules.prover.sampling import confirm, sample
from eqsat.rules.prover.solver import Solver
from eqsat.rules.prover.verdict import Counterexample

_SAMPLES = 4096
_MAX_VALUES = 1000  # a larger claim is only tested
_BY_PATHS = partial(by_paths, steps=3_000_000)


@dataclass(frozen=True)
class Check:
    """`unchecked` is for floats that their mode lets differ, and for facts that no sample met."""

    status: Literal["proved", "different", "tested", "unchecked"]
    counterexample: Counterexample | None = None


def check_equal(before: Value, after: Value, facts: Value = TRUE, mode: FloatMode = "strict") -> Check:
    """Whether `after` is the same value as `before` wherever `facts` hold. The effort is bounded."""
    if before is after:
        return Check("proved")
    claim = equality(before, after, all_of([facts, *_fitting(variables(before, after, facts))]))
    # An input that overflows is the kernel's error. A proof seldom needs that, but a counterexample must respect it.
    lawful = replace(claim, given=all_of([claim.given, *_fitting(postorder([before, facts]))]))
    met, counterexample = sample(lawful, _SAMPLES)
    if not counterexample and len(claim.values) <= _MAX_VALUES:
        solver = Solver()
        ways: list[Method] = [by_rounding, quickly] if claim.has_floats else [_BY_PATHS, quickly]
        for method in ways:
            result = method(solver, claim)
            if result == "proved":
                return Check("proved")
            if result != "unknown" and (counterexample := confirm(lawful, result)):
                break
    if mode != "strict" and claim.has_floats:
        return Check("unchecked")
    if counterexample:
        return Check("different", replace(counterexample, sides=("the input", "the result")))
    return Check("tested" if met else "unchecked")


def _fitting(values: list[Value]) -> list[Value]:
    indices = [value for value in values if value.type is INDEX and value.op != "const"]
    return [apply("le", *pair) for x in indices for pair in ((const(INDEX.min), x), (x, const(INDEX.max)))]
