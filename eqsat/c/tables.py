"""Arrays of pointers to rows, as in `float **a`.

The kernel takes the rows for one array with a pitch. So it runs only once the pointers are found to be evenly spaced,
and that must be found without reading past either end of the table.
"""

from __future__ import annotations

from dataclasses import dataclass

from eqsat.c.bounds import Bounds, Spot
from eqsat.c.storage import RowUse, Table
from eqsat.c.syntax import Unreadable
from eqsat.ir.kernel import Effect, For
from eqsat.ir.polynomials import Polynomial, extreme
from eqsat.ir.values import Value


@dataclass(frozen=True)
class Rows:
    """The part of a table that the code may use."""

    table: Table
    first: Value
    last: Value


def used_rows(places: list[tuple[Effect, Spot]]) -> list[Rows]:
    outside = {id(effect): spot for effect, spot in places}
    uses = [(effect, spot) for effect, spot in places if isinstance(effect, RowUse)]
    tables = dict.fromkeys(use.site for use, _ in uses if isinstance(use.site, Table))
    return [_rows(table, [each for each in uses if each[0].site is table], outside) for table in tables]


def _rows(table: Table, uses: list[tuple[RowUse, Spot]], outside: dict[int, Spot]) -> Rows:
    entry, reached, possible = uses[0][1].entry, list[Bounds](), list[Bounds]()
    refusal = Unreadable(f"which rows of {table.pointers.text} it uses cannot be told beforehand", uses[0][0].place)
    for use, around in uses:
        spot, row = around.of(use)
        if (ends := spot.bounds(row)) is None:
            raise refusal
        is_reached = _reaches_its_ends(row, spot, outside) and entry.demand(ends[1] - ends[0])
        (reached if is_reached else possible).append(ends)
    if not reached:
        raise refusal
    # All that lies between the table's start and a pointer that the code reads is there to be read.
    low = extreme("min", Polynomial(), *(first for first, _ in reached))
    high = extreme("max", *(last for _, last in reached))
    if not all(entry.demand(first - low, high - last) for first, last in possible):
        raise refusal
    return Rows(table, extreme("min", *(first for first, _ in (*reached, *possible))).value, high.value)


def _reaches_its_ends(row: Polynomial, spot: Spot, outside: dict[int, Spot]) -> bool:
    moving = row.part(spot.moves).terms
    loops = {loop.variable: loop for loop in spot.path if isinstance(loop, For) and abs(loop.step) == 1}
    if spot.is_guarded or not all(len(monomial) == 1 and monomial[0] in loops for monomial in moving):
        return False
    for loop in spot.path:
        assert isinstance(loop, For)
        room = (Polynomial.of(loop.stop) - Polynomial.of(loop.start)) * (1 if loop.step > 0 else -1) - 1
        is_triangle = list(moving) == [(loop.variable,)] and not all(map(spot.moves, loop.operands))
        is_fixed = not any(map(spot.moves, room.atoms))
        if not (is_triangle or outside[id(loop)].holds(room) or (is_fixed and spot.entry.demand(room))):
            return False
    return True
