"""The least and the greatest that a subscript can be, in terms of what is known outside the loops around it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

from eqsat.c.entry import Entry
from eqsat.c.exact import Require, margins
from eqsat.ir.kernel import Block, Effect, For, If, Load, While
from eqsat.ir.polynomials import Polynomial, extreme, nonnegative, quotient
from eqsat.ir.types import INDEX
from eqsat.ir.values import TRUE, Value, apply, negation, variables
from eqsat.saturate.analysis.oracle import RangeOracle

_MOST_STEPS = 400  # for one bound: each `min`, `max` or select doubles the work
_NARROW = 1 << 20  # a value that ranges over more than this is as good as unknown

Bounds = tuple[Polynomial, Polynomial]


@dataclass(eq=False)
class Spot:
    """A place in a kernel. Inputs have depth 0, what the kernel's own block defines has depth 1, and so on."""

    entry: Entry
    definitions: dict[Value, tuple[int, Effect]]  # of all variables, each with its depth
    outer: Spot | None = None
    condition: Value = TRUE  # that holds here but not in `outer`
    path: tuple[Effect, ...] = ()  # the effects around it
    is_guarded: bool = False  # by more than the bounds of loops
    _oracle: tuple[RangeOracle, RangeOracle] | None = field(default=None, init=False)

    def given(self, condition: Value) -> Spot:
        return self if condition is TRUE else replace(self, outer=self, condition=condition, is_guarded=True)

    def of(self, require: Require) -> tuple[Spot, Polynomial]:
        """Where a requirement at this place applies, and what it wants not to be negative."""
        spot, condition = self, require.condition
        while condition.op == "or":
            spot, condition = spot.given(negation(condition.args[0])), condition.args[1]
        return spot, Polynomial.of(condition.args[1])

    @property
    def oracle(self) -> RangeOracle:
        around = self.outer.oracle if self.outer else self.entry.oracle
        if self._oracle is None or self._oracle[0] is not around:
            self._oracle = around, around.given(self.condition)
        return self._oracle[1]

    def holds(self, number: Polynomial) -> bool:
        """Whether it is proved not to be negative."""
        return number.constant >= 0 if number.constant is not None else self.oracle.holds(nonnegative(number))

    @cached_property
    def facts(self) -> list[Polynomial]:
        """What the branches around it say is not negative."""
        if not self.is_guarded:
            return []
        own = [Polynomial.of(margin) for margin in margins(self.condition) if margin.op != "select"]
        return [*(self.outer.facts if self.outer else ()), *own]

    def depth(self, value: Value) -> int:
        return max((self.definitions[each][0] for each in variables(value) if each in self.definitions), default=0)

    def moves(self, value: Value) -> bool:
        return self.depth(value) > 0

    def upper(self, number: Polynomial, depth: int = 0) -> Polynomial | None:
        """In terms of values no deeper than `depth`. It may have the entry test that a pitch is not negative."""
        return _Search(depth).upper(self, number)

    def lower(self, number: Polynomial, depth: int = 0) -> Polynomial | None:
        return _Search(depth).lower(self, number)

    def bounds(self, number: Polynomial, depth: int = 0) -> Bounds | None:
        low = self.lower(number, depth)
        high = low and self.upper(number, depth)
        return (low, high) if low and high else None


def spots(block: Block, entry: Entry) -> list[tuple[Effect, Spot]]:
    """Each effect with its place, which for a load lies under its guard."""
    return list(_spots(block, Spot(entry, {})))


def _spots(block: Block, spot: Spot) -> Iterator[tuple[Effect, Spot]]:
    for effect in block:
        for value in effect.defines:
            spot.definitions[value] = len(spot.path) + 1 + isinstance(effect, For), effect
        yield effect, spot.given(effect.guard) if isinstance(effect, Load) else spot
        is_guarded = isinstance(effect, If | While)
        for inner, condition in effect.arms:
            path = (*spot.path, effect)
            yield from _spots(
                inner, Spot(spot.entry, spot.definitions, spot, condition, path, spot.is_guarded or is_guarded)
            )


class _Search:
    """Replaces the deepest atom by one of its ends, until none is too deep."""

    def __init__(self, depth: int) -> None:
        self.depth, self.steps = depth, 0

    def lower(self, spot: Spot, number: Polynomial) -> Polynomial | None:
        high = self.upper(spot, -number)
        return high and -high

    def upper(self, spot: Spot, number: Polynomial) -> Polynomial | None:
        deep = [atom for atom in number.atoms if spot.depth(atom) > self.depth]
        if not deep:
            return number
        self.steps += 1
        if self.steps > _MOST_STEPS:
            return None
        sums = (number + fact for fact in spot.facts)
        direct = [each for each in sums if all(spot.depth(atom) <= self.depth for atom in each.atoms)]
        atom = max(deep, key=lambda atom: (spot.depth(atom), bool(atom.args)))
        return _least([self._without(spot, number, atom), *direct])

    def _without(self, spot: Spot, number: Polynomial, atom: Value) -> Polynomial | None:
        slope, rest = number.divided(Polynomial.of(atom))
        sign = self._sign(spot, slope)
        if cases := _cases(spot, atom):
            highs = [self.upper(where, slope * Polynomial.of(value) + rest) for where, value in cases]
            return _least(highs) if (atom.op, sign) in (("min", 1), ("max", -1)) else _greatest(highs)
        ends = [self._end(spot, atom, is_top) for is_top in ((sign > 0,) if sign else (True, False))]
        return _greatest([end and self.upper(spot, slope * end + rest) for end in ends])

    def _sign(self, spot: Spot, slope: Polynomial) -> int:
        likely = 1 if slope.leading[1] > 0 else -1
        if spot.holds(slope * likely):
            return likely
        return likely if not any(map(spot.moves, slope.atoms)) and spot.entry.demand(slope * likely) else 0

    def _end(self, spot: Spot, atom: Value, is_top: bool) -> Polynomial | None:
        end = self.upper if is_top else self.lower
        args = [Polynomial.of(arg) for arg in atom.args if arg.type is INDEX]
        match atom.op, args:
            case "var", _ if isinstance(loop := spot.definitions[atom][1], For):
                start, sign = Polynomial.of(loop.start), 1 if loop.step > 0 else -1
                room = (Polynomial.of(loop.stop) - start) * sign - 1
                last = start + quotient("floordiv", room, Polynomial.of(abs(loop.step))) * loop.step
                return last if is_top == (sign > 0) else start
            case (("tdiv" | "floordiv"), [a, b]) if spot.depth(b.value) <= self.depth and spot.holds(b - 1):
                dividend = end(spot, a)
                return dividend and quotient(atom.op, dividend, b)
            case "shr", [a, b] if b.constant is not None:
                dividend = end(spot, a)
                return dividend and quotient("floordiv", dividend, Polynomial.of(1 << b.constant))
            case (("tmod" | "mod"), [a, b]) if spot.holds(b - 1):
                is_natural = atom.op == "mod" or spot.holds(a)
                return b - 1 if is_top else Polynomial() if is_natural else -b + 1
            case "and", [_, b] if not spot.moves(b.value) and spot.entry.demand(b):
                return b if is_top else Polynomial()
        low, high = spot.oracle.bounds(atom)
        return Polynomial.of(high if is_top else low) if high - low <= _NARROW else None


def _cases(spot: Spot, atom: Value) -> list[tuple[Spot, Value]]:
    match atom.op, atom.args:
        case "select", (condition, a, b):
            return [(spot.given(condition), a), (spot.given(apply("not", condition)), b)]
        case (("min" | "max"), (a, b)):
            return [(spot, a), (spot, b)]
        case "abs", (a,):
            return [(spot, a), (spot, apply("neg", a))]
    return []


def _least(highs: list[Polynomial | None]) -> Polynomial | None:
    """Of bounds that all hold."""
    known = [high for high in highs if high]
    return extreme("min", *known) if known else None


def _greatest(highs: list[Polynomial | None]) -> Polynomial | None:
    """Of bounds of which one holds."""
    known = [high for high in highs if high]
    return extreme("max", *known) if len(known) == len(highs) else None
