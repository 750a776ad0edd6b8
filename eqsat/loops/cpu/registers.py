"""Register tiles for independent loops, straight from memory, with a last tile that overlaps the one before."""

from math import ceil
from typing import NamedTuple

from eqsat.ir.exits import early_exit
from eqsat.ir.kernel import Block, Declare, For, Load, While, declared, read, walk, written
from eqsat.ir.ops import LIBRARY
from eqsat.ir.values import Value, const
from eqsat.loops.cpu import model
from eqsat.loops.cpu.model import MOST_SIZE, MOST_UNROLLED, VECTORS
from eqsat.loops.cpu.order import TINY, holds_lanes, is_tiny, reuse, weighted_accesses
from eqsat.loops.cpu.stripmine import can_repeat, in_tiles
from eqsat.loops.jam import jammed
from eqsat.loops.nests import is_independent, is_lane_loop, loops_in, size, uses, values_in
from eqsat.loops.site import Site, within
from eqsat.loops.strides import stride

_MOST_SCRATCH = 256  # elements of each lane's own


class _Tiles(NamedTuple):
    width: int
    entered: set[Value]  # the variables of the loops that the lanes pass through together


def tile(loop: For, site: Site) -> Block | None:
    """A loop's accesses decide which kind of tile suits it, and the model how large."""
    if not is_independent(loop) or loop.step != 1 or not fits(loop, site):
        return None
    if holds_lanes(loop, site):
        return _best(loop, _lanes(loop, site), site)
    inner = [each for each in loops_in(loop.body) if is_independent(each)]
    shares = all(holds_lanes(each, site) for each in inner) and reuse(loop, inner, loop.body, site)
    chains = {each.variable for each in loop.body if isinstance(each, For) and _is_chain(each, site)}
    if not shares and not chains:
        return None
    loop, before = within(loop, site, tile), loop
    # Rows side by side would keep a compiler from vectorizing a sum of integers.
    if shares and (loop != before or any(each.type.is_float for each in written(loop.body))):
        return _best(loop, _rows(loop, site), site) or (loop,)
    return _best(loop, [_Tiles(site.machine.chains, chains)] if chains else [], site) or (loop,)


def fits(loop: For, site: Site) -> bool:
    scratch = sum(site.constant(each.buffer.size) or 0 for each in walk(loop.body) if isinstance(each, Declare))
    return size(loop.body) <= MOST_SIZE and scratch <= _MOST_SCRATCH and site.has_room(loop.start, loop.stop)


def _is_chain(loop: For, site: Site) -> bool:
    """Whether each iteration waits for a float from the last, and does little else."""
    carried = (written(loop.body) & read(loop.body)) - declared(loop.body)
    busy = is_independent(loop) or is_tiny(loop, site) or loops_in(loop.body) or _calls_library(loop.body)
    return not busy and any(buffer.type.is_float and not buffer.shape for buffer in carried)


def _calls_library(block: Block) -> bool:
    return any(value.op in LIBRARY for value in values_in(block))


def _lanes(loop: For, site: Site) -> list[_Tiles]:
    """Vectors if the busiest loads are close together, and else enough sums side by side to hide their latency."""
    trips, lanes = site.constant(loop.trips), model.lanes(loop.body, site)
    inner = [each for each in loops_in(loop.body) if not (is_independent(each) and is_tiny(each, site))]
    if site.usual_trips(loop) <= TINY or any(isinstance(each, While) for each in walk(loop.body)):
        return []
    loads = [(load, weight) for load, weight in weighted_accesses(loop.body, site) if isinstance(load, Load)]
    heaviest = max((weight for _, weight in loads), default=1)
    steps = [stride(load, loop, site) for load, weight in loads if weight == heaviest]
    # A call may yet become vector code. If it does not, it is too dear to make twice where tiles overlap.
    calls_again = _calls_library(loop.body) and (not trips or trips % lanes)
    if any(step is None or abs(step) > TINY for step in steps) or calls_again:
        chains = {each.variable for each in inner if _is_chain(each, site)}
        around = {each.variable for each in inner if any(deep.variable in chains for deep in loops_in((each,)))}
        return [_Tiles(min(site.machine.chains, trips or site.machine.chains), around)] if chains else []
    if inner and uses([load.guard for load, weight in loads if weight == heaviest], {loop.variable}):
        return []  # a border, where each lane would branch on its own
    one = min(lanes, 1 << site.usual_trips(loop).bit_length() - 1)
    if not inner:  # a compiler does as well, but for what is left over
        is_ragged = not trips or (trips % lanes and trips < lanes * lanes)
        return [_Tiles(one, set())] if is_ragged and can_repeat(loop) else []
    fewest = site.oracle.bounds(loop.trips)[0]  # a loop that is shorter than its tile has no lanes at all
    widths = [one, *range(2 * lanes, min(VECTORS * lanes, fewest) + 1, lanes)]
    widths += [trips] if trips and trips < lanes else []
    return [_Tiles(width, {each.variable for each in inner}) for width in widths]


def _rows(loop: For, site: Site) -> list[_Tiles]:
    """As many as the registers hold, beside the vectors that they share."""
    inner = loops_in(loop.body)
    vectors = ceil(
        max((each.stop.data for each in inner if is_lane_loop(each)), default=1) / model.lanes(loop.body, site)
    )
    most = min(MOST_UNROLLED, (site.machine.registers - 2) // vectors - 1)
    if not site.constant(loop.trips) and site.oracle.bounds(loop.trips)[1] < MOST_UNROLLED:  # a remainder
        return []
    return [_Tiles(rows, {each.variable for each in inner}) for rows in range(2, most + 1)]


def _best(loop: For, options: list[_Tiles], site: Site) -> Block | None:
    """Of tiles that are as good as one another, the first."""
    options = [each for each in options if each.width <= site.oracle.bounds(loop.trips)[1]]
    if not options or any(map(early_exit, loops_in(loop.body))):
        return None
    blocks = [_tiled(loop, each, site) for each in options]
    gains = model.gains((loop,), blocks, site) if blocks[1:] else [1.0]
    best = next(at for at, gain in enumerate(gains) if gain * model.TIE >= max(gains))
    site.note(loop, f"runs in tiles of {options[best].width}")
    return blocks[best]


def _tiled(loop: For, tiles: _Tiles, site: Site) -> Block:
    """A few rows that are left over cost less than a tile of them."""

    def fill(body: Block, lane: Value) -> Block:
        return jammed(body, lane, const(tiles.width), tiles.width, lambda each: each.variable in tiles.entered)

    return in_tiles(loop, tiles.width, site, fill, overlap=tiles.width > MOST_UNROLLED or holds_lanes(loop, site))
