"""Register tiles over packed panels, for a reduction inside two loops that each have operands to themselves.

    for each tile of columns:
        for each block of rows:
            what comes before the reduction, into `sums`
            for each block of the reduction:
                copy the columns' operands side by side, into a panel that stays in the cache
                for each tile of rows: run the block in registers
            what comes after the reduction, from `sums`

A ragged tile is filled up with zeros, or repeats its last row or column, and
nothing reads those results. Each sum keeps its order.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from math import gcd, prod

from eqsat.ir.kernel import Block, Buffer, Declare, For, If, Load, LoopKind, Store, map_accesses, name_of, written
from eqsat.ir.values import ONE, TRUE, ZERO, Value, apply, const, row_major, substitute
from eqsat.loops.cpu.contraction import Contraction
from eqsat.loops.nests import nested, uses
from eqsat.loops.site import Site
from eqsat.loops.strides import stride

_STREAMS = 8  # rows that are read at once: no more than the ways of a cache, in which they may all share one set


@dataclass(frozen=True)
class Shape:
    rows: int  # of a tile
    columns: int
    height: int  # the rows of a block
    depth: int  # its iterations of the reduction
    is_packed: bool = True  # else the columns' operands are read where they lie, which needs `can_go_back`


@dataclass(frozen=True)
class _Span:
    start: Value
    stop: Value

    def pieces(self, size: int, name: str, site: Site) -> tuple[For, _Span]:
        """A loop over pieces of that size, and the current one."""
        number, length = site.fresh(name), apply("sub", self.stop, self.start)
        count = apply("floordiv", apply("add", length, const(size - 1)), const(size))
        first = apply("add", self.start, apply("mul", number, const(size)))
        return For("range", number, ZERO, count, 1, ()), _Span(
            first, apply("min", apply("add", first, const(size)), self.stop)
        )

    @property
    def last(self) -> Value:
        return apply("sub", self.stop, ONE)

    def clamped(self, position: Value) -> Value:
        return apply("min", apply("add", self.start, position), self.last)

    def of(self, loop: For) -> For:
        """The iterations of a loop that are in this span."""
        start, stop = apply("max", loop.start, self.start), apply("min", loop.stop, self.stop)
        return replace(loop, kind="range", start=start, stop=stop)

    def around(self, loop: For) -> For:
        return replace(loop, kind="range", start=self.start, stop=self.stop)


def in_panels(nest: Contraction, shape: Shape, site: Site) -> Block:
    """The rows' loop must run."""
    return _Tiler(nest, shape, site).whole()


def can_go_back(nest: Contraction, width: int, site: Site) -> bool:
    """Whether the last tile of columns can be made whole, by going back over the one before."""
    is_rectangle = not uses(nest.columns.operands, {nest.rows.variable})
    return nest.has_free_rows and is_rectangle and site.oracle.bounds(nest.columns.trips)[0] >= width


def _lane_loop(count: int, site: Site) -> For:
    return For("range", site.fresh("lane"), ZERO, const(count), 1, ())


class _Tiler:
    def __init__(self, nest: Contraction, shape: Shape, site: Site) -> None:
        self.nest, self.shape, self.site = nest, shape, site
        self.width, rows, columns = const(shape.columns), nest.rows, nest.columns
        hull = self._hull(columns, _Span(rows.start, rows.stop))
        self.column_tiles, self.columns = hull.pieces(shape.columns, name_of(columns.variable), site)
        self.row_blocks, self.rows = self._reaching().pieces(shape.height, name_of(rows.variable), site)
        self.row_tiles, self.tile = self.rows.pieces(shape.rows, name_of(rows.variable), site)
        hull = self._hull(nest.steps, self.rows)
        self.step_blocks, self.steps = hull.pieces(shape.depth, name_of(nest.steps.variable), site)
        self.kind: LoopKind = "grid" if nest.has_free_rows else "range"
        # What is left of a tile is worth vectors of our own only if its length is known.
        self.ragged: LoopKind = self.kind if site.constant(columns.trips) else "range"
        self.is_rectangle = not uses(columns.operands, {rows.variable})
        self.goes_back = can_go_back(nest, shape.columns, site)
        last = apply("sub", columns.stop, self.width)
        self.origin = apply("min", self.columns.start, last) if self.goes_back else self.columns.start  # of lane 0
        self.sums = {each: self._array(each, "sums", shape.height) for each in nest.kept}
        depth = shape.depth * prod(each.stop.data for each in nest.inner)
        # Sums that all start alike need no clearing, and if one block of steps does it they start in the registers.
        self.starts_alike = all(isinstance(each, Store) and each.value.op == "const" for each in nest.before) and (
            written(nest.before) == set(nest.kept)
        )
        is_one_block = not nest.outer and site.constant(self.step_blocks.stop) == 1
        is_level = not uses(nest.steps.operands, {rows.variable}) and nest.summed == nest.kept
        self.starts_in_registers = self.starts_alike and is_one_block and is_level
        self.packed = nest.column_loads if shape.is_packed else ()
        self.panels = {load.result: self._array(load.buffer, "panel", depth) for load in self.packed}

    def _array(self, like: Buffer, role: str, rows: int) -> Buffer:
        name = self.site.fresh(f"{name_of(like)}_{role}").data
        return Buffer(name, like.type, (const(rows * self.shape.columns),), "local")

    def _at(self, value: Value, row: Value) -> Value:
        return substitute(value, {self.nest.rows.variable: row})

    def _hull(self, loop: For, rows: _Span) -> _Span:
        """All that a loop covers in some rows. Its bounds never fall from one row to the next."""
        return _Span(self._at(loop.start, rows.start), self._at(loop.stop, rows.last))

    def _reaching(self) -> _Span:
        """The rows that have a column in the current tile. A bound that moves is the row plus something."""
        rows, columns = self.nest.rows, self.nest.columns
        start, stop = rows.start, rows.stop
        if uses([columns.stop], {rows.variable}):
            start = apply(
                "max", start, apply("add", apply("sub", self.columns.start, self._at(columns.stop, ZERO)), ONE)
            )
        if uses([columns.start], {rows.variable}):
            stop = apply("min", stop, apply("sub", self.columns.stop, self._at(columns.start, ZERO)))
        return _Span(start, stop)

    def whole(self) -> Block:
        nest = self.nest
        packing = (effect for load in self.packed for effect in self._packing(load))
        steps = (*map(Declare, self.panels.values()), *packing, *nested([self.row_tiles], self._tile()))
        block = (
            *map(Declare, self.sums.values()),
            *(() if self.starts_in_registers else self._starting()),
            *nested([*(replace(each, kind="range") for each in nest.outer), self.step_blocks], steps),
            *self._each_element(nest.after),
        )
        tiles = replace(self.column_tiles, kind="grid" if nest.is_parallel else "range", place=nest.columns.place)
        return nested([tiles, replace(self.row_blocks, kind=self.kind)], block)

    def _in(self, block: Block, arrays: dict[Buffer, Buffer], row: Value, column: Value) -> Block:
        """The block with an element of an array for each of some variables."""
        at = (row_major([row, column], [ZERO, self.width]),)
        return map_accesses(
            block,
            lambda each: replace(each, buffer=arrays[each.buffer], subscripts=at) if each.buffer in arrays else each,
        )

    def _each_element(self, block: Block) -> Block:
        rows, columns = self.nest.rows, self.nest.columns
        row, column = apply("sub", rows.variable, self.rows.start), apply("sub", columns.variable, self.origin)
        block, kind = self._in(block, self.sums, row, column), self.kind
        rows, columns = replace(self.rows.around(rows), kind=kind), replace(self.columns.of(columns), kind=self.ragged)
        if not self.is_rectangle:
            return nested([rows, columns], block)
        lanes = replace(_lane_loop(self.shape.columns, self.site), kind=kind, place=columns.place)
        whole = self.site.substituted(block, {columns.variable: apply("add", self.columns.start, lanes.variable)})
        fits = apply("le", apply("add", self.columns.start, self.width), self.columns.stop)
        return (If(fits, nested([rows, lanes], whole), nested([rows, columns], block)),)

    def _starting(self) -> Block:
        """Ragged tiles work on numbers too, and not on what may be slow to compute with."""
        row, lane = self.site.fresh("row"), _lane_loop(self.shape.columns, self.site)
        rows = For("range", row, ZERO, apply("mul", self.row_tiles.stop, const(self.shape.rows)), 1, ())
        zeros = tuple(Store(each, (), const(0, each.type)) for each in self.sums)
        first, then = (self.nest.before, ()) if self.starts_alike else (zeros, self._each_element(self.nest.before))
        return nested([rows, lane], self._in(first, self.sums, row, lane.variable)) + then

    def _in_panel(self, column: Value) -> tuple[Value]:
        nest = self.nest
        step = apply("sub", nest.steps.variable, self.steps.start)
        subscripts = [step, *(each.variable for each in nest.inner), column]
        return (row_major(subscripts, [ZERO, *(each.stop for each in nest.inner), self.width]),)

    def _packing(self, load: Load) -> Block:
        """Columns that lie side by side are copied a row at a time, and others a few columns at a time."""
        nest, site, start, panel = self.nest, self.site, self.origin, self.panels[load.result]
        steps = [self.steps.around(nest.steps), *(replace(each, kind="range") for each in nest.inner)]

        def copy(lanes: For, position: Value, column: Value) -> Block:
            both = load, Store(panel, self._in_panel(position), load.result)
            return nested([lanes], site.substituted(both, {nest.columns.variable: column}))

        def fits(count: Value) -> Value:
            return TRUE if self.goes_back else apply("le", apply("add", start, count), self.columns.stop)

        if stride(load, nest.columns, site) == 1:
            lanes = _lane_loop(self.shape.columns, site)
            at, some = lanes.variable, replace(lanes, kind=self.ragged, stop=apply("sub", self.columns.stop, start))
            whole, part = (copy(each, at, apply("add", start, at)) for each in (lanes, some))
            zeros = nested([lanes], (Store(panel, self._in_panel(at), const(0, panel.type)),))
            return (If(fits(self.width), nested(steps, whole), nested(steps, zeros + part)),)
        # gcc takes very long to vectorize a copy of several rows of narrow elements.
        lanes = _lane_loop(gcd(_STREAMS, self.shape.columns) if load.buffer.type.bits >= 32 else 1, site)
        groups = For("range", site.fresh("group"), ZERO, const(self.shape.columns // lanes.stop.data), 1, ())
        first = apply("mul", groups.variable, lanes.stop)
        at = apply("add", first, lanes.variable)
        whole, part = (
            nested(steps, copy(lanes, at, each)) for each in (apply("add", start, at), self.columns.clamped(at))
        )
        return nested([groups], (If(fits(apply("add", first, lanes.stop)), whole, part),))

    def _tile(self) -> Block:
        """Where the rows' reductions differ in length, what they do not share is done row by row."""
        nest, site = self.nest, self.site
        row, column = _lane_loop(self.shape.rows, site), _lane_loop(self.shape.columns, site)
        in_block = apply("add", apply("sub", self.tile.start, self.rows.start), row.variable)
        registers = {each: self._array(each, "tile", self.shape.rows) for each in nest.summed}

        def in_sums(block: Block) -> Block:
            return self._in(block, self.sums, in_block, column.variable)

        def in_registers(block: Block) -> Block:
            return self._in(block, registers, row.variable, column.variable)

        loads = tuple(Load(site.fresh(name_of(each), each.type), each, ()) for each in nest.summed)
        stores = tuple(Store(load.buffer, (), load.result) for load in loads)
        packed: Block = tuple(
            Load(load.result, self.panels[load.result], self._in_panel(column.variable)) for load in self.packed
        ) or site.substituted(nest.column_loads, {nest.columns.variable: apply("add", self.origin, column.variable)})
        inner = [replace(each, kind="range") for each in nest.inner]

        def step(work: Block) -> Block:
            return (*nest.row_loads, *nested([column], (*packed, *work)))

        shared = replace(
            nest.steps,
            start=self._at(nest.steps.start, self.tile.last),
            stop=self._at(nest.steps.stop, self.tile.start),
        )
        head, tail = replace(nest.steps, stop=shared.start), replace(nest.steps, start=shared.stop)
        alone = step(in_sums(nest.work))
        block = (
            *(nested([row, self.steps.of(head), *inner], alone) if uses([head.start], {nest.rows.variable}) else ()),
            *map(Declare, registers.values()),
            *nested([row, column], in_registers(nest.before if self.starts_in_registers else in_sums(loads) + stores)),
            *nested([self.steps.of(shared), *inner, row], step(in_registers(nest.work))),
            *nested([row, column], in_registers(loads) + in_sums(stores)),
            *(nested([row, self.steps.of(tail), *inner], alone) if uses([tail.stop], {nest.rows.variable}) else ()),
        )
        return site.substituted(block, {nest.rows.variable: self.tile.clamped(row.variable)})
