"""Runs a reduction across a loop that no mask depends on, such as that over a batch, where no other loop suits vectors.

That loop's operands lie far apart, so they are transposed first. The copy is of the array and not of the iterations,
so the other subscripts may be anything, as in the gradient of a convolution.
"""

from dataclasses import replace
from math import gcd
from typing import NamedTuple

from eqsat.ir.kernel import Block, Buffer, Declare, Effect, For, Load, Store, name_of, spliced
from eqsat.ir.polynomials import Polynomial
from eqsat.ir.values import ZERO, Value, apply, const, row_major
from eqsat.loops.cpu import model
from eqsat.loops.cpu.boxes import (
    Box,
    band_of,
    box_of,
    counting,
    in_bands,
    iterations,
    loads_around,
    room,
    scratch,
    slope,
)
from eqsat.loops.cpu.merge import merge
from eqsat.loops.cpu.model import MOST_SIZE, VECTORS
from eqsat.loops.cpu.order import TINY, steering
from eqsat.loops.cpu.reductions import Reduction, only_where_used, reductions_in
from eqsat.loops.nests import defined, is_lane_loop, loops_in, nested, size, uses
from eqsat.loops.site import Site, rewrite

_LEAST_REUSE = 4  # of an element on average: a transposition costs about as much as that many loads of vectors


class _View(NamedTuple):
    """A load's offset is `high * pitch + lane * stride + low`, and `highs` and `lows` have all their values."""

    load: Load
    pitch: int
    stride: int
    high: Value
    low: Value
    highs: range
    lows: range

    @property
    def elements(self) -> int:
        return len(self.highs) * len(self.lows)


def across(loop: For, site: Site) -> Block | None:
    box = box_of(loop)
    if len(box.loops) < 2 or size(box.body) > MOST_SIZE or any(map(is_lane_loop, loops_in(box.body))):
        return None
    for reduction in reductions_in(box):
        lanes = model.lanes(reduction.block, site)
        free = [each for each in box.loops if not uses(steering(reduction.block), {each.variable})]
        free = [each for each in free if 2 * iterations([each]) >= lanes]
        if any(_is_close(reduction, each, site) for each in free):
            continue
        plans = [(each, views) for each in free if (views := _views(reduction, each, site))]
        # What is not transposed is read an element at a time, and so should be the smaller.
        for each, views in sorted(plans, key=lambda plan: -sum(view.elements for view in plan[1])):
            if block := _across(reduction, each, views, lanes, site):
                site.note(each, "runs in lanes, over a transposed copy")
                return block
    return None


def _is_close(reduction: Reduction, loop: For, site: Site) -> bool:
    """Whether the loop suits vectors as it is."""
    steps = [slope(load.offset, loop, site) for load, _ in loads_around((reduction.loop,))]
    return all(step is not None and abs(step) <= TINY for step in steps)


def _views(reduction: Reduction, loop: For, site: Site) -> list[_View] | None:
    box, views = reduction.box, []
    loaded = defined(reduction.block) - {each.variable for each in loops_in(reduction.block)}
    if uses(steering(reduction.block), loaded):  # all lanes must make the same loads
        return None
    for load, around in loads_around((reduction.loop,)):
        if (step := slope(load.offset, loop, site)) in (0, 1):
            continue
        if not step or step < 0 or load.buffer.space != "param" or uses(load.subscripts, loaded):
            return None
        here = site
        for each in (*box.loops, *around):
            here = here.inside(each)
        view = _view(load, loop, step, here.given(load.guard))
        if not view or view.elements * iterations([loop]) * _LEAST_REUSE > iterations([*box.loops, *around]):
            return None
        views.append(view)
    return views


def _view(load: Load, loop: For, stride: int, site: Site) -> _View | None:
    """The copy covers all that the bounds of the two parts allow, which must be inside the array."""
    rest = site.polynomial(load.offset) - site.polynomial(loop.variable) * stride
    upper = {monomial: factor for monomial, factor in rest.terms.items() if monomial and factor > stride}
    pitch = gcd(*upper.values())
    higher = Polynomial((monomial, factor // pitch) for monomial, factor in upper.items())
    high, low = higher.value, (rest - higher * pitch).value
    highs, lows = (range(least, most + 1) for least, most in map(site.oracle.bounds, (high, low)))
    # The part of the array that all values of the other two parts leave to the low one.
    start = -highs[0] * pitch
    stop = site.oracle.bounds(load.buffer.size)[0] - highs[-1] * pitch - (iterations([loop]) - 1) * stride
    if not pitch and site.constant(load.buffer.size):  # each lane makes the load, and stays inside the array
        lows = range(max(lows.start, start), min(lows.stop, stop))
    is_inside = start <= lows.start < lows.stop <= stop
    return _View(load, pitch, stride, high, low, highs, lows) if is_inside else None


def _across(reduction: Reduction, loop: For, views: list[_View], lanes: int, site: Site) -> Block | None:
    others = [each for each in reduction.box.loops if each is not loop]
    fitting = [room(view.load.buffer.type, site, share=1) // view.elements for view in views]
    fitting += [room(each.type, site, share=1) // iterations(others) for each in reduction.totals]
    if not (most := min(VECTORS // 2, min(fitting) // lanes) * lanes):
        return None

    def band(first: Value, count: int) -> Block:
        lane, width = apply("sub", loop.variable, first), const(count)
        copies = [_copy(view, first, count, site) for view in views]
        reads = {}
        for view, (copy, _) in zip(views, copies):
            place = apply("sub", view.high, const(view.highs[0])), apply("sub", view.low, const(view.lows[0])), lane
            offset = row_major(place, (ZERO, const(len(view.lows)), width))
            reads[view.load.result] = replace(view.load, buffer=copy, subscripts=(offset,))
        arrays = reduction.arrays(iterations(others) * count, site)
        offset = row_major([*(each.variable for each in others), lane], [*(each.stop for each in others), width])
        body = spliced(reduction.into(arrays, offset, site), lambda each: _replaced(each, reads))
        own = Box([*others, loop], only_where_used(body, {loop.variable}))
        rest = Box(reduction.box.loops, reduction.rest(arrays, offset))
        sums, ends = (band_of(box, loop, first, count, site).block for box in (own, rest))
        ends = rewrite(ends, replace(site, notes=[]), merge)
        return (*(effect for _, block in copies for effect in block), *map(Declare, arrays), *sums, *ends)

    return in_bands(loop, most, site, band)


def _replaced(effect: Effect, reads: dict[Value, Load]) -> Block | None:
    return (reads[effect.result],) if isinstance(effect, Load) and effect.result in reads else None


def _copy(view: _View, first: Value, count: int, site: Site) -> tuple[Buffer, Block]:
    source = view.load.buffer
    copy = scratch(f"{name_of(source)}_across", source.type, view.elements * count, site)
    loops = [counting(site.fresh("i"), length) for length in (len(view.highs), len(view.lows), count)]
    high, low, lane = map(site.polynomial, places := [each.variable for each in loops])
    offset = (high + view.highs[0]) * view.pitch + low + view.lows[0] + (site.polynomial(first) + lane) * view.stride
    load = Load(site.fresh(name_of(source), source.type), source, (offset.value,))
    store = Store(copy, (row_major(places, (each.stop for each in loops)),), load.result)
    return copy, (Declare(copy), *nested(loops, (load, store)))
