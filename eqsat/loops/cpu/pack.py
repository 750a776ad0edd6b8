"""Chooses which nests run in register tiles over packed panels, and the shape of the tiles."""

from dataclasses import replace
from itertools import islice, takewhile
from math import ceil, prod

from eqsat.ir.kernel import Block, For, If
from eqsat.ir.values import TRUE, apply, const
from eqsat.loops.cpu import model
from eqsat.loops.cpu.boxes import Box, coalesced, evenly, iterations, loads_around
from eqsat.loops.cpu.contraction import Contraction, contractions, legal
from eqsat.loops.cpu.model import LOAD, MARGIN, MOST_SIZE, OPERATION, STORE, VECTORS
from eqsat.loops.cpu.panels import Shape, can_go_back, in_panels
from eqsat.loops.fission import Nest, perfect_nests
from eqsat.loops.nests import accesses, defined, is_counted, is_independent, loops_in, nested, size, uses, values_in
from eqsat.loops.site import Site, rewrite
from eqsat.loops.strides import stride

_MOST_NESTS = 24  # that are tried under one loop
_MOST_ROWS = 8  # of a tile: each needs a general register for its address
_FEW_TILES, _LEAST_BLOCK = 2, 256  # cores then share the rows too, in blocks that still pay for a copy each
_MOST_LOOSE = 256  # rows that the second cache still holds when they are a page apart
_MOST_CACHE = 2 << 20  # a larger one is shared with other cores


def pack(loop: For, site: Site) -> Block | None:
    if not loops_in(loop.body) or size(loop.body) > MOST_SIZE:
        return None
    large = model.with_large_sizes(site)
    for nest in islice(perfect_nests(Nest((), [loop], loop.body, ()), site), _MOST_NESTS):
        forms = [(form, each) for form in _forms(nest, site) for each in contractions(form.loops, form.body, site)]
        plans = [(*_best_shape(each, large), form, each) for form, each in forms]
        for cost, shape, form, found in sorted(plans, key=lambda plan: plan[0]):
            if cost * MARGIN < _without_panels(found, large) and (checked := legal(found, form.loops, site)):
                shape = _unpacked(checked, shape, site) or shape
                source = " over a packed copy" if shape.is_packed else ""
                site.note(found.columns, f"runs in register tiles of {shape.rows} by {shape.columns}{source}")
                tiled = _tiled(checked, shape, form, site)
                return (*rewrite(nest.before, site, pack), *tiled, *rewrite(nest.after, site, pack))
    return None


def _forms(nest: Nest, site: Site) -> list[Nest]:
    """The loops of a box that move the same operands may run as one, which is longer."""
    boxes = [Box(nest.loops, nest.body)]
    loads = [load for load, around in loads_around(nest.body) if around]
    if all(is_independent(each) and is_counted(each) for each in nest.loops):
        groups: dict[tuple[bool, ...], list[For]] = {}
        for loop in nest.loops:
            groups.setdefault(tuple(uses(load.operands, {loop.variable}) for load in loads), []).append(loop)
        for group in [group for moved, group in groups.items() if group[1:] and any(moved) and not all(moved)][:2]:
            boxes += [coalesced(box, group, site) for box in boxes]
    return [nest._replace(loops=box.loops, body=box.body) for box in boxes]


def _tiled(found: Contraction, shape: Shape, nest: Nest, site: Site) -> Block:
    """With fewer rows than half a tile, the copy would cost more than it saves."""
    here = _inside(found.around, site)
    fewest = max(2, shape.rows // 2)
    enough = apply("le", const(fewest), found.rows.trips)
    # A loop that has moved out past one that is not independent need not be so any longer.
    is_free = all(map(is_independent, nest.loops[: len(found.around) + 2]))
    unmoved = list(takewhile(lambda pair: pair[0].variable is pair[1].variable, zip(nest.loops, found.around)))
    moved = [each if is_free else replace(each, kind="range") for each in found.around[len(unmoved) :]]
    around = [each for each, _ in unmoved] + moved
    tiles = nested(around, in_panels(found, shape, here))
    if uses([enough], {each.variable for each in around}):
        return nested(around, (If(found.rows.runs, in_panels(found, shape, here)),))
    if site.oracle.holds(enough):
        return tiles
    site.note(found.rows, f"has a second version, for fewer than {fewest} iterations")
    return (If(enough, tiles, nested(nest.loops, nest.body), place=found.rows.place),)


def _inside(loops: list[For], site: Site) -> Site:
    for loop in loops:
        site = site.inside(loop)
    return site


def _sizes(nest: Contraction, site: Site) -> tuple[int, int, int]:
    """The usual rows, columns and iterations of the reduction."""
    loops, trips = [*nest.around, nest.rows, nest.columns, *nest.outer, nest.steps, *nest.inner], []
    for loop in loops:
        trips.append(site.usual_trips(loop))
        site = site.guessing(loop)
    rows, columns, *reduction = trips[len(nest.around) :]
    return rows, columns, prod(reduction)


def _operations(nest: Contraction) -> float:
    """The cycles of the arithmetic that each column needs for itself."""
    own = defined(nest.column_loads + nest.work)
    return OPERATION * sum(bool(each.args) and uses([each], own) for each in values_in(nest.work))


def _best_shape(nest: Contraction, site: Site) -> tuple[float, Shape]:
    """With its cycles for each iteration of the source."""
    machine, (rows, columns, depth) = site.machine, _sizes(nest, site)
    lanes = model.lanes(nest.column_loads + nest.work, site)
    is_ragged = site.constant(nest.columns.trips) is None
    ends = [each for each in accesses(nest.before + nest.after) if each.subscripts]
    # Ends are loops of a run-time length, which reach about a quarter of a vector's speed. A copy loads and stores.
    edges = sum(STORE / lanes * 4 if stride(each, nest.columns, site) in (0, 1) else 2 * STORE for each in ends)
    copy = sum(STORE / lanes * 2 if stride(each, nest.columns, site) == 1 else STORE for each in nest.column_loads)
    options = []
    for vectors in range(VECTORS, 0, -1):
        # Two registers are for a row's operand and a product.
        room = (machine.registers - vectors * len(nest.column_loads) - 2) // (vectors * max(1, len(nest.summed)))
        for height in range(min(room, _MOST_ROWS), 1, -1):
            width = vectors * lanes
            loads = LOAD * (vectors * len(nest.column_loads) * 2 + height * len(nest.row_loads))
            step = max(height * vectors * _operations(nest), loads, model.SUM_LATENCY + 1) + 1
            padded = columns + width / 2 if is_ragged else ceil(columns / width) * width
            tiles = ceil(rows / height) * padded / width
            cost = (tiles * step + padded * copy) / (rows * columns) + (edges + 4 * STORE / lanes) / depth
            options.append((cost, height, width))
    if not options:
        return float("inf"), Shape(0, 0, 0, 0)
    cost, height, width = min(options, key=lambda option: option[0])
    # The panels take a quarter of the second cache, and the sums an eighth, which leaves room for the rows.
    cache = min(machine.l2_bytes, _MOST_CACHE)
    inner = prod(each.stop.data for each in nest.inner)
    step_bytes = sum(each.buffer.element_bytes for each in nest.column_loads) * width * inner
    row_bytes = sum(each.element_bytes for each in nest.kept) * width
    most_rows = cache // 8 // row_bytes if columns > _FEW_TILES * width else min(cache // 8 // row_bytes, _LEAST_BLOCK)
    block = _pieces(nest.rows, most_rows, height, site)
    return cost, Shape(height, width, block, _pieces(nest.steps, cache // 4 // step_bytes, 1, site))


def _unpacked(nest: Contraction, shape: Shape, site: Site) -> Shape | None:
    """Operands that lie side by side need no copy if they are one already, or are too few rows to crowd a cache.

    A block is then one tile, whose results are used while they are at hand.
    """
    reduction = [*nest.outer, nest.steps, *nest.inner]
    is_plain = all(each.guard is TRUE and stride(each, nest.columns, site) == 1 for each in nest.column_loads)
    if not (is_plain and all(map(is_counted, reduction)) and can_go_back(nest, shape.columns, site)):
        return None
    if iterations(reduction) > _MOST_LOOSE and any(each.buffer.space != "local" for each in nest.column_loads):
        return None
    return replace(shape, is_packed=False, height=shape.rows, depth=iterations([nest.steps]))


def _pieces(loop: For, most: int, unit: int, site: Site) -> int:
    """How many of the loop's iterations go into a block: a multiple of the unit."""
    least, longest = (max(1, ceil(trips / unit)) for trips in site.oracle.bounds(loop.trips))
    most = max(1, ceil(most / unit))
    return unit * (evenly(longest, most) if least == longest else min(most, longest))


def _without_panels(nest: Contraction, site: Site) -> float:
    """The cycles for each iteration with lanes alone, which need no copy where the operands lie side by side."""
    lanes, (rows, columns, depth) = model.lanes(nest.column_loads + nest.work, site), _sizes(nest, site)
    costs = [max(_operations(nest), LOAD * len(nest.row_loads + nest.column_loads))]
    for loop, trips, loads in ((nest.columns, columns, nest.column_loads), (nest.rows, rows, nest.row_loads)):
        if all(stride(each, loop, site) in (0, 1) for each in loads):
            costs.append(max(_operations(nest), (LOAD + model.NEW_LINE / 2) * len(loads)) * ceil(trips / lanes) / trips)
    is_exact = all(each.type.is_integer for each in nest.summed)  # compilers then vectorize the sum itself
    if is_exact and all(stride(each, nest.steps, site) in (0, 1) for each in nest.row_loads + nest.column_loads):
        costs.append(_operations(nest) / lanes)
    return min(costs) + 2 * STORE / lanes / depth
