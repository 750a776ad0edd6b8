"""Joins loops that only count together, as `grid` and `threads` do in `b * 256 + t`."""

from dataclasses import replace
from itertools import combinations

from eqsat.ir.kernel import Block, For, all_operands
from eqsat.ir.types import INDEX
from eqsat.ir.values import ONE, ZERO, Value, apply, const, postorder, rebuild
from eqsat.loops.nests import is_independent, loops_in, nested, perfect_nest, uses
from eqsat.loops.site import Site, rewrite


def merge(loop: For, site: Site) -> Block | None:
    """The joined loop stands where the inner one did.

    That is legal if the outer one is independent, since such a loop may move inward past any other, or if the two are
    adjacent and the outer one is the high digit, since then no iteration moves.
    """
    nest = perfect_nest(loop)
    body = nest[-1].body
    for (above, outer), (below, inner) in combinations(enumerate(nest), 2):
        orders = [(outer, inner), (inner, outer)] if is_independent(outer) else [(outer, inner)] * (below == above + 1)
        for high, low in orders:
            if _count_together(high, low, body, site):
                label = apply("add", apply("mul", high.variable, low.stop), low.variable)
                variable = site.fresh(site.labels.get(label, "i"))
                kind = outer.kind if outer.kind == inner.kind else "range"
                stop = apply("mul", high.stop, low.stop)
                stop = stop if (count := site.constant(stop)) is None else const(count)
                joined = For(kind, variable, ZERO, stop, 1, (), place=outer.place)
                site.note(outer, "is merged with a loop inside it")
                others = [joined if each is inner else each for each in nest if each is not outer]
                body = site.substituted(body, {high.variable: ZERO, low.variable: variable})
                return rewrite(nested(others, body), site, merge)
    joined_stride = _unstrided(nest, site)
    return joined_stride and rewrite(joined_stride, site, merge)


def _count_together(high: For, low: For, body: Block, site: Site) -> bool:
    """Whether a carry from one variable into the other changes nothing in the body."""
    if any(each.start is not ZERO or each.step != 1 for each in (high, low)):
        return False
    if site.oracle.bounds(low.stop)[0] < 0 or not site.has_room(apply("mul", high.stop, low.stop)):
        return False
    carried = {high.variable: apply("add", high.variable, ONE), low.variable: apply("sub", low.variable, low.stop)}
    return all(
        site.blank.bounds(apply("sub", rebuild(value, carried), value)) == (0, 0) for value in _outermost_indices(body)
    )


def _outermost_indices(body: Block) -> list[Value]:
    """The `index` values that effects and other types use."""
    operands = all_operands(body)
    used = [arg for value in postorder(operands) if value.type is not INDEX for arg in value.args]
    return [value for value in dict.fromkeys(operands + used) if value.type is INDEX]


def _unstrided(nest: list[For], site: Site) -> Block | None:
    """Where instance t of n takes every nth iteration from t on, one loop takes them all in order."""
    *outer, last = nest
    if len(last.body) != 1 or not (inner := loops_in(last.body)[:1]) or inner[0] is not last.body[0]:
        return None
    strided = inner[0]
    if not is_independent(last) or last.start is not ZERO or last.step != 1 or site.constant(last.stop) != strided.step:
        return None
    start = site.linear(strided.start, last.variable)
    if (
        start is None
        or start.slope is not const(1)
        or uses([strided.stop, *all_operands(strided.body)], {last.variable})
    ):
        return None
    site.note(last, "is merged with the loop that strides over it")
    return nested([*outer, replace(strided, start=start.rest, step=1)], strided.body) if strided.step > 0 else None
