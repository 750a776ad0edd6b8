"""On a GPU, a block that has tiles and no `threads` of its own gets a thread for every few lanes."""

import math
from dataclasses import replace

from eqsat.ir.kernel import Block, For
from eqsat.ir.values import ZERO, apply, const
from eqsat.loops.independence import mark
from eqsat.loops.nests import is_independent, loops_in, nested, perfect_nest
from eqsat.loops.site import Site, within
from eqsat.tiles.lower import is_lane_loop

_FEWEST_LANES = 32
_VECTOR = 4  # lanes that stay together in one thread


def distribute(loop: For, site: Site) -> Block | None:
    inner = loops_in(loop.body)
    if loop.kind != "grid" or any(map(is_independent, inner)):
        return None
    nests = [perfect_nest(each) for each in inner if is_lane_loop(each)]
    if all(math.prod(each.stop.data for each in nest if is_lane_loop(each)) < _FEWEST_LANES for nest in nests):
        return (loop,)
    site.note(loop, "shares its tiles among threads")
    return (within(loop, site, _as_threads),)


def _as_threads(loop: For, site: Site) -> Block | None:
    """Lanes that are not independent stay a plain loop."""
    if not is_lane_loop(loop):
        return None
    nest, (marked,) = perfect_nest(loop), mark(loop, site)
    if not all(map(is_lane_loop, nest)) or not all(map(is_independent, loops_in((marked,))[: len(nest)])):
        return (loop,)
    last, width = nest[-1], math.gcd(nest[-1].stop.data, _VECTOR)
    threads = [replace(each, kind="threads", variable=site.fresh("thread")) for each in nest]
    threads[-1] = replace(threads[-1], stop=const(last.stop.data // width))
    positions = {old.variable: new.variable for old, new in zip(nest, threads)}
    lane = site.fresh("lane")
    positions[last.variable] = apply("add", apply("mul", threads[-1].variable, const(width)), lane)
    return nested(
        [*threads, For("range", lane, ZERO, const(width), 1, (), place=last.place)],
        site.substituted(last.body, positions),
    )
