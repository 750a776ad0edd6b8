"""Moves a test that an innermost loop cannot change out of it, with a copy of the loop for each outcome."""

from eqsat.ir.kernel import Block, For, If, Load, walk
from eqsat.ir.values import FALSE, TRUE, all_of, negation, outcomes
from eqsat.loops.cpu.order import TINY, is_tiny
from eqsat.loops.nests import defined, is_lane_loop, loops_in, size, uses, values_in
from eqsat.loops.site import Site

_MOST_SIZE = 200  # of a body that is copied


def unswitch(loop: For, site: Site) -> Block | None:
    if not all(is_tiny(each, site) for each in loops_in(loop.body)):
        return None
    if site.usual_trips(loop) <= TINY or size(loop.body) > _MOST_SIZE:
        return (loop,)
    tests = [each.condition for each in walk(loop.body) if isinstance(each, If)]
    tests += [each.guard for each in walk(loop.body) if isinstance(each, Load)]
    tests += [value.args[0] for value in values_in(loop.body) if value.op == "select" and value.type.is_float]
    inside = defined((loop,))
    for test in tests:
        parts = max(outcomes(test), outcomes(test, False), key=len)  # of whichever way it is a conjunction
        if fixed := [each for each in parts if not uses(each[:1], inside) and site.constant(each[0]) is None]:
            if not is_lane_loop(loop):  # which the user never wrote
                site.note(loop, "has a test moved out of it")
            known = site.substituted((loop,), {part: TRUE if truth else FALSE for part, truth in fixed})
            condition = all_of(part if truth else negation(part) for part, truth in fixed)
            return (If(condition, known, (loop,), place=loop.place),)
    return (loop,)
