"""Chooses which independent loops run in tiles of lanes, and how many lanes.

A tile of fixed length is a few whole vectors, and its variables fit in registers. Where doing an iteration twice is
harmless, the last tile overlaps the one before, so that no iterations are left over to run one by one.
"""

from collections.abc import Callable
from dataclasses import replace

from eqsat.ir.kernel import Block, Declare, For, If, Load, While, declared, name_of, read, walk, written
from eqsat.ir.ops import LIBRARY
from eqsat.ir.values import ONE, ZERO, apply, const
from eqsat.loops.jam import jammed
from eqsat.loops.nests import is_independent, loops_in, size, values_in
from eqsat.loops.order import LANES, TINY, holds_lanes, is_tiny, reuse, stride, weighted_accesses
from eqsat.loops.site import Site, within

_MOST_SIZE = 600  # of a body that is copied
_MOST_SCRATCH = 256  # elements of each lane's own
_LONG = 256  # a loop this long has too few iterations left over to matter
_ROWS = (4, 5, 6, 3, 2)  # how many iterations share loads, best first
_CHAINS = 8  # reductions that run side by side only to hide the latency of each


def tile(loop: For, site: Site) -> Block | None:
    if not is_independent(loop) or loop.step != 1 or not _fits(loop, site):
        return None
    if holds_lanes(loop, site):
        return _vectors(loop, site)
    inner = [each for each in loops_in(loop.body) if is_independent(each)]
    shared = all(holds_lanes(each, site) for each in inner) and reuse(loop, inner, loop.body, site)
    chains = [each for each in loop.body if isinstance(each, For) and _is_chain(each, site)]
    if not shared and not chains:
        return None
    kept = {each.variable for each in chains}
    loop = within(loop, site, tile)
    if shared:
        trips = site.constant(loop.trips)
        rows = next((rows for rows in _ROWS if trips and trips % rows == 0 and (rows > 2 or trips == 2)), _ROWS[0])
        return _tiles(loop, rows, site, lambda _: True) or (loop,)
    return _tiles(loop, _CHAINS, site, lambda inner: inner.variable in kept) or (loop,)


def _fits(loop: For, site: Site) -> bool:
    scratch = [site.constant(each.buffer.size) or 0 for each in walk(loop.body) if isinstance(each, Declare)]
    return size(loop.body) <= _MOST_SIZE and sum(scratch) <= _MOST_SCRATCH and site.has_room(loop.start, loop.stop)


def _calls_library(block: Block) -> bool:
    return any(value.op in LIBRARY for value in values_in(block))


def _is_chain(loop: For, site: Site) -> bool:
    """Whether each iteration waits for a float from the last, and does little else."""
    carried = (written(loop.body) & read(loop.body)) - declared(loop.body)
    busy = is_independent(loop) or is_tiny(loop, site) or loops_in(loop.body) or _calls_library(loop.body)
    return not busy and any(buffer.type.is_float and not buffer.shape for buffer in carried)


def _vectors(loop: For, site: Site) -> Block | None:
    trips, usual = site.constant(loop.trips), site.usual_trips(loop)
    inner = [each for each in loops_in(loop.body) if not (is_independent(each) and is_tiny(each, site))]
    if usual <= TINY or any(isinstance(each, While) for each in walk(loop.body)):
        return None
    loads = [(load, weight) for load, weight in weighted_accesses(loop.body, site) if isinstance(load, Load)]
    heaviest = max((weight for _, weight in loads), default=1)
    steps = [stride(load, loop, site) for load, weight in loads if weight == heaviest]
    contiguous = all(step is not None and abs(step) <= TINY for step in steps) and not _calls_library(loop.body)
    if not inner:
        if not contiguous or (trips and (trips > _LONG or trips % LANES == 0)) or not _can_repeat(loop):
            return None
        return _tiles(loop, LANES if usual >= LANES else LANES // 2, site, lambda _: False)
    if not contiguous:
        chains = {each.variable for each in inner if _is_chain(each, site)}
        around = {each.variable for each in inner if any(deeper.variable in chains for deeper in loops_in((each,)))}
        return (
            _tiles(loop, min(_CHAINS, trips or _CHAINS), site, lambda each: each.variable in around) if chains else None
        )
    lanes = LANES if usual >= LANES else LANES // 2 if usual >= LANES // 2 else usual
    if trips and heaviest > LANES and -trips % (2 * LANES) <= -trips % LANES + trips // 8 and trips >= 2 * LANES:
        lanes *= 2
    return _tiles(loop, lanes, site, lambda each: each.variable in {one.variable for one in inner})


def _can_repeat(loop: For) -> bool:
    """Whether nothing that an iteration writes outside itself is read in the loop."""
    return not (written(loop.body) - declared(loop.body)) & read(loop.body)


def _tiles(loop: For, lanes: int, site: Site, enter: Callable[[For], bool]) -> Block | None:
    trips, width = site.constant(loop.trips), const(lanes)
    if trips is not None and trips < lanes:
        return None
    site.note(loop, f"runs in tiles of {lanes}")
    number, lane = site.fresh(name_of(loop.variable)), site.fresh("lane")
    whole = apply("floordiv", loop.trips, width)
    first = apply("add", loop.start, apply("mul", number, width))

    outermost = site.depth == 0  # its tiles go to different cores
    overlap = lanes > max(_ROWS) and _can_repeat(loop) and not outermost and not (trips and trips % lanes == 0)
    if overlap:
        first = apply("min", first, apply("sub", loop.stop, width))
    body = jammed(site.substituted(loop.body, {loop.variable: apply("add", first, lane)}), lane, lanes, site, enter)
    if overlap:  # two tiles now write the same elements, so they must not run at once
        count = apply("add", apply("floordiv", apply("sub", loop.trips, ONE), width), ONE)
        tiled = For("range", number, ZERO, count, 1, body, place=loop.place)
        return (If(apply("le", width, loop.trips), (tiled,), (loop,), place=loop.place),)
    done = apply("add", loop.start, apply("mul", apply("max", whole, ZERO), width))
    return For(loop.kind, number, ZERO, whole, 1, body, place=loop.place), replace(loop, start=done)
