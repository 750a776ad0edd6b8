"""`index` values as polynomials over atoms: variables, divisions, selects and so on."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import reduce
from weakref import WeakKeyDictionary
from zlib import crc32

from eqsat.ir.types import INDEX
from eqsat.ir.values import ZERO, Value, apply, const, postorder

Monomial = tuple[Value, ...]

_RING = ("add", "sub", "mul", "neg", "shl")
_MOST_TERMS = 64  # a longer sum stays an atom. An offset into six dimensions has about twenty
_ranks: WeakKeyDictionary[Value, tuple[str, int]] = WeakKeyDictionary()


def _rank(atom: Value) -> tuple[str, int]:
    """An order of atoms that is the same in every run."""
    if atom not in _ranks:
        for value in postorder([atom], _ranks):
            _ranks[value] = str(value.data), crc32(repr((value.op, [_ranks[arg] for arg in value.args])).encode())
    return _ranks[atom]


def _order(monomial: Monomial) -> tuple[int, list[tuple[str, int]]]:
    return len(monomial), [_rank(atom) for atom in reversed(monomial)]


def _product(a: Monomial, b: Monomial) -> Monomial:
    return tuple(sorted(a + b, key=_rank)) if a and b else a + b


def _without(monomial: Monomial, part: Monomial) -> Monomial | None:
    rest = list(monomial)
    for atom in part:
        if atom not in rest:
            return None
        rest.remove(atom)
    return tuple(rest)


class Polynomial:
    def __init__(self, terms: Iterable[tuple[Monomial, int]] = ()) -> None:
        sums: dict[Monomial, int] = {}
        for monomial, factor in terms:
            sums[monomial] = sums.get(monomial, 0) + factor
        self.terms: Mapping[Monomial, int] = {monomial: factor for monomial, factor in sums.items() if factor}

    @staticmethod
    def of(root: Value | int, known: dict[Value, Polynomial] | None = None) -> Polynomial:
        """What it works out is added to `known`, for later calls."""
        if isinstance(root, int):
            return Polynomial([((), root)])
        known = {} if known is None else known
        for value in postorder([root], known, enter=lambda value: value.op in _RING):
            result = _multiplied_out(value, [known[arg] for arg in value.args if value.op in _RING])
            known[value] = result if result and len(result.terms) <= _MOST_TERMS else Polynomial([((value,), 1)])
        return known[root]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Polynomial) and self.terms == other.terms

    def __hash__(self) -> int:
        return hash(frozenset(self.terms.items()))

    def __repr__(self) -> str:
        return repr(self.value)

    def __add__(self, other: Polynomial | int) -> Polynomial:
        return Polynomial([*self.terms.items(), *_lifted(other).terms.items()])

    def __neg__(self) -> Polynomial:
        return self * -1

    def __sub__(self, other: Polynomial | int) -> Polynomial:
        return self + -other

    def __mul__(self, other: Polynomial | int) -> Polynomial:
        if isinstance(other, int):
            return Polynomial((monomial, factor * other) for monomial, factor in self.terms.items())
        theirs = other.terms.items()
        return Polynomial((_product(a, b), j * k) for a, j in self.terms.items() for b, k in theirs)

    @property
    def constant(self) -> int | None:
        return None if any(self.terms) else self.terms.get((), 0)

    @property
    def degree(self) -> int:
        return max(map(len, self.terms), default=0)

    @property
    def atoms(self) -> list[Value]:
        return sorted({atom for monomial in self.terms for atom in monomial}, key=_rank)

    @property
    def leading(self) -> tuple[Monomial, int]:
        """The term of the highest degree."""
        return max(self.terms.items(), key=lambda term: _order(term[0]), default=((), 0))

    @property
    def value(self) -> Value:
        total = ZERO
        for monomial in sorted(self.terms, key=lambda each: (self.terms[each] > 0, _order(each)), reverse=True):
            factor = self.terms[monomial]
            size = factor if total is ZERO else abs(factor)
            parts = [*monomial, const(INDEX.wrap(size))] if size != 1 or not monomial else list(monomial)
            term = reduce(lambda a, b: apply("mul", a, b), parts)
            total = term if total is ZERO else apply("add" if factor > 0 else "sub", total, term)
        return total

    def part(self, is_wanted: Callable[[Value], bool]) -> Polynomial:
        """The terms that have such an atom."""
        return Polynomial(term for term in self.terms.items() if any(map(is_wanted, term[0])))

    def divided(self, divisor: Polynomial) -> tuple[Polynomial, Polynomial]:
        """A quotient and a remainder, no term of which is a multiple of the divisor's leading term."""
        (lead, size), quotient, rest = divisor.leading, Polynomial(), self
        while True:
            whole = [(_without(each, lead), factor) for each, factor in rest.terms.items() if factor % size == 0]
            if not (terms := [(others, factor // size) for others, factor in whole if others is not None]):
                return quotient, rest
            step = Polynomial([max(terms, key=lambda term: _order(term[0]))])
            quotient, rest = quotient + step, rest - step * divisor

    def slope(self, atom: Value) -> Polynomial:
        """What the atom is multiplied by."""
        return Polynomial(
            (others, factor) for each, factor in self.terms.items() if (others := _without(each, (atom,))) is not None
        )


def _multiplied_out(value: Value, args: list[Polynomial]) -> Polynomial | None:
    match value.op, args:
        case "const", _:
            return Polynomial.of(value.data)
        case "add", [a, b]:
            return a + b
        case "sub", [a, b]:
            return a - b
        case "mul", [a, b]:
            return a * b
        case "neg", [a]:
            return -a
        case "shl", [a, _] if value.args[1].op == "const" and 0 <= value.args[1].data < 63:
            return a * (1 << int(value.args[1].data))
    return None


def _lifted(number: Polynomial | int) -> Polynomial:
    return Polynomial.of(number) if isinstance(number, int) else number


def extreme(op: str, *numbers: Polynomial) -> Polynomial:
    """Their `min` or `max`."""
    best: dict[Polynomial, Polynomial] = {}  # of those that differ only by a constant
    for number in numbers:
        stem = number - number.terms.get((), 0)
        best[stem] = {"min": min, "max": max}[op](
            best.get(stem, number), number, key=lambda each: each.terms.get((), 0)
        )
    return Polynomial.of(reduce(lambda a, b: apply(op, a, b), (number.value for number in best.values())))


def quotient(op: str, a: Polynomial, b: Polynomial) -> Polynomial:
    """Their `floordiv` or `tdiv`, where `b` is positive."""
    if a.constant is not None and b.constant:
        return Polynomial.of(
            a.constant // b.constant if op == "floordiv" or a.constant > 0 else -(-a.constant // b.constant)
        )
    whole, rest = a.divided(b) if b.terms else (a, a)
    return Polynomial.of(apply(op, a.value, b.value)) if rest.terms else whole


def nonnegative(polynomial: Polynomial) -> Value:
    """The condition that it is at least 0, with no negative term on either side."""
    above = Polynomial(term for term in polynomial.terms.items() if term[1] > 0)
    return apply("le", (above - polynomial).value, above.value)
