"""Joins neighbouring loops that go through the same elements, so that each is loaded and stored once."""

from dataclasses import replace

from eqsat.ir.exits import early_exit
from eqsat.ir.kernel import Block, Declare, Effect, For, Load, Store, all_operands, declared, read, spliced, written
from eqsat.ir.values import negation
from eqsat.loops.cpu.model import MARGIN, MOST_SIZE, gains
from eqsat.loops.dependence import obstacle, together
from eqsat.loops.independence import carried
from eqsat.loops.nests import defined, is_lane_loop, loops_in, size, uses
from eqsat.loops.site import Site, in_branches, placed


def fuse(block: Block, site: Site) -> Block:
    result: list[Effect] = []
    last = None  # the position of a loop that only plain effects have followed
    for effect, here in placed(block, site):
        if not isinstance(effect, For):
            result.append(in_branches(effect, here, fuse))
            last = last if isinstance(effect, Declare | Load | Store) else None
            continue
        if loops_in(effect.body):
            effect = replace(effect, body=fuse(effect.body, here.inside(effect)))
        if last is not None and (joined := _joined(tuple(result[last:]), effect, here)):
            before, loop, after = joined
            result[last:] = *before, loop, *after
            last += len(before)
        else:
            last = len(result)
            result.append(effect)
    return tuple(result)


def _joined(earlier: Block, second: For, site: Site) -> tuple[Block, For, Block] | None:
    """One loop for two, with what stood between them moved before it or after it."""
    first, *between = earlier
    assert isinstance(first, For)
    if (first.kind, first.operands, first.step) != (second.kind, second.operands, second.step):
        return None
    before, after = Block(), Block()
    for effect in between:
        if _needs((effect,), (first, *after)):
            after += (effect,)
        else:
            before += (effect,)
    body = site.substituted(second.body, {second.variable: first.variable})
    pair = first, replace(first, body=body)
    if _needs((second,), after) or not _are_alike(pair, site):
        return None
    if obstacle(pair[:1], pair[1:], negation(together([first])), site):
        return None
    notes = list[str]()
    both = replace(first, body=fuse(first.body + body, replace(site, notes=notes).inside(first)))
    (gain,) = gains(tuple(map(_touching_once, pair)), [(_touching_once(both),)], site)
    if gain < MARGIN:
        return None
    site.note(second, "is fused with the loop before it")
    return before, both, after


def _needs(later: Block, earlier: Block) -> bool:
    """Whether it may have to stay after the other."""
    touched = read(later) | written(later)
    is_ordered = touched & (written(earlier) | declared(earlier)) or written(later) & read(earlier)
    return bool(is_ordered) or uses(all_operands(later), defined(earlier))


def _are_alike(pair: tuple[For, For], site: Site) -> bool:
    """Whether they share an array, and carry nothing but variables. Other passes make more of the rest as it is."""
    ours, theirs = ({each for each in read(loop.body) | written(loop.body) if each.shape} for loop in pair)
    if ours.isdisjoint(theirs) or size(pair) > MOST_SIZE:
        return False
    if any(is_lane_loop(each) or early_exit(each) for each in loops_in(pair)):
        return False
    variables = {each for each in written(pair) if not each.shape}
    return not any(each.kind == "range" and carried(each, site, variables) for each in pair)


def _touching_once(loop: For) -> For:
    """For the model alone: a compiler keeps an element in a register from its first access to its last."""
    seen = set[object]()

    def in_register(effect: Effect) -> Block | None:
        if not isinstance(effect, Load | Store) or not effect.subscripts:
            return None
        element = effect.buffer, effect.subscripts
        if (element, type(effect)) not in seen:
            seen.update([(element, Load), (element, type(effect))])
            return None
        return () if isinstance(effect, Load) else (replace(effect, subscripts=()),)

    return replace(loop, body=spliced(loop.body, in_register))
