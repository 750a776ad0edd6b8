"""Cuts a loop's range into borders and an interior, where the rules find that masks, clamps and wrap-arounds are idle.

The pieces cover the range in order, so any loop may be cut.
"""

from dataclasses import replace
from functools import reduce
from itertools import pairwise

from eqsat.ir.kernel import Block, For
from eqsat.ir.types import BOOL, INDEX
from eqsat.ir.values import ZERO, Value, apply, const, variables
from eqsat.loops.cpu.boxes import band_of, box_of
from eqsat.loops.cpu.order import LANES, holds_lanes
from eqsat.loops.nests import defined, is_lane_loop, loops_in, size, uses, values_in
from eqsat.loops.site import Site
from eqsat.loops.thresholds import extreme, margins, threshold

_MOST_SIZE = 400  # of a body that is copied
_MOST_PIECES = 4


def cut(loop: For, site: Site) -> Block | None:
    if loop.step != 1 or is_lane_loop(loop) or not holds_lanes(loop, site) or size(loop.body) > _MOST_SIZE:
        return None
    start, stop = site.usual(loop.start), site.usual(loop.stop)
    if start is None or stop is None or stop - start < LANES // 2 or not site.has_room(loop.start, loop.stop):
        return None
    lows, highs = _edges(loop, start, stop, site)
    if not lows and not highs:
        return None
    site.note(loop, "is cut into borders and an interior")
    low = reduce(lambda a, b: apply("max", a, b), lows, loop.start)
    high = reduce(lambda a, b: apply("min", a, b), highs, loop.stop)
    before = [replace(loop, stop=apply("min", low, loop.stop))] if lows else []
    after = [replace(loop, start=apply("max", low, high))] if highs else []
    return (*before, replace(loop, start=low, stop=high), *after)


def peel(loop: For, site: Site) -> Block | None:
    """A box is cut where a test in a reduction changes for good, as in a result that is padded or concatenated."""
    box = box_of(loop)
    if size(box.body) > _MOST_SIZE:
        return None
    tests = [
        margin for value in values_in(tuple(loops_in(box.body))) if value.type is BOOL for margin in margins(value)
    ]
    for each in box.loops:
        own = [threshold(margin, each, site) for margin in tests if variables(margin) == [each.variable]]
        points = {site.constant(edge.at) for edge in own if edge}
        edges = [0, *sorted(at for at in points if at and 0 < at < each.stop.data), each.stop.data]
        if 2 < len(edges) <= _MOST_PIECES + 1:
            site.note(each, "is cut into borders and an interior")
            pieces = (band_of(box, each, const(start), stop - start, site) for start, stop in pairwise(edges))
            return tuple(effect for piece in pieces for effect in piece.block)
    return None


def _edges(loop: For, start: int, stop: int, site: Site) -> tuple[list[Value], list[Value]]:
    """Where the interior may begin and end: each test goes one way throughout, as it does at the middle."""
    inner, inside, here = loops_in(loop.body), defined(loop.body), site.inside(loop)
    for each in inner:
        here = here.inside(each) if site.oracle.holds(each.runs) else here
    lows: dict[Value, None] = {}
    highs: dict[Value, None] = {}
    for value in values_in(loop.body):
        if value.op in ("floordiv", "mod") and value.type is INDEX and not _wraps_once(value, here):
            continue
        for margin in margins(value):
            if not uses([margin], {loop.variable}):
                continue
            ends = [extreme(margin, inner, sign, site) for sign in (-1, 1)]
            edges = [end and not uses([end], inside) and threshold(end, loop, site) for end in ends]
            if not edges[0] or not edges[1]:
                continue
            earliest, latest = (edges[1].at, edges[0].at) if edges[0].rising else (edges[0].at, edges[1].at)
            first, last = site.usual(earliest), site.usual(latest)
            if (
                first is None
                or last is None
                or not site.has_room(earliest, latest)
                or 2 * (last - first) > stop - start
            ):
                continue
            if site.oracle.holds(apply("le", latest, loop.start)) or site.oracle.holds(
                apply("le", loop.stop, earliest)
            ):
                continue
            if first + last < start + stop:
                lows[latest] = None
            else:
                highs[earliest] = None
    return list(lows), list(highs)


def _wraps_once(division: Value, site: Site) -> bool:
    dividend, divisor = division.args
    if not site.oracle.holds(apply("lt", ZERO, divisor)):
        return False
    above, below = apply("le", apply("neg", divisor), dividend), apply("lt", dividend, apply("mul", divisor, const(2)))
    return site.oracle.holds(above) and site.oracle.holds(below)
