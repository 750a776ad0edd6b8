"""Runs a reduction over the rows of a plane as one long row, so that vectors are full however short the rows are.

Its operands' rows may be longer than the plane's. The positions in between are then worked out too, and never read.
"""

from collections.abc import Collection
from dataclasses import replace
from itertools import combinations
from math import ceil

from eqsat.ir.kernel import Block, Buffer, Declare, For, Load, name_of, walk
from eqsat.ir.values import ZERO, Value, apply, const, row_major, variables
from eqsat.loops.cpu import model
from eqsat.loops.cpu.boxes import Box, band_of, counting, in_bands, iterations, loads_around, room, slope
from eqsat.loops.cpu.reductions import Reduction
from eqsat.loops.nests import loops_in, nested, uses
from eqsat.loops.site import Site

_MOST_WASTE = 1.5  # of a product, which can else gather its positions into panels, at about that cost
_DETOUR = 4  # what a vector of results costs on its way through a scratch array, in steps of a reduction


def pitch(reduction: Reduction, tables: Collection[Buffer], site: Site) -> int | None:
    """The length of the operands' rows in the last two loops, if they agree and may be read between the rows."""
    *_, rows, columns = reduction.box.loops
    plane, found = {rows.variable, columns.variable}, set[int | None]()
    loaded = {each.result for each in walk(reduction.block) if isinstance(each, Load)}
    for effect in walk(reduction.block):
        if isinstance(effect, Load) and uses(effect.operands, loaded):  # what lies between the rows is no subscript
            return None
        if isinstance(effect, Load) and len(effect.subscripts) == 1 and uses(effect.subscripts, plane):
            is_whole = effect.buffer.space == "param" or effect.buffer in tables
            if not is_whole or effect.guard.args or slope(effect.offset, columns, site) != 1:
                return None
            found.add(slope(effect.offset, rows, site))
        elif uses(effect.operands, plane):
            return None
    length = found.pop() if len(found) == 1 else None
    return length if length and length >= iterations([columns]) else None


def is_shared(reduction: Reduction, loop: For) -> bool:
    """Whether the iterations of an outer loop have the same operands over the plane."""
    columns = {reduction.box.loops[-1].variable}
    offsets = [load.offset for load, _ in loads_around((reduction.loop,)) if uses(load.operands, columns)]
    return not uses(offsets, {loop.variable})


def is_product(reduction: Reduction) -> bool:
    """Whether two loops each have an operand that the other does not move."""
    counters = {each.variable for each in reduction.box.loops}
    moved = [counters.intersection(variables(*load.operands)) for load, _ in loads_around((reduction.loop,))]
    return any(a - b and b - a for a, b in combinations(moved, 2))


def pays(reduction: Reduction, length: int, site: Site) -> bool:
    """A row that is not whole vectors ends in narrower ones. Register tiles take their vectors in pairs."""
    *outer, _, columns = reduction.box.loops
    count, lanes = iterations([columns]), model.lanes(reduction.block, site)
    if outer and length > _MOST_WASTE * count:
        return False
    vectors = ceil(count / min(lanes, 1 << count.bit_length() - 1))
    in_rows = 2 * ceil(count / lanes / 2) if outer else vectors
    return iterations(loops_in((reduction.loop,))) * (in_rows - length / lanes) > _DETOUR * vectors


def taken_out(reduction: Reduction, length: int | None, site: Site) -> Block | None:
    """With a `length` of the rows, the last two loops become one."""
    box = reduction.box
    cut = box.loops[-2] if length else max(box.loops, key=lambda each: iterations([each]))
    extents = [iterations([each]) for each in box.loops[:-1]] + [length or iterations(box.loops[-1:])]
    elements = iterations(box.loops[:-1]) * extents[-1] // iterations([cut])
    most = min(room(each.type, site) for each in reduction.totals) // elements
    if most < 1:
        return None

    def band(first: Value, count: int) -> Block:
        shape = [const(count if each is cut else extent) for each, extent in zip(box.loops, extents)]
        arrays = reduction.arrays(count * elements, site)
        places = [apply("sub", each.variable, first) if each is cut else each.variable for each in box.loops]
        offset = row_major(places, shape)
        own, rest = (
            band_of(Box(box.loops, body), cut, first, count, site)
            for body in (reduction.into(arrays, offset, site), reduction.rest(arrays, offset))
        )
        return (*map(Declare, arrays), *(_flattened(own, length, site) if length else own.block), *rest.block)

    if length:
        site.note(box.loops[-1], f"runs on through the rows of loop {name_of(cut.variable)}")
    return in_bands(cut, most, site, band)


def _flattened(box: Box, length: int, site: Site) -> Block:
    *outer, rows, columns = box.loops
    count = (iterations([rows]) - 1) * length + iterations([columns])
    flat: For = replace(counting(columns.variable, count), place=columns.place)
    return nested([*outer, flat], site.substituted(box.body, {rows.variable: ZERO}))
