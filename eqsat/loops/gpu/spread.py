"""Spreads the independent outer loops of a kernel that has no `threads` over a GPU, one thread for each iteration."""

from dataclasses import replace

from eqsat.ir.kernel import Assume, Block, Declare, Effect, For, If, Kernel, Load, walk, written
from eqsat.ir.values import ONE, ZERO, Value, apply, const, unravel
from eqsat.loops.independence import mark
from eqsat.loops.nests import accesses, is_independent, loops_in, perfect_nest
from eqsat.loops.ranges import from_zero, in_order
from eqsat.loops.site import Site
from eqsat.loops.strides import stride

_THREADS = const(256)


def obstacle(kernel: Kernel) -> str | None:
    """Why a kernel whose loops are marked cannot be spread."""
    work = [effect for effect in kernel.body if not isinstance(effect, Assume | Load)]
    loads = {effect.buffer for effect in kernel.body if isinstance(effect, Load)}
    if not all(isinstance(effect, For) for effect in work) or (loads and len(work) > 1):
        return "its body is not just loops"
    if not loads.isdisjoint(written(kernel.body)):
        return "its loop writes a buffer that is read outside it"
    if not any(map(is_independent, work)):
        return "the iterations of its outer loop are not proved independent"
    return None


def fill(loop: For, site: Site) -> Block | None:
    """The instances of a `grid` that would be blocks of one thread become threads."""
    if loop.kind != "grid" or any(map(_needs_a_block, walk(loop.body))):
        return None
    (marked,) = mark(loop, site)
    assert isinstance(marked, For)
    taken = {each.variable for each in _flat_nest(marked, site)[0]}
    if any(is_independent(each) and each.variable not in taken for each in loops_in((loop,))):
        return None  # it would lose instances, so an inner one is filled, if any
    return spread(marked, site)


def _needs_a_block(effect: Effect) -> bool:
    is_threads = isinstance(effect, For) and effect.kind == "threads"
    return is_threads or effect.is_barrier or (isinstance(effect, Declare) and effect.buffer.space == "shared")


def spread(loop: For, site: Site) -> Block:
    """Neighbouring threads take neighbouring iterations of the loop whose accesses coalesce best."""
    nest, total = _flat_nest(loop, site)
    if not nest:
        site.note(loop, "runs in one thread: its iterations are not proved independent, or not bounded")
        return (replace(loop, kind="range", body=in_order(loop.body)),)
    site.note(loop, "is spread over the GPU")
    block, thread = site.fresh("block"), site.fresh("thread")
    position = apply("add", apply("mul", block, _THREADS), thread)
    digits, body = {}, in_order(nest[-1].body)
    nest.sort(key=lambda each: _neighbours(replace(each, body=body), site))
    for each, digit in reversed(list(zip(nest, unravel(position, [each.trips for each in nest])))):
        numbered = from_zero(replace(each, body=body), site)
        digits[numbered.variable], body = digit, numbered.body
    guarded = If(apply("lt", position, total), site.substituted(body, digits), place=loop.place)
    threads = For("threads", thread, ZERO, _THREADS, 1, (guarded,), place=loop.place)
    blocks = apply("floordiv", apply("add", total, apply("sub", _THREADS, ONE)), _THREADS)
    return (For("grid", block, ZERO, blocks, 1, (threads,), place=loop.place),)


def _flat_nest(loop: For, site: Site) -> tuple[list[For], Value]:
    """The independent loops that one number can count, and how many iterations they have together."""
    nest: list[For] = []
    total = ONE
    for each in perfect_nest(loop):
        counted = site.oracle.bounds(each.trips)[0] >= 0
        more = apply("mul", total, each.trips if counted else apply("max", each.trips, ZERO))
        if not is_independent(each) or not site.has_room(each.start, each.stop, more):
            break
        nest.append(each)
        total = more
    return nest, total


def _neighbours(loop: For, site: Site) -> int:
    """How many accesses go on to the next element with each iteration. A store counts twice, since it also loads."""
    return sum(1 + len(each.writes) for each in accesses(loop.body) if stride(each, loop, site) in (1, -1))
