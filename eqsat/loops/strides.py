"""How accesses move through memory."""

from eqsat.ir.kernel import Access, For, Load, walk
from eqsat.loops.nests import uses
from eqsat.loops.site import Site


def stride(access: Access, loop: For, site: Site) -> int | None:
    """How far the access moves in one iteration, if that is a constant."""
    if not site.work.affords(access.offset):
        return None
    moving = {loop.variable}
    for effect in walk(loop.body):
        if isinstance(effect, Load) and effect.subscripts and uses(effect.subscripts, moving):
            moving.add(effect.result)
    step = 0
    for monomial, factor in site.polynomial(access.offset).terms.items():
        if monomial == (loop.variable,):
            step = factor * loop.step
        elif uses(monomial, moving):
            return None
    return step
