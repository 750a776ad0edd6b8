"""Checks one result of the optimizer against its input, without relying on any rule."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from eqsat.ir.declared import inlined
from eqsat.ir.types import INDEX, FloatMode
from eqsat.ir.values import TRUE, Value, all_of, apply, const, variables
from eqsat.rules.domains import defined, exact_domain
from eqsat.rules.prover.claims import equality
from eqsat.rules.prover.methods import Method, by_paths, by_rounding, quickly
from eqsat.rules.prover.proofs import settle
from eqsat.rules.prover.sampling import sample
from eqsat.rules.prover.solver import Solver
from eqsat.rules.prover.uninterpreted import decide_uninterpreted, is_uninterpreted
from eqsat.rules.prover.verdict import Counterexample
from eqsat.rules.syntax import Rule

_SAMPLES = 4096
_MAX_VALUES = 1000  # a larger claim is only tested
_BY_PATHS = partial(by_paths, steps=3_000_000)


@dataclass(frozen=True)
class Check:
    """`unchecked` is for floats that their mode lets differ, and for facts that no sample met."""

    status: Literal["proved", "different", "tested", "unchecked"]
    counterexample: Counterexample | None = None


def check_equal(
    before: Value, after: Value, facts: Value = TRUE, mode: FloatMode = "strict", axioms: Sequence[Rule] = ()
) -> Check:
    """Whether `after` is the same value as `before` wherever `facts` and the `axioms` hold. The effort is bounded."""
    before, after, facts = map(inlined, (before, after, facts))
    if before is after:
        return Check("proved")
    fitting = [part for name in variables(before, after, facts) for part in _fitting(name)]
    claim = equality(before, after, all_of([facts, *fitting]))
    # The optimizer puts the operands of `and` and `or` in any order, since no operation traps.
    claim = replace(claim, needs=defined(after, exact_domain, any_order=True))
    # An input that overflows is the kernel's error. A proof seldom needs that, but a counterexample must respect it.
    lawful = replace(claim, given=all_of([claim.given, defined(before, _fitting), defined(facts, _fitting)]))
    if is_uninterpreted(claim):
        found = decide_uninterpreted(Solver(), lawful, axioms)
        if found.counterexample and (mode == "strict" or not claim.has_floats):
            return Check("different", replace(found.counterexample, sides=("the input", "the result")))
        return Check("proved" if found.status == "proved" else "unchecked")
    met, counterexample = sample(lawful, _SAMPLES)
    if not counterexample and len(claim.values) <= _MAX_VALUES:
        ways: list[Method] = [by_rounding, quickly] if claim.has_floats else [_BY_PATHS, quickly]
        status, counterexample = settle(Solver(), claim, ways, lawful)
        if status == "proved":
            return Check("proved")
    if mode != "strict" and claim.has_floats:
        return Check("unchecked")
    if counterexample:
        return Check("different", replace(counterexample, sides=("the input", "the result")))
    return Check("tested" if met else "unchecked")


def _fitting(value: Value) -> list[Value]:
    if value.type is not INDEX or value.op == "const":
        return []
    return [apply("le", const(INDEX.min), value), apply("le", value, const(INDEX.max))]
