"""Claims about operations that have no body. One is proved if it holds whatever they mean, or follows from axioms."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import reduce
from hashlib import blake2b
from typing import NamedTuple

import z3

from eqsat.ir.ops import DECLARED
from eqsat.ir.types import BOOL, I64, U64, Type
from eqsat.ir.values import Value, apply, const, convert, make, var
from eqsat.rules.prover.claims import Claim, rule_claim
from eqsat.rules.prover.encoding import Encoding, Unsupported
from eqsat.rules.prover.methods import attempt, methods
from eqsat.rules.prover.reals import RealEncoding
from eqsat.rules.prover.sampling import confirm, sample
from eqsat.rules.prover.solver import Expr, Solver
from eqsat.rules.prover.verdict import Counterexample, Status
from eqsat.rules.syntax import Rule

_SAMPLES, _FEW_SAMPLES = 1024, 64
_MOST_TRIES = 16  # at proving two operands equal, for one claim
_STEPS = 1_000_000
_MIXER = 0x9E3779B97F4A7C15  # 2^64 over the golden ratio: odd, and with no pattern in its bits


class Finding(NamedTuple):
    status: Status
    counterexample: Counterexample | None = None
    axioms: tuple[str, ...] = ()  # that the proof uses


def is_uninterpreted(claim: Claim) -> bool:
    """The operations that have bodies are no longer in a claim."""
    return any(value.op in DECLARED or value.type.kind == "opaque" for value in claim.values)


def decide_uninterpreted(solver: Solver, claim: Claim, axioms: Sequence[Rule] = ()) -> Finding:
    """A counterexample is for one meaning of the operations, so there is none where an axiom may rule that out."""
    axioms = _bearing_on(claim, axioms)
    example = claim.mapped(_example)
    if not (counterexample := sample(example, _SAMPLES).counterexample):
        claim = _merged(solver, claim)
        abstract = _abstract(claim)
        if _follows(solver, claim, []) or (found := attempt(solver, abstract, methods(abstract))) == "proved":
            return Finding("proved")
        if found != "unknown":
            counterexample = confirm(example, {each: found.get(each, 0) for each in example.variables})
    if not axioms and counterexample:
        names = ", ".join(dict.fromkeys(DECLARED[value.op].name for value in claim.values if value.op in DECLARED))
        left = f"with an arbitrary meaning for {names}, the left side" if names else counterexample.sides[0]
        return Finding("refuted", replace(counterexample, sides=(left, counterexample.sides[1])))
    if not (axioms and _follows(solver, claim, axioms)):
        return Finding("unknown")
    for axiom in list(axioms):
        if _follows(solver, claim, others := [each for each in axioms if each is not axiom]):
            axioms = others
    return Finding("proved", axioms=tuple(axiom.name for axiom in axioms))


def _bearing_on(claim: Claim, axioms: Iterable[Rule]) -> list[Rule]:
    """Those that share an operation with the claim, or with one that does."""
    about = {axiom: {op for each in axiom.instances for op in _ops(rule_claim(each))} for axiom in axioms}
    reached, chosen = _ops(claim), set[Rule]()
    while new := [axiom for axiom, ops in about.items() if axiom not in chosen and ops & reached]:
        chosen.update(new)
        reached.update(*(about[axiom] for axiom in new))
    return [axiom for axiom in about if axiom in chosen]


def _ops(claim: Claim) -> set[str]:
    return {value.op for value in claim.values if value.op in DECLARED}


def _follows(solver: Solver, claim: Claim, axioms: Sequence[Rule]) -> bool:
    """An axiom over the reals says nothing of bits."""
    kind = RealEncoding if claim.over_reals else Encoding
    laws = [rule_claim(each) for axiom in axioms for each in axiom.instances if claim.over_reals or not each.over_reals]
    try:
        formulas = [kind(solver.context).failure(claim), *(_always(kind(solver.context), law) for law in laws)]
    except Unsupported:
        return False
    return solver.solve(z3.And(formulas), _STEPS)[0] == "unsat"


def _always(encoding: Encoding, law: Claim) -> Expr:
    holds = z3.Not(encoding.failure(law))
    names = [encoding(each) for each in law.variables]
    return z3.ForAll(names, holds) if names else holds


def _plain(type_: Type) -> Type:
    return U64 if type_.kind == "opaque" else type_


def _abstract(claim: Claim) -> Claim:
    """Each call is a variable, and a declared type is a number."""
    names: dict[Value, Value] = {}

    def visit(value: Value) -> Value:
        if value.op in DECLARED:
            return names.setdefault(value, var(f"call.{len(names)}", _plain(value.type)))
        return make(value.op, _plain(value.type), value.args, value.data)

    return claim.mapped(visit)


def _merged(solver: Solver, claim: Claim) -> Claim:
    """With one call for those whose operands are equal. The solver alone knows less arithmetic than the methods."""
    calls: dict[str, list[Value]] = {}
    tries = iter(range(_MOST_TRIES))

    def are_equal(first: Value, second: Value) -> bool:
        if first is second:
            return True
        both = _abstract(Claim(first, second, claim.given, over_reals=claim.over_reals))
        if sample(both, _FEW_SAMPLES).counterexample or next(tries, None) is None:
            return False
        return attempt(solver, both, methods(both)[:2]) == "proved"

    def visit(value: Value) -> Value:
        if value.op not in DECLARED:
            return value
        earlier = calls.setdefault(value.op, [])
        for other in earlier[-_MOST_TRIES:]:
            if all(map(are_equal, other.args, value.args)):
                return other
        earlier.append(value)
        return value

    return claim.mapped(visit)


def _example(value: Value) -> Value:
    """Each operation is a hash of its operands, and gives a small number."""
    if value.op not in DECLARED:
        return make(value.op, _plain(value.type), value.args, value.data)
    seed = int.from_bytes(blake2b(DECLARED[value.op].name.encode(), digest_size=8).digest())
    hashed = apply("shr", reduce(_mixed, value.args, const(seed, U64)), const(63 if value.type is BOOL else 57, U64))
    return convert("cast", hashed, _plain(value.type))


def _mixed(state: Value, operand: Value) -> Value:
    if operand.type.is_float:
        operand = convert("cast", apply("mul", operand, const(64, operand.type)), I64)
    product = apply("mul", apply("xor", state, convert("cast", operand, U64)), const(_MIXER, U64))
    return apply("mul", apply("xor", product, apply("shr", product, const(32, U64))), const(_MIXER, U64))
