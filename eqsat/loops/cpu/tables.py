"""Works an operand of a reduction out once, into a table, where the reduction would ask for each element many times.

A mask becomes a border of the table, and a window's step becomes phases, so that the reduction only loads vectors.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import prod

from eqsat.ir.kernel import Block, Buffer, Declare, For, Load, Store, name_of, spliced, written
from eqsat.ir.ops import LIBRARY
from eqsat.ir.types import BOOL, INDEX
from eqsat.ir.values import FALSE, TRUE, ZERO, Value, apply, const, postorder, row_major, substitute, variables
from eqsat.loops.cpu.boxes import Box, band_of, counting, in_bands, iterations, room, scratch, slope, without_dead_loads
from eqsat.loops.cpu.windows import Axis, where_true, with_windows
from eqsat.loops.nests import defined, is_counted, nested, uses
from eqsat.loops.site import Site

_LEAST_REUSE = 2  # of an element on average. A window of 3 by 3 with a step of 2 has that, but for its border
_MOST_PHASES = 16


@dataclass(frozen=True)
class Operand:
    """`inside` is its value where its coordinates are in `spans`, after `loads`. Elsewhere it is `border`."""

    value: Value
    user: For
    axes: list[Axis]
    spans: list[range]
    loads: tuple[Load, ...]
    inside: Value
    border: Value

    @property
    def name(self) -> str:
        calls = [each.op for each in postorder([self.value]) if each.op in LIBRARY]
        return calls[-1] if calls else name_of(self.loads[-1].buffer)

    def uses(self, loop: For) -> bool:
        return any(axis.position is loop for axis in self.axes)


def operands(box: Box, site: Site) -> Iterator[Operand]:
    """The largest that are worth a table."""
    changed, inside = written(box.body), defined(box.block)

    def search(block: Block, around: list[For], loads: dict[Value, Load]) -> Iterator[Operand]:
        for effect in block:
            known = {*loads, *(each.variable for each in around)}
            if isinstance(effect, Load) and effect.buffer not in changed and effect.subscripts:
                if known.issuperset(inside.intersection(variables(*effect.operands))):
                    loads = loads | {effect.result: effect}
            elif isinstance(effect, For) and is_counted(effect):
                yield from search(effect.body, [*around, effect], loads)
            elif isinstance(effect, Store) and len(around) > len(box.loops):
                pending = [effect.value]
                for value in postorder(pending)[::-1]:
                    if value not in pending or value.type in (BOOL, INDEX) or not uses([value], loads):
                        continue
                    is_known = known.issuperset(inside.intersection(variables(value)))
                    if is_known and (operand := _operand(value, around, loads, box, site)):
                        yield operand
                    else:
                        pending += value.args

    return search(box.body, box.loops, {})


def _operand(value: Value, around: list[For], known: dict[Value, Load], box: Box, site: Site) -> Operand | None:
    needed, loads = set(postorder([value])), list[Load]()
    for load in reversed(known.values()):
        if load.result in needed:
            loads.insert(0, load)
            needed.update(postorder(load.operands))
    loops = [each for each in around if each.variable in needed]
    if not loops or loops[-1] is not around[-1]:  # a compiler moves it out of the innermost loop
        return None
    plain = Operand(value, around[-1], [], [], tuple(loads), value, const(0, value.type))
    if (operand := _in_windows(plain, loops, site)) and _reuse(operand, around) >= _LEAST_REUSE:
        is_masked = operand.spans != [axis.coordinates for axis in operand.axes]
        is_shared = not all(map(operand.uses, box.loops))
        if is_masked or _is_dear(operand.inside) or (is_shared and any(axis.step > 1 for axis in operand.axes)):
            return operand
    operand = replace(plain, axes=(axes := [Axis(each) for each in loops]), spans=[each.coordinates for each in axes])
    return operand if _is_dear(value) and _reuse(operand, around) >= 2 * _LEAST_REUSE else None


def _is_dear(value: Value) -> bool:
    """Whether it takes more than the one operation that can go beside a load."""
    work = [each.op for each in postorder([value]) if each.args and each.args[-1].type is not INDEX]
    return len(work) > 1 or any(op in (*LIBRARY, "div", "sqrt") for op in work)


def _reuse(operand: Operand, around: list[For]) -> int:
    return round(iterations(around) / prod(len(axis.coordinates) for axis in operand.axes))


def _in_windows(operand: Operand, loops: list[For], site: Site) -> Operand | None:
    """Its loads must have one mask, and it may make no other use of a window's variables than to test that again."""
    value, loads, counters = operand.value, operand.loads, {each.variable for each in loops}
    results = {load.result for load in loads}
    if any(uses(load.operands, results) for load in loads):
        return None
    tests = [each.args[0] for each in postorder([value]) if each.op == "select" and not uses(each.args[:1], results)]
    tests = [test for test in tests if uses([test], counters)]
    inside = substitute(value, dict.fromkeys(tests, TRUE))
    border = substitute(value, dict.fromkeys(tests, FALSE) | {each: const(0, each.type) for each in results})
    slopes = {each.variable: [slope(load.offset, each, site) for load in loads] for each in loops}
    linear = {key: [each or 0 for each in found] for key, found in slopes.items() if None not in found}
    axes = with_windows(loops, linear)
    if uses([inside], counters) or not any(axis.window for axis in axes):
        return None
    axes.sort(key=lambda axis: -abs(linear.get(axis.position.variable, [1 << 62])[-1]))
    spans, *others = (where_true(mask, axes) for mask in dict.fromkeys([*(load.guard for load in loads), *tests]))
    if not spans or any(each != spans for each in others) or prod(axis.step for axis in axes) > _MOST_PHASES:
        return None
    unmasked = tuple(replace(load, guard=TRUE) for load in loads)
    return replace(operand, axes=axes, spans=spans, loads=unmasked, inside=inside, border=border)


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
