"""Where a rule holds: the domain of one that is proved over the reals, or what a refuted one would need."""

from collections.abc import Iterator
from dataclasses import replace

from eqsat.ir.ops import DIVISIONS
from eqsat.ir.text import show
from eqsat.ir.values import TRUE, Value, all_of, apply, conjuncts, const, postorder
from eqsat.rules.domains import defined, real_domain
from eqsat.rules.prover.claims import Claim, rule_claim
from eqsat.rules.prover.identities.proof import by_identities
from eqsat.rules.prover.proofs import decide
from eqsat.rules.prover.solver import Solver
from eqsat.rules.prover.uninterpreted import is_uninterpreted
from eqsat.rules.prover.verdict import Verdict
from eqsat.rules.syntax import Instance


def located(instance: Instance, verdict: Verdict) -> Verdict:
    """The verdict with its `where`, which leaves out the guard."""
    claim = rule_claim(instance)
    if is_uninterpreted(claim):
        return verdict
    solver = Solver()
    domain = conjuncts(defined(claim.left, real_domain)) if claim.over_reals else []
    if verdict.status == "proved":
        return replace(verdict, where=_shown(solver, claim, domain))
    for more in _remedies(claim) if verdict.status == "refuted" else []:
        if more and decide(solver, replace(claim, given=all_of([claim.given, *more])))[0] == "proved":
            return replace(verdict, where=_shown(solver, claim, [*more, *domain]))
    return verdict


def _remedies(claim: Claim) -> Iterator[list[Value]]:
    """The conditions that authors most often leave unsaid, the weakest first."""
    if claim.over_reals:
        names = [name for name in claim.variables if name.type.is_float]
        yield conjuncts(claim.needs)
        for op in "ne", "lt":
            tests = [apply(op, const(0, name.type), name) for name in names]
            yield from ([test, *conjuncts(claim.needs)] for test in tests)
            yield [*tests, *conjuncts(claim.needs)] if len(tests) > 1 else []
    else:
        divisors = [value.args[1] for value in postorder([claim.left, claim.right]) if value.op in DIVISIONS]
        for op in "ne", "lt":
            yield [apply(op, const(0, each.type), each) for each in dict.fromkeys(divisors) if each.op != "const"]


def _shown(solver: Solver, claim: Claim, conditions: list[Value]) -> str:
    """Less each condition that the others imply, and each option of an `or` that they rule out."""
    kept = list(dict.fromkeys(conditions))

    def follows(test: Value, given: list[Value]) -> bool:
        return by_identities(solver, Claim(test, TRUE, all_of(given), over_reals=True)) == "proved"

    for at, test in reversed(list(enumerate(kept))) if claim.over_reals else []:
        if follows(test, kept[:at] + kept[at + 1 :]):
            del kept[at]
        elif test.op == "or":
            kept[at] = next((option for option in test.args if follows(option, kept)), test)
    for test in kept[:]:
        if test.op == "le" and (strict := apply("ne", *test.args)) in kept:
            kept[kept.index(test)] = apply("lt", *test.args)
            kept.remove(strict)
    return show(all_of(kept)) if kept else ""
