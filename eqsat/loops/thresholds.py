"""Where in a loop's range a condition, a clamp or a wrap-around changes."""

from collections.abc import Iterator
from typing import NamedTuple

from eqsat.ir.kernel import For
from eqsat.ir.types import INDEX
from eqsat.ir.values import ONE, ZERO, Value, apply, const, substitute
from eqsat.loops.site import Site


class Threshold(NamedTuple):
    """A sum is not negative from `at` on if `rising`, and otherwise before `at`."""

    at: Value
    rising: bool


def margins(value: Value) -> Iterator[Value]:
    """Sums whose signs decide which way the value's own operation goes. An `lt` or `le` is true if its one is >= 0."""
    if not value.args or value.args[-1].type is not INDEX:
        return
    first, last = value.args[0], value.args[-1]
    if value.op in ("le", "eq", "ne", "min", "max"):
        yield apply("sub", last, first)
    if value.op in ("lt", "eq", "ne"):
        yield apply("sub", apply("sub", last, first), ONE)
    if value.op == "abs":
        yield first
    if value.op in ("floordiv", "mod"):  # a dividend that is less than one period out
        yield first
        yield apply("sub", first, last)


def threshold(margin: Value, loop: For, site: Site) -> Threshold | None:
    """Of a sum in which the loop's variable has a constant factor."""
    linear = site.linear(margin, loop.variable)
    if linear is None or linear.slope.op != "const" or linear.slope is ZERO:
        return None
    slope, rest = linear.slope.data, linear.rest
    if slope > 0:
        return Threshold(apply("neg", _divided(rest, slope)), True)
    return Threshold(apply("add", _divided(rest, -slope), ONE), False)


def extreme(margin: Value, inner: list[For], sign: int, site: Site) -> Value | None:
    """The sum's greatest value over the inner loops for a `sign` of 1, and its least for -1."""
    for loop in reversed(inner):
        linear = site.linear(margin, loop.variable)
        if linear is None or linear.slope.op != "const":
            return None
        ends = loop.start, apply("sub", loop.stop, const(1 if loop.step > 0 else -1))
        at_last = linear.slope.data * sign * loop.step > 0
        margin = linear.rest if linear.slope is ZERO else substitute(margin, {loop.variable: ends[at_last]})
    return margin


def _divided(value: Value, divisor: int) -> Value:
    return value if divisor == 1 else apply("floordiv", value, const(divisor))
