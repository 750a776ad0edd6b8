"""Proves that a polynomial is not negative where ranges alone cannot, because its atoms are related.

It eliminates one atom at a time, the heaviest first, as Fourier and Motzkin do: by cases, or by subtracting a
multiple of something known not to be negative. What is known comes from the facts and from `ranges`.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from eqsat.ir.ranges import CASES, INEQUALITIES
from eqsat.saturate.terms.ring import Term, below, lightness

if TYPE_CHECKING:
    from eqsat.saturate.analysis.facts import Facts

_ELIMINATION = 15  # steps, beside those for the terms that it makes and their ranges
_QUESTION = 120 * 50  # steps, for about 120 eliminations
_PATIENCE = 100 * 50  # once this many have come to nothing at one place, its other questions get few


def is_nonnegative(term: Term, facts: Facts) -> bool:
    """The range of a comparison inside the term is a question too, and is paid for by this one."""
    work = facts.terms.work
    if not work.left:
        return False
    before = work.spent
    with work.at_most(_QUESTION if facts.wasted < _PATIENCE else _QUESTION // 10):
        proved = _Search(facts).prove(term, (), ())
    facts.wasted += 0 if proved else work.spent - before
    return proved


class _Search:
    def __init__(self, facts: Facts) -> None:
        self.facts, self.terms, self.work = facts, facts.terms, facts.terms.work

    def prove(self, goal: Term, local: tuple[Term, ...], used: tuple[Term, ...]) -> bool:
        """`local` is what the cases so far say is not negative. A known sum is `used` at most once."""
        normal = self.terms.ge0(goal)
        if not normal.args:
            return normal is self.terms.true
        goal = normal.args[0]
        lo, hi, _ = self.facts.range(goal)
        if lo >= 0 or hi < 0 or not self.work.left or not self.entangled(goal, local):
            return lo >= 0
        if not local and not self.facts.may_be_nonnegative(goal):
            return False
        return any(self.eliminate(pivot, goal, local, used) for pivot in self.pivots(goal))

    def pivots(self, goal: Term) -> list[Term]:
        """The heaviest factor. Among variables no order is best, so each that a known sum holds is tried first too."""
        heaviest, *others = sorted(set(self.factors(goal)), key=lightness, reverse=True)
        return [heaviest, *(each for each in others if not heaviest.args and each in self.facts.sums)]

    def eliminate(self, pivot: Term, goal: Term, local: tuple[Term, ...], used: tuple[Term, ...]) -> bool:
        self.work.spent += _ELIMINATION
        slope, rest = self.terms.divide(goal, [pivot])
        sign = self.sign(slope)
        for known, origin in self.inequalities(pivot, local, used) if sign else ():
            self.work.spent += 3
            its_slope, its_rest = self.terms.divide(known, [pivot])
            if self.facts.range(its_slope * sign).lo > 0:
                # goal * scale - known * slope has no pivot. An integer above -1 is at least 0.
                scale = its_slope * sign
                remaining = tuple(fact for fact in local if fact is not known)
                if self.prove(rest * scale - its_rest * slope * sign + scale - 1, remaining, (*used, origin)):
                    return True
        cases = self.cases(pivot)
        if cases and sign != {"min": -1, "max": 1}.get(pivot.op):
            return all(self.prove(rest + slope * value, local + why, used) for value, why in cases)
        bounds = self.facts.range(pivot)
        return sign != 0 and self.prove(rest + slope * (bounds.lo if sign > 0 else bounds.hi), local, used)

    @staticmethod
    def factors(goal: Term) -> list[Term]:
        return [factor for atom, _ in goal.parts for factor in atom.factors]

    def entangled(self, goal: Term, local: tuple[Term, ...]) -> bool:
        """Whether there is any relation for the range to have missed."""
        seen = 0
        for factor in self.factors(goal):
            if factor.op == "mod" and not factor.args[1].parts and factor not in self.facts.sums:
                continue  # its range is all that is known of it
            if factor.leaves & seen or factor.op == "select":
                return True
            seen |= factor.leaves
        if any(fact.leaves & seen for fact in local):
            return True
        return bool(seen & self.facts.related) and (
            seen.bit_count() > 1 and any(term in self.facts.sums for term in below([goal]))
        )

    def sign(self, term: Term) -> int:
        lo, hi, _ = self.facts.range(term)
        return 1 if lo >= 0 else -1 if hi <= 0 else 0

    def inequalities(self, pivot: Term, local: tuple[Term, ...], used: tuple[Term, ...]) -> Iterator[tuple[Term, Term]]:
        """Terms with the pivot that are not negative, each with where it came from."""
        yield from ((fact, fact) for fact in local if pivot in self.factors(fact))
        for known in self.facts.sums.get(pivot, ()):
            if known not in used:
                lo, hi, _ = self.facts.known[known]
                yield from ((known - lo, known), (-known + hi, known))
        divides = pivot.op in ("floordiv", "mod")
        if pivot.op in INEQUALITIES and (not divides or self.facts.range(pivot.args[1]).lo > 0):
            yield from ((fact, pivot) for fact in INEQUALITIES[pivot.op](pivot, *pivot.args))
            remainder = self.terms.existing("mod", pivot.type, pivot.args) if pivot.op == "floordiv" else None
            if remainder in self.facts.known:
                yield pivot * pivot.args[1] + self.facts.known[remainder].hi - pivot.args[0], pivot

    def cases(self, pivot: Term) -> list[tuple[Term, tuple[Term, ...]]]:
        if pivot.op == "select":
            test, chosen, other = pivot.args
            sides = (chosen, test), (other, self.terms.negation(test))
            return [(value, condition.args if condition.op == "ge0" else ()) for value, condition in sides]
        return [(value, (why,)) for value, why in CASES[pivot.op](*pivot.args)] if pivot.op in CASES else []
