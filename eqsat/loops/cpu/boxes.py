"""Nests of independent loops whose lengths are constants, so that scratch arrays can be laid out over them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from math import prod
from typing import NamedTuple

from eqsat.ir.kernel import Assume, Block, Buffer, For, Load, all_operands, name_of, without, written
from eqsat.ir.types import Type
from eqsat.ir.values import ZERO, Value, apply, const, postorder
from eqsat.loops.nests import is_counted, is_independent, nested
from eqsat.loops.site import Site

_MOST_BYTES = 1 << 20  # of a scratch array, in the language


class Box(NamedTuple):
    loops: list[For]
    body: Block

    @property
    def block(self) -> Block:
        return nested(self.loops, self.body)


def box_of(loop: For) -> Box:
    """Loads that stand between the loops go into the body. It may have no loops."""
    loops, changed = list[For](), written(loop.body)
    body: Block = (loop,)
    while body and isinstance(last := body[-1], For) and is_independent(last) and is_counted(last):
        if not all(isinstance(each, Load | Assume) and changed.isdisjoint(each.reads) for each in body[:-1]):
            break
        loops.append(last)
        body = (*body[:-1], *last.body)
    return Box(loops, body)


def iterations(loops: Sequence[For]) -> int:
    return prod(int(loop.stop.data) for loop in loops)


def counting(variable: Value, count: int) -> For:
    """An empty independent loop."""
    return For("grid", variable, ZERO, const(count), 1, ())


def scratch(name: str, type_: Type, elements: int, site: Site) -> Buffer:
    return Buffer(site.fresh(name).data, type_, (const(elements),), "local")


def room(type_: Type, site: Site, share: int = 2) -> int:
    """The elements that fill a share of the second cache."""
    return min(site.machine.l2_bytes // share, _MOST_BYTES) * 8 // max(type_.bits, 8)


def evenly(total: int, most: int) -> int:
    """The size of pieces: a divisor if one is near, since a last piece of another size takes code of its own."""
    return next((size for size in range(min(most, total), most // 3, -1) if total % size == 0), min(most, total))


def in_bands(loop: For, most: int, site: Site, fill: Callable[[Value, int], Block]) -> Block:
    """`fill` gives the work for some iterations, from the first and their number, which is at most `most`."""
    trips = iterations([loop])
    if trips <= most:
        return fill(ZERO, trips)
    size = evenly(trips, most)
    bands = replace(counting(site.fresh(name_of(loop.variable)), trips // size), place=loop.place)
    whole = nested([bands], fill(apply("mul", bands.variable, const(size)), size))
    return whole + (fill(const(trips - trips % size), trips % size) if trips % size else ())


def band_of(box: Box, loop: For, first: Value, count: int, site: Site) -> Box:
    """The box with some iterations of one loop, which count from 0 again."""
    loops = [replace(each, stop=const(count)) if each is loop else each for each in box.loops]
    return Box(loops, site.substituted(box.body, {loop.variable: apply("add", first, loop.variable)}))


def loads_around(block: Block, around: Sequence[For] = ()) -> Iterator[tuple[Load, list[For]]]:
    """Each load from an array, with the loops of the block that it stands in."""
    for effect in block:
        if isinstance(effect, Load) and effect.subscripts:
            yield effect, list(around)
        for inner in effect.blocks:
            yield from loads_around(inner, [*around, effect] if isinstance(effect, For) else around)


def coalesced(box: Box, group: list[For], site: Site) -> Box:
    """The box with one loop, where the last of the group stood, in place of them all."""
    joined = replace(counting(site.fresh(name_of(group[-1].variable)), iterations(group)), place=group[-1].place)
    known, rest = {}, joined.variable
    for loop in reversed(group[1:]):  # with no remainder, so that a subscript that counts them together cancels
        higher = apply("floordiv", rest, loop.stop)
        known[loop.variable], rest = apply("sub", rest, apply("mul", higher, loop.stop)), higher
    loops = [joined if each is group[-1] else each for each in box.loops if each not in group[:-1]]
    return Box(loops, site.substituted(box.body, known | {group[0].variable: rest}))


def without_dead_loads(block: Block) -> Block:
    used = set(postorder(all_operands(block)))
    shorter = without(block, lambda each: isinstance(each, Load) and each.result not in used)
    return block if shorter == block else without_dead_loads(shorter)


def slope(offset: Value, loop: For, site: Site) -> int | None:
    """The constant factor of the loop's variable, if that is all that the offset does with it."""
    line = site.linear(offset, loop.variable)
    return int(line.slope.data) if line and line.slope.op == "const" else None
