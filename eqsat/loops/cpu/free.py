"""Frees an innermost loop for vectors, by splitting its body or its range."""

from dataclasses import replace

from eqsat.ir.kernel import Block, For, If, Store
from eqsat.ir.values import ONE, Value, apply, const
from eqsat.loops.cpu import model
from eqsat.loops.cpu.model import MARGIN, MOST_SIZE, cycles
from eqsat.loops.fission import distributed
from eqsat.loops.independence import carried, mark
from eqsat.loops.nests import accesses, defined, is_independent, is_lane_loop, loops_in, size, uses
from eqsat.loops.site import Site, rewrite
from eqsat.loops.strides import stride


def free(loop: For, site: Site) -> Block | None:
    if loops_in(loop.body):
        return None
    if is_independent(loop) or is_lane_loop(loop) or size(loop.body) > MOST_SIZE or not site.has_room(*loop.operands):
        return (loop,)
    large = model.with_large_sizes(site)
    apart = fissioned(loop, site)
    if apart and all(map(is_independent, apart)):  # every dependence points forward, and compilers vectorize it whole
        return (loop,)
    options = (_split_at_a_point(loop, site) if loop.step == 1 else None, apart)
    for block, what in zip(options, ("is split where its accesses cross", "is split into loops that vectorize")):
        if block and len(block) > 1 and cycles(block, large) * MARGIN < cycles((loop,), large):
            site.note(loop, what)
            return block
    return (loop,)


def fissioned(loop: For, site: Site) -> Block | None:
    """An innermost loop as several, where that frees a part of it from the order that the rest must keep."""
    if loops_in(loop.body) or is_independent(loop):
        return None
    for position, effect in enumerate(loop.body):
        if isinstance(effect, Store | If) and (halves := distributed([loop], loop.body, position + 1, site)):
            first, second = (mark(replace(loop, body=half), site)[0] for half in halves)
            if all(halves) and (is_independent(first) or is_independent(second)):
                return (first, *rewrite((second,), site, fissioned))
    return (loop,)


def _split_at_a_point(loop: For, site: Site) -> Block | None:
    """Where two accesses cross, the iterations before that and those after it may each be independent."""
    touched = [each for each in accesses(loop.body) if each.subscripts]
    lines = [(each, step) for each in touched if (step := stride(each, loop, site)) is not None]
    counter, inside, points = site.polynomial(loop.variable), defined(loop.body), dict[Value, None]()
    for store, its_step in lines:
        for access, step in lines:
            if not store.writes or store.buffer != access.buffer or step == its_step:
                continue
            gap = site.polynomial(access.offset) - site.polynomial(store.offset) + counter * (its_step - step)
            points[apply("floordiv", gap.value, const(its_step - step))] = None
    for point in points:
        if uses([point], inside) or not site.has_room(point):
            continue
        after = apply("add", point, ONE)
        first = replace(loop, stop=apply("min", point, loop.stop))
        middle = replace(loop, start=apply("max", point, loop.start), stop=apply("min", after, loop.stop))
        last = replace(loop, start=apply("max", after, loop.start))
        if not carried(first, site) and not carried(last, site):
            return replace(first, kind="grid"), middle, replace(last, kind="grid")
    return None
