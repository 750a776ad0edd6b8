"""Arrays as a kernel's text sees them: rows, slices and transposes of a buffer, which copy nothing."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

from eqsat.ir.kernel import Buffer
from eqsat.ir.values import ONE, ZERO, Value, apply, const, rebuild, unravel, var


def axes(rank: int) -> tuple[Value, ...]:
    """What stands for a view's own subscripts."""
    return tuple(var(f"axis.of.view.{number}") for number in range(rank))


@dataclass(frozen=True)
class Slice:
    """The subscripts `first`, `first + step` and so on."""

    first: Value
    step: int
    count: Value

    @staticmethod
    def of(extent: Value, start: Value | None, stop: Value | None, step: int) -> Slice:
        """Python's `start:stop:step`: a negative bound counts from the end, and one that is outside is clamped."""
        if start is stop is None and step == 1:
            return Slice(ZERO, 1, extent)
        low, high = (ZERO, extent) if step > 0 else (const(-1), apply("sub", extent, ONE))

        def bound(given: Value) -> Value:
            from_end = apply("max", apply("add", given, extent), low)
            return apply("select", apply("lt", given, ZERO), from_end, apply("min", given, high))

        begin, end = (low, high) if step > 0 else (high, low)
        first, last = begin if start is None else bound(start), end if stop is None else bound(stop)
        count = apply("neg", apply("floordiv", apply("sub", first, last), const(step)))
        return Slice(first, step, apply("max", count, ZERO))

    def at(self, position: Value) -> Value:
        offset = position if self.step == 1 else apply("mul", position, const(self.step))
        return offset if self.first is ZERO else apply("add", self.first, offset)


@dataclass(frozen=True)
class View:
    buffer: Buffer
    shape: tuple[Value, ...]
    subscripts: tuple[Value, ...]  # in the buffer, of the element at `axes`

    @staticmethod
    def of(array: Buffer | View) -> View:
        return array if isinstance(array, View) else View(array, array.shape, axes(len(array.shape)))

    @property
    def size(self) -> Value:
        return reduce(lambda size, extent: apply("mul", size, extent), self.shape)

    @property
    def transposed(self) -> View:
        return View(self.buffer, self.shape[::-1], self.locate(axes(len(self.shape))[::-1]))

    def locate(self, subscripts: Sequence[Value]) -> tuple[Value, ...]:
        own = axes(len(self.shape))
        if self.subscripts == own:
            return tuple(subscripts)
        done = dict(zip(own, subscripts))
        return tuple(rebuild(each, done) for each in self.subscripts)

    def locate_flat(self, offset: Value) -> tuple[Value, ...]:
        """Of the element at a row-major offset in the view."""
        return (offset,) if self == View.of(self.buffer) else self.locate(unravel(offset, self.shape))

    def part(self, picks: Sequence[Value | Slice]) -> View:
        """As in NumPy, a subscript takes its axis away, and the axes after the last pick stay whole."""
        picks = [*picks, *(Slice(ZERO, 1, extent) for extent in self.shape[len(picks) :])]
        shape = tuple(pick.count for pick in picks if isinstance(pick, Slice))
        positions = iter(axes(len(shape)))
        subscripts = [pick.at(next(positions)) if isinstance(pick, Slice) else pick for pick in picks]
        return View(self.buffer, shape, self.locate(subscripts))
