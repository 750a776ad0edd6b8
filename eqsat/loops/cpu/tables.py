"""Works an operand of a reduction out once, into a table, where the reduction would ask for each element many times.

A mask becomes a border of the table, and a window's step becomes phases, so that the reduction only loads vectors.
"""

from collections.abc import Sequence
from dataclasses import replace
from math import prod

from eqsat.ir.kernel import Block, Buffer, Declare, For, Load, Store, name_of, spliced
from eqsat.ir.values import ZERO, Value, apply, const, row_major
from eqsat.loops.cpu.boxes import Box, band_of, counting, in_bands, iterations, room, scratch, without_dead_loads
from eqsat.loops.cpu.operands import Operand
from eqsat.loops.cpu.windows import Axis
from eqsat.loops.nests import nested
from eqsat.loops.site import Site


def tabulated(box: Box, operand: Operand, site: Site, tables: set[Buffer]) -> Block | None:
    """In bands of its outermost loop, if one table would be too large. The new tables are added to `tables`."""
    outer = next((axis for each in box.loops for axis in operand.axes if axis.position is each), None)
    others = prod(axis.step * axis.length(iterations([axis.position])) for axis in operand.axes if axis is not outer)
    rows = room(operand.value.type, site, share=1) // others
    most = rows // outer.step - outer.length(0) if outer else 0
    if not outer or most < 1:
        return None

    def band(first: Value, count: int) -> Block:
        table = _Table(operand, outer, first, count, site)
        tables.add(table.buffer)
        body = without_dead_loads(table.used_in(box.body))
        rest = band_of(Box(box.loops, body), outer.position, first, count, site)
        return (Declare(table.buffer), *table.filling([], {}), *rest.block)

    site.note(operand.user, f"reads {operand.name} from a table, which is worked out once")
    return in_bands(outer.position, most, site, band)


class _Table:
    """The phases of all axes come just before the first window, so that the rows of one phase follow one another."""

    def __init__(self, operand: Operand, outer: Axis, first: Value, count: int, site: Site) -> None:
        self.operand, self.site, axes = operand, site, operand.axes
        self.firsts = [first if axis is outer else ZERO for axis in axes]
        self.lengths = [axis.length(count if axis is outer else iterations([axis.position])) for axis in axes]
        self.steps = [axis.step for axis in axes]
        self.plain = next((at for at, axis in enumerate(axes) if axis.window), len(axes))
        name = f"{operand.name}_table"
        self.buffer = scratch(name, operand.value.type, prod(self.lengths + self.steps), site)

    def offset(self, subscripts: Sequence[tuple[Value, Value]]) -> Value:
        """Of the first element with these phases and places on the first axes."""
        phases, places = zip(*subscripts, *[(ZERO, ZERO)] * (len(self.steps) - len(subscripts)))
        extents = [*self.lengths[: self.plain], *self.steps, *self.lengths[self.plain :]]
        return row_major([*places[: self.plain], *phases, *places[self.plain :]], map(const, extents))

    def used_in(self, block: Block) -> Block:
        value, user = self.operand.value, self.operand.user
        offset = self.offset([axis.subscripts(first) for axis, first in zip(self.operand.axes, self.firsts)])
        load = Load(self.site.fresh(name_of(self.buffer), value.type), self.buffer, (offset,))
        changed = replace(user, body=(load, *self.site.substituted(user.body, {value: load.result})))
        return spliced(block, lambda each: (changed,) if each is user else None)

    def filling(self, subscripts: list[tuple[Value, Value]], known: dict[Value, Value]) -> Block:
        """Of the part that has these subscripts, at which the source's variables have the `known` values."""
        operand, site, at = self.operand, self.site, len(subscripts)
        if at == len(operand.axes):
            work: Block = (*operand.loads, Store(self.buffer, (self.offset(subscripts),), operand.inside))
            return site.substituted(work, known)
        axis, span, first = operand.axes[at], operand.spans[at], self.firsts[at]
        block = self._border(subscripts)
        for phase in range(axis.step):
            low, high = (const(-((phase - edge) // axis.step)) for edge in (span.start, span.stop))
            start, stop = apply("max", low, first), apply("min", high, apply("add", first, const(self.lengths[at])))
            number = site.fresh(name_of(axis.position.variable))
            own = {axis.position.variable: (position := apply("add", start, number))}
            own |= {axis.window.variable: const(axis.origin + phase)} if axis.window else {}
            body = self.filling([*subscripts, (const(phase), apply("sub", position, first))], known | own)
            block += (For("grid", number, ZERO, apply("sub", stop, start), 1, body),)
        return block

    def _border(self, subscripts: list[tuple[Value, Value]]) -> Block:
        """All of a part gets the border's value first. The parts are as small as can be, to stay in the cache."""
        operand, at = self.operand, len(subscripts)
        masked = [at for at, axis in enumerate(operand.axes) if operand.spans[at] != axis.coordinates]
        if not (masked or prod(self.steps) > 1) or at != min([self.plain, *masked]):
            return ()
        loop = counting(self.site.fresh("border"), prod(self.lengths[at:] + self.steps))
        offset = apply("add", self.offset(subscripts), loop.variable)
        return nested([loop], (Store(self.buffer, (offset,), operand.border),))
