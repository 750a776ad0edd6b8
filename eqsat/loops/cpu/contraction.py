"""Finds a reduction inside two loops that each have operands to themselves, whatever the order of the loops."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations
from math import prod

from eqsat.ir.kernel import (
    Assume,
    Block,
    Buffer,
    Declare,
    For,
    Load,
    Store,
    all_operands,
    has_barrier,
    has_output,
    name_of,
    read,
    without,
    written,
)
from eqsat.ir.values import ONE, TRUE, ZERO, Value, all_of, postorder
from eqsat.loops.cpu.promote import promoted
from eqsat.loops.dependence import can_reorder, obstacle, precedes, together
from eqsat.loops.nests import accesses, defined, is_independent, loops_in, nested, uses
from eqsat.loops.site import Site

_MOST_INNER = 64  # iterations of the constant loops that one step of a panel holds: a window of 7 by 7 fits


@dataclass(frozen=True)
class Contraction:
    """`around`, `rows` and `columns` enclose `before`, the reduction and `after`.

    The reduction's loops are `outer`, `steps` and `inner`. Its body is the loads and then `work`, which touches only
    variables. At most one bound of `columns` and `steps` moves with the row, and it moves by one.
    """

    around: list[For]
    rows: For
    columns: For
    kept: list[Buffer]  # the variables that each element has to itself
    before: Block
    outer: list[For]
    steps: For
    inner: list[For]
    row_loads: tuple[Load, ...]
    column_loads: tuple[Load, ...]
    work: Block
    after: Block
    is_parallel: bool = True  # whether tiles of columns may run at once
    has_free_rows: bool = False  # whether blocks of rows may too

    @property
    def summed(self) -> list[Buffer]:
        return [each for each in self.kept if each in read(self.work) | written(self.work)]


def contractions(loops: list[For], body: Block, site: Site) -> Iterator[Contraction]:
    """The ways to see a perfect nest as one. `is_legal` has yet to be asked."""
    if has_output(body) or has_barrier(body) or not (sunk := _with_reductions_inside(loops, body, site)):
        return
    loops, body = sunk
    reductions = [position for position, effect in enumerate(body) if isinstance(effect, For)]
    if len(loops) < 2 or not reductions or not isinstance(reduction := body[reductions[0]], For):
        return
    here = site
    for loop in loops:
        here = here.inside(loop)
    body = (*body[: reductions[0]], *promoted(reduction, here), *body[reductions[0] + 1 :])
    if not (parts := _parts(without(body, lambda effect: isinstance(effect, Assume)), site)):
        return
    for second, first in combinations(reversed(loops), 2):  # inner loops first, which are the longer as a rule
        around = [each for each in loops if each is not first and each is not second]
        for rows, columns in ((first, second), (second, first)):
            if found := _contraction(around, rows, columns, parts, here):
                yield found


def _with_reductions_inside(loops: list[For], body: Block, site: Site) -> tuple[list[For], Block] | None:
    """The loops that no store moves with go innermost."""
    if loops_in(body):
        return loops, body
    moved = set(postorder(value for each in accesses(body) if each.writes for value in each.subscripts))
    kept = [each for each in loops if each.variable in moved]
    sunk = [each for each in loops if each.variable not in moved]
    if len(kept) < 2 or not sunk or uses(_bounds(kept), {each.variable for each in sunk}):
        return None
    if not can_reorder(loops, kept + sunk, body, site):
        return None
    if all(a is b for a, b in zip(kept, loops)):
        return kept, nested(sunk, body)
    return [replace(each, kind="range") for each in kept], nested(sunk, body)


def _bounds(loops: list[For]) -> list[Value]:
    return [bound for loop in loops for bound in loop.operands]


@dataclass(frozen=True)
class _Parts:
    kept: list[Buffer]
    before: Block
    loops: list[For]
    body: Block
    after: Block


def _parts(body: Block, site: Site) -> _Parts | None:
    """The body around its first loop. What is loaded before that and used later goes through a variable."""
    position, loop = next((at, each) for at, each in enumerate(body) if isinstance(each, For))
    loops, inner = [loop], loop.body
    while inner and isinstance(last := inner[-1], For) and all(isinstance(each, Load) for each in inner[:-1]):
        if not read(inner[:-1]).isdisjoint(written(last.body)):
            return None
        loops, inner = [*loops, last], inner[:-1] + last.body
    kept = [each.buffer for each in body if isinstance(each, Declare)]
    if any(each.shape for each in (*kept, *written(inner))) or not written(inner) <= set(kept):
        return None
    if not all(isinstance(each, Load | Store) for each in inner):
        return None
    before, after = (
        [each for each in part if not isinstance(each, Declare)] for part in (body[:position], body[position + 1 :])
    )
    if uses(
        [*_bounds(loops), *(value for each in inner if isinstance(each, Load) for value in each.operands)],
        defined(body) - {each.variable for each in loops},
    ):
        return None
    if any(each.results and not isinstance(each, Load) for each in before):
        return None
    changed, loaded = written(body), defined(body)
    for load in [each for each in before if isinstance(each, Load) and each.buffer not in changed]:
        if not uses(load.operands, loaded) and not uses(all_operands(inner), {load.result}):
            after.insert(0, load)  # it may as well be loaded again
            if not uses(all_operands(tuple(before)), {load.result}):
                before.remove(load)
    in_inner = set(postorder(all_operands(inner)))
    in_after = set(postorder(all_operands(tuple(after)))) - defined(tuple(after))
    for load in [each for each in before if isinstance(each, Load) and each.result in in_inner | in_after]:
        home = Buffer(site.fresh(name_of(load.result)).data, load.result.type, (), "variable")
        kept.append(home)
        before.append(Store(home, (), load.result))
        if load.result in in_inner:
            inner = (Load(load.result, home, ()), *inner)
        if load.result in in_after:
            after.insert(0, Load(load.result, home, ()))
    return _Parts(kept, tuple(before), loops, inner, tuple(after))


def _contraction(around: list[For], rows: For, columns: For, parts: _Parts, site: Site) -> Contraction | None:
    row, column = {rows.variable}, {columns.variable}
    loads = [each for each in parts.body if isinstance(each, Load) and each.buffer not in parts.kept]
    column_loads = tuple(each for each in loads if uses(each.operands, column))
    row_loads = tuple(each for each in loads if not uses(each.operands, column))
    work = tuple(each for each in parts.body if each not in loads)
    if not column_loads or not uses(all_operands(row_loads), row) or uses(all_operands(column_loads), row):
        return None
    outer, inner = list(parts.loops), list[For]()
    while len(outer) > 1 and _is_short([outer[-1], *inner]):
        inner.insert(0, outer.pop())
    steps = outer.pop()
    if uses(_bounds([*around, rows, *outer]), row | column) or uses([*steps.operands, *all_operands(work)], column):
        return None
    if any(each.step != 1 or not site.has_room(*each.operands) for each in (rows, columns, steps)):
        return None
    moving = [site.linear(bound, rows.variable) for bound in _bounds([columns, steps]) if uses([bound], row)]
    if len(moving) > 1 or any(each is None or each.slope is not ONE for each in moving):
        return None
    kept, before, after = parts.kept, parts.before, parts.after
    return Contraction(around, rows, columns, kept, before, outer, steps, inner, row_loads, column_loads, work, after)


def _is_short(loops: list[For]) -> bool:
    is_constant = all(each.start is ZERO and each.stop.op == "const" and each.step == 1 for each in loops)
    return (
        is_constant
        and all(each.stop.data > 0 for each in loops)
        and prod(each.stop.data for each in loops) <= _MOST_INNER
    )


def legal(nest: Contraction, loops: list[For], site: Site) -> Contraction | None:
    """`loops` has the order that the nest's own loops had.

    Columns must be independent. Rows may only read what later rows write after their reductions, as when a triangular
    product works in place.
    """
    pair = [nest.rows, nest.columns]
    old = [each for loop in loops for each in (*nest.around, *pair) if each.variable is loop.variable]
    reduction = nested([*nest.outer, nest.steps, *nest.inner], (*nest.row_loads, *nest.column_loads))
    body = (*map(Declare, nest.kept), *nest.before, *reduction, *nest.after)
    reads_own_output = not read(reduction).isdisjoint(written(body))
    if all(map(is_independent, old)) and not reads_own_output:
        return replace(nest, has_free_rows=True)
    if not can_reorder(old, [*nest.around, *pair], body, site):
        return None
    for loop in nest.around:
        site = site.inside(loop)
    pair = [each for each in old if any(each is one for one in pair)]

    def conflicts(first: Block, second: Block, order: Value) -> bool:
        return bool(obstacle(nested(pair, first), nested(pair, second), order, site, private=nest.kept))

    if conflicts(body, body, precedes([nest.columns])) or conflicts(nest.before, reduction, TRUE):
        return None
    if conflicts(nest.after, nest.before + reduction, all_of([together([nest.columns]), precedes([nest.rows])])):
        return None
    return replace(nest, is_parallel=not reads_own_output or not uses(nest.columns.operands, {nest.rows.variable}))
