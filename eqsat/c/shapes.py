"""Recovers rows and columns from flat offsets.

`a[i * pitch + j]` is `a[i, j]` only if `0 <= j < pitch`, whatever the declaration of `a` says. That is proved, or
tested on entry.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import mul

from eqsat.c.bounds import Spot
from eqsat.ir.polynomials import Monomial, Polynomial

_LEAST_GUESSED_PITCH = 16  # a smaller constant is more likely a stride, whose windows may well overlap


@dataclass(frozen=True)
class Shape:
    pitches: tuple[Polynomial, ...]  # all the extents but the first
    subscripts: tuple[tuple[Polynomial, ...], ...]  # of each access

    @property
    def row(self) -> Polynomial:
        """The elements for each value of the first subscript."""
        return reduce(mul, self.pitches, Polynomial.of(1))


def recover(
    places: Sequence[Spot], offsets: Sequence[Polynomial], declared: Sequence[int], *, is_written: bool
) -> Shape:
    """Only a buffer that is written, or is `declared` to have rows, is worth a test that may fail."""
    shape, declared = Shape((), tuple((offset,) for offset in offsets)), list(declared)
    while True:
        rows = [subscripts[0] for subscripts in shape.subscripts]
        may_test = is_written and not shape.pitches
        tries = [(Polynomial.of(declared.pop()), True)] if declared else []
        tries += [(pitch, may_test and is_likely) for pitch, is_likely in _pitches(places[0], rows)]
        for pitch, is_tested in tries:
            if parts := _split(places, rows, pitch, may_test=is_tested):
                shape = Shape((pitch, *shape.pitches), tuple((*a, *b[1:]) for a, b in zip(parts, shape.subscripts)))
                break
        else:
            return shape


def _strides(spot: Spot, offset: Polynomial) -> dict[Monomial, Polynomial]:
    """What multiplies each product of the atoms that move."""
    strides: dict[Monomial, Polynomial] = defaultdict(Polynomial)
    for monomial, factor in offset.part(spot.moves).terms.items():
        fixed = tuple(atom for atom in monomial if not spot.moves(atom))
        strides[tuple(filter(spot.moves, monomial))] += Polynomial([(fixed, factor)])
    return {moving: stride if stride.leading[1] > 0 else -stride for moving, stride in strides.items()}


def _pitches(spot: Spot, rows: list[Polynomial]) -> Iterator[tuple[Polynomial, bool]]:
    """The best first, each with whether it is likely enough to be tested for."""
    strides = [pair for row in rows for pair in _strides(spot, row).items()]
    strides.sort(key=lambda pair: min(map(spot.depth, pair[0])))
    whole = dict.fromkeys(stride for _, stride in strides)
    symbolic = [stride for stride in whole if stride.constant is None]
    parts = [Polynomial([(stride.leading[0], 1)]) for stride in symbolic]
    parts += [stride.divided(Polynomial.of(math.gcd(*stride.terms.values())))[0] for stride in symbolic]

    def left_over(pitch: Polynomial) -> list[Polynomial]:
        return [rest for stride in symbolic if (rest := stride.divided(pitch)[1]).constant is None]

    ranked = sorted(dict.fromkeys(symbolic + parts), key=lambda pitch: len(left_over(pitch)))
    for position, pitch in enumerate(ranked):
        is_largest = all(len(rest.leading[0]) <= len(pitch.leading[0]) for rest in left_over(pitch))
        yield pitch, is_largest and position == 0
    if len(whole) > 1 and not symbolic:
        for pitch in sorted(whole, key=lambda stride: stride.leading[1]):
            if pitch.leading[1] >= _LEAST_GUESSED_PITCH:
                yield pitch, True


def _divided(row: Polynomial, pitch: Polynomial) -> tuple[Polynomial, Polynomial]:
    """A constant pitch leaves the least in each term, so that `221 * i - 219` in rows of 220 is `[i - 1, i + 1]`."""
    if not (size := pitch.constant):
        return row.divided(pitch)
    whole = Polynomial((monomial, (2 * factor + size - 1) // (2 * size)) for monomial, factor in row.terms.items())
    return whole, row - whole * pitch


def _split(
    places: Sequence[Spot], rows: list[Polynomial], pitch: Polynomial, *, may_test: bool
) -> list[tuple[Polynomial, Polynomial]] | None:
    entry, parts, needs = places[0].entry, [], [pitch - 1]
    for spot, row in zip(places, rows):
        whole, rest = _divided(row, pitch)
        forms = [(whole + carry, rest - pitch * carry) for carry in (0, -1, 1)]
        if proved := next((form for form in forms if spot.holds(form[1]) and spot.holds(pitch - 1 - form[1])), None):
            parts.append(proved)
            continue
        for form in forms:
            ends = spot.bounds(form[1])
            room = [ends[0], pitch - 1 - ends[1]] if ends else []
            is_open = may_test and room and (form is forms[0] or entry.holds(room[0]))  # a carry is never a guess
            if room and (entry.allows(room) if is_open else all(map(entry.holds, room))):
                parts.append(form)
                needs += room
                break
        else:
            return None
    return parts if entry.demand(*needs) else None
