"""How many cycles a core takes over some loops. It chooses among shapes, and never decides what is legal.

An iteration takes as long as the slowest of its arithmetic, its accesses, and the path from the iteration before.
The figures are those of recent x86 and Arm cores, which agree to within the margin that a change must win by.
"""

from collections.abc import Iterator
from math import prod

from eqsat.ir.kernel import Access, Block, Effect, For, If, Load, Store, declared, read, written
from eqsat.ir.ops import DIVISIONS, LIBRARY
from eqsat.ir.types import INDEX
from eqsat.ir.values import TRUE, Value, postorder
from eqsat.loops.independence import carried
from eqsat.loops.nests import accesses, is_independent, is_lane_loop, loops_in, uses
from eqsat.loops.site import Site
from eqsat.loops.strides import stride

MARGIN = 1.25  # how much faster a new shape must look, since the model is no closer than that
TIE = 1.05  # shapes that are this close are as good as one another
LARGE = 512  # the guess at a run-time size: the loops that matter are long, and short ones lose little
_AWKWARD = (20, 150)  # run-time sizes at which a shape must do well: a short row, and a long one, neither whole vectors

MOST_SIZE = 600  # of a nest that is copied
VECTORS = 4  # side by side in a tile: enough to hide most of a sum's latency, and few enough for short rows
MOST_UNROLLED = 6  # the rows of a tile, or the side of a window
OPERATION = 0.25  # two vector units, each of which multiplies and adds at once
LOAD, STORE = 0.5, 1.0
_GATHER = 0.25  # more for each element that is moved into a lane or out of one
NEW_LINE = 3.0  # for a line that is not next to the last, and so comes from a farther cache
_DIVISION, _CALL = 5.0, 20.0
_LOOP = 8.0  # to start and to end one, whose last branch is often mispredicted
SUM_LATENCY = 3.0  # of a float operation
_DIVISION_LATENCY = 14.0


def with_large_sizes(site: Site) -> Site:
    return site.with_usual_size(LARGE)


def gains(old: Block, new: list[Block], site: Site) -> list[float]:
    """How many times faster each new shape is: the harmonic mean over some sizes, so that a cliff at one counts."""
    is_fixed = all(each.start.op == each.stop.op == "const" for each in loops_in(old))
    sites = [site.with_usual_size(size) for size in _AWKWARD[is_fixed:]] if new else []
    before = [max(cycles(old, each), 1) for each in sites]
    return [len(sites) / sum(max(cycles(block, each), 1) / was for each, was in zip(sites, before)) for block in new]


def lanes(block: Block, site: Site) -> int:
    """How many iterations a vector holds."""
    types = [each.buffer.type for each in accesses(block) if each.buffer.type is not INDEX]
    return min(map(site.machine.lanes, types), default=site.machine.lanes(INDEX))


def cycles(block: Block, site: Site, around: For | None = None) -> float:
    """`around` is the nearest loop outside that is not over lanes."""
    total = 0.0
    for effect in block:
        if isinstance(effect, For):
            total += _loop(effect, site, around)
        elif isinstance(effect, If) and site.usual(effect.condition) is not None:
            total += cycles(effect.body if site.usual(effect.condition) else effect.otherwise, site, around)
        elif effect.blocks:
            total += max(cycles(inner, site, around) for inner in effect.blocks)
        elif isinstance(effect, Access) and effect.subscripts:
            total += STORE if effect.writes else LOAD
    return total


def _loop(loop: For, site: Site, around: For | None) -> float:
    trips = site.usual(loop.trips)
    trips = site.usual_size if trips is None else max(trips, 0)
    if not trips:
        return 0
    is_unrolled = is_lane_loop(loop)
    around = around if is_unrolled else loop
    if loops_in(loop.body):
        each = cycles(loop.body, site.guessing(loop), around)
        if _is_written_out(loop.body) and (is_unrolled or is_independent(loop)):
            each = min(each, _throughput(loop, trips, site, around))
    else:
        each = _throughput(loop, trips, site, around)
    if is_unrolled or 0 < _constant_trips(loop) <= MOST_UNROLLED:  # so short a chain overlaps with the next
        return trips * each
    return trips * max(each, latency(loop, site)) + _LOOP


def _is_written_out(block: Block) -> bool:
    """Whether all its loops are short enough to be unrolled."""
    return all(0 < _constant_trips(loop) <= MOST_UNROLLED for loop in loops_in(block))


def _constant_trips(loop: For) -> int:
    is_constant = loop.start.op == loop.stop.op == "const"
    return len(range(loop.start.data, loop.stop.data, loop.step)[: MOST_UNROLLED + 1]) if is_constant else 0


def _copies(block: Block, around: tuple[For, ...] = ()) -> Iterator[tuple[Effect, int]]:
    """Each effect, with how often unrolling writes it out. Copies of a load from one place are one."""
    for effect in block:
        is_shared = isinstance(effect, Load) and effect.subscripts
        moving = [each for each in around if not is_shared or uses(effect.operands, {each.variable})]
        yield effect, prod(map(_constant_trips, moving))
        for inner in effect.blocks:
            yield from _copies(inner, (*around, effect) if isinstance(effect, For) else around)


def is_vectorized(loop: For, site: Site) -> bool:
    """Of an innermost loop. Compilers reorder a reduction of integers, which is exact."""
    if is_independent(loop):
        return True
    totals = {each for each in written(loop.body) & read(loop.body) if not each.shape and each.type.is_integer}
    return not carried(loop, site, totals)


def _throughput(loop: For, trips: int, site: Site, around: For | None) -> float:
    width = lanes(loop.body, site) if is_vectorized(loop, site) else 1
    share = _instructions(trips, width, is_lane_loop(loop)) / trips  # of one, for each iteration
    effects = list(_copies(loop.body))
    counts = {value: n for each, n in sorted(effects, key=lambda pair: pair[1]) for value in postorder(each.operands)}
    arithmetic = 0.0
    for value, count in counts.items():
        if value.op in LIBRARY:
            arithmetic += _CALL * count
        elif value.op in ("div", "sqrt"):
            arithmetic += _DIVISION * share * (2 if width > 1 else 1) * count
        elif value.args and value.args[-1].type is not INDEX:
            arithmetic += (_DIVISION if value.op in DIVISIONS else OPERATION * share) * count
    memory = 0.0
    for access, count in effects:
        if isinstance(access, Access) and access.subscripts:
            is_register = access.buffer.space == "local" and is_lane_loop(loop)
            if not (is_register and around and not uses(access.subscripts, {around.variable})):
                memory += _access(access, loop, trips, share, site, around) * count
    return max(arithmetic, memory)


def _instructions(trips: int, width: int, are_lanes: bool) -> int:
    """What is left over takes ever narrower vectors if it is lanes. A compiler tries one of half the width."""
    whole, rest = divmod(trips, width)
    if are_lanes:
        return whole + (rest // 4).bit_count() + rest % 4
    return whole + sum(divmod(rest, max(1, width // 2)))


def _access(access: Access, loop: For, trips: int, share: float, site: Site, around: For | None) -> float:
    step, each = stride(access, loop, site), STORE if access.writes else LOAD
    is_masked = isinstance(access, Load) and access.guard is not TRUE and uses([access.guard], {loop.variable})
    per_line = site.machine.line_bytes * 8 // max(access.buffer.type.bits, 8)
    if step == 0:
        return each / trips
    if step is None or abs(step) * share > 1 or is_masked:
        cost = each + (_GATHER if share < 1 else 0)
        if is_lane_loop(loop) and trips > site.machine.chains:  # more rows than registers for their addresses
            cost += LOAD
    else:
        cost = each * share * abs(step)
    outer = stride(access, around, site) if around else 0
    if outer is None or abs(outer) >= per_line:
        # The lines of one row are fetched together.
        cost += NEW_LINE if step is None or abs(step) >= per_line else NEW_LINE / 2 * abs(step) / per_line
    return cost


def latency(loop: For, site: Site) -> float:
    """The longest path from what an iteration loads to what it stores for a later one to load."""
    touched = accesses(tuple(each for each in loop.body if not isinstance(each, For) or is_lane_loop(each)))
    changed, longest = written(loop.body) - declared(loop.body), 0.0
    loads = [each for each in touched if isinstance(each, Load) and each.buffer in changed]
    for store in touched:
        if isinstance(store, Store) and store.buffer in changed:
            step = stride(store, loop, site) if loads else None
            ready = {load.result: 0.0 for load in loads if _waits(load, store, step, site)}
            for value in postorder([store.value]) if ready else ():
                if waits := [ready[arg] for arg in value.args if arg in ready]:
                    ready[value] = max(waits) + _delay(value)
            longest = max(longest, ready.get(store.value, 0))
    return longest


def _waits(load: Load, store: Store, step: int | None, site: Site) -> bool:
    """Whether the next iteration loads what is stored, which a compiler then hands on in a register.

    Variables may hand a value round among themselves. A sum of integers holds nothing up, since it may be reordered.
    """
    if not load.subscripts and not store.subscripts:
        return load.buffer.type.is_float
    if load.buffer != store.buffer or step is None:
        return False
    gap = site.polynomial(store.offset) - site.polynomial(load.offset) - step
    return not gap.terms and (step != 0 or load.buffer.type.is_float)


def _delay(value: Value) -> float:
    if value.op in LIBRARY:
        return 2 * _CALL
    if value.op in ("div", "sqrt", *DIVISIONS):
        return _DIVISION_LATENCY
    return SUM_LATENCY if value.type.is_float else 1
