"""Gives a tile whose masks hold in all its lanes, as in all tiles but the last, a copy of its nest without them."""

from eqsat.ir.kernel import Block, For, If, Load, walk
from eqsat.ir.values import TRUE, ZERO, Value, all_of, apply, conjuncts
from eqsat.loops.nests import defined, loops_in, perfect_nest, size, uses
from eqsat.loops.site import Site
from eqsat.loops.thresholds import extreme, margins
from eqsat.tiles.lower import is_lane_loop

_MOST_SIZE = 400  # of a body that is copied


def whole(loop: For, site: Site) -> Block | None:
    """A mask that is linear in the lanes holds in all if it does in the worst corner."""
    nest = perfect_nest(loop)
    if not all(map(is_lane_loop, nest)) or loops_in(nest[-1].body):
        return None
    masks = [
        each.guard if isinstance(each, Load) else each.condition
        for each in walk(loop.body)
        if isinstance(each, Load | If)
    ]
    inside, corners = defined((loop,)), dict[Value, Value]()
    for test in (test for mask in masks for test in conjuncts(mask) if test.op in ("lt", "le")):
        margin = next(margins(test), None)
        worst = margin and extreme(margin, nest, -1, site)
        if worst and not uses([worst], inside) and site.has_room(worst):
            corners[test] = apply("le", ZERO, worst)
    if not corners or size(loop.body) > _MOST_SIZE:
        return (loop,)
    site.note(loop, "has a copy without masks, for whole tiles")
    return (
        If(
            all_of(corners.values()), site.substituted((loop,), dict.fromkeys(corners, TRUE)), (loop,), place=loop.place
        ),
    )
