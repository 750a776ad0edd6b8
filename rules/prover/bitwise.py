"""Proves claims on bitwise operations, sums and comparisons for integers of any size, by running them on `streams`."""

from collections.abc import Sequence
from functools import partial
from typing import Literal

from eqsat.ir.exact import Number, calculate, operate, unwrapped
from eqsat.ir.ops import COMPARISONS
from eqsat.ir.types import BOOL, INDEX, Type
from eqsat.ir.values import Value, postorder
from eqsat.rules.prover.claims import Claim, Point
from eqsat.rules.prover.solver import Solver
from eqsat.rules.prover.streams import Irregular, Run, Stream, explore

_BITWISE = ("and", "or", "xor")
_CLOSED = (*_BITWISE, "min", "max", "select", "floordiv", "mod")  # these do not wrap: a divisor is a power of two
_REGULAR = {*_CLOSED, *COMPARISONS, "var", "const", "not", "add", "sub", "neg", "mul", "abs", "shl", "shr"}


def suits_streams(claim: Claim) -> bool:
    """Whether it has bitwise operations that the solver's circuits cannot take, or are slow on."""
    is_integer = all(value.type is BOOL or value.type.is_integer for value in claim.values)
    return (
        is_integer
        and all(value.op in _REGULAR for value in claim.values)
        and any(value.op in _BITWISE and value.type is not BOOL for value in claim.values)
        and any(value.type is INDEX or value.op in ("mul", "floordiv", "mod") for value in claim.values)
    )


def by_streams(_: Solver, claim: Claim) -> Literal["proved", "unknown"] | Point:
    divisors = [value.args[1] for value in claim.values if value.op == "floordiv"]
    factors = [arg for value in claim.values if _is_product(value) for arg in value.args[::-1]]
    powers: list[Value | None] = [each for each in dict.fromkeys([*divisors, *factors]) if each.op != "const"]
    for power in powers[:2] or [None]:
        raised = _raised(claim, power)
        names = sorted(claim.variables, key=raised.__contains__)
        outcome = explore(partial(_holds, claim, power, raised))
        if outcome == "proved":
            return "proved"
        if not isinstance(outcome, str):
            point = dict(zip(names, outcome))
            scale = calculate(power, dict(point)) if power and raised.intersection(names) else 1
            return {n: x < 0 if n.type is BOOL else x // scale if n in raised else x for n, x in point.items()}
    return "unknown"


def _is_product(value: Value) -> bool:
    return value.op == "mul" and all(arg.op != "const" for arg in value.args)


def _raised(claim: Claim, power: Value | None) -> set[Value]:
    """The quotients by the power, what is multiplied by it, and all that is combined with those."""
    raised: set[Value] = set()
    alike = []
    for value in claim.values:
        if value.op == "floordiv" and value.args[1] is power:
            raised.add(value)
        elif _is_product(value) and power in value.args:
            raised.add(value.args[value.args[0] is power])
        else:
            alike.append({each for each in (value, *value.args) if each.type is not BOOL and each.op != "const"})
    while joined := [group for group in alike if group & raised and group - raised]:
        raised.update(*joined)
    return raised


def _holds(claim: Claim, power: Value | None, raised: set[Value], run: Run) -> bool:
    """The hypotheses that have nothing raised in them come first, and must show that the power is one of two."""
    known: dict[Value, Number] = {}
    for name in claim.variables:
        if name not in raised:
            known[name] = run.fresh() < 0 if name.type is BOOL else run.fresh()
    if not all(name.type.min <= number <= name.type.max for name, number in known.items() if name.type.wraps):
        return True
    plain = [each for each in claim.hypotheses if raised.isdisjoint(postorder([each]))]
    if not all(calculate(each, known, _meaning) for each in plain):
        return True
    if power is not None:
        if power in raised or not raised.isdisjoint(postorder([power])):
            raise Irregular
        run.single_out(calculate(power, known, _meaning))
    known |= {name: run.fresh(raised=True) for name in claim.variables if name in raised}
    return not calculate(claim.given, known, _meaning) or (
        calculate(claim.needs, known, _meaning)
        and calculate(claim.left, known, _meaning) == calculate(claim.right, known, _meaning)
    )


def _meaning(op: str, type_: Type, args: Sequence[Number]) -> Number:
    if op in _CLOSED and type_.wraps and any(isinstance(arg, Stream) for arg in args):
        return unwrapped(op, args)
    return operate(op, type_, args)
