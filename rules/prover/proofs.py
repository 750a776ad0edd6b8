"""A verdict for each rule at each of its types."""

from collections.abc import Iterable
from dataclasses import replace

from eqsat.ir.values import FALSE, TRUE
from eqsat.rules.prover.claims import Claim, rule_claim
from eqsat.rules.prover.identities.angles import refute_at_angles
from eqsat.rules.prover.methods import Method, attempt, methods
from eqsat.rules.prover.sampling import confirm, sample
from eqsat.rules.prover.solver import Solver
from eqsat.rules.prover.uninterpreted import decide_uninterpreted, is_uninterpreted
from eqsat.rules.prover.verdict import Counterexample, Status, Verdict
from eqsat.rules.syntax import Instance, Rule

_SAMPLES = 1024


def prove_rule(rule: Rule) -> list[Verdict]:
    solver = Solver()
    return [_prove_instance(solver, each) for each in rule.instances] or [Verdict(rule.name, "any type", "vacuous")]


def _prove_instance(solver: Solver, instance: Instance) -> Verdict:
    claim, before = rule_claim(instance), solver.effort
    if instance.rule.is_axiom:
        return Verdict(instance.rule.name, instance.types, "proved", axioms=(instance.rule.name,))
    if is_uninterpreted(claim):
        status, counterexample, axioms = decide_uninterpreted(solver, claim, instance.rule.premises)
        over_reals = claim.over_reals and status == "proved"
        return Verdict(
            instance.rule.name, instance.types, status, over_reals, counterexample, solver.effort - before, axioms
        )
    status, counterexample = decide(solver, claim)
    over_reals = claim.over_reals and status == "proved"
    return Verdict(instance.rule.name, instance.types, status, over_reals, counterexample, solver.effort - before)


def decide(solver: Solver, claim: Claim) -> tuple[Status, Counterexample | None]:
    """Sampling goes first, since it refutes most wrong claims at once. It never proves one."""
    met, counterexample = sample(claim, _SAMPLES)
    if counterexample:
        return "refuted", counterexample
    absurd = replace(claim, left=TRUE, right=FALSE, needs=TRUE)
    if not met and attempt(solver, absurd, methods(absurd)) == "proved":
        return "vacuous", None
    status, counterexample = settle(solver, claim, methods(claim), claim)
    if status == "unknown" and claim.over_reals and (counterexample := refute_at_angles(solver, claim)):
        return "refuted", counterexample
    return status, counterexample


def settle(solver: Solver, claim: Claim, ways: Iterable[Method], tested: Claim) -> tuple[Status, Counterexample | None]:
    """Tries the methods until one proves the claim, or finds a point at which `tested` does fail."""
    for method in ways:
        result = method(solver, claim)
        if result == "proved":
            return "proved", None
        if result != "unknown" and (counterexample := confirm(tested, result)):
            return "refuted", counterexample
    return "unknown", None
