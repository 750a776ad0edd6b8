"""How accesses move through memory."""

from eqsat.ir.kernel import Access, For, Load, walk
from eqsat.ir.values import Value, postorder
from eqsat.loops.nests import uses
from eqsat.loops.site import Site


def stride(access: Access, loop: For, site: Site) -> int | None:
    """How far the access moves in one iteration, if that is a constant."""
    if not site.work.affords(access.offset):
        return None
    moving, step = _moving(loop), 0
    for monomial, factor in site.polynomial(access.offset).terms.items():
        if monomial == (loop.variable,):
            step = factor * loop.step
        elif uses(monomial, moving):
            return None
    return step


def _moving(loop: For) -> set[Value]:
    """The loop's variable, and the subscripts and loads that depend on it."""
    moving, seen = {loop.variable}, set[Value]()
    for load in walk(loop.body):
        if isinstance(load, Load):
            for value in postorder(load.subscripts, seen):
                seen.add(value)
                if not moving.isdisjoint(value.args):
                    moving.add(value)
            if not moving.isdisjoint(load.subscripts):
                moving.add(load.result)
    return moving
