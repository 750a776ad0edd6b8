"""The one test of legality. A transformation names the pairs of iterations that it would swap, and asks if they meet.

Two effects *conflict* if they touch one element and one of them writes it, or if both are output.
"""

from collections.abc import Collection, Iterator, Sequence
from functools import reduce
from itertools import product
from typing import NamedTuple

from eqsat.ir.kernel import (
    Access,
    Assume,
    Block,
    Buffer,
    For,
    Load,
    declared,
    has_barrier,
    has_output,
    name_of,
    written,
)
from eqsat.ir.values import FALSE, TRUE, Value, all_of, apply, conjuncts, rebuild, var
from eqsat.loops.nests import defined, nested
from eqsat.loops.presburger import System
from eqsat.loops.site import Site

_MOST_PAIRS = 256  # of accesses in one question: a stencil of 27 points that updates in place has 55
_MOST_FACTS = 48  # the innermost of those around an access


class _Touch(NamedTuple):
    buffer: Buffer
    subscripts: tuple[Value, ...]  # none where the effect does not say
    offset: Value | None
    facts: tuple[Value, ...]


def other(variable: Value) -> Value:
    """A variable as the second block of a question has it."""
    return var(f"{variable.data}.other", variable.type)


def precedes(loops: Sequence[For]) -> Value:
    """That in a nest of these loops the first block's iteration comes before the second's."""
    return _ordered(loops, [(each.variable, other(each.variable)) for each in loops])


def follows(loops: Sequence[For]) -> Value:
    return _ordered(loops, [(other(each.variable), each.variable) for each in loops])


def together(loops: Sequence[For]) -> Value:
    return all_of(apply("eq", each.variable, other(each.variable)) for each in loops)


def _ordered(loops: Sequence[For], pairs: list[tuple[Value, Value]]) -> Value:
    cases, same = [], TRUE
    for loop, (a, b) in zip(loops, pairs):
        cases.append(all_of([same, apply("lt", a, b) if loop.step > 0 else apply("lt", b, a)]))
        same = all_of([same, apply("eq", a, b)])
    return reduce(lambda a, b: apply("or", a, b), cases) if cases else FALSE


def obstacle(
    first: Block,
    second: Block,
    order: Value,
    site: Site,
    *,
    private: Collection[Buffer] = (),
    varying: Collection[Value] = (),
) -> str | None:
    """What may conflict between two blocks where `order` holds of their variables, or None if nothing can.

    Each block has its own copy of the buffers that it declares and the variables that it defines, and so too of the
    `private` buffers and the `varying` variables.
    """
    if has_output(first) and has_output(second):
        return "its output"
    if has_barrier(first + second):
        return "a barrier"
    shared = written(first + second) - declared(first + second) - set(private)
    buffer = conflict(first, second, order, site, shared, varying)
    return name_of(buffer) if buffer else None


def conflict(
    first: Block, second: Block, order: Value, site: Site, buffers: set[Buffer], varying: Collection[Value] = ()
) -> Buffer | None:
    others = {each: other(each) for each in (*defined(first + second), *varying)}
    moving = {*others, *others.values(), *site.counters}
    ours, theirs = (_touches_by_buffer(block, buffers) for block in (first, second))
    asked = 0
    for buffer, touches in ours.items():
        for (a, a_writes), (b, b_writes) in product(touches.items(), theirs.get(buffer, {}).items()):
            if not (a_writes or b_writes):
                continue
            asked += 1
            if asked > _MOST_PAIRS or not site.questions.left or not site.work.affords(*a.subscripts, *b.subscripts):
                return buffer
            system = System(site.polynomial, moving)
            system.assume(conjuncts(order))
            system.assume(filter(site.work.affords, (*site.facts, *a.facts)[-_MOST_FACTS:]))
            system.assume(rebuild(each, others) for each in b.facts[-_MOST_FACTS:] if site.work.affords(each))
            if a.offset and b.offset:
                is_alike = len(a.subscripts) == len(b.subscripts)
                for x, y in zip(a.subscripts, b.subscripts) if is_alike else [(a.offset, b.offset)]:
                    system.equate(x, rebuild(y, others))
            may_meet = system.may_hold()
            site.questions.spent += system.size
            if may_meet:
                return buffer
    return None


def _touches_by_buffer(block: Block, buffers: set[Buffer]) -> dict[Buffer, dict[_Touch, bool]]:
    """With whether each writes."""
    found: dict[Buffer, dict[_Touch, bool]] = {}
    for touch, writes in _touches(block, ()):
        if touch.buffer in buffers:
            touches = found.setdefault(touch.buffer, {})
            touches[touch] = touches.get(touch, False) or writes
    return found


def _touches(block: Block, facts: tuple[Value, ...]) -> Iterator[tuple[_Touch, bool]]:
    for effect in block:
        if isinstance(effect, Assume):
            facts += tuple(conjuncts(effect.condition))
        elif isinstance(effect, Access):
            guard = conjuncts(effect.guard) if isinstance(effect, Load) else []
            yield _Touch(effect.buffer, effect.subscripts, effect.offset, (*facts, *guard)), bool(effect.writes)
        else:
            for buffer in (*effect.reads, *effect.writes):
                yield _Touch(buffer, (), None, facts), buffer in effect.writes
        for inner, condition in effect.arms:
            yield from _touches(inner, (*facts, *conjuncts(condition)))


def can_reorder(old: Sequence[For], new: Sequence[For], body: Block, site: Site) -> bool:
    """Whether a perfect nest may run its iterations in the order of the `new` one."""
    in_order = [[each.variable for each in loops if each.kind == "range"] for loops in (old, new)]
    if [each.variable for each in old] == [each.variable for each in new] or not any(in_order):
        return True
    nest = nested(old, body)
    return not obstacle(nest, nest, all_of([precedes(old), follows(new)]), site)
