"""Gives each block one `threads` loop around all its work, where its own loops cannot be those of a launch.

The threads stride over each `threads` loop that the kernel had, with a barrier before and after. They all repeat the
statements between those, but only the first stores and prints.
"""

import math
from dataclasses import replace
from functools import partial, reduce
from itertools import takewhile

from eqsat.codegen.launch import MAX_THREADS, dimensions, parallel_loops, required, stages
from eqsat.ir.kernel import (
    Assume,
    Barrier,
    Block,
    Buffer,
    Declare,
    Effect,
    For,
    If,
    Kernel,
    Print,
    blocks,
    contains,
    declared,
    map_blocks,
    name_of,
    walk,
    with_buffers,
    written,
)
from eqsat.ir.oracle import Oracle
from eqsat.ir.rename import rename_apart
from eqsat.ir.shared import with_shared_first
from eqsat.ir.source import InputError
from eqsat.ir.values import ZERO, apply, const, unravel
from eqsat.loops.nests import accesses, loops_in, perfect_nest
from eqsat.loops.phases import in_phases
from eqsat.loops.sequential import as_ranges, sequential
from eqsat.loops.site import Site, run_pass

MAX_SHARED_BYTES = 48 << 10


def launchable(kernel: Kernel, oracle: Oracle, notes: list[str] | None = None) -> Kernel:
    """An equal kernel whose `threads` loops are all dimensions of its launch. `oracle` knows nothing yet."""
    if len(parts := stages(kernel)) > 1:
        assumptions = tuple(effect for effect in kernel.body if isinstance(effect, Assume))
        bodies = (launchable(part, oracle, notes).body for part in parts)
        work = (effect for body in bodies for effect in body if not isinstance(effect, Assume))
        return rename_apart(replace(kernel, body=(*assumptions, *work)))
    if (size := _shared_bytes(kernel)) > MAX_SHARED_BYTES:
        cause = f"a CUDA block has {MAX_SHARED_BYTES:,} bytes of shared memory, but this needs {size:,}"
        raise InputError(cause, _shared(kernel)[-1].place)
    if _is_launchable(kernel, oracle):
        return kernel
    team = run_pass(in_phases(kernel, oracle), _as_team, oracle)
    team = rename_apart(replace(team, body=with_shared_first(team.body)))
    if _is_launchable(team, oracle) and _shared_bytes(team) <= MAX_SHARED_BYTES:
        return team
    if notes is not None:
        why = "its `grid` loops are not one launch" if not _is_launchable(team, oracle) else "too much would be shared"
        notes.append(f"each block runs in one thread: {why}")
    return sequential(kernel, ["threads"], oracle)


def _shared(kernel: Kernel) -> list[Declare]:
    return [each for each in walk(kernel.body) if isinstance(each, Declare) and each.buffer.space == "shared"]


def _shared_bytes(kernel: Kernel) -> int:
    return sum(-(-each.buffer.bytes // 16) * 16 for each in _shared(kernel))


def _threads_in(block: Block) -> list[For]:
    return [loop for loop in loops_in(block) if loop.kind == "threads"]


def _is_launchable(kernel: Kernel, oracle: Oracle) -> bool:
    launch = dimensions(parallel_loops(kernel), oracle.given(required(kernel)))
    threads = [each for each in launch if each.loop.kind == "threads"]
    if len(threads) < len(_threads_in(kernel.body)):
        return False
    return all(each.fits for each in threads) or not contains(kernel.body, Barrier)


def _as_team(loop: For, site: Site) -> Block | None:
    if loop.kind != "grid" or any(each.kind == "grid" for each in loops_in(loop.body)) or not _threads_in(loop.body):
        return None
    site = site.inside(loop)
    nests = [_nest(outer, site) for outer in _threads_in(loop.body)]
    widest = max(1, *(math.prod(site.oracle.bounds(each.stop)[1] for each in nest) for nest in nests))
    team = For("threads", site.fresh("thread"), ZERO, const(min(MAX_THREADS, widest)), 1, (), place=loop.place)
    shared = {buffer: replace(buffer, space="shared") for buffer in _arrays(loop.body)}
    body = _together(with_buffers(loop.body, shared), team, site)
    body, _ = _fewer_barriers(body, {buffer for buffer in written(body) if buffer.shape}, touched=False)
    while isinstance(body[-1], Barrier):
        body = body[:-1]
    return (replace(loop, body=(replace(team, body=body),)),)


def _nest(loop: For, site: Site) -> list[For]:
    """The `threads` loops that can be counted through as one."""

    def is_counted(each: For) -> bool:
        low, high = site.oracle.bounds(each.stop)
        return each.kind == "threads" and low >= 0 and high <= 1 << 20

    return list(takewhile(is_counted, perfect_nest(loop))) or [loop]


def _is_for_one(effect: Effect) -> bool:
    """Whether the first thread can do all of it for the others: it changes memory, and none of their variables."""
    changed = written((effect,)) - declared((effect,))
    has_work = bool(changed) or contains((effect,), Print)
    return has_work and all(buffer.shape for buffer in changed) and not _threads_in((effect,))


def _arrays(block: Block) -> set[Buffer]:
    """The scratch memory of the block as a whole."""
    found = {each.buffer for each in block if isinstance(each, Declare) and each.buffer.shape}
    for effect in block:
        if not _is_for_one(effect) and not (isinstance(effect, For) and effect.kind == "threads"):
            found.update(*(_arrays(inner) for inner, _ in blocks(effect)))
    return found


def _together(block: Block, team: For, site: Site) -> Block:
    result: list[Effect] = []
    for effect in block:
        if isinstance(effect, For) and effect.kind == "threads":
            result += Barrier(), _strided(effect, team, site), Barrier()
        elif _is_for_one(effect):
            result += Barrier(), If(apply("eq", team.variable, ZERO), (effect,), place=effect.place), Barrier()
        else:
            result.append(map_blocks(effect, partial(_together, team=team, site=site)))
    return tuple(result)


def _fewer_barriers(block: Block, changing: set[Buffer], touched: bool) -> tuple[Block, bool]:
    """A barrier is idle unless something that changes was `touched` since the last. Also gives that for the end."""
    result: list[Effect] = []
    for effect in block:
        if isinstance(effect, Barrier):
            result += [effect] * touched
            touched = False
        elif isinstance(effect, For) and effect.body[-1:] == (Barrier(),):  # each trip starts as the first does
            result.append(replace(effect, body=_fewer_barriers(effect.body, changing, touched)[0]))
        else:
            result.append(effect)
            touched |= contains((effect,), Print) or any(each.buffer in changing for each in accesses((effect,)))
    return tuple(result), touched


def _strided(loop: For, team: For, site: Site) -> Effect:
    nest, position = _nest(loop, site), site.fresh(name_of(loop.variable))
    stops = [each.stop for each in nest]
    total = reduce(partial(apply, "mul"), stops)
    digits = dict(zip((each.variable for each in nest), unravel(position, stops)))
    body = site.substituted(as_ranges(nest[-1].body, ["threads"]), digits)
    if site.oracle.holds(apply("le", total, team.stop)):
        body = site.substituted(body, {position: team.variable})
        return If(apply("lt", team.variable, total), body, place=loop.place)
    return For("range", position, team.variable, total, team.stop.data, body, place=loop.place)
