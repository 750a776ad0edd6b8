"""What a kernel counts on its inputs being, which is tested before it runs."""

from __future__ import annotations

from collections.abc import Iterable
from random import Random

import numpy as np

from eqsat.ir.evaluate import dtype, evaluate
from eqsat.ir.polynomials import Polynomial, nonnegative
from eqsat.ir.types import INDEX
from eqsat.ir.values import Value, all_of, apply, const, variables
from eqsat.saturate.analysis.oracle import RangeOracle

MOST_SIZE = (1 << 31) - 1  # as in an `int`: products of two sizes then fit 64 bits, and divisions can take 32
FAR = 1 << 56  # no array is this long, and a few dozen such numbers still add up within 64 bits
_SAMPLES = 512


class Entry:
    def __init__(self) -> None:
        self.known: list[Value] = []  # without a test, as from the inputs' types
        self.tested: list[Value] = []
        self.oracle = self.by_types = RangeOracle()  # the latter knows only the inputs' own bounds

    def bound(self, typed: Value, twin: Value) -> None:
        """Say what an integer input may be, before anything is demanded."""
        low, high = max(typed.type.min, -MOST_SIZE - 1), typed.type.max if typed.type.bits < 64 else MOST_SIZE
        condition = all_of([apply("le", const(low), twin), apply("le", twin, const(high))])
        (self.known if typed.type.bits < 64 else self.tested).append(condition)
        self.oracle = self.by_types = self.by_types.given(condition)

    def holds(self, number: Polynomial) -> bool:
        """Whether it is known not to be negative."""
        return number.constant >= 0 if number.constant is not None else self.oracle.holds(nonnegative(number))

    def allows(self, numbers: Iterable[Polynomial]) -> bool:
        """Whether there are usual inputs for which none is negative. A test that always fails helps nobody."""
        needed = all_of(nonnegative(number) for number in numbers if not self.holds(number))
        return _is_plausible(needed) and self.oracle.given(needed).reachable

    def demand(self, *numbers: Polynomial) -> bool:
        """Test that none is negative, if `allows` says so."""
        if all(map(self.holds, numbers)):
            return True
        if not self.allows(numbers):
            return False
        for number in numbers:
            if not self.holds(number):
                self.tested.append(nonnegative(number))
                self.oracle = self.oracle.given(self.tested[-1])
        return True


def _is_plausible(condition: Value) -> bool:
    rng = Random(0)
    points = {
        value.data: np.array([round(2 ** rng.uniform(2, 12)) for _ in range(_SAMPLES)]).astype(dtype(value.type))
        for value in sorted(variables(condition), key=lambda value: value.type is INDEX)
    }
    with np.errstate(all="ignore"):
        return bool(np.any(evaluate(condition, points)))
