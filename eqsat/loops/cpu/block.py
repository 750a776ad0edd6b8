"""For two independent loops, one in the other, where the inner one jumps through memory: tiles of it go outside."""

from dataclasses import replace

from eqsat.ir.kernel import Access, Block, For
from eqsat.ir.values import ZERO, Value, const
from eqsat.loops.cpu.order import LANES, TINY, holds_lanes, weighted_accesses
from eqsat.loops.cpu.stripmine import in_tiles
from eqsat.loops.nests import is_independent, loops_in, nested, perfect_nest
from eqsat.loops.site import Site
from eqsat.loops.strides import stride


def block(loop: For, site: Site) -> Block | None:
    """A transposition runs in strips, so that each cache line is used up while it is at hand."""
    inner = _partner(loop, site)
    if inner is None or loops_in(inner.body) or min(map(site.usual_trips, (loop, inner))) < LANES:
        return None
    accesses = [access for access, _ in weighted_accesses(inner.body, site)]
    if not any(stride(access, loop, site) == 1 and _jumps(access, inner, site) for access in accesses):
        return None
    site.note(inner, f"runs in strips of {LANES}")

    def strip(body: Block, lane: Value) -> Block:
        (outer,) = body
        assert isinstance(outer, For)
        return nested(
            [replace(outer, kind="range"), For("range", lane, ZERO, const(LANES), 1, (), place=inner.place)], outer.body
        )

    return in_tiles(replace(inner, body=(replace(loop, body=inner.body),)), LANES, site, strip)


def _partner(loop: For, site: Site) -> For | None:
    """The loop inside, if it is the one to vectorize and the two may be interchanged."""
    nest = perfect_nest(loop)[:2]
    if len(nest) < 2 or not all(is_independent(each) and each.step == 1 for each in nest):
        return None
    return nest[1] if holds_lanes(nest[1], site) and site.has_room(nest[1].start, nest[1].stop) else None


def _jumps(access: Access, loop: For, site: Site) -> bool:
    step = stride(access, loop, site)
    return step is None or abs(step) > TINY
