"""Unroll and jam: a few iterations of a loop go side by side, as lanes, through the loops in its body.

This one move is interchange where the lanes are next to each other in memory, hides latency where they are not, and is
a wavefront where each lane must run a little behind the last. The loop need not be independent: lanes enter an inner
loop only where no conflict would change its order.
"""

from dataclasses import replace

from eqsat.ir.exits import early_exit
from eqsat.ir.kernel import Block, Declare, Effect, For, If, Load, declared, name_of, walk
from eqsat.ir.values import ZERO, Value, all_of, apply, const, negation, substitute
from eqsat.loops.cpu.model import MARGIN, cycles
from eqsat.loops.cpu.promote import promoted
from eqsat.loops.dependence import follows, obstacle, precedes
from eqsat.loops.jam import jammed
from eqsat.loops.nests import defined, is_independent, loops_in, nested, uses
from eqsat.loops.ranges import in_order
from eqsat.loops.site import Site

_FEWEST_TRIPS = 8  # a shorter loop is unrolled, or a core runs several of it at once anyway
_SKEWS = (1, 2, 3)  # how far a lane may lag. A stencil that reads the diagonal of the row before needs 2


def interleaved(loop: For, width: int, site: Site) -> tuple[For, For] | None:
    """A loop over tiles of that many iterations, and one over those that are left. The step must be 1."""
    number, lane = site.fresh(name_of(loop.variable)), site.fresh("lane")
    count = apply("max", apply("floordiv", loop.trips, const(width)), ZERO)
    tiles = replace(loop, variable=number, start=ZERO, stop=count, body=())
    first = apply("add", loop.start, apply("mul", number, const(width)))
    body = site.substituted(loop.body, {loop.variable: apply("add", first, lane)})
    here = site.inside(tiles).given(apply("le", apply("add", first, const(width)), loop.stop))
    lanes = _Lanes(For("range", lane, ZERO, const(width), 1, ()), body, is_independent(loop))
    body = lanes.prepared(body, here)
    lanes.varying |= _loaded(body)
    entered = lanes.legal(body, here)
    if not entered:
        return None
    body = jammed(body, lane, const(width), width, lambda each: each.variable in entered, branches=is_independent(loop))
    if not is_independent(loop):  # a loop that the lanes entered may now carry what goes from one lane to the next
        body = in_order(body)
    rest = replace(loop, start=apply("add", loop.start, apply("mul", count, const(width))))
    return replace(tiles, body=body), rest


def aligned(loop: For, lanes: For, site: Site) -> tuple[Block, For, Block] | None:
    """A loop whose bounds move with the lane, as each lane's own start, what all share, and each one's own end.

    What they share has a new variable. Lanes know a loop by that, and the pieces of a distributed loop all have one.
    """
    variable = site.fresh(name_of(loop.variable))
    common = replace(loop, variable=variable, body=site.substituted(loop.body, {loop.variable: variable}))
    if not uses(loop.operands, {lanes.variable}):
        return (), common, ()
    if loop.step != 1 or not site.has_room(loop.start, loop.stop):
        return None
    ends = []
    for bound, sign in ((loop.start, 1), (loop.stop, -1)):
        linear = site.linear(bound, lanes.variable)
        if linear is None or linear.slope.op != "const":
            return None
        at = const(lanes.stop.data - 1) if linear.slope.data * sign > 0 else ZERO
        ends.append(substitute(bound, {lanes.variable: at}))
    start, stop = ends
    head = replace(loop, stop=apply("min", start, loop.stop))
    tail = replace(loop, start=apply("max", start, stop))
    common = replace(common, start=start, stop=stop)
    return () if start is loop.start else (head,), common, () if stop is loop.stop else (tail,)


def _loaded(block: Block) -> set[Value]:
    return defined(block) - {each.variable for each in loops_in(block)}


class _Lanes:
    def __init__(self, loop: For, body: Block, independent: bool) -> None:
        self.loop, self.independent = loop, independent
        self.private, self.varying = declared(body), _loaded(body)
        self.wanted: set[Value] = set()  # the variables of the innermost loops that gain from the lanes

    def prepared(self, block: Block, site: Site) -> Block:
        """The same iterations in the same order, with the loops that gain made ready for the lanes to enter."""
        result: list[Effect] = []
        for effect in block:
            if isinstance(effect, For):
                result += self._ready(effect, site) or (effect,)
            elif isinstance(effect, If) and self._is_uniform(effect):
                result.append(effect.map_blocks(lambda inner: self.prepared(inner, site)))
            else:
                result.append(effect)
        return tuple(result)

    def _is_uniform(self, effect: Effect) -> bool:
        return not uses(effect.operands, {self.loop.variable, *self.varying})

    def _ready(self, loop: For, site: Site) -> Block | None:
        if uses(loop.operands, self.varying) or early_exit(loop):
            return None
        inner = loop if self._can_enter(loop, site) else self._wavefront(loop, site)
        pieces = inner and aligned(inner, self.loop, site.inside(self.loop))
        if not pieces:
            return None
        head, common, tail = pieces
        if loops_in(common.body):
            body = self.prepared(common.body, site.inside(common))
            return (
                None
                if body == common.body and not self._is_wanted(body)
                else (*head, replace(common, body=body), *tail)
            )
        here = site.given(common.runs)
        if here.usual_trips(common) < _FEWEST_TRIPS or self._is_masked(common):
            return None
        kept = promoted(common, here.inside(self.loop))
        whole = (*map(Declare, self.private - declared(kept)), *kept)
        width = self.loop.stop
        side_by_side = jammed(whole, self.loop.variable, width, width.data, lambda _: True)
        if cycles(side_by_side, here) * MARGIN >= width.data * cycles(kept, here.inside(self.loop)):
            return None
        self.wanted.add(common.variable)
        self.private |= declared(kept)
        return (*head, *(kept if len(kept) == 1 else (If(common.runs, kept),)), *tail)

    def _is_masked(self, loop: For) -> bool:
        """Whether each lane would test for a border, and so branch on its own."""
        tests = [each.condition for each in walk(loop.body) if isinstance(each, If)]
        tests += [each.guard for each in walk(loop.body) if isinstance(each, Load)]
        return uses(tests, {self.loop.variable})

    def _is_wanted(self, block: Block) -> bool:
        return any(each.variable in self.wanted for each in loops_in(block))

    def _wavefront(self, loop: For, site: Site) -> For | None:
        """The loop with each lane so far behind the last that none waits for another."""
        if loop.step != 1 or loops_in(loop.body) or not site.has_room(*loop.operands):
            return None
        for skew in _SKEWS:
            inner = self._skewed(loop, skew, site)
            order = all_of([precedes([self.loop]), negation(precedes([inner]))])
            if self._can_swap((inner,), (inner,), order, site):
                return inner
        return None

    def _skewed(self, loop: For, skew: int, site: Site) -> For:
        lag, variable = apply("mul", self.loop.variable, const(skew)), site.fresh(name_of(loop.variable))
        body = site.substituted(loop.body, {loop.variable: apply("sub", variable, lag)})
        start, stop = (apply("add", bound, lag) for bound in loop.operands)
        return replace(loop, variable=variable, start=start, stop=stop, body=body)

    def _can_enter(self, loop: For, site: Site) -> bool:
        return self._can_swap((loop,), (loop,), all_of([precedes([self.loop]), follows([loop])]), site)

    def _can_swap(self, first: Block, second: Block, order: Value, site: Site) -> bool:
        blocks = nested([self.loop], first), nested([self.loop], second)
        return self.independent or not obstacle(*blocks, order, site, private=self.private, varying=self.varying)

    def legal(self, block: Block, site: Site) -> set[Value]:
        """The loops to enter: all lanes finish what is before one first, and start what is after it last."""
        entered: set[Value] = set()
        for position, effect in enumerate(block):
            if not self._is_wanted((effect,)) or not isinstance(effect, For | If) or not self._is_uniform(effect):
                continue
            order = precedes([self.loop])
            if not all(self._can_swap(block[at:], block[:at], order, site) for at in (position, position + 1)):
                continue
            if isinstance(effect, If):
                for inner, condition in effect.arms:
                    entered |= self.legal(inner, site.given(condition))
            elif self._can_enter(effect, site):
                inside = self.legal(effect.body, site.inside(effect))
                if inside or effect.variable in self.wanted:
                    entered |= {effect.variable, *inside}
        return entered
