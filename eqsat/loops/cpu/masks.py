"""Tells what the masks of a window say inside its input, and on the border around that."""

from collections.abc import Callable, Sequence
from functools import cache, partial

from eqsat.ir.declared import declared_in
from eqsat.ir.types import BOOL
from eqsat.ir.values import FALSE, TRUE, Value, all_of, conjuncts, negation, postorder, rebuild, variables
from eqsat.loops.cpu.boxes import iterations
from eqsat.loops.cpu.windows import Axis

_MOST_POINTS = 1 << 22  # at which a mask is evaluated, in some tens of milliseconds


class Masks:
    """Decides the tests of some windows inside the coordinates that all the loads' guards allow, and outside."""

    def __init__(self, axes: list[Axis], guards: list[Value]) -> None:
        self.counters = {each.variable for axis in axes for each in axis.loops}
        self.where = cache(partial(where_true, axes=axes))
        self.spans = whole = [axis.coordinates for axis in axes]
        for test in (test for guard in guards for test in self._tests(guard)):
            self.spans = [
                range(max(a[0], b[0]), min(a[-1], b[-1]) + 1) or a
                for a, b in zip(self.spans, self.where(test) or whole)
            ]
        self.has_border = self.spans != whole

    def _tests(self, condition: Value) -> list[Value]:
        return [test for test in conjuncts(condition) if self.counters.issuperset(variables(test))]

    def inside(self, root: Value) -> Value:
        def holds(test: Value) -> bool:
            return self._tests(test) == conjuncts(test) and _contains(self.where(test), self.spans)

        return _decided(root, lambda test: TRUE if holds(test) else FALSE if holds(negation(test)) else None)

    def outside(self, root: Value) -> Value:
        def fails(test: Value) -> bool:
            return _contains(self.spans, self.where(all_of(filter(self.where, self._tests(test)))))

        return _decided(root, lambda test: FALSE if fails(test) else TRUE if fails(negation(test)) else None)


def _contains(outer: list[range] | None, inner: list[range] | None) -> bool:
    return bool(outer and inner and all(a.start <= b.start and b.stop <= a.stop for a, b in zip(outer, inner)))


def _decided(root: Value, outcome: Callable[[Value], Value | None]) -> Value:
    """The value with some tests replaced, and without the arms and conjuncts that this makes idle."""

    def folded(value: Value) -> Value:
        if value.op == "select" and value.args[0] in (TRUE, FALSE):
            return value.args[1 if value.args[0] is TRUE else 2]
        return all_of(conjuncts(value)) if value.op == "and" and value.type is BOOL else value

    tests = [each for each in postorder([root]) if each.type is BOOL and each.args]
    return rebuild(root, {test: known for test in tests if (known := outcome(test))}, folded)


def where_true(mask: Value, axes: Sequence[Axis]) -> list[range] | None:
    """The coordinates on each axis, if the mask holds just where all are among those. Every iteration is tried."""
    import numpy as np

    from eqsat.ir.evaluate import evaluate

    spans = [axis.coordinates for axis in axes]
    for test in conjuncts(mask):
        used = set(variables(test))
        own = [at for at, axis in enumerate(axes) if any(each.variable in used for each in axis.loops)]
        loops = [each for at in own for each in axes[at].loops]
        if not used <= {each.variable for each in loops} or iterations(loops) > _MOST_POINTS or declared_in([test]):
            return None
        grids = np.indices([iterations([each]) for each in loops], sparse=True)
        points = {each.variable.data: grid for each, grid in zip(loops, grids)}
        truth, *coordinates = np.broadcast_arrays(
            *(evaluate(value, points) for value in (test, *(axes[at].coordinate for at in own)))
        )
        if not truth.any():
            return None
        inside = np.ones_like(truth)
        for at, numbers in zip(own, coordinates):
            low, high = int(numbers[truth].min()), int(numbers[truth].max())
            inside &= (low <= numbers) & (numbers <= high)
            spans[at] = range(max(spans[at].start, low), min(spans[at].stop, high + 1))
        if (inside != truth).any():
            return None
    return spans
