"""Points at which the facts hold, the true value at each, and how many bits a form gets wrong there."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from eqsat.ir.evaluate import Array, compute, dtype
from eqsat.ir.samples import draw, float_info
from eqsat.ir.types import Type
from eqsat.ir.values import Value, all_of, conjuncts, variables
from eqsat.rules.prover.intervals import true_value

_POINTS = 256
_DRAWN = 64 * _POINTS  # facts other than bounds are met by chance
_FEWEST = 16
_AT_ENDS = 1 / 32
_USUAL = 2.0**20  # where a range is open, half of the points are within this factor of 1, or of its end


@dataclass(frozen=True)
class Samples:
    known: dict[Value, Array]  # the variables, and all that has been computed from them
    truth: Array  # correctly rounded

    def of(self, value: Value) -> Array:
        return np.broadcast_to(compute(value, self.known), self.truth.shape)

    def bits(self, form: Value) -> Array:
        """At each point, log2 of how many floats lie from the true result to the form's. A NaN has every bit wrong."""
        found = self.of(form)
        a, b = _ordinals(found), _ordinals(self.truth)
        steps = np.where((a < 0) == (b < 0), np.abs(a - b), np.abs(a) + np.abs(b).astype(float))
        return np.asarray(np.where(np.isnan(found), form.type.bits, np.log2(1.0 + steps)))


def sample(root: Value, facts: Value, seed: int) -> Samples | None:
    """None if too few points are found at which the facts hold, and the root is a number that its type can hold."""
    random, tests = np.random.default_rng(seed), _bearing_on(root, facts)
    names = variables(root, *tests)
    drawn = {name: _draw(random, name.type, *_bounds(name, tests)) for name in names}
    allowed = np.flatnonzero(np.broadcast_to(compute(all_of(tests), dict(drawn)), _DRAWN))
    truths: dict[int, float] = {}
    for at in allowed[: 4 * _POINTS].tolist():
        truth = true_value(root, {name: drawn[name][at].item() for name in names})
        if truth is not None and abs(truth) <= float(float_info(root.type).max):
            truths[at] = truth
        if len(truths) == _POINTS:
            break
    if len(truths) < _FEWEST:
        return None
    known = {name: numbers[list(truths)] for name, numbers in drawn.items()}
    return Samples(known, np.array(list(truths.values())).astype(dtype(root.type)))


def _bearing_on(root: Value, facts: Value) -> list[Value]:
    """The facts that share a variable with the root, or with another such fact."""
    tests: list[Value] = []
    while True:
        names = set(variables(root, *tests))
        more = [test for test in conjuncts(facts) if names.intersection(variables(test))]
        if more == tests:
            return tests
        tests = more


def _bounds(name: Value, tests: Sequence[Value]) -> tuple[float | None, float | None]:
    lows, highs = [], []
    for test in tests:
        for small, large in [test.args, test.args[::-1]][: {"lt": 1, "le": 1, "eq": 2}.get(test.op, 0)]:
            if large is name and not variables(small):
                lows.append(compute(small, {}).item())
            if not variables(large) and (small is name or (small.op == "abs" and small.args[0] is name)):
                highs.append(compute(large, {}).item())
                lows += [] if small is name else [-highs[-1]]
    return max(lows, default=None), min(highs, default=None)


def _draw(random: np.random.Generator, type_: Type, low: float | None, high: float | None) -> Array:
    """Half are spread evenly over the floats of the range, so that every magnitude counts, and half over its length."""
    if not type_.is_float:
        return random.permutation(draw(random, type_, _DRAWN, *(None if b is None else int(b) for b in (low, high))))
    most = float(float_info(type_).max)
    low, high = -most if low is None else max(low, -most), most if high is None else min(high, most)
    first, last = sorted(_ordinals(np.array([low, high], dtype(type_))).tolist())
    ordinals = random.integers(first, last, _DRAWN, endpoint=True)
    by_float = np.abs(ordinals).astype(f"i{type_.bits // 8}").view(dtype(type_)).astype(float) * np.sign(ordinals)
    with np.errstate(all="ignore"):
        if -most < low and high < most:
            share = random.random(_DRAWN)
            by_length = low * (1 - share) + high * share
        else:
            sizes = _USUAL ** random.uniform(-1, 1, _DRAWN)
            start, sign = (
                (low, 1) if low > -most else (high, -1) if high < most else (0, random.choice([-1, 1], _DRAWN))
            )
            by_length = start + sign * sizes * max(1, abs(start))
    kind = random.random(_DRAWN)
    drawn = np.where(kind < 0.5, by_float, by_length.clip(low, high))
    given = [end for end in (low, high) if abs(end) < most]  # where a form is likeliest to overflow
    return (np.where(kind < _AT_ENDS, random.choice(given, _DRAWN), drawn) if given else drawn).astype(dtype(type_))


def _ordinals(floats: Array) -> Array:
    """Consecutive floats have consecutive ordinals, and both zeros have 0."""
    size = np.abs(floats).view(f"i{floats.itemsize}").astype(np.int64)
    return np.where(np.signbit(floats), -size, size)
