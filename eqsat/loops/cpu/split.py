"""Splits a loop at a divisor of its variable, `i = q * d + r`. The rules then find that `i // d` is q, and so on.

No iteration moves, so any loop may be split.
"""

from dataclasses import replace
from math import gcd

from eqsat.ir.kernel import Block, For, If, name_of
from eqsat.ir.ops import DIVISIONS
from eqsat.ir.types import INDEX
from eqsat.ir.values import ONE, ZERO, Value, apply, const, negation, substitute
from eqsat.loops.cpu.order import TINY, is_tiny
from eqsat.loops.nests import defined, uses, values_in
from eqsat.loops.site import Site, rewrite, within

_MOST_DEPTH = 16
_WINDOW = 16  # a loop this short is unrolled, or is a step of a register tile, unless its length stops being constant


def split(loop: For, site: Site) -> Block | None:
    if loop.step != 1 or site.depth >= _MOST_DEPTH or not site.has_room(loop.start, loop.stop):
        return None
    if is_tiny(loop, site):
        return None
    inside = defined(loop.body)
    divisions = [value for value in values_in(loop.body) if value.op in DIVISIONS and value.type is INDEX]
    for divisor in dict.fromkeys(value.args[1] for value in divisions if uses(value.args[:1], {loop.variable})):
        if _is_positive_if_it_runs(divisor, loop, inside, site):
            return rewrite((If(apply("lt", ZERO, divisor), (loop,)),), site, split)
    choices = [choice for value in divisions if (choice := _period(value, loop, inside, site))]
    if not choices:
        return None
    # The shortest period goes innermost. Longer ones are multiples of it as a rule, and split the outer loop next.
    period, shift = min(choices, key=lambda choice: (site.usual(choice[0]) or 0, choice[1] is not ZERO))
    names = [site.labels.get(apply(op, loop.variable, period)) for op in ("floordiv", "mod")]
    high, low = site.fresh(names[0] or name_of(loop.variable)), site.fresh(names[1] or name_of(loop.variable))
    site.note(loop, "is split at its divisors")

    start, stop = apply("add", loop.start, shift), apply("add", loop.stop, shift)
    base = apply("mul", high, period)
    body = site.substituted(loop.body, {loop.variable: apply("sub", apply("add", base, low), shift)})
    first, last = apply("max", apply("sub", start, base), ZERO), apply("min", apply("sub", stop, base), period)
    inner = replace(loop, variable=low, start=first, stop=last, body=body)
    ceiling = apply("add", apply("floordiv", apply("sub", stop, ONE), period), ONE)
    outer = replace(loop, variable=high, start=apply("floordiv", start, period), stop=ceiling)
    return (replace(outer, body=(within(inner, site.inside(outer), split),)),)


def _is_positive_if_it_runs(divisor: Value, loop: For, inside: set[Value], site: Site) -> bool:
    """As `n` is, in a loop to `m * n`."""
    if uses([divisor], inside | {loop.variable}) or site.oracle.bounds(divisor)[0] != 0:
        return False
    return site.oracle.holds(negation(substitute(loop.runs, {divisor: ZERO})))


def _period(division: Value, loop: For, inside: set[Value], site: Site) -> tuple[Value, Value] | None:
    """After how many iterations the remainder repeats, and how far into a period the variable's 0 is."""
    dividend, divisor = division.args
    if uses([divisor], inside | {loop.variable}):
        return None
    linear = site.linear(dividend, loop.variable)
    if linear is None or linear.slope.op != "const" or linear.slope is ZERO or not site.has_room(divisor):
        return None
    least, most = site.oracle.bounds(divisor)
    slope = linear.slope.data
    # A tiny inner loop pays only if its length is known, so that it is unrolled.
    if least < 1 or (least < most and (slope != 1 or most <= TINY)):
        return None
    period = divisor if least < most else const(least // gcd(least, slope))
    if period is ONE or site.oracle.holds(apply("le", loop.trips, period)):
        return None
    trips = site.constant(loop.trips)
    if trips and trips <= _WINDOW and site.constant(apply("mod", loop.trips, period)) != 0:
        return None
    if period.op == "const" and period.data <= TINY:
        return period, ZERO
    if slope != 1 or uses([linear.rest], inside) or not site.has_room(linear.rest):
        return None
    return period, ZERO if site.constant(apply("mod", linear.rest, period)) == 0 else linear.rest
