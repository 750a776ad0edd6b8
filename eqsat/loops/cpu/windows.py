"""The axes of a table of operands, where a position and a place in a window may share one, as in `x[2 * i + k]`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from math import gcd

from eqsat.ir.kernel import For
from eqsat.ir.ops import COMPARISONS
from eqsat.ir.types import INDEX
from eqsat.ir.values import Value, apply, const
from eqsat.loops.cpu.boxes import iterations
from eqsat.loops.nests import is_independent
from eqsat.loops.site import Site

Sum = dict[Value, int]  # the factor of each term

_MOST_STEP = 4  # each phase is filled by a loop of its own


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

    def explains(self, sums: list[Sum]) -> bool:
        """Whether the sums have the two loops' variables only as the coordinate has them."""
        position, window = self.position.variable, self.window and self.window.variable
        return not window or all(each.get(position, 0) * self.gap == each.get(window, 0) * self.step for each in sums)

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


def with_windows(loops: Sequence[For], offsets: list[Value], site: Site) -> list[Axis]:
    """The pairs of loops that only count together in the offsets. Close pairs are joined first."""
    pairs = product(filter(is_independent, loops), (each for each in loops if not is_independent(each)))
    sums = affine_parts(offsets, site)
    found = [axis for position, window in pairs if (axis := _joined(position, window, sums))]
    axes: dict[Value, Axis] = {}
    for axis in sorted(found, key=lambda each: each.step * abs(each.gap)):
        if not any(each.variable in axes for each in axis.loops):
            axes |= {each.variable: axis for each in axis.loops}
    return [axis for each in loops if (axis := axes.get(each.variable, Axis(each))).position is each]


def affine_parts(values: Iterable[Value], site: Site) -> list[Sum]:
    """Each sum of variables that the values are functions of. A variable in a product is a sum by itself."""
    sums: list[Sum] = []
    pending, seen = list(values), set[Value]()
    while pending:
        if (value := pending.pop()) in seen:
            continue
        seen.add(value)
        if value.op in COMPARISONS and value.args[0].type is INDEX:
            pending.append(apply("sub", *value.args))
        elif value.type is not INDEX:
            pending += value.args
        else:
            terms = site.polynomial(value).terms.items()
            sums.append({atoms[0]: n for atoms, n in terms if len(atoms) == 1})
            sums += [{atom: 1} for atoms, _ in terms if len(atoms) > 1 for atom in atoms]
            pending += [arg for atoms, _ in terms for atom in atoms for arg in atom.args]
    return sums


def _joined(position: For, window: For, sums: list[Sum]) -> Axis | None:
    pairs = [(each.get(position.variable, 0), each.get(window.variable, 0)) for each in sums]
    step, gap = next((pair for pair in pairs if any(pair)), (0, 0))
    if not step or not gap:
        return None
    unit = gcd(step, gap) * (1 if step > 0 else -1)
    axis = Axis(position, window, step // unit, gap // unit)
    if axis.step > _MOST_STEP or (axis.step > 1 and axis.gap != 1) or not axis.explains(sums):
        return None
    return axis if axis.step < iterations([window]) and abs(axis.gap) < iterations([position]) else None
