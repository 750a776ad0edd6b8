"""Gives a nest a second version, behind one test of what its sizes very likely are.

Nothing rests on the guess being good: the later stages know the test as a fact, and prove what they can from it.
"""

from collections.abc import Iterator
from itertools import pairwise
from math import prod

from eqsat.ir.kernel import Access, Block, For, If, written
from eqsat.ir.polynomials import Polynomial
from eqsat.ir.types import INDEX
from eqsat.ir.values import ONE, TRUE, Value, all_of, apply, const, negation
from eqsat.loops.cpu.model import MOST_SIZE
from eqsat.loops.nests import defined, loops_in, size, uses, values_in
from eqsat.loops.presburger import System
from eqsat.loops.site import Likely, Site

_MOST_TESTS = 6  # two for each of three arrays
_LIKELY_WINDOWS = ((2, 2), (2, 3), (1, 3))  # the step and the side of most pooling and convolution
_SMALL_SIZE = 8  # at which a test is tried, to see if it is likely: it fits any fixed row, and passes any border


def versions(loop: For, site: Site) -> Block:
    """Of an outermost loop."""
    if size(loop.body) > MOST_SIZE:
        return (loop,)
    guesses = _likely_steps(loop, site)
    if not guesses:
        return _rows_apart(loop, site)
    block: Block = (loop,)
    for guess in reversed(guesses):
        test = all_of(apply("eq", *pair) for pair in guess.items())
        if not site.oracle.holds(negation(test)):
            branch = Likely if block == (loop,) else If
            block = (branch(test, site.substituted((loop,), guess), block, place=loop.place),)
    return block


def _likely_steps(loop: For, site: Site) -> list[dict[Value, Value]]:
    """Values for a run-time factor of a position that is tested against a border, and for the window that it moves."""
    loops, inside = {each.variable: each for each in loops_in((loop,))}, defined((loop,))
    lengths = {each.stop for each in loops.values()}  # a factor among these is that of a row

    def is_size(value: Value) -> bool:
        return value.op == "var" and value not in inside and site.constant(value) is None

    for test in values_in(loop.body):
        if test.op not in ("lt", "le") or test.args[0].type is not INDEX or not site.work.affords(test):
            continue
        gap = site.polynomial(test.args[0]) - site.polynomial(test.args[1])
        terms = gap.terms
        for counter, step in (pair for term in terms if len(term) == 2 for pair in (term, term[::-1])):
            if counter in loops and is_size(step) and step not in lengths:
                inner = loops_in(loops[counter].body)
                windows = [each.stop for each in inner if (each.variable,) in terms and is_size(each.stop)]
                if windows:
                    return [{step: const(by), windows[0]: const(side)} for by, side in _LIKELY_WINDOWS]
                return [{step: ONE}]
    return []


def _rows_apart(loop: For, site: Site) -> Block:
    """Nothing in `a[i * stride + j]` says that j stays below the stride, though callers nearly always see to it."""
    if not loops_in(loop.body):
        return (loop,)
    inside, changed = defined((loop,)), written(loop.body)
    spans: dict[tuple[object, ...], tuple[Polynomial, list[Polynomial], list[Polynomial]]] = {}
    for access, around in _with_loops((loop,), []):
        if access.buffer in changed and access.buffer.space == "param" and len(access.subscripts) == 1:
            for stride, first, last in _rows(access, around, inside, site):
                _, firsts, lasts = spans.setdefault((access.buffer, *stride.terms.items()), (stride, [], []))
                firsts.append(first)
                lasts.append(last)
    least: dict[frozenset[object], Polynomial] = {}  # of those that differ only by a constant
    for stride, firsts, lasts in spans.values():
        for room in (stride - (last - first) - 1 for first in firsts for last in lasts):
            key = frozenset(term for term in room.terms.items() if term[0])
            least[key] = min(least.get(key, room), room, key=lambda each: each.terms.get((), 0))
    rooms = [each.value for each in least.values() if each.degree]
    tests = [apply("le", const(0), each) for each in rooms if not uses([each], inside) and site.has_room(each)]
    small = site.with_usual_size(_SMALL_SIZE)
    test = all_of([each for each in tests if small.usual(each) and _may_fail(each, loop, site)][:_MOST_TESTS])
    return (loop,) if test is TRUE else (Likely(test, (loop,), (loop,), place=loop.place),)


def _with_loops(block: Block, around: list[For]) -> Iterator[tuple[Access, list[For]]]:
    for effect in block:
        if isinstance(effect, Access):
            yield effect, around
        for inner in effect.blocks:
            yield from _with_loops(inner, [*around, effect] if isinstance(effect, For) else around)


def _rows(access: Access, around: list[For], inside: set[Value], site: Site) -> Iterator[tuple[Polynomial, ...]]:
    """Each stride that is one size or a constant, with the least and the greatest sum of the terms below it."""
    if not site.work.affords(access.offset):
        return
    offset = site.polynomial(access.offset)
    terms = [(slope, each) for each in around if (slope := offset.slope(each.variable)).terms]
    if any(len(slope.terms) > 1 or uses([slope.value], inside) for slope, _ in terms):
        return
    terms.sort(key=lambda term: _magnitude(term[0]))
    if not terms or _magnitude(terms[0][0]) != 1:
        return
    below, constant = Polynomial(), offset.terms.get((), 0)
    for (slope, loop), (stride, _) in pairwise(terms):
        below += slope * site.polynomial(loop.variable)
        if stride.degree <= 1 and _magnitude(stride) > _magnitude(slope):
            stride *= 1 if stride.leading[1] > 0 else -1
            period = 0 if stride.degree else stride.terms[()]
            shifted = below + ((constant + period // 2) % period - period // 2 if period else constant)
            yield stride, _extreme(shifted, around, -1, site), _extreme(shifted, around, 1, site)


def _magnitude(slope: Polynomial) -> int:
    """Only its order counts. A size that was worked out, such as the width of one head, is less than a given one."""
    sizes = [1 << 20 if atom.op == "var" else 1 << 16 for atom in slope.leading[0]]
    return abs(slope.leading[1]) * prod(sizes)


def _extreme(total: Polynomial, around: list[For], sign: int, site: Site) -> Polynomial:
    for loop in reversed(around):
        if (slope := total.slope(loop.variable)).terms:
            is_last = slope.leading[1] * sign * loop.step > 0
            end = site.polynomial(loop.stop) - (1 if loop.step > 0 else -1) if is_last else site.polynomial(loop.start)
            total += slope * (end - site.polynomial(loop.variable))
    return total


def _may_fail(test: Value, loop: For, site: Site) -> bool:
    system = System(site.polynomial, ())
    system.assume([*site.facts, loop.runs, negation(test)])
    return system.may_hold()
