"""Gives the reductions in a box their operands, and their iterations, in the order that suits vectors."""

from functools import partial

from eqsat.ir.kernel import Block, Buffer, For
from eqsat.loops.cpu import planes
from eqsat.loops.cpu.boxes import Box, box_of
from eqsat.loops.cpu.model import MOST_SIZE
from eqsat.loops.cpu.operands import operands
from eqsat.loops.cpu.reductions import Reduction, reductions_in
from eqsat.loops.cpu.tables import tabulated
from eqsat.loops.nests import loops_in, size
from eqsat.loops.site import Site, rewrite, within


def layout(loop: For, site: Site, tables: frozenset[Buffer] = frozenset(), *, flatten: bool = True) -> Block | None:
    """What each iteration of an outer loop has to itself is laid out inside that loop, where it is smaller.

    Two loops stay together, as a register tile needs.
    """
    box = box_of(loop)
    if not box.loops or not loops_in(box.body) or size(box.body) > MOST_SIZE:
        return None
    made = set(tables)
    if block := _with_table(box, site, made):
        return rewrite(block, site, partial(layout, tables=frozenset(made), flatten=flatten))
    reductions = list(reductions_in(box)) if flatten and len(box.loops) > 1 else []
    here = [each for each in reductions if len(box.loops) == 2 or planes.is_shared(each, loop)]
    if block := _with_plane(here, site, made):
        return rewrite(block, site, partial(layout, tables=tables))
    return (within(loop, site, partial(layout, tables=tables, flatten=flatten and not here)),)


def _with_table(box: Box, site: Site, tables: set[Buffer]) -> Block | None:
    for operand in operands(box, site):
        is_own = any(axis.position is box.loops[0] and not axis.window for axis in operand.axes)
        if not (is_own and len(box.loops) > 2) and (block := tabulated(box, operand, site, tables)):
            return block
    return None


def _with_plane(reductions: list[Reduction], site: Site, tables: set[Buffer]) -> Block | None:
    """Of several products, all but the last are taken out anyway, since a register tile serves only one."""
    for reduction in reductions:
        if (length := planes.pitch(reduction, tables, site)) and planes.pays(reduction, length, site):
            return planes.taken_out(reduction, length, site)
        if reduction is not reductions[-1] and planes.is_product(reduction):
            return planes.taken_out(reduction, None, site)
    return None
