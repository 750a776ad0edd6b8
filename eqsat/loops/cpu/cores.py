"""Brings independent loops to where the language lets them be `grid` loops: outside all else, and perfectly nested."""

from dataclasses import replace

from eqsat.ir.kernel import Assume, Block, Effect, For, If, Kernel
from eqsat.ir.oracle import Oracle
from eqsat.ir.values import TRUE, ZERO, Value, all_of, apply
from eqsat.loops.nests import is_independent, loops_in
from eqsat.loops.ranges import from_zero, settle_kinds
from eqsat.loops.site import Site, run_on_body

_MOST_LEVELS = 3  # of `grid` loops


def on_all_cores(kernel: Kernel, oracle: Oracle) -> Kernel:
    changed = run_on_body(kernel, lambda body, site: _exposed(body, TRUE, site), Site.of(kernel, oracle))
    return settle_kinds(changed, parallel=True)


def _exposed(block: Block, condition: Value, site: Site) -> Block:
    """What the block does if the condition holds. A loop under a test becomes one that otherwise has no iterations."""
    result: list[Effect] = []
    for effect in block:
        if isinstance(effect, Assume):
            site = site.given(effect.condition)
        if isinstance(effect, If) and _is_just_loops((effect,)) and _has_heavy_loop((effect,)):
            for arm, holds in effect.arms:
                result += _exposed(arm, all_of([condition, holds]), site.given(holds))
        elif isinstance(effect, For) and _has_heavy_loop((effect,)) and site.has_room(*effect.operands):
            result += (_only_if(each, condition) for each in _perfect(effect, _MOST_LEVELS, site))
        else:
            result.append(effect if condition is TRUE else If(condition, (effect,), place=effect.place))
    return tuple(result)


def _is_just_loops(block: Block) -> bool:
    return all(
        isinstance(each, For) or (isinstance(each, If) and _is_just_loops(each.body + each.otherwise)) for each in block
    )


def _has_heavy_loop(block: Block) -> bool:
    """One that is independent, has loops in it, and stands in nothing but branches."""
    return any(
        is_independent(each) and bool(loops_in(each.body))
        if isinstance(each, For)
        else isinstance(each, If) and _has_heavy_loop(each.body + each.otherwise)
        for each in block
    )


def _only_if(loop: For, condition: Value) -> For:
    if condition is TRUE:
        return loop
    known = Assume(all_of([condition, loop.facts]))
    return replace(loop, stop=apply("select", condition, loop.stop, ZERO), body=(known, *loop.body))


def _perfect(loop: For, levels: int, site: Site) -> list[For]:
    """A copy of the loop for each piece that tiling made of the one inside, so that one iteration can use all cores."""
    loop = from_zero(loop, site)
    here, inner = site.inside(loop), [each for each in loop.body if isinstance(each, For)]
    is_one_loop = len(inner) == len(loop.body) and len({each.place for each in inner}) == 1
    if (
        levels == 1
        or not is_one_loop
        or not all(_has_heavy_loop((each,)) and here.has_room(*each.operands) for each in inner)
    ):
        return [loop]
    return [replace(loop, body=(piece,)) for each in inner for piece in _perfect(each, levels - 1, here)]
