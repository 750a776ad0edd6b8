"""Keeps an element that a loop uses on every iteration in a variable, which is loaded before it and stored after."""

from collections.abc import Iterator
from dataclasses import replace

from eqsat.ir.kernel import (
    Access,
    Block,
    Buffer,
    Declare,
    Effect,
    For,
    If,
    Load,
    Store,
    map_accesses,
    name_of,
    read,
    without,
    written,
)
from eqsat.ir.values import TRUE, Value, all_of
from eqsat.loops.dependence import obstacle
from eqsat.loops.nests import accesses, defined, is_lane_loop, uses
from eqsat.loops.site import Site

_MOST = 8  # elements of one loop: more would not stay in registers


def promote(loop: For, site: Site) -> Block | None:
    if is_lane_loop(loop) or any(effect.blocks and not isinstance(effect, If) for effect in loop.body):
        return None
    block = promoted(loop, site)
    (kept,) = (each for each in block if isinstance(each, For))
    # A compiler does the same, unless the loop reads other elements of the array.
    for buffer in sorted((written(loop.body) - written(kept.body)) & read(kept.body), key=name_of):
        site.note(loop, f"keeps its element of {name_of(buffer)} in a register")
    return block


def promoted(loop: For, site: Site) -> Block:
    """The loop, with what must come before and after it."""
    inside, changed = defined((loop,)), written(loop.body)
    elements: dict[tuple[Buffer, tuple[Value, ...]], tuple[Access, Value]] = {}
    for access, runs in _certain(loop, inside):
        is_fixed = access.buffer.space == "param" and access.buffer in changed and not uses(access.subscripts, inside)
        if is_fixed and (access.writes or (access.buffer, access.subscripts) not in elements):
            elements[access.buffer, access.subscripts] = access, runs
    before: list[Effect] = []
    after: list[Effect] = []
    for access, runs in list(elements.values())[:_MOST]:
        if not _is_alone(access, loop, site):
            continue
        buffer, place = access.buffer, access.place
        home = Buffer(site.fresh(name_of(buffer)).data, buffer.type, (), "variable")
        first, last = site.fresh(name_of(buffer), buffer.type), site.fresh(name_of(buffer), buffer.type)
        runs = TRUE if site.oracle.holds(runs) else runs
        before += Declare(home), Load(first, buffer, access.subscripts, runs, place=place), Store(home, (), first)
        if access.writes:
            store = Store(buffer, access.subscripts, last, place=place)
            after += Load(last, home, ()), store if runs is TRUE else If(runs, (store,))
        # A loop of one trip is independent even if it stores to a fixed element, but not once a variable holds that.
        loop = replace(loop, kind="range" if access.writes else loop.kind, body=_moved(loop.body, access, home))
    return (*before, loop, *after)


def _certain(loop: For, inside: set[Value]) -> Iterator[tuple[Access, Value]]:
    """The plain accesses that happen if the loops around them run, with that condition."""
    for effect in loop.body:
        if isinstance(effect, Store) or (isinstance(effect, Load) and effect.guard is TRUE):
            yield effect, loop.runs
        elif isinstance(effect, For) and not uses(effect.operands, inside):
            for access, runs in _certain(effect, inside):
                yield access, all_of([loop.runs, runs])


def _is_same(effect: Effect, access: Access) -> bool:
    return isinstance(effect, Load | Store) and (effect.buffer, effect.subscripts) == (access.buffer, access.subscripts)


def _is_alone(access: Access, loop: For, site: Site) -> bool:
    """Whether nothing else in the loop conflicts with the access. An element that may never be stored must stay so."""
    if not access.writes and any(each.writes and _is_same(each, access) for each in accesses(loop.body)):
        return False
    others = replace(loop, body=without(loop.body, lambda each: _is_same(each, access)))
    return not obstacle((others,), (access,), TRUE, site)


def _moved(block: Block, access: Access, home: Buffer) -> Block:
    return map_accesses(
        block, lambda each: replace(each, buffer=home, subscripts=()) if _is_same(each, access) else each
    )
