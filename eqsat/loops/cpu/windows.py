"""The axes of a table of operands, where a position and a place in a window may share one, as in `x[2 * i + k]`."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from math import gcd

from eqsat.ir.kernel import For
from eqsat.ir.values import Value, apply, conjuncts, const, variables
from eqsat.loops.cpu.boxes import iterations
from eqsat.loops.nests import is_independent

_MOST_STEP = 4  # each phase is filled by a loop of its own
_MOST_POINTS = 1 << 22  # at which a mask is evaluated, in some tens of milliseconds


@dataclass(frozen=True)
class Axis:
    """Its coordinate is `step * position + gap * window`, counted from its least. The step or the gap is 1.

    Coordinates are stored phase by phase, by their remainders modulo the step, so that positions lie side by side.
    """

    position: For
    window: For | None = None
    step: int = 1
    gap: int = 1

    @property
    def loops(self) -> list[For]:
        return [self.position, self.window] if self.window else [self.position]

    @property
    def reach(self) -> int:
        """How far a window's last coordinate is from its first."""
        return abs(self.gap) * (iterations([self.window]) - 1) if self.window else 0

    @property
    def origin(self) -> int:
        """The place in the window that has the least coordinate."""
        return self.reach // -self.gap if self.gap < 0 else 0

    @property
    def within_window(self) -> Value:
        if not self.window:
            return const(0)
        return apply("mul", apply("sub", self.window.variable, const(self.origin)), const(self.gap))

    @property
    def coordinate(self) -> Value:
        return apply("add", apply("mul", self.position.variable, const(self.step)), self.within_window)

    @property
    def coordinates(self) -> range:
        return range(self.step * (iterations([self.position]) - 1) + self.reach + 1)

    def length(self, positions: int) -> int:
        """Of one phase."""
        return positions + self.reach // self.step

    def subscripts(self, first: Value) -> tuple[Value, Value]:
        """The phase, and the place in it, in a table that starts at that position."""
        place = apply("sub", self.position.variable, first)
        if self.step == 1:
            return const(0), apply("add", place, self.within_window)
        phase, whole = (apply(op, self.within_window, const(self.step)) for op in ("mod", "floordiv"))
        return phase, apply("add", place, whole)


def with_windows(loops: Sequence[For], slopes: dict[Value, list[int]]) -> list[Axis]:
    """`slopes` has the stride of each load, for each variable that may be in a window. Close pairs are joined first."""
    known = [each for each in loops if each.variable in slopes]
    pairs = product(filter(is_independent, known), (each for each in known if not is_independent(each)))
    found = [axis for position, window in pairs if (axis := _joined(position, window, slopes))]
    axes: dict[Value, Axis] = {}
    for axis in sorted(found, key=lambda each: each.step * abs(each.gap)):
        if not any(each.variable in axes for each in axis.loops):
            axes |= {each.variable: axis for each in axis.loops}
    return [axis for each in loops if (axis := axes.get(each.variable, Axis(each))).position is each]


def _joined(position: For, window: For, slopes: dict[Value, list[int]]) -> Axis | None:
    pairs = [pair for pair in zip(slopes[position.variable], slopes[window.variable]) if any(pair)]
    if not pairs or not all(a > 0 and b for a, b in pairs):
        return None
    (step, gap), *others = {(a // gcd(a, b), b // gcd(a, b)) for a, b in pairs}
    if others or step > _MOST_STEP or (step > 1 and gap != 1):
        return None
    overlaps = step < iterations([window]) and abs(gap) < iterations([position])
    return Axis(position, window, step, gap) if overlaps else None


def where_true(mask: Value, axes: Sequence[Axis]) -> list[range] | None:
    """The coordinates on each axis, if the mask holds just where all are among those. Every iteration is tried."""
    import numpy as np

    from eqsat.ir.evaluate import evaluate

    spans = [axis.coordinates for axis in axes]
    for test in conjuncts(mask):
        used = set(variables(test))
        own = [at for at, axis in enumerate(axes) if any(each.variable in used for each in axis.loops)]
        loops = [each for at in own for each in axes[at].loops]
        if not used <= {each.variable for each in loops} or iterations(loops) > _MOST_POINTS:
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
