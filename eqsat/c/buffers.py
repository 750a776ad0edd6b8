"""Gives a kernel's buffers their extents and subscripts, and finds which of their elements it may touch."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, replace

from eqsat.c.bounds import Bounds, Spot
from eqsat.c.entry import FAR
from eqsat.c.shapes import Shape, recover
from eqsat.c.storage import Base, Storage
from eqsat.c.syntax import Array
from eqsat.ir.kernel import Access, Block, Buffer, Declare, Effect, For, Store
from eqsat.ir.polynomials import Polynomial, extreme, nonnegative
from eqsat.ir.values import Value, const, var, variables


@dataclass(frozen=True)
class Layout:
    base: Base
    flat: Buffer  # as it was read
    buffer: Buffer
    accesses: tuple[tuple[Access, Spot], ...]
    subscripts: tuple[tuple[Value, ...], ...]
    shift: Polynomial  # from the base to the buffer's first element
    reach: Bounds | None  # of the flat offsets

    @property
    def is_written(self) -> bool:
        return any(isinstance(access, Store) for access, _ in self.accesses)


def lay_out(places: list[tuple[Effect, Spot]], storage: Storage) -> list[Layout]:
    accesses: dict[Buffer, list[tuple[Access, Spot]]] = defaultdict(list)
    for effect, spot in places:
        if isinstance(effect, Access):
            accesses[effect.buffer].append((effect, spot))
    sizes = set(variables(*(value for effect, _ in places if isinstance(effect, For) for value in effect.operands)))
    return [
        _layout(base, flat, accesses[flat], sizes, storage)
        for base in storage.bases.values()
        for flat in base.buffers.values()
        if flat in accesses
    ]


def reshaped(block: Block, layouts: list[Layout]) -> Block:
    buffers = {layout.flat: layout.buffer for layout in layouts}
    subscripts = {id(access): new for each in layouts for (access, _), new in zip(each.accesses, each.subscripts)}

    def rewrite(block: Block) -> Block:
        return tuple(map(changed, block))

    def changed(effect: Effect) -> Effect:
        if isinstance(effect, Access) and id(effect) in subscripts:
            return replace(effect, buffer=buffers[effect.buffer], subscripts=subscripts[id(effect)])
        if isinstance(effect, Declare):
            return replace(effect, buffer=buffers.get(effect.buffer, effect.buffer))
        return effect.map_blocks(rewrite)

    return rewrite(block)


def _layout(
    base: Base, flat: Buffer, accesses: list[tuple[Access, Spot]], sizes: set[Value], storage: Storage
) -> Layout:
    places, offsets = [spot for _, spot in accesses], [Polynomial.of(access.subscripts[0]) for access, _ in accesses]
    is_written = any(isinstance(access, Store) for access, _ in accesses)
    shift = Polynomial() if base.kind == "local" else _shift(places, offsets, sizes)
    for offset in offsets:
        for atom in offset.part(places[0].moves).atoms:
            if atom.op == "var" and not places[0].moves(atom):
                places[0].entry.demand(Polynomial.of(atom))
    shape = recover(places, [offset - shift for offset in offsets], _declared_pitches(base), is_written=is_written)
    if base.kind == "local":
        return _local(base, flat, accesses, shape)
    rows = [subscripts[0] for subscripts in shape.subscripts]
    ends = [spot.bounds(row) for spot, row in zip(places, rows)]
    starts_at_zero = (base.length and not shift.terms) or all(
        spot.holds(row) or (end and spot.entry.holds(end[0])) for spot, row, end in zip(places, rows, ends)
    )
    origin = Polynomial() if starts_at_zero else _unknown(f"{flat.name} origin", storage)
    if not starts_at_zero:
        places[0].entry.known += nonnegative(origin), nonnegative(-origin + FAR)
    reach = _reach(places, shape, ends)
    count, rest = (reach[1] + 1).divided(shape.row) if reach else (Polynomial(), Polynomial.of(1))
    # An extent says that all its elements exist, so the code must be sure to touch the last of them.
    is_plain = all(not spot.is_guarded and _is_affine(spot, offset) for spot, offset in zip(places, offsets))
    is_table = any(table.rows is base for table in storage.tables.values())
    if base.length and shape.row.constant and base.length % shape.row.constant == 0 and not (shift + origin).terms:
        extent = Polynomial.of(base.length // shape.row.constant)
    elif starts_at_zero and is_plain and not is_table and not rest.terms and places[0].entry.holds(count):
        extent = count
    else:
        extent = _unknown(f"{flat.name} size", storage)
        storage.unknown_sizes.append(extent.value)
    buffer = replace(flat, shape=tuple(each.value for each in (extent, *shape.pitches)))
    subscripts = tuple(((row + origin).value, *(each.value for each in rest)) for row, *rest in shape.subscripts)
    return Layout(
        base, flat, buffer, tuple(accesses), subscripts, shift, reach and (reach[0] + shift, reach[1] + shift)
    )


def _is_affine(spot: Spot, offset: Polynomial) -> bool:
    return all(atom.op == "var" for atom in offset.atoms if spot.moves(atom))


def _unknown(name: str, storage: Storage) -> Polynomial:
    """A parameter of which the optimizer knows nothing.

    No code depends on a size. An origin of 0 gives the same addresses as any other does with an earlier pointer.
    """
    return Polynomial.of(var(storage.name("0", wanted=name)))


def _local(base: Base, flat: Buffer, accesses: list[tuple[Access, Spot]], shape: Shape) -> Layout:
    row, buffer, subscripts = shape.row, flat, tuple(access.subscripts for access, _ in accesses)
    if row.constant and flat.shape[0].data % row.constant == 0:
        extents = const(flat.shape[0].data // row.constant), *(pitch.value for pitch in shape.pitches)
        buffer = replace(flat, shape=extents)
        subscripts = tuple(tuple(each.value for each in found) for found in shape.subscripts)
    return Layout(base, flat, buffer, tuple(accesses), subscripts, Polynomial(), None)


def _declared_pitches(base: Base) -> list[int]:
    """There are none if a length varies, since the offsets then show the pitches."""
    pitches, type_ = [], base.target
    while isinstance(type_, Array):
        if not isinstance(type_.length, int) or not type_.length:
            return []
        pitches.append(type_.length)
        type_ = type_.element
    return pitches


def _shift(places: list[Spot], offsets: list[Polynomial], sizes: set[Value]) -> Polynomial:
    """What all the offsets start with, as in `a[first + i * n + j]`, and no size, pitch or mask explains."""
    spot = places[0]
    masks = [fact.value for place in places for fact in place.facts if any(map(spot.moves, fact.atoms))]
    explained = sizes | set(variables(*masks, *(offset.part(spot.moves).value for offset in offsets)))
    return Polynomial(
        (monomial, factor)
        for monomial, factor in offsets[0].terms.items()
        if all(atom.op == "var" and not spot.moves(atom) for atom in monomial) and not explained.issuperset(monomial)
        if all(offset.terms.get(monomial) == factor for offset in offsets)
    )


def _reach(places: list[Spot], shape: Shape, ends: list[Bounds | None]) -> Bounds | None:
    lows, highs = [], []
    for spot, (_, *columns), end in zip(places, shape.subscripts, ends):
        if end is None:
            return None
        low, high = end
        for column, pitch in zip(columns, shape.pitches):
            first, last = spot.bounds(column) or (Polynomial(), pitch - 1)
            low, high = low * pitch + first, high * pitch + last
        lows.append(low)
        highs.append(high)
    return extreme("min", *lows), extreme("max", *highs)
