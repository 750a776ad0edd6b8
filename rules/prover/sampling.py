"""Counterexamples: finding them by seeded sampling, confirming them with the evaluator, and making them small."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from eqsat.ir import exact
from eqsat.ir.evaluate import Array, compute, dtype, nearest
from eqsat.ir.samples import draw
from eqsat.ir.text import float_text
from eqsat.ir.types import BOOL, F64, INDEX, Type
from eqsat.ir.values import Value, const, make
from eqsat.rules.prover.claims import Claim, Point
from eqsat.rules.prover.verdict import Counterexample

# The failing samples that are tried, smallest first. Many may owe their failure to overflow or to rounding.
_CANDIDATES = 32


class Sample(NamedTuple):
    met: int  # how many of the points meet the claim's hypothesis
    counterexample: Counterexample | None


def sample(claim: Claim, count: int, seed: int = 0) -> Sample:
    random = np.random.default_rng(seed)
    known = {each: draw(random, each.type, count, *claim.bounds(each)) for each in claim.variables}
    failing = np.flatnonzero(np.broadcast_to(_fails(claim, known), count))
    met = int(np.broadcast_to(known[claim.given], count).sum())
    for position in failing[:: max(1, len(failing) // _CANDIDATES)]:
        if found := confirm(claim, {each: known[each].item(position) for each in claim.variables}):
            return Sample(met, found)
    return Sample(met, None)


def _fails(claim: Claim, known: dict[Value, Array]) -> Array:
    left, right, given, needs = (compute(root, known) for root in (claim.left, claim.right, claim.given, claim.needs))
    with np.errstate(all="ignore"):
        if claim.over_reals:
            return np.asarray(given & _fails_in_f64(claim, known))
        same = left == right
        if claim.left.type.is_float:
            same = same & (np.signbit(left) == np.signbit(right)) | np.isnan(left) & np.isnan(right)
    return np.asarray(given & ~(needs & same))


def _fails_in_f64(claim: Claim, known: dict[Value, Array]) -> Array:
    """Where a claim over the reals seems to fail by more than rounding. Those points are worth a closer look."""
    if any(value.op == "bitcast" for value in claim.values):
        return np.asarray(False)
    wide = claim.mapped(lambda v: make(v.op, F64, v.args, v.data) if v.type.is_float else v)
    points = {new: known[old].astype(dtype(new.type)) for old, new in zip(claim.variables, wide.variables)}
    left, right, needs = (compute(root, points) for root in (wide.left, wide.right, wide.needs))
    return np.asarray(np.isfinite(left) & ~(needs & np.isclose(left, right, rtol=1e-12, atol=0)))


def confirm(claim: Claim, point: Point) -> Counterexample | None:
    """A counterexample at or below `point`, if the claim does fail there."""
    point = {each: nearest(number, each.type) if each.type.is_float else number for each, number in point.items()}
    sides = _sides(claim, point)
    if sides is None:
        return None
    shrinking = True
    while shrinking:
        shrinking = False
        for variable in claim.variables:
            for simpler in _simpler(point[variable], variable.type):
                if found := _sides(claim, point | {variable: simpler}):
                    point[variable], sides, shrinking = simpler, found, True
                    break
    return Counterexample({each.data: _text(point[each], each.type) for each in claim.variables}, *sides)


def _simpler(number: float, type_: Type) -> Iterator[float]:
    ranked = (0.0, 1.0, -1.0, 2.0, 3.0, 0.5) if type_.is_float else (0, 1, -1, 2, -2, 3)
    for candidate in ranked:
        if str(candidate) == str(number):
            return
        if type_.is_float or type_.min <= candidate <= type_.max:
            yield candidate
    if isinstance(number, int) and abs(half := number // 2 + (number < 0)) > 3:
        yield half


def _sides(claim: Claim, point: Point) -> tuple[str, str] | None:
    """The two sides as text, if the claim fails at the point. The evaluator judges wherever 64 bits are enough."""
    if claim.over_reals:
        from eqsat.rules.prover.intervals import sides_over_reals  # mpmath is slow to import

        return sides_over_reals(claim, point)
    numbers: dict[Value, exact.Number] = dict(point)
    unknown: set[Value] = set()  # the floats of numbers that need more than 64 bits
    for value in claim.values:
        if not any(each.type.is_float for each in (value, *value.args)) or not value.args:
            exact.calculate(value, numbers)
        elif all(_fits(arg, numbers[arg]) for arg in value.args):
            numbers[value] = compute(value, {a: np.asarray(numbers[a], dtype(a.type)) for a in value.args}).item()
        else:
            numbers[value] = 0
            unknown.add(value)
    used = {claim.left, claim.right, claim.given, claim.needs}
    for value in reversed(claim.values):
        if value in used:
            used.update(_computed(value, numbers))
    if unknown.intersection(used) or not numbers[claim.given]:
        return None
    left, right = (_text(numbers[side], side.type) for side in (claim.left, claim.right))
    if not numbers[claim.needs]:
        return left, "an error: an index shifted by less than 0 or over 62"
    if left == right:
        return None
    if not all(_fits(value, numbers[value]) for value in used):
        return left, f"{right} (an index is exact, even beyond 64 bits)"
    wrapped = {each: INDEX.wrap(int(number)) for each, number in point.items() if not _fits(each, number)}
    known = {each: np.asarray(number, dtype(each.type)) for each, number in (point | wrapped).items()}
    return (left, right) if _fails(claim, known) else None


def _computed(value: Value, numbers: dict[Value, exact.Number]) -> tuple[Value, ...]:
    """The operands, less an arm that is not chosen."""
    if value.op == "select":
        return value.args[0], value.args[1 if numbers[value.args[0]] else 2]
    if value.type is BOOL and value.op in ("and", "or") and bool(numbers[value.args[0]]) == (value.op == "or"):
        return value.args[:1]
    return value.args


def _fits(value: Value, number: float) -> bool:
    return value.type is not INDEX or INDEX.min <= number <= INDEX.max


def _text(number: float, type_: Type) -> str:
    return float_text(const(number, type_)) if type_.is_float else str(bool(number) if type_ is BOOL else int(number))
