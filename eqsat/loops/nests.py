"""Questions about the structure of loops.

While the passes run, a loop of kind `grid` is one whose iterations are independent, wherever it stands.
"""

from collections.abc import Container, Iterable, Sequence
from dataclasses import replace
from typing import Any

from eqsat.ir.kernel import Access, Block, Effect, For, all_operands, name_of, walk
from eqsat.ir.values import ZERO, Value, postorder


def loops_in(block: Block) -> list[For]:
    return [effect for effect in walk(block) if isinstance(effect, For)]


def accesses(block: Block) -> list[Access]:
    return [effect for effect in walk(block) if isinstance(effect, Access)]


def values_in(block: Block) -> list[Value]:
    return postorder(all_operands(block))


def size(block: Block) -> int:
    """A measure of code, by which growth is bounded."""
    return len(values_in(block)) + sum(1 for _ in walk(block))


def defined(block: Block) -> set[Value]:
    """The variables that loads and loops in the block define."""
    return {variable for effect in walk(block) for variable in effect.defines}


def uses(values: Iterable[Value], variables: Container[Any]) -> bool:
    return any(value in variables for value in postorder(values))


def is_independent(effect: Effect) -> bool:
    return isinstance(effect, For) and effect.kind != "range"


def is_counted(loop: For) -> bool:
    """Whether it runs from 0 by 1 to a constant, at least once."""
    return loop.start is ZERO and loop.stop.op == "const" and loop.stop.data > 0 and loop.step == 1


def is_lane_loop(loop: For) -> bool:
    """Whether a loop is like those that tiles become. Its name only steers choices, so a user's loop may have it."""
    return is_counted(loop) and loop.kind == "range" and name_of(loop.variable) == "lane"


def perfect_nest(loop: For) -> list[For]:
    """The loop, and each below it that is the whole body of the last, with bounds that none of them changes."""
    nest = [loop]
    while len(nest[-1].body) == 1 and isinstance(inner := nest[-1].body[0], For):
        if uses([inner.start, inner.stop], {each.variable for each in nest}):
            break
        nest.append(inner)
    return nest


def nested(loops: Sequence[For], body: Block) -> Block:
    """The loops, outermost first, around another body."""
    for loop in reversed(loops):
        body = (replace(loop, body=body),)
    return body
